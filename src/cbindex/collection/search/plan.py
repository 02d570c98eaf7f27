"""A search made ready to run: each segment's walk, with all the memory that a batch needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.schema import Rows, Schema, complaint
from cbindex.collection.search.driver import Program, answer
from cbindex.collection.search.measuring import Asked, holds_bytes, measure_for
from cbindex.collection.segments.segment import Segment
from cbindex.errors import InputError
from cbindex.indexes.structure import Request, Walk
from cbindex.kernels.collector import FOUND, NODES, ROW_BITS, ROWS, Collector, FetchError, Queries, Results
from cbindex.kernels.jit import bind
from cbindex.kernels.memory import aligned
from cbindex.kernels.sparse import SparseRows
from cbindex.metrics.measures import measure_rows
from cbindex.metrics.metric import Metric

Prepare: TypeAlias = Callable[[Request], Walk]


@dataclass(frozen=True)
class Stage:
    """How one segment is searched."""

    segment: Segment
    allowed: Array | None  # a bool per row; None for all
    prepare: Prepare
    exact: bool
    calibrated: bool = False  # its effort was chosen for a recall
    shared: dict[str, Any] = field(default_factory=dict)


class Room(NamedTuple):
    """What a plan has space for."""

    queries: int
    entries: int = 0  # of sparse queries
    hits: int = 0  # of a range
    hidden: int = 0  # rows per query


class Plan:
    """Serves one thread at a time. `stages` are in insertion order; k is 0 for a range."""

    def __init__(self, schema: Schema, metric: Metric, stages: Sequence[Stage], k: int, room: Room) -> None:
        self._schema, self._metric, self._stages, self.room = schema, metric, stages, room
        self.queries = self._queries(room)
        packed = schema.metric == "hamming"
        self.inbox = aligned((room.queries, schema.width), np.uint8) if packed else self.queries.given
        columns = schema.dim if any(holds_bytes(schema, metric, stage.segment) for stage in stages) else 0
        narrowing = aligned((room.queries, columns), np.uint8), np.zeros(room.queries, bool)
        self._asked = Asked(self.inbox, self.queries.terms, *narrowing)
        self.results = _results(k, room)
        self.ordered = self.results if k else _results(k, room)
        # What the commonest call touches, sliced ahead of time.
        self.first_query, self.stats = self.inbox[0], self.results.tally[ROWS : NODES + 1]
        ids, distances = self.ordered.positions[:k], self.ordered.distances[:k]
        self.first_hits = {1: (ids, distances), 2: (ids[None], distances[None])}  # by the query's ndim

        self._walks = []
        for number in sorted(range(len(stages)), key=lambda number: -stages[number].segment.count):
            stage = stages[number]  # the largest goes first, and leaves the others a tight bound
            walk = stage.prepare(Request(k, room.queries, stage.segment.count, metric, stage.shared))
            collector = self._collector(stage, number)
            self._walks.append((bind(walk.kernel, walk.state, collector), collector))
        walks = [(bound.function, bound.state, collector.address) for bound, collector in self._walks]
        id_tables = [_id_table(stage.segment, number) for number, stage in enumerate(stages)]
        least = 0.0 if metric.needs_non_negative else -limits.MAGNITUDE
        tables = np.array(walks, np.int64).reshape(-1, 3), np.array(id_tables, np.int64).reshape(-1, 2)
        self._program = Program(self.queries, self.results, self.ordered, metric.space, least, *narrowing, *tables)
        self._answer, self._address = answer.unchecked(self._program, 0, 0.0), self._program.address

    def _queries(self, room: Room) -> Queries:
        schema, count = self._schema, room.queries
        given = aligned((count, 0 if schema.sparse or schema.metric == "hamming" else schema.dim), np.float64)
        points = aligned(given.shape, np.float64) if self._metric.space.maps() else given
        entries = (
            np.zeros(room.entries, np.int32),
            np.zeros(room.entries),
            np.zeros((room.entries, schema.payload), np.uint8),
        )
        terms = SparseRows(schema.dim, np.zeros(count + 1, np.int64), *entries)
        hidden = np.zeros((count, room.hidden), np.int32)
        return Queries(given, points, terms, np.zeros(count), schema.metric == "cosine", hidden)

    def _collector(self, stage: Stage, number: int) -> Collector:
        measure = bind(measure_rows, measure_for(self._schema, self._metric, stage.segment, self._asked), 0, 0, 0, 0, 0)
        allowed = np.empty(0, bool) if stage.allowed is None else stage.allowed
        rows, base = stage.segment.stored, number << ROW_BITS
        return Collector(self.queries, self.results, rows, measure, allowed, base, np.zeros(1))

    def load(self, rows: Rows) -> None:
        if isinstance(rows, SparseRows):
            terms, entries = self.queries.terms, len(rows.columns)
            terms.starts[: len(rows.starts)], terms.columns[:entries] = rows.starts, rows.columns
            terms.values[:entries], terms.payloads[:entries] = rows.values, rows.payloads
        else:
            self.inbox[: len(rows)] = rows

    def run(self, size: int, radius: float = np.inf, first: int = 0) -> int:
        """Answer the loaded queries, and return the fewest hits of any. Errors number them from `first`."""
        try:
            fewest = self._answer(self._address, size, radius)
        except FetchError:
            faults = [stage.segment.fault for stage in self._stages if stage.segment.fault]
            for stage in self._stages:
                if isinstance(stage.segment.fault, KeyboardInterrupt):
                    stage.segment.fault = None
            raise faults[0] if faults else KeyboardInterrupt() from None
        if fewest < 0:
            query = self.inbox[~fewest]
            value = query[~((query >= self._program.least) & (query <= limits.MAGNITUDE))][0]
            raise InputError(complaint(f"query row {first + ~fewest}", value, "float64", self._metric))
        return fewest

    @property
    def range_hits(self) -> int:
        """How many a range found. If that is more than there is room for, none was kept."""
        return int(self.results.tally[FOUND])


def _results(k: int, room: Room) -> Results:
    size = k * room.queries or room.hits
    hits = np.empty(size), np.empty(size, np.int64), np.empty(room.hits, np.int32)
    per_query = np.zeros(room.queries, np.int64), np.zeros(room.queries), np.zeros(room.queries)
    return Results(k, *hits, *per_query, aligned((8,), np.int64))  # a line of its own, which no other thread writes


def _id_table(segment: Segment, number: int) -> tuple[int, int]:
    """Strings are looked up afterwards, so for them the driver gives back the position."""
    if segment.id_table is None:
        return 0, segment.first_id
    return (0, number << ROW_BITS) if segment.id_table.dtype == object else (segment.id_table.ctypes.data, 0)
