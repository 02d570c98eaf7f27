"""Distances: their exact values in float64, and what a structure may assume of them.

Start at `metric`, which names each metric and its options. `formulas` computes one distance, from the vector loops in
`sums`, and `measures` applies a formula to stored rows. `space` maps rows to where the metric is a plain Lp norm or dot
product. `screens`, built from `estimates`, speed up a scan by ruling rows out in float32.
"""
