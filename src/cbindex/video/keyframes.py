"""Choosing the keyframes of a shot from its (n, bins) histograms, and scoring a choice.

The default choice, which needs no finished shot, is in `coverage`.
"""

from collections.abc import Callable

import numpy as np

from cbindex.arrays import Array
from cbindex.video.clustering import medoids, spectral_labels
from cbindex.video.similarity import intersections
from cbindex.video.track import evenly_spaced

MOST_FRAMES = 200  # clustering is cubic in them


def middle(histograms: Array) -> Array:
    return np.array([len(histograms) // 2])


def sequential(histograms: Array, difference: float = 0.09) -> Array:
    """The middle frame, then each frame that is unlike all chosen so far (Rasheed and Shah 2005)."""
    chosen = [len(histograms) // 2]
    unlike = np.ones(len(histograms), bool)
    while (unlike := unlike & (1 - intersections(histograms, histograms[chosen[-1:]])[:, 0] > difference)).any():
        chosen.append(int(unlike.argmax()))
        unlike[chosen[-1]] = False
    return np.sort(chosen)


def spectral(histograms: Array, most: int = 5) -> Array:
    """The medoids of the frames' spectral clusters (Chasanis, Likas and Galatsanos 2009)."""
    from scipy.spatial.distance import cdist

    sampled = evenly_spaced(len(histograms), MOST_FRAMES)
    affinity = 1 - cdist(histograms[sampled], histograms[sampled]) / np.sqrt(2)
    return np.sort(sampled[medoids(affinity, spectral_labels(affinity, most))])


METHODS: dict[str, Callable[[Array], Array]] = {"spectral": spectral, "sequential": sequential, "middle": middle}


def fidelity(histograms: Array, keyframes: Array, *, worst: bool = False) -> float:
    """How like its nearest keyframe a frame is, on average or at `worst` (Chang, Sull and Lee 1999)."""
    nearest = intersections(histograms, histograms[keyframes]).max(axis=1)
    return float(nearest.min() if worst else nearest.mean())


def reconstruction_degree(histograms: Array, keyframes: Array) -> float:
    """The mean of log(1 / error) when each frame is interpolated between keyframes (Liu et al. 2004).

    Like fidelity it rises with the number of keyframes, so compare choices of equal size.
    """
    keyframes = np.unique(keyframes)
    share, before = np.modf(np.interp(np.arange(len(histograms)), keyframes, np.arange(len(keyframes))))
    earlier, later = (histograms[keyframes.take(before.astype(int) + step, mode="clip")] for step in (0, 1))
    rebuilt = earlier + share[:, None] * (later - earlier)
    return float(-np.log(np.maximum(np.abs(histograms - rebuilt).sum(axis=1) / 2, 1e-6)).mean())
