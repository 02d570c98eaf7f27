"""Adding files: find what is new, read it on all cores, and commit it in batches, so that a killed run resumes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import xxhash
from threadpoolctl import threadpool_limits

from cbindex.errors import InputError, MediaError, MissingExtraError
from cbindex.library.catalogue.files import Content, File, Stamp
from cbindex.library.catalogue.paths import is_gone
from cbindex.library.database import Database
from cbindex.library.frames import Describer, Packed
from cbindex.library.ingest.readers import Reader
from cbindex.library.ingest.scanning import batches, walk
from cbindex.threads import in_parallel, thread_count

_HASHED_AT_ONCE = 1 << 20  # bytes


@dataclass(frozen=True)
class Outcome:
    """What `add` did with a file: added, updated, moved, unchanged, partial or skipped. The last two have a reason."""

    path: Path
    status: str
    reason: str | None = None


Progress: TypeAlias = Callable[[Sequence[Outcome], int], None]  # the files just committed, and the number of all


class _Reading(NamedTuple):
    """A file that the catalogue must hear of. It has no content if the catalogue holds that already."""

    path: Path
    stamp: Stamp
    digest: str
    content: Content | None


def ingest(
    database: Database, roots: Sequence[Path], threads: int | None, progress: Progress | None, readers: Sequence[Reader]
) -> list[Outcome]:
    for root in roots:
        if not os.path.lexists(root) and not any(file.path.is_relative_to(root) for file in database.catalogue.files()):
            raise InputError(f"there is no file or folder {root}")
    paths = list(dict.fromkeys(path for root in roots for path in walk(root, database.store.path.resolve())))
    outcomes: list[Outcome] = []
    if progress:
        progress([], len(paths))
    with threadpool_limits(1, "blas"):  # every core has a picture of its own
        for batch in batches(paths, thread_count(threads)):
            examiner = _Examiner(database, readers, threads)
            found = examiner.examine_all(batch)
            if any(isinstance(each, _Reading) for each in found):
                with database.store.transaction():
                    fresh: dict[int, Packed] = {}
                    found = [_record(database, examiner, each, fresh) for each in found]
                    database.update(fresh, coming=len(paths) - len(outcomes) - len(batch), threads=threads)
            committed = [each for each in found if isinstance(each, Outcome)]
            outcomes += committed
            if progress:
                progress(committed, len(paths))
        database.update(threads=threads)
    return outcomes


class _Examiner:
    """Does all the slow work on files. It writes nothing."""

    def __init__(self, database: Database, readers: Sequence[Reader], threads: int | None) -> None:
        self._database = database
        self._readers = readers
        self._threads = threads
        self._describer = Describer(database.describer())

    def examine_all(self, paths: Sequence[Path]) -> list[Outcome | _Reading]:
        """In other threads, so that this one is free to hear Ctrl-C."""
        entries = [(path, self._database.catalogue.file_at(path)) for path in paths]  # as this thread sees them
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(in_parallel, lambda entry: self.examine(*entry), entries, self._threads).result()
            except BaseException:
                self._describer.interrupted = True
                raise

    def examine(self, path: Path, known: File | None) -> Outcome | _Reading:
        self._describer.check()
        try:
            stamp = Stamp.of(path)
            if known and known.stamp == stamp:
                return Outcome(path, "unchanged")
            if not path.is_file():
                reason = "the folder cannot be listed" if path.is_dir() else "not a regular file"
                return Outcome(path, "skipped", reason)
            reader = next((reader for reader in self._readers if reader.accepts(path)), None)
            if reader is None:
                return Outcome(path, "skipped", "not in a known format" if stamp.size else "the file is empty")
            digest = self._digest(path)
            if _same_content(self._database, path, digest):
                return _Reading(path, stamp, digest, None)
            content = reader.read(path, self._database.settings, self._describer, self._threads)
            return _Reading(path, stamp, digest, content)
        except FileNotFoundError:
            return Outcome(path, "skipped", "not there now; what the library knows of it is kept")
        except (MediaError, MissingExtraError, OSError) as error:
            return Outcome(path, "skipped", getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: "))

    def _digest(self, path: Path) -> str:
        digest = xxhash.xxh128()
        with path.open("rb") as file:
            while block := file.read(_HASHED_AT_ONCE):
                self._describer.check()
                digest.update(block)
        return digest.hexdigest()


def _same_content(database: Database, path: Path, digest: str) -> File | None:
    """The entry that already describes this file: its own if it was only touched, or the one that it moved from."""
    if known := database.catalogue.file_at(path):
        return known if known.digest == digest else None
    gone = [twin for twin in database.catalogue.files_with(digest) if is_gone(twin)]
    return min(gone, key=lambda twin: twin.path.name != path.name, default=None)


def _record(database: Database, examiner: _Examiner, found: Outcome | _Reading, fresh: dict[int, Packed]) -> Outcome:
    """Enter one file. The catalogue is consulted anew, since it may have changed while the file was read."""
    if isinstance(found, Outcome):
        return found
    path, stamp, digest, content = found
    if same := _same_content(database, path, digest):
        database.catalogue.restamp(same, path, stamp)
        return Outcome(path, "unchanged" if same.path == path else "moved")
    known = database.catalogue.file_at(path)
    if content is None:  # a twin has claimed the entry
        return _record(database, examiner, examiner.examine(path, known), fresh)
    if known:
        database.remove([known])
    file = database.catalogue.add(path, stamp, digest, content)
    if content.footage:
        database.videos.add(file, content.footage)
    fresh.update(zip(file.keyframes, (still.frame for still in content.stills), strict=True))
    return Outcome(path, "partial" if content.damage else "updated" if known else "added", content.damage)
