"""`lpmsim predict`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lpmsim.cli.arguments import Estimator, GraphFile, Seed, Settings, estimator_options


def predict(
    graph: GraphFile,
    labels: Annotated[
        Path, typer.Argument(metavar="LABELS", help="CSV or Parquet: node names and their labels.")
    ],
    estimator: Estimator = "auto",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new .csv or .parquet file. Default: CSV on standard output."),
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of labels, by name or number.")
    ] = None,
    level: Annotated[float, typer.Option(metavar="SHARE", help="The intervals' coverage.")] = 0.9,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Predict every node's label, with intervals and a cross-validated score."""
    from lpmsim.files.graphs import describe, graph_and_remarks
    from lpmsim.files.labels import read_labels
    from lpmsim.files.writing import check_new, write_csv, write_table
    from lpmsim.tasks.regression.report import check_level, report_on

    check_level(level)
    options = estimator_options("regression", estimator, settings)
    if out:
        check_new(out, (".csv", ".parquet"))
    bare, remarks = graph_and_remarks(graph)
    print(describe(graph, bare, remarks), file=sys.stderr)
    labelled = read_labels(labels, bare, column)
    print(f"{labels}: {labelled.description}", file=sys.stderr)

    report = report_on(labelled.graph, labelled.labels, estimator, options, seed, level)
    notes = write_table(report.table, out) if out else write_csv(report.table, sys.stdout.buffer)
    sys.stdout.flush()
    print(report, file=sys.stdout if out else sys.stderr, flush=True)
    for note in notes + ([f"Wrote {len(report.table):,} predictions to {out}"] if out else []):
        print(note, file=sys.stderr)
