import io
import json
import os
import subprocess
import sys
from dataclasses import asdict

import httpx
import numpy as np
import pytest
from pictures import encoded, save_scenes, scene
from PIL import Image

import cbindex


def search(client, image=None, **params):
    answer = client.post("/api/search", params=params, files=image and {"image": image})
    assert answer.status_code == 200, answer.text
    return answer.json()["hits"]


def test_an_upload_gets_the_hits_of_the_library(client, archive, media):
    hits = search(client, (media / "000.png").read_bytes(), k=4)
    expected = json.loads(json.dumps(list(map(asdict, archive.search(media / "000.png", 4))), default=str))
    assert [{name: hit[name] for name in expected[0]} for hit in hits] == expected
    assert [hit["path"] for hit in hits if hit["verified"]] == [str(media / "000.png"), str(media / "crop.png")]


def test_a_region_picks_one_half_of_a_collage(client, media):
    collage = encoded(Image.fromarray(np.hstack([scene(1), scene(2)])), "PNG")
    for region, name in ("0,0,200,150", "001.png"), ("200,0,400,150", "002.png"):
        assert [hit["path"] for hit in search(client, collage, region=region) if hit["verified"]] == [str(media / name)]


def test_keyframes_examples_and_distinct(client, archive, media):
    first, crop, third = (archive.file(media / name).keyframes[0] for name in ("000.png", "crop.png", "003.png"))

    def found(**params):
        return [hit["keyframe"] for hit in search(client, keyframe=first, **params)]

    assert found(k=2) == [first, crop]
    assert crop not in found(distinct=True)
    assert set(found(k=2, positive=third, negative=crop)) == {first, third}
    assert set(found(k=2, positive=third, negative=crop, signature="asmk")) == {first, third}
    assert list(archive.signatures) == ["asmk", "colour"]  # a search builds nothing, also on a writable server


@pytest.mark.parametrize(
    ("params", "image", "status", "cause"),
    [
        ({}, None, 422, "`image`"),
        ({}, b"not a picture", 422, "known format"),
        ({}, encoded(Image.fromarray(scene(0)), "PNG")[:900], 422, "truncated"),
        ({}, b"P5 16000 16000 255 ", 422, "limit"),
        ({"keyframe": 0, "k": 1001}, None, 422, "1000"),
        ({"keyframe": 9999}, None, 404, "no keyframe"),
        ({"keyframe": 0, "region": "9,9,1,1"}, None, 422, "no pixel"),
        ({"keyframe": 0, "signature": "dinov2"}, None, 422, "keeps only"),
        ({"keyframe": 0, "signature": "colour", "index": "flat"}, None, 422, "no index"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_refusals_name_their_cause(client, params, image, status, cause):
    answer = client.post("/api/search", params=params, files=image and {"image": image})
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text


def test_pages_of_files_cover_the_library(client, archive):
    seen, start = [], 0
    while start is not None:
        page = client.get("/api/files", params={"start": start, "limit": 4}).json()
        seen, start = [*seen, *(file["path"] for file in page["files"])], page["next"]
    assert seen == [str(file.path) for file in archive.files()]


def test_media_comes_in_ranges_and_never_as_a_page(client, archive, media):
    part = client.get(f"/api/files/{archive.file(media / 'reel.mp4').id}/media", headers={"Range": "bytes=10-99"})
    assert (part.status_code, part.headers["content-type"]) == (206, "video/mp4")
    assert part.content == (media / "reel.mp4").read_bytes()[10:100]
    disguised = client.get(f"/api/files/{archive.file(next(media.glob('*.html'))).id}/media")
    assert disguised.headers["content-type"] == "application/octet-stream"


def test_not_a_copy_and_its_undoing(client):
    (pair,) = client.get("/api/duplicates").json()["pairs"]
    assert pair["relation"] == "contained"
    url = "/api/not-a-copy/{}/{}".format(*(file["file"] for file in pair["files"]))
    assert client.put(url).status_code == 204
    assert client.get("/api/duplicates").json() == {"pairs": [], "total": 0}
    assert client.delete(url).status_code == 204
    assert client.get("/api/duplicates").json()["pairs"] == [pair]


def test_a_file_that_was_replaced_is_not_served_and_can_be_forgotten(served, tmp_path):
    (photo,) = save_scenes(tmp_path, [0])
    with cbindex.Library() as library:
        library.add(photo)
        with served(library.path, writable=True) as client:
            photo.write_text("something private")
            assert client.get("/api/files/0/media").status_code == 404
            assert Image.open(io.BytesIO(client.get("/api/keyframes/0/preview").content)).size == (192, 144)
            assert client.delete("/api/files/0").status_code == 204
        assert (len(library), photo.exists()) == (0, True)


def test_the_command_serves_read_only_and_sees_what_another_process_adds(tmp_path):
    (photo,) = save_scenes(tmp_path, [0])
    photo = photo.rename(tmp_path / os.fsdecode(b"caf\xe9.png"))
    command = [sys.executable, "-m", "cbindex", "serve", tmp_path / "library.cbi", "--port", "0", "--json"]
    with (
        cbindex.Library(tmp_path / "library.cbi") as library,
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
    ):
        try:
            with httpx.Client(
                base_url=json.loads(server.stdout.readline())["url"], timeout=120, trust_env=False
            ) as client:
                assert search(client, photo.read_bytes()) == []
                library.add(photo)
                assert [(hit["path"], hit["verified"]) for hit in search(client, photo.read_bytes())] == [
                    (str(photo), True)
                ]
                assert client.delete("/api/files/0").status_code == client.put("/api/not-a-copy/0/1").status_code == 403
        finally:
            server.terminate()


def test_pages_and_offline_marks(served, letter):
    upright = scene(2, (150, 200))
    query = encoded(Image.fromarray(upright), "PNG")
    with served(letter.with_name("letters.cbi")) as client:
        (hit,) = search(client, query, k=1)
        assert (hit["page"], hit["pages"], hit["size"], hit["online"]) == (2, 3, [150, 200], True)
        preview = Image.open(io.BytesIO(client.get(f"/api/keyframes/{hit['keyframe']}/preview").content))
        assert np.abs(np.asarray(preview, float) - upright).mean() < 15
        letter.unlink()
        assert not search(client, query)[0]["online"]
        file = client.get(f"/api/files/{hit['file']}").json()
        assert (file["online"], [each["page"] for each in file["keyframes"]]) == (False, [1, 2, 3])
