"""Updating, counting and scanning rows, and narrowing a search by ids."""

import numpy as np
import pytest
from oracle import DIM, check_knn, clustered, distances

import cbindex

ROWS = clustered(3000)
QUERIES = clustered(3, seed=1)
RECORDS = [{"owner": n % 10, "tags": [f"t{n % 7}", f"t{n % 3}"], "note": f"row {n}"} for n in range(3000)]


@pytest.fixture
def collection(tmp_path):
    with cbindex.create(tmp_path / "s.cbi", DIM) as collection:
        collection.add(ROWS[:2900], metadata=RECORDS[:2900])
        collection.add(ROWS[2900:], metadata=RECORDS[2900:])
        yield collection


def test_update_changes_only_the_named_fields_and_no_index(collection):
    segments = collection._manifest.segments
    collection.update([5, 2950], [{"owner": 77, "note": None}, {"new": [1]}])
    collection.update([5, 6], {"seen": True})
    assert collection._manifest.segments == segments
    for settle in (lambda: None), collection.optimize:
        settle()
        assert collection.metadata(5) == {"owner": 77, "tags": ["t5", "t2"], "seen": True}
        assert collection.metadata(2950) == RECORDS[2950] | {"new": [1]}
        assert collection.ids({"$or": [{"owner": 77}, {"new": 1}]}).tolist() == [5, 2950]
        assert collection.count({"owner": 5}) == 299
        assert collection.search(ROWS[0], where={"seen": True}).ids.tolist() in ([5, 6], [6, 5])
        assert collection.ids().tolist() == list(range(3000))


def test_many_updates_are_folded_in_without_touching_the_rows(collection):
    before = collection._manifest.segments[0]
    for turn in 1, 2:
        collection.update(range(2900), {"turn": turn})
    collection.wait()
    after = collection._manifest.segments[0]
    assert (after.bundle, after.built, after.amendments) == (before.bundle, before.built, None)
    assert collection.count({"turn": 2}) == 2900


@pytest.mark.parametrize(
    ("ids", "metadata", "message"),
    [([1, 9999], {"a": 1}, "9999"), ([1, 1], {"a": 1}, "repeats"), ([1, 2], [{}], "one dict"), ([1], None, "fields")],
)
def test_a_bad_update_changes_nothing(collection, ids, metadata, message):
    with pytest.raises(cbindex.InputError, match=message):
        collection.update(ids, metadata)
    assert collection.metadata(1) == RECORDS[1]


def test_delete_by_filter(collection):
    assert collection.delete(where={"owner": 7}) == 300
    assert collection.delete(where={"owner": 7}) == 0
    assert collection.count() == len(collection) == 2700
    for arguments in {}, {"ids": [1], "where": {"owner": 1}}:
        with pytest.raises(cbindex.InputError, match="either"):
            collection.delete(**arguments)


def test_a_scan_shows_one_commit_whatever_is_written_meanwhile(collection):
    pages = collection.scan({"tags": "t2"}, batch=400)
    seen = [next(pages)]
    collection.delete(range(1000, 2000))
    collection.update(range(2000, 3000), {"note": None})
    collection.optimize()
    seen.append(next(pages))
    collection._environment._grow(1 << 20)
    seen += pages
    expected = [n for n, record in enumerate(RECORDS) if "t2" in record["tags"]]
    assert [len(page.ids) for page in seen[:-1]] == [400] * 3
    assert np.concatenate([page.ids for page in seen]).tolist() == expected
    assert np.array_equal(np.concatenate([page.vectors for page in seen]), ROWS[expected])
    assert [record for page in seen for record in page.metadata] == [RECORDS[n] for n in expected]


def test_an_unfinished_scan_does_not_keep_a_store_from_closing(collection):
    pages = collection.scan(batch=10)
    next(pages)
    collection.close()
    with pytest.raises(cbindex.StoreError, match="closed"):
        next(pages)


@pytest.mark.parametrize("count", [0, 5, 2000])
def test_among_and_excluding(collection, count):
    chosen = np.sort(np.random.default_rng(0).choice(3000, count, replace=False))
    others = np.setdiff1d(np.arange(3000), chosen)
    truth = distances(QUERIES, ROWS)
    check_knn(collection.search(QUERIES, among=[*chosen, *chosen, -1]), truth[:, chosen], chosen, 10)
    check_knn(collection.search(QUERIES, excluding=set(chosen.tolist())), truth[:, others], others, 10)
    both = chosen[chosen % 10 != 3]
    check_knn(collection.search(QUERIES, among=chosen, where={"owner": {"!=": 3}}), truth[:, both], both, 10)
    assert sorted(collection.range(QUERIES[0], np.inf, among=chosen).ids) == chosen.tolist()


