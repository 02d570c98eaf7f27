"""Rows compressed to a few bits a value, laid out so that SIMD instructions score many at once.

Start at `codes` (8 bits, with error bounds); `lists` groups those around centres. `lookups` scores 4-bit codes by
table, `edges` the one-bit codes of a graph's edges, and `nibbles` Hamming distances for a batch.
"""
