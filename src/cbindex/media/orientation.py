"""The eight ways in which stored pixels may have to be turned and mirrored."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cbindex.arrays import Array

Size: TypeAlias = tuple[int, int]  # width, height


class Orientation(NamedTuple):
    """What makes stored pixels upright: the axes are swapped first, then either is reversed."""

    swap_axes: bool = False
    reverse_x: bool = False
    reverse_y: bool = False

    def upright(self, pixels: Array) -> Array:
        if not any(self):
            return pixels
        if self.swap_axes:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[:: -1 if self.reverse_y else 1, :: -1 if self.reverse_x else 1])

    def turned(self, size: Size) -> Size:
        """The upright size for a stored one, and the reverse."""
        return (size[1], size[0]) if self.swap_axes else size

    def stored_box(self, box: Sequence[float], upright_size: Size) -> Sequence[float]:
        """Where a box (left, top, right, bottom) of the upright picture lies in the stored one."""
        left, top, right, bottom = box
        width, height = upright_size
        if self.reverse_x:
            left, right = width - right, width - left
        if self.reverse_y:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.swap_axes else (left, top, right, bottom)


UPRIGHT = Orientation()
_BY_EXIF: dict[object, Orientation] = {
    2: Orientation(reverse_x=True),
    3: Orientation(reverse_x=True, reverse_y=True),
    4: Orientation(reverse_y=True),
    5: Orientation(swap_axes=True),
    6: Orientation(swap_axes=True, reverse_x=True),
    7: Orientation(swap_axes=True, reverse_x=True, reverse_y=True),
    8: Orientation(swap_axes=True, reverse_y=True),
}


def from_exif(value: object) -> Orientation:
    """A value that EXIF does not define leaves the picture as it is."""
    return _BY_EXIF.get(value, UPRIGHT)


def from_display_matrix(matrix: Array) -> Orientation:
    """The nearest to FFmpeg's nine numbers, which take the point (x, y) to (a x + c y, b x + d y)."""
    a, b, _, c, d = matrix[:5].tolist()
    if abs(b) > abs(a):
        return Orientation(swap_axes=True, reverse_x=c < 0, reverse_y=b < 0)
    return Orientation(reverse_x=a < 0, reverse_y=d < 0)
