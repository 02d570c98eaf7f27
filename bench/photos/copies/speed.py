"""What `duplicates` costs beside `add`, in a large library of made-up photos."""

import json
import resource
import subprocess
import sys
import time

import cv2
import numpy as np
from PIL import Image

import cbindex
from bench.photos.copies.edits import EDITS
from bench.photos.copies.quality import forget_verdicts

_COPY_EVERY = 20
_LATER = 20  # photos that are added after the first search


def _collage(sources, width, chance):
    """Twelve pieces of real photos, each bent in its own way, so that no two collages have a piece in common."""
    side = width // 4
    grid = np.dstack(np.meshgrid(np.arange(side), np.arange(side))).astype(np.float32) - side / 2
    pieces = []
    for source in chance.choice(len(sources), 12):
        pixels = sources[source]
        bend = cv2.resize(
            chance.normal(0, side / 14, (5, 5, 2)).astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC
        )
        turn = cv2.getRotationMatrix2D((0, 0), chance.uniform(0, 360), chance.uniform(0.5, 0.9))
        turn[:, 2] = chance.uniform(0.2, 0.8, 2) * pixels.shape[1::-1]
        pieces.append(
            cv2.remap(pixels, cv2.transform(grid, turn) + bend, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        )
    return np.vstack([np.hstack(pieces[row : row + 4]) for row in (0, 4, 8)])


def _photos(sets, count, width):
    """One in twenty is an edited copy of the one before it."""
    folder = sets.work / f"collages-{width}"
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number:06}.jpg" for number in range(count)]
    if missing := [number for number, path in enumerate(paths) if not path.exists()]:
        sources = [cv2.imread(str(path)) for path in sets.photos("oxford/photos") + sets.photos("corel")]
        edits = [edit for named in EDITS.values() for edit in named.values()]
        for number in missing:
            if number % _COPY_EVERY == 1:
                edit = edits[number // _COPY_EVERY % len(edits)]
                edit(Image.open(paths[number - 1])).convert("RGB").save(paths[number], quality=85)
            else:
                pixels = _collage(sources, width, np.random.default_rng(number))
                cv2.imwrite(str(paths[number]), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return paths


def _cpu(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def cost(sets, options):
    """CPU time of `add`, and of `duplicates`: at first, with nothing changed, and after 20 more photos."""
    paths = _photos(sets, options.photos + _LATER, options.width)
    store = sets.work / f"collages-{options.width}-{options.photos}.cbi"
    noted = store.with_suffix(".json")  # a library that is reused keeps the time that it took
    with cbindex.Library() as library:
        library.add(paths[:20])
        library.duplicates()  # loads the kernels
    with cbindex.Library(store) as library:
        if not noted.exists():
            noted.write_text(json.dumps(_cpu(lambda: library.add(paths[:-_LATER]))[0]))
        adding = json.loads(noted.read_text())
        library.remove(paths[-_LATER:])
        forget_verdicts(library)
        first, pairs = _cpu(library.duplicates)
        print(f"add {adding:.0f} s; duplicates {first:.1f} s, or {first / adding:.1%} of it, for {len(pairs)} pairs")
        print(f"nothing changed: {_cpu(library.duplicates)[0]:.2f} s")
        library.add(paths[-_LATER:])
        print(f"after {_LATER} more photos: {_cpu(library.duplicates)[0]:.2f} s")
    subprocess.run([sys.executable, "-m", "cbindex", "duplicates", store], check=True, capture_output=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"nothing changed, the whole command: {used.ru_utime + used.ru_stime:.2f} s")
