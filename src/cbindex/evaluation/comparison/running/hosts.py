"""Where trials live between their turns: in this process, or in one that can be stopped and may crash."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import cloudpickle  # unlike pickle, it can send a class that a script or a notebook defines

from cbindex.evaluation.comparison.contender import Contender
from cbindex.evaluation.comparison.running.blas import blas_variables
from cbindex.evaluation.comparison.running.clock import CompileClock
from cbindex.evaluation.comparison.running.passes import Timing
from cbindex.evaluation.comparison.running.trial import Questions, Trial

Request = Callable[[Trial], Any]

_CLOSING_SECONDS = 5


class Entry(NamedTuple):
    contender: Contender
    folder: Path  # for its build


class Reply(NamedTuple):
    value: Any = None
    failure: str | None = None
    compile_seconds: float = 0


class Host:
    """Runs trials in this process."""

    def __init__(self, entries: dict[str, Entry], questions: Questions, timing: Timing) -> None:
        self._clock = CompileClock()
        self._clock.start()
        self._trials = {name: Trial(*entry, timing, questions, self._clock) for name, entry in entries.items()}

    def ask(self, name: str, request: Request, limit: float | None = None) -> Reply:
        """Apply `request` to a contender's trial. Only a host apart can enforce the `limit`, in seconds."""
        before = self._clock.seconds
        try:
            reply = Reply(request(self._trials[name]))
        except Exception as error:
            reply = Reply(failure=" ".join(f"{type(error).__name__}: {error}".split()))
        return reply._replace(compile_seconds=self._clock.seconds - before)

    def close(self) -> None:
        for name in self._trials:
            self.ask(name, Trial.release)
        self._clock.stop()


class HostApart:
    """A `Host` in a process of its own. If that dies, the next request starts another, which loads the builds."""

    def __init__(self, entries: dict[str, Entry], questions: Questions, timing: Timing) -> None:
        self._arguments = entries, questions, timing
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, name: str, request: Request, limit: float | None = None) -> Reply:
        try:
            if self._process is None:
                self._start()
            self._connection.send_bytes(cloudpickle.dumps((name, request)))
            if self._connection.poll(limit):
                return Reply(*self._connection.recv())
            failure = f"stopped after {limit:.0f} s: raise the budget"
        except (EOFError, ConnectionError):
            failure = self._cause_of_death()
        self._stop(0)
        return Reply(failure=failure)

    def close(self) -> None:
        self._stop(_CLOSING_SECONDS)

    def _start(self) -> None:
        arguments = cloudpickle.dumps(self._arguments)
        self._connection, theirs = Pipe()
        self._errors = TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                env=os.environ | blas_variables() | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self._connection.send_bytes(arguments)

    def _cause_of_death(self) -> str:
        status = self._process.wait() if self._process else 0
        if status < 0:
            return f"crashed: {signal.strsignal(-status)}"
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {status}"

    def _stop(self, patience: float) -> None:
        process, self._process = self._process, None
        if process:
            self._connection.close()
            self._errors.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
            process.kill()
            process.wait()


def serve(descriptor: int) -> None:
    """The process of a `HostApart`. It ends when its connection is closed."""
    connection = Connection(descriptor)
    host = Host(*pickle.loads(connection.recv_bytes()))
    with suppress(EOFError):
        while True:
            connection.send(tuple(host.ask(*pickle.loads(connection.recv_bytes()))))
    host.close()
