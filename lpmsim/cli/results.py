"""The commands that read a run folder."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from lpmsim.cli.arguments import Folder, Where, conditions
from lpmsim.core.errors import InputError, printable


def summary(
    folder: Folder,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A numeric column, or a key of extras. Repeat it for more."),
    ] = None,
    versus: Annotated[
        str | None, typer.Option(metavar="ESTIMATOR", help="Add paired differences and ratios against it.")
    ] = None,
    slope: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Fit log-log slopes along this axis.")
    ] = None,
    ci: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add confidence intervals, as in --ci 0.95.")
    ] = None,
    rse: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Add the seeds needed for this relative standard error."),
    ] = None,
    bias: Annotated[bool, typer.Option("--bias", help="Add a pointwise study's bias and variance.")] = False,
    wide: Annotated[
        bool, typer.Option("--wide", help="Put estimators in columns, and mark the best.")
    ] = False,
    where: Where = None,
    columns: Annotated[str | None, typer.Option(metavar="A,B,...", help="Keep only these columns.")] = None,
    format: Annotated[
        Literal["table", "csv", "markdown", "latex"], typer.Option(help="CSV keeps every digit.")
    ] = "table",
    width: Annotated[
        float | None, typer.Option(metavar="INCHES", help="The room for a wide table in LaTeX. Default: 4.5.")
    ] = None,
) -> None:
    """Means with Monte-Carlo standard errors, for each grid point and estimator."""
    from lpmsim.analysis.run import load
    from lpmsim.analysis.summary import notes_of
    from lpmsim.analysis.tables import format_table, select_columns

    table = load(folder).summary(
        metric, versus, slope, ci=ci, rse=rse, bias=bias, where=conditions(where), wide=wide
    )
    if columns is not None:
        table = select_columns(table, [name.strip() for name in columns.split(",")])
    print(format_table(table, format, width), flush=True)
    for note in notes_of(table):
        print(printable(note), file=sys.stderr)


def plot(
    folder: Folder,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One numeric column, or a key of extras.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .pdf or .svg file. Default: DIR/figure.png.")
    ] = None,
    x: Annotated[
        str | None, typer.Option(metavar="AXIS", help="The horizontal axis. Default: the longest.")
    ] = None,
    versus: Annotated[str | None, typer.Option(metavar="ESTIMATOR", help="Show paired ratios to it.")] = None,
    where: Where = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Add the exact risk, where theory knows it.")
    ] = False,
    rate: Annotated[
        float | None, typer.Option(metavar="SLOPE", help="Add a line of this log-log slope.")
    ] = None,
    width: Annotated[
        float | None,
        typer.Option(metavar="INCHES", help="The figure's width, as 3.4 for a journal's column."),
    ] = None,
    winners: Annotated[bool, typer.Option("--winners", help="Map the best estimator over two axes.")] = False,
    y: Annotated[str | None, typer.Option(metavar="AXIS", help="The vertical axis of that map.")] = None,
) -> None:
    """Draw means with error bands, one panel for each value of the other axes."""
    from lpmsim.analysis.run import load

    if metric and len(metric) > 1:
        raise InputError("--metric is given twice, but a figure shows one: draw one for each, with --out")
    run, out = load(folder), out or folder / "figure.png"
    run.plot(
        out,
        metric=metric[0] if metric else None,
        x=x,
        versus=versus,
        where=conditions(where),
        exact=exact,
        rate=rate,
        width=width,
        winners=winners,
        y=y,
    )
    print(out)
    if progress := run.progress():
        print(progress, file=sys.stderr)


def report(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Default: DIR/report.html.")] = None,
) -> None:
    """Write one HTML file with the design, tables, figures, failures and versions. It needs no network."""
    from lpmsim.analysis.run import load

    run = load(folder)
    print(run.report(out))
    if progress := run.progress():
        print(progress, file=sys.stderr)
