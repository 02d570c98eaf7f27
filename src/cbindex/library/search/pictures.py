"""One search of a library: its arguments checked, the right ranking chosen, and its keyframes gathered into hits."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

from cbindex.errors import CbindexError, InputError
from cbindex.indexes.registry import structure_named
from cbindex.library.database import Database, SignatureTable
from cbindex.library.frames import DescribedFrame
from cbindex.library.hits import Hit, ScoredKeyframe, best_of_each_shot
from cbindex.library.search import feedback, rankings
from cbindex.library.search.stills import traced
from cbindex.library.signatures import registry
from cbindex.library.signatures.encoders import RankingRequest
from cbindex.library.temporary import TemporarySignatures

Weights: TypeAlias = str | Sequence[str] | Mapping[str, float]

_VERIFIED_EXAMPLES = 4  # of the positives, whose verified hits lead a ranking by feedback


def as_weights(signature: Weights | None) -> dict[str, float]:
    if not isinstance(signature, Mapping):
        return dict.fromkeys([signature] if isinstance(signature, str) else signature or (), 1.0)
    for name, weight in signature.items():
        if not isinstance(weight, Real) or not 0 < weight < math.inf:
            raise InputError(f"the weight of {name} must be a number above 0, not {weight!r}")
    return dict(signature)


@dataclass(frozen=True)
class PictureSearch:
    positives: Sequence[DescribedFrame]  # the query comes first
    negatives: Sequence[DescribedFrame]
    weights: Mapping[str, float]  # empty for the default search
    method: str
    k: int | None
    radius: float | None
    options: Mapping[str, Any]  # for `Collection.search`
    temporary: TemporarySignatures
    frugal: bool  # feedback then borrows no signature that was not named

    def __post_init__(self) -> None:
        if not self.positives:
            raise InputError("give a query, or at least one positive example")
        if self.radius is not None and (len(self.weights) != 1 or self.learns):
            raise InputError("a radius is a distance from one query in one signature: name that signature")
        if not self.weights and "index" in self.options:
            raise InputError("an index serves named signatures: name one")
        if self.method not in feedback.METHODS:
            raise InputError(f"unknown feedback method {self.method!r}: choose from {', '.join(feedback.METHODS)}")
        for name in self.weights:  # so that a mistyped name is reported before another is built
            if name not in self.temporary.kept.states():
                registry.encoder(name, {})
        if "index" in self.options:
            structure_named(self.options["index"])

    @property
    def learns(self) -> bool:
        return len(self.positives) + len(self.negatives) > 1

    def _table(self, name: str) -> SignatureTable:
        return self.temporary.table(name, self.options.get("index"))

    def _judged(self, held: Collection[str]) -> list[str]:
        """The signatures that feedback learns from."""
        if self.weights:
            return list(self.weights)
        if self.method == "rocchio":
            return ["colour"]
        usable = [name for name in feedback.SIGNATURES if name in held or not self.frugal]
        return list(dict.fromkeys([*usable, *(name for name in rankings.FUSED if name in held)]))

    def run(self, database: Database) -> list[Hit]:
        """It starts again if a writer takes away a file or a vocabulary that it is reading."""
        while True:
            version = database.store.version
            try:
                return self._hits(database)
            except CbindexError:
                if version == database.store.version:
                    raise

    def _hits(self, database: Database) -> list[Hit]:
        rejected = {frame.keyframe for frame in self.negatives}
        request = RankingRequest((self.k or 0) + len(rejected), self.radius, self.options)
        while True:
            ranked = self._learn(database, request) if self.learns else self._rank(database, self.positives[0], request)
            hits = best_of_each_shot(
                database.locator(), (one for one in ranked if one.keyframe not in rejected), self.k
            )
            if len(hits) == self.k or self.radius is not None or len(ranked) < request.depth:
                by_default = not self.weights and not self.learns
                return traced(database, self.positives[0], hits)[: self.k] if by_default else hits
            request = replace(request, depth=4 * request.depth)  # the keyframes of a few shots filled the ranking

    def _rank(self, database: Database, query: DescribedFrame, request: RankingRequest) -> list[ScoredKeyframe]:
        if len(self.weights) > 1:
            return rankings.by_weights({name: self._table(name) for name in self.weights}, self.weights, query, request)
        if self.weights:
            return rankings.by_signature(self._table(next(iter(self.weights))), query, request)
        return rankings.by_default(database, query, request)

    def _learn(self, database: Database, request: RankingRequest) -> list[ScoredKeyframe]:
        rank = partial(self._rank, database)
        if self.method in ("any", "all"):
            return feedback.by_merging(rank, self.positives, self.negatives, request, self.method)
        learn = feedback.by_svm if self.method == "svm" else feedback.by_rocchio
        judged = list(map(self._table, self._judged(database.states())))
        ranked = learn(judged, self.positives, self.negatives, request)
        if self.weights:
            return ranked
        return feedback.verified_first(ranked, [rank(each, request) for each in self.positives[:_VERIFIED_EXAMPLES]])
