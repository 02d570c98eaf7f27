import shutil

import pytest
from pictures import form, relations, save_scenes
from PIL import Image

import cbindex
from cbindex.errors import StoreError
from cbindex.library.duplicates.verdicts import Verdicts

COPY = {("000", "copy"): "same content"}


@pytest.fixture
def folder(empty, tmp_path):
    photo, *_ = save_scenes(tmp_path / "drive", range(3))
    Image.open(photo).save(photo.with_name("copy.jpg"), quality=90)
    empty.add(photo.parent)
    return photo.parent


def test_a_later_run_reads_only_what_is_new(empty, folder, reads):
    first = empty.duplicates()
    assert reads == {"000", "copy"}
    reads.clear()
    version = empty.store.version
    with cbindex.Library(empty.path) as again:
        assert again.duplicates() == first
    assert not reads
    assert empty.store.version == version

    Image.open(folder / "001.png").save(folder / "new.jpg", quality=90)
    (folder / "copy.jpg").rename(folder / "moved.jpg")
    empty.add(folder)
    assert relations(empty) == {("000", "moved"): "same content", ("001", "new"): "same content"}
    assert reads == {"001", "new"}


def test_a_read_only_library_remembers_until_it_is_closed(empty, folder, reads):
    version = empty.store.version
    with cbindex.Library(empty.path, readonly=True) as reader:
        assert relations(reader) == COPY
        reads.clear()
        assert relations(reader) == COPY
    assert not reads
    assert empty.store.version == version


def test_a_full_disk_does_not_stop_the_listing(empty, folder, monkeypatch, caplog):
    def refuse(*_):
        raise StoreError("the disk is full")

    monkeypatch.setattr(Verdicts, "_save", refuse)
    assert relations(empty) == COPY
    assert "the disk is full" in caplog.text


def test_a_changed_file_loses_its_verdict(empty, tmp_path):
    form("Paid").save(tmp_path / "a.png")
    form("Paid").save(tmp_path / "b.bmp")
    empty.add(tmp_path)
    assert relations(empty) == {("a", "b"): "same content"}
    form("Due").save(tmp_path / "b.bmp")
    (pair,) = empty.duplicates()
    assert (pair.relation, pair.a_online, pair.b_online) == ("unconfirmed", True, False)
    empty.add(tmp_path)
    assert relations(empty) == {("a", "b"): "altered"}
    assert len(empty.store.blobs.named("verdict/")) == 1


def test_offline_pairs_are_unconfirmed_until_they_have_been_seen(empty, folder):
    away = folder.rename(folder.with_name("away"))
    (pair,) = empty.duplicates()
    assert (pair.relation, pair.a_online, pair.b_online) == ("unconfirmed", False, False)
    away.rename(folder)
    assert relations(empty) == COPY
    folder.rename(away)
    (pair,) = empty.duplicates()
    assert (pair.relation, pair.a_online, pair.b_online) == ("same content", False, False)


def test_a_file_is_not_identical_to_a_vanished_path(empty, tmp_path):
    (photo,) = save_scenes(tmp_path / "drive", [0])
    other = shutil.copy(photo, tmp_path / "other.png")
    empty.add([photo, other])
    assert [pair.relation for pair in empty.duplicates()] == ["identical"]
    shutil.rmtree(photo.parent)
    assert [pair.relation for pair in empty.duplicates()] == ["unconfirmed"]
    assert empty.duplicates(groups=True) == []


def test_links_are_no_pair(empty, tmp_path):
    (photo,) = save_scenes(tmp_path / "photos", [0])
    photo.with_stem("soft").symlink_to(photo)
    photo.with_stem("hard").hardlink_to(photo)
    empty.add(photo.parent)
    assert empty.duplicates() == []
