"""Signatures that are sets: the regions of one picture, or its visual words.

A region signature is a (regions, 1 + features) array. Column 0 is each region's share of the picture and the rest
is its centroid. Rows of share 0 are padding, so that signatures stack. Each distance compares one signature with a
stack of them, (n, regions, 1 + features), and gives (n,) float64.
"""

from collections.abc import Callable

import cv2
import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.features.pixels import lab, resized

MOST_REGIONS = 16
_SIDE = 128
_BLOCK = 4  # pixels across a block that is clustered; smaller gives finer regions, and takes longer


def region_signature(image: Array, *, least_gain: float = 0.1) -> Array:
    """Cluster the 4x4 blocks of an RGB picture by mean Lab and three Haar energies: (16, 7) float32.

    The loosest region is split in two for as long as that removes `least_gain` of the distortion.
    """
    blocks = _block_features(image)
    labels: Array = np.zeros((len(blocks), 1), np.int32)
    centroids = blocks.mean(axis=0, keepdims=True, dtype=np.float64).astype(np.float32)
    while len(centroids) < MOST_REGIONS:
        residuals = blocks - centroids[labels[:, 0]]
        distortions = np.bincount(labels[:, 0], (residuals**2).sum(axis=1))
        if distortions.sum() < len(blocks):  # under one Lab unit a block: no eye tells them apart
            break
        members = labels[:, 0] == distortions.argmax()
        split = labels.copy()
        split[members & (residuals[:, residuals[members].var(axis=0).argmax()] > 0)] = len(centroids)
        stop = cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 10, 0.1
        distortion, moved, means = cv2.kmeans(blocks, len(centroids) + 1, split, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)
        if distortion > (1 - least_gain) * distortions.sum():
            break
        labels = np.asarray(moved, np.int32)
        centroids = np.asarray(means, np.float32)
    signature = np.zeros((MOST_REGIONS, 1 + blocks.shape[1]), np.float32)
    signature[: len(centroids)] = np.column_stack([np.bincount(labels[:, 0]) / len(blocks), centroids])
    return signature


def region_mean(signatures: Array) -> Array:
    """The weighted mean centroid of one signature or a stack. L2 between means is a lower bound on `emd` and `irm`."""
    return np.asarray((signatures[..., :1] * signatures[..., 1:]).sum(axis=-2))


def hausdorff(query: Array, signatures: Array) -> Array:
    """How far the most isolated region of either signature is from the other. Shares play no part."""
    asked = query[:, 0] > 0
    held = signatures[:, :, 0] > 0
    costs = np.where(held[:, None, :], _ground_distances(query[asked], signatures), np.inf)
    return np.asarray(np.maximum(costs.min(axis=2).max(axis=1), np.where(held, costs.min(axis=1), 0).max(axis=1)))


def emd(query: Array, signatures: Array) -> Array:
    """The earth mover's distance (Rubner, Tomasi & Guibas 2000); as shares sum to 1, also Mallows' of order 1."""
    query = np.ascontiguousarray(query, np.float32)
    return np.array([cv2.EMD(query, other, cv2.DIST_L2)[0] for other in np.ascontiguousarray(signatures, np.float32)])


def irm(query: Array, signatures: Array) -> Array:
    """Integrated region matching (Li, Wang & Wiederhold 2000): move weight between the closest regions first."""
    costs = _ground_distances(query, signatures)
    count, asked, held = costs.shape
    supply = np.tile(query[:, 0].astype(np.float64), (count, 1))
    demand = signatures[:, :, 0].astype(np.float64)
    each = np.arange(count)
    totals = np.zeros(count)
    for _ in range(asked + held - 1):  # every move empties a region
        open_costs = np.where((supply > 0)[:, :, None] & (demand > 0)[:, None, :], costs, np.inf)
        source, sink = np.divmod(open_costs.reshape(count, asked * held).argmin(axis=1), held)
        moved = np.minimum(supply[each, source], demand[each, sink])
        totals += moved * costs[each, source, sink]
        supply[each, source] -= moved
        demand[each, sink] -= moved
    return totals


REGION_DISTANCES: dict[str, Callable[[Array, Array], Array]] = {
    "hausdorff": hausdorff,
    "emd": emd,
    "mallows": emd,
    "irm": irm,
}


def tversky(query: Array, rows: Sparse, *, alpha: float = 0.5, beta: float = 0.5, ratio: bool = True) -> Array:
    """Tversky's (1977) similarity of a (words,) set to each row of an (n, words) CSR array. Higher is closer.

    Entries are degrees of membership: 0 or 1, counts or weights. `alpha` weighs what only the query has, `beta` what
    only the row has. The ratio form is Dice's coefficient at 0.5 and Jaccard's at 1; `ratio=False` gives the contrast.
    """
    shared = rows.astype(np.float64)
    np.minimum(shared.data, query[shared.indices], out=shared.data)
    common = np.ravel(shared.sum(axis=1))
    distinct = alpha * (query.sum() - common) + beta * (np.ravel(rows.sum(axis=1)) - common)
    return np.asarray(common / np.maximum(common + distinct, np.finfo(float).tiny) if ratio else common - distinct)


def _block_features(image: Array) -> Array:
    pixels = lab(resized(image, _SIDE, _SIDE))
    a, b, c, d = (pixels[down::2, across::2, 0] for down in (0, 1) for across in (0, 1))
    details = np.dstack([a - b + c - d, a + b - c - d, a - b - c + d]) / 2
    grid = (_SIDE // _BLOCK,) * 2
    colours, energies = (cv2.resize(values, grid, interpolation=cv2.INTER_AREA) for values in (pixels, details**2))
    return np.dstack([colours, np.sqrt(energies)]).reshape(-1, 6)


def _ground_distances(query: Array, signatures: Array) -> Array:
    """L2 between centroids: (n, the query's regions, the others' regions)."""
    differences = query[None, :, None, 1:].astype(np.float64) - signatures[:, None, :, 1:]
    return np.asarray(np.linalg.norm(differences, axis=-1))
