"""The public face of a collection of signatures."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import get_ident
from typing import Any, NamedTuple, Self

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.hits import Hits
from cbindex.collection.segments.ids import is_one
from cbindex.collection.segments.manifest import AUTOMATIC, Manifest
from cbindex.collection.segments.segment import Shelf
from cbindex.collection.view import View
from cbindex.collection.write.writer import Writer
from cbindex.errors import StoreError
from cbindex.kernels.sparse import SparseRows
from cbindex.storage import transaction, values
from cbindex.storage.folder import Folder
from cbindex.storage.snapshot import Snapshot

Where = dict[str, Any] | None


class Index(NamedTuple):
    structure: str
    parameters: dict[str, Any]


class _Seen(NamedTuple):
    """The last view, and what it was made from."""

    snapshot: Snapshot | None
    manifest: bytes
    view: View


class Collection:
    """Rows with ids and metadata, and any number of indexes over them. Threads may share one.

    Get one from `cbindex.create`, `cbindex.open` or a `Store`.
    """

    def __init__(self, folder: Folder, name: str, owns_folder: bool = False) -> None:
        self._folder, self._environment, self.name, self._owns_folder = folder, folder.environment, name, owns_folder
        self._key = values.named_key(values.MANIFESTS, name)
        self._seen: _Seen | None = None
        self._drafted: _Seen | None = None  # as a transaction sees it
        self._closed = False

    def add(self, vectors: Any, ids: Any = None, metadata: Any = None) -> Array:
        """Add rows (n, dim), with one dict of metadata each, and return their ids. An id that exists is refused."""
        with self._writing() as writer:
            return writer.add(vectors, ids, metadata, replacing=False)

    def upsert(self, vectors: Any, ids: Any, metadata: Any = None) -> Array:
        """As `add`, but a row whose id exists replaces the old one, metadata included."""
        with self._writing() as writer:
            return writer.add(vectors, ids, metadata, replacing=True)

    def delete(self, ids: Any) -> int:
        """Delete the rows with these ids, and return how many there were. Unknown ids are passed over."""
        with self._writing() as writer:
            return writer.delete(ids)

    def optimize(self) -> None:
        """Merge segments, drop dead rows and finish all indexing, including what speeds up single queries."""
        with self._writing() as writer:
            writer.optimize()

    def calibrate(self, queries: Any) -> None:
        """Tune `recall=` on queries like the real ones, now and for later rows. None goes back to the stored rows."""
        with self._writing() as writer:
            writer.calibrate(queries)

    def create_index(self, structure: str, *, name: str | None = None, **parameters: Any) -> None:
        """Build a structure over all rows, present and future. Its name is the structure's unless given."""
        with self._writing() as writer:
            writer.create_index(structure, structure if name is None else name, parameters)

    def rebuild_indexes(self) -> None:
        """Build all indexes anew from the rows: the repair for one that `Store.check` finds damaged."""
        with self._writing() as writer:
            writer.rebuild_indexes()

    def drop_index(self, name: str) -> None:
        with self._writing() as writer:
            writer.drop_index(name)

    def search(
        self,
        queries: Any,
        k: int = 10,
        *,
        recall: float | None = None,
        where: Where = None,
        index: str | None = None,
        threads: int | None = None,
        **parameters: Any,
    ) -> Hits:
        """The k nearest rows of one query (dim,) or of a batch (n, dim). Exact, unless asked otherwise.

        `recall` asks for that mean share of the true neighbours. `index` names one made by `create_index`, and
        `parameters` are that structure's own, or `sampled_radius=True` to answer by range queries.
        """
        snapshot = self._environment.pin()
        try:
            return self._view(snapshot).searcher.search(queries, k, recall, where, index, threads, parameters)
        finally:
            snapshot.pins.remove(get_ident())

    def range(
        self,
        queries: Any,
        radius: float,
        *,
        recall: float | None = None,
        where: Where = None,
        index: str | None = None,
        threads: int | None = None,
        **parameters: Any,
    ) -> Hits:
        """All rows within `radius`, its boundary included. The options are those of `search`."""
        with self.reading() as view:
            return view.searcher.range(queries, radius, recall, where, index, threads, parameters)

    def get(self, ids: Any) -> Any:
        """The stored rows, in the order asked: an array, a scipy CSR array, or `SparseRows` if they have payloads."""
        with self.reading() as view:
            rows = view.get(ids)
            if isinstance(rows, SparseRows):
                return rows if view.schema.payload else rows.tocsr()
            return rows[0] if is_one(ids) else rows

    def metadata(self, ids: Any) -> Any:
        """A dict for each id, or the dict of a single id."""
        with self.reading() as view:
            records = view.metadata(ids)
        return records[0] if is_one(ids) else records

    def ids(self, where: Where = None) -> Array:
        """The ids of all rows, or of those that pass a filter, in insertion order."""
        with self.reading() as view:
            return view.ids(where)

    def __len__(self) -> int:
        with self.reading() as view:
            return len(view)

    def __contains__(self, id: Any) -> bool:
        with self.reading() as view:
            return isinstance(id, str) == view.manifest.text_ids and bool(view.locate([id], strict=False)[1])

    @property
    def _manifest(self) -> Manifest:
        with self.reading() as view:
            return view.manifest

    @property
    def indexes(self) -> dict[str, Index]:
        """Those made by `create_index`, by name."""
        named = ((name, entry) for name, entry in self._manifest.indexes.items() if not name.startswith(AUTOMATIC))
        return {name: Index(entry.structure, dict(entry.parameters)) for name, entry in named}

    @property
    def dim(self) -> int:
        return self._manifest.schema.dim

    @property
    def metric(self) -> str:
        return self._manifest.schema.metric

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._manifest.schema.dtype)

    @property
    def sparse(self) -> bool:
        return self._manifest.schema.sparse

    @property
    def path(self) -> Path:
        return self._environment.folder

    def info(self) -> dict[str, Any]:
        """A description that JSON can hold. `bytes` counts the rows, and each index, the engine's own included."""
        with self.reading() as view:
            manifest = view.manifest

            def size(bundle: str) -> int:
                return sum(self._environment.bundle_sizes(bundle).values())

            sizes = {"rows": sum(size(entry.bundle) for entry in manifest.segments)}
            for name, index in manifest.indexes.items():
                parts = [entry.built[name] for entry in manifest.segments if name in entry.built]
                bundles = {index.model}.union(*((part.arrays, part.model, part.calibration) for part in parts))
                sizes[name] = sum(size(bundle) for bundle in bundles if bundle)
            described = {
                "name": self.name,
                "rows": len(view),
                **vars(manifest.schema),
                "segments": len(manifest.segments),
            }
        return described | {"indexes": {name: index._asdict() for name, index in self.indexes.items()}, "bytes": sizes}

    def close(self) -> None:
        self._closed, self._seen, self._drafted = True, None, None
        if self._owns_folder:
            self._folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Collection, (self._folder, self.name, True)

    def __repr__(self) -> str:
        return f"<cbindex.Collection {self.name!r} in {str(self.path)!r}>"

    @contextmanager
    def reading(self) -> Iterator[View]:
        """One commit, held for the block. For the packages of cbindex: a `View` is no part of the public API."""
        with self._environment.pinned() as snapshot:
            yield self._view(snapshot)

    def _view(self, snapshot: Snapshot) -> View:
        seen, environment = self._seen, self._environment
        if seen is not None and seen.snapshot is snapshot and environment.writer is None and self._folder.is_open:
            return seen.view
        if (pending := transaction.current(environment)) is not None and pending.changes(self._key):
            return self._draft(pending)
        encoded = self._present(environment.read(snapshot, self._key))
        if seen is not None and seen.snapshot is not None and seen.snapshot.mapping != snapshot.mapping:
            seen = None  # its arrays were views of a map that has moved
        view = _following(seen, encoded, lambda manifest, earlier: Shelf(environment.view, manifest, earlier))
        self._seen = _Seen(snapshot, encoded.tobytes(), view)
        return view

    def _draft(self, pending: transaction.Transaction) -> View:
        encoded, source = self._present(pending.read(self._key)), partial(transaction.copied, self._environment)
        view = _following(
            self._drafted, encoded, lambda manifest, earlier: Shelf(source, manifest, earlier, in_place=False)
        )
        self._drafted = _Seen(None, encoded.tobytes(), view)
        return view

    def _present(self, encoded: Array | None) -> Array:
        self._folder.check_open()
        if self._closed or encoded is None:
            raise StoreError(
                f"the collection {self.name!r} of {self.path} {'is closed' if self._closed else 'has been dropped'}"
            )
        return encoded

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        with self._folder.writing() as pending:
            draft, written = self._draft(pending), len(pending.bundles)
            writer = Writer(pending, draft.manifest, draft.shelf)
            yield writer
            if writer.manifest != draft.manifest:
                pending.put(self._key, writer.manifest.encode())
            pending.drop_bundles(draft.manifest.bundles().union(pending.bundles[written:]) - writer.manifest.bundles())


def _following(seen: _Seen | None, encoded: Array, shelve: Any) -> View:
    """The view of a manifest, which takes over what the last view had loaded."""
    if seen is not None and seen.manifest == encoded.tobytes():
        return seen.view
    manifest = Manifest.decode(encoded)
    return View(manifest, shelve(manifest, seen.view.shelf if seen else None))
