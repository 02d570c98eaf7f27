"""Which moments of a library's videos resemble the keyframes of one video, and what the two then share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.features.geometry import Match, match, project
from cbindex.features.local import LocalFeatures
from cbindex.library.catalogue.videos import MOMENTS, StoredVideo
from cbindex.library.database import Database
from cbindex.library.frames import DescribedFrame
from cbindex.library.ingest.videos import LAYOUT_SCALE, layout_rows
from cbindex.library.signatures.encoders import RankingRequest
from cbindex.video.copies import CandidateMatch, Overlap, overlap
from cbindex.video.overlay import greys, layouts
from cbindex.video.track import RATE, Track

# Each looser value below finds fainter copies, and proposes more pairs that must be compared.
_DEPTH = 64  # keyframes ranked at first
_MOST_DEPTH = 1024
_STANDS_OUT = 3.0  # times the score at the end of a ranking, which stands for chance
_ALWAYS = 2  # of a keyframe's best matches in other files
_LIKE_LAYOUT = 0.8  # cosine
_LEAST_INLIERS = 6  # fewer than verification needs, since the tracks must then agree too
_MIDDLE = (0.22, 0.78)  # of a picture's height; logos and captions lie above and below


class MomentPair(NamedTuple):
    """A moment of one video resembles a moment of another, by local features or as a `whole`."""

    time: float
    other_time: float
    score: float
    mirrored: bool
    whole: bool

    def swapped(self) -> "MomentPair":
        return self._replace(time=self.other_time, other_time=self.time)


class ComparedVideo(NamedTuple):
    """One of two videos that are compared. `features(time)` are those of its nearest keyframe."""

    track: Track
    features: Callable[[float], LocalFeatures]

    @classmethod
    def of(cls, video: StoredVideo) -> "ComparedVideo":
        return cls(video.track, video.features_at)


def similar_moments(
    database: Database, track: Track, keyframes: Iterable[tuple[float, DescribedFrame]], own: range = range(0)
) -> dict[int, list[MomentPair]]:
    """By file. `own` are the video's keyframe ids, if it is in the library. Its own file may be among them."""
    found = defaultdict(list)
    for time, frame in keyframes:
        moment = similar_layouts(database, greys(track, track.between(time, time))[0])
        for file, pair in *_like_keyframes(database, frame, own), *moment:
            found[file].append(pair._replace(time=time))
    return found


def similar_layouts(database: Database, grey: Array) -> Iterator[tuple[int, MomentPair]]:
    """The moments whose layout is like that of a track's grey sample, or of its mirror image, best first."""
    queries = layout_rows(layouts(np.stack([grey, np.ascontiguousarray(grey[:, ::-1])])))
    files, samples, distances = database.videos.nearest(MOMENTS, queries, _DEPTH // 2, 1)
    cosines = 1 - (distances / LAYOUT_SCALE) ** 2 / 2
    for place in np.argsort(-cosines, axis=None, kind="stable")[: np.count_nonzero(cosines > _LIKE_LAYOUT)]:
        at = divmod(int(place), files.shape[1])
        yield int(files[at]), MomentPair(0.0, float(samples[at] / RATE), float(cosines[at] ** 4), bool(at[0]), True)


def shared_footage(a: ComparedVideo, b: ComparedVideo, alike: Sequence[MomentPair]) -> Overlap | None:
    if len(a.track) > len(b.track):
        found = shared_footage(b, a, [each.swapped() for each in alike])
        return found.swapped() if found else None

    def geometry(each: MomentPair) -> Array | None:
        return picture_transform(match(a.features(each.time), b.features(each.other_time), mirrored=each.mirrored))

    candidates = [
        CandidateMatch(
            each.time, each.other_time, each.score, partial(geometry, each), each.mirrored if each.whole else None
        )
        for each in alike
    ]
    return overlap(a.track, b.track, candidates)


def picture_transform(found: Match | None) -> Array | None:
    """The affine transform between unit squares that fits a match, unless that is weak or lies only in overlays."""
    if found is None or found.inliers < _LEAST_INLIERS:
        return None
    theirs = found.points / found.size
    ours = project(np.linalg.inv(found.transform), found.points) / found.query_size
    if max(np.count_nonzero((y > _MIDDLE[0]) & (y < _MIDDLE[1])) for y in (ours[:, 1], theirs[:, 1])) < 3:
        return None
    return np.vstack([np.linalg.lstsq(np.c_[ours, np.ones(len(ours))], theirs)[0].T, (0, 0, 1)])


def _like_keyframes(database: Database, frame: DescribedFrame, own: range) -> Iterator[tuple[int, MomentPair]]:
    depth = _DEPTH
    while True:
        ranking = database["asmk"].nearest(frame, RankingRequest(depth, options={"threads": 1}))
        foreign = ranking.at((ranking.keyframes < own.start) | (ranking.keyframes >= own.stop))
        if len(ranking.keyframes) < depth or len(foreign.keyframes) >= _DEPTH // 2 or depth == _MOST_DEPTH:
            break
        depth *= 4  # a long static shot filled the ranking with its own keyframes
    scores = 1 - foreign.distances
    chance = 1 - ranking.distances[-1] if len(ranking.keyframes) == depth else 0
    for place in range(min(len(scores), max(_ALWAYS, int(np.sum(scores > _STANDS_OUT * chance))))):
        keyframe = database.catalogue.keyframe(int(foreign.keyframes[place]))
        if keyframe.time is not None:
            mirrored = foreign.mirrored is not None and bool(foreign.mirrored[place])
            yield keyframe.file, MomentPair(0.0, keyframe.time, float(scores[place]), mirrored, False)
