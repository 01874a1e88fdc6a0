"""What a figure of curves shows: its panels, their axes and scales, and the numbers in them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from lpmsim.analysis.axes import (
    Axis,
    Curves,
    Names,
    StoredGrid,
    curves_along,
    default_x,
    free_axes,
    source_of,
)
from lpmsim.analysis.rows import LEVEL, MetricRows
from lpmsim.core.errors import InputError, NotApplicable, percent
from lpmsim.engine.manifest import FAILED, MODEL, SKIPPED
from lpmsim.registry import EXACT_CURVES

MAX_PANELS = 12
MAX_SERIES = 12
MAX_POINTS = 500  # on one curve
_SAME_SCALE = 5  # the factor within which two data sets' typical values are drawn on one axis


@dataclass(frozen=True)
class Plane:
    """One model's entries, laid out along x. Each array has one value for each of them."""

    rows: MetricRows
    x: Axis
    curves: Curves
    position: np.ndarray
    categories: list[str] | None  # the values at x = 0, 1, ... when x is not a number
    flat: np.ndarray  # it has no value of x: an estimator without the option on that axis
    mean: np.ndarray  # NaN where there is nothing to draw
    low: np.ndarray
    high: np.ndarray
    lost: np.ndarray  # whether any replicate was skipped or failed


@dataclass(frozen=True)
class Curve:
    look: int  # the number of its line style, and a key of Chart.series
    entries: np.ndarray  # in order of x
    flat: bool


@dataclass(frozen=True)
class Reference:
    """A line from theory."""

    label: str
    x: np.ndarray
    y: np.ndarray
    exact: bool  # or else a slope


@dataclass(frozen=True)
class Panel:
    plane: Plane
    title: str
    x_label: str
    log_x: bool
    curves: list[Curve]
    mark: float | None  # the quantity that x is a multiple of
    data: tuple[str, ...]  # its values of the axes that are text, such as the model or a file
    references: list[Reference] = field(default_factory=list)

    def entries(self, flat: bool = True) -> np.ndarray:
        chosen = [curve.entries for curve in self.curves if flat or not curve.flat]
        return np.concatenate([np.zeros(0, int), *chosen])


