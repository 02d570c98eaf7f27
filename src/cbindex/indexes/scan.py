"""The plain scan: every allowed row gets its exact distance. It serves any metric, and needs nothing built."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.structure import Walk
from cbindex.kernels.collector import SCAN_RUN, Collector
from cbindex.kernels.jit import kernel
from cbindex.kernels.structs import Struct

_CACHED_BYTES = 1 << 17  # rows that stay in cache while every query of the batch reads them
_LOOKAHEAD = 8


class Chosen(Struct):
    rows: Array  # int64; empty means all


def scan(allowed: Array | None) -> Walk:
    few = allowed is not None and 2 * np.count_nonzero(allowed) < len(allowed)
    return Walk(_scan, Chosen(np.flatnonzero(allowed) if allowed is not None and few else np.empty(0, np.int64)))


@kernel
def _scan(chosen: Chosen, found: Collector) -> None:
    rows, stored = chosen.rows, found.rows
    run = min(SCAN_RUN, 1 << stored.shift)  # a power of two, so that no run straddles chunks
    while run > 1 and run * stored.stride > _CACHED_BYTES:
        run //= 2
    total = len(rows) or stored.count
    for first in range(0, total, run):
        last = min(first + run, total)
        for q in range(found.size()):
            if not len(rows):
                found.scan(q, first, last - first)
                continue
            for place in range(first, last):
                if q == 0:
                    found.expect(rows[min(place + _LOOKAHEAD, total - 1)])
                found.offer(q, rows[place])
    found.count(total * found.size(), 0)
