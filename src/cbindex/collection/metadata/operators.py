"""The operators of a filter. Each says which of a column's distinct values pass, so none looks at rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import Column
from cbindex.collection.metadata.keys import NESTED, NULL, NUMBER, TEXT, key_of, value_of
from cbindex.collection.metadata.terms import DATE, Term, dates_among, nested_among, term_of

LISTS = (list, tuple, set, frozenset, range, np.ndarray)
_MOST_VALUES = 10_000_000  # in one list


class Operator(NamedTuple):
    # Checks the user's operand, and raises a ValueError that says what the operator takes.
    terms: Callable[[Any], tuple[Term, ...]]
    # Gives a bool for each of the column's keys, and a last one for the rows that lack the field.
    matching: Callable[[Column, tuple[Term, ...]], Array]


def _one_value(operand: Any) -> tuple[Term, ...]:
    if isinstance(operand, LISTS):
        raise ValueError("it takes one value")
    return (_term(operand),)


def _many_values(operand: Any) -> tuple[Term, ...]:
    if not isinstance(operand, LISTS):
        raise ValueError("it takes a list")
    if hasattr(operand, "mask") and np.ma.is_masked(operand):  # they would pass for None
        raise ValueError("some of its values are masked")
    if len(operand) > _MOST_VALUES:
        raise ValueError(f"it takes at most {_MOST_VALUES:,} values; use >= and < for a range")
    return tuple(map(_term, operand))


def _bound(operand: Any) -> tuple[Term, ...]:
    (term,) = _one_value(operand)
    if term[0] not in (NUMBER, TEXT, DATE):
        raise ValueError("it takes a date, a number or a string")
    if term[0] == DATE and not isinstance(operand, date | np.datetime64):
        return key_of(operand)[:2], term  # ISO text is still text to strings that are no dates
    return (term,)


def _term(operand: Any) -> Term:
    return term_of(value_of(key_of(operand)))


def _equal(column: Column, terms: tuple[Term, ...]) -> Array:
    """A list, such as tags, also passes if one of its items does."""
    matches = np.zeros(len(column.keys) + 1, bool)
    nested = column.derived(nested_among)
    for term in terms:
        if term[0] < NESTED or term[0] == DATE:
            matches[_places(column, term).equal] = True
        if term[0] == NULL:
            matches[-1] = True
        if term in nested:
            matches[nested[term]] = True
    return matches


def _unequal(column: Column, terms: tuple[Term, ...]) -> Array:
    return ~_equal(column, terms)


def _ordered(column: Column, terms: tuple[Term, ...], below: bool, inclusive: bool) -> Array:
    """Where two terms both order a key, the later one decides."""
    matches = np.zeros(len(column.keys) + 1, bool)
    for term in terms:
        places = _places(column, term)
        matches[places.below] = below
        matches[places.equal] = inclusive
        matches[places.above] = not below
    return matches


class _Places(NamedTuple):
    """The codes of the keys that are of a term's kind, by how they compare with it."""

    below: slice | Array
    equal: slice | Array
    above: slice | Array


def _places(column: Column, term: Term) -> _Places:
    kind, value = term
    if kind == DATE:
        instants, codes = column.derived(dates_among)
        first = bisect_left(instants, value)
        last = bisect_right(instants, value)
        return _Places(codes[:first], codes[first:last], codes[last:])
    start = bisect_left(column.keys, (kind,))
    first = bisect_left(column.keys, (kind, value, False))
    last = bisect_right(column.keys, (kind, value, True))
    stop = bisect_left(column.keys, (kind + 1,))
    return _Places(slice(start, first), slice(first, last), slice(last, stop))


OPERATORS = {
    "==": Operator(_one_value, _equal),
    "!=": Operator(_one_value, _unequal),
    "in": Operator(_many_values, _equal),
    "not in": Operator(_many_values, _unequal),
    "<": Operator(_bound, partial(_ordered, below=True, inclusive=False)),
    "<=": Operator(_bound, partial(_ordered, below=True, inclusive=True)),
    ">": Operator(_bound, partial(_ordered, below=False, inclusive=False)),
    ">=": Operator(_bound, partial(_ordered, below=False, inclusive=True)),
}
