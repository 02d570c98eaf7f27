"""Changing a collection: adding and deleting rows, merging segments and indexing them. Start at `writer`."""
