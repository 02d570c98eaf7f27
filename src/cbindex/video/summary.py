"""A video's shots with their keyframes, by any method, scored, and as pictures."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.media.video import Frame, Video, VideoSource
from cbindex.video import keyframes
from cbindex.video.coverage import CoveringKeyframes
from cbindex.video.shots import Shot, split, timecode, warn_of_damage
from cbindex.video.similarity import histograms
from cbindex.video.track import RATE, TrackRecorder

COVERAGE = "coverage"

_TILE = (240, 136)  # width and height of a keyframe on the contact sheet
_COLUMNS = 6
_MOST_TILES = 600  # beyond this every other one is dropped, which bounds the memory


@dataclass(frozen=True, kw_only=True)
class SummarisedShot(Shot):
    """`keyframes` are frame numbers. A blank shot may have none, and then no scores."""

    keyframes: list[int]
    fidelity: float | None
    reconstruction_degree: float | None


def summarise(
    source: VideoSource,
    method: str = COVERAGE,
    *,
    keep: Callable[[Frame], None] | None = None,
    threads: int | None = None,
) -> list[SummarisedShot]:
    """The shots with their keyframes, each of which is also handed to `keep`.

    Methods other than the default choose only when a shot is over, so with `keep` they read the file a second time.
    """
    if method != COVERAGE and method not in keyframes.METHODS:
        raise InputError(
            f"no keyframe method is named {method!r}: choose from {', '.join([COVERAGE, *keyframes.METHODS])}"
        )
    times: list[float] = []
    covering: list[int] = []

    def cover(frame: Frame) -> None:
        covering.append(frame.number)
        if keep and method == COVERAGE:
            keep(frame)

    recorder = TrackRecorder()
    picker = CoveringKeyframes(cover)
    with Video(source, threads=threads, rough=keep is None) as video:
        shots = split(video, [recorder, picker, lambda frame, _: times.append(frame.time)])
        picker.finish()
    warn_of_damage(video)
    track = recorder.finish(video.duration)
    frame_times = np.array(times)
    summary = []
    for shot in shots:
        samples = track.between(shot.start, shot.end, keyframes.MOST_FRAMES)
        frames = (np.searchsorted(frame_times, (samples + 0.01) / RATE) - 1).clip(shot.start_frame, shot.end_frame - 1)
        rows = histograms(track[samples])
        if method == COVERAGE:
            chosen = covering[bisect_left(covering, shot.start_frame) : bisect_left(covering, shot.end_frame)]
        else:
            chosen = np.unique(frames[keyframes.METHODS[method](rows)]).tolist()
        summary.append(_scored(shot, chosen, rows, np.searchsorted(frames, chosen).clip(max=len(frames) - 1)))
    if keep and method != COVERAGE:
        _fetch(source, {number for shot in summary for number in shot.keyframes}, keep, threads)
    return summary


class ContactSheet:
    """Keyframes in rows, each with its time. Of more than 600 it shows every second, every fourth, and so on."""

    def __init__(self) -> None:
        self._tiles: list[Image.Image] = []
        self._offered = 0
        self._every = 1

    def add(self, frame: Frame) -> None:
        if self._offered % self._every == 0:
            tile = ImageOps.pad(Image.fromarray(frame.picture(_TILE[0])), _TILE)
            ImageDraw.Draw(tile).text((4, 2), timecode(frame.time), stroke_width=2, stroke_fill="black", font_size=13)
            self._tiles.append(tile)
        self._offered += 1
        if len(self._tiles) > _MOST_TILES:
            self._tiles = self._tiles[::2]
            self._every = 2 * self._every

    def save(self, path: Path) -> None:
        count = max(1, len(self._tiles))
        sheet = Image.new("RGB", (_TILE[0] * min(count, _COLUMNS), _TILE[1] * -(-count // _COLUMNS)))
        for place, tile in enumerate(self._tiles):
            sheet.paste(tile, (place % _COLUMNS * _TILE[0], place // _COLUMNS * _TILE[1]))
        sheet.save(path)


def _scored(shot: Shot, chosen: list[int], rows: Array, places: Array) -> SummarisedShot:
    return SummarisedShot(
        **asdict(shot),
        keyframes=chosen,
        fidelity=keyframes.fidelity(rows, places) if chosen else None,
        reconstruction_degree=keyframes.reconstruction_degree(rows, places) if chosen else None,
    )


def _fetch(source: VideoSource, numbers: set[int], keep: Callable[[Frame], None], threads: int | None) -> None:
    with Video(source, threads=threads) as video:
        for frame in video.frames():
            if frame.number in numbers:
                keep(frame)
