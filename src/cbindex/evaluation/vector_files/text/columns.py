"""The columns of a text file: the role of each, and reading the rows accordingly."""

import logging
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.column_names import SERIES
from cbindex.collection.metadata.columns import Records
from cbindex.collection.metadata.keys import ABSENT
from cbindex.errors import InputError
from cbindex.evaluation.tables import MISSING, Row, Table, column_name, is_total
from cbindex.evaluation.vector_files.contents import Vectors
from cbindex.evaluation.vector_files.layout import ID_NAMES, TableLayout, likely_vector
from cbindex.evaluation.vector_files.text.cells import (
    INTEGER_ID,
    decimal_mark,
    exported_value,
    is_integer_id,
    mostly_numbers,
    number_of,
    number_or_text,
)
from cbindex.evaluation.vector_files.text.dates import AS_TEXT, iso_date, likely_order, mostly_dates

_BLOCK = 1 << 15  # values parsed in one call: more is quicker, until one odd cell has them all parsed by row


class TextColumns:
    """Roles are told from a `sample` of the first rows. A column is known by its place, from 0."""

    def __init__(self, path: Path, header: list[str], sample: list[Row], layout: TableLayout) -> None:
        self._path = path
        rows = [cells for _, cells in sample]
        self._width = max(_filled_width(header), median_high(map(_filled_width, rows)))
        self._has_header = bool(header)
        titles = _padded(header, self._width)[: self._width]
        self._names = [title or f"column{place + 1}" for place, title in enumerate(titles)]
        cells = [[row[place] if place < len(row) else "" for row in rows] for place in range(self._width)]
        used = [place for place in range(self._width) if any(cells[place]) or titles[place]]
        dated = {place for place in used if mostly_dates(cells[place])}
        numeric = {place for place in used if place not in dated and mostly_numbers(cells[place])}

        first = used[0]
        is_unnamed = not titles[first] if header else first not in numeric
        self.id = self._id_place(layout, used, is_unnamed and len(set(cells[first])) == len(rows))
        others = [place for place in used if place != self.id]
        self.vector = self._vector_places(layout, others, numeric)
        self.metadata = {place: place in numeric for place in others if place not in self.vector}

        self._is_export = self._names[self.vector[0]] == f"{SERIES}0"
        dated = set() if self._is_export or layout.dates == AS_TEXT else dated
        self._date_orders = {place: layout.dates or likely_order(cells[place]) for place in dated}
        self._integer_ids = self.id is not None and all(map(is_integer_id, filter(None, cells[self.id])))
        self._decimal = layout.decimal or decimal_mark(path, [cell for place in self.vector for cell in cells[place]])
        self._announce()

    def _id_place(self, layout: TableLayout, used: list[int], first_may_be_id: bool) -> int | None:
        if layout.id_column:
            return self._place(layout.id_column)
        named = (place for place in used if column_name(self._names[place]) in ID_NAMES)
        return next(named, used[0] if first_may_be_id else None)

    def _vector_places(self, layout: TableLayout, places: list[int], numeric: set[int]) -> list[int]:
        if layout.metadata_columns is None:
            vector = likely_vector(self._names, places, numeric)
        else:
            vector = sorted(set(places) - set(map(self._place, layout.metadata_columns)))
        if not vector:
            raise InputError(f"{self._path} has no column of numbers to take as the vector")
        return vector

    def read(self, table: Table, count: int) -> Vectors | None:
        """The next `count` rows, or as many as are left."""
        blocks = list[Array]()
        ids = list[Any]()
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
        return Vectors(
            np.concatenate(blocks),
            None if self.id is None else ids,
            self._records(texts) if texts else None,
            tuple(self._names[place] for place in self.vector) if self._has_header else None,
        )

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
        cells = _padded(cells, self._width)
        texts = [cells[place] for place in self.vector]
        vector = self._numbers(texts)
        if not np.isfinite(vector).all():
            place = self.vector[np.isfinite(vector).argmin()]
            raise self._fault(
                line,
                f"{self._names[place]} is {repr(cells[place]) if cells[place] else 'empty'}, not a plain finite number:"
                " correct it, or name the columns that are not part of the vector with --metadata-columns",
            )
        return vector, None if self.id is None else self._id(line, cells[self.id]), cells

    def _numbers(self, texts: list[str]) -> Array:
        if self._decimal == ".":
            with suppress(ValueError):
                return np.array(texts, float)
        return np.array([number_of(text, self._decimal) for text in texts])

    def _records(self, texts: dict[int, list[str]]) -> Records:
        fields: dict[str, list[Any]] = {}
        for place in self.metadata:
            name = self._names[place]
            values = list(map(cache(partial(self._field, place)), texts[place]))
            if name in fields:  # a repeated header
                values = [old if new is ABSENT else new for old, new in zip(fields[name], values, strict=True)]
            fields[name] = values
        return Records(fields)

    def _field(self, place: int, text: str) -> Any:
        if (value := self._decoded(text)) is not text:
            return value
        is_numeric = self.metadata[place]
        is_dated = place in self._date_orders
        if not text or ((is_numeric or is_dated) and text.lower() in MISSING):
            return ABSENT
        if is_dated:
            return self._date(place, text)
        return number_or_text(text, self._decimal) if is_numeric else text

    def _date(self, place: int, text: str) -> str:
        try:
            return iso_date(text, self._date_orders[place]) or text
        except ValueError as error:
            raise InputError(
                f"{self._path}: the date {text!r} in the column {self._names[place]} cannot be read, as {error}: "
                "pass --dates day-first or month-first, or --dates text to keep dates as they are written"
            ) from error

    def _decoded(self, text: str) -> Any:
        return exported_value(text) if self._is_export else text

    def _id(self, line: int, text: str) -> int | str:
        if not text:
            raise self._fault(line, "its id is empty")
        if is_total(text):
            raise self._fault(line, "it looks like a row of totals: remove it")
        if not self._integer_ids:
            return str(self._decoded(text)) if text.startswith('"') else text
        if number := INTEGER_ID.fullmatch(text):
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
        first = self._names[self.vector[0]]
        last = self._names[self.vector[-1]]
        roles = [f"{len(self.vector)} numbers from {first} to {last}"]
        roles += [f"ids from {self._names[self.id]}"] if self.id is not None else []
        roles += [f"metadata from {', '.join(self._names[place] for place in self.metadata)}"] if self.metadata else []
        logging.getLogger("cbindex").info("%s: taking %s", self._path, "; ".join(roles))


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _filled_width(cells: list[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1]), 0)
