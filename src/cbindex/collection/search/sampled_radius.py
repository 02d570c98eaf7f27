"""k-NN by range queries, whose radius is estimated from a sample of the rows (Lang and Singh 2002)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.hits import Hits
from cbindex.collection.schema import Rows, Schema
from cbindex.collection.search.plan import Stage
from cbindex.collection.search.route import Route
from cbindex.errors import InputError
from cbindex.indexes.scan import scan
from cbindex.indexes.structure import Request, Walk
from cbindex.metrics.metric import Metric

USUAL_SHARE = 0.01
_SLOPE_ROWS = 32  # the sample's nearest rows, at least, from which the fractal dimension is estimated
_MARGIN = 2.0  # the first radius aims at this many times k, since a second query costs more than a few spare hits
_STEPS = 64  # radii are rounded up to this many steps, so that queries share a batch


def checked_share(share: Any) -> float:
    if share is not True and not (isinstance(share, Real) and 0 < float(share) <= 1):
        raise InputError(f"sampled_radius must be True, or a share of the rows above 0 and at most 1, not {share!r}")
    return USUAL_SHARE if share is True else float(share)


class Sample:
    """A share of the rows that the stages allow, but at least k of them."""

    def __init__(self, schema: Schema, metric: Metric, stages: Sequence[Stage], k: int, share: float) -> None:
        masks = [np.ones(stage.segment.count, bool) if stage.allowed is None else stage.allowed for stage in stages]
        allowed, nearest = np.flatnonzero(np.concatenate(masks)), max(k, _SLOPE_ROWS)
        size = min(max(round(share * len(allowed)), nearest), len(allowed))
        chosen = np.zeros(sum(map(len, masks)), bool)
        chosen[np.random.default_rng(schema.seed).choice(allowed, size, replace=False)] = True
        parts = zip(stages, np.split(chosen, np.cumsum([len(mask) for mask in masks])[:-1]), strict=True)
        scans = [replace(stage, allowed=mask, prepare=partial(_scan, mask)) for stage, mask in parts if mask.any()]
        self._route = Route(schema, metric, scans, min(nearest, size), 64)
        self._k, self._share = k, size / len(allowed)

    def search(self, rows: Rows, threads: int, within: Callable[[Rows, float], Hits]) -> tuple[Array, ...]:
        """ids and distances (queries, k), the total work, and the queries that still lack hits.

        A radius that holds k rows holds the nearest k, so the result is exact if the range queries are.
        """
        found, k = self._route.run(rows, np.inf, threads), self._k
        sampled, stats = found.distances.reshape(len(rows), -1), found.stats
        ids, distances, pending = np.empty((len(rows), k), object), np.empty((len(rows), k)), np.ones(len(rows), bool)
        for radii in map(_rounded_up, estimated_radii(sampled, k, self._share)):
            for radius in np.unique(radii[pending]).tolist():
                asked = np.flatnonzero(pending & (radii == radius))
                hits = within(rows[asked], radius)
                offsets, stats = np.asarray(hits.offsets), stats + hits.stats
                full = np.diff(offsets) >= k
                places, done = offsets[:-1][full, None] + np.arange(k), asked[full]
                ids[done], distances[done], pending[done] = hits.ids[places], hits.distances[places], False
        return ids, distances, stats, np.flatnonzero(pending)


def estimated_radii(sampled: Array, k: int, share: float) -> tuple[Array, Array, Array]:
    """Rising radii to try, from each query's ascending distances in the sample. The last is sure to hold k rows.

    The count within a radius r grows as r ** F, so k of all rows lie within share ** (1 / F) of the sample's k-th.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse_dimension = np.log(sampled[:, -1:] / sampled).mean(axis=1)  # Hill's estimator
    inverse_dimension = np.where(sampled[:, 0] > 0, inverse_dimension, 0)
    sure = sampled[:, k - 1]
    first, second = (sure * min(share * margin, 1) ** inverse_dimension for margin in (_MARGIN, _MARGIN**3))
    return first, second, sure


def _rounded_up(radii: Array) -> Array:
    fractions, exponents = np.frexp(radii)
    return np.ldexp(np.ceil(fractions * _STEPS) / _STEPS, exponents)  # type: ignore[no-any-return]


def _scan(mask: Array, _: Request) -> Walk:
    return scan(mask)
