"""The signatures of a library by name: how frames become the rows of a collection, and a query's hits keyframes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.collection import Collection
from cbindex.errors import InputError
from cbindex.features import regions, signatures
from cbindex.features.local import DIM
from cbindex.features.palette import PALETTE_DIM, palette
from cbindex.features.words import Vocabulary, mirrored, train_vocabulary
from cbindex.kernels.sparse import SparseRows
from cbindex.learning import correspondence, topics
from cbindex.library.frames import Frame
from cbindex.threads import in_parallel

_MOST_WORDS = 1 << 16
_DESCRIPTORS_PER_WORD = 16  # in training
_RERANKED = 200  # the fewest candidates that a dearer distance re-ranks


class Ranking(NamedTuple):
    """Keyframe ids, nearest first."""

    keyframes: Array
    distances: Array
    mirrored: Array | None = None  # which of them are nearer to the query's mirror image

    def at(self, places: Any) -> "Ranking":
        return Ranking(*(None if part is None else part[places] for part in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Request:
    """The `depth` nearest keyframes or, given a `radius`, all within it. `options` are those of `Collection.search`."""

    depth: int
    radius: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def ask(self, collection: Collection, rows: Any) -> Any:
        if self.radius is None:
            return collection.search(rows, self.depth, **self.options)
        return collection.range(rows, self.radius, **self.options)

    def select(self, ranking: Ranking) -> Ranking:
        """What was asked for, out of candidates in any order."""
        order = np.lexsort((ranking.keyframes, ranking.distances))
        return ranking.at(order[: self.depth if self.radius is None else np.sum(ranking.distances <= self.radius)])


@dataclass(frozen=True)
class Recipe:
    """A signature. The fields that a subclass adds are its settings."""

    name: str
    model: Mapping[str, Array] = field(default_factory=dict, repr=False)

    learns: ClassVar[bool] = False  # whether it has a model, to be fitted again as the library grows
    rows_per_keyframe: ClassVar[int] = 1  # at most; row i of a keyframe has the id keyframe * this + i

    @property
    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)[2:]}

    def layout(self) -> dict[str, Any]:
        """The arguments of `Store.create`."""
        raise NotImplementedError

    def row(self, frame: Frame) -> Any:
        """Its (1, dim) array or `SparseRows`."""
        raise NotImplementedError

    def fitted(self, sample: Sequence[Frame], keyframes: int, threads: int | None) -> Self:
        """With a model learnt from a sample of a library of this many keyframes."""
        return self

    def nearest(self, collection: Collection, query: Frame, request: Request) -> Ranking:
        hits = request.ask(collection, self.row(query))[0]
        return Ranking(hits.ids, hits.distances)


@dataclass(frozen=True)
class FromPixels(Recipe):
    """A signature of the whole picture. One that joins a library late reads thumbnails, of queries too."""

    from_thumbnails: bool = False

    def vector(self, pixels: Array) -> Array:
        raise NotImplementedError

    def row(self, frame: Frame) -> Array:
        if self.name not in frame.rows:
            frame.rows[self.name] = self.vector(frame.preview if self.from_thumbnails else frame.pixels)[None]
        return np.asarray(frame.rows[self.name])


@dataclass(frozen=True)
class Colour(FromPixels):
    def layout(self) -> dict[str, Any]:
        return {"dim": PALETTE_DIM, "metric": "cosine", "dtype": "uint8"}

    def vector(self, pixels: Array) -> Array:
        return palette(pixels)


@dataclass(frozen=True)
class Extracted(FromPixels):
    """One from the registry in `features.signatures`."""

    extractor: Mapping[str, Any] = field(default_factory=dict)  # its settings

    def layout(self) -> dict[str, Any]:
        signature = signatures.signature(self.name, **self.extractor)
        return {"dim": signature.dim, "metric": signature.metric}

    def vector(self, pixels: Array) -> Array:
        return signatures.signature(self.name, **self.extractor)(pixels)


@dataclass(frozen=True)
class Regions(FromPixels):
    """Region signatures. The distance between their means proposes candidates, and the named distance ranks them."""

    least_gain: float = 0.1

    _FAINT: ClassVar[float] = 2.0**-24  # the regions ride behind their mean, scaled exactly, too small to move it
    _MEAN: ClassVar[int] = 6

    def layout(self) -> dict[str, Any]:
        return {"dim": self._MEAN + regions.MOST_REGIONS * (1 + self._MEAN), "metric": "l2"}

    def vector(self, pixels: Array) -> Array:
        signature = regions.region_signature(pixels, least_gain=self.least_gain)
        return np.concatenate([regions.region_mean(signature), signature.ravel() * self._FAINT])

    def nearest(self, collection: Collection, query: Frame, request: Request) -> Ranking:
        # Means are never farther apart than signatures are by EMD or IRM, so there a radius misses nothing.
        wider = replace(request, depth=max(_RERANKED, 4 * request.depth))
        if self.name == "hausdorff" and request.radius is not None:
            wider = replace(wider, radius=None, depth=max(1, len(collection)))
        keyframes = super().nearest(collection, query, wider).keyframes
        rows = np.vstack([self.row(query), collection.get(keyframes)])[:, self._MEAN :] / self._FAINT
        stack = rows.reshape(len(rows), regions.MOST_REGIONS, -1)
        return request.select(Ranking(keyframes, regions.REGION_DISTANCES[self.name](stack[0], stack[1:])))


@dataclass(frozen=True)
class Words(Recipe):
    """Counts of visual words, compared by the cosine of their tf-idf. `words=None` grows with the library."""

    words: int | None = None

    learns: ClassVar[bool] = True
    _most_words: ClassVar[int] = _MOST_WORDS

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(*(self.model[name] for name in Vocabulary._fields))

    def layout(self) -> dict[str, Any]:
        return {"dim": self.vocabulary.size, "metric": "cosine", "sparse": True, "idf": True}

    def row(self, frame: Frame) -> Any:
        return self.vocabulary.counts([frame.features.descriptors])

    def fitted(self, sample: Sequence[Frame], keyframes: int, threads: int | None) -> Self:
        found = [frame.features.descriptors for frame in sample]
        available = sum(map(len, found))
        total = available * keyframes // len(sample)
        size = self.words or min(max(min(total // 8, 4096), total // 48), self._most_words)
        step = max(1, available // max(1, _DESCRIPTORS_PER_WORD * size))
        descriptors = np.vstack([each[place % step :: step] for place, each in enumerate(found)])
        return replace(self, model=train_vocabulary(descriptors, size, threads=threads)._asdict())


@dataclass(frozen=True)
class Asmk(Words):
    """Words with binary residuals. A query is asked as it is and mirrored."""

    assignments: int = 3  # words for each descriptor of a query

    def layout(self) -> dict[str, Any]:
        return {"dim": self.vocabulary.size, "metric": "asmk", "sparse": True, "payload": DIM // 8, "dtype": "uint8"}

    def row(self, frame: Frame) -> Any:
        return self.vocabulary.residuals([frame.features.descriptors])

    def nearest(self, collection: Collection, query: Frame, request: Request) -> Ranking:
        row = self.vocabulary.residuals([query.asked.descriptors], self.assignments)
        hits = request.ask(collection, SparseRows.concatenate([row, mirrored(row)]))
        both = Ranking(
            *(np.concatenate([getattr(hits[side], part) for side in (0, 1)]) for part in ("ids", "distances"))
        )
        both = both._replace(mirrored=np.arange(len(both.keyframes)) >= len(hits[0].ids))
        both = both.at(np.argsort(both.distances, kind="stable"))
        return request.select(both.at(np.unique(both.keyframes, return_index=True)[1]))


@dataclass(frozen=True)
class Tversky(Words):
    """One minus Tversky's ratio between sets of words. The cosine between the sets proposes candidates."""

    alpha: float = 0.5
    beta: float = 0.5

    def layout(self) -> dict[str, Any]:
        return super().layout() | {"idf": False}

    def row(self, frame: Frame) -> Any:
        counts = super().row(frame)
        return counts.with_values(np.ones_like(counts.values))

    def nearest(self, collection: Collection, query: Frame, request: Request) -> Ranking:
        depth = max(_RERANKED, 4 * request.depth if request.radius is None else len(collection))
        keyframes = super().nearest(collection, query, replace(request, depth=depth, radius=None)).keyframes
        asked = self.row(query).tocsr().toarray()[0]
        likeness = regions.tversky(asked, collection.get(keyframes), alpha=self.alpha, beta=self.beta)
        return request.select(Ranking(keyframes, 1 - likeness))


