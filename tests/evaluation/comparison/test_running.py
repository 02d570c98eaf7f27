import importlib
import os
import signal
import time
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import threadpoolctl
from contenders import METADATA, PROBLEM, QUERIES, QUICK, ROWS, Partial, events

from cbindex.evaluation.compare import Contender, Problem, Results, Timing, Workload, compare, peers_named
from cbindex.evaluation.comparison.running import passes, schedule
from cbindex.kernels import isa

pytestmark = pytest.mark.usefixtures("no_plots")


def turns():
    """What the contenders were asked, each run of equal requests once."""
    return [event for event, _ in groupby(events)]


def test_one_build_serves_all_workloads_and_later_runs(tmp_path):
    def run(*workloads, **options):
        events.clear()
        return compare(PROBLEM, tmp_path / "out", [Partial()], workloads, cache=tmp_path / "cache", **QUICK, **options)

    first = run(Workload(), Workload(k=5, batch=7))
    assert events.count(("partial", "build")) == 1
    assert [point.recall for point in first.points] == [0.2, 0.5, 1, 0.4, 1]
    assert {(point.queries, point.bytes) for point in first.points} == {(20, ROWS.nbytes)}
    assert Results.read(tmp_path / "out") == first
    assert (run(Workload()).points, events) == (first.points[:3], [])
    assert len(run(Workload(), resume=False).points) == 3
    assert [what for _, what in turns()] == [5, 10, 2]


def test_contenders_take_turns_and_each_gets_a_point_before_any_gets_two(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule.random.Random, "shuffle", lambda *_: None)
    compare(PROBLEM, tmp_path, [Partial("a"), Partial("b")], **QUICK | {"timing": Timing(3, least_seconds=0)})
    assert turns()[:4] == [("a", "build"), ("a", 5), ("b", "build"), ("b", 5)]
    assert turns()[4:10] == [("a", 10), ("b", 10)] * 3


def test_a_spent_budget_is_shared_reported_and_resumed(tmp_path, monkeypatch):
    def run(budget):
        events.clear()
        return compare(PROBLEM, tmp_path, list(map(Partial, "abc")), **QUICK | {"budget": budget})

    monkeypatch.setattr(time, "monotonic", lambda: len(events))  # a build takes 1, and a point 2
    assert run(5).select(status="ok").distinct("contender") == ["a", "b"]
    spent = run(4)
    assert events[0] == ("c", "build")
    assert spent.select(status="unfinished").distinct("contender") == ["a", "b", "c"]
    assert run(None).distinct("status") == ["ok"]
    assert "build" not in [what for _, what in events]
    assert not list((tmp_path / "cache").rglob("rows"))


def test_speed_is_the_median_pass_with_the_slowest_and_fastest(tmp_path, monkeypatch):
    read = passes.Stopwatch.read
    speeds = iter([1000.0, 40.0, 10.0, 20.0])  # the first is on the tuning queries
    monkeypatch.setattr(passes.Stopwatch, "read", lambda watch: read(watch)._replace(qps=next(speeds)))
    monkeypatch.setattr(Partial, "ladders", lambda *_: [[{"right": 10}]])
    (point,) = compare(PROBLEM, tmp_path, [Partial()], **QUICK | {"timing": Timing(3, least_seconds=0)}).points
    assert (point.qps_low, point.qps, point.qps_high, point.passes) == (10, 20, 40, 3)


def test_a_pass_counts_queries_and_leaves_writes_out(monkeypatch):
    now = [0.0]

    def taking(seconds):
        return lambda: now.append(now[-1] + seconds)

    monkeypatch.setattr(time, "perf_counter", lambda: now[-1])
    watch = passes.Stopwatch()
    assert len(watch.run(taking(2), [passes.TimedCall(7, (), [taking(1)])] * 5, seconds=8, least_calls=1)) == 3
    timed = watch.read()
    assert (timed.qps, timed.p50_ms, timed.write_ms) == (3.5, 2000, 1000)


