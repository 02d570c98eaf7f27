"""Linking a proximity graph without searching it: neighbours come from a batched scan of nearby clusters."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.ivf import default_lists
from cbindex.kernels.codes import Coded, Codes
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.lists import Lists
from cbindex.kernels.memory import address_of, prefetch_bytes
from cbindex.kernels.nibbles import squared_gap
from cbindex.kernels.sparse import starts_of
from cbindex.learning.kmeans import Centres, lloyd, neighbours
from cbindex.threads import in_parallel, slices

WIDTH = 64
_CHUNK = 2048
_TRAINING_ROWS, _ITERATIONS = 24, 5  # per cluster


def clusters_of(values: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Centres on the first level, and the home of each of float32 `values`."""
    count = default_lists(len(values))
    sample = values[np.sort(random.choice(len(values), min(_TRAINING_ROWS * count, len(values)), replace=False)), :WIDTH]
    centres = lloyd(sample, count, WIDTH, _ITERATIONS, random)[0]
    finder = Centres(centres, WIDTH)
    homes = in_parallel(lambda part: finder.nearest(values[part, :WIDTH].copy())[0][:, 0], slices(len(values), _CHUNK))
    return centres, np.concatenate(homes)


def link(values: Array, centres: Array, homes: Array, degree: int, candidates: int, probes: int, alpha: float) -> Array:
    """int32 (nodes, degree): each node's neighbours, padded with itself. Nodes come sorted by home."""
    count = len(values)
    lists = Lists.group(Codes.pack(Coded.of(centres, WIDTH, as_rows=True)), len(centres), Coded.of(values, WIDTH, as_rows=True), homes)
    scale = 127 / max(float(np.quantile(np.abs(values[:: count // 4096 + 1, :WIDTH]), 0.999)), 1e-20)
    codes = np.empty(values.shape, np.int8)
    for part in slices(count, _CHUNK):
        codes[part] = np.clip(np.rint(values[part] * np.float32(scale)), -127, 127)
    forward, links = np.empty((count, degree), np.int32), np.empty((count, degree), np.int32)

    def link_forward(part: slice) -> None:
        near = neighbours(lists, values[part], min(candidates + 1, count), probes)[0]
        _prune(codes, part.start, near, alpha, forward[part], np.empty(near.shape[1], np.int64))

    in_parallel(link_forward, slices(count, _CHUNK))
    both = np.full((count, 3 * degree), -1, np.int32)
    _add_reverse(forward, both, np.zeros(count, np.int32))
    in_parallel(lambda part: _prune(codes, part.start, both[part], alpha * TUNE[0], links[part], np.empty(3 * degree, np.int64)), slices(count, _CHUNK))
    return links

TUNE = [1.1]

@kernel
def _add_reverse(forward: Array, both: Array, counts: Array) -> None:
    """Row n of `both` gets n's links, then as many as fit of the nodes that link to n, nearest links first."""
    for node in range(len(forward)):
        for other in forward[node]:
            both[node, counts[node]] = other
            counts[node] += other != node
    for rank in range(forward.shape[1]):
        for node in range(len(forward)):
            other = forward[node, rank]
            if other != node and counts[other] < both.shape[1]:
                both[other, counts[other]] = node
                counts[other] += 1


@kernel
def _prune(codes: Array, first: int, candidates: Array, alpha: float, links: Array, keys: Array) -> None:
    """Keep a candidate unless a nearer kept one is alpha times closer to it than the node is (Subramanya et al. 2019)."""
    size = codes.shape[1]
    for i in range(len(candidates)):
        node, kept = first + i, 0
        count = _by_distance(codes, node, candidates, i, keys)
        for place in range(count):
            other, limit = keys[place] & 0xFFFFFFFF, (keys[place] >> 32) / (alpha * alpha)
            shadowed = place > 0 and keys[place] == keys[place - 1]
            j = 0
            while j < kept and not shadowed:
                shadowed = squared_gap(address_of(codes, links[i, j]), address_of(codes, other), size) < limit
                j += 1
            if not shadowed:
                links[i, kept] = other
                kept += 1
                if kept == links.shape[1]:
                    break
        for place in range(kept, links.shape[1]):
            links[i, place] = node


@inline
def _by_distance(codes: Array, node: int, candidates: Array, i: int, keys: Array) -> int:
    """Sort (squared distance << 32 | candidate) into `keys`, by insertion, since they come nearly sorted."""
    count = 0
    for j in range(candidates.shape[1]):
        prefetch_bytes(address_of(codes, max(candidates[i, j], 0)), codes.shape[1])
    for j in range(candidates.shape[1]):
        other = candidates[i, j]
        if other >= 0 and other != node:
            key, place = squared_gap(address_of(codes, node), address_of(codes, other), codes.shape[1]) << 32 | other, count
            while place and keys[place - 1] > key:
                keys[place] = keys[place - 1]
                place -= 1
            keys[place], count = key, count + 1
    return count


def entrances(values: Array, centres: Array, homes: Array, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Where walks start: a few gates, and behind each, the nodes nearest to the centres of some clusters.

    Returns the gates, where each one's nodes start, and those nodes. Nodes come sorted by home.
    """
    central = _most_central(values[:, :WIDTH], centres, homes)
    leading = values[central, :WIDTH]
    middles, groups = lloyd(leading, round(len(central) ** 0.5), WIDTH, _ITERATIONS, random)
    sizes = np.bincount(groups)
    gates = central[_most_central(leading, middles, groups)]
    return gates.astype(np.int32), starts_of(sizes[sizes > 0]), central[np.argsort(groups, kind="stable")].astype(np.int32)


def _most_central(values: Array, centres: Array, homes: Array) -> Array:
    """The value nearest to each centre that has any."""
    squares = np.concatenate([((values[p] - centres[homes[p]]) ** 2).sum(axis=1) for p in slices(len(values), _CHUNK)])
    least = np.full(len(centres), np.inf, squares.dtype)
    np.minimum.at(least, homes, squares)
    nearest = np.flatnonzero(squares == least[homes])
    return nearest[np.unique(homes[nearest], return_index=True)[1]]
