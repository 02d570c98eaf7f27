"""A few pictures that stand for a shot, chosen by how its camera moves (Ngo, Pong and Zhang 2002)."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal, TypeAlias

import cv2
import numpy as np

from cbindex.arrays import Array

Motion: TypeAlias = Literal["static", "pan", "zoom", "several", "indeterminate"]

_STILL = 0.004  # of the picture's side, between neighbouring samples
_VOTERS = 5  # samples that vote on each one's motion


@dataclass(frozen=True)
class SubShot:
    """Samples `first` to `last` inclusive, with one kind of motion. A tilt counts as a pan."""

    first: int
    last: int
    motion: Motion
    pictures: list[Array]


def sub_shots(pictures: Array) -> list[SubShot]:
    """Split a shot's (n, height, width, 3) small RGB pictures where the camera's motion changes."""
    if len(pictures) < 2:
        return [SubShot(0, 0, "static", [pictures[0]])]
    greys = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures]
    motions, shifts = zip(*(_camera_motion(*pair) for pair in pairwise(greys)), strict=True)
    votes = [motions[max(0, step - _VOTERS // 2) : step + _VOTERS // 2 + 1] for step in range(len(motions))]
    found = []
    first = 0
    for motion, run in groupby(max(vote, key=vote.count) for vote in votes):
        last = first + len(list(run))
        shown = _representatives(motion, pictures[first : last + 1], np.array(shifts[first:last]))
        found.append(SubShot(first, last, motion, shown))
        first = last
    return found


def _camera_motion(old: Array, new: Array) -> tuple[Motion, Array]:
    """The kind of motion, and the picture's (x, y) shift in pixels."""
    side = max(old.shape)
    corners = cv2.goodFeaturesToTrack(old, 60, 0.02, side / 16)
    if corners is None or len(corners) < 6:
        return "indeterminate", np.zeros(2)
    moved = cv2.calcOpticalFlowPyrLK(old, new, corners, corners.copy(), winSize=(9, 9), maxLevel=2)[0]
    transform, agree = cv2.estimateAffinePartial2D(corners, moved, ransacReprojThreshold=side / 100)
    if transform is None or agree.mean() < 0.3:
        return "indeterminate", np.zeros(2)
    centre = np.array(old.shape[::-1]) / 2
    shift = transform[:, :2] @ centre + transform[:, 2] - centre
    panned = np.hypot(*shift) / side
    zoomed = abs(np.hypot(*transform[:, 0]) - 1) / 2
    if agree.mean() < 0.7:
        return "several", shift
    return ("static" if max(panned, zoomed) < _STILL else "pan" if panned > zoomed else "zoom"), shift


def _representatives(motion: Motion, pictures: Array, shifts: Array) -> list[Array]:
    if motion == "pan":
        return [_panorama(pictures, shifts)]
    if motion == "zoom":
        return [pictures[0], pictures[-1]]
    if motion == "several":
        return [np.median(pictures, axis=0).astype(np.uint8)]  # the background, without what moves across it
    return [pictures[len(pictures) // 2]]


def _panorama(pictures: Array, shifts: Array) -> Array:
    """The pictures side by side along the pan's main axis, each adding only the strip that it brings into view."""
    travel = shifts.sum(axis=0)
    if abs(travel[1]) > abs(travel[0]):
        return np.ascontiguousarray(_panorama(pictures.swapaxes(1, 2), shifts[:, ::-1]).swapaxes(0, 1))
    lefts = np.round(np.r_[0, -shifts[:, 0].clip(-pictures.shape[2] + 1, pictures.shape[2] - 1).cumsum()]).astype(int)
    lefts -= lefts.min()
    height, width = pictures.shape[1:3]
    canvas = np.zeros((height, width + lefts.max(), 3), np.uint8)
    for left, picture in zip(lefts, pictures, strict=True):
        canvas[:, left : left + width] = picture
    return canvas
