"""Delimited text, as people and spreadsheets save it."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cbindex.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")  # in lower case
TOTALS = ("total", "grand total")
_SEPARATORS = "\t;|, "  # where two fit, the earlier wins: commas between semicolons are decimal
_SAMPLE_LINES = 50


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that holds anything. The separator is told from the first lines."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            sample = list(islice(file, _SAMPLE_LINES))
            reader = _reader(chain(sample, file), max(_SEPARATORS, key=lambda each: _fit(sample, each)))
            for row in reader:
                cells = list(map(str.strip, row))
                if any(cells) and not cells[0].startswith("```"):
                    yield reader.line_num, cells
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
