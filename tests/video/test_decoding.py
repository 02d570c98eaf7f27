import os
from fractions import Fraction

import av
import numpy as np
import pytest
from footage import plain, shot

from cbindex.errors import MediaError
from cbindex.media.encoding import write_video
from cbindex.media.video import SOUND_RATE, Video


def encode(path, pictures, stamps=None, codec="libx264", prepare=lambda stream: None):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        prepare(stream)
        for stamp, picture in zip(stamps or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(source):
    with Video(source) as video:
        frames = [(frame.time, frame.picture()) for frame in video.frames()]
    return video, *zip(*frames, strict=True)


def test_times_come_from_timestamps_and_start_at_the_first_frame(tmp_path):
    _, times, _ = read(encode(tmp_path / "late.mkv", shot("coffee", 5), [250, 251, 255, 256, 300]))
    assert times == pytest.approx([0, 0.04, 0.2, 0.24, 2.0])


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "libx264"),
        ("avi", "libx264"),
        ("avi", "mpeg4"),
        ("ts", "mpeg2video"),
        ("mpg", "mpeg1video"),
        ("flv", "flv"),
        ("wmv", "wmv2"),
        ("mkv", "ffv1"),
    ],
)
def test_containers_are_told_by_content(tmp_path, suffix, codec):
    path = encode(tmp_path / f"v.{suffix}", shot("coffee", 30), codec=codec).rename(
        tmp_path / os.fsdecode("映像".encode() + b" caf\xe9.dat")
    )
    video, times, _ = read(path)
    assert (video.frame_count, video.damage) == (30, None)
    assert times == pytest.approx(np.arange(30) / 25, abs=0.05)


def test_times_keep_rising_across_a_splice(tmp_path):
    part = encode(tmp_path / "v.ts", shot("coffee", 50), codec="mpeg2video").read_bytes()
    _, times, _ = read(part + part)
    assert times == pytest.approx(np.arange(100) / 25, abs=0.05)


def test_a_rotation_tag_is_applied(tmp_path):
    pictures = shot("coffee", 2)
    _, _, shown = read(encode(tmp_path / "v.mp4", pictures, prepare=lambda stream: stream.set_display_rotation(90)))
    assert np.abs(shown[0] - np.rot90(pictures[0]).astype(int)).mean() < 6


def test_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert read(encode(tmp_path / "v.mp4", shot("coffee", 2), prepare=widen))[2][0].shape == (108, 288, 3)


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mp4"])
def test_tags_need_not_be_utf8(tmp_path, suffix):
    def name(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "caf? noir"

    data = encode(tmp_path / f"v.{suffix}", shot("coffee", 3), prepare=name).read_bytes()
    assert b"caf? noir" in data
    assert read(data.replace(b"caf? noir", b"caf\xe9 noir"))[0].frame_count == 3


def test_cover_art_is_no_video(tmp_path):
    def as_cover(stream):
        stream.codec_context.pix_fmt = "rgb24"
        stream.disposition = av.stream.Disposition.attached_pic.value

    with pytest.raises(MediaError, match=r"no moving picture"):
        read(encode(tmp_path / "song.mp4", plain(90, 1), codec="png", prepare=as_cover))


def test_half_a_file_is_read_and_called_partial(tmp_path):
    whole = write_video(tmp_path / "v.mkv", shot("coffee", 100)).read_bytes()
    video, *_ = read(whole[: len(whole) // 2])
    assert 10 < video.frame_count < 90
    assert "of its 4.0 seconds" in video.damage


def test_a_longer_sound_track_is_no_damage(tmp_path):
    heard = []
    path = write_video(tmp_path / "v.mkv", shot("coffee", 25), sound=np.sin(np.arange(3 * SOUND_RATE) / 5) / 2)
    with Video(path) as video:
        assert len(list(video.frames(lambda _, samples: heard.extend(samples)))) == 25
    assert video.damage is None
    assert len(heard) == pytest.approx(3 * SOUND_RATE, rel=0.1)
    assert np.std(heard) == pytest.approx(0.35, abs=0.03)


def test_a_playlist_opens_no_other_file(tmp_path):
    write_video(tmp_path / "real.mp4", shot("coffee", 3))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(MediaError, match="not a video"):
        read(tmp_path / "list.mp4")


def test_unreadable_files_are_explained(tmp_path):
    (tmp_path / "empty.mp4").touch()
    for name, cause in [("empty.mp4", "not a video"), ("missing.mp4", "No such file"), ("", "directory")]:
        with pytest.raises(MediaError, match=cause):
            read(tmp_path / name)


def test_the_frame_size_may_change_in_mid_stream(tmp_path):
    parts = [shot("coffee", 12, size=size) for size in [(192, 108), (96, 64)]]
    joined = b"".join(encode(tmp_path / "v.ts", part).read_bytes() for part in parts)
    assert [picture.shape[:2] for picture in read(joined)[2]] == [(108, 192)] * 12 + [(64, 96)] * 12
