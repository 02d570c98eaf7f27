"""Opening a file with FFmpeg, through any supported release of PyAV."""

from typing import IO, Any

from cbindex.extras import require


def open_container(file: IO[bytes], formats: str, *, probe: bool = True) -> Any:
    """Open `file` as one of these comma-separated FFmpeg formats. It may refer to no other file and to no URL.

    Without `probe` there is one format, which is taken on trust.
    """
    av = require("av", "video")
    options = {"protocol_whitelist": "none", "format_whitelist": formats}
    # Before PyAV 19, a tag that is not UTF-8 is an error unless this is given. Since then it is no argument.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    return av.open(file, "r", None if probe else formats, container_options=options, **lenient)
