"""`sstree`: the SS-tree (White and Jain 1996), built top-down by its own split rule."""

from functools import partial
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.trees.common.family import TreeStructure
from cbindex.indexes.trees.common.runs import sort_along, top_down, variances
from cbindex.indexes.trees.common.tree import Layout, Level, tight_spheres

_SHARES = np.linspace(0.4, 0.6, 21)  # where a run may be cut


class SsTree(TreeStructure):
    """Regions are spheres round centroids: half the bytes of boxes, with shorter diameters but more volume."""

    name: ClassVar[str] = "sstree"

    def lay_out(self, coordinates: Array, p: float) -> Layout:
        levels = top_down(np.arange(len(coordinates)), self.leaf_size, self.fanout, partial(_cut, coordinates))
        return Layout(levels, spheres=tight_spheres(coordinates, levels, p))


def _cut(coordinates: Array, runs: Level, _: int) -> Array:
    """On the axis of most variance, where the variances of the two parts have the least sum."""
    values = sort_along(coordinates, runs, variances(coordinates, runs).argmax(axis=1)).astype(np.float64)
    firsts = runs.starts[:-1]
    sizes = runs.sizes
    values -= np.repeat(values[firsts], sizes)
    values /= np.repeat(values[runs.starts[1:] - 1], sizes) + 1e-300  # all runs span 0 to 1, so sums stay precise
    sums = np.pad(np.cumsum([values, values**2], axis=1), ((0, 0), (1, 0)))

    def variance(start: Array, stop: Array) -> Array:
        mean, mean_square = (sums[:, stop] - sums[:, start]) / (stop - start)
        return mean_square - mean**2  # type: ignore[no-any-return]

    heads = np.rint(_SHARES[:, None] * sizes).astype(np.int64)
    costs = variance(firsts[None], firsts + heads) + variance(firsts + heads, runs.starts[None, 1:])
    return heads[costs.argmin(axis=0), np.arange(len(sizes))]  # type: ignore[no-any-return]
