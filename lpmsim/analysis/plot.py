"""Drawing a chart at any width. Text is measured, so that nothing collides or is cut."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from lpmsim.analysis.axes import Names
from lpmsim.analysis.chart import Chart, Curve, Panel, Plane, Reference
from lpmsim.analysis.rows import LEVEL, MetricRows
from lpmsim.core.errors import InputError
from lpmsim.core.figures import NARROW, label_log_axis, line_style, new_figure, plain
from lpmsim.engine.manifest import OK

_LOST: dict[str, Any] = {
    "marker": "x",
    "color": "black",
    "markersize": 5,
    "markeredgewidth": 0.7,
    "linestyle": "none",
}
_INFINITE: dict[str, Any] = {
    "marker": r"$\infty$",
    "markersize": 8,
    "markeredgewidth": 0.3,
    "linestyle": "none",
}
_MARK: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": (0, (4, 3))}
_SYMBOL = re.compile(r"\\\$|\$.+?\$| = |.")  # what a line is never broken within
_MARGIN = 0.55  # inches of a panel's width that its vertical axis takes

Key = tuple[str, dict[str, Any]]  # in a legend: its text, and its line's style


@dataclass(frozen=True)
class Sheet:
    """How a figure's width is shared among its panels."""

    width: float  # inches
    columns: int
    count: int

    @classmethod
    def of(cls, count: int, width: float | None) -> Sheet:
        if width is not None and not 2 <= width <= 30:
            raise InputError(f"width = {width}: should be 2 to 30 inches")
        most = 3 if width is None else max(int(width / 2.1), 2 if count > 3 and width >= 3 else 1)
        columns = math.ceil(count / math.ceil(count / most))  # lines of even length
        return cls(width or {1: 5.6, 2: 7.2, 3: 9.0}[columns], columns, count)

    @property
    def points(self) -> float:
        """The size of its type."""
        return 8 if self.width < NARROW else 9

    @property
    def tick_points(self) -> float:
        return 7 if self.width < NARROW else 9

    @property
    def panel_width(self) -> float:
        return self.width / self.columns - _MARGIN

    @property
    def panel_height(self) -> float:
        shape = 0.62 if self.count == 1 else 0.4 if self.columns == 1 else 0.7
        return min(max(shape * self.panel_width, 0.85), 4.0)


def figure_names(rows: MetricRows) -> Names:
    def math_text(formula: str) -> str:
        try:
            _width(f"${formula}$")
        except ValueError:
            raise InputError(f"[names]: matplotlib cannot draw the mathematics {formula}") from None
        return f"${formula}$"

    return Names(rows.manifest.names, plain, math_text)


def draw(chart: Chart, width: float | None = None) -> Figure:
    panels, sheet = chart.panels, Sheet.of(len(chart.panels), width)
    errors = f" and {LEVEL:.0%} binomial interval" if chart.rows.binary else " \N{PLUS-MINUS SIGN} 2 MCSE"
    shown = "mean" + (errors if any(np.isfinite(panel.plane.low).any() for panel in panels) else "")
    labels = [(panel.title, panel.x_label, chart.y_label) for panel in panels]
    with framed(sheet, labels, _legend_keys(chart), caption(chart.rows, shown, chart.notes)) as figure:
        for axes, panel in zip(figure.axes, panels, strict=True):
            _draw_panel(axes, chart, panel, sheet)
        for group in chart.scales():
            _share_y(chart, {figure.axes[number]: panels[number] for number in group}, sheet)
    return figure


def caption(rows: MetricRows, shown: str, notes: list[str]) -> list[str]:
    facts = f"{rows.manifest.name}: {shown} of {rows.replicates()}"
    if np.any(rows.status != OK):
        facts += f"; {rows.losses()}"
    return [plain(text) for text in (facts, "; ".join(notes)) if text]


