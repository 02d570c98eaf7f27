"""`with` blocks that end, wherever a Ctrl-C lands.

Python may raise KeyboardInterrupt at the very start of an `__exit__`, or the very end of an `__enter__`. contextlib's
generator then stays suspended for as long as the traceback lives, which in a notebook is until the next error. Were it
a transaction, the thread's later writes would join it, and be lost.
"""

import contextlib
import weakref
from collections.abc import Callable, Generator, Iterator
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_managed = contextlib.contextmanager(lambda generator: generator)


class _WatchedExit:
    """Gives each `with` statement an `__exit__` of its own, and closes the generator if that is dropped unfinished."""

    def __get__(self, block: "_Block | None", owner: type) -> Callable[..., Any]:
        if block is None:
            return _Block.exit
        watched = partial(block.exit)
        generator = block.generator
        block.watch = weakref.ref(watched, lambda _: generator.close())
        return watched


class _Block:
    def __init__(self, generator: Generator[Any, None, None]) -> None:
        self.generator = generator
        self.watch: object = None
        self._manager = _managed(generator)

    def __enter__(self) -> Any:
        return self._manager.__enter__()

    def exit(self, *error: Any) -> bool | None:
        try:
            return self._manager.__exit__(*error)
        finally:
            self.watch = None
            self.generator.close()

    __exit__ = _WatchedExit()


def contextmanager(
    function: Callable[Arguments, Iterator[Value]],
) -> Callable[Arguments, contextlib.AbstractContextManager[Value]]:
    """As in contextlib. Use it for every block that holds a transaction, a stage or a lock."""

    @wraps(function)
    def block(*arguments: Arguments.args, **options: Arguments.kwargs) -> Any:
        return _Block(function(*arguments, **options))  # type: ignore[arg-type]

    return block
