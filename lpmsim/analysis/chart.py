"""What a figure shows: its x axis, panels and series, and their numbers."""

from dataclasses import dataclass

import numpy as np

from lpmsim.analysis import statistics
from lpmsim.analysis.axes import Axis, Grid, curves_along, default_x, driver_of
from lpmsim.analysis.rows import Rows
from lpmsim.core.errors import InputError, percent
from lpmsim.engine.manifest import FAILED, SKIPPED

MAX_PANELS = 12
MAX_SERIES = 12
MAX_POINTS = 500  # on one curve


@dataclass(frozen=True)
class Curve:
    series: int  # a key of Chart.series
    entries: np.ndarray  # in order of x
    flat: bool  # it has no value of x: an estimator without the option on that axis


@dataclass(frozen=True)
class Panel:
    title: str
    curves: list[Curve]
    mark: float | None  # the quantity that x is a multiple of


@dataclass(frozen=True)
class Chart:
    """Arrays have one value for each entry of `rows.grid`."""

    rows: Rows
    x: Axis
    x_label: str
    y_label: str
    categories: list[str] | None  # the names at x = 0, 1, ... when x is not a number
    position: np.ndarray
    mean: np.ndarray  # NaN where there is nothing to draw
    mcse: np.ndarray
    lost: np.ndarray  # whether any replicate was skipped or failed
    series: dict[int, str]  # legend texts, by the number of their line style
    panels: list[Panel]
    notes: list[str]

    @property
    def log_x(self) -> bool:
        scale = self.x.numeric or self.rows.grid.is_option(self.x)  # unlike a list of coordinates
        return scale and self.categories is None and _all_positive(self.position)

    @property
    def log_y(self) -> bool:
        return _all_positive(self.mean)


def _all_positive(values: np.ndarray) -> bool:
    return bool(np.any(values > 0) and not np.any(values <= 0))


def make_chart(rows: Rows, x_name: str | None) -> Chart:
    grid = rows.grid
    if not len(grid):
        raise InputError(f"there is nothing to plot yet: 0 of {rows.manifest.planned_rows:,} rows are stored")
    x = _horizontal(rows, x_name)
    layout = curves_along(grid, x)
    position, categories, flat = _positions(grid, x)
    if rows.partner is None:
        estimate, y_label = statistics.mean(rows.entry, len(grid), rows.value), rows.metric
    else:
        estimate = statistics.ratio(rows.entry, len(grid), rows.value, rows.partner)
        y_label = f"{rows.metric} / {rows.metric} of {rows.versus}"
    mean = np.where(np.isfinite(estimate.value), estimate.value, np.nan)

    notes = [progress] if (progress := rows.progress()) else []
    # An oracle's error of exactly 0 should not cost the other estimators their log axis.
    zero = ~np.isin(layout.series.codes, layout.series.codes[mean != 0])
    if zero.any() and _all_positive(mean[~zero]):
        mean[zero] = np.nan
        names = [layout.series.texts[code] for code in np.unique(layout.series.codes[zero])]
        notes.append(f"always 0, and not drawn: {', '.join(names)}")
    panel_numbers = _spread(np.unique(layout.panel), MAX_PANELS, "panels", notes)
    rival = ~rows.reference()
    series_numbers = _spread(np.unique(layout.series.codes[rival]), MAX_SERIES, "estimators", notes)
    # An estimator keeps its look in every figure of a run, unless there are too many for that.
    looks = series_numbers if len(layout.series.values) <= MAX_SERIES else range(len(series_numbers))
    panels = []
    for number in panel_numbers:
        inside = np.flatnonzero(layout.panel == number)
        curves = []
        for look, series in zip(looks, series_numbers, strict=True):
            entries = inside[(layout.series.codes[inside] == series) & rival[inside]]
            curves += [Curve(look, entries[[place]], True) for place in np.flatnonzero(flat[entries])]
            if len(entries := entries[~flat[entries]]):
                entries = entries[np.argsort(position[entries], kind="stable")]
                curves.append(Curve(look, _spread(entries, MAX_POINTS, "points of a curve", notes), False))
        named = [a for a in layout.fixed if a.name in grid.declared or a.value(inside[0]) is not None]
        title = ", ".join(f"{axis.name} = {axis.text(inside[0])}" for axis in named)
        panels.append(Panel(title, curves, _mark(grid, x, inside)))

    moving = [axis.name for axis in layout.moving if axis is not driver_of(grid, x)]
    return Chart(
        rows=rows,
        x=x,
        x_label=f"{x.name} ({', '.join(moving)} changing with it)" if moving else x.name,
        y_label=y_label,
        categories=categories,
        position=position,
        mean=mean,
        mcse=estimate.mcse,
        lost=estimate.count < np.bincount(rows.entry),
        series={
            look: _legend_text(rows, layout.series, number)
            for look, number in zip(looks, series_numbers, strict=True)
        },
        panels=panels,
        notes=notes,
    )


def _horizontal(rows: Rows, name: str | None) -> Axis:
    grid, manifest = rows.grid, rows.manifest
    # The study's choice may be a setting that this run holds at one value; anything else must be an axis.
    settings = set(manifest.parameters).union(*(variant.options for variant in manifest.variants.values()))
    if name is None and manifest.plot.get("x") not in settings:
        name = manifest.plot.get("x")
    if name is None:
        return default_x(grid, manifest.plot) or grid.estimator
    return grid.estimator if name == "estimator" else grid.axis(name)


def _positions(grid: Grid, x: Axis) -> tuple[np.ndarray, list[str] | None, np.ndarray]:
    """Each entry's place on the x axis, the names of any categories, and the entries with no place."""
    if x is not grid.estimator:
        flat = np.isnan(x.numbers)
        if grid.is_option(x) and not flat.all():
            return x.numbers, None, flat
        if not flat.any():
            return x.numbers, None, flat
    flat = ~x.present() if grid.is_option(x) else np.zeros(len(grid), dtype=bool)
    shown = np.unique(x.codes[~flat])
    return np.searchsorted(shown, x.codes).astype(float), [x.texts[code] for code in shown], flat


def _spread(items: np.ndarray, most: int, what: str, notes: list[str]) -> np.ndarray:
    """At most `most` of the items, evenly chosen, with a note if any is left out."""
    if len(items) <= most:
        return items
    if not any(what in note for note in notes):
        notes.append(f"showing {most} of {len(items):,} {what} (choose with --where)")
    return items[np.linspace(0, len(items) - 1, most).round().astype(int)]


def _mark(grid: Grid, x: Axis, entries: np.ndarray) -> float | None:
    if x.name not in grid.follows or driver_of(grid, x).name != f"{x.name}_times":
        return None
    leader = x.numbers[entries] / grid.parameters[f"{x.name}_times"].numbers[entries]
    proportional = np.all(grid.parameters[f"{x.name}_power"].numbers[entries] == 1)
    return float(leader[0]) if proportional and np.allclose(leader, leader[0], rtol=1e-6, atol=0) else None


def _legend_text(rows: Rows, series: Axis, number: int) -> str:
    own = series.codes[rows.entry] == number
    losses = {
        "skipped": rows.status == SKIPPED,
        "failed": rows.status == FAILED,
        f"without {rows.metric}": rows.undefined(),
    }
    shares = [f"{percent(share)} {name}" for name, lost in losses.items() if (share := lost[own].mean())]
    return series.texts[number] + (f" ({', '.join(shares)})" if shares else "")
