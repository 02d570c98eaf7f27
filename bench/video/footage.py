"""Videos with known answers, composed from real clips: edited copies, transitions and scenes.

Each is made once and kept in a cache folder, with its ground truth beside it as JSON.
"""

import json
from itertools import islice

import cv2
import numpy as np

from cbindex.media.encoding import write_video
from cbindex.media.video import SOUND_RATE, Video

WIDTH, HEIGHT, RATE = 480, 270, 25

# Model-labelled: these clips hold cuts of their own, which would spoil a montage's ground truth.
ALREADY_CUT = {
    "DiBm_b-eV8Q.0",
    "2jKXlH_ceCo.11",
    "AvVDsFBc6bA.0",
    "ejFT0e4YP0s.15",
    "6fHASeSrH8w.43",
    "mPRA4vBnxx0.12",
    "Idu_-Ar4C5E.17",
    "Vg7WOOQrErw.28",
}


def single_shots(data):
    return [clip for clip in sorted((data / "clips").glob("*.mp4")) if clip.stem not in ALREADY_CUT]


def read_clip(path, width=WIDTH, height=HEIGHT):
    """The clip's pictures at RATE frames a second."""
    with Video(path, threads=1) as video:
        pictures = []
        for frame in video.frames():
            while len(pictures) <= frame.time * RATE + 0.5:
                pictures.append(frame.resized(width, height))
    return pictures


def cached(truth_path, make):
    if not truth_path.exists():
        truth_path.parent.mkdir(parents=True, exist_ok=True)
        truth_path.write_text(json.dumps(make()))
    return json.loads(truth_path.read_text())


def with_logo_and_caption(picture):
    """The same channel marks on every clip, so that they tempt a false match."""
    picture = picture.copy()
    cv2.rectangle(picture, (385, 12), (468, 58), (200, 20, 30), -1)
    cv2.putText(picture, "TV 24", (390, 45), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2, cv2.LINE_AA)
    cv2.rectangle(picture, (0, 222), (WIDTH, 258), (10, 20, 90), -1)
    text = "BREAKING: footage from our archive"
    cv2.putText(picture, text, (14, 248), cv2.FONT_HERSHEY_SIMPLEX, 0.75, (255, 255, 255), 2, cv2.LINE_AA)
    return picture


def pan(photo, count, rng, size=(WIDTH, HEIGHT), zoom=1.3):
    """A camera drifting over a photo."""
    large = cv2.resize(photo, None, fx=zoom * size[0] / photo.shape[1], fy=zoom * size[1] / photo.shape[0])
    start, end = rng.random((2, 2)) * (zoom - 1) * np.array(size)
    for x, y in np.linspace(start, end, count):
        yield cv2.warpAffine(large, np.array([[1, 0, -x], [0, 1, -y]]), size, borderMode=cv2.BORDER_REFLECT)


