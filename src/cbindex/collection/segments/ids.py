"""Ids: int64, or str in an array of objects. They are checked on their way in, and looked up in each segment."""

import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any
from uuid import UUID

import numpy as np

from cbindex.arrays import Array, from_json
from cbindex.collection.interchange import arrow_column, is_arrow
from cbindex.collection.segments.manifest import SegmentEntry
from cbindex.errors import InputError
from cbindex.lazy import cached_property

LARGEST = 2**63 - 1
_NOT_LISTS = (str, bytes, bytearray, memoryview)  # though they can be iterated


def as_ids(given: Any, text: bool | None, ordered: bool = True) -> Array:
    """One id or many as a 1-D array. A UUID becomes its text.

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


def as_shaped_ids(given: Any, text: bool | None) -> Array:
    """As `as_ids`, but one id gives a 0-D array, and an array or a list of lists keeps its shape."""
    if isinstance(given, list) and given and not is_one(given[0]):
        given = np.array(given, object)
    if isinstance(given, np.ndarray) and given.ndim > 1:
        return as_ids(given.ravel(), text).reshape(given.shape)
    return as_ids(given, text).reshape(() if is_one(given) else -1)


def is_one(ids: Any) -> bool:
    """Whether it is a single id, and not a sequence of them."""
    return isinstance(ids, _NOT_LISTS) or not np.iterable(ids)


def _as_array(given: Any, ordered: bool) -> Array:
    if isinstance(given, Mapping):
        raise InputError(f"ids must be one id or a list, not the mapping {reprlib.repr(given)}; ids(where=) finds some")
    if ordered and isinstance(given, set | frozenset):
        raise InputError("these ids must be in order, which a set is not; pass a list")
    if type(given) is list:
        return np.fromiter(given, object)
    if is_arrow(given) and not hasattr(given, "__array__"):
        given = arrow_column(given)
    if _is_uuid_column(given):
        given = given.tolist() if hasattr(given, "iloc") else given.to_pylist()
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


def _is_uuid_column(given: Any) -> bool:
    """Of Arrow, alone or within pandas. numpy would get its bytes."""
    kind = getattr(getattr(given, "dtype", None), "pyarrow_dtype", None) or getattr(given, "type", None)
    return getattr(kind, "extension_name", None) == "arrow.uuid"


def _from_objects(items: list[Any]) -> Array:
    kinds = set(map(type, items))
    if any(issubclass(kind, UUID) for kind in kinds):
        return _from_objects([str(item) if isinstance(item, UUID) else item for item in items])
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


class StoredIds:
    """A segment's ids. `read` gives the arrays of its bundle."""

    def __init__(self, entry: SegmentEntry, read: Callable[[str], Array]) -> None:
        self._entry = entry
        self._read = read

    @cached_property
    def table(self) -> Array | int:
        """Each row's id, or the first if they count up."""
        if self._entry.id_range is None:
            return np.array(from_json(self._read("ids")), object)
        return self._entry.id_range[0] if self._entry.consecutive else self._read("ids")

    def __getitem__(self, rows: Array) -> Array:
        return self.table + rows.astype(np.int64) if isinstance(self.table, int) else self.table[rows]

    @cached_property
    def _rows_by_text(self) -> dict[str, int]:
        return {text: row for row, text in enumerate(self[np.arange(self._entry.rows)])}

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        order = self._read("ids.order")
        return self[order], order

    def find(self, ids: Array) -> Array:
        """The row of each id, deleted or not, or -1."""
        if self._entry.id_range is None:
            return rows_in(self._rows_by_text, ids)
        least, greatest = self._entry.id_range
        if self._entry.consecutive:
            return np.where((ids >= least) & (ids <= greatest), ids - least, -1)
        ascending, order = self._sorted
        places = ascending.searchsorted(ids)
        return np.where(ascending.take(places, mode="clip") == ids, order.take(places, mode="clip"), -1)

    def find_one(self, key: Any) -> int:
        """`find`, several times quicker for a single id."""
        if self._entry.id_range is None:
            return self._rows_by_text.get(key, -1)
        least, greatest = self._entry.id_range
        if not least <= key <= greatest:
            return -1
        if self._entry.consecutive:
            return int(key - least)
        ascending, order = self._sorted
        place = ascending.searchsorted(key)
        return int(order[place]) if ascending[place] == key else -1


def rows_in(rows_by_id: dict[Any, int], ids: Array) -> Array:
    return np.fromiter(map(rows_by_id.get, ids.tolist(), repeat(-1)), np.int64, len(ids))
