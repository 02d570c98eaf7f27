"""A library's duplicates. The first search for them may take long, so it runs beside the requests that wait for it."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Query, Request

from cbindex.errors import InputError
from cbindex.library import Duplicate, Library
from cbindex.server import limits
from cbindex.server.answers import Json
from cbindex.server.library.files import Id, ShownFile
from cbindex.server.workers import WriteQueue

_WAIT_SECONDS = 10  # before a 202: longer means fewer requests, but a proxy may give up on one


@dataclass(frozen=True, kw_only=True)
class Pair(Duplicate):
    """Two files that share a picture or footage."""

    files: tuple[ShownFile, ShownFile]


@dataclass
class Pairs:
    """`total` is null while the search goes on."""

    pairs: list[Pair]
    total: int | None


class _LatestDuplicates:
    """The latest search for duplicates. Only the event loop touches it."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._thread = ThreadPoolExecutor(1, "cbindex-duplicates")
        self._search: Future[list[Pair]] | None = None

    async def pairs(self) -> list[Pair] | None:
        """None while the search goes on. Once it is delivered the next starts afresh, as drives come and go."""
        search = self._search = self._search or self._thread.submit(self._find)
        await asyncio.wait([asyncio.wrap_future(search)], timeout=_WAIT_SECONDS)
        if not search.done():
            return None
        if self._search is search:
            self._search = None
        return search.result()

    def outdate(self) -> None:
        self._search = None

    def _find(self) -> list[Pair]:
        pairs = []
        for found in self._library.duplicates(threads=1):  # the other cores stay free for searches
            with suppress(InputError):  # removed meanwhile
                a, b = (ShownFile.of(self._library.file(path)) for path in (found.a, found.b))
                pairs.append(Pair(**vars(found), files=(a, b)))
        return pairs


def add_routes(app: FastAPI, library: Library, writes: WriteQueue[Library]) -> None:
    """`library` keeps its verdicts if it is open for writing."""
    latest = _LatestDuplicates(library)

    @app.get("/api/duplicates", response_model=Pairs, responses={202: {"model": Pairs, "description": "Ask again"}})
    async def duplicates(start: Id = 0, limit: Annotated[int, Query(ge=1, le=limits.FILES_PER_PAGE)] = 100) -> Json:
        """Pairs of copies. In a large library the answer is 202 until the search has finished."""
        if (pairs := await latest.pairs()) is None:
            return Json(Pairs([], None), 202)
        return Json(Pairs(pairs[start : start + limit], len(pairs)))

    @app.put("/api/not-a-copy/{a}/{b}", status_code=204)
    async def dismiss(request: Request, a: Id, b: Id) -> None:
        """Keep two files off the list of duplicates."""
        await writes.run(request, lambda writer: writer.not_a_copy(a, b))
        latest.outdate()

    @app.delete("/api/not-a-copy/{a}/{b}", status_code=204)
    async def restore(request: Request, a: Id, b: Id) -> None:
        """Let two files be listed as duplicates again."""
        await writes.run(request, lambda writer: writer.not_a_copy(a, b, undo=True))
        latest.outdate()
