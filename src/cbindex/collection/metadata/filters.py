"""`where=`: parsed once into a hashable tree, then evaluated on each segment's columns."""

import reprlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.metadata.columns import NESTED, NULL, NUMBER, TEXT, Column, Key, key_of, value_of
from cbindex.errors import InputError

_ORDERINGS = ("<", "<=", ">", ">=")
_OPERATORS = ("==", "!=", "in", "not in", *_ORDERINGS)
_MANY = (list, tuple, set, frozenset, range, np.ndarray)
_MOST_VALUES = 10_000_000  # in one list


class Test(NamedTuple):
    field: str
    operator: str  # "in" or an ordering
    operands: tuple[Key, ...]


class Group(NamedTuple):
    operator: str  # "$and", "$or", or "$not" for the negated "$and"
    parts: tuple["Test | Group", ...]


def parse(where: Any, depth: int = 0) -> Group:
    if depth > limits.FILTER_DEPTH:
        raise InputError(f"where= may nest at most {limits.FILTER_DEPTH} deep")
    if not isinstance(where, Mapping):
        raise InputError(f"where= must be a dict from field to condition, not {reprlib.repr(where)}")
    parts: list[Test | Group] = []
    for field, condition in where.items():
        if field == "$not":
            parts.append(Group(field, (parse(condition, depth + 1),)))
        elif field in ("$and", "$or") and isinstance(condition, list | tuple):
            parts.append(Group(field, tuple(parse(part, depth + 1) for part in condition)))
        elif not isinstance(field, str) or field.startswith("$"):
            raise InputError(f"where= takes field names, $and or $or with a list, and $not; {field!r} is none of these")
        elif isinstance(condition, Mapping):
            parts += (_test(field, operator, operand) for operator, operand in condition.items())
        else:
            parts.append(_test(field, "in" if isinstance(condition, _MANY) else "==", condition))
    return Group("$and", tuple(parts))


def _test(field: str, operator: Any, operand: Any) -> Test | Group:
    if operator not in _OPERATORS:
        raise InputError(f"unknown operator {operator!r} for the field {field!r}; use {', '.join(_OPERATORS)}")
    if (many := operator in ("in", "not in")) != isinstance(operand, _MANY):
        raise _unsuitable(field, operator, operand, "it takes a list" if many else "it takes one value")
    try:
        if many and len(operand) > _MOST_VALUES:
            raise ValueError(f"it takes at most {_MOST_VALUES:,} values; use >= and < for a range")
        keys = tuple(map(key_of, operand if many else [operand]))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise _unsuitable(field, operator, operand, str(error)) from None
    if operator in _ORDERINGS:
        if keys[0][0] not in (NUMBER, TEXT):
            raise _unsuitable(field, operator, operand, "it takes a number or a string")
        return Test(field, operator, keys)
    test = Test(field, "in", keys)
    return test if operator in ("==", "in") else Group("$not", (test,))


def _unsuitable(field: str, operator: str, operand: Any, why: str) -> InputError:
    return InputError(f"with {operator!r}, the field {field!r} cannot be compared with {reprlib.repr(operand)}: {why}")


def passing(where: Test | Group, column: Callable[[str], Column | None], rows: int) -> Array:
    """A bool for each of a segment's rows."""
    if isinstance(where, Test):
        found = column(where.field) or Column([], np.full(rows, -1, np.int32))
        return _matching_keys(where, found.keys)[found.codes]
    result = np.full(rows, where.operator != "$or")
    for part in where.parts:
        (np.logical_or if where.operator == "$or" else np.logical_and)(result, passing(part, column, rows), out=result)
    return ~result if where.operator == "$not" else result


def _matching_keys(test: Test, keys: list[Key]) -> Array:
    """A bool per key, and a last one for rows that lack the field."""
    matches = np.zeros(len(keys) + 1, bool)
    for kind, value, _ in test.operands:
        first, last = bisect_left(keys, (kind, value, False)), bisect_right(keys, (kind, value, True))
        start, stop = bisect_left(keys, (kind,)), bisect_left(keys, (kind + 1,))
        spans = {"in": (first, last), "<": (start, first), "<=": (start, last), ">": (last, stop), ">=": (first, stop)}
        matches[slice(*spans[test.operator])] = True
        matches[-1] |= kind == NULL
    if test.operator == "in":  # a list, such as tags, matches if any of its items does
        wanted = {key[:2] for key in test.operands}
        for place in range(bisect_left(keys, (NESTED,)), len(keys)):
            items = value_of(keys[place])
            matches[place] |= isinstance(items, list) and any(key_of(item)[:2] in wanted for item in items)
    return matches
