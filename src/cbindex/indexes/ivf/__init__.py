"""`ivf` and `flat`: lists of 8-bit codes, the default for batches and exact search. Start at `ivf`."""
