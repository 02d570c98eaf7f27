"""Retrieval scores. Ranks start at 1."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True)
class Judged:
    """One query's result: the rising `ranks` at which relevant items came, and how many are `relevant` in all."""

    ranks: Array
    relevant: int

    def precision(self, k: int) -> float:
        return int((self.ranks <= k).sum()) / k

    def recall(self, k: int) -> float:
        return int((self.ranks <= k).sum()) / self.relevant

    def average_precision(self) -> float:
        return float(self._precisions().sum() / self.relevant)

    def eleven_point(self) -> Array:
        """The best precision at or beyond each recall 0, 0.1, ..., 1."""
        reached = 10 * np.arange(1, len(self.ranks) + 1) >= self.relevant * np.arange(11)[:, None]
        return np.asarray((reached * self._precisions()).max(axis=1, initial=0))

    def normalised_rank(self, size: int) -> float:
        """ANR (Müller et al. 2001) among `size` items: 0 is perfect, 0.5 chance. Missed items take the last ranks."""
        missed = self.relevant - len(self.ranks)
        total = self.ranks.sum() + missed * (size - (missed - 1) / 2)
        return float((total - self.relevant * (self.relevant + 1) / 2) / (size * self.relevant))

    def mpeg7_window(self, most_relevant: int) -> int:
        """How many ranks MPEG-7 looks at, given the most relevant items that any query has."""
        return min(4 * self.relevant, 2 * most_relevant)

    def nmrr(self, window: int, penalty: float | None = None) -> float:
        """MPEG-7's normalised rank (Manjunath et al. 2001): 0 is perfect, 1 is nothing within the window.

        An item beyond it has rank `penalty`: 1.25 * window by default, window + 1 in early papers.
        """
        penalty = 1.25 * window if penalty is None else penalty
        inside = self.ranks[self.ranks <= window]
        mean_rank = (inside.sum() + penalty * (self.relevant - len(inside))) / self.relevant
        best = (1 + self.relevant) / 2
        return float((mean_rank - best) / (penalty - best))

    def _precisions(self) -> Array:
        return np.arange(1, len(self.ranks) + 1) / self.ranks


def judge(ranking: Iterable[Item], relevant: Collection[Item], copies: Mapping[Item, Hashable] | None = None) -> Judged:
    """Find the relevant items in a ranking, best first. An item counts once.

    `copies` gives near-duplicates a common label. Only the first of them then counts, though the rest still take up
    ranks: the average precision of that is NMAP (Wu et al. 2007).
    """
    copies = copies or {}
    labels = {item: (True, copies[item]) if item in copies else (False, item) for item in relevant}
    first_ranks: dict[Hashable, int] = {}
    for rank, item in enumerate(ranking, start=1):
        if item in labels:
            first_ranks.setdefault(labels[item], rank)
    return Judged(np.array(list(first_ranks.values()), np.int64), len(set(labels.values())))


@dataclass(frozen=True)
class Scores:
    """Means over the queries that have a relevant item. Only `ukbench` counts a query as its own hit."""

    queries: int
    k: int
    precision: float  # at k
    recall: float  # at k
    map: float
    nmap: float
    anr: float
    ar: float  # recall within MPEG-7's window
    anmrr: float
    ukbench: float  # of a query's group, how many are in the top 4
    eleven_point: tuple[float, ...]


def score(
    rankings: Iterable[tuple[Item, Sequence[Item]]],
    relevant: Mapping[Item, Collection[Item]],
    size: int,
    *,
    k: int = 10,
    copies: Mapping[Item, Hashable] | None = None,
) -> Scores:
    """Score (query, ranking) pairs from a collection of `size` items.

    A ranking may hold its query and may stop early; `map` and `anr` then treat what it left out as missed.
    """
    judged = []
    novel = []
    top_fours = []
    sizes = []
    for query, ranking in rankings:
        wanted = set(relevant.get(query, ())) - {query}
        if wanted:
            others = [item for item in ranking if item != query]
            judged.append(judge(others, wanted))
            novel.append(judge(others, wanted, copies) if copies else judged[-1])
            top_fours.append(len(set(ranking[:4]) & (wanted | {query})))
            sizes.append(size - (len(others) < len(ranking)))
    if not judged:
        raise InputError("no query has a relevant item: check that the ground truth names the same files as the store")
    most_relevant = max(each.relevant for each in judged)
    return Scores(
        queries=len(judged),
        k=k,
        precision=_mean(each.precision(k) for each in judged),
        recall=_mean(each.recall(k) for each in judged),
        map=_mean(each.average_precision() for each in judged),
        nmap=_mean(each.average_precision() for each in novel),
        anr=_mean(map(Judged.normalised_rank, judged, sizes)),
        ar=_mean(each.recall(each.mpeg7_window(most_relevant)) for each in judged),
        anmrr=_mean(each.nmrr(each.mpeg7_window(most_relevant)) for each in judged),
        ukbench=_mean(top_fours),
        eleven_point=tuple(np.mean([each.eleven_point() for each in judged], axis=0).tolist()),
    )


def index_recall(ids: Array, distances: Array, exact_distances: Array, *, tolerance: float = 1e-6) -> float:
    """The share of the exact neighbours that an index found, where a tie with the last of them is as good.

    All are (queries, k). `distances` are those of `ids`, recomputed rather than taken from the index. A negative id is
    no hit, a repeated one counts once, and `tolerance` is relative.
    """
    last = exact_distances[:, -1:]
    hits = np.sort(np.where(distances <= last + tolerance * np.abs(last), ids, -1), axis=1)
    distinct = ((hits >= 0) & (np.diff(hits, axis=1, prepend=-1) != 0)).sum(axis=1)
    return float(np.minimum(distinct / exact_distances.shape[1], 1).mean())


def _mean(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))
