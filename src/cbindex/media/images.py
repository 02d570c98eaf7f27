"""Photos as a viewer shows them: upright, in sRGB, on an opaque ground."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from cbindex.arrays import Array
from cbindex.errors import CbindexError, InputError, MediaError
from cbindex.extras import require
from cbindex.media import avif

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Array
Box: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom

MAX_PIXELS = 150_000_000
THUMBNAIL_SIDE = 192

# Pillow knows more, but some of its readers start other programs (EPS) or take any bytes for a picture.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "JPEG2000", "PPM", "PSD", "QOI")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SRGB = ImageCms.createProfile("sRGB")


class NotAnImageError(MediaError):
    """The bytes are of no known picture format, as opposed to a picture that is damaged."""


@dataclass(frozen=True)
class Picture:
    """RGB `pixels`, (height, width, 3) uint8, and the (width, height) that they had before any shrinking."""

    pixels: Array
    size: tuple[int, int]


def read_image(source: ImageSource, max_side: int | None = None, region: Box | None = None) -> Picture:
    """Decode a path, encoded bytes, a PIL image or an array. The format is told by content, never by name.

    `region` keeps a box of the displayed picture, in its pixels. What is kept is shrunk to fit `max_side`.
    An animation or a file of several pages gives its first picture.
    """
    with _explained(source), _opened(source) as image:
        if image.width * image.height > MAX_PIXELS:
            raise MediaError(f"{image.width} x {image.height} pixels is over the limit of {MAX_PIXELS:,}")
        size = image.size
        if max_side and region is None and image is not source:
            image.draft(None, _fitted(size, max_side))  # a JPEG then decodes at 1/2, 1/4 or 1/8 scale
        if image is source:
            upright = ImageOps.exif_transpose(image)
        else:
            ImageOps.exif_transpose(upright := image, in_place=True)  # spares a copy
        if (upright.width > upright.height) != (size[0] > size[1]) and upright.width != upright.height:
            size = size[1], size[0]
        profile = upright.info.get("icc_profile")
        shown = _opaque(_eight_bit(upright))
        if region is not None:
            shown = shown.crop(checked_region(region, size))
            size = shown.size
        if max_side:
            shown = shown.resize(_fitted(size, max_side), Image.Resampling.BICUBIC, reducing_gap=2.0)
        return Picture(np.asarray(_in_srgb(shown, profile)), size)


def is_image(source: ImageSource) -> bool:
    """Whether its header is that of a picture, which may still prove damaged or too large."""
    try:
        with _explained(source), _opened(source):
            return True
    except CbindexError as error:
        return not isinstance(error, NotAnImageError)


def thumbnail(pixels: Array) -> bytes:
    """A JPEG of about 5 kB of (height, width, 3) uint8 pixels."""
    image = Image.fromarray(pixels)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=70, optimize=True)
    return encoded.getvalue()


@contextmanager
def _explained(source: ImageSource) -> Iterator[None]:
    name = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
    try:
        yield
    except UnidentifiedImageError:
        raise NotAnImageError(f"{name}not a picture in a known format") from None
    except Exception as error:  # decoders raise many types on damaged bytes
        if isinstance(error, CbindexError) and not isinstance(error, MediaError):
            raise
        raise MediaError(f"{name}{getattr(error, 'strerror', None) or error}") from error


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    if isinstance(source, Image.Image):
        yield source
    elif isinstance(source, np.ndarray):
        yield _from_array(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        yield _from_file(io.BytesIO(source))
    elif isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            yield _from_file(file)
    else:
        raise InputError(f"a picture is a path, bytes, a PIL image or an array, not {type(source).__name__}")


def _from_file(file: IO[bytes]) -> Image.Image:
    head = file.read(32)
    file.seek(0)
    brands = head[8:] if head[4:8] == b"ftyp" else b""
    if b"avif" in brands or b"avis" in brands:
        return avif.open_avif(file, MAX_PIXELS)
    if brands.startswith(_HEIF_BRANDS):
        heif: Image.Image = require("pillow_heif.as_plugin", "heic").HeifImageFile(file)
        return heif
    return Image.open(file, formats=_FORMATS)


def _from_array(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise MediaError(f"a picture has shape (height, width) or (height, width, 3 or 4), not {array.shape}")
    return Image.fromarray(_as_uint8(array))


def _as_uint8(samples: Array) -> Array:
    """Scale by the usual white of the type: 255, 65,535 or, for fractions and booleans, 1."""
    if samples.dtype == np.uint8:
        return samples
    if not np.isfinite(samples).all():
        raise MediaError("the picture holds NaN or infinity")
    top = float(samples.max())
    if samples.dtype.kind == "u" and samples.dtype.itemsize == 2:
        white = 65535.0
    else:
        white = 1.0 if top < 2 and samples.dtype.kind in "bf" else 255.0 if top < 256 else max(top, 65535.0)
    return np.asarray(np.clip(samples.astype(np.float32) * (255 / white) + 0.5, 0, 255), np.uint8)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys to white."""
    if image.mode[0] not in "IF":
        return image
    samples = np.asarray(image)
    grey = _as_uint8(samples)
    if "transparency" in image.info:
        grey = np.where(samples == image.info["transparency"], np.uint8(255), grey)
    return Image.fromarray(grey)


def _opaque(image: Image.Image) -> Image.Image:
    """Lay transparent art on white, or on black if it would vanish on white."""
    if not image.has_transparency_data:
        return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
    art = image.convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", art.size, "white"), art)
    if np.asarray(flat.convert("L")).min() > 240:
        flat = Image.alpha_composite(Image.new("RGBA", art.size, "black"), art)
    return flat.convert("RGB")


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):  # viewers too ignore a profile that is broken or does not fit
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), _SRGB, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def _fitted(size: tuple[int, int], max_side: int) -> tuple[int, int]:
    scale = min(1.0, max_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def checked_region(region: Box, size: tuple[int, int]) -> Box:
    """The box in whole pixels, clipped to a picture of this (width, height)."""
    if len(region) != 4 or not np.isfinite(region).all():
        raise InputError(f"a region is four numbers (left, top, right, bottom), not {region!r}")
    left, top, right, bottom = np.clip(np.round(region), 0, size * 2).tolist()
    if left >= right or top >= bottom:
        raise InputError(
            f"the region {tuple(region)} holds no pixel of this {size[0]} x {size[1]} picture: "
            "give left, top, right, bottom in pixels"
        )
    return left, top, right, bottom
