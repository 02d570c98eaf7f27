"""The post-process that undoes over-segmentation, for any scene method."""

from itertools import pairwise

import numpy as np

from cbindex.arrays import Array
from cbindex.video.scenes.graphs import complete_link
from cbindex.video.scenes.storyboard import Storyboard

_NEAREST_SHOTS = 60  # of a scene, counted from the boundary in question


def merged(board: Storyboard, starts: Array, *, shortest: float = 5.0, distance: float = 0.2) -> Array:
    """Give each scene under `shortest` seconds to its more alike neighbour, then join neighbours that share a cluster
    of shots (Yeung, Yeo and Liu 1998)."""
    limits = [0, *starts.tolist(), len(board)]
    scene = 0
    while scene < len(limits) - 1 and len(limits) > 2:
        if board.limits[limits[scene + 1]] - board.limits[limits[scene]] >= shortest:
            scene += 1
            continue
        ends = [end for end in (scene, scene + 1) if 0 < end < len(limits) - 1]
        del limits[max(ends, key=lambda end: board.similarity(*_sides(*limits[end - 1 : end + 2])).max())]
    kept = [0]
    for start, stop in pairwise(limits[1:]):
        before, after = _sides(kept[-1], start, stop)
        earlier, later, similarity = board.near_pairs(np.inf, slice(before.start, after.stop))
        labels = complete_link(
            after.stop - before.start, earlier - before.start, later - before.start, similarity, 1 - distance
        )
        if not np.isin(labels[: start - before.start], labels[start - before.start :]).any():
            kept.append(start)
    return np.array(kept[1:], int)


def _sides(first: int, boundary: int, stop: int) -> tuple[slice, slice]:
    return slice(max(first, boundary - _NEAREST_SHOTS), boundary), slice(boundary, min(stop, boundary + _NEAREST_SHOTS))
