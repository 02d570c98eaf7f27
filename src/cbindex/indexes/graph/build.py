"""Linking a proximity graph without searching it: neighbours come from a batched scan of nearby clusters."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.ivf.ivf import default_lists
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of, prefetch_bytes, squared_byte_gaps
from cbindex.kernels.quantised.codes import Coded, Codes
from cbindex.kernels.quantised.lists import Lists
from cbindex.learning.kmeans import Centres, lloyd, neighbours
from cbindex.threads import in_parallel, slices

WIDTH = 64
_CHUNK = 2048
# One node in so many, and the share of the candidates that come from those.
_STRIDES = {1: 0.35, 6: 0.25, 36: 0.22, 200: 0.18}
# Times alpha, before and after reverse links have joined.
_FIRST_ALPHAS = (1.0, 1.14)
_SECOND_ALPHAS = (1.02, 1.2)
_TRAINING_ROWS = 24  # per cluster. More of these, or of the iterations, give rounder clusters for a slower build
_ITERATIONS = 5


def clusters_of(values: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Centres on the first level, and the nearest of them to each of float32 `values`."""
    count = default_lists(len(values))
    sample = values[
        np.sort(random.choice(len(values), min(_TRAINING_ROWS * count, len(values)), replace=False)), :WIDTH
    ]
    centres = lloyd(sample, count, WIDTH, _ITERATIONS, random)[0]
    finder = Centres(centres, WIDTH)
    labels = in_parallel(lambda part: finder.nearest(values[part, :WIDTH].copy())[0][:, 0], slices(len(values), _CHUNK))
    return centres, np.concatenate(labels)


