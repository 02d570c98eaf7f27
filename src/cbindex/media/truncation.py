"""Telling that a video was cut short. FFmpeg ends such a file without an error, and often fits its length to it."""

import os
import uuid
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

from cbindex.media.timing import BROADCAST_FORMATS, Clock

_MISSING_SECONDS = 0.5  # whole files end up to this long before their stated end
_MICROSECONDS = 1_000_000  # the unit of a container's duration
_UNKNOWN_AVI_FRAMES = 1 << 30  # what FFmpeg writes to a pipe
_ASF_FILE_PROPERTIES = uuid.UUID("8CABDCA1-A947-11CF-8EE4-00C00C205365").bytes_le
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_HEADER_BYTES = 1 << 20


def shortfall(file: IO[bytes], stream: Any, last_packets: Collection[Any], clock: Clock, seconds: float) -> str | None:
    """How a file was cut short, if it was, given the `seconds` read of its picture and each stream's last packet."""
    container = stream.container
    if container.format.name in BROADCAST_FORMATS:
        return None
    read = seconds
    stated = _picture_duration(stream, clock.origin or 0.0)
    if stated is None:  # the file's own length may be that of a longer sound track
        read = max(seconds, *map(_end_of, last_packets))
        stated = (container.duration or 0) / _MICROSECONDS
    if read < stated - max(_MISSING_SECONDS, 2 * clock.step):
        return f"the file ends after {read:.1f} of its {stated:.1f} seconds"
    if any(packet.is_corrupt for packet in last_packets) or _stated_bytes(file, container) > file.seek(0, os.SEEK_END):
        return f"the file breaks off after {seconds:.1f} seconds"
    return None


def _picture_duration(stream: Any, origin: float) -> float | None:
    """The picture's own length by the header, if that gives one."""
    kind = stream.container.format.name
    if kind == "avi":  # FFmpeg fits the duration to what is left of the file, but not the count
        return float(stream.frames * stream.time_base) if stream.frames < _UNKNOWN_AVI_FRAMES else 0.0
    if kind in ("asf", "rm"):  # they give every stream the length of the file
        return None
    if stream.duration:
        return float(stream.duration * stream.time_base)
    with suppress(KeyError, ValueError):
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))  # Matroska
        return 3600 * hours + 60 * minutes + seconds - origin
    return None


def _end_of(packet: Any) -> float:
    return float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)


def _stated_bytes(file: IO[bytes], container: Any) -> int:
    """The least size that the header promises. A file that was written as a stream promises none."""
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    if container.format.name == "avi" and header[4:8] != b"\xff" * 4:
        return int.from_bytes(header[4:8], "little")
    if container.format.name == "asf":
        properties = header.partition(_ASF_FILE_PROPERTIES)[2][:80]
        is_broadcast = int.from_bytes(properties[72:76], "little") & 1
        return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")
    if container.format.name.startswith("matroska"):
        before, _, segment = header.partition(_MATROSKA_SEGMENT)
        size = int.from_bytes(segment[1:8], "big")
        is_filled_in = segment[:1] == b"\x01" and size != 2**56 - 1  # muxers leave 8 bytes for it; all ones is unknown
        return len(before) + size if is_filled_in else 0
    return 0
