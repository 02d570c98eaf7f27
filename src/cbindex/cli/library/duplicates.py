"""`duplicates`: the copies in a library, as pairs or as groups."""

import argparse
import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbindex.cli.arguments import UsageError, Verbs, positive_int
from cbindex.cli.library.store import open_library
from cbindex.cli.output import Output, Record, printable

if TYPE_CHECKING:
    from cbindex.library import Difference, Duplicate, File, Group

_PAIR_COLUMNS = ("relation", "a", "a_coverage", "a_range", "b", "b_coverage", "b_range", "offline", "differences")
_GROUP_COLUMNS = ("group", "relation", "bytes", "path", "offline", "why")
_MOST_DIFFERENCES = 3  # in a line of the table


def register(verbs: Verbs) -> None:
    parser = verbs.add("duplicates", _run, "list the copies in a library")
    parser.add_argument("store", type=Path, metavar="STORE", help="the library's folder")
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--groups", action="store_true", help="name each file to keep, and its confirmed copies")
    task.add_argument("--not-a-copy", nargs=2, type=Path, metavar=("A", "B"), help="dismiss this pair from the list")
    task.add_argument("--dismissed", action="store_true", help="list the dismissed pairs")
    parser.add_argument("--undo", action="store_true", help="with --not-a-copy: list the pair again")
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument("--method", choices=("aligned", "cascade"), default="aligned", help="for videos")
    parser.add_argument("--threads", type=positive_int, help="default: every core")


def _run(args: argparse.Namespace, out: Output) -> None:
    if args.undo and not args.not_a_copy:
        raise UsageError("--undo goes with --not-a-copy")
    if args.csv and args.json:
        raise UsageError("choose --csv or --json, not both")
    with open_library(args.store, readonly=args.dismissed) as library:
        if args.not_a_copy:
            library.not_a_copy(*args.not_a_copy, undo=args.undo)
        elif args.dismissed:
            _show_dismissed(library.dismissed(), out, args.csv)
        elif args.groups:
            _show_groups(library.duplicates(groups=True, method=args.method, threads=args.threads), out, args.csv)
        else:
            _show_pairs(library.duplicates(method=args.method, threads=args.threads), out, args.csv)


def _show_pairs(pairs: Sequence["Duplicate"], out: Output, as_csv: bool) -> None:
    if as_csv:
        _print_csv((_pair_row(pair, None) for pair in pairs), _PAIR_COLUMNS)
    elif out.as_json:
        out.records(map(asdict, pairs))
    elif pairs:
        out.table([_pair_row(pair, _MOST_DIFFERENCES) for pair in pairs], _PAIR_COLUMNS)
    else:
        out.line("no copies found")


def _show_groups(groups: Sequence["Group"], out: Output, as_csv: bool) -> None:
    if as_csv:
        _print_csv(_group_rows(groups), _GROUP_COLUMNS)
    elif out.as_json:
        out.records(map(asdict, groups))
    else:
        for group in groups:
            out.line(f"keep {group.keep}  ({group.why})")
            for copy in group.copies:
                out.line(f"  {copy.relation:12} {copy.bytes:13,}  {copy.path}{'' if copy.online else '  (offline)'}")
            out.line()
        count = sum(len(group.copies) for group in groups)
        out.line(f"confirmed copies: {count:,}, in {sum(group.bytes for group in groups):,} bytes")


def _show_dismissed(pairs: Sequence[tuple["File", "File"]], out: Output, as_csv: bool) -> None:
    records = [{"a": a.path, "b": b.path, "a_online": a.online, "b_online": b.online} for a, b in pairs]
    if as_csv:
        _print_csv(map(_with_offline, records), ("a", "b", "offline"))
    elif out.as_json:
        out.records(records)
    elif records:
        out.table(list(map(_with_offline, records)), ("a", "b", "offline"))
    else:
        out.line("no pair is dismissed")


def _with_offline(pair: Record) -> dict[str, Any]:
    return {**pair, "offline": " and ".join(side for side in "ab" if not pair[f"{side}_online"]) or None}


def _pair_row(pair: "Duplicate", most: int | None) -> Record:
    differences = list(map(_described, pair.differences[:most]))
    if more := len(pair.differences) - len(differences):
        differences.append(f"{more} more")
    ranges = {"a_range": _seconds(pair.a_range), "b_range": _seconds(pair.b_range)}
    return _with_offline(vars(pair)) | ranges | {"differences": "; ".join(differences) or None}


def _described(difference: "Difference") -> str:
    """Such as: picture in a page 2 at 10,10,90,40 and in b page 3 at 20,20,180,80."""
    places = []
    for side, its in ("a", difference), ("b", difference.swapped()):
        page = f"page {its.a_page}" if its.a_page else None
        region = its.a_region and "at " + ",".join(f"{edge:.0f}" for edge in its.a_region)
        if parts := list(filter(None, [page, region, _seconds(its.a_range)])):
            places.append(" ".join([f"in {side}", *parts]))
    return f"{difference.what} {' and '.join(places)}".strip()


def _seconds(span: tuple[float, float] | None) -> str | None:
    return span and f"{span[0]:.1f} to {span[1]:.1f} s"


def _group_rows(groups: Sequence["Group"]) -> Iterator[Record]:
    for number, group in enumerate(groups, 1):
        yield {"group": number, "relation": "keep", "path": group.keep, "why": group.why}
        for copy in group.copies:
            yield {"group": number, **vars(copy), "offline": None if copy.online else "yes"}


def _print_csv(rows: Iterable[Record], columns: Sequence[str]) -> None:
    """No name is taken for a formula: paths are absolute, and quoted in case cells are split at semicolons."""
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow(printable(cell) if isinstance(cell, Path) else cell for cell in map(row.get, columns))
