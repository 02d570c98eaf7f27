"""The plots of a comparison, as matplotlib figures."""

from typing import Any

import numpy as np

from cbindex.evaluation.comparison.results import Results
from cbindex.evaluation.plots import add_legend, new_axes, series_style

_RECALL_TICKS = (0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.998, 1)


def recall_against_speed(results: Results, least_recall: float = 0.5, axes: Any = None) -> Any:
    """One problem and workload. Contenders with exact points only are represented by the fastest of them."""
    own_figure = axes is None
    axes = axes or new_axes("", "", size=(10, 5.2))
    measured = results.select(status="ok")
    names = measured.select(exact=False).distinct("contender")
    front = measured.front()
    drawn = list(front)
    halo = {"color": "#ffe9a8", "linewidth": 9, "solid_capstyle": "round"}
    axes.plot([each.recall for each in front], [each.qps for each in front], label="Pareto front", **halo)
    for place, name in enumerate(names):
        drawn += (own := measured.select(contender=name).front())
        axes.plot([each.recall for each in own], [each.qps for each in own], label=name, **series_style(place))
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
    for place, name in enumerate(results.distinct("contender")):
        speeds = [results.select(contender=name, **{varied: value}).speed_at(recall) or np.nan for value in values]
        axes.plot(values, speeds, label=name, **series_style(place))
    _log_scale(axes, "x")
    _log_scale(axes, "y")
    axes.set_xticks(values)
    add_legend(axes)
    return axes.figure


def _log_scale(axes: Any, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.get_major_locator().set_params(subs=(1, 2, 5))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_ticks([], minor=True)
