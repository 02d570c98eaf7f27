"""Rows in memory, with their ids and metadata, and the arrays of the segment that they become."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import Column, concatenate_columns
from cbindex.collection.schema import Rows
from cbindex.collection.segments.manifest import SegmentEntry, to_json
from cbindex.kernels.sparse import SparseRows
from cbindex.threads import slices

_CHUNK_BYTES = 1 << 21


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return SparseRows.concatenate(parts) if isinstance(parts[0], SparseRows) else np.concatenate(parts)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Batch:
    rows: Rows
    ids: Array
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def concatenate(cls, parts: Sequence["Batch"]) -> "Batch":
        columns = concatenate_columns([part.columns for part in parts], [len(part) for part in parts])
        return cls(
            concatenate_rows([part.rows for part in parts]), np.concatenate([part.ids for part in parts]), columns
        )

    def entry(self) -> SegmentEntry:
        """Its segment's entry, still without a bundle."""
        rows, ids = self.rows, self.ids
        values = rows.values if isinstance(rows, SparseRows) else rows
        size = values.nbytes + (rows.columns.nbytes + rows.payloads.nbytes if isinstance(rows, SparseRows) else 0)
        shift = max(_CHUNK_BYTES * len(ids) // max(size, 1), 1).bit_length() - 1
        if ids.dtype == object:
            return SegmentEntry("", len(ids), values.dtype.name, min(shift, 24), None, False)
        low, high = int(ids.min()), int(ids.max())
        consecutive = high - low + 1 == len(ids) and bool((ids[1:] > ids[:-1]).all())
        return SegmentEntry("", len(ids), values.dtype.name, min(shift, 24), [low, high], consecutive)

    def arrays(self, entry: SegmentEntry, idf: bool) -> Iterator[tuple[str, Array]]:
        for number, part in enumerate(slices(len(self), 1 << entry.shift)):
            chunk = self.rows[part]
            yield f"rows.{number}", _interleaved(chunk) if isinstance(chunk, SparseRows) else chunk
        if isinstance(self.rows, SparseRows):
            yield "starts", self.rows.starts
            if idf:
                frequencies = np.bincount(self.rows.columns)
                yield "frequencies", np.stack([np.flatnonzero(frequencies), frequencies[frequencies > 0]])
        if self.ids.dtype == object:
            yield "ids", to_json(self.ids.tolist())
        elif not entry.consecutive:
            yield "ids", self.ids
            yield "ids.order", np.argsort(self.ids).astype(np.int32)
        yield "fields", to_json(list(self.columns))
        for number, column in enumerate(self.columns.values()):
            yield f"field.{number}.keys", to_json(column.keys)
            yield f"field.{number}.codes", column.codes


def narrowed(rows: Rows) -> Rows:
    """As uint8 if that loses nothing, as for SIFT, pixels and counts: a quarter of the bytes to store and read."""
    values = rows.values if isinstance(rows, SparseRows) else rows
    if values.dtype == np.uint8:
        return rows
    narrow = np.empty(values.shape, np.uint8)
    for part in slices(len(values), max((1 << 17) // max(values[:1].size, 1), 1)):
        with np.errstate(invalid="ignore"):
            narrow[part] = values[part]
        if not np.array_equal(narrow[part], values[part]):
            return rows
    return rows.with_values(narrow) if isinstance(rows, SparseRows) else narrow


def _entry_type(dtype: np.dtype[np.generic], payload: int) -> np.dtype[np.void]:
    return np.dtype([("columns", "<i4"), ("values", dtype), ("payloads", "u1", (payload,))])


def _interleaved(rows: SparseRows) -> Array:
    entries = np.empty(len(rows.columns), _entry_type(rows.values.dtype, rows.payloads.shape[1]))
    entries["columns"], entries["values"], entries["payloads"] = rows.columns, rows.values, rows.payloads
    return entries.view(np.uint8)


def sparse_chunk(chunk: Array, starts: Array, dim: int, dtype: str, payload: int) -> SparseRows:
    """The rows of a stored chunk, as views that suit only indexing; `starts` are its rows' in the segment."""
    entries = chunk.view(_entry_type(np.dtype(dtype), payload))
    return SparseRows(dim, starts - starts[0], entries["columns"], entries["values"], entries["payloads"])