@contextmanager
def framed(
    sheet: Sheet, labels: list[tuple[str, str, str]], keys: list[Key], caption: list[str]
) -> Iterator[Figure]:
    """A figure with a caption, a legend, and an empty panel for each (title, x label, y label).

    Its height is what the panels need, once the block has drawn them, plus that of all the text.
    """
    size, columns = sheet.points, sheet.columns
    handle = (3.6 if sheet.width < NARROW else 4.3) * size / 72  # inches, with the gaps around it
    texts = [wrapped(text, sheet.width - handle - 0.2, size) for text, _ in keys]
    across = _legend_columns([inches(text, size) + handle for text in texts], sheet.width - 0.1)
    heading = "\n".join(wrapped(text, sheet.width - 0.2, size - 1) for text in caption)
    lines = math.ceil(sheet.count / columns)
    with new_figure(sheet.width, 1) as figure:
        for place, (title, x_label, y_label) in enumerate(labels):
            axes = figure.add_subplot(lines, columns, place + 1)
            axes.set_title(wrapped(title, sheet.panel_width + 0.1, size, most=4))
            if place % columns == 0 or y_label != labels[place - 1][2]:
                axes.set_ylabel(wrapped(y_label, sheet.panel_height + 0.1, size))
            if place + columns >= sheet.count or x_label != labels[place + columns][1]:
                axes.set_xlabel(wrapped(x_label, sheet.panel_width + 0.1, size))
        yield figure
        figure.suptitle(heading, fontsize=size - 1, color="0.25")
        height = 0.15 + _height(heading, size - 1)
        if keys:
            handles = [Line2D([], [], **style) for _, style in keys]
            spacing = {"columnspacing": 0.8, "handletextpad": 0.5, "labelspacing": 0.3, "borderpad": 0}
            figure.legend(handles, texts, loc="outside lower center", ncols=across, **spacing)
            tallest = max(sum(_height(texts[i], size) for i in each) for each in _split(len(texts), across))
            height += 1.15 * tallest + 0.1
        for start in range(0, sheet.count, columns):
            height += sheet.panel_height + max(
                _text_height(axes, size) for axes in figure.axes[start:][:columns]
            )
        figure.set_figheight(height)


def _split(count: int, columns: int) -> list[np.ndarray]:
    """A legend's entries, column by column."""
    return np.array_split(np.arange(count), columns)


def _legend_columns(widths: list[float], room: float) -> int:
    for lines in range(1, len(widths)):
        columns = math.ceil(len(widths) / lines)
        if sum(max(widths[i] for i in each) for each in _split(len(widths), columns)) <= room:
            return columns
    return 1


def _text_height(axes: Axes, size: float) -> float:
    ticks = axes.get_xticklabels() if axes.xaxis.get_tick_params().get("rotation") else []
    upright = max((inches(tick.get_text(), size) for tick in ticks), default=0)
    return 0.3 + upright + _height(axes.get_title(), size) + _height(axes.get_xlabel(), size)


def _height(text: str, size: float) -> float:
    return len(text.splitlines()) * 1.25 * size / 72


@cache
def _width(symbol: str) -> float:
    """In ems, and measured between two bars, so that a space counts."""
    font, formula = FontProperties(size=1), len(symbol) > 2 and symbol.startswith("$")
    bars, whole = (
        text_to_path.get_text_width_height_descent(text, font, formula)[0]
        for text in ("||", f"|{'$' if symbol == plain('$') else symbol}|")
    )
    return 1.04 * (whole - bars)


def inches(text: str, size: float) -> float:
    """The width of the longest line, in type of this many points."""
    return max((sum(map(_width, _SYMBOL.findall(line))) for line in text.splitlines()), default=0) * size / 72


def wrapped(text: str, room: float, size: float, most: int = 3) -> str:
    """At most `most` lines of `room` inches, broken at spaces if possible. Mathematics stays whole."""
    symbols = _SYMBOL.findall(text)
    lines: list[str] = []
    while symbols and len(lines) < most:
        ends = np.cumsum([_width(symbol) for symbol in symbols[:400]]) * size / 72
        end = max(int(np.searchsorted(ends, room)), 1)
        if end < len(symbols) and len(lines) == most - 1:
            symbols = [*symbols[: max(end - 2, 1)], "\N{HORIZONTAL ELLIPSIS}"]
        elif end < len(symbols):
            end = max((i + 1 for i in range(1, end + 1) if symbols[i] == " "), default=end)
        lines.append("".join(symbols[:end]).strip())
        symbols = symbols[end:]
    return "\n".join(lines)


def name_categories(axes: Axes, names: Sequence[str], sheet: Sheet) -> None:
    """Label x = 0, 1, ..., upright if there is no room, and not all if there are many."""
    size, step = sheet.tick_points, math.ceil(len(names) * 0.16 / sheet.panel_width)
    room = sheet.panel_width * step / len(names) - 0.04
    labels = [shortened(name, 1.3, size) for name in _without_common_folders(names)[::step]]
    if max(inches(label, size) for label in labels) > room:
        axes.tick_params(axis="x", labelrotation=90)
    axes.set_xticks(range(0, len(names), step), labels)
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")


