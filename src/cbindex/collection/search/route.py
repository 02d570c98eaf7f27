"""A decided search, run on any number of queries: in chunks, on threads, with plans that are kept for reuse."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.schema import Rows, Schema
from cbindex.collection.search.plan import Plan, Room, Stage
from cbindex.errors import InputError
from cbindex.kernels.collector import ROW_BITS
from cbindex.kernels.sparse import SparseRows
from cbindex.metrics.metric import Metric
from cbindex.threads import in_parallel, slices

_MOST_QUERIES, _MOST_VALUES = 2048, 1 << 21  # in a chunk
_CHUNK_SECONDS = 0.4  # Ctrl-C waits for a chunk
_THREAD_SECONDS = 2e-4  # the least work that is worth waking a thread for


class Found(NamedTuple):
    """Hits of a batch. For k-NN each query has k places, of which `counts` are filled; for a range they are packed."""

    ids: Array
    distances: Array
    counts: Array
    stats: Array

    @classmethod
    def concatenate(cls, parts: Sequence["Found"]) -> "Found":
        if len(parts) == 1:
            return parts[0]
        ids, distances, counts, stats = zip(*parts, strict=True)
        return cls(np.concatenate(ids), np.concatenate(distances), np.concatenate(counts), np.sum(stats, axis=0))


class Route:
    """`k` is 0 for a range, and `batch` is about how many queries come at once."""

    def __init__(self, schema: Schema, metric: Metric, stages: Sequence[Stage], k: int, batch: int) -> None:
        self._schema, self._metric, self._stages, self.k = schema, metric, stages, k
        self.exact = all(stage.exact for stage in stages)
        self.calibrated = any(stage.calibrated for stage in stages)
        width = 0 if schema.sparse else schema.width
        self._capacity = max(min(batch, _MOST_QUERIES, _MOST_VALUES // (width + 4 * k + 1)), 1)
        self._pace = 1e-7 + 2e-10 * sum(stage.segment.count for stage in stages) * (width or 500)  # seconds a query
        self.idle: list[Plan] = []

    def plan(self, entries: int = 0, hits: int = 0) -> Plan:
        """Take a plan with this much room. Put it back in `idle` after use."""
        try:
            plan = self.idle.pop()
            if plan.room.entries >= entries and plan.room.hits >= hits:
                return plan
            entries, hits = max(entries, plan.room.entries // 2), max(hits, plan.room.hits)
        except IndexError:
            pass
        room = Room(self._capacity, 2 * entries, 0 if self.k else max(hits, 256 * self._capacity, 4096))
        return Plan(self._schema, self._metric, self._stages, self.k, room)

    def run(self, rows: Rows, radius: float, threads: int) -> Found:
        """Answer one query or more."""
        hits, done = [0], 0
        if threads == 1 and len(rows) <= self._capacity and len(rows) * self._pace < _CHUNK_SECONDS:
            return self._run_chunk(rows, slice(0, len(rows)), radius, hits)
        parts: list[Found] = []
        while left := len(rows) - done:
            workers = max(min(threads, int(left * self._pace / _THREAD_SECONDS)), 1)
            most = max(min(self._capacity, int(_CHUNK_SECONDS / self._pace)), 1)
            count = min(left, 4 * workers * most)  # then the pace is looked at again
            chunks = -(-count // (most * workers)) * workers
            spans = [slice(done + span.start, done + span.stop) for span in slices(count, -(-count // chunks))]
            parts += in_parallel(lambda span: self._run_chunk(rows, span, radius, hits), spans, workers)
            done += count
        return Found.concatenate(parts)

    def _run_chunk(self, rows: Rows, span: slice, radius: float, hits: list[int]) -> Found:
        size, plan = span.stop - span.start, self._answered(rows, span, radius)
        while (needed := plan.range_hits) > plan.room.hits:
            _check_hits(sum(hits) + needed)
            if not span.start and needed * len(rows) > limits.HITS * size:
                self._count_hits(rows, radius, size)
            plan = self._answered(rows, span, radius, needed + needed // 4)
        hits.append(needed)
        _check_hits(sum(hits))
        used, counts = size * self.k or needed, plan.results.counts[:size].copy()
        found = Found(
            plan.ordered.positions[:used].copy(), plan.ordered.distances[:used].copy(), counts, plan.stats.copy()
        )
        self.idle.append(plan)
        return found

    def _answered(self, rows: Rows, span: slice, radius: float, hits: int = 0) -> Plan:
        chunk = rows[span]
        plan = self.plan(len(chunk.columns) if isinstance(chunk, SparseRows) else 0, hits)
        plan.load(chunk)
        start = time.perf_counter()
        plan.run(len(chunk), radius, span.start)
        self._pace = max((time.perf_counter() - start) / len(chunk), 1e-8)
        return plan

    def _count_hits(self, rows: Rows, radius: float, size: int) -> None:
        """A plan counts the hits that it has no room for, so a range can be refused before it takes gigabytes."""
        total = 0
        for span in slices(len(rows), size):
            plan = self._answered(rows, span, radius)
            _check_hits(total := total + plan.range_hits)
            self.idle.append(plan)

    def text_ids(self, positions: Array) -> Array:
        """The strings for what a plan gave as ids."""
        ids = np.empty(positions.shape, object)
        for number, stage in enumerate(self._stages):
            here = positions >> ROW_BITS == number
            ids[here] = stage.segment.ids(positions[here] - (number << ROW_BITS))
        return ids


def _check_hits(count: int) -> None:
    if count > limits.HITS:
        raise InputError(f"this range holds over {limits.HITS:,} hits; use a smaller radius or fewer queries")
