"""An open LMDB file, shared by every handle on it in this process.

Kernels read arrays in place, and LMDB's map may only move while nobody does. So every use of the map holds a `pin`
on a snapshot, and moving or closing the map waits for the pins to go.
"""

import mmap
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import get_ident
from typing import Any, ClassVar

import lmdb

from cbindex.arrays import Array
from cbindex.errors import DamagedStoreError, StoreError
from cbindex.storage import values
from cbindex.storage.locks import FolderLocks

DATA_FILE = "data.mdb"
_SIZE_FILE = "size"
_SIZE_NOTE = struct.Struct("<QQ")  # a commit, and the file's size after it
_LEAST_MAP, _MOST_SLACK = 1 << 28, 1 << 36
_READER_SLOTS = 2048
_COMMIT_OFFSET = 144  # of the commit's number in LMDB's two header pages, which commits take turns to write
_IDLE_CHECK = 1.0  # seconds


class Snapshot:
    """One commit, held open for reading."""

    def __init__(self, transaction: Any, mapping: int, page_size: int) -> None:
        self.transaction, self.commit, self.mapping = transaction, transaction.id(), mapping
        self.next_header = ((self.commit + 1) % 2 * page_size + _COMMIT_OFFSET) // 8  # where the next commit will show
        self.pins: list[int] = []  # by thread; append and remove are atomic, and far cheaper than a lock
        self.retired = False


def keys_from(transaction: Any, prefix: bytes) -> list[bytes]:
    keys = []
    with transaction.cursor() as cursor:
        present = cursor.set_range(prefix)
        while present and (key := bytes(cursor.key())).startswith(prefix):
            keys.append(key)
            present = cursor.next()
    return keys


