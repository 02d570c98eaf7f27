"""Dotted paths into nested metadata. A name may hold dots itself, so in each row the longest that leads on wins."""

import json
from collections.abc import Iterator
from typing import Any

from cbindex import limits
from cbindex.collection.metadata.columns import ABSENT, Column, column_of
from cbindex.collection.metadata.keys import NESTED, Key


def splits(path: str) -> Iterator[tuple[str, str]]:
    """The ways to read a path as a name and a path within its value, longest name first."""
    parts = path.split(".", limits.FILTER_DEPTH)
    for cut in range(len(parts) - 1, 0, -1):
        yield ".".join(parts[:cut]), ".".join(parts[cut:])


def inner_column(keys: list[Key], path: str) -> Column:
    """What the path leads to within each of a column's keys: a column with a row for each key."""
    return column_of(path, [_follow(json.loads(value), path) if kind == NESTED else ABSENT for kind, value, _ in keys])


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
