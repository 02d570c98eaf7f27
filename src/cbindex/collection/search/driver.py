"""The one kernel that Python calls for a search: it checks the queries, runs each segment's walk and sorts the hits."""

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.kernels.collector import FOUND, ROW_BITS, SIZE, Queries, Results, heapify, set_bound, sort_heap
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import call, read
from cbindex.kernels.structs import Struct
from cbindex.metrics.space import Space

_LARGEST = limits.MAGNITUDE


class Program(Struct):
    queries: Queries
    results: Results
    ordered: Results  # where the sorted hits go, with ids for positions; `results` itself for k-NN
    space: Space
    least: float  # the least value that a query may hold
    narrowed: Array  # uint8 (capacity, dim), for `ByteMeasure`; no columns if no segment uses one
    is_narrow: Array  # bool (capacity,)
    walks: Array  # int64 (segments searched, 3): the addresses of a kernel, its state and its collector
    id_tables: Array  # int64 (segments, 2): the address of the ids, or 0 and the first of consecutive ids


@kernel
def answer(program: Program, size: int, radius: float) -> int:
    """Returns the fewest hits that any query got, or ~q if query q is not valid."""
    queries, results, ordered = program.queries, program.results, program.ordered
    for place in range(len(results.tally)):
        results.tally[place] = 0
    results.tally[SIZE] = size
    for q in range(size):
        valid = 0
        for j in range(queries.given.shape[1]):
            valid += (queries.given[q, j] >= program.least) & (queries.given[q, j] <= _LARGEST)
        if valid < queries.given.shape[1]:
            return ~q
        if valid and program.space.maps():
            queries.slacks[q] = program.space.embed(queries.given, queries.points, q)
        program.is_narrow[q] = _narrow(queries.given, program.narrowed, q)
        results.counts[q] = 0
        set_bound(queries, results, q, radius)
    for walk in range(len(program.walks)):
        call(program.walks[walk, 0], program.walks[walk, 1], program.walks[walk, 2])
    if results.tally[FOUND] > len(results.distances):
        return 0
    if not results.k:
        _group_by_query(results, ordered, size)
    start, fewest = 0, results.counts[0]
    for q in range(size):
        count = results.counts[q]
        if count != results.k:
            heapify(ordered, start, count)
        sort_heap(ordered, start, count)
        for place in range(start, start + count):
            segment, row = ordered.positions[place] >> ROW_BITS, ordered.positions[place] & (1 << ROW_BITS) - 1
            table, first = program.id_tables[segment, 0], program.id_tables[segment, 1]
            ordered.positions[place] = read(table + 8 * row, ordered.positions) if table else first + row
        start, fewest = start + (results.k or count), min(fewest, count)
    return int(fewest)


@inline
def _narrow(given: Array, narrowed: Array, q: int) -> bool:
    """Copy a query to bytes, and say whether they hold it."""
    kept = 0
    for j in range(narrowed.shape[1]):
        whole = np.int32(min(max(given[q, j], 0.0), 255.0))
        narrowed[q, j] = whole
        kept += whole == given[q, j]
    return bool(kept == narrowed.shape[1])


@inline
def _group_by_query(results: Results, ordered: Results, size: int) -> None:
    start = 0
    for q in range(size):
        ordered.counts[q] = start
        start += results.counts[q]
    for hit in range(start):
        place = ordered.counts[results.owners[hit]]
        ordered.counts[results.owners[hit]] = place + 1
        ordered.distances[place], ordered.positions[place] = results.distances[hit], results.positions[hit]
