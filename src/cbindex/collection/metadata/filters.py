"""`where=`: parsed once into a hashable tree, then evaluated on each segment's columns."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.metadata.columns import Column
from cbindex.collection.metadata.keys import UNSTORABLE
from cbindex.collection.metadata.operators import LISTS, OPERATORS
from cbindex.collection.metadata.paths import inner_column, splits
from cbindex.collection.metadata.terms import Term
from cbindex.errors import InputError

_NO_VALUES = Column([], np.empty(0, np.int32))


class Condition(NamedTuple):
    path: str  # a field's name, or a dotted path into one
    operator: str  # one of OPERATORS
    terms: tuple[Term, ...]


class Group(NamedTuple):
    operator: str  # "$and", "$or", or "$not" for the negated "$and"
    parts: tuple["Condition | Group", ...]


def parse(where: Any, depth: int = 0) -> Group:
    if depth > limits.FILTER_DEPTH:
        raise InputError(f"where= may nest at most {limits.FILTER_DEPTH} deep")
    if not isinstance(where, Mapping):
        raise InputError(f"where= must be a dict from field to condition, not {reprlib.repr(where)}")
    parts: list[Condition | Group] = []
    for name, wanted in where.items():
        if name == "$not":
            parts.append(Group(name, (parse(wanted, depth + 1),)))
        elif name in ("$and", "$or") and isinstance(wanted, list | tuple):
            parts.append(Group(name, tuple(parse(part, depth + 1) for part in wanted)))
        elif not isinstance(name, str) or name.startswith("$"):
            raise InputError(f"where= takes field names, $and or $or with a list, and $not; {name!r} is none of these")
        elif isinstance(wanted, Mapping):
            parts += (_condition(name, operator, operand) for operator, operand in wanted.items())
        else:
            parts.append(_condition(name, "in" if isinstance(wanted, LISTS) else "==", wanted))
    return Group("$and", tuple(parts))


def _condition(path: str, operator: Any, operand: Any) -> Condition:
    if operator not in OPERATORS:
        raise InputError(
            f"unknown operator {operator!r} for the field {path!r}; use {', '.join(OPERATORS)}, "
            f"or '{path}.{operator}' for a field within it"
        )
    try:
        return Condition(path, operator, OPERATORS[operator].terms(operand))
    except UNSTORABLE as error:
        raise InputError(
            f"with {operator!r}, the field {path!r} cannot be compared with {reprlib.repr(operand)}: {error}"
        ) from None


def passing(where: Condition | Group, column: Callable[[str], Column | None], rows: int) -> Array:
    """A bool for each of a segment's rows. `column` gives the segment's column of a name, if it has one."""
    if isinstance(where, Condition):
        return _meeting(where, column, rows)
    combine = np.logical_or if where.operator == "$or" else np.logical_and
    passed = np.full(rows, where.operator != "$or")
    for part in where.parts:
        combine(passed, passing(part, column, rows), out=passed)
    return ~passed if where.operator == "$not" else passed


def _meeting(condition: Condition, column: Callable[[str], Column | None], rows: int) -> Array:
    matching = OPERATORS[condition.operator].matching
    passed: Array | None = None
    for values, codes in reversed(list(_readings(condition.path, column))):
        matches = matching(values, condition.terms)[codes]
        passed = matches if passed is None else np.where(codes >= 0, matches, passed)
    return np.full(rows, matching(_NO_VALUES, condition.terms)[-1]) if passed is None else passed


def _readings(path: str, column: Callable[[str], Column | None]) -> Iterator[tuple[Column, Array]]:
    """For each field that the path may lead into, the best first: the values there, and each row's code among them."""
    if (whole := column(path)) is not None:
        yield whole, whole.codes
    for name, rest in splits(path):
        if (outer := column(name)) is not None:
            inner = outer.derived(inner_column, rest)
            yield inner, np.append(inner.codes, -1)[outer.codes]
