"""Distances and lower bounds on plain arrays, for structures that are written as ordinary loops."""

import math

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of
from cbindex.metrics import sums

_ROUNDING = 1e-11  # of a distance in float64, at the widest rows, as a share of it
_UNDERFLOW = 1e-150  # covers distances whose squares vanish


@inline
def distances_to(point: Array, others: Array, out: Array) -> None:
    """In a kernel: out[i] is the Euclidean distance from float64 `point` (dim,) to float64 others[i]."""
    for i in range(len(others)):
        out[i] = math.sqrt(sums.squared_gaps(address_of(point), address_of(others, i), others, len(point)))


def distance_table(points: Array, others: Array) -> Array:
    """The Euclidean distances between two sets of rows: float64 (len(points), len(others))."""
    table = np.empty((len(points), len(others)))
    _fill_table(np.ascontiguousarray(points, np.float64), np.ascontiguousarray(others, np.float64), table)
    return table


@kernel
def _fill_table(points: Array, others: Array, table: Array) -> None:
    for i in range(len(points)):
        distances_to(points[i], others, table[i])


@inline
def triangle_bound(first: Array, second: Array) -> float:
    """In a kernel: the least that two points can be apart, given their distances to the same pivots.

    It allows for the rounding of those distances.
    """
    bound = 0.0
    for i in range(len(first)):
        bound = max(bound, abs(first[i] - second[i]) - _ROUNDING * (first[i] + second[i]))
    return bound - _UNDERFLOW
