"""Video files as a stream of frames, as a player shows them."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import MediaError
from cbindex.extras import require
from cbindex.media.ffmpeg import open_container
from cbindex.threads import thread_count

VideoSource: TypeAlias = str | os.PathLike[str] | bytes

SOUND_RATE = 16_000
MAX_PIXELS = 8192 * 8192

# Real containers only: a playlist named .mp4 would otherwise open other files and URLs.
_CONTAINERS = "mov,matroska,avi,flv,asf,mpeg,mpegts,mpegvideo,ogg,mxf,dv,rm,yuv4mpegpipe"
_MISSING_SECONDS = 0.5  # a file that ends this long before its stated end was cut short
_CLOCK_JUMP = 10.0  # seconds; in a broadcast stream, a longer step is a splice and no pause


@dataclass(frozen=True, slots=True)
class Frame:
    """A decoded frame. Its pixels are converted only when asked for."""

    number: int
    time: float  # seconds after the first frame
    _decoded: Any
    _video: "Video"

    def resized(self, width: int, height: int) -> Array:
        """The upright frame stretched to (height, width, 3), RGB uint8."""
        turns = self._quarter_turns()
        if turns % 2:
            width, height = height, width
        pixels = self._video.convert(self._decoded, width, height)
        return np.ascontiguousarray(np.rot90(pixels, turns)) if turns else pixels

    def picture(self, longest_side: int | None = None) -> Array:
        """The frame in its displayed shape, RGB uint8, shrunk if need be to `longest_side`."""
        width, height = self.size
        scale = min(1.0, longest_side / max(width, height)) if longest_side else 1.0
        return self.resized(max(1, round(width * scale)), max(1, round(height * scale)))

    @property
    def size(self) -> tuple[int, int]:
        """Displayed width and height."""
        width, height = round(self._decoded.width * self._video.pixel_aspect), self._decoded.height
        return (height, width) if self._quarter_turns() % 2 else (width, height)

    def _quarter_turns(self) -> int:
        return int(round(self._decoded.rotation / 90) % 4)


class Video:
    """One pass over a video file, or over its bytes.

    After `frames()` is exhausted, `frame_count`, `duration` and `size` describe what was read. `damage` says why that
    is only a part of the file, or is None. `rough=True` skips the decoder's deblocking, which thumbnails do not need.
    """

    def __init__(self, source: VideoSource, *, threads: int | None = None, rough: bool = False) -> None:
        self._av = require("av", "video")
        self.name = "the video" if isinstance(source, bytes) else os.fspath(source)
        self.frame_count = 0
        self.duration = 0.0
        self.size = (0, 0)
        self.damage: str | None = None
        self._converters: dict[tuple[int, int], Any] = {}
        threads = thread_count(threads)
        with ExitStack() as opened:
            try:
                file = (
                    io.BytesIO(source) if isinstance(source, bytes) else opened.enter_context(Path(source).open("rb"))
                )
            except OSError as error:
                raise MediaError(f"cannot read {self.name}: {error.strerror}") from error
            try:
                container = open_container(file, _CONTAINERS)
            except (self._av.FFmpegError, OSError) as error:
                raise MediaError(f"{self.name} is not a video in a known format, or its header is damaged") from error
            self._container = opened.enter_context(container)
            self._stream = self._picture_stream()
            self._opened = opened.pop_all()
        decoder = self._stream.codec_context
        decoder.thread_type = "AUTO"
        decoder.thread_count = min(16, threads + 1) if threads > 1 else 1  # a spare one hides waits for references
        decoder.options = {"skip_loop_filter": "all"} if rough else {}
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or 25)
        self.pixel_aspect = float(self._stream.sample_aspect_ratio or 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def frames(self, listen: Callable[[float, Array], None] | None = None) -> Iterator[Frame]:
        """Every frame, in order. `listen(time, samples)` receives the sound, if any: mono float32 at SOUND_RATE."""
        clock = _Clock(1 / self.rate, spliced=self._container.format.name in ("mpeg", "mpegts"))
        sound = [stream for stream in self._container.streams.audio if listen and stream.codec_context][:1]
        hear = _Ear(self._av, listen, clock).hear if listen else None
        for decoded in self._decode([self._stream, *sound]):
            if hear and isinstance(decoded, self._av.AudioFrame):
                hear(decoded)
                continue
            time = clock.time_of(self._stamp(decoded))
            self.frame_count += 1
            self.duration = time + (float(decoded.duration * decoded.time_base) if decoded.duration else clock.step)
            frame = Frame(self.frame_count - 1, time, decoded, self)
            if frame.number == 0:
                self.size = frame.size
            yield frame
        if not self.frame_count:
            raise MediaError(f"no frame of {self.name} can be decoded")
        stated = self._stated_duration(clock.origin or 0.0)
        if self.duration < stated - max(_MISSING_SECONDS, 2 * clock.step):
            self.damage = f"the file ends after {self.duration:.1f} of its {stated:.1f} seconds"

    def convert(self, decoded: Any, width: int, height: int) -> Array:
        """RGB pixels of a decoded frame. A converter is dear to set up, so each size keeps its own."""
        if (width, height) not in self._converters:
            self._converters[width, height] = self._av.video.reformatter.VideoReformatter()
        converted = self._converters[width, height].reformat(
            decoded, width, height, "rgb24", interpolation="AREA", threads=1
        )
        return np.ascontiguousarray(converted.to_ndarray())

    def _picture_stream(self) -> Any:
        cover_art = self._av.stream.Disposition.attached_pic
        streams = [stream for stream in self._container.streams.video if not stream.disposition & cover_art]
        if not streams:
            raise MediaError(f"{self.name} holds no moving picture")
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise MediaError(f"{self.name} uses a video codec that PyAV cannot decode")
        stream = max(streams, key=lambda stream: stream.width * stream.height)
        if stream.width * stream.height > MAX_PIXELS:
            raise MediaError(f"{self.name} has frames of {stream.width}x{stream.height}; the limit is 8192x8192")
        return stream

    def _decode(self, streams: list[Any]) -> Iterator[Any]:
        """Decode past bad packets, as a player does."""
        try:
            for packet in self._container.demux(streams):
                try:
                    yield from packet.decode()
                except self._av.FFmpegError:
                    self.damage = self.damage or f"damaged data after {self.duration:.1f} seconds"
        except (self._av.FFmpegError, OSError):
            self.damage = f"the file cannot be read beyond {self.duration:.1f} seconds"

    def _stamp(self, decoded: Any) -> float | None:
        """AVI stores no presentation times, and FFmpeg's guesses at them come out shuffled."""
        ticks = decoded.dts if self._container.format.name == "avi" else decoded.pts
        return None if ticks is None else float(ticks * self._stream.time_base)

    def _stated_duration(self, origin: float) -> float:
        """The picture's length by the header; the container's own would include a longer sound track."""
        if self._stream.duration:
            return float(self._stream.duration * self._stream.time_base)
        if tag := self._stream.metadata.get("DURATION"):  # Matroska
            try:
                hours, minutes, seconds = map(float, tag.split(":"))
            except ValueError:
                return 0.0
            return 3600 * hours + 60 * minutes + seconds - origin
        if len(self._container.streams) == 1:
            return float((self._container.duration or 0) / self._av.time_base - origin)
        return 0.0


