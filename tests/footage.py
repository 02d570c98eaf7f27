"""Small videos made of scikit-image's photos."""

from functools import cache

import cv2
import numpy as np
from skimage import data

WIDTH, HEIGHT = 192, 108


@cache
def photo(name):
    pixels = getattr(data, name)()
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def shot(name, count, speed=(1.0, 0.3), start=(0, 0), size=(WIDTH, HEIGHT)):
    """Frames of a camera that moves over a photo by `speed` pixels a frame."""
    large = cv2.resize(photo(name), (2 * size[0], 3 * size[1]), interpolation=cv2.INTER_AREA)
    places = np.add(start, np.outer(np.arange(count), speed))
    shifts = (np.array([[1, 0, -x], [0, 1, -y]], float) for x, y in places)
    return [cv2.warpAffine(large, shift, size, borderMode=cv2.BORDER_WRAP) for shift in shifts]


def with_a_ball(pictures, pace, seed=0):
    """A ball wanders over the pictures, so that no two moments differ by a mere shift."""
    size = np.array(pictures[0].shape[1::-1])
    places = np.random.default_rng(seed).normal(0, pace, (len(pictures), 2)).cumsum(axis=0) % (size / 2) + size / 4
    pairs = zip(pictures, places.astype(int), strict=True)
    return [cv2.circle(picture, place, 22, (250, 250, 0), -1) for picture, place in pairs]


def plain(colour, count, size=(WIDTH, HEIGHT)):
    return [np.full((size[1], size[0], 3), colour, np.uint8)] * count


def tune(seconds, rate, seed=0):
    """Plucked notes with overtones, five a second."""
    times = np.arange(rate // 5) / rate
    pitches = np.random.default_rng(seed).uniform(150, 700, (round(5 * seconds), 1))
    notes = sum(np.sin(2 * np.pi * overtone * pitches * times) / overtone for overtone in (1, 2, 3, 4))
    return (0.3 * notes * np.exp(-8 * times)).ravel()
