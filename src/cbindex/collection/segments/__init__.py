"""Immutable segments of rows, and the manifest that lists them. Start at `manifest`."""
