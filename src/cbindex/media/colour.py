"""Colours as an ordinary screen shows them: from ICC profiles, wide gamuts and high dynamic range, and on a ground."""

import io
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

from cbindex.arrays import Array
from cbindex.threads import slices

_SRGB = ImageCms.createProfile("sRGB")
_FAINT = 15  # grey levels; art that stands out less from white is tried on black

_PQ, _HLG = 16, 18  # transfer functions, as ITU-T H.273 numbers them
_TO_BT709 = {  # of linear light, by the H.273 number of the primaries
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_GAMMA = 2.4  # of an ordinary screen (BT.1886)
_PQ_WHITE = 140  # nits; masters put paper white between 100 and 203, and this is equally near to both
_HLG_WHITE = 0.203  # of the peak (BT.2408)
_KNEE = 0.6  # light above this share of white is compressed; a higher knee is truer below it, and flatter above
_ROWS_AT_ONCE = 64  # bounds the floats in memory


class ColourTags(NamedTuple):
    """How video, HEIF and AVIF describe their colours, in the numbers of ITU-T H.273."""

    primaries: int
    transfer: int

    @property
    def ordinary(self) -> bool:
        return self.primaries not in _TO_BT709 and self.transfer not in (_PQ, _HLG)

    def shown(self, pixels: Array) -> Array:
        """(height, width, 3) uint8 or uint16 pixels with these tags, as uint8 for an ordinary screen."""
        return np.concatenate([self._mapped(pixels[rows]) for rows in slices(len(pixels), _ROWS_AT_ONCE)])

    def _mapped(self, pixels: Array) -> Array:
        light = _light_levels(self.transfer, np.iinfo(pixels.dtype).max + 1)[pixels]
        if self.transfer == _HLG:
            light *= (light @ _BT2020_LUMA)[..., None] ** 0.2 / _HLG_WHITE  # the system gamma of 1.2
        if self.primaries in _TO_BT709:
            light = light @ np.array(_TO_BT709[self.primaries], np.float32).T
        if self.transfer in (_PQ, _HLG):
            light = _with_soft_highlights(light)
        return np.asarray(255 * light.clip(0, 1) ** (1 / _GAMMA) + 0.5, np.uint8)


@cache
def _light_levels(transfer: int, codes: int) -> Array:
    """The linear light for each code. The constants are those of ITU-R BT.2100."""
    signal = np.linspace(0, 1, codes, dtype=np.float32)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        share_of_peak = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        return np.asarray(share_of_peak * 10_000 / _PQ_WHITE)
    if transfer == _HLG:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return signal**_GAMMA


def _with_soft_highlights(light: Array) -> Array:
    """Bend all light above the knee into what is left below white. The channels keep their ratios, and so the hue."""
    red, green, blue = np.moveaxis(light, 2, 0)
    brightest = np.maximum(np.maximum(red, green), np.maximum(blue, _KNEE))
    excess = brightest - _KNEE
    bent = _KNEE + excess / (1 + excess / (1 - _KNEE))
    return np.asarray(light * (bent / brightest)[..., None])


def srgb_from_linear(light: Array) -> Array:
    """The sRGB curve, from 0 to 1 (IEC 61966-2-1)."""
    light = light.clip(0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def in_srgb(image: Image.Image, description: bytes | ColourTags | None) -> Array:
    """The RGB pixels of an image whose colours an ICC profile describes, or tags, or nothing."""
    image = _opaque(image)
    if isinstance(description, bytes):
        with suppress(ImageCms.PyCMSError):  # viewers too ignore a profile that is broken or does not fit
            image = ImageCms.profileToProfile(image, io.BytesIO(description), _SRGB, outputMode="RGB") or image
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return description.shown(pixels) if isinstance(description, ColourTags) and not description.ordinary else pixels


def _opaque(image: Image.Image) -> Image.Image:
    """Lay transparent art on white, or on black if it would vanish on white."""
    if image.mode != "RGBA":
        return image
    on_white = _laid_on("white", image)
    contrast = 255 - np.asarray(on_white.convert("L")).min()
    if contrast >= _FAINT:
        return on_white
    on_black = _laid_on("black", image)
    return on_black if np.asarray(on_black.convert("L")).max() >= contrast else on_white


def _laid_on(colour: str, art: Image.Image) -> Image.Image:
    ground = Image.new("RGB", art.size, colour)
    ground.paste(art, mask=art)
    return ground
