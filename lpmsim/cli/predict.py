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
    level: Annotated[float, typer.Option(metavar="SHARE", help="The intervals' coverage.")] = 0.9,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Predict every node's label, with intervals and a cross-validated score."""
    from lpmsim.files.labels import read_labelled
    from lpmsim.files.writing import check_new, write_csv, write_table
    from lpmsim.tasks.regression.report import check_level, report_on

    check_level(level)
    options = estimator_options("regression", estimator, settings)
    if out:
        check_new(out, (".csv", ".parquet"))
    labelled = read_labelled(graph, labels, layout, column, names, covariates, label_sheet, label_encoding)
    print(labelled.description, file=sys.stderr)

    report = report_on(labelled.graph, labelled.labels, estimator, options, seed, level)
    notes = write_table(report.table, out) if out else write_csv(report.table, sys.stdout.buffer)
    sys.stdout.flush()
    print(report, file=sys.stdout if out else sys.stderr, flush=True)
    for note in notes + ([f"Wrote {len(report.table):,} predictions to {out}"] if out else []):
        print(note, file=sys.stderr)
