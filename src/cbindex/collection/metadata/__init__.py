"""The rows' metadata, stored by column, and the filters on it. Start at `columns`."""
