"""`pvs`: trees of projection and segmentation (Lejsek, Ásmundsson, Jónsson and Amsaleg 2005)."""

import math
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.candidates import CandidateGenerator
from cbindex.indexes.parameters import parameter
from cbindex.indexes.structure import Points, Request, Walk
from cbindex.indexes.votes.ranks import LINES_TOGETHER, MOST_LISTS, RankAggregation, Ranks, projected
from cbindex.learning.lines import frame_of
from cbindex.threads import in_parallel, slices

_MOST_COPIES = 64  # of a row in one tree


class Pvs(RankAggregation):
    """Each level cuts a projection into equal segments, which may overlap. One leaf of each tree votes."""

    trees: int = parameter(31, "how many trees", least=1, most=MOST_LISTS)
    fanout: int = parameter(2, "a segment holds one in so many of its parent's rows", least=2, most=256)
    overlap: float = parameter(0.0, "about what share of a segment the next one repeats", least=0, most=0.75)
    leaf_size: int | None = parameter(None, "the most rows in a leaf; by default 20 * sqrt(rows)", least=2)

    name: ClassVar[str] = "pvs"

    def build(self, points: Points, model: None, random: np.random.Generator) -> Ranks:
        sizes = [len(points)]
        most = self.leaf_size or 20 * math.sqrt(len(points))
        children = round((self.fanout - 1) / (1 - self.overlap)) + 1
        while sizes[-1] > most:
            size = -(-sizes[-1] // self.fanout)
            if children ** len(sizes) * size // len(points) > _MOST_COPIES:
                break  # leaves stay larger than asked: a refusal would block the write that merged this segment
            sizes.append(size)
        depth = len(sizes) - 1
        centring, lines = self.draw(points, self.trees * (depth + 1), random)
        centres = np.empty((self.trees, (children**depth - 1) // (children - 1), children), np.float32)
        values = np.empty((self.trees, children**depth, sizes[-1]), np.float32)
        ranks = Ranks(frame_of(centring, lines), depth, centres, values, np.empty(values.shape, np.uint32))

        def grow(trees: slice) -> None:
            own = lines[:, trees.start * len(sizes) : trees.stop * len(sizes)]
            projections = projected(points, centring, own).reshape(-1, len(sizes), len(points))
            in_parallel(lambda n: _grow(ranks, trees.start + n, projections[n], sizes), range(len(projections)))

        for trees in slices(self.trees, LINES_TOGETHER // len(sizes)):  # all projections at once outweigh the index
            grow(trees)
        return ranks

    def walk(self, arrays: Ranks, model: None, search: CandidateGenerator.Search, request: Request) -> Walk:
        return self.rank_walk(arrays, search, request, both_ways=False)


def _grow(ranks: Ranks, tree: int, projections: Array, sizes: list[int]) -> None:
    """Segments of one level are equal in size, so a level is a matrix with a row per node."""
    rows = np.arange(sizes[0], dtype=np.uint32)[None]
    done = 0
    children = ranks.centres.shape[2]
    for level, line in enumerate(projections):
        rows = np.take_along_axis(rows, np.argsort(line[rows], axis=1), axis=1)
        if level < ranks.depth:
            size = sizes[level + 1]
            starts = np.linspace(0, sizes[level] - size, children).round().astype(np.int64)
            centres = ranks.centres[tree, done : done + len(rows)]
            centres[:, 0] = line[rows[:, size // 2]]
            for child, border in enumerate((starts[:-1] + size + starts[1:]) // 2):
                # A query turns halfway between two centres, which medians would put off the border if rows are skewed.
                centres[:, child + 1] = line[rows[:, border - 1]] + line[rows[:, border]] - centres[:, child]
            done += len(rows)
            rows = rows[:, starts[:, None] + np.arange(size)].reshape(-1, size)
    ranks.rows[tree] = rows
    ranks.values[tree] = projections[-1][rows]
