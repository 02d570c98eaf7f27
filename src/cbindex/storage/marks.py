"""Bundles that nothing refers to: the staged, which may still be published, and the dropped.

A staged bundle's mark names its owner, and is void once the owner's lock has been released.

A dropped bundle is erased only as its space is needed. LMDB would scatter small writes all over a large free area,
and then search for seconds, with writers waiting, before it found room there for an array.
"""

from collections.abc import Collection, Iterable
from threading import get_ident
from typing import Any

from cbindex.storage import values
from cbindex.storage.environment import Environment
from cbindex.storage.mdb.datafile import keys_from

OF_TRANSACTION, OF_STAGE = b"", b"stage"

# Bytes kept free. They cover the time until readers let go of erased pages; more would slow LMDB's search for room.
_RESERVE = 1 << 24
_MOST_ERASED = 512  # values, by one commit


def stage(lmdb: Any, bundles: Iterable[str], owner: bytes) -> None:
    for bundle in bundles:
        lmdb.put(values.STAGED + bundle.encode(), owner)


def unstage(lmdb: Any, bundles: Iterable[str]) -> None:
    for bundle in bundles:
        lmdb.delete(values.STAGED + bundle.encode())


def drop(lmdb: Any, bundles: Collection[str]) -> None:
    unstage(lmdb, bundles)
    for bundle in bundles:
        lmdb.put(values.DROPPED + bundle.encode(), b"")


def drop_staged(lmdb: Any, owners: Collection[bytes]) -> bool:
    """Drop the bundles of these owners. Returns whether those of others remain."""
    staged = list(keys_from(lmdb, values.STAGED, values.STAGED))
    void = [values.key_name(key) for key in staged if bytes(lmdb.get(key)) in owners]
    drop(lmdb, void)
    return len(staged) > len(void)


def erase_some(environment: Environment, lmdb: Any, written: int = 0, room: int = 0) -> bool:
    """Make up for `written` bytes, and free `room` beyond the reserve. Returns whether that takes another commit."""
    if (mark := _first(lmdb, values.DROPPED)) is None:
        return False
    used = _used_bytes(lmdb)
    goal = min(used - written, environment.size() - _RESERVE - room)
    floor = used - max(written, _RESERVE)
    for _ in range(_MOST_ERASED):
        if mark is None or used <= goal:
            return False
        if used <= floor:
            break
        if (key := _first(lmdb, values.bundle_prefix(values.key_name(mark)))) is not None:
            lmdb.delete(key)
        else:
            lmdb.delete(mark)
            mark = _first(lmdb, values.DROPPED)
        used = _used_bytes(lmdb)
    return True


def _first(lmdb: Any, prefix: bytes) -> bytes | None:
    return next(keys_from(lmdb, prefix, prefix), None)


def _used_bytes(lmdb: Any) -> int:
    counts: dict[str, int] = lmdb.stat()
    return (counts["branch_pages"] + counts["leaf_pages"] + counts["overflow_pages"]) * counts["psize"]


def make_room(environment: Environment, size: int) -> None:
    """Before a large commit, since LMDB reuses pages only from the second commit after the one that frees them."""
    while size > _RESERVE // 2 and environment.commit(lambda lmdb: erase_some(environment, lmdb, room=size), 0):
        pass


def drop_orphans(environment: Environment, owner: bytes) -> None:
    """Drop what earlier holders of this owner's lock left, and a dead stager. The caller has nothing staged."""

    def void() -> set[bytes]:
        return {owner} if environment.locks.stage.is_held() else {owner, OF_STAGE}

    def change(lmdb: Any) -> None:
        drop_staged(lmdb, void())  # asks again, now that no stager can commit
        erase_some(environment, lmdb)

    snapshot = environment.pin()
    try:
        owners = {bytes(value) for _, value in snapshot.entries(values.STAGED, values.STAGED)}
    finally:
        snapshot.pins.remove(get_ident())
    if owners and owners & void():
        environment.commit(change, 0)
