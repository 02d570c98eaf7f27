"""Measuring what effort an approximate structure needs for a recall, on one segment.

Stored rows serve as queries, but they have siblings from the same image that real queries lack. So each is kept from
seeing its nearest rows, and must find the next ones. Queries given to `calibrate` are used as they are.
"""

import dataclasses
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.plan import Plan, Room, Stage
from cbindex.collection.schema import Rows, Schema
from cbindex.collection.segment import Segment
from cbindex.indexes.structure import Request, Structure, Walk, Work
from cbindex.kernels.sparse import SparseRows
from cbindex.kernels.structs import Struct
from cbindex.metrics.metric import Metric
from cbindex.threads import in_parallel, slices

MOST_QUERIES = 1000
_SHARES = {1: 1.0, 10: 0.6, 100: 0.15, 1000: 0.02}  # k, and the share of the queries that it takes to measure it
_HIDDEN = 32
_FULL = 0.998
_DOUBT = 1.0  # standard errors taken off a measured recall
_CHUNK = 128


class Calibration(Struct):
    ks: Array  # int64 (K,)
    efforts: Array  # int64 (K, E), rising; 0 pads
    recalls: Array  # float64 (K, E), never falling
    work: Array  # float64 (K, E, 3), per query
    neighbourhoods: Array  # int32 (n, m): small sets of rows that lie together

    def effort(self, k: float, recall: float) -> tuple[int, Work] | None:
        """What finding k neighbours takes; None if the structure was never seen to reach that recall."""
        below = max(int(np.searchsorted(self.ks, k, "right")) - 1, 0)
        above = below + (self.ks[below] < k and below + 1 < len(self.ks))
        low, high = self._needs(below, recall), self._needs(above, recall)
        if low is None or high is None:
            return None
        if above == below:
            needs = low * max(k / self.ks[below], 1)
        else:
            needs = low * (high / low) ** (np.log(k / self.ks[below]) / np.log(self.ks[above] / self.ks[below]))
        return int(np.ceil(needs[0] - 1e-6)), Work(*needs[1:].tolist())

    def _needs(self, place: int, recall: float) -> Array | None:
        """The effort, then the work, between the two steps that enclose the recall."""
        recalls = self.recalls[place]
        step = int(np.argmax(recalls >= recall))
        if recalls[step] < recall:
            return None
        low, high = (np.append(self.efforts[place, s], self.work[place, s] + 1e-9) for s in (max(step - 1, 0), step))
        before, wanted, after = np.log(1.0001 - np.array([recalls[max(step - 1, 0)], recall, recalls[step]]))
        return low * (high / low) ** ((wanted - before) / (after - before)) if step else high

    def best_recall(self) -> float:
        return float(self.recalls.max(axis=1).min())

    def local_share(self, allowed: Array, share: float) -> float:
        """The share of allowed rows that a query should count on nearby. It is lower where they keep together.

        The share in a neighbourhood is taken as beta-distributed; this is its harmonic mean, and may be 0.
        """
        shares, size = allowed[self.neighbourhoods].mean(axis=1), self.neighbourhoods.shape[1]
        if share >= 1 or size < 2:
            return share
        noise = 2 * (2 / len(shares)) ** 0.5
        excess = np.mean((shares - share) ** 2) * size / (share * (1 - share)) - 1 - noise
        if excess <= 0:
            return share
        concentration = (size - 1) / excess - 1
        return float((share * concentration - 1) / (concentration - 1)) if share * concentration > 1 else 0.0


