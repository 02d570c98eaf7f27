"""Codes grouped into lists around centres, and the order in which a batch of queries visits them."""

import math
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.codes import RUN, Coded, Codes
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel, routine
from cbindex.kernels.memory import address_of, aligned, lowest_bit, prefetch_bytes
from cbindex.kernels.shortlist import NO_LIMIT, Shortlist, cutoff
from cbindex.kernels.simd import BLOCK, count_under, least_slot, under
from cbindex.kernels.sparse import starts_of
from cbindex.kernels.structs import Struct

_NEWTON_STEPS = 3


class Lists(Struct):
    centres: Codes  # on the leading levels only
    codes: Codes
    starts: Array  # int64 (lists + 1,), in blocks
    sizes: Array  # int64 (lists,), in rows
    rows: Array  # int32 (slots,); -1 pads each list to whole blocks

    @classmethod
    def group(cls, centres: Codes, count: int, coded: Coded, homes: Array, offsets: Array | None = None) -> "Lists":
        """Put each coded row in the list that `homes` names, of `count`."""
        sizes = np.bincount(homes, minlength=count)
        starts = starts_of(-(-sizes // BLOCK))
        order = np.argsort(homes.astype(np.min_scalar_type(count)), kind="stable")
        rows = np.full(BLOCK * starts[-1], -1, np.int32)
        rows[np.arange(len(order)) + np.repeat(BLOCK * starts[:-1] - starts_of(sizes)[:-1], sizes)] = order
        return cls(centres, Codes.pack(coded, rows, offsets), starts, sizes, rows)


@kernel
def find_homes(centres: Codes, asked: Coded, values: Array, scores: Array, homes: Array, squares: Array) -> None:
    """The nearest centre, and the squared distance to it, for each of float32 `values`."""
    for i in range(len(values)):
        asked.encode(0, address_of(values, i))
        norm = centres.score_all(asked, 0, len(centres.blocks), address_of(scores))
        homes[i] = least_slot(address_of(scores), len(scores))
        squares[i] = scores[homes[i]] + norm


class Sink(Struct):
    """What a visit does with a run of blocks."""

    def take(self, lists: Lists, asked: Coded, q: int, home: int, first: int, count: int, found: Collector) -> None:
        raise NotImplementedError


@inline
def crowding(count: Any, gap: Any, unit: Any) -> Any:
    """How little it promises to read `count` lists, the last of which scores `gap` more than the first.

    `unit` is the query's squared distance to the first, plus a floor.
    """
    return count * (gap / unit) ** 2


class Itinerary(Struct):
    """Takes each query of a batch to its nearest lists.

    With a `budget`, a query that lies among many centres reads more lists than one that lies close to a single one:
    as many as keeps `crowding` within the budget.
    """

    lists: Lists
    asked: Coded
    budget: float  # 0 for the same number of lists always
    floor: float  # see `crowding`
    scores: Array  # float32 (centre slots,)
    chosen: Array  # int32 (capacity, most probes): the nearest list, then the others in ascending order
    counts: Array  # int32 (capacity,): how many are chosen
    ends: Array  # int32 (lists + 1,)
    visitors: Array  # int32 (capacity * most probes,)

    @classmethod
    def prepare(cls, lists: Lists, asked: Coded, probes: int, budget: float = 0.0, floor: float = 0.0) -> "Itinerary":
        shape = len(asked.codes), min(probes, len(lists.sizes))
        chosen, counts = np.zeros(shape, np.int32), np.zeros(shape[0], np.int32)
        scores = aligned((BLOCK * lists.centres.blocks.shape[1],), np.float32)
        ends, visitors = np.zeros(len(lists.starts), np.int32), np.zeros(chosen.size, np.int32)
        return cls(lists, asked, budget, floor, scores, chosen, counts, ends, visitors)

    @inline
    def choose(self, q: int) -> None:
        centres, scores, slots, chosen = self.lists.centres, address_of(self.scores), len(self.scores), self.chosen
        norm = centres.score_all(self.asked, q, len(centres.blocks), scores)
        nearest, most, taken = least_slot(scores, slots), chosen.shape[1], 1
        least = self.scores[nearest]
        chosen[q, 0], self.scores[nearest] = nearest, np.inf
        if most > 1:
            limit = self._within_budget(least, norm) if self.budget else NO_LIMIT
            if not self.budget or count_under(scores, slots, limit) >= most:
                limit = cutoff(scores, slots, most - 1, 0)
            for first in range(0, slots, BLOCK):
                passing = under(scores + 4 * first, limit)
                while passing and taken < most:
                    chosen[q, taken] = first + lowest_bit(passing)
                    passing, taken = passing & passing - 1, taken + 1
        self.counts[q] = taken

    @inline
    def _within_budget(self, least: np.float32, norm: np.float32) -> np.float32:
        """The score at which crowding reaches the budget, by Newton's method: a count grows as about the gap cubed."""
        unit = max(float(least + norm), 0.0) + self.floor
        gap = unit * math.sqrt(2 * self.budget / self.chosen.shape[1])
        for _ in range(_NEWTON_STEPS):
            count = 1 + count_under(address_of(self.scores), len(self.scores), np.float32(least + gap))
            gap *= math.sqrt(math.sqrt(self.budget / crowding(count, gap, unit)))
        return np.float32(min(least + gap, NO_LIMIT))

    @inline
    def visit(self, size: int, sink: Sink, found: Collector) -> None:
        """Read each list once for all its visitors. Nearest lists go first, to tighten the limits."""
        homes, ends, chosen, stops = len(self.lists.sizes), self.ends, self.chosen, 0
        for q in range(size):
            stops += self.counts[q]
        if stops <= homes:  # regrouping would cost more than it saves
            for q in range(size):
                self.visitors[0], last = q, self.counts[q] - 1
                for place in range(last + 1):
                    self.read(chosen[q, place], chosen[q, min(place + 1, last)], 0, 1, sink, found)
            return
        for nearest_round in (True, False):
            self._regroup(size, 0 if nearest_round else 1, 1 if nearest_round else chosen.shape[1])
            for home in range(homes):
                self.read(home, min(home + 1, homes - 1), ends[home], ends[home + 1], sink, found)

    @routine
    def read(self, home: int, following: int, begin: int, end: int, sink: Sink, found: Collector) -> None:
        lists, last = self.lists, self.lists.starts[home + 1]
        found.count(lists.sizes[home] * (end - begin), end - begin)
        for first in range(lists.starts[home], last if begin < end else 0, RUN):
            count = min(RUN, last - first)
            ahead = address_of(lists.codes.blocks, 0, first + RUN if first + RUN < last else lists.starts[following])
            for place in range(begin, end):
                if place - begin < 2 * RUN:  # the visitors share the work of fetching the next run
                    prefetch_bytes(ahead + 1024 * (place - begin), 1024)
                sink.take(lists, self.asked, self.visitors[place], home, first, count, found)

    @inline
    def _regroup(self, size: int, low: int, high: int) -> None:
        """List h is visited by visitors[ends[h] : ends[h + 1]]."""
        ends, chosen = self.ends, self.chosen
        for home in range(len(ends)):
            ends[home] = 0
        for q in range(size):
            for place in range(low, min(high, self.counts[q])):
                ends[chosen[q, place]] += 1
        for home in range(1, len(ends)):
            ends[home] += ends[home - 1]
        for q in range(size - 1, -1, -1):
            for place in range(low, min(high, self.counts[q])):
                ends[chosen[q, place]] -= 1
                self.visitors[ends[chosen[q, place]]] = q


class Gather(Sink):
    """Shortlists the slots with the least code distances."""

    shortlist: Shortlist
    scores: Array  # float32 (RUN * BLOCK,)

    @classmethod
    def prepare(cls, capacity: int, keep: int) -> "Gather":
        return cls(Shortlist.empty(capacity, keep), aligned((RUN * BLOCK,), np.float32))

    @inline
    def take(self, lists: Lists, asked: Coded, q: int, home: int, first: int, count: int, found: Collector) -> None:
        shortlist, scores = self.shortlist, address_of(self.scores)
        alive, norm = lists.codes.sift(asked, q, first, count, shortlist.limits[q], np.float32(0), scores)
        most = NO_LIMIT
        if not shortlist.counts[q] and alive == (1 << count) - 1 and not found.restricts():
            most = cutoff(scores, BLOCK * count, shortlist.keep, shortlist.keep // 4)  # cheaper than adding all
        while alive:
            i = lowest_bit(alive)
            alive &= alive - 1
            shortlist.make_room(q)
            passing = under(scores + 4 * BLOCK * i, min(shortlist.limits[q] - norm, most))
            while passing:
                place = BLOCK * i + lowest_bit(passing)
                passing &= passing - 1
                if not found.restricts() or found.admits(q, lists.rows[BLOCK * first + place]):
                    shortlist.add(q, BLOCK * first + place, self.scores[place] + norm)
        if most < NO_LIMIT and shortlist.counts[q] >= shortlist.keep:
            shortlist.limits[q] = min(shortlist.limits[q], most + norm)


class Everything(Struct):
    """Stands in for a collector where nothing is filtered or counted."""

    @inline
    def restricts(self) -> bool:
        return False

    @inline
    def admits(self, q: int, row: int) -> bool:
        return True

    @inline
    def count(self, rows: int, nodes: int) -> None:
        pass


@kernel
def find_neighbours(
    itinerary: Itinerary, gather: Gather, everything: Collector, values: Array, rows: Array, squares: Array
) -> None:
    """For each of float32 `values`, the nearest rows by their codes, in no order; -1 where too few were seen."""
    shortlist = gather.shortlist
    for q in range(len(values)):
        itinerary.asked.encode(q, address_of(values, q))
        shortlist.restart(q)
        itinerary.choose(q)
    itinerary.visit(len(values), gather, everything)
    for q in range(len(values)):
        shortlist.trim(q, 0)
        for place in range(shortlist.keep):
            rows[q, place] = itinerary.lists.rows[shortlist.items[q, place]] if place < shortlist.counts[q] else -1
            squares[q, place] = shortlist.scores[q, place]
