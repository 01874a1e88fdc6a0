"""Edge probabilities for users' own graphs and matrices, with their files and figure."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from scipy.sparse import csr_array

from lpmsim.core.convert import as_graph
from lpmsim.core.errors import InputError
from lpmsim.core.figures import new_figure, plain
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import DENSE_NODES, BlockMatrix
from lpmsim.files.writing import check_new, new_file, write_table
from lpmsim.plugins.component import Estimator, run_estimator
from lpmsim.tasks.graphon.block_search import pair_counts
from lpmsim.tasks.graphon.fit import GraphonFit
from lpmsim.tasks.graphon.task import checked_fit


def estimate_graphon(graph: Any, estimator: Estimator = "auto", seed: int = 0, **options: Any) -> GraphonFit:
    """Estimate the probability of every edge. The result's `theta` is n x n, in the graph's node order.

    graph: a Graph, a dense or sparse adjacency matrix, or a NetworkX graph.
    estimator: "auto", "least-squares", "bayes", "usvt", "nbs", "mean", or a plug-in.
    options: the estimator's own, such as `k=5`.
    """
    graph = as_graph(graph)
    if graph.n < 2:
        raise InputError(f"edge probabilities need at least 2 nodes, and the graph has {graph.n}")
    return checked_fit(run_estimator("graphon", estimator, (graph,), options, seed), (graph.n, graph.n))


def estimate_matrix(
    matrix: Any, estimator: Estimator = "least-squares", seed: int = 0, **options: Any
) -> GraphonFit:
    """Estimate the expectation of a dense matrix of numbers whose rows and columns fall into classes.

    estimator: "least-squares" (biclustering), "usvt", "mean", or a plug-in.
    options: the estimator's own, such as `k=4, l=3`.
    """
    try:
        values = np.asarray(matrix, float)
    except (TypeError, ValueError):
        raise InputError("the matrix should be a dense array of numbers") from None
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"the matrix should have rows and columns, not the shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("the matrix holds NaN or an infinity")
    return checked_fit(run_estimator("graphon", estimator, (values,), options, seed), values.shape)


FIT_SUFFIXES = (".npz", ".npy", ".csv", ".parquet")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def output_paths(out: Path) -> tuple[Path, Path]:
    """The fit's file and the figure's, both checked. `out` names either, and the other goes beside it."""
    check_new(out, FIT_SUFFIXES + FIGURE_SUFFIXES)
    is_figure = out.suffix.lower() in FIGURE_SUFFIXES
    fit, figure = (out.with_suffix(".npz"), out) if is_figure else (out, out.with_suffix(".png"))
    check_new(fit if is_figure else figure, FIT_SUFFIXES + FIGURE_SUFFIXES)
    return fit, figure


def write_fit(fit: GraphonFit, graph: Graph, path: Path) -> list[str]:
    """Write theta in the graph's node order, and return any notes for the user."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".parquet"):
        title = "node"
        while title in graph.nodes:
            title += "_"
        columns = [pa.array(graph.nodes, pa.string()), *fit.theta.T]
        return write_table(pa.table(columns, names=[title, *graph.nodes]), path)
    with new_file(path) as stream:
        if suffix == ".npy":
            np.save(stream, fit.theta)
        else:
            found = {
                "order": fit.order,
                "blocks": fit.blocks,
                "levels": fit.levels,
                "positions": fit.positions,
            }
            if graph.n <= DENSE_NODES or not isinstance(fit.estimate, BlockMatrix):
                found["theta"] = fit.theta
            arrays = {name: array for name, array in found.items() if array is not None}
            np.savez(stream, allow_pickle=False, nodes=np.array(graph.nodes), **arrays)
    return []


MAX_PIXELS = 500  # along each side of a matrix


def sorted_matrices(fit: GraphonFit, graph: Graph, title: str) -> Figure:
    """The graph beside its estimate, both in the fit's order. A pixel is the mean over its pairs."""
    n, pixels = graph.n, min(graph.n, MAX_PIXELS)
    members = csr_array((np.ones(n), (np.arange(n) * pixels // n, fit.order)), shape=(pixels, n))
    pairs = pair_counts(members.sum(axis=1))
    pairs[pairs == 0] = np.nan
    seen = (members @ graph.adjacency @ members.T).toarray() / pairs
    fitted = _sums(fit, members) / pairs

    # A few hubs must not leave the rest of a sparse graph blank.
    top = float(np.nanquantile(fitted, 0.998) or np.nanmax(fitted) or 1.0)
    with new_figure(8, 4) as figure:
        figure.set_layout_engine("compressed")
        panels = figure.subplots(1, 2, sharey=True)
        for axes, matrix, name in zip(panels, (seen, fitted), ("Edges", "Estimate"), strict=True):
            image = axes.imshow(
                matrix, cmap="Blues", vmin=0, vmax=top, extent=(0, n, n, 0), interpolation_stage="rgba"
            )
            axes.set(title=name, xlabel="node, sorted")
            axes.grid(False)
            axes.spines[:].set_visible(True)
            axes.locator_params(integer=True)
        panels[0].set_ylabel("node, sorted")
        extend = "max" if np.nanmax(fitted) > 1.001 * top else "neither"
        figure.colorbar(image, ax=panels, label="edge probability", extend=extend)
        figure.suptitle(plain(title))
    return figure


def _sums(fit: GraphonFit, members: csr_array) -> np.ndarray:
    """The sum of theta over each pixel's pairs. A block model needs no n x n matrix for it."""
    if not isinstance(fit.estimate, BlockMatrix):
        return members @ (members @ fit.theta).T
    levels, classes = fit.estimate.levels, fit.estimate.rows
    counts = members @ csr_array(np.eye(len(levels)))[classes]
    return counts @ (counts @ levels).T - np.diag(counts @ levels.diagonal())
