"""Rows so far out that `ivf` keeps them out of its lists, and measures them exactly.

The error of a row's code grows with its distance from the mean, and a list is only as easy to rule out as its worst
row. Kept apart, a few rows of no-data marks cost the other rows nothing.
"""

import math

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import routine
from cbindex.kernels.quantised.codes import UNBOUNDED, Coded
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import Centring

# An outlier's distance from the mean, where 1 is usual, and the greatest share of the rows that is set apart at that
# distance. Nearer or more outliers keep the lists tighter, but a query among them, or any under `dot`, measures all.
_RULES = ((64.0, 1 / 32), (1024.0, 1 / 2))
_NEAREST = 0.9 * _RULES[0][0]  # the distance was read from a code
_RUN = 64  # outliers that stay in cache while a batch measures them


def find_outliers(coded: Coded) -> Array:
    """A bool for each coded row."""
    squares = np.where(coded.errors < UNBOUNDED, coded.terms[:, :, 1].sum(axis=1), np.inf)
    for distance, share in _RULES:
        far: Array = squares > distance**2
        if far.mean() <= share:
            return far
    return np.zeros(len(squares), bool)


class Outliers(Struct):
    rows: Array  # int32
    centring: Centring
    by_dot: bool  # under `dot`, a far row may be the nearest to any query
    wanted: Array  # bool (capacity,): whether each query reaches as far out as they lie

    @routine
    def offer(self, found: Collector) -> None:
        """Call it after the lists are read, when each query's reach is short."""
        rows = self.rows
        for q in range(found.size() if len(rows) else 0):
            self.wanted[q] = self.by_dot or self._reaches_out(found, q)
        for first in range(0, len(rows), _RUN):
            stop = min(first + _RUN, len(rows))
            for q in range(found.size()):
                if self.wanted[q]:
                    found.count(stop - first, 0)
                    for place in range(first, stop):
                        found.offer(q, rows[place])

    @routine
    def _reaches_out(self, found: Collector, q: int) -> bool:
        mean = self.centring.mean
        square = 0.0
        for j in range(len(mean)):
            square += ((found.queries.points[q, j] - mean[j]) * self.centring.scale) ** 2
        return not math.sqrt(square) + found.reach(q) * self.centring.scale < _NEAREST
