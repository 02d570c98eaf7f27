"""The plots of a comparison, as matplotlib figures."""

from typing import Any

import numpy as np

from cbindex.evaluation.comparison.results import Results
from cbindex.evaluation.plots import add_legend, new_axes, series_style

_MOST_NAMED = 12  # lines in colour: more cannot be told apart
_RECALL_TICKS = (0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.998, 1)


def recall_against_speed(results: Results, recall: float = 0.95, least_recall: float = 0.5, axes: Any = None) -> Any:
    """One problem and workload. The fastest at `recall` are named; those with exact points only have no curve."""
    own_figure = axes is None
    axes = axes or new_axes("", "", size=(10, 5.2))
    measured = results.select(status="ok")
    curved = measured.select(exact=False).distinct("contender")
    names = [point.contender for point in measured.ranking(recall) if point.contender in curved]
    front = measured.front()
    drawn = list(front)
    halo = {"color": "#ffe9a8", "linewidth": 9, "marker": "o", "markersize": 8}
    axes.plot([each.recall for each in front], [each.qps for each in front], label="Pareto front", **halo)
    for place, name in enumerate(names):
        own = measured.select(contender=name).front()
        drawn += own
        axes.plot([each.recall for each in own], [each.qps for each in own], **_style(place, name))
    if exact := measured.select(exact=True).fastest():
        axes.axhline(exact.qps, color="#777777", linestyle="--", linewidth=1, label=f"fastest exact: {exact.contender}")

    # Stretch the axis towards 1, where the differences that matter are small.
    axes.set_xscale(
        "function", functions=(lambda x: -np.log(1.002 - np.minimum(x, 1.001)), lambda x: 1.002 - np.exp(-x))
    )
    axes.set_xticks(_RECALL_TICKS, [f"{tick:g}" for tick in _RECALL_TICKS])
    speeds = [each.qps for each in drawn if each.recall >= least_recall] or [each.qps for each in drawn]
    lowest = min(max(least_recall, min(each.recall for each in drawn)), front[-1].recall / 1.1)
    axes.set(xlabel="Recall", ylabel="Queries a second", xlim=(lowest - 0.005, 1.0002))
    _log_scale(axes, "y")
    axes.set_ylim(min(speeds) / 1.4, max(speeds) * 1.4)
    if own_figure:
        add_legend(axes)
    return axes.figure


def speed_against(results: Results, varied: str, recall: float) -> Any:
    """Each contender's speed at `recall` as "dim" or "rows" varies."""
    axes = new_axes("Dimensions" if varied == "dim" else "Rows", f"Queries a second at recall {recall:g}", (10, 5.6))
    values = sorted(results.distinct(varied))
    names = results.distinct("contender")
    speeds = np.array(
        [
            [results.select(contender=name, **{varied: value}).speed_at(recall) or 0 for value in values]
            for name in names
        ]
    )
    best_shares = (speeds / np.maximum(speeds.max(axis=0), 1e-9)).max(axis=1)  # who comes near the lead anywhere
    for place, row in enumerate(np.argsort(-best_shares, kind="stable").tolist()):
        axes.plot(values, np.where(speeds[row] > 0, speeds[row], np.nan), **_style(place, names[row]))
    _log_scale(axes, "x")
    _log_scale(axes, "y")
    axes.set_xticks(values)
    add_legend(axes)
    return axes.figure


def _style(place: int, name: str) -> dict[str, Any]:
    """More lines than the eye can tell apart are left grey."""
    if place < _MOST_NAMED:
        return series_style(place) | {"label": name, "zorder": 3}
    return {"color": "#c4c9ce", "linewidth": 1, "label": "others" if place == _MOST_NAMED else None}


def _log_scale(axes: Any, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.get_major_locator().set_params(subs=(1, 2, 5))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_ticks([], minor=True)
