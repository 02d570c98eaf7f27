"""A video's sound in miniature, at 800 bytes a second for each track: the loudness of 32 bands, 25 times a second.

It cannot be played. It serves to tell whether two copies sound alike, in `relations/sound.py`.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbindex.arrays import Array

SAMPLE_RATE = 8000  # every codec keeps what lies below half of this
RATE = 25  # spectra a second
BANDS = 32
DECIBELS = 0.5  # of one step in a soundprint, whose 0 is 120 dB below full scale
AUDIBLE = 45.0  # decibels above that 0; anything fainter is silence

_HOP = SAMPLE_RATE // RATE
_WINDOW = np.hanning(1024).astype(np.float32)  # over three hops, so that spectra can be interpolated in time
_EDGES = np.geomspace(100, 3600, BANDS + 2)
_FREQUENCIES = np.fft.rfftfreq(len(_WINDOW), 1 / SAMPLE_RATE)
_FILTERS = np.stack([np.interp(_FREQUENCIES, _EDGES[at : at + 3], [0, 1, 0]) for at in range(BANDS)], 1, dtype="f4")


def soundprint(pieces: Iterable[tuple[int, Array]]) -> Array:
    """(tracks, spectra, BANDS) uint8, from (track number, samples at SAMPLE_RATE). Silent tracks are left out."""
    margin = np.zeros(len(_WINDOW) // 2, np.float32)
    pending: dict[int, Array] = defaultdict(lambda: margin)
    spectra: dict[int, list[Array]] = defaultdict(list)

    def hear(number: int, piece: Array) -> None:
        samples = np.concatenate([pending[number], np.nan_to_num(piece)])
        count = max(0, (len(samples) - len(_WINDOW)) // _HOP + 1)
        if count:
            spectra[number].append(_spectra(sliding_window_view(samples, len(_WINDOW))[::_HOP]))
        pending[number] = samples[count * _HOP :]

    for number, piece in pieces:
        hear(number, piece)
    for number in pending:
        hear(number, margin)
    tracks = [track for track in map(np.concatenate, spectra.values()) if track.max() * DECIBELS > AUDIBLE]
    padded = np.zeros((len(tracks), max(map(len, tracks), default=0), BANDS), np.uint8)
    for row, track in zip(padded, tracks, strict=True):
        row[: len(track)] = track
    return padded


def _spectra(windows: Array) -> Array:
    power = np.abs(np.fft.rfft(windows * _WINDOW) / _WINDOW.sum()) ** 2 @ _FILTERS
    levels = 10 * np.log10(power + 1e-12) + 120
    return np.asarray(np.round(levels / DECIBELS).clip(0, 255), np.uint8)
