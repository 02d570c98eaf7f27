"""Writing small videos, so that the examples, benchmarks and tests need to ship none."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from cbindex.arrays import Array
from cbindex.extras import require
from cbindex.media.video import SOUND_RATE


def write_video(
    path: Path, pictures: Iterable[Array], rate: float = 25, *, quality: int = 26, sound: Array | None = None
) -> Path:
    """Encode RGB uint8 pictures of one even size as H.264. `quality` is x264's CRF; `sound` is mono at SOUND_RATE."""
    av = require("av", "video")
    with av.open(path, "w") as container:
        options = {"preset": "ultrafast", "crf": str(quality), "threads": "1"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        track = None if sound is None else container.add_stream("aac", SOUND_RATE, layout="mono")
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")))
        container.mux(stream.encode())
        if track is not None:
            samples = av.AudioFrame.from_ndarray(np.asarray(sound, np.float32)[None], format="fltp", layout="mono")
            samples.sample_rate = SOUND_RATE
            samples.pts = 0
            container.mux(track.encode(samples) + track.encode())
    return path
