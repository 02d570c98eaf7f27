"""The rows of one commit as JSON lines, read only as fast as the client takes them."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from fastapi import HTTPException, Request, Response
from starlette.types import Receive, Scope, Send

from cbindex.collection.collection import Collection
from cbindex.server import limits
from cbindex.server.answers import busy, encoded
from cbindex.server.vectors.models import ScanRequest
from cbindex.server.workers import ReadQueue

JSON_LINES = "application/x-ndjson"
_PAGE_VALUES = 1 << 15  # a larger page keeps a thread from searches for longer
_PAGE_ROWS = 256


def pages_of(collection: Collection, wanted: ScanRequest) -> Iterator[bytes]:
    rows = _PAGE_ROWS if collection.sparse else min(max(_PAGE_VALUES // collection.dim, 1), _PAGE_ROWS)
    for page in collection.scan(wanted.where, rows):
        yield b"".join(encoded(record) + b"\n" for record in page.records(wanted.vectors))


class ScanAnswer(Response):
    """Each page queues as a read. The status waits for the first; a later failure breaks the connection."""

    def __init__(self, begin: Callable[[], Iterator[bytes]], reads: ReadQueue, places: asyncio.Semaphore) -> None:
        super().__init__()
        self._begin = begin
        self._reads = reads
        self._places = places

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._places.locked():
            raise busy()
        read = partial(self._reads.run, Request(scope, receive))
        async with self._places:
            pages = await read(self._begin)
            try:
                page = await read(lambda: next(pages, b""))
                headers = [(b"content-type", JSON_LINES.encode())]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                with suppress(TimeoutError, HTTPException):  # the client reads no more, or the server is busy
                    while page:
                        async with asyncio.timeout(limits.UNREAD_SECONDS):
                            await send({"type": "http.response.body", "body": page, "more_body": True})
                        page = await read(lambda: next(pages, b""))
                    await send({"type": "http.response.body"})
            finally:
                pages = iter(())  # lets the commit go now, though a traceback may keep this frame
