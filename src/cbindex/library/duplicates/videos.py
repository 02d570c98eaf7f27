"""Copies among videos. Indexes propose pairs of moments, local features align them, and the tracks must then agree."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.features.geometry import match
from cbindex.library.catalogue.files import File
from cbindex.library.catalogue.videos import COLOURS, StoredVideo
from cbindex.library.database import Database
from cbindex.library.duplicates.decisions import is_dismissed
from cbindex.library.duplicates.pairs import Duplicate
from cbindex.library.matching.footage import ComparedVideo, MomentPair, shared_footage, similar_moments
from cbindex.threads import in_parallel
from cbindex.video import cascade
from cbindex.video.alignment import SharedSegment
from cbindex.video.copies import Overlap

Pair: TypeAlias = tuple[int, int]  # file ids, the lower first

METHODS = ("aligned", "cascade")

# Videos that colour proposes for each one; each costs a comparison. The cascade has no other source of pairs.
_COLOUR_NEIGHBOURS = {"aligned": 4, "cascade": 50}


def video_duplicates(database: Database, method: str, threads: int | None) -> list[Duplicate]:
    """Pairs with their own evidence, never chained into groups. A blank video is a copy of nothing."""
    if method not in METHODS:
        raise InputError(f"unknown method {method!r} for copies of videos: choose from {', '.join(METHODS)}")
    catalogue = database.catalogue
    videos = {file.id: file for file in catalogue.files() if file.kind == "video" and file.keyframes}
    if len(videos) < 2:
        return []
    colours = dict(_like_colours(database, list(videos.values()), _COLOUR_NEIGHBOURS[method], threads))
    proposed = _proposals(database, videos, colours, threads) if method == "aligned" else {}
    twins = {(a, b.id) for a, file in videos.items() for b in catalogue.files_with(file.digest) if a < b.id}

    def judge(pair: Pair) -> Duplicate | None:
        a, b = (StoredVideo(catalogue, videos[file]) for file in pair)
        if pair in twins:
            return _duplicate(a, b, _entirely(a, b), "identical")
        if method == "cascade":
            found = _by_cascade(database, a, b, colours[pair])
        else:
            found = shared_footage(ComparedVideo.of(a), ComparedVideo.of(b), proposed[pair])
        return _duplicate(a, b, found, found.relation) if found else None

    pairs = sorted(twins.union(proposed if method == "aligned" else colours))
    found = in_parallel(judge, [pair for pair in pairs if not is_dismissed(catalogue, *pair)], threads)
    return list(filter(None, found))


def _like_colours(database: Database, videos: list[File], k: int, threads: int | None) -> Iterator[tuple[Pair, float]]:
    files, _, distances = database.videos.nearest(COLOURS, database.videos.colours(videos), k + 1, threads)
    known = {file.id for file in videos}
    for row, column in np.argwhere(distances <= cascade.SURELY_NOVEL):
        a, b = sorted((videos[row].id, int(files[row, column])))
        if a != b and known >= {a, b}:
            yield (a, b), float(distances[row, column])


def _proposals(
    database: Database, videos: dict[int, File], colours: dict[Pair, float], threads: int | None
) -> dict[Pair, list[MomentPair]]:
    def ask(file: File) -> dict[int, list[MomentPair]]:
        video = StoredVideo(database.catalogue, file)
        found = similar_moments(database, video.track, video.frames(file.keyframes), file.keyframes)
        return {other: alike for other, alike in found.items() if other != file.id and other in videos}

    proposed: dict[Pair, list[MomentPair]] = defaultdict(list)
    for file, found in zip(videos, in_parallel(ask, videos.values(), threads), strict=True):
        for other, alike in found.items():
            proposed[min(file, other), max(file, other)] += alike if file < other else map(MomentPair.swapped, alike)
    for pair, distance in colours.items():
        if distance < cascade.SURELY_SAME:  # colour only suggests a look at their middles
            a_middle, b_middle = (videos[file].details["duration"] / 2 for file in pair)
            proposed[pair].append(MomentPair(a_middle, b_middle, 0.0, mirrored=False, whole=True))
    return proposed


def _by_cascade(database: Database, a: StoredVideo, b: StoredVideo, colour_distance: float) -> Overlap | None:
    if colour_distance < cascade.SURELY_SAME:
        return _entirely(a, b)
    features = lru_cache(256)(lambda keyframe: database.catalogue.frame(keyframe).features)

    def near_duplicate(ours: int, theirs: int) -> bool:
        found = match(features(a.file.keyframes[ours]), features(b.file.keyframes[theirs]))
        return bool(found and found.verified)

    def extent(video: StoredVideo, matched: Array) -> tuple[float, float]:
        first, last = (database.catalogue.keyframe(video.file.keyframes[at]) for at in np.flatnonzero(matched)[[0, -1]])
        return video.span(first.shot)[0], video.span(last.shot)[1]

    in_a, in_b = cascade.matched_keyframes(len(a.file.keyframes), len(b.file.keyframes), near_duplicate)
    if cascade.redundancy(in_a, in_b) < cascade.REDUNDANT:
        return None
    return Overlap([SharedSegment(*extent(a, in_a), *extent(b, in_b))], float(in_a.mean()), float(in_b.mean()))


def _entirely(a: StoredVideo, b: StoredVideo) -> Overlap:
    return Overlap([SharedSegment(0.0, a.file.details["duration"], 0.0, b.file.details["duration"])], 1.0, 1.0)


def _duplicate(a: StoredVideo, b: StoredVideo, found: Overlap, relation: str) -> Duplicate:
    segments = [(a.clipped(each.a_start, each.a_end), b.clipped(each.b_start, each.b_end)) for each in found.segments]
    coverages = round(found.a_coverage, 3), round(found.b_coverage, 3)
    return Duplicate(
        a.file.path, b.file.path, relation, *coverages, a.clipped(*found.a_range), b.clipped(*found.b_range), segments
    )
