"""Everything that changes a collection. Each method leaves a new `manifest` for the caller to publish."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import Column, columns_of
from cbindex.collection.recall.exam import MOST_QUERIES
from cbindex.collection.segments.batch import Batch, narrowed
from cbindex.collection.segments.ids import LARGEST, as_ids, refuse_repeats
from cbindex.collection.segments.manifest import AUTOMATIC, IndexEntry, Manifest, SegmentEntry
from cbindex.collection.segments.segment import Shelf
from cbindex.collection.write.indexing import Indexer, query_arrays
from cbindex.collection.write.merging import SEALED, merge_groups, row_cap, sparse_row_cap, too_many_dead
from cbindex.errors import InputError
from cbindex.indexes.registry import structure_named
from cbindex.kernels.sparse import SparseRows
from cbindex.storage.transaction import Transaction
from cbindex.threads import slices

_LAZY_ROWS = 4096  # a smaller segment gains nothing from the indexes that `optimize` adds


class Writer:
    def __init__(self, transaction: Transaction, manifest: Manifest, shelf: Shelf) -> None:
        self._transaction, self.manifest, self._shelf, self._schema = transaction, manifest, shelf, manifest.schema

    def _change(self, **fields: Any) -> None:
        self.manifest = replace(self.manifest, **fields)

    def add(self, vectors: Any, given_ids: Any, metadata: Any, replacing: bool) -> Array:
        rows, _ = self._schema.shaped(vectors, "row")
        self._change(schema=self._schema.named_after(vectors))
        if replacing and given_ids is None:
            raise InputError("upsert needs the ids of the rows; add numbers rows itself")
        ids, columns = self._new_ids(given_ids, len(rows)), columns_of(metadata, len(rows))
        if not len(rows):
            return ids
        if replacing:
            self._bury(ids)
        elif given_ids is not None:
            self._refuse_existing(ids)
        self._change(text_ids=bool(ids.dtype == object))
        if ids.dtype != object:
            self._change(next_id=max(self.manifest.next_id, int(ids.max()) + 1))
        cap = self._cap(len(rows.columns) / len(rows) if isinstance(rows, SparseRows) else 0)
        for part in slices(len(rows), cap):
            piece = self._schema.converted(rows[part], self._schema.dtype, self._shelf.metric(), "row", part.start)
            for index in self.manifest.indexes.values():
                index.recipe().check(piece, part.start)
            fields = {name: Column(column.keys, column.codes[part]) for name, column in columns.items()}
            self._settle(cap, Batch(narrowed(piece), ids[part], fields))
        return ids

    def _new_ids(self, given: Any, count: int) -> Array:
        if given is None:
            if self.manifest.text_ids or self.manifest.next_id + count > LARGEST:
                why = "its ids are strings" if self.manifest.text_ids else "no greater integer is left"
                raise InputError(f"pass ids=: this collection cannot number rows itself, since {why}")
            return self.manifest.next_id + np.arange(count)
        ids = as_ids(given, self.manifest.text_ids)
        if len(ids) != count:
            raise InputError(f"there are {count} rows but {len(ids)} ids")
        refuse_repeats(ids)
        return ids

    def _refuse_existing(self, ids: Array) -> None:
        for entry in self.manifest.segments:
            if (taken := np.flatnonzero(self._shelf.find_live(entry, ids) >= 0)).size:
                raise InputError(
                    f"row {taken[0]} has the id {ids[taken].tolist()[0]!r}, which exists; use upsert to replace it"
                )

    def delete(self, given: Any) -> int:
        buried = self._bury(as_ids(given, self.manifest.text_ids, ordered=False))
        if buried:
            self._settle(self._cap())
        return buried

    def _bury(self, ids: Array) -> int:
        segments, buried = [], 0
        for entry in self.manifest.segments:
            rows, live = self._shelf.find_live(entry, ids), self._shelf.live(entry)
            if (rows >= 0).any():
                dead = np.zeros(entry.rows, bool) if live is None else ~live
                dead[rows[rows >= 0]] = True
                buried += (count := int(np.count_nonzero(dead))) - entry.dead
                entry = replace(entry, dead=count, graves=self._transaction.write_bundle([("dead", np.packbits(dead))]))
            segments.append(entry)
        self._change(segments=segments)
        return buried

    def _cap(self, entries_per_row: float = 0) -> int:
        if not self._schema.sparse:
            return row_cap(self._schema.width)
        held = [
            self._shelf.segment(entry).starts[-1] / entry.rows
            for entry in self.manifest.segments
            if entry.rows >= SEALED
        ]
        return sparse_row_cap(max([entries_per_row, *held]) * (8 + self._schema.payload))

    def _settle(self, cap: int, incoming: Batch | None = None, everything: bool = False) -> None:
        """Merge as the policy says, with `incoming` as the newest segment, so that it is indexed only once."""
        parts: list[SegmentEntry | Batch] = [*self.manifest.segments, *([incoming] if incoming else [])]
        segments = []
        for group in merge_groups(
            [len(part) if isinstance(part, Batch) else part.live for part in parts], cap, everything
        ):
            first = parts[group[0]]
            clean = isinstance(first, SegmentEntry) and not (
                first.dead if everything else too_many_dead(first.rows, first.dead)
            )
            if isinstance(first, SegmentEntry) and clean and len(group) == 1:
                segments.append(first)
            else:
                segments.append(self._write_segment([parts[member] for member in group], everything))
        self._change(segments=segments)

    def _write_segment(self, parts: Sequence[SegmentEntry | Batch], refit: bool) -> SegmentEntry:
        batch = Batch.concatenate(
            [
                part if isinstance(part, Batch) else self._shelf.segment(part).batch(self._shelf.live_rows(part))
                for part in parts
            ]
        )
        entry = batch.entry()
        entry = replace(entry, bundle=self._transaction.write_bundle(batch.arrays(entry, self._schema.idf)))
        # A merge does not take away what `optimize` gave to the bulk of its rows.
        had = {
            name
            for part in parts
            if isinstance(part, SegmentEntry) and 8 * part.live > len(batch)
            for name in part.built
        }
        names = [
            name
            for name, index in self.manifest.indexes.items()
            if name in had or (len(batch) >= SEALED and not index.lazy)
        ]
        return self._indexed(entry, names, batch.rows, refit)

    def _indexed(
        self, entry: SegmentEntry, names: Iterable[str], rows: Any = None, refit: bool = False
    ) -> SegmentEntry:
        """The segment with those of the named indexes that it lacks."""
        if not (missing := [name for name in names if name not in entry.built]):
            return entry
        indexer = self._indexer(entry, rows)
        built = {name: made for name in missing if (made := indexer.build(name, refit))}
        self._change(indexes=indexer.indexes)
        return replace(entry, built=entry.built | built)

    def _indexer(self, entry: SegmentEntry, rows: Any = None) -> Indexer:
        rows = self._shelf.segment(entry).take(np.arange(entry.rows)) if rows is None else rows
        return Indexer(self._transaction, self._shelf, self.manifest, rows, entry.built)

    def optimize(self) -> None:
        self._settle(self._cap(), everything=True)
        segments = []
        for entry in self.manifest.segments:
            indexes = self.manifest.indexes.items()
            least = {name: _LAZY_ROWS if index.lazy else SEALED * name.startswith(AUTOMATIC) for name, index in indexes}
            segments.append(self._indexed(entry, [name for name in least if entry.rows >= least[name]], refit=True))
        self._change(segments=segments)

    def purge(self) -> None:
        """Rewrite the segments that hold dead rows."""
        self._change(
            segments=[self._write_segment([entry], False) if entry.dead else entry for entry in self.manifest.segments]
        )

    def rebuild_indexes(self) -> None:
        """Build every index anew from the rows, reading nothing of the old ones."""
        self._change(
            indexes={name: replace(index, model=None, fitted_rows=0) for name, index in self.manifest.indexes.items()}
        )
        self._change(
            segments=[self._indexed(replace(entry, built={}), entry.built) for entry in self.manifest.segments]
        )

    def create_index(self, structure: str, name: Any, options: dict[str, Any]) -> None:
        recipe, metric = structure_named(structure).from_options(options, structure), self._shelf.metric()
        if not isinstance(name, str) or not name or name.startswith(AUTOMATIC):
            raise InputError(f"an index's name must be text that does not start with {AUTOMATIC!r}, not {name!r}")
        if name in self.manifest.indexes:
            raise InputError(f"the index {name!r} exists; drop_index it first, or pass another name=")
        if not recipe.serves(metric):
            raise InputError(
                f"the structure {structure} cannot serve the {metric.name} metric; flat serves every metric"
            )
        if self._schema.sparse and not recipe.takes_sparse:
            raise InputError(f"the structure {structure} needs dense rows; inverted and ca take sparse ones")
        self._change(indexes=self.manifest.indexes | {name: IndexEntry(structure, asdict(recipe))})
        self._change(segments=[self._indexed(entry, [name]) for entry in self.manifest.segments])

    def drop_index(self, name: str) -> None:
        if not isinstance(name, str) or name not in self.manifest.indexes or name.startswith(AUTOMATIC):
            raise InputError(f"there is no index {name!r} to drop")
        segments = [replace(entry, built=_without(entry.built, name)) for entry in self.manifest.segments]
        self._change(indexes=_without(self.manifest.indexes, name), segments=segments)

    def calibrate(self, given: Any) -> None:
        bundle = None
        if given is not None:
            queries, _ = self._schema.shaped(given, "query row")
            if not len(queries):
                raise InputError("calibrate needs some queries; pass None to calibrate on the stored rows")
            dtype = "uint8" if self._schema.metric == "hamming" else "float64"
            queries = self._schema.converted(queries, dtype, self._shelf.metric(), "query row")
            chosen = np.random.default_rng(self._schema.seed).permutation(len(queries))[:MOST_QUERIES]
            bundle = self._transaction.write_bundle(query_arrays(queries[chosen]))
        self._change(queries=bundle)
        segments = []
        for entry in self.manifest.segments:
            indexer = self._indexer(entry)
            segments.append(
                replace(entry, built={name: indexer.recalibrate(name, built) for name, built in entry.built.items()})
            )
        self._change(segments=segments)


def _without(mapping: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key != name}
