"""Checksummed arrays in LMDB, and atomic changes to them. No other package imports lmdb.

Start at `folder`, the handle that collections hold. Readers pin a commit in `environment`, writers change it in a
`transaction`, and large arrays reach the file beforehand by `staging`. docs/format.md describes what is stored.
"""
