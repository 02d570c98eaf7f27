"""Grouping shots into scenes. A method takes a `Storyboard` and gives the shots that begin a new scene."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.features.settings import check_settings, defaults_of
from cbindex.media.video import Frame, Video, VideoSource
from cbindex.video.coverage import CoveringKeyframes
from cbindex.video.scenes import bic, graphs, sequences
from cbindex.video.scenes.merging import merged
from cbindex.video.scenes.sound import SoundRecorder
from cbindex.video.scenes.storyboard import Storyboard
from cbindex.video.shots import Span, split, warn_of_damage
from cbindex.video.track import TrackRecorder

METHODS: dict[str, Callable[..., Array]] = {
    "graph": graphs.transition_graph,
    "alignment": sequences.sequence_alignment,
    "cuts": graphs.normalised_cuts,
    "sift": sequences.sift_words,
    "gist": sequences.gist_words,
    "bic-audio": bic.sound_changes,
    "bic-picture": bic.picture_changes,
    "bic": bic.joint_changes,
}
DEFAULT_METHOD = "graph"


@dataclass(frozen=True)
class Scene(Span):
    """`shots` consecutive shots."""

    shots: int


def detect_scenes(
    source: VideoSource,
    method: str = DEFAULT_METHOD,
    *,
    merge: bool = True,
    threads: int | None = None,
    **settings: Any,
) -> list[Scene]:
    """The scenes of a video file. `settings` are the method's own; `merge` joins short scenes and like neighbours."""
    check_method(method, settings)
    board = storyboard(source, sound=method in ("bic", "bic-audio"), sift=method == "sift", threads=threads)
    if method == "bic-audio" and not len(board.sound):
        logging.getLogger("cbindex").warning("the video has no sound, so bic-audio finds a single scene")
    return group_shots(board, method, merge=merge, **settings)


def storyboard(source: VideoSource, *, sound: bool = True, sift: bool = True, threads: int | None = None) -> Storyboard:
    """Everything that the methods need, from one pass over the file."""
    described: list[tuple[float, Array]] = []

    def describe(frame: Frame) -> None:
        from cbindex.features.local import local_features

        described.append((frame.time, local_features(frame.picture(320), most=200).descriptors))

    track = TrackRecorder()
    sound_recorder = SoundRecorder()
    keyframes = CoveringKeyframes(describe)
    with Video(source, threads=threads, rough=True) as video:
        shots = split(video, [track, keyframes] if sift else [track], sound_recorder if sound else None)
        keyframes.finish()
    warn_of_damage(video)
    return Storyboard(shots, track.finish(video.duration), *sound_recorder.finish(), described)


def group_shots(board: Storyboard, method: str = DEFAULT_METHOD, *, merge: bool = True, **settings: Any) -> list[Scene]:
    """The scenes of a storyboard. Together they hold every shot once."""
    check_method(method, settings)
    starts = []
    if len(board) > 1:
        found = METHODS[method](board, **settings)
        starts = (merged(board, found) if merge else found).tolist()
    runs = (board.shots[first:stop] for first, stop in pairwise([0, *starts, len(board)]))
    return [Scene(run[0].start_frame, run[-1].end_frame, run[0].start, run[-1].end, len(run)) for run in runs]


def check_method(method: str, settings: dict[str, Any]) -> None:
    """Refuse an unknown method, or settings that it does not take."""
    if method not in METHODS:
        raise InputError(f"no scene method is named {method!r}: choose from {', '.join(METHODS)}")
    check_settings(method, defaults_of(METHODS[method]), settings, zero=False)
