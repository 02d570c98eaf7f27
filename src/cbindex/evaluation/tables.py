"""Delimited text, as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError

Row: TypeAlias = tuple[int, list[str]]  # the number of its line, and its trimmed cells

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")  # in lower case
TOTALS = ("total", "grand total")
_SEPARATORS = "\t;|, "  # where two fit, the earlier wins: commas between semicolons are decimal
_SAMPLE_LINES = 50  # to tell the separator from: enough to outnumber the titles above a table
_FENCE = "```"  # around a table that was pasted from Markdown
_MISREAD = re.compile(rf' +"|\s*{_FENCE}')  # starts a cell that numpy takes otherwise than `Table.rows`


class Table:
    """A file that is read some lines at a time. The separator is told from the first lines."""

    def __init__(self, file: TextIO) -> None:
        sample = list(islice(file, _SAMPLE_LINES))
        self._lines = chain(sample, file)
        self._read = 0
        self._separator = max(_SEPARATORS, key=lambda each: _fit(sample, each))

    def take(self, count: int) -> list[str]:
        lines = list(islice(self._lines, count))
        self._read += len(lines)
        return lines

    def rows(self, lines: list[str]) -> Iterator[Row]:
        """The rows that hold anything, in the lines just taken. A quoted cell may draw on further lines."""
        reader = _reader(chain(lines, self._lines), self._separator)
        before = self._read - len(lines)
        while reader.line_num < len(lines):
            cells = list(map(str.strip, next(reader)))
            if any(cells) and not cells[0].startswith(_FENCE):
                yield before + reader.line_num, cells
        self._read = before + reader.line_num

    def block(self, lines: list[str], numeric: set[int], decimal: str) -> tuple[Array, dict[int, list[str]]]:
        """The lines in one call: float64 (rows, numeric columns), and the trimmed cells of each other column.

        Raises ValueError for lines that are not regular enough, which `rows` may yet read.
        """
        lines = [line.strip("\r\n ") for line in lines if line.strip(f"\r\n {self._separator}")]
        width = len(next(_reader(lines[:1], self._separator), ()))
        if width <= max(numeric):
            raise ValueError("too few cells")
        swap = str.maketrans(",.", ".,") if decimal == "," else {}  # numpy knows only the decimal point
        lines = [line.translate(swap) for line in lines] if swap else lines
        runs = [list(run) for _, run in groupby(range(width), numeric.__contains__)]
        kinds = [(str(run[0]), float if run[0] in numeric else object, (len(run),)) for run in runs]
        extended = [*lines, lines[0]]  # one more line shows up a quote that the last leaves open
        separator = self._separator.translate(swap)
        table = np.loadtxt(extended, kinds, comments=None, delimiter=separator, quotechar='"', ndmin=1)[:-1]
        texts = {
            place: column
            for run in runs
            if run[0] not in numeric
            for place, column in zip(run, table[str(run[0])].T.tolist(), strict=True)
        }
        cells = set().union(*texts.values())
        if len(table) != len(lines) or any(map(_MISREAD.match, cells)) or (self._separator == " " and "" in cells):
            raise ValueError("quotes or spaces that need care")
        numbers = np.hstack([table[str(run[0])] for run in runs if run[0] in numeric])
        trimmed = {cell: cell.strip().translate(swap) for cell in cells}
        return numbers, {place: list(map(trimmed.__getitem__, column)) for place, column in texts.items()}


def read_rows(path: Path) -> Iterator[Row]:
    """Each row that holds anything."""
    with open_table(path) as table:
        while lines := table.take(_SAMPLE_LINES):
            yield from table.rows(lines)


@contextmanager
def open_table(path: Path) -> Iterator[Table]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield Table(file)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error


def column_name(cell: str) -> str:
    """A header cell without regard to case or to how its words are joined."""
    return "_".join(cell.lstrip("#").lower().replace("-", " ").replace("_", " ").split())


def is_total(cell: str) -> bool:
    """Whether a cell is what starts a row of totals."""
    return cell.lower().rstrip(":") in TOTALS


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fit(lines: list[str], separator: str) -> float:
    """How many lines the separator cuts into the same number of cells. Spaces are a last resort."""
    widths = Counter(len(row) for row in _reader((line.strip("\r\n ") for line in lines), separator) if len(row) > 1)
    return max(widths.values(), default=0) * (0.5 if separator == " " else 1)
