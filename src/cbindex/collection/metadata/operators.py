"""The operators of a filter. Each turns its operand into spans of terms, so none looks at rows or segments."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cbindex.collection.metadata import terms
from cbindex.collection.metadata.keys import NESTED, NULL, NUMBER, TEXT, key_of, value_of
from cbindex.collection.metadata.terms import DATE, Family, Term, term_of

LISTS = (list, tuple, set, frozenset, range, np.ndarray)
_MOST_VALUES = 10_000_000  # in one list

# From a term on, up to one that is left out. A start of () also takes in the rows that lack the field.
Span: TypeAlias = tuple[tuple[Any, ...], tuple[Any, ...]]
Spans: TypeAlias = dict[Family, list[Span]]
_PAST = 2  # as the last item of a term, it sorts after the same value as an integer and as a float


class Operator(NamedTuple):
    spans_of: Callable[[Any], Spans]  # raises a ValueError that says what the operator takes
    negated: bool = False


def _equal(operand: Any) -> Spans:
    if isinstance(operand, LISTS):
        raise ValueError("it takes one value")
    return spans_equal_to(_term(operand))


def spans_equal_to(term: Term) -> Spans:
    """A list, such as tags, also passes if one of its items does."""
    kind, value, _ = term
    past = kind, value, _PAST
    family = terms.dates if kind == DATE else terms.nested if kind == NESTED else terms.values
    return {family: [(() if kind == NULL else term, past)], terms.items: [(term, past)]}


def _any_of(operand: Any) -> Spans:
    if not isinstance(operand, LISTS):
        raise ValueError("it takes a list")
    if hasattr(operand, "mask") and np.ma.is_masked(operand):  # they would pass for None
        raise ValueError("some of its values are masked")
    if len(operand) > _MOST_VALUES:
        raise ValueError(f"it takes at most {_MOST_VALUES:,} values; use >= and < for a range")
    spans: Spans = {}
    for value in operand:
        for family, some in spans_equal_to(_term(value)).items():
            spans.setdefault(family, []).extend(some)
    return spans


def _ordered(operand: Any, below: bool, inclusive: bool) -> Spans:
    if isinstance(operand, LISTS):
        raise ValueError("it takes one value")
    kind, value, _ = _term(operand)
    if kind not in (NUMBER, TEXT, DATE):
        raise ValueError("it takes a date, a number or a string")
    if kind != DATE:
        return {terms.values: [_side(kind, value, below, inclusive)]}
    spans: Spans = {terms.dates: [_side(kind, value, below, inclusive)]}
    if not isinstance(operand, date | np.datetime64):  # ISO text is still text to strings that are no dates
        spans[terms.undated] = [_side(TEXT, key_of(operand)[1], below, inclusive)]
    return spans


def _side(kind: int, value: Any, below: bool, inclusive: bool) -> Span:
    cut = kind, value, _PAST if below == inclusive else False
    return ((kind,), cut) if below else (cut, (kind + 1,))


def overlap(first: Spans, second: Spans) -> Spans:
    """Of two orderings on the same families."""
    spans: Spans = {}
    for family, [(start, stop)] in first.items():
        [(other_start, other_stop)] = second[family]
        spans[family] = [(max(start, other_start), min(stop, other_stop))]
    return spans


def _term(operand: Any) -> Term:
    kind = type(operand)
    is_plain = kind is int or kind is str or (kind is float and operand == operand)
    return term_of(operand if is_plain else value_of(key_of(operand)))


ORDERINGS = {
    "<": Operator(partial(_ordered, below=True, inclusive=False)),
    "<=": Operator(partial(_ordered, below=True, inclusive=True)),
    ">": Operator(partial(_ordered, below=False, inclusive=False)),
    ">=": Operator(partial(_ordered, below=False, inclusive=True)),
}
OPERATORS = {
    "==": Operator(_equal),
    "!=": Operator(_equal, negated=True),
    "in": Operator(_any_of),
    "not in": Operator(_any_of, negated=True),
    **ORDERINGS,
}
