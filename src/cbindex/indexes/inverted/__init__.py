"""`inverted`: a list of postings per column, the default for sparse rows. Start at `inverted`."""
