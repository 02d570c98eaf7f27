"""One contender on one problem: build it, then measure it under each workload and setting.

A trial normally runs as a process of its own, so that it can be stopped, may crash, and inherits no thread pools.
"""

import copy
import gc
import importlib
import json
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cbindex.evaluation.comparison.answers import Answers
from cbindex.evaluation.comparison.clock import CompileClock
from cbindex.evaluation.comparison.contender import Contender, Setting
from cbindex.evaluation.comparison.problem import Problem, Workload
from cbindex.evaluation.comparison.results import Point
from cbindex.threads import core_count, slices

_WORTH_REPEATING = 0.8  # a lower recall is timed once
_LEAST_QUERIES = 20  # in a pass, however slow: fewer would save time, and blur the recall
_GRACE = 90  # seconds, for starting and compiling
_MOST_OVERRUN = 3  # times its share: more lets slow builds finish, and makes the budget mean less
_POINTS_EXPECTED = 12  # in a workload, for sharing out its time


@dataclass(frozen=True)
class Timing:
    """Each point is the fastest of several passes over the queries. None starts, or goes on, after `seconds`."""

    repeats: int = 3
    seconds: float = 10.0
    enough: float = 0.999  # the recall at which a run of settings ends
    least_seconds: float = 0.1  # quick passes are repeated more often, as one hiccup would spoil them

    def wants_more(self, passes: int, spent: float) -> bool:
        return not passes or (spent < self.seconds and (passes < self.repeats or spent < self.least_seconds))


class _Pass(NamedTuple):
    results: list[Any]
    latencies: list[float]
    seconds: float
    cpu_seconds: float


