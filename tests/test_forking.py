"""A child works, whatever lock another thread held when it was forked."""

import importlib
import multiprocessing
import threading
import time

import pytest
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from cbindex import forking

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def child_finishes(job):
    (child := multiprocessing.get_context("fork").Process(target=job)).start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@pytest.mark.parametrize("lock", [forking.Lock(), global_compiler_lock, ffi.lib._lock], ids=["ours", "numba", "llvm"])
def test_a_lock_is_free_on_both_sides(lock):
    taken = threading.Event()

    def hold(seconds=0):
        with lock:
            taken.set()
            time.sleep(seconds)

    def hold_in_a_thread():
        (thread := threading.Thread(target=hold)).start()
        thread.join()

    threading.Thread(target=hold, args=(0.2,)).start()
    taken.wait()
    assert child_finishes(hold_in_a_thread)
    hold_in_a_thread()


def test_a_module_that_was_being_imported_is_whole(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import time, cbindex\ncbindex.started.set()\ntime.sleep(0.2)\nwhole = True")
    monkeypatch.setattr("cbindex.__path__", [*importlib.import_module("cbindex").__path__, str(tmp_path)])
    monkeypatch.setattr("cbindex.started", started := threading.Event(), raising=False)
    threading.Thread(target=importlib.import_module, args=("cbindex.slow",)).start()
    assert started.wait(60)
    assert child_finishes(lambda: importlib.import_module("cbindex.slow").whole)
