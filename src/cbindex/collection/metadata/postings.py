"""The index of one field: each row's terms, for testing a row, and each term's rows, for listing those that pass."""

from bisect import bisect_left

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.keys import Key
from cbindex.kernels.sparse import starts_of


class FieldIndex:
    """`numbers` (int32) are places in the ascending `terms`, or -1: one for each row, or a run from its `starts`."""

    def __init__(self, terms: list[Key], numbers: Array, starts: Array | None = None) -> None:
        self.terms = terms
        self.numbers = numbers
        self.starts = starts
        self.count = len(numbers) if starts is None else len(starts) - 1
        shifted = numbers + 1
        order = np.argsort(shifted.astype(np.min_scalar_type(len(terms))), kind="stable")  # narrow ones sort by radix
        self.postings = (order if starts is None else self._owners()[order]).astype(np.int32)
        # The rows of the term t start at postings[offsets[t + 1]]. Unlike an array, a memoryview gives Python's ints.
        self.offsets = starts_of(np.bincount(shifted, minlength=len(terms) + 1)).data
        self.addresses = (numbers.ctypes.data, 0 if starts is None else starts.ctypes.data, self.postings.ctypes.data)

    @classmethod
    def blank(cls, count: int) -> "FieldIndex":
        return cls([], np.full(count, -1, np.int32))

    def _lengths(self) -> Array:
        return np.ones(self.count, np.int32) if self.starts is None else np.diff(self.starts)

    def _owners(self) -> Array:
        return np.repeat(np.arange(self.count), self._lengths())

    def extended(self, later: "FieldIndex") -> "FieldIndex":
        """A new index of these rows and the later ones, which should be few."""
        terms = self.terms.copy()
        new_numbers = []
        inserted: list[int] = []  # the old places before which terms went in
        for term in later.terms:
            place = bisect_left(terms, term)
            if terms[place : place + 1] != [term]:
                terms.insert(place, term)
                inserted.append(place - len(inserted))
            new_numbers.append(place)
        earlier = self.numbers + np.searchsorted(inserted, self.numbers, "right") if inserted else self.numbers
        numbers = np.concatenate([earlier, np.array([*new_numbers, -1])[later.numbers]], dtype=np.int32)
        if self.starts is None and later.starts is None:
            return FieldIndex(terms, numbers)
        lengths = np.concatenate([self._lengths(), later._lengths()])
        return FieldIndex(terms, numbers, starts_of(lengths).astype(np.int32))
