"""One opening of a store's LMDB file."""

import mmap
import os
import resource
import sys
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from cbindex.arrays import Array
from cbindex.errors import DamagedStoreError, StoreError
from cbindex.exiting import unless_exiting
from cbindex.storage.mdb import pages, readers
from cbindex.storage.mdb.stitching import replacing, stitched

DATA_FILE = "data.mdb"

# Moving the map waits for all searches and makes them reload, so it gets room enough never to move.
# That costs only addresses, of which a process has 128 TiB.
_AMPLE_ROOM = 1 << 38
_MODEST_ROOM = 1 << 28  # under `ulimit -v`
_LEAST_ROOM = 1 << 20
_READER_CHECK = 0.1  # seconds for which a killed reader may keep pages from being reused

_open_files: weakref.WeakSet["DataFile"] = weakref.WeakSet()


class SameProcessIdError(StoreError):
    """LMDB lists its readers by process id."""


class DataFile:
    """`extra` is how many bytes must fit beyond its present size. A `guest` writes nothing, not even to a lock file."""

    def __init__(self, folder: Path, extra: int, durable: bool, guest: bool) -> None:
        self.folder = folder
        self._path = str(folder / DATA_FILE)
        self._guest = guest
        self._next_reader_check = 0.0
        self.lock_file: readers.LockFile | None = None
        self._opened = ExitStack()
        with ExitStack() as opened:
            if not guest:
                self.lock_file = opened.enter_context(closing(readers.LockFile(folder)))
            self.lmdb = opened.enter_context(self._open(extra, durable))
            self._file = opened.enter_context((folder / DATA_FILE).open("rb", 0))
            self._guest_lock = opened.enter_context((folder / DATA_FILE).open("rb", 0))  # no map keeps this one open
            self._identity = os.fstat(self._file.fileno())
            self.page_size: int = self.lmdb.stat()["psize"]
            self._check_length(2 * self.page_size - self._identity.st_size)
            self.meta = opened.enter_context(closing(pages.MetaPages(self._file.fileno(), self.page_size)))
            self._check_whole()
            if self.lock_file is not None:
                self.lock_file.free_own_slots()
            self._opened.push(opened.pop_all())
        _open_files.add(self)

    def _open(self, extra: int, durable: bool) -> Any:
        data = Path(self._path)
        size = data.stat().st_size if data.exists() else 0
        options: dict[str, Any] = {"readonly": self._guest, "lock": not self._guest, "sync": durable}
        for room in _rooms(size):
            try:
                map_size = (size + extra + room) >> 16 << 16
                return lmdb.open(
                    str(self.folder), map_size, max_readers=readers.SLOTS, mode=0o777, lib_version=0, **options
                )
            except lmdb.MemoryError:
                continue
            except lmdb.LockError as error:
                raise SameProcessIdError(
                    f"{self.folder} is open in another container whose process has the same id, {os.getpid()}. Open "
                    "it with readonly=True, or let the containers share their process ids (docker run --pid)"
                ) from error
            except lmdb.Error:
                if not size and data.exists() and data.stat().st_size < 2 * mmap.PAGESIZE:
                    data.unlink()  # the disk had room for just one of the meta pages
                raise
        raise StoreError(f"there is no address space left to map {self.folder}; raise `ulimit -v`")

    def _check_whole(self) -> None:
        earliest = self.meta.latest() - 1
        with self.begin_reading(None) as transaction:
            if not earliest <= transaction.id() <= self.meta.latest():
                raise replaced(self.folder)  # LMDB's lock file counts the commits of another data file
            self._check_length(self.meta.missing_bytes())
        self.reads_from(None)

    def _check_length(self, missing: int) -> None:
        if missing > 0:
            raise DamagedStoreError(f"{self._path} is cut short by {missing} bytes. Restore it from a backup")

    def begin_reading(self, oldest: int | None) -> Any:
        """A read transaction of the latest commit. `oldest` is the first that this process reads already."""
        if self._guest:
            return self._begin_as_guest(oldest)
        return self.lmdb.begin(buffers=True)

    def _begin_as_guest(self, oldest: int | None) -> Any:
        if oldest is None:
            self.reads_from(self.meta.latest())
        while True:
            transaction = self.lmdb.begin(buffers=True)
            if transaction.id() == self.meta.latest():  # else a writer may have changed its page as it was read
                return transaction
            transaction.abort()

    def reads_from(self, oldest: int | None) -> None:
        """Let writers reuse the pages of commits before `oldest`, or of all."""
        if self._guest:
            readers.announce_guest(self._guest_lock.fileno(), oldest)

    def protect_readers(self, commit: int) -> None:
        """Bring LMDB's list of readers up to date. The caller is about to write, and reads `commit` until then."""
        assert self.lock_file is not None
        if (now := time.monotonic()) > self._next_reader_check:
            self._next_reader_check = now + _READER_CHECK
            self.lmdb.reader_check()
        if (guest := readers.oldest_guest(self._file.fileno(), commit)) is not None:
            self.lock_file.backdate(commit, guest)

    def begin_writing(self) -> Any:
        """The caller holds the commit lock."""
        if sys.platform != "linux" and self.lock_file is not None:
            self.lock_file.free_write_semaphore()
        transaction = self.lmdb.begin(write=True, buffers=True)
        if transaction.id() != self.meta.latest() + 1 or not self.is_at(self._path):
            transaction.abort()
            raise replaced(self.folder)
        return transaction

    def is_at(self, path: str | Path) -> bool:
        try:
            return os.path.samestat(self._identity, os.stat(path))  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return False

    def joined(self, values: Sequence[memoryview], start: int) -> Array:
        """These large values, each from byte `start` on, end to end: in place if the system allows."""
        wholes = [np.frombuffer(value, np.uint8) for value in values]
        pieces = [whole[start:] for whole in wholes]
        offsets = [pages.first_page_of(whole) * self.page_size + pages.PAGE_HEADER + start for whole in wholes]
        region = stitched(self._file.fileno(), list(zip(offsets, map(len, pieces), strict=True)), populate=True)
        return np.concatenate(pieces) if region is None else replacing(region, pieces)

    def unread(self, extents: Sequence[tuple[int, int]]) -> mmap.mmap | None:
        """As `joined`, but nothing is read yet. None if that cannot be done in place."""
        return stitched(self._file.fileno(), extents, populate=False)

    def close(self) -> None:
        self._opened.close()

    __del__ = unless_exiting(close)


