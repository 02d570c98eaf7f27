from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import cbindex

NOON = datetime(2024, 3, 1, 12)


def holding(*values):
    collection = cbindex.create(None, 1, auto_index=False)
    collection.add(np.zeros((len(values), 1)), metadata=[{"at": value} for value in values])
    return collection


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("2024-03-01", [date(2024, 3, 1), datetime(2024, 3, 1), pd.Timestamp("2024-03-01"), np.datetime64("2024-03")]),
        ("2024-01-01", [np.datetime64("2024", unit) for unit in ("Y", "M", "D", "h", "s", "ns")]),
        ("2024-03-01T12:00:00", [NOON, *(np.datetime64(NOON, unit) for unit in ("h", "m", "s", "ms", "us", "ns"))]),
        ("2024-03-01T12:00:00Z", [NOON.replace(tzinfo=UTC), pd.Timestamp("2024-03-01 21:00", tz="Asia/Tokyo")]),
        ("2024-02-29T23:00:00Z", [datetime(2024, 3, 1, tzinfo=ZoneInfo("Europe/Paris"))]),
        ("2024-03-01T12:00:10.5", [NOON + timedelta(seconds=10.5), np.datetime64("2024-03-01T12:00:10.500000000")]),
        ("1969-12-31T23:59:59.999999999", [np.datetime64(-1, "ns"), pd.Timestamp(-1), np.datetime64(-(10**9), "as")]),
        ("1970-01-08", [np.datetime64(1, "W"), np.datetime64(28, "6h")]),
        ("0001-01-01", [date.min]),
        (None, [np.datetime64("NaT"), np.datetime64("NaT", "ns"), pd.NaT]),
    ],
)
def test_a_date_is_stored_alike_from_any_source_and_found_by_any(text, values):
    with holding(*values, "1999-01-01") as collection:
        assert collection.metadata(range(len(values))) == [{"at": text}] * len(values)
        for operand in text, *values:
            assert collection.ids({"at": operand}).tolist() == list(range(len(values)))


def test_dates_within_lists_and_dicts():
    with holding({"on": NOON}, np.array([NOON, "NaT"], "M8[ns]"), [{"on": np.datetime64(NOON, "ns")}]) as collection:
        assert collection.metadata(1) == {"at": ["2024-03-01T12:00:00", None]}
        assert collection.ids({"at.on": "2024-03-01 12:00"}).tolist() == [0, 2]
        assert collection.ids({"at": NOON}).tolist() == [1]


def test_a_range_tells_nanoseconds_apart_and_takes_text_as_0_1_stored_it():
    stamps = np.datetime64(NOON, "ns") + np.arange(-1, 2)
    with holding(*stamps, "2024-03-01 13:00:00+01:00", "2024-03-01T12:00:00.000000000", "unknown") as collection:
        assert collection.ids({"at": {">=": NOON}}).tolist() == [1, 2, 3, 4]
        assert collection.ids({"at": {">": "2024-03-01T12:00Z", "<": "2024-03-02"}}).tolist() == [2]
        assert collection.ids({"at": {">=": "2024-03", "<": "2025"}}).tolist() == [0, 1, 2, 3, 4]
        assert collection.ids({"at": stamps[::2]}).tolist() == [0, 2]


@pytest.mark.parametrize("value", [np.timedelta64(5, "ns"), timedelta(1), np.datetime64("12024-01-01"), [1j], b"a"])
def test_what_cannot_be_stored_is_refused(value):
    with pytest.raises(cbindex.InputError, match="'at' of row 1 cannot be stored"):
        holding(None, value)
