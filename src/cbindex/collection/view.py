"""A collection as one commit has it: its rows, ids and metadata, and its searcher."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata import filters
from cbindex.collection.metadata.columns import Column, concatenate_columns, records_of
from cbindex.collection.schema import Rows
from cbindex.collection.search.searcher import Searcher
from cbindex.collection.segments.batch import concatenate_rows
from cbindex.collection.segments.ids import as_ids
from cbindex.collection.segments.manifest import Manifest, SegmentEntry
from cbindex.collection.segments.segment import Shelf
from cbindex.errors import MissingIdError
from cbindex.kernels.sparse import SparseRows
from cbindex.lazy import cached_property
from cbindex.metrics.metric import Metric
from cbindex.threads import slices


def with_idf(metric: Metric, frequencies: Array, rows: int) -> Metric:
    """Scale each column by log(rows / the rows that use it), or by 0 if none does."""
    return replace(metric, scales=np.log(np.maximum(rows, 1) / np.where(frequencies > 0, frequencies, max(rows, 1))))


class View:
    def __init__(self, manifest: Manifest, shelf: Shelf) -> None:
        self.manifest, self.shelf, self.schema = manifest, shelf, manifest.schema

    @cached_property
    def metric(self) -> Metric:
        if not self.schema.idf:
            return self.shelf.metric()
        frequencies = np.zeros(self.schema.dim, np.int64)
        for entry in self.manifest.segments:
            segment, live = self.shelf.segment(entry), self.shelf.live(entry)
            frequencies[segment.frequencies[0]] += segment.frequencies[1]
            if live is not None and isinstance(dead := segment.take(np.flatnonzero(~live)), SparseRows):
                frequencies -= np.bincount(dead.columns, minlength=self.schema.dim)
        return with_idf(self.shelf.metric(), frequencies, len(self))

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.manifest, self.shelf, self.metric)

    def __len__(self) -> int:
        return sum(entry.live for entry in self.manifest.segments)

    def locate(self, given: Any, strict: bool = True) -> tuple[int, list[tuple[SegmentEntry, Array, Array]]]:
        """How many ids there are, and per segment: its rows among them, ascending, and their places in `given`."""
        ids = as_ids(given, self.manifest.text_ids)
        parts, missing = [], np.ones(len(ids), bool)
        for entry in self.manifest.segments:
            rows = self.shelf.find_live(entry, ids)
            if (places := np.flatnonzero(rows >= 0)).size:
                places = places[np.argsort(rows[places])]
                parts.append((entry, rows[places], places))
                missing[places] = False
        if strict and missing.any():
            raise MissingIdError(f"there is no row with the id {ids[missing][:1].tolist()[0]!r}")
        return len(ids), parts

    def get(self, ids: Any) -> Rows:
        count, parts = self.locate(ids)
        if self.schema.sparse:
            return self._sparse_rows(parts)
        rows = np.empty((count, self.schema.width), self.schema.dtype)
        for entry, numbers, places in parts:
            for run in slices(len(numbers), 1 << entry.shift):  # a chunk's worth, which stays in the cache
                rows[places[run]] = self.shelf.segment(entry).take(numbers[run])
        return rows

    def _sparse_rows(self, parts: list[tuple[SegmentEntry, Array, Array]]) -> SparseRows:
        if not parts:
            empty = np.empty(0, np.int32), np.empty(0, self.schema.dtype), np.empty((0, self.schema.payload), np.uint8)
            return SparseRows(self.schema.dim, np.zeros(1, np.int64), *empty)
        order = np.argsort(np.concatenate([places for _, _, places in parts]))
        rows = concatenate_rows([self.shelf.segment(entry).take(numbers) for entry, numbers, _ in parts])[order]
        assert isinstance(rows, SparseRows)
        return rows.with_values(rows.values.astype(self.schema.dtype, copy=False))

    def metadata(self, ids: Any) -> list[dict[str, Any]]:
        count, parts = self.locate(ids)
        records = np.empty(count, object)
        for entry, rows, places in parts:
            records[places] = records_of(self.shelf.segment(entry).columns(), rows)
        return records.tolist()

    def columns(self) -> dict[str, Column]:
        """The metadata of all rows, in insertion order. Every field is one that some row has."""
        tables = []
        for entry in self.manifest.segments:
            live, columns = self.shelf.live_rows(entry), self.shelf.segment(entry).columns()
            tables.append({name: Column(column.keys, column.codes[live]) for name, column in columns.items()})
        joined = concatenate_columns(tables, [entry.live for entry in self.manifest.segments])
        return {name: column for name, column in joined.items() if column.keys}

    def ids(self, where: Any) -> Array:
        parsed = None if where is None else filters.parse(where)
        parts = [as_ids([], self.manifest.text_ids)]
        for entry in self.manifest.segments:
            allowed = self.shelf.allowed(entry, parsed)
            parts.append(
                self.shelf.segment(entry).ids(np.arange(entry.rows) if allowed is None else np.flatnonzero(allowed))
            )
        return np.concatenate(parts)
