"""Sparse rows, in the form that Python and kernels share."""

from collections.abc import Sequence

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.errors import InputError
from cbindex.kernels.structs import Struct


class SparseRows(Struct):
    """Rows in CSR form, with ascending columns, where each entry may carry a payload of fixed width."""

    dim: int
    starts: Array  # int64 (rows + 1,), from 0
    columns: Array  # int32 (entries,)
    values: Array  # (entries,)
    payloads: Array  # uint8 (entries, width); the width may be 0

    @classmethod
    def from_csr(cls, matrix: Sparse, payloads: Array | None = None) -> "SparseRows":
        """`payloads` has a row of bytes for each element of `matrix.data`."""
        if getattr(matrix, "format", None) != "csr":
            raise InputError(f"from_csr takes a scipy CSR matrix, not {type(matrix).__name__}; convert it with tocsr()")
        payloads = np.empty((matrix.nnz, 0), np.uint8) if payloads is None else np.ascontiguousarray(payloads)
        starts = matrix.indptr.astype(np.int64)
        columns = matrix.indices.astype(np.int32)
        return cls(matrix.shape[1], starts, columns, np.ascontiguousarray(matrix.data), payloads)

    @classmethod
    def from_dense(cls, rows: Array) -> "SparseRows":
        present = rows != 0
        columns = (np.flatnonzero(present) % rows.shape[1]).astype(np.int32)
        values = rows[present]
        return cls(rows.shape[1], starts_of(present.sum(axis=1)), columns, values, np.empty((len(values), 0), np.uint8))

    @classmethod
    def concatenate(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        lengths = np.concatenate([np.diff(part.starts) for part in parts])
        entries = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("columns", "values", "payloads")
        )
        return cls(parts[0].dim, starts_of(lengths), *entries)

    def tocsr(self) -> Sparse:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=(len(self), self.dim))

    def with_values(self, values: Array) -> "SparseRows":
        return SparseRows(self.dim, self.starts, self.columns, values, self.payloads)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | Array) -> "SparseRows":
        """A run of rows, or the rows with these numbers."""
        first = self.starts[:-1][rows]
        last = self.starts[1:][rows]
        starts = starts_of(last - first)
        entries: slice | Array
        if isinstance(rows, slice) and rows.step is None and len(first):
            entries = slice(first[0], last[-1])
        else:
            entries = np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)
        return SparseRows(self.dim, starts, self.columns[entries], self.values[entries], self.payloads[entries])


def starts_of(lengths: Array) -> Array:
    """Where runs of these lengths start, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts
