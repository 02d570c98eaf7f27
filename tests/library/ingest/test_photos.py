import shutil
from dataclasses import replace

import numpy as np
import pytest
from archives import dismissed
from pictures import save_scenes, scene
from PIL import Image

from cbindex.library.catalogue.files import Content, Stamp, Still
from cbindex.library.catalogue.paths import digest_of
from cbindex.library.ingest import examining, photos
from cbindex.library.ingest.readers import READERS

SIZES = [(200, 150), (150, 220), (300, 200)]


def save_document(path, seeds, **options):
    first, *rest = (Image.fromarray(scene(seed, size)) for seed, size in zip(seeds, SIZES, strict=False))
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize("name", ["letter.tif", "letter.pdf"])
def test_a_hit_names_its_page(empty, tmp_path, name):
    letter = save_document(tmp_path / name, [1, 2, 3])
    (photo,) = save_scenes(tmp_path, [0])
    empty.add(tmp_path)
    assert [(file.path, file.pages) for file in empty.files()] == [(photo, 1), (letter, 3)]
    assert empty.search(photo)[0].page is None
    for page, size in enumerate(SIZES, 1):
        hits = empty.search(scene(page, size)[:, size[0] // 2 :])
        assert (hits[0].path, hits[0].page, hits[0].verified, len(hits)) == (letter, page, True, 4)
        width, height = empty.size(hits[0].keyframe)
        assert width / height == pytest.approx(size[0] / size[1], abs=0.01)
        assert np.divide(hits[0].region, (width, height) * 2) == pytest.approx((0.5, 0, 1, 1), abs=0.03)
        assert empty.search(hits[0], region=(0, 0, width, height * 0.7))[0].page == page
    refined = empty.search(scene(2, SIZES[1]), positives=[scene(3, SIZES[2])])
    assert [hit.page for hit in refined if hit.verified] == [2]


def test_a_damaged_page_does_not_stop_the_others(empty, tmp_path):
    letter = save_document(tmp_path / "letter.tif", [1, 2, 3], compression="tiff_deflate")
    with Image.open(letter) as image:
        image.seek(1)
        start = image.tag_v2[273][0]
    data = bytearray(letter.read_bytes())
    data[start : start + 64] = bytes(64)
    letter.write_bytes(data)
    (outcome,) = empty.add(letter)
    assert (outcome.status, "page 2" in outcome.reason) == ("partial", True)
    assert empty.search(scene(3, SIZES[2]))[0].page == 3


def test_the_pages_in_memory_are_bounded(empty, tmp_path, monkeypatch):
    monkeypatch.setattr(examining, "_HELD_KEYFRAMES", 3)
    monkeypatch.setattr(photos, "MOST_PAGES", 2)
    for number in range(3):
        save_document(tmp_path / f"{number}.tif", [number, number + 10])
    save_document(tmp_path / "long.tif", [4, 5, 6])
    commits = []
    empty.add(tmp_path, threads=1, progress=lambda outcomes, _: commits.append([each.reason for each in outcomes]))
    assert commits == [[], [None, None], [None, "3 pages is over the limit of 2"]]


def add_as_format_1(library, path, pixels):
    """Enter a file with one picture, in a record with none of the later fields."""
    catalogue = library._catalogue
    content = Content("photo", pixels.shape[1::-1], [Still(library.frame(pixels).packed())])
    with library.store.transaction():
        file = catalogue.add(path, replace(Stamp.of(path), inode=None, changed=None), digest_of(path), content)
        catalogue.write(f"file/{file.id:010}", catalogue.read(f"file/{file.id:010}")[:7])
        library._database.update()


@pytest.mark.parametrize("moved", ["not", "by relocate", "by add"])
def test_entries_of_format_1_are_read_again_where_that_can_change_them(empty, tmp_path, moved):
    folder = tmp_path / "photos"
    folder.mkdir()
    Image.fromarray(scene(0)).save(folder / "plain.jpg")
    Image.fromarray(scene(4)).save(folder / "misread.tif")
    save_document(folder / "letter.tif", [1, 2, 3])
    (folder / "link.jpg").symlink_to("plain.jpg")
    for name, seed in ("link.jpg", 0), ("plain.jpg", 0), ("misread.tif", 9), ("letter.tif", 1):
        add_as_format_1(empty, folder / name, scene(seed))
    empty.not_a_copy(folder / ("plain.jpg" if moved == "by add" else "link.jpg"), folder / "letter.tif")
    if moved != "not":
        folder = shutil.move(folder, tmp_path / "moved")
    if moved == "by relocate":
        empty.relocate(tmp_path / "photos", folder)
    read = []
    reader = READERS[0]._replace(read=lambda path, *rest: read.append(path.name) or photos.read_photo(path, *rest))

    empty.add(folder, readers=[reader])
    empty.remove(missing=True)  # the old name of the link
    assert sorted(read) == ["letter.tif", "misread.tif"]
    assert sorted((file.path.name, file.pages, file.outdated) for file in empty.files()) == [
        ("letter.tif", 3, False),
        ("misread.tif", 1, False),
        ("plain.jpg", 1, False),
    ]
    assert [empty.search(scene(seed))[0].verified for seed in (4, 9)] == [True, False]
    assert empty.search(scene(3, SIZES[2]))[0].page == 3
    assert dismissed(empty) == {frozenset((folder / "plain.jpg", folder / "letter.tif"))}
    assert {each.status for each in empty.add(folder, readers=[])} == {"unchanged", "linked"}


def test_the_trash_that_format_1_took_in_is_forgotten_unless_named(empty, tmp_path):
    folders = "photos", "photos/@eaDir/000.png", "photos/#recycle", "other/#recycle"
    paths = [save_scenes(tmp_path / folder, [0])[0] for folder in folders]
    for path in paths:
        add_as_format_1(empty, path, scene(0))
    empty.add([tmp_path / "photos", tmp_path / "photos/#recycle"])
    assert [file.path for file in empty.files()] == [paths[0], *paths[2:]]


def test_an_entry_of_format_1_stays_if_its_file_cannot_be_read_now(empty, tmp_path):
    letter = save_document(tmp_path / "letter.tif", [1, 2])
    add_as_format_1(empty, letter, scene(1))
    assert [each.status for each in empty.add(letter, readers=[])] == ["skipped"]
    assert empty.search(scene(1))[0].verified
    assert [each.status for each in empty.add(letter)] == ["updated"]
