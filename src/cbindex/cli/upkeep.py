"""`cbindex check`, `compact` and `backup`, for a store of any kind."""

import argparse
from pathlib import Path

import cbindex
from cbindex.cli.arguments import Verbs
from cbindex.cli.output import Output


def register(verbs: Verbs) -> None:
    check = verbs.add("check", _check, "verify a store's checksums and indexes, and name any damage")
    compact = verbs.add("compact", _compact, "drop deleted rows and give free space back to the disk")
    backup = verbs.add("backup", _backup, "copy a store as it is at one moment, even while it is written to")
    for parser in check, compact, backup:
        parser.add_argument("store", type=Path, metavar="STORE", help="the store's folder")
    check.add_argument("--repair", action="store_true", help="rebuild damaged indexes from the rows")
    backup.add_argument("target", type=Path, metavar="COPY", help="a folder that does not exist yet")


def _check(args: argparse.Namespace, out: Output) -> int:
    with cbindex.Store(args.store, readonly=not args.repair, create=False) as store:
        damage = store.check()
        if args.repair:
            lost = {each.collection for each in damage if not each.repairable}
            for name in sorted({each.collection or "" for each in damage if each.collection not in lost}):
                store[name].rebuild_indexes()
                out.line(f"Rebuilt the indexes of {name}.")
            damage = store.check() if damage else damage
    out.records(each._asdict() for each in damage)
    if not damage:
        out.line("No damage found.")
    else:
        out.line("Run again with --repair." if all(each.repairable for each in damage) else "Restore it from a backup.")
    return int(bool(damage))


def _compact(args: argparse.Namespace, out: Output) -> None:
    with cbindex.Store(args.store, create=False) as store:
        before = bytes_in(args.store)
        store.compact()
    out.fields({"bytes_before": before, "bytes_after": bytes_in(args.store)})


def _backup(args: argparse.Namespace, out: Output) -> None:
    with cbindex.Store(args.store, readonly=True) as store:
        store.backup(args.target)
    out.fields({"path": args.target, "bytes": bytes_in(args.target)})


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())