def test_a_filter_for_each_query(collection):
    filters = [{"owner": 1}, None, {"tags": "t4"}]
    hits = collection.search(QUERIES, 4, where=filters, metadata=True)
    assert hits.ids.shape == (3, 4)
    for query, where, own in zip(QUERIES, filters, hits, strict=True):
        assert own.ids.tolist() == collection.search(query, 4, where=where).ids.tolist()
        assert own.metadata == [RECORDS[n] for n in own.ids]
    uneven = collection.search(QUERIES, 4, where=[{"note": "row 9"}, {"owner": 99}, None])
    assert [len(own) for own in uneven] == [1, 0, 4]
    with pytest.raises(cbindex.InputError, match="2 filters for 3 queries"):
        collection.search(QUERIES, where=filters[:2])


def test_metadata_of_hits_of_any_shape(collection):
    hits = collection.search(QUERIES, 2, metadata=True)
    assert hits.metadata == collection.metadata(hits.ids) == [[RECORDS[n] for n in ids] for ids in hits.ids]
    assert collection.search(QUERIES[0], 2, metadata=True).metadata == hits.metadata[0]
    within = collection.range(QUERIES, hits.distances.max(), metadata=True)
    assert within[1].metadata == [RECORDS[n] for n in within[1].ids]
    assert collection.search(QUERIES).metadata is None


def test_reading_one_rows_metadata_decodes_no_column(tmp_path):
    records = [{"text": f'{n} "é\\\n' * 40} for n in range(5000)]
    with cbindex.create(tmp_path / "s.cbi", 1, auto_index=False) as collection:
        collection.add(np.zeros((5000, 1)), metadata=records)
        assert collection.metadata(1234) == records[1234]
        with collection.reading() as view:
            assert len(view.segments[0].table.columns(np.arange(1))["text"].keys._pages) == 1
        assert collection.metadata(range(5000)) == records


def test_info_lists_the_fields(collection):
    collection.update([0, 1], [{"owner": "me", "place": {}}, {"note": None, "ok": True}])
    collection.delete(2)
    assert collection.info()["fields"] == {
        "owner": {"number": 2998, "text": 1},
        "tags": {"list": 2999},
        "note": {"text": 2998},
        "place": {"dict": 1},
        "ok": {"boolean": 1},
    }


def test_a_paused_store_leaves_its_work_for_later():
    rows = np.random.default_rng(0).normal(size=(300, 4))
    with cbindex.Store() as store:
        with store.paused():
            for name in "ab":
                collection = store.create(name, 4)
                collection.add(rows)
                collection.add(rows)
            assert [store[name].info()["segments"] for name in "ab"] == [2, 2]
        store.wait()
        assert [store[name].info()["segments"] for name in "ab"] == [1, 1]


def test_loading_is_searchable_meanwhile_and_atomic():
    rows = np.random.default_rng(0).normal(size=(900, 4))
    with cbindex.create(dim=4) as collection:
        collection.create_index("flat")
        with collection.loading():
            collection.add(rows[:300])
            collection.add(rows[300:600])
            assert collection.search(rows[400], 1, index="flat").ids.tolist() == [400]
        assert collection.info()["segments"] == 1 and collection.info()["bytes"]["flat"] > 0
        with pytest.raises(cbindex.InputError), collection.loading():
            collection.add(rows[600:])
            collection.add([1.0])
        assert len(collection) == 600


def test_small_writes_may_together_have_more_fields_than_one_may():
    records = [{f"{row}/{field}": row for field in range(600)} for row in range(4)]
    with cbindex.create(None, DIM) as collection:
        collection.add(ROWS[0], metadata=records[0])
        collection.add(ROWS[1], metadata=records[1])
        assert collection.ids({"1/5": 1}).tolist() == [1]
        collection.add(ROWS[2:4])
        collection.update(2, records[2])
        collection.update(3, records[3])
        assert collection.ids({"3/5": 3}).tolist() == [3]
        collection.optimize()
        assert collection.metadata(range(4)) == records


def test_metadata_that_could_not_be_read_back_is_refused():
    value = 1
    with cbindex.create(None, DIM) as collection:
        for depth in range(1, 1000):
            value = [value] if depth % 2 else {"a": value}
            if depth == 100:
                collection.add(ROWS[0], metadata={"deep": value, "wide": [[]] * 200})
                assert collection.metadata(0)["deep"] == value
            elif depth == 101 or depth > 850:
                with pytest.raises(cbindex.InputError, match="'deep' of row 0 cannot be stored"):
                    collection.add(ROWS[1], metadata={"deep": value})
        assert len(collection) == 1
