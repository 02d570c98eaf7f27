"""What the trees have in common as structures. A member only says how rows are grouped and bounded."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.parameters import Parameters, parameter
from cbindex.indexes.structure import Points, Request, Structure, Walk
from cbindex.indexes.trees.common.transform import Transform
from cbindex.indexes.trees.common.tree import Layout, Tree, pack
from cbindex.indexes.trees.common.walk import tree_walk
from cbindex.kernels.structs import Struct
from cbindex.metrics.metric import Metric


class Bounded(Parameters):
    epsilon: float = parameter(0.0, "let each hit be up to 1 + epsilon times too far, to read less", least=0, most=1e6)


class Paged(Structure):
    """Rows in pages, whose regions bound any Lp distance."""

    leaf_size: int = parameter(64, "the most rows in a leaf; multiples of 16 waste nothing", least=2, most=1 << 16)

    def serves(self, metric: Metric) -> bool:
        return metric.p is not None or metric.name == "chi2"

    def is_exact(self, search: Bounded) -> bool:
        return search.epsilon == 0


class TreeStructure(Paged):
    fanout: int = parameter(32, "the children of a full directory node", least=4, most=1024)

    class Search(Bounded):
        order: str = parameter("hs", "best first (hs) or depth first (rkv)", choices=("hs", "rkv"))

    Arrays = Tree

    def transform(self, points: Points, random: np.random.Generator) -> Transform:
        return Transform.fit(points, random)

    def lay_out(self, coordinates: Array, p: float) -> Layout:
        """Group float32 rows, whose axes are in order of falling variance, and bound the groups in the Lp norm."""
        raise NotImplementedError

    def build(self, points: Points, model: None, random: np.random.Generator) -> Struct:
        transform = self.transform(points, random)
        coordinates = transform.coordinates(points)
        return pack(transform, coordinates, self.lay_out(coordinates, transform.p))

    def walk(self, arrays: Tree, model: None, search: Search, request: Request) -> Walk:
        return tree_walk(arrays, request, search.order == "rkv", search.epsilon)
