"""The application: the routes of one kind of store, the page, and the guard around them."""

import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from cbindex.collection.store import Store
from cbindex.library import Library
from cbindex.server import duplicates, files, pictures, vectors
from cbindex.server.answers import PROBLEMS, explain_errors
from cbindex.server.guard import Guard, cookie_for
from cbindex.server.workers import Workers

_PAGE = Path(__file__).with_name("page")


def create_app(path: str | os.PathLike[str], *, token: str | None = None, writable: bool = False) -> FastAPI:
    """An ASGI application for the store at `path`, with its kernels warm. It closes the store when it shuts down."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with stores:
            yield

    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(
        title="cbindex",
        version=version("cbindex"),
        docs_url=None,
        redoc_url=None,
        responses=PROBLEMS,
        lifespan=lifespan,
        redirect_slashes=False,
    )
    with ExitStack() as opening:
        _add_store(app, opening, path, writable)
        stores = opening.pop_all()

    @app.get("/api/health")
    async def health() -> dict[str, str]:
        """Answers once the server is ready, also without a token and under overload."""
        return {"status": "ready"}

    @app.post("/api/session", status_code=204)
    async def session(request: Request, response: Response) -> None:
        """Trade the token for a cookie, as a browser sends no header for pictures and videos."""
        if token:
            secure = request.url.scheme == "https"
            response.set_cookie(*cookie_for(token), httponly=True, samesite="strict", secure=secure)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    explain_errors(app)
    app.add_middleware(Guard, token=token)
    return app


def _add_store(app: FastAPI, stores: ExitStack, path: str | os.PathLike[str], writable: bool) -> None:
    store, workers = stores.enter_context(Store(path, readonly=not writable, create=False)), Workers()
    if "library" not in store.blobs:
        vectors.warm(store)
        vectors.add_routes(app, store, store if writable else None, workers)
        return
    # Searches go through a read-only library in any case, so that none of them starts to build a signature.
    writer = stores.enter_context(Library(path, create=False)) if writable else None
    library = stores.enter_context(Library(path, readonly=True))
    pictures.warm(library)
    pictures.add_routes(app, library, workers)
    files.add_routes(app, library, writer, workers)
    duplicates.add_routes(app, library, writer)
