"""The verbs for a library of photos and videos: `store.py` has `add`, `search` and `info`, `verbs.py` the rest."""
