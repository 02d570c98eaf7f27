"""`ivf` and `flat`: lists of 8-bit codes, the default for batches and exact search.

Start at `ivf`, which builds the lists. `walks` searches them, and `outliers` the rows that are too far out for them.
"""