@dataclass(frozen=True)
class Chart:
    """Its texts have been through `names`."""

    rows: MetricRows
    names: Names
    y_label: str
    log_y: bool
    series: dict[int, str]  # legend texts, by look
    panels: list[Panel]
    notes: list[str]

    def scales(self) -> list[list[int]]:
        """The panels, by number, in groups that share a vertical axis."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for number, panel in enumerate(self.panels):
            groups.setdefault(panel.data, []).append(number)
        means = (
            np.concatenate([self.panels[i].plane.mean[self.panels[i].entries()] for i in group])
            for group in groups.values()
        )
        alike = self.rows.metric.share or _on_one_scale(means)
        return [list(range(len(self.panels)))] if alike else list(groups.values())


def make_chart(
    rows: MetricRows,
    x_name: str | None,
    names: Names,
    log: bool = False,
    most: int = MAX_PANELS,
    points: int = MAX_POINTS,
) -> Chart:
    """`log` asks for log axes wherever the values allow them. `most` panels have up to `points` a curve."""
    check_not_empty(rows)
    planes = [_plane(model, x) for model, x in _horizontal_axes(rows, x_name)]
    notes = [progress] if (progress := rows.progress()) else []
    # Scores and shares are read by their differences; errors and ratios by their orders of magnitude.
    linear = (rows.metric.share or rows.metric.better == "higher") and rows.versus is None and not log
    log_y = not linear and _make_positive(planes, notes)

    labels = list(dict.fromkeys(label for plane in planes for label in plane.curves.series.texts))
    present = {
        plane.curves.series.texts[code]
        for plane in planes
        for code in np.unique(plane.curves.series.codes[~plane.rows.reference()])
    }
    looks = looks_of(labels, present, notes)
    places = [(plane, number) for plane in planes for number in range(plane.curves.panel.max() + 1)]
    panels = [
        _panel(plane, number, looks, names, _suits_log_x(plane, log, log_y), points, notes)
        for plane, number in spread(places, most, "panels", notes)
    ]
    series = {look: names(label) + _losses(planes, label, names) for label, look in looks.items()}
    metric = names(rows.metric.name)
    y_label = metric if rows.versus is None else f"{metric} / {metric} of {names(rows.versus)}"
    return Chart(rows, names, y_label, log_y, series, panels, notes)


def check_not_empty(rows: MetricRows) -> None:
    if not len(rows.grid):
        raise InputError(f"there is nothing to plot yet: 0 of {rows.manifest.planned_rows:,} rows are stored")


def looks_of(labels: list[str], present: set[str], notes: list[str]) -> dict[str, int]:
    """An estimator keeps its look in every figure of a run, unless there are too many for that."""
    shown = spread([label for label in labels if label in present], MAX_SERIES, "estimators", notes)
    return {label: (labels if len(labels) <= MAX_SERIES else shown).index(label) for label in shown}


def spread[Item](items: Sequence[Item], most: int, what: str, notes: list[str]) -> list[Item]:
    """At most `most` of the items, evenly chosen, with a note if any is left out."""
    if len(items) <= most:
        return list(items)
    if not any(what in note for note in notes):
        notes.append(f"showing {most} of {len(items):,} {what} (choose with --where)")
    return [items[place] for place in np.linspace(0, len(items) - 1, most).round().astype(int)]


def describe(grid: StoredGrid, axes: Iterable[Axis], entry: int, names: Names) -> str:
    """An entry's values of these axes, without those that its model does not range over."""
    return ", ".join(
        ("" if axis.name == MODEL else f"{names(axis.name)} = ") + names.value(axis.name, axis.text(entry))
        for axis in axes
        if (axis.value(entry) is not None and (axis.name in grid.declared or axis.varies()))
        or (axis.name in grid.declared and not grid.model.varies())
    )


def add_exact_curves(chart: Chart) -> None:
    """In each panel, the values that theory gives at the same grid points."""
    manifest, reasons = chart.rows.manifest, ["no exact risk is known for this model and task"]
    if chart.rows.versus is not None:
        raise InputError("the exact risk is not a ratio: leave out --versus or --exact")
    for panel in chart.panels:
        plane, entries = panel.plane, panel.entries(flat=False)
        x, first = np.unique(plane.position[entries], return_index=True)
        y, label = np.full(len(x), np.nan), ""
        grid, known = plane.rows.grid, {}  # several values of an estimator's option share a grid point
        for place, entry in enumerate(entries[first]):
            home = EXACT_CURVES.get((manifest.models[grid.model.text(entry)].name, manifest.task.name))
            if home and grid.point[entry] not in known:
                curve: Callable[..., Any] = resolve_name(f"lpmsim.{home}")
                point = {name: axis.value(entry) for name, axis in grid.parameters.items()}
                try:
                    label, known[grid.point[entry]] = curve(
                        chart.rows.metric.name, manifest.task.fixed | point
                    )
                except NotApplicable as reason:
                    reasons.append(str(reason))
            y[place] = known.get(grid.point[entry], np.nan)
        if known:
            panel.references.append(Reference(f"{chart.names(label)}, exact", x, y, exact=True))
    if not any(panel.references for panel in chart.panels):
        raise InputError(reasons[-1])


def add_slopes(chart: Chart, rate: float) -> None:
    """In each panel, a line of slope `rate` that runs just under the curves."""
    if not math.isfinite(rate):
        raise InputError(f"rate = {rate}: should be a finite number")
    if not (chart.log_y and any(panel.log_x for panel in chart.panels)):
        x_name = chart.panels[0].plane.x.name
        raise InputError(f"a rate needs log axes, so {x_name} and the means must be positive numbers")
    for panel in chart.panels:
        x, y = panel.plane.position[panel.entries(flat=False)], panel.plane.mean[panel.entries(flat=False)]
        if panel.log_x and np.isfinite(y).any():
            ends = np.array([x.min(), x.max()])
            height = np.exp(np.nanmin(np.log(y) - rate * np.log(x)) + rate * np.log(ends))
            panel.references.append(Reference(f"slope {rate:.3g}", ends, 0.8 * height, exact=False))


