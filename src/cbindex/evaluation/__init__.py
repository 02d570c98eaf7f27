"""Measuring retrieval: scores, ground truth, vector files and the comparison of index structures."""
