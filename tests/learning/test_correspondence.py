import tracemalloc

import numpy as np
import pandas as pd
import prince
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from cbindex.errors import InputError
from cbindex.learning.correspondence import Correspondence, fit_correspondence

EXAMPLE = np.array([(8, 1, 1), (6, 3, 1), (1, 7, 2), (1, 1, 8)])


def test_worked_example():
    model = Correspondence(**fit_correspondence(EXAMPLE)._asdict())
    assert model.eigenvalues == pytest.approx([0.4352, 0.2856], abs=1e-4)
    assert model.transform(EXAMPLE)[0] == pytest.approx([-0.7008, -0.4189], abs=1e-4)
    assert model.cos2(EXAMPLE)[0] == pytest.approx([0.7368, 0.2632], abs=1e-4)
    assert model.contributions(EXAMPLE)[0] == pytest.approx([0.2821, 0.1536], abs=1e-4)
    assert model.transform([7, 2, 1])[0] == pytest.approx([-0.5919, -0.2034], abs=1e-4)


@pytest.mark.parametrize("shape", [(200, 30), (150, 1500)])
def test_agrees_with_prince(shape):
    random = np.random.default_rng(0)
    counts = random.poisson(random.gamma(0.5, size=(shape[0], 4)) @ random.gamma(0.5, size=(4, shape[1])) + 0.2)
    frame = pd.DataFrame(counts)
    peer = prince.CA(8, engine="scipy").fit(frame)
    model = fit_correspondence(sparse.csr_array(counts), 8)
    coordinates, expected = model.transform(counts), peer.row_coordinates(frame).to_numpy()
    assert model.eigenvalues == pytest.approx(peer.eigenvalues_)
    assert coordinates * np.sign((coordinates * expected).sum(axis=0)) == pytest.approx(expected, abs=1e-6)
    assert model.cos2(counts) == pytest.approx(peer.row_cosine_similarities(frame).to_numpy(), abs=1e-6)
    assert model.contributions(counts) == pytest.approx(peer.row_contributions_.to_numpy(), abs=1e-6)


@pytest.mark.parametrize("columns", [20, 2000])
def test_all_axes_give_the_chi_square_distance(columns):
    counts = np.random.default_rng(1).integers(1, 9, (12, columns))
    profiles = counts / counts.sum(axis=1, keepdims=True) / np.sqrt(counts.sum(axis=0) / counts.sum())
    coordinates = fit_correspondence(counts).transform(counts)
    assert coordinates.shape == (12, 11)
    assert pdist(coordinates) == pytest.approx(pdist(profiles))


def test_empty_rows_and_rare_columns_change_nothing():
    padded = np.pad(EXAMPLE, ((0, 1), (0, 2)))
    padded[0, 4] = 50
    model = fit_correspondence(padded, least_rows=2)
    expected = np.vstack([fit_correspondence(EXAMPLE).transform(EXAMPLE), [0, 0]])
    assert model.transform(padded) == pytest.approx(expected)
    assert model.cos2(padded).sum(axis=1) == pytest.approx([1, 1, 1, 1, 0])


@pytest.mark.parametrize("shape", [(1, 1), (5, 4), (5, 2000)])
def test_equal_rows_have_no_axis(shape):
    assert fit_correspondence(np.ones(shape)).transform(np.ones(shape)).shape == (shape[0], 0)


def test_a_wide_table_is_never_dense():
    counts = sparse.random_array((20_000, 5_000), density=0.002, format="csr", rng=0)
    fit_correspondence(counts[:50], 2)
    tracemalloc.start()
    model = fit_correspondence(counts, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.contributions(counts).sum(axis=0) == pytest.approx(1)
    assert peak < 100e6  # dense, it would take 800 MB


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_bad_count_is_named(value):
    with pytest.raises(InputError, match="row 2"):
        fit_correspondence([[1, 2], [0, 0], [3, value]])
