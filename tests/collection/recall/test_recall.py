"""The asked recall holds on queries from other images than the rows."""

import numpy as np
import pytest
from oracle import distances

import cbindex

DIM = 32


def patches(images, each, seed):
    """Rows in sibling groups, as the descriptors of one picture are."""
    random, mixing = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(14, DIM))
    latent = np.repeat(random.normal(size=(images, 14)), each, axis=0) + 0.45 * random.normal(size=(images * each, 14))
    return (latent @ mixing + 0.2 * random.normal(size=(len(latent), DIM))).astype(np.float32)


ROWS = patches(2000, 15, 1)[np.random.default_rng(0).permutation(30000)]
QUERIES = patches(600, 1, 2)
TRUTH = distances(QUERIES, ROWS)


def recall_of(hits, truth):
    k = hits.distances.shape[1]
    return (hits.distances <= np.partition(truth, k - 1, axis=1)[:, k - 1 : k] * (1 + 1e-9)).mean()


@pytest.fixture(scope="module")
def optimised():
    with cbindex.create(None, DIM) as collection:
        draws = np.random.default_rng(0).random(len(ROWS))
        collection.add(
            ROWS, metadata=[{"draw": d, "side": x} for d, x in zip(draws.tolist(), ROWS[:, 0].tolist(), strict=True)]
        )
        collection.optimize()
        yield collection


@pytest.mark.parametrize("index", [None, "ivf", "graph"])
@pytest.mark.parametrize("k", [1, 10, 100])
def test_holds_for_any_k(optimised, index, k):
    for recall in (0.8, 0.95):
        hits = optimised.search(QUERIES, k, recall=recall, index=index)
        assert recall_of(hits, TRUTH) >= recall - 0.01
        assert index is None or (not hits.exact and hits.stats.rows < 0.5 * TRUTH.size)


@pytest.mark.parametrize("index", [None, "ivf", "graph"])
@pytest.mark.parametrize("where", [{"draw": {"<": share}} for share in (0.001, 0.02, 0.5)] + [{"side": {">": 1}}])
def test_holds_under_filters_even_those_that_follow_the_data(optimised, index, where):
    hits, passing = optimised.search(QUERIES, recall=0.95, where=where, index=index), optimised.ids(where)
    assert np.isin(hits.ids, passing).all()
    assert recall_of(hits, TRUTH[:, passing]) >= 0.94


@pytest.mark.parametrize("index", [None, "graph"])
def test_holds_for_a_range_of_any_size(optimised, index):
    for share in (0.0003, 0.02):
        radius = np.quantile(TRUTH, share)
        hits, expected = optimised.range(QUERIES, radius, recall=0.95, index=index), (radius >= TRUTH).sum(axis=1)
        assert (np.diff(hits.offsets)[expected > 0] / expected[expected > 0]).mean() >= 0.94


def test_the_planner_takes_the_graph_for_one_query_and_a_scan_for_few_rows(optimised):
    planned, named = (optimised.search(QUERIES[0], recall=0.99, index=index) for index in (None, "graph"))
    assert planned.stats == named.stats
    few = optimised.search(QUERIES[0], recall=0.9, where={"draw": {"<": 0.004}})
    assert (few.exact, few.stats.nodes) == (True, 0)


def test_holds_after_many_small_adds_and_deletes():
    with cbindex.create(None, DIM) as collection:
        for part in np.array_split(ROWS, 23):
            collection.add(part)
        assert recall_of(collection.search(QUERIES, recall=0.95), TRUTH) >= 0.94
        for first in (1, 2, 3):
            collection.delete(range(first, len(ROWS), 4))
            assert recall_of(collection.search(QUERIES, recall=0.95), TRUTH[:, collection.ids()]) >= 0.94


def test_holds_when_a_fifth_of_the_rows_are_one():
    rows = ROWS[:15000].copy()
    rows[::5] = rows[0]
    with cbindex.create(None, DIM) as collection:
        collection.add(rows)
        collection.optimize()
        for index in ("ivf", "graph"):
            assert recall_of(collection.search(QUERIES, recall=0.95, index=index), distances(QUERIES, rows)) >= 0.94
            assert len(collection.range(rows[0], 0, recall=0.95, index=index).ids) == 3000


def test_calibrating_on_real_queries_covers_those_of_another_kind():
    strange = np.random.default_rng(0).normal(0, 4, (1000, DIM))
    with cbindex.create(None, DIM) as collection:
        collection.add(ROWS[:5000])
        collection.calibrate(strange[:500])
        collection.add(ROWS[5000:15000])
        hits = collection.search(strange[500:], recall=0.95, index="ivf")
        assert not hits.exact
        assert recall_of(hits, distances(strange[500:], ROWS[:15000])) >= 0.94


def test_a_metric_without_a_structure_is_exact():
    with cbindex.create(None, DIM, "l1") as collection:
        collection.add(ROWS[:3000])
        assert collection.search(QUERIES[:5], recall=0.5).exact


def test_a_mean_number_of_probes_finds_more_for_less(optimised):
    fixed, varied = (optimised.search(QUERIES, index="ivf", **{name: 12}) for name in ("probes", "mean_probes"))
    assert fixed.stats.nodes == 12 * len(QUERIES)
    assert optimised.search(ROWS[:600], index="ivf", mean_probes=12).stats.nodes / 600 == pytest.approx(12, rel=0.25)
    as_many = optimised.search(QUERIES, index="ivf", probes=round(varied.stats.nodes / len(QUERIES)))
    assert recall_of(varied, TRUTH) > recall_of(as_many, TRUTH)


@pytest.mark.parametrize("setting", [{"probes": 3}, {"mean_probes": 3}, {"imprecision": 0.1}])
def test_a_recall_excludes_any_other_effort(optimised, setting):
    with pytest.raises(cbindex.InputError, match=f"either recall= or {next(iter(setting))}="):
        optimised.search(QUERIES, recall=0.9, index="ivf", **setting)


def test_imprecision_trades_lists_for_misses(optimised):
    exact, loose = (optimised.search(QUERIES, index="ivf", imprecision=share) for share in (0, 0.2))
    assert (exact.exact, loose.exact, recall_of(exact, TRUTH)) == (True, False, 1)
    assert loose.stats.nodes < exact.stats.nodes
    assert recall_of(loose, TRUTH) >= 0.8


@pytest.mark.parametrize("index", ["lsh", "medrank", "pvs"])
def test_holds_for_proposers_where_rows_have_many_siblings(index):
    rows = patches(200, 40, 3)
    with cbindex.create(None, DIM, auto_index=False) as collection:
        collection.add(rows)
        collection.create_index(index)
        for k, recall in (1, 0.8), (10, 0.8), (10, 0.9):
            hits = collection.search(QUERIES, k, recall=recall, index=index)
            assert not hits.exact
            assert recall_of(hits, distances(QUERIES, rows)) >= recall - 0.01
