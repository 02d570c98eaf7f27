"""Random histories against a plain model, and writers that are killed."""

import multiprocessing
import os
import resource
import signal
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from oracle import DIM, check_knn, clustered, distances

import cbindex
from cbindex.collection.write import policy
from cbindex.indexes import registry
from cbindex.storage import staging, transaction

fork = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
LONG = int(os.environ.get("CBINDEX_STRESS", "1"))  # bench.reliability.stress multiplies the runs
SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
EXACT = [name for name in registry.names() if registry.structure_named(name).effort is None]
QUERIES = clustered(4, seed=99)


class History(RuleBasedStateMachine):
    def __init__(self, structure):
        super().__init__()
        self.structure, self.folder = structure, tempfile.TemporaryDirectory()
        self.collection = cbindex.create(Path(self.folder.name) / "s.cbi", DIM)
        self.model = {}  # id -> row, in insertion order
        self.marks = {}  # id -> the value that `update` gave it
        self.reader = cbindex.open(self.collection.path, readonly=True)

    def teardown(self):
        self.collection.close()
        self.reader.close()
        self.folder.cleanup()

    @rule(count=st.sampled_from([1, 40, 300]), seed=st.integers(0, 3))
    def add(self, count, seed):
        rows = clustered(count, seed=seed)
        ids = self.collection.add(rows).tolist()
        assert not self.model.keys() & ids
        self.model |= zip(ids, rows, strict=True)

    @rule(first=st.integers(0, 400), count=st.sampled_from([1, 30, 260]), seed=st.integers(0, 3))
    def upsert(self, first, count, seed):
        ids, rows = range(first, first + 2 * count, 2), clustered(count, seed=seed)
        self.collection.upsert(rows, ids)
        self.marks = {key: mark for key, mark in self.marks.items() if key not in ids}
        self.model = {key: row for key, row in self.model.items() if key not in ids} | dict(zip(ids, rows, strict=True))

    @rule(first=st.integers(0, 400), step=st.sampled_from([1, 2, 9]))
    def delete(self, first, step):
        ids = range(first, first + 500, step)
        assert self.collection.delete(ids) == sum(self.model.pop(key, None) is not None for key in ids)

    @rule(step=st.sampled_from([1, 3, 50]), mark=st.integers(0, 1))
    def update(self, step, mark):
        ids = list(self.model)[::step]
        self.collection.update(ids, {"mark": mark})
        self.marks |= dict.fromkeys(ids, mark)

    @rule()
    def delete_marked(self):
        marked = [key for key in self.model if self.marks.get(key) == 1]
        assert self.collection.delete(where={"mark": 1}) == len(marked)
        self.model = {key: row for key, row in self.model.items() if key not in marked}

    @rule(count=st.sampled_from([1, 300]))
    def fail_a_transaction(self, count):
        with pytest.raises(ZeroDivisionError), self.collection._folder.writing():
            self.collection.delete(list(self.model)[::2])
            self.collection.add(clustered(count))
            self.collection.search(QUERIES)
            raise ZeroDivisionError

    @rule()
    def wait(self):
        self.collection.wait()

    @rule()
    def create_or_drop_index(self):
        (self.collection.drop_index if self.collection.indexes else self.collection.create_index)(self.structure)

    @rule()
    def optimize(self):
        self.collection.optimize()

    @rule()
    def reopen(self):
        self.collection.close()
        self.collection = cbindex.open(self.collection.path)

    @invariant()
    def agrees_with_the_model(self):
        assert self.collection.ids().tolist() == list(self.model)
        rows = np.array(list(self.model.values())).reshape(-1, DIM)
        for index in (None, *self.collection.indexes):
            hits = self.collection.search(QUERIES, 7, index=index)
            assert hits.exact
            check_knn(hits, distances(QUERIES, rows), list(self.model), 7)
        check_knn(self.reader.search(QUERIES, 7), distances(QUERIES, rows), list(self.model), 7)
        assert self.reader.ids({"mark": 0}).tolist() == [key for key in self.model if self.marks.get(key) == 0]


@pytest.mark.parametrize("structure", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != "flat")) for n in EXACT])
def test_any_history_agrees_with_a_plain_model(structure, monkeypatch):
    monkeypatch.setattr(policy, "_LOG_RECORDS", 4)  # so that the background thread is often at work
    run_state_machine_as_test(
        lambda: History(structure), settings=settings(SEEDED, max_examples=6 * LONG, stateful_step_count=25)
    )


