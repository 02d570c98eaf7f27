"""Dotted paths into nested metadata. A name may hold dots itself, so in each row the longest that leads on wins."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cbindex import limits
from cbindex.collection.metadata.columns import Column, column_of, joined
from cbindex.collection.metadata.keys import ABSENT, NESTED


def splits(path: str) -> Iterator[tuple[str, str]]:
    """The ways to read a path as a name and a path within its value, longest name first."""
    parts = path.split(".", limits.FILTER_DEPTH)
    for cut in range(len(parts) - 1, 0, -1):
        yield ".".join(parts[:cut]), ".".join(parts[cut:])


def column_at(path: str, column: Callable[[str], Column | None], rows: int) -> Column:
    """What the path leads to in each row. `column` gives the column of a field, if there is one."""
    readings = [whole] if (whole := column(path)) is not None else []
    readings += (_inner_column(outer, rest) for name, rest in splits(path) if (outer := column(name)) is not None)
    if len(readings) < 2:
        return readings[0] if readings else Column([], np.full(rows, -1, np.int32))
    together = joined(readings)
    codes = together.codes.reshape(len(readings), rows)
    return Column(together.keys, codes[np.argmax(codes >= 0, axis=0), np.arange(rows)])


def _inner_column(outer: Column, path: str) -> Column:
    values = [_follow(json.loads(value), path) if kind == NESTED else ABSENT for kind, value, _ in outer.keys]
    inner = column_of(path, values)
    return Column(inner.keys, np.append(inner.codes, np.int32(-1))[outer.codes])


def _follow(value: Any, path: str) -> Any:
    """In a list, a path leads to the list of all that it finds in the items."""
    if isinstance(value, list):
        found = []
        for item in value:
            if (inner := _follow(item, path)) is not ABSENT:
                found += inner if isinstance(inner, list) else [inner]
        return found or ABSENT
    if not isinstance(value, dict):
        return ABSENT
    if path in value:
        return value[path]
    for name, rest in splits(path):
        if (inner := _follow(value.get(name), rest)) is not ABSENT:
            return inner
    return ABSENT
