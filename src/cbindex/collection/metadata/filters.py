"""`where=`, parsed into a tree of conditions that any segment can look up in its own indexes."""

import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.metadata.keys import UNSTORABLE
from cbindex.collection.metadata.operators import LISTS, OPERATORS, ORDERINGS, Spans, overlap, spans_equal_to
from cbindex.collection.metadata.terms import term_of
from cbindex.errors import InputError

_MAPPINGS = (dict, Mapping)  # dict is the quicker test


class Condition(NamedTuple):
    """Passes the rows that have a term in any of the spans."""

    path: str  # a field's name, or a dotted path into one
    spans: Spans


class Among(NamedTuple):
    """Passes the rows with these ids."""

    ids: Array


class Compound(NamedTuple):
    operator: str  # "$and", "$or", or "$not" for the negated "$and"
    parts: "list[Filter]"


Filter: TypeAlias = Condition | Among | Compound


def parse(where: Any, depth: int = 0) -> Filter:
    if depth > limits.FILTER_DEPTH:
        raise InputError(f"where= may nest at most {limits.FILTER_DEPTH} deep")
    if not isinstance(where, _MAPPINGS):
        raise InputError(f"where= must be a dict from field to condition, not {reprlib.repr(where)}")
    parts: list[Filter] = []
    for name, wanted in where.items():
        if isinstance(name, str) and name[:1] != "$":
            if type(wanted) in (str, int):  # the commonest, and never refused
                parts.append(Condition(name, spans_equal_to(term_of(wanted))))
            elif isinstance(wanted, _MAPPINGS):
                parts += _conditions(name, wanted)
            else:
                parts.append(_condition(name, "in" if isinstance(wanted, LISTS) else "==", wanted))
        elif name == "$not":
            parts.append(Compound(name, [parse(wanted, depth + 1)]))
        elif name in ("$and", "$or") and isinstance(wanted, list | tuple):
            parts.append(Compound(name, [parse(part, depth + 1) for part in wanted]))
        else:
            raise InputError(f"where= takes field names, $and or $or with a list, and $not; {name!r} is none of these")
    return parts[0] if len(parts) == 1 else Compound("$and", parts)


def _conditions(path: str, operands: Mapping[Any, Any]) -> list[Filter]:
    """Two bounds become one span, which an index can list however wide each is alone."""
    parts: list[Filter] = []
    bounds: Condition | None = None
    for operator, operand in operands.items():
        part = _condition(path, operator, operand)
        if not (operator in ORDERINGS and isinstance(part, Condition)):
            parts.append(part)
        elif bounds is None:
            bounds = part
        elif bounds.spans.keys() == part.spans.keys():
            bounds = Condition(path, overlap(bounds.spans, part.spans))
        else:
            parts.append(part)
    return parts if bounds is None else [bounds, *parts]


def _condition(path: str, operator: Any, operand: Any) -> Filter:
    if operator not in OPERATORS:
        raise InputError(
            f"unknown operator {operator!r} for the field {path!r}; use {', '.join(OPERATORS)}, "
            f"or '{path}.{operator}' for a field within it"
        )
    spans_of, negated = OPERATORS[operator]
    try:
        condition = Condition(path, spans_of(operand))
    except UNSTORABLE as error:
        raise InputError(
            f"with {operator!r}, the field {path!r} cannot be compared with {reprlib.repr(operand)}: {error}"
        ) from None
    return Compound("$not", [condition]) if negated else condition
