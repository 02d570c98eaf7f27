"""Metadata by column: each field is a sorted list of its distinct values, and a code per row."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.errors import InputError

NULL, BOOLEAN, NUMBER, TEXT, NESTED = range(5)
# A kind, a value that orders within the kind, and whether it is a float, so that 1 and 1.0 come back as they went in.
Key: TypeAlias = tuple[int, Any, bool]
_Mark = Enum("_Mark", "ABSENT")  # unlike a bare object, it is still itself in another process
ABSENT: Any = _Mark.ABSENT  # in a field's values, where a row lacks it
_SCALARS = {bool, int, float, str, type(None), _Mark}


def key_of(value: Any) -> Key:
    """Raises ValueError or TypeError for what JSON cannot hold."""
    value = _plain(value)
    if isinstance(value, str):
        return TEXT, str(value), False
    if isinstance(value, bool):
        return BOOLEAN, value, False
    if isinstance(value, int | float):
        if isinstance(value, float) and math.isnan(value):
            raise ValueError("NaN has no order; use None")
        return NUMBER, value, isinstance(value, float)
    if value is None:
        return NULL, 0, False
    return NESTED, json.dumps(value, allow_nan=False), False


def value_of(key: Key) -> Any:
    return None if key[0] == NULL else json.loads(key[1]) if key[0] == NESTED else key[1]


@dataclass(frozen=True)
class Column:
    keys: list[Key]
    codes: Array  # int32 (rows,); -1 where the row lacks the field


@dataclass(frozen=True, eq=False)
class Records(Sequence[dict[str, Any]]):
    """One dict per row, held as the columns of a file. A dict is made only if it is asked for."""

    fields: Mapping[str, list[Any] | Array]  # at least one, each with a value or ABSENT per row

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, row: Any) -> Any:
        picked = {name: _plain(values[row]) for name, values in self.fields.items()}
        return Records(picked) if isinstance(row, slice) else {name: v for name, v in picked.items() if v is not ABSENT}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def columns_of(records: Any, count: int) -> dict[str, Column]:
    """From one dict per row."""
    if records is None:
        return {}
    records = [records] if isinstance(records, Mapping) and count == 1 else records
    if isinstance(records, Mapping | str) or not isinstance(records, Sequence | np.ndarray) or len(records) != count:
        raise InputError(f"metadata must be a list with one dict per row, {count} in all")
    columns: dict[str, Column] = {}
    for name, values in (records.fields if isinstance(records, Records) else _by_field(records)).items():
        if (column := _column(name, _plain(values))).keys:
            _check_name(name, int(np.argmax(column.codes >= 0)), len(columns))
            columns[name] = column
    return columns


def _by_field(records: Any) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict | Mapping | None):
            raise InputError(f"the metadata of row {row} must be a dict, not {type(record).__name__}")
        for name, value in (record or {}).items():
            if name not in fields:
                _check_name(name, row, len(fields))
                fields[name] = [ABSENT] * len(records)
            fields[name][row] = value
    return fields


def _check_name(name: Any, row: int, earlier: int) -> None:
    if not isinstance(name, str) or name.startswith("$") or earlier == limits.METADATA_FIELDS:
        most = limits.METADATA_FIELDS
        raise InputError(f"row {row} has the field {name!r}; use at most {most} names, not starting with $")


def _column(name: str, values: list[Any]) -> Column:
    seen: dict[Key, int] = {}
    codes: list[int] = []

    def code(value: Any) -> int:
        return -1 if value is ABSENT else seen.setdefault(key_of(value), len(seen))

    try:
        codes.extend(map(lru_cache(1 << 12, typed=True)(code) if set(map(type, values)) <= _SCALARS else code, values))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the field {name!r} of row {len(codes)} cannot be stored: {error}") from None
    return _joined([Column(list(seen), np.array(codes, np.int32))])


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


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
    recoded = [np.array([places.get(key, -1) for key in c.keys] + [-1], np.int32)[c.codes] for c in columns]
    return Column(keys, np.concatenate(recoded))


def records_of(columns: Mapping[str, Column], rows: Array) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [{} for _ in rows]
    for name, column in columns.items():
        for record, code in zip(records, column.codes[rows].tolist(), strict=True):
            if code >= 0:
                record[name] = value_of(column.keys[code])
    return records
