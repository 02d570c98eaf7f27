"""Vectors in delimited text: which columns are the vector, the id and the metadata."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import ABSENT, Records
from cbindex.errors import InputError
from cbindex.evaluation.tables import MISSING, TOTALS, Row, Table, column_name, is_total, open_table, read_rows

SERIES = "vector"  # what an export calls its column of lists, or its columns vector0, vector1...
_SAMPLE_ROWS = 200
_BLOCK = 1 << 15  # values that are parsed together, or by row if one of them needs it
ID_NAMES = ("id", "ids", "key", "index", "unnamed:_0")
_LABEL_NAMES = ("label", "class", "target", "category", "group")
_KEYWORDS = (*MISSING, *TOTALS, "true", "false", "inf", "infinity")
_PLAIN_TEXT = re.compile(r"([^\W\d]|/)(.*\S)?")
_NUMBER = re.compile(r"[-+−]?((\d[\d.,' \u00a0\u202f]*|[.,]\d+)(e[-+−]?\d+)?|inf(inity)?)", re.IGNORECASE)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_INTEGER_ID = re.compile(r"(0|-?[1-9]\d{0,18})([.,]0)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s]\d{3})+")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class TextLayout:
    """What to take in place of a guess. Columns go by their header, or are `column1`, `column2`... without one."""

    id_column: str | None = None
    metadata_columns: Sequence[str] | None = None  # every other column but the id is then part of the vector
    decimal: str | None = None  # "." or ","


def read_text(path: Path, layout: TextLayout, values: int) -> Iterator[tuple[Array, Any, Any]]:
    """Runs of about so many `values`, as (float64 rows, ids or None, metadata or None)."""
    head = list(islice(read_rows(path), _SAMPLE_ROWS))
    header, sample = _split_header(path, head)
    columns = _Columns(path, header, sample, layout)
    with open_table(path) as table:
        table.take(max((line for line, _ in head[: -len(sample)]), default=0))
        while run := columns.read(table, max(1, values // len(columns.vector))):
            yield run


def _split_header(path: Path, rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header, which may be empty, and the rows of data. Titles above them are dropped."""
    numbers = [[cell for cell in cells if _NUMBER.fullmatch(cell)] for _, cells in rows]
    if not any(numbers):
        raise InputError(f"{path} holds no row of numbers")
    usual = median_high(len(each) for each in numbers if each)
    filled = [sum(map(bool, cells)) for _, cells in rows]
    first = next(place for place, each in enumerate(numbers) if 2 * len(each) + (len(each) == filled[place]) > usual)
    if first + 1 < len(rows) and _numbers_its_columns(rows[first][1], numbers[first], numbers[first + 1]):
        first += 1
    width = median_high(filled[first:])
    headers = [place for place in range(first) if 2 * filled[place] > width]
    if not headers:
        return [], rows[first:]
    # The header names the most columns. Below it, a row of units is dropped, but not a faulty row of data.
    header = max(headers, key=lambda place: len(set(rows[place][1]) - {""}))
    start = next(place for place in range(header + 1, first + 1) if numbers[place])
    names = rows[header][1]
    return names[1:] if names[0] == "#" and len(names) > len(rows[first][1]) else names, rows[start:]


def _numbers_its_columns(cells: list[str], numbers: list[str], following: list[str]) -> bool:
    """Whether a row is a header such as pandas writes: 0, 1, 2..."""
    if numbers != [str(place) for place in range(len(numbers))]:
        return False
    has_id = column_name(cells[0]) in ("", *ID_NAMES)
    return has_id or len(numbers) >= 8 or (len(numbers) >= 3 and not all(map(_INTEGER.fullmatch, following)))


