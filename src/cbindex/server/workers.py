"""Searches run off the event loop, one for each core, and none waits for ever."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cbindex.server import limits
from cbindex.server.answers import busy
from cbindex.threads import core_count

Result = TypeVar("Result")


class Workers:
    def __init__(self) -> None:
        count = max(2, core_count())
        self._pool, self._free = ThreadPoolExecutor(count, "cbindex-server"), asyncio.Semaphore(count)

    async def run(self, work: Callable[[], Result]) -> Result:
        try:
            async with asyncio.timeout(limits.QUEUE_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise busy() from None
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work)
        finally:
            self._free.release()
