"""Models fitted to rows."""
