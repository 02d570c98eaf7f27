"""Ways to split one node. `boxes` are (members, 2, dim), lows then highs, or (members, 1, dim) for points.

A split is a mask of the members that move to the new node.
"""

import math

import numpy as np

from cbindex.arrays import Array

# The least share of the entries on each side of a split: less allows tighter boxes, but leaves emptier pages.
_LEAST_FILL = 0.4
_LEAST_HISTORY_FILL = 0.35
_CANDIDATE_AXES = 4  # the widest; a cut across a narrow axis hardly ever has the least margin


def rstar_split(boxes: Array) -> Array:
    """The R* split (Beckmann et al. 1990): the axis whose cuts have the least margins, then the cut of least overlap.

    Ties, as between all cuts of points, go to the least margin.
    """
    count = len(boxes)
    lows = boxes[:, 0]
    highs = boxes[:, -1]
    least = min(math.ceil(_LEAST_FILL * count), count // 2)
    axes = np.argsort(lows.min(axis=0) - highs.max(axis=0), kind="stable")[:_CANDIDATE_AXES]
    orders = np.argsort(lows[:, axes] + highs[:, axes], axis=0, kind="stable")
    corners = np.concatenate([-lows, highs], axis=1)[orders]  # negated lows let one maximum bound both sides
    heads, tails = (_growing(side, least) for side in (corners, corners[::-1]))
    margins = (heads + tails[::-1]).sum(axis=2)
    axis = margins.sum(axis=0).argmin()
    cut = np.lexsort([margins[:, axis], _overlaps(heads[:, axis], tails[::-1, axis])])[0]
    moving = np.zeros(count, bool)
    moving[orders[least + cut :, axis]] = True
    return moving


def history_split(births: Array) -> Array | None:
    """Repeat the oldest split among the members, which none of them straddled; None if it is too lopsided."""
    cut = int(births[1:].argmin()) + 1
    return np.arange(len(births)) >= cut if min(cut, len(births) - cut) >= _LEAST_HISTORY_FILL * len(births) else None


def overlap(boxes: Array, moving: Array) -> float:
    """The volume that the two halves share, over that of their union."""
    corners = np.concatenate([-boxes[:, 0], boxes[:, -1]], axis=1)
    return float(_overlaps(corners[moving].max(axis=0), corners[~moving].max(axis=0)))


def _growing(corners: Array, least: int) -> Array:
    """The bounds of the first `least` members, of one more, and so on while `least` are left."""
    bounds = corners[least - 1 : len(corners) - least].copy()
    bounds[0] = corners[:least].max(axis=0)
    return np.maximum.accumulate(bounds)


def _overlaps(first: Array, second: Array) -> Array:
    """Volumes are shares of the box round both, so that they stay in range and a flat axis does not count."""
    corners = np.array([first, second, np.minimum(first, second), np.maximum(first, second)], np.float64)
    dim = first.shape[-1] // 2
    sides = np.maximum(corners[..., :dim] + corners[..., dim:], 0) + 1e-300
    one, other, shared = (sides[:3] / sides[3]).prod(axis=-1)
    return shared / (one + other - shared + 1e-300)  # type: ignore[no-any-return]
