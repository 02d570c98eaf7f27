"""Metadata by column: each field is a sorted list of its distinct values, and a code per row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.metadata.keys import UNSTORABLE, Key, key_of, plain, value_of
from cbindex.errors import InputError

Derived = TypeVar("Derived")

_Mark = Enum("_Mark", "ABSENT")  # unlike a bare object, it is still itself in another process
ABSENT: Any = _Mark.ABSENT  # in a field's values, where a row lacks it
_SCALARS = {bool, int, float, str, type(None), _Mark}
_REMEMBERED_VALUES = 1 << 12  # more would speed up fields of more distinct values, and slow down those of no repeats
_KEPT_TABLES = 32  # for each column; more would spare work when filters name many paths, and cost memory
_ONE_ROW = np.frombuffer(bytes(4), np.int32)  # the codes of a single row; read-only, so that all can share them


@dataclass(frozen=True)
class Column:
    keys: list[Key]
    codes: Array  # int32 (rows,): a place in `keys`, or -1 where the row lacks the field
    _tables: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def derived(self, make: Callable[..., Derived], *arguments: Any) -> Derived:
        """`make(keys, *arguments)`, kept for the next filter that needs it."""
        table: Derived | None = self._tables.get((make, arguments))
        if table is None:
            if len(self._tables) >= _KEPT_TABLES:
                self._tables.clear()
            table = self._tables[make, arguments] = make(self.keys, *arguments)
        return table


@dataclass(frozen=True, eq=False)
class Records(Sequence[dict[str, Any]]):
    """One dict per row, held as the columns of a file. A dict is made only if it is asked for."""

    fields: Mapping[str, list[Any] | Array]  # at least one, each with a value or ABSENT per row

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, row: Any) -> Any:
        picked = {name: plain(values[row]) for name, values in self.fields.items()}
        if isinstance(row, slice):
            return Records(picked)
        return {name: value for name, value in picked.items() if value is not ABSENT}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def columns_of(records: Any, count: int) -> dict[str, Column]:
    """From one dict per row."""
    if records is None:
        return {}
    if count == 1 and isinstance(records, Mapping):
        records = [records]
    is_list = isinstance(records, Sequence) and not isinstance(records, str)
    if not (is_list or (isinstance(records, np.ndarray) and records.ndim)) or len(records) != count:
        raise InputError(f"metadata must be a list with one dict per row, {count} in all")
    if not isinstance(records, Records):
        return {name: column_of(name, values) for name, values in _by_field(records).items()}
    columns: dict[str, Column] = {}
    for name, values in records.fields.items():
        column = column_of(name, values)
        if column.keys:
            _check_name(name, int(np.argmax(column.codes >= 0)), len(columns))
            columns[name] = column
    return columns


def _by_field(records: Any) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        if record is None:
            continue
        if not isinstance(record, (dict, Mapping)):  # dict is the quicker test
            raise InputError(f"the metadata of row {row} must be a dict, not {type(record).__name__}")
        for name, value in record.items():
            if name not in fields:
                _check_name(name, row, len(fields))
                fields[name] = [ABSENT] * len(records)
            fields[name][row] = value
    return fields


def _check_name(name: Any, row: int, earlier: int) -> None:
    if not isinstance(name, str) or name.startswith("$") or earlier == limits.METADATA_FIELDS:
        most = limits.METADATA_FIELDS
        raise InputError(f"row {row} has the field {name!r}; use at most {most} names, not starting with $")


def column_of(name: str, values: list[Any] | Array) -> Column:
    """From a value or ABSENT per row."""
    seen: dict[Key, int] = {}
    codes: list[int] = []

    def code_of(value: Any) -> int:
        return -1 if value is ABSENT else seen.setdefault(key_of(value), len(seen))

    try:
        values = plain(values)
        if len(values) == 1 and values[0] is not ABSENT:  # a write of one row counts its microseconds
            return Column([key_of(values[0])], _ONE_ROW)
        is_hashable = set(map(type, values)) <= _SCALARS
        codes.extend(map(lru_cache(_REMEMBERED_VALUES, typed=True)(code_of) if is_hashable else code_of, values))
    except UNSTORABLE as error:
        raise InputError(f"the field {name!r} of row {len(codes)} cannot be stored: {error}") from None
    return _joined([Column(list(seen), np.array(codes, np.int32))])


def concatenate_columns(tables: Sequence[Mapping[str, Column]], counts: Sequence[int]) -> dict[str, Column]:
    names = dict.fromkeys(name for table in tables for name in table)
    absent = [Column([], np.full(count, -1, np.int32)) for count in counts]
    return {
        name: _joined([table.get(name, none) for table, none in zip(tables, absent, strict=True)]) for name in names
    }


def _joined(columns: Sequence[Column]) -> Column:
    """One column with sorted keys, and only those that some row uses."""
    keys = sorted({column.keys[code] for column in columns for code in np.unique(column.codes).tolist() if code >= 0})
    places = {key: place for place, key in enumerate(keys)}
    codes = []
    for column in columns:
        new_codes = [places.get(key, -1) for key in column.keys]
        codes.append(np.array([*new_codes, -1], np.int32)[column.codes])
    return Column(keys, np.concatenate(codes))


def records_of(columns: Mapping[str, Column], rows: Array) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [{} for _ in rows]
    for name, column in columns.items():
        for record, code in zip(records, column.codes[rows].tolist(), strict=True):
            if code >= 0:
                record[name] = value_of(column.keys[code])
    return records
