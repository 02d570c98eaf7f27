"""A library follows its files through renames, links and remounts."""

import os
import random
import shutil
from dataclasses import replace
from itertools import count, pairwise

import pytest
from archives import dismissed, swap
from pictures import save_scenes, scene

from cbindex.library.catalogue.files import Stamp
from cbindex.library.ingest import scanning


@pytest.mark.parametrize("drive", ["ordinary", "renumbered", "fat"])
@pytest.mark.parametrize("swapped", ["files", "folders"])
def test_files_of_equal_size_and_time_swap_names(disk, tmp_path, drive, swapped):
    def mount():
        if drive != "ordinary":
            disk.remount(like_fat=drive == "fat")

    a = disk.write(tmp_path / "one/a", 1)
    b = disk.write(tmp_path / "two/a", 2)
    mount()
    disk.add(tmp_path)
    swap(*((a, b) if swapped == "files" else (a.parent, b.parent)))
    mount()
    assert disk.add(tmp_path) == {"a": "moved"}
    assert (disk.numbers(), disk.decoded) == ({a: 2, b: 1}, [])


@pytest.mark.parametrize("renamed", ["0 earlier", "z later"])
@pytest.mark.parametrize("newcomer", [1, 3], ids=["same bytes", "other bytes"])
@pytest.mark.parametrize("in_one_scan", [True, False])
def test_a_renamed_file_keeps_its_decisions_from_the_one_that_takes_its_name(
    disk, tmp_path, monkeypatch, renamed, newcomer, in_one_scan
):
    monkeypatch.setattr(scanning, "_BATCH_FILES_PER_THREAD", 1)
    a = disk.write(tmp_path / "a", 1)
    b = disk.write(tmp_path / "b", 2)
    disk.add(tmp_path)
    disk.library.not_a_copy(a, b)
    renamed = a.rename(tmp_path / renamed)
    disk.write(a, newcomer)
    if not in_one_scan:
        disk.add(a)
    statuses = disk.add(tmp_path, threads=1)
    assert disk.numbers() == {renamed: 1, a: newcomer, b: 2}
    if in_one_scan:
        assert (statuses[renamed.name], disk.decoded) == ("moved", [a])
    # Seen alone, the same bytes under the same name are the same file.
    assert dismissed(disk.library) == {frozenset((renamed if in_one_scan or newcomer != 1 else a, b))}


@pytest.mark.parametrize("data", [b"a shopping list", b"", b"\x89PNG\r\n\x1a\n and no more"])
def test_an_overwritten_photo_is_no_longer_a_hit(empty, tmp_path, data):
    lost, kept = save_scenes(tmp_path / "photos", [0, 1])
    empty.add(lost.parent)
    lost.write_bytes(data)
    outcome, _ = empty.add(lost.parent)
    assert (outcome.status, "no longer the photo" in outcome.reason) == ("skipped", True)
    assert [hit.path for hit in empty.search(scene(0))] == [kept]


def test_a_file_that_cannot_be_opened_for_now_is_kept(disk, tmp_path, monkeypatch):
    path = disk.write(tmp_path / "a", 1)
    disk.add(path)
    os.utime(path)

    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(type(path), "open", refuse)
        assert disk.add(path) == {"a": "skipped"}
    assert disk.numbers() == {path: 1}


@pytest.mark.parametrize("like_fat", [False, True])
def test_a_rescan_reads_nothing_though_the_drive_is_renumbered(disk, tmp_path, like_fat):
    files = [disk.write(tmp_path / f"photos/{number}", number, time=number) for number in range(5)]
    disk.remount(like_fat=like_fat)
    disk.add(tmp_path)
    disk.remount(like_fat=like_fat)
    assert set(disk.add(tmp_path).values()) == {"unchanged"}
    assert disk.hashed == []

    disk.remount(like_fat=like_fat)
    files[0].unlink()
    files[1].rename(tmp_path / "renamed")
    assert disk.add(tmp_path)["renamed"] == "moved"
    assert disk.library.remove(missing=True) == [files[0]]


