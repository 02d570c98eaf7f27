"""A list of 8-bit codes that rows can be appended to, for the newest rows of a collection. Its walk is exact.

The codes are not rotated: that needs no model, and saves a query more than so few rows could.
"""

import numpy as np

from cbindex import forking
from cbindex.indexes.ivf.walks import Refiner
from cbindex.indexes.scoring import NORM_TERM_CAP, ScoreMap, norm_terms, typical_length
from cbindex.indexes.structure import Points, Request, Walk
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import aligned
from cbindex.kernels.quantised.codes import RUN, Coded, Codes
from cbindex.kernels.quantised.lists import Lists
from cbindex.kernels.simd import BLOCK
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import Centring, CoordinateFrame, Projector

_SAMPLED_ROWS = 256


class GrowingList:
    """`points` has room for all rows. They are coded from the first search on, so that a load alone pays nothing.

    Only whole blocks are coded, and never touched again, so searches may run while rows are appended.
    """

    def __init__(self, points: Points) -> None:
        self._points = points
        self._count = 0
        self._coded = 0
        self._coding = forking.Lock()
        self._lists: Lists | None = None

    def grow(self, count: int) -> None:
        """The first `count` points are now in place."""
        self._count = count
        if self._lists is not None and count >= self._coded + BLOCK:
            self._code_blocks()

    def _code_blocks(self) -> Lists:
        with self._coding:
            if self._lists is None:
                self._lists = self._empty_list()
            if (last := self._count // BLOCK * BLOCK) > self._coded:
                self._code(self._lists.codes, self._coded, last)
                self._coded = last
            return self._lists

    def _empty_list(self) -> Lists:
        capacity = len(self._points)
        sample = self._points[: min(self._count, _SAMPLED_ROWS)]
        self._frame = CoordinateFrame.unrotated(Centring.fit(sample)[0])
        self._length = typical_length(sample, self._points.metric)
        self._max_norm_term = np.full(1, -NORM_TERM_CAP)
        codes = Codes.pack(self._room(0), np.full(capacity, -1, np.int32))
        bounds = np.array([0, capacity // BLOCK])
        return Lists(codes, codes, bounds, np.array([capacity]), np.arange(capacity, dtype=np.int32))

    def _room(self, rows: int, as_rows: bool = True) -> Coded:
        return Coded.empty(rows, len(self._frame.variances), self._frame.width, as_rows)

    def _code(self, codes: Codes, first: int, last: int) -> None:
        points = self._points[first:last]
        coded = self._room(len(points))
        self._frame.project(points, 1, coded)
        terms = norm_terms(points, self._frame.centring.scale, self._length)
        self._max_norm_term[0] = max(self._max_norm_term[0], terms.max()) if terms.max() < NORM_TERM_CAP else np.inf
        packed = Codes.pack(coded, None, -terms - 1e-5 * np.abs(terms))
        codes.blocks[:, first // BLOCK : last // BLOCK] = packed.blocks
        codes.errors[first // BLOCK : last // BLOCK] = packed.errors

    def walk(self, request: Request) -> Walk:
        lists = self._code_blocks()
        score_map = ScoreMap(self._frame.centring.scale, self._length, np.zeros(request.capacity))
        refiner = Refiner(score_map, self._max_norm_term, aligned((RUN * BLOCK,), np.float32))
        queries = self._room(request.capacity, as_rows=False)
        return Walk(_sift, ListSift(lists, self._frame.projector(), queries, refiner))


class ListSift(Struct):
    lists: Lists
    projector: Projector
    queries: Coded
    refiner: Refiner


@kernel(reassociate=True)
def _sift(sift: ListSift, found: Collector) -> None:
    points = found.queries.points
    blocks = found.extent() // BLOCK
    for q in range(found.size() if blocks else 0):
        sift.projector.load(0, points, q, sift.refiner.score_map.start(points, q))
        sift.projector.encode(0, sift.queries, q)
    for first in range(0, blocks, RUN):
        for q in range(found.size()):
            sift.refiner.take(sift.lists, sift.queries, q, 0, first, min(RUN, blocks - first), found)
    for q in range(found.size()):
        for row in range(BLOCK * blocks, found.extent()):
            found.offer(q, row)
    found.count(found.extent() * found.size(), 0)