@pytest.mark.parametrize("compacts", [False, True])
def test_killed_writers_lose_nothing_acknowledged_and_show_nothing_partial(tmp_path, monkeypatch, compacts):
    monkeypatch.setattr(policy, "_LOG_RECORDS", 6)  # so that kills land in flushes and merges
    monkeypatch.setattr(staging, "_COMMIT_BYTES", 20_000)
    monkeypatch.setattr(transaction, "_STAGE_SIZE", 20_000)
    path, rows, acknowledged = tmp_path / "s.cbi", clustered(150), fork.RawValue("q", 0)
    cbindex.create(None, DIM).add(clustered(2500))  # so that children inherit compiled kernels
    cbindex.create(path, DIM).close()

    def write():
        with cbindex.Store(path) as store:
            while True:
                count = int(store.blobs.get("count", 0)) + 1
                with store.transaction():
                    store["vectors"].add(rows + count, ids=range(150 * count, 150 * count + 150))
                    store["vectors"].delete(range(150 * count - 3000, 150 * count - 2850))
                    store.blobs["count"] = b"%d" % count
                acknowledged.value = count
                if compacts and count % 5 == 0:
                    store.compact()

    for delay in np.random.default_rng(0).uniform(0, 0.25, 10 * LONG):
        (child := fork.Process(target=write)).start()
        time.sleep(delay)
        child.kill()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        with cbindex.Store(path) as store:
            count = int(store.blobs.get("count", 0))
            assert count - acknowledged.value in (0, 1)
            acknowledged.value, kept = count, range(max(count - 19, 1), count + 1)
            assert store["vectors"].ids().tolist() == list(range(150 * kept.start, 150 * kept.stop))
            assert all(np.array_equal(store["vectors"].get(range(150 * n, 150 * n + 150)), rows + n) for n in kept)
    with cbindex.Store(path) as store:
        assert store.check() == []
        store.drop("vectors")
        store.compact()  # dropped arrays are otherwise erased only as their room is needed
        assert store._folder.names(b"a/") == store._folder.names(b"s/") == store._folder.names(b"l/") == []


def in_a_child(work):
    (child := fork.Process(target=work)).start()
    child.join(120)
    child.kill()
    return child.exitcode


def test_a_full_disk_loses_nothing(tmp_path):
    with cbindex.create(tmp_path / "s.cbi", DIM, auto_index=False) as collection:
        collection.add(clustered(100))

        def overflow():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))  # writes then fail as on a full disk
            with pytest.raises(cbindex.StoreError, match="disk full"):
                collection.add(clustered(20000))
            collection.add(clustered(1))

        assert in_a_child(overflow) == 0
        assert collection.ids().tolist() == list(range(101))


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc")
def test_works_under_an_address_space_limit(tmp_path):
    rows = clustered(100)
    with cbindex.create(None, DIM) as warm:
        warm.search(rows[warm.add(rows)[0]])

    def work():
        limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (200 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        with cbindex.create(tmp_path / "s.cbi", DIM, auto_index=False) as collection:
            for _ in range(40):
                collection.add(rows)
            assert collection.search(rows[3], 1).ids.tolist() == [3]

    assert in_a_child(work) == 0


def test_a_read_only_folder_can_be_searched():
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder), clustered(100)
        with cbindex.create(path, DIM) as collection:
            collection.search(rows[collection.add(rows)[0]])
        for entry in (*path.iterdir(), path):
            entry.chmod(0o555)

        def read():
            if os.geteuid() == 0:  # root may write anywhere
                os.setuid(65534)
            with cbindex.open(path) as collection:
                assert collection.search(rows[3], 1).ids.tolist() == [3]
                with pytest.raises(cbindex.StoreError, match="permissions"):
                    collection.delete([3])

        assert in_a_child(read) == 0


def test_closing_during_queries_waits_for_them(tmp_path):
    collection, queries, outcomes = cbindex.create(tmp_path / "s.cbi", DIM), clustered(3000, seed=1), []
    collection.add(clustered(5000))
    expected, started = collection.search(queries).ids, threading.Barrier(4)

    def search():
        started.wait()
        try:
            while np.array_equal(collection.search(queries).ids, expected):
                pass
        except cbindex.StoreError as error:
            outcomes.append("closed" in str(error))

    threads = [threading.Thread(target=search) for _ in range(3)]
    for thread in threads:
        thread.start()
    started.wait()
    time.sleep(0.02)
    collection.close()
    for thread in threads:
        thread.join()
    assert outcomes == [True] * 3


@pytest.mark.parametrize("batch", [1, 3000])
def test_ctrl_c_at_any_moment_leaves_a_store_that_closes(tmp_path, batch):
    queries = clustered(batch, seed=1)
    with cbindex.create(tmp_path / "s.cbi", DIM) as collection:
        collection.add(clustered(300))
        collection.search(queries)

    def interrupt_often():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.random.default_rng(0).uniform(0.01, 0.02, 40):
            with cbindex.open(tmp_path / "s.cbi") as collection, pytest.raises(KeyboardInterrupt):
                collection.search(queries)
                signal.setitimer(signal.ITIMER_REAL, delay, 0.5)  # again, should a finaliser swallow the first
                while True:
                    collection.search(queries)
            signal.setitimer(signal.ITIMER_REAL, 0)

    assert in_a_child(interrupt_often) == 0
