"""A run folder, opened for analysis."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.analysis.rows import LEVEL, MetricRows, progress, read
from lpmsim.analysis.summary import digest, means_table, slopes_table, stacked, wide_table
from lpmsim.core.errors import InputError
from lpmsim.engine.manifest import Manifest
from lpmsim.engine.store import open_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run:
    """The rows that a run folder had when it was loaded. Load it again to see what a sweep has added.

    folder: where it is.
    manifest: what it holds: models, task, estimators and metrics.
    table: every row. `summary`, `plot`, `report` and `digest` condense them.

    >>> import lpmsim, tempfile
    >>> study = {"seeds": 5, "estimators": ["mean"], "model": {"name": "lpm", "n": [20, 40]}}
    >>> run = lpmsim.run_sweep(study, tempfile.mkdtemp(), workers=1)
    >>> run.table.num_rows
    10
    """

    folder: Path
    manifest: Manifest

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest, self._parts = open_run(folder)

    def __repr__(self) -> str:
        return f"lpmsim.load({str(self.folder)!r})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.digest())  # what a notebook shows

    @cached_property
    def table(self) -> pa.Table:
        """Every row, sorted by the grid's parameters, then seed, then the study's order of estimators."""
        table = pa.concat_tables(
            [self.manifest.row_schema.empty_table(), *(part.read() for part in self._parts)]
        )
        variant = pc.index_in(table["estimator"], pa.array(list(self.manifest.variants), pa.string()))
        _, first, point = np.unique(table["point"].to_numpy(), return_index=True, return_inverse=True)
        keys = [(name, "ascending") for name in [*self.manifest.parameters, "point"]]
        rank = np.argsort(pc.sort_indices(table.take(first), keys).to_numpy())
        return table.take(np.lexsort([variant.to_numpy(), table["seed"].to_numpy(), rank[point]]))

    def summary(
        self,
        metric: str | Sequence[str] | None = None,
        versus: str | None = None,
        slope: str | None = None,
        *,
        ci: float | None = None,
        rse: float | None = None,
        bias: bool = False,
        where: Mapping[str, Any] | None = None,
        wide: bool = False,
    ) -> pa.Table:
        """A line for each grid point and estimator, with its mean, mcse, and ok, skipped and failed rows.

        metric: a numeric column or a key of `extras`, or a list of them. By default, the task's first metric.
        versus: an estimator's label; adds paired differences and ratios against it.
        slope: an axis; gives log-log slopes along it in place of means.
        ci: a level such as 0.95; adds confidence intervals, which are binomial for a 0/1 metric.
        rse: a relative standard error; adds the seeds needed to reach it.
        bias: adds the bias and variance of a pointwise study.
        where: keeps some lines, as in {"n": 500, "estimator": ["mine", "auto"]}.
        wide: a line for each grid point instead, with the estimators in columns and the best marked.

        `lpmsim.analysis.tables.format_table` prints the result as text, CSV, Markdown or LaTeX.

        >>> import lpmsim, tempfile
        >>> study = {"seeds": 5, "estimators": ["mean"], "model": {"name": "lpm", "n": [20, 40]}}
        >>> run = lpmsim.run_sweep(study, tempfile.mkdtemp(), workers=1)
        >>> run.summary(ci=0.95).column_names
        ['n', 'estimator', 'mean', 'mcse', 'low', 'high', 'ok', 'skipped', 'failed']
        >>> run.summary("seconds", wide=True).column_names
        ['n', 'mean', 'mean_mcse', 'mean_missing', 'mean_best']
        """
        for name, share in {"ci": ci, "rse": rse}.items():
            if share is not None and not 0 < share < 1:
                raise InputError(f"{name} = {share}: should be a share between 0 and 1")
        _refuse_together("slope", slope, bias=bias, rse=rse)
        _refuse_together("wide", wide, versus=versus, slope=slope, bias=bias, rse=rse)
        chosen = [metric] if isinstance(metric, str) else metric or [self.manifest.default_metric]
        signed = [each.name for each in self.manifest.metrics.values() if each.signed_error] if bias else []
        if bias and not signed:
            raise InputError("bias and variance need a signed error, and this task declares none")

        stored = read(self.manifest, self._parts, [*chosen, *signed[:1]])
        metrics = {name: stored[name].against(versus).where(where) for name in chosen}
        if wide:
            return wide_table(list(metrics.values()), ci)
        errors = stored[signed[0]].where(where) if bias else None
        tables = {
            name: means_table(rows, errors, ci, rse)
            if slope is None
            else slopes_table(rows, slope, ci or LEVEL)
            for name, rows in metrics.items()
        }
        return stacked(tables) if len(tables) > 1 else tables[chosen[0]]

    def plot(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        metric: str | None = None,
        x: str | None = None,
        versus: str | None = None,
        where: Mapping[str, Any] | None = None,
        exact: bool = False,
        rate: float | None = None,
        width: float | None = None,
        winners: bool = False,
        y: str | None = None,
    ) -> "Figure":  # noqa: UP037 (for inspect.signature)
        """Means with error bands: a curve for each estimator, and a panel for each value of the other axes.

        out: a .png, .pdf or .svg file to save it in.
        metric, x: by default, those of the study's [plot] table; else the first metric and the longest axis.
        versus: an estimator's label; shows paired ratios to it.
        where: as in `summary`.
        exact: adds the exact risk, where theory knows it.
        rate: adds a line of this log-log slope.
        width: in inches, such as 3.4 for one column of a journal.
        winners: draws instead a map of the best estimator, over the axes `x` and `y`.

        >>> import lpmsim, tempfile
        >>> study = {"seeds": 5, "estimators": ["mean"], "model": {"name": "lpm", "n": [20, 40]}}
        >>> figure = lpmsim.run_sweep(study, tempfile.mkdtemp(), workers=1).plot(width=3.4)
        >>> figure.axes[0].get_xlabel()
        'n'
        """
        from lpmsim.analysis.chart import add_exact_curves, add_slopes, make_chart
        from lpmsim.analysis.plot import draw, figure_names
        from lpmsim.analysis.winners import draw_winners
        from lpmsim.core.figures import save_figure

        _refuse_together("winners", winners, versus=versus, exact=exact, rate=rate)
        if y is not None and not winners:
            raise InputError("y is the second axis of a map: add --winners, or choose a --metric instead")
        if not isinstance(metric, str | None):
            raise InputError(
                "a figure shows one metric, since two would not share a scale: draw one for each"
            )
        rows = self._rows(metric or self.manifest.plot.get("metric")).against(versus).where(where)
        if winners:
            figure = draw_winners(rows, x, y, width)
        else:
            chart = make_chart(rows, x, figure_names(rows), log=rate is not None)
            if exact:
                add_exact_curves(chart)
            if rate is not None:
                add_slopes(chart, rate)
            figure = draw(chart, width)
        if out is not None:
            save_figure(figure, out)
        return figure

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write one HTML file with the design, tables, figures, failures and versions, and return its path.

        out: an .html file; by default, report.html in the run folder. It needs no network to be read.

        >>> import lpmsim, tempfile
        >>> study = {"seeds": 5, "estimators": ["mean"], "model": {"name": "lpm", "n": 20}}
        >>> lpmsim.run_sweep(study, tempfile.mkdtemp(), workers=1).report().name
        'report.html'
        """
        from lpmsim.analysis.report import write_report

        path = self.folder / "report.html" if out is None else Path(out).expanduser()
        write_report(self.folder, self.manifest, self._parts, path)
        return path

    def progress(self) -> str | None:
        """How much of the sweep is done, as in "unfinished: 120 of 480 rows (25%)"; None if all of it is."""
        return progress(sum(part.count() for part in self._parts), self.manifest.planned_rows)

    def digest(self) -> str:
        """The run on one screen, as a sweep prints it: the summary if it fits, or else each curve's best."""
        return digest(self._rows(self.manifest.plot.get("metric")), self._parts)

    def _rows(self, metric: str | None = None) -> MetricRows:
        name = metric or self.manifest.default_metric
        return read(self.manifest, self._parts, [name])[name]


def load(out: str | os.PathLike[str]) -> Run:
    """Open the run folder `out`, finished or not. It is checked as a whole, and never changed.

    >>> import lpmsim, tempfile
    >>> study = {"seeds": 5, "estimators": ["mean"], "model": {"name": "lpm", "n": 20}}
    >>> folder = lpmsim.run_sweep(study, tempfile.mkdtemp(), workers=1).folder
    >>> lpmsim.load(folder).summary()["ok"].to_pylist()
    [5]
    """
    return Run(Path(out).expanduser())


def _refuse_together(name: str, value: object, **others: object) -> None:
    given = [key for key, each in {name: value, **others}.items() if each is not None and each is not False]
    if len(given) > 1 and given[0] == name:
        raise InputError(f"{name} cannot be combined with {given[1]}: leave one out")
