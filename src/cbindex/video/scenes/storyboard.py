"""What the scene methods know of a video."""

from dataclasses import dataclass, field

import numpy as np

from cbindex.arrays import Array
from cbindex.lazy import cached_property
from cbindex.video.keyframes import sequential
from cbindex.video.shots import Shot
from cbindex.video.similarity import histograms, intersections
from cbindex.video.track import Track

_SAMPLES = 8  # of a shot, for its keyframes and its motion


@dataclass(frozen=True)
class Storyboard:
    """`sound` is MFCCs at `sound_times`; `sift` lists (time, (n, 128) descriptors) of keyframes."""

    shots: list[Shot]
    track: Track
    sound_times: Array
    sound: Array
    sift: list[tuple[float, Array]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.shots)

    @cached_property
    def limits(self) -> Array:
        """(shots + 1,) seconds at which shots start and the last one ends."""
        return np.array([*(shot.start for shot in self.shots), self.shots[-1].end])

    @cached_property
    def middles(self) -> Array:
        return np.asarray((self.limits[1:] + self.limits[:-1]) / 2)

    def pictures(self, shot: int, limit: int = _SAMPLES) -> Array:
        return self.track[self.track.between(self.limits[shot], self.limits[shot + 1], limit)]

    @cached_property
    def motions(self) -> Array:
        """The mean colour change between a shot's samples."""
        steps = (np.abs(np.diff(rows, axis=0)).sum(axis=1) / 2 for rows in self._histograms)
        return np.array([step.mean() if len(step) else 0 for step in steps])

    def similarity(self, first: slice, second: slice) -> Array:
        """VisSim between two runs of shots: the intersection of their most alike keyframes."""
        runs = self._keyframes[first], self._keyframes[second]
        table = intersections(*map(np.concatenate, runs))
        for axis, run in enumerate(runs):
            table = np.maximum.reduceat(table, np.cumsum([0, *map(len, run[:-1])]), axis=axis)
        return table

    def near_pairs(self, seconds: float, among: slice = slice(None)) -> tuple[Array, Array, Array]:
        """(earlier, later, similarity) for neighbours, and for shots whose middles are at most `seconds` apart."""
        first, stop, _ = among.indices(len(self))
        reach = np.searchsorted(self.middles, self.middles[first:stop] + seconds, side="right")
        parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for shot in range(first, stop - 1):
            later = np.arange(shot + 1, min(stop, max(shot + 2, reach[shot - first])))
            row = self.similarity(slice(shot, shot + 1), slice(shot + 1, later[-1] + 1))[0]
            parts.append((np.full(len(later), shot), later, row))
        earlier, later, similarity = map(np.concatenate, zip(*parts, strict=True))
        return earlier, later, similarity

    @cached_property
    def _histograms(self) -> list[Array]:
        return [histograms(self.pictures(shot)) for shot in range(len(self))]

    @cached_property
    def _keyframes(self) -> list[Array]:
        return [rows[sequential(rows)] for rows in self._histograms]
