"""Checksummed arrays in LMDB, and atomic changes to them. No other package imports lmdb."""
