"""Duplicates among pictures: edited copies that must be found, and hard negatives that must not be called copies.

`cases.py` makes the labelled pairs, in two halves that share no source. `__main__.py` scores cbindex and its peers.
"""
