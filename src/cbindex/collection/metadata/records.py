"""Metadata as a dict for each row, the form in which the log holds it."""

from collections.abc import Mapping
from typing import Any

from cbindex import limits
from cbindex.collection.metadata.columns import columns_of, records_in, records_of
from cbindex.collection.metadata.frames import is_table
from cbindex.errors import InputError

_UNCHANGED = {str, int, bool, type(None)}  # by being stored


def stored_records(metadata: Any, count: int) -> list[dict[str, Any]] | None:
    """Checked, and with each value as it will be read back."""
    if metadata is None:
        return None
    record = metadata[0] if type(metadata) is list and len(metadata) == 1 else metadata
    if count == 1 and type(record) is dict and _is_plain(record):  # a write of one row counts its microseconds
        return [record]
    return records_of(columns_of(metadata, count), count)


def _is_plain(record: dict[Any, Any]) -> bool:
    for name, value in record.items():
        kinds = set(map(type, value)) if type(value) is list else {type(value)}
        is_number = type(value) is float and value == value
        if type(name) is not str or name[:1] == "$" or not (is_number or kinds <= _UNCHANGED):
            return False
    return len(record) <= limits.METADATA_FIELDS


def patches_of(changes: Any, count: int) -> list[dict[str, Any]]:
    """A checked dict for each row, from a list of them, one for all, or a table, whose empty cells become None."""
    if changes is None:
        raise InputError("update needs the fields to change: a dict for each id, one dict for all, or a table")
    if isinstance(changes, Mapping):
        return (stored_records(changes, 1) or []) * count
    if is_table(changes):
        changes = records_in(changes, count, missing=None)
    return stored_records(changes, count) or []


def updated(records: list[dict[str, Any]], changes: Any) -> list[dict[str, Any]]:
    """The fields of `changes` replace those of the records, and None removes one."""
    for row, (record, patch) in enumerate(zip(records, patches_of(changes, len(records)), strict=True)):
        for name, value in patch.items():
            if value is None:
                record.pop(name, None)
            else:
                record[name] = value
        if len(record) > limits.METADATA_FIELDS:
            raise InputError(f"row {row} would have {len(record)} fields; use at most {limits.METADATA_FIELDS}")
    return records
