"""Rows with no-data marks: answers stay right, and the other rows are searched as quickly as before."""

import numpy as np
import pytest
from extremes import check_exact, distance_ranges
from oracle import DIM, clustered

import cbindex
from cbindex.indexes.ivf import ivf

NO_DATA = np.finfo(np.float32).min


def marked(count, share, mark=NO_DATA, seed=0):
    rows = clustered(count, seed=seed) - 2
    rows[np.random.default_rng(seed).random(rows.shape) < share] = mark
    return rows


@pytest.mark.parametrize("in_lists", [False, True], ids=["set apart", "in the lists, as format 1 has them"])
@pytest.mark.parametrize("metric", ["dot", "l2"])
def test_the_default_search_is_exact(metric, in_lists, monkeypatch):
    if in_lists:
        monkeypatch.setattr(ivf, "find_outliers", lambda coded: np.zeros(len(coded.errors), bool))
    rows, queries = marked(3000, 0.002), marked(20, 0.01, seed=1)
    with cbindex.create(None, DIM, metric) as collection:
        collection.add(rows)
        check_exact(collection, queries, *distance_ranges(queries, rows, metric))


@pytest.mark.parametrize("index", [None, "ivf"])
@pytest.mark.parametrize("mark", [NO_DATA, -9999])
@pytest.mark.parametrize("metric", ["dot", "l2"])
def test_the_asked_recall_holds(metric, mark, index):
    rows, queries = marked(6000, 0.002, mark), marked(200, 0, seed=1)
    most = np.sort(distance_ranges(queries, rows, metric)[1])[:, 9:10]
    with cbindex.create(None, DIM, metric) as collection:
        collection.add(rows)
        if index:
            collection.create_index(index)
        assert (collection.search(queries, 10, index=index, recall=0.95).distances <= most).mean() >= 0.95


@pytest.mark.parametrize("search", [{"index": "flat"}, {"index": "ivf", "exact": True}, {"index": "ivf", "probes": 4}])
@pytest.mark.parametrize("mark", [NO_DATA, -9999])
@pytest.mark.parametrize("metric", ["dot", "l2"])
def test_a_few_wild_rows_cost_no_more_than_themselves(metric, mark, search):
    clean, queries = clustered(4000), clustered(50, seed=1)
    wild = clean.copy()
    wild[::200, 5] = mark
    refined = []
    for rows in (clean, wild):
        with cbindex.create(None, DIM, metric, auto_index=False) as collection:
            collection.add(rows)
            collection.create_index(search["index"])
            refined.append(collection.search(queries, 10, **search).stats.refined / len(queries))
    assert refined[1] <= 1.3 * refined[0] + (20 if metric == "dot" else 0)


@pytest.mark.parametrize("search", [{"exact": True}, {"probes": 1}])
def test_outliers_are_found_filtered_and_deleted(search):
    rows = clustered(2000)
    rows[:4] *= 1e6
    with cbindex.create(None, DIM, auto_index=False) as collection:
        collection.add(rows, metadata=[{"n": n} for n in range(2000)])
        collection.create_index("ivf")
        collection.delete([1])
        hits = collection.search(rows[0], 2, index="ivf", where={"n": {"!=": 2}}, **search)
        assert hits.ids[0] == 0
        assert not {1, 2} & set(hits.ids)
        assert collection.range(rows[3], 1.0, index="ivf", **search).ids.tolist() == [3]
