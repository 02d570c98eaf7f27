"""k-NN and range queries on one commit of a collection: checking them, routing them, and shaping the hits."""

from numbers import Real
from typing import Any

import numpy as np

from cbindex import limits
from cbindex.arrays import Array
from cbindex.collection.hits import Hits
from cbindex.collection.metadata import filters
from cbindex.collection.schema import Rows, whole_number
from cbindex.collection.search.planner import Planner, Question
from cbindex.collection.search.route import Found, Route
from cbindex.collection.search.sampled_radius import Sample, checked_share
from cbindex.collection.segments.manifest import Manifest
from cbindex.collection.segments.segment import Shelf
from cbindex.errors import InputError
from cbindex.kernels.sparse import starts_of
from cbindex.metrics.metric import Metric
from cbindex.threads import thread_count

_KEPT_ROUTES = 24
_FIRST_DEPTH = 10
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Searcher:
    def __init__(self, manifest: Manifest, shelf: Shelf, metric: Metric) -> None:
        self.manifest, self.schema, self.metric = manifest, manifest.schema, metric
        self._planner = Planner(manifest, shelf)
        self._routes: dict[Any, tuple[Route, int]] = {}
        self._samples: dict[Any, Sample] = {}
        self._plain_shapes = () if self.schema.sparse else ((self.schema.width,), (1, self.schema.width))
        self._plain_types = (np.dtype(np.uint8),) if self.schema.metric == "hamming" else _FLOATS

    def search(self, queries: Any, k: int, recall: Any, where: Any, index: Any, threads: Any, settings: Any) -> Hits:
        # One plain query on a known route is the commonest call, and counts its microseconds.
        if type(queries) is np.ndarray and queries.shape in self._plain_shapes and queries.dtype in self._plain_types:
            try:
                parsed = None if where is None else filters.parse(where)
                route, width = self._routes[k, recall, index, parsed, tuple(settings.items()) if settings else (), 0, 0]
                plan = route.idle.pop() if type(k) is int and (threads is None or threads == 1) else None
            except (LookupError, TypeError):
                plan = None
            if plan is not None:
                plan.first_query[...] = queries
                complete = plan.run(1) == width == route.k
                ids, distances = plan.first_hits[queries.ndim]
                ids = route.text_ids(ids) if self.manifest.text_ids and complete else ids.copy()
                hits = Hits(ids, distances.copy(), route.exact, plan.stats.tolist())
                route.idle.append(plan)
                if complete:
                    return hits
        k = whole_number("k", k, 1, 2**63)
        share = settings.pop("sampled_radius", None)
        rows, single, question = self._question(queries, k, recall, where, index, settings)
        route, width = self._route(question)
        if len(rows) * width > limits.HITS:
            raise InputError(f"{len(rows):,} queries with k={k:,} is over {limits.HITS:,} hits; ask in smaller batches")
        if share is not None and share is not False and (share := checked_share(share)) and len(rows) * width:
            hits = self._by_radius(rows, question._replace(k=width), share, where, threads)
            return hits[0] if single else hits
        found = self._run(route, rows, np.inf, threads)
        ids, distances, stats = found.ids.reshape(-1, route.k), found.distances.reshape(-1, route.k), found.stats
        if (short := (found.counts < width).nonzero()[0]).size:  # an approximate walk saw too few rows
            again = self._run(self._exact_route(question), rows[short], np.inf, threads)
            ids[short], distances[short], stats = (
                again.ids.reshape(-1, width),
                again.distances.reshape(-1, width),
                stats + again.stats,
            )
        shown = (0, slice(width)) if single else (slice(None), slice(width))
        return Hits(self._ids(route, ids[shown]), distances[shown], route.exact, stats.tolist())

    def _by_radius(self, rows: Rows, question: Question, share: float, where: Any, threads: Any) -> Hits:
        if (sample := self._samples.get((question, share))) is None:
            sample = Sample(self.schema, self.metric, self._planner.stages(question)[0], question.k, share)
            self._samples = {(question, share): sample}
        options, exact = (question.recall, where, question.named, threads, dict(question.settings)), [True]

        def within(part: Rows, radius: float) -> Hits:
            exact.append((hits := self.range(part, radius, *options)).exact)
            return hits

        ids, distances, stats, short = sample.search(rows, thread_count(threads), within)
        if short.size:  # an approximate structure saw too few rows
            rest = self.search(rows[short], question.k, *options)
            ids[short], distances[short], stats = rest.ids, rest.distances, stats + rest.stats
        return Hits(ids if self.manifest.text_ids else ids.astype(np.int64), distances, all(exact), stats.tolist())

    def range(
        self, queries: Any, radius: Any, recall: Any, where: Any, index: Any, threads: Any, settings: Any
    ) -> Hits:
        is_number = isinstance(radius, Real) and not isinstance(radius, bool) and radius == radius
        if not is_number or (radius < 0 and self.schema.metric not in ("dot", "kl")):
            raise InputError(f"the radius must be a distance under the {self.schema.metric} metric, not {radius!r}")
        rows, single, question = self._question(queries, 0, recall, where, index, settings)
        route = self._route(question := question._replace(depth=_FIRST_DEPTH))[0]
        found = self._deepened(
            self._run(route, rows, float(radius), threads), route, rows, float(radius), question, threads
        )
        offsets = None if single else starts_of(found.counts)
        return Hits(self._ids(route, found.ids), found.distances, route.exact, found.stats.tolist(), offsets)

    def _deepened(
        self, found: Found, route: Route, rows: Rows, radius: float, question: Question, threads: Any
    ) -> Found:
        """A radius needs the effort of as many neighbours as it holds, so queries with many are asked again."""
        if not (route.calibrated and (is_crowded := found.counts >= question.depth).any()):
            return found
        crowded = np.flatnonzero(is_crowded)
        deeper = self._route(question := question._replace(depth=10 * question.depth))[0]
        again = self._deepened(
            self._run(deeper, rows[crowded], radius, threads), deeper, rows[crowded], radius, question, threads
        )
        counts, kept = found.counts.copy(), np.repeat(~is_crowded, found.counts)
        counts[crowded] = again.counts
        renewed = np.repeat(is_crowded, counts)
        ids, distances = np.empty(len(renewed), np.int64), np.empty(len(renewed))
        ids[renewed], ids[~renewed] = again.ids, found.ids[kept]
        distances[renewed], distances[~renewed] = again.distances, found.distances[kept]
        return Found(ids, distances, counts, found.stats + again.stats)

    def _question(
        self, queries: Any, k: int, recall: Any, where: Any, index: Any, settings: Any
    ) -> tuple[Rows, bool, Question]:
        if recall is not None and (
            not isinstance(recall, Real) or isinstance(recall, bool) or not 0 < float(recall) <= 1
        ):
            raise InputError(f"recall must be above 0 and at most 1, or None for an exact search, not {recall!r}")
        rows, single = self.schema.shaped(queries, "query row")
        if self.schema.sparse or self.schema.metric == "hamming":  # other queries are checked by the kernel
            rows = self.schema.converted(rows, "float64" if self.schema.sparse else "uint8", self.metric, "query row")
        parsed = None if where is None else filters.parse(where)
        bits = min(max(len(rows) - 1, 0).bit_length(), 11)
        return (
            rows,
            single,
            Question(k, None if recall is None else float(recall), index, parsed, tuple(settings.items()), bits),
        )

    def _route(self, question: Question) -> tuple[Route, int]:
        """Also returns how many hits a k-NN query gets."""
        try:
            return self._routes[question]
        except (KeyError, TypeError):  # the planner names what is wrong with an unhashable argument
            stages, allowed = self._planner.stages(question)
        width = min(question.k, allowed)
        route = Route(self.schema, self.metric, stages, max(width, 1) if question.k else 0, 1 << question.batch_bits)
        for oldest in list(self._routes)[: -_KEPT_ROUTES + 1]:
            self._routes.pop(oldest, None)
        self._routes[question] = route, width
        return route, width

    def _exact_route(self, question: Question) -> Route:
        return self._route(question._replace(recall=None, named=None, settings=()))[0]

    def _run(self, route: Route, rows: Rows, radius: float, threads: Any) -> Found:
        workers = thread_count(threads)
        if not len(rows):
            return Found(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), np.zeros(3, np.int64))
        return route.run(rows, radius, workers)

    def _ids(self, route: Route, ids: Array) -> Array:
        return route.text_ids(ids) if self.manifest.text_ids else ids
