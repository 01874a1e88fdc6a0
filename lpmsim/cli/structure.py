"""The commands that find structure in a user's graph."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lpmsim.cli.arguments import (
    Estimator,
    GraphFile,
    Seed,
    Settings,
    announced_graph,
    estimator_options,
    reads_graph,
)
from lpmsim.files.source import Layout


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
    from lpmsim.tasks.graphon.estimate import estimate_graphon, output_paths, sorted_matrices, write_fit

    options = estimator_options("graphon", estimator, settings)
    stem = Path(graph.name.removesuffix(".gz")).stem
    fit_path, figure_path = output_paths(out or Path(f"{stem}-graphon.npz"))
    network = announced_graph(graph, layout)

    fit = estimate_graphon(network, estimator, seed, **options)
    found = {"k": fit.k, **fit.extras}
    figures = [f"{key} = {value:.4g}" for key, value in found.items() if value]
    print(", ".join([estimator, *figures]), file=sys.stderr)
    for note in write_fit(fit, network, fit_path):
        print(note, file=sys.stderr)
    print(fit_path)
    save_figure(sorted_matrices(fit, network, f"{graph.name}: {estimator}"), figure_path)
    print(figure_path)
