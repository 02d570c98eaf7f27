"""Giving one picture the overall tone and colour of another: a mix of its channels, then a curve for each.

That covers exposure, contrast, white balance, grey, sepia and negatives. It is learnt only from places where both
pictures show the same detail, so it cannot explain away a stamp or a watermark that only one of them has.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbindex.arrays import Array
from cbindex.features.comparison.overlay import luma

_KNOTS = 12  # of a curve; more follow an odd curve better, and noise too
_STIFFNESS = 0.002  # of a curve, for each sample; it decides the levels of which there are few samples
_CAUTION = 2.0  # squared levels; channels that vary less than this against each other are not mixed
_TINT = 3.0  # levels by which colours may differ and agree; higher takes more mild recolouring for a change
_TYPICAL_ERROR = 6.0  # levels; samples count less as they stray further

_LEVELS = np.arange(256)
_HATS = np.maximum(0, 1 - np.abs(_LEVELS[:, None] * (_KNOTS - 1) / 255 - np.arange(_KNOTS)))
_BENDS = np.diff(np.eye(_KNOTS), 2, axis=0)


class ToneMap(NamedTuple):
    mix: Array  # (3, 4), with the offset last
    curves: Array  # (256, 1, 3) uint8

    def __call__(self, pixels: Array) -> Array:
        return cv2.LUT(cv2.transform(pixels, self.mix), self.curves)


def equally_toned(a: Array, b: Array, places: tuple[Array, Array]) -> tuple[Array, Array]:
    """Both RGB pictures, one of them retoned: the one that explains the other better at these rows and columns.

    So colour becomes grey, and highlights are clipped, but never the reverse. Where most colours agree as they are,
    only lightness is mapped, or one word that turned from red to green would pass for a change of colour balance.
    """
    ours, theirs = _without_outliers(a[places], b[places])
    recoloured = (
        _is_grey(a) or _is_grey(b) or np.percentile(np.abs(_tints(ours) - _tints(theirs)).max(axis=1), 85) > _TINT
    )
    forward, forward_error = _fitted(ours, theirs, recoloured)
    backward, backward_error = _fitted(theirs, ours, recoloured)
    return (forward(a), b) if forward_error <= backward_error else (a, backward(b))


def _tints(samples: Array) -> Array:
    return np.asarray(samples - samples.mean(axis=-1, keepdims=True, dtype=np.float32))


def _is_grey(pixels: Array) -> bool:
    return bool(np.abs(_tints(pixels[::5, ::5])).max() <= _TINT)


def _without_outliers(a: Array, b: Array) -> tuple[Array, Array]:
    """(n, 3) samples, less those far from one curve of lightness. They lie on something added, such as a caption."""
    ours, theirs = (luma(each[None])[0] for each in (a, b))
    errors = cv2.absdiff(_curve(ours, theirs)[ours], theirs).ravel()
    kept = errors <= 4 * (np.median(errors) + _TYPICAL_ERROR)
    return a[kept], b[kept]


def _fitted(source: Array, target: Array, recoloured: bool) -> tuple[ToneMap, float]:
    """The map between (n, 3) uint8 samples, and its error as a share of the target's spread."""
    if recoloured:
        mix = _mix(source.astype(np.float64), target.astype(np.float64))
        mixed = cv2.transform(source[None], mix)[0]
        curves = [_curve(mixed[:, channel], target[:, channel]) for channel in range(3)]
    else:
        mix = np.eye(3, 4)
        curves = [_curve(source.ravel(), target.ravel())] * 3
    tone = ToneMap(mix, np.stack(curves, axis=1)[:, None])
    error = np.sqrt(np.square(tone(source[None])[0] - target.astype(np.float32)).mean())
    return tone, float(error / (target.std(axis=0).mean() + 1))


def _mix(source: Array, target: Array) -> Array:
    """For each channel, the weights that predict it best, scaled so that no colour falls outside 0..255."""
    source = source - source.mean(axis=0)
    covariance = source.T @ source / len(source)
    joint = source.T @ target / len(source)
    gain = np.trace(joint) / (np.trace(covariance) + 1)
    weights = np.linalg.solve(covariance + _CAUTION * np.eye(3), joint + _CAUTION * gain * np.eye(3)).T
    weights /= np.abs(weights).sum(axis=1, keepdims=True) + 1e-9
    return np.column_stack([weights, -255 * weights.clip(max=0).sum(axis=1)])


def _curve(levels: Array, target: Array) -> Array:
    """(256,) uint8: a stiff polyline, by reweighted least squares."""
    stiffness = _STIFFNESS * len(levels) * _BENDS.T @ _BENDS + 1e-6 * np.eye(_KNOTS)
    weights = np.ones(len(levels))
    for _ in range(3):
        counts = np.bincount(levels, weights, 256)
        sums = np.bincount(levels, weights * target, 256)
        curve = _HATS @ np.linalg.solve(_HATS.T * counts @ _HATS + stiffness, _HATS.T @ sums)
        weights = 1 / (1 + np.square((curve.clip(0, 255)[levels] - target) / _TYPICAL_ERROR))
    return np.asarray(np.rint(curve).clip(0, 255), np.uint8)
