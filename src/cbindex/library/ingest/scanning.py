"""Listing the files under folders, and dividing them into the batches that are committed together."""

import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cbindex.library.catalogue.files import Stamp
from cbindex.library.catalogue.paths import stamp_at

# Larger batches need fewer commits, but take more memory, and a kill loses more work.
_BATCH_FILES_PER_THREAD = 64
_BATCH_BYTES_PER_THREAD = 1 << 28

# Where systems keep thumbnails, snapshots and deleted files, in lower case. Those that start with a dot are hidden.
_SYSTEM_NAMES = {
    *("@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
    *("trashbox", "~snapshot"),  # Buffalo, NetApp
    *("$recycle.bin", "system volume information", "thumbs.db", "ehthumbs.db"),  # Windows
    *("__macosx", "network trash folder", "temporary items"),  # macOS
}
_OLD_WINDOWS_BINS = ("RECYCLER", "RECYCLED")  # in any other case these may be albums


class Sighting(NamedTuple):
    """A path as the scan found it. It has no stamp if it leads nowhere."""

    path: Path
    stamp: Stamp | None
    is_symlink: bool


class Exclusions:
    """A glob is matched with names or, if it has a slash, with the ends of paths, from the scanned folder's name on."""

    def __init__(self, globs: Iterable[str | os.PathLike[str]]) -> None:
        patterns = [Path(glob) for glob in globs]
        self._names = [each.name for each in patterns if len(each.parts) == 1]
        nested = [each for each in patterns if len(each.parts) > 1]
        self._ends = [f"*/{each.as_posix().removeprefix('**/')}" for each in nested if not each.is_absolute()]
        self._wholes = [os.path.realpath(each) for each in nested if not each.as_posix().startswith("*")]

    def covers(self, path: str, route: str) -> bool:
        """`route` is the way by which the scan came to `path`, as /folder/subfolder/name."""
        return (
            any(fnmatchcase(route.rpartition("/")[2], pattern) for pattern in self._names)
            or any(fnmatchcase(route, pattern) for pattern in self._ends)
            or any(path == pattern or fnmatchcase(path, pattern) for pattern in self._wholes)
        )

    def __bool__(self) -> bool:
        return bool(self._names or self._ends or self._wholes)


def scan(roots: Sequence[Path], store: Path, exclusions: Exclusions) -> list[Sighting]:
    """Each path once, in name order within each root. A folder that cannot be listed stands for itself."""
    visited = {store}
    return list({each.path: each for root in roots for each in _walk(root, visited, exclusions)}.values())


def _walk(root: Path, visited: set[Path], exclusions: Exclusions) -> Iterator[Sighting]:
    pending: list[tuple[Path, Path | os.DirEntry[str], str]] = [(root, root, f"/{root.name}")]
    while pending:
        path, entry, route = pending.pop()
        if exclusions and exclusions.covers(os.fspath(path), route):
            continue
        try:
            if not entry.is_dir():
                yield Sighting(path, stamp_at(path), entry.is_symlink())
            elif (folder := path.resolve()) not in visited:
                visited.add(folder)
                pending += [(folder / each.name, each, f"{route}/{each.name}") for each in reversed(_listing(folder))]
        except OSError:
            yield Sighting(path, None, False)


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((each for each in entries if not _is_left_out(each.name)), key=lambda each: each.name)


def _is_left_out(name: str) -> bool:
    return name.startswith(".") or is_system_name(name)


def is_system_name(name: str) -> bool:
    return name.lower() in _SYSTEM_NAMES or name in _OLD_WINDOWS_BINS


def batches(sightings: Iterable[Sighting], threads: int) -> Iterator[list[Path]]:
    """Further names of a file come in later batches than its first, so that it is read once, under its real name."""
    first: list[Sighting] = []
    further: list[Sighting] = []
    seen = set()
    for each in sorted(sightings, key=lambda each: each.is_symlink):
        identity = each.stamp.identity if each.stamp and each.stamp.inode else each.path
        (further if identity in seen else first).append(each)
        seen.add(identity)
    yield from _divided(first, threads)
    yield from _divided(further, threads)


def _divided(sightings: Iterable[Sighting], threads: int) -> Iterator[list[Path]]:
    batch: list[Path] = []
    size = 0
    for path, stamp, _ in sightings:
        batch.append(path)
        size += stamp.size if stamp else 0
        if len(batch) >= threads * _BATCH_FILES_PER_THREAD or (
            len(batch) >= threads and size >= threads * _BATCH_BYTES_PER_THREAD
        ):
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
