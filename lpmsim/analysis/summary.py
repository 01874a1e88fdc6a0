"""Summary tables, and the digest of one screen that a sweep prints."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len, set_cell_size

from lpmsim.analysis import statistics
from lpmsim.analysis.axes import Axis, curves_along, default_x
from lpmsim.analysis.rows import Rows
from lpmsim.analysis.statistics import Estimate, slopes
from lpmsim.analysis.tables import format_table
from lpmsim.core.errors import InputError, counted, percent, printable
from lpmsim.engine.manifest import FAILED, SKIPPED, STATUSES
from lpmsim.engine.store import Part

Columns = dict[str, np.ndarray]


def means_table(
    rows: Rows, errors: Rows | None = None, ci: float | None = None, rse: float | None = None
) -> pa.Table:
    """`errors`, the same rows under a pointwise study's signed error, adds bias and variance."""
    size, counts = len(rows.grid), rows.counts()
    tried = np.bincount(rows.entry, minlength=size)
    own = statistics.mean(rows.entry, size, rows.value)
    columns = _figure("mean", "", own, ci) | counts
    if rse is not None:
        columns["seeds_needed"] = _seeds_needed(own, tried, rse)
    if rows.partner is not None:
        with np.errstate(invalid="ignore"):
            difference = statistics.mean(rows.entry, size, rows.value - rows.partner)
        columns["pairs"] = np.ma.masked_array(difference.count, rows.reference())
        columns |= _figure("difference", "difference_", difference, ci)
        columns |= _figure(
            "ratio", "ratio_", statistics.ratio(rows.entry, size, rows.value, rows.partner), ci
        )
        if rse is not None:
            columns["difference_seeds_needed"] = _seeds_needed(difference, tried, rse)
    if errors is not None:
        if size and np.isnan(errors.value).all():
            raise InputError("bias and variance need a pointwise study: no row has an `error`")
        columns |= _figure("bias", "bias_", statistics.mean(rows.entry, size, errors.value), ci)
        columns |= _figure("variance", "variance_", statistics.variance(rows.entry, size, errors.value), ci)
    return _table([*rows.grid.axes.values(), rows.grid.estimator], columns, _notes(rows), rows.versus)


def slopes_table(rows: Rows, name: str, ci: float) -> pa.Table:
    grid = rows.grid
    x = grid.axis(name)
    if len(grid) and not np.any(x.numbers > 0):
        raise InputError(f"a log-log slope needs positive numbers, and {x.name} has none")
    curves = curves_along(grid, x)
    slope, points = slopes(
        rows, x.numbers, curves.curve, rows.value, np.where(np.isnan(rows.value), np.nan, 1.0)
    )
    columns = _figure("slope", "", slope, ci) | {"points": points}
    for status, count in rows.counts().items():
        columns[status] = np.bincount(curves.curve, count).astype(np.int64)
    if rows.partner is not None:
        above, below = statistics.paired(rows.value, rows.partner)
        pairs = np.bincount(curves.curve, rows.count(~np.isnan(above))).astype(np.int64)
        columns["pairs"] = np.ma.masked_array(pairs, rows.reference()[curves.first])
        columns |= _figure(
            "difference", "difference_", slopes(rows, x.numbers, curves.curve, above, below)[0], ci
        )

    notes = _notes(rows)
    if curves.moving:
        notes.append(f"changing along with {x.name}: {', '.join(axis.name for axis in curves.moving)}")
    if left_out := len(grid) - points.sum():
        notes.append(
            f"left out of the fits: {left_out:,} points whose {x.name} or mean is not a positive number"
        )
    axes = [axis.take(curves.first) for axis in [*curves.fixed, *curves.options, curves.series]]
    return _table(axes, columns, notes, rows.versus)


def notes_of(table: pa.Table) -> list[str]:
    """What a reader of this summary should also know."""
    return table.schema.metadata[b"notes"].decode().splitlines()


def _figure(name: str, prefix: str, estimate: Estimate, ci: float | None) -> Columns:
    columns = {name: estimate.value, f"{prefix}mcse": estimate.mcse}
    if ci is not None:
        columns[f"{prefix}low"], columns[f"{prefix}high"] = estimate.interval(ci)
    return columns


@np.errstate(all="ignore")
def _seeds_needed(estimate: Estimate, tried: np.ndarray, rse: float) -> np.ndarray:
    """Counted from all the replicates tried, since the same share will be skipped or fail again."""
    needed = np.maximum(np.ceil(tried * (estimate.mcse / (rse * estimate.value)) ** 2), 2)
    known = needed < 2**53
    return np.ma.masked_array(np.where(known, needed, 0).astype(np.int64), mask=~known)


def _notes(rows: Rows) -> list[str]:
    notes = [note for note in (rows.progress(), rows.guesses()) if note]
    if undefined := rows.undefined().sum():
        notes.append(f"{undefined:,} ok rows have no {rows.metric}, and count as skipped here")
    return notes


def _table(axes: list[Axis], columns: Columns, notes: list[str], versus: str | None) -> pa.Table:
    figures = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}  # NaN -> null
    return pa.table(
        {axis.name: axis.column() for axis in axes} | figures,
        metadata={"notes": "\n".join(notes), "versus": versus or ""},
    )


LINES = 24
WIDTH = 100


def digest(rows: Rows, parts: Sequence[Part]) -> str:
    manifest, grid = rows.manifest, rows.grid
    if not len(grid):
        return _cropped(f"{manifest.name}: no rows yet, of {manifest.planned_rows:,}")
    size = f"{counted(grid.point[-1] + 1, 'grid point')}, {rows.replicates()}"
    top = [f"{_cropped(manifest.name, 24)}: {size}; {rows.progress() or counted(rows.stored, 'row')}"]
    bottom = [_losses(rows, status, parts) for status in (SKIPPED, FAILED) if np.any(rows.status == status)]
    bottom += filter(None, [rows.guesses()])
    heading, table = _best_lines(rows, room=LINES - len(top) - len(bottom) - 2)
    return "\n".join(_cropped(line) for line in [*top, heading, *_narrowed(table).splitlines(), *bottom])


def _best_lines(rows: Rows, room: int) -> tuple[str, pa.Table]:
    """The whole summary if it fits; or else the lowest mean of each curve, or of each estimator."""
    grid, table = rows.grid, means_table(rows)
    if len(grid) <= room:
        return f"Mean {rows.metric}:", table
    x = default_x(grid, rows.manifest.plot)
    curves = curves_along(grid, x) if x else None
    if x and curves and len(curves.first) <= room:
        block, heading = curves.curve, f"Lowest mean {rows.metric} over {x.name}"
    else:
        block, heading = grid.family.codes, f"Each estimator's lowest mean {rows.metric}"
    order = np.lexsort([table["mean"].to_numpy(), block])
    lowest = order[np.unique(block[order], return_index=True)[1]]
    more = f" (the first {room} of {len(lowest)})" if len(lowest) > room else ""
    return f"{heading}{more}; `lpmsim summary` has all {len(grid):,} lines:", table.take(lowest[:room])


def _narrowed(table: pa.Table) -> str:
    """The table as text. If it is too wide, long labels are cut short, and then axes are left out."""
    while max(map(cell_len, (text := format_table(table)).splitlines())) > WIDTH:
        for place, column in enumerate(table.columns):
            if pa.types.is_string(column.type):
                cells = pa.array([cell and _cropped(cell, 34) for cell in column.to_pylist()], pa.string())
                table = table.set_column(place, table.column_names[place], cells)
        if format_table(table) == text:
            if table.column_names[0] == "estimator":
                break
            table = table.remove_column(table.column_names.index("estimator") - 1)
    return text


def _losses(rows: Rows, status: int, parts: Sequence[Part]) -> str:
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


def _cropped(text: str, width: int = WIDTH) -> str:
    text = printable(text)
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."
