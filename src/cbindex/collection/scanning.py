"""Reading the rows of one commit in pages, however long the reader takes and whatever is written meanwhile."""

import pickle
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from threading import get_ident
from typing import IO, Any, NamedTuple, Self

from cbindex.arrays import Array
from cbindex.collection.commits import Commits
from cbindex.collection.metadata.filters import Filter
from cbindex.collection.schema import whole_number
from cbindex.collection.view import View
from cbindex.errors import StoreError
from cbindex.kernels.sparse import SparseRows
from cbindex.storage import transaction
from cbindex.threads import slices


class RowPage(NamedTuple):
    ids: Array
    vectors: Any  # as `Collection.get` gives them
    metadata: list[dict[str, Any]]

    def records(self, vectors: bool = True) -> Iterator[dict[str, Any]]:
        """Each row as JSON can hold it: `id`, `vector` and `metadata`. A sparse vector has `columns` and `values`."""
        for place, (id, metadata) in enumerate(zip(self.ids.tolist(), self.metadata, strict=True)):
            yield {"id": id} | ({"vector": self._listed(place)} if vectors else {}) | {"metadata": metadata}

    def _listed(self, place: int) -> Any:
        rows = self.vectors
        if isinstance(rows, SparseRows):
            run = slice(*rows.starts[place : place + 2])
            return {part: getattr(rows, part)[run].tolist() for part in ("columns", "values", "payloads")}
        if hasattr(rows, "indptr"):
            run = slice(*rows.indptr[place : place + 2])
            return {"columns": rows.indices[run].tolist(), "values": rows.data[run].tolist()}
        return rows[place].tolist()


class Scan:
    """It reads in place, from a pinned commit. If that must go, the remaining pages move to a temporary file."""

    def __init__(self, commits: Commits, where: Filter | None, batch: Any) -> None:
        batch = whole_number("batch", batch, 1, 2**31)
        self._folder = commits.folder
        self._reading = threading.RLock()
        environment = commits.environment
        self._snapshot = snapshot = environment.pin()
        try:
            view = commits.view(snapshot)
            self._pages = _pages(view, view.ids(where), batch)
            snapshot.pins.append(id(self))
            self._unpin = weakref.finalize(self, snapshot.pins.remove, id(self))
            environment.leases.add(self)
            if snapshot.retired or transaction.current(environment):  # the map may be about to move already
                self.evict()
        finally:
            snapshot.pins.remove(get_ident())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> RowPage:
        with self._reading:
            self._folder.check_open()
            if self._unpin.alive and self._snapshot.transaction is None:
                raise StoreError("a scan cannot go on after a fork; begin one in this process")
            try:
                return next(self._pages)
            except BaseException as failure:
                self._unpin()
                if not isinstance(failure, StopIteration):  # or it would seem to have ended
                    self._pages = _failing(repr(failure))
                raise

    def evict(self) -> None:
        with self._reading:
            if self._unpin.alive and self._folder.is_open and self._snapshot.transaction is not None:
                try:
                    self._pages = _unspooled(_spooled(self._pages))
                except (OSError, StoreError) as failure:  # it is the scan's, and not that of the write that evicts it
                    self._pages = _failing(str(failure))
                self._unpin()
            elif not self._folder.is_open:
                self._unpin()


def _pages(view: View, ids: Array, batch: int) -> Iterator[RowPage]:
    for run in slices(len(ids), batch):
        yield RowPage(ids[run].copy(), view.get(ids[run]), view.metadata(ids[run]))


def _spooled(pages: Iterator[RowPage]) -> IO[bytes]:
    file = TemporaryFile()  # noqa: SIM115
    for page in pages:
        pickle.dump(page, file)
    file.seek(0)
    return file


def _unspooled(file: IO[bytes]) -> Iterator[RowPage]:
    with file, suppress(EOFError):
        while True:
            yield pickle.load(file)


def _failing(why: str) -> Iterator[RowPage]:
    yield from ()
    raise StoreError(f"the scan has lost its remaining pages, so begin it again: {why}")
