"""A run folder, opened for analysis."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.analysis.rows import progress, read
from lpmsim.analysis.summary import digest, means_table, slopes_table
from lpmsim.core.errors import InputError
from lpmsim.engine.store import open_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run:
    """The parts that a folder had when it was loaded. Load it again to see what a sweep has added."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest, self._parts = open_run(folder)

    def __repr__(self) -> str:
        return f"lpmsim.load({str(self.folder)!r})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.digest())  # what a notebook shows

    @cached_property
    def table(self) -> pa.Table:
        """Every row, sorted by the model's parameters, then seed, then the study's order of estimators."""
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
        metric: str | None = None,
        versus: str | None = None,
        slope: str | None = None,
        *,
        ci: float | None = None,
        rse: float | None = None,
        bias: bool = False,
        where: Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """The grid's axes, then estimator, mean, mcse, ok, skipped and failed.

        metric: a numeric column, or a key of `extras`.
        versus: an estimator's label; adds paired differences and ratios against it.
        slope: an axis; gives log-log slopes along it in place of means.
        ci: a level such as 0.95; adds confidence intervals.
        rse: a relative standard error; adds the seeds needed to reach it.
        bias: adds the bias and variance of a pointwise study.
        where: keeps some lines, as in {"m": 2, "estimator": ["gnw", "enw-sp"]}.
        """
        for name, share in {"ci": ci, "rse": rse}.items():
            if share is not None and not 0 < share < 1:
                raise InputError(f"{name} = {share}: should be a share between 0 and 1")
        if slope is not None and (bias or rse is not None):
            raise InputError("slope cannot be combined with bias or rse, which describe single grid points")
        rows, *errors = read(
            self.manifest, self._parts, metric or self.manifest.default_metric, *["error"] * bias
        )
        rows = rows.against(versus).where(where)
        if slope is not None:
            return slopes_table(rows, slope, ci or 0.95)
        return means_table(rows, errors[0].where(where) if bias else None, ci, rse)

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
    ) -> "Figure":
        """Means with bands of two standard errors, one panel for each value of the other axes.

        out: a .png, .pdf or .svg file to save it in.
        metric, x: by default, those of the study's [plot] table; else mse, and the longest axis.
        versus: an estimator's label; shows paired ratios to it.
        where: as in `summary`.
        exact: adds GNW's exact risk.
        rate: adds a line of this slope.
        """
        from lpmsim.analysis.chart import make_chart
        from lpmsim.analysis.plot import draw, exact_lines, rate_lines
        from lpmsim.core.figures import save_figure

        [rows] = read(
            self.manifest,
            self._parts,
            metric or self.manifest.plot.get("metric", self.manifest.default_metric),
        )
        chart = make_chart(rows.against(versus).where(where), x)
        lines = exact_lines(chart) if exact else []
        figure = draw(chart, lines if rate is None else lines + rate_lines(chart, rate))
        if out is not None:
            save_figure(figure, out)
        return figure

    def progress(self) -> str | None:
        """How much of the sweep is done; None if all of it is."""
        return progress(sum(part.count() for part in self._parts), self.manifest.planned_rows)

    def digest(self) -> str:
        """The run on one screen."""
        [rows] = read(self.manifest, self._parts, self.manifest.default_metric)
        return digest(rows, self._parts)


def load(out: str | os.PathLike[str]) -> Run:
    """Open the run folder `out`, finished or not."""
    return Run(Path(out).expanduser())
