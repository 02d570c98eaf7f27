"""Benchmarks, by job. Run each from the top of a clone, as in `python -m bench.vectors.exact --help`.

docs/figures.md has their results, and the `peers` extra installs the libraries that they race against.
"""
