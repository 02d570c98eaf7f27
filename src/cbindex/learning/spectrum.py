"""Leading singular vectors of a sparse table, by block Lanczos (Golub & Underwood 1977).

Each pass over the table serves 16 vectors at once in SIMD registers, for about the price of one.
"""

from collections.abc import Callable

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.kernels.emit import F64, I32, I64, Emitter, Value, Vector, primitive
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import address_of, aligned
from cbindex.learning.counts import kernel_arrays
from cbindex.threads import in_parallel, slices

_BLOCK = 16  # vectors in a Lanczos step: more make fewer passes over the table, but a larger basis
_NO_INERTIA = 1e-12  # a smaller eigenvalue is rounding
_TOLERANCE = 1e-7  # of a residual, against the largest eigenvalue
_ENTRIES_PER_PART = 1 << 21  # of the table, for a thread: smaller parts share out better, but each has its own sums
_MOST_PARTS = 16


def leading_axes(
    table: Sparse, row_scales: Array, column_scales: Array, count: int, *, without: Array, seed: int
) -> tuple[Array, Array]:
    """Squared singular values, falling, and (columns, count) right vectors of the scaled table.

    `without` is its first right vector, of singular value 1, which is passed over, as are values of 0.
    """
    starts, columns, values = kernel_arrays(table)
    rows, width = table.shape
    # The parts depend on the table alone, so that the sums are the same at any thread count.
    parts = list(slices(rows, -(-rows // min(table.nnz // _ENTRIES_PER_PART + 1, _MOST_PARTS))))
    weights = row_scales**2

    def times_gram(vectors: Array) -> Array:
        block = aligned((width, _BLOCK), np.float64)
        block[:] = (vectors[:, :width] * column_scales).T

        def summed(part: slice) -> Array:
            out = aligned(block.shape, np.float64)
            _add_gram_product(starts[part.start : part.stop + 1], columns, values, weights[part], block, out)
            return out

        product = np.zeros_like(vectors)
        product[:, :width] = np.sum(in_parallel(summed, parts), axis=0).T * column_scales
        product[:, :width] -= np.outer(vectors[:, :width] @ without, without)
        return product

    eigenvalues, vectors = _lanczos(times_gram, width + -width % _BLOCK, count, np.random.default_rng(seed))
    kept = eigenvalues > _NO_INERTIA
    return eigenvalues[kept], vectors[kept, :width].T


def _lanczos(
    times: Callable[[Array], Array], size: int, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """The leading eigenvalues, and eigenvectors as rows, of a symmetric operator of norm at most 1."""
    from scipy.linalg import eigh

    most = min(size, _BLOCK * (count + 40))  # what has not settled by then lies among all but equal eigenvalues
    basis = np.empty((most, size))
    projected = np.zeros((most, most))
    block = np.linalg.qr(random.standard_normal((size, _BLOCK)))[0].T
    next_check = 2 * count
    for end in range(_BLOCK, most + 1, _BLOCK):
        newest = slice(end - _BLOCK, end)
        known = basis[:end]
        basis[newest] = block
        product = times(basis[newest])
        recent = slice(max(end - 2 * _BLOCK, 0), end)  # the only blocks that it overlaps, but for rounding
        projected[newest, recent] = product @ basis[recent].T
        product -= projected[newest, recent] @ basis[recent]
        if end >= next_check or end == most:
            eigenvalues, mixes = eigh(projected[:end, :end], subset_by_index=(max(end - count, 0), end - 1))
            eigenvalues = eigenvalues[::-1]
            mixes = np.ascontiguousarray(mixes.T[::-1])
            residuals = np.linalg.norm(mixes[:, newest] @ product, axis=1)
            if end == most or residuals.max() <= _TOLERANCE * eigenvalues[0] + _NO_INERTIA:
                break
            next_check = end + end // 3
        block = product + 1e-15 * random.standard_normal(product.shape)  # new directions, should the space close
        for _ in range(3):
            block -= block @ known.T @ known
            orthonormal, triangle = np.linalg.qr(block.T)
            block = orthonormal.T
            lengths = np.abs(triangle.diagonal())
            if lengths.min() > 1e-4:  # or too much cancelled, and what is left is not yet orthogonal to the basis
                break
    return eigenvalues, mixes @ known


@kernel
def _add_gram_product(starts: Array, columns: Array, values: Array, weights: Array, block: Array, out: Array) -> None:
    """out += Aᵀ diag(weights) A block, for the CSR rows A and (columns, 16) arrays."""
    for row in range(len(weights)):
        first = starts[row]
        count = starts[row + 1] - starts[row]
        _add_row(
            address_of(columns, first),
            address_of(values, first),
            count,
            weights[row],
            address_of(block),
            address_of(out),
        )


@primitive(type(None), np.int64, np.int64, np.int64, np.float64, np.int64, np.int64)
def _add_row(b: Emitter, columns: Value, values: Value, count: Value, weight: Value, block: Value, out: Value) -> None:
    lanes = Vector(F64, _BLOCK)

    def entry(place: Value) -> tuple[Value, Value]:
        column = b.sext(b.read(I32, columns, b.mul(place, I64(4))), I64)
        return b.mul(column, I64(8 * _BLOCK)), b.splat(b.read(F64, values, b.mul(place, I64(8))), _BLOCK)

    total = b.variable(lanes([0.0] * _BLOCK))
    with b.loop(count) as place:
        offset, value = entry(place)
        b.store(b.math("fmuladd", value, b.read(lanes, block, offset), b.load(total)), total)
    image = b.fmul(b.load(total), b.splat(weight, _BLOCK))
    with b.loop(count) as place:
        offset, value = entry(place)
        b.write(b.math("fmuladd", value, image, b.read(lanes, out, offset)), out, offset)
