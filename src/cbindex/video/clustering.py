"""Spectral clustering (Ng, Jordan and Weiss 2001), for the frames of a shot and for the shots of a video."""

import numpy as np

from cbindex.arrays import Array

_LEAST_EIGENVALUE = 0.005  # each eigenvalue above it counts as a cluster, so lower gives more and finer ones


def spectral_labels(affinity: Array, most: int) -> Array:
    """(n,) labels from 0 for an (n, n) affinity. Each sizeable eigenvalue gives a cluster, up to `most`."""
    from scipy.cluster.vq import kmeans, vq
    from scipy.linalg import qr

    scale = 1 / np.sqrt(affinity.sum(axis=1))
    values, vectors = np.linalg.eigh(affinity * np.outer(scale, scale))
    count = min(most, int((values > _LEAST_EIGENVALUE).sum()))
    if count == 1:
        return np.zeros(len(affinity), int)
    rows = vectors[:, -count:] / (np.linalg.norm(vectors[:, -count:], axis=1, keepdims=True) + 1e-12)
    seeds = qr(rows.T, mode="r", pivoting=True)[1][:count]  # the most nearly orthogonal rows: no random start
    return np.unique(vq(rows, kmeans(rows, rows[seeds])[0])[0], return_inverse=True)[1]


def medoids(affinity: Array, labels: Array) -> Array:
    """For each label, the member most like the others."""
    closeness = (affinity * (labels[:, None] == labels)).sum(axis=1)
    order = np.lexsort((-closeness, labels))
    return np.asarray(order[np.unique(labels[order], return_index=True)[1]])
