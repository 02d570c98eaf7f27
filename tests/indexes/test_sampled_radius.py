"""k-NN by a sampled radius gives what an ordinary search gives."""

import numpy as np
import pytest
from oracle import DIM, check_knn, clustered, distances
from scipy import sparse

import cbindex
from cbindex.collection.search.sampled_radius import estimated_radii


@pytest.mark.parametrize(("metric", "index"), [("l2", "pyramid"), ("l2", None), ("dot", None), ("l2", "lsh")])
def test_matches_brute_force(metric, index):
    rows, queries, ids = clustered(3000), clustered(30, seed=1), np.arange(3000)
    queries[0] = rows[7]
    truth = distances(queries, rows, metric)
    with cbindex.create(None, DIM, metric) as collection:
        collection.add(rows, metadata=[{"n": n % 10} for n in range(3000)])
        if index:
            collection.create_index(index)
        hits = collection.search(queries, 10, index=index, sampled_radius=True)
        assert hits.exact == (index != "lsh")
        assert check_knn(hits, truth, ids, 10) >= 0.8
        kept = ids % 10 == 3
        for k in (1, 400):
            hits = collection.search(queries, k, index=index, where={"n": 3}, sampled_radius=0.1)
            assert check_knn(hits, truth[:, kept], ids[kept], k) >= 0.8
        assert collection.search(queries[1], 4, index=index, sampled_radius=1).ids.shape == (4,)


def test_takes_sparse_rows_text_ids_and_an_empty_store():
    rows = sparse.csr_array(clustered(400))
    with cbindex.create(None, DIM, sparse=True) as collection:
        assert collection.search(rows[:2], 3, sampled_radius=True).ids.shape == (2, 0)
        collection.add(rows, ids=[f"row {n}" for n in range(400)])
        plain, sampled = collection.search(rows[:9], 3), collection.search(rows[:9], 3, sampled_radius=0.2)
        assert sampled.ids.tolist() == plain.ids.tolist()
        for share in (0, 1.5, "some"):
            with pytest.raises(cbindex.InputError, match="sampled_radius"):
                collection.search(rows[:2], 3, sampled_radius=share)


def test_the_first_radius_holds_a_few_times_k():
    random = np.random.default_rng(0)
    rows, queries = random.random((40_000, 3)), random.uniform(0.3, 0.7, (50, 3))
    truth = distances(queries, rows)
    first, _, sure = estimated_radii(np.sort(truth[:, ::100], axis=1)[:, :32], 10, 0.01)
    assert 10 < np.median((truth <= first[:, None]).sum(axis=1)) < 40
    assert np.median((truth <= sure[:, None]).sum(axis=1)) > 700
