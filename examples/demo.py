"""Index some photos, then find one of them from a cropped, turned copy. Then trace a still back to its video.

    python examples/demo.py [FOLDER]

Without a folder it takes the photos that come with scikit-image.
"""

import argparse
import io
import logging
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import skimage
from PIL import Image, ImageOps

import cbindex
from cbindex.media.encoding import write_video
from cbindex.media.images import read_image
from cbindex.media.video import Video


def cropped_and_turned(path: Path) -> Image.Image:
    photo = Image.fromarray(read_image(path, max_side=1024).pixels).rotate(25, Image.Resampling.BICUBIC)
    return photo.crop((photo.width * 0.2, photo.height * 0.15, photo.width * 0.8, photo.height * 0.75))


def pan_over(path: Path) -> Iterator[np.ndarray]:
    photo = np.asarray(ImageOps.fit(Image.fromarray(read_image(path, max_side=1024).pixels), (640, 480)))
    return (photo[2 * step : 2 * step + 270, 2 * step : 2 * step + 480] for step in range(75))


def trace_a_still(photos: list[Path]) -> None:
    """Film pans over the photos as two videos, and search them with a poor JPEG of one frame."""
    with tempfile.TemporaryDirectory() as folder, cbindex.Library() as library:
        for name, shown in {"tape-1.mp4": photos[::2], "tape-2.mp4": photos[1::2]}.items():
            if shown:
                write_video(Path(folder, name), (picture for photo in shown for picture in pan_over(photo)))
        library.add(folder)
        with Video(Path(folder, "tape-1.mp4")) as video:
            frame = next(frame for frame in video.frames() if frame.time >= 3 * (len(photos[::2]) - 1) + 2.2)
            Image.fromarray(frame.picture(320)).save(still := io.BytesIO(), "JPEG", quality=30)
        print(f"\nSearching videos of {len(photos)} shots with a still from {frame.time:.1f} s into tape-1.mp4\n")
        for hit in library.search(still.getvalue(), k=3):
            where = "at {:.1f} s, in the shot from {:.1f} to {:.1f} s".format(hit.time, *hit.span)
            print(f"{hit.score:8.2f}  {hit.path.name:28} {'verified, ' * hit.verified}{where}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path(skimage.data_dir))
    folder = parser.parse_args().folder
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    with cbindex.Library() as library:  # temporary; give it a path to keep it
        print(f"Indexing {folder}")
        library.add(folder)
        photos = [file for file in library.files() if file.kind == "photo"]
        if not photos:
            raise SystemExit(f"{folder} holds no photo")
        textured = (file.path for file in photos if len(library.frame(file.keyframes[0]).features) > 200)
        chosen = list(islice(textured, 4)) or [photos[0].path]
        original = chosen[0]
        print(f"\nSearching {len(library)} files with a cropped, turned copy of {original.name}\n")
        for hit in library.search(cropped_and_turned(original), k=5):
            where = "verified, at ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*hit.region) if hit.verified else ""
            print(f"{hit.score:8.2f}  {hit.path.name:28} {where}")
    trace_a_still(chosen)


if __name__ == "__main__":
    try:
        main()
    except cbindex.CbindexError as error:
        raise SystemExit(error) from None
