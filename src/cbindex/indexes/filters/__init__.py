"""Exact structures that rule rows out by a cheap lower bound. `pca` is the shortest."""
