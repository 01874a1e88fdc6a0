"""Drawing a chart, with any reference lines over it."""

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lpmsim.analysis.chart import Chart, Curve, Panel
from lpmsim.core.errors import InputError
from lpmsim.core.figures import label_log_axis, line_style, new_figure, plain
from lpmsim.core.options import options_of
from lpmsim.engine.manifest import Manifest


@dataclass(frozen=True)
class Overlay:
    panel: Panel
    label: str
    x: np.ndarray
    y: np.ndarray
    style: dict[str, Any]


def exact_lines(chart: Chart) -> list[Overlay]:
    """In each panel, the risk that GNW has in theory at the same grid points."""
    rows = chart.rows
    manifest = rows.manifest
    if (*manifest.models, manifest.task.name, rows.metric, rows.versus) != ("lpm", "regression", "mse", None):
        raise InputError("the exact risk is GNW's own mse, in node regression on the lpm model")
    if manifest.task.fixed.get("scoring") == "smooth":
        raise InputError('the exact risk leaves a node\'s own label out, which scoring = "smooth" does not')
    risks: dict[int, float] = {}
    lines = []
    for panel in chart.panels:
        entries = np.array(
            [entry for curve in panel.curves if not curve.flat for entry in curve.entries], dtype=int
        )
        x, first = np.unique(chart.position[entries], return_index=True)
        points = rows.grid.point[entries[first]]
        for point, entry in zip(points, entries[first], strict=True):
            if point not in risks:
                values = {name: axis.value(entry) for name, axis in rows.grid.parameters.items()}
                risks[point] = exact_risk(manifest, values)
        joined = len(x) > 1 and chart.categories is None
        look = (
            {"linestyle": (0, (1, 1.2))} if joined else {"linestyle": "none", "marker": "_", "markersize": 16}
        )
        y = np.array([risks[point] for point in points])
        lines.append(Overlay(panel, "gnw, exact", x, y, {"color": "black", "linewidth": 1.4, **look}))
    return lines


def exact_risk(manifest: Manifest, point: Mapping[str, Any]) -> float:
    """GNW's, at a grid point as it is stored."""
    from lpmsim.models.lpm import lpm
    from lpmsim.tasks.regression.task import held_out_count
    from lpmsim.theory import gnw_risk

    options, task = options_of(lpm), {**manifest.task.fixed, **point}
    parameters = {name: point[name] for name in options}
    for name, value in parameters.items():
        if options[name].pluggable and value not in options[name].choices:
            raise InputError(f"the exact risk needs a built-in {name}, and this run has {value}")
    n, x = parameters["n"], parameters.pop("x")
    # A pointwise study hides one label under either scoring.
    hidden = held_out_count(task["holdout"], n) if task["scoring"] == "holdout" and x is None else 1
    return gnw_risk(labelled=n - hidden, x=x and json.loads(x), **parameters)


def rate_lines(chart: Chart, rate: float) -> list[Overlay]:
    """In each panel, a line of slope `rate` that runs just under the curves."""
    if not math.isfinite(rate):
        raise InputError(f"rate = {rate}: should be a finite number")
    if not (chart.log_x and chart.log_y):
        raise InputError(f"a rate needs log axes, so {chart.x.name} and the means must be positive numbers")
    style = {"color": "black", "linewidth": 0.9, "linestyle": (0, (9, 3))}
    lines = []
    for panel in chart.panels:
        entries = [entry for curve in panel.curves if not curve.flat for entry in curve.entries]
        x, y = chart.position[entries], chart.mean[entries]
        if np.isfinite(y).any():
            ends = np.array([x.min(), x.max()])
            height = np.exp(np.nanmin(np.log(y) - rate * np.log(x)) + rate * np.log(ends))
            lines.append(Overlay(panel, f"slope {rate:.3g}", ends, 0.8 * height, style))
    return lines


_LOST: dict[str, Any] = {
    "marker": "x",
    "color": "black",
    "markersize": 5,
    "markeredgewidth": 0.7,
    "linestyle": "none",
}
_MARK: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": (0, (4, 3))}
_LETTER = 0.072  # inches that an average letter takes
_UNBROKEN_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"


