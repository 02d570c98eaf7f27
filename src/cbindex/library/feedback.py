"""Rankings from several positive and negative examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.learning import feedback
from cbindex.library.frames import Frame
from cbindex.library.hits import Scored
from cbindex.library.recipes import FromPixels, Ranking, Regions, Request
from cbindex.library.search import aligned, in_order
from cbindex.library.shelves import Shelf
from cbindex.library.word_recipes import Reduced

METHODS = ("svm", "rocchio", "any", "all")
SIGNATURES = ("colour", "gabor", "log-polar")  # what the SVMs judge unless signatures are named
_POOL = 2000  # keyframes near the positives that each signature puts forward


def by_svm(
    shelves: Sequence[Shelf], positives: Sequence[Frame], negatives: Sequence[Frame], request: Request
) -> list[Scored]:
    """One SVM for each signature, and a second layer over them if there are several."""
    collections = [shelf.collection for shelf in shelves if shelf.collection is not None]
    if len(collections) < len(shelves):
        return []
    good, bad = ([_vectors(shelf, examples) for shelf in shelves] for examples in (positives, negatives))
    pool = replace(request, depth=max(_POOL // len(positives), request.depth))
    keyframes = np.unique(np.concatenate([hits.ids.ravel() for hits in map(pool.ask, collections, good)]))
    metrics = [collection.metric for collection in collections]
    scores = feedback.fused_scores([shelf.vectors(keyframes) for shelf in shelves], good, bad, metrics=metrics)
    return in_order(keyframes, scores)


def by_rocchio(
    shelves: Sequence[Shelf], positives: Sequence[Frame], negatives: Sequence[Frame], request: Request
) -> list[Scored]:
    """Search near the first example, moved towards the other positives and away from the negatives."""
    if len(shelves) != 1:
        raise InputError("rocchio moves the query in one signature: name one")
    (shelf,) = shelves
    if shelf.collection is None:
        return []
    good, bad = _vectors(shelf, positives), _vectors(shelf, negatives)
    histogram = bool((good >= 0).all() and (bad >= 0).all())
    hits = request.ask(shelf.collection, feedback.rocchio(good[0], good[1:], bad, histogram=histogram))
    return in_order(hits.ids, 0 - hits.distances)


def by_merging(
    rank: Callable[[Frame, Request], list[Scored]],
    positives: Sequence[Frame],
    negatives: Sequence[Frame],
    request: Request,
    method: str,
) -> list[Scored]:
    """Rank for each example on its own, and favour what is near `any` positive, or `all`, and far from negatives."""
    deep = replace(request, depth=max(200, 4 * request.depth))
    ranked = [rank(example, deep) for example in (*positives, *negatives)]
    keyframes, table = aligned([_as_distances(each) for each in ranked])
    if not len(keyframes):
        return []
    like = "all" if method == "all" else "any"
    merged = feedback.example_distances(table[: len(positives)], table[len(positives) :], like=like)  # type: ignore[arg-type]
    proofs = {scored.keyframe: scored.match for each in ranked[: len(positives)] for scored in each if scored.match}
    return [scored._replace(match=proofs.get(scored.keyframe)) for scored in in_order(keyframes, 0 - merged)]


def verified_first(ranked: Sequence[Scored], searches: Sequence[Sequence[Scored]]) -> list[Scored]:
    """Put what geometry has proved in any of the `searches` ahead of what a ranking only finds likely."""
    top = max(0.0, ranked[0].score) if ranked else 0.0
    proved = [each._replace(score=top + each.score) for found in searches for each in found if each.match]
    return [*sorted(proved, key=lambda each: -each.score), *ranked]


def _as_distances(ranked: Sequence[Scored]) -> Ranking:
    """Where a ranking has only scores, a falling function of them."""
    distances = [
        np.logaddexp(0, -np.arcsinh(each.score)) if each.distance is None else each.distance for each in ranked
    ]
    return Ranking(np.array([each.keyframe for each in ranked], np.int64), np.array(distances))


def _vectors(shelf: Shelf, examples: Sequence[Frame]) -> Array:
    recipe = shelf.recipe
    if not isinstance(recipe, FromPixels | Reduced) or isinstance(recipe, Regions):
        raise InputError(f"{recipe.name} is not one dense vector: name another signature, or the method any or all")
    rows = [recipe.row(shelf.recalled(example)) for example in examples]
    return np.vstack(rows, dtype=np.float32) if rows else shelf.vectors(np.empty(0, np.int64))
