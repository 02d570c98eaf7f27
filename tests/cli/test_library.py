import json

import pytest
from pictures import EDITS, save_scenes
from PIL import Image

from cbindex.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four photos and a crop of each, numbered in pairs, and the library of them."""
    folder = tmp_path_factory.mktemp("cli")
    for original in save_scenes(folder / "photos", range(0, 8, 2)):
        EDITS["cropped"](Image.open(original)).save(original.with_stem(f"{int(original.stem) + 1:03}"))
    assert main(["add", str(folder / "library"), str(folder / "photos"), "--signature", "hsv162:hues=6"]) == 0
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(command, status=0):
        capsys.readouterr()
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return [json.loads(line) for line in printed.out.splitlines()] if "--json" in command else "".join(printed)

    return run


def test_add_lists_each_file(run, folder):
    (folder / "notes.txt").write_text("hello")
    assert run("add library photos/000.png notes.txt --json") == [
        {"path": str(folder / "photos/000.png"), "status": "unchanged", "reason": None},
        {"path": str(folder / "notes.txt"), "status": "skipped", "reason": "not in a known format"},
    ]
    assert "no file or folder" in run("add new mistyped", status=1)
    assert not (folder / "new").exists()


def test_search(run, folder):
    (answer,) = run("search library photos/002.png absent.png -k 3 --json", status=1)
    assert answer["query"] == "photos/002.png"
    assert [(hit["path"], hit["time"]) for hit in answer["hits"] if hit["verified"]] == [
        (str(folder / "photos" / name), None) for name in ("002.png", "003.png")
    ]
    assert "no confident match" in run("search library photos/002.png --region 0,0,9,9")
    (answer,) = run("search library photos/002.png --signature ca --radius 0.001 --json")
    assert [hit["distance"] for hit in answer["hits"]] == [pytest.approx(0, abs=1e-4)]
    assert "003.png" not in run("search library photos/002.png --negative photos/003.png")


def test_info(run):
    (info,) = run("info library --json")
    assert (info["photos"], info["keyframes"]) == (8, 8)
    assert {each["signature"]: each["dim"] for each in info["signatures"]}["hsv162"] == 54


def test_evaluate(run, folder):
    default, mixed = run(
        "evaluate library --groups 2 --signature default --signature colour=2,asmk -k 2 --plot p.png --json"
    )
    assert (default["queries"], default["map"], default["precision"], default["anmrr"]) == (8, 1, 0.5, 0)
    assert mixed["signature"] == "colour=2,asmk"
    assert Image.open(folder / "p.png").width > 500
    assert run("evaluate library --folders -k 7 --json")[0]["precision"] == 1
    (folder / "truth.csv").write_text("query,relevant\nphotos/001.png,photos/000.png\n")
    assert run("evaluate library --csv truth.csv --json")[0]["map"] == 1


def test_duplicates_and_remove(run):
    run("add second photos")
    assert [pair["relation"] for pair in run("duplicates second --json")] == ["contained"] * 4
    run("duplicates second --not-a-copy photos/000.png photos/001.png")
    assert "1 removed; the library holds 7" in run("remove second photos/002.png")
    assert len(run("duplicates second --json")) == 2
    assert "none of these" in run("remove second photos/002.png", status=1)
