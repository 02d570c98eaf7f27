import csv
import json
import os
import signal
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import cbindex
from cbindex import cli
from cbindex.errors import InputError
from cbindex.evaluation.compare import Contender, Point, Problem, Results, Timing, Workload, compare, load_problem
from cbindex.evaluation.comparison import trial
from cbindex.evaluation.comparison.answers import exact_answers
from cbindex.evaluation.comparison.peers import peers_named

random = np.random.default_rng(0)
ROWS, QUERIES = (random.normal(size=(count, 8)).astype(np.float32) for count in (600, 20))
PROBLEM = Problem(ROWS, QUERIES)
QUICK = {"timing": Timing(repeats=1, least_seconds=0), "isolate": False, "budget": None}
calls = []


@dataclass
class Partial(Contender):
    """Brute force that returns its first `right` hits and repeats the last of them."""

    label: str = "partial"

    @property
    def name(self):
        return self.label

    def build(self, problem, folder, threads):
        calls.append("build")
        self.rows = problem.rows

    def save(self, folder):
        self.rows.tofile(folder / "rows")

    def load(self, problem, folder):
        self.rows = np.fromfile(folder / "rows", np.float32).reshape(-1, problem.dim)
        return True

    def ladders(self, problem, workload):
        return [[{"right": right} for right in (1, 5, 10, 11)]]

    def searcher(self, workload, setting):
        calls.append(setting["right"])
        places = np.minimum(np.arange(workload.k), setting["right"] - 1)
        return lambda queries: cdist(queries, self.rows).argsort(axis=1)[:, places]


@pytest.mark.parametrize(
    ("metric", "offset", "brute"),
    [("l2", 1e4, "euclidean"), ("cosine", 0, "cosine"), ("dot", 0, lambda a, b: -a @ b), ("l1", 0, "cityblock")],
)
def test_exact_answers_hold_ties_filters_and_ranges(tmp_path, metric, offset, brute):
    problem = Problem(
        np.tile(ROWS[:100], (2, 1)) + np.float32(offset), QUERIES + np.float32(offset), metric, filtered=True
    )
    distances = cdist(problem.queries.astype(float), problem.rows.astype(float), brute)
    for workload in Workload(k=3), Workload(k=3, share=0.25), Workload(radius=float(np.quantile(distances, 0.1))):
        passing = np.where(problem.draws < workload.share, distances, np.inf)
        limit = np.sort(passing)[:, 2:3] if workload.radius is None else workload.radius
        expected = [set(np.flatnonzero(row)) for row in passing <= limit]
        answers = exact_answers(problem, workload, tmp_path)
        assert [set(ids) for ids in np.split(answers.ids, answers.starts[1:-1])] == expected
        assert answers.recall([np.array(list(ids)[: 3 if workload.radius is None else None]) for ids in expected]) == 1
        assert answers.recall([np.arange(200)] * 20) < 0.2


def test_one_build_serves_all_workloads_and_later_runs(tmp_path):
    def run(*workloads, **options):
        calls.clear()
        return compare(PROBLEM, tmp_path / "out", [Partial()], workloads, cache=tmp_path / "cache", **QUICK, **options)

    first = run(Workload(), Workload(k=5, batch=7))
    assert calls == ["build", 1, 5, 10, 1, 5]
    assert [point.recall for point in first.points] == [0.1, 0.5, 1, 0.2, 1]
    assert {(point.queries, point.bytes) for point in first.points} == {(20, ROWS.nbytes)}
    assert Results.read(tmp_path / "out") == first
    assert (run(Workload()).points, calls) == (first.points[:3], [])
    assert (len(run(Workload(), Workload(k=1)).points), calls) == (4, [1])
    assert (len(run(Workload(), resume=False).points), calls) == (3, [1, 5, 10])


