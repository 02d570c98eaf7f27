import os
import shutil

import pytest
from archives import dismissed, swap
from pictures import save_scenes, scene

from cbindex.errors import InputError
from cbindex.library import Relocation
from cbindex.library.catalogue.files import Catalogue


@pytest.fixture
def drive(disk, tmp_path):
    """Three files, of which the first two are dismissed, on a drive that comes back with other numbers."""
    files = [disk.write(tmp_path / f"old/photos/{number}", number, time=number) for number in range(3)]
    disk.add(tmp_path / "old")
    disk.library.not_a_copy(*files[:2])
    shutil.copytree(tmp_path / "old", tmp_path / "new drive")
    shutil.rmtree(tmp_path / "old")
    disk.remount()
    disk.hashed.clear()
    return [tmp_path / f"new drive/photos/{number}" for number in range(3)]


def test_nothing_is_read_and_decisions_stay(disk, drive, tmp_path):
    drive[2].unlink()
    assert disk.library.relocate(tmp_path / "old", tmp_path / "new drive") == Relocation(2, 1, 0)
    assert disk.hashed == []
    assert [(file.path, file.online) for file in disk.library.files()] == [
        (drive[0], True),
        (drive[1], True),
        (tmp_path / "old/photos/2", False),
    ]
    assert dismissed(disk.library) == {frozenset(drive[:2])}
    assert (set(disk.add(tmp_path / "new drive").values()), disk.hashed) == ({"unchanged"}, [])


def test_add_points_to_relocate_which_merges(disk, drive, tmp_path, caplog):
    disk.add(tmp_path / "new drive")
    (advice,) = (message for message in caplog.messages if "relocate" in message)
    assert advice.endswith(f"cbindex relocate {disk.library.path} {tmp_path}/old '{tmp_path}/new drive'")
    disk.library.not_a_copy(*drive[1:])
    assert disk.library.relocate(tmp_path / "old", tmp_path / "new drive") == Relocation(3, 0, 3)
    assert disk.numbers() == {path: number for number, path in enumerate(drive)}
    assert dismissed(disk.library) == {frozenset(drive[:2]), frozenset(drive[1:])}
    assert len(disk.library.collection("colour")) == 3


def test_a_file_with_another_time_moves_only_if_its_bytes_are_the_same(disk, drive, tmp_path):
    os.utime(drive[0])
    disk.write(drive[1], 7)
    assert disk.library.relocate(tmp_path / "old", tmp_path / "new drive") == Relocation(2, 1, 0)
    assert drive[1] not in disk.numbers()


def test_look_alikes_that_swapped_names_on_the_way_are_not_mistaken(disk, tmp_path):
    swapped = [disk.write(tmp_path / f"old/{number}", number) for number in range(2)]
    disk.add(tmp_path / "old")
    swap(*swapped)
    (tmp_path / "old").rename(tmp_path / "new")
    assert disk.library.relocate(tmp_path / "old", tmp_path / "new") == Relocation(0, 2, 0)


def test_a_failure_moves_nothing(disk, drive, tmp_path, monkeypatch):
    before = disk.numbers()
    move = Catalogue.move

    def fail_at_the_last(catalogue, file, path, stamp):
        if path == drive[-1]:
            raise KeyboardInterrupt
        return move(catalogue, file, path, stamp)

    monkeypatch.setattr(Catalogue, "move", fail_at_the_last)
    with pytest.raises(KeyboardInterrupt):
        disk.library.relocate(tmp_path / "old", tmp_path / "new drive")
    assert disk.numbers() == before


def test_into_a_subfolder_and_back_and_behind_a_link(disk, tmp_path):
    outer = tmp_path / "a"
    disk.write(outer / "x", 1)
    disk.write(outer / "a/x", 1)
    disk.write(tmp_path / "a b/x", 2)
    disk.add(tmp_path)
    before = disk.numbers()
    outer.rename(tmp_path / "spare")
    outer.mkdir()
    (tmp_path / "spare").rename(outer / "a")
    assert disk.library.relocate(outer, outer / "a") == Relocation(2, 0, 0)
    assert disk.numbers() == {outer / "a/x": 1, outer / "a/a/x": 1, tmp_path / "a b/x": 2}
    (outer / "a").rename(tmp_path / "spare")
    (tmp_path / "spare").replace(outer)
    assert disk.library.relocate(outer / "a", outer) == Relocation(2, 0, 0)
    assert disk.numbers() == before
    outer.symlink_to(outer.rename(tmp_path / "elsewhere"))
    assert disk.library.relocate(outer, tmp_path / "elsewhere") == Relocation(2, 0, 0)


def test_mistyped_places(disk, drive, tmp_path):
    with pytest.raises(InputError, match="holds nothing under"):
        disk.library.relocate(tmp_path / "ol", tmp_path / "new drive")
    with pytest.raises(InputError, match="no file or folder"):
        disk.library.relocate(tmp_path / "old", tmp_path / "new")


def test_hits_say_whether_they_are_online(empty, tmp_path):
    away, _ = save_scenes(tmp_path / "photos", [0, 1])
    empty.add(away.parent)
    away.unlink()
    assert [hit.online for hit in empty.search(scene(0))] == [False, True]
