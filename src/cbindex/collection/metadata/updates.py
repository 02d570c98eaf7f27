"""What `update` makes of a row's metadata."""

from collections.abc import Mapping
from typing import Any

from cbindex import limits
from cbindex.collection.metadata.columns import columns_of, records_in, records_of
from cbindex.collection.metadata.frames import is_table
from cbindex.errors import InputError


def patches_of(changes: Any, count: int) -> list[dict[str, Any]]:
    """A checked dict for each row, from a list of them, one for all, or a table, whose empty cells become None."""
    if changes is None:
        raise InputError("update needs the fields to change: a dict for each id, one dict for all, or a table")
    if isinstance(changes, Mapping):
        return records_of(columns_of(changes, 1), 1) * count
    if is_table(changes):
        changes = records_in(changes, count, missing=None)
    return records_of(columns_of(changes, count), count)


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
