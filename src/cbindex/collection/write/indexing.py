"""Building and calibrating the indexes of one segment."""

from dataclasses import replace
from functools import partial

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.recall.exam import MOST_QUERIES, Candidate, Exam
from cbindex.collection.schema import Rows
from cbindex.collection.segments.batch import Batch
from cbindex.collection.segments.manifest import AUTOMATIC, Built, IndexEntry, Manifest
from cbindex.collection.segments.segment import Segment, Shelf
from cbindex.collection.view import with_idf
from cbindex.indexes.registry import structure_named
from cbindex.indexes.scan import scan
from cbindex.indexes.structure import Points
from cbindex.kernels.sparse import SparseRows
from cbindex.lazy import cached_property
from cbindex.metrics.metric import Metric
from cbindex.storage.transaction import Transaction

_CALIBRATED_ROWS = 2048  # below this, the engine's own exact search is as quick as an approximate one


def automatic_indexes(metric: Metric, sparse: bool) -> dict[str, IndexEntry]:
    """What the engine keeps, unasked, for such rows."""
    choices = {"inverted": False} if sparse else {"ivf": False, "graph": True}
    return {
        AUTOMATIC + name: IndexEntry(name, {}, lazy)
        for name, lazy in choices.items()
        if structure_named(name)().serves(metric)
    }


class Indexer:
    """Indexes rows that are in memory, which have the indexes in `built` already. `indexes` gains any new model."""

    def __init__(
        self, transaction: Transaction, shelf: Shelf, manifest: Manifest, rows: Rows, built: dict[str, Built]
    ) -> None:
        self._transaction, self._shelf, self._manifest = transaction, shelf, manifest
        self.indexes, self._built = dict(manifest.indexes), built
        metric = shelf.metric()
        if manifest.schema.idf and isinstance(rows, SparseRows):
            metric = with_idf(metric, np.bincount(rows.columns, minlength=rows.dim), len(rows))
        self._points = Points(rows, metric)
        self._exact: Candidate | None = None  # one that can answer exactly, for the exam

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self._manifest.schema.seed, len(self._points)])

    def build(self, name: str, refit: bool = False) -> Built | None:
        """None if the index has nothing to build for these rows."""
        entry, points = self.indexes[name], self._points
        recipe, model = entry.recipe(), None
        recipe.check(points.raw, 0)
        if len(points) < recipe.least_rows or recipe.scans(points.metric, self._manifest.schema.sparse):
            return None
        if recipe.Model and entry.model and len(points) < (entry.fitted_rows if refit else 2 * entry.fitted_rows):
            model = self._shelf.struct(recipe.Model, entry.model)
        elif recipe.Model:
            model = recipe.fit(points, self._random())
            entry = replace(entry, model=self._transaction.write_bundle(model.flatten()), fitted_rows=len(points))
            self.indexes[name] = entry
        arrays = recipe.build(points, model, self._random())
        bundle = self._transaction.write_bundle(arrays.flatten())
        return Built(bundle, entry.model, self._calibrate(name, Candidate(recipe, arrays, model)))

    def recalibrate(self, name: str, built: Built) -> Built:
        if self.indexes[name].recipe().effort is None:
            return built
        return replace(built, calibration=self._calibrate(name, self._loaded(name, built)))

    def _loaded(self, name: str, built: Built) -> Candidate:
        recipe = self.indexes[name].recipe()
        model = self._shelf.struct(recipe.Model, built.model) if recipe.Model and built.model else None
        return Candidate(recipe, recipe.Arrays.assemble(partial(self._shelf.source, built.arrays)), model)

    def _calibrate(self, name: str, candidate: Candidate) -> str | None:
        if name.startswith(AUTOMATIC) and candidate.recipe.exact_search() is not None:
            self._exact = candidate
        if candidate.recipe.effort is None or (name.startswith(AUTOMATIC) and len(self._points) < _CALIBRATED_ROWS):
            return None
        return self._transaction.write_bundle(self._exam.calibrate(candidate).flatten())

    @cached_property
    def _exam(self) -> Exam:
        points, schema, given = self._points, self._manifest.schema, self._manifest.queries
        numbered = Batch(points.raw, np.arange(len(points)), {})
        entry = numbered.entry()
        arrays = dict(numbered.arrays(entry, idf=False))
        segment = Segment(entry, schema, lambda _, name: arrays[name])
        queries: Rows
        if given is None:
            count = min(max(len(points) // 16, 64), len(points), MOST_QUERIES)
            queries = points.raw[self._random().choice(len(points), count, replace=False)]
        else:
            read = partial(self._shelf.source, given)
            queries = SparseRows.assemble(read) if schema.sparse else read("rows")
        exact = self._exact or self._usual_exact()
        prepare = exact.prepared(exact.recipe.exact_search()) if exact else lambda _: scan(None)
        gauge = exact if exact and exact.recipe.effort else None
        return Exam(schema, points.metric, segment, queries, given is None, prepare, gauge)

    def _usual_exact(self) -> Candidate | None:
        """What the engine keeps for exact search. If it keeps none, one is built for the exam alone."""
        points = self._points
        for name, entry in automatic_indexes(points.metric, self._manifest.schema.sparse).items():
            if name in self._built and not entry.lazy:
                return self._loaded(name, self._built[name])
            if not entry.lazy:
                model = (recipe := entry.recipe()).fit(points, self._random())
                return Candidate(recipe, recipe.build(points, model, self._random()), model)
        return None


def query_arrays(queries: Rows) -> list[tuple[str, Array]]:
    """The arrays of the bundle that keeps the queries given to `calibrate`."""
    return list(queries.flatten()) if isinstance(queries, SparseRows) else [("rows", queries)]
