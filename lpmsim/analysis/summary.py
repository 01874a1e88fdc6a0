"""Summary tables, long and wide, and the digest of one screen that a sweep prints."""

import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len, set_cell_size

from lpmsim.analysis import statistics
from lpmsim.analysis.axes import Axis, curves_along, default_x
from lpmsim.analysis.rows import LEVEL, MetricRows
from lpmsim.analysis.statistics import Estimate
from lpmsim.analysis.tables import MISSING, about, format_table
from lpmsim.core.errors import InputError, counted, percent, printable
from lpmsim.engine.manifest import FAILED, SKIPPED, STATUSES
from lpmsim.engine.store import Part

DIGEST_LINES = 24
DIGEST_WIDTH = 100

Columns = dict[str, np.ndarray]


def means_table(
    rows: MetricRows, errors: MetricRows | None = None, ci: float | None = None, rse: float | None = None
) -> pa.Table:
    """`errors`, the same rows under the task's signed error, adds bias and variance."""
    own, counts = rows.mean(), rows.counts()
    tried = sum(counts.values(), np.zeros(len(rows.grid), int))
    columns = _figure("mean", "", own, ci) | counts
    if rse is not None:
        columns["seeds_needed"] = _seeds_needed(own, tried, rse)
    if rows.partner is not None:
        difference = rows.difference(rows.partner)
        columns["pairs"] = np.ma.masked_array(difference.count, rows.reference())
        columns |= _figure("difference", "difference_", difference, ci)
        columns |= _figure("ratio", "ratio_", rows.ratio(rows.partner), ci)
        if rse is not None:
            columns["difference_seeds_needed"] = _seeds_needed(difference, tried, rse)
    if errors is not None:
        if len(rows.grid) and np.isnan(errors.value).all():
            raise InputError(f"bias and variance need a pointwise study: no row has `{errors.metric.name}`")
        columns |= _figure("bias", "bias_", errors.mean(), ci)
        variance = statistics.variance(rows.entry, len(rows.grid), errors.value)
        columns |= _figure("variance", "variance_", variance, ci)
    return _table(rows, [*rows.grid.axes.values(), rows.grid.estimator], columns, _notes(rows))


def slopes_table(rows: MetricRows, name: str, ci: float) -> pa.Table:
    """A line for each curve, in each model that has the axis."""
    grid, x = rows.grid, rows.grid.axis(name)
    if not len(grid):
        return _slopes_of_model(rows, name, ci)
    if not np.any(x.numbers > 0):
        raise InputError(f"a log-log slope needs positive numbers, and {x.name} has none")
    models = [rows.keep(own) for own in grid.by_model() if np.any(x.numbers[own] > 0)]
    table = _joined([_slopes_of_model(model, name, ci) for model in models], _notes(rows))
    axes = [axis for axis in grid.axes if axis in table.column_names]
    return table.select(list(dict.fromkeys([*axes, *table.column_names])))


def _slopes_of_model(rows: MetricRows, name: str, ci: float) -> pa.Table:
    x = rows.grid.axis(name)
    curves = curves_along(rows.grid, x)

    def slopes(above: np.ndarray, below: np.ndarray) -> tuple[Estimate, np.ndarray]:
        return statistics.slopes(rows.entry, rows.seed, x.numbers, curves.curve, above, below)

    slope, points = slopes(rows.value, np.where(np.isnan(rows.value), np.nan, 1.0))
    columns = _figure("slope", "", slope, ci) | {"points": points}
    for status, count in rows.counts().items():
        columns[status] = np.bincount(curves.curve, count).astype(np.int64)
    if rows.partner is not None:
        above, below = statistics.paired(rows.value, rows.partner)
        pairs = np.bincount(curves.curve, rows.count(~np.isnan(above))).astype(np.int64)
        columns["pairs"] = np.ma.masked_array(pairs, rows.reference()[curves.first])
        columns |= _figure("difference", "difference_", slopes(above, below)[0], ci)

    notes = []
    if curves.moving:
        notes.append(f"changing along with {x.name}: {', '.join(axis.name for axis in curves.moving)}")
    if left_out := len(rows.grid) - points.sum():
        notes.append(f"left out of the fits: {left_out:,} points whose {x.name} or mean has no logarithm")
    axes = [axis.take(curves.first) for axis in [*curves.fixed, *curves.options, curves.series]]
    return _table(rows, axes, columns, notes)


def stacked(tables: dict[str, pa.Table]) -> pa.Table:
    """The summaries of several metrics, one below another."""
    first = next(iter(tables.values()))
    name = "metric.name" if "metric" in first.column_names else "metric"
    return _joined(
        [table.add_column(0, name, pa.repeat(metric, len(table))) for metric, table in tables.items()]
    )


