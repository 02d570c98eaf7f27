"""Pictures to visual words, and counts to a few coordinates, as steps of a `Pipeline`."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from cbindex.arrays import Array, Sparse
from cbindex.errors import InputError
from cbindex.learning.correspondence import fit_correspondence
from cbindex.learning.topics import fit_plsa
from cbindex.threads import in_parallel

if TYPE_CHECKING:  # `VisualWords` alone needs the photos extra, so it imports what it needs when it runs
    from cbindex.features.local import LocalFeatures


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    random_state: Any

    def _check_sizes(self) -> None:
        """Every parameter but the seed is a count."""
        for name, value in self.get_params().items():
            if name != "random_state":
                check_scalar(value, name, Integral, min_val=1)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))


class _Reduction(_Transformer):
    """Of (n, columns) non-negative counts, dense or sparse. `model_` holds the fitted arrays."""

    def _fitted(self, counts: Any) -> Any:
        raise NotImplementedError

    def _counts(self, X: Any, reset: bool) -> Any:
        return validate_data(self, X, accept_sparse="csr", ensure_non_negative=True, reset=reset)

    def fit(self, X: Any, y: Any = None) -> Self:
        self._check_sizes()
        counts = self._counts(X, reset=True)
        self.model_ = self._fitted(counts)
        self._n_features_out = self.model_.transform(counts[:1]).shape[1]
        return self

    def transform(self, X: Any) -> Array:
        """(n, components) float64."""
        check_is_fitted(self)
        return np.asarray(self.model_.transform(self._counts(X, reset=False)), np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


class CorrespondenceAnalysis(_Reduction):
    """Principal coordinates on the leading axes (Benzécri 1973): `n_components`, or as many as have any inertia.

    Columns that occur in fewer than `least_rows` rows are left out.
    """

    def __init__(self, n_components: int = 100, *, least_rows: int = 1, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.least_rows = least_rows
        self.random_state = random_state

    def _fitted(self, counts: Any) -> Any:
        return fit_correspondence(counts, self.n_components, least_rows=self.least_rows, seed=self._seed())


class PLSA(_Reduction):
    """Each row's mixture of `n_components` topics (Hofmann 1999)."""

    def __init__(self, n_components: int = 50, *, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def _fitted(self, counts: Any) -> Any:
        return fit_plsa(counts, self.n_components, seed=self._seed())


class VisualWords(_Transformer):
    """Counts of about `n_words` visual words (Sivic & Zisserman 2003), as a sparse (pictures, words) array.

    X is a list of pictures: paths, bytes, PIL images or arrays, or their `LocalFeatures`.
    """

    def __init__(self, n_words: int = 4096, *, random_state: Any = 0) -> None:
        self.n_words = n_words
        self.random_state = random_state

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        from cbindex.features.words import train_vocabulary

        self._check_sizes()
        descriptors = np.concatenate([each.descriptors for each in _features(X)])
        self.vocabulary_ = train_vocabulary(descriptors, self.n_words, seed=self._seed())
        self._n_features_out = self.vocabulary_.size
        return self

    def transform(self, X: Iterable[Any]) -> Sparse:
        check_is_fitted(self)
        return self.vocabulary_.counts([each.descriptors for each in _features(X)]).tocsr()

    def fit_transform(self, X: Iterable[Any], y: Any = None) -> Sparse:
        features = _features(X)  # once, since they cost more than the rest
        return self.fit(features).transform(features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _features(pictures: Iterable[Any]) -> list["LocalFeatures"]:
    from cbindex.features.local import LocalFeatures
    from cbindex.library.frames import Decoded, Settings
    from cbindex.media.images import read_image

    def of(picture: Any) -> LocalFeatures:
        if isinstance(picture, LocalFeatures):
            return picture
        return Decoded(read_image(picture, Settings.side).pixels, Settings()).features

    if isinstance(pictures, np.ndarray) and pictures.ndim == 3 and pictures.shape[2] in (3, 4):
        raise InputError("X is one colour picture, and not a list of pictures: pass [X]")
    is_list = np.iterable(pictures) and not isinstance(pictures, str | bytes)
    found = in_parallel(of, pictures) if is_list else []
    if not found:
        raise InputError("X must be a list of one or more pictures")
    return found
