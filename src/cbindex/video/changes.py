"""Measures of change between thumbnails, which are (36, 64, 3) RGB uint8."""

import cv2
import numpy as np

from cbindex.arrays import Array

THUMBNAIL = (64, 36)  # width, height

_BINS = 16
_EDGE_SHARE = 0.12  # of the pixels; a quota keeps edges in dark frames and through changes of light
_FAINTEST_EDGE = 12  # gradient strength; lower sees more in dim frames, and takes noise for edges
_SAME_LEVEL = 8  # grey levels by which an unchanged pixel may differ; higher ignores noise, and faint change too
_LEAST_CHANGED = 0.3  # of the area; then the rest is taken for banners and bars, which outlast cuts


def quadrant_histograms(thumbnails: Array) -> Array:
    """(n, 192): a histogram per colour channel and quadrant, scaled so that an L1 distance lies in [0, 1]."""
    sampled = thumbnails[:, ::2, ::2]
    rows, columns, channels = np.indices(sampled.shape[1:])
    quadrant = 2 * (2 * rows // sampled.shape[1]) + 2 * columns // sampled.shape[2]
    width = 12 * _BINS
    slots = (sampled >> 4) + ((3 * quadrant + channels) * _BINS).astype(np.uint8)
    counts = np.stack([np.bincount(frame.ravel(), minlength=width) for frame in slots]).reshape(-1, 12, _BINS)
    # Blurring the bins keeps a flat area that drifts over a bin's edge from counting as a whole new colour.
    blur = 0.5 * np.eye(_BINS) + 0.25 * (np.eye(_BINS, k=1) + np.eye(_BINS, k=-1))
    blur[[0, -1], [0, -1]] = 0.75
    return (counts.reshape(-1, _BINS) @ blur).reshape(-1, width).astype(np.float32) / np.float32(2 * sampled[0].size)


def histogram_difference(first: Array, second: Array) -> Array:
    """Between rows of `quadrant_histograms` (Zhang, Kankanhalli and Smoliar 1993)."""
    return np.asarray(np.abs(first - second).sum(axis=-1))


def pixel_difference(first: Array, second: Array) -> Array:
    """(n,) mean absolute difference in grey levels between two stacks of thumbnails."""
    if not len(first):
        return np.zeros(0)
    apart = cv2.absdiff(first.reshape(len(first), -1), second.reshape(len(first), -1))
    return np.asarray(cv2.reduce(apart, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0] / apart.shape[1])


def correlation(first: Array, second: Array) -> float:
    """Of the brightness in the middles of two thumbnails, clear of bars and banners. A change of light keeps it."""
    old, new = (cv2.cvtColor(thumbnail[6:-8, 9:-9], cv2.COLOR_RGB2GRAY).ravel() for thumbnail in (first, second))
    return float(np.mean((old - old.mean()) * (new - new.mean())) / (old.std() * new.std() + 1))


def edge_change_ratio(first: Array, second: Array) -> float:
    """The larger of the shares of edges that appear and that vanish, in [0, 1] (Zabih, Miller and Mai 1995).

    The frames are aligned for camera motion. An edge survives if one of like direction lies within a pixel of it:
    at this size, some edge of any direction nearly always does.
    """
    old, new = (cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY) for thumbnail in (first, second))
    window = cv2.createHanningWindow(old.shape[::-1], cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(old.astype(np.float32), new.astype(np.float32), window)
    changed = cv2.dilate(cv2.absdiff(old, new), np.ones((2, 2), np.uint8)) > _SAME_LEVEL
    if changed.mean() < _LEAST_CHANGED:
        changed[:] = True
    old_edges = _edges(old, changed)
    new_edges = _edges(new, changed)
    height, width = old.shape
    least = 1.0
    for x, y in {(0, 0), (round(shift[0]), round(shift[1]))}:
        if abs(x) < width / 3 and abs(y) < height / 3:
            before = old_edges[max(0, -y) : height - max(0, y), max(0, -x) : width - max(0, x)]
            after = new_edges[max(0, y) : height - max(0, -y), max(0, x) : width - max(0, -x)]
            least = min(least, max(_unmatched(before, after), _unmatched(after, before)))
    return least


def detail_kept(thumbnails: Array) -> float:
    """The gradient energy of the second of three thumbnails over the mean of the others, without that of captions."""
    green = thumbnails[..., 1].astype(np.float32)
    slopes = np.hstack([np.diff(green, axis=axis).reshape(3, -1) for axis in (1, 2)])
    lasting = np.maximum(slopes.min(axis=0), 0) + np.minimum(slopes.max(axis=0), 0)
    first, middle, last = np.square(slopes - lasting).mean(axis=1)
    return float(2 * middle / (first + last + 1e-6))


def front_straightness(thumbnails: Array) -> float:
    """The share of pixels whose largest step in time lies on one straight, moving front, as in a wipe."""
    steps = np.abs(np.diff(thumbnails.astype(np.int16), axis=0)).sum(axis=-1)
    moments = steps.argmax(axis=0).ravel()
    places = np.c_[np.indices(steps.shape[1:]).reshape(2, -1).T, np.ones(len(moments))]
    tolerance = 1 + len(steps) / 30
    on_front = np.ones(len(moments), bool)
    for slack in (6, 3, 1.5, 1):
        front = places @ np.linalg.lstsq(places[on_front], moments[on_front])[0]
        on_front = np.abs(front - moments) <= slack * tolerance
    return float(on_front.mean()) if np.ptp(front) > 3 * tolerance else 0.0


def _edges(grey: Array, where: Array) -> Array:
    """Canny edges, each as one of eight bits that tells its direction."""
    across, down = (gradient * where for gradient in cv2.spatialGradient(grey))
    strength = np.abs(across) + np.abs(down)
    rank = int(strength.size * (1 - 2 * _EDGE_SHARE))
    threshold = max(_FAINTEST_EDGE, float(np.partition(strength.ravel(), rank)[rank]))
    direction = np.round(np.arctan2(down, across) * (4 / np.pi)).astype(np.int8) & 7
    return np.asarray(np.bitwise_and(cv2.Canny(across, down, threshold, threshold), 1 << direction.view(np.uint8)))


def _unmatched(edges: Array, others: Array) -> float:
    near = others.copy()
    near[1:] |= others[:-1]
    near[:-1] |= others[1:]
    tall = near.copy()
    near[:, 1:] |= tall[:, :-1]
    near[:, :-1] |= tall[:, 1:]
    count = np.count_nonzero(edges)
    return 1 - np.count_nonzero(edges & near) / count if count else 0.0
