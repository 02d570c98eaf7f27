"""A value as filters compare it: a term. Two values are equal if their terms are.

So 1 equals 1.0 but not True, the keys of a dict have no order, and a date is the instant that it names. Terms are not
stored: the tables here lead from them to a column's codes, and are made when a filter first needs them.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.dates import instant_of
from cbindex.collection.metadata.keys import BOOLEAN, NESTED, NULL, NUMBER, TEXT, Key

DATE, LIST, DICT = range(NESTED + 1, NESTED + 4)  # kinds of terms, beside those of keys
Term: TypeAlias = tuple[int, Any]


def term_of(value: Any) -> Term:
    """Of a value that JSON can hold."""
    if isinstance(value, str):
        instant = instant_of(value)
        return (TEXT, value) if instant is None else (DATE, instant)
    if isinstance(value, list):
        return LIST, tuple(map(term_of, value))
    if isinstance(value, dict):
        return DICT, frozenset(zip(value, map(term_of, value.values()), strict=True))
    if value is None:
        return NULL, 0
    return BOOLEAN if isinstance(value, bool) else NUMBER, value


class Dates(NamedTuple):
    instants: list[int]  # ascending
    codes: Array  # of the key that names each


def dates_among(keys: list[Key]) -> Dates:
    starting_with_digit = range(bisect_left(keys, (TEXT, "0")), bisect_left(keys, (TEXT, ":")))
    instants = {code: instant for code in starting_with_digit if (instant := instant_of(keys[code][1])) is not None}
    codes = sorted(instants, key=instants.__getitem__)
    return Dates([instants[code] for code in codes], np.array(codes, np.int32))


def nested_among(keys: list[Key]) -> dict[Term, list[int]]:
    """For each term, the codes of the lists and dicts that equal it, and of the lists that hold it."""
    codes = defaultdict(list)
    for code in range(bisect_left(keys, (NESTED,)), len(keys)):
        kind, parts = term = term_of(json.loads(keys[code][1]))
        codes[term].append(code)
        if kind == LIST:
            for item in parts:
                codes[item].append(code)
    return dict(codes)
