"""The commands for a user's own graph: predict, links, communities and graphon."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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
    announced_graph,
    estimator_options,
    reads_graph,
)
from lpmsim.files.source import Layout

_TABLES, _FIGURES = (".csv", ".parquet"), (".png", ".pdf", ".svg")
_QUIET_SECONDS = 10.0  # between lines of progress, where there is no terminal for a bar


@reads_graph
def graphon(
    graph: GraphFile,
    layout: Layout,
    estimator: Estimator = "auto",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A new file for the fit (.npz, .npy, .csv, .parquet) or the figure (.png, .pdf, .svg). "
            "The other goes beside it. Default: GRAPH-graphon.npz, in this folder.",
        ),
    ] = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Estimate every edge's probability, and draw the sorted matrix."""
    from lpmsim.core.figures import save_figure
    from lpmsim.core.matrices import require_dense
    from lpmsim.tasks.graphon.estimate import estimate_graphon, sorted_matrices, write_fit

    options = estimator_options("graphon", estimator, settings)
    fit_path, figure_path = _with_figure(
        out or _named_after(graph, "graphon.npz"), (".npz", ".npy", *_TABLES)
    )
    network = announced_graph(graph, layout)
    if fit_path.suffix.lower() != ".npz":
        require_dense(network.n, f"a {fit_path.suffix} file", "write the factors to an .npz file")

    with progress_bar():
        fit = estimate_graphon(network, estimator, seed, **options)
    found = {"k": fit.k, **fit.extras}
    figures = [f"{key} = {value:.4g}" for key, value in found.items() if value]
    print(", ".join([estimator, *figures]), file=sys.stderr)
    for note in write_fit(fit, network, fit_path):
        print(note, file=sys.stderr)
    print(fit_path)
    save_figure(sorted_matrices(fit, network, f"{graph.name}: {estimator}"), figure_path)
    print(figure_path)


@reads_graph
def communities(
    graph: GraphFile,
    layout: Layout,
    estimator: Estimator = "auto",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A new file for the table (.csv, .parquet) or the figure (.png, .pdf, .svg). "
            "The other goes beside it. Default: GRAPH-communities.csv, in this folder.",
        ),
    ] = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Find each node's community, and draw them. Give their number with --set k=K, or let it be chosen."""
    from lpmsim.core.figures import new_figure, plain, save_figure
    from lpmsim.files.writing import write_table
    from lpmsim.tasks.communities.find import answer_for, community_table, draw_classes, notes_on, summary_of

    options = estimator_options("communities", estimator, settings)
    table_path, figure_path = _with_figure(out or _named_after(graph, "communities.csv"), _TABLES)
    network = announced_graph(graph, layout)

    with progress_bar():
        answer = answer_for(network, estimator, seed, options)
    table = community_table(network, answer)
    classes = table["community"].to_numpy()
    print(f"{estimator}: {summary_of(network, classes)}", file=sys.stderr)
    for note in notes_on(answer, options) + write_table(table, table_path):
        print(note, file=sys.stderr)
    print(table_path)
    with new_figure(8, 4.2) as figure:
        figure.suptitle(plain(f"{graph.name}: {estimator}"))
        draw_classes(figure, network, classes)
    save_figure(figure, figure_path)
    print(figure_path)


@reads_graph
def links(
    graph: GraphFile,
    layout: Layout,
    top: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many pairs to list.")] = 20,
    estimator: Estimator = "auto",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new file for the list (.csv, .parquet). Default: print it."),
    ] = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """List the likeliest missing edges, and say how well hidden edges were found."""
    from lpmsim.files.writing import check_new, write_table
    from lpmsim.tasks.links.missing import cross_validated, listing, missing_links

    options = estimator_options("links", estimator, settings)
    if out is not None:
        check_new(out, _TABLES)
    network = announced_graph(graph, layout)

    with progress_bar():
        validation = cross_validated(network, estimator, seed, options)
        table = missing_links(network, top, estimator, seed, **options)
    print(validation, file=sys.stderr)
    for note in [] if out is None else write_table(table, out):
        print(note, file=sys.stderr)
    print(out or listing(table))


def _named_after(graph: Path, ending: str) -> Path:
    return Path(f"{Path(graph.name.removesuffix('.gz')).stem}-{ending}")


def _with_figure(out: Path, suffixes: tuple[str, ...]) -> tuple[Path, Path]:
    """The result's file and the figure's, both checked. `out` names either, and the other goes beside it."""
    from lpmsim.files.writing import check_new

    check_new(out, suffixes + _FIGURES)
    is_figure = out.suffix.lower() in _FIGURES
    other = out.with_suffix(suffixes[0] if is_figure else _FIGURES[0])
    check_new(other, suffixes + _FIGURES)
    return (other, out) if is_figure else (out, other)


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show what is logged to "lpmsim.progress": beside a bar on a terminal, or else in an occasional line."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, force_terminal=sys.stderr.isatty(), markup=False, highlight=False)
    columns = BarColumn(bar_width=30), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    step, printed = bar.add_task("starting", total=None), time.monotonic()

    class Shown(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            nonlocal printed
            bar.update(step, description=record.getMessage())
            if not console.is_terminal and time.monotonic() - printed > _QUIET_SECONDS:
                printed = time.monotonic()
                console.print(record.getMessage())

    logger, handler = logging.getLogger("lpmsim.progress"), Shown()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with bar if console.is_terminal else nullcontext():
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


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
        check_new(out, _TABLES)
    if plot:
        check_new(plot, _FIGURES)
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
