import numpy as np
import pytest
from oracle import clustered
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from cbindex.learning.axes import Centring, CoordinateFrame, principal_axes


def test_principal_axes_agree_with_scikit_learn():
    rows = clustered(500).astype(float)
    variances, axes = principal_axes(rows - rows.mean(axis=0), 4)
    expected = PCA(4).fit(rows)
    assert variances == pytest.approx(expected.explained_variance_ * 499 / 500, rel=1e-4)
    assert np.abs(expected.components_ @ axes) == pytest.approx(np.eye(4), abs=1e-3)


def test_a_frame_keeps_distances_and_puts_the_variance_first():
    rows = clustered(300, dim=150).astype(float)
    frame = CoordinateFrame.fit(rows, np.random.default_rng(0))
    values = frame.project(rows)
    assert pdist(values) == pytest.approx(pdist(rows) * frame.centring.scale, rel=1e-4)
    assert values[:, : frame.width].var(axis=0).sum() > 0.98


def test_wild_rows_do_not_move_the_centring():
    rows = clustered(500).astype(float)
    plain, wild = (Centring.fit(each)[0] for each in (rows, np.concatenate([rows, -1e38 * rows[:100]])))
    assert wild.mean == pytest.approx(plain.mean)
    assert wild.scale == pytest.approx(plain.scale)
