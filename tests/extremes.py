"""Rows of extreme magnitudes, and brute force in extended precision, where nothing overflows or vanishes."""

import numpy as np
from oracle import DIM, clustered

_HUGE = {"float32": [1e4, 1e8, 1e13, 1e19, 1e30, 3.4e38], "float64": [1e8, 1e19, 3.4e38, 1e77, 1e120, 1e150]}
_TINY = {"float32": [1e-8, 1e-19, 1e-30, 1e-38, 1e-43], "float64": [1e-19, 1e-45, 1e-100, 1e-158, 1e-200, 1e-305]}
SHAPES = ("plain", "marks", "few rows", "many rows", "all rows", "column", "constant column", "any rows", "any values")
_ROUNDING = 1e-9  # as a share of the terms that a distance sums
_VANISHING = 1e-318  # float64 has hardly a digit left here


def distorted(rows, shape, dtype, signed, random):
    """Ordinary rows, given extreme values in one of the SHAPES."""
    rows = rows.astype(float) / np.abs(rows).max()
    sizes = np.array(_HUGE[dtype] + _TINY[dtype])
    size = random.choice(sizes)
    mark = random.choice(_HUGE[dtype]) * (random.choice([-1, 1]) if signed else 1)
    match shape:
        case "marks":
            rows[random.random(rows.shape) < random.choice([0.002, 0.05])] = mark
        case "few rows":
            rows[random.integers(len(rows), size=3)] *= mark
        case "many rows":
            rows[random.random(len(rows)) < random.choice([0.3, 0.7])] *= size
        case "all rows":
            rows *= size
        case "column":
            rows[:, 3] *= size
        case "constant column":
            rows[:, 3] = mark
        case "any rows":
            rows *= random.choice(sizes, (len(rows), 1))
        case "any values":
            rows *= random.choice(sizes, rows.shape)
    return rows.astype(dtype)


def extreme_case(seed, dtype, signed, density=1.0, count=400, dim=DIM):
    """Rows and queries. Seeds take the shapes in turn; the queries are ordinary, stored and extreme ones."""
    random = np.random.default_rng(seed)
    plain = clustered(count + 12, dim, seed) - (2 if signed else 0)
    plain *= random.random(plain.shape) < density
    rows = distorted(plain[:count], SHAPES[seed % len(SHAPES)], dtype, signed, random)
    odd = [distorted(part, random.choice(SHAPES), dtype, signed, random) for part in np.split(plain[-8:], 4)]
    largest = np.abs(rows).max(axis=1).argmax()
    return rows, np.concatenate([plain[-12:-8], rows[[0, 1, 2, largest]], *odd]).astype(dtype)


def _norms(gaps, p):
    widest = gaps.max(axis=2)
    if p == np.inf:
        return widest
    return widest * ((gaps / np.where(widest > 0, widest, 1)[..., None]) ** p).sum(axis=2) ** (1 / np.longdouble(p))


def _ratio(above, below):
    return above / np.where(below > 0, below, 1)


def distance_ranges(queries, rows, metric="l2", p=None, weights=None, covariance=None):
    """The least and the greatest that each distance may come out as in float64; both are (queries, rows)."""
    q = np.asarray(queries, np.longdouble)[:, None]
    x = np.asarray(rows, np.longdouble)[None]
    terms = None  # the size of what is summed, where that can cancel
    match metric:
        case "l2" | "l1" | "linf" | "minkowski":
            p = {"l2": 2, "l1": 1, "linf": np.inf}.get(metric, p)
            truth = _norms(np.abs(q - x) * (1 if weights is None else weights ** (1 / p)), p)
        case "mahalanobis":
            truth = _norms(np.abs((q - x) @ np.linalg.inv(np.linalg.cholesky(covariance)).T), 2)
        case "cosine":
            truth = 1 - _ratio((q * x).sum(axis=2), np.sqrt((q * q).sum(axis=2) * (x * x).sum(axis=2)))
            terms = 1e-3
        case "dot":
            truth = -(q * x).sum(axis=2)
            terms = 1e-3 * np.abs(q * x).sum(axis=2)
        case "hellinger":
            truth = _norms(np.abs(np.sqrt(q) - np.sqrt(x)), 2) / np.sqrt(2)
            terms = truth + 1e-3 * np.sqrt(np.where(q != x, q + x, 0).sum(axis=2))
        case "chi2":
            truth = _ratio((q - x) ** 2, q + x).sum(axis=2) / 2
        case "intersection":
            truth = 1 - _ratio(np.minimum(q, x).sum(axis=2), np.minimum(q.sum(axis=2), x.sum(axis=2)))
            terms = 1e-3
        case "kl":
            parts = q * np.log(np.where(q > 0, q, 1) / np.where(x > 0, x, 1e-12))
            truth = parts.sum(axis=2)
            terms = (np.abs(parts) + 1e-3 * q).sum(axis=2)
    margin = _ROUNDING * (truth if terms is None else terms) + _VANISHING
    return (truth - margin).astype(float), (truth + margin).astype(float)


def check_exact(collection, queries, least, most, **how):
    """k-NN and range searches give what brute force allows, with true distances. Ids must be row numbers."""
    nearest = collection.search(queries, 7, **how)
    assert nearest.exact
    assert (nearest.distances <= np.sort(most)[:, :7]).all(), "a nearer row was missed"
    for q, hits in enumerate(nearest):
        _check_distances(hits, least[q], most[q])
        radius = np.sort(most[q])[20]
        within = collection.range(queries[q : q + 1], radius, **how)
        _check_distances(within, least[q], most[q])
        assert (within.distances <= radius).all()
        assert set(np.flatnonzero(most[q] <= radius)) <= set(within.ids), "a row within the radius was missed"


def _check_distances(hits, least, most):
    assert len(set(hits.ids)) == len(hits.ids)
    assert (np.diff(hits.distances) >= 0).all()
    assert ((least[hits.ids] <= hits.distances) & (hits.distances <= most[hits.ids])).all(), "a distance is wrong"
