"""Geometric verification of a shortlist of keyframes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cbindex.features.geometry import Match, match
from cbindex.features.local import LocalFeatures
from cbindex.library.catalogue.files import Catalogue

_PATIENCE = 8  # failures in a row that end verification; more find matches lower in the list, and slow every search
_PER_SHOT = 4  # keyframes verified in one shot; more may find a better one, and slow searches in long shots


def verify(
    catalogue: Catalogue, query: LocalFeatures, candidates: Sequence[tuple[int, bool]], enough: int | None = None
) -> Iterator[tuple[int, Match]]:
    """Match the query with (keyframe, mirrored) candidates, the likeliest first.

    It stops when they keep failing, or when `enough` shots are verified.
    """
    failures = 0
    proofs = Counter[tuple[int, int]]()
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
