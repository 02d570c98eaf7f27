"""Copies among photos.

Start at `examiner.py`. `proposals.py` finds likely pairs of pages from what the library stores, `originals.py` compares
two such pages in the files themselves, and `pages.py` sums up the pages of two files in one verdict.
"""
