"""A mixture of spherical Gaussians, fitted by EM (Dempster, Laird and Rubin 1977).

Real clusters spread along far fewer axes than the rows have, so the Gaussians get an effective dimension instead.
"""

from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import one_blas_thread
from cbindex.learning.kmeans import Centres, lloyd

_RIVALS = 6  # the nearest components, among which a row is shared
_LEAST_SPREAD = 1e-3  # as a share of the median


class Mixture(Struct):
    means: Array  # float32 (components, levels * width)
    spreads: Array  # float64 (components,): the mean squared distance from the mean
    weights: Array  # float64 (components,)
    freedom: float  # the effective dimension

    def log_peaks(self) -> Array:
        """Log of weight times density is, up to a constant, this less freedom * squared distance / (2 * spread)."""
        return np.log(self.weights) - self.freedom / 2 * np.log(self.spreads)

    def rivals(self, finder: Centres, values: Array) -> tuple[Array, Array, Array]:
        """The nearest components of each value, its squared distances to them, and its log densities in them."""
        near, squares = finder.nearest(values, min(_RIVALS, len(self.means)))
        squares = np.maximum(squares, 0).astype(np.float64)
        return near, squares, self.log_peaks()[near] - self.freedom * squares / (2 * self.spreads[near])


def fit_mixture(values: Array, count: int, width: int, iterations: int, random: np.random.Generator) -> Mixture:
    """From float32 values in a frame; k-means gives the start."""
    from scipy.sparse import csr_array
    from scipy.special import softmax

    means, labels = lloyd(values, count, width, 5, random)
    residuals = (values - means[labels]).astype(np.float64)
    sizes = np.bincount(labels, minlength=count)
    squares = (residuals**2).sum(axis=1)
    freedom = _effective_dimension(residuals[:: len(values) // 2048 + 1])
    mixture = _estimate(means, np.bincount(labels, squares, count), sizes, freedom)
    for _ in range(iterations):
        near, squares, densities = mixture.rivals(Centres(mixture.means, width), values)
        shares = softmax(densities, axis=1)
        table = csr_array(
            (shares.ravel(), near.ravel(), np.arange(0, near.size + 1, near.shape[1])), (len(near), count)
        )
        sizes = table.sum(axis=0)
        means = (table.T @ values + 1e-9 * mixture.means) / (sizes[:, None] + 1e-9)
        moved = ((means - mixture.means) ** 2).sum(axis=1)
        scatter = np.bincount(near.ravel(), (shares * squares).ravel(), count) - sizes * moved
        mixture = _estimate(means, scatter, sizes, freedom)
    return mixture


def _estimate(means: Array, scatter: Array, sizes: Any, freedom: float) -> Mixture:
    spreads = scatter / np.maximum(sizes, 1e-9)
    usual = np.median(spreads[spreads > 0]) if (spreads > 0).any() else 0.0
    spreads = np.maximum(spreads, _LEAST_SPREAD * usual + 1e-9)
    return Mixture(means.astype(np.float32), spreads, (sizes + 1) / (sizes + 1).sum(), freedom)


def _effective_dimension(residuals: Array) -> float:
    """The dimension in which random directions have the same mean squared cosine as these have."""
    lengths = np.linalg.norm(residuals, axis=1)
    units = residuals[lengths > 0] / lengths[lengths > 0, None]
    with one_blas_thread():
        total = ((units @ units.T) ** 2).sum() - len(units)
    return float(np.clip(len(units) * (len(units) - 1) / max(total, 1e-9), 1, residuals.shape[1]))
