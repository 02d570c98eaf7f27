"""Scenes by the Bayesian information criterion (Chen and Gopalakrishnan 1998), on sound, picture or both."""

import cv2
import numpy as np

from cbindex.arrays import Array
from cbindex.video.scenes.sequences import peaks
from cbindex.video.scenes.storyboard import Storyboard

_SAMPLES = 25  # of a shot's pictures, at most


def sound_changes(board: Storyboard, *, window: int = 3, penalty: float = 3.0) -> Array:
    """Cut where the MFCCs of `window` shots before and after are better told by two Gaussians than by one."""
    return peaks(_sound_gains(board, window, penalty), 0) + 1


def picture_changes(board: Storyboard, *, window: int = 3, penalty: float = 2.0, components: int = 10) -> Array:
    """The same, on the principal components of RGB histograms."""
    return peaks(_picture_gains(board, window, penalty, components), 0) + 1


def joint_changes(
    board: Storyboard,
    *,
    window: int = 3,
    sound_penalty: float = 3.0,
    picture_penalty: float = 2.0,
    components: int = 10,
) -> Array:
    """The sum of both gains. Without sound, the picture decides alone."""
    gains = _sound_gains(board, window, sound_penalty) + _picture_gains(board, window, picture_penalty, components)
    return peaks(gains, 0) + 1


def bic_gain(before: Array, after: Array, penalty: float) -> float:
    """ΔBIC for two (n, p) runs of vectors: positive if they differ. Short runs get diagonal covariances."""
    if min(len(before), len(after)) < 2:
        return 0.0
    both = np.concatenate([before, after]).astype(float)
    width = both.shape[1]
    full = min(len(before), len(after)) > 3 * width
    ridge = 1e-6 * both.var(axis=0).mean() + 1e-12

    def cost(rows: Array) -> float:
        covariance = np.atleast_2d(np.cov(rows.T, bias=True)) if full else np.diag(rows.var(axis=0))
        return len(rows) * float(np.linalg.slogdet(covariance + ridge * np.eye(width))[1])

    parameters = width + (width * (width + 1) / 2 if full else width)
    return float(cost(both) - cost(before) - cost(after) - penalty * parameters * np.log(len(both))) / 2


def _gains(rows: Array, limits: Array, window: int, penalty: float) -> Array:
    """The gain at each boundary, where shot i owns the rows from limits[i] to limits[i + 1]."""
    padded = np.pad(limits, window - 1, mode="edge")
    runs = zip(padded, limits[1:-1], padded[2 * window :], strict=False)
    return np.array([bic_gain(rows[first:middle], rows[middle:stop], penalty) for first, middle, stop in runs])


def _sound_gains(board: Storyboard, window: int, penalty: float) -> Array:
    if not len(board.sound) or not np.ptp(board.sound, axis=0).any():
        return np.zeros(len(board) - 1)
    return _gains(board.sound, np.searchsorted(board.sound_times, board.limits), window, penalty)


def _picture_gains(board: Storyboard, window: int, penalty: float, components: int) -> Array:
    shots = [[_rgb_histogram(picture) for picture in board.pictures(shot, _SAMPLES)] for shot in range(len(board))]
    rows: Array = np.concatenate(shots)
    rows -= rows.mean(axis=0)
    axes = np.linalg.eigh(rows.T @ rows)[1][:, -components:]
    return _gains(rows @ axes, np.cumsum([0, *map(len, shots)]), window, penalty)


def _rgb_histogram(picture: Array) -> Array:
    return np.concatenate([cv2.calcHist([picture], [channel], None, [64], [0, 256]).ravel() for channel in range(3)])
