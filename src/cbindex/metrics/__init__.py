"""Metrics: exact distances in float64, and the spaces in which structures bound them."""
