import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import cbindex
from cbindex.server import limits
from cbindex.threads import pause

URL = "/api/collections/vectors"


def test_update_count_delete_and_wait(served, collection):
    with served(collection.path, writable=True) as client, served(collection.path) as reader:
        change = {"ids": [1, 2], "metadata": {"odd": None, "name": "Ada"}}
        for verb, body in ("update", change), ("delete", {"where": {}}), ("wait", None):
            assert reader.post(f"{URL}/{verb}", json=body).status_code == 403
        assert client.post(f"{URL}/update", json=change).json() == {"rows": 2}
        assert client.post(f"{URL}/update", json={"ids": [2], "metadata": [{"age": 36}]}).json() == {"rows": 1}
        for verb, body, status in [
            ("update", {"ids": [1, 999], "metadata": {"lost": True}}, 404),
            ("update", {"ids": [1, 2], "metadata": [{}]}, 422),
            ("delete", {}, 422),
            ("delete", {"where": None}, 422),
            ("delete", {"ids": [1], "where": {}}, 422),
            ("scan", {"where": {"odd": {"~": 1}}}, 422),
        ]:
            assert client.post(f"{URL}/{verb}", json=body).status_code == status
        assert client.post("/api/collections/other/scan", json={}).status_code == 404
        assert reader.post(f"{URL}/count", json={"where": {"odd": 1}}).json() == {"rows": 149}
        assert client.post(f"{URL}/delete", json={"where": {"odd": 1}}).json() == {"rows": 149}
        assert client.post(f"{URL}/wait").status_code == 204
        (facts,) = reader.get("/api/info").json()["collections"]
    assert facts["fields"] == {"odd": {"number": 149}, "name": {"text": 2}, "age": {"number": 1}}
    assert collection.metadata([1, 2]) == [{"name": "Ada"}, {"name": "Ada", "age": 36}]


@pytest.mark.parametrize(("verb", "reach"), [("search", {"k": 30}), ("range", {"radius": 2})])
def test_among_excluding_and_a_filter_for_each_query(served, collection, rows, monkeypatch, verb, reach):
    monkeypatch.setattr("cbindex.server.vectors.routes._PAIRS_AT_ONCE", 2 * len(rows))
    body = reach | {"vectors": rows[:3].tolist(), "among": list(range(40)), "excluding": [0, 1], "metadata": True}
    with served(collection.path) as client:
        found = client.post(f"{URL}/{verb}", json=body | {"where": [{"odd": 1}, None, {"odd": 7}]}).json()
        assert client.post(f"{URL}/{verb}", json=body | {"among": []}).json()["ids"] == [[], [], []]
        for bad in {"where": [None] * 4}, {"among": ["a"]}, {"excluding": [0] * (limits.LISTED_IDS + 1)}:
            assert client.post(f"{URL}/{verb}", json=body | bad).status_code == 422
    for query, (distances, kinds) in enumerate(zip(cdist(rows[:3], rows[:40]), ([1], [0, 1], []), strict=True)):
        near = [row for row in distances.argsort().tolist() if distances[row] <= reach.get("radius", np.inf)]
        expected = [row for row in near if row > 1 and row % 2 in kinds][: reach.get("k")]
        assert found["ids"][query] == expected
        assert found["metadata"][query] == [{"odd": row % 2} for row in expected]


def test_a_scan_gives_a_line_a_row(served, collection, rows):
    with served(collection.path) as client:
        everything = client.post(f"{URL}/scan", json={}).text
        odd = client.post(f"{URL}/scan", json={"where": {"odd": 1}, "vectors": False}).text
        nothing = client.post(f"{URL}/scan", json={"where": {"odd": 7}})
    assert [json.loads(line)["vector"] for line in everything.splitlines()] == rows.tolist()
    assert list(map(json.loads, odd.splitlines())) == [{"id": id, "metadata": {"odd": 1}} for id in range(1, 300, 2)]
    assert (nothing.status_code, nothing.text) == (200, "")


@pytest.fixture
def long(tmp_path):
    """More text than sockets buffer, so that a scan must wait for its client."""
    with cbindex.create(tmp_path / "long.cbi", 4, auto_index=False) as collection:
        collection.add(np.zeros((4000, 4)), metadata=[{"text": "x" * 8000}] * 4000)
        yield collection


def until_a_scan_is_taken(client):
    deadline = time.monotonic() + 60
    while client.post(f"{URL}/scan", json={"where": {"text": ""}}).status_code == 503:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_slow_scan_shows_one_commit_and_holds_nothing_up(served, long, monkeypatch):
    monkeypatch.setattr(limits, "SCANS", 1)
    with served(long.path, writable=True) as client:
        with client.stream("POST", f"{URL}/scan", json={}):
            assert client.post(f"{URL}/scan", json={}).status_code == 503
        until_a_scan_is_taken(client)
        with client.stream("POST", f"{URL}/scan", json={}) as scan:
            assert client.post(f"{URL}/delete", json={"where": {}}).json() == {"rows": 4000}
            assert client.post(f"{URL}/wait").status_code == 204
            assert client.post(f"{URL}/search", json={"vectors": [[0, 0, 0, 0]]}).json()["ids"] == [[]]
            assert [json.loads(line)["id"] for line in scan.iter_lines()] == list(range(4000))


def test_a_scan_that_nobody_reads_is_broken_off(served, long, monkeypatch):
    monkeypatch.setattr(limits, "SCANS", 1)
    monkeypatch.setattr(limits, "UNREAD_SECONDS", 0.1)
    with served(long.path) as client, client.stream("POST", f"{URL}/scan", json={}) as scan:
        until_a_scan_is_taken(client)
        with pytest.raises(httpx.RemoteProtocolError):
            scan.read()


def test_a_long_wait_holds_up_neither_requests_nor_shutdown(served, collection, monkeypatch):
    begun = threading.Event()
    ended = threading.Event()

    def endless(_):
        begun.set()
        try:
            while True:
                pause()
                time.sleep(0.01)
        finally:
            ended.set()

    monkeypatch.setattr(cbindex.Collection, "wait", endless)
    monkeypatch.setattr("cbindex.server.running._GRACE_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool, served(collection.path, writable=True) as client:
        pool.submit(client.post, f"{URL}/wait")
        assert begun.wait(60)
        assert client.post(f"{URL}/delete", json={"ids": [1]}).json() == {"rows": 1}
        assert client.post(f"{URL}/count", json={}).json() == {"rows": 299}
    assert ended.is_set()
