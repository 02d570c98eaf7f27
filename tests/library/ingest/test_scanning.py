import pytest

TREE = ["a.jpg", "a.tmp", "drafts/b.jpg", "2020/drafts/c.jpg", "2020/[x]/d.jpg", "2020/e.jpg", "Recycled/f.jpg"]


def test_thumbnail_and_trash_folders_are_left_out_unless_named(disk, tmp_path):
    folders = ["@eaDir/a.jpg", "#recycle", "@Recycle", "$RECYCLE.BIN/S-1", "$Recycle.Bin", ".Trash-1000", "__MACOSX"]
    for number, folder in enumerate(["", *folders]):
        disk.write(tmp_path / "photos" / folder / f"{number}.jpg", number)
    assert disk.add(tmp_path / "photos") == {"0.jpg": "added"}
    assert disk.add(tmp_path / "photos/#recycle") == {"2.jpg": "added"}


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("*.tmp", ["a.tmp"]),
        ("*home*", []),
        ("drafts", ["b.jpg", "c.jpg"]),
        ("drafts/", ["b.jpg", "c.jpg"]),
        ("*/drafts/*", ["b.jpg", "c.jpg"]),
        ("**/drafts/**", ["b.jpg", "c.jpg"]),
        ("2020/drafts", ["c.jpg"]),
        ("photos/drafts", ["b.jpg"]),
        ("./home/photos/2020/[x]", ["d.jpg"]),
        ("{root}/2020/*.jpg", ["c.jpg", "d.jpg", "e.jpg"]),
    ],
)
def test_exclude(disk, tmp_path, monkeypatch, glob, left_out):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "home/photos"
    names = {disk.write(root / name, number).name for number, name in enumerate(TREE)}
    assert sorted(names - disk.add(root, exclude=glob.format(root=root)).keys()) == left_out


def test_exclude_covers_what_a_shell_has_listed(disk, tmp_path):
    named = [disk.write(tmp_path / name, number) for number, name in enumerate(["a.jpg", "a.tmp", "a.bak"])]
    assert disk.add(named, exclude=["*.tmp", "*.bak"]) == {"a.jpg": "added"}