class _Clock:
    """Turns timestamps into rising times from the first frame, across missing stamps and splices."""

    def __init__(self, step: float, spliced: bool) -> None:
        self.step = step
        self.origin: float | None = None
        self._longest_pause = _CLOCK_JUMP if spliced else np.inf
        self._last = -step

    def time_of(self, stamp: float | None) -> float:
        expected = self._last + self.step
        if stamp is None:
            self._last = expected
            return expected
        if self.origin is None or not -1 < stamp - self.origin - self._last < self._longest_pause:
            self.origin = stamp - expected
        self._last = stamp - self.origin if stamp - self.origin > self._last else self._last + self.step / 16
        return self._last


class _Ear:
    """Resamples sound, whose layout may change in mid-stream, and dates it by the picture's clock."""

    def __init__(self, av: Any, listen: Callable[[float, Array], None], clock: _Clock) -> None:
        self._av, self._listen, self._clock = av, listen, clock
        self._resamplers: dict[tuple[str, str, int], Any] = {}

    def hear(self, decoded: Any) -> None:
        if self._clock.origin is None or decoded.time is None:
            return
        kind = (decoded.format.name, decoded.layout.name, decoded.sample_rate)
        if kind not in self._resamplers:
            self._resamplers[kind] = self._av.AudioResampler("flt", "mono", SOUND_RATE)
        for piece in self._resamplers[kind].resample(decoded):
            self._listen(decoded.time - self._clock.origin, piece.to_ndarray()[0])
