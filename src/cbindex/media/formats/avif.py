"""AVIF, with three things that Pillow's reader leaves out: the crop box, colour tags, and alpha from early encoders."""

import re
import struct
from contextlib import ExitStack
from typing import IO

from PIL import Image

from cbindex.media.colour import ColourTags
from cbindex.media.ffmpeg import open_container
from cbindex.media.formats.page import NotAnImageError, Page, check_size
from cbindex.media.formats.pillow import Animation, FramePage, GivenPage
from cbindex.media.orientation import Size

SIGNATURE = re.compile(rb"....ftyp(....)*avi[fs]", re.DOTALL)
_CLEAN_APERTURE = re.compile(rb"\0\0\0\x28clap(.{32})", re.DOTALL)  # four fractions (ISO/IEC 14496-12)
_COLOUR_TAGS = re.compile(rb"colrnclx(....)", re.DOTALL)
_HEADER_BYTES = 4096


class AvifPage(FramePage):
    def __init__(self, animation: Animation, frame: int, header: bytes) -> None:
        super().__init__(animation, frame)
        self._header = header

    def size(self) -> Size:
        left, top, right, bottom = _crop_box(self._header, self.image().size)
        return right - left, bottom - top

    def decode(self, scale: float) -> Image.Image:
        image = self.image()
        if self.size() != image.size:
            image = image.crop(_crop_box(self._header, image.size))
        return GivenPage(image).decode(scale)

    def colours(self) -> bytes | ColourTags | None:
        tags = _COLOUR_TAGS.search(self._header)
        return super().colours() or (ColourTags(*struct.unpack(">2H", tags[1])) if tags else None)


def pages(file: IO[bytes], _resources: ExitStack) -> list[Page]:
    header = file.read(_HEADER_BYTES).partition(b"mdat")[0]
    try:
        animation = Animation(file, ["AVIF"])
    except NotAnImageError:
        return [GivenPage(_through_ffmpeg(file))]
    return [AvifPage(animation, frame, header) for frame in animation.sample()]


def _crop_box(header: bytes, size: Size) -> tuple[int, int, int, int]:
    """The part that the file asks to be shown, or all of it."""
    whole = (0, 0, *size)
    if not (aperture := _CLEAN_APERTURE.search(header)):
        return whole
    width, height, right_of_centre, below_centre = (a / b for a, b in struct.iter_unpack(">2i", aperture[1]))
    left = int((size[0] - width) / 2 + right_of_centre)
    top = int((size[1] - height) / 2 + below_centre)
    right = left + round(width)
    bottom = top + round(height)
    return (left, top, right, bottom) if 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1] else whole


def _through_ffmpeg(file: IO[bytes]) -> Image.Image:
    """libavif refuses the repeated property boxes with which early encoders attached alpha."""
    with open_container(file, "mp4", probe=False) as container:
        streams = container.streams.video[:2]
        for stream in streams:
            check_size((stream.codec_context.width, stream.codec_context.height))
        frames = {packet.stream.index: frame for packet in container.demux(streams) for frame in packet.decode()}
    image: Image.Image = frames[0].to_image()
    if 1 in frames and frames[1].format.name.startswith("gray"):
        image.putalpha(frames[1].to_image().convert("L"))
    return image
