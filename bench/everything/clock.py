"""What a trial is, and how its time and memory are taken. Linux only."""

import ctypes
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil
from numba.core import event

from bench.server import COMMAND, send, serving

ENOUGH_SECONDS = 0.1  # quicker work is repeated
LONG_SECONDS = 0.3  # on the large input, longer work is run only once
LIBC = ctypes.CDLL(None)


@dataclass
class Trial:
    """One job on one input, as each interface does it."""

    python: Callable | None = None
    cli: Sequence | None = None  # the command's arguments
    http: Callable | None = None  # gives a server's process, its `connect`, and the requests to send
    peer: tuple[str, Callable] | None = None
    reset: Callable = lambda: None  # puts back what a run changes
    cap: int | None = None  # the MiB that the command may allocate, by RLIMIT_DATA
    note: str = ""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # the anonymous peak: what a call or a request adds, and all that a command holds


def anonymous(process):
    """Resident bytes that no file backs."""
    held = process.memory_info()
    return held.rss - held.shared


class Peak(threading.Thread):
    """Samples a process's anonymous memory for the length of a `with` block."""

    def __init__(self, process):
        super().__init__()
        self.process, self.done = process, threading.Event()
        self.first = self.most = anonymous(process)

    def run(self):
        with suppress(psutil.NoSuchProcess):
            while not self.done.wait(0.005):
                self.most = max(self.most, anonymous(self.process))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.join()


def cpu_seconds(process):
    """Finer than psutil's count, which goes in ticks."""
    LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock := ctypes.c_int()))
    return time.clock_gettime(clock.value)


def once(work, process):
    """The cost to `process` of one run, or None if this process compiled meanwhile."""
    with event.install_recorder("numba:compile") as compiled, Peak(process) as peak:
        cpu, start = cpu_seconds(process), time.perf_counter()
        work()
        wall, cpu = time.perf_counter() - start, cpu_seconds(process) - cpu
    return None if compiled.buffer else Cost(wall, cpu, (peak.most - peak.first) / 1e6)


def best(work, reset, warm, process=None):
    """The least times and the greatest memory of a few runs. Unless `warm`, the first may have much to load."""
    LIBC.malloc_trim(0)  # or memory that was freed earlier would hide what this work takes
    costs, end = [], time.perf_counter() + ENOUGH_SECONDS
    while len(costs) < (1 if warm and costs and costs[0].cpu > LONG_SECONDS else 2) or time.perf_counter() < end:
        reset()
        costs += filter(None, [once(work, process or psutil.Process())])
    walls, cpus, megabytes = zip(*costs, strict=True)
    return Cost(min(walls), min(cpus), max(megabytes))


def through_python(trial, warm):
    return best(trial.python, trial.reset, warm)


def through_peer(trial, warm):
    return best(trial.peer[1], lambda: None, warm)


def through_cli(trial, warm):
    """A new process, with its start. It is run again if it had to compile."""
    capped = ["sh", "-c", f'ulimit -d {trial.cap << 10} && exec "$@"', "sh"] if trial.cap else []
    for _ in range(2):
        trial.reset()
        before, start = psutil.Process().cpu_times(), time.perf_counter()
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with psutil.Popen([*capped, *COMMAND, *map(str, trial.cli)], **streams) as command, Peak(command) as peak:
            notices = command.communicate()[1]
        wall, after = time.perf_counter() - start, psutil.Process().cpu_times()
        if command.returncode:
            raise RuntimeError(notices)
        if "compiling" not in notices:
            cpu = after.children_user + after.children_system - before.children_user - before.children_system
            return Cost(wall, cpu, peak.most / 1e6)
    raise RuntimeError("the command compiles at every run")


def through_http(trial, warm):
    """The CPU time and the memory are the server's. Requests are encoded beforehand, and answers are not parsed."""
    server, connect, requests = trial.http()

    def ask():
        with connect() as connection:
            for request in requests:
                if (status := send(connection, request)[0]) not in (200, 204):
                    raise RuntimeError(f"{request[1]} was answered with {status}")

    return best(ask, trial.reset, warm, server)


INTERFACES = {"python": through_python, "cli": through_cli, "http": through_http}


class Workspace:
    """A folder for the inputs of one size, and the servers on them. `stack` closes all that it opens."""

    def __init__(self, scale, folder, stack):
        self.scale, self.folder, self.kept, self._servers = scale, folder, stack.enter_context, {}
        self.scratch = folder / "scratch"
        folder.mkdir()

    def served(self, store, requests):
        if store not in self._servers:
            self._servers[store] = self.kept(serving(store, "--write", "--quiet"))
        return *self._servers[store], requests

    def clear(self):
        shutil.rmtree(self.scratch, ignore_errors=True)

    def copy(self, store):
        """Put a copy of an open store in `scratch`."""
        self.clear()
        store.backup(self.scratch)
