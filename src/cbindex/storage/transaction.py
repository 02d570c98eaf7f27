"""One atomic change to a store.

LMDB holds a transaction's data in memory, so large arrays are staged in commits of their own, under names that
nothing refers to yet, and one small commit publishes them. A lock across processes spans the whole, so whatever a
new writer finds staged was left by a dead one.
"""

import os
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cbindex.arrays import Array
from cbindex.errors import DamagedStoreError, StoreError
from cbindex.storage import values
from cbindex.storage.environment import Environment, keys_from

COMPACTING = "compacting"  # a folder inside the store
_STAGE_SIZE = 1 << 26


class Transaction:
    """Pending changes. It reads through to the last commit, and returns copies, since its writes may move the map."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.thread = threading.get_ident()
        self._records: dict[bytes, Array | None] = {}  # manifests and blobs; None deletes
        self._unstaged: dict[bytes, list[bytearray]] = {}
        self._unstaged_size = 0
        self._dropped: set[str] = set()
        self.bundles: list[str] = []  # those written in this transaction, in order

    def read(self, key: bytes) -> Array | None:
        if key in self._records:
            return self._records[key]
        if parts := self._unstaged.get(key):
            return values.decode(key, [memoryview(part) for part in parts], copy=True)
        with self._environment.pinned() as snapshot:
            return self._environment.read(snapshot, key)

    def keys(self, prefix: bytes) -> list[bytes]:
        with self._environment.pinned() as snapshot:
            present = dict.fromkeys(self._environment.keys(snapshot, prefix), True)
        present |= {key: value is not None for key, value in self._records.items() if key.startswith(prefix)}
        return sorted(key for key, kept in present.items() if kept)

    def changes(self, key: bytes) -> bool:
        return key in self._records

    def put(self, key: bytes, value: Array | None) -> None:
        self._records[key] = value

    def write_bundle(self, arrays: Iterable[tuple[str, Array]]) -> str:
        """Store named arrays, and return the name of their bundle."""
        bundle = secrets.token_hex(8)
        self.bundles.append(bundle)
        for name, array in arrays:
            key = values.array_key(bundle, name)
            self._unstaged[key] = values.encode(key, array)
            self._unstaged_size += array.nbytes
            if self._unstaged_size >= _STAGE_SIZE:
                self._commit(publish=False)
        return bundle

    def drop_bundles(self, bundles: Iterable[str]) -> None:
        self._dropped.update(bundles)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo what the block did if it raises, so that a caller may catch the error and go on."""
        records, dropped, written = dict(self._records), set(self._dropped), len(self.bundles)
        try:
            yield
        except BaseException:
            self._records, self._dropped = records, dropped | set(self.bundles[written:])
            raise

    def _commit(self, publish: bool) -> None:
        def change(lmdb: Any) -> None:
            for key, parts in self._unstaged.items():
                _put(lmdb, key, parts)
            if not publish:
                for bundle in self.bundles:
                    lmdb.put(values.STAGED + bundle.encode(), b"")
                return
            for key, value in self._records.items():
                if value is None:
                    lmdb.delete(key)
                else:
                    _put(lmdb, key, values.encode(key, value))
            _erase(lmdb, [values.STAGED, *map(values.bundle_prefix, self._dropped)])

        self._environment.commit(change, self._unstaged_size)
        self._unstaged, self._unstaged_size = {}, 0

    def _sweep(self) -> None:
        """Erase what an unfinished transaction staged, and the copy that a killed compaction left."""
        shutil.rmtree(self._environment.folder / COMPACTING, ignore_errors=True)
        with self._environment.pinned() as snapshot:
            staged = [values.key_name(key) for key in self._environment.keys(snapshot, values.STAGED)]
        if staged:
            self._environment.commit(lambda lmdb: _erase(lmdb, [values.STAGED, *map(values.bundle_prefix, staged)]), 0)


def _put(lmdb: Any, key: bytes, parts: list[bytearray]) -> None:
    for part, value in enumerate(parts):
        lmdb.put(values.part_key(key, part), value)


def _erase(lmdb: Any, prefixes: list[bytes]) -> None:
    for prefix in prefixes:
        for key in keys_from(lmdb, prefix):
            lmdb.delete(key)


def current(environment: Environment) -> Transaction | None:
    """The transaction that this thread is in."""
    writer: Transaction | None = environment.writer
    return writer if writer is not None and writer.thread == threading.get_ident() else None


def copied(environment: Environment, bundle: str, name: str) -> Array:
    """A copy of an array, as the transaction in progress sees it."""
    array: Array | None = environment.writer.read(values.array_key(bundle, name))
    if array is None:
        raise DamagedStoreError(f"{environment.folder} is damaged: the array {bundle}/{name} is missing")
    return array


@contextmanager
def write_lock(environment: Environment) -> Iterator[None]:
    """Keep every other writer out, in this process and in others."""
    if not environment.writable:
        raise StoreError(f"{environment.folder} cannot be written: check its permissions")
    with environment.writing, environment.locks.writing():
        yield


@contextmanager
def writing(environment: Environment) -> Iterator[Transaction]:
    """Commit the block's changes together. Inside another such block, it joins that one."""
    if outer := current(environment):
        with outer.savepoint():
            yield outer
        return
    with write_lock(environment):
        transaction, process = Transaction(environment), os.getpid()
        environment.forget_dead_readers()
        transaction._sweep()
        environment.writer = transaction
        try:
            yield transaction
            if (transaction._records or transaction.bundles) and os.getpid() == process:
                transaction._commit(publish=True)
        except BaseException:
            with suppress(StoreError):  # on a full disk, the next writer sweeps
                if os.getpid() == process:
                    transaction._sweep()
            raise
        finally:
            environment.writer = None
