"""The verbs for a library of photos and videos.

`store.py` has `add`, `search` and `info`, `duplicates.py` its namesake, and `verbs.py` the rest.
"""
