"""What a comparison measured, and what follows from it."""

import csv
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from cbindex.evaluation.comparison.contender import Contender, Setting, spelled
from cbindex.evaluation.comparison.problem import Problem, Workload


@dataclass(frozen=True)
class Point:
    """One contender at one setting. Unless `status` is ok, it only gives the `reason` why something is missing."""

    contender: str
    data: str
    rows: int
    dim: int
    metric: str
    workload: Workload
    status: Literal["ok", "failed", "skipped", "unfinished"] = "ok"
    reason: str | None = None
    setting: Setting = field(default_factory=dict)
    exact: bool = False
    recall: float = math.nan
    qps: float = math.nan  # queries a second
    cpu_qps: float = math.nan  # queries a second of CPU time, over all threads
    p50_ms: float = math.nan  # per call
    p99_ms: float = math.nan
    queries: int = 0  # fewer than all if time was short
    rows_examined: float | None = None  # per query, as are the next two
    distances: float | None = None
    nodes: float | None = None
    build_seconds: float | None = None
    build_cpu_seconds: float | None = None
    compile_seconds: float | None = None  # up to this point of its trial; part of no other time
    bytes: int | None = None  # on disk, rows included
    code: str | None = None

    @classmethod
    def blank(cls, contender: Contender, problem: Problem, workload: Workload, **known: Any) -> "Point":
        return cls(contender.name, problem.name, len(problem), problem.dim, problem.metric, workload, **known)

    def as_record(self) -> dict[str, Any]:
        """Flat and fit for JSON: the workload's fields are among the others, and what is unknown is None."""
        record: dict[str, Any] = {}
        for name, value in vars(self).items():
            record |= vars(value) if name == "workload" else {name: None if value != value else value}
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Point":
        workload = Workload(**{each.name: record[each.name] for each in fields(Workload)})
        known = {each.name: record[each.name] for each in fields(cls) if record.get(each.name) is not None}
        return cls(workload=workload, **known)


@dataclass(frozen=True)
class Results:
    points: list[Point]
    environment: dict[str, Any] = field(default_factory=dict)  # versions, seed and hardware

    def select(self, **wanted: Any) -> "Results":
        """The points with these values, such as `contender="ivf"`, `workload=...`, `batch=1` or `dim=8`."""
        values = [(point, vars(point) | vars(point.workload)) for point in self.points]
        kept = [point for point, own in values if all(own[name] == value for name, value in wanted.items())]
        return Results(kept, self.environment)

    def distinct(self, name: str) -> list[Any]:
        """The values of a field, in order of appearance."""
        return list(dict.fromkeys(getattr(point, name) for point in self.points))

    def front(self) -> list[Point]:
        """The Pareto front: the points that none beats in both recall and speed, by rising recall."""
        front: list[Point] = []
        for point in sorted(self.select(status="ok").points, key=lambda each: (-each.recall, -each.qps)):
            if not front or point.qps > front[-1].qps:
                front.append(point)
        return front[::-1]

    def fastest(self, recall: float = 0) -> Point | None:
        """The fastest point with at least this recall."""
        return next((point for point in self.front() if point.recall >= recall), None)

    def speed_at(self, recall: float) -> float | None:
        """Queries a second at this recall, by the best contender, interpolated in log speed between its own points."""
        speeds = [_interpolated(self.select(contender=name).front(), recall) for name in self.distinct("contender")]
        return max(filter(None, speeds), default=None)

    def cases(self) -> list["Results"]:
        """One group of points for each problem and workload."""
        keys = dict.fromkeys((point.data, point.rows, point.dim, point.workload) for point in self.points)
        return [self.select(data=data, rows=rows, dim=dim, workload=workload) for data, rows, dim, workload in keys]

    def ranking(self, recall: float) -> list[Point]:
        """Each contender's fastest point with this recall, fastest first; then the best of those that fall short."""
        owns = [self.select(contender=name) for name in self.select(status="ok").distinct("contender")]
        best = [own.fastest(recall) or own.front()[-1] for own in owns]
        return sorted(best, key=lambda point: (-min(point.recall, recall), -point.qps))

    def recommended(self, recall: float) -> dict[str, Point]:
        """cbindex's fastest way to reach this recall, and its fastest exact one, by what each is for."""
        own = Results([point for point in self.points if point.code])
        promised = Results([point for point in own.points if point.exact and "recall" not in point.setting])
        best = own.fastest(recall)
        exact = promised.fastest(recall)
        choices = {
            f"For a recall of {recall:g}": None if exact and best and best.exact else best,
            "For exact answers": exact,
        }
        return {label: point for label, point in choices.items() if point}

    def write(self, folder: Path) -> None:
        """Write results.json and results.csv."""
        records = [point.as_record() for point in self.points]
        (folder / "results.json").write_text(json.dumps({"environment": self.environment, "points": records}, indent=1))
        with (folder / "results.csv").open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            table = csv.writer(file)
            table.writerows([*(record.keys() for record in records[:1]), *(_cells(each.values()) for each in records)])

    @classmethod
    def read(cls, folder: str | Path) -> "Results":
        """What `write` left in a folder."""
        stored = json.loads((Path(folder) / "results.json").read_text())
        return cls(list(map(Point.from_record, stored["points"])), stored["environment"])


def _interpolated(front: list[Point], recall: float) -> float | None:
    place = next((place for place, point in enumerate(front) if point.recall >= recall), None)
    if not place:
        return None if place is None else front[0].qps
    low, high = front[place - 1 : place + 1]
    return float(low.qps * (high.qps / low.qps) ** ((recall - low.recall) / (high.recall - low.recall)))


def _cells(values: Iterable[Any]) -> list[Any]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    cells = [spelled(value) if isinstance(value, dict) else value for value in values]
    return [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in cells]
