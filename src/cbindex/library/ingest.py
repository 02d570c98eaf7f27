"""Adding files: find what is new, read it on all cores, and commit it in batches, so that a killed run resumes."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import xxhash
from threadpoolctl import threadpool_limits

from cbindex.errors import InputError, MediaError, MissingExtraError
from cbindex.library.catalogue import Content, File, Stamp, Still
from cbindex.library.frames import Describer, Packed, Settings
from cbindex.library.shelves import Shelves
from cbindex.library.video_reader import is_video, read_video
from cbindex.media import images
from cbindex.threads import in_parallel, thread_count

_BATCH_FILES_PER_THREAD = 64
_BATCH_BYTES_PER_THREAD = 1 << 28
_HASHED_AT_ONCE = 1 << 20  # bytes


class Reader(NamedTuple):
    """How one kind of file becomes keyframes. `accepts` reads no more than a header; `read` raises `MediaError`."""

    accepts: Callable[[Path], bool]
    read: Callable[[Path, Settings, Describer, int | None], Content]  # the number is `threads`


def _read_photo(path: Path, settings: Settings, describe: Describer, _threads: int | None) -> Content:
    picture = images.read_image(path, settings.side)
    return Content("photo", picture.size, [Still(describe(picture.pixels))])


READERS = [Reader(images.is_image, _read_photo), Reader(is_video, read_video)]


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


def absolute(path: str | os.PathLike[str]) -> Path:
    """The one spelling under which a path is catalogued. A link to a file keeps its own name."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def is_gone(file: File) -> bool:
    """Whether a file was deleted or moved away, as opposed to being on a drive that is not there."""
    try:
        if file.path.exists():
            return False
        folder = next(parent for parent in file.path.parents if parent.exists())
        return folder.stat().st_dev == file.stamp.device
    except OSError:
        return False


def ingest(
    shelves: Shelves, roots: Sequence[Path], threads: int | None, progress: Progress | None, readers: Sequence[Reader]
) -> list[Outcome]:
    for root in roots:
        if not os.path.lexists(root) and not any(file.path.is_relative_to(root) for file in shelves.catalogue.files()):
            raise InputError(f"there is no file or folder {root}")
    paths = list(dict.fromkeys(path for root in roots for path in _walk(root, shelves.store.path.resolve())))
    outcomes: list[Outcome] = []
    if progress:
        progress([], len(paths))
    with threadpool_limits(1, "blas"):  # every core has a picture of its own
        for batch in _batches(paths, thread_count(threads)):
            examiner = _Examiner(shelves, readers, threads)
            found = examiner.examine_all(batch)
            if any(isinstance(each, _Reading) for each in found):
                with shelves.store.transaction():
                    fresh: dict[int, Packed] = {}
                    found = [_record(shelves, examiner, each, fresh) for each in found]
                    shelves.update(fresh, coming=len(paths) - len(outcomes) - len(batch), threads=threads)
            committed = [each for each in found if isinstance(each, Outcome)]
            outcomes += committed
            if progress:
                progress(committed, len(paths))
        shelves.update(threads=threads)
    return outcomes


def _walk(root: Path, store: Path) -> Iterator[Path]:
    """Files in name order, leaving out hidden ones and the store. A folder that cannot be listed stands for itself."""
    visited, pending = {store}, [root]
    while pending:
        path = pending.pop()
        try:
            if not path.is_dir():
                yield path
            elif (folder := path.resolve()) not in visited:
                visited.add(folder)
                pending += sorted((each for each in folder.iterdir() if not each.name.startswith(".")), reverse=True)
        except OSError:
            yield path


def _batches(paths: Iterable[Path], threads: int) -> Iterator[list[Path]]:
    batch, size = list[Path](), 0
    for path in paths:
        batch.append(path)
        size += path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (Path.is_file may raise)
        if len(batch) >= threads * _BATCH_FILES_PER_THREAD or (
            len(batch) >= threads and size >= threads * _BATCH_BYTES_PER_THREAD
        ):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Examiner:
    """Does all the slow work on files. It writes nothing."""

    def __init__(self, shelves: Shelves, readers: Sequence[Reader], threads: int | None) -> None:
        self._shelves, self._readers, self._threads = shelves, readers, threads
        self._describer = Describer(shelves.describer())

    def examine_all(self, paths: Sequence[Path]) -> list[Outcome | _Reading]:
        """In other threads, so that this one is free to hear Ctrl-C."""
        entries = [(path, self._shelves.catalogue.file_at(path)) for path in paths]  # as this thread sees them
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
            if _same_content(self._shelves, path, digest):
                return _Reading(path, stamp, digest, None)
            content = reader.read(path, self._shelves.settings, self._describer, self._threads)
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


def _same_content(shelves: Shelves, path: Path, digest: str) -> File | None:
    """The entry that already describes this file: its own if it was only touched, or the one that it moved from."""
    if known := shelves.catalogue.file_at(path):
        return known if known.digest == digest else None
    gone = [twin for twin in shelves.catalogue.files_with(digest) if is_gone(twin)]
    return min(gone, key=lambda twin: twin.path.name != path.name, default=None)


def _record(shelves: Shelves, examiner: _Examiner, found: Outcome | _Reading, fresh: dict[int, Packed]) -> Outcome:
    """Enter one file. The catalogue is consulted anew, since it may have changed while the file was read."""
    if isinstance(found, Outcome):
        return found
    path, stamp, digest, content = found
    if same := _same_content(shelves, path, digest):
        shelves.catalogue.restamp(same, path, stamp)
        return Outcome(path, "unchanged" if same.path == path else "moved")
    known = shelves.catalogue.file_at(path)
    if content is None:  # a twin has claimed the entry
        return _record(shelves, examiner, examiner.examine(path, known), fresh)
    if known:
        shelves.remove([known])
    file = shelves.catalogue.add(path, stamp, digest, content)
    if content.footage:
        shelves.reels.add(file, content.footage)
    fresh.update(zip(file.keyframes, (still.frame for still in content.stills), strict=True))
    return Outcome(path, "partial" if content.damage else "updated" if known else "added", content.damage)
