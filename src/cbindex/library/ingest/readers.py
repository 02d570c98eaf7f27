"""The kinds of file that a library reads. A new kind is one more entry in `READERS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cbindex.library.catalogue.files import Content, Still
from cbindex.library.frames import Describer, Settings
from cbindex.library.ingest.videos import is_video, read_video
from cbindex.media import images


class Reader(NamedTuple):
    """How one kind of file becomes keyframes. `accepts` reads no more than a header; `read` raises `MediaError`."""

    accepts: Callable[[Path], bool]
    read: Callable[[Path, Settings, Describer, int | None], Content]  # the number is `threads`


def _read_photo(path: Path, settings: Settings, describe: Describer, _threads: int | None) -> Content:
    picture = images.read_image(path, settings.side)
    return Content("photo", picture.size, [Still(describe(picture.pixels))])


READERS = [Reader(images.is_image, _read_photo), Reader(is_video, read_video)]
