import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cbindex.cli import main
from cbindex.errors import InputError
from cbindex.server import create_app, limits
from cbindex.server.running import server_for
from cbindex.server.vectors import routes as vectors

TOKEN = "a-token-for-these-tests"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_its_own_pages_may_ask(client, headers, status):
    assert client.get("/api/info", headers=headers).status_code == status


@pytest.mark.parametrize("options", [["--host", "0.0.0.0"], ["--host", ""], ["--token", "short"]])
def test_no_socket_opens_without_a_sound_token(collection, options, monkeypatch, capsys):
    monkeypatch.delenv("CBINDEX_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    assert main(["serve", str(collection.path), *options]) == 1
    assert "token" in capsys.readouterr().err


def test_a_token_or_its_cookie_opens_the_api(served, collection):
    with served(collection.path, token=TOKEN) as client:
        assert client.get("/api/health").status_code == 200
        assert client.get("/api/info").status_code == 401
        assert client.post("/api/session", headers={"Authorization": "Bearer wrong"}).status_code == 401
        session = client.post("/api/session", headers={"Authorization": f"Bearer {TOKEN}"})
        assert TOKEN not in session.headers["set-cookie"]
        assert client.get("/api/info", headers={"Origin": "http://site.example"}).status_code == 403
        assert client.get("/api/info").status_code == 200


def under_root_path(app):
    server = server_for(app)
    server.config.root_path = "/tools/cbi"
    return server


def with_own_root_path(app):
    app.root_path = "/tools/cbi"
    return server_for(app)


@pytest.mark.parametrize(
    ("deploy", "prefix"),
    [(under_root_path, ""), (with_own_root_path, ""), (with_own_root_path, "/tools/cbi"), (None, "/tools/cbi")],
)
def test_the_token_is_needed_under_a_prefix(served, mounted, collection, deploy, prefix):
    """With no prefix in the request, a proxy has stripped it."""
    delete = f"{prefix}/api/collections/vectors/delete"
    with served(collection.path, deploy or mounted, token=TOKEN, writable=True) as client:
        assert client.post(delete, json={"ids": [7]}).status_code == 401
        for path in "/api/info", "/openapi.json", "/unknown", "/page/%2e%2e/api/info", "/api/health/", "//api/info":
            assert client.get(f"{client.base_url}{prefix}{path}").status_code == 401, path
        for path in "/", "/page/main.js", "/api/health":
            assert client.get(prefix + path).status_code == 200, path
        assert 7 in collection

        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert client.get(f"{prefix}/api/info", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert "Path=/tools/cbi;" in client.post(f"{prefix}/api/session").headers["set-cookie"]
        assert client.post(delete, json={"ids": [7]}).json() == {"rows": 1}


def test_a_bare_prefix_leads_to_the_page(served, collection):
    with served(collection.path, with_own_root_path, token=TOKEN) as client:
        assert client.get("/tools/cbi").headers["location"] == "/tools/cbi/"


def test_an_empty_token_is_not_taken_for_none(collection):
    with pytest.raises(InputError, match="token is empty"):
        create_app(collection.path, token="")


def test_a_long_body_is_refused_whether_or_not_it_says_so(client, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    request = client.build_request("POST", "/api/search", files={"image": bytes(2000)})
    for content in request.read(), iter([request.read()]):
        headers = {"Content-Type": request.headers["Content-Type"]}
        assert client.post("/api/search", content=content, headers=headers).status_code == 413


@pytest.mark.parametrize(("limit", "value"), [("PENDING_REQUESTS", 2), ("QUEUE_SECONDS", 0.05)])
def test_overload_gives_503_and_passes(served, collection, monkeypatch, limit, value):
    started, release, answer = threading.Semaphore(0), threading.Event(), vectors._answer

    def slowly(*arguments):
        started.release()
        release.wait(60)
        return answer(*arguments)

    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(vectors, "_answer", slowly)
    monkeypatch.setattr("cbindex.server.workers.core_count", lambda: 2)
    with served(collection.path) as client, ThreadPoolExecutor(2) as clients:

        def ask():
            return client.post("/api/collections/vectors/search", json={"vectors": [[0, 0, 0, 0]]}).status_code

        held = [clients.submit(ask) for _ in range(2)]
        assert all(started.acquire(timeout=60) for _ in held)
        during = ask(), client.get("/api/health").status_code
        release.set()
        assert (during, [each.result() for each in held], ask()) == ((503, 200), [200, 200], 200)
