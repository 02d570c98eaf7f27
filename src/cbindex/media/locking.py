"""Letting threads take turns."""

import os
import threading


class ProcessLock:
    """A lock for the life of a module. A forked child gets it free, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _renew(self) -> None:
        self._lock = threading.Lock()
