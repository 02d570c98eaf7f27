"""Choosing how each segment is searched: by a scan, an exact walk, or an approximate one at a calibrated effort."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.filters import Group
from cbindex.collection.recall.calibration import Calibration
from cbindex.collection.search.plan import Stage
from cbindex.collection.segments.manifest import AUTOMATIC, Manifest, SegmentEntry
from cbindex.collection.segments.segment import Shelf
from cbindex.errors import InputError
from cbindex.indexes.registry import structure_named
from cbindex.indexes.scan import scan
from cbindex.indexes.structure import Structure, Work

DEFAULT_RECALL = 0.9  # of an approximate structure that is named with no effort and no recall
_SCATTER = 0.4  # the rank of the k-th row that passes a filter varies, and the high ranks cost more than the low save
_FEW_ROWS = 64  # a filter that passes no more is always met by a scan


class Question(NamedTuple):
    """All that decides a route. It is hashable, so that routes can be kept."""

    k: int  # 0 for a range
    recall: float | None
    named: str | None  # an index
    where: Group | None
    settings: tuple[tuple[str, Any], ...]
    batch_bits: int  # the bit length of the number of queries, less one
    depth: int = 0  # for an approximate range: the hits per query to spend effort for


@dataclass(frozen=True)
class _Option:
    nanoseconds: float
    index: str | None = None  # None for a scan
    search: Any = None
    calibrated: bool = False


@dataclass(frozen=True)
class _Part:
    """A segment, and its rows that may be returned."""

    entry: SegmentEntry
    allowed: Array | None
    count: int


def _is_open(recipe: Structure, search: Any) -> bool:
    """Whether the effort is left to the planner."""
    return recipe.needs_effort(search) and getattr(search, recipe.effort or "") is None


class Planner:
    def __init__(self, manifest: Manifest, shelf: Shelf) -> None:
        self._manifest, self._shelf = manifest, shelf
        self._recipes: dict[str, Structure] = {}
        self._shared: dict[str, dict[str, Any]] = {}

    def _recipe(self, index: str) -> Structure:
        if index not in self._recipes:
            self._recipes[index] = self._manifest.indexes[index].recipe()
        return self._recipes[index]

    def stages(self, question: Question) -> tuple[list[Stage], int]:
        """Also returns how many rows may be returned at all."""
        index, search = self._named(question)
        masks = [(entry, self._shelf.allowed(entry, question.where)) for entry in self._manifest.segments]
        parts = [
            _Part(entry, mask, entry.rows if mask is None else int(np.count_nonzero(mask))) for entry, mask in masks
        ]
        stages = [
            self._stage(part, self._by_name(part, question, index, search) if index else self._cheapest(part, question))
            for part in parts
            if part.count
        ]
        return stages, sum(part.count for part in parts)

    def _named(self, question: Question) -> tuple[str | None, Any]:
        """The index to use, or None for the planner's choice, and its checked search parameters."""
        name, indexes = question.named, self._manifest.indexes
        if name is None or (name == "flat" and name not in indexes):
            structure_named("flat").Search.from_options(dict(question.settings), "a search without a named index")
            return None, None
        if not isinstance(name, str) or not (name in indexes or AUTOMATIC + name in indexes):
            known = ", ".join(index for index in indexes if not index.startswith(AUTOMATIC)) or "none"
            raise InputError(f"there is no index {name!r}; make it with create_index. This collection has: {known}")
        index = name if name in indexes else AUTOMATIC + name
        recipe = self._recipe(index)
        search = recipe.Search.from_options(dict(question.settings), f"a search of {recipe.name}")
        if (
            question.recall is not None
            and recipe.effort
            and not recipe.is_exact(search)
            and not _is_open(recipe, search)
        ):
            given = ", ".join(f"{setting}=" for setting, _ in question.settings)
            raise InputError(f"pass either recall= or {given}, not both")
        return index, search

    def _by_name(self, part: _Part, question: Question, index: str, search: Any) -> _Option:
        recipe = self._recipe(index)
        if index not in part.entry.built or (part.allowed is not None and part.count <= _FEW_ROWS):
            return _Option(0)
        if not _is_open(recipe, search):
            return _Option(0, index, search)
        exact = min(self._exact(part, question), key=lambda option: option.nanoseconds)
        if (calibration := self._calibration(part, index)) is None:
            return exact
        recall = min(DEFAULT_RECALL, calibration.best_recall()) if question.recall is None else question.recall
        return self._calibrated(part, question, index, search, recall) or exact

    def _cheapest(self, part: _Part, question: Question) -> _Option:
        options = list(self._exact(part, question))
        for index in part.entry.built if question.recall is not None and question.named is None else ():
            if index.startswith(AUTOMATIC) and (question.k or not self._manifest.indexes[index].lazy):
                option = self._calibrated(part, question, index, self._recipe(index).Search(), question.recall or 0)
                options += [option] if option else []
        return min(options, key=lambda option: option.nanoseconds)

    def _exact(self, part: _Part, question: Question) -> Iterator[_Option]:
        batch = 1 << question.batch_bits
        yield _Option(part.count * self._refining(part, batch, scattered=part.count < part.entry.rows // 8))
        for index in part.entry.built:
            if index.startswith(AUTOMATIC) and (search := self._recipe(index).exact_search()) is not None:
                rows = part.entry.rows
                work = Work(rows, min(4 * question.k + 10, part.count), rows / 256)
                yield _Option(self._cost(part, index, work, batch), index, search)

    def _calibration(self, part: _Part, index: str) -> Calibration | None:
        bundle = part.entry.built[index].calibration
        return self._shelf.struct(Calibration, bundle) if bundle else None

    def _calibrated(self, part: _Part, question: Question, index: str, search: Any, recall: float) -> _Option | None:
        if recall == 1 or (calibration := self._calibration(part, index)) is None:
            return None
        share = 1.0 if part.allowed is None else calibration.local_share(part.allowed, part.count / part.entry.rows)
        wanted = (question.k or question.depth) * (1 + _SCATTER * (1 - share)) / share if share else np.inf
        needs = calibration.effort(wanted, recall) if wanted <= part.entry.rows else None
        if needs is None:
            return None
        effort, work = needs
        search = dataclasses.replace(search, **{self._recipe(index).effort or "": min(effort, part.entry.rows)})
        work = Work(work.rows, work.refined * share, work.nodes)
        return _Option(self._cost(part, index, work, 1 << question.batch_bits), index, search, calibrated=True)

    def _cost(self, part: _Part, index: str, work: Work, batch: int) -> float:
        walking = self._recipe(index).nanoseconds(self._arrays(part.entry, index), work, batch)
        return walking + work.refined * self._refining(part, 1, scattered=True)

    def _refining(self, part: _Part, batch: int, scattered: bool) -> float:
        """Roughly the nanoseconds of one exact distance."""
        schema = self._manifest.schema
        if schema.sparse:
            return 20 + 6 * float(self._shelf.segment(part.entry).starts[-1]) / part.entry.rows
        fetching = schema.width * np.dtype(part.entry.dtype).itemsize / 16 + 25 * scattered
        return 5 + 0.12 * schema.width + fetching / batch

    def _arrays(self, entry: SegmentEntry, index: str) -> Any:
        return self._shelf.struct(self._recipe(index).Arrays, entry.built[index].arrays)

    def _stage(self, part: _Part, option: _Option) -> Stage:
        segment = self._shelf.segment(part.entry)
        if option.index is None:
            return Stage(segment, part.allowed, lambda _: scan(part.allowed), exact=True)
        recipe, built = self._recipe(option.index), part.entry.built[option.index]
        model = self._shelf.struct(recipe.Model, built.model) if recipe.Model and built.model else None
        prepare = partial(recipe.walk, self._arrays(part.entry, option.index), model, option.search)
        shared = self._shared.setdefault(built.arrays, {})
        return Stage(segment, part.allowed, prepare, recipe.is_exact(option.search), option.calibrated, shared)
