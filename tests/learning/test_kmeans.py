import numpy as np
import pytest
from oracle import clustered
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from cbindex.learning.kmeans import Codebook, kmeans


def objective(rows, centres):
    return cdist(rows, centres, "sqeuclidean").min(axis=1).sum()


def test_reaches_the_objective_of_scikit_learn():
    rows = clustered(6000, 100, spread=1) + 1000
    reference = KMeans(100, init="random", n_init=1, max_iter=10, random_state=0).fit(rows).cluster_centers_
    assert objective(rows, kmeans(rows, 100)) < 1.03 * objective(rows, reference)


def test_is_the_same_at_any_thread_count():
    rows = clustered(9000)
    assert np.array_equal(kmeans(rows, 50, threads=1), kmeans(rows, 50, threads=3))


def test_equal_rows():
    np.testing.assert_allclose(kmeans(np.ones((40, 3)), 5), 1)


@pytest.mark.parametrize("words", [3, 300, 4000])
def test_a_codebook_finds_nearly_the_nearest_words(words):
    centres, rows = clustered(words, 128, spread=1), clustered(300, 128, seed=1, spread=1)
    truth, found = cdist(rows, centres), Codebook(centres).assign(rows, 4)
    assert found.shape == (300, min(words, 4))
    assert all(len(set(row)) == len(row) for row in found.tolist())
    assert (np.take_along_axis(truth, found, 1) / np.sort(truth, axis=1)[:, :4]).mean() < 1.01


def test_centres_that_start_on_copies_move_to_other_rows():
    rows = np.random.default_rng(0).normal(size=(2000, 16)).astype(np.float32)
    rows[:1000] = 50
    assert (kmeans(rows, 20).max(axis=1) > 40).sum() <= 2