def _rooms(size: int) -> Iterator[int]:
    """How far past the file's end to try to map."""
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        yield 3 * size + _AMPLE_ROOM // (1 + len(_open_files))
    yield max(size, _MODEST_ROOM)
    yield _LEAST_ROOM


def keys_from(transaction: Any, start: bytes, prefix: bytes = b"", stop: bytes | None = None) -> Iterator[bytes]:
    """The keys from `start` on, for as long as they have the prefix and precede `stop`."""
    cursor = transaction.cursor()
    present = cursor.set_range(max(start, prefix))
    while present and (key := bytes(cursor.key())).startswith(prefix) and (stop is None or key < stop):
        yield key
        present = cursor.next()


def replaced(folder: Path) -> StoreError:
    return StoreError(f"{folder} was replaced, moved or deleted while it was open: close it everywhere, and open it")


def translated(error: Exception, folder: Path) -> StoreError:
    """Our error for one of LMDB's or of the system's."""
    if isinstance(error, lmdb.CorruptedError | lmdb.InvalidError | lmdb.PageNotFoundError | lmdb.VersionMismatchError):
        return DamagedStoreError(f"{folder} is damaged: {error}")
    short_write = "Input/output error" in str(error)  # as LMDB reports one
    return StoreError(f"cannot use {folder}: {error}{'. Is the disk full?' if short_write else ''}")
