"""What two videos share and what that makes them, given their like keyframes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from cbindex.arrays import Array
from cbindex.video.alignment import REACH, SampleSearch, SharedSegment
from cbindex.video.track import RATE, Track

Relation: TypeAlias = Literal["identical", "same content", "contained", "shared segment", "shared region"]
Item = TypeVar("Item")

WHOLE = 0.85  # a video or picture of which this share is found elsewhere is all there

_LEAST_SECONDS = 0.9  # of a shared stretch; shorter ones would more often be chance
_WIDEST_SEARCH = 120.0  # seconds to either side of a keyframe, in a long shot whose keyframes all look alike


def relation_of(a_coverage: float, b_coverage: float, partial: Relation) -> Relation:
    """`partial` is for two files of which neither is all in the other."""
    whole = (a_coverage >= WHOLE) + (b_coverage >= WHOLE)
    return "same content" if whole == 2 else "contained" if whole else partial


@dataclass(frozen=True)
class CandidateMatch:
    """Two moments that look alike. `geometry()` tries their local features and gives a transform, or None.

    `mirrored` is None if only local features suggest the candidate; otherwise the whole pictures resemble each other,
    flipped or not, and are worth comparing even without geometry.
    """

    a_time: float
    b_time: float
    score: float
    geometry: Callable[[], Array | None]
    mirrored: bool | None = None


@dataclass(frozen=True)
class Overlap:
    """A coverage is the share of a video, blank frames aside, that lies in the segments."""

    segments: list[SharedSegment]
    a_coverage: float
    b_coverage: float

    @property
    def relation(self) -> Relation:
        return relation_of(self.a_coverage, self.b_coverage, "shared segment")

    @property
    def a_range(self) -> tuple[float, float]:
        return min(each.a_start for each in self.segments), max(each.a_end for each in self.segments)

    @property
    def b_range(self) -> tuple[float, float]:
        return min(each.b_start for each in self.segments), max(each.b_end for each in self.segments)

    def swapped(self) -> "Overlap":
        segments = sorted((each.swapped() for each in self.segments), key=lambda each: each.a_start)
        return Overlap(segments, self.b_coverage, self.a_coverage)


def overlap(a: Track, b: Track, candidates: Sequence[CandidateMatch]) -> Overlap | None:
    """Follow the candidates, best first, but not those that a segment explains. `a` should be the shorter video."""
    segments: list[SharedSegment] = []
    a_times, b_times = np.array([(candidate.a_time, candidate.b_time) for candidate in candidates]).T
    patience = 4 + len(set(a_times.tolist())) // 4
    least = min(_LEAST_SECONDS, 0.8 * len(a) / RATE)
    for place in np.argsort(
        -temporal_support(a_times, b_times, np.array([candidate.score for candidate in candidates]))
    ):
        candidate = candidates[place]
        if any(_explains(segment, candidate) for segment in segments):
            continue
        transform = candidate.geometry()
        segment = None
        if transform is not None or candidate.mirrored is not None:
            alike = b_times[(a_times == candidate.a_time) & (np.abs(b_times - candidate.b_time) < _WIDEST_SEARCH)]
            probe = SampleSearch(a, candidate.a_time, b, candidate.b_time, (alike.min() - REACH, alike.max() + REACH))
            fit = probe.fit(transform, mirrored=bool(candidate.mirrored))
            segment = probe.segment(fit) if fit else None
        if segment and segment.seconds >= least and _adds_to(segments, segment):
            segments.append(segment)
        elif (patience := patience - 1) == 0:
            break
    if not segments:
        return None
    segments.sort(key=lambda segment: segment.a_start)
    a_coverage = coverage([(each.a_start, each.a_end) for each in segments], a.blank)
    return Overlap(segments, a_coverage, coverage([(each.b_start, each.b_end) for each in segments], b.blank))


def temporal_support(a_times: Array, b_times: Array, scores: Array, tolerance: float = 1.5) -> Array:
    """Each match's score times the root of the number of matches that agree with it on the offset in time."""
    offsets = b_times - a_times
    ordered = np.sort(offsets)
    agreeing = np.searchsorted(ordered, offsets + tolerance, "right") - np.searchsorted(ordered, offsets - tolerance)
    return np.asarray(scores * np.sqrt(agreeing))


def coverage(ranges: Iterable[tuple[float, float]], blank: Array) -> float:
    """The share of a track's samples, blank ones aside, that lie in any of the ranges."""
    covered = np.zeros(len(blank), bool)
    for start, end in ranges:
        covered[round(start * RATE) : round(end * RATE)] = True
    return float((covered & ~blank).sum() / max(1, (~blank).sum()))


def novel(ranked: Iterable[Item], is_copy: Callable[[Item, Item], bool], most: int | None = None) -> list[Item]:
    """Novelty re-ranking (Wu et al. 2007): keep an item unless `is_copy(item, kept)` for an earlier one."""
    kept: list[Item] = []
    for item in ranked:
        if not any(is_copy(item, earlier) for earlier in kept):
            kept.append(item)
            if len(kept) == most:
                break
    return kept


def _explains(segment: SharedSegment, candidate: CandidateMatch) -> bool:
    """A moment of `a` can recur in `b`, but only a far candidate is taken for that."""
    within = segment.a_start - 0.3 <= candidate.a_time <= segment.a_end + 0.3
    return within and segment.b_start - REACH <= candidate.b_time <= segment.b_end + REACH


def _adds_to(segments: list[SharedSegment], new: SharedSegment) -> bool:
    a_middle = (new.a_start + new.a_end) / 2
    b_middle = (new.b_start + new.b_end) / 2
    return not any(old.a_start <= a_middle <= old.a_end and old.b_start <= b_middle <= old.b_end for old in segments)
