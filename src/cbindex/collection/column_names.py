"""The names of a table's columns, by which its rows are matched to a collection's axes."""

import re
import reprlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cbindex.collection.interchange import holds_vectors
from cbindex.errors import InputError

Names: TypeAlias = tuple[str, ...]

SERIES = "vector"  # an export numbers its columns after this: vector0, vector1...
_POSITION_PREFIXES = ("", SERIES, "column")  # of pandas, of an export, and of a file with no header


@dataclass(frozen=True)
class NamedRows:
    """A dense or sparse 2-D array with a name for each column. It is taken wherever a pandas frame is."""

    rows: Any
    column_names: Names

    def in_order(self, wanted: Names | None, whose: str = "this collection") -> Any:
        """The rows, with their columns in the order of those `wanted`."""
        order = column_order(self.column_names, wanted, whose)
        if order is None:
            return self.rows
        if len(order) == 8 * self.rows.shape[1]:  # the names are those of packed bits
            return np.packbits(np.unpackbits(self.rows, axis=1)[:, order], axis=1)
        return self.rows[:, order]


def names_of(given: Any) -> Names | None:
    """Of a pandas, polars or Arrow table, or of one row as a pandas series. None for anything else."""
    if isinstance(given, NamedRows):
        return given.column_names
    if isinstance(given, np.ndarray) or not hasattr(given, "__array__"):
        return None
    # A frame also has each of its columns as an attribute, so it is asked for `axes` first.
    if hasattr(given, "iloc"):
        return None if holds_vectors(given) else tuple(map(str, given.axes[-1].tolist()))
    labels = given.column_names if hasattr(given, "column_names") else getattr(given, "columns", None)
    return None if labels is None or holds_vectors(given) else tuple(map(str, labels))


def are_exported(names: Names) -> bool:
    """Whether they are those of an export, in any order. They tell each column's place, and name nothing."""
    return f"{SERIES}0" in names and set(names) == {f"{SERIES}{place}" for place in range(len(names))}


def are_positions(names: Names) -> bool:
    """Whether they only count the columns, as pandas' 0, 1, 2... do, and so fit columns of any name."""
    return any(
        all(name == f"{prefix}{number}" for number, name in enumerate(names, first))
        for prefix in _POSITION_PREFIXES
        for first in (0, 1)
    )


def column_order(given: Names | None, wanted: Names | None, whose: str = "this collection") -> list[int] | None:
    """The place in `given` of each of the `wanted` columns, or None if they are to be taken as they come."""
    if given is None or given == wanted:
        return None
    if are_exported(given):
        numbers = [int(name.removeprefix(SERIES)) for name in given]
        return None if numbers == sorted(numbers) else sorted(range(len(given)), key=numbers.__getitem__)
    if wanted is None:
        return None
    given_folded = tuple(map(_folded, given))
    wanted_folded = tuple(map(_folded, wanted))
    for have, want in (given, wanted), (given_folded, wanted_folded):
        places = {name: place for place, name in enumerate(have)}
        if len(places) == len(have) == len(want) and places.keys() == set(want):
            return [places[name] for name in want]
    if given_folded == wanted_folded or are_positions(given) or are_positions(wanted):
        return None
    raise InputError(f"the columns are not those of {whose}: {_difference(given, wanted)}")


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _difference(given: Names, wanted: Names) -> str:
    faults = []
    for label, names, others in ("missing", wanted, given), ("unknown", given, wanted):
        known = set(map(_folded, others))
        if odd := [name for name in names if _folded(name) not in known]:
            faults.append(f"{label} {reprlib.repr(odd)}")
    cause = "; ".join(faults) or "a name is repeated, so they cannot be told apart"
    return f"{cause}. Rename them, set aside those outside the vector, or give no names to have them taken in order"
