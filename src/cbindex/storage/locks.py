"""Locks between threads and processes alike. The system releases them when their holder dies."""

import ctypes
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from cbindex.errors import StoreError

_POLL = 0.002  # seconds between tries, in a wait that can be cancelled

# For calls that cannot block. It keeps the GIL, which beside a busy thread takes 5 ms to get back.
_flock_at_once = ctypes.PyDLL(None).flock


class CancelledError(StoreError):
    """Work was told to stop, and has published nothing."""


class FileLock:
    """Each holder locks a descriptor of its own, which it gives back to `release`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files: list[FileIO] = []
        self._idle: list[FileIO] = []

    def _file(self) -> FileIO:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            file = FileIO(os.open(self.path, os.O_RDONLY | os.O_CREAT, 0o666))
        except OSError as error:
            raise StoreError(f"cannot write to {self.path.parent}: {error.strerror}") from error
        self._files.append(file)
        return file

    def acquire(self, held: list[FileIO], wait: bool = True, cancelled: threading.Event | None = None) -> bool:
        """The descriptor joins `held` before it is locked, so that no Ctrl-C can come between the two."""
        held.append(file := self._file())
        while _flock_at_once(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB):
            if not wait and self.is_held():
                return False
            if cancelled is None:
                fcntl.flock(file, fcntl.LOCK_EX)
            elif cancelled.wait(_POLL):
                raise CancelledError(f"the wait for {self.path} was cancelled")
        return True

    def release(self, held: list[FileIO]) -> None:
        if held and not held[0].closed:
            _flock_at_once(held[0].fileno(), fcntl.LOCK_UN)
            self._idle.append(held.pop())

    def is_held(self) -> bool:
        held = [self._file()]
        try:
            return bool(_flock_at_once(held[0].fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB))
        finally:
            self.release(held)

    def close(self) -> None:
        """In a forked child, this leaves the parent its lock."""
        self._idle.clear()
        while self._files:
            self._files.pop().close()


class FairLock(FileLock):
    """The next in line holds a second lock, so one who has just had a turn cannot take another before it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._next = FileLock(path.with_suffix(".next"))

    def acquire(self, held: list[FileIO], wait: bool = True, cancelled: threading.Event | None = None) -> bool:
        in_line: list[FileIO] = []
        try:
            return self._next.acquire(in_line, wait, cancelled) and super().acquire(held, wait, cancelled)
        finally:
            self._next.release(in_line)

    def close(self) -> None:
        super().close()
        self._next.close()


class FolderLocks:
    """A store's locks. Take them in the order of the attributes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shared: int | None = None
        self.stage = FileLock(folder / "stage.lock")  # for as long as a stage is open
        self.write = FairLock(folder / "write.lock")  # for a whole transaction
        self.commit = FairLock(folder / "commit.lock")  # for one LMDB commit

    def share(self) -> int:
        """Lock the folder itself, as every process does while it has the store open."""
        if self._shared is None:
            self._shared = os.open(self._folder, os.O_RDONLY)
            fcntl.flock(self._shared, fcntl.LOCK_SH)
        return self._shared

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Make other processes wait to open the store, and other threads to commit. The caller holds the write lock."""
        descriptor = self.share()
        held: list[FileIO] = []
        try:
            self.commit.acquire(held)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreError(f"another process has {self._folder} open: close it there, or use backup") from None
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            self.commit.release(held)

    def close(self) -> None:
        for lock in self.stage, self.write, self.commit:
            lock.close()
        shared, self._shared = self._shared, None
        if shared is not None:
            os.close(shared)

    __del__ = close
