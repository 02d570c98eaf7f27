"""One array over pieces of a file that lie apart, without a copy: their pages are mapped side by side."""

import ctypes
import mmap
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbindex.arrays import Array

_MAP_FIXED = 0x10  # on Linux and macOS alike; the mmap module lacks it
_MAP_POPULATE = getattr(mmap, "MAP_POPULATE", 0)
_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)
_POPULATE = 22 if sys.platform == "linux" else mmap.MADV_WILLNEED  # MADV_POPULATE_READ
_LIMIT_FILE = Path("/proc/sys/vm/max_map_count")
_MOST_PIECES = (int(_LIMIT_FILE.read_text()) if _LIMIT_FILE.exists() else 1 << 16) * 3 // 4  # malloc needs maps too

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]  # a refusal costs only speed
_piece_counts: dict[int, int] = {}  # of the live arrays, by address


class Region(mmap.mmap):
    origins: Sequence[tuple[int, int]] = ()  # the address and size of each piece in the file's own map


def stitched(descriptor: int, extents: Sequence[tuple[int, int]], populate: bool) -> Region | None:
    """The file's bytes at these offsets and of these sizes. None if the system cannot map them so."""
    offsets, sizes = zip(*extents, strict=True)
    if any(boundary % mmap.PAGESIZE for boundary in (*offsets, *sizes[:-1])):
        return None
    if sum(_piece_counts.copy().values()) + len(extents) > _MOST_PIECES:
        return None
    region = Region(-1, sum(sizes), mmap.MAP_PRIVATE, mmap.PROT_READ)  # unmaps the pieces when it goes
    address = np.frombuffer(region, np.uint8).ctypes.data
    _piece_counts[address] = len(extents)
    weakref.finalize(region, _piece_counts.pop, address, None)
    flags = mmap.MAP_SHARED | _MAP_FIXED | populate * _MAP_POPULATE
    for offset, size in extents:
        if _libc.mmap(address, size, mmap.PROT_READ, flags, descriptor, offset) != address:
            return None
        address += size
    return region


def replacing(region: Region, pieces: Sequence[Array]) -> Array:
    """The region's bytes. These views of the same pages are unmapped, or they would count as resident twice."""
    region.origins = [(piece.ctypes.data, len(piece)) for piece in pieces]
    for address, size in region.origins:
        _libc.madvise(address, size, mmap.MADV_DONTNEED)
    return np.ndarray(len(region), np.uint8, region)


def unstitch(array: Array, window: int) -> Array:
    """For each `window` bytes of it, what to add to their addresses to read them in the file's own map from now on.

    Only there can they lie on huge pages, which spare scattered reads most walks of the page tables. It is 0 where a
    window lies across two pieces, and everywhere if the array is not stitched.
    """
    shifts = np.zeros(array.nbytes // window + 1, np.int64)
    region: object = array
    while isinstance(region, np.ndarray):
        region = region.base
    if not isinstance(region, Region) or len(region) != array.nbytes:
        return shifts
    region.madvise(mmap.MADV_DONTNEED)
    start = 0
    for address, size in region.origins:
        _libc.madvise(address, size, _POPULATE)
        shifts[-(-start // window) : (start + size) // window] = address - array.ctypes.data - start
        start += size
    return shifts


def want_huge_pages(start: memoryview, size: int) -> None:
    """For what is not in memory yet of `size` bytes of the file's map, from this view on."""
    address = np.frombuffer(start, np.uint8).ctypes.data
    _libc.madvise(address - address % mmap.PAGESIZE, size, _HUGE_PAGES)
