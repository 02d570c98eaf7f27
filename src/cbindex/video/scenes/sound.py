"""Mel-frequency cepstral coefficients (Davis and Mermelstein 1980) of a stream of sound."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbindex.arrays import Array
from cbindex.media.video import SOUND_RATE

COEFFICIENTS = 13

_WINDOW = SOUND_RATE // 40  # 25 ms
_HOP = SOUND_RATE // 100  # 10 ms
_FFT = 512
_FILTERS = 26


def mfcc(samples: Array) -> Array:
    """(n, 13) float32 for mono samples at SOUND_RATE: one row per whole window."""
    if len(samples) <= _WINDOW:
        return np.empty((0, COEFFICIENTS), np.float32)
    windows = sliding_window_view(samples[1:] - 0.97 * samples[:-1], _WINDOW)[::_HOP] * np.hamming(_WINDOW)
    power = np.abs(np.fft.rfft(windows, _FFT)) ** 2
    cosines = np.cos(np.pi / _FILTERS * np.outer(np.arange(_FILTERS) + 0.5, np.arange(COEFFICIENTS)))
    return np.asarray(np.log(np.maximum(power @ _mel_filters(), 1e-10)) @ cosines, np.float32)


def _mel_filters() -> Array:
    corners = 700 * np.expm1(np.linspace(0, np.log1p(SOUND_RATE / 2 / 700), _FILTERS + 2))
    hertz = np.fft.rfftfreq(_FFT, 1 / SOUND_RATE)
    return np.stack([np.interp(hertz, triangle, (0, 1, 0)) for triangle in sliding_window_view(corners, 3)], axis=1)


class SoundRecorder:
    """A listener for `Video.frames` that keeps MFCCs and their times, and at most two seconds of samples."""

    def __init__(self) -> None:
        self._pieces: list[Array] = []
        self._held = 0
        self._held_from = 0.0
        self._times = [np.empty(0)]
        self._rows = [np.empty((0, COEFFICIENTS), np.float32)]

    def __call__(self, time: float, samples: Array) -> None:
        self._held_from = time - self._held / SOUND_RATE
        self._pieces.append(samples)
        self._held += len(samples)
        if self._held >= 2 * SOUND_RATE:
            self._digest()

    def finish(self) -> tuple[Array, Array]:
        """Rising times (n,) and coefficients (n, 13); none for a silent video."""
        if self._pieces:
            self._digest()
        return np.maximum.accumulate(np.concatenate(self._times)), np.concatenate(self._rows)

    def _digest(self) -> None:
        samples = np.concatenate(self._pieces)
        self._rows.append(rows := mfcc(samples))
        self._times.append(self._held_from + np.arange(len(rows)) * _HOP / SOUND_RATE)
        self._pieces = [samples[len(rows) * _HOP :]]
        self._held = len(self._pieces[0])
        self._held_from += len(rows) * _HOP / SOUND_RATE
