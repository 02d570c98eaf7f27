"""`vafile`: the vector approximation file (Weber, Schek and Blott 1998), and VA+ (Ferhatosmanoglu et al. 2000).

Each axis is cut into slices. A first pass sums lower bounds over the leading four bits of the slice numbers by
table look-ups; a second refines the survivors by rising bound. The passes alternate over stretches of growing
length, so that the 8-bit tables are always scaled to a reach that is nearly final.
"""

import math
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.candidates import PendingRows
from cbindex.indexes.parameters import Parameters, parameter
from cbindex.indexes.structure import Points, Request, Structure, Walk
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of, lowest_bit
from cbindex.kernels.quantised.lookups import ENTRIES, TableCodes, TableReader
from cbindex.kernels.simd import BLOCK
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import one_blas_thread, principal_axes, without_outliers
from cbindex.metrics import sums
from cbindex.metrics.metric import Metric
from cbindex.threads import in_parallel, slices

_SAMPLE = 8192  # rows that the slices are fitted on: more fit better, and more slowly
_CHUNK = 8192  # rows that a thread takes at a time: more take memory, fewer take more calls
_MOST_BITS = 8
_TABLE_BITS = 4  # that a look-up table can take
_GROWTH = 6  # of each stretch of rows over the last: less keeps the tables nearer the reach, but fills them more often


class Slices(Struct):
    mean: Array  # float64 (dim,); empty without a rotation
    rotation: Array  # float64 (axes, dim), orthonormal; empty for none
    marks: Array  # float64 (axes, 2**bits + 1): slice s runs from mark s to mark s + 1
    coarse_marks: Array  # float64 (axes, 17): the same for the leading four bits
    spread: float  # over how many axes, in effect, a distance is shared
    coarse: TableCodes
    fine: Array  # uint8 (rows, axes); no rows if four bits are all there is


class VaFile(Structure):
    """A few bits per axis give each row a lower bound, and only the rows that it leaves in doubt are read."""

    bits: int = parameter(4, "bits per axis; their mean under plus", least=1, most=_MOST_BITS)
    plus: bool = parameter(False, "VA+: rotate to the principal axes, and share out the bits by variance; L2 only")

    name: ClassVar[str] = "vafile"
    Arrays = Slices

    def serves(self, metric: Metric) -> bool:
        return metric.is_euclidean if self.plus else metric.p is not None

    def build(self, points: Points, model: None, random: np.random.Generator) -> Slices:
        sample = points[points.sample(_SAMPLE, random)]
        mean = np.empty(0)
        rotation = np.empty((0, 0))
        bits = np.full(points.dim, self.bits)
        spread = float(points.dim)
        if self.plus:
            sample = without_outliers(sample)
            mean = sample.mean(axis=0)
            variances, axes = principal_axes(sample - mean)
            bits = share_bits(variances, self.bits * points.dim)
            spread = float(np.sqrt(variances / (variances[0] or 1)).sum())
            rotation = np.ascontiguousarray(axes.T[bits > 0])
            bits = bits[bits > 0]

        def columns(rows: Array) -> Array:
            return rotation @ (rows - mean).T if self.plus else np.ascontiguousarray(rows.T)

        def encode(part: slice) -> None:
            _encode(marks, bits, columns(points[part]), codes[part])

        marks = np.full((len(bits), 2 ** max(bits.max(), _TABLE_BITS) + 1), np.inf)
        marks[:, 0] = -np.inf
        codes = np.empty((len(points), len(bits)), np.uint8)
        with one_blas_thread():
            for axis, values in enumerate(columns(sample)):
                marks[axis, 1 : 2 ** bits[axis]] = _inner_marks(np.sort(values), 2 ** bits[axis], self.plus)
            in_parallel(encode, slices(len(points), _CHUNK))
        dropped = np.maximum(bits - _TABLE_BITS, 0)
        coarse_marks = np.take_along_axis(marks, np.arange(ENTRIES + 1) << dropped[:, None], axis=1)
        coarse = TableCodes.pack(codes >> dropped.astype(np.uint8))
        return Slices(mean, rotation, marks, coarse_marks, spread, coarse, codes if dropped.any() else codes[:0])

    def walk(self, arrays: Slices, model: None, search: Parameters, request: Request) -> Walk:
        axes = len(arrays.marks)
        p = request.metric.p or 2.0
        budget = int(np.clip(20 * arrays.spread ** min(2 / p, 1), 254, 60_000))
        query = np.zeros(axes)
        centred = np.zeros(len(arrays.mean))
        return Walk(_search, VaSearch(arrays, arrays.coarse.reader(), PendingRows.empty(), p, budget, query, centred))


