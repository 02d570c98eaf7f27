import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import difference, encoded, smooth_scene
from PIL import Image

from cbindex.errors import MediaError
from cbindex.media.images import PictureFile, read_image
from cbindex.threads import in_parallel

PAGES = [Image.fromarray(smooth_scene(seed)) for seed in range(3)]


def joined(format, pages=PAGES, **options):
    first, *others = (page.copy() for page in pages)  # saving leaves its options on an image
    return encoded(first, format, save_all=True, append_images=others, **options)


def all_pages(data):
    with PictureFile(data) as file:
        return [picture.pixels for picture in file.pages()]


@pytest.mark.parametrize("format", ["TIFF", "PDF", "MPO", "GIF", "PNG", "WEBP", "AVIF"])
def test_pages_are_counted_and_read_in_any_order(format):
    data = joined(format, quality=90) if format != "TIFF" else joined(format, compression="tiff_lzw")
    with PictureFile(data) as file:
        assert len(file) == 3
        for page in (2, 0, 1, 1):
            assert file.read(page, max_side=16).pixels.shape == (12, 16, 3)
            assert difference(file.read(page).pixels, PAGES[page]) < 4
        assert [picture.size for picture in file.pages(32)] == [(96, 72)] * 3
    assert difference(read_image(data, page=1, region=(8, 4, 40, 30)).pixels, PAGES[1].crop((8, 4, 40, 30))) < 4
    with pytest.raises(MediaError, match="no page 3"):
        read_image(data, page=3)


@pytest.mark.parametrize("format", ["TIFF", "PDF"])
def test_pages_may_differ_in_size_and_mode(format):
    pages = [PAGES[0], PAGES[1].convert("1").resize((50, 90)), PAGES[2].convert("L")]
    for read, page in zip(all_pages(joined(format, pages)), pages, strict=True):
        assert difference(read, page.convert("RGB")) < 4


def test_the_primary_picture_of_a_heif_comes_first_and_thumbnails_are_no_pages():
    heif = pillow_heif.from_pillow(PAGES[0])
    heif.add_from_pillow(PAGES[1])
    heif[0].info["thumbnails"] = [32]
    heif.save(data := io.BytesIO(), primary_index=1, quality=90)
    first, second = all_pages(data.getvalue())
    assert difference(first, PAGES[1]) < 4
    assert difference(second, PAGES[0]) < 4


def test_the_preview_in_an_mpo_is_no_page():
    assert len(all_pages(joined("MPO", [PAGES[0], PAGES[0].reduce(2)]))) == 1


def test_an_mpo_that_an_editor_cut_to_its_first_picture_is_whole():
    data = joined("MPO")
    assert len(all_pages(data[: data.index(b"\xff\xd9\xff\xd8") + 2])) == 1


def test_a_long_animation_is_sampled_from_end_to_end():
    frames = [Image.new("L", (4, 4), level) for level in range(46)]
    assert [pixels[0, 0, 0] for pixels in all_pages(joined("GIF", frames))] == list(range(0, 46, 3))


def test_thumbnails_and_masks_in_a_tiff_are_no_pages():
    with tifffile.TiffWriter(data := io.BytesIO()) as tiff:
        for page in PAGES[:2]:
            tiff.write(np.asarray(page.reduce(4)), subfiletype=1)
            tiff.write(np.asarray(page))
            tiff.write(np.ones((72, 96), bool), subfiletype=4, photometric="mask")
    assert np.array_equal(all_pages(data.getvalue()), PAGES[:2])


def test_the_unmarked_levels_of_a_pyramid_are_no_pages():
    with tifffile.TiffWriter(data := io.BytesIO()) as tiff:
        for factor in (1, 2, 4):
            tiff.write(np.asarray(PAGES[0].reduce(factor)), tile=(16, 16))
    assert np.array_equal(all_pages(data.getvalue()), PAGES[:1])


def test_a_tiff_may_keep_its_picture_below_its_thumbnail():
    with tifffile.TiffWriter(data := io.BytesIO()) as tiff:
        tiff.write(np.asarray(PAGES[0].reduce(4)), subfiletype=1, subifds=1)
        tiff.write(np.asarray(PAGES[0]))
    assert np.array_equal(all_pages(data.getvalue()), PAGES[:1])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_half_a_tiff_gives_its_first_page_and_does_not_pass_for_whole(compression):
    data = joined("TIFF", compression=compression)
    with PictureFile(data[: len(data) // 2]) as file:
        assert np.array_equal(file.read(0).pixels, PAGES[0])
        for page in range(1, max(2, len(file))):
            with pytest.raises(MediaError, match=r"page \d: .*truncated"):
                file.read(page)


def test_a_scanned_pdf_has_the_pixels_of_its_scan():
    assert read_image(encoded(PAGES[0], "PDF", resolution=300)).size == (96, 72)


def test_threads_may_read_pdfs_at_once():
    data = joined("PDF")
    assert all(np.array_equal(pages, all_pages(data)) for pages in in_parallel(all_pages, [data] * 24, 4))
