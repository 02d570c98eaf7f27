"""JPEG, and MPO, which is several JPEGs in one file."""

import io
import re
from contextlib import ExitStack, suppress
from typing import IO

import numpy as np
from PIL import Image, ImageChops
from PIL.JpegImagePlugin import JpegImageFile

from cbindex.media.formats.page import NotAnImageError, Page
from cbindex.media.formats.pillow import PillowPage, draft, open_image
from cbindex.media.orientation import Size

SIGNATURE = re.compile(rb"\xff\xd8\xff")
_END_MARKER = b"\xff\xd9"
_FILLER = bytes(range(255)) * 16  # any data without a marker


class _JpegWithoutResolution(JpegImageFile):
    """Pillow declines a whole file if the resolution in its EXIF data is of the wrong type."""

    def _read_dpi_from_exif(self) -> None:
        pass


class JpegPage(PillowPage):
    def __init__(self, file: IO[bytes], frame: int) -> None:
        self._file = file
        self._frame = frame
        self._image = self._opened(file)
        self._size = self._image.size
        self._drafted = False

    def image(self) -> Image.Image:
        return self._image

    def size(self) -> Size:
        return self._size

    def decode(self, scale: float) -> Image.Image:
        if self._drafted:  # which cannot be undone
            self._image = self._opened(self._file)
        self._drafted = True
        try:
            draft(self._image, scale).load()
        except OSError:
            self._file.seek(0)
            data = self._file.read().removesuffix(_END_MARKER[:1])
            if not self._lacks_only_its_end_marker(data):
                raise
            self._image = draft(self._opened(io.BytesIO(data + _END_MARKER)), scale)
        return super().decode(scale)

    def _opened(self, file: IO[bytes]) -> Image.Image:
        try:
            image = open_image(file, ["JPEG"])
        except NotAnImageError:
            file.seek(0)
            image = _JpegWithoutResolution(file)
        image.seek(self._frame)
        return image

    def _lacks_only_its_end_marker(self, data: bytes) -> bool:
        """With the marker, even half a file decodes. But only a whole one is unchanged by more data before it."""
        scale = 1 if self._image.info.get("progressive") else 1 / 8  # late scans hold only the finest detail
        with suppress(OSError):
            plain, filled = (
                draft(self._opened(io.BytesIO(data + filler + _END_MARKER)), scale) for filler in (b"", _FILLER)
            )
            return not np.any(ImageChops.difference(plain, filled).getextrema())
        return False


def pages(file: IO[bytes], _resources: ExitStack) -> list[Page]:
    """Further views are pages. Previews, depth maps and gain maps are not, and differ in size or mode."""
    first = JpegPage(file, 0)
    found: list[Page] = [first]
    with suppress(OSError, SyntaxError, ValueError):  # editors drop the further pictures and keep the list of them
        for frame in range(1, getattr(first.image(), "n_frames", 1)):
            page = JpegPage(file, frame)
            if page.size() == first.size() and page.image().mode == first.image().mode:
                found.append(page)
    return found
