"""Ids of rows, as arguments or in a file."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cbindex.errors import InputError

if TYPE_CHECKING:
    from cbindex import Collection


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, each with its number. The path - is the standard input."""
    try:
        text = (sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def ids_of(collection: "Collection", words: Sequence[str] | None, file: Path | None) -> list[int] | list[str] | None:
    """Of the collection's own kind, so that 007 stays text where ids are text. None if neither is given."""
    if not words and file is None:
        return None
    texts = [*(words or ()), *(line for _, line in (lines_of(file) if file else ()))]
    with collection.reading() as view:
        if view.text_ids is not False:
            return texts
    try:
        return list(map(int, texts))
    except ValueError as error:
        raise InputError(f"this collection's ids are integers: {error}") from None
