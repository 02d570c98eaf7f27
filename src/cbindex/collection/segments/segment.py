"""Reading a segment. Each array is fetched, and verified, when it is first needed."""

import ctypes
import weakref
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import Column
from cbindex.collection.metadata.filters import Group, passing
from cbindex.collection.schema import Rows, Schema
from cbindex.collection.segments.batch import Batch, concatenate_rows, sparse_chunk
from cbindex.collection.segments.manifest import Manifest, SegmentEntry, from_json
from cbindex.kernels.collector import StoredRows
from cbindex.kernels.structs import Struct
from cbindex.lazy import cached_property
from cbindex.metrics.metric import Metric

Source: TypeAlias = Callable[[str, str], Array]  # (bundle, name) -> array
Loaded = TypeVar("Loaded")
Kind = TypeVar("Kind", bound=Struct)


class Segment:
    """What never changes in a segment: its rows, ids and metadata."""

    def __init__(self, entry: SegmentEntry, schema: Schema, source: Source, keeps_chunks: bool = True) -> None:
        self._entry, self._schema, self._source, self._keeps_chunks = entry, schema, source, keeps_chunks
        self.count, self.dtype, self.shift = entry.rows, entry.dtype, entry.shift
        self._chunks: dict[int, Array] = {}
        self._columns: dict[str, Column] = {}
        self.fault: BaseException | None = None  # why a kernel could not get a chunk

    def _array(self, name: str) -> Array:
        return self._source(self._entry.bundle, name)

    def _chunk(self, number: int, keep: bool) -> Array:
        chunk = self._chunks[number] if number in self._chunks else self._array(f"rows.{number}")
        return self._chunks.setdefault(number, chunk) if keep else chunk

    @cached_property
    def starts(self) -> Array:
        return self._array("starts")

    @cached_property
    def frequencies(self) -> Array:
        """int64 (2, n): columns, and how many rows use each."""
        return self._array("frequencies")

    @cached_property
    def stored(self) -> StoredRows:
        """The rows as kernels see them."""
        addresses, segment = np.zeros((self.count - 1 >> self.shift) + 1, np.int64), weakref.proxy(self)

        def fetch(number: int) -> None:
            try:
                addresses[number] = segment._chunk(number, keep=True).ctypes.data
            except BaseException as fault:
                segment.fault = fault

        callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)(fetch)
        stride = 0 if self._schema.sparse else self._schema.width * np.dtype(self.dtype).itemsize
        stored = StoredRows(
            self.count, self.shift, stride, addresses, ctypes.cast(callback, ctypes.c_void_p).value or 0
        )
        vars(stored)["_keeps_alive"] = callback
        return stored

    def take(self, rows: Array) -> Rows:
        """Copies of the rows with these ascending numbers, at least one, in the stored dtype."""
        numbers = rows >> self.shift
        firsts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(rows)]
        dense = None if self._schema.sparse else np.empty((len(rows), self._schema.width), self.dtype)
        pieces = []
        for start, stop in pairwise(firsts):
            chunk, first = self._chunk(int(numbers[start]), self._keeps_chunks), int(numbers[start]) << self.shift
            if dense is None:
                starts = self.starts[first : first + (1 << self.shift) + 1]
                held = sparse_chunk(chunk, starts, self._schema.dim, self.dtype, self._schema.payload)
                pieces.append(held[rows[start:stop] - first])
            else:
                dense[start:stop] = chunk[rows[start:stop] - first]
        return concatenate_rows(pieces) if dense is None else dense

    @cached_property
    def id_table(self) -> Array | None:
        """Each row's id; None if they count up from `first_id`."""
        if self._entry.id_range is None:
            return np.array(from_json(self._array("ids")), object)
        return None if self._entry.consecutive else self._array("ids")

    @property
    def first_id(self) -> int:
        return (self._entry.id_range or [0])[0]

    def ids(self, rows: Array) -> Array:
        return self.first_id + rows.astype(np.int64) if self.id_table is None else self.id_table[rows]

    @cached_property
    def _id_lookup(self) -> Any:
        if self._entry.id_range is None:
            return dict(zip(self.ids(np.arange(self.count)).tolist(), range(self.count), strict=True))
        order = self._array("ids.order")
        return self.ids(order), order

    def find(self, ids: Array) -> Array:
        """The row of each id, dead or alive, or -1."""
        if self._entry.id_range is None:
            return np.array([self._id_lookup.get(item, -1) for item in ids.tolist()], np.int64)
        rows = np.full(len(ids), -1)
        within = np.flatnonzero((ids >= self._entry.id_range[0]) & (ids <= self._entry.id_range[1]))
        if self._entry.consecutive:
            rows[within] = ids[within] - self.first_id
        elif within.size:
            ascending, order = self._id_lookup
            places = np.searchsorted(ascending, ids[within])
            rows[within] = np.where(ascending[places] == ids[within], order[places], -1)
        return rows

    @cached_property
    def fields(self) -> list[str]:
        return from_json(self._array("fields"))  # type: ignore[no-any-return]

    def column(self, name: str) -> Column | None:
        if name not in self._columns and name in self.fields:
            prefix = f"field.{self.fields.index(name)}"
            keys = list(map(tuple, from_json(self._array(f"{prefix}.keys"))))
            self._columns[name] = Column(keys, self._array(f"{prefix}.codes"))
        return self._columns.get(name)

    def columns(self) -> dict[str, Column]:
        return {name: column for name in self.fields if (column := self.column(name))}

    def batch(self, rows: Array) -> Batch:
        columns = {name: Column(column.keys, column.codes[rows]) for name, column in self.columns().items()}
        return Batch(self.take(rows), self.ids(rows), columns)