def _without_common_folders(names: Sequence[str]) -> list[str]:
    """Of paths such as data/cora/edges.csv, the part that tells them apart."""
    paths = [name.split("/") for name in names]
    for end in (0, -1):
        while len(paths) > 1 and all(len(path) > 1 and path[end] == paths[0][end] for path in paths):
            paths = [path[1:] if end == 0 else path[:-1] for path in paths]
    return list(names) if "$" in "".join(names) else ["/".join(path) for path in paths]


def shortened(text: str, room: float, size: float) -> str:
    """With its middle left out, since long labels and paths tend to differ at their ends."""
    symbols = _SYMBOL.findall(text)
    kept = max(int(len(symbols) * room / max(inches(text, size), room)) // 2, 1)
    if 2 * kept + 1 >= len(symbols):
        return text
    return "".join([*symbols[:kept], "\N{HORIZONTAL ELLIPSIS}", *symbols[-kept:]])


def _draw_panel(axes: Axes, chart: Chart, panel: Panel, sheet: Sheet) -> None:
    plane = panel.plane
    axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if chart.log_y else "linear")
    axes.set_autoscaley_on(not chart.log_y)  # a log axis gets its limits from _share_y
    for curve in panel.curves:
        _draw_curve(axes, plane, curve, list(chart.series).index(curve.look), len(chart.series))
    for line in panel.references:
        axes.plot(line.x, line.y, zorder=3, **_reference_style(line, plane))
    if panel.mark is not None:
        axes.axvline(panel.mark, **_MARK)
    if chart.rows.versus is not None:
        axes.axhline(1.0, color="0.3", linewidth=0.8)
    if plane.categories is None:
        _label_numbers(axes, np.unique(plane.position[panel.entries(flat=False)]), sheet)
    else:
        name_categories(axes, [chart.names.value(plane.x.name, text) for text in plane.categories], sheet)


def _draw_curve(axes: Axes, plane: Plane, curve: Curve, place: int, series: int) -> None:
    style = line_style(curve.look)
    colour = style["color"]
    x, y, low, high = (
        values[curve.entries] for values in (plane.position, plane.mean, plane.low, plane.high)
    )
    band = {"color": colour, "alpha": 0.2, "linewidth": 0}
    if plane.categories is not None and plane.x is not plane.rows.grid.estimator:
        x = x + 0.6 * ((place + 0.5) / series - 0.5)
    if (infinite := np.isinf(y)).any():  # at the edge of the panel, each series on a line of its own
        edge = 0.5 + np.sign(y[infinite]) * (0.47 - min(0.06, 0.4 / series) * place)
        at, frame = (0.5, axes.transAxes) if curve.flat else (x[infinite], axes.get_xaxis_transform())
        axes.plot(at, edge, color=colour, transform=frame, zorder=4, **_INFINITE)
        y = np.where(infinite, np.nan, y)
    if curve.flat:
        if np.isfinite(y[0]):
            axes.axhline(y[0], color=colour, linestyle=style["linestyle"])
        if np.isfinite(low[0]):
            axes.axhspan(low[0], high[0], **band)
        return
    if plane.categories is not None:
        style["linestyle"] = "none"
    axes.update_datalim(np.column_stack([x, x]), updatey=False)  # even where every replicate was lost
    # A point with no neighbour has neither line nor band, so it needs a mark and a bar.
    alone, barred = (np.isfinite(each) & ~_has_neighbour(each, plane) for each in (y, low))
    step = math.ceil(len(x) / 12)
    axes.plot(x, y, markevery=alone | (np.arange(len(x)) % step == place % step), **style)
    if barred.any():
        axes.vlines(x[barred], low[barred], high[barred], color=colour)
    if plane.categories is None and np.isfinite(low).any():
        axes.fill_between(x, low, high, **band)
    if (lost := plane.lost[curve.entries] & np.isfinite(y)).any():
        axes.plot(x[lost], y[lost], zorder=4, **_LOST)


def _has_neighbour(values: np.ndarray, plane: Plane) -> np.ndarray:
    drawn = np.pad(np.isfinite(values), 1) & (plane.categories is None)
    return drawn[:-2] | drawn[2:]


def _reference_style(line: Reference, plane: Plane) -> dict[str, Any]:
    if not line.exact:
        return {"color": "black", "linewidth": 0.9, "linestyle": (0, (9, 3))}
    if np.count_nonzero(np.isfinite(line.y)) > 1 and plane.categories is None:
        return {"color": "black", "linewidth": 1.4, "linestyle": (0, (1, 1.2))}
    return {"color": "black", "linewidth": 1.4, "linestyle": "none", "marker": "_", "markersize": 16}


