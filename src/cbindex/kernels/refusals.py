"""The rows that an approximate walk met and could not use, which tell whether its effort sufficed for a query."""

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.jit import inline
from cbindex.kernels.structs import Struct

_SAMPLED = 16  # for each query; more would tell their distances better, and each costs one


class Refusals(Struct):
    """For each query of a batch, on the segment in hand."""

    admitted: Array  # int32 (capacity,)
    refused: Array  # int32 (capacity,)
    sample: Array  # int32 (capacity, _SAMPLED): refused rows, drawn evenly

    @classmethod
    def empty(cls, capacity: int) -> "Refusals":
        admitted, refused = np.zeros((2, capacity), np.int32)
        return cls(admitted, refused, np.zeros((capacity, _SAMPLED), np.int32))

    @inline
    def note(self, q: int, row: int, is_admitted: bool) -> None:
        if is_admitted:
            self.admitted[q] += 1
            return
        count = self.refused[q]
        self.refused[q] = count + 1
        # A reservoir (Vitter 1985), with multiples of the golden ratio for its random numbers.
        place = count if count < _SAMPLED else (count * 0x9E3779B9 & 0xFFFFFFFF) * (count + 1) >> 32
        if place < _SAMPLED:
            self.sample[q, place] = row