def test_a_spent_budget_is_reported_and_resumed(tmp_path):
    spent = compare(PROBLEM, tmp_path, [Partial()], **QUICK | {"budget": 1e-9})
    assert [point.status for point in spent.points] == ["unfinished"]
    assert compare(PROBLEM, tmp_path, [Partial()], **QUICK).distinct("status") == ["ok"]
    assert not list((tmp_path / "cache").rglob("rows"))


def test_failures_are_shown_and_spoil_nothing(tmp_path, monkeypatch):
    class Crashing(Contender):  # this module cannot be imported by another process, so not a Partial
        def build(self, problem, folder, threads):
            pass

        def ladders(self, problem, workload):
            return [[{"right": 1}, {"right": 2}]]

        def searcher(self, workload, setting):
            if setting["right"] > 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return lambda queries: np.arange(10)

    class Raising(Partial):
        def build(self, problem, folder, threads):
            raise RuntimeError("no <luck>")

    class Endless(Contender):
        def build(self, problem, folder, threads):
            signal.pause()

    crashed = compare(PROBLEM, tmp_path, [Crashing()]).points
    assert [(point.status, point.reason) for point in crashed] == [("ok", None), ("failed", "crashed: Killed")]
    monkeypatch.setattr(trial, "_GRACE", 0)
    assert "raise the budget" in compare(PROBLEM, tmp_path, [Endless()], budget=0.1).points[0].reason

    compare(PROBLEM, tmp_path, [Raising("=1+1"), Partial("<b>$\\x$")], **QUICK)
    page, table = (tmp_path / "report.html").read_text(), (tmp_path / "results.csv").read_text()
    assert "RuntimeError: no &lt;luck&gt;" in page
    assert "<b>$" not in page
    assert next(csv.DictReader(table.splitlines()))["contender"] == "'=1+1"


def test_front_and_interpolation():
    def point(name, recall, qps):
        return Point(name, "data", 1, 1, "l2", Workload(), recall=recall, qps=qps, exact=recall == 1, code=name)

    points = [
        point("a", 0.9, 400),
        point("a", 0.8, 300),
        point("a", 0.98, 100),
        point("b", 1, 50),
        point("c", 0.5, 900),
    ]
    results = Results(points)
    assert [each.qps for each in results.front()] == [900, 400, 100, 50]
    assert [results.speed_at(recall) for recall in (0.6, 0.94, 0.99)] == pytest.approx([400, 200, 50])
    assert results.select(contender="c").speed_at(0.9) is None
    assert [each.qps for each in results.ranking(0.95)] == [100, 50, 900]
    assert [each.code for each in results.recommended(0.95).values()] == ["a", "b"]


def test_peers_find_the_exact_answers(tmp_path):
    workloads = [Workload(batch=20), Workload(radius=0.3), Workload(share=0.5, batch=20)]
    results = compare(Problem(ROWS, QUERIES, "cosine"), tmp_path, peers_named(), workloads, **QUICK)
    assert not results.select(status="failed").points
    assert len(results.select(status="ok", radius=0.3).distinct("contender")) >= 3  # scikit-learn is always there
    assert min(point.recall for case in results.cases() if case.fastest() for point in case.ranking(1)) >= 0.99


def test_problems_from_stores_and_arrays(tmp_path):
    with cbindex.create(tmp_path / "a.cbi", 8, "l1", weights=np.arange(8)) as collection:
        collection.add(ROWS)
    problem = load_problem(tmp_path / "a.cbi", query_count=30)
    assert (problem.metric, problem.metric_options["weights"].tolist()) == ("l1", list(range(8)))
    assert (len(problem), sorted([*problem.rows[:, 0], *problem.queries[:, 0]])) == (570, sorted(ROWS[:, 0]))
    assert load_problem(sparse.coo_array(ROWS)).queries.shape == (60, 8)
    with pytest.raises(InputError, match="row 1 holds NaN"):
        load_problem([[1.0], [np.nan]])
    planar = Problem(ROWS[:, :2] @ ROWS[:2], QUERIES[:, :2] @ ROWS[:2])
    reduced = planar.reduced(2)
    assert cdist(reduced.queries, reduced.rows) == pytest.approx(cdist(planar.queries, planar.rows), abs=1e-4)