@pytest.mark.parametrize("batch", [1, 30])
def test_settings_are_chosen_on_queries_that_are_not_reported(tmp_path, batch):
    tuning = {query.tobytes() for query in QUERIES[PROBLEM.tuning]}
    sizes = set()

    class Overfit(Partial):
        def searcher(self, workload, setting):
            exact = super().searcher(workload, {"right": 10})
            honest = super().searcher(workload, setting)

            def search(queries):
                sizes.add(len(queries))
                return np.concatenate([(exact if each.tobytes() in tuning else honest)(each[None]) for each in queries])

            return search

    (point,) = compare(PROBLEM, tmp_path, [Overfit()], [Workload(batch=batch)], **QUICK).ranking(0.95)
    assert (point.setting, point.tuning_recall, point.recall, sizes) == ({"right": 1}, 1, 0.1, {batch})
    assert "0.100 ± 0.000 †" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_a_busy_machine_is_noticed(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(passes, "_others_seconds", lambda: time.perf_counter() / 2)
    monkeypatch.setattr(passes, "_LEAST_WATCHED", 0)
    results = compare(PROBLEM, tmp_path, [Partial()], **QUICK | {"timing": Timing(10, least_seconds=0)})
    assert "other processes took" in results.warning()
    assert caplog.text.count("The machine was busy") == 1
    assert all("The machine was busy" in (tmp_path / name).read_text("utf-8") for name in ("report.html", "report.md"))

    idle = Results([replace(point, load=0.01, cpu_qps=point.qps) for point in results.points])
    assert idle.warning() is None
    assert "50% of their time" in Results([replace(point, cpu_qps=2 * point.qps) for point in idle.points]).warning()


def test_the_load_is_the_time_of_our_cores_that_is_not_ours(tmp_path, monkeypatch):
    lines = ["cpu  9 9 9 9 9 9 9 9 0 0", "cpu0 100 0 100 999 999 0 0 100 0 0", "cpu1 200 0 0 9 9 0 0 0 0 0"]
    (tmp_path / "stat").write_text("\n".join([*lines, "cpu2 999 0 0 0 0 0 0 0 0 0", "intr 1 2"]))
    monkeypatch.setattr(passes, "_PROCESSOR_TIMES", tmp_path / "stat")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(time, "process_time", lambda: 1)
    assert passes._others_seconds() == (500 / os.sysconf("SC_CLK_TCK") - 1) / 2


def test_each_pass_writes_the_same_rows_to_a_copy_of_the_build(tmp_path):
    histories = []

    class Changing(Partial):
        def load(self, problem, folder):
            self.file = folder / "written"
            return super().load(problem, folder)

        def replace(self, problem, row):
            with self.file.open("a") as file:
                print(row, file=file)

        def close(self):
            if hasattr(self, "file") and self.file.exists():
                histories.append(self.file.read_text())

    results = compare(PROBLEM, tmp_path, [Changing("a"), Partial()], [Workload(writes=0.5), Workload()], **QUICK)
    assert len(histories) == 6
    assert [len(history.split()) for history in set(histories)] == [10]
    assert [bool(point.write_ms) for point in results.select(contender="a").points] == [True] * 3 + [False] * 3
    assert results.select(status="skipped").distinct("reason") == ["it is not run with writes"]


def test_builds_that_memory_cannot_hold_are_loaded_for_each_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "_MEMORY_SHARE", 0)
    monkeypatch.setattr(Partial, "close", lambda self: events.append((self.label, "close")))
    assert compare(PROBLEM, tmp_path, [Partial()], **QUICK).distinct("recall") == [0.2, 0.5, 1]
    assert [what for _, what in turns()] == ["build", 5, "close", 10, "close", 2, "close"]


def test_failures_are_shown_and_spoil_nothing(tmp_path, monkeypatch):
    class Crashing(Partial):
        def searcher(self, workload, setting):
            if setting["right"] > 5 and workload.k == 10:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().searcher(workload, setting)

    class Endless(Contender):
        def build(self, problem, folder, threads):
            signal.pause()

    apart = QUICK | {"isolate": True}
    results = compare(PROBLEM, tmp_path, [Crashing("a"), Partial()], [Workload(), Workload(k=5)], **apart)
    assert [point.reason for point in results.select(contender="a", k=10).points] == [None, "crashed: Killed"]
    assert results.select(contender="partial").distinct("status") == results.select(k=5).distinct("status") == ["ok"]
    monkeypatch.setattr(schedule, "_GRACE", 0)
    assert "raise the budget" in compare(PROBLEM, tmp_path, [Endless()], budget=0.3).points[0].reason


@pytest.mark.skipif(isa.AVAILABLE[0] not in ("avx512", "avx2"), reason="only x86 has core types to choose from")
@pytest.mark.parametrize("chosen", [None, "Nehalem"])
def test_a_contender_apart_gets_the_blas_kernels_of_the_cpu_or_those_chosen(tmp_path, monkeypatch, chosen):
    pytest.importorskip("faiss")

    class Telling(Contender):
        def build(self, problem, folder, threads):
            importlib.import_module("faiss")
            pools = threadpoolctl.threadpool_info()
            raise RuntimeError(*{pool["architecture"] for pool in pools if pool["internal_api"] == "openblas"})

    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    if chosen:
        monkeypatch.setenv("OPENBLAS_CORETYPE", chosen)
    expected = chosen or ("SkylakeX" if isa.AVAILABLE[0] == "avx512" else "Haswell")
    assert compare(PROBLEM, tmp_path, [Telling()]).points[0].reason == f"RuntimeError: {expected}"


def test_other_rows_are_measured_afresh(tmp_path):
    for rows in ROWS, ROWS[::-1]:
        events.clear()
        assert compare(Problem(rows, QUERIES), tmp_path, [Partial()], **QUICK).points[-1].recall == 1
        assert ("partial", "build") in events


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_peers_find_the_exact_answers(tmp_path, metric):
    workloads = [Workload(batch=20), Workload(radius=0.3 if metric == "cosine" else -5), Workload(share=0.5, batch=20)]
    workloads += [Workload(match="tags"), Workload(writes=1)]
    problem = Problem(ROWS, QUERIES, metric, metadata=METADATA)
    results = compare(problem, tmp_path, peers_named(), workloads, recall=1, **QUICK)
    assert not results.select(status="failed").points
    if metric == "cosine":  # scikit-learn is always there
        assert len(results.select(status="ok", radius=0.3).distinct("contender")) >= 3
    best = [point for case in results.cases() for point in case.ranking(1)]
    assert [point for point in best if point.recall < (0.4 if point.lossy else 0.97)] == []


def test_a_skipped_contender_is_announced_with_its_reason(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("cbindex.evaluation.comparison.peers.peer.find_spec", lambda _: None)
    with caplog.at_level("INFO", "cbindex"):
        compare(PROBLEM, tmp_path, peers_named(["hnswlib"]), **QUICK)
    assert "Hnswlib is skipped: hnswlib is not installed: the peers extra brings it" in caplog.messages
