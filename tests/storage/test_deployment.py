"""Stores as they are deployed: other accounts, containers, restored backups, full disks and macOS."""

import ctypes
import fcntl
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lmdb
import numpy as np
import pytest
from oracle import DIM, clustered

import cbindex
from cbindex.storage.mdb import readers

fork = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
ROWS = clustered(1500)
NOBODY = 65534
UNSHARE = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
CONTAINERS = shutil.which("unshare") and not subprocess.run([*UNSHARE, "true"], capture_output=True).returncode
needs_containers = pytest.mark.skipif(not CONTAINERS, reason="needs Linux's namespaces")


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as parent:  # unlike tmp_path, it can be opened to another account
        Path(parent).chmod(0o755)
        with cbindex.create(Path(parent) / "s.cbi", DIM, auto_index=False) as collection:
            collection.add(ROWS)
            collection.search(ROWS[:2])  # so that children inherit compiled kernels
        yield Path(parent) / "s.cbi"


def started(job):
    (child := fork.Process(target=job)).start()
    return child


def status(child):
    child.join(120)
    child.kill()
    return child.exitcode


def as_guest(path):
    if os.getuid():
        os.access = lambda *_, **__: False  # only root can become another account
    else:
        os.setuid(NOBODY)
    store = cbindex.Store(path)
    with pytest.raises(cbindex.StoreError, match="permissions"):
        store.blobs["a"] = b""
    return store


def replace_rows(path, turn):
    with cbindex.Store(path) as store, store.transaction():
        store["vectors"].delete(range(len(ROWS)))
        store["vectors"].add(ROWS + np.float32(turn), ids=range(len(ROWS)))
        store.blobs["turn"] = b"%d" % turn


def size_of(path):
    return (path / "data.mdb").stat().st_size


def test_a_guest_keeps_its_commit_through_short_lived_writers_and_then_lets_go(path):
    steps = fork.Barrier(2)

    def read():
        collection = as_guest(path)["vectors"]
        with collection._environment.pinned() as snapshot:
            held = {key: bytes(value) for key, value in snapshot.entries(b"", b"")}
            steps.wait(60)
            steps.wait(60)
            assert {key: bytes(value) for key, value in snapshot.entries(b"", b"")} == held
        assert np.array_equal(collection.get(range(len(ROWS))), ROWS + np.float32(9))
        steps.wait(60)
        steps.wait(60)

    guest = started(read)
    steps.wait(60)
    for turn in range(10):
        assert status(started(lambda turn=turn: replace_rows(path, turn))) == 0
    steps.wait(60)
    steps.wait(60)
    replace_rows(path, 0)
    with (path / "data.mdb").open() as file:
        while readers.oldest_guest(file.fileno(), 2**62) is not None and guest.is_alive():
            time.sleep(0.01)
    grown = size_of(path)
    for turn in range(10):
        replace_rows(path, turn)
    steps.wait(60)
    assert (status(guest), size_of(path)) == (0, grown)


def test_a_guest_answers_rightly_while_the_owner_replaces_every_row(path):
    queries, searches = clustered(20, seed=1), fork.RawValue("q")

    def read():
        store = as_guest(path)
        while searches.value < 40:
            hits = store["vectors"].search(queries, 1)
            assert any(np.allclose(hits.distances[:, 0], each, rtol=1e-4) for each in expected)
            searches.value += 1
            time.sleep(0.002)

    expected = [np.linalg.norm(queries[:, None] - (ROWS + turn), axis=2).min(1) for turn in range(3)]
    with cbindex.Store(path):
        guest, turn = started(read), 0
        while guest.is_alive():
            replace_rows(path, turn := (turn + 1) % 3)
    assert status(guest) == 0


@pytest.mark.parametrize("restore", ["folder", "folder, keeping the old", "data file", "nothing"])
def test_a_write_to_a_store_that_was_replaced_is_refused(path, restore):
    def cannot_open():
        with pytest.raises(cbindex.StoreError, match="replaced"):
            cbindex.Store(path)

    backup = path.with_name("backup")
    with cbindex.Store(path) as store:
        store.backup(backup)
        store["vectors"].delete([0])
        if restore == "data file":
            (backup / "data.mdb").replace(path / "data.mdb")
        else:
            path.rename(path.with_name("old")) if "old" in restore else shutil.rmtree(path)
        if restore.startswith("folder"):
            backup.rename(path)
        for write in lambda: store["vectors"].add(ROWS[:1]), lambda: store["vectors"].add(ROWS), store.compact:
            with pytest.raises(cbindex.StoreError, match="replaced, moved or deleted"):
                write()
        if restore == "data file":  # it would share the old one's lock file
            cannot_open()
            assert status(started(cannot_open)) == 0
    if restore != "nothing":
        with cbindex.open(path) as collection:
            assert collection.add(ROWS[:1]).tolist() == [len(collection) - 1] == [len(ROWS)]


