"""The routes of a store of vectors, in `routes.py`.

`models.py` has the shapes of their requests and answers, and `scans.py` streams rows.
"""
