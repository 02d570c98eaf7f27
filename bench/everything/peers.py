"""Other libraries at the jobs of this benchmark. A peer is its name and a call; what it can prepare is not timed."""

import cv2
import faiss
import numpy as np
from scipy.sparse import csr_matrix
from skimage.filters import gabor_kernel
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

from cbindex.features.pixels import sampled

_FAISS_METRICS = {
    **dict.fromkeys(["l2", "weighted", "mahalanobis", "hellinger"], faiss.METRIC_L2),
    **dict.fromkeys(["dot", "cosine", "kl"], faiss.METRIC_INNER_PRODUCT),
    **dict.fromkeys(["l1", "intersection"], faiss.METRIC_L1),  # the same order, for rows that sum to 1
    "linf": faiss.METRIC_Linf,
    "minkowski": faiss.METRIC_Lp,
}


def flat(rows, metric=faiss.METRIC_L2):
    index = faiss.IndexFlat(rows.shape[1], metric)
    index.add(rows)
    return index


def for_metric(name, rows, queries, k, options=None):
    """Brute force that gives the ids of the k nearest, or None. Rows are first mapped to where Faiss can serve."""
    if name == "chi2":
        return "scikit-learn", lambda: np.argpartition(additive_chi2_kernel(queries, rows), -k)[:, -k:]
    if name == "hamming":
        index = faiss.IndexBinaryFlat(8 * rows.shape[1])
        index.add(rows)
    elif name in _FAISS_METRICS:
        mapped = {
            "cosine": normalize,
            "hellinger": np.sqrt,
            "weighted": lambda each: each * np.sqrt(options["weights"]),
            "mahalanobis": lambda each: each @ np.linalg.cholesky(np.linalg.inv(options["covariance"])),
        }.get(name, np.asarray)
        index, queries = flat(np.log(rows) if name == "kl" else mapped(rows), _FAISS_METRICS[name]), mapped(queries)
        index.metric_arg = (options or {}).get("p", 0)
    else:
        return None
    return "Faiss Flat", lambda: index.search(queries, k)[1]


def sparse_cosine(rows, queries, k):
    postings, unit = csr_matrix(normalize(rows).T), csr_matrix(normalize(queries))
    return "sparse_dot_topn", lambda: sp_matmul_topn(unit, postings, k, n_threads=-1).indices.reshape(-1, k)


def save_ivf(rows, path):
    index = faiss.index_factory(rows.shape[1], f"IVF{round(len(rows) ** 0.5)},SQ8,RFlat")
    index.train(rows)
    index.add(rows)
    faiss.write_index(index, str(path))


def _histograms(pixels, *groups):
    """On the pixels that cbindex samples. A group gives the bins of each channel that it joins."""
    hsv = cv2.cvtColor(sampled(pixels), cv2.COLOR_RGB2HSV)
    for bins in groups:
        spans = [end for channel in bins for end in (0, 256 if channel else 180)]
        cv2.calcHist([hsv], list(bins), None, list(bins.values()), spans)


_GABOR_BANK = [
    [np.float32(part) for part in (kernel.real, kernel.imag)]
    for kernel in (gabor_kernel(0.4 / 2**scale, np.pi * turn / 6) for scale in range(4) for turn in range(6))
]


def _gabor(pixels):
    grey = np.float32(cv2.cvtColor(cv2.resize(pixels, (128, 128), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY))
    return [cv2.meanStdDev(cv2.magnitude(*(cv2.filter2D(grey, -1, part) for part in pair))) for pair in _GABOR_BANK]


OPENCV_SIGNATURES = {
    "hsv162": lambda pixels: _histograms(pixels, {0: 18, 1: 3, 2: 3}),
    "hsv": lambda pixels: _histograms(pixels, {0: 20, 1: 10, 2: 5}),
    "hsv24": lambda pixels: _histograms(pixels, {0: 18}, {1: 3}, {2: 3}),
    "cumulative": lambda pixels: _histograms(pixels, {0: 36}, {1: 16}, {2: 16}),
    "gabor": _gabor,
}
