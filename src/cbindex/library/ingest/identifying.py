"""Which entry of the catalogue a file is: its own, that of a file that it is a link to, or one that it moved from."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cbindex.library.catalogue.files import Catalogue, File, Stamp
from cbindex.library.catalogue.paths import digest_of, is_gone, is_unchanged, same_file, stamp_at
from cbindex.library.ingest.scanning import Sighting


class Entries(NamedTuple):
    """The entries that have the bytes of one file."""

    best: File | None  # the one that stands for it
    named: list[File]  # those whose path leads to it
    twins: list[File]  # all


class Identifier:
    """Serves one `add`, of these `pending` files. Of the `confirmed` ones the digest is known."""

    def __init__(
        self,
        catalogue: Catalogue,
        pending: Sequence[Sighting],
        confirmed: Mapping[Path, File],
        check: Callable[[], None],
    ) -> None:
        self._catalogue = catalogue
        self._check = check
        self._pending = {each.path for each in pending}
        self._awaited = {_lineage(each.stamp) for each in pending if each.stamp and each.stamp.inode}
        self._digests = {
            (path, stamp.identity): confirmed[path].digest for path, stamp, _ in pending if stamp and path in confirmed
        }

    def digest(self, path: Path, stamp: Stamp) -> str:
        if (path, stamp.identity) not in self._digests:
            self._digests[path, stamp.identity] = digest_of(path, self._check)
        return self._digests[path, stamp.identity]

    def entries(self, path: Path, stamp: Stamp, digest: str) -> Entries:
        """An entry follows its inode if the scan has seen that, and otherwise its bytes and its name."""
        twins = self._catalogue.files_with(digest)
        open_to_it = [
            twin for twin in twins if _lineage(twin.stamp) == _lineage(stamp) or not self._is_awaited_elsewhere(twin)
        ]
        named = [
            twin
            for twin in open_to_it
            if (twin.path == path or same_file(twin.path, path)) and not self._catalogue.is_displaced(twin)
        ]
        # Beside an entry of its own, a file takes only one that was made of this very inode.
        claimable = [twin for twin in open_to_it if not named or _lineage(twin.stamp) == _lineage(stamp)]
        free = [twin for twin in claimable if twin not in named and self._has_left(twin)]

        def preference(twin: File) -> tuple[bool, ...]:
            return _lineage(twin.stamp) == _lineage(stamp), not twin.outdated, twin.path.name == path.name

        return Entries(max([*named, *free], key=preference, default=None), named, twins)

    def _is_awaited_elsewhere(self, file: File) -> bool:
        """Whether the scan has seen its inode, but not at its path."""
        if _lineage(file.stamp) not in self._awaited:
            return False
        now = stamp_at(file.path)
        return now is None or _lineage(now) != _lineage(file.stamp)

    def _has_left(self, file: File) -> bool:
        """Whether it is known to be no longer at its path. One on a drive that is away has not left."""
        if self._catalogue.is_displaced(file) or is_gone(file):
            return True
        if (now := stamp_at(file.path)) is None:
            return False
        if now.size != file.bytes or not file.online or self._is_awaited_elsewhere(file):
            return True
        if file.path not in self._pending and is_unchanged(file):
            return False
        try:
            return self.digest(file.path, now) != file.digest
        except OSError:
            return False


def _lineage(stamp: Stamp) -> tuple[int | None, ...]:
    """What a file keeps when it is renamed."""
    return stamp.size, stamp.modified, stamp.device, stamp.inode
