"""cbindex for ann-benchmarks.

Copy this folder to its ann_benchmarks/algorithms/cbindex/. Then, in an environment that has both:

    python run.py --local --algorithm cbindex --dataset sift-128-euclidean
"""

import numpy as np

import cbindex

from ..base.module import BaseANN

METRICS = {"euclidean": "l2", "angular": "cosine", "hamming": "hamming"}


class Cbindex(BaseANN):
    """A default collection, optimised, and swept over `recall=`. A recall of 1 stands for the exact search."""

    name = "cbindex"

    def __init__(self, metric):
        self.metric, self.recall, self.collection = METRICS[metric], None, None

    def _rows(self, X):
        return np.packbits(np.asarray(X, bool), axis=-1) if self.metric == "hamming" else X

    def fit(self, X):
        rows = self._rows(X)
        self.collection = cbindex.create(None, rows.shape[1] * (8 if self.metric == "hamming" else 1), self.metric)
        self.collection.add(rows)
        self.collection.optimize()

    def get_memory_usage(self):
        """Kilobytes stored. The process's memory, which is the default, leaves out what is mapped but not yet read."""
        return 0 if self.collection is None else sum(self.collection.info()["bytes"].values()) / 1024

    def set_query_arguments(self, recall):
        self.recall = None if recall == 1 else recall

    def query(self, q, n):
        return self.collection.search(self._rows(q), n, recall=self.recall, threads=1).ids

    def batch_query(self, X, n):
        self.res = self.collection.search(self._rows(X), n, recall=self.recall).ids

    def done(self):
        if self.collection is not None:
            self.collection.close()

    def __str__(self):
        return f"cbindex(recall={self.recall})"