class Exam:
    """Queries on one segment, with their exact answers. The segment's ids must be its row numbers."""

    def __init__(
        self,
        schema: Schema,
        metric: Metric,
        segment: Segment,
        exact: Callable[[Request], Walk],
        queries: Rows,
        own: bool,
    ) -> None:
        self._schema, self._metric, self._segment = schema, metric, segment
        self._shared: dict[str, Any] = {}
        hidden = min(_HIDDEN, segment.count // 16) + 1 if own else 0
        self._ks = [k for k in _SHARES if k == 1 or 4 * k <= segment.count]
        self._queries, self._hidden = queries, np.empty((len(queries), 0), np.int32)
        rows, distances, _ = self._ask(exact, min(hidden + 10, segment.count), np.arange(len(queries)))
        # A row that has many copies finds them at no cost, and says nothing about other queries.
        telling = np.flatnonzero(distances[:, -1] > distances[:, 0])
        telling = telling if 4 * len(telling) > len(queries) else np.arange(len(queries))
        self._queries, self._hidden = queries[telling], rows[telling, :hidden].astype(np.int32)
        self.neighbourhoods = rows[telling[:512]].astype(np.int32)
        self._bounds = {}
        for k in self._ks:
            asked = np.arange(min(max(round(_SHARES[k] * len(telling)), 20), len(telling)))
            self._bounds[k] = (
                distances[telling[asked], hidden + k - 1] if k <= 10 else self._ask(exact, k, asked)[1][:, -1]
            )

    def _ask(self, prepare: Callable[[Request], Walk], k: int, asked: Array) -> tuple[Array, Array, Array]:
        """Rows and distances (len(asked), k), +inf where too few were found, and the total work."""

        def ask_part(part: slice) -> tuple[Array, Array, Array]:
            queries, size = self._queries[asked[part]], part.stop - part.start
            room = Room(size, len(queries.columns) if isinstance(queries, SparseRows) else 0, 0, self._hidden.shape[1])
            plan = Plan(
                self._schema, self._metric, [Stage(self._segment, None, prepare, False, shared=self._shared)], k, room
            )
            plan.load(queries)
            plan.queries.hidden[:] = self._hidden[asked[part]]
            plan.run(size)
            filled = np.arange(k) < plan.results.counts[:, None]
            return (
                plan.ordered.positions.reshape(size, k),
                np.where(filled, plan.ordered.distances.reshape(size, k), np.inf),
                plan.stats,
            )

        rows, distances, stats = zip(*in_parallel(ask_part, slices(len(asked), _CHUNK)), strict=True)
        return np.concatenate(rows), np.concatenate(distances), np.sum(stats, axis=0)

    def calibrate(self, recipe: Structure, arrays: Struct, model: Struct | None) -> Calibration:
        self._shared = {}
        ladders = [
            self._climb(recipe, arrays, model, k, recipe.efforts(arrays, self._segment.count, k)) for k in self._ks
        ]
        table = np.zeros((len(ladders), max(map(len, ladders)), 5))
        for rungs, ladder in zip(table, ladders, strict=True):
            rungs[: len(ladder)] = ladder
        recalls, work = np.maximum.accumulate(table[..., 1], axis=1), np.ascontiguousarray(table[..., 2:])
        return Calibration(np.array(self._ks), table[..., 0].astype(np.int64), recalls, work, self.neighbourhoods)

    def _climb(
        self, recipe: Structure, arrays: Struct, model: Struct | None, k: int, efforts: Iterable[int]
    ) -> list[list[float]]:
        """The effort, recall and work of each step. A query that has found everything is not asked again."""
        bounds, ladder = self._bounds[k], []
        recalls, stalled = np.zeros(len(bounds)), 0
        for effort in efforts:
            asked = np.flatnonzero(recalls < 1)
            search = dataclasses.replace(recipe.Search(), **{recipe.effort or "": effort})
            _, distances, stats = self._ask(partial(recipe.walk, arrays, model, search), k, asked)
            before = recalls.mean()
            recalls[asked] = (distances <= (bounds + 1e-9 * np.abs(bounds))[asked, None]).mean(axis=1)
            doubt = _DOUBT * np.sqrt((recalls.var() + 1 / (k * len(recalls))) / len(recalls))
            ladder.append([effort, recalls.mean() - doubt, *(stats / len(asked))])
            stalled = stalled + 1 if 0.9 < recalls.mean() <= before else 0
            if recalls.mean() >= _FULL or stalled == 3 or stats[1] / len(asked) > 0.7 * self._segment.count:
                break
        return ladder
