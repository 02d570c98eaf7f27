import av
import numpy as np
import pytest

from cbindex.errors import MediaError
from cbindex.media.sound import read_sound

RATE = 8000


def with_tracks(path, *tracks):
    """One picture at time 0. A track is (start, hertz) for each of its one-second tones."""
    with av.open(path, "w") as container:
        picture = container.add_stream("ffv1", 25, width=16, height=16)
        streams = [container.add_stream("pcm_s16le", 48_000, layout="mono") for _ in tracks]
        container.mux(picture.encode(av.VideoFrame(16, 16, "yuv420p")) + picture.encode())
        for stream, tones in zip(streams, tracks, strict=True):
            for start, hertz in tones:
                samples = 16000 * np.sin(2 * np.pi * hertz * np.arange(48_000) / 48_000)
                frame = av.AudioFrame.from_ndarray(samples.astype(np.int16)[None], format="s16", layout="mono")
                frame.sample_rate = 48_000
                frame.pts = start * 48_000
                container.mux(stream.encode(frame))
    return path


def test_every_track_is_read_in_step_with_the_picture(tmp_path):
    pieces = list(read_sound(with_tracks(tmp_path / "two.mkv", [(0, 300), (2, 500)], [(1, 700)]), RATE))

    def pitches(track):
        samples = np.concatenate([piece for number, piece in pieces if number == track])
        seconds = np.array_split(samples, round(len(samples) / RATE))
        return [int(np.abs(np.fft.rfft(each, RATE)).argmax()) if each.std() > 0.05 else None for each in seconds]

    assert (pitches(1), pitches(2)) == ([300, None, 500], [None, 700])


def test_a_silent_film_has_no_track(tmp_path):
    assert list(read_sound(with_tracks(tmp_path / "silent.mkv"), RATE)) == []


def test_an_unknown_codec_is_not_taken_for_silence(tmp_path):
    path = with_tracks(tmp_path / "odd.mkv", [(0, 300)])
    path.write_bytes(path.read_bytes().replace(b"A_PCM/INT/LIT", b"A_XYZ/INT/LIT"))
    with pytest.raises(MediaError, match="cannot decode"):
        list(read_sound(path, RATE))
