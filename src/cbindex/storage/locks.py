"""Locks between processes. The system releases them when their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbindex.errors import StoreError

_WRITE_LOCK = "write.lock"


class FolderLocks:
    """A write lock, and a lock on the folder itself that every process shares while it has the store open."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptors: dict[Path, int] = {}

    def _descriptor(self, path: Path, flags: int) -> int:
        if path not in self._descriptors:
            self._descriptors[path] = os.open(path, flags, 0o666)
        return self._descriptors[path]

    def share(self) -> None:
        if self._folder not in self._descriptors:
            fcntl.flock(self._descriptor(self._folder, os.O_RDONLY), fcntl.LOCK_SH)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Make other processes wait to open the store. The caller holds the write lock."""
        descriptor = self._descriptor(self._folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreError(f"another process has {self._folder} open: close it there, or use backup") from None
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_SH)

    @contextmanager
    def writing(self) -> Iterator[None]:
        descriptor, process = self._descriptor(self._folder / _WRITE_LOCK, os.O_RDWR | os.O_CREAT), os.getpid()
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if os.getpid() == process:
                fcntl.flock(descriptor, fcntl.LOCK_UN)

    def forget(self) -> None:
        """Close this process's descriptors. In a forked child, that leaves the parent its locks."""
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    __del__ = forget
