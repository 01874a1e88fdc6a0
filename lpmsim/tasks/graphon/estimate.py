"""Edge probabilities for users' own graphs and matrices, with their files and figure."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lpmsim.core.convert import as_graph
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import FactoredMatrix
from lpmsim.plugins.component import Estimator, run_estimator
from lpmsim.tasks.graphon.block_search import class_sums, pair_counts
from lpmsim.tasks.graphon.fit import GraphonFit, Matrix, Mixture, evenly_spaced, submatrix
from lpmsim.tasks.graphon.task import checked_fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure, FigureBase

UNASKED_DENSE_NODES = 5000  # up to here an .npz file holds theta beside its factors: 200 MB
MAX_PIXELS = 500  # along each side of a matrix
_NODES_DRAWN = 2000


def estimate_graphon(graph: Any, estimator: Estimator = "auto", seed: int = 0, **options: Any) -> GraphonFit:
    """Estimate the probability of every edge.

    graph: a Graph, a dense or sparse adjacency matrix, or a NetworkX graph.
    estimator: "auto", "least-squares", "bayes", "usvt", "nbs", "mean", or a plug-in.
    seed: the root of the estimator's random choices.
    options: the estimator's own, such as `k=5`.

    Returns a GraphonFit. Its `theta` is n x n, in the graph's node order, and is built only when you ask
    for it. Its `at(first, second)` gives single entries, by the nodes' names.

    >>> import lpmsim
    >>> graph = lpmsim.draw_sample("sbm", n=100, k=2, within=0.8, between=0.1).graph
    >>> fit = estimate_graphon(graph, "least-squares")
    >>> fit.k, fit.theta.shape, fit.levels.round(1).tolist()
    (2, (100, 100), [[0.8, 0.1], [0.1, 0.8]])
    """
    graph = as_graph(graph)
    if graph.n < 2:
        raise InputError(f"edge probabilities need at least 2 nodes, and the graph has {graph.n}")
    fit = checked_fit(run_estimator("graphon", estimator, (graph,), options, seed), (graph.n, graph.n))
    if isinstance(graph.nodes, range) and graph.nodes.start == 0:
        return fit
    return replace(fit, named=Graph.trusted(graph.indptr, graph.indices, graph.nodes))  # without its memo


def estimate_matrix(
    matrix: ArrayLike, estimator: Estimator = "least-squares", seed: int = 0, **options: Any
) -> GraphonFit:
    """Estimate the expectation of a matrix whose rows and columns fall into classes.

    matrix: n x m finite numbers.
    estimator: "least-squares" (biclustering), "usvt", "mean", or a plug-in.
    seed: the root of the estimator's random choices.
    options: the estimator's own, such as `k=4, l=3`.

    Returns a GraphonFit whose `theta` is n x m.

    >>> fit = estimate_matrix([[1, 1, 5], [1, 1, 5], [2, 2, 9]], k=2, l=2)
    >>> fit.blocks.tolist(), fit.column_blocks.tolist(), fit.levels.tolist()
    ([0, 0, 1], [0, 0, 1], [[1.0, 5.0], [2.0, 9.0]])
    """
    if np.ma.is_masked(matrix):
        raise InputError("the matrix has masked entries")
    try:
        values = np.asarray(matrix, float)
    except TypeError, ValueError:
        raise InputError("the matrix should be a dense array of numbers") from None
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"the matrix should have rows and columns, not the shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("the matrix holds NaN or an infinity")
    return checked_fit(run_estimator("graphon", estimator, (values,), options, seed), values.shape)


def write_fit(fit: GraphonFit, graph: Graph, path: Path) -> list[str]:
    """Write theta in the graph's node order, and return any notes for the user."""
    import pyarrow as pa

    from lpmsim.files.writing import new_file, write_table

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
            np.savez(stream, allow_pickle=False, nodes=np.array(graph.nodes), **_arrays(fit))
    return []


