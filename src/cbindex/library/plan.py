"""One search of a library: its arguments checked, the right ranking chosen, and its keyframes gathered into hits."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

from cbindex.errors import CbindexError, InputError
from cbindex.indexes.registry import structure_named
from cbindex.library import feedback, registry, search
from cbindex.library.frames import Frame
from cbindex.library.hits import Hit, Scored, best_of_each_shot
from cbindex.library.loans import Loans
from cbindex.library.recipes import Request
from cbindex.library.shelves import Shelf, Shelves
from cbindex.library.video_stills import traced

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
class Plan:
    positives: Sequence[Frame]  # the query comes first
    negatives: Sequence[Frame]
    weights: Mapping[str, float]  # empty for the default search
    method: str
    k: int | None
    radius: float | None
    options: Mapping[str, Any]  # for `Collection.search`
    loans: Loans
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
            if name not in self.loans.kept.states():
                registry.recipe(name, {})
        if "index" in self.options:
            structure_named(self.options["index"])

    @property
    def learns(self) -> bool:
        return len(self.positives) + len(self.negatives) > 1

    def _shelf(self, name: str) -> Shelf:
        return self.loans.shelf(name, self.options.get("index"))

    def _judged(self, held: Collection[str]) -> list[str]:
        """The signatures that feedback learns from."""
        if self.weights:
            return list(self.weights)
        if self.method == "rocchio":
            return ["colour"]
        usable = [name for name in feedback.SIGNATURES if name in held or not self.frugal]
        return list(dict.fromkeys([*usable, *(name for name in search.FUSED if name in held)]))

    def run(self, shelves: Shelves) -> list[Hit]:
        """It starts again if a writer takes away a file or a vocabulary that it is reading."""
        while True:
            version = shelves.store.version
            try:
                return self._hits(shelves)
            except CbindexError:
                if version == shelves.store.version:
                    raise

    def _hits(self, shelves: Shelves) -> list[Hit]:
        rejected = {frame.keyframe for frame in self.negatives}
        request = Request((self.k or 0) + len(rejected), self.radius, self.options)
        while True:
            ranked = self._learn(shelves, request) if self.learns else self._rank(shelves, self.positives[0], request)
            hits = best_of_each_shot(shelves.locator(), (one for one in ranked if one.keyframe not in rejected), self.k)
            if len(hits) == self.k or self.radius is not None or len(ranked) < request.depth:
                by_default = not self.weights and not self.learns
                return traced(shelves, self.positives[0], hits)[: self.k] if by_default else hits
            request = replace(request, depth=4 * request.depth)  # the keyframes of a few shots filled the ranking

    def _rank(self, shelves: Shelves, query: Frame, request: Request) -> list[Scored]:
        if len(self.weights) > 1:
            return search.by_weights({name: self._shelf(name) for name in self.weights}, self.weights, query, request)
        if self.weights:
            return search.by_signature(self._shelf(next(iter(self.weights))), query, request)
        return search.by_default(shelves, query, request)

    def _learn(self, shelves: Shelves, request: Request) -> list[Scored]:
        rank = partial(self._rank, shelves)
        if self.method in ("any", "all"):
            return feedback.by_merging(rank, self.positives, self.negatives, request, self.method)
        learn = feedback.by_svm if self.method == "svm" else feedback.by_rocchio
        judged = list(map(self._shelf, self._judged(shelves.states())))
        ranked = learn(judged, self.positives, self.negatives, request)
        if self.weights:
            return ranked
        return feedback.verified_first(ranked, [rank(each, request) for each in self.positives[:_VERIFIED_EXAMPLES]])
