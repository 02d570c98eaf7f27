"""Which structure suits this data: measure them all, and write a report."""

import hashlib
import logging
import platform
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name

from cbindex import __version__
from cbindex.errors import InputError
from cbindex.evaluation.comparison.answers import exact_answers
from cbindex.evaluation.comparison.contender import Contender
from cbindex.evaluation.comparison.loading import load_problem
from cbindex.evaluation.comparison.peers import peers_named
from cbindex.evaluation.comparison.problem import Problem, Workload
from cbindex.evaluation.comparison.report import write_report
from cbindex.evaluation.comparison.results import Point, Results
from cbindex.evaluation.comparison.structures import Indexed, Planner
from cbindex.evaluation.comparison.trial import Timing, Trial, read_journal
from cbindex.indexes import registry
from cbindex.kernels import isa
from cbindex.threads import core_count

__all__ = [
    "Contender",
    "Indexed",
    "Planner",
    "Point",
    "Problem",
    "Results",
    "Timing",
    "Workload",
    "compare",
    "default_contenders",
    "load_problem",
    "peers_named",
]

_log = logging.getLogger("cbindex")


def compare(
    data: Any,
    out: str | Path,
    contenders: Iterable[Contender | str] | None = None,
    workloads: Iterable[Workload] = (Workload(),),
    *,
    dims: Sequence[int] = (),
    sizes: Sequence[int] = (),
    recall: float = 0.95,
    budget: float | None = 600,
    timing: Timing = Timing(),  # noqa: B008
    cache: str | Path | None = None,
    resume: bool = True,
    isolate: bool = True,
    on_point: Callable[[Point], None] | None = None,
) -> Results:
    """Measure each contender under each workload; write results.csv, results.json and report.html to `out`.

    `data` is a `Problem`, or what `load_problem` takes. A contender may be a structure's name, or "cbindex" for the
    planner; the default is all of these. `dims` and `sizes` repeat the comparison on reduced copies of the data, and
    `recall` is the level at which the report ranks. The `budget`, in seconds, is shared out evenly;
    compilation comes on top.

    Running again measures only what is missing, unless `resume` is False. Built indexes are kept, and used again, if a
    `cache` folder is given. With `isolate=False` contenders run in this process, where a budget cannot stop a build.
    """
    out = Path(out)
    workloads = list(dict.fromkeys(workloads))
    chosen = _contenders(contenders)
    problem = data if isinstance(data, Problem) else load_problem(data)
    problem = replace(problem, filtered=any(workload.share < 1 for workload in workloads))
    if not workloads or min([*dims, *sizes], default=1) < 1 or not (budget is None or budget > 0):
        raise InputError("give at least one workload, and dims, sizes and a budget above 0")
    problems = [
        problem,
        *(problem.reduced(dim) for dim in sorted(set(dims) - {problem.dim})),
        *(problem.subset(size) for size in sorted(set(sizes) - {len(problem)})),
    ]
    runner = _Runner(out, Path(cache) if cache else None, workloads, timing, resume, isolate)
    jobs = [(problem, contender) for problem in problems for contender in chosen]
    results = Results([], _environment(problem, chosen))
    end = time.monotonic() + (budget or 0)
    (out / "journals").mkdir(parents=True, exist_ok=True)
    try:
        for place, (problem, contender) in enumerate(jobs):
            _log.info("%d of %d: %s on %d x %d", place + 1, len(jobs), contender.name, len(problem), problem.dim)
            seconds = (end + runner.compile_seconds - time.monotonic()) / (len(jobs) - place) if budget else None
            for point in runner.points(problem, contender, seconds):
                results.points.append(point)
                if on_point:
                    on_point(point)
    finally:  # after Ctrl-C too, what was measured is worth reading
        if results.points:
            results.write(out)
            write_report(results, out / "report.html", recall)
    return results


def default_contenders() -> list[str]:
    """The planner, then every registered structure."""
    return ["cbindex", *registry.names()]


