"""Requests that wait: for another process's write, for a core, or for a client that has gone quiet."""

import json
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from cbindex.server import limits, workers
from cbindex.server.vectors import routes

URL = "/api/collections/vectors"
QUERY = {"vectors": [[0, 0, 0, 0]]}
HOLDER = "import cbindex, sys\nwith cbindex.Store(sys.argv[1]) as store, store.transaction():\n print(); input()"


@contextmanager
def another_process_writes(path):
    command = [sys.executable, "-u", "-c", HOLDER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        try:
            yield
        finally:
            holder.communicate(b"\n")


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)


def send(client, method, path, body=None):
    """A connection on which this request has been sent."""
    text = json.dumps(body) if body else ""
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    connection = connect(client)
    connection.sendall(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode())
    return connection


def upsert(client, id):
    return send(client, "POST", f"{URL}/upsert", QUERY | {"ids": [id]})


def status(connection):
    return int(connection.recv(4096).split()[1])


@pytest.fixture
def waiting(monkeypatch):
    """Waits until the server's queues hold this many requests."""
    requests = []
    run = workers._Threads.run

    async def counted(*arguments):
        requests.append(None)
        try:
            return await run(*arguments)
        finally:
            requests.pop()

    def wait(count):
        deadline = time.monotonic() + 60
        while len(requests) != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    monkeypatch.setattr(workers._Threads, "run", counted)
    return wait


def test_writes_that_wait_keep_no_search_out_and_go_with_their_clients(served, collection, waiting):
    with served(collection.path, writable=True) as client, ExitStack() as cleanup:
        with another_process_writes(collection.path):
            with ExitStack() as leaving:
                for id in range(1000, 1000 + limits.PENDING_REQUESTS):
                    leaving.enter_context(upsert(client, id))
                waiting(limits.PENDING_REQUESTS)
                assert client.post(f"{URL}/search", json=QUERY).status_code == 200
                assert client.get("/api/info").status_code == 200
                assert client.post(f"{URL}/delete", json={"ids": [0]}).status_code == 503
            waiting(0)
            patient = cleanup.enter_context(upsert(client, 2000))
            waiting(1)
        assert status(patient) == 200
    assert sorted(collection.ids()) == [*range(300), 2000]


def test_a_librarys_abandoned_writes_are_dropped(client, archive, waiting):
    files = len(archive)
    with another_process_writes(archive.path):
        with send(client, "DELETE", "/api/files/1"), send(client, "DELETE", "/api/files/2"):
            waiting(2)
            assert client.post("/api/search?keyframe=0").status_code == 200
        waiting(0)
    assert client.delete("/api/not-a-copy/0/1").status_code == 204  # it queues behind what is left of them
    assert len(archive) == files


def test_an_abandoned_search_is_not_run(served, collection, waiting, monkeypatch):
    release = threading.Event()
    asked = []
    answer = routes._answer

    def slowly(collection, queries):
        asked.append(queries.k)
        release.wait(60)
        return answer(collection, queries)

    monkeypatch.setattr(routes, "_answer", slowly)
    monkeypatch.setattr(workers, "core_count", lambda: 2)
    with served(collection.path) as client, ExitStack() as cleanup:
        running = [cleanup.enter_context(send(client, "POST", f"{URL}/search", QUERY | {"k": 1})) for _ in range(2)]
        waiting(2)
        with send(client, "POST", f"{URL}/search", QUERY | {"k": 2}):
            waiting(3)
        waiting(2)
        release.set()
        assert list(map(status, running)) == [200, 200]
        client.post(f"{URL}/search", json=QUERY | {"k": 3})
    assert asked == [1, 1, 3]


def trickle(connection):
    """Send a byte at a time until the server answers or hangs up. Returns its answer."""
    with suppress(ConnectionError):
        for _ in range(1200):
            if select.select([connection], [], [], 0.05)[0]:
                return connection.recv(4096)
            connection.sendall(b"x")
        pytest.fail("the server holds the connection")
    return b""


@pytest.mark.parametrize("reused", [False, True])
@pytest.mark.parametrize("start", [b"", b"GET /api/in", b"GET /api/info HTTP/1.1\r\nHost: loc"])
def test_half_a_request_is_not_held(served, collection, monkeypatch, start, reused):
    monkeypatch.setattr(limits, "HEADER_SECONDS", 0.5)
    with served(collection.path) as client, send(client, "HEAD", "/") if reused else connect(client) as connection:
        assert not reused or status(connection) == 200
        connection.sendall(start)
        assert (trickle(connection) if start else connection.recv(1)) == b""


def test_a_slow_answer_is_not_cut_off(served, collection, monkeypatch):
    answer = routes._answer
    monkeypatch.setattr(limits, "HEADER_SECONDS", 0.5)
    monkeypatch.setattr(routes, "_answer", lambda *arguments: time.sleep(1) or answer(*arguments))
    with served(collection.path) as client:
        assert client.post(f"{URL}/search", json=QUERY).status_code == 200


def test_a_body_that_trickles_in_is_refused(served, collection, monkeypatch):
    monkeypatch.setattr(limits, "SILENT_SECONDS", 0.5)
    with served(collection.path) as client, connect(client) as connection:
        connection.sendall(f"POST {URL}/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n".encode())
        assert trickle(connection).startswith(b"HTTP/1.1 408")
