"""Scene methods on the graph of like shots. Each gives the numbers of the shots that begin a new scene."""

from collections import Counter

import numpy as np

from cbindex.arrays import Array
from cbindex.video.scenes.storyboard import Storyboard


def transition_graph(board: Storyboard, *, seconds: float = 40.0, distance: float = 0.3) -> Array:
    """Cut wherever no cluster of like shots has members on both sides (Yeung, Yeo and Liu 1998)."""
    return unspanned(complete_link(len(board), *board.near_pairs(seconds), 1 - distance))


def normalised_cuts(board: Storyboard, *, motion: float = 0.1, decay: float = 20.0, threshold: float = 0.5) -> Array:
    """Split again and again where the ties between shots are weakest (Rasheed and Shah 2005).

    `motion` is the weight of like motion against like colour.
    """
    spread = max(float(np.diff(board.limits).std()), 1.0) * np.sqrt(decay)
    earlier, later, colour = board.near_pairs(3 * spread)
    motions = board.motions[[earlier, later]] + 1e-9
    likeness = (1 - motion) * colour + motion * 2 * motions.min(axis=0) / motions.sum(axis=0)
    weights = likeness * np.exp(-(((board.middles[later] - board.middles[earlier]) / spread) ** 2))
    starts = []
    pending = [(0, len(board))]
    while pending:
        first, stop = pending.pop()
        within = (earlier >= first) & (later < stop)
        costs = cut_costs(stop - first, earlier[within] - first, later[within] - first, weights[within])
        if len(costs) and costs.min() < threshold:
            starts.append(first + 1 + int(costs.argmin()))
            pending += [(first, starts[-1]), (starts[-1], stop)]
    return np.sort(np.array(starts, int))


def cut_costs(count: int, earlier: Array, later: Array, weights: Array) -> Array:
    """The normalised cut (Shi and Malik 2000) after each shot but the last. A shot's tie to itself weighs 1."""
    leaving = np.bincount(earlier, weights, count)
    arriving = np.bincount(later, weights, count)
    cut = np.cumsum(leaving - arriving)[:-1]
    ties = np.cumsum(1 + leaving + arriving)
    return np.asarray(cut / ties[:-1] + cut / (ties[-1] - ties[:-1]))


def complete_link(count: int, earlier: Array, later: Array, similarity: Array, least: float) -> Array:
    """(count,) cluster labels. Taking pairs best first, two clusters join once all pairs between them have come up."""
    labels = np.arange(count)
    members = {shot: [shot] for shot in range(count)}
    links: dict[int, Counter[int]] = {shot: Counter() for shot in range(count)}
    for pair in np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity >= least)]:
        kept, other = labels[[earlier[pair], later[pair]]].tolist()
        links[kept][other] = links[other][kept] = links[kept][other] + 1
        if links[kept][other] == len(members[kept]) * len(members[other]):
            labels[members[other]] = kept
            members[kept] += members.pop(other)
            for third, seen in links.pop(other).items():
                del links[third][other]
                if third != kept:
                    links[kept][third] = links[third][kept] = links[kept][third] + seen
    return labels


def unspanned(labels: Array) -> Array:
    """The places before which every label seen so far has made its last appearance."""
    places = np.arange(len(labels))
    last = np.zeros(labels.max() + 1, int)
    np.maximum.at(last, labels, places)
    return np.flatnonzero(np.maximum.accumulate(last[labels])[:-1] == places[:-1]) + 1
