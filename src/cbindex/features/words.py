"""Visual words (Sivic & Zisserman 2003) and their binary residuals (ASMK: Tolias, Avrithis & Jégou 2013).

The vocabulary has two levels, so a descriptor meets a few hundred centres where there are tens of thousands
(Nistér & Stewénius 2006). It is also its own mirror image: words 2i and 2i + 1 are each other's reflection and share
one centre. So the words of a flipped picture cost nothing more, and only half of the centres are trained.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.features.local import DIM
from cbindex.kernels.emit import Emitter, Value, constant, primitive
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of, lowest_bit
from cbindex.kernels.simd import ByteProducts
from cbindex.kernels.sparse import SparseRows, starts_of
from cbindex.learning.kmeans import kmeans
from cbindex.threads import in_parallel, slices

_PROBES = 3  # cells whose words a descriptor is compared with; more find the nearest more often, and take longer
_GROUP = 8  # centres compared at once
_SAMPLES_PER_CELL = 200  # in training; more place the cells better, and take longer
_PLACE_BITS = 24  # a candidate is one integer: its distance, then its number


class Vocabulary(NamedTuple):
    """Store `_asdict()` and rebuild it with `Vocabulary(**arrays)`. Descriptors are those of `LocalFeatures`."""

    centres: Array  # (n, 128) uint8: the cells, then the words of each cell in turn, then a group of padding
    norms: Array  # the squared distance of each from the origin, which is at 128
    starts: Array  # (cells + 1,): where each cell's words start among the centres

    @property
    def size(self) -> int:
        return 2 * int(self.starts[-1] - self.starts[0])

    def assign(self, descriptors: Array, count: int = 1) -> Array:
        """The `count` nearest words of (n, 128) descriptors, nearest first: (n, count) int32."""
        words = np.empty((len(descriptors), count), np.int32)
        scratch = np.empty(_GROUP, np.int32), np.empty(_PROBES, np.int64), np.empty(words.shape[1], np.int64)
        _assign(_both_ways(descriptors), *self, *scratch, words)
        return words

    def counts(self, pictures: Sequence[Array]) -> SparseRows:
        """A row of word counts for each array of descriptors."""
        found = [np.unique(self.assign(descriptors), return_counts=True) for descriptors in pictures]
        return self._rows([(words, counts, np.empty((len(words), 0), np.uint8)) for words, counts in found])

    def residuals(self, pictures: Sequence[Array], assignments: int = 1) -> SparseRows:
        """A row for each array of descriptors: its words, each with the signs of its summed residuals."""
        return self._rows([self._aggregated(descriptors, assignments) for descriptors in pictures])

    def _aggregated(self, descriptors: Array, assignments: int) -> tuple[Array, Array, Array]:
        assigned = self.assign(descriptors, assignments)
        order = np.argsort(assigned, axis=None)
        words, counts = np.unique(assigned, return_counts=True)
        sums = np.zeros((len(words), DIM), np.int32)
        centres = self.centres[self.starts[0] :]
        _sum_residuals(_both_ways(descriptors), centres, words, counts, order // assigned.shape[1], sums)
        return words, np.ones(len(words)), np.packbits(sums > 0, axis=1)

    def _rows(self, rows: Sequence[tuple[Array, Array, Array]]) -> SparseRows:
        words, values, payloads = (np.concatenate(part) for part in zip(*rows, strict=True))
        starts = starts_of(np.array([len(row[0]) for row in rows]))
        return SparseRows(self.size, starts, words, values.astype(np.float32), payloads)


def mirrored(row: SparseRows) -> SparseRows:
    """The row of words of the same picture flipped. Residuals are taken on the centre's side, so they stay."""
    order = np.argsort(row.columns ^ 1, kind="stable")
    return SparseRows(row.dim, row.starts, row.columns[order] ^ 1, row.values[order], row.payloads[order])


