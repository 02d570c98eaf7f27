"""How filters and votes end: their candidates get exact distances."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.parameters import Parameters, parameter
from cbindex.indexes.structure import Request, Structure, geometric
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline
from cbindex.kernels.memory import address_of, lowest_bit
from cbindex.kernels.quantised.codes import RUN
from cbindex.kernels.shortlist import NO_LIMIT, Shortlist, cutoff, whole_blocks
from cbindex.kernels.simd import BLOCK, under
from cbindex.kernels.structs import Struct

_LOOKAHEAD = 6  # rows that are prefetched: more hide more latency, up to what the CPU keeps in flight
_MOST_PENDING = 4096  # rows that wait for their exact distance: more are refined in a better order, but later


class CandidateGenerator(Structure):
    """An approximate structure that proposes a number of candidates for re-ranking."""

    class Search(Parameters):
        candidates: int | None = parameter(None, "how many rows get an exact distance", least=1)

    effort = "candidates"
    margin_power = None  # the ratios of `ivf` say little of how many more candidates a lonely query needs

    def efforts(self, arrays: Any, rows: int, k: int) -> Iterator[int]:
        most = min(rows, max(4096, rows // 32, 16 * k))  # past this, an exact search is quicker
        return geometric(min(2 * k + 4, most), most, 2.0)


def candidate_count(search: CandidateGenerator.Search, request: Request) -> int:
    return min(max(search.candidates or 1, request.k), request.rows)


@inline
def refine_all(found: Collector, q: int, rows: Array, count: int) -> None:
    """Refine rows[:count], which are admitted."""
    for place in range(-_LOOKAHEAD, count):
        if place + _LOOKAHEAD < count:
            found.expect(rows[place + _LOOKAHEAD])
        if place >= 0:
            found.refine(q, rows[place])


class PendingRows(Struct):
    """Admitted rows that a lower bound has not ruled out. A score is at most (scale * (distance + slack)) ** power."""

    waiting: Shortlist
    chosen: Array  # int32

    @classmethod
    def empty(cls) -> "PendingRows":
        waiting = Shortlist.empty(1, _MOST_PENDING // 2)
        return cls(waiting, np.zeros(waiting.items.size, np.int32))

    @inline
    def is_full(self) -> bool:
        """Whether it lacks room for a run of blocks."""
        return bool(self.waiting.counts[0] > _MOST_PENDING - RUN * BLOCK)

    @inline
    def refine(self, found: Collector, q: int, scale: float, slack: float, power: float) -> None:
        """Refine by rising bound, in rounds that grow, until the rest lie beyond the reach."""
        waiting = self.waiting
        scores = address_of(self.waiting.scores)
        count = waiting.counts[0]
        padded = whole_blocks(count)
        done = np.float32(-1)
        wanted = found.results.k + 4 if found.results.k else count
        while count:
            reach = scale * min(found.reach(q) + slack, 1e300)
            beyond = np.float32(min(reach**power * (1 + 1e-6) + 1e-30, NO_LIMIT))
            limit = min(cutoff(scores, padded, wanted, wanted // 2), beyond) if wanted < count else beyond
            taken = 0
            for first in range(0, padded, BLOCK):
                passing = under(scores + 4 * first, limit) & ~under(scores + 4 * first, done)
                while passing:
                    self.chosen[taken] = waiting.items[0, first + lowest_bit(passing)]
                    passing &= passing - 1
                    taken += 1
            refine_all(found, q, self.chosen, taken)
            if limit >= beyond:
                break
            done = max(done, limit)
            wanted *= 3
        waiting.restart(0)
