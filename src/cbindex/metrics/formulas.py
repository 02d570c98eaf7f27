"""Each metric's distance between a float64 query and a stored row, both given by address.

A formula is a struct with one method, `distance(query, row, like, dim)`; `like` is an array of the row's dtype.
Where squares or ratios leave the range of float64, a formula sums again on rescaled values.
"""

import math

from cbindex.arrays import Array
from cbindex.kernels.jit import inline
from cbindex.kernels.memory import address_of, differing_bits, set_bits
from cbindex.kernels.structs import Struct
from cbindex.metrics import sums


class Formula(Struct):
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        raise NotImplementedError


class L2(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        total = sums.squared_gaps(query, row, like, dim)
        gain = sums.gain_for(total)
        if gain == 1:
            return math.sqrt(total)
        return math.sqrt(sums.scaled_squared_gaps(query, row, like, dim, gain)) / gain


class L1(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        return sums.gaps(query, row, like, dim)


class LInfinity(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        return sums.widest_gap(query, row, like, dim)


class Minkowski(Formula):
    p: float

    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        total = sums.powered_gaps(query, row, like, dim, self.p, 1.0)
        if sums.LEAST_SAFE < total < math.inf:
            return float(total ** (1 / self.p))
        widest = sums.widest_gap(query, row, like, dim)  # the powers left float64's range; those of ratios cannot
        return float(widest and widest * sums.powered_gaps(query, row, like, dim, self.p, widest) ** (1 / self.p))


class Dot(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        return 0.0 - sums.products(query, row, like, dim)


class Cosine(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        product, query_norm, row_norm = sums.products_and_norms(query, row, like, dim)
        query_gain = sums.gain_for(query_norm)
        row_gain = sums.gain_for(row_norm)
        if query_gain != 1 or row_gain != 1:
            product, query_norm, row_norm = sums.scaled_products_and_norms(query, row, like, dim, query_gain, row_gain)
        return cosine_distance(product, query_norm, row_norm)


@inline
def cosine_distance(product: float, query_norm: float, row_norm: float) -> float:
    """From squared norms. One root of their product puts a row at exactly 0 from itself."""
    both = query_norm * row_norm
    length = math.sqrt(both) if 1e-300 < both < 1e300 else math.sqrt(query_norm) * math.sqrt(row_norm)
    return max(1 - product / length, 0.0) if length else 1.0


class Hellinger(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        total = sums.squared_root_gaps(query, row, like, dim, 1.0)
        gain = sums.gain_for(total)
        if gain == 1:
            return math.sqrt(total / 2)
        return math.sqrt(sums.squared_root_gaps(query, row, like, dim, gain) / 2) / gain


class ChiSquare(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        return sums.chi_squares(query, row, like, dim) / 2


class Intersection(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        overlap, query_mass, row_mass = sums.overlap_and_masses(query, row, like, dim)
        mass = min(query_mass, row_mass)
        return max(1 - overlap / mass, 0.0) if mass else 1.0


class KullbackLeibler(Formula):
    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        total = sums.divergences(query, row, like, dim)
        if 1e-140 < abs(total) < math.inf:  # a ratio underflows only in terms far smaller than this
            return total
        return sums.divergences_by_logs(query, row, like, dim)


class Hamming(Formula):
    """Here the query is packed bytes too."""

    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        return float(differing_bits(query, row, dim))


class Jaccard(Formula):
    """Of packed bytes, as `Hamming`."""

    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        return jaccard_distance(differing_bits(query, row, dim), set_bits(query, dim) + set_bits(row, dim))


@inline
def jaccard_distance(differing: int, ones: int) -> float:
    """From the bits that differ, and the ones of both rows together. Two empty rows are equal."""
    return 2 * differing / max(ones + differing, 1)


@inline
def differing_share(jaccard: float) -> float:
    """Within this Jaccard distance, two rows differ in at most this share of their ones. It is rounded up."""
    return jaccard / (2 - jaccard) * (1 + 1e-6) if jaccard < 1 else 1.0


class Weighted(Formula):
    """An Lp formula on scaled differences. Subtracting first keeps it exact at any offset."""

    norm: Formula
    scales: Array  # float64 (dim,)
    work: Array  # float64 (2, dim); work[1] stays zero

    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        work = self.work
        sums.write_gaps(query, row, like, dim, address_of(work))
        for j in range(dim):
            work[0, j] *= self.scales[j]
        return self.norm.distance(address_of(work), address_of(work, 1), work, dim)


class Mahalanobis(Formula):
    panels: Array  # the transposed whitening, as `sums.multiply_upper` takes it
    work: Array  # float64 (3, dim in whole panels): the differences, the same whitened, and zeros
    norm: L2

    @inline
    def distance(self, query: int, row: int, like: Array, dim: int) -> float:
        work = self.work
        sums.write_gaps(query, row, like, dim, address_of(work))
        sums.multiply_upper(address_of(work), address_of(self.panels), dim, address_of(work, 1))
        return self.norm.distance(address_of(work, 1), address_of(work, 2), work, dim)
