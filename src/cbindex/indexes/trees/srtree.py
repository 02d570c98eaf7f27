"""`srtree`: the SR-tree (Katayama and Satoh 1997), built top-down by variance splits."""

from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.trees.common.family import TreeStructure
from cbindex.indexes.trees.common.runs import by_variance, top_down
from cbindex.indexes.trees.common.tree import Layout, tight_boxes, tight_spheres


class SrTree(TreeStructure):
    """A region is where a box and a sphere round the centroid meet, so its MinDist is the greater of theirs."""

    name: ClassVar[str] = "srtree"

    def lay_out(self, coordinates: Array, p: float) -> Layout:
        levels = top_down(np.arange(len(coordinates)), self.leaf_size, self.fanout, by_variance(coordinates))
        return Layout(levels, tight_boxes(coordinates, levels), tight_spheres(coordinates, levels, p))