def train_vocabulary(descriptors: Array, size: int, *, seed: int = 0, threads: int | None = None) -> Vocabulary:
    """About `size` words from (n, 128) descriptors, by k-means on each level. It wants 15 descriptors a word."""
    if not len(descriptors):
        descriptors = np.full((1, DIM), 144, np.uint8)
    pairs = max(1, min(size // 2, len(descriptors)))
    cell_count = max(1, round(pairs**0.5))
    sample = descriptors[:: max(1, len(descriptors) // (_SAMPLES_PER_CELL * cell_count))]
    odd = sample[:, DIM // 2 :] - np.float32(128)
    handedness = odd @ np.linalg.eigh(odd.T @ odd)[1][:, -1]
    cells = _centres(_flipped(sample, handedness < 0), cell_count, seed)

    coarse = _vocabulary(cells[:1], [cells])
    runs = slices(len(descriptors), 1 << 14)
    nearest = np.concatenate(in_parallel(lambda run: coarse.assign(descriptors[run])[:, 0], runs, threads))
    used, counts = np.unique(nearest >> 1, return_counts=True)

    def words_of(members: Array) -> Array:
        share = max(1, round(pairs * len(members) / len(descriptors)))
        return _centres(_flipped(descriptors[members], nearest[members] & 1 == 1), share, seed)

    groups = np.split(np.argsort(nearest >> 1, kind="stable"), np.cumsum(counts)[:-1])
    return _vocabulary(cells[used], in_parallel(words_of, groups, threads))


def _centres(descriptors: Array, count: int, seed: int) -> Array:
    return np.asarray(np.rint(kmeans(descriptors, count, iterations=5, seed=seed, threads=1)), np.uint8)


def _vocabulary(cells: Array, words: list[Array]) -> Vocabulary:
    centres = np.vstack([cells, *words, np.zeros((_GROUP, DIM), np.uint8)])
    norms = np.square(centres - np.int32(128)).sum(axis=1, dtype=np.int32)
    return Vocabulary(centres, norms, len(cells) + starts_of(np.array([len(each) for each in words])))


def _flipped(descriptors: Array, which: Array) -> Array:
    descriptors = descriptors.copy()
    descriptors[which, DIM // 2 :] = -descriptors[which, DIM // 2 :]  # 256 - value
    return descriptors


def _both_ways(descriptors: Array) -> Array:
    """(n, 2, 128) int8: each descriptor and its reflection, as odd numbers from -7 to 7."""
    levels = np.repeat((descriptors >> 4).view(np.int8)[:, None] - 8, 2, axis=1)
    levels[:, 1, DIM // 2 :] *= -1
    return levels


@primitive(int, int, int, int, np.int32, int)
def _nearer(b: Emitter, centres: Value, norms: Value, levels: Value, limit: Value, out: Value) -> Value:
    """Write norm - 32 * (centre . levels) for eight centres to `out`. The result has a bit for each up to `limit`."""
    totals = [ByteProducts(b) for _ in range(_GROUP)]
    for row, products in enumerate(totals):
        for offset in range(0, DIM, products.BYTES.count):
            products.add(b.read(products.BYTES, centres, row * DIM + offset), b.read(products.BYTES, levels, offset))
    sums = b.sum_each([products.total() for products in totals])
    scores = b.sub(b.read(sums.type, norms), b.mul(sums, constant(sums, 32)))
    b.write(scores, out)
    return b.bits(b.icmp_signed("<=", scores, b.splat(limit, _GROUP)))


@inline
def _keep_nearest(
    levels: Array, side: int, centres: Array, norms: Array, run: range, scores: Array, kept: Array
) -> None:
    """Merge a run of centres into the sorted candidates `kept`, as seen from one side of a descriptor."""
    shift = 0  # with it, a score is the squared distance less the descriptor's norm, from either side
    for axis in range(DIM):
        shift += 32 * 128 * levels[side, axis]
    for first in range(run.start, run.stop, _GROUP):
        limit = np.int32((kept[-1] >> _PLACE_BITS) - shift)
        passing = _nearer(
            address_of(centres, first), address_of(norms, first), address_of(levels, side), limit, address_of(scores)
        )
        passing &= (1 << min(_GROUP, run.stop - first)) - 1
        while passing:
            lane = lowest_bit(passing)
            passing &= passing - 1
            candidate = (scores[lane] + shift) << _PLACE_BITS | 2 * (first + lane) + side
            for place in range(len(kept)):
                candidate, kept[place] = max(candidate, kept[place]), min(candidate, kept[place])


@kernel
def _assign(
    levels: Array, centres: Array, norms: Array, starts: Array, scores: Array, cells: Array, kept: Array, out: Array
) -> None:
    nothing = 1 << 30 + _PLACE_BITS
    number = (1 << _PLACE_BITS) - 1
    for row in range(len(levels)):
        cells[:] = nothing
        kept[:] = nothing
        for side in range(2):
            _keep_nearest(levels[row], side, centres, norms, range(starts[0]), scores, cells)
        for candidate in cells:
            if candidate != nothing:
                cell, side = divmod(candidate & number, 2)
                _keep_nearest(levels[row], side, centres, norms, range(starts[cell], starts[cell + 1]), scores, kept)
        for place in range(len(kept)):
            out[row, place] = (kept[0 if kept[place] == nothing else place] & number) - 2 * starts[0]


@kernel
def _sum_residuals(levels: Array, centres: Array, words: Array, counts: Array, members: Array, sums: Array) -> None:
    start = 0
    for place in range(len(words)):
        total = sums[place]
        centre = centres[words[place] >> 1]
        for member in members[start : start + counts[place]]:
            descriptor = levels[member, words[place] & 1]
            for axis in range(DIM):
                total[axis] += 16 * descriptor[axis] + 128 - centre[axis]
        start += counts[place]
