"""The default keyframes: many where the picture moves on, few where it stays, none where it is blank."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2

from cbindex.arrays import Array
from cbindex.media.video import Frame
from cbindex.video.transitions import BLANK_CONTRAST

_SETTLE = 0.4  # seconds into a stretch; its first frames are often mid-transition or badly coded
# Seconds in a stretch, unless a cut ends it. Shorter ones find more stills, and make `add` slower and the store larger.
_SHORTEST = 1.2
_LONGEST = 10.0
_MOVED_ON = 0.3  # mean difference from the keyframe, as a share of that frame's contrast


@dataclass(frozen=True)
class _GreyFrame:
    frame: Frame
    grey: Array

    @property
    def contrast(self) -> float:
        return float(cv2.meanStdDev(self.grey)[1][0, 0])

    def distance(self, other: "_GreyFrame") -> float:
        return cv2.norm(self.grey, other.grey, cv2.NORM_L1) / self.grey.size


class CoveringKeyframes:
    """A watcher for `shots.split` that hands each keyframe to `keep` within half a second of its showing.

    It does not wait for the shots, which are decided much later, so only a few full frames are ever held.
    """

    def __init__(self, keep: Callable[[Frame], None]) -> None:
        self._keep = keep
        self._last: _GreyFrame | None = None
        self._recent: list[_GreyFrame] = []
        self._covered = False
        self._stretch_start = 0.0
        self._motion = 0.0

    def __call__(self, frame: Frame, thumbnail: Array) -> None:
        seen = _GreyFrame(frame, cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY))
        step = seen.distance(self._last) if self._last else 0.0
        age = frame.time - self._stretch_start
        abrupt = step > 3 * self._motion + 12
        if abrupt or (self._covered and age >= _SHORTEST and (age >= _LONGEST or _differ(self._recent[-1], seen))):
            self.finish()
            self._stretch_start = frame.time
            self._covered = False
        elif not self._covered and age >= _SETTLE:
            self._cover_with(seen)
        self._motion = 0.7 * self._motion + 0.3 * min(step, 2 * self._motion + 4)
        self._last = seen

    def finish(self) -> None:
        """Give a stretch that ends early its keyframe. Call this after the last frame."""
        if not self._covered and self._last:
            self._cover_with(self._last)

    def _cover_with(self, seen: _GreyFrame) -> None:
        if seen.contrast < BLANK_CONTRAST:
            return
        self._covered = True
        # Under a strobe the same two pictures return again and again.
        self._recent = [old for old in self._recent if seen.frame.time - old.frame.time < _SHORTEST]
        if all(_differ(old, seen) for old in self._recent):
            self._recent.append(seen)
            self._keep(seen.frame)


def _differ(keyframe: _GreyFrame, seen: _GreyFrame) -> bool:
    return keyframe.distance(seen) > _MOVED_ON * keyframe.contrast
