"""Splitting a video into shots, in one pass and constant memory."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.media.video import Frame, Video, VideoSource
from cbindex.video.changes import THUMBNAIL
from cbindex.video.transitions import CONTEXT_SECONDS, Kind, find_transitions, usable_rate

Watcher: TypeAlias = Callable[[Frame, Array], None]  # sees each frame with its thumbnail

_BLOCK = 1024  # frames decided at a time; more repeat less context, and take more memory


@dataclass(frozen=True)
class Span:
    """Frames from `start_frame` up to, not including, `end_frame`; the same in seconds."""

    start_frame: int
    end_frame: int
    start: float
    end: float


@dataclass(frozen=True)
class Shot(Span):
    """`transition` is how the shot begins, None for the first."""

    transition: Kind | None = None


def detect_shots(source: VideoSource, *, threads: int | None = None) -> list[Shot]:
    """The shots of a video file. Together they hold every frame once."""
    with Video(source, threads=threads, rough=True) as video:
        shots = split(video)
    warn_of_damage(video)
    return shots


def split(
    video: Video, watchers: Iterable[Watcher] = (), listen: Callable[[float, Array], None] | None = None
) -> list[Shot]:
    """The shots of an open video. Whatever else needs its frames or its sound shares this one pass."""
    detector = ShotDetector(video.rate)
    for frame in video.frames(listen):
        thumbnail = frame.resized(*THUMBNAIL)
        detector.push(frame.time, thumbnail)
        for watch in watchers:
            watch(frame, thumbnail)
    return detector.finish(video.duration)


def timecode(seconds: float) -> str:
    """HH:MM:SS.mmm"""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def warn_of_damage(video: Video) -> None:
    if video.damage:
        logging.getLogger("cbindex").warning("%s is only partly readable: %s", video.name, video.damage)


class ShotDetector:
    """Takes (36, 64, 3) thumbnails one by one, and holds a block of them with some context on either side."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._context = round(CONTEXT_SECONDS * usable_rate(rate))
        self._thumbnails = np.empty((_BLOCK + 2 * self._context, *THUMBNAIL[::-1], 3), np.uint8)
        self._times: list[float] = []
        self._first_held = 0
        self._decided = 0
        self._starts: list[tuple[int, float, Kind | None]] = [(0, 0.0, None)]

    def push(self, time: float, thumbnail: Array) -> None:
        if len(self._times) == len(self._thumbnails):
            self._decide(len(self._times) - self._context)
            self._thumbnails[:-_BLOCK] = self._thumbnails[_BLOCK:]
            del self._times[:_BLOCK]
            self._first_held += _BLOCK
        self._thumbnails[len(self._times)] = thumbnail
        self._times.append(time)

    def finish(self, duration: float) -> list[Shot]:
        self._decide(len(self._times))
        ends = [*self._starts[1:], (self._decided, duration, None)]
        return [
            Shot(frame, end_frame, time, end, kind)
            for (frame, time, kind), (end_frame, end, _) in zip(self._starts, ends, strict=True)
        ]

    def _decide(self, count: int) -> None:
        for transition in find_transitions(self._thumbnails[: len(self._times)], self._rate):
            frame = self._first_held + transition.frame
            if self._decided <= frame < self._first_held + count:
                self._starts.append((frame, self._times[transition.frame], transition.kind))
        self._decided = self._first_held + count
