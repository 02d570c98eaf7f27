import shutil

import cv2
import numpy as np
import pytest
from pictures import EDITS, captioned, form, relations, save_scenes, scene
from PIL import Image, ImageDraw, ImageOps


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
        ("005", "captioned"): "altered",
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
    assert [(x.path, y.path) for x, y in empty.dismissed()] == [(a, d)]
    empty.not_a_copy(a, d, undo=True)
    assert empty.dismissed() == []
    assert len(pairs(empty)) == 3
    assert c.exists()


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_negative_is_a_copy_of_its_print(empty, tmp_path, mirrored):
    photo, *_ = save_scenes(tmp_path / "photos", range(4))
    negative = ImageOps.invert(Image.open(photo).convert("L"))
    (ImageOps.mirror(negative) if mirrored else negative).save(photo.with_stem("negative"))
    empty.add(photo.parent)
    assert relations(empty) == {("000", "negative"): "same content"}


def test_a_second_exposure_from_nearly_the_same_spot_is_no_pair(empty, tmp_path):
    pixels = scene(0, (640, 480))
    x, y = np.meshgrid(np.arange(640, dtype=np.float32), np.arange(480, dtype=np.float32))
    nearness = np.sin(x / 90) * np.cos(y / 70)
    Image.fromarray(pixels).save(tmp_path / "first.png")
    second = cv2.remap(pixels, x + nearness, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    Image.fromarray(second).save(tmp_path / "second.png")
    empty.add(tmp_path)
    assert relations(empty) == {}


@pytest.mark.parametrize("entry", ["Paid 1350.00", "Paid 1850 00", ""])
@pytest.mark.parametrize("scale", [1, 0.75])
def test_one_changed_character_makes_a_form_altered_and_is_located(empty, tmp_path, entry, scale):
    form("Paid 1850.00").save(tmp_path / "a.png")
    ImageOps.scale(form(entry), scale).save(tmp_path / "b.jpg", quality=90)
    empty.add(tmp_path)
    (pair,) = empty.duplicates()
    assert pair.relation == "altered"
    (difference,) = pair.differences
    assert difference.a_region == pytest.approx((345, 308, 345, 308), abs=70)
    assert difference.b_region == pytest.approx(np.multiply(difference.a_region, scale), abs=2)


def test_one_word_in_another_colour_is_a_change(empty, tmp_path):
    for ink in "red", "green":
        page = form("").convert("L").convert("RGB")
        ImageDraw.Draw(page).text((300, 300), "Status", ink, font_size=24)
        page.save(tmp_path / f"{ink}.png")
    empty.add(tmp_path)
    assert relations(empty) == {("green", "red"): "altered"}


def test_a_slight_trim_is_not_the_same_content(empty, tmp_path):
    pixels = scene(0, (400, 300))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    Image.fromarray(pixels[:-3]).save(tmp_path / "b.png")
    empty.add(tmp_path)
    (pair,) = empty.duplicates()
    assert (pair.relation, pair.a_coverage, pair.b_coverage) == ("contained", pytest.approx(0.99, abs=0.002), 1)


def save_pages(path, seeds, **options):
    first, *rest = (Image.new("RGB", (200, 150), "white") if n is None else Image.fromarray(scene(n)) for n in seeds)
    first.save(path, save_all=True, append_images=rest, **options)


@pytest.mark.parametrize(
    ("seeds", "relation", "differences"),
    [
        ([0, 1, None, 3], "same content", []),
        ([1, None, 3], "contained", []),
        ([3], "contained", []),
        ([0, 1, None, 9], "altered", [(4, None), (None, 4)]),
        ([0, 7, 8, 9], "altered", [(2, None), (3, None), (4, None), (None, 2), (None, 3), (None, 4)]),
        ([0, None, 3], "altered", [(2, None)]),
        ([1, 0, None, 3], "altered", [(2, 1)]),
    ],
)
def test_every_page_is_compared(empty, tmp_path, seeds, relation, differences):
    save_pages(tmp_path / "a.tif", [0, 1, None, 3])
    save_pages(tmp_path / "b.tif", seeds, compression="tiff_lzw")
    save_pages(tmp_path / "c.tif", [20, 21, None, 23])
    empty.add(tmp_path)
    (pair,) = empty.duplicates()
    assert pair.relation == relation
    assert [(each.a_page, each.b_page) for each in pair.differences] == differences


def test_a_change_on_a_later_page_names_that_page(empty, tmp_path):
    for name, entry in ("a", "Paid 1850.00"), ("b", "Paid 1350.00"):
        form("", 1).save(tmp_path / f"{name}.tif", save_all=True, append_images=[form(entry)])
    empty.add(tmp_path)
    (pair,) = empty.duplicates()
    assert pair.relation == "altered"
    assert [(each.what, each.a_page, each.b_page) for each in pair.differences] == [("picture", 2, 2)]


def test_animations_with_frames_that_were_not_indexed_are_unconfirmed(empty, tmp_path):
    save_pages(tmp_path / "a.png", range(17))
    save_pages(tmp_path / "b.png", [*range(8), 99, *range(9, 17)])
    empty.add(tmp_path)
    assert relations(empty) == {("a", "b"): "unconfirmed"}