class _Runner:
    """Runs the trials whose points the journals still lack."""

    def __init__(
        self, out: Path, cache: Path | None, workloads: list[Workload], timing: Timing, resume: bool, isolate: bool
    ) -> None:
        self._out = out
        self._cache = cache or out / "cache"
        self._keeps_builds = cache is not None
        self._workloads = workloads
        self._timing = timing
        self._resume = resume
        self._isolate = isolate
        self.compile_seconds = 0.0

    def points(self, problem: Problem, contender: Contender, seconds: float | None) -> list[Point]:
        """All of a contender's points on a problem, earlier ones included, then what is missing and why."""
        refusals = {workload: contender.refusal(problem, workload) for workload in self._workloads}
        served = [workload for workload, refusal in refusals.items() if refusal is None]
        for why in dict.fromkeys(filter(None, refusals.values())):
            _log.info("%s is skipped: %s", contender.name, why)
        build = _named(contender, contender.fingerprint(problem))
        hardware = platform.node(), get_host_cpu_name(), isa.ACTIVE
        name = _named(contender, build, problem.digest, astuple(contender), self._timing, hardware)
        journal = self._out / "journals" / f"{name}.jsonl"
        if not self._resume:
            journal.unlink(missing_ok=True)

        failure = None
        due = [workload for workload in served if workload not in read_journal(journal)[1]]
        if due and (seconds is None or seconds > 0):
            folder = self._cache / problem.digest
            answers = {workload: exact_answers(problem, workload, folder) for workload in due}
            trial = Trial(contender, problem, answers, folder / build, journal, self._timing, seconds)
            earlier = len(read_journal(journal)[0])
            failure = self._run(trial)
            new_points = read_journal(journal)[0][earlier:]
            self.compile_seconds += max((point.compile_seconds or 0 for point in new_points), default=0)

        measured, finished = read_journal(journal)
        points = [replace(point, data=problem.name) for point in measured if point.workload in served]
        for workload, refusal in refusals.items():
            if workload not in finished or refusal:
                status = "skipped" if refusal else "failed" if failure else "unfinished"
                reason = refusal or failure or "the budget ran out; the same command goes on from here"
                points.append(Point.blank(contender, problem, workload, status=status, reason=reason))
        return points

    def _run(self, trial: Trial) -> str | None:
        """Why it failed, if it did."""
        try:
            failure = trial.run_apart() if self._isolate else trial.run_here()
        finally:
            if not self._keeps_builds:
                shutil.rmtree(trial.build_folder, ignore_errors=True)
        if failure:
            _log.warning("%s failed: %s", trial.contender.name, failure)
        return failure


def _contenders(given: Iterable[Contender | str] | None) -> list[Contender]:
    contenders = [
        each if isinstance(each, Contender) else Planner() if each == "cbindex" else Indexed(each)
        for each in (default_contenders() if given is None else given)
    ]
    names = [contender.name for contender in contenders]
    if not names or len(set(names)) < len(names):
        raise InputError(f"give at least one contender, and no two of one name, not {names}")
    return contenders


def _named(contender: Contender, *identity: object) -> str:
    """A file name that a person can place, and that changes with `identity`."""
    words = re.sub(r"\W+", "-", contender.name, flags=re.ASCII)[:60].strip("-")
    return f"{words}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"


def _environment(problem: Problem, contenders: list[Contender]) -> dict[str, Any]:
    versions = {"Python": platform.python_version(), "cbindex": __version__}
    versions |= {name: version(name) for name in ("numpy", "numba")}
    for contender in contenders:
        versions |= contender.versions()
    usual = default_contenders()
    return {
        "date": time.strftime("%Y-%m-%d %H:%M %Z"),
        "queries": problem.queries.shape[0],
        "seed": problem.seed,
        "processor": f"{get_host_cpu_name()} ({platform.machine()}), {core_count()} cores, {isa.ACTIVE} kernels",
        "system": platform.platform(),
        "versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
        "contenders": "; ".join(repr(each) for each in contenders if each.name not in usual) or "the defaults",
    }