class _Reduction(NamedTuple):
    fit: Callable[..., Any]
    model: Any  # the named tuple that `fit` returns
    metric: str


_REDUCTIONS = {
    "ca": _Reduction(correspondence.fit_correspondence, correspondence.Correspondence, "cosine"),
    "lsa": _Reduction(topics.fit_lsa, topics.Lsa, "cosine"),
    "plsa": _Reduction(topics.fit_plsa, topics.Plsa, "hellinger"),
    "lda": _Reduction(topics.fit_lda, topics.Lda, "hellinger"),
}


@dataclass(frozen=True)
class Reduced(Words):
    """Word counts on a few `axes` or topics. A library too small to have so many leaves the rest at zero."""

    axes: int = 100

    _most_words: ClassVar[int] = 5000

    def layout(self) -> dict[str, Any]:
        return {"dim": self.axes, "metric": _REDUCTIONS[self.name].metric}

    def row(self, frame: Frame) -> Any:
        row, kind = np.zeros((1, self.axes), np.float32), _REDUCTIONS[self.name].model
        if stored := {
            name: self.model[f"reduction_{name}"] for name in kind._fields if f"reduction_{name}" in self.model
        }:
            coordinates = kind(**stored).transform(super().row(frame).tocsr())
            row[:, : coordinates.shape[1]] = coordinates
        return row

    def fitted(self, sample: Sequence[Frame], keyframes: int, threads: int | None) -> Self:
        counting = super().fitted(sample, keyframes, threads)
        counts = SparseRows.concatenate(in_parallel(lambda frame: Words.row(counting, frame), sample, threads))
        if np.count_nonzero(np.diff(counts.starts)) < 2:
            return counting
        reduction = _REDUCTIONS[self.name].fit(counts.tocsr(), self.axes)
        arrays = {f"reduction_{name}": array for name, array in reduction._asdict().items()}
        return replace(counting, model={**counting.model, **arrays})


