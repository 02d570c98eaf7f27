"""Colour signatures. Each takes a (height, width, 3) RGB uint8 array and gives a float32 vector."""

import cv2
import numpy as np

from cbindex.arrays import Array
from cbindex.features.pixels import lab, resized, sampled

_PALETTE = 64  # four levels of each of red, green and blue
_HSV_SPANS = 360, 1, 255
_NUDGE = 1e-4  # of a bin: a colour on its edge belongs above it, whichever way float32 rounded
_LAYOUT_SIDE = 128  # signatures that measure in pixels see every picture at this size


def hsv_histogram(image: Array, *, hues: int = 18, saturations: int = 3, values: int = 3) -> Array:
    """The joint HSV histogram (Swain & Ballard 1991), summing to 1: 162 bins by default, hue varying slowest."""
    return _shares(_hsv(image), {0: hues, 1: saturations, 2: values})


def hsv_marginals(image: Array, *, hues: int = 18, saturations: int = 3, values: int = 3) -> Array:
    """The histograms of H, S and V side by side (Wu et al. 2007), each summing to 1: 24 bins by default."""
    return np.concatenate(_marginals(image, hues, saturations, values))


def cumulative_histogram(image: Array, *, hues: int = 36, saturations: int = 16, values: int = 16) -> Array:
    """Running sums of the H, S and V histograms (Stricker & Orengo 1995), which forgive a shift of one bin."""
    return np.concatenate([shares.cumsum() for shares in _marginals(image, hues, saturations, values)])


def local_cumulative_histogram(image: Array, *, bins_per_half_sector: int = 6) -> Array:
    """Running sums of hue that restart every 60° (Ye 2006): 72 bins by default.

    The result is the mean over two sets of sectors, 30° apart, so that no hue sits only at a border.
    """
    half = bins_per_half_sector
    shares = _marginals(image, 12 * half)[0]
    aligned = shares.reshape(6, -1).cumsum(axis=1).ravel()
    shifted = np.roll(np.roll(shares, -half).reshape(6, -1).cumsum(axis=1).ravel(), half)
    return np.asarray((aligned + shifted) / 2)


def colour_moments(image: Array) -> Array:
    """Mean, deviation and cube root of the third moment of L, a and b (Stricker & Orengo 1995): (9,)."""
    channels = np.ascontiguousarray(lab(sampled(image)).reshape(-1, 3).T, dtype=np.float64)
    mean = channels.mean(axis=1)
    centred = channels - mean[:, None]
    squares = centred * centred
    moments = mean, np.sqrt(squares.mean(axis=1)), np.cbrt((squares * centred).mean(axis=1))
    return np.concatenate(moments, dtype=np.float32)


def coherence_vector(image: Array, *, least_share: float = 0.01) -> Array:
    """Shares of 64 colours among coherent pixels, then among the rest (Pass, Zabih & Miller 1996): (128,).

    A pixel is coherent if its 8-connected patch of one colour covers `least_share` of the picture.
    """
    colours = _palette_indices(cv2.blur(resized(image, _LAYOUT_SIDE, _LAYOUT_SIDE), (3, 3)))
    counts = np.bincount(colours.ravel(), minlength=_PALETTE)
    least_area = least_share * colours.size
    coherent = np.zeros(_PALETTE)
    for colour in np.flatnonzero(counts >= least_area):
        areas = np.bincount(cv2.connectedComponents((colours == colour).view(np.uint8))[1].ravel())[1:]
        coherent[colour] = areas[areas >= least_area].sum()
    return np.concatenate([coherent, counts - coherent], dtype=np.float32) / colours.size


def correlogram(image: Array, *, distances: tuple[int, ...] = (1, 3, 5, 7)) -> Array:
    """The autocorrelogram (Huang et al. 1997): (64 * len(distances),), distance varying slowest.

    Each value is the chance that a pixel at that chessboard distance from one of a colour has the same colour.
    """
    colours = _palette_indices(resized(image, _LAYOUT_SIDE, _LAYOUT_SIDE))
    chances = []
    for distance in distances:
        padded = np.pad(colours, distance, constant_values=_PALETTE)
        neighbours = np.lib.stride_tricks.sliding_window_view(padded, colours.shape)
        steps = np.abs(np.arange(-distance, distance + 1))
        ring = neighbours[np.maximum.outer(steps, steps) == distance]
        same, inside = (
            np.bincount(colours.ravel(), pairs.sum(axis=0, dtype=np.uint16).ravel(), _PALETTE)
            for pairs in (ring == colours, ring != _PALETTE)
        )
        chances.append(same / np.maximum(inside, 1))
    return np.concatenate(chances, dtype=np.float32)


def _hsv(image: Array) -> Array:
    """The sampled pixels, in float32. Greys have hue 0."""
    pixels = sampled(image).astype(np.float32)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV, pixels)


def _marginals(image: Array, *counts: int) -> list[Array]:
    hsv = _hsv(image)
    return [_shares(hsv, {channel: count}) for channel, count in enumerate(counts)]


def _shares(hsv: Array, bins: dict[int, int]) -> Array:
    """The flat joint histogram of some channels, each with its number of bins."""
    ends = [(end - _NUDGE) * _HSV_SPANS[channel] / count for channel, count in bins.items() for end in (0, count + 1)]
    shape = [count + 1 for count in bins.values()]  # a channel's greatest value falls in a further bin
    counts = cv2.calcHist([hsv], list(bins), None, shape, ends).reshape(shape)
    for axis, count in enumerate(bins.values()):
        counts = np.add.reduceat(counts, np.arange(count), axis)
    return np.asarray(counts.ravel() / counts.sum())


def _palette_indices(image: Array) -> Array:
    levels = image >> 6
    return np.asarray(levels[..., 0] * 16 + levels[..., 1] * 4 + levels[..., 2])