@pytest.mark.parametrize("drive", ["fat", "restored"])
def test_many_files_of_one_size_and_time_are_told_apart_by_excerpts(disk, tmp_path, drive):
    files = [disk.write(tmp_path / f"photos/{number:02}", number) for number in range(40)]
    forms = [tmp_path / "photos/form a", tmp_path / "photos/form b"]  # which differ only outside their excerpts
    for number, form in enumerate(forms):
        form.write_text("photo 99 " + " " * 20_000 + str(number) + " " * 100_000)
        os.utime(form, (1, 1))
    disk.remount(like_fat=drive == "fat")
    disk.add(tmp_path)
    swap(*files[:2])
    swap(*forms)
    if drive == "fat":
        disk.remount(like_fat=True)
    else:
        shutil.copytree(tmp_path / "photos", tmp_path / "backup")
        shutil.rmtree(tmp_path / "photos")
        (tmp_path / "backup").rename(tmp_path / "photos")
    moved = [name for name, status in disk.add(tmp_path).items() if status != "unchanged"]
    assert (moved, sorted(set(disk.hashed)), disk.decoded) == (["00", "01", "form a", "form b"], files[:2] + forms, [])
    disk.add(tmp_path)
    assert disk.hashed == []


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("order", ["together", "link first", "target first"])
def test_a_link_and_its_target_are_one_file(disk, tmp_path, link, order):
    target = disk.write(tmp_path / "photos/target", 1)
    name = tmp_path / "album/link"
    name.parent.mkdir()
    link(target, name)
    for root in {"together": [tmp_path], "link first": [name, target], "target first": [target, name]}[order]:
        disk.add(root)
    (file,) = disk.library.files()
    assert file.path == target or link is os.link
    assert disk.library.file(name) == disk.library.file(target) == file

    version = disk.library.store.version
    assert sorted(disk.add(tmp_path).values()) == ["linked", "unchanged"]
    disk.add(name)
    assert (disk.hashed, disk.library.store.version) == ([], version)


def test_a_folder_by_a_link_and_by_a_second_mount(disk, tmp_path, monkeypatch):
    photo = disk.write(tmp_path / "photos/a", 1)
    (tmp_path / "shortcut").symlink_to(photo.parent)
    (tmp_path / "mount").mkdir()
    os.link(photo, tmp_path / "mount/a")
    stamp_of = Stamp.of
    monkeypatch.setattr(Stamp, "of", lambda path: replace(stamp_of(path), device=-("mount" in path.parts)))
    assert disk.add([tmp_path / "shortcut", photo.parent]) == {"a": "added"}
    assert disk.add(tmp_path / "mount") == {"a": "linked"}
    assert disk.numbers() == {photo: 1}


def test_copies_that_become_links_are_merged_with_their_decisions(disk, tmp_path):
    a, b, c = (disk.write(tmp_path / name, number) for name, number in zip("abc", (1, 1, 2), strict=True))
    disk.add(tmp_path)
    disk.library.not_a_copy(b, c)
    b.unlink()
    b.symlink_to(a)
    assert disk.add(tmp_path) == {"a": "unchanged", "b": "linked", "c": "unchanged"}
    assert (disk.numbers(), dismissed(disk.library)) == ({a: 1, c: 2}, {frozenset((a, c))})


def test_a_swap_is_one_commit(disk, tmp_path, monkeypatch):
    def interrupt(outcomes, _):
        if any(each.status == "moved" for each in outcomes):
            raise KeyboardInterrupt

    monkeypatch.setattr(scanning, "_BATCH_FILES_PER_THREAD", 1)
    a, b, c = (disk.write(tmp_path / name, number, time=number) for number, name in enumerate("abc"))
    disk.add(tmp_path)
    disk.library.not_a_copy(a, c)
    swap(a, b)
    with pytest.raises(KeyboardInterrupt):
        disk.add(tmp_path, threads=1, progress=interrupt)
    assert (disk.numbers(), dismissed(disk.library)) == ({a: 1, b: 0, c: 2}, {frozenset((b, c))})


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("like_fat", [False, True])
def test_a_renumbered_series_is_not_decoded_again(disk, tmp_path, monkeypatch, step, like_fat):
    monkeypatch.setattr(scanning, "_BATCH_FILES_PER_THREAD", 2)
    names = [tmp_path / f"photos/{number}" for number in range(9)][::step]
    for number, path in enumerate(names[1:]):
        disk.write(path, number)
    disk.add(tmp_path)
    for new, old in pairwise(names):
        old.rename(new)
    if like_fat:
        disk.remount(like_fat=True)
    assert (set(disk.add(tmp_path, threads=1).values()), disk.decoded) == ({"moved"}, [])
    assert disk.numbers() == {path: number for number, path in enumerate(names[:-1])}


