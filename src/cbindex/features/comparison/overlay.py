"""Laying one picture on another, to a fraction of a pixel and at one sharpness."""

import math
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from cbindex.arrays import Array
from cbindex.features.comparison.sharpness import equally_sharp

Box: TypeAlias = tuple[int, int, int, int]  # left, top, right, bottom

_CORNERS = 150  # that are tracked; more fit the transform better, and take longer
_CORNER_SIDE = 320  # pixels of the small picture in which they are chosen
_LEAST_CORNERS = 6
_WINDOW = 17  # pixels around a corner that are tracked
_ON_THE_GRID = 0.15  # pixels; a smaller shift is put down to the error of tracking
_MARGIN = 4  # pixels along the edge of the common part, which resampling has mixed with what lies beyond


class Superposition(NamedTuple):
    """The box of `base` that the other picture covers, and that picture on it: both (height, width, 3) uint8."""

    base: Array
    other: Array
    common: Array  # (height, width) uint8: 255 where both have pixels
    origin: tuple[int, int]  # of the box in the base
    transform: Array  # (3, 3), affine: from the base to the other picture
    parallax: float  # pixels by which neighbouring details stray together from the transform


def scaling(size: tuple[int, ...], new_size: tuple[int, ...]) -> Array:
    """The (3, 3) transform from a picture of one (width, height) to the same at another."""
    return np.diag([*np.divide(new_size, size), 1])


def zoom_of(transform: Array) -> float:
    return float(abs(np.linalg.det(transform[:2, :2])) ** 0.5)


def size_of(pixels: Array) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def luma(pixels: Array) -> Array:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def warped(pixels: Array, transform: Array, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR) -> Array:
    """`transform` takes points of the result to `pixels`. Like all ours, it has (0, 0) at a corner of the picture."""
    centred = transform[:2].copy()
    centred[:, 2] += transform[:2, :2].sum(axis=1) / 2 - 0.5
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, centred, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def covered(transform: Array, size: tuple[int, int], other_size: tuple[int, int]) -> Array:
    """A uint8 mask of `size`: 255 where `transform` leads into the other picture."""
    corners = _frame(other_size, np.linalg.inv(transform))
    mask = np.zeros(size[::-1], np.uint8)
    return cv2.fillConvexPoly(mask, np.rint(16 * (corners - 0.5)).astype(np.int32), 255, shift=4)


def coverage(transform: Array, size: tuple[int, int], other_size: tuple[int, int]) -> float:
    """The share of a picture of `size` that `transform` leads into the other."""
    unit = 1000, 1000  # OpenCV's tolerances are meant for pixels
    theirs = _frame(other_size, scaling(size, unit) @ np.linalg.inv(transform))
    ours = _frame(unit, np.eye(3))
    return float(cv2.intersectConvexConvex(ours, cv2.convexHull(theirs))[0] / math.prod(unit))


def overhang(transform: Array, size: tuple[int, int], other_size: tuple[int, int]) -> float:
    """How far a picture of `size` reaches beyond the other's frame, in the pixels of the coarser of the two."""
    corners = _frame(size, transform)
    return float(np.maximum(-corners, corners - other_size).max() / max(1, zoom_of(transform)))


def _frame(size: tuple[int, int], transform: Array) -> Array:
    """(4, 2) float32: where a picture's corners go."""
    width, height = size
    corners = np.array([(0, 0, 1), (width, 0, 1), (width, height, 1), (0, height, 1)])
    return np.asarray(corners @ transform[:2].T, np.float32, order="C")