class _Columns:
    """The role of each column, told from the first rows."""

    def __init__(self, path: Path, header: list[str], sample: list[Row], layout: TextLayout) -> None:
        self._path = path
        rows = [cells for _, cells in sample]
        self._width = max(_filled_width(header), median_high(map(_filled_width, rows)))
        cells = [[row[place] if place < len(row) else "" for row in rows] for place in range(self._width)]
        header = header + [""] * (self._width - len(header)) if header else []
        self._names = [(header and header[place]) or f"column{place + 1}" for place in range(self._width)]
        used = [place for place in range(self._width) if any(cells[place]) or (header and header[place])]
        numeric = {place for place in used if _mostly_numbers(cells[place])}

        if layout.id_column:
            self.id: int | None = self._place(layout.id_column)
        else:
            named = [place for place in used if column_name(self._names[place]) in ID_NAMES]
            unnamed = not header[used[0]] if header else used[0] not in numeric
            self.id = named[0] if named else used[0] if unnamed and len(set(cells[used[0]])) == len(rows) else None
        others = [place for place in used if place != self.id]
        if layout.metadata_columns is None:
            self.vector = likely_vector(self._names, others, numeric)
        else:
            self.vector = sorted(set(others) - set(map(self._place, layout.metadata_columns)))
        if not self.vector:
            raise InputError(f"{path} has no column of numbers to take as the vector")
        self.metadata = {place: place in numeric for place in others if place not in self.vector}
        self._exported = self._names[self.vector[0]] == f"{SERIES}0"
        self._integer_ids = self.id is not None and all(map(_is_integer_id, filter(None, cells[self.id])))
        self._decimal = layout.decimal or self._decimal_mark([cell for place in self.vector for cell in cells[place]])
        self._announce()

    def read(self, table: Table, count: int) -> tuple[Array, Any, Records | None] | None:
        """The next `count` rows, or as many as are left."""
        blocks, ids = list[Array](), list[Any]()
        texts: dict[int, list[str]] = {place: [] for place in self.metadata}
        while lines := table.take(min(count - len(ids), _BLOCK // len(self.vector) + 8)):
            try:
                vectors, more_ids, cells = self._at_once(table, lines)
            except ValueError:
                vectors, more_ids, cells = self._by_row(table, lines)
            blocks.append(vectors)
            ids += more_ids
            for place in texts:
                texts[place] += cells[place]
        if not ids:
            return None
        return np.concatenate(blocks), None if self.id is None else ids, self._records(texts) if texts else None

    def _at_once(self, table: Table, lines: list[str]) -> tuple[Array, list[Any], dict[int, list[str]]]:
        numbers, cells = table.block(lines, set(self.vector), self._decimal)
        overflows = any(any(column) for place, column in cells.items() if place >= self._width)
        if overflows or len(self.vector) + len(cells) < self._width or not np.isfinite(numbers).all():
            raise ValueError("only the row can say what is wrong")
        ids = [None] * len(numbers) if self.id is None else [self._id(0, text) for text in cells[self.id]]
        return numbers.take(np.argsort(np.argsort(self.vector)), axis=1), ids, cells

    def _by_row(self, table: Table, lines: list[str]) -> tuple[Array, list[Any], dict[int, list[str]]]:
        rows = list(map(self._parse, table.rows(lines)))
        vectors = np.reshape([vector for vector, _, _ in rows], (-1, len(self.vector)))
        return vectors, [id for _, id, _ in rows], {place: [row[place] for *_, row in rows] for place in self.metadata}

    def _parse(self, row: Row) -> tuple[Array, int | str | None, list[str]]:
        line, cells = row
        if any(cells[self._width :]):
            raise self._fault(line, f"it has {_filled_width(cells)} cells, and the table has {self._width} columns")
        cells = cells + [""] * (self._width - len(cells))
        texts = [cells[place] for place in self.vector]
        try:
            vector = np.array(texts if self._decimal == "." else list(map(self._number, texts)), float)
        except ValueError:
            vector = np.array(list(map(self._number, texts)))
        if not np.isfinite(vector).all():
            place = self.vector[np.isfinite(vector).argmin()]
            raise self._fault(
                line,
                f"{self._names[place]} is {repr(cells[place]) if cells[place] else 'empty'}, not a plain finite number:"
                " correct it, or name the columns that are not part of the vector with --metadata-columns",
            )
        return vector, None if self.id is None else self._id(line, cells[self.id]), cells

    def _records(self, texts: dict[int, list[str]]) -> Records:
        fields: dict[str, list[Any]] = {}
        for place, numeric in self.metadata.items():
            name, values = self._names[place], list(map(cache(partial(self._field, numeric)), texts[place]))
            if name in fields:  # a repeated header
                values = [old if new is ABSENT else new for old, new in zip(fields[name], values, strict=True)]
            fields[name] = values
        return Records(fields)

    def _field(self, numeric: bool, text: str) -> Any:
        if (value := self._decoded(text)) is not text:
            return value
        if not text or (numeric and text.lower() in MISSING):
            return ABSENT
        return self._value(text) if numeric else text

    def _decoded(self, text: str) -> Any:
        """The inverse of `cell_of`, in an export. Otherwise the text itself."""
        if self._exported and text != "NaN":
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        return text

    def _decimal_mark(self, cells: list[str]) -> str:
        marked = [cell for cell in cells if cell.count(",") == 1 and re.search(r",[^.]*$", cell)]
        if not marked or 2 * len(marked) < sum("." in cell for cell in cells):
            return "."
        if all(map(_MAYBE_THOUSANDS.fullmatch, marked)):
            raise InputError(
                f"{self._path}: the comma in {marked[0]} could mark decimals or thousands: "
                "say which is the decimal mark, with --decimal , or --decimal ."
            )
        return ","

    def _number(self, text: str) -> float:
        whole, mark, fraction = text.replace("−", "-").partition(self._decimal)
        if _GROUPED.fullmatch(whole):
            whole = re.sub(r"[^-\d]", "", whole)
        try:
            return np.nan if "." in whole else float(f"{whole}.{fraction}" if mark else whole)
        except ValueError:
            return np.nan

    def _value(self, text: str) -> int | float | str:
        if _INTEGER.fullmatch(text):
            return int(text)
        return text if text.isdecimal() or not np.isfinite(self._number(text)) else self._number(text)  # 007 is text

    def _id(self, line: int, text: str) -> int | str:
        if not text:
            raise self._fault(line, "its id is empty")
        if is_total(text):
            raise self._fault(line, "it looks like a row of totals: remove it")
        if not self._integer_ids:
            return str(self._decoded(text)) if text.startswith('"') else text
        if number := _INTEGER_ID.fullmatch(text):
            return int(number[1])
        raise self._fault(line, f"its id {text!r} is text, and those before it are whole numbers")

    def _place(self, name: str) -> int:
        names = list(map(column_name, self._names))
        if column_name(name) not in names:
            raise InputError(f"{self._path} has no column {name!r}; its first are {', '.join(self._names[:10])}")
        return names.index(column_name(name))

    def _fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self._path}, line {line}: {cause}")

    def _announce(self) -> None:
        first, last = self._names[self.vector[0]], self._names[self.vector[-1]]
        roles = [f"{len(self.vector)} numbers from {first} to {last}"]
        roles += [f"ids from {self._names[self.id]}"] if self.id is not None else []
        roles += [f"metadata from {', '.join(self._names[place] for place in self.metadata)}"] if self.metadata else []
        logging.getLogger("cbindex").info("%s: taking %s", self._path, "; ".join(roles))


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


def cell_of(value: Any) -> str:
    """A value as an export writes it: in JSON, but for text that no reader or spreadsheet could take for more."""
    if isinstance(value, str) and _PLAIN_TEXT.fullmatch(value) and value.isprintable():
        return json.dumps(value) if value.lower().rstrip(":") in _KEYWORDS else value
    return json.dumps(value)


def _is_integer_id(text: str) -> bool:
    number = _INTEGER_ID.fullmatch(text)
    return number is not None and -(2**63) <= int(number[1]) < 2**63


def _filled_width(cells: list[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1]), 0)


def _mostly_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    return bool(present) and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in present) >= len(present)
