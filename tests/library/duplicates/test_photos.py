import shutil

import cv2
import numpy as np
import pytest
from pictures import EDITS, captioned, save_scenes, scene
from PIL import Image


def pairs(library):
    return {(pair.a.stem, pair.b.stem): pair for pair in library.duplicates()}


def test_edits_are_copies_and_a_shared_caption_or_a_new_view_is_not(empty, tmp_path):
    originals = save_scenes(tmp_path / "photos", range(len(EDITS) + 2))
    folder = originals[0].parent
    for original, (name, edit) in zip(originals, EDITS.items(), strict=False):
        edit(Image.open(original)).save(folder / f"{name}.png")
    shutil.copy(originals[-1], folder / "twin.png")
    captioned(Image.fromarray(scene(50))).save(folder / "other caption.png")
    tilt = np.array([[1, 0.2, 0], [0, 1, 0], [0.001, 0, 1]])
    Image.fromarray(cv2.warpPerspective(scene(len(EDITS)), tilt, (200, 150))).save(folder / "view.png")
    empty.add(folder)

    found = pairs(empty)
    expected = {(original.stem, name): "same content" for original, name in zip(originals, EDITS, strict=False)}
    expected |= {
        ("000", "cropped"): "contained",
        ("001", "turned"): "contained",
        (originals[-1].stem, "twin"): "identical",
    }
    assert {names: pair.relation for names, pair in found.items()} == expected
    assert (found["000", "cropped"].a_coverage, found["000", "cropped"].b_coverage) == pytest.approx(
        (0.49, 1), abs=0.02
    )


def test_resemblance_is_not_chained(empty, tmp_path):
    wide = scene(0, (440, 150))
    for name, left in zip("abc", (0, 120, 240), strict=True):
        Image.fromarray(wide[:, left : left + 200]).save(tmp_path / f"{name}.png")
    empty.add(tmp_path)
    assert {names: pair.relation for names, pair in pairs(empty).items()} == dict.fromkeys(
        [("a", "b"), ("b", "c")], "shared region"
    )


def test_blank_pictures_are_no_copies_but_simple_ones_are(empty, tmp_path):
    stripes = Image.fromarray(np.tile(np.repeat(np.uint8([0, 200, 90, 255, 30]), 20), (80, 1)))
    for suffix in "png", "bmp":
        stripes.save(tmp_path / f"stripes {suffix}.{suffix}")
        Image.new("RGB", (50, 50), "red").save(tmp_path / f"red {suffix}.png")
    empty.add(tmp_path)
    assert list(pairs(empty)) == [("stripes bmp", "stripes png")]


def test_simple_pictures_in_the_same_colours_are_no_copies(empty, tmp_path):
    stripes = np.tile(np.repeat(np.uint8([0, 200, 90, 255, 30]), 20), (100, 1))
    Image.fromarray(stripes).save(tmp_path / "upright.png")
    Image.fromarray(np.roll(stripes, 50, axis=1)).save(tmp_path / "other order.png")
    empty.add(tmp_path)
    assert pairs(empty) == {}


def test_not_a_copy_is_remembered_across_a_move(empty, tmp_path):
    (a,) = save_scenes(tmp_path / "photos", [0])
    b, c = (shutil.copy(a, a.with_stem(name)) for name in "bc")
    empty.add(a.parent)
    empty.not_a_copy(b, a)
    d = b.rename(b.with_stem("d"))
    empty.add(a.parent)
    assert set(pairs(empty)) == {("000", "c"), ("d", "c")}
    empty.not_a_copy(a, d, undo=True)
    assert len(pairs(empty)) == 3
    assert c.exists()
