"""`pvs`: trees of projection and segmentation (Lejsek, Ásmundsson, Jónsson and Amsaleg 2005)."""

import math
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.indexes.finalists import Proposer
from cbindex.indexes.parameters import parameter
from cbindex.indexes.ranks import MOST_LISTS, Ranking, Ranks
from cbindex.indexes.structure import Points, Request, Walk
from cbindex.threads import in_parallel

_MOST_COPIES = 64  # of a row in one tree


class Pvs(Ranking):
    """Each level cuts a projection into equal, overlapping segments. One leaf of each tree votes, as in MEDRANK."""

    trees: int = parameter(15, "how many trees", least=1, most=MOST_LISTS)
    fanout: int = parameter(3, "a segment holds one in so many of its parent's rows", least=2, most=256)
    overlap: float = parameter(0.35, "about what share of a segment the next one repeats", least=0, most=0.75)
    leaf_size: int | None = parameter(None, "the most rows in a leaf; by default 40 * sqrt(rows)", least=2)

    name: ClassVar[str] = "pvs"

    def build(self, points: Points, model: None, random: np.random.Generator) -> Ranks:
        sizes, most = [len(points)], self.leaf_size or 40 * math.sqrt(len(points))
        while sizes[-1] > most:
            sizes.append(-(-sizes[-1] // self.fanout))
        children, depth = round((self.fanout - 1) / (1 - self.overlap)) + 1, len(sizes) - 1
        if (copies := children**depth * sizes[-1] // len(points)) > _MOST_COPIES:
            raise InputError(f"each pvs tree would hold {copies} copies of a row; raise leaf_size or lower overlap")
        frame, projections = self.project(points, self.trees * (depth + 1), random)
        centres = np.empty((self.trees, (children**depth - 1) // (children - 1), children), np.float32)
        values = np.empty((self.trees, children**depth, sizes[-1]), np.float32)
        ranks = Ranks(frame, depth, centres, values, np.empty(values.shape, np.uint32))
        lines = projections.reshape(self.trees, depth + 1, -1)
        in_parallel(lambda tree: _grow(ranks, tree, lines[tree], sizes), range(self.trees))
        return ranks

    def walk(self, arrays: Ranks, model: None, search: Proposer.Search, request: Request) -> Walk:
        return self.election(arrays, search, request, both_ways=False)


def _grow(ranks: Ranks, tree: int, projections: Array, sizes: list[int]) -> None:
    """Segments of one level are equal in size, so a level is a matrix with a row per node."""
    rows, done, children = np.arange(sizes[0], dtype=np.uint32)[None], 0, ranks.centres.shape[2]
    for level, line in enumerate(projections):
        rows = np.take_along_axis(rows, np.argsort(line[rows], axis=1), axis=1)
        if level < ranks.depth:
            size = sizes[level + 1]
            starts = np.linspace(0, sizes[level] - size, children).round().astype(np.int64)
            ranks.centres[tree, done : done + len(rows)] = line[rows[:, starts + size // 2]]
            rows, done = rows[:, starts[:, None] + np.arange(size)].reshape(-1, size), done + len(rows)
    ranks.rows[tree], ranks.values[tree] = rows, projections[-1][rows]
