"""Two things in AVIF files that Pillow's reader leaves out: the crop box, and alpha from early encoders."""

import struct
from typing import IO

from PIL import Image, UnidentifiedImageError

from cbindex.errors import MediaError
from cbindex.media.ffmpeg import open_container

_CLEAN_APERTURE = b"\x00\x00\x00\x28clap"  # the box's length and name; four fractions follow (ISO/IEC 14496-12)
_HEADER_BYTES = 4096


def open_avif(file: IO[bytes], max_pixels: int) -> Image.Image:
    """The first picture, cropped as the file asks. Its orientation is left in its EXIF data."""
    header = file.read(_HEADER_BYTES).partition(b"mdat")[0]
    file.seek(0)
    try:
        image: Image.Image = Image.open(file, formats=["AVIF"])
    except UnidentifiedImageError:
        file.seek(0)
        return _through_ffmpeg(file, max_pixels)
    start = header.find(_CLEAN_APERTURE)
    if start < 0 or image.width * image.height > max_pixels:
        return image
    terms = struct.unpack_from(">8i", header, start + len(_CLEAN_APERTURE))
    width, height, right_of_centre, below_centre = (a / b for a, b in zip(terms[::2], terms[1::2], strict=True))
    left = int((image.width - width) / 2 + right_of_centre)
    top = int((image.height - height) / 2 + below_centre)
    if not (0 <= left < left + width <= image.width and 0 <= top < top + height <= image.height):
        return image
    return image.crop((left, top, left + width, top + height))


def _through_ffmpeg(file: IO[bytes], max_pixels: int) -> Image.Image:
    """libavif refuses the repeated property boxes with which early encoders attached alpha."""
    with open_container(file, "mp4", probe=False) as container:
        streams = container.streams.video[:2]
        if any(stream.width * stream.height > max_pixels for stream in streams):
            raise MediaError(f"the picture is over the limit of {max_pixels:,} pixels")
        frames = {packet.stream.index: frame for packet in container.demux(streams) for frame in packet.decode()}
    image: Image.Image = frames[0].to_image()
    if 1 in frames and frames[1].format.name.startswith("gray"):
        image.putalpha(frames[1].to_image().convert("L"))
    return image
