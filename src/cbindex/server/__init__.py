"""A store behind an HTTP API and a page. It needs the `server` extra.

Start at `app.py`, which puts the parts together. A request passes `guard.py`, reaches a route in `vectors/` or
`library/`, and does its slow work through `workers.py`. `running.py` opens the socket, and `page/` is the web page.
"""

from cbindex.extras import require

for _module in "fastapi", "python_multipart", "uvicorn":
    require(_module, "server")

from cbindex.server.app import create_app  # noqa: E402
from cbindex.server.running import serve  # noqa: E402

__all__ = ["create_app", "serve"]