def test_the_command_recommends_code_that_runs(tmp_path, capsys):
    np.savez(tmp_path / "set.npz", data=ROWS, queries=QUERIES)
    command = ["compare", str(tmp_path / "set.npz"), "--out", str(tmp_path), "--structures", "ivf", "--sizes", "300"]
    assert cli.main([*command, "--json"]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert {(line["rows"], line["status"]) for line in lines} == {(600, "ok"), (300, "ok")}
    assert all(line["recall"] == 1 for line in lines if line["exact"])
    assert "data:image/svg+xml" in (tmp_path / "report.html").read_text()

    assert cli.main(command) == 0
    shown = capsys.readouterr().out
    with cbindex.create(None, 8) as sigs:
        sigs.add(ROWS)
        scope = {"sigs": sigs, "queries": QUERIES}
        exec("\n".join(line.strip() for line in shown.split("For exact answers:\n")[1].splitlines()[:2]), scope)
    assert np.array_equal(scope["hits"].ids, cdist(QUERIES, ROWS).argsort(axis=1)[:, :10])


def test_a_skipped_contender_is_announced_with_its_reason(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("cbindex.evaluation.comparison.peers.find_spec", lambda _: None)
    with caplog.at_level("INFO", "cbindex"):
        compare(PROBLEM, tmp_path, peers_named(["hnswlib"]), **QUICK)
    assert "Hnswlib is skipped: hnswlib is not installed: the peers extra brings it" in caplog.messages


def test_bits_are_packed_as_a_collection_packs_them():
    problem = load_problem(ROWS > 0, QUERIES > 0, metric="hamming")
    np.testing.assert_array_equal(problem.rows, np.packbits(ROWS > 0, axis=1))
    assert problem.queries.shape == (20, 1)


def test_the_columns_of_queries_are_matched_to_those_of_the_data(tmp_path):
    rows = pd.DataFrame(ROWS, columns=list("abcdefgh"))
    queries = pd.DataFrame(QUERIES, columns=rows.columns)[list("defghabc")]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    queries.to_parquet(tmp_path / "queries.parquet")
    with cbindex.create(None, 8, auto_index=False) as collection:
        collection.add(rows)
        for data in rows, tmp_path / "rows.csv", collection:
            for asked in queries, tmp_path / "queries.parquet":
                np.testing.assert_array_equal(load_problem(data, asked).queries, QUERIES)
    with pytest.raises(InputError, match="not those of the data"):
        load_problem(rows, queries.add_suffix("x"))


def test_speed_is_that_of_the_fastest_pass_counted_in_queries(tmp_path, monkeypatch):
    timed = trial._timed
    seconds = iter([4.0, 2.0, 5.0])
    monkeypatch.setattr(trial, "_timed", lambda *given, **named: timed(*given, **named)._replace(seconds=next(seconds)))
    monkeypatch.setattr(Partial, "ladders", lambda *_: [[{"right": 10}]])
    (point,) = compare(PROBLEM, tmp_path, [Partial()], [Workload(batch=7)], isolate=False, budget=None).points
    assert point.qps == len(QUERIES) / 2


def test_other_rows_are_measured_afresh(tmp_path):
    for rows in ROWS, ROWS[::-1]:
        calls.clear()
        assert compare(Problem(rows, QUERIES), tmp_path, [Partial()], **QUICK).points[-1].recall == 1
        assert "build" in calls


def test_a_structure_is_given_the_filter_and_the_radius(tmp_path):
    results = compare(PROBLEM, tmp_path, ["flat"], [Workload(share=0.25), Workload(radius=2.0)], **QUICK)
    assert results.distinct("recall") == [1]
