"""One array over pieces of a file that lie apart, without a copy: their pages are mapped side by side."""

import ctypes
import mmap
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbindex.arrays import Array

_MAP_FIXED = 0x10  # on Linux and macOS alike; the mmap module lacks it
_FLAGS = mmap.MAP_SHARED | _MAP_FIXED | getattr(mmap, "MAP_POPULATE", 0)
_LIMIT_FILE = Path("/proc/sys/vm/max_map_count")
_MOST_PIECES = (int(_LIMIT_FILE.read_text()) if _LIMIT_FILE.exists() else 1 << 16) * 3 // 4  # malloc needs maps too

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_piece_counts: dict[int, int] = {}  # of the live arrays, by address


def stitched(descriptor: int, pieces: Sequence[Array], offsets: Sequence[int]) -> Array | None:
    """The bytes of `pieces`, which are views of the file at these offsets. None if the system cannot map them so."""
    boundaries = [*offsets, *map(len, pieces[:-1])]
    if any(boundary % mmap.PAGESIZE for boundary in boundaries):
        return None
    if sum(_piece_counts.copy().values()) + len(pieces) > _MOST_PIECES:
        return None
    region = mmap.mmap(-1, sum(map(len, pieces)), mmap.MAP_PRIVATE, mmap.PROT_READ)  # unmaps the pieces when it goes
    whole = np.frombuffer(region, np.uint8)
    address = whole.ctypes.data
    _piece_counts[address] = len(pieces)
    weakref.finalize(whole, _piece_counts.pop, address, None)
    for piece, offset in zip(pieces, offsets, strict=True):
        if _libc.mmap(address, len(piece), mmap.PROT_READ, _FLAGS, descriptor, offset) != address:
            return None
        _libc.madvise(piece.ctypes.data, len(piece), mmap.MADV_DONTNEED)  # or it counts as resident twice
        address += len(piece)
    return whole
