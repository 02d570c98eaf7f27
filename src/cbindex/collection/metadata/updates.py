"""What `update` makes of a row's metadata."""

from collections.abc import Mapping
from typing import Any

from cbindex import limits
from cbindex.collection.metadata.columns import columns_of, records_of
from cbindex.errors import InputError


def updated(records: list[dict[str, Any]], changes: Any) -> list[dict[str, Any]]:
    """`changes` has a dict for each record, or is one for all. Its fields replace theirs, and None removes one."""
    if changes is None:
        raise InputError("update needs the fields to change: a dict for each id, or one dict for all")
    count = 1 if isinstance(changes, Mapping) else len(records)
    patches = records_of(columns_of(changes, count), count)
    if isinstance(changes, Mapping):
        patches *= len(records)
    for row, (record, patch) in enumerate(zip(records, patches, strict=True)):
        for name, value in patch.items():
            if value is None:
                record.pop(name, None)
            else:
                record[name] = value
        if len(record) > limits.METADATA_FIELDS:
            raise InputError(f"row {row} would have {len(record)} fields; use at most {limits.METADATA_FIELDS}")
    return records
