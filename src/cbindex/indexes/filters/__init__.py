"""Exact structures that rule rows out by a cheap lower bound, and measure the rest. Start at `pca`, the shortest."""