def share_bits(variances: Array, total: int) -> Array:
    """Each bit goes to the axis of most variance, and divides that variance by four."""
    claims = variances[:, None] / 4.0 ** np.arange(_MOST_BITS)
    return np.bincount(np.argsort(-claims, axis=None, kind="stable")[:total] // _MOST_BITS, minlength=len(variances))


def _inner_marks(ascending: Array, count: int, by_means: bool) -> Array:
    """Marks of equally populated slices, or midpoints of k-means centres. A common value takes only one slice."""
    values, repeats = np.unique(ascending, return_counts=True)
    shares = np.cumsum(np.minimum(repeats, max(len(ascending) // count, 1)))
    marks = values[np.searchsorted(shares, shares[-1] * np.arange(1, count) / count, "right")]
    totals = np.append(0, np.cumsum(ascending))
    for _ in range(12 if by_means else 0):
        edges = np.concatenate([[0], np.searchsorted(ascending, marks), [len(ascending)]])
        sizes = np.diff(edges)
        centres = np.where(sizes, np.diff(totals[edges]) / np.maximum(sizes, 1), np.append(marks, marks[-1]))
        marks = np.sort(centres[1:] + centres[:-1]) / 2
    return marks  # type: ignore[no-any-return]


@kernel
def _encode(marks: Array, bits: Array, columns: Array, codes: Array) -> None:
    for axis in range(len(marks)):
        for row in range(len(codes)):
            code = 0
            for bit in range(bits[axis] - 1, -1, -1):
                code += (columns[axis, row] >= marks[axis, code + (1 << bit)]) << bit
            codes[row, axis] = code


class VaSearch(Struct):
    slices: Slices
    reader: TableReader
    pending: PendingRows
    p: float
    budget: int  # what the entries of a row at the reach sum to
    query: Array  # float64 (axes,)
    centred: Array  # float64 (dim,) under a rotation

    @inline
    def load(self, points: Array, q: int) -> float:
        """Returns a bound on the rounding in the rotation of the query, and of rows near it."""
        mean = self.slices.mean
        centred = self.centred
        size = 0.0
        for j in range(len(mean)):
            centred[j] = points[q, j] - mean[j]
            size += abs(centred[j])
        for axis in range(len(self.query)):
            line = address_of(self.slices.rotation, axis)
            rotated = sums.products(address_of(centred), line, centred, len(mean))
            self.query[axis] = rotated if len(mean) else points[q, axis]
        return 1e-11 * size

    @inline
    def share(self, axis: int, low: float, high: float, scale: float) -> float:
        """The part of the budget that a row in this slice uses at least."""
        gap = max(low - self.query[axis], self.query[axis] - high, 0.0)
        ratio = min(gap, 1e200) * scale
        return self.budget * (ratio * ratio if self.p == 2 else ratio if self.p == 1 else math.pow(ratio, self.p))

    @inline
    def tabulate(self, scale: float) -> None:
        marks = self.slices.coarse_marks
        tables = self.reader.tables
        for axis in range(len(marks)):
            for entry in range(ENTRIES):
                tables[axis, entry] = int(min(self.share(axis, marks[axis, entry], marks[axis, entry + 1], scale), 255))

    @inline
    def fine_sum(self, row: int, scale: float) -> float:
        marks = self.slices.marks
        total = 0.0
        for axis in range(len(marks)):
            code = self.slices.fine[row, axis]
            total += self.share(axis, marks[axis, code], marks[axis, code + 1], scale)
        return total


@kernel
def _search(state: VaSearch, found: Collector) -> None:
    reader = state.reader
    pending = state.pending
    budget = state.budget
    blocks = len(state.slices.coarse.blocks)
    for q in range(found.size()):
        slack = state.load(found.queries.points, q)
        block = 0
        tabulated = -1.0
        while block < blocks:
            scale = 1 / (found.reach(q) * (1 + 1e-6) + slack + 1e-160)
            if scale != tabulated:
                state.tabulate(scale)
                tabulated = scale
            last = min(_GROWTH * block + 1 if scale else block + 1, blocks)
            while block < last and not pending.is_full():
                passing = reader.sift(block, budget)
                while passing:
                    place = lowest_bit(passing)
                    passing &= passing - 1
                    row = BLOCK * block + place
                    total = float(reader.sums[place])
                    if found.admits(q, row):
                        total = state.fine_sum(row, scale) if len(state.slices.fine) else total
                        if total <= budget:
                            pending.waiting.add(0, row, total / budget)
                block += 1
            pending.refine(found, q, scale, slack, state.p)
        found.count(state.slices.coarse.count, 0)
