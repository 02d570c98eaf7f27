"""scikit-learn's neighbour estimators, with the search done by a temporary collection.

They subclass scikit-learn's, which go on checking parameters and assembling graphs.
"""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import config_context, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from cbindex.arrays import Array
from cbindex.collection.collection import Collection
from cbindex.collection.store import create
from cbindex.errors import InputError
from cbindex.kernels.sparse import starts_of
from cbindex.metrics.metric import Metric

_TREE_DIM = 12  # up to here a tree rules out more rows than 8-bit codes do
_METRICS = {
    **dict.fromkeys(("euclidean", "l2", "sqeuclidean"), "l2"),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), "l1"),
    **dict.fromkeys(("chebyshev", "infinity"), "linf"),
    **dict.fromkeys(("minkowski", "p"), "minkowski"),
    "cosine": "cosine",
    "seuclidean": "weighted",
    "mahalanobis": "mahalanobis",
}
_TAKES = {"minkowski": ("w",), "p": ("w",), "seuclidean": ("V",), "mahalanobis": ("V", "VI")}


class _Indexed(BaseEstimator):  # type: ignore[misc]
    """Fitting and pickling. `collection_` is None under a metric that only scikit-learn has, which then searches."""

    index: str | None
    index_params: dict[str, Any] | None
    recall: float | None
    collection_: Collection | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X, (n, dim), dense or sparse."""
        if self.recall is not None:
            check_scalar(self.recall, "recall", Real, min_val=0, max_val=1, include_boundaries="right")
        if self.index_params and self.index is None:
            raise InputError("index_params= needs index=, the structure that they are for")
        if self._knows_metric() and not isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = X._fit_X if isinstance(X, BaseEstimator) else X
            rows = validate_data(self, X, accept_sparse="csr", order="C")
            with config_context(assume_finite=True):  # given a fitted estimator, scikit-learn builds no tree itself
                super().fit(neighbors.NearestNeighbors(algorithm="brute").fit(rows))
            if self._takes_metric_params():
                self._build()
                return self
        if self.index is not None:
            raise InputError(f"index= needs rows, and a true distance among the metrics {', '.join(_METRICS)}")
        super().fit(X)
        self.collection_ = None
        return self

    def _takes_metric_params(self) -> bool:
        """scikit-learn also takes some that make no distance, such as p < 1 or an indefinite VI."""
        try:
            options = _metric_options(self.effective_metric_, self.effective_metric_params_)
            Metric.named(options.pop("metric"), self.n_features_in_, **options)
        except (KeyError, ValueError):
            return False
        return True

    def _knows_metric(self) -> bool:
        """Whether cbindex has a metric of this name, and knows the names of its parameters."""
        if not isinstance(self.metric, str) or self.metric not in _METRICS:
            return False
        return set(self.metric_params or ()) <= {"p", *_TAKES.get(self.metric, ())}

    def _build(self) -> None:
        rows = self._fit_X
        sparse = issparse(rows)
        options = _metric_options(self.effective_metric_, self.effective_metric_params_)
        self._structure = self.index  # None leaves the choice to the collection
        if self.index is None and not sparse:
            if rows.shape[1] <= _TREE_DIM:
                self._structure = "rtree"
            elif self.recall is None:
                self._structure = "flat"
        dtype = np.float32 if rows.dtype in (np.float32, np.uint8) else np.float64
        # A graph would come in the background, and change approximate answers when it did.
        options |= {"auto_index": self._structure is None, "auto_graph": False}
        collection = create(None, rows.shape[1], dtype=dtype, sparse=sparse, **options)
        if self._structure is not None:
            collection.create_index(self._structure, **(self.index_params or {}))
        collection.add(rows)
        collection.wait()
        self.collection_ = collection

    def _fitted_collection(self) -> Collection | None:
        check_is_fitted(self)
        return self.collection_

    def _queries(self, X: Any) -> Any:
        return self._fit_X if X is None else validate_data(self, X, accept_sparse="csr", reset=False)

    def _search_options(self) -> dict[str, Any]:
        threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        return {"index": self._structure, "recall": self.recall, "threads": threads}

    def _power(self) -> int:
        """scikit-learn's distance is the collection's to this power."""
        return 2 if self.effective_metric_ == "sqeuclidean" else 1

    def __getstate__(self) -> dict[str, Any]:
        """The rows travel, and the index is built again from them."""
        state = dict(super().__getstate__())
        if state.get("collection_") is not None:
            del state["collection_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_structure" in state and "collection_" not in state:
            self._build()


class _Nearest(_Indexed):
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Distances and row numbers, (queries, n_neighbors), nearest first. Without X, each row's other rows."""
        collection = self._fitted_collection()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        itself = int(X is None)  # a fitted row finds itself too
        if collection is None or not isinstance(k, Integral) or not 0 < int(k) <= self.n_samples_fit_ - itself:
            return super().kneighbors(X, n_neighbors, return_distance)  # which refuses a bad count in its own words
        hits = collection.search(self._queries(X), int(k) + itself, **self._search_options())
        ids, distances = hits.ids, hits.distances
        if X is None:
            others = ids != np.arange(len(ids))[:, None]
            # A row is missed among more than k copies of itself, or by an approximate search.
            missed = np.flatnonzero(others.all(axis=1))
            others[missed, np.where(distances[missed, -1] == 0, 0, -1)] = False
            ids = ids[others].reshape(len(ids), -1)
            distances = distances[others].reshape(len(ids), -1)
        return (distances ** self._power(), ids) if return_distance else ids


