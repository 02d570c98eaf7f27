import os
import zlib
from dataclasses import replace
from itertools import count

import pytest
from pictures import scene

from cbindex.library.catalogue import paths
from cbindex.library.catalogue.files import Content, Stamp, Still
from cbindex.library.ingest import identifying, relocating
from cbindex.library.ingest.readers import Reader


class Disk:
    """Tiny stand-ins for photos, all of one size and time, and a record of which were decoded or hashed."""

    def __init__(self, library, monkeypatch):
        self.library = library
        self.decoded = []
        self.hashed = []
        self._monkeypatch = monkeypatch
        self._frame = library.frame(scene(0, (64, 48))).packed()
        self._stamp_of = Stamp.of
        self._mounts = count(1)
        digest_of = paths.digest_of
        for module in identifying, relocating:
            monkeypatch.setattr(module, "digest_of", lambda path, *rest: self.hashed.append(path) or digest_of(path))

    def write(self, path, number, *, time=1_000_000, kind="photo"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{kind} {number:05}")
        os.utime(path, (time, time))
        return path

    def add(self, roots, **options):
        self.decoded.clear()
        self.hashed.clear()
        reader = Reader(lambda path: path.read_text().startswith("photo"), self._read)
        outcomes = self.library.add(roots, readers=[reader], **options)
        return {outcome.path.name: outcome.status for outcome in outcomes}

    def _read(self, path, *_):
        self.decoded.append(path)
        return Content("photo", (64, 48), [Still(self._frame)], {"number": int(path.read_text().split()[1])})

    def numbers(self):
        """What the library takes each path to hold."""
        return {file.path: file.details["number"] for file in self.library.files()}

    def remount(self, *, like_fat=False):
        """New numbers for the drive and its inodes. FAT has no ctime either."""
        mount = next(self._mounts)

        def stamp(path):
            real = self._stamp_of(path)
            inode = zlib.crc32(f"{mount} {real.inode}".encode())
            return replace(real, device=-mount, inode=inode, changed=real.modified if like_fat else real.changed)

        self._monkeypatch.setattr(Stamp, "of", stamp)


@pytest.fixture
def disk(empty, monkeypatch):
    return Disk(empty, monkeypatch)
