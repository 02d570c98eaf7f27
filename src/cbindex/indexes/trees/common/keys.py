"""Keys of grid cells along the Z-order (Morton 1966) and Hilbert (Skilling 2004) curves."""

import numpy as np

from cbindex.arrays import Array

KEY_BITS = 62


def z_keys(cells: Array, bits: int) -> Array:
    """Interleave the bits of cell numbers (axes, rows), the most significant first, into int64 (rows,)."""
    keys = np.zeros(cells.shape[1], np.int64)
    for bit in reversed(range(bits)):
        for numbers in cells:
            keys <<= 1
            keys |= numbers >> bit & 1
    return keys


def z_cells(keys: Array, axes: int, bits: int) -> Array:
    """The inverse of `z_keys`."""
    places = np.arange(axes)[::-1, None]
    return np.sum([(keys >> bit * axes + places & 1) << bit for bit in range(bits)], axis=0)  # type: ignore[no-any-return]


def hilbert_keys(cells: Array, bits: int) -> Array:
    """As `z_keys`, but cells with consecutive keys always share a face."""
    cells = cells.copy()
    for bit in range(bits - 1, 0, -1):  # undo the reflections and swaps of each level of the curve
        below = (1 << bit) - 1
        for numbers in cells:
            reflected = -(numbers >> bit & 1) & below
            swapped = (cells[0] ^ numbers) & below & ~reflected
            numbers ^= swapped
            cells[0] ^= reflected | swapped
    keys = z_keys(cells, bits)
    for shift in (1, 2, 4, 8, 16, 32):  # from Gray code to binary
        keys ^= keys >> shift
    return keys


def uniform_cells(coordinates: Array, bits: int) -> Array:
    """int32 (axes, rows): the cells of a cubic grid over all but the outermost rows, which go to its rim."""
    low, high = np.quantile(coordinates[:: len(coordinates) // 8192 + 1], [0.005, 0.995], axis=0)
    side = max(float((high - low).max()), 1e-15)
    shares = (coordinates - ((low + high) / 2).astype(np.float32)) / np.float32(side) + np.float32(0.5)
    return np.ascontiguousarray(np.clip(shares.T * (1 << bits), 0, (1 << bits) - 1), np.int32)
