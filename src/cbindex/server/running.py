"""Serving an application on a socket."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from cbindex.errors import InputError
from cbindex.server import limits
from cbindex.server.app import create_app
from cbindex.server.guard import is_loopback

_SHORTEST_TOKEN = 16
_GRACE_SECONDS = 5  # for requests under way to finish after Ctrl-C


def serve(
    path: str | os.PathLike[str],
    host: str,
    port: int,
    *,
    token: str | None = None,
    writable: bool = False,
    ready: Callable[[str], None] = print,
) -> None:
    """Serve a store until interrupted. `ready` is given the URL once the kernels are warm."""
    if token is None and not is_loopback(host):
        raise InputError(f"other machines could reach {host!r}: set CBINDEX_TOKEN or give --token")
    if token is not None and (len(token) < _SHORTEST_TOKEN or not all("!" <= each <= "~" for each in token)):
        raise InputError(f"a token is at least {_SHORTEST_TOKEN} ASCII characters, without spaces")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    shown = f"[{host}]" if ":" in host else host
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does it only for its own sockets
        app = create_app(path, token=token, writable=writable)
        ready(f"http://{shown}:{listener.getsockname()[1]}/")
        with suppress(KeyboardInterrupt):
            server_for(app).run([listener])


def server_for(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_HeaderTimeoutProtocol,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)


class _HeaderTimeoutProtocol(H11Protocol):
    """Closes a connection on which no request's headers arrive in time. uvicorn would wait for them for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_timer = self._start_timer()

    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._header_timer = self._start_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _start_timer(self) -> asyncio.TimerHandle:
        return self.loop.call_later(limits.HEADER_SECONDS, self._close_unless_answering)

    def _close_unless_answering(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
