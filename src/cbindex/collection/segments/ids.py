"""Ids: int64, or str in an array of objects."""

from contextlib import suppress
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError

LARGEST = 2**63 - 1


def as_ids(given: Any, text: bool | None) -> Array:
    """One id or many as a 1-D array. `text` is the kind that the collection holds, if that is settled."""
    if isinstance(given, str | bytes) or not np.iterable(given):
        given = [given]
    ids = np.asarray(given) if hasattr(given, "__array__") else np.array([*given, None], object)[:-1]
    if ids.ndim != 1:
        raise InputError(f"ids must be a flat sequence, not of shape {ids.shape}")
    if not len(ids):
        return np.empty(0, object if text else np.int64)
    if ids.dtype.kind not in "iu" or ids.max() > LARGEST:
        ids = _from_objects(ids.tolist())
    if text is not None and text != (ids.dtype == object):
        raise InputError(
            f"this collection's ids are {'strings' if text else 'integers'}, but {ids[:1].tolist()[0]!r} is not"
        )
    return ids if ids.dtype == object else ids.astype(np.int64)


def _from_objects(items: list[Any]) -> Array:
    kinds = set(map(type, items))
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(items if kinds == {str} else [str(item) for item in items], object)
    if kinds == {int}:
        with suppress(OverflowError):
            return np.array(items, np.int64)
    for row, item in enumerate(items):
        if isinstance(item, bool) or not isinstance(item, int | np.integer) or not -LARGEST - 1 <= item <= LARGEST:
            raise InputError(f"ids must be all strings or all 64-bit integers, but row {row} has {item!r}")
    return np.array(items, np.int64)


def refuse_repeats(ids: Array) -> None:
    ascending = ids.dtype != object and bool((ids[1:] > ids[:-1]).all())
    if ascending or len(set(ids.tolist())) == len(ids):
        return
    seen: dict[Any, int] = {}
    for row, item in enumerate(ids.tolist()):
        if seen.setdefault(item, row) != row:
            raise InputError(f"row {row} repeats the id {item!r} of row {seen[item]}")


def is_one(ids: Any) -> bool:
    """Whether it is a single id, and not a sequence of them."""
    return isinstance(ids, str) or not np.iterable(ids)