class _Within(_Indexed):
    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Object arrays of each query's distances and row numbers. `radius` may be one number per query."""
        collection = self._fitted_collection()
        if collection is None or (sort_results and not return_distance):
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        queries = self._queries(X)
        radii = np.asarray(self.radius if radius is None else radius, float) ** (1 / self._power())
        radii = np.broadcast_to(radii, queries.shape[:1])
        hits = collection.range(queries, float(radii.max()), **self._search_options())
        owners = np.repeat(np.arange(len(radii)), np.diff(np.asarray(hits.offsets)))
        wanted = hits.distances <= radii[owners]
        if X is None:
            wanted &= hits.ids != owners
        kept = np.flatnonzero(wanted)
        if not sort_results:  # in the order of the rows, as by scikit-learn's brute force
            kept = kept[np.argsort(owners[kept] * self.n_samples_fit_ + hits.ids[kept])]
        starts = starts_of(np.bincount(owners[kept], minlength=len(radii)))
        ids = _ragged(hits.ids[kept], starts)
        return (_ragged(hits.distances[kept] ** self._power(), starts), ids) if return_distance else ids


class NearestNeighbors(_Nearest, _Within, neighbors.NearestNeighbors):  # type: ignore[misc]
    """As `sklearn.neighbors.NearestNeighbors`, on all cores unless `n_jobs` says otherwise.

    `index` names a structure, built with `index_params`. `recall` asks for that mean share of the true neighbours.
    With neither, answers are exact. `algorithm` and `leaf_size` matter only where scikit-learn does the search.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        index: str | None = None,
        index_params: dict[str, Any] | None = None,
        recall: float | None = None,
    ) -> None:
        _store_parameters(**locals())


class KNeighborsTransformer(_Nearest, neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """As `sklearn.neighbors.KNeighborsTransformer`, with the added parameters of `NearestNeighbors`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        index: str | None = None,
        index_params: dict[str, Any] | None = None,
        recall: float | None = None,
    ) -> None:
        _store_parameters(**locals(), radius=None)


class RadiusNeighborsTransformer(_Within, neighbors.RadiusNeighborsTransformer):  # type: ignore[misc]
    """As `sklearn.neighbors.RadiusNeighborsTransformer`, with the added parameters of `NearestNeighbors`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        index: str | None = None,
        index_params: dict[str, Any] | None = None,
        recall: float | None = None,
    ) -> None:
        _store_parameters(**locals(), n_neighbors=None)


def _store_parameters(self: Any, **parameters: Any) -> None:
    """scikit-learn reads an estimator's parameters from its signature, and their values from attributes."""
    vars(self).update(parameters)


def _metric_options(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `cbindex.create` for scikit-learn's `effective_metric_` and its parameters."""
    metric = _METRICS[name]
    if metric == "minkowski":
        return {"metric": metric, "p": given.get("p", 2), "weights": given.get("w")}
    if name == "seuclidean":
        return {"metric": metric, "weights": 1 / np.asarray(given["V"], float)}
    if name == "mahalanobis":
        return {"metric": metric, "covariance": np.linalg.inv(given["VI"]) if "VI" in given else given["V"]}
    return {"metric": metric}


def _ragged(values: Array, starts: Array) -> Array:
    runs = map(slice, starts[:-1].tolist(), starts[1:].tolist())
    return np.fromiter(map(values.__getitem__, runs), object, len(starts) - 1)