def link(
    values: Array, centres: Array, labels: Array, degree: int, candidates: int, probes: int, alpha: float
) -> Array:
    """int32 (nodes, degree): each node's neighbours, padded with itself. Nodes come sorted by label."""
    count = len(values)
    scale = 127 / max(float(np.quantile(np.abs(values[:: count // 4096 + 1, :WIDTH]), 0.999)), 1e-20)
    codes = np.empty(values.shape, np.uint8)
    near = []
    for part in slices(count, _CHUNK):
        codes[part] = np.clip(np.rint(values[part] * np.float32(scale)), -127, 127) + 128
    # Near rows alone make islands of rows from one image. Those nearest within a thinned set reach farther.
    for stride, share in _STRIDES.items():
        if stride == 1 or count > 8 * stride * candidates:
            near.append(_nearest_in_stride(values, centres, labels, stride, max(round(share * candidates), 1), probes))
    forward = _pruned(codes, np.hstack(near), degree, alpha * np.array(_FIRST_ALPHAS))
    both = np.pad(forward, ((0, 0), (0, 2 * degree)), constant_values=-1)
    counts = np.full(count, degree, np.int32)
    for rank in range(degree):  # the nearest links get the places first
        _add_reverse(forward[:, rank].copy(), both, counts)
    return _pruned(codes, both, degree, alpha * np.array(_SECOND_ALPHAS))


def _nearest_in_stride(values: Array, centres: Array, labels: Array, stride: int, k: int, probes: int) -> Array:
    """int32 (nodes, k + 1): for node n, the nearest of the nodes n + i * stride, itself among them; -1 pads."""
    centres = np.ascontiguousarray(centres[::stride])
    finder = Centres(centres, WIDTH)
    near = np.empty((len(values), k + 1), np.int32)

    def find_for(first: int) -> None:
        axes = None if stride == 1 else WIDTH  # far links need little precision
        thinned = np.ascontiguousarray(values[first::stride, :axes])
        places = labels if stride == 1 else finder.nearest(thinned[:, :WIDTH].copy())[0][:, 0]
        lists = Lists.group(finder.codes, len(centres), Coded.of(thinned, WIDTH, as_rows=True), places)

        def find_part(part: slice) -> None:
            found = neighbours(lists, thinned[part], k + 1, probes if stride == 1 else max(probes // 2, 1))[0]
            near[first::stride][part] = np.where(found < 0, -1, first + stride * found)

        in_parallel(find_part, slices(len(thinned), _CHUNK))

    in_parallel(find_for, range(stride))
    return near


def _pruned(codes: Array, candidates: Array, degree: int, alphas: Array) -> Array:
    links = np.empty((len(codes), degree), np.int32)

    def prune_part(part: slice) -> None:
        _prune(codes, part.start, candidates[part], alphas, links[part], *np.empty((2, candidates.shape[1]), np.int64))

    in_parallel(prune_part, slices(len(codes), _CHUNK))
    return links


@kernel
def _add_reverse(targets: Array, both: Array, counts: Array) -> None:
    """Each node joins the candidates of its target, if there is room."""
    for node in range(len(targets)):
        other = targets[node]
        if other != node and counts[other] < both.shape[1]:
            both[other, counts[other]] = node
            counts[other] += 1


@kernel
def _prune(
    codes: Array, first: int, candidates: Array, alphas: Array, links: Array, keys: Array, checked: Array
) -> None:
    """Keep a candidate unless a kept one is alpha times nearer to it than the node is (Subramanya et al. 2019).

    A record costs the same however few links it holds, so each later alpha fills the places that are left.
    """
    size = codes.shape[1]
    degree = links.shape[1]
    for i in range(len(candidates)):
        node = first + i
        kept = 0
        count = _by_distance(codes, node, candidates, i, keys, checked)
        for place in range(count):
            checked[place] = 0  # links that are known not to shadow it
        for alpha in alphas:
            left = 0
            for place in range(count):
                if kept == degree:
                    break
                other = keys[place] & 0xFFFFFFFF
                limit = (keys[place] >> 32) / (alpha * alpha)
                j = checked[place]
                while (
                    j < kept
                    and squared_byte_gaps(address_of(codes, links[i, j]), address_of(codes, other), size) >= limit
                ):
                    j += 1
                if j == kept:
                    links[i, kept] = other
                    kept = kept + 1
                else:
                    keys[left] = keys[place]
                    checked[left] = j
                    left = left + 1
            count = left
        for place in range(kept, degree):
            links[i, place] = node


@inline
def _by_distance(codes: Array, node: int, candidates: Array, i: int, keys: Array, unsorted: Array) -> int:
    """Sort the distinct (squared distance << 32 | candidate) into `keys`: by counting, which takes no branches."""
    count = distinct = 0
    for j in range(candidates.shape[1]):
        prefetch_bytes(address_of(codes, max(candidates[i, j], 0)), codes.shape[1])
    for j in range(candidates.shape[1]):
        other = candidates[i, j]
        if other >= 0 and other != node:
            square = squared_byte_gaps(address_of(codes, node), address_of(codes, other), codes.shape[1])
            unsorted[count] = square << 32 | other
            keys[count] = -1
            count = count + 1
    for j in range(count):
        key = unsorted[j]
        rank = 0
        for place in range(count):
            rank += unsorted[place] < key
        keys[rank] = key
    for place in range(count):
        keys[distinct] = keys[place]
        distinct += keys[place] >= 0
    return distinct


def entrances(nodes: Array, values: Array, offsets: Array, width: int, random: np.random.Generator) -> Lists:
    """Nodes to start walks from, with their float32 values, in a few lists."""
    centroids, labels = lloyd(values, round(len(nodes) ** 0.5), width, _ITERATIONS, random)
    used, labels = np.unique(labels, return_inverse=True)
    list_offsets = np.bincount(labels, offsets) / np.bincount(labels)
    centres = Codes.pack(Coded.of(centroids[used], width, as_rows=True), None, list_offsets)
    lists = Lists.group(centres, len(used), Coded.of(values, width, as_rows=True), labels, offsets)
    lists.rows[:] = nodes[lists.rows]
    return lists


def most_central(values: Array, centres: Array, labels: Array) -> Array:
    """The value nearest to each centre that has any."""
    squares = np.concatenate([((values[p] - centres[labels[p]]) ** 2).sum(axis=1) for p in slices(len(values), _CHUNK)])
    least = np.full(len(centres), np.inf, squares.dtype)
    np.minimum.at(least, labels, squares)
    nearest = np.flatnonzero(squares == least[labels])
    return nearest[np.unique(labels[nearest], return_index=True)[1]]
