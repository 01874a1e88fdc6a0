"""The map of which estimator is best, over two axes of the grid."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from lpmsim.analysis.axes import Axis, Names, StoredGrid, combine, free_axes, source_of
from lpmsim.analysis.chart import MAX_PANELS, check_not_empty, describe, looks_of, spread
from lpmsim.analysis.plot import Sheet, caption, figure_names, framed, name_categories, shortened
from lpmsim.analysis.rows import LEVEL, MetricRows
from lpmsim.core.errors import InputError
from lpmsim.core.figures import line_style
from lpmsim.engine.manifest import MODEL

_TIED = 0.3  # the strength of a colour whose lead is not clear
_SMALLEST_MARKED = 0.09  # inches
_SWATCH: dict[str, Any] = {
    "linestyle": "-",
    "linewidth": 7,
    "solid_capstyle": "butt",
    "mfc": "white",
    "mew": 0,
}


@dataclass(frozen=True)
class _Map:
    title: str
    x: Axis  # each axis has one value for each cell
    y: Axis
    winner: np.ndarray  # a code of the estimator; -1 where none has a value
    clear: np.ndarray  # whether a paired comparison tells every other estimator from it


def draw_winners(
    rows: MetricRows, x: str | None, y: str | None, width: float | None = None, most: int = MAX_PANELS
) -> Figure:
    check_not_empty(rows)
    if rows.metric.better is None:
        raise InputError(
            f"{rows.metric.name} does not declare whether lower or higher is better, so nothing wins"
        )
    names, notes = figure_names(rows), list(filter(None, [rows.progress()]))
    models = [rows.keep(own) for own in rows.grid.by_model()]
    # Each model has maps of its own, if each has the two axes for them.
    own_axes = [{axis.name.removesuffix("_times") for axis in _free(model.grid)} for model in models]
    asked = {name.removesuffix("_times") for name in (x, y) if name}
    if not all(len(axes) > 1 and asked <= axes for axes in own_axes):
        models = [rows]
    places = [(model, *place) for model in models for place in _places(model.grid, x, y, names)]
    maps = [_map(*place, names) for place in spread(places, most, "panels", notes)]

    labels = rows.grid.estimator.texts
    looks = looks_of(
        labels, {labels[code] for each in maps for code in np.unique(each.winner) if code >= 0}, notes
    )
    keys = [(names(label), line_style(look) | _SWATCH) for label, look in looks.items()]
    if not all(each.clear[each.winner >= 0].all() for each in maps):
        keys.append((f"pale: no clear lead at {LEVEL:.0%}", _SWATCH | {"color": "0.8"}))
    sheet = Sheet.of(len(maps), width)
    shown = f"{'lowest' if rows.metric.better == 'lower' else 'highest'} mean {rows.metric.name}"
    texts = [(each.title, names(each.x.name), names(each.y.name)) for each in maps]
    with framed(sheet, texts, keys, caption(rows, shown, notes)) as figure:
        for axes, each in zip(figure.axes, maps, strict=True):
            _draw_map(axes, each, {labels.index(label): look for label, look in looks.items()}, names, sheet)
    return figure


def _free(grid: StoredGrid) -> list[Axis]:
    """The axes of the grid that vary, the study's own first."""
    axes = [axis for axis in free_axes(grid) if not grid.is_option(axis)]
    return sorted(axes, key=lambda axis: axis.name not in grid.declared)


def _places(
    grid: StoredGrid, x_name: str | None, y_name: str | None, names: Names
) -> list[tuple[Axis, Axis, list[Axis], np.ndarray, int]]:
    """For each map: its x and y, the axes that it holds fixed, each entry's map, and its own number."""
    x, y = (source_of(grid, grid.axis(name)) if name else None for name in (x_name, y_name))
    for axis in filter(None, (x, y)):
        if grid.is_option(axis):
            raise InputError(
                f"{axis.name} is an estimator's option: a map needs two axes of the model or task"
            )
    others = [axis for axis in _free(grid) if axis is not x and axis is not y]
    in_every_model = [axis for axis in others if axis.present().all() and axis.name != MODEL]
    x = x or next(iter(in_every_model), None)
    others = [axis for axis in others if axis is not x]
    if x is None or x is y or not (y or others):
        raise InputError("a map of winners needs two different axes of the model or task")
    if y is None and grid.model.varies() and x.name != MODEL:
        in_order = [axis for axis in grid.point_axes if any(axis is other for other in others)]
        y, others = _settings(grid, in_order, names), []
    y = y or others.pop(0)
    # A value that the model derives from the others makes no maps of its own.
    fixed = [axis for axis in others if axis.name in grid.declared]
    if len(combine([x, y, *fixed], len(grid))[1]) < len(np.unique(grid.point)):
        fixed = others
    panel, first = combine(fixed, len(grid))
    titled = [grid.model, *fixed] if MODEL in grid.axes and not grid.model.varies() else fixed
    return [(x, y, titled, panel, number) for number in range(len(first))]


def _settings(grid: StoredGrid, axes: list[Axis], names: Names) -> Axis:
    """One axis of the models, each at the values of its own grid. It has no name, and is ready to draw."""
    codes, first = combine(axes, len(grid))
    return Axis("", pa.array([describe(grid, axes, entry, names) for entry in first]), codes)


def _map(
    rows: MetricRows, x: Axis, y: Axis, fixed: list[Axis], panel: np.ndarray, number: int, names: Names
) -> _Map:
    entries, own = np.flatnonzero(panel == number), rows.keep(panel == number)
    best, close = own.winners()
    _, first, cell = np.unique(own.grid.point, return_index=True, return_inverse=True)
    winner = np.full(len(first), -1)
    winner[cell[best]] = own.grid.estimator.codes[best]
    title = describe(rows.grid, fixed, entries[0], names)
    return _Map(title, x.take(entries[first]), y.take(entries[first]), winner, np.bincount(cell, close) == 1)


def _draw_map(axes: Axes, cells: _Map, looks: dict[int, int], names: Names, sheet: Sheet) -> None:
    """Cells are evenly spaced, whatever the values. Marks repeat what colour says."""
    (columns, x), (lines, y) = (np.unique(axis.codes, return_inverse=True) for axis in (cells.x, cells.y))
    side = min(sheet.panel_width / len(columns), sheet.panel_height / len(lines))
    picture = np.ones((len(lines), len(columns), 3))
    for code, look in looks.items():
        style = line_style(look)
        for clear, strength, ink in ((True, 1.0, "white"), (False, _TIED, style["color"])):
            own = (cells.winner == code) & (cells.clear == clear)
            picture[y[own], x[own]] = 1 - strength * (1 - np.array(to_rgb(style["color"])))
            if side >= _SMALLEST_MARKED and own.any():
                size = min(36 * side, 5) ** 2
                axes.scatter(x[own], y[own], size, ink, marker=style["marker"], linewidths=0, zorder=3)
    axes.imshow(picture, origin="lower" if cells.y.numeric else "upper", aspect="auto", interpolation="none")
    name_categories(axes, [names.value(cells.x.name, cells.x.texts[code]) for code in columns], sheet)
    step, room = math.ceil(len(lines) * 0.125 / sheet.panel_height), 0.45 * sheet.width / sheet.columns
    labels = [cells.y.texts[code] for code in lines[::step]]
    if cells.y.name:
        labels = [names.value(cells.y.name, text) for text in labels]
    axes.set_yticks(range(0, len(lines), step), [shortened(text, room, sheet.tick_points) for text in labels])
    axes.grid(False)
