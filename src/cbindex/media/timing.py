"""When a video's frames are shown."""

import math
from typing import Any

BROADCAST_FORMATS = ("mpeg", "mpegts")  # they may be cut and joined anywhere, and state no length
_LONGEST_PAUSE = 10.0  # seconds; in a broadcast stream, a longer step is a splice
_LONGEST_STEP_BACK = 1.0  # seconds; a shorter one is disorder, and no splice


class Clock:
    """Turns timestamps into rising times from the first frame, across missing stamps and splices."""

    def __init__(self, stream: Any, rate: float) -> None:
        kind = stream.container.format.name
        self.step = 1 / rate
        self.origin: float | None = None  # the stamp that time 0 would have, since the last splice
        self._longest_pause = _LONGEST_PAUSE if kind in BROADCAST_FORMATS else math.inf
        # AVI stores no presentation times, and FFmpeg's guesses at them come out shuffled.
        self._stamp = "dts" if kind == "avi" else "pts"
        self._tick = stream.time_base.numerator, stream.time_base.denominator  # arithmetic on a Fraction is slow
        self._last = -self.step

    def time_of(self, decoded: Any) -> float:
        expected = self._last + self.step
        ticks = getattr(decoded, self._stamp)
        if ticks is None:
            self._last = expected
            return expected
        stamp = self._seconds(ticks)
        if self.origin is None or not -_LONGEST_STEP_BACK < stamp - self.origin - self._last < self._longest_pause:
            self.origin = stamp - expected
        time = stamp - self.origin
        self._last = time if time > self._last else self._last + self.step / 16
        return self._last

    def duration_of(self, decoded: Any) -> float:
        return self._seconds(decoded.duration) or self.step

    def _seconds(self, ticks: int) -> float:
        numerator, denominator = self._tick
        return float(ticks * numerator / denominator)
