"""How the paths in a catalogue relate to what is on disk now."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import xxhash

from cbindex.library.catalogue.files import Catalogue, File, Stamp

_HASHED_AT_ONCE = 1 << 20  # bytes
_EXCERPT_PART = 1 << 14  # bytes; more tell more files apart, and slow the scan of a renumbered drive


def absolute(path: str | os.PathLike[str]) -> Path:
    """The one spelling under which a path is catalogued. A link to a file keeps its own name."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def is_gone(file: File) -> bool:
    """Whether a file was deleted or moved away, as opposed to being on a drive that is not there."""
    try:
        return not file.path.is_file() and device_around(file.path) == file.stamp.device
    except OSError:
        return False


def device_around(path: Path) -> int | None:
    """That of the nearest folder above it that exists."""
    try:
        return Stamp.of(next(parent for parent in path.parents if parent.exists())).device
    except OSError:
        return None


def is_unchanged(file: File) -> bool:
    """Whether its path leads to what was indexed. It is read only if it was renamed, replaced or given new rights."""
    now = stamp_at(file.path)
    if now is None or now != file.stamp:
        return False
    try:
        return file.stamp.changed in (now.changed, None) or _digest_once(file.path, now.identity) == file.digest
    except OSError:
        return False


def same_file(a: Path, b: Path) -> bool:
    """Whether both lead to one file now, through a link or a second mount, so that deleting one may delete both."""
    first = stamp_at(a)
    second = stamp_at(b)
    return bool(first and second and first.inode and first.identity == second.identity)


def linked_file(catalogue: Catalogue, path: Path) -> File | None:
    """The file of which `add` found this path to be a further name, if it still is."""
    return next((file for file in catalogue.link_targets(path) if same_file(file.path, path)), None)


def stamp_at(path: Path) -> Stamp | None:
    try:
        return Stamp.of(path)
    except OSError:
        return None


def digest_of(path: Path, check: Callable[[], None] = lambda: None) -> str:
    """A hash of all its bytes. `check` is called often, and may raise to stop it."""
    digest = xxhash.xxh128()
    with path.open("rb") as file:
        while block := file.read(_HASHED_AT_ONCE):
            check()
            digest.update(block)
    return digest.hexdigest()


def excerpt_of(path: Path) -> str | None:
    """A hash of its start, its middle and its end. None if it cannot be read."""
    digest = xxhash.xxh64()
    try:
        with path.open("rb", buffering=0) as file:
            last = max(0, file.seek(0, os.SEEK_END) - _EXCERPT_PART)
            for start in sorted({0, last // 2, last}):
                file.seek(start)
                digest.update(file.read(_EXCERPT_PART))
    except OSError:
        return None
    return digest.hexdigest()


@lru_cache(1024)
def _digest_once(path: Path, _identity: object) -> str:
    return digest_of(path)
