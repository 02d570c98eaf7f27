"""Measuring an approximate structure's recall against its effort, on one segment.

Stored rows serve as queries unless `calibrate` gave real ones. They flatter, because they have siblings from the same
image that real queries lack. How much is gauged by hiding each one's nearest rows, so that it must find the next.
A structure with no `wariness` is simply measured that way.
"""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.recall.calibration import MARGIN_RECALLS, Calibration, needs_of
from cbindex.collection.schema import Rows, Schema
from cbindex.collection.search.plan import Plan, Prepare, Room, Stage
from cbindex.collection.segments.segment import Segment
from cbindex.indexes.structure import Structure
from cbindex.kernels.sparse import SparseRows
from cbindex.lazy import cached_property
from cbindex.metrics.metric import Metric
from cbindex.threads import in_parallel, slices

MOST_QUERIES = 1000
# Per k: the share of the queries that it takes to measure it, the power of the margin at k = 10 that it needs, and its
# least margin, which covers the error of measuring with so few.
_KS = {1: (1.0, 1.45, 1.3), 10: (0.6, 1.0, 1.2), 100: (0.2, 0.65, 1.3), 1000: (0.03, 0.5, 1.4)}
_SIBLINGS = 40
_SPARE = 5  # times k: the rows past the hidden ones lie close together, and rough scores cannot tell them apart
_PLAIN_RATIO = 1.5  # hiding rows takes about this much more effort even where there are no siblings
_FULL = 0.997
_CHUNK = 150


class Candidate(NamedTuple):
    """A structure that has been built."""

    recipe: Structure
    arrays: Any
    model: Any

    def prepared(self, search: Any) -> Prepare:
        return partial(self.recipe.walk, self.arrays, self.model, search)


class _Paper(NamedTuple):
    k: int
    hidden: Array  # int32 (queries, n)
    bounds: Array  # each query's k-th distance
    spare: int = 0  # further hits to ask for, so that only reaching the k counts, and not telling them apart