def _label_numbers(axes: Axes, values: np.ndarray, sheet: Sheet) -> None:
    """With the grid's own values if they are few and apart, and else with round numbers that have room."""
    log, (low, high) = axes.get_xscale() == "log", axes.get_xlim()

    def have_room(ticks: np.ndarray, labels: Sequence[str]) -> bool:
        places = np.log(ticks / low) / np.log(high / low) if log else (ticks - low) / (high - low)
        widths = np.array([inches(label, sheet.tick_points) + 0.04 for label in labels])
        return bool(np.all(np.diff(places) * sheet.panel_width > (widths[1:] + widths[:-1]) / 2))

    labels = [f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}" for value in values[:9]]
    labels = [label.replace("-", "\N{MINUS SIGN}") for label in labels]
    if 1 < len(values) == len(set(labels)) <= 7 and have_room(values, labels):
        axes.set_xticks(values, labels)
        axes.set_xticks([], minor=True)
        return
    if log:
        label_log_axis(axes.xaxis, min(max(int(sheet.panel_width / 0.4), 3), 6))
    ticks = np.array([tick for tick in axes.xaxis.get_majorticklocs() if low <= tick <= high])
    labels = axes.xaxis.get_major_formatter().format_ticks(list(ticks))
    if (step := next(step for step in range(1, 99) if have_room(ticks[::step], labels[::step]))) > 1:
        axes.set_xticks(ticks[::step])


def _share_y(chart: Chart, panels: dict[Axes, Panel], sheet: Sheet) -> None:
    """One scale for these panels, so that heights compare across them."""
    if chart.log_y:
        low, high = _log_limits(chart, list(panels.values()))
    elif chart.rows.binary and chart.rows.versus is None:
        low, high = -0.025, 1.025
        for axes in panels:
            axes.set_yticks(np.linspace(0, 1, 6))
    else:
        limits = np.array(
            [axes.get_ylim() for axes, panel in panels.items() if _has_values(panel)] or [(0, 1)]
        )
        low, high = limits[:, 0].min(), limits[:, 1].max()
    for axes in panels:
        axes.set_ylim(low, high)
        if chart.log_y:
            label_log_axis(axes.yaxis, min(int(sheet.panel_height / 0.19), 6))


def _has_values(panel: Panel) -> bool:
    return bool(np.isfinite(panel.plane.mean[panel.entries()]).any())


def _log_limits(chart: Chart, panels: list[Panel]) -> tuple[float, float]:
    """A band that comes close to 0 runs off the axis, rather than squeeze the curves."""
    pieces = [np.ones(int(chart.rows.versus is not None))]
    for panel in panels:
        plane, entries = panel.plane, panel.entries()
        mean = plane.mean[entries]
        pieces += [mean, np.maximum(plane.low[entries], mean / 3), plane.high[entries]]
        pieces += [line.y for line in panel.references]
    heights = np.concatenate(pieces)
    heights = heights[(heights > 0) & (heights < np.inf)]
    low, high = (heights.min(), heights.max()) if len(heights) else (0.1, 1.0)
    margin = max(high**0.05 / low**0.05, 1.02)
    return low / margin, high * margin


def _legend_keys(chart: Chart) -> list[Key]:
    curves = [(panel.plane, curve) for panel in chart.panels for curve in panel.curves]
    marked = {curve.look for _, curve in curves if not curve.flat}
    joined = {curve.look for plane, curve in curves if curve.flat or plane.categories is None}
    keys: list[Key] = []
    for look, text in chart.series.items():
        hidden = {"marker": "none"} if look not in marked else {} if look in joined else {"linestyle": "none"}
        keys.append((text, line_style(look) | hidden))
    others: dict[str, dict[str, Any]] = {}
    for panel in chart.panels:
        plane, entries = panel.plane, panel.entries()
        others |= {line.label: _reference_style(line, plane) for line in panel.references}
        if panel.mark is not None:
            others[chart.names(plane.rows.grid.follows[plane.x.name])] = _MARK
        if np.any(plane.lost[entries] & np.isfinite(plane.mean[entries])):
            others["some replicates missing"] = _LOST
        if np.isinf(plane.mean[entries]).any():
            others["infinite mean"] = _INFINITE | {"color": "black"}
    return [*keys, *others.items()]
