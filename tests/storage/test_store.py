"""Transactions, processes, forks and damage."""

import multiprocessing
import os
import pickle
import threading
import time

import numpy as np
import pytest
from oracle import DIM, clustered

import cbindex
from cbindex.storage import environment, transaction, values
from cbindex.storage.mdb import datafile

fork = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    with cbindex.create(tmp_path / "s.cbi", DIM) as collection:
        collection.add(clustered(600))
        collection.search(clustered(1)[0])  # so that children inherit compiled kernels
    return tmp_path / "s.cbi"


def in_children(*jobs):
    children = [fork.Process(target=job) for job in jobs]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    return [child.exitcode for child in children]


def stored_keys(store):
    with store._folder.environment.pinned() as snapshot:
        return store._folder.environment.keys(snapshot, b"")


def test_collections_and_blobs_change_together(path):
    with cbindex.Store(path) as store, cbindex.Store(path, readonly=True) as reader:
        seen = []
        with store.transaction():
            store.create("colour", 3).add([[1, 2, 3]], ids=["a"])
            store["vectors"].delete([0])
            store.blobs["notes/1"] = b"hello"
            assert store["colour"].search([1, 2, 3]).ids.tolist() == ["a"]
            assert (store.blobs.named("notes/"), len(store["vectors"])) == (["notes/1"], 599)
            assert store.blobs.starting_with("notes/") == {"notes/1": store.blobs["notes/1"]}
            other = threading.Thread(target=lambda: seen.extend([reader.names, len(reader["vectors"])]))
            other.start()
            other.join()
        assert seen == [["vectors"], 600]
        assert (reader.names, len(reader["vectors"]), dict(reader.blobs)) == (
            ["colour", "vectors"],
            599,
            {"notes/1": b"hello"},
        )


def test_an_error_undoes_the_whole_transaction_and_what_it_staged(path, monkeypatch):
    monkeypatch.setattr(transaction, "_STAGE_SIZE", 1000)
    with cbindex.Store(path) as store:
        before = stored_keys(store)
        with pytest.raises(ZeroDivisionError), store.transaction():
            store["vectors"].add(clustered(500))
            store.blobs["a"] = b""
            store.drop("vectors")
            raise ZeroDivisionError
        assert stored_keys(store) == before
        assert len(store["vectors"]) == 600


def test_a_caught_error_undoes_only_its_own_call(path):
    with cbindex.Store(path) as store:
        with store.transaction():
            store["vectors"].delete([1])
            with pytest.raises(cbindex.InputError):
                store["vectors"].upsert(np.full((1, DIM), np.nan), ids=[2])
        assert store["vectors"].ids()[:2].tolist() == [0, 2]
        store.drop("vectors")
        assert stored_keys(store) == [b"format"]


def test_a_killed_writer_leaves_nothing_behind(path, monkeypatch):
    monkeypatch.setattr(transaction, "_STAGE_SIZE", 1000)

    def die_while_writing():
        with cbindex.Store(path) as store, store.transaction():
            store["vectors"].add(clustered(500))
            os._exit(9)

    with cbindex.Store(path) as store:
        before = stored_keys(store)
        assert in_children(die_while_writing) == [9]
        assert len(stored_keys(store)) > len(before)
        assert len(store["vectors"]) == 600
        with store.transaction():
            pass
        assert stored_keys(store) == before


def test_two_processes_write_while_the_map_grows_under_a_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(datafile, "_rooms", lambda size: [max(size, 1 << 17)])
    with cbindex.create(tmp_path / "s.cbi", DIM, auto_index=False) as collection:
        collection.search(clustered(1)[0])
        stop, sizes = threading.Event(), []

        def read():
            while not stop.is_set():
                sizes.append(len(collection.search(clustered(1)[0], 10**6).ids))

        def write():
            for seed in range(15):
                collection.add(clustered(500, seed=seed))

        collection.add(clustered(500))
        collection.search(clustered(1)[0])
        reader = threading.Thread(target=read)
        reader.start()
        codes = in_children(write, write)
        write()
        stop.set()
        reader.join()
        assert codes == [0, 0]
        assert collection.ids().tolist() == list(range(23000))
        assert sizes == sorted(sizes)
        assert {size % 500 for size in sizes} == {0}


