"""From samples of any depth and mode to 8 bits. Large pictures go band by band, so that no whole copy is made."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from cbindex.arrays import Array
from cbindex.errors import MediaError
from cbindex.media.orientation import Size

OVERSAMPLING = 2.0  # quick shrinking stops at this multiple of the size wanted; less is faster, and aliases more
_BAND_PIXELS = 1 << 21


def usual_white(dtype: np.dtype[np.generic], brightest: float) -> float:
    """The value of white where nothing states it: 255, 65,535 or, for fractions and booleans, 1."""
    if dtype.kind == "u" and dtype.itemsize == 2:
        return 65535.0
    if brightest < 2 and dtype.kind in "bf":
        return 1.0
    return 255.0 if brightest < 256 else max(brightest, 65535.0)


def eight_bit(samples: Array, white: float) -> Array:
    """Scale to uint8. NaN, which marks missing data, becomes black."""
    with np.errstate(over="ignore"):
        scaled = samples.astype(np.float32) * (255 / white) + 0.5
    return np.asarray(np.fmin(np.fmax(scaled, 0), 255), np.uint8)


def from_array(array: Array) -> Image.Image:
    """The picture in a caller's array of grey, RGB or RGBA samples."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise MediaError(f"a picture has shape (height, width) or (height, width, 3 or 4), not {array.shape}")
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if not np.isfinite(array).all():
        raise MediaError("the picture holds NaN or infinity")
    return Image.fromarray(eight_bit(array, usual_white(array.dtype, float(array.max()))))


def from_bands(band: Callable[[slice], Image.Image], size: Size, scale: float) -> Image.Image:
    """Join the bands of rows of a picture, each shrunk by a whole factor that keeps more than `scale` of it."""
    width, height = size
    factor = max(1, int(1 / (OVERSAMPLING * scale)))
    step = factor * math.ceil(_BAND_PIXELS / (width * factor))
    joined = Image.new(band(slice(0, 1)).mode, (math.ceil(width / factor), math.ceil(height / factor)))
    for top in range(0, height, step):
        joined.paste(band(slice(top, min(top + step, height))).reduce(factor), (0, top // factor))
    return joined


def in_plain_mode(image: Image.Image, scale: float) -> Image.Image:
    """Any image of Pillow's as L, RGB, RGBA or CMYK, at no less than `scale` of its size."""
    if image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data:
        return image
    convert = _deep_grey_converter(image) if image.mode[0] in "IF" else _converted
    return from_bands(lambda rows: convert(image.crop((0, rows.start, image.width, rows.stop))), image.size, scale)


def _converted(image: Image.Image) -> Image.Image:
    if image.mode == "La":
        image = image.convert("LA")  # the only way out of that mode
    return image.convert("RGBA" if image.has_transparency_data else "L" if image.mode == "1" else "RGB")


def _deep_grey_converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Pillow's own conversion clips deep greys to white."""
    brightest = 65535.0 if image.mode.startswith("I;16") else float(np.max(image.getextrema()))
    if not math.isfinite(brightest):
        raise MediaError("the picture holds NaN or infinity")

    def convert(band: Image.Image) -> Image.Image:
        samples = np.asarray(band)
        grey = eight_bit(samples, usual_white(samples.dtype, brightest))
        if "transparency" in image.info:
            grey[samples == image.info["transparency"]] = 255
        return Image.fromarray(grey)

    return convert
