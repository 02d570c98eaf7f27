"""Which files are surely what the catalogue says, going by their stamps, without reading them.

Size and time are not enough: files that share both may swap names. Inodes tell such files apart, but some drives
number their files anew at each mount. So a new inode is a reason to read a file only if it has a look-alike.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from cbindex.lazy import cached_property
from cbindex.library.catalogue.files import Catalogue, File, Stamp
from cbindex.library.catalogue.paths import device_around, linked_file
from cbindex.library.ingest.scanning import Sighting

_Looks: TypeAlias = tuple[int, int, int | None]


class LookAlikes:
    """Among the files of a catalogue and some `strangers`, those that only their inodes tell apart."""

    def __init__(self, files: Iterable[File], strangers: Iterable[Stamp] = ()) -> None:
        self._digests: dict[_Looks, set[str | None]] = defaultdict(set)
        for file in files:
            self._digests[_looks(file.stamp)].add(file.digest)
        for stamp in strangers:
            for changed in stamp.changed, None:
                self._digests[stamp.size, stamp.modified, changed].add(None)

    def __contains__(self, file: File) -> bool:
        return len(self._digests.get(_looks(file.stamp), ())) > 1


class StampCheck:
    """The sightings of one scan against the catalogue. `confirmed` has the file at each path that needs no hashing."""

    def __init__(self, catalogue: Catalogue, sightings: Sequence[Sighting]) -> None:
        self._catalogue = catalogue
        self._stamps = {each.path: each.stamp for each in sightings if each.stamp}
        self._known = {path: file for path in self._stamps if (file := catalogue.file_at(path))}
        strangers = [path for path in self._stamps if path not in self._known]
        self._links = {path: file for path in strangers if (file := linked_file(catalogue, path))}
        self.confirmed = {path: file for path, file in self._known.items() if self._vouches(file, self._stamps[path])}
        self.links = {
            path: file
            for path, file in self._links.items()
            if not file.outdated and self._vouches(file, self._stamps[path])
        }

    def _vouches(self, file: File, now: Stamp) -> bool:
        if now != file.stamp or file.stamp.changed not in (now.changed, None):
            return False
        return bool(now.inode and now.inode == file.stamp.inode) or file not in self._look_alikes

    @cached_property
    def _look_alikes(self) -> LookAlikes:
        strangers = self._stamps.keys() - self._known.keys() - self._links.keys()
        return LookAlikes(self._all_files, (self._stamps[path] for path in strangers))

    @cached_property
    def _all_files(self) -> list[File]:
        at_hand = {file.id: file for file in self._known.values()}
        return [*at_hand.values(), *self._catalogue.files(but=at_hand)]

    def remounted(self, roots: Sequence[Path]) -> Mapping[int, int]:
        """By id, the new device of each file on a drive that has a new number. With the old, none counts as deleted."""
        changes = {(file.stamp.device, self._stamps[path].device) for path, file in self.confirmed.items()}
        if not (changes := {(old, new) for old, new in changes if old != new}):
            return {}
        devices = {}
        for file in self._all_files:
            if now := self._stamps.get(file.path):
                device: int | None = now.device
            else:
                device = device_around(file.path) if any(map(file.path.is_relative_to, roots)) else None
            if device is not None and (file.stamp.device, device) in changes:
                devices[file.id] = device
        return devices


def _looks(stamp: Stamp) -> _Looks:
    return stamp.size, stamp.modified, stamp.changed