def test_a_forked_child_searches_and_leaves_the_parent_its_snapshot(path):
    with cbindex.open(path) as collection:
        queries = clustered(300, seed=1)
        expected = collection.search(queries).ids

        def search():
            assert np.array_equal(collection.search(queries).ids, expected)
            collection.close()

        assert in_children(search) == [0]
        assert str(os.getpid()) in collection._environment._file.lmdb.readers()


def test_pickles_as_a_path(path):
    with cbindex.open(path, readonly=True) as collection, pickle.loads(pickle.dumps(collection)) as copy:
        assert len(pickle.dumps(collection)) < 1000
        assert len(copy) == 600
        with pytest.raises(cbindex.StoreError, match="read-only"):
            copy.delete([0])


def test_one_path_opens_twice(path):
    with cbindex.open(path) as first:
        with cbindex.open(path.parent / "." / path.name) as second:
            second.delete([0])
        assert len(first) == 599
        with pytest.raises(cbindex.StoreError, match="closed"):
            len(second)


def test_an_idle_reader_lets_go(path, monkeypatch):
    monkeypatch.setattr(environment, "_IDLE_CHECK", 0.01)
    with cbindex.open(path) as collection:
        assert len(collection) == 600
        assert in_children(lambda: collection.delete([0])) == [0]
        for _ in range(500):
            time.sleep(0.01 * bool(collection._environment._snapshots))
        assert not collection._environment._snapshots
        assert len(collection.search(clustered(1)[0], 1000).ids) == 599


def test_adding_and_deleting_in_a_loop_stays_bounded(tmp_path):
    with cbindex.create(tmp_path / "s.cbi", DIM, auto_index=False) as collection:
        sizes = []
        for _ in range(60):
            collection.delete(collection.add(clustered(2000))[10:])
            sizes.append((tmp_path / "s.cbi" / "data.mdb").stat().st_size)
        assert sizes[-1] < 10 * 2000 * DIM * 4
        collection.wait()
        assert collection.info()["segments"] < 5


def test_a_huge_array_continues_under_further_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(values, "_PART", 1 << 12)
    with cbindex.create(tmp_path / "s.cbi", DIM) as collection:
        collection.add(clustered(512))
        assert np.array_equal(collection.get(range(512)), clustered(512))
        assert collection.search(clustered(512)[7], 1).ids.tolist() == [7]


def test_paths_that_are_no_store(tmp_path, path):
    (tmp_path / "notes.txt").write_text("mine")
    for call, message in [
        (lambda: cbindex.create(tmp_path / "missing" / "s.cbi", 2), "does not exist"),
        (lambda: cbindex.create(tmp_path, 2), "not a cbindex store"),
        (lambda: cbindex.create(path, 2), "exists"),
        (lambda: cbindex.open(tmp_path), "not a cbindex store"),
        (lambda: cbindex.open(tmp_path / "notes.txt"), "not a cbindex store"),
        (lambda: cbindex.open(tmp_path / "nothing.cbi"), "no store at"),
        (lambda: cbindex.open(path, name="other"), "it has: vectors"),
    ]:
        with pytest.raises(cbindex.StoreError, match=message):
            call()
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["notes.txt", "s.cbi"]


def test_a_newer_format_is_refused(path):
    with cbindex.Store(path) as store, store._folder.writing() as pending:
        pending.put(values.FORMAT_KEY, np.array([99]))
    with pytest.raises(cbindex.StoreError, match="version 99"):
        cbindex.open(path)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.97])
def test_a_truncated_file_is_refused(path, kept):
    os.truncate(path / "data.mdb", int((path / "data.mdb").stat().st_size * kept))
    with pytest.raises(cbindex.DamagedStoreError):
        cbindex.Store(path)


def test_a_flipped_bit_is_an_error_and_never_an_answer(path):
    data = bytearray((path / "data.mdb").read_bytes())
    data[data.index(clustered(600)[300].tobytes())] ^= 1
    (path / "data.mdb").write_bytes(data)
    with cbindex.open(path) as collection:
        for read in (lambda: collection.search(clustered(1)[0]), lambda: collection.get([5])) * 2:
            with pytest.raises(cbindex.DamagedStoreError, match="checksum"):
                read()


def test_a_temporary_store_goes_with_its_last_handle():
    collection = cbindex.create(None, 2)
    folder = collection.path
    assert folder.exists()
    del collection
    assert not folder.exists()
