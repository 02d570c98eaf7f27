"""Rankings of keyframes: the default one, by one signature, and by several with weights."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cbindex.arrays import Array
from cbindex.features.geometry import Match, match
from cbindex.features.local import LocalFeatures
from cbindex.library.catalogue import Catalogue
from cbindex.library.frames import Frame
from cbindex.library.hits import Scored
from cbindex.library.recipes import Ranking, Request
from cbindex.library.shelves import Shelf, Shelves

# The whole-picture signatures that the default search uses if the library has them, and the power of each one's
# cosine. The floor bounds what they can take from local evidence: clutter and recolouring defeat them.
FUSED = {"colour": 8, "dinov2": 4}
_FLOOR = 0.03
_FAINTEST = 2e-5  # the local score of a picture with no word in common
_SHORTLIST = 50
_PATIENCE = 8  # verification stops after this many failures in a row
_SPARE = 2  # shots verified beyond those asked for, as geometry changes the order
_PER_SHOT = 4
_WEIGHTED_DEPTH = 1000


def by_default(shelves: Shelves, query: Frame, request: Request) -> list[Scored]:
    """Local evidence times whole-picture likeness, then geometry.

    A verified keyframe scores its number of inliers plus a fraction. Any other scores at most 1.
    """
    shortlist = replace(request, depth=max(_SHORTLIST, request.depth))
    local = shelves["asmk"].nearest(query, shortlist)
    wholes = {name: shelves[name] for name in FUSED if name in shelves.states()}
    found = [local.keyframes, *(shelf.nearest(query, shortlist).keyframes for shelf in wholes.values())]
    keyframes = np.array(list(dict.fromkeys(np.concatenate(found).tolist())), np.int64)  # in local order first
    if not len(keyframes):
        return []

    evidence = np.full(len(keyframes), (1 - local.distances[-1]) / 2 if len(local.keyframes) else 0.0)
    evidence[: len(local.keyframes)] = 1 - local.distances
    evidence = np.maximum(evidence, 0) + _FAINTEST
    for name, shelf in wholes.items():
        evidence *= (_cosines(shelf, query, keyframes) ** FUSED[name] + _FLOOR) / (1 + _FLOOR)

    fused_ranks = np.argsort(np.argsort(-evidence, kind="stable"))
    turns = np.argsort(np.minimum(fused_ranks, np.arange(len(keyframes)) + 0.5))
    flipped = set() if local.mirrored is None else set(local.keyframes[local.mirrored].tolist())
    candidates = [(keyframe, keyframe in flipped) for keyframe in keyframes[turns].tolist()]
    matches = dict(verify(shelves.catalogue, query.asked, candidates, request.depth + _SPARE))
    ranked = [_scored(*pair, matches.get(pair[0])) for pair in zip(keyframes.tolist(), evidence.tolist(), strict=True)]
    return sorted(ranked, key=lambda scored: (-scored.score, scored.keyframe))


def verify(
    catalogue: Catalogue, query: LocalFeatures, candidates: Sequence[tuple[int, bool]], enough: int | None = None
) -> Iterator[tuple[int, Match]]:
    """Match the query with (keyframe, mirrored) candidates, the likeliest first.

    It stops when they keep failing, or when `enough` shots are verified.
    """
    failures, proofs = 0, Counter[tuple[int, int]]()
    for number, mirrored in candidates:
        keyframe = catalogue.keyframe(number)
        if proofs[keyframe.file, keyframe.shot] == _PER_SHOT:
            continue
        if found := match(query, catalogue.frame(number).features, mirrored=mirrored):
            yield number, found
        failures += 1
        if found and found.verified:
            failures = 0
            proofs[keyframe.file, keyframe.shot] += 1
        if failures == _PATIENCE or len(proofs) == enough:
            return


def by_signature(shelf: Shelf, query: Frame, request: Request) -> list[Scored]:
    keyframes, distances, _ = shelf.nearest(query, request)
    return [
        Scored(*each) for each in zip(keyframes.tolist(), (0 - distances).tolist(), distances.tolist(), strict=True)
    ]


def by_weights(
    shelves: Mapping[str, Shelf], weights: Mapping[str, float], query: Frame, request: Request
) -> list[Scored]:
    """The weighted mean of standardised distances, each among its signature's nearest thousand or more."""
    deep = replace(request, depth=max(_WEIGHTED_DEPTH, request.depth))
    keyframes, distances = aligned([shelves[name].nearest(query, deep) for name in weights])
    if not len(keyframes):
        return []
    spreads = distances.std(axis=1, keepdims=True)
    standard = (distances.mean(axis=1, keepdims=True) - distances) / np.where(spreads > 0, spreads, 1)
    return in_order(keyframes, np.average(standard, axis=0, weights=list(weights.values())))


def aligned(rankings: Sequence[Ranking]) -> tuple[Array, Array]:
    """All their keyframes, and (rankings, keyframes) distances. One that a ranking lacks gets its last distance."""
    keyframes = np.unique(np.concatenate([ranking.keyframes for ranking in rankings]))
    table = np.zeros((len(rankings), len(keyframes)))
    for row, ranking in zip(table, rankings, strict=True):
        if len(ranking.keyframes):
            row[:] = ranking.distances[-1]
            row[np.searchsorted(keyframes, ranking.keyframes)] = ranking.distances
    return keyframes, table


def in_order(keyframes: Array, scores: Array) -> list[Scored]:
    order = np.argsort(-scores, kind="stable")
    return [Scored(*pair) for pair in zip(keyframes[order].tolist(), scores[order].tolist(), strict=True)]


def _cosines(shelf: Shelf, query: Frame, keyframes: Array) -> Array:
    rows = np.vstack([shelf.recipe.row(query), shelf.vectors(keyframes)], dtype=np.float32)
    lengths = np.sqrt(np.vecdot(rows, rows))
    return np.asarray(np.clip(np.vecdot(rows[1:], rows[0]) / (lengths[1:] * lengths[0]), 0, 1), np.float64)


def _scored(keyframe: int, evidence: float, found: Match | None) -> Scored:
    if found and found.verified:
        return Scored(keyframe, found.inliers + evidence**0.25, None, found)
    boost = max(1, found.inliers / 2 - 1) if found else 1  # a few inliers prove nothing, but they do count
    return Scored(keyframe, min(1.0, evidence * boost) ** 0.25)
