"""Keeping the few least of many float32 scores, by counting rather than by sorting."""

from typing import TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.jit import inline, routine
from cbindex.kernels.memory import address_of, aligned, lowest_bit
from cbindex.kernels.simd import BLOCK, count_under, finite_range, under
from cbindex.kernels.structs import Struct

Score: TypeAlias = float | np.float32
NO_LIMIT = np.float32(3e38)  # above every real score, and below the +inf that marks an empty place


@inline
def whole_blocks(count: int) -> int:
    return -(-count // BLOCK) * BLOCK


@routine
def cutoff(scores: int, count: int, wanted: int, spare: int) -> np.float32:
    """A limit with `wanted` to `wanted + spare` of the scores at this address under it; more if they tie.

    `count` is a multiple of 32, padded with +inf. With fewer than `wanted` finite scores, all are under it.
    """
    low, top = finite_range(scores, count)
    high = NO_LIMIT
    middle = low + (top - low) * np.float32(min(0.5, 0.15 + wanted / count))
    while low <= middle < high:
        below = count_under(scores, count, middle)
        if below < wanted:
            low = middle
        elif below <= wanted + spare:
            return middle
        else:
            high = middle
        ceiling = min(high, top + abs(top) * np.float32(1e-6) + np.float32(1e-37))
        middle = low + (ceiling - low) * np.float32(0.5)
        if middle <= low or middle >= ceiling:
            return ceiling
    return high


class Shortlist(Struct):
    """For each query, the candidates with the least scores: at least `keep` of them, in no order."""

    keep: int
    scores: Array  # float32 (queries, room); +inf past the count
    items: Array  # int32 (queries, room)
    counts: Array  # int32 (queries,)
    limits: Array  # float32 (queries,): only a lesser score can still matter
    places: Array  # int32 (room,): scratch

    @classmethod
    def empty(cls, queries: int, keep: int) -> "Shortlist":
        shape = (queries, whole_blocks(2 * keep) + BLOCK)
        scores = aligned(shape, np.float32)
        scores[:] = np.inf
        return cls(
            keep,
            scores,
            items=aligned(shape, np.int32),
            counts=np.zeros(queries, np.int32),
            limits=np.zeros(queries, np.float32),
            places=np.zeros(shape[1], np.int32),
        )

    @inline
    def restart(self, q: int) -> None:
        for place in range(self.counts[q]):
            self.scores[q, place] = np.inf
        self.counts[q] = 0
        self.limits[q] = NO_LIMIT

    @inline
    def add(self, q: int, item: int, score: Score) -> None:
        """Call `make_room` before every 32."""
        place = self.counts[q]
        self.scores[q, place] = score
        self.items[q, place] = item
        self.counts[q] = place + 1

    @inline
    def make_room(self, q: int) -> None:
        if self.counts[q] > self.scores.shape[1] - BLOCK:
            self.trim(q, self.keep // 4)

    @routine
    def trim(self, q: int, spare: int) -> None:
        """Drop all but the least `keep` to `keep + spare`."""
        count = self.counts[q]
        most = self.keep + spare
        if count <= most:
            return
        padded = whole_blocks(count)
        scores = address_of(self.scores, q)
        limit = cutoff(scores, padded, self.keep, spare)
        kept = 0
        for first in range(0, padded, BLOCK):
            passing = under(scores + 4 * first, limit)
            while passing:
                place = first + lowest_bit(passing)
                passing &= passing - 1
                self.scores[q, kept] = self.scores[q, place]
                self.items[q, kept] = self.items[q, place]
                kept += 1
        if kept > most:
            kept, limit = self._drop_ties(q, kept, kept - most)
        for place in range(kept, count):
            self.scores[q, place] = np.inf
        self.counts[q] = kept
        self.limits[q] = min(limit, self.limits[q])

    @inline
    def _drop_ties(self, q: int, count: int, surplus: int) -> tuple[int, np.float32]:
        worst = self.scores[q, 0]
        for place in range(count):
            worst = max(worst, self.scores[q, place])
        for place in range(count - 1, -1, -1):
            if surplus and self.scores[q, place] == worst:
                count -= 1
                surplus -= 1
                self.scores[q, place] = self.scores[q, count]
                self.items[q, place] = self.items[q, count]
        return count, worst
