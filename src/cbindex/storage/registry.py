"""The stores that this process has open. LMDB's locks break if a process opens a file twice, or shares it by a fork."""

import os
import threading
import weakref
from contextlib import ExitStack
from pathlib import Path

from cbindex import forking
from cbindex.storage.environment import Environment
from cbindex.storage.mdb.datafile import replaced

_by_folder: weakref.WeakValueDictionary[tuple[int, int], Environment] = weakref.WeakValueDictionary()
_environments: weakref.WeakSet[Environment] = weakref.WeakSet()  # also those whose file has been replaced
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
            if environment is not None and environment.shares_lock_file_with(folder):
                raise replaced(folder)
            environment = _by_folder[identity] = Environment(folder, durable, readonly)
            _environments.add(environment)
        environment.handles.append(None)
        return environment


def _hold_still(held: ExitStack) -> None:
    held.enter_context(_opening)
    for environment in list(_environments):
        environment.hold_still(held)


def _in_child() -> None:
    for environment in list(_environments):
        environment.forget_parent()


forking.guard(_hold_still)
os.register_at_fork(after_in_child=_in_child)
