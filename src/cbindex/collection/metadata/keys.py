"""A value of metadata as it is stored: a key, which sorts by kind and then by value."""

import json
import math
from bisect import bisect_left
from collections.abc import Sequence
from datetime import date
from enum import Enum
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.metadata.dates import date_text, date_texts

NULL, BOOLEAN, NUMBER, TEXT, NESTED = range(5)
# A kind, a value that orders within the kind, and whether it is a float, so that 1 and 1.0 come back as they went in.
Key: TypeAlias = tuple[int, Any, bool]
UNSTORABLE = (TypeError, ValueError, OverflowError, RecursionError)
_Mark = Enum("_Mark", "ABSENT")  # unlike a bare object, it is still itself in another process
ABSENT: Any = _Mark.ABSENT  # in a field's values, where a row lacks it

_TYPES: dict[str, tuple[Any, ...]] = {
    "null": (NULL,),
    "boolean": (BOOLEAN,),
    "number": (NUMBER,),
    "text": (TEXT,),
    "list": (NESTED, "["),
    "dict": (NESTED, "{"),
}
_CONVERTED = (np.generic, np.ndarray, date, UUID)


def key_of(value: Any) -> Key:
    """Raises one of UNSTORABLE for what JSON cannot hold."""
    value = plain(value)
    if isinstance(value, str):
        return TEXT, str.__str__(value), False  # `str` would give the name of an Enum's member
    if isinstance(value, bool):
        return BOOLEAN, value, False
    if isinstance(value, int):
        return NUMBER, value, False
    if isinstance(value, float):
        if math.isnan(value):
            raise ValueError("NaN has no order; use None")
        return NUMBER, value, True
    if value is None:
        return NULL, 0, False
    return NESTED, _encode(value), False


def value_of(key: Key) -> Any:
    kind, value, _ = key
    if kind == NESTED:
        return json.loads(value)
    return None if kind == NULL else value


def is_too_deep(text: str) -> bool:
    """Of the JSON of a list or a dict."""
    if text.count("[") + text.count("{") <= limits.METADATA_DEPTH:
        return False
    level = [json.loads(text)]
    for _ in range(limits.METADATA_DEPTH):
        inner = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in inner if isinstance(item, list | dict)]
    return bool(level)


def count_types(keys: Sequence[Key], codes: Array) -> dict[str, int]:
    """How many of the codes lead to each of JSON's types. Keys ascend, so few of them are looked at."""
    firsts = [bisect_left(keys, start) for start in _TYPES.values()]
    counts = np.bincount(np.searchsorted(firsts, codes, "right"), minlength=len(firsts) + 1)[1:]
    return {name: count for name, count in zip(_TYPES, counts.tolist(), strict=True) if count}


def plain(value: Any) -> Any:
    """numpy's values as Python's, and dates and UUIDs as text. Anything else is left as it is."""
    if not isinstance(value, _CONVERTED):
        return value
    if isinstance(value, date):
        return date_text(value)
    if isinstance(value, UUID):
        return str(value)
    if value.dtype.kind == "m":
        raise TypeError("a duration is neither a date nor a number; divide it by a unit of time")
    if value.dtype.kind == "M":
        dates = np.ma.filled(value, np.datetime64("NaT")).ravel()
        return np.array(date_texts(dates), object).reshape(value.shape).tolist()
    return value.tolist()


def _inner_value(value: Any) -> Any:
    if not isinstance(value, _CONVERTED) or isinstance(value, np.longdouble):
        raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}")
    return plain(value)


_encode = json.JSONEncoder(allow_nan=False, default=_inner_value).encode
