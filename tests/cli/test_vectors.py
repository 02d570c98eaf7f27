import json
from functools import partialmethod

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import cbindex
from cbindex import cli
from cbindex.evaluation.vector_files import VectorFile

ROWS = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with rows.npy and queries.npy, and gives its JSON lines, or its complaint."""
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", ROWS)
    np.save("queries.npy", ROWS[:3] + 0.1)

    def run(command, *more, status=0):
        assert cli.main([*command.split(), *more, "--json"]) == status
        shown = capsys.readouterr()
        return shown.err if status else list(map(json.loads, shown.out.splitlines()))

    return run


def ids(lines):
    return [[hit["id"] for hit in line["hits"]] for line in lines]


def test_add_search_index_and_info(run):
    distances = cdist(ROWS[:3] + 0.1, ROWS)
    nearest = distances.argsort(axis=1)
    assert run("add s.cbi rows.npy") == [{"path": "rows.npy", "status": "added", "reason": None, "rows": 300}]
    found = run("search s.cbi queries.npy")
    assert ids(found) == nearest[:, :10].tolist()
    assert (found[2]["query"], found[2]["hits"][0]) == (2, {"id": 2, "distance": pytest.approx(distances[2, 2])})
    assert list(map(len, ids(run("search s.cbi queries.npy --radius 3")))) == (distances <= 3).sum(axis=1).tolist()
    assert ids(run("search s.cbi queries.npy --radius 3 -k 2")) == nearest[:, :2].tolist()

    assert run("index s.cbi create ivf lists=4 --name four")[0]["parameters"]["lists"] == 4
    assert ids(run("search s.cbi queries.npy --index four --set probes=4 -k 3")) == nearest[:, :3].tolist()
    (facts,) = run("info s.cbi")
    assert (facts["rows"], facts["dim"], list(facts["indexes"])) == (300, 8, ["four"])
    assert run("index s.cbi drop four") == run("index s.cbi") == []
    assert "no parameter 'list'" in run("index s.cbi create ivf list=4", status=1)
    assert {"lists", "probes"} <= {line["name"] for line in run("structures ivf")}


def test_ids_metadata_and_upsert_from_csv(run, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("id,year,v0,v1\nold,1999,0,0\nnew,2024,3,4\n")
    (tmp_path / "q.csv").write_text("id,v0,v1\norigin,0,0\n")
    run("add s.cbi a.csv")
    hit = {"id": "new", "distance": 5, "metadata": {"year": 2024}}
    assert run("search s.cbi q.csv --where", '{"year": {">=": 2020}}') == [{"query": "origin", "hits": [hit]}]
    assert "exists" in run("add s.cbi a.csv", status=1)
    assert "cannot be changed to cosine" in run("add s.cbi q.csv --metric cosine", status=1)
    run("add s.cbi a.csv q.csv --upsert")
    assert cli.main(["search", "s.cbi", "q.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["origin", "new", "5", "year=2024"]


def test_a_fault_in_a_late_chunk_leaves_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr(VectorFile, "chunks", partialmethod(VectorFile.chunks, values=800))
    np.save("bad.npy", np.vstack([ROWS, [np.nan] * 8]))
    assert "bad.npy, counting from row 300: row 0 holds NaN" in run("add s.cbi rows.npy bad.npy", status=1)
    assert not (tmp_path / "s.cbi").exists()
    run("add s.cbi rows.npy")
    run("add s.cbi bad.npy", status=1)
    with cbindex.open("s.cbi") as collection:
        assert np.array_equal(collection.get(collection.ids()), ROWS)


def test_sparse_rows_and_bits(run):
    sparse.save_npz("counts.npz", sparse.csr_array(np.eye(3)))
    np.save("bits.npy", np.packbits(np.eye(16, dtype=bool)[:3], axis=1))
    for file, metric in ("counts.npz", "cosine"), ("bits.npy", "hamming"):
        run(f"add {metric} {file} --metric {metric}")
        assert ids(run(f"search {metric} {file} -k 1")) == [[0], [1], [2]]