def edits(pictures, hosts, rng):
    """Yield (name, pictures, first second used, last second used) for each kind of copy."""
    length = len(pictures) / RATE
    turn = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), rng.choice([-1, 1]) * rng.uniform(3, 8), 1)
    left, top = (rng.random(2) * 0.3 * (WIDTH, HEIGHT)).astype(int)
    levels = (np.arange(256)[:, None] / 255) ** rng.uniform(0.6, 1.4, 3) * rng.uniform(190, 280, 3) + 10
    curves = levels.clip(0, 255).astype(np.uint8)[None]
    per_picture = {
        "transcoded": lambda p: cv2.resize(p, (320, 180), interpolation=cv2.INTER_LINEAR),
        "captioned": with_logo_and_caption,
        "barred": lambda p: cv2.copyMakeBorder(cv2.resize(p, (400, 224)), 48, 48, 40, 40, cv2.BORDER_CONSTANT),
        "recoloured": lambda p: cv2.LUT(cv2.cvtColor(p, cv2.COLOR_RGB2BGR), curves),
        "grey": lambda p: cv2.cvtColor(cv2.cvtColor(p, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
        "mirrored": lambda p: cv2.flip(p, 1),
        "cropped": lambda p: p[top : top + 188, left : left + 336],  # 30% off the width and off the height
        "rotated": lambda p: cv2.warpAffine(p, turn, (WIDTH, HEIGHT)),
    }
    for name, edit in per_picture.items():
        yield name, map(edit, pictures), 0, length
    speed = rng.choice([0.8, 1.2, 1.5])
    yield "retimed", [pictures[int(at)] for at in np.arange(0, len(pictures), speed)], 0, length
    first = int(rng.integers(len(pictures) - 2 * RATE + 1))
    yield "excerpt", pictures[first : first + 2 * RATE], first / RATE, first / RATE + 2
    before, after = (pan(host, int(rng.integers(40, 80)), rng) for host in hosts)
    yield "inserted", [*before, *pictures, *after], 0, length


def edited_copies(data, cache, count):
    """{path: (clip, edit, first second, last second)} for `count` clips and eleven copies of each."""
    photos = sorted((data / "corel").rglob("*.jpg"))[::4]
    truth = {}
    for number, clip in enumerate(sorted((data / "clips").glob("*.mp4"))[:count]):

        def make(number=number, clip=clip):
            pictures = read_clip(clip)
            hosts = [cv2.imread(str(photo))[..., ::-1] for photo in photos[2 * number : 2 * number + 2]]
            made = [("original", 0, len(pictures) / RATE)]
            for name, edited, first, last in edits(pictures, hosts, np.random.default_rng(number)):
                path = cache / "copies" / f"{number:02}-{name}.mp4"
                write_video(path, edited, RATE, quality=34 if name == "transcoded" else 27)
                made.append((name, first, last))
            return made

        for name, first, last in cached(cache / "copies" / f"{number:02}.json", make):
            path = clip if name == "original" else cache / "copies" / f"{number:02}-{name}.mp4"
            truth[str(path.resolve())] = (number, name, first, last)
    return truth


def blend(kind, old, new, progress):
    if kind == "dissolve":
        return cv2.addWeighted(old, 1 - progress, new, progress, 0)
    if kind == "fade":
        return cv2.convertScaleAbs(old if progress < 0.5 else new, alpha=abs(1 - 2 * progress))
    mixed = old.copy()
    part = np.s_[:, : round(progress * old.shape[1])] if kind == "wipe" else np.s_[: round(progress * old.shape[0])]
    mixed[part] = new[part]
    return mixed


def flashed(pictures, rng):
    """Light one to three frames in mid-shot, sometimes to near white."""
    first, gain = int(rng.integers(10, len(pictures) - 12)), rng.uniform(1.2, 2)
    lift, count = rng.uniform(50, 200), int(rng.integers(1, 4))
    lit = [cv2.convertScaleAbs(picture, alpha=gain, beta=lift) for picture in pictures[first : first + count]]
    return pictures[:first] + lit + pictures[first + count :]


def spliced(clips, style, rng, spans):
    """Yield the pictures of a montage, and append each transition's (first, last) frame to `spans`."""
    held, written = [], 0
    for clip in clips:
        shot = read_clip(clip, 320, 180)
        if style == "fast":
            shot = shot[int(rng.integers(20)) :][: rng.choice([2, 3, 4, 6, 9, 15, 25])]
        elif style == "flashes":
            shot = flashed(shot, rng)
        if held:
            length = min(int(rng.integers(8, 31)), len(held) - 12, len(shot) - 24) if style == "gradual" else 0
            kind = rng.choice(["dissolve", "dissolve", "dissolve", "fade", "fade", "wipe", "wipe down"])
            kept = len(held) - length
            yield from held[:kept]
            for step in range(length):
                yield blend(kind, held[kept + step], shot[step], (step + 1) / (length + 1))
            spans.append((written + kept, written + kept + length))
            written, shot = written + kept + length, shot[length:]
        held = shot
    yield from held


def montage(data, cache, style, seed):
    """(path, spans) of all the clips joined in a `style`: "gradual", "fast" or "flashes"."""
    path = cache / "montages" / f"{style}-{seed}.mp4"

    def make():
        rng, spans = np.random.default_rng(seed), []
        write_video(path, spliced(rng.permutation(single_shots(data)), style, rng, spans), RATE)
        return spans

    return path, cached(path.with_suffix(".json"), make)


def sound_of(clip):
    pieces = []
    with Video(clip, threads=1, rough=True) as video:
        for _ in video.frames(lambda _, samples: pieces.append(samples)):
            pass
    return np.concatenate(pieces or [np.zeros(1, np.float32)])


def camera_views(pictures, rng):
    """Three set-ups on one location: the wide view and two closer ones."""
    views = [pictures]
    for share in rng.uniform(0.5, 0.75, 2):
        height, width = (share * np.array(pictures[0].shape[:2])).astype(int)
        top, left = (rng.random(2) * (1 - share) * pictures[0].shape[:2]).astype(int)
        views.append([picture[top : top + height, left : left + width] for picture in pictures])
    return views


def film(data, cache, seed, scenes=12):
    """(path, first frames of its later scenes). A scene cuts between views of one to three clips, over one sound."""
    path = cache / "films" / f"film-{seed}.mp4"

    def make():
        rng = np.random.default_rng(seed)
        clips = iter(rng.permutation(single_shots(data)))
        shots, sound, starts = [], [], []
        for _ in range(scenes):
            sources = list(islice(clips, rng.integers(1, 4)))
            views = [view for clip in sources for view in camera_views(read_clip(clip), rng)]
            starts.append(len(shots))
            view = 0
            for _ in range(rng.integers(5, 12)):
                view = (view + int(rng.integers(1, len(views)))) % len(views)
                pictures = views[view][rng.integers(20) :][: rng.integers(25, 50)]
                shots += [cv2.resize(picture, (256, 144)) for picture in pictures]
            sound.append(np.resize(sound_of(sources[0]), (len(shots) - starts[-1]) * SOUND_RATE // RATE))
        write_video(path, shots, RATE, sound=np.concatenate(sound))
        return starts[1:]

    return path, cached(path.with_suffix(".json"), make)
