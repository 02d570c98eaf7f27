"""Serving an application on a socket."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from cbindex.errors import InputError
from cbindex.server.app import create_app
from cbindex.server.guard import is_loopback

_SHORTEST_TOKEN = 16
_GRACE_SECONDS = 5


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
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does it only for its own sockets
        app = create_app(path, token=token, writable=writable)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS)
        ready(f"http://{shown}:{listener.getsockname()[1]}/")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
