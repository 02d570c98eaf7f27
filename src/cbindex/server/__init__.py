"""A store behind an HTTP API and a page. It needs the `server` extra."""

from cbindex.server.app import create_app
from cbindex.server.running import serve

__all__ = ["create_app", "serve"]