def _horizontal_axes(rows: MetricRows, name: str | None) -> list[tuple[MetricRows, Axis]]:
    """Each model's rows and x. That is the same axis for all if it can be, and else each model's own."""
    manifest, hint = rows.manifest, rows.manifest.plot.get("x")
    # The study's choice may be a setting that this run holds at one value; anything else must be an axis.
    settings = set(manifest.parameters).union(*(variant.options for variant in manifest.variants.values()))
    if name is None and (hint not in settings or hint == MODEL):
        name = hint
    if name not in (None, "estimator"):
        x = rows.grid.axis(str(name))
        if name == MODEL or not rows.grid.model.varies():
            return [(rows, x)]
    models = [rows.keep(own) for own in rows.grid.by_model()]
    if name == "estimator":
        return [(model, model.grid.estimator) for model in models]
    if len(models) == 1:
        return [(rows, _own_x(rows, [hint]))]

    def varies(model: MetricRows, key: str | None) -> bool:
        return any(axis.name in (key, f"{key}_times") and axis.varies() for axis in model.grid.axes.values())

    common = [axis.name for axis in free_axes(rows.grid) if all(varies(model, axis.name) for model in models)]
    return [
        (model, _own_x(model, [key for key in (name, hint, *common) if varies(model, key)]))
        for model in models
    ]


def _own_x(rows: MetricRows, preferred: list[str | None]) -> Axis:
    x = default_x(rows.grid, preferred)
    if x and x.name not in preferred and np.isnan(x.numbers).all() and not rows.grid.is_option(x):
        means = rows.mean().value  # data sets on different scales get a panel each
        if rows.versus is None and not _on_one_scale(means[x.codes == code] for code in x.used()):
            return rows.grid.estimator
    return x or rows.grid.estimator


def _on_one_scale(groups: Iterable[np.ndarray]) -> bool:
    sizes = [np.abs(means[np.isfinite(means) & (means != 0)]) for means in groups]
    typical = [np.median(each) for each in sizes if len(each)]
    return not typical or bool(max(typical) <= _SAME_SCALE * min(typical))


def _plane(rows: MetricRows, x: Axis) -> Plane:
    grid = rows.grid
    estimate = rows.mean() if rows.partner is None else rows.ratio(rows.partner)
    low, high = np.clip([estimate.value + side * estimate.mcse for side in (-2, 2)], *estimate.limits)
    if rows.binary:
        low, high = estimate.interval(LEVEL)
    position, categories, flat = x.numbers, None, np.isnan(x.numbers)
    if x is grid.estimator or x.name == MODEL or (flat.all() if grid.is_option(x) else flat.any()):
        flat = ~x.present() if grid.is_option(x) else np.zeros(len(grid), dtype=bool)
        shown = np.unique(x.codes[~flat])
        position, categories = (
            np.searchsorted(shown, x.codes).astype(float),
            [x.texts[code] for code in shown],
        )
    lost = estimate.count < np.bincount(rows.entry)
    return Plane(rows, x, curves_along(grid, x), position, categories, flat, estimate.value, low, high, lost)


def _all_positive(values: np.ndarray) -> bool:
    return bool(np.any((values > 0) & (values < np.inf)) and not np.any(values <= 0))


def _make_positive(planes: list[Plane], notes: list[str]) -> bool:
    """Whether the means suit a log axis. An oracle's error of exactly 0 does not cost the others theirs."""
    series = [plane.curves.series for plane in planes]
    zeros = [~np.isin(s.codes, s.codes[plane.mean != 0]) for plane, s in zip(planes, series, strict=True)]
    if not _all_positive(
        np.concatenate([plane.mean[~zero] for plane, zero in zip(planes, zeros, strict=True)])
    ):
        return False
    labels = []
    for plane, axis, zero in zip(planes, series, zeros, strict=True):
        plane.mean[zero] = plane.low[zero] = plane.high[zero] = np.nan
        labels += [axis.texts[code] for code in np.unique(axis.codes[zero])]
    if labels:
        notes.append(f"always 0, and not drawn: {', '.join(dict.fromkeys(labels))}")
    return True


