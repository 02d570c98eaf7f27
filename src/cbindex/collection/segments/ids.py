"""Ids: int64, or str in an array of objects."""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError

LARGEST = 2**63 - 1
_NOT_LISTS = (str, bytes, bytearray, memoryview)  # though they can be iterated


def as_ids(given: Any, text: bool | None, ordered: bool = True) -> Array:
    """One id or many as a 1-D array.

    `text` is the kind that the collection holds, if that is settled. A set is taken only if not `ordered`.
    """
    ids = _as_array(given, ordered)
    if not len(ids):
        return np.empty(0, object if text else np.int64)
    if ids.dtype.kind not in "iu" or (ids.dtype == np.uint64 and ids.max() > LARGEST):
        ids = _from_objects(ids.tolist())
    if text is not None and text != (ids.dtype == object):
        held = "strings" if text else "integers"
        raise InputError(f"this collection's ids are {held}, but {ids.item(0)!r} is not")
    return ids if ids.dtype == object else ids.astype(np.int64)


def is_one(ids: Any) -> bool:
    """Whether it is a single id, and not a sequence of them."""
    return isinstance(ids, _NOT_LISTS) or not np.iterable(ids)


def _as_array(given: Any, ordered: bool) -> Array:
    if isinstance(given, Mapping):
        raise InputError(f"ids must be one id or a list, not the mapping {reprlib.repr(given)}; ids(where=) finds some")
    if ordered and isinstance(given, set | frozenset):
        raise InputError("these ids must be in order, which a set is not; pass a list")
    if not hasattr(given, "__array__"):
        return np.fromiter([given] if is_one(given) else given, object)
    if hasattr(given, "mask") and np.ma.is_masked(given):
        raise InputError("some of these ids are masked; pass `.compressed()` for the others")
    ids = np.atleast_1d(np.asarray(given))
    if ids.ndim != 1:
        raise InputError(f"ids must be a flat sequence, not of shape {ids.shape}")
    if ids.dtype.kind in "mM":  # `tolist` would make integers of some
        raise InputError(f"ids must be all strings or all 64-bit integers, not {ids.dtype}")
    return ids


def _from_objects(items: list[Any]) -> Array:
    kinds = set(map(type, items))
    if all(issubclass(kind, str) for kind in kinds):
        # `str` would give the name of an Enum's member.
        return np.array(items if kinds == {str} else list(map(str.__str__, items)), object)
    if kinds == {int}:
        with suppress(OverflowError):
            return np.array(items, np.int64)
    for row, item in enumerate(items):
        is_integer = isinstance(item, int | np.integer) and not isinstance(item, bool | np.timedelta64)
        if not is_integer or not -LARGEST - 1 <= item <= LARGEST:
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
