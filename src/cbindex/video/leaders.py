"""Which shared stretches are evidence of one source. Test cards, slates and countdowns are on unrelated tapes too.

They are told by what they have in common, not by a list of patterns: nothing moves in them, or only plain graphics do,
either briefly or on one unchanging card.
"""

import numpy as np

from cbindex.arrays import Array
from cbindex.video.overlay import greys
from cbindex.video.track import RATE, Track, evenly_spaced

_LEAST_MOTION = 0.55  # seconds; the two cuts between a card, black and a slate make less
_LONGEST_COUNTDOWN = 15.0  # seconds
_PLAIN = 0.38  # share of a picture in three distinct greys, or in test colours; lower takes more footage for graphics
_GREY_WIDTH = 5  # levels that count as one grey
_APART = 20  # levels between two such greys; a sky shades through all that lie between
_MIDDLE = np.s_[:, 6:-6, 6:-6]  # of samples, without any black bars


def is_evidence(track: Track, moving: Array) -> bool:
    """`moving` are the samples of a shared stretch at which both videos move alike."""
    seconds = len(moving) / RATE
    if seconds < _LEAST_MOTION:
        return False
    samples = moving[evenly_spaced(len(moving), 16)]
    pictures = greys(track, samples)[_MIDDLE]
    graphics = np.maximum(list(map(_in_three_greys, pictures)), _in_test_colours(track[samples][_MIDDLE])) > _PLAIN
    filmed = 1 - graphics.mean()
    if filmed > 0.3 and filmed * seconds >= _LEAST_MOTION:
        return True
    one_card = np.mean(np.abs(pictures - np.median(pictures, axis=0)) < _GREY_WIDTH) > 0.7
    return bool(seconds > _LONGEST_COUNTDOWN and not one_card)


def _in_three_greys(picture: Array) -> float:
    counts = np.bincount(picture.astype(np.intp).ravel(), minlength=256)
    pixels = 0
    for _ in range(3):
        near = np.convolve(counts, np.ones(_GREY_WIDTH), "same")
        commonest = int(near.argmax())
        pixels += near[commonest]
        counts[max(0, commonest - _APART) : commonest + _APART + 1] = 0
    return float(pixels / picture.size)


def _in_test_colours(pictures: Array) -> Array:
    """The share of each picture that is as strongly coloured as bars are."""
    return np.asarray(((pictures.min(axis=3) < 60) & (pictures.max(axis=3) > 160)).mean(axis=(1, 2)))