class Shelf:
    """What has been loaded from bundles. Bundles never change, so a later commit keeps all that it still uses."""

    def __init__(
        self, source: Source, manifest: Manifest, earlier: "Shelf | None" = None, in_place: bool = True
    ) -> None:
        self.source, self._schema, self._metric, self._in_place = source, manifest.schema, manifest.metric, in_place
        kept = manifest.bundles()
        self._loaded: dict[str, Any] = {
            b: v for b, v in (earlier._loaded.copy() if earlier else {}).items() if b in kept
        }

    def load(self, bundle: str, make: Callable[[], Loaded]) -> Loaded:
        return self._loaded[bundle] if bundle in self._loaded else self._loaded.setdefault(bundle, make())  # type: ignore[no-any-return]

    def struct(self, kind: type[Kind], bundle: str) -> Kind:
        return self.load(bundle, lambda: kind.assemble(lambda name: self.source(bundle, name)))

    def metric(self) -> Metric:
        def make() -> Metric:
            arrays = (np.array(self.source(self._metric, name)) for name in ("scales", "whitening"))
            return Metric(self._schema.metric, self._schema.p, *arrays)

        return self.load(self._metric, make)

    def segment(self, entry: SegmentEntry) -> Segment:
        return self.load(entry.bundle, lambda: Segment(entry, self._schema, self.source, self._in_place))

    def live(self, entry: SegmentEntry) -> Array | None:
        """A bool per row; None if no row is dead."""
        if (graves := entry.graves) is None:
            return None
        live: Array = self.load(graves, lambda: np.unpackbits(self.source(graves, "dead"), count=entry.rows) == 0)
        return live

    def allowed(self, entry: SegmentEntry, where: Group | None) -> Array | None:
        """A bool per row, for being live and passing the filter; None if nothing excludes any."""
        live = self.live(entry)
        if where is None:
            return live
        passed = passing(where, self.segment(entry).column, entry.rows)
        return passed if live is None else passed & live

    def live_rows(self, entry: SegmentEntry) -> Array:
        live = self.live(entry)
        return np.arange(entry.rows) if live is None else np.flatnonzero(live)

    def find_live(self, entry: SegmentEntry, ids: Array) -> Array:
        """The live row of each id, or -1."""
        rows, live = self.segment(entry).find(ids), self.live(entry)
        return rows if live is None else np.where(live[rows], rows, -1)
