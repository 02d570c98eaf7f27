"""Searching with a clip, or with a shot of the library: for its footage, and for shots like it."""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.library.catalogue.files import Content
from cbindex.library.catalogue.videos import SHOTS
from cbindex.library.database import Database
from cbindex.library.frames import Decoded, Describer
from cbindex.library.hits import Hit
from cbindex.library.ingest.videos import is_video, read_video, shot_colour
from cbindex.library.matching.footage import ComparedVideo, shared_footage, similar_moments
from cbindex.media.images import is_image
from cbindex.threads import in_parallel
from cbindex.video import similarity
from cbindex.video.track import Track

_RERANKED = 100  # the fewest shots compared frame by frame; more make up for mean colour, and take longer
_MOST_PICTURES = 60  # of one shot; more follow its camera better, and take longer to decode


def is_footage(query: object, method: str | None) -> bool:
    """Whether a search is for a clip or a shot, and not for a picture."""
    return method in similarity.METHODS or (
        isinstance(query, str | os.PathLike | bytes) and not is_image(query) and is_video(query)
    )


def finder(database: Database, query: object, method: str | None, threads: int | None) -> Callable[[int], list[Hit]]:
    """Reads the query once, and gives a function from k to its best hits."""
    shared: list[Hit] = []
    if method not in (*similarity.METHODS, None):
        raise InputError(f"unknown method {method!r} for a clip: choose from {', '.join(similarity.METHODS)}")
    if isinstance(query, Hit) and query.span:
        pictures = _pictures(database.videos[query.file].track, query.span)
    elif isinstance(query, str | os.PathLike | bytes) and not is_image(query):
        describe = Describer(lambda pixels: Decoded(pixels, database.settings).packed())
        clip = read_video(query, database.settings, describe, threads)
        assert clip.footage
        pictures = _pictures(clip.footage.track, (0, clip.details["duration"]))
        if method is None:
            shared = _sources(database, clip, clip.footage.track, threads)
    else:
        raise InputError(f"{method} compares shots: the query must be a clip, or a hit in a video")
    files = {hit.file for hit in shared}
    compared = similarity.METHODS[method or "matching"]

    def find(k: int) -> list[Hit]:
        similar = _similar_shots(database, pictures, k, compared, threads) if len(shared) < k else []
        return [*shared, *(hit for hit in similar if hit.file not in files)][:k]

    return find


def _sources(database: Database, clip: Content, track: Track, threads: int | None) -> list[Hit]:
    """Each stretch that a video shares with the clip. It scores 1, plus the seconds shared times their agreement."""
    times = np.array([still.time for still in clip.stills])
    ours = ComparedVideo(track, lambda time: clip.stills[np.abs(times - time).argmin()].frame.features)
    proposed = similar_moments(
        database, ours.track, zip(times.tolist(), (each.frame for each in clip.stills), strict=True)
    )

    def judge(file: int) -> list[Hit]:
        video = database.videos[file]
        hits = []
        found = shared_footage(ours, ComparedVideo.of(video), proposed[file])
        for each in found.segments if found else ():
            hit = video.hit(each.b_start, 1 + each.seconds * each.agreement, verified=True)
            asked = each.a_start, min(each.a_end, round(clip.details["duration"], 3))
            mirrored = bool(np.linalg.det(each.transform) < 0)
            hits.append(replace(hit, span=video.clipped(each.b_start, each.b_end), query_span=asked, mirrored=mirrored))
        return hits

    return sorted(
        (hit for hits in in_parallel(judge, sorted(proposed), threads) for hit in hits), key=lambda hit: -hit.score
    )


def _similar_shots(
    database: Database, pictures: Array, k: int, method: similarity.Method, threads: int | None
) -> list[Hit]:
    """Mean histograms propose shots, and the method scores them from 0 to 1."""
    describe, compare = method
    asked = describe(pictures)
    files, shots, _ = database.videos.nearest(SHOTS, shot_colour(pictures)[None], max(_RERANKED, 3 * k), threads)

    def score(place: int) -> Hit:
        video = database.videos[int(files[0, place])]
        span = video.span(shots[0, place])
        return video.hit(
            round(sum(span) / 2, 3), compare(asked, describe(_pictures(video.track, span))), verified=False
        )

    return sorted(in_parallel(score, range(files.shape[1]), threads), key=lambda hit: -hit.score)


def _pictures(track: Track, span: tuple[float, float]) -> Array:
    return track[track.between(*span, _MOST_PICTURES)]