def draw(chart: Chart, overlays: list[Overlay]) -> Figure:
    count = len(chart.panels)
    columns = 2 if count == 4 else min(count, 3)
    lines = math.ceil(count / columns)
    width = {1: 5.6, 2: 7.2, 3: 9.0}[columns]
    keys = _legend_keys(chart, overlays)
    texts = [_wrapped(text, width - 0.8) for text, _ in keys]
    longest = max((len(line) for text in texts for line in text.splitlines()), default=0)
    across = max(1, min(len(keys), int(width / (0.65 + _LETTER * longest))))
    across = math.ceil(len(keys) / math.ceil(len(keys) / across)) if keys else 1  # rows of even length
    legend_height = 0.19 * math.ceil(sum(text.count("\n") + 1 for text in texts) / across)

    with new_figure(width, 0.9 + (3.0 if count == 1 else 2.4) * lines + legend_height) as figure:
        for place, panel in enumerate(chart.panels):
            axes = figure.add_subplot(lines, columns, place + 1)
            _draw_panel(axes, chart, panel, [overlay for overlay in overlays if overlay.panel is panel])
            axes.set_title(_wrapped(panel.title, width / columns - 0.6))
            if place % columns == 0:
                axes.set_ylabel(_wrapped(chart.y_label, 2.4))
            if place + columns >= count:
                axes.set_xlabel(_wrapped(chart.x_label, width / columns - 0.6))
        _share_y(figure.axes)
        figure.suptitle(_caption(chart, width), fontsize=8, color="0.25")
        if keys:
            figure.legend([key for _, key in keys], texts, loc="outside lower center", ncols=across)
    return figure


def _share_y(panels: list[Axes]) -> None:
    """One scale for all, so that heights compare across panels."""
    lows, highs = zip(*(axes.get_ylim() for axes in panels), strict=True)
    for axes in panels:
        axes.set_ylim(min(lows), max(highs))
        if axes.get_yscale() == "log":
            label_log_axis(axes.yaxis)


def _draw_panel(axes: Axes, chart: Chart, panel: Panel, overlays: list[Overlay]) -> None:
    log_x, log_y = chart.log_x, chart.log_y
    axes.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
    for curve in panel.curves:
        _draw_curve(axes, chart, curve)
    for overlay in overlays:
        axes.plot(overlay.x, overlay.y, zorder=3, **overlay.style)
    if panel.mark is not None:
        axes.axvline(panel.mark, **_MARK)
    if chart.rows.versus is not None:
        axes.axhline(1.0, color="0.3", linewidth=0.8)

    entries = np.concatenate([np.zeros(0, dtype=int), *(curve.entries for curve in panel.curves)])
    if log_y:
        _limit_log_y(axes, chart, entries, overlays)
    if log_x:
        label_log_axis(axes.xaxis)
        ticks = np.unique(chart.position[entries][np.isfinite(chart.position[entries])])
        if _few_and_apart(ticks):
            axes.set_xticks(ticks, [f"{tick:.0f}" if tick >= 1000 else f"{tick:.3g}" for tick in ticks])
            axes.set_xticks([], minor=True)
    if chart.categories is not None:
        _name_categories(axes, chart.categories)