@dataclass(frozen=True)
class Votes(Recipe):
    """Descriptors are rows, and those of the query vote for the keyframes of their neighbours (Schmid & Mohr 1997).

    The distance is one minus the votes, as a share of what a picture that wins them all would get.
    """

    neighbours: int = 10

    rows_per_keyframe: ClassVar[int] = 256

    def layout(self) -> dict[str, Any]:
        return {"dim": DIM, "metric": "l2", "dtype": "uint8"}

    def row(self, frame: Frame) -> Any:
        return frame.features.strongest(self.rows_per_keyframe).descriptors

    def nearest(self, collection: Collection, query: Frame, request: Request) -> Ranking:
        descriptors = self.row(query)
        if not len(descriptors) or not len(collection):
            return Ranking(np.empty(0, np.int64), np.empty(0))
        hits = collection.search(descriptors, self.neighbours, **request.options)
        keyframes, places = np.unique(hits.ids // self.rows_per_keyframe, return_inverse=True)
        squares = np.square(hits.distances, dtype=np.float64)
        ballots = np.arange(len(descriptors))[:, None] * len(keyframes) + places
        counted = np.unique(ballots, return_index=True)[1]  # a descriptor votes once for a keyframe, by its nearest
        votes = np.bincount(places.ravel()[counted], (squares[:, -1:] - squares).ravel()[counted])
        return request.select(Ranking(keyframes, 1 - votes / max(squares[:, -1].sum(), 1)))


_KINDS: dict[str, type[Recipe]] = {
    "asmk": Asmk,
    "colour": Colour,
    "words": Words,
    "tversky": Tversky,
    "votes": Votes,
    **dict.fromkeys(_REDUCTIONS, Reduced),
    **dict.fromkeys(regions.REGION_DISTANCES, Regions),
}


def names() -> list[str]:
    """Every signature that a library can keep."""
    return [*_KINDS, *signatures.names()]


def recipe(name: str, settings: Mapping[str, Any]) -> Recipe:
    """The signature called `name`, with a user's `settings` in place of its defaults."""
    if name not in _KINDS:
        if name not in signatures.names():
            raise InputError(f"no signature is named {name!r}: choose from {', '.join(names())}")
        return Extracted(name, extractor=signatures.signature(name, **settings).settings)
    known = _KINDS[name](name).settings
    for setting, value in settings.items():
        if setting not in known:
            raise InputError(f"{name} has no setting {setting!r}; it has {', '.join(known)}")
        number = float | int if isinstance(known[setting], float) else int
        if not isinstance(value, number) or value < 0 or (value == 0 and number is int):
            raise InputError(f"the setting {setting} of {name} must be a positive number, not {value!r}")
    return _KINDS[name](name, **settings)


def restored(name: str, settings: Mapping[str, Any], model: Mapping[str, Array]) -> Recipe:
    """The recipe that had these `settings` and this `model`."""
    return _KINDS.get(name, Extracted)(name, model, **settings)
