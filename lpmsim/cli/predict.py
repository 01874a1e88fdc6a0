"""`lpmsim predict`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lpmsim.cli.arguments import (
    Covariates,
    Estimator,
    GraphFile,
    LabelColumn,
    LabelEncoding,
    LabelFile,
    LabelSheet,
    NameColumn,
    Seed,
    Settings,
    estimator_options,
    reads_graph,
)
from lpmsim.cli.structure import progress_bar
from lpmsim.files.source import Layout


@reads_graph
def predict(
    graph: GraphFile,
    labels: LabelFile,
    layout: Layout,
    estimator: Estimator = "auto",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new .csv or .parquet file. Default: CSV on standard output."),
    ] = None,
    column: LabelColumn = None,
    names: NameColumn = None,
    covariates: Covariates = None,
    label_sheet: LabelSheet = None,
    label_encoding: LabelEncoding = None,
    level: Annotated[
        float | None, typer.Option(metavar="SHARE", help="The intervals' coverage. Default: 0.9.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the graph with its predictions: a new .png, .pdf or .svg."),
    ] = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Predict every node's label, with intervals and a cross-validated score."""
    from lpmsim.files.labels import read_labelled
    from lpmsim.files.writing import check_new, write_csv, write_table
    from lpmsim.tasks.regression.predict import check_level, report_on

    check_level(level)
    options = estimator_options("regression", estimator, settings)
    if out:
        check_new(out, (".csv", ".parquet"))
    if plot:
        check_new(plot, (".png", ".pdf", ".svg"))
    labelled = read_labelled(graph, labels, layout, column, names, covariates, label_sheet, label_encoding)
    print(labelled.description, file=sys.stderr)

    with progress_bar():
        report = report_on(labelled, estimator, options, seed, level)
    notes = write_table(report.table, out) if out else write_csv(report.table, sys.stdout.buffer)
    sys.stdout.flush()
    print(report, file=sys.stdout if out else sys.stderr, flush=True)
    for note in notes + ([f"Wrote {len(report.table):,} predictions to {out}"] if out else []):
        print(note, file=sys.stderr)
    if plot:
        from lpmsim.core.figures import save_figure

        save_figure(report.plot(), plot)
        print(f"Drew them in {plot}", file=sys.stderr)
