"""Bundles that are written beside other writers, cut into parts, and erased as their space is needed."""

import ctypes
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cbindex
from cbindex.storage import copying, marks, staging, values
from cbindex.storage.folder import Folder
from cbindex.storage.locks import CancelledError
from cbindex.storage.mdb import stitching

fork = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
PART = 1 << 16
LARGE = np.random.default_rng(0).random((1000, 83))  # ten parts and a bit
ROW = np.arange(400, dtype=np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(values, "_PART", PART)
    monkeypatch.setattr(staging, "_COMMIT_BYTES", 2 * PART)
    monkeypatch.setattr(marks, "_RESERVE", 16 * PART)
    folder = Folder(tmp_path / "s.cbi", readonly=False, create=True)
    yield folder
    folder.close()


def bundles(folder):
    return {name.partition("/")[0] for name in folder.names(values.ARRAYS)}


def small_write(folder):
    with folder.writing() as pending:
        pending.put(b"b/row", ROW)


def published(folder, arrays):
    with folder.staging(wait=True) as stage:
        bundle = stage.write_bundle(arrays)
        with folder.writing() as pending:
            pending.adopt(stage)
    return bundle


def in_a_child(job):
    (child := fork.Process(target=job)).start()
    child.join(120)
    child.kill()
    return child.exitcode


@pytest.mark.parametrize("size", [0, 1, PART - 1, PART, PART + 1, 3 * PART, 3 * PART + 4097])
def test_an_array_of_any_size_comes_back_as_a_copy_and_as_a_view(folder, size):
    array = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
    bundle = published(folder, [("x", array)])
    with folder.staging(wait=True) as stage:
        assert np.array_equal(stage.read(values.array_key(bundle, "x")), array)
    with folder.environment.pinned():
        assert np.array_equal(folder.environment.view(bundle, "x"), array)
        assert max(folder.environment.bundle_sizes(bundle).values()) <= PART + 16384


@pytest.mark.parametrize("window", [PART // 4, PART, 3 * PART // 2])
def test_an_unstitched_array_has_the_same_bytes_in_the_files_own_map(folder, window):
    bundle = published(folder, [("x", LARGE)])
    with folder.environment.pinned():
        view = folder.environment.view(bundle, "x")
        shifts = stitching.unstitch(view, window)
        starts = range(0, view.nbytes, window)
        read = [
            ctypes.string_at(view.ctypes.data + start + int(shift), min(window, view.nbytes - start))
            for start, shift in zip(starts, shifts, strict=True)
        ]
        assert b"".join(read) == view.tobytes() == LARGE.tobytes()
        assert np.count_nonzero(shifts) == (view.nbytes // window if window <= PART else 0)
        assert not stitching.unstitch(view[1:], window).any()
        assert not stitching.unstitch(view.copy(), window).any()


def test_a_graph_of_several_parts_answers_alike_in_place_and_from_a_copy(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(12_000, 16))
    with cbindex.create(tmp_path / "s.cbi", 16, auto_index=False) as collection:
        collection.add(rows)
        collection.create_index("graph")
        in_place = collection.search(rows, 3, index="graph", beam=8)
        with collection.reading() as view:
            assert np.count_nonzero(view.segments[0].index("graph").arrays.located.shifts) > 1
    monkeypatch.setattr(stitching, "_MOST_PIECES", 0)
    with cbindex.open(tmp_path / "s.cbi") as collection:
        assert np.array_equal(collection.search(rows, 3, index="graph", beam=8).ids, in_place.ids)
    assert (in_place.ids[:, 0] == np.arange(len(rows))).mean() > 0.9


def test_a_view_of_many_parts_is_the_file_itself_until_maps_run_short(folder, monkeypatch):
    bundle = published(folder, [("x", LARGE)])
    monkeypatch.setattr(stitching, "_MOST_PIECES", sum(stitching._piece_counts.values()) + 15)
    with folder.environment.pinned():
        view, copy = (folder.environment.view(bundle, "x") for _ in range(2))
        assert (view.flags.writeable, copy.flags.writeable) == (False, True)
        del view
        view = folder.environment.view(bundle, "x")
        with (folder.environment.folder / "data.mdb").open("r+b") as file:
            os.pwrite(file.fileno(), bytes(8), file.read().index(LARGE[900].tobytes()))
        assert (view[900, 0], view.ctypes.data % 64) == (0, 0)
        assert np.array_equal(copy, LARGE)
        with pytest.raises(cbindex.DamagedStoreError, match="checksum"):
            folder.environment.view(bundle, "x")


def test_other_writers_take_turns_with_a_stage_and_leave_its_bundles_alone(folder):
    def arrays():
        for name in "abc":
            yield name, LARGE
            small_write(folder)
            assert in_a_child(lambda: small_write(folder)) == 0

    bundle = published(folder, arrays())
    with folder.environment.pinned():
        assert all(np.array_equal(folder.environment.view(bundle, name), LARGE) for name in "abc")
    assert folder.names(values.STAGED) == []


def test_there_is_one_stage_at_a_time(folder):
    def finds_it_taken():
        with folder.staging(wait=False) as second:
            assert second is None

    with folder.staging(wait=False) as stage, ThreadPoolExecutor(1) as pool:
        assert stage is not None
        pool.submit(finds_it_taken).result()
        assert in_a_child(finds_it_taken) == 0


def test_what_is_not_published_is_erased(folder):
    with folder.staging(wait=True) as stage:
        kept = stage.write_bundle([("x", LARGE)])
        with folder.writing() as pending:
            pending.adopt(stage)
        stage.write_bundle([("x", LARGE)])
        with pytest.raises(ZeroDivisionError), folder.writing() as pending:
            pending.adopt(stage)
            raise ZeroDivisionError
        stage.write_bundle([("x", ROW)])
    assert (bundles(folder), folder.names(values.STAGED)) == ({kept}, [])


def test_a_killed_stager_is_swept_up_though_its_child_lives(folder):
    finished, orphan = os.pipe(), fork.RawValue("q")

    def die_while_staging():
        with folder.staging(wait=True) as stage:
            stage.write_bundle([("x", LARGE)])
            if not os.fork():
                orphan.value = os.getpid()
                os.read(finished[0], 1)
                os._exit(0)
            while not orphan.value:
                pass
            os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        try:
            die_while_staging()
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    try:
        assert len(bundles(folder)) == 1
        for _ in range(3):
            small_write(folder)
        assert bundles(folder) == set()
    finally:
        os.write(finished[1], b"x")


def test_a_long_transaction_and_a_stage_never_wait_for_each_other(folder):
    staged = threading.Event()

    def background():
        with folder.staging(wait=True) as stage:
            bundle = stage.write_bundle([("x", LARGE)])
            staged.set()
            with folder.writing() as pending:
                pending.adopt(stage)
        return bundle

    with ThreadPoolExecutor(1) as pool:
        with folder.writing():
            other = pool.submit(background)
            assert staged.wait(60)
            own = published(folder, [("x", LARGE)])
            with folder.staging(wait=True) as stage:
                stage.write_bundle([("never adopted", LARGE)])
        assert {own, other.result()} == bundles(folder)


def test_cancelling_stops_a_bundle_and_the_waits(folder):
    cancelled = threading.Event()

    def arrays():
        yield "x", LARGE
        cancelled.set()
        yield "y", LARGE

    with folder.staging(True, cancelled) as stage, ThreadPoolExecutor(1) as pool:
        with pytest.raises(CancelledError):
            stage.write_bundle(arrays())
        with folder.writing():
            for waiting in lambda: folder.staging(True, cancelled), lambda: folder.writing(cancelled):
                with pytest.raises(CancelledError):
                    pool.submit(lambda waiting=waiting: waiting().__enter__()).result()
    assert bundles(folder) == set()


def test_a_dropped_bundle_is_erased_as_its_space_is_needed_and_no_backup_holds_it(folder, tmp_path):
    arrays = [(name, LARGE) for name in "abcdefgh"]
    bundle, data = published(folder, arrays), folder.environment.folder / "data.mdb"
    parts = len(folder.names(values.ARRAYS))
    with folder.writing() as pending:
        pending.drop_bundles([bundle])
    for _ in range(100):
        small_write(folder)
    assert 0.7 * parts < len(folder.names(values.ARRAYS)) < 0.9 * parts  # so the small writes have stayed in one corner
    copying.backup(folder, tmp_path / "backup")
    assert Folder(tmp_path / "backup", readonly=True, create=False).names(values.ARRAYS) == []
    before = data.stat().st_size
    assert bundles(folder) == {bundle}
    assert {published(folder, arrays)} == bundles(folder)
    assert data.stat().st_size < 1.1 * before


def test_a_bundle_that_is_being_erased_stays_whole_for_its_readers(folder):
    bundle, environment = published(folder, [(name, LARGE) for name in "abcd"]), folder.environment

    def drop():
        with folder.writing() as pending:
            pending.drop_bundles([bundle])

    with environment.pinned(), ThreadPoolExecutor(1) as pool:
        pool.submit(drop).result()
        assert 22 < len(folder.names(values.ARRAYS)) < 33  # a part of the second array
        assert all(np.array_equal(environment.view(bundle, name), LARGE) for name in "abcd")
        assert len(environment.bundle_sizes(bundle)) == 48  # each has 11 parts, and the sums of its pages
    with folder.staging(wait=True) as stage:
        assert stage.read(values.array_key(bundle, "b")) is None


def test_compaction_keeps_what_a_stage_has_written(folder):
    with cbindex.Store(folder.environment.folder) as store, folder.staging(wait=True) as stage:
        bundle = stage.write_bundle([("x", LARGE)])
        store.compact()
        with folder.writing() as pending:
            pending.adopt(stage)
    with folder.environment.pinned():
        assert np.array_equal(folder.environment.view(bundle, "x"), LARGE)


def test_the_file_stays_level_while_bundles_come_and_go(monkeypatch):
    folder, random = Folder(None, readonly=False, create=True), np.random.default_rng(0)
    monkeypatch.setattr(values, "_PART", PART)
    monkeypatch.setattr(staging, "_COMMIT_BYTES", PART)
    monkeypatch.setattr(marks, "_RESERVE", 8 * PART)
    live, sizes = {}, []
    for _ in range(200):
        arrays = [(name, LARGE[: random.integers(1, 1000) // (1 + int(name)) + 1]) for name in "0123"]
        live[published(folder, arrays)] = sum(array.nbytes for _, array in arrays)
        for _ in range(5):
            small_write(folder)
        with folder.writing() as pending:
            while sum(live.values()) > 20e6:
                live.pop(dropped := random.choice(list(live)).item())
                pending.drop_bundles([dropped])
        sizes.append((folder.environment.folder / "data.mdb").stat().st_size)
    assert sizes[-1] < 1.1 * sizes[100] < 1.5 * 20e6
