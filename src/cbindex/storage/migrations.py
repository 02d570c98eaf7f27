"""Format versions, and the steps from each to the next.

Readers understand every version, since a read-only store cannot be migrated. A store's first write takes the steps
inside its own transaction, so a kill leaves the old version whole.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import StoreError
from cbindex.storage import values
from cbindex.storage.transaction import Transaction

FORMAT_VERSION = 2

# By the version that they leave. Format 2 only adds to format 1, so nothing is rewritten.
STEPS: dict[int, list[Callable[[Transaction], None]]] = {1: []}


def checked_version(stored: Array | None, folder: Path) -> int:
    if stored is None:
        raise StoreError(f"{folder} is not a cbindex store")
    version: int = stored.item()
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{folder} has format version {version}, newer than the {FORMAT_VERSION} that this cbindex reads; "
            "upgrade cbindex"
        )
    return version


def migrate(pending: Transaction, folder: Path) -> None:
    for version in range(checked_version(pending.read(values.FORMAT_KEY), folder), FORMAT_VERSION):
        for step in STEPS[version]:
            step(pending)
        pending.put(values.FORMAT_KEY, np.array([version + 1]))
