"""Leading singular vectors of a sparse table."""

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.learning.counts import with_values
from cbindex.threads import slices

_NO_INERTIA = 1e-12


def leading_axes(
    table: Sparse, row_scales: Array, column_scales: Array, count: int, *, without: Array, seed: int
) -> tuple[Array, Array]:
    """Squared singular values, falling, and (columns, count) right vectors of the scaled table.

    `without` is its first right vector, of singular value 1, which is passed over, as are values of 0.
    """
    from scipy.linalg import eigh
    from scipy.sparse.linalg import LinearOperator, eigsh

    columns = table.shape[1]
    values = column_scales[table.indices]
    values *= table.data
    values *= np.repeat(row_scales, np.diff(table.indptr))
    scaled = with_values(table, values)
    if columns <= max(1024, 3 * count):
        gram = -np.outer(without, without)
        for rows in slices(table.shape[0], 2048):
            block = scaled[rows].toarray()
            gram += block.T @ block
        eigenvalues, vectors = eigh(gram, subset_by_index=(max(columns - count, 0), columns - 1))
    else:
        gram = LinearOperator((columns, columns), lambda x: scaled.T @ (scaled @ x) - without * (without @ x))
        eigenvalues, vectors = eigsh(gram, count, tol=1e-9, rng=seed)
    kept = np.flatnonzero(eigenvalues > _NO_INERTIA)[::-1]
    return eigenvalues[kept], vectors[:, kept]
