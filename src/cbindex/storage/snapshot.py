"""One commit, held open for reading."""

import threading
from collections.abc import Iterator
from typing import Any

import lmdb
import numpy as np

from cbindex.arrays import Array
from cbindex.paged import PagedArray, Pages
from cbindex.storage import values
from cbindex.storage.mdb.datafile import DataFile, keys_from, translated
from cbindex.storage.mdb.pages import Extent, extent_of
from cbindex.storage.mdb.stitching import want_huge_pages

_STAYS_IN_PLACE = 1 << 16  # a value this large has its own pages, which no later commit moves


class Snapshot:
    """Use it only while it is pinned. `mapping` changes whenever views of earlier snapshots have become invalid."""

    __slots__ = ("_using", "commit", "file", "mapping", "meta", "next_word", "pins", "retired", "transaction")

    def __init__(self, transaction: Any, file: DataFile, mapping: int, using: "threading.RLock") -> None:
        self.transaction = transaction
        self.file = file
        self._using = using  # LMDB lets one thread at a time use a transaction
        self.commit: int = transaction.id()
        self.mapping = mapping
        self.meta = file.meta
        self.next_word = file.meta.word_of(self.commit + 1)
        self.pins: list[int] = []  # by thread; append and remove are atomic, and far cheaper than a lock
        self.retired = False

    def get(self, key: bytes) -> memoryview | None:
        try:
            with self._using:
                return self.transaction.get(key)  # type: ignore[no-any-return]
        except lmdb.Error as error:
            raise translated(error, self.file.folder) from error

    def keys(self, start: bytes, prefix: bytes = b"", stop: bytes | None = None) -> list[bytes]:
        try:
            with self._using:
                return list(keys_from(self.transaction, start, prefix, stop))
        except lmdb.Error as error:
            raise translated(error, self.file.folder) from error

    def entries(self, start: bytes, prefix: bytes) -> list[tuple[bytes, memoryview]]:
        return [(key, value) for key in self.keys(start, prefix) if (value := self.get(key)) is not None]

    def extents(self, prefix: bytes = b"") -> Iterator[tuple[bytes, Extent]]:
        """Of the keys with this prefix, in order. It reads no value. Other threads may use the snapshot between two."""
        try:
            with self._using:
                cursor = self.transaction.cursor()
                present = cursor.set_range(prefix)
            while present:
                with self._using:
                    key, extent = bytes(cursor.key()), extent_of(cursor.key(), self.file.page_size)
                    present = cursor.next()
                if not key.startswith(prefix):
                    return
                yield key, extent
        except lmdb.Error as error:
            raise translated(error, self.file.folder) from error

    def paged(self, key: bytes) -> Array | None:
        """As `view`, but a long array is read and verified only as its pages are needed."""
        if (sums := self.view(values.sums_key(key))) is None or (first := self.get(key)) is None:
            return self.view(key)
        header = values.verified(key, first)
        extents = dict(self.extents(key))
        pieces = []
        for part in range(-(-header.size // (len(first) - header.start))):
            offset, size = extents.get(values.part_key(key, part), (None, 0))
            if offset is None:
                return self.view(key)
            pieces.append((offset + header.start, size - header.start))
        if sum(size for _, size in pieces) != header.size or (region := self.file.unread(pieces)) is None:
            return self.view(key)
        return PagedArray.over(np.ndarray(header.shape, header.dtype, region), Pages(region, sums, key.decode()))

    def view(self, key: bytes) -> Array | None:
        """A bundle's array, in place if it is large. None unless all its parts are here."""
        if (first := self.get(key)) is None:
            return None
        header = values.verified(key, first)
        parts = [first]
        missing = header.size - (len(first) - header.start)
        if missing > 0:
            want_huge_pages(first, header.size)  # the others mostly follow it, and to look them up would read them
        while missing > 0:
            part_key = values.part_key(key, len(parts))
            if (part := self.get(part_key)) is None:
                return None
            values.verified(part_key, part)
            parts.append(part)
            missing -= len(part) - header.start
        if len(parts) > 1:
            return self.file.joined(parts, header.start).view(header.dtype).reshape(header.shape)
        array = np.frombuffer(first, header.dtype, offset=header.start).reshape(header.shape)
        return array.copy() if header.size < _STAYS_IN_PLACE else array