OPERATIONS = {"create": 3, "rename": 2, "swap": 2}  # with their weights
OPERATIONS |= dict.fromkeys(["edit", "spoil", "touch", "copy", "link", "symlink", "delete", "folders"], 1)


class History:
    """Random operations on a folder. The model is the disk itself, and the pairs of contents that were dismissed."""

    def __init__(self, disk, root, seed):
        self.disk = disk
        self.root = root
        self.random = random.Random(seed)
        self.names = [root / folder / name for folder in "xy" for name in "abcd"]
        self.numbers = count()
        self.copied = set()  # a decision may follow either of two files with the same bytes
        self.decisions = set()
        for folder in "xy":
            (root / folder).mkdir(parents=True)

    def operate(self):
        a, b = self.random.sample(self.names, 2)
        time = self.random.choice([1, 1, 2])
        operation = self.random.choices(list(OPERATIONS), list(OPERATIONS.values()))[0]
        if operation in ("create", "delete"):
            a.unlink(missing_ok=True)
        if operation == "create" or (operation in ("edit", "spoil") and a.is_file()):
            self.disk.write(a, next(self.numbers), time=time, kind="notes" if operation == "spoil" else "photo")
        elif operation == "folders":
            swap(self.root / "x", self.root / "y")
        elif not a.is_file():
            return
        elif operation == "touch":
            os.utime(a, (time, time))
        elif operation == "rename":
            a.replace(b)
        elif operation == "swap" and b.is_file():
            swap(a, b)
        elif operation in ("copy", "link", "symlink") and not os.path.lexists(b):
            {"copy": shutil.copy2, "link": os.link, "symlink": os.symlink}[operation](a.resolve(), b)
            if operation == "copy":
                self.copied.add(int(a.read_text().split()[1]))

    def check(self):
        library = self.disk.library
        if self.random.random() < 0.3:
            self.disk.add(self.root / self.random.choice("xy"), threads=1)
        self.disk.add(self.root, threads=self.random.choice([1, 2]))
        library.remove(missing=True)
        photos = [path for path in self.names if path.is_file() and path.read_text().startswith("photo")]
        on_disk = {path.stat().st_ino: int(path.read_text().split()[1]) for path in photos}
        held = self.disk.numbers()
        assert sorted((path.stat().st_ino, number) for path, number in held.items()) == sorted(on_disk.items())
        assert len(library) == len(held) == library.keyframe_count
        assert not any(path.is_symlink() for path in held)
        assert [library.file(path).details["number"] for path in photos] == [on_disk[p.stat().st_ino] for p in photos]

        unique = {path: number for path, number in held.items() if number not in self.copied}
        found = {frozenset(map(unique.get, pair)) for pair in dismissed(library) if pair <= unique.keys()}
        assert found == {pair for pair in self.decisions if pair <= set(unique.values())}
        if len(unique) > 1:
            a, b = self.random.sample(sorted(unique), 2)
            library.not_a_copy(a, b)
            self.decisions.add(frozenset((unique[a], unique[b])))


@pytest.mark.parametrize("seed", range(int(os.environ.get("CBINDEX_HISTORIES", "6"))))
def test_random_histories(disk, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(scanning, "_BATCH_FILES_PER_THREAD", 1 + seed % 3)
    history = History(disk, tmp_path / "photos", seed)
    for _ in range(12):
        for _ in range(history.random.randint(1, 8)):
            history.operate()
        history.check()
