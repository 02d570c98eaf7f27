import io
import json
from pathlib import Path
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import cbindex
from cbindex import cli

ROWS = np.random.default_rng(0).normal(size=(1200, 8)).astype(np.float32)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside the store s.cbi, and gives its JSON lines, or its complaint."""
    monkeypatch.chdir(tmp_path)
    with cbindex.create("s.cbi", 8) as sigs:
        sigs.add(ROWS, metadata=[{"group": row % 3} for row in range(len(ROWS))])

    def run(command, status=0):
        try:
            assert cli.main([*command.split(), "--json"]) == status
        except SystemExit as stop:
            assert stop.code == status
        shown = capsys.readouterr()
        return shown.err if status else list(map(json.loads, shown.out.splitlines()))

    return run


def test_count_scan_update_and_delete(run, monkeypatch):
    assert run("count s.cbi") == [{"rows": 1200}]
    assert run("scan s.cbi") == [
        {"id": row, "vector": vector, "metadata": {"group": row % 3}} for row, vector in enumerate(ROWS.tolist())
    ]
    assert run("update s.cbi 4 5 --set name=Ada --set group=null") == [{"rows": 2}]
    Path("changes").write_text('\ufeff{"id": 5, "metadata": {"age": 36}}\r\n\r\n', encoding="utf-8")
    assert run("update s.cbi --changes changes") == [{"rows": 1}]
    assert run('scan s.cbi --no-vectors --where {"name":"Ada"}') == [
        {"id": 4, "metadata": {"name": "Ada"}},
        {"id": 5, "metadata": {"name": "Ada", "age": 36}},
    ]
    assert run('delete s.cbi --where {"group":0}') == [{"rows": 400}]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"2\n3\n")))
    assert run("delete s.cbi 1 --ids-from -") == [{"rows": 2}]
    assert run('count s.cbi --where {"group":[0,1]}') == [{"rows": 398}]
    assert run("wait s.cbi") == [{"name": "vectors", "rows": 798, "segments": 1}]
    assert run("info s.cbi")[0]["fields"] == {"group": {"number": 796}, "name": {"text": 2}, "age": {"number": 1}}


def test_tables_for_people(run, capsys):
    for command, text in ("count", "1200\n"), ("scan", "1199  group=2\n"), ("info", "group (number: 1200)"):
        assert cli.main([command, "s.cbi"]) == 0
        assert text in capsys.readouterr().out


def test_what_is_refused_changes_nothing(run):
    Path("changes").write_text('{"id": 1, "metadata": {"a": 1}}\n{"id": 2}')
    for command, status, cause in [
        ("delete s.cbi", 2, "either ids or --where"),
        ("delete s.cbi 1 --where {}", 2, "either ids or --where"),
        ("delete s.cbi --where null", 2, "JSON object"),
        ("delete s.cbi 1 two", 1, "ids are integers"),
        ("update s.cbi 1", 2, "--set"),
        ("update s.cbi 1 5000 --set a=1", 1, "no row with the id 5000"),
        ("update s.cbi --changes changes", 1, "line 2 of changes"),
        ("count nowhere.cbi", 1, "no store"),
    ]:
        assert cause in run(command, status)
    assert run('count s.cbi --where {"a":null}') == [{"rows": 1200}]
    with cbindex.Store("s.cbi") as store:
        store.blobs["library"] = b"{}"
    assert "is a library" in run("delete s.cbi 1", 1)


def test_text_ids_and_sparse_rows(run):
    with cbindex.create("t.cbi", 50, sparse=True) as sigs:
        sigs.add(sparse.csr_array(([1.0, 2.0, 3.0], ([0, 1, 1], [4, 7, 9])), shape=(2, 50)), ["7", "007"])
    assert run("delete t.cbi 7") == [{"rows": 1}]
    assert run("scan t.cbi") == [{"id": "007", "vector": {"columns": [7, 9], "values": [2, 3]}, "metadata": {}}]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="pyarrow 18 brought the type")
def test_a_file_with_uuids(run):
    id = UUID(int=7)
    pq.write_table(pa.table({"id": pa.array([id.bytes], pa.uuid()), "vector": [[1.0]]}), "u.parquet")
    run("add u.cbi u.parquet")
    assert run("search u.cbi u.parquet") == [{"query": str(id), "hits": [{"id": str(id), "distance": 0}]}]


def test_search_among_excluding_and_a_filter_for_each_query(run, monkeypatch):
    monkeypatch.setattr("cbindex.cli.vectors._HITS_TOGETHER", 1000)  # two queries at a time
    np.save("q.npy", ROWS[:3])
    Path("allowed").write_text("\n".join(map(str, range(100))))
    Path("none").touch()
    found = run('search s.cbi q.npy -k 4 --among-from allowed --excluding 0 2 --where [{"group":1},null,{"group":2}]')
    for line, distances, groups in zip(found, cdist(ROWS[:3], ROWS[:100]), ([1], [0, 1, 2], [2]), strict=True):
        nearest = [row for row in distances.argsort().tolist() if row % 3 in groups and row not in (0, 2)][:4]
        assert [(hit["id"], hit["metadata"]) for hit in line["hits"]] == [(row, {"group": row % 3}) for row in nearest]
    assert [line["hits"] for line in run("search s.cbi q.npy --among-from none")] == [[], [], []]
    assert "2 filters, and q.npy has 3 queries" in run("search s.cbi q.npy --where [{},{}]", 1)


def test_a_file_of_many_chunks_is_indexed_once(run, monkeypatch):
    monkeypatch.setattr("cbindex.evaluation.vector_files.arrays._CHUNK_VALUES", 300 * 8)
    monkeypatch.setattr("cbindex.collection.write.policy._QUICK_VALUES", 0)  # so that closing merges nothing
    build = cbindex.collection.write.indexing.Indexer._build
    built = []

    def counted(indexer, name, *rest):
        built.append((name, len(indexer._points)))
        return build(indexer, name, *rest)

    monkeypatch.setattr("cbindex.collection.write.indexing.Indexer._build", counted)
    for count in 300, 1200:
        np.save("rows.npy", ROWS[:count])
        run(f"add {count}.cbi rows.npy")
        assert run(f"info {count}.cbi")[0]["segments"] == 1
        assert run(f"check {count}.cbi") == []
    assert built == [("auto:ivf", 300), ("auto:ivf", 1200)]
