"""The kinds of file that a library reads. A new kind is one more entry in `READERS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cbindex.library.catalogue.files import Content, File
from cbindex.library.frames import Describer, Settings
from cbindex.library.ingest import photos
from cbindex.library.ingest.videos import is_video, read_video_file
from cbindex.media.images import is_image


def _never(_path: Path, _file: File) -> bool:
    return False


class Reader(NamedTuple):
    """How one kind of file becomes keyframes. `accepts` reads no more than a header; `read` raises `MediaError`."""

    accepts: Callable[[Path], bool]
    read: Callable[[Path, Settings, Describer, int | None], Content]  # the number is `threads`
    is_as_recorded: Callable[[Path, File], bool] = _never  # whether an outdated entry may stay as it is


READERS = [Reader(is_image, photos.read_photo, photos.is_as_recorded), Reader(is_video, read_video_file)]
