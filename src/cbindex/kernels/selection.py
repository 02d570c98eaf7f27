"""A filter as kernels see it: a small program of tests, run on each row that a search meets.

A test looks at a row's *terms*, which number the values of one field in their order, and names the test to go on with.
Programs are int64 words that hold addresses, so a new filter compiles nothing and costs nothing per stored row.
"""

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.jit import inline, kernel, routine
from cbindex.kernels.memory import prefetch, read
from cbindex.kernels.structs import Struct

# The words of a test.
TERMS = 0  # the address of int32 terms; 0 if a row's term is its own number
STARTS = 1  # the address of int32 (rows + 1,), where each row's terms start; 0 if each row has one
LOW = 2  # a term matches from this one on,
HIGH = 3  # up to this one, which is left out,
MARKS = 4  # and, unless this is 0, if the bool at this address + term - LOW is set
IF_TRUE = 5  # where to go if any of the row's terms matches: a verdict, or the place of a test in the program
IF_FALSE = 6
TEST_WORDS = 7
ACCEPT = 1  # verdicts; no test starts at these places
REJECT = 2

# The words that start a segment's program. Its tests follow them.
LENGTH = 0  # of the program, in words; the next segment's follows
FIRST = 1  # the place of the test to start with, or a verdict
FIRST_IF_LISTED = 2  # the same for a listed row, which is known to pass some tests
LISTED = 3  # the address of distinct int32 rows, among which are all that pass; 0 for rows 0, 1, 2...
LISTED_COUNT = 4
ESTIMATE = 5  # about how many pass
# A row whose metadata was updated is tested on its latest amendment instead. See `Amendments`.
AMENDMENTS = 6  # how many the search sees
FIRST_IF_AMENDED = 7
LATEST = 8  # the address of int32 (rows,)
EARLIER = 9  # the address of int32 (amendments,)
HEAD_WORDS = 10

_WORD = np.zeros(1, np.int64)
_TERM = np.zeros(1, np.int32)
_MARK = np.zeros(1, np.uint8)


class Deletions(Struct):
    """Which rows of a segment are deleted, and since when, so that a search goes on seeing its own commit."""

    stamps: Array  # uint32 (rows,): 0 for a live row, else the stamp of the write that deleted it
    count: Array  # int64 (1,)

    @inline
    def hides(self, row: int, stamp: int) -> bool:
        return bool(self.count[0] > 0 and 0 < self.stamps[np.uint64(row)] <= stamp)


@inline
def word(address: int, place: int) -> int:
    return int(read(address + 8 * place, _WORD))


@inline
def listed_row(program: int, place: int) -> int:
    listed = word(program, LISTED)
    return int(read(listed + 4 * place, _TERM)) if listed else place


@inline
def expect_terms(program: int, first: int, row: int) -> None:
    """Start loading what `passes` will read first."""
    test = program + 8 * word(program, first)
    if word(program, first) > REJECT:
        prefetch((word(test, STARTS) or word(test, TERMS)) + 4 * row)


@inline
def passes(program: int, first: int, row: int) -> bool:
    """`first` is FIRST or FIRST_IF_LISTED."""
    return (word(program, first) == ACCEPT and not word(program, AMENDMENTS)) or _run(program, first, row)


@routine
def _run(program: int, first: int, row: int) -> bool:
    amendment = _amendment(program, row) if word(program, AMENDMENTS) else -1
    place = word(program, first if amendment < 0 else FIRST_IF_AMENDED)
    while place > REJECT:
        test = program + 8 * place
        subject = amendment if amendment >= 0 and word(test, TERMS) else row
        place = word(test, IF_TRUE if _matches(test, subject) else IF_FALSE)
    return place == ACCEPT


@inline
def _amendment(program: int, row: int) -> int:
    """The row's latest amendment that the search sees, or -1. Both tables count from 1, so that 0 means none."""
    number = int(read(word(program, LATEST) + 4 * row, _TERM))
    while number > word(program, AMENDMENTS):
        number = int(read(word(program, EARLIER) + 4 * (number - 1), _TERM))
    return number - 1


@inline
def _matches(test: int, row: int) -> bool:
    terms = word(test, TERMS)
    starts = word(test, STARTS)
    marks = word(test, MARKS)
    first = int(read(starts + 4 * row, _TERM)) if starts else row
    last = int(read(starts + 4 * row + 4, _TERM)) if starts else row + 1
    for place in range(first, last):
        term = int(read(terms + 4 * place, _TERM)) if terms else place
        if word(test, LOW) <= term < word(test, HIGH) and (not marks or read(marks + term - word(test, LOW), _MARK)):
            return True
    return False


@kernel
def list_passing(program: int, deletions: Deletions, stamp: int, extent: int, rows: Array) -> int:
    """Write the live rows that pass, in no order, and return their number."""
    count = 0
    for place in range(word(program, LISTED_COUNT)):
        row = listed_row(program, place)
        if row < extent and passes(program, FIRST_IF_LISTED, row) and not deletions.hides(row, stamp):
            rows[count] = row
            count += 1
    return count