class Environment:
    _open: ClassVar[weakref.WeakValueDictionary[tuple[int, int], "Environment"]] = weakref.WeakValueDictionary()
    _opening: ClassVar[threading.RLock] = threading.RLock()

    @classmethod
    def acquire(cls, folder: Path, durable: bool = True) -> "Environment":
        """The one environment of this folder, since LMDB's locks break if a process opens a file twice."""
        with cls._opening:
            identity = folder.stat()
            environment = cls._open.get((identity.st_dev, identity.st_ino))
            if environment is not None:
                environment.close_if_unused()
            if environment is None or not environment.handles or not environment._still_in(folder):
                environment = cls._open[identity.st_dev, identity.st_ino] = cls(folder, durable)
            environment.handles.append(None)
            return environment

    def __init__(self, folder: Path, durable: bool) -> None:
        self.folder, self._durable = folder.resolve(), durable
        self.writable = all(os.access(path, os.W_OK) for path in (folder, *folder.glob("*.mdb")))
        self.writer: Any = None  # the transaction in progress in this process
        self.handles: list[None] = []
        self._mapping = 0
        self._lmdb: Any = None
        self._snapshots: list[Snapshot] = []
        self._latest: Snapshot | None = None
        self.locks = FolderLocks(self.folder)
        self._reset_locks()
        self._map(0)

    def _reset_locks(self) -> None:
        self.writing = threading.RLock()
        self._remapping = threading.RLock()  # holds new pins back
        self._reading = threading.RLock()  # LMDB lets one thread at a time use a transaction
        self._committing = threading.Lock()
        self._watched = False

    def _still_in(self, folder: Path) -> bool:
        return (folder / DATA_FILE).exists() and os.path.samestat(self._file, (folder / DATA_FILE).stat())

    def close_if_unused(self) -> None:
        """Once the last handle is gone, wait for work in progress and close the file."""
        if not self.handles:
            with self.writing, self._remapping:
                if not self.handles:
                    self._unmap()
                    self.locks.forget()

    def pin(self) -> Snapshot:
        """The latest commit. The caller takes its thread off `pins` when done, and must not write meanwhile."""
        snapshot = self._latest
        if snapshot is not None:
            snapshot.pins.append(get_ident())
            if not snapshot.retired and self._headers[snapshot.next_header] < snapshot.commit:
                return snapshot
            snapshot.pins.remove(get_ident())
        with self._remapping, self.translated_errors():
            return self._pin_new()

    @contextmanager
    def pinned(self) -> Iterator[Snapshot]:
        snapshot = self.pin()
        try:
            with self.translated_errors():
                yield snapshot
        finally:
            snapshot.pins.remove(get_ident())

    def _pin_new(self) -> Snapshot:
        if not self.handles:
            raise StoreError(f"the store {self.folder} is closed")
        if self._lmdb is None:
            self._map(0)
        while True:
            try:
                snapshot = Snapshot(self._lmdb.begin(buffers=True), self._mapping, self._headers.nbytes // 2)
                break
            except lmdb.MapResizedError:  # another process has grown the file past our map
                self.grow(0)
        snapshot.pins.append(get_ident())
        with self._reading:
            self._snapshots.append(snapshot)
        self._latest = snapshot
        self._retire(keeping=snapshot.commit)
        if not self._watched:
            self._watched = True
            threading.Thread(target=_watch, args=(weakref.ref(self),), name="cbindex-idle", daemon=True).start()
        return snapshot

    def _retire(self, keeping: int | None) -> None:
        """End the unpinned snapshots of other commits, so that writers can reuse their pages."""
        with self._reading:
            for snapshot in list(self._snapshots):
                if snapshot.commit != keeping or snapshot is not self._latest:
                    snapshot.retired = True  # first, so that a thread about to pin it sees this
                    if not snapshot.pins:
                        self._snapshots.remove(snapshot)
                        snapshot.transaction.abort()

    def read(self, snapshot: Snapshot, key: bytes, copy: bool = True) -> Array | None:
        """The array under a key, as a pinned snapshot sees it."""
        parts: list[memoryview] = []
        with self._reading, self.translated_errors():
            while not parts or values.is_continued(parts[-1]):
                if (part := snapshot.transaction.get(values.part_key(key, len(parts)))) is None:
                    break
                parts.append(part)
            return values.decode(key, parts, copy) if parts else None

    def keys(self, snapshot: Snapshot, prefix: bytes) -> list[bytes]:
        with self._reading:
            return keys_from(snapshot.transaction, prefix)

    def view(self, bundle: str, name: str) -> Array:
        """An array in place. The caller has pinned some snapshot that holds it; being immutable, any will do."""
        key = values.array_key(bundle, name)
        with self._reading:
            for snapshot in reversed(self._snapshots):
                if (array := self.read(snapshot, key, copy=False)) is not None:
                    return array
        raise DamagedStoreError(f"{self.folder} is damaged: the value {key.decode()} is missing")

    def bundle_sizes(self, bundle: str) -> dict[str, int]:
        """The stored bytes of each of its values, by name. The caller has pinned some snapshot that holds it."""
        prefix = values.bundle_prefix(bundle)
        with self._reading:
            for transaction in (snapshot.transaction for snapshot in self._snapshots):
                if keys := keys_from(transaction, prefix):
                    return {key[len(prefix) :].decode(errors="replace"): len(transaction.get(key)) for key in keys}
        return {}

    def commit(self, change: Callable[[Any], None], size: int) -> None:
        """Apply `change` to an LMDB transaction of about `size` bytes. The caller holds the write lock."""
        while True:
            with self.pinned(), self._committing, suppress(lmdb.MapFullError):
                with self._lmdb.begin(write=True) as transaction:
                    change(transaction)
                self._note_size(self._lmdb.info()["last_txnid"])
                break
            size = 2 * size + (1 << 20)
            self.grow(size)
        self.retire_outdated()

    def retire_outdated(self) -> bool:
        """Returns whether the file is still open."""
        with self._remapping:
            if self._lmdb is not None:
                self._retire(keeping=self._lmdb.info()["last_txnid"])
            self._watched &= self._lmdb is not None
            return self._lmdb is not None

    def forget_dead_readers(self) -> None:
        with self.pinned():
            self._lmdb.reader_check()

    def copy_to(self, folder: Path) -> None:
        """Write the latest commit, without its free pages, into an empty folder."""
        with self.pinned():
            self._lmdb.copy(str(folder), compact=True)

    def replace_file(self, compacted: Path) -> None:
        """Swap in a copy of the data. The caller holds the write lock, and has kept other processes out."""
        with self._remapping:
            self._unmap()
            (self.folder / _SIZE_FILE).unlink(missing_ok=True)
            compacted.replace(self.folder / DATA_FILE)
            self._file = (self.folder / DATA_FILE).stat()

    def grow(self, extra: int) -> None:
        with self._remapping:
            self._unmap()
            self._map(extra)

    def _unmap(self) -> None:
        for snapshot in list(self._snapshots):
            while get_ident() in snapshot.pins:  # left behind by a Ctrl-C that came at just the wrong moment
                snapshot.pins.remove(get_ident())
        self._retire(keeping=None)
        while self._snapshots:
            time.sleep(0.001)
            self._retire(keeping=None)
        if self._lmdb is not None:
            self._lmdb.close()
        self._lmdb = self._latest = None
        self._headers = memoryview(b"")

    def _map(self, extra: int) -> None:
        self.locks.share()
        data = self.folder / DATA_FILE
        size = data.stat().st_size if data.exists() else 0
        options: dict[str, Any] = {
            "readonly": not self.writable,
            "lock": self.writable,
            "sync": self._durable,
            "lib_version": 0,
        }
        with self.translated_errors():
            for slack in (min(max(3 * size, _LEAST_MAP), _MOST_SLACK), 1 << 20):  # the second for a tight `ulimit -v`
                try:
                    map_size = (size + extra + slack) >> 16 << 16
                    self._lmdb = lmdb.open(str(self.folder), map_size, max_readers=_READER_SLOTS, mode=0o777, **options)
                    break
                except lmdb.MemoryError:
                    continue
            else:
                raise StoreError(f"there is no address space left to map {self.folder}; raise `ulimit -v`")
        self._mapping, self._file = self._mapping + 1, data.stat()
        self._check_size(data)
        with data.open("rb") as file:  # every query looks for a new commit, and `info()` would take a microsecond
            size = 2 * self._lmdb.stat()["psize"]
            self._headers = memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)).cast("Q")

    def _note_size(self, commit: int) -> None:
        """LMDB dies of SIGBUS on a truncated file, and does not record how long the file should be."""
        note = _SIZE_NOTE.pack(commit, (self.folder / DATA_FILE).stat().st_size)
        with suppress(OSError):
            (self.folder / _SIZE_FILE).touch()
            with (self.folder / _SIZE_FILE).open("r+b") as file:  # truncating would make ext4 flush it
                file.write(note)

    def _check_size(self, data: Path) -> None:
        with suppress(OSError, struct.error):
            commit, size = _SIZE_NOTE.unpack((self.folder / _SIZE_FILE).read_bytes())
            if commit <= self._lmdb.info()["last_txnid"] and data.stat().st_size < size:
                self._unmap()
                raise DamagedStoreError(f"{data} is cut short: it should have {size} bytes. Restore it from a backup")

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (lmdb.CorruptedError, lmdb.InvalidError, lmdb.PageNotFoundError, lmdb.VersionMismatchError) as error:
            raise DamagedStoreError(f"{self.folder} is damaged: {error}") from error
        except lmdb.Error as error:
            raise StoreError(f"cannot use {self.folder}: {error}. If this was a write, is the disk full?") from error

    @classmethod
    def _before_fork(cls) -> None:
        cls._opening.acquire()
        _forking[:] = cls._open.values()
        for environment in _forking:
            for lock in (environment._remapping, environment._committing, environment._reading):
                lock.acquire()

    @classmethod
    def _after_fork_in_parent(cls) -> None:
        while _forking:
            environment = _forking.pop()
            for lock in (environment._reading, environment._committing, environment._remapping):
                lock.release()
        cls._opening.release()

    @classmethod
    def _after_fork_in_child(cls) -> None:
        cls._opening = threading.RLock()
        while _forking:
            environment = _forking.pop()
            environment._reset_locks()
            environment.writer = None
            while environment._snapshots:
                snapshot = environment._snapshots.pop()
                snapshot.retired, snapshot.transaction = True, None  # aborting it would free the parent's reader slot
            environment._unmap()
            environment.locks.forget()


def _watch(reference: weakref.ref[Environment]) -> None:
    """An idle reader would otherwise keep an old commit's pages from being reused."""
    while True:
        time.sleep(_IDLE_CHECK)
        environment = reference()
        if environment is None or not environment.retire_outdated():
            return
        del environment


_forking: list[Environment] = []
os.register_at_fork(
    before=Environment._before_fork,
    after_in_parent=Environment._after_fork_in_parent,
    after_in_child=Environment._after_fork_in_child,
)
