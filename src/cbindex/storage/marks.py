"""Bundles that nothing refers to. Each has a mark, which says who may still publish it; if nobody, it is erased.

A mark of a transaction or of a stage is void once the lock that went with it has been released.
"""

from collections.abc import Collection, Iterable
from threading import get_ident
from typing import Any

from cbindex.storage import values
from cbindex.storage.environment import Environment
from cbindex.storage.mdb.datafile import keys_from

OF_TRANSACTION, OF_STAGE, DROPPED = b"", b"stage", b"dropped"

# What one commit erases. More would take fewer commits, but hold up a small write, and the next one that reuses pages.
_STEP_BYTES = 1 << 24
_STEP_VALUES = 512


def key_of(bundle: str) -> bytes:
    return values.STAGED + bundle.encode()


def put(lmdb: Any, bundles: Iterable[str], owner: bytes) -> None:
    for bundle in bundles:
        lmdb.put(key_of(bundle), owner)


def erase_some(lmdb: Any, void: Collection[bytes] = ()) -> bool:
    """One step of erasing, after dropping the bundles of the owners in `void`. Returns whether there was any mark."""
    present = list(keys_from(lmdb, values.STAGED, values.STAGED))
    dropped = []
    for key in present:
        owner = bytes(lmdb.get(key))
        if owner in void:
            lmdb.put(key, DROPPED)
        if owner in void or owner == DROPPED:
            dropped.append(key)
    if dropped:
        _erase(lmdb, dropped)
    return bool(present)


def _erase(lmdb: Any, dropped: list[bytes]) -> None:
    page_size = lmdb.stat()["psize"]
    enough = lmdb.stat()["overflow_pages"] - _STEP_BYTES // page_size
    erased = 0
    for mark in dropped:
        prefix = values.bundle_prefix(values.key_name(mark))
        while key := next(keys_from(lmdb, prefix, prefix), b""):
            if erased >= _STEP_VALUES or lmdb.stat()["overflow_pages"] <= enough:
                return
            lmdb.delete(key)
            erased += 1
        lmdb.delete(mark)


def owners(environment: Environment) -> set[bytes]:
    """Those that the latest commit's marks name."""
    snapshot = environment.pin()
    try:
        return {bytes(owner) for _, owner in snapshot.entries(values.STAGED, values.STAGED)}
    finally:
        snapshot.pins.remove(get_ident())


def sweep(environment: Environment, void: Collection[bytes] = ()) -> None:
    """Erase all dropped bundles and those of the owners in `void`, whose locks the caller holds."""
    while owners(environment) & {DROPPED, *void}:
        environment.commit(lambda lmdb: erase_some(lmdb, void), 0)


def drop_orphans(environment: Environment) -> None:
    """Drop what dead writers and stagers left. The caller has just taken the write lock."""

    def void() -> set[bytes]:
        return {OF_TRANSACTION} if environment.locks.stage.is_held() else {OF_TRANSACTION, OF_STAGE}

    if (present := owners(environment)) and present & void():
        environment.commit(lambda lmdb: erase_some(lmdb, void()), 0)  # asks again, now that no stager can commit
