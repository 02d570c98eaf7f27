"""Scene methods that turn shots into labels or words and look for a change in their sequence."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbindex.arrays import Array
from cbindex.features.texture import gist
from cbindex.video.clustering import medoids, spectral_labels
from cbindex.video.scenes.storyboard import Storyboard


def sequence_alignment(board: Storyboard, *, window: int = 2, colour: float = 0.1, gap: float = 1.0) -> Array:
    """Cut where the pattern of shots before aligns worst with that after (Chasanis, Likas and Galatsanos 2009).

    A mismatch costs by unlike `colour`, and for the rest by how rarely one label follows the other.
    """
    if len(board) < 2 * window:
        return np.empty(0, int)
    similarity = board.similarity(slice(None), slice(None))
    labels = spectral_labels(similarity, max(2, len(board) // 3))
    centres = medoids(similarity, labels)
    alike = similarity[np.ix_(centres, centres)]
    follows = np.zeros((len(centres), len(centres)))
    np.add.at(follows, (labels[:-1], labels[1:]), 1 / (len(board) - 1))
    rewards = -colour * (1 - alike) - (1 - colour) * (1 - follows)
    np.fill_diagonal(rewards, np.diag(alike + follows))
    runs = sliding_window_view(labels, 2 * window)
    scores = alignment_scores(runs[:, :window], runs[:, window:], rewards, gap)
    return peaks(-scores, max(0, -0.8 * scores.min())) + window


def alignment_scores(first: Array, second: Array, rewards: Array, gap: float) -> Array:
    """(n,) best global alignments (Needleman and Wunsch 1970) of two (n, length) arrays of labels, row by row."""
    above = np.outer(-gap * np.arange(second.shape[1] + 1), np.ones(len(first)))
    for label in first.T:
        row = above - gap
        for place, other in enumerate(second.T):
            paired = above[place] + rewards[label, other]
            row[place + 1] = np.maximum.reduce([paired, row[place + 1], row[place] - gap])
        above = row
    return np.asarray(above[-1])


def sift_words(board: Storyboard, *, words: int = 100, smoothing: float = 2.0) -> Array:
    """Cut where smoothed histograms of SIFT words change fastest (Chasanis, Kalogeratos and Likas 2009)."""
    if not board.sift:
        return np.empty(0, int)
    times, descriptors = zip(*board.sift, strict=True)
    shots = np.repeat(np.searchsorted(board.limits[1:-1], times, side="right"), list(map(len, descriptors)))
    return _word_changes(len(board), shots, np.concatenate(descriptors), words, smoothing)


def gist_words(board: Storyboard, *, words: int = 100, smoothing: float = 2.0, samples: int = 4) -> Array:
    """The same, with words that quantise the GIST of a few frames of each shot."""
    described = [[gist(picture) for picture in board.pictures(shot, samples)] for shot in range(len(board))]
    shots = np.repeat(np.arange(len(board)), list(map(len, described)))
    return _word_changes(len(board), shots, np.concatenate(described), min(words, len(board) // 4 + 1), smoothing)


def smoothed_changes(histograms: Array, smoothing: float) -> Array:
    """(n - 1,) distances between neighbouring rows after a Gaussian blur of `smoothing` shots."""
    from scipy.ndimage import gaussian_filter1d

    blurred = gaussian_filter1d(histograms.astype(float), smoothing, axis=0, mode="constant", truncate=6)
    return np.asarray(np.linalg.norm(np.diff(blurred / (blurred.sum(axis=1, keepdims=True) + 1e-12), axis=0), axis=1))


def peaks(values: Array, floor: float) -> Array:
    """The local maxima above `floor`; of a plateau, its first place."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    return np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]) & (values > floor))


def _word_changes(count: int, shots: Array, descriptors: Array, words: int, smoothing: float) -> Array:
    from cbindex.learning.kmeans import Codebook, kmeans  # loads numba, which the other methods do without

    if not len(descriptors):
        return np.empty(0, int)
    codebook = Codebook(kmeans(descriptors, min(words, len(descriptors))))
    counts = np.zeros((count, len(codebook.centres)))
    np.add.at(counts, (shots, codebook.assign(descriptors)[:, 0]), 1)
    changes = smoothed_changes(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), smoothing)
    return peaks(changes, max(1e-6, 0.1 * changes.max())) + 1
