"""Making `fork` safe while other threads work. The child has none of them, so a lock that one held would stay held.

The fork waits for a lock that guards what must not be left half done. Of any other, the child gets a new one.
"""

import importlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

_IMPORTED_LATE = ("cbindex", "llvmlite", "numba", "numpy", "scipy", "sklearn", "threadpoolctl")
_LONGEST_IMPORT = 30.0  # seconds; it may be waiting for an import of the thread that forks

_guards: list[Callable[[ExitStack], object]] = []
_locks: weakref.WeakSet["Lock"] = weakref.WeakSet()
_forking = threading.local()


class Lock(AbstractContextManager[None]):
    """A lock that a forked child finds free."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def guard(enter: Callable[[ExitStack], object]) -> None:
    """Before each fork, let `enter` take locks on a stack, which parent and child both unwind."""
    _guards.append(enter)


def _wait_for_imports() -> None:
    """Python frees its global import lock in a child, but not those of single modules."""
    locks: dict[str, Any] = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    deadline = time.monotonic() + _LONGEST_IMPORT
    while time.monotonic() < deadline:
        late = (lock() for name, lock in locks.copy().items() if name.partition(".")[0] in _IMPORTED_LATE)
        if all(lock is None or lock.owner in (None, threading.get_ident()) for lock in late):
            return
        time.sleep(0.01)


def _before() -> None:
    held = _forking.held = ExitStack()
    _wait_for_imports()
    if numba := sys.modules.get("numba.core.compiler_lock"):  # first: it takes long, and the guards hold up searches
        held.enter_context(numba.global_compiler_lock)
    for enter in _guards:
        enter(held)
    if llvm := sys.modules.get("llvmlite.binding.ffi"):  # last: the garbage collector takes it at any point
        held.enter_context(llvm.lib._lock)


def _in_child() -> None:
    for lock in _locks:
        lock._lock = threading.Lock()
    _forking.held.close()


os.register_at_fork(before=_before, after_in_parent=lambda: _forking.held.close(), after_in_child=_in_child)
