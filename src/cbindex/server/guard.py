"""What every request passes first: who may ask, how much they may send, and how many may wait."""

import asyncio
import hashlib
import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbindex.server import limits
from cbindex.server.answers import Json, Problem, busy

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"private, no-cache"),  # another store at this address has other files under the same ids
]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def cookie_for(token: str) -> tuple[str, str]:
    """A name and a value. Browsers share cookies between ports, so each token has a name of its own."""
    digest = hmac.new(token.encode(), b"cbindex cookie", hashlib.sha256).hexdigest()
    return f"cbindex-{digest[:8]}", digest[8:]


class Guard:
    """ASGI middleware. A request counts as pending until its answer starts, so a long download holds no place."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token, self._pending = app, token, set[int]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._pending.discard(id(scope))
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        try:
            self._admit(scope["path"], headers)
            receive = _bounded(receive, headers)
        except HTTPException as refusal:
            answer = Json(Problem(refusal.detail), refusal.status_code, refusal.headers)
            return await answer(scope, receive, send_guarded)
        self._pending.add(id(scope))
        try:
            await self._app(scope, receive, send_guarded)
        finally:
            self._pending.discard(id(scope))

    def _admit(self, path: str, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        if not self._token and not _names_loopback(host):  # a site that points its own name at this machine
            raise HTTPException(403, "without a token, this server answers only to localhost and loopback addresses")
        is_api = path.startswith("/api/")
        foreign = "origin" in headers and headers["origin"].lower().partition("://")[2] != host
        if foreign or (is_api and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            raise HTTPException(403, "pages of other sites may not use this server")
        if not is_api or path == "/api/health":
            return
        if self._token and not _knows(self._token, headers):
            detail = "this server needs its token: send the header Authorization: Bearer TOKEN"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if len(self._pending) >= limits.PENDING_REQUESTS:
            raise busy()


@lru_cache(16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _knows(token: str, headers: Headers) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        name, token = cookie_for(token)
        given = cookie_parser(headers.get("cookie", "")).get(name, "")
    return hmac.compare_digest(given.encode(), token.encode())


def _bounded(receive: Receive, headers: Headers) -> Receive:
    """Refuses a body that is too long: at once if it says so, and otherwise when it gets there."""
    most = limits.UPLOAD_BYTES if headers.get("content-type", "").startswith("multipart/") else limits.JSON_BYTES
    received, complete = 0, False

    def check(size: int) -> None:
        if size > most:
            raise HTTPException(413, f"the request is over the limit of {most >> 20} MiB: send less at a time")

    async def receive_bounded() -> Message:
        nonlocal received, complete
        try:
            async with asyncio.timeout(None if complete else limits.SILENT_SECONDS):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "the upload has stalled") from None
        received, complete = received + len(message.get("body", b"")), not message.get("more_body")
        check(received)
        return message

    check(int(headers.get("content-length", 0)))
    return receive_bounded
