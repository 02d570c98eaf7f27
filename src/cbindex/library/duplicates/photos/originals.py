"""Comparing two pages in the files themselves, since a thumbnail tells neither exposures nor forms apart."""

import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cbindex.arrays import Array
from cbindex.features.comparison.changes import changes
from cbindex.features.comparison.overlay import coverage, covered, luma, overhang, overlay, scaling, size_of, zoom_of
from cbindex.features.comparison.sharpness import is_enlarged
from cbindex.features.geometry import project
from cbindex.library.duplicates.pairs import Difference, Relation, Verdict
from cbindex.library.duplicates.photos.proposals import Placement
from cbindex.media.images import Box, read_image

_PIXELS = 3_000_000  # the most that are compared: A4 at 175 dpi. More show smaller changes, and take longer
_MOST_READ = 16 * _PIXELS  # of a page of which only a small part is compared
_LONGEST = 28_000  # pixels; OpenCV warps no more than 32,767
_NEARLY = 1.1  # scales within this factor need no shrinking of their own
_EDGE = 0.6  # pixels by which frames may differ and be the same; more would take in a camera that has shifted
_RINGING = 8  # pixels of a margin that JPEG disturbs beside the picture
_PLAIN = 12  # levels within which a margin is of one colour
_CACHED = 8  # decoded pages


class OriginalPage(NamedTuple):
    path: Path
    number: int  # from 0
    size: tuple[int, int]


class Originals:
    """Reads pages, and keeps the last few: the versions of one photo are compared in turn."""

    def __init__(self) -> None:
        self._read = lru_cache(_CACHED)(_read)

    def compare(self, a: OriginalPage, b: OriginalPage, placement: Placement) -> Verdict | None:
        """None if they are different pictures, however alike. Raises `MediaError` if one cannot be read."""
        if zoom_of(placement.between(a.size, b.size)) >= 1:
            return self._compare(a, b, placement)
        verdict = self._compare(b, a, placement.inverse())
        return verdict and verdict.swapped()

    def _compare(self, coarse: OriginalPage, fine: OriginalPage, placement: Placement) -> Verdict | None:
        zoom = zoom_of(placement.between(coarse.size, fine.size))
        area = math.prod(coarse.size)
        shared = max(1.0, area * coverage(placement.transform, (1, 1), (1, 1)))
        scale = min(1.0, _PIXELS / shared, _MOST_READ / area, (_LONGEST / max(coarse.size)) ** 2) ** 0.5
        base = self._at(coarse, scale)
        other = self._at(fine, scale / zoom if zoom > _NEARLY or scale < 1 else 1.0)
        laid = overlay(base, other, placement.between(size_of(base), size_of(other)), negative=placement.negative)
        if laid is None or (boxes := changes(laid, negative=placement.negative)) is None:
            return None
        exact = Placement(scaling(size_of(other), (1, 1)) @ laid.transform @ scaling((1, 1), size_of(base)))
        differences = [_difference(box, size_of(base), exact, coarse, fine) for box in boxes]
        relation, coverages, framed = _extent(base, other, laid.transform)
        if differences and relation != "shared region":
            relation = "altered"
        enlarged = zoom > _NEARLY and scale == 1 and is_enlarged(self._at(fine, 2 / zoom), min(zoom, 2))
        return Verdict(relation, *coverages, differences=differences, zoom=zoom, enlarged=enlarged, framed=framed)

    def _at(self, page: OriginalPage, scale: float) -> Array:
        return self._read(page, max(1, round(max(page.size) * min(scale, 1))))


def _read(page: OriginalPage, side: int) -> Array:
    """A long strip too is made to fit `side`."""
    pixels = read_image(page.path, side, page=page.number).pixels
    scale = side / max(size_of(pixels))
    return pixels if scale >= 1 else cv2.resize(pixels, _scaled(size_of(pixels), scale), interpolation=cv2.INTER_AREA)


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _extent(base: Array, other: Array, transform: Array) -> tuple[Relation, tuple[float, float], bool]:
    """What their frames alone make of two pictures; their coverages; and whether one only adds a plain margin."""
    sides = (base, other, transform), (other, base, np.linalg.inv(transform))
    whole = [overhang(onto, size_of(ours), size_of(theirs)) < _EDGE for ours, theirs, onto in sides]
    plain = [is_whole or _adds_plain_margin(*side) for is_whole, side in zip(whole, sides, strict=True)]
    inside = whole if any(whole) else plain  # a picture that was turned has plain corners outside its source
    first, second = (
        1.0 if is_inside else min(0.999, round(coverage(onto, size_of(ours), size_of(theirs)), 3))
        for is_inside, (ours, theirs, onto) in zip(inside, sides, strict=True)
    )
    relation: Relation = "same content" if all(inside) else "contained" if any(inside) else "shared region"
    return relation, (first, second), relation == "contained" and all(plain)


def _adds_plain_margin(ours: Array, theirs: Array, transform: Array) -> bool:
    outside = ~covered(transform, size_of(ours), size_of(theirs))
    margin = cv2.erode(outside, np.ones((2 * _RINGING + 1,) * 2))
    darkest, lightest, *_ = cv2.minMaxLoc(cv2.GaussianBlur(luma(ours), (3, 3), 0), margin)
    return bool(margin.any() and lightest - darkest <= _PLAIN)


def _difference(box: Box, size: tuple[int, int], placement: Placement, a: OriginalPage, b: OriginalPage) -> Difference:
    """`box` is in page `a` as it was compared, at `size`."""
    left, top, right, bottom = np.divide(box, size * 2)
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])

    def region(points: Array, page: OriginalPage) -> Box:
        scaled = points.clip(0, 1) * page.size
        return (*map(math.floor, scaled.min(axis=0)), *map(math.ceil, scaled.max(axis=0)))

    return Difference("picture", a_region=region(corners, a), b_region=region(project(placement.transform, corners), b))