def wide_table(metrics: Sequence[MetricRows], ci: float | None = None) -> pa.Table:
    """A line for each grid point, and a group of columns for each metric and estimator."""
    grid, level = metrics[0].grid, ci or LEVEL
    _, first, line = np.unique(grid.point, return_index=True, return_inverse=True)
    codes = grid.estimator.used()
    heads = [(rows.metric.name, grid.estimator.texts[code]) for rows in metrics for code in codes]
    names = _wide_names(heads, [axis.name for axis in grid.point_axes])

    columns: Columns = {}
    notes, incomplete = [], False
    for rows in metrics:
        figures = _figure("", "_", rows.mean(), ci)
        figures["_missing"] = rows.count(np.isnan(rows.value))
        incomplete |= bool(np.any((figures["_missing"] > 0) & (rows.count(~np.isnan(rows.value)) > 0)))
        if rows.metric.better:
            figures["_best"] = rows.winners(level)[1]
        for code in codes:
            own, name = grid.estimator.codes == code, names[rows.metric.name, grid.estimator.texts[code]]
            for suffix, values in figures.items():
                columns[name + suffix] = np.ma.masked_all(len(first), values.dtype)
                columns[name + suffix][line[own]] = values[own]
        notes += _notes(rows)
        if not rows.metric.better:
            notes.append(f"no best is marked: {rows.metric.name} does not declare whether lower is better")
    if any(rows.metric.better for rows in metrics):
        notes.append(f"marked: the best, and any that a paired {100 * level:g}% interval cannot tell from it")
    if incomplete:
        notes.append(f"{MISSING} marks a mean that lacks some replicates")
    return _table(
        metrics[0],
        [axis.take(first) for axis in grid.point_axes if axis.present().any()],
        columns,
        notes,
        wide={name: head for head, name in names.items()},
        level=level,
        replicates=metrics[0].replicates() if len(grid) else "0 seeds",
    )


def _wide_names(heads: list[tuple[str, str]], axes: list[str]) -> dict[tuple[str, str], str]:
    """The estimator's label; with the metric in front if there are several, or if two names would clash."""
    for names in ([label for _, label in heads], [f"{metric} {label}" for metric, label in heads]):
        suffixes = ("", "_mcse", "_low", "_high", "_missing", "_best")
        columns = [*axes, *(name + suffix for name in names for suffix in suffixes)]
        if len(set(columns)) == len(columns):
            return dict(zip(heads, names, strict=True))
    raise InputError("one estimator's label is another's with an ending such as _mcse: give it another")


def notes_of(table: pa.Table) -> list[str]:
    """What a reader of this summary should also know."""
    return list(about(table).get("notes", []))


def _figure(name: str, prefix: str, estimate: Estimate, ci: float | None) -> Columns:
    columns = {name: estimate.value, f"{prefix}mcse": estimate.mcse}
    if ci is not None:
        columns[f"{prefix}low"], columns[f"{prefix}high"] = estimate.interval(ci)
    return columns


@np.errstate(all="ignore")
def _seeds_needed(estimate: Estimate, tried: np.ndarray, rse: float) -> np.ndarray:
    """Counted from all the replicates tried, since the same share will be skipped or fail again."""
    needed = np.maximum(np.ceil(tried * (estimate.planning_error / (rse * estimate.value)) ** 2), 2)
    known = needed < 2**53
    return np.ma.masked_array(np.where(known, needed, 0).astype(np.int64), mask=~known)


def _notes(rows: MetricRows) -> list[str]:
    notes = [*filter(None, [rows.progress()]), *rows.warnings(), *_misspelt_names(rows)]
    if undefined := rows.undefined().sum():
        notes.append(f"{undefined:,} ok rows have no {rows.metric.name}, and count as skipped here")
    return notes


def _misspelt_names(rows: MetricRows) -> list[str]:
    """Only near misses are pointed out, since any other key may name an extra."""
    manifest, variants = rows.manifest, rows.manifest.variants.values()
    known = {rows.metric.name, *manifest.row_schema.names, *manifest.models, *manifest.variants}
    known |= {key for variant in variants for key in (variant.family, *variant.options)} | {*rows.grid.axes}
    return [
        f"[names] has {key}, which names nothing: did you mean {near}?"
        for key in manifest.names
        if key not in known and key.partition(".")[0] not in known
        for near in get_close_matches(key, sorted(known), n=1)
    ]


def _table(
    rows: MetricRows, axes: list[Axis], columns: Columns, notes: Iterable[str], **facts: Any
) -> pa.Table:
    """What a printed table needs besides its cells travels with it, as metadata."""
    figures = {name: _array(values) for name, values in columns.items()}
    facts |= {"notes": list(dict.fromkeys(notes)), "versus": rows.versus, "names": rows.manifest.names}
    return pa.table(
        {axis.name: axis.column() for axis in axes} | figures, metadata={"lpmsim": json.dumps(facts)}
    )


