"""A list of 8-bit codes that rows can be appended to, for the newest rows of a collection. Its walk is exact.

The codes are not rotated: that needs no model, and saves a query more than so few rows could.
"""

import numpy as np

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


class GrowingList:
    """Only whole blocks are coded, and never touched again, so searches may run while rows are appended."""

    def __init__(self, sample: Points, capacity: int) -> None:
        points = sample[:]
        self._frame = CoordinateFrame.unrotated(Centring.fit(points)[0])
        self._length = typical_length(points, sample.metric)
        self._max_norm_term = np.full(1, -NORM_TERM_CAP)
        codes = Codes.pack(self._room(0), np.full(capacity, -1, np.int32))
        bounds = np.array([0, capacity // BLOCK])
        self._lists = Lists(codes, codes, bounds, np.array([capacity]), np.arange(capacity, dtype=np.int32))
        self._coded = 0

    def _room(self, rows: int, as_rows: bool = True) -> Coded:
        return Coded.empty(rows, len(self._frame.variances), self._frame.width, as_rows)

    def extend(self, points: Points) -> None:
        """Code the blocks that have filled up. `points` are all the rows so far."""
        first = self._coded
        last = len(points) // BLOCK * BLOCK
        if first == last:
            return
        block = points[first:last]
        coded = self._room(len(block))
        self._frame.project(block, 1, coded)
        terms = norm_terms(block, self._frame.centring.scale, self._length)
        self._max_norm_term[0] = max(self._max_norm_term[0], terms.max()) if terms.max() < NORM_TERM_CAP else np.inf
        packed = Codes.pack(coded, None, -terms - 1e-5 * np.abs(terms))
        self._lists.codes.blocks[:, first // BLOCK : last // BLOCK] = packed.blocks
        self._lists.codes.errors[first // BLOCK : last // BLOCK] = packed.errors
        self._coded = last

    def walk(self, request: Request) -> Walk:
        score_map = ScoreMap(self._frame.centring.scale, self._length, np.zeros(request.capacity))
        refiner = Refiner(score_map, self._max_norm_term, aligned((RUN * BLOCK,), np.float32))
        queries = self._room(request.capacity, as_rows=False)
        return Walk(_sift, ListSift(self._lists, self._frame.projector(), queries, refiner))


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
