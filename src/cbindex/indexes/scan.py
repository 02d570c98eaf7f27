"""The plain scan: every allowed row gets its exact distance. It serves any metric, and needs nothing built."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.structure import Walk
from cbindex.kernels.collector import SCAN_RUN, Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.structs import Struct

# Rows stay in cache while every query of the batch reads them: in the first level, or if they are wide in the second.
_FIRST_LEVEL = 1 << 14  # bytes
_SECOND_LEVEL = 1 << 17
_SHORT_RUN = 32  # rows: a shorter run would fit a faster cache, but not repay the call that measures it
_LOOKAHEAD = 8  # rows that are prefetched: more hide more latency, up to what the CPU keeps in flight


class Chosen(Struct):
    rows: Array  # int64; empty means all
    near: Array  # see `Collector.scan`


def scan(allowed: Array | None) -> Walk:
    few = allowed is not None and 2 * np.count_nonzero(allowed) < len(allowed)
    rows = np.flatnonzero(allowed) if allowed is not None and few else np.empty(0, np.int64)
    return Walk(_scan, Chosen(rows, np.empty((SCAN_RUN + 1, 2))))


@inline
def longest_run(shift: int, stride: int) -> int:
    """A power of two, so that no run straddles chunks."""
    run = min(SCAN_RUN, 1 << shift)
    while run > 1 and run * stride > (_FIRST_LEVEL if run > _SHORT_RUN else _SECOND_LEVEL):
        run //= 2
    return run


@kernel
def _scan(chosen: Chosen, found: Collector) -> None:
    rows = chosen.rows
    stored = found.rows
    run = longest_run(stored.shift, stored.stride)
    total = len(rows) or stored.count
    last = 0
    while last < total:
        # Runs start short and double, since a run is screened by the bound that the earlier ones have left.
        first, last = last, min(last + min(max(last, _SHORT_RUN // 2), run), total)
        for q in range(found.size()):
            if not len(rows):
                found.scan(q, first, last - first, chosen.near)
                continue
            for place in range(first, last):
                if q == 0:
                    found.expect(rows[min(place + _LOOKAHEAD, total - 1)])
                found.offer(q, rows[place])
    found.count(total * found.size(), 0)
