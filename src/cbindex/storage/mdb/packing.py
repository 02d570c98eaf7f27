"""Writing a new data file, with no gaps."""

from collections.abc import Iterator
from pathlib import Path

import lmdb

from cbindex.storage.mdb.datafile import translated

_COPIED_AT_ONCE = 1 << 24  # bytes, which LMDB holds in memory
_NODE_BYTES = 16  # what LMDB adds to a key and its value


def write_new(path: Path, entries: Iterator[tuple[bytes, memoryview]]) -> None:
    """Write a data file of these keys, which are in order, and values. It is not flushed."""
    try:
        with lmdb.open(str(path), subdir=False, lock=False, sync=False, lib_version=0) as copy:
            for batch in _batches(entries):
                size = sum(len(key) + len(value) + _NODE_BYTES for key, value in batch)
                copy.set_mapsize((path.stat().st_size + 4 * size + _COPIED_AT_ONCE) >> 16 << 16)
                with copy.begin(write=True) as transaction:
                    transaction.cursor().putmulti(batch, append=True)
    except lmdb.Error as error:
        raise translated(error, path.parent) from error


def _batches(entries: Iterator[tuple[bytes, memoryview]]) -> Iterator[list[tuple[bytes, memoryview]]]:
    batch, size = [], 0
    for key, value in entries:
        batch.append((key, value))
        size += len(value)
        if size >= _COPIED_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch
