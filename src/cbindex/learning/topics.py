"""Latent semantic analysis and topic models of a count table.

A fitted model is a named tuple of arrays: store `_asdict()` and rebuild it with `Model(**arrays)`. Its `transform`
takes (n, words) counts, dense or sparse, and gives (n, topics) float32; a row's result never depends on the others.
"""

from typing import Any, NamedTuple

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.learning.counts import count_table, reciprocal, training_table, with_values
from cbindex.threads import slices

_FOLD_IN_STEPS = 50


class Lsa(NamedTuple):
    """Latent semantic analysis (Deerwester et al. 1990). Compare its coordinates by cosine."""

    idf: Array  # (words,)
    axes: Array  # (words, topics)

    def transform(self, counts: Any) -> Array:
        return np.asarray(_unit_tf_idf(count_table(counts, len(self.idf)), self.idf) @ self.axes, dtype=np.float32)


class Plsa(NamedTuple):
    """Probabilistic latent semantic analysis (Hofmann 1999). A row becomes P(topic | row)."""

    words: Array  # (words, topics): P(word | topic)

    def transform(self, counts: Any) -> Array:
        table = count_table(counts, len(self.words))
        mixtures = np.ones((table.shape[0], self.words.shape[1]))
        for _ in range(_FOLD_IN_STEPS):
            mixtures = _normalised(mixtures * (_surprise(table, mixtures, self.words) @ self.words), axis=1)
        return mixtures.astype(np.float32)


class Lda(NamedTuple):
    """Latent Dirichlet allocation (Blei, Ng & Jordan 2003). A row becomes its expected mixture of topics."""

    words: Array  # (words, topics): exp E[log P(word | topic)]

    def transform(self, counts: Any) -> Array:
        from scipy.special import digamma

        table, topics = count_table(counts, len(self.words)), self.words.shape[1]
        posterior = np.ones((table.shape[0], topics))
        for _ in range(_FOLD_IN_STEPS):
            weights = np.exp(digamma(posterior))
            posterior = 1 / topics + weights * (_surprise(table, weights, self.words) @ self.words)
        return _normalised(posterior, axis=1).astype(np.float32)


def fit_lsa(counts: Any, topics: int = 100, *, seed: int = 0) -> Lsa:
    """The truncated SVD of the rows' unit tf-idf vectors."""
    from sklearn.utils.extmath import randomized_svd

    table = training_table(counts, topics)
    holders = table.count_nonzero(axis=0)
    idf = np.log((table.shape[0] + 1) / np.maximum(holders, 1)) * (holders > 0)
    axes = randomized_svd(_unit_tf_idf(table, idf), min(topics, *table.shape), random_state=seed)[2]
    return Lsa(idf, np.ascontiguousarray(axes.T))


def fit_plsa(counts: Any, topics: int = 50, *, most_steps: int = 100, tolerance: float = 1e-4, seed: int = 0) -> Plsa:
    """EM from a random start, until a step gains less than `tolerance` of all the likelihood gained so far."""
    table, random = training_table(counts, topics), np.random.default_rng(seed)
    mixtures = _normalised(random.random((table.shape[0], topics)), axis=1)
    words = _normalised(random.random((table.shape[1], topics)), axis=0)
    losses = []
    for _ in range(most_steps):
        surprise = _surprise(table, mixtures, words)
        losses.append(table.data @ np.log(np.maximum(surprise.data, 1e-300)))  # -log likelihood, up to a constant
        if len(losses) > 20 and losses[-2] - losses[-1] < tolerance * (losses[1] - losses[-1]):
            break
        mixtures, words = mixtures * (surprise @ words), words * (surprise.T @ mixtures)
        mixtures, words = _normalised(mixtures, axis=1), _normalised(words, axis=0)
    return Plsa(words)


def fit_lda(counts: Any, topics: int = 50, *, steps: int = 20, seed: int = 0) -> Lda:
    """Variational EM by scikit-learn, with both priors 1 / topics."""
    from sklearn.decomposition import LatentDirichletAllocation

    table = training_table(counts, topics)
    fitted = LatentDirichletAllocation(topics, max_iter=steps, random_state=seed).fit(table)
    return Lda(np.ascontiguousarray(fitted.exp_dirichlet_component_.T))


def _unit_tf_idf(table: Sparse, idf: Array) -> Sparse:
    weights = table.data * idf[table.indices]
    lengths = np.sqrt(with_values(table, weights**2).sum(axis=1))
    return with_values(table, weights * np.repeat(reciprocal(lengths), np.diff(table.indptr)))


def _surprise(table: Sparse, mixtures: Array, words: Array) -> Sparse:
    """Each count over the probability that the model gives it; 0 for a word that no topic has."""
    rows = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
    chances = np.empty(table.nnz)
    for run in slices(table.nnz, 1024):
        chances[run] = np.einsum("ij,ij->i", mixtures[rows[run]], words[table.indices[run]])
    return with_values(table, table.data * reciprocal(chances))


def _normalised(weights: Array, axis: int) -> Array:
    """Shares along `axis`. The floor keeps EM off subnormal numbers, which are slow, and makes no weight uniform."""
    weights = np.maximum(weights, 1e-30)
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))
