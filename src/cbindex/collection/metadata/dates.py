"""Dates. They are stored as ISO 8601 text, and any such text is compared by the instant that it names."""

import re
from datetime import UTC, date, datetime, timedelta

import numpy as np

from cbindex.arrays import Array

_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:[.,](?P<fraction>\d+))?)?)?(?:Z|[+-]\d\d(?::?\d\d){0,2})?)?",
    re.ASCII,
)
_FRACTION_DIGITS = 18  # numpy's finest unit is the attosecond
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_SECOND = timedelta(seconds=1)


def date_text(value: date) -> str | None:
    """A date or a datetime as it is stored: in UTC if it has a time zone. None for pandas' NaT."""
    if value != value:
        return None
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return _shortest(value.astimezone(UTC).replace(tzinfo=None).isoformat(), utc=True)
    return _shortest(value.isoformat(), utc=False)


def date_texts(values: Array, utc: bool = False) -> list[str | None]:
    """As `date_text`, for a 1-D datetime64 array of any unit."""
    unit = np.promote_types(values.dtype, "M8[s]") if np.can_cast(values.dtype, "M8[s]") else values.dtype
    texts = np.datetime_as_string(values.astype(unit)).tolist()
    return [None if text == "NaT" else _shortest(text, utc) for text in texts]


def _shortest(text: str, utc: bool) -> str:
    """Without the zeros that only show the unit that it came in."""
    if text[4] != "-" or text.startswith(("-", "0000")):
        raise ValueError(f"the date {text} is not within the years 1 to 9999")
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    return f"{text}Z" if utc else text.removesuffix("T00:00:00")


def instant_of(text: str) -> int | None:
    """Attoseconds since 1970, or None if the text is no ISO date. Without a time zone, it is taken as UTC."""
    if (match := _ISO.fullmatch(text)) is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    seconds = (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _SECOND
    fraction = (match["fraction"] or "")[:_FRACTION_DIGITS].ljust(_FRACTION_DIGITS, "0")
    return int(seconds * 10**_FRACTION_DIGITS + int(fraction))
