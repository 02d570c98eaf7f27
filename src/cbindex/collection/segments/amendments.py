"""Metadata that `update` has given to rows since their segment was written."""

from bisect import bisect_right
from copy import copy
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.tables import GrowingTable

_FIRST_ROOM = 8192


class Amendments:
    """Each holds a row's whole metadata. They are only appended, so that a search goes on seeing its own commit."""

    def __init__(self, rows: int) -> None:
        self.table = GrowingTable()
        # Each row's latest amendment, and for each amendment the one that it replaces. They count from 1; 0 is none.
        self.chains = np.zeros(rows, np.int32), np.zeros(0, np.int32)
        self.rows = np.zeros(0, np.int32)
        self._stamps: list[int] = []
        self._counts: list[int] = [0]

    def append(self, rows: Array, records: list[dict[str, Any]], stamp: int) -> None:
        first = len(self.rows)
        last = first + len(rows)
        self.table.append(records)
        self.rows = np.concatenate([self.rows, rows], dtype=np.int32)
        latest, earlier = self.chains
        if last > len(earlier):  # a running search keeps the old pair, which must agree with itself
            latest = latest.copy() if first else np.zeros(len(latest), np.int32)
            earlier = np.pad(earlier, (0, max(last, _FIRST_ROOM)))
        earlier[first:last] = latest[rows]
        latest[rows] = np.arange(first + 1, last + 1)
        self.chains = latest, earlier
        self._counts.append(last)
        self._stamps.append(stamp)

    def widened(self, rows: int) -> "Amendments":
        """The same, for a segment that has moved to room for more rows."""
        wider = copy(self)
        latest, earlier = self.chains
        wider.chains = np.pad(latest, (0, rows - len(latest))), earlier.copy()
        wider._stamps = self._stamps.copy()
        wider._counts = self._counts.copy()
        return wider

    def count(self, stamp: int) -> int:
        """How many a commit sees."""
        return self._counts[bisect_right(self._stamps, stamp)]

    def records(self, stamp: int) -> dict[int, dict[str, Any]]:
        """The metadata of each amended row. It is not to be changed."""
        return dict(zip(self.rows[: self.count(stamp)].tolist(), self.table.records, strict=False))

    def places(self, rows: Array, stamp: int) -> Array:
        """For each row its place in `table`, or -1."""
        latest, earlier = self.chains
        numbers = latest[rows]
        while (unseen := numbers > self.count(stamp)).any():
            numbers[unseen] = earlier[numbers[unseen] - 1]
        return numbers - 1
