"""Index some photos, then find one of them from a cropped, turned copy.

    python examples/demo.py [FOLDER]

Without a folder it takes the photos that come with scikit-image.
"""

import argparse
import logging
from pathlib import Path

import skimage
from PIL import Image

import cbindex
from cbindex.media.images import read_image


def cropped_and_turned(path: Path) -> Image.Image:
    photo = Image.fromarray(read_image(path, max_side=1024).pixels).rotate(25, Image.Resampling.BICUBIC)
    return photo.crop((photo.width * 0.2, photo.height * 0.15, photo.width * 0.8, photo.height * 0.75))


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
        original = next(
            (file for file in photos if len(library.frame(file.keyframes[0]).features) > 200), photos[0]
        ).path
        print(f"\nSearching {len(library)} files with a cropped, turned copy of {original.name}\n")
        for hit in library.search(cropped_and_turned(original), k=5):
            where = "verified, at ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*hit.region) if hit.verified else ""
            print(f"{hit.score:8.2f}  {hit.path.name:28} {where}")


if __name__ == "__main__":
    try:
        main()
    except cbindex.CbindexError as error:
        raise SystemExit(error) from None
