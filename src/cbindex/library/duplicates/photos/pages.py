"""From verdicts on pages to the verdict on two files. Pages count from 0 here."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from cbindex.library.duplicates.pairs import Difference, Relation, Verdict

Pages: TypeAlias = tuple[int, int]  # one of each file

_TRIES = 6  # pages that one is compared with; more find a moved page among many on one template, and take longer


def verdict_on_files(
    counts: Pages, likeness: Mapping[Pages, float], compare: Callable[[int, int], Verdict | None]
) -> Verdict | None:
    """For files with these numbers of pages, given the likeness of some pairs of them."""
    if counts == (1, 1):
        return compare(0, 0)
    if counts[0] > counts[1]:
        turned = {(b, a): value for (a, b), value in likeness.items()}
        verdict = verdict_on_files(counts[::-1], turned, lambda b, a: (found := compare(a, b)) and found.swapped())
        return verdict and verdict.swapped()
    partners = _partners(counts, likeness, compare)
    if not partners.keys() & likeness.keys():  # blank pages alone make no pair
        return None
    a_coverage = round(sum(each.a_coverage for each in partners.values()) / counts[0], 3)
    b_coverage = round(sum(each.b_coverage for each in partners.values()) / counts[1], 3)
    relation = _relation(counts, partners)
    differences = _differences(counts, partners) if relation == "altered" else []
    zoom = next((each.zoom for each in partners.values() if each.zoom), None)
    return Verdict(relation, a_coverage, b_coverage, differences=differences, zoom=zoom)


def _partners(
    counts: Pages, likeness: Mapping[Pages, float], compare: Callable[[int, int], Verdict | None]
) -> dict[Pages, Verdict]:
    """At most one partner for each page, in the first file's order. The page that is next in turn is tried first."""
    likely: dict[int, list[int]] = {}
    offsets = Counter[int]()
    for (a, b), value in sorted(likeness.items(), key=lambda item: -item[1]):
        likely.setdefault(a, []).append(b)
        offsets[b - a] += value  # type: ignore[assignment]
    offset = max(offsets, key=offsets.__getitem__)
    free = set(range(counts[1]))
    partners = {}
    for a in range(counts[0]):
        found = {}
        in_turn = dict.fromkeys([a + offset, *likely.get(a, []), a + offset + 1])  # nothing proposes a blank page
        for b in [each for each in in_turn if each in free][:_TRIES]:
            if verdict := compare(a, b):
                found[b] = verdict
                if not verdict.differences:
                    break
        if found:
            b = min(found, key=lambda each: bool(found[each].differences))
            partners[a, b] = found[b]
            free.remove(b)
            offset = b - a
    return partners


def _relation(counts: Pages, partners: Mapping[Pages, Verdict]) -> Relation:
    """The first file has no more pages than the second."""
    verdicts = partners.values()
    in_a_run = len(partners) == counts[0] and len({b - a for a, b in partners}) == 1
    if not in_a_run or any(each.differences for each in verdicts):
        return "altered"
    a_inside = all(each.a_coverage == 1 for each in verdicts)
    b_inside = all(each.b_coverage == 1 for each in verdicts) and counts[0] == counts[1]
    return "same content" if a_inside and b_inside else "contained" if a_inside or b_inside else "shared region"


def _differences(counts: Pages, partners: Mapping[Pages, Verdict]) -> list[Difference]:
    """Changes within pages, pages out of order, and pages that only one file has."""
    found = []
    latest = -1
    for (a, b), verdict in partners.items():
        found += [replace(each, a_page=a + 1, b_page=b + 1) for each in verdict.differences]
        if b < latest:
            found.append(Difference("page", a + 1, b + 1))
        latest = b
    in_a, in_b = map(set, zip(*partners, strict=True))
    found += [Difference("page", a_page=page + 1) for page in range(counts[0]) if page not in in_a]
    return found + [Difference("page", b_page=page + 1) for page in range(counts[1]) if page not in in_b]
