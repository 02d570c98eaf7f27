import lzma
import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest

import cbindex
from cbindex.storage import migrations, values

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FIRST = lzma.decompress((Path(__file__).parent / "formats/vectors-1.xz").read_bytes())


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data.mdb").write_bytes(FIRST)
    return tmp_path


def version(store):
    return store._folder.read(values.FORMAT_KEY).item()


def test_every_earlier_version_has_its_steps():
    assert list(migrations.STEPS) == list(range(1, migrations.FORMAT_VERSION))


def test_only_a_write_changes_the_version_and_in_its_own_commit(path):
    with cbindex.Store(path) as store:
        with store.transaction():
            assert store.blobs["note"] == b"kept"
        with pytest.raises(ZeroDivisionError), store.transaction():
            store.blobs["new"] = b""
            raise ZeroDivisionError
        assert (path / "data.mdb").read_bytes() == FIRST
        before = store.version
        store.blobs["new"] = b""
        assert (version(store), store.version) == (migrations.FORMAT_VERSION, before + 1)


def test_a_kill_within_the_steps_leaves_the_old_version_and_they_run_once(path, monkeypatch):
    def append_to_note(pending):
        pending.put(b"b/note", np.append(pending.read(b"b/note"), np.uint8(ord("!"))))

    def write(*steps):
        monkeypatch.setitem(migrations.STEPS, 1, steps)
        with cbindex.Store(path) as store:
            store.blobs["new"] = b""

    child = multiprocessing.get_context("fork").Process(target=write, args=(append_to_note, lambda _: os._exit(9)))
    child.start()
    child.join()
    with cbindex.Store(path, readonly=True) as store:
        assert (child.exitcode, version(store), store.blobs["note"]) == (9, 1, b"kept")
        write(append_to_note)
        write(append_to_note)
        assert (version(store), store.blobs["note"]) == (migrations.FORMAT_VERSION, b"kept!")


def test_a_store_that_a_newer_release_upgrades_while_it_is_open_is_not_written(path):
    def upgrade():
        with store._folder.writing() as pending:
            pending.put(values.FORMAT_KEY, np.array([99]))

    with cbindex.Store(path) as store:
        store.blobs["new"] = b""
        (child := multiprocessing.get_context("fork").Process(target=upgrade)).start()
        child.join()
        with pytest.raises(cbindex.StoreError, match="version 99"):
            store.blobs["newer"] = b""