def _suits_log_x(plane: Plane, asked: bool, log_y: bool) -> bool:
    """Positive numbers do, unless a linear axis spreads them better, and they are shares or y is linear."""
    scale = plane.x.numeric or plane.rows.grid.is_option(plane.x)  # unlike a list of coordinates
    if plane.categories is not None or not scale or not _all_positive(plane.position):
        return False
    values = np.unique(plane.position[np.isfinite(plane.position)])
    linear = len(values) > 2 and _least_gap(values) > _least_gap(np.log(values))
    return asked or not linear or (log_y and values[-1] > 1)


def _least_gap(values: np.ndarray) -> float:
    """Between sorted values, as a share of their range."""
    return np.diff(values).min() / np.ptp(values)


def _panel(
    plane: Plane, number: int, looks: dict[str, int], names: Names, log_x: bool, points: int, notes: list[str]
) -> Panel:
    grid, x, layout = plane.rows.grid, plane.x, plane.curves
    inside = np.flatnonzero(layout.panel == number)
    rivals = inside[~plane.rows.reference()[inside]]
    curves = []
    for code in np.unique(layout.series.codes[rivals]):
        if (look := looks.get(layout.series.texts[code])) is None:
            continue
        entries = rivals[layout.series.codes[rivals] == code]
        curves += [Curve(look, np.array([entry]), True) for entry in entries[plane.flat[entries]]]
        along = entries[~plane.flat[entries]]
        if ordered := along[np.argsort(plane.position[along], kind="stable")].tolist():
            curves.append(Curve(look, np.array(spread(ordered, points, "points of a curve", notes)), False))

    implied = source_of(grid, x).name, x.name.removesuffix("_power").removesuffix("_times")
    moving = [names(axis.name) for axis in layout.moving if axis.name not in implied]
    return Panel(
        plane,
        title=describe(grid, layout.fixed, inside[0], names),
        x_label=names(x.name) + (f" ({', '.join(moving)} changing with it)" if moving else ""),
        log_x=log_x,
        curves=curves,
        mark=_mark(grid, x, inside),
        data=tuple(axis.text(inside[0]) for axis in layout.fixed if pa.types.is_string(axis.values.type)),
    )


def _mark(grid: StoredGrid, x: Axis, entries: np.ndarray) -> float | None:
    if x.name not in grid.follows or source_of(grid, x).name != f"{x.name}_times":
        return None
    base = x.numbers[entries] / grid.parameters[f"{x.name}_times"].numbers[entries]
    proportional = np.all(grid.parameters[f"{x.name}_power"].numbers[entries] == 1)
    return float(base[0]) if proportional and np.allclose(base, base[0], rtol=1e-6, atol=0) else None


def _losses(planes: list[Plane], label: str, names: Names) -> str:
    """The shares of a series' rows that are not behind its means, for the legend."""
    counts = np.zeros(4)
    for plane in planes:
        rows, series = plane.rows, plane.curves.series
        if label in series.texts:
            own = np.flatnonzero((series.codes == series.texts.index(label))[rows.entry])
            status = rows.status[own]
            counts += [
                np.sum(status == SKIPPED),
                np.sum(status == FAILED),
                np.isnan(rows.value[own]).sum(),
                len(own),
            ]
    skipped, failed, absent, total = counts
    kinds = {
        "skipped": skipped,
        "failed": failed,
        f"without {names(rows.metric.name)}": absent - skipped - failed,
    }
    shares = [f"{percent(count / total)} {kind}" for kind, count in kinds.items() if count]
    return f" ({', '.join(shares)})" if shares else ""
