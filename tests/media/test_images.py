import struct

import numpy as np
import pillow_heif
import pytest
from pictures import difference, encoded, scene
from PIL import Image, ImageCms

from cbindex.errors import InputError, MediaError
from cbindex.media.formats.page import MAX_PIXELS
from cbindex.media.images import is_image, read_image, thumbnail

PIXELS = scene(0, (64, 48))
IMAGE = Image.fromarray(PIXELS)
SMOOTH = IMAGE.resize((4, 3)).resize(IMAGE.size)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"])
def test_the_format_is_told_by_content(tmp_path, format):
    path = tmp_path / "é 写真.heic"
    path.write_bytes(encoded(SMOOTH, format))
    assert is_image(path)
    assert difference(read_image(path).pixels, SMOOTH) < 4


def test_heic(tmp_path):
    pillow_heif.from_pillow(SMOOTH).save(tmp_path / "a.JPG", quality=90)
    assert difference(read_image(tmp_path / "a.JPG").pixels, SMOOTH) < 4


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, np.fliplr), (3, lambda a: a[::-1, ::-1]), (5, lambda a: a.swapaxes(0, 1)), (6, np.rot90)],
)
def test_orientation(format, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(stored(np.asarray(SMOOTH))), format, exif=exif)
    assert difference(read_image(data).pixels, SMOOTH) < 4
    shrunk = read_image(data, max_side=16)
    assert (shrunk.size, shrunk.pixels.shape) == ((64, 48), (12, 16, 3))


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_art_on_transparency_stays_visible(ink, ground):
    art = np.full((8, 8, 4), ink, np.uint8)
    art[..., 3] = np.eye(8) * 255
    assert np.array_equal(
        read_image(encoded(Image.fromarray(art), "PNG")).pixels[..., 0], np.where(np.eye(8), ink, ground)
    )


def test_deep_grey_is_scaled_and_not_clipped():
    ramp = np.arange(256, dtype=np.uint16)[None]
    assert np.array_equal(read_image(encoded(Image.fromarray(ramp * 257), "PNG")).pixels[..., 1], ramp)


def test_cmyk():
    assert difference(read_image(encoded(SMOOTH.convert("CMYK"), "JPEG")).pixels, SMOOTH) < 4


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    assert difference(read_image(encoded(IMAGE, "PNG", icc_profile=red_and_blue_swapped)).pixels, PIXELS[..., ::-1]) < 1
    assert np.array_equal(read_image(encoded(IMAGE, "PNG", icc_profile=b"junk")).pixels, PIXELS)


def test_an_avif_crop_box_is_applied():
    box = b"\0\0\0\x28clap" + struct.pack(">8i", 32, 1, 24, 1, 16, 1, -12, 1)
    # No encoder at hand writes the box, so it rides in the header as a profile, which is then ignored as broken.
    data = encoded(SMOOTH, "AVIF", quality=95, icc_profile=box)
    assert difference(read_image(data).pixels, np.asarray(SMOOTH)[:24, 32:]) < 4


@pytest.mark.parametrize("source", [PIXELS, PIXELS / 255, PIXELS.astype(int), np.asfortranarray(PIXELS), IMAGE])
def test_arrays_and_images(source):
    assert np.array_equal(read_image(source).pixels, PIXELS)


def test_region():
    assert np.array_equal(read_image(PIXELS, region=(10, 5, 999, 20)).pixels, PIXELS[5:20, 10:])
    with pytest.raises(InputError, match="holds no pixel"):
        read_image(PIXELS, region=(70, 0, 90, 20))


def test_bad_input_names_its_cause(tmp_path):
    whole = encoded(IMAGE, "JPEG")
    assert is_image(whole[:1200])
    assert not is_image(b"%!PS-Adobe-3.0 EPSF-3.0\n")
    for source, cause in [
        (whole[:1200], "truncated"),
        (b"hello", "known format"),
        (tmp_path / "absent.jpg", "absent.jpg: No such file"),
        (np.zeros((3, 4, 5)), "shape"),
        (np.full((4, 4), np.nan), "NaN"),
        (b"P5 %d 1000 255 " % (MAX_PIXELS // 1000 + 1), "over the limit"),
    ]:
        with pytest.raises(MediaError, match=cause):
            read_image(source)


def test_a_thumbnail_keeps_proportions():
    assert read_image(thumbnail(scene(0, (400, 200)))).size == (192, 96)
