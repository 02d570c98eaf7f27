"""A comparison as one HTML page that needs no other file."""

import base64
import io
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from cbindex.errors import MissingExtraError
from cbindex.evaluation.comparison import curves
from cbindex.evaluation.comparison.contender import spelled
from cbindex.evaluation.comparison.results import Point, Results

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2329; max-width: 72rem; margin: 2rem auto; padding: 0 1.25rem }
h1 { font-size: 1.7rem; margin-bottom: 0 } h2 { font-size: 1.25rem; margin: 2.5rem 0 .75rem }
p.quiet, small, th { color: #5a6570 } img { width: 100%; max-width: 60rem; display: block; margin: 1rem 0 }
.advice { display: flex; flex-wrap: wrap; gap: 1rem }
.advice div { flex: 1 1 24rem; min-width: 0; background: #f1f6fa; border-radius: 6px; padding: .8rem 1rem }
.advice b { display: block; font-size: 1.1rem } pre { margin: .5rem 0 0; font-size: 13px; white-space: pre-wrap }
.wide { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 13.5px }
th, td { padding: .3rem .5rem; border-bottom: 1px solid #e3e7ea; text-align: right; font-variant-numeric: tabular-nums }
th { font-weight: 500; vertical-align: bottom } td { white-space: nowrap }
:is(th, td):nth-child(-n+2) { text-align: left }
.prose td { white-space: normal; vertical-align: top } .prose td:first-child { width: 28% }
.bar { display: inline-block; width: 6rem; margin-left: .5rem; text-align: left }
.bar i { display: inline-block; height: .7em; min-width: 1px; background: #0072b2 }
summary { cursor: pointer; margin: .75rem 0 } ul { padding-left: 1.2rem }
"""
_WASTEFUL_SHARE = 0.5  # of the rows: a structure that examines more, and is slower than a scan, is advised against


def write_report(results: Results, path: Path, recall: float) -> None:
    """`recall` is the level at which contenders are ranked and one is recommended."""
    first = results.points[0]
    title = escape(f"Index structures on {', '.join(results.distinct('data'))}")
    page = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f'<p class="quiet">{first.rows:,} rows of {first.dim:,} values, under {escape(first.metric)}.</p>',
    ]
    alone = results.select(status="ok", threads=1).points
    if 4 * sum(point.qps < 0.7 * point.cpu_qps for point in alone) > len(alone):
        page.append("<p><b>The machine was busy</b>, so these speeds are rough. Measure again with --fresh.</p>")
    try:
        page += list(_sections(results, recall, _image))
    except MissingExtraError as error:
        logging.getLogger("cbindex").warning("the report has no plots: %s", error)
        page += _sections(results, recall, lambda *_: "")
    facts = [(escape(name), escape(str(value))) for name, value in results.environment.items()]
    page += ["<h2>How it was measured</h2>", _METHOD, _table((), facts, "prose"), "</html>"]
    path.write_text("\n".join(page), encoding="utf-8", errors="backslashreplace")


_METHOD = """<p>Recall is the share of the exact answers that came back; a row that ties with the last of them counts.
Speed is the best of a few passes over the queries, and latency is per call. Rows examined, distances and nodes are per
query. Size is on disk, with the rows. Compilation, or loading what was compiled, is part of no other time.</p>"""


def _sections(results: Results, recall: float, image: Callable[..., str]) -> Iterator[str]:
    first = results.points[0]
    for case in results.cases():
        one = case.points[0]
        size = "" if (one.rows, one.dim) == (first.rows, first.dim) else f"{one.rows:,} rows of {one.dim:,} values: "
        yield f"<h2>{size}{one.workload}</h2>"
        if case.fastest():
            yield _advice(case, recall)
            if any(not point.exact for point in case.select(status="ok").points):
                yield image("Queries a second against recall", curves.recall_against_speed, case, recall)
            yield from _ranking(case, recall)
        yield from _missing(case)
    for workload in results.distinct("workload"):
        for varied, held, noun in ("dim", "rows", "dimension"), ("rows", "dim", "size"):
            sweep = results.select(data=first.data, workload=workload, status="ok", **{held: getattr(first, held)})
            if len(sweep.distinct(varied)) > 1:
                yield f"<h2>By {noun}: {escape(str(workload))}</h2>"
                yield image(f"Queries a second by {noun}", curves.speed_against, sweep, varied, recall)


def _advice(case: Results, recall: float) -> str:
    cards = []
    for label, point in case.recommended(recall).items():
        facts = f"{escape(point.contender)}: {_figure(point.qps)} queries a second"
        facts += "" if point.exact else f" at recall {point.recall:.3f}"
        cards.append(f"<div><small>{escape(label)}</small><b>{facts}</b><pre>{escape(point.code or '')}</pre></div>")
    return f'<div class="advice">{"".join(cards)}</div>'


def _ranking(case: Results, recall: float) -> Iterator[str]:
    best = case.ranking(recall)
    measured = case.select(status="ok").points
    yield f"<p>Each contender at its fastest setting with a recall of {recall:g} or more, or else its best recall:</p>"
    yield _points(best)
    scan = case.select(contender="flat").fastest()
    wasteful = [
        escape(f"{point.contender} ({share:.0%})")
        for point in best
        if point.code and scan and point.qps < scan.qps and (share := _examined(point) or 0) >= _WASTEFUL_SHARE
    ]
    if wasteful:
        yield (
            f"<p><b>Not worth building here:</b> {', '.join(wasteful)}. Each examines that share of the rows, as it "
            f"cannot rule out enough of them in {best[0].dim:,} dimensions, and is slower than the scan of flat.</p>"
        )
    yield f"<details><summary>All {len(measured)} measured points</summary>{_points(measured)}</details>"


def _points(points: Sequence[Point]) -> str:
    top = max(point.qps for point in points)
    columns: dict[str, Callable[[Point], str]] = {
        "Contender": lambda point: f"<b>{escape(point.contender)}</b>",
        "Setting": lambda point: escape(spelled(point.setting)),
        "Recall": lambda point: "exact" if point.exact and point.recall == 1 else f"{point.recall:.4f}",
        "Queries a second": lambda point: (
            f'{_figure(point.qps)}<span class="bar"><i style="width:{point.qps / top:.1%}"></i></span>'
        ),
        "p50<br>ms": lambda point: _figure(point.p50_ms),
        "p99<br>ms": lambda point: _figure(point.p99_ms),
        "Rows<br>examined": lambda point: "" if (share := _examined(point)) is None else f"{_figure(100 * share, 2)}%",
        "Exact<br>distances": lambda point: _figure(point.distances),
        "Nodes<br>read": lambda point: _figure(point.nodes),
        "Build<br>s": lambda point: _figure(point.build_seconds, 2),
        "Build<br>CPU s": lambda point: _figure(point.build_cpu_seconds, 2),
        "Size<br>MB": lambda point: _figure(point.bytes and point.bytes / 1e6),
        "Compile<br>s": lambda point: _figure(point.compile_seconds or None, 2),
    }
    return _table(columns, ([cell(point) for cell in columns.values()] for point in points))


def _missing(case: Results) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for point in case.points:
        if point.status != "ok":
            reason = f"<b>{point.status.capitalize()}:</b> {escape(point.reason or '')}"
            by_reason.setdefault(reason, []).append(escape(point.contender))
    if by_reason:
        yield _table((), [(", ".join(names), reason) for reason, names in sorted(by_reason.items())], "prose")


def _table(header: Iterable[str], rows: Iterable[Iterable[str]], kind: str = "") -> str:
    lines = ["".join(f"<th>{cell}" for cell in header), *("".join(f"<td>{cell}" for cell in row) for row in rows)]
    return f'<div class="wide"><table class="{kind}">{"".join(f"<tr>{line}" for line in lines if line)}</table></div>'


def _image(description: str, draw: Callable[..., Any], *arguments: Any) -> str:
    svg = io.BytesIO()
    draw(*arguments).savefig(svg, format="svg")
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}">'


def _examined(point: Point) -> float | None:
    return None if point.rows_examined is None else point.rows_examined / point.rows


def _figure(value: float | None, digits: int = 3) -> str:
    """A measurement to a few significant digits, with no exponent."""
    if not value:
        return "" if value is None else "0"
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"
