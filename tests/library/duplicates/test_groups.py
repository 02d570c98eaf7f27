import shutil

import pytest
from pictures import EDITS, scene
from PIL import Image, ImageFilter, ImageOps


@pytest.fixture
def photo():
    return Image.fromarray(scene(0, (400, 300))).filter(ImageFilter.GaussianBlur(0.4))


def listed(library):
    groups = library.duplicates(groups=True)
    return {group.keep.stem: {copy.path.stem: copy.relation for copy in group.copies} for group in groups}


def test_the_best_version_is_kept_and_an_altered_one_is_not_listed(empty, tmp_path, photo):
    photo.save(tmp_path / "original.png")
    shutil.copy(tmp_path / "original.png", tmp_path / "backup.png")
    for name in "cropped", "grey", "captioned", "shrunk":
        EDITS[name](photo).save(tmp_path / f"{name}.png")
    photo.save(tmp_path / "compressed.jpg", quality=50)
    ImageOps.scale(photo, 2).save(tmp_path / "enlarged.png")
    ImageOps.expand(photo, 40, "white").save(tmp_path / "framed.jpg", quality=90)
    empty.add(tmp_path)

    copies = dict.fromkeys(["grey", "shrunk", "compressed", "enlarged"], "same content")
    copies |= {"backup": "identical", "cropped": "contained", "framed": "contained"}
    assert listed(empty) == {"original": copies}
    (group,) = empty.duplicates(groups=True)
    assert group.why == "whole, in colour, most detail, least compressed, oldest"
    assert group.bytes == sum(copy.path.stat().st_size for copy in group.copies)


@pytest.mark.parametrize("edit", ["cropped", "grey"])
def test_a_copy_with_more_detail_than_the_best_version_is_not_listed(empty, tmp_path, photo, edit):
    ImageOps.scale(photo, 0.5).save(tmp_path / "small.png")
    EDITS[edit](photo).save(tmp_path / "sharp.png")
    empty.add(tmp_path)
    assert len(empty.duplicates()) == 1
    assert listed(empty) == {}


def test_an_offline_file_is_never_the_one_to_keep(empty, tmp_path, photo):
    photo.save(tmp_path / "best.png")
    photo.save(tmp_path / "near.jpg", quality=80)
    empty.add(tmp_path)
    assert listed(empty) == {"best": {"near": "same content"}}
    (tmp_path / "best.png").unlink()
    (group,) = empty.duplicates(groups=True)
    assert (group.keep.stem, group.why, group.copies[0].online) == ("near", "online", False)


def test_a_file_is_listed_only_under_one_that_it_was_confirmed_against(empty, tmp_path, photo):
    for name, quality in ("a", 95), ("b", 80), ("c", 60):
        photo.save(tmp_path / f"{name}.jpg", quality=quality)
    empty.add(tmp_path)
    empty.not_a_copy(tmp_path / "a.jpg", tmp_path / "c.jpg")
    assert listed(empty) == {"a": {"b": "same content"}}


def test_links_are_never_split_between_keeping_and_deleting(empty, tmp_path, photo):
    photo.save(tmp_path / "best.png")
    (tmp_path / "a link.png").symlink_to(tmp_path / "best.png")
    photo.save(tmp_path / "copy.jpg")
    (tmp_path / "hard.jpg").hardlink_to(tmp_path / "copy.jpg")
    empty.add(tmp_path)
    (group,) = empty.duplicates(groups=True)
    assert group.keep.stem == "best"
    assert group.bytes == (tmp_path / "copy.jpg").stat().st_size
