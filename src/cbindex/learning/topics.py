"""Latent semantic analysis and topic models of a count table.

A fitted model is a named tuple of arrays: store `_asdict()` and rebuild it with `Model(**arrays)`. Its `transform`
takes (n, words) counts, dense or sparse, and gives (n, topics) float32; a row's result never depends on the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.kernels.jit import kernel
from cbindex.learning.counts import count_table, kernel_arrays, reciprocal, training_table, with_values
from cbindex.threads import in_parallel, slices

Expect: TypeAlias = Callable[[Array], Array]  # from rows' topic weights to the counts that each topic explains

_FOLD_IN_STEPS = 50  # of EM for a new row: more settle its weights further, at a pass over its counts each
_PLATEAU_STEPS = 20  # EM gains little at first, until the topics part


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
        return _folded_in(counts, self.words, lambda mixtures, expect: _normalised(expect(mixtures), axis=1))


class Lda(NamedTuple):
    """Latent Dirichlet allocation (Blei, Ng & Jordan 2003). A row becomes its expected mixture of topics."""

    words: Array  # (words, topics): exp E[log P(word | topic)]

    def transform(self, counts: Any) -> Array:
        from scipy.special import digamma

        prior = 1 / self.words.shape[1]
        return _folded_in(counts, self.words, lambda posterior, expect: prior + expect(np.exp(digamma(posterior))))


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
    table = training_table(counts, topics)
    random = np.random.default_rng(seed)
    mixtures = _normalised(random.random((table.shape[0], topics)), axis=1)
    words = _normalised(random.random((table.shape[1], topics)), axis=0)
    arrays = kernel_arrays(table)
    likelihoods = []
    for step in range(most_steps):
        by_row = np.zeros_like(mixtures)
        by_word = np.zeros_like(words)
        likelihoods.append(_share_out(*arrays, mixtures, words, by_row, by_word))
        mixtures = _normalised(mixtures * by_row, axis=1)
        words = _normalised(words * by_word, axis=0)
        if step > _PLATEAU_STEPS and likelihoods[-1] - likelihoods[-2] < tolerance * (likelihoods[-1] - likelihoods[1]):
            break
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


def _folded_in(counts: Any, words: Array, update: Callable[[Array, Expect], Array]) -> Array:
    """Fit each row's topics to its counts, with the words' fixed. `update` is one step, from an all-ones start."""
    table = count_table(counts, len(words))
    words = np.require(words, np.float64, ["C", "W"])

    def fold_in(rows: slice) -> Array:
        arrays = kernel_arrays(table[rows])
        state = np.ones((rows.stop - rows.start, words.shape[1]))

        def expect(weights: Array) -> Array:
            by_row = np.zeros_like(weights)
            _share_out(*arrays, weights, words, by_row, np.empty((0, 0)))
            return weights * by_row

        for _ in range(_FOLD_IN_STEPS):
            state = update(state, expect)
        return _normalised(state, axis=1)

    parts = in_parallel(fold_in, slices(table.shape[0], 256))
    return np.concatenate([np.empty((0, words.shape[1])), *parts], dtype=np.float32)


@kernel(reassociate=True)
def _share_out(
    starts: Array, columns: Array, values: Array, mixtures: Array, words: Array, by_row: Array, by_word: Array
) -> float:
    """The E step. Afterwards mixtures * by_row and words * by_word are the counts that each topic explains.

    Returns the log likelihood, unless `by_word` is empty. A word that no topic has is passed over.
    """
    likelihood = 0.0
    topics = words.shape[1]
    for row in range(len(mixtures)):
        for entry in range(starts[row], starts[row + 1]):
            word = columns[entry]
            chance = 0.0
            for topic in range(topics):
                chance += mixtures[row, topic] * words[word, topic]
            if chance > 0:
                surprise = values[entry] / chance
                for topic in range(topics):
                    by_row[row, topic] += surprise * words[word, topic]
                if len(by_word):
                    likelihood += values[entry] * np.log(chance)
                    for topic in range(topics):
                        by_word[word, topic] += surprise * mixtures[row, topic]
    return likelihood


def _normalised(weights: Array, axis: int) -> Array:
    """Shares along `axis`. The floor keeps EM off subnormal numbers, which are slow, and makes no weight uniform."""
    weights = np.maximum(weights, 1e-30)
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))
