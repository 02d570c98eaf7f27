"""A filter, looked up in each segment's field indexes and written out as the programs that kernels run."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.filters import Among, Condition, Filter
from cbindex.collection.metadata.postings import FieldIndex
from cbindex.collection.metadata.tables import MetadataTable
from cbindex.collection.segments.segment import Segment
from cbindex.kernels import selection
from cbindex.kernels.selection import ACCEPT, HEAD_WORDS, LISTED_COUNT, REJECT, list_passing

# Several runs of rows are sorted into one list only if they are this few, plus a share of the segment. Where more
# pass, a walk is quicker than a list anyway.
_JOINED_ROWS = 4096
_JOINED_SHARE = 0.01

Run: TypeAlias = tuple[Array, int, int, int]  # int32 rows, their address, and the first and last place that count
# The place of a filter's first test, about what share of the rows pass, and runs that hold them (None for all rows).
Compiled: TypeAlias = tuple[int, float, list[Run] | None]


class Selection:
    """The rows of one commit that pass a filter. `extents` are how many rows each segment has in it."""

    def __init__(self, where: Filter, segments: Sequence[Segment], extents: Sequence[int], stamp: int) -> None:
        self._segments = segments
        self._extents = extents
        self._stamp = stamp
        self._kept: list[Any] = []  # whatever the programs point into
        self._starts: list[int] = []
        self.total = sum(extents)
        self.estimate = 0  # of how many pass, deleted rows included
        words: list[int] = []
        for segment, extent in zip(segments, extents, strict=False):
            self._starts.append(len(words))
            words += self._program(where, segment, extent)
        self._words = array("q", words)
        self.address = self._words.buffer_info()[0]

    def rows(self, number: int) -> Array:
        """The live rows of a segment that pass, ascending."""
        start = self._starts[number]
        rows = np.empty(self._words[start + LISTED_COUNT], np.int64)
        deletions = self._segments[number].deletions
        count = list_passing(self.address + 8 * start, deletions, self._stamp, self._extents[number], rows)
        return np.sort(rows[:count])

    def _program(self, where: Filter, segment: Segment, extent: int) -> list[int]:
        self._segment = segment
        self._tests = words = [0] * HEAD_WORDS
        words[selection.FIRST], share, runs = self._compile(where, segment.table, ACCEPT, REJECT)
        amendments = segment.amendments
        if len(amendments.rows) and (count := amendments.count(self._stamp)):
            words[selection.FIRST_IF_AMENDED] = self._compile(where, amendments.table, ACCEPT, REJECT)[0]
            self._kept.append(chains := amendments.chains)
            words[selection.AMENDMENTS] = count
            words[selection.LATEST] = chains[0].ctypes.data
            words[selection.EARLIER] = chains[1].ctypes.data
            if runs is not None:
                runs = [*runs, _run_of(np.unique(amendments.rows[:count]))]
        words[selection.LISTED], words[LISTED_COUNT] = self._listed(runs, extent)
        words[selection.ESTIMATE] = estimate = int(share * extent)
        words[selection.LENGTH] = len(words)
        self.estimate += estimate
        return words

    def _listed(self, runs: list[Run] | None, extent: int) -> tuple[int, int]:
        if runs is not None and len(runs) > 1 and _size(runs) <= _JOINED_ROWS + _JOINED_SHARE * extent:
            runs = [_run_of(np.unique(np.concatenate([rows[first:last] for rows, _, first, last in runs])))]
        if runs is None or len(runs) > 1:
            return 0, extent
        if not runs:
            return 0, 0
        rows, address, first, last = runs[0]
        self._kept.append(rows)
        return address + 4 * first, last - first

    def _compile(self, where: Filter, table: MetadataTable, if_true: int, if_false: int) -> Compiled:
        """Append its tests, which go on at one of the two places. So the tests that run last come first."""
        if isinstance(where, Condition):
            return self._condition(where, table, if_true, if_false)
        if isinstance(where, Among):
            return self._among(where, if_true, if_false)
        if where.operator == "$or":
            return self._any_of(where.parts, table, if_true, if_false)
        if where.operator == "$and":
            return self._all_of(where.parts, table, if_true, if_false)
        first, share, _ = self._all_of(where.parts, table, if_false, if_true)
        return first, 1 - share, None

    def _all_of(self, parts: list[Filter], table: MetadataTable, if_true: int, if_false: int) -> Compiled:
        share = 1.0
        fewest: list[Run] | None = None
        for part in reversed(parts):
            if_true, part_share, runs = self._compile(part, table, if_true, if_false)
            share *= part_share
            if runs is not None and (fewest is None or _size(runs) < _size(fewest)):
                fewest = runs
        return if_true, share, fewest

    def _any_of(self, parts: list[Filter], table: MetadataTable, if_true: int, if_false: int) -> Compiled:
        failing = 1.0
        every: list[Run] | None = []
        for part in reversed(parts):
            if_false, share, runs = self._compile(part, table, if_true, if_false)
            failing *= 1 - share
            every = None if every is None or runs is None else every + runs
        return if_false, 1 - failing, every

    def _condition(self, condition: Condition, table: MetadataTable, if_true: int, if_false: int) -> Compiled:
        path, families = condition
        runs: list[Run] = []
        passing = 0
        for family, spans in families.items():
            if (index := table.index(path, family)) is None:
                continue
            terms = index.terms
            ranges = []
            for start, stop in spans:
                low = bisect_left(terms, start)
                high = bisect_left(terms, stop, low)
                low -= not start  # the rows that lack the field
                if low < high:
                    ranges.append((low, high))
            if not ranges:
                continue
            if_false = self._term_test(index, ranges, if_true, if_false)
            for low, high in ranges:
                first = index.offsets[low + 1]
                last = index.offsets[high + 1]
                runs.append((index.postings, index.addresses[2], first, last))
                passing += last - first
        return if_false, min(passing / table.count, 1.0), runs

    def _term_test(self, index: FieldIndex, ranges: list[tuple[int, int]], if_true: int, if_false: int) -> int:
        low, high = ranges[0]
        marks_address = 0
        if len(ranges) > 1:
            low = min(ranges)[0]
            marks = np.zeros(len(index.terms) - low, bool)
            for start, stop in ranges:
                marks[start - low : stop - low] = True
            high = len(index.terms)
            marks_address = marks.ctypes.data
            self._kept.append(marks)
        self._kept.append(index)
        place = len(self._tests)
        self._tests += index.addresses[0], index.addresses[1], low, high, marks_address, if_true, if_false
        return place

    def _among(self, among: Among, if_true: int, if_false: int) -> Compiled:
        segment = self._segment
        if (held := segment.find_live(among.ids, self._stamp)) is None:
            return if_false, 0.0, []
        marks = np.zeros(segment.capacity, bool)
        marks[held[1]] = True
        self._kept.append(marks)
        place = len(self._tests)
        self._tests += 0, 0, 0, len(marks), marks.ctypes.data, if_true, if_false
        rows = np.flatnonzero(marks).astype(np.int32)
        return place, len(rows) / segment.table.count, [_run_of(rows)]


def _run_of(rows: Array) -> Run:
    return rows, rows.ctypes.data, 0, len(rows)


def _size(runs: list[Run]) -> int:
    return sum([last - first for _, _, first, last in runs])