def overlay(base: Array, other: Array, rough: Array, *, negative: bool) -> Superposition | None:
    """`other` should be at about the scale of `base`, and the affine `rough` right to a few pixels.

    None if they have next to nothing in common.
    """
    left, top, width, height = cv2.boundingRect(covered(rough, size_of(base), size_of(other)))
    if min(width, height) <= 4 * _MARGIN:
        return None
    size = width, height
    into_base = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    base = base[top : top + height, left : left + width]
    transform = rough @ into_base
    ours = luma(base)
    corners = _corners(ours, covered(transform, size, size_of(other)))
    theirs = warped(luma(other), transform, size)
    correction, parallax, corners = _correction(ours, ~theirs if negative else theirs, corners)
    transform = transform @ correction
    common = covered(transform, size, size_of(other))
    common = cv2.erode(common, np.ones((2 * _MARGIN + 1,) * 2), borderType=cv2.BORDER_CONSTANT, borderValue=0)
    base, other = equally_sharp(base, _resampled(other, transform, size), corners)
    return Superposition(base, other, common, (left, top), transform @ np.linalg.inv(into_base), parallax)


def _corners(grey: Array, common: Array) -> Array:
    """(n, 2) float32 points with detail, spread over the common part."""
    step = -(-max(grey.shape) // _CORNER_SIDE)
    step = min(step, max(1, min(grey.shape) // 32))
    height, width = np.floor_divide(grey.shape, step)
    small = cv2.resize(grey[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA)
    inside = common[: height * step : step, : width * step : step]
    inside = cv2.erode(inside, np.ones((7, 7)), borderType=cv2.BORDER_CONSTANT, borderValue=0)
    found = cv2.goodFeaturesToTrack(small, _CORNERS, 0.002, (height * width / _CORNERS) ** 0.5 / 2, mask=inside)
    return np.empty((0, 2), np.float32) if found is None else (found.reshape(-1, 2) + 0.5) * step


def _correction(ours: Array, theirs: Array, corners: Array) -> tuple[Array, float, Array]:
    """The affine transform that most corners follow (Lucas and Kanade 1981); the parallax; and those corners."""
    if len(corners) < _LEAST_CORNERS:
        return np.eye(3), 0.0, corners
    found, tracked, errors = cv2.calcOpticalFlowPyrLK(
        _without_tone(ours), _without_tone(theirs), corners, corners.copy(), winSize=(_WINDOW, _WINDOW), maxLevel=1
    )
    errors = np.where(tracked == 1, errors, 1e9).ravel()
    kept = errors <= min(255, 2 * np.percentile(errors, 15) + 4)  # the rest lie on what was added, such as a caption
    starts, ends = (points[kept] + 0.5 for points in (corners, found))
    if len(starts) < _LEAST_CORNERS or (affine := cv2.estimateAffine2D(starts, ends, method=cv2.LMEDS)[0]) is None:
        return np.eye(3), 0.0, corners
    return (
        np.vstack([affine, (0, 0, 1)]),
        _parallax(starts, starts @ affine[:, :2].T + affine[:, 2] - ends),
        corners[kept],
    )


def _parallax(points: Array, strays: Array) -> float:
    """Compression moves each corner its own way. A camera that has moved shifts neighbours alike."""
    gaps = np.abs(points[:, None] - points).max(axis=2)
    nearest = np.where(gaps > _WINDOW, gaps, np.inf).argmin(axis=1)
    return float(max(0, np.median(np.vecdot(strays, strays[nearest]))) ** 0.5)


def _resampled(pixels: Array, transform: Array, size: tuple[int, int]) -> Array:
    """Most copies lie pixel on pixel, perhaps flipped or cropped. That needs no interpolation."""
    whole = np.rint(transform)
    if zoom_of(whole) == 1 and np.abs(_frame(size, whole) - _frame(size, transform)).max() < _ON_THE_GRID:
        return warped(pixels, whole, size, cv2.INTER_NEAREST)
    return warped(pixels, transform, size, cv2.INTER_CUBIC)


def _without_tone(grey: Array) -> Array:
    """Detail, in units of the local contrast."""
    smooth = cv2.GaussianBlur(grey, (5, 5), 0)
    ground = cv2.blur(smooth, (15, 15))
    contrast = cv2.add(cv2.blur(cv2.absdiff(smooth, ground), (15, 15)), 1)
    detail = cv2.subtract(smooth, ground, dtype=cv2.CV_16S)
    return cv2.convertScaleAbs(cv2.divide(detail, contrast, scale=30, dtype=cv2.CV_16S).clip(-128), beta=128)
