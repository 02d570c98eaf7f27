"""`curve`: rows in the order of a space-filling curve, under the tree of their keys' prefixes."""

from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.parameters import parameter
from cbindex.indexes.trees.common.family import TreeStructure
from cbindex.indexes.trees.common.keys import KEY_BITS, hilbert_keys, uniform_cells, z_keys
from cbindex.indexes.trees.common.runs import by_prefix, top_down
from cbindex.indexes.trees.common.tree import Layout, tight_boxes

_MOST_BITS = 20  # per axis; float32 holds little more


class Curve(TreeStructure):
    """A prefix is both a run of rows and a box. A node keeps the part of that box which its rows span."""

    curve: str = parameter("hilbert", "which curve", choices=("hilbert", "z"))
    axes: int = parameter(12, "how many axes the key is made of, those of most variance", least=1, most=KEY_BITS)

    name: ClassVar[str] = "curve"

    def lay_out(self, coordinates: Array, p: float) -> Layout:
        keyed = coordinates[:, : self.axes]
        bits = min(KEY_BITS // keyed.shape[1], _MOST_BITS)
        keys = (hilbert_keys if self.curve == "hilbert" else z_keys)(uniform_cells(keyed, bits), bits)
        levels = top_down(np.argsort(keys), self.leaf_size, self.fanout, by_prefix(keys))
        return Layout(levels, tight_boxes(coordinates, levels))
