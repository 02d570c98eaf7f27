"""`xtree`: the X-tree (Berchtold, Keim and Kriegel 1996), built by inserting one row after another."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.parameters import parameter
from cbindex.indexes.trees.common.family import TreeStructure
from cbindex.indexes.trees.common.splits import history_split, overlap, rstar_split
from cbindex.indexes.trees.common.tree import Layout, Level, tight_boxes
from cbindex.kernels.jit import kernel
from cbindex.kernels.sparse import starts_of
from cbindex.kernels.structs import Struct

_MOST_PAGES = 32  # in a supernode; without a cap, hopeless data would take quadratic time to insert
_SPAN = START, COUNT, ROOM = range(3)
_FAR = np.float32(np.inf)


class XTree(TreeStructure):
    """An R*-tree whose directory nodes grow into supernodes rather than split into halves that overlap."""

    overlap: float = parameter(0.2, "the most overlap that a directory split may leave", least=0, most=1)

    name: ClassVar[str] = "xtree"

    def lay_out(self, coordinates: Array, p: float) -> Layout:
        growing = _Growing(self, coordinates)
        row = 0
        while row < len(coordinates):
            row = _insert(growing.nodes, growing.path, coordinates, row)
            growing.relieve()
        levels = growing.levels()
        return Layout(levels, tight_boxes(coordinates, levels))


class _Nodes(Struct):
    boxes: Array  # float32 (nodes, 2, dim)
    spans: Array  # int64 (nodes, 3): where in `slots` a node's members START, their COUNT, and its ROOM for them
    slots: Array  # int64: rows or nodes; each node has a spare slot to overflow into
    births: Array  # int64 (nodes,): when a node was parted from the sibling before it. This is the split history


@kernel(reassociate=True)
def _insert(nodes: _Nodes, path: Array, coordinates: Array, first: int) -> int:
    """Insert rows from `first` on until a leaf overflows, and return the next. `path` runs from the root to the leaf.

    A row goes to the child whose margin grows least, then to the smallest; volumes would underflow.
    """
    boxes = nodes.boxes
    spans = nodes.spans
    dim = coordinates.shape[1]
    for row in range(first, len(coordinates)):
        for depth in range(1, len(path)):
            start = spans[path[depth - 1], START]
            best = 0
            least_growth = _FAR
            least_margin = _FAR
            for slot in range(start, start + spans[path[depth - 1], COUNT]):
                child = nodes.slots[slot]
                growth = np.float32(0)
                margin = np.float32(0)
                for j in range(dim):
                    value = coordinates[row, j]
                    low = boxes[child, 0, j]
                    high = boxes[child, 1, j]
                    growth += (abs(low - value) + (low - value)) + (abs(value - high) + (value - high))
                    margin += high - low
                if growth < least_growth or (growth == least_growth and margin < least_margin):
                    best = child
                    least_growth = growth
                    least_margin = margin
            path[depth] = best
            for j in range(dim):
                boxes[best, 0, j] = min(boxes[best, 0, j], coordinates[row, j])
                boxes[best, 1, j] = max(boxes[best, 1, j], coordinates[row, j])
        leaf = path[-1]
        nodes.slots[spans[leaf, START] + spans[leaf, COUNT]] = row
        spans[leaf, COUNT] += 1
        if spans[leaf, COUNT] > spans[leaf, ROOM]:
            return row + 1
    return len(coordinates)


class _Growing:
    """The tree during insertion."""

    def __init__(self, recipe: XTree, coordinates: Array) -> None:
        self._recipe = recipe
        self._coordinates = coordinates
        self._made = 0
        self._filled = 0
        boxes = np.zeros((1, 2, coordinates.shape[1]), np.float32)
        self.nodes = _Nodes(boxes, np.zeros((1, len(_SPAN)), np.int64), np.zeros(1, np.int64), np.zeros(1, np.int64))
        leaf = self._new_node()
        root = self._new_node()
        self._fill(leaf, np.empty(0, np.int64), recipe.leaf_size)
        self._fill(root, np.array([leaf]), recipe.fanout)
        self.nodes.boxes[leaf] = coordinates[0]
        self.path = np.array([root, leaf])

    def relieve(self) -> None:
        """Split the nodes on the path that overflow, from the leaf up."""
        for height in range(len(self.path)):
            node = self.path[-1 - height]
            members = self._members(node).copy()
            page = self._recipe.fanout if height else self._recipe.leaf_size
            if len(members) <= self.nodes.spans[node, ROOM]:
                return
            boxes = self.nodes.boxes[members] if height else self._coordinates[members, None]
            moving = self._split_directory(members, boxes) if height else rstar_split(boxes)
            if moving is None:
                self._fill(node, members, page)
                return
            if height == len(self.path) - 1:
                self.path = np.append(self._new_node(), self.path)
                self._fill(self.path[0], np.array([node]), page)
            sibling = self._new_node()
            parent = self.path[-2 - height]
            births = self.nodes.births[members] if height else None
            for half, places in ((node, np.flatnonzero(~moving)), (sibling, np.flatnonzero(moving))):
                self._fill(half, members[places], page)
                self.nodes.boxes[half] = boxes[places, 0].min(axis=0), boxes[places, -1].max(axis=0)
                if births is not None:  # new neighbours were parted by the oldest split that lay between them
                    between = np.minimum.reduceat(births[: places[-1] + 1], places[:-1] + 1)
                    self.nodes.births[members[places[1:]]] = between
            self.nodes.spans[parent, COUNT] += 1
            siblings = self._members(parent)
            place = int((siblings == node).argmax()) + 1
            siblings[place + 1 :] = siblings[place:-1]
            siblings[place] = sibling

    def _split_directory(self, members: Array, boxes: Array) -> Array | None:
        """Which members move to a new node; None if this one should grow by a page."""
        moving = rstar_split(boxes)
        if overlap(boxes, moving) <= self._recipe.overlap or len(members) > _MOST_PAGES * self._recipe.fanout:
            return moving
        return history_split(self.nodes.births[members])

    def _members(self, node: int) -> Array:
        start, count, _ = self.nodes.spans[node]
        return self.nodes.slots[start : start + count]

    def _new_node(self) -> int:
        node = self._made
        self._made = self._made + 1
        self._reserve(self._made, "boxes", "spans", "births")
        self.nodes.births[node] = node
        return node

    def _fill(self, node: int, members: Array, page: int) -> None:
        """Give a node these members, in as few whole pages as hold them."""
        room = max(-(-len(members) // page), 1) * page
        if room > self.nodes.spans[node, ROOM]:
            self.nodes.spans[node, START] = self._filled
            self._filled = self._filled + room + 1
            self._reserve(self._filled, "slots")
        self.nodes.spans[node, COUNT:] = len(members), room
        self._members(node)[:] = members

    def _reserve(self, length: int, *fields: str) -> None:
        for field in fields:
            if len(array := getattr(self.nodes, field)) < length:
                longer = np.concatenate([array, np.zeros((length, *array.shape[1:]), array.dtype)])
                self.nodes = replace(self.nodes, **{field: longer})

    def levels(self) -> list[Level]:
        nodes = self.path[:1]
        levels = list[Level]()
        for depth in range(len(self.path)):
            starts = starts_of(self.nodes.spans[nodes, COUNT])
            nodes = np.concatenate([self._members(node) for node in nodes])
            levels.insert(0, Level(nodes if depth == len(self.path) - 1 else np.arange(len(nodes)), starts))
        return levels
