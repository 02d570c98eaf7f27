"""Slow work, off the event loop. Reads and writes have threads of their own, so that a search never waits for a write.

Work whose client leaves before it has begun is dropped.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fastapi import HTTPException, Request

from cbindex.collection.store import Store
from cbindex.errors import StoreError
from cbindex.server import limits
from cbindex.server.answers import busy
from cbindex.threads import core_count, pausing

if TYPE_CHECKING:
    from cbindex.library import Library

Result = TypeVar("Result")
Target = TypeVar("Target", Store, "Library")


class ReadQueue:
    """Runs one read for each core. A read that finds no core in time is refused."""

    def __init__(self) -> None:
        self._threads = _Threads(max(2, core_count()), limits.QUEUE_SECONDS)

    async def run(self, request: Request, read: Callable[[], Result]) -> Result:
        return await self._threads.run(request, read, nullcontext)


class WriteQueue(Generic[Target]):
    """Runs one write at a time, on a store or a library. With None for that, the server is read-only.

    A write waits for other processes' writes for as long as its client does.
    """

    def __init__(self, target: Target | None) -> None:
        self._target: Target | None = target
        self._threads = _Threads(1, wait_seconds=None)
        self.enabled = target is not None

    async def run(self, request: Request, write: Callable[[Target], Result]) -> Result:
        target = self._target
        if target is None:
            raise _read_only()
        store = target if isinstance(target, Store) else target.store
        return await self._threads.run(request, lambda: write(target), store.transaction)


class WaitQueue:
    """Finishes a store's background work on a thread of its own, so that neither reads nor writes queue behind it."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._threads = _Threads(1, wait_seconds=None)
        self._is_closing = False

    async def run(self, request: Request, wait: Callable[[Store], Result]) -> Result:
        store = self._store
        if store is None:
            raise _read_only()
        return await self._threads.run(request, lambda: wait(store), lambda: pausing(self._stop_if_closing))

    def _stop_if_closing(self) -> None:
        if self._is_closing:
            raise StoreError("the server is shutting down")

    def close(self) -> None:
        """Give up the work, which may have minutes to go."""
        self._is_closing = True
        if self._store is not None:
            with self._store.paused():
                self._threads.close()


def _read_only() -> HTTPException:
    return HTTPException(403, "this server is read-only: start it with --write to allow changes")


class _Threads:
    """Work waits for a thread on the event loop, where it can be dropped, and never in the pool's own queue."""

    def __init__(self, count: int, wait_seconds: float | None) -> None:
        self._pool = ThreadPoolExecutor(count, "cbindex-server")
        self._free = asyncio.Semaphore(count)
        self._wait_seconds = wait_seconds

    async def run(
        self, request: Request, work: Callable[[], Result], lock: Callable[[], AbstractContextManager[Any]]
    ) -> Result:
        """Do `work` inside `lock()`, unless the client has left by the time that it has the lock."""
        abandoned = threading.Event()

        def if_still_wanted() -> Any:
            with lock():
                return None if abandoned.is_set() else work()

        job: asyncio.Task[Result] = asyncio.create_task(self._on_a_free_thread(if_still_wanted))
        departure = asyncio.create_task(_disconnection(request))
        try:
            await asyncio.wait([job, departure], return_when=asyncio.FIRST_COMPLETED)
            if job.done():
                return job.result()
            departure.result()
            raise HTTPException(408, "the client has left")
        finally:
            abandoned.set()
            job.cancel()
            departure.cancel()

    def close(self) -> None:
        self._pool.shutdown()

    async def _on_a_free_thread(self, work: Callable[[], Result]) -> Result:
        try:
            async with asyncio.timeout(self._wait_seconds):
                await self._free.acquire()
        except TimeoutError:
            raise busy() from None
        running = asyncio.get_running_loop().run_in_executor(self._pool, work)
        running.add_done_callback(self._release)
        await asyncio.wait([running])  # if this task is cancelled, the thread goes on and keeps its place
        return running.result()

    def _release(self, finished: asyncio.Future[Any]) -> None:
        self._free.release()
        finished.exception()  # marks it as seen, or asyncio would log the failure of abandoned work


async def _disconnection(request: Request) -> None:
    """Returns once the client has gone. The route has already read what it needs of the body."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