def _arrays(fit: GraphonFit) -> dict[str, Any]:
    found = {"order": fit.order, "blocks": fit.blocks, "levels": fit.levels, "positions": fit.positions}
    estimate = fit.estimate
    if isinstance(estimate, FactoredMatrix):
        mixture = estimate if isinstance(estimate, Mixture) else Mixture((1.0,), (estimate,))
        found["term_weights"] = np.array(mixture.weights)
        for number, term in enumerate(mixture.terms):
            found |= {f"term{number}_{name}": part for name, part in vars(term).items()}
    if isinstance(estimate, np.ndarray) or estimate.shape[0] <= UNASKED_DENSE_NODES:
        found["theta"] = fit.theta
    return {name: array for name, array in found.items() if isinstance(array, np.ndarray)}


def sorted_matrices(fit: GraphonFit, graph: Graph, title: str) -> Figure:
    """The graph beside its estimate, both in the fit's order. A pixel is the mean over its pairs."""
    from lpmsim.core.figures import new_figure, plain

    pixel_of = _pixels(graph.n)[np.argsort(fit.order)]
    pairs = pair_counts(np.bincount(pixel_of).astype(float))
    edges = np.bincount(pixel_of[graph.sources] * len(pairs) + pixel_of[graph.indices], minlength=pairs.size)
    pictures = {
        "Edges": edges.reshape(pairs.shape) / np.where(pairs > 0, pairs, np.nan),
        "Estimate": pixel_means(fit.estimate, fit.order, fit.order, graph=True),
    }
    with new_figure(8, 4) as figure:
        figure.set_layout_engine("compressed")
        draw_matrices(figure, pictures, (graph.n, graph.n), graph=True)
        figure.suptitle(plain(title))
    return figure


def _pixels(length: int) -> np.ndarray:
    return np.arange(length) * min(length, MAX_PIXELS) // length


def pixel_means(matrix: Matrix, rows: np.ndarray, columns: np.ndarray, graph: bool) -> np.ndarray:
    """The matrix in this order, averaged into pixels. Of a large one, a few rows stand for each pixel."""
    rows, columns = (order[evenly_spaced(len(order), _NODES_DRAWN)] for order in (rows, columns))
    counted = rows[:, None] != columns if graph else np.ones((len(rows), len(columns)))
    sums, pairs = (
        class_sums(class_sums(values, _pixels(len(rows))).T, _pixels(len(columns))).T
        for values in (submatrix(matrix, rows, columns) * counted, counted)
    )
    return sums / np.where(pairs > 0, pairs, np.nan)


def draw_matrices(
    figure: FigureBase, pictures: dict[str, np.ndarray], shape: tuple[int, ...], graph: bool
) -> None:
    """Two pictures of one matrix, on the second one's colour scale. NaN is left blank."""
    last = list(pictures.values())[-1]
    # A few hubs must not leave the rest of a sparse graph blank.
    bottom, top = (0.0, np.nanquantile(last, 0.998) or np.nanmax(last) or 1.0)
    if not graph or np.ptp(last[np.isfinite(last)]) < 0.01 * top:
        both = np.array(list(pictures.values()))
        bottom, top = (0.0, np.nanquantile(both, 0.998) or top) if graph else (both.min(), both.max())
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (name, picture) in zip(panels, pictures.items(), strict=True):
        image = axes.imshow(
            picture,
            cmap="Blues",
            vmin=bottom,
            vmax=top,
            extent=(0, shape[1], shape[0], 0),
            aspect="equal" if graph else "auto",
            interpolation_stage="rgba",
        )
        axes.set(title=name, xlabel="node, sorted" if graph else "column, sorted")
        axes.grid(False)
        axes.spines[:].set_visible(True)
        axes.locator_params(integer=True, nbins=5)
    panels[0].set_ylabel("node, sorted" if graph else "row, sorted")
    extend = "max" if np.nanmax(last) > top + 0.001 * abs(top) else "neither"
    figure.colorbar(image, ax=panels, label="edge probability" if graph else "expectation", extend=extend)
