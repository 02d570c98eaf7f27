import json
import multiprocessing
import os
import threading

import numpy as np
import pytest
from oracle import DIM, clustered

import cbindex
from cbindex.cli import main
from cbindex.indexes.ivf import ivf
from cbindex.storage.environment import Environment

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
ROWS = clustered(1500)


@pytest.fixture
def path(tmp_path):
    with cbindex.Store(tmp_path / "s.cbi") as store:
        store.create("vectors", DIM).add(ROWS)
        store.blobs["note"] = b"a needle in the store"
    return tmp_path / "s.cbi"


def flip(path, needle):
    data = bytearray((path / "data.mdb").read_bytes())
    place = -1
    while (place := data.find(needle, place + 1)) >= 0:  # freed pages may hold older copies
        data[place + len(needle) - 1] ^= 1
    (path / "data.mdb").write_bytes(data)


def checked(capsys, *arguments):
    status = main(["check", "--json", *map(str, arguments)])
    return status, [
        (each["part"], each["repairable"]) for each in map(json.loads, capsys.readouterr().out.splitlines())
    ]


def test_check_names_damaged_rows_and_blobs(path, capsys):
    assert checked(capsys, path) == (0, [])
    flip(path, ROWS[700].tobytes())
    flip(path, b"a needle")
    assert checked(capsys, path, "--repair") == (1, [("blob note", False), ("rows of segment 0", False)])


def test_check_names_a_damaged_manifest(path, capsys):
    flip(path, b'"next_id":15')
    assert checked(capsys, path) == (1, [("manifest", False)])


def test_a_damaged_index_is_rebuilt_from_the_rows(path, capsys):
    with cbindex.open(path) as collection, collection.reading() as view:
        codes = view.contents.bundles.source(
            view.manifest.segments[0].built["auto:ivf"].arrays, "lists.codes.blocks"
        ).tobytes()
    flip(path, codes[:200])
    assert checked(capsys, path) == (1, [("index ivf of segment 0", True)])
    assert checked(capsys, path, "--repair") == (0, [])
    with cbindex.open(path) as collection:
        assert collection.search(ROWS[5], 1).ids.tolist() == [5]


def test_check_finds_an_index_that_lost_a_row(tmp_path, capsys, monkeypatch):
    def faulty(*arguments, build=ivf.cluster):
        clusters = build(*arguments)
        clusters.lists.rows[clusters.lists.rows == 77] = 78
        return clusters

    monkeypatch.setattr(ivf, "cluster", faulty)
    with cbindex.create(tmp_path / "s.cbi", DIM) as collection:
        collection.add(ROWS)
    assert checked(capsys, tmp_path / "s.cbi") == (1, [("index ivf of segment 0", True)])


def test_compact_returns_space_and_keeps_handles_working(path):
    with cbindex.Store(path) as store:
        collection = store["vectors"]
        collection.delete(collection.add(clustered(20000, seed=1)))
        collection.delete([0])
        collection.search(ROWS[5])
        before = (path / "data.mdb").stat().st_size
        store.compact()
        assert (path / "data.mdb").stat().st_size < before / 5
        assert collection.search(ROWS[5], 1).ids.tolist() == [5]
        assert collection.add(ROWS[:1]).tolist() == [21500]
    with cbindex.Store(path) as store:
        assert (store.check(), len(store["vectors"]), store.blobs["note"][:1]) == ([], 1500, b"a")


def test_the_next_write_clears_the_copy_of_a_killed_compaction(path, monkeypatch):
    monkeypatch.setattr(Environment, "replace_file", lambda *_: os._exit(9))
    (child := multiprocessing.get_context("fork").Process(target=lambda: cbindex.Store(path).compact())).start()
    child.join()
    assert len(list(path.rglob("data.mdb"))) == 2
    with cbindex.open(path) as collection:
        assert collection.delete([0]) == 1
    assert len(list(path.rglob("data.mdb"))) == 1


def test_compact_refuses_while_another_process_has_the_store(path):
    fork = multiprocessing.get_context("fork")
    opened, done = fork.Event(), fork.Event()

    def hold():
        with cbindex.open(path):
            opened.set()
            done.wait(60)

    child = fork.Process(target=hold)
    child.start()
    opened.wait(60)
    with cbindex.Store(path) as store:
        with pytest.raises(cbindex.StoreError, match="another process"):
            store.compact()
        done.set()
        child.join()
        store.compact()


def test_a_backup_is_one_commit_while_a_writer_runs(path, tmp_path):
    with cbindex.Store(path) as store:
        stop = threading.Event()

        def write():
            while not stop.is_set():
                with store.transaction():
                    store["vectors"].add(ROWS[:3])
                    store.blobs["rows"] = b"%d" % len(store["vectors"])

        writer = threading.Thread(target=write)
        writer.start()
        for number in range(8):
            store.backup(tmp_path / f"{number}.cbi")
        stop.set()
        writer.join()
        with pytest.raises(cbindex.StoreError, match="exists"):
            store.backup(tmp_path / "0.cbi")
    for number in range(8):
        with cbindex.Store(tmp_path / f"{number}.cbi") as copy:
            assert len(copy["vectors"]) == int(copy.blobs.get("rows", 1500))
            assert np.array_equal(copy["vectors"].get(range(1500)), ROWS)
