"""Clocks that stop while numba compiles."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from numba.core import event


class CompileClock(event.Listener):  # type: ignore[misc]
    """Counts the `seconds` during which any thread compiles, or loads what was compiled before."""

    def __init__(self) -> None:
        self.seconds = self._cpu_seconds = 0.0
        self._depth = 0
        self._lock = threading.Lock()

    @classmethod
    @contextmanager
    def running(cls) -> Iterator[Self]:
        clock = cls()
        with event.install_listener("numba:compiler_lock", clock):
            yield clock

    def working_time(self) -> float:
        return time.perf_counter() - self.seconds

    def working_cpu_time(self) -> float:
        return time.process_time() - self._cpu_seconds

    def on_start(self, _: object) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._start = time.perf_counter(), time.process_time()

    def on_end(self, _: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self.seconds += time.perf_counter() - self._start[0]
                self._cpu_seconds += time.process_time() - self._start[1]
