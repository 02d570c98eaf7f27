"""Benchmarks, by job. Run each from the top of a clone, as in `python -m bench.vectors.exact --help`.

docs/figures.md has their results, and the `peers` extra installs the libraries that they race against.
"""

import os

from cbindex.evaluation.comparison.running.blas import blas_variables

os.environ.update(blas_variables())
