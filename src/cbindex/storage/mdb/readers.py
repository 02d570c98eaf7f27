"""Telling writers which commits are being read, so that they leave those pages alone.

A reader lists its commit in LMDB's lock file. One that cannot write there is a *guest*: it locks the bytes of the data
file from its commit's number on, which takes no right to write. Before each commit, the writer lists the oldest such
number in its own slot.
"""

import ctypes
import fcntl
import mmap
import os
import re
import sys
from pathlib import Path

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import StoreError

LOCK_FILE = "lock.mdb"
SLOTS = 2048

_SLOT = np.dtype({"names": ["commit", "process"], "formats": ["u8", "i4"], "itemsize": 64})
_HEADER_BYTES = 128
_SEMAPHORE = re.compile(rb"/MDBw[^\0]+")

# Unlike a plain lock, one of an open file outlasts the closing of other descriptors.
_SET_LOCK = getattr(fcntl, "F_OFD_SETLK", fcntl.F_SETLK)
_GET_LOCK = getattr(fcntl, "F_OFD_GETLK", fcntl.F_GETLK)


class _ByteRange(ctypes.Structure):
    """C's `struct flock`. A length of 0 has no end."""

    _kind = (("kind", ctypes.c_short), ("whence", ctypes.c_short))
    _place = (("start", ctypes.c_int64), ("length", ctypes.c_int64), ("process", ctypes.c_int))
    _fields_ = _kind + _place if sys.platform == "linux" else _place + _kind


def announce_guest(descriptor: int, oldest: int | None) -> None:
    """Say that this process reads no commit before `oldest`, or none at all."""
    if oldest is not None:
        fcntl.fcntl(descriptor, _SET_LOCK, bytes(_ByteRange(kind=fcntl.F_RDLCK, start=oldest)))
    if oldest != 0:
        fcntl.fcntl(descriptor, _SET_LOCK, bytes(_ByteRange(kind=fcntl.F_UNLCK, length=oldest or 0)))


def oldest_guest(descriptor: int, before: int) -> int | None:
    """The oldest commit that a guest reads, if it precedes `before`."""
    oldest = None
    while before:
        asked = bytes(_ByteRange(kind=fcntl.F_WRLCK, length=before))
        found = _ByteRange.from_buffer_copy(fcntl.fcntl(descriptor, _GET_LOCK, asked))
        if found.kind == fcntl.F_UNLCK:
            break
        oldest = before = found.start
    return oldest


class LockFile:
    """Open it before LMDB does and close it afterwards: closing any descriptor of it drops LMDB's locks."""

    def __init__(self, folder: Path) -> None:
        self._file = os.fdopen(os.open(folder / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666), "r+b", 0)
        self._map: mmap.mmap | None = None
        if hasattr(os, "posix_fallocate"):  # LMDB maps it sparse, which on a full disk ends in SIGBUS
            size = os.fstat(self._file.fileno()).st_size or _HEADER_BYTES + SLOTS * _SLOT.itemsize
            os.posix_fallocate(self._file.fileno(), 0, size)

    def _mapped(self) -> mmap.mmap:
        if self._map is None:
            self._map = mmap.mmap(self._file.fileno(), 0)
        return self._map

    def _slots(self) -> Array:
        header = max(len(self._mapped()) - SLOTS * _SLOT.itemsize, _HEADER_BYTES)  # longer on ARM
        return np.frombuffer(self._mapped(), _SLOT, offset=header)

    def is_in(self, folder: Path) -> bool:
        path = folder / LOCK_FILE
        return path.exists() and os.path.samestat(os.fstat(self._file.fileno()), path.stat())

    def free_own_slots(self) -> None:
        """A killed process with our id, as a restarted container has, seems alive to LMDB. We read nothing yet."""
        processes = self._slots()["process"]
        processes[processes == os.getpid()] = 0

    def backdate(self, commit: int, older: int) -> None:
        """Make this process's reader of `commit` count as one of `older`."""
        slots = self._slots()
        own = slots["process"] == os.getpid()
        slots["commit"][own & (slots["commit"] == commit)] = older
        if not (slots["commit"][own] < commit).any():
            raise StoreError(f"cannot write beside a reader of another account: {LOCK_FILE} has an unknown layout")

    def free_write_semaphore(self) -> None:
        """On macOS LMDB's writers share a semaphore, which a killed one leaves taken. The caller is the only writer."""
        if name := _SEMAPHORE.search(self._mapped()[:_HEADER_BYTES]):
            libc = ctypes.CDLL(None)
            libc.sem_open.restype = ctypes.c_ssize_t
            if (address := libc.sem_open(name[0], 0)) not in (0, -1):
                semaphore = ctypes.c_void_p(address)
                libc.sem_trywait(semaphore)
                libc.sem_post(semaphore)
                libc.sem_close(semaphore)

    def close(self) -> None:
        self._map = None  # it has a descriptor of its own
        self._file.close()