def _draw_curve(axes: Axes, chart: Chart, curve: Curve) -> None:
    place = list(chart.series).index(curve.series)
    style = line_style(curve.series)
    x, y, half = chart.position[curve.entries], chart.mean[curve.entries], 2 * chart.mcse[curve.entries]
    band = {"color": style["color"], "alpha": 0.2, "linewidth": 0}
    if curve.flat:
        if np.isfinite(y[0]):
            axes.axhline(y[0], color=style["color"], linestyle=style["linestyle"])
        if np.isfinite(half[0]):
            axes.axhspan(y[0] - half[0], y[0] + half[0], **band)
        return
    if chart.categories is not None:
        style["linestyle"] = "none"
        if chart.x is not chart.rows.grid.estimator:
            x = x + 0.6 * ((place + 0.5) / len(chart.series) - 0.5)
    axes.update_datalim(np.column_stack([x, x]), updatey=False)  # even where every replicate was lost
    # A point with no neighbour has neither line nor band, so it needs a mark and a bar.
    drawn = np.pad(np.isfinite(half), 1) & (chart.categories is None)
    alone = ~(drawn[:-2] | drawn[2:]) | ~np.isfinite(half)
    step = math.ceil(len(x) / 12)
    axes.plot(x, y, markevery=alone | (np.arange(len(x)) % step == place % step), **style)
    axes.vlines(x[alone], (y - half)[alone], (y + half)[alone], color=style["color"])
    if chart.categories is None:
        axes.fill_between(x, y - half, y + half, **band)
    if (lost := chart.lost[curve.entries] & np.isfinite(y)).any():
        axes.plot(x[lost], y[lost], zorder=4, **_LOST)


def _few_and_apart(ticks: np.ndarray) -> bool:
    """Whether the grid's own values can label a log axis."""
    gaps = np.diff(np.log(ticks))
    return len(gaps) > 0 and gaps.min() > max(0.16 * gaps.sum(), 0.02)


def _limit_log_y(axes: Axes, chart: Chart, entries: np.ndarray, overlays: list[Overlay]) -> None:
    """A band that comes close to 0 runs off the axis, rather than squeeze the curves."""
    mean, half = chart.mean[entries], np.nan_to_num(2 * chart.mcse[entries])
    level = [1.0] if chart.rows.versus is not None else []
    heights = np.concatenate(
        [np.maximum(mean - half, mean / 3), mean + half, level, *(o.y for o in overlays)]
    )
    heights = heights[heights > 0]
    low, high = (
        (heights.min(), heights.max()) if len(heights) else (np.nanmin(chart.mean), np.nanmax(chart.mean))
    )
    margin = max((high / low) ** 0.05, 1.02)
    axes.set_ylim(low / margin, high * margin)


def _name_categories(axes: Axes, names: list[str]) -> None:
    places = range(0, len(names), math.ceil(len(names) / 16))
    slanted = len(places) * max(map(len, names)) > 30
    labels = [
        plain(name if len(name := names[place]) <= 30 else f"{name[:14]}...{name[-13:]}") for place in places
    ]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(places, labels, **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")


def _legend_keys(chart: Chart, overlays: list[Overlay]) -> list[tuple[str, Artist]]:
    curves = [curve for panel in chart.panels for curve in panel.curves]
    marked = {curve.series for curve in curves if not curve.flat}
    keys: list[tuple[str, dict[str, Any]]] = []
    for series, text in chart.series.items():
        hidden = (
            {"marker": "none"} if series not in marked else {"linestyle": "none"} if chart.categories else {}
        )
        keys.append((text, line_style(series) | hidden))
    keys += {overlay.label: overlay.style for overlay in overlays}.items()
    if any(panel.mark is not None for panel in chart.panels):
        keys.append((chart.rows.grid.follows[chart.x.name], _MARK))
    if np.any(chart.lost & np.isfinite(chart.mean)):
        keys.append(("some replicates missing", _LOST))
    return [(text, Line2D([], [], **style)) for text, style in keys]


def _caption(chart: Chart, width: float) -> str:
    rows = chart.rows
    spread = " \N{PLUS-MINUS SIGN} 2 MCSE" if np.isfinite(chart.mcse).any() else ""
    facts = f"{rows.manifest.name}: mean{spread} of {rows.replicates()}; {rows.losses()}"
    return "\n".join(_wrapped(text, width) for text in [facts, "; ".join(chart.notes)] if text)


def _wrapped(text: str, inches: float) -> str:
    unbroken = text.replace(" = ", _UNBROKEN_EQUALS)
    lines = textwrap.wrap(unbroken, int(inches / _LETTER), max_lines=3, placeholder="...")
    return "\n".join(plain(line.replace(_UNBROKEN_EQUALS, " = ")) for line in lines)
