"""Which columns of a table are the vector, the id and the metadata."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cbindex.collection.column_names import SERIES
from cbindex.evaluation.tables import column_name

ID_NAMES = ("id", "ids", "key", "index", "unnamed:_0")
_LABEL_NAMES = ("label", "class", "target", "category", "group")


@dataclass(frozen=True)
class TableLayout:
    """What to take in place of a guess. Columns go by their header, or are `column1`, `column2`... without one."""

    id_column: str | None = None
    metadata_columns: Sequence[str] | None = None  # every other column but the id is then part of the vector
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # in text: "day-first", "month-first", or "text" to keep them as they are written


def likely_vector(names: list[str], places: list[int], numeric: set[int]) -> list[int]:
    """A series such as v0, v1, v2, in that order, if it is most of the numbers; else all numbers but a label."""
    stems = {place: re.sub(r"\d+", "#", column_name(names[place])) for place in places}
    numbers = [place for place in places if place in numeric and stems[place] not in _LABEL_NAMES]
    counts = Counter(stems[place] for place in numbers)
    series = {stem for stem, count in counts.items() if "#" in stem and count > 1}
    if f"{SERIES}#" in counts:
        series = {f"{SERIES}#"}
    elif 2 * sum(counts[stem] for stem in series) <= len(numbers):
        return numbers
    members = [each for each in places if stems[each] in series and (each in numeric or stems[each] != "column#")]
    return sorted(members, key=lambda place: (stems[place], list(map(int, re.findall(r"\d+", names[place])))))
