"""k-means (Lloyd 1982) and nearest-centre assignment, on the 8-bit kernels."""

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import aligned
from cbindex.kernels.quantised.codes import Coded, Codes
from cbindex.kernels.quantised.lists import Everything, Gather, Lists, ProbeSchedule, find_labels, find_neighbours
from cbindex.kernels.simd import BLOCK
from cbindex.learning.axes import CoordinateFrame
from cbindex.threads import in_parallel, slices

_CHUNK = 4096  # rows that a thread takes at a time: more take memory, fewer take more calls
_FRAME_SAMPLE = 8192  # rows that the axes are fitted on: more give steadier axes, more slowly
_MOST_SCANNED = 1536  # centres times levels; more are grouped, and only the nearest groups are read
_GROUP_SIZE = 56  # centres: larger groups miss the nearest centre less often, and take longer to read


class Centres:
    """Finds the nearest of float32 centres (count, levels * width) for values in the same frame.

    Distances come from codes, so a centre within a percent or two of the nearest may win.
    """

    def __init__(self, centres: Array, width: int, thoroughness: float = 1.0) -> None:
        self._levels = centres.shape[1] // width
        self._width = width
        coded = Coded.of(centres, width, as_rows=True)
        self.codes = Codes.pack(coded)
        groups = len(centres) // _GROUP_SIZE if len(centres) * self._levels > _MOST_SCANNED else 0
        self._probes = max(1, round(thoroughness * groups**0.5))
        if groups > 1:
            leading = np.ascontiguousarray(centres[:, :width])
            middles, labels = lloyd(leading, groups, width, 4, np.random.default_rng(0), threads=1)
        else:
            middles = np.zeros((1, width), np.float32)
            labels = np.zeros(len(centres), np.int32)
        self._lists = Lists.group(Codes.pack(Coded.of(middles, width, as_rows=True)), len(middles), coded, labels)

    def nearest(self, values: Array, k: int = 1) -> tuple[Array, Array]:
        """int32 centres and float32 squared distances, both (len(values), k), nearest first."""
        if k == 1 and len(self._lists.sizes) == 1:
            labels = np.empty(len(values), np.int32)
            squares = np.empty(len(values), np.float32)
            scores = aligned((BLOCK * self.codes.blocks.shape[1],), np.float32)
            find_labels(self.codes, Coded.empty(1, self._levels, self._width), values, scores, labels, squares)
            return labels[:, None], squares[:, None]
        labels, squares = neighbours(self._lists, values, k, self._probes)
        if (short := np.flatnonzero(labels[:, -1] < 0)).size:
            labels[short], squares[short] = neighbours(self._lists, values[short], k, len(self._lists.sizes))
        if k == 1:
            return labels, squares
        order = np.argsort(squares, axis=1)
        return np.take_along_axis(labels, order, 1), np.take_along_axis(squares, order, 1)


def neighbours(lists: Lists, values: Array, k: int, probes: int) -> tuple[Array, Array]:
    """The k nearest rows in each value's nearest lists, in no order, then -1 where they hold too few."""
    width = lists.codes.width
    schedule = ProbeSchedule.prepare(lists, Coded.empty(len(values), values.shape[1] // width, width), probes)
    rows = np.empty((len(values), k), np.int32)
    squares = np.empty((len(values), k), np.float32)
    find_neighbours(schedule, Gather.prepare(len(values), k), Everything(), values, rows, squares)  # type: ignore[arg-type]
    return rows, squares


def lloyd(
    values: Array, count: int, width: int, iterations: int, random: np.random.Generator, threads: int | None = None
) -> tuple[Array, Array]:
    """Centres for float32 values in a frame, and the values' labels, of which the centres are the means."""
    centres = values[random.choice(len(values), count, replace=False)]
    for remaining in range(iterations, 0, -1):
        finder = Centres(centres, width)
        found = in_parallel(finder.nearest, [values[part] for part in slices(len(values), _CHUNK)], threads)
        labels, squares = (np.concatenate(parts)[:, 0].copy() for parts in zip(*found, strict=True))
        means, sizes = _means(values, labels, count)
        centres = np.where(sizes[:, None] > 0, means, centres).astype(np.float32)
        idle = np.flatnonzero(sizes <= len(values) // (8 * count))
        if remaining > 2 and idle.size:
            # A centre that serves next to nothing restarts at a badly served row. The cap keeps outliers from winning.
            errors = np.clip(squares, 0, np.quantile(squares, 0.95)).astype(np.float64) + 1e-30
            centres[idle] = values[random.choice(len(values), len(idle), p=errors / errors.sum())]
    return centres, labels


def _means(values: Array, labels: Array, count: int) -> tuple[Array, Array]:
    sums = np.zeros((count, values.shape[1]))
    sizes = np.bincount(labels, minlength=count)
    _add_rows(values, labels, sums)
    return sums / np.maximum(sizes, 1)[:, None], sizes


@kernel
def _add_rows(values: Array, labels: Array, sums: Array) -> None:
    for i in range(len(values)):
        list_no = labels[i]
        for j in range(values.shape[1]):
            sums[list_no, j] += values[i, j]


def _fit_frame(rows: Array, random: np.random.Generator) -> CoordinateFrame:
    return CoordinateFrame.fit(rows[:: len(rows) // _FRAME_SAMPLE + 1].astype(np.float64), random)


def _project(frame: CoordinateFrame, rows: Array) -> Array:
    return frame.project(np.ascontiguousarray(rows, np.float64))


def kmeans(rows: Array, count: int, *, iterations: int = 10, seed: int = 0, threads: int | None = None) -> Array:
    """float32 (count, dim) centres of rows (n, dim). The same for a given seed at any thread count."""
    if not 1 <= count <= len(rows) or iterations < 1:
        raise InputError(f"k-means needs 1 to {len(rows)} centres and an iteration, not {count} and {iterations}")
    random = np.random.default_rng(seed)
    frame = _fit_frame(rows, random)
    values = np.concatenate(in_parallel(lambda part: _project(frame, rows[part]), slices(len(rows), _CHUNK), threads))
    centres = lloyd(values, count, frame.width, iterations, random, threads)[0]
    unrotated = centres @ frame.matrix().T if len(frame.panels) else centres[:, : rows.shape[1]]
    return np.asarray((unrotated / frame.centring.scale + frame.centring.mean).astype(np.float32))


class Codebook:
    """Assigns rows to the nearest of fixed centres (count, dim), such as visual words. Safe to share among threads."""

    def __init__(self, centres: Array) -> None:
        self.centres = centres
        self._frame = _fit_frame(centres, np.random.default_rng(0))
        self._finder = Centres(_project(self._frame, centres), self._frame.width, thoroughness=2.5)

    def assign(self, rows: Array, k: int = 1, threads: int | None = 1) -> Array:
        """int32 (len(rows), k): each row's nearest centres, nearest first."""
        k = min(k, len(self.centres))

        def assign_part(part: slice) -> Array:
            return self._finder.nearest(_project(self._frame, rows[part]), k)[0]

        return np.concatenate(
            [np.empty((0, k), np.int32), *in_parallel(assign_part, slices(len(rows), _CHUNK), threads)]
        )