@dataclass
class Trial:
    contender: Contender
    problem: Problem
    answers: dict[Workload, Answers]
    build_folder: Path
    journal: Path  # gets a line for each point, and one for each finished workload
    timing: Timing
    seconds: float | None  # to build in, and to share among the points

    def run_here(self) -> str | None:
        """Returns why it failed, if it did."""
        try:
            replace(self, contender=copy.copy(self.contender)).run()
        except Exception as error:
            return " ".join(f"{type(error).__name__}: {error}".split())
        return None

    def run_apart(self) -> str | None:
        """As `run_here`, in a new process, which is stopped if it far overruns its time."""
        import cloudpickle  # unlike pickle, it can send a class that a script or a notebook defines

        limit = self.seconds and _MOST_OVERRUN * self.seconds + _GRACE
        try:
            finished = subprocess.run(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                input=cloudpickle.dumps(self),
                capture_output=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                timeout=limit,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"stopped after {limit:.0f} s: raise the budget"
        if finished.returncode < 0:
            return f"crashed: {signal.strsignal(-finished.returncode)}"
        last_line = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return (last_line or f"exit status {finished.returncode}") if finished.returncode else None

    def run(self) -> None:
        for module in self.contender.modules:
            importlib.import_module(module)
        with CompileClock.running() as self._clock:
            try:
                start = self._clock.working_time()
                seconds = self.seconds or np.inf
                blank = Point.blank(self.contender, self.problem, Workload(), **self._built())
                deadline = max(start + seconds, self._clock.working_time() + seconds / 2)  # even after a slow build
                for place, workload in enumerate(self.answers):
                    allowed = (deadline - self._clock.working_time()) / (len(self.answers) - place)
                    with threadpool_limits(workload.threads):
                        self._sweep(replace(blank, workload=workload), allowed)
            finally:
                self.contender.close()

    def _built(self) -> dict[str, Any]:
        """Load or build the contender, and say what building it cost."""
        record = self.build_folder / "build.json"
        folder = self.build_folder / "index"
        if record.exists() and self.contender.load(self.problem, folder):
            return dict(json.loads(record.read_text()))
        record.unlink(missing_ok=True)
        for attempt in range(2):  # a build that spent much of its time compiling is timed again
            if attempt:
                self.contender.close()
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            wall, cpu, compiling = self._timed_build(folder)
            if compiling <= wall / 4:
                break
        self.contender.save(folder)
        sizes = [file.stat() for file in folder.rglob("*") if file.is_file()]
        stored = sum(min(each.st_size, 512 * each.st_blocks) for each in sizes)  # a file may have holes
        costs = {"build_seconds": wall, "build_cpu_seconds": cpu, "bytes": stored or None}
        record.with_suffix(".partial").write_text(json.dumps(costs))
        record.with_suffix(".partial").replace(record)
        return costs

    def _timed_build(self, folder: Path) -> tuple[float, float, float]:
        """The seconds of work, by the clock and of CPU time, and those of compiling."""
        clock = self._clock
        with threadpool_limits(core_count()):
            wall = clock.working_time()
            cpu = clock.working_cpu_time()
            compiling = clock.seconds
            self.contender.build(self.problem, folder, core_count())
            return clock.working_time() - wall, clock.working_cpu_time() - cpu, clock.seconds - compiling

    def _sweep(self, blank: Point, allowed: float) -> None:
        workload = blank.workload
        queries = self.problem.queries
        batches = [self.contender.prepare(queries[run]) for run in slices(queries.shape[0], workload.batch)]
        known = [point for point in read_journal(self.journal)[0] if point.workload == workload]
        deadline = self._clock.working_time() + allowed
        measured = False
        seconds = min(self.timing.seconds, allowed / _POINTS_EXPECTED)
        for ladder in self.contender.ladders(self.problem, workload):
            points: list[Point] = []
            for setting in ladder:
                point = next((each for each in known if each.setting == setting), None)
                if point is None:
                    if measured and self._clock.working_time() > deadline:
                        return
                    point = self._measured(blank, setting, batches, seconds)
                    measured = True
                    self._note(point.as_record())
                points.append(point)
                if _has_converged(points, self.timing.enough):
                    break
        self._note({"finished": vars(workload)})

    def _measured(self, blank: Point, setting: Setting, batches: list[Any], seconds: float) -> Point:
        contender = self.contender
        workload = blank.workload
        search = contender.searcher(workload, setting)
        passes = list[_Pass]()
        timing = replace(self.timing, seconds=seconds)
        while timing.wants_more(len(passes), sum(each.seconds for each in passes)):
            compiling = self._clock.seconds
            timed = _timed(search, batches, seconds, least_calls=math.ceil(_LEAST_QUERIES / workload.batch))
            if self._clock.seconds > compiling:
                continue
            if not passes:
                found = [ids for result in timed.results for ids in contender.ids(result)]
                recall = self.answers[workload].recall(found)
                batches = batches[: len(timed.results)]
                count = min(len(batches) * workload.batch, self.problem.queries.shape[0])
                if len(found) != count:
                    raise ValueError(f"it gave {len(found)} results for {count} queries")
                works = list(map(contender.work, timed.results))
                exact = all(map(contender.is_exact, timed.results))
            if len(timed.results) == len(batches):
                passes.append(timed._replace(results=[]))
            if recall < _WORTH_REPEATING:
                break
        best = min(passes, key=lambda each: each.seconds)
        rows, refined, nodes = (np.sum(np.array(works), axis=0) / count).tolist() if works[0] else (None,) * 3
        p50, p99 = (1000 * np.quantile(best.latencies, [0.5, 0.99])).tolist()
        return replace(
            blank,
            setting=setting,
            queries=count,
            exact=exact,
            recall=recall,
            qps=count / best.seconds,
            cpu_qps=count / max(best.cpu_seconds, 1e-9),
            p50_ms=p50,
            p99_ms=p99,
            rows_examined=rows,
            distances=refined,
            nodes=nodes,
            compile_seconds=self._clock.seconds,
            code=contender.code(workload, setting),
        )

    def _note(self, record: dict[str, Any]) -> None:
        with self.journal.open("a") as file:
            file.write(f"\n{json.dumps(record)}")  # a line cut short by a kill then spoils only itself


def serve() -> None:
    """The process that `run_apart` starts."""
    sys.exit(pickle.load(sys.stdin.buffer).run_here())


def read_journal(journal: Path) -> tuple[list[Point], set[Workload]]:
    """The points measured so far, and the workloads whose sweep is finished."""
    points = []
    finished = set()
    for line in journal.read_text().splitlines() if journal.exists() else ():
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if "finished" in record:
            finished.add(Workload(**record["finished"]))
        else:
            points.append(Point.from_record(record))
    return points, finished


def _timed(search: Any, batches: Iterable[Any], seconds: float, least_calls: int) -> _Pass:
    results = []
    latencies = []
    clock = time.perf_counter
    gc.disable()  # the results that pile up here are the runner's, not the contender's
    try:
        cpu = time.process_time()
        deadline = clock() + seconds
        for batch in batches:
            start = clock()
            result = search(batch)
            end = clock()
            results.append(result)
            latencies.append(end - start)
            if end > deadline and len(results) >= least_calls:
                break
        return _Pass(results, latencies, sum(latencies), time.process_time() - cpu)
    finally:
        gc.enable()


def _has_converged(points: list[Point], enough: float) -> bool:
    """Whether recall is high enough, or has not risen while the time tripled."""
    last = points[-1]
    stalled = any(each.cpu_qps > 3 * last.cpu_qps and each.recall > last.recall - 0.001 > 0.1 for each in points)
    return last.recall >= enough or stalled
