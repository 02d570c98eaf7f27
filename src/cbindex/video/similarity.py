"""How alike two shots are. A shot is an (n, bins) array of its frames' histograms, each summing to 1."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.features.colour import hsv_histogram
from cbindex.video.subshots import sub_shots
from cbindex.video.track import evenly_spaced

_SAMPLES = 8  # frames that stand for a shot; the cost of comparing two grows at least with its square


def histograms(pictures: Iterable[Array]) -> Array:
    """(n, 162) HSV histograms of RGB pictures."""
    return np.stack([hsv_histogram(picture) for picture in pictures])


def intersections(first: Array, second: Array) -> Array:
    """(n, m) histogram intersections, in [0, 1]."""
    from scipy.spatial.distance import cdist

    return np.asarray(1 - cdist(first, second, "cityblock") / 2).clip(0, 1)


def optimal_matching(weights: Array) -> float:
    """The mean weight in the best one-to-one matching of an (n, m) table (Peng, Ngo and Xiao 2004)."""
    from scipy.optimize import linear_sum_assignment

    return float(weights[linear_sum_assignment(weights, maximize=True)].mean())


def warping_cost(costs: Array, *, band: int | None = None, inside: bool = False) -> float:
    """The cheapest path through an (n, m) table of finite costs by dynamic time warping (Sakoe and Chiba 1978).

    `band` keeps the path that near the diagonal. With `inside`, the rows may match any stretch of the columns.
    """
    rows, columns = costs.shape
    if band is not None and (inside or band < abs(rows - columns)):
        raise InputError(f"a band needs whole sequences and a width of at least {abs(rows - columns)}")
    reach = max(rows, columns) if band is None else band
    above = np.r_[0.0, np.full(columns, 0.0 if inside else np.inf)]
    for row in range(rows):
        first, stop = max(0, row - reach), min(columns, row + reach + 1)
        entered = costs[row, first:stop] + np.minimum(above[first:stop], above[first + 1 : stop + 1])
        # Steps along the row: total[j] = min(entered[j], total[j - 1] + cost[j]), as a running minimum.
        along = costs[row, first:stop].cumsum()
        above = np.full(columns + 1, np.inf)
        above[first + 1 : stop + 1] = along + np.minimum.accumulate(entered - along)
    return float(above.min() if inside else above[-1])


def matching_similarity(first: Array, second: Array) -> float:
    """In [0, 1]. The order of frames is ignored, and a shot that lies within the other scores 1."""
    return optimal_matching(intersections(first, second))


def warping_similarity(first: Array, second: Array) -> float:
    """In [0, 1]. The order of frames counts, their pace does not."""
    return 1 - warping_cost(1 - intersections(first, second)) / (len(first) + len(second))


def _sampled(pictures: Array) -> Array:
    return histograms(pictures[evenly_spaced(len(pictures), _SAMPLES)])


def _sub_shots(pictures: Array) -> Array:
    return histograms(picture for each in sub_shots(pictures) for picture in each.pictures)


class Method(NamedTuple):
    """`describe` takes a shot's (n, height, width, 3) pictures to the histograms that `compare` takes."""

    describe: Callable[[Array], Array]
    compare: Callable[[Array, Array], float]


METHODS = {
    "matching": Method(_sampled, matching_similarity),
    "sub-shots": Method(_sub_shots, matching_similarity),
    "warping": Method(_sampled, warping_similarity),
}