def _array(values: np.ndarray) -> pa.Array:
    """Null where masked or NaN."""
    data = np.ma.getdata(values)
    return pa.array(data, mask=np.ma.getmaskarray(values) | np.isnan(data))


def _joined(tables: list[pa.Table], notes: Iterable[str] = ()) -> pa.Table:
    notes = dict.fromkeys([*notes, *(note for table in tables for note in notes_of(table))])
    facts = about(tables[0]) | {"notes": list(notes)}
    joined = pa.concat_tables(tables, promote_options="default")
    return joined.replace_schema_metadata({"lpmsim": json.dumps(facts)})


def digest(rows: MetricRows, parts: Sequence[Part]) -> str:
    manifest, grid = rows.manifest, rows.grid
    if not len(grid):
        return _cropped(f"{manifest.name}: no rows yet, of {manifest.planned_rows:,}")
    size = f"{counted(grid.point[-1] + 1, 'grid point')}, {rows.replicates()}"
    top = [f"{_cropped(manifest.name, 24)}: {size}; {rows.progress() or counted(rows.stored, 'row')}"]
    bottom = [_losses(rows, status, parts) for status in (SKIPPED, FAILED) if np.any(rows.status == status)]
    bottom += rows.warnings()[:4]
    heading, table = _main_lines(rows, room=DIGEST_LINES - len(top) - len(bottom) - 2)
    text = _narrowed(table.replace_schema_metadata())  # with the labels that commands take
    return "\n".join(_cropped(line) for line in [*top, heading, *text.splitlines(), *bottom])


def _main_lines(rows: MetricRows, room: int) -> tuple[str, pa.Table]:
    """The whole summary if it fits; or else the best mean of each curve, or of each estimator.

    A metric that has no better direction shows its range instead.
    """
    grid, name = rows.grid, rows.metric.name
    table = means_table(rows, ci=LEVEL if rows.binary else None)  # 0 of 20 has no standard error to show
    if len(grid) <= room:
        return (f"Mean {name}, with {LEVEL:.0%} intervals:" if rows.binary else f"Mean {name}:"), table
    ends = 1 if rows.metric.better else 2
    best = {"lower": "lowest", "higher": "highest", None: "lowest and highest"}[rows.metric.better]
    x = default_x(grid, [rows.manifest.plot.get("x")]) if not grid.model.varies() else None
    curves = curves_along(grid, x) if x else None
    if x and curves and ends * len(curves.first) <= room:
        block, heading = curves.curve, f"{best.capitalize()} mean {name} over {x.name}"
    else:
        block = grid.model.codes * len(grid.family.values) + grid.family.codes
        heading = f"Each estimator's {best} mean {name}"
    means = table["mean"].to_numpy()
    chosen = rows.best_of(block, means)
    if not rows.metric.better:
        pairs = np.column_stack([chosen, rows.best_of(block, -means)]).ravel()
        chosen = np.array(list(dict.fromkeys(pairs)))
    more = f" (the first {room} of {len(chosen)})" if len(chosen) > room else ""
    return f"{heading}{more}; `lpmsim summary` has all {len(grid):,} lines:", table.take(chosen[:room])


def _narrowed(table: pa.Table) -> str:
    """The table as text. If it is too wide, long labels are cut short, and then axes are left out."""
    while max(map(cell_len, (text := format_table(table)).splitlines())) > DIGEST_WIDTH:
        for place, column in enumerate(table.columns):
            if pa.types.is_string(column.type):
                cells = pa.array([cell and _cropped(cell, 34) for cell in column.to_pylist()], pa.string())
                table = table.set_column(place, table.column_names[place], cells)
        if format_table(table) == text:
            if table.column_names[0] == "estimator":
                break
            table = table.remove_column(table.column_names.index("estimator") - 1)
    return text


def _losses(rows: MetricRows, status: int, parts: Sequence[Part]) -> str:
    """How many rows have this status, the estimator with the most, and one of its reasons."""
    lost, estimator = rows.status == status, rows.grid.estimator
    label = estimator.texts[np.bincount(estimator.codes[rows.entry[lost]]).argmax()]
    reasons = []
    for stored in parts:
        part = stored.read(["estimator", "status", "reason"])
        chosen = pc.and_(pc.equal(part["estimator"], label), pc.equal(part["status"], STATUSES[status]))
        reasons.append(pc.min(part["reason"].filter(chosen)).as_py())
    reason = min(filter(None, reasons), default="")
    return (
        f"{lost.sum():,} {STATUSES[status]} ({percent(lost.mean())}), such as {_cropped(label, 34)}: {reason}"
    )


def _cropped(text: str, width: int = DIGEST_WIDTH) -> str:
    text = printable(text)
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."