@pytest.mark.parametrize("kind", ["backup", "compacted", "plain"])
def test_a_copy_that_stopped_anywhere_is_refused_or_whole(path, tmp_path, kind):
    with cbindex.Store(path) as store:
        for turn in range(3):
            replace_rows(path, turn)
        store.backup(path.with_name("backup"))
        if kind == "compacted":
            store.compact()
    data = (path.with_name("backup") if kind == "backup" else path).joinpath("data.mdb").read_bytes()
    for kept in [1, 200, 5000, *range(4096, len(data), 4096), len(data) - 1]:
        (tmp_path / "data.mdb").write_bytes(data[:kept])
        try:
            store = cbindex.Store(tmp_path)
        except cbindex.DamagedStoreError as error:
            assert "cut short" in str(error) or kept < 8192
        else:
            with store:  # it lacks only free pages
                assert (kind, store.check(), store.blobs["turn"]) == ("plain", [], b"2")


def test_a_sound_file_that_ends_before_its_last_page_opens(path):
    with lmdb.open(str(path), 1 << 30) as raw:
        with raw.begin(write=True) as transaction:
            transaction.put(b"x", bytes(1 << 24))
            transaction.delete(b"x")
        assert size_of(path) < raw.info()["last_pgno"] * raw.stat()["psize"]
    with cbindex.Store(path) as store:
        assert store.check() == []


def in_a_container(code, *arguments, **options):
    program = f"import os, sys, subprocess, pytest, cbindex\n{code}"
    environment = os.environ | {"PYTHONPATH": str(Path(cbindex.__file__).parents[1])}
    return subprocess.Popen([*UNSHARE, sys.executable, "-c", program, *arguments], env=environment, **options)


@needs_containers
def test_a_second_container_with_the_same_process_id_reads_and_says_why_it_cannot_write(path):
    hold = "store = cbindex.Store(sys.argv[1]); print(flush=True); input()"
    second = """
with pytest.raises(cbindex.StoreError, match="same id, 1"):
    cbindex.Store(sys.argv[1])
assert len(cbindex.open(sys.argv[1], readonly=True)) == 1500
"""
    with in_a_container(hold, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert in_a_container(second, path).wait(120) == 0
        first.communicate(b"\n")


@needs_containers
def test_a_container_that_restarts_frees_the_pages_that_it_was_reading(path):
    with cbindex.Store(path) as store:
        assert in_a_container("store = cbindex.Store(sys.argv[1]); os._exit(9)", path).wait(120) == 9
        again = "store = cbindex.Store(sys.argv[1]); print(flush=True); input()"
        with in_a_container(again, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as restarted:
            restarted.stdout.readline()
            slots = [line.split()[0] for line in store._folder.environment._file.lmdb.readers().splitlines()]
            restarted.communicate(b"\n")
    assert slots.count("1") == 1


@needs_containers
def test_a_full_disk_is_an_error_and_all_works_once_there_is_room(path, tmp_path):
    code = """
import shutil
source, disk = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
os.chdir(disk)
with cbindex.Store(source) as store:
    store.backup("backup")
refused = 0
for free in range(0, 200_000, 4096):
    for name in "new", "backup":
        with open("filler", "wb") as filler:
            filler.write(bytes(max(shutil.disk_usage(".").free - free, 0)))
        try:
            with cbindex.Store(name) as store:
                store.blobs["a"] = b"a"
        except cbindex.StoreError as error:
            assert "No space left" in str(error) or "disk full" in str(error), error
            refused += 1
        os.remove("filler")
        with cbindex.Store(name) as store:
            store.blobs["b"] = b"b"
        shutil.rmtree("new") if name == "new" else os.remove("backup/lock.mdb")
assert 60 < refused < 90, refused
"""
    assert in_a_container(code, path, tmp_path).wait(120) == 0


def test_copies_are_flushed_as_macos_needs(path, monkeypatch):
    flushed, real = [], fcntl.fcntl
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", -1, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda *call: flushed.append(os.fstat(call[0]).st_ino) if call[1] == -1 else real(*call)
    )
    with cbindex.Store(path) as store:
        store.compact()
    assert flushed == [(path / "data.mdb").stat().st_ino, path.stat().st_ino]


def test_a_write_semaphore_is_freed_once_however_it_was_left(tmp_path):
    name, libc = b"/MDBw%d" % os.getpid(), ctypes.CDLL(None)
    libc.sem_open.restype = ctypes.c_void_p
    semaphore = ctypes.c_void_p(libc.sem_open(name, os.O_CREAT | os.O_EXCL, 0o600, 0))
    try:
        (tmp_path / "lock.mdb").write_bytes((bytes(8) + b"/MDBrOther".ljust(64, b"\0") + name).ljust(4096, b"\0"))
        lock_file = readers.LockFile(tmp_path)
        lock_file.free_write_semaphore()
        lock_file.free_write_semaphore()
        assert [libc.sem_trywait(semaphore) for _ in range(2)] == [0, -1]
    finally:
        libc.sem_unlink(name)
