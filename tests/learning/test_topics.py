import numpy as np
import pytest
from sklearn.decomposition import LatentDirichletAllocation

from cbindex.learning.topics import fit_lda, fit_lsa, fit_plsa

random = np.random.default_rng(0)
MIXTURES = random.dirichlet([0.2] * 3, 90)
COUNTS = np.pad(random.poisson(40 * MIXTURES.repeat(8, axis=1)), ((0, 0), (0, 1)))  # the last word never occurs


def test_lsa_is_the_svd_of_unit_tf_idf_rows():
    weighted = COUNTS[:, :-1] * np.log(91 / (COUNTS[:, :-1] > 0).sum(axis=0))
    left, values, _ = np.linalg.svd(weighted / np.linalg.norm(weighted, axis=1, keepdims=True))
    assert np.abs(fit_lsa(COUNTS, 3).transform(COUNTS)) == pytest.approx(np.abs(left[:, :3] * values[:3]), abs=1e-4)


def test_plsa_recovers_planted_mixtures():
    found = fit_plsa(COUNTS, 3).transform(COUNTS)
    assert found[:, (MIXTURES.T @ found).argmax(axis=1)] == pytest.approx(MIXTURES, abs=0.1)


def test_lda_applies_as_scikit_learn_does():
    peer = LatentDirichletAllocation(3, max_iter=5, random_state=0).fit(COUNTS)
    assert fit_lda(COUNTS, 3, steps=5).transform(COUNTS) == pytest.approx(peer.transform(COUNTS), abs=1e-3)


@pytest.mark.parametrize("fit", [fit_lsa, fit_plsa, fit_lda])
def test_a_stored_model_gives_a_row_the_same_result_alone(fit, tmp_path):
    model = fit(COUNTS[:20], 3)
    np.savez(tmp_path / "model.npz", **model._asdict())
    restored = type(model)(**np.load(tmp_path / "model.npz", allow_pickle=False))
    assert restored.transform(COUNTS[5])[0] == pytest.approx(model.transform(COUNTS)[5])
    assert np.isfinite(restored.transform([np.zeros(25), np.eye(25)[-1]])).all()
