"""Which files are relevant to which. Files are named by their resolved paths, as text."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cbindex.errors import InputError
from cbindex.evaluation.tables import MISSING, column_name, is_total, read_rows

_COLUMNS = {
    "path": ("path", "file", "filename", "file_name", "image", "photo"),
    "group": ("group", "label", "class", "category"),
    "query": ("query",),
    "relevant": ("relevant", "match", "reference"),
    "copies": ("copies", "copy_group"),
}
_NO_LABEL = re.compile(r"^#(div/0!|name\?|null!|num!|ref!|value!)$|[\x00-\x1f]")  # a formula's error, or control codes


@dataclass(frozen=True)
class GroundTruth:
    relevant: dict[str, frozenset[str]]  # by query; a group's set includes the query
    copies: dict[str, str] = field(default_factory=dict)  # near-duplicates share a label, for NMAP


def from_folders(files: Iterable[str | Path]) -> GroundTruth:
    """Files are relevant to each other if they lie in the same folder."""
    return _from_groups((os.path.realpath(file), str(Path(file).absolute().parent)) for file in files)


def from_groups_of(files: Iterable[str | Path], size: int = 4) -> GroundTruth:
    """Groups by the last number in each file's name, as in UKBench: 0 to 3, 4 to 7 and so on."""
    groups = []
    for file in map(Path, files):
        if not (numbers := re.findall(r"\d+", file.stem)):
            raise InputError(f"groups of {size} need a number in each file's name, and {file} has none")
        groups.append((os.path.realpath(file), str(int(numbers[-1]) // size)))
    return _from_groups(groups)


def from_csv(path: str | Path) -> GroundTruth:
    """A table with columns `path` and `group`, or `query` and `relevant`; paths are relative to its folder.

    An optional column `copies` gives near-duplicates among the paths, or the relevant files, a common label.
    """
    path = Path(path)
    rows = read_rows(path)
    places = _header(path, rows)
    by_group = "group" in places
    file_column, key_column = ("path", "group") if by_group else ("relevant", "query")
    pairs = []
    copies = {}
    for line, cells in rows:
        record = {name: cells[place] for name, place in places.items() if place < len(cells)}
        name = record.get(file_column, "")
        key = record.get(key_column, "")
        if is_total(name if by_group else key):
            raise InputError(f"{path}, line {line}: it looks like a row of totals: remove it")
        if not name or not (key or (by_group and os.path.lexists(path.parent / name))):
            raise InputError(f"{path}, line {line}: expected both {key_column} and {file_column}, not {cells}")
        file = _listed_file(path, line, name)
        if not by_group:
            pairs.append((file, _listed_file(path, line, key)))
        elif group := _label(path, line, key):  # or it is a distractor
            pairs.append((file, group))
        if label := _label(path, line, record.get("copies", "")):
            copies[file] = label
    if not pairs:
        raise InputError(f"{path} gives no file a {key_column}")
    return GroundTruth(_from_groups(pairs).relevant if by_group else _members(pairs), copies)


def _header(path: Path, rows: Iterator[tuple[int, list[str]]]) -> dict[str, int]:
    """The place of each known column. Rows above the header are passed over."""
    for _, cells in rows:
        names = list(map(column_name, cells))
        places = {
            column: names.index(name) for column, known in _COLUMNS.items() for name in known[::-1] if name in names
        }
        if {"query", "relevant"} <= places.keys():
            places.pop("group", None)
            return places
        if {"path", "group"} <= places.keys():
            return places
    raise InputError(f"{path} needs a header with the columns path and group, or query and relevant")


def _label(table: Path, line: int, text: str) -> str:
    """One spelling for labels that a person would take for the same. Marks such as n/a give none."""
    label = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
    if _NO_LABEL.search(label):
        raise InputError(f"{table}, line {line}: {text!r} is no label: correct it")
    return "" if label in MISSING else label


def _listed_file(table: Path, line: int, name: str) -> str:
    """A listed file need not exist, as a library answers with its originals offline."""
    file = table.parent / name
    try:
        return os.path.realpath(file if os.path.lexists(file) else table.parent / name.replace("\\", "/"))
    except ValueError as error:
        raise InputError(f"{table}, line {line}: {name!r} is no file name on this system: {error}") from error


def _from_groups(pairs: Iterable[tuple[str, str]]) -> GroundTruth:
    relevant: dict[str, frozenset[str]] = {}
    for members in _members(pairs).values():
        for file in sorted(members):
            relevant[file] = relevant[file] | members if file in relevant else members
    return GroundTruth(relevant)


def _members(pairs: Iterable[tuple[str, str]]) -> dict[str, frozenset[str]]:
    members = defaultdict(set)
    for file, key in pairs:
        members[key].add(file)
    return {key: frozenset(files) for key, files in members.items()}
