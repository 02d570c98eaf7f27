"""The stores that this process has open. LMDB's locks break if a process opens a file twice, or shares it by a fork."""

import os
import threading
import weakref
from pathlib import Path

from cbindex.storage.environment import Environment

_by_folder: weakref.WeakValueDictionary[tuple[int, int], Environment] = weakref.WeakValueDictionary()
_environments: weakref.WeakSet[Environment] = weakref.WeakSet()  # also those whose file has been replaced
_forking: list[Environment] = []
_opening = threading.RLock()


def acquire(folder: Path, durable: bool, readonly: bool) -> Environment:
    """The one environment of this folder, with a new entry in its `handles`."""
    with _opening:
        status = folder.stat()
        identity = status.st_dev, status.st_ino
        environment = _by_folder.get(identity)
        if environment is not None:
            environment.close_if_unused()
        if environment is None or not environment.handles or not environment.is_in(folder):
            environment = _by_folder[identity] = Environment(folder, durable, readonly)
            _environments.add(environment)
        environment.handles.append(None)
        return environment


def _before_fork() -> None:
    _opening.acquire()
    _forking[:] = _environments
    for environment in _forking:
        environment.before_fork()


def _after_fork_in_parent() -> None:
    while _forking:
        _forking.pop().after_fork_in_parent()
    _opening.release()


def _after_fork_in_child() -> None:
    global _opening
    _opening = threading.RLock()
    while _forking:
        _forking.pop().after_fork_in_child()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