class Exam:
    """Queries on one segment, with their exact answers. The segment's ids must be its row numbers.

    `own` says that the queries are stored rows. Siblings are then gauged on `gauge`, or else on each candidate.
    """

    def __init__(
        self,
        schema: Schema,
        metric: Metric,
        segment: Segment,
        queries: Rows,
        own: bool,
        exact: Prepare,
        gauge: Candidate | None,
    ) -> None:
        self._schema, self._metric, self._segment, self._own = schema, metric, segment, own
        self._queries, self._shared = queries, dict[str, Any]()
        everyone, siblings = np.arange(len(queries)), min(_SIBLINGS, segment.count // 16)
        depth = min(1 + siblings + 10, segment.count)
        rows, distances, _ = self._ask(exact, depth, everyone, np.empty((len(queries), 0), np.int32))
        # A row with many copies finds them at no cost, and says nothing about other queries.
        telling = np.flatnonzero(distances[:, -1] > distances[:, 0])
        telling = telling if 4 * len(telling) > len(queries) else everyone
        self._queries, rows, distances = queries[telling], rows[telling].astype(np.int32), distances[telling]
        self._neighbourhoods, self._exact, self._distances = rows[:512], exact, distances
        self._papers = self._papers_hiding(rows[:, : int(own)])
        k, hidden, bounds, _ = self._papers[min(1, len(self._papers) - 1)]
        self._plain = _Paper(k, hidden, bounds, spare=_SPARE * k)
        self._lonely = _Paper(
            k, rows[:, : 1 + siblings], distances[: len(bounds), min(siblings + k, depth - 1)], spare=_SPARE * k
        )
        self._gauge = gauge

    def _papers_hiding(self, hidden: Array) -> list[_Paper]:
        """A paper for each k. `hidden` are each query's nearest rows."""
        papers, known = [], self._distances[:, hidden.shape[1] :]
        for k, (share, _, _) in _KS.items():
            if k == 1 or 4 * k <= self._segment.count:
                asked = np.arange(min(max(round(share * len(hidden)), 20), len(hidden)))
                is_known = k <= known.shape[1]
                bounds = known[asked, k - 1] if is_known else self._ask(self._exact, k, asked, hidden)[1][:, -1]
                papers.append(_Paper(k, hidden, bounds))
        return papers

    @cached_property
    def _lonely_papers(self) -> list[_Paper]:
        return self._papers_hiding(self._lonely.hidden)

    @cached_property
    def _gauged(self) -> Array | None:
        return self._loneliness(self._gauge) if self._gauge else None

    def calibrate(self, candidate: Candidate) -> Calibration:
        wariness = candidate.recipe.wariness
        papers = self._lonely_papers if self._own and wariness is None else self._papers
        ladders = [self._climb(candidate, paper, _FULL) for paper in papers]
        steps = max(map(len, ladders))
        table = np.stack([np.pad(ladder, ((0, steps - len(ladder)), (0, 0)), "edge") for ladder in ladders])
        ks = [paper.k for paper in self._papers]
        return Calibration(np.array(ks), table, self._margins(candidate, ks), self._neighbourhoods)

    def _margins(self, candidate: Candidate, ks: list[int]) -> Array:
        margin, wariness = np.ones(len(MARGIN_RECALLS)), candidate.recipe.wariness
        if not self._own:
            return np.tile(margin, (len(ks), 1))
        if wariness is not None:
            ratios = self._loneliness(candidate) if self._gauged is None else self._gauged
            margin = np.minimum((ratios / _PLAIN_RATIO) ** wariness, 1.2 * ratios)
        return np.stack([np.maximum(margin**power, least) for _, power, least in map(_KS.__getitem__, ks)])

    def _loneliness(self, gauge: Candidate) -> Array:
        """For each of MARGIN_RECALLS, how many times the effort it takes once the siblings are hidden."""
        ladders = [self._climb(gauge, paper, MARGIN_RECALLS[-1]) for paper in (self._plain, self._lonely)]
        reached = min(ladder[:, 0].max() for ladder in ladders)
        needs = [[needs_of(ladder, min(recall, reached)) for recall in MARGIN_RECALLS] for ladder in ladders]
        plain, lonely = np.array(needs)[..., 0]
        return np.asarray(lonely / plain)

    def _climb(self, candidate: Candidate, paper: _Paper, enough: float) -> Array:
        """The recall, effort and work of each step. A query that has found everything is not asked again."""
        recipe, k, bounds = candidate.recipe, paper.k, paper.bounds + 1e-9 * np.abs(paper.bounds)
        recalls, stalled, ladder, self._shared = np.zeros(len(bounds)), 0, [], {}
        for effort in recipe.efforts(candidate.arrays, self._segment.count, k):
            asked, before = np.flatnonzero(recalls < 1), recalls.mean()
            search = dataclasses.replace(recipe.Search(), **{recipe.effort or "": effort})
            _, distances, stats = self._ask(candidate.prepared(search), k + paper.spare, asked, paper.hidden)
            recalls[asked] = np.maximum(recalls[asked], (distances[:, :k] <= bounds[asked, None]).mean(axis=1))
            # Real queries get no margin, so the standard error of their mean comes off instead.
            doubt = 0 if self._own else np.sqrt((recalls.var() + 1 / (k * len(recalls))) / len(recalls))
            ladder.append([recalls.mean() - doubt, effort, *(stats / len(asked))])
            stalled = stalled + 1 if 0.9 < recalls.mean() <= before else 0
            if recalls.mean() >= enough or stalled == 3 or stats[1] / len(asked) > 0.7 * self._segment.count:
                break
        return np.array(ladder)

    def _ask(self, prepare: Prepare, k: int, asked: Array, hidden: Array) -> tuple[Array, Array, Array]:
        """Rows and distances (len(asked), k), +inf where too few were found, and the total work."""

        def ask_part(part: slice) -> tuple[Array, Array, Array]:
            queries, size = self._queries[asked[part]], part.stop - part.start
            room = Room(size, len(queries.columns) if isinstance(queries, SparseRows) else 0, 0, hidden.shape[1])
            plan = Plan(
                self._schema, self._metric, [Stage(self._segment, None, prepare, False, shared=self._shared)], k, room
            )
            plan.load(queries)
            plan.queries.hidden[:] = hidden[asked[part]]
            plan.run(size)
            distances = np.where(
                np.arange(k) < plan.results.counts[:, None], plan.ordered.distances.reshape(size, k), np.inf
            )
            return plan.ordered.positions.reshape(size, k), distances, plan.stats

        rows, distances, stats = zip(*in_parallel(ask_part, slices(len(asked), _CHUNK)), strict=True)
        return np.concatenate(rows), np.concatenate(distances), np.sum(stats, axis=0)
