"""Communities in a user's own graph, with their table and figure."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmsim.core.convert import as_graph
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.plugins.component import Estimator, run_estimator
from lpmsim.tasks.communities.estimators import most_classes
from lpmsim.tasks.communities.fit import BlockFit
from lpmsim.tasks.communities.task import checked_classes

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

_MOST_DRAWN = 3000  # nodes, and edges
_MOST_PIXELS = 400  # along each side of the matrix
_MOST_NUMBERED = 40  # classes


def find_communities(graph: Any, estimator: Estimator = "auto", seed: int = 0, **options: Any) -> np.ndarray:
    """The community of each of the n nodes, in the graph's node order: integers from 0, the largest first.

    graph: a Graph, or anything that `as_graph` takes.
    estimator: "auto", "spectral", "bethe-hessian", or a plug-in.
    seed: sets the estimator's random choices.
    options: the estimator's own. Without `k`, the built-in ones choose it, up to `k_max`.

    >>> import lpmsim
    >>> graph = lpmsim.draw_sample("dcsbm", n=300, shares=[2, 1], degree=20, ratio=0.02).graph
    >>> np.bincount(lpmsim.find_communities(graph)).tolist()
    [200, 100]
    """
    graph = as_graph(graph)
    return checked_classes(answer_for(graph, estimator, seed, options), graph.n)


def fit_communities(graph: Any, seed: int = 0, *, k: int | None = None, k_max: int | None = None) -> BlockFit:
    """The block model behind `find_communities`, with each node's probability of being in each community.

    graph: a Graph, or anything that `as_graph` takes.
    seed: sets the random choices.
    k: the number of communities. Without it, it is chosen, up to `k_max`.

    >>> import lpmsim
    >>> fit_communities(lpmsim.draw_sample("dcsbm", n=300, k=3).graph, k=3).memberships.shape
    (300, 3)
    """
    return answer_for(as_graph(graph), "auto", seed, {"k": k, "k_max": k_max})


def answer_for(graph: Graph, estimator: Estimator, seed: int, options: dict[str, Any]) -> Any:
    if graph.n == 0:
        raise InputError("the graph has no nodes")
    return run_estimator("communities", estimator, (graph,), options, seed)


def community_table(graph: Graph, answer: Any) -> pa.Table:
    """Each node's name and community and, from a fitted model, its membership probabilities."""
    import pyarrow as pa

    columns = {"node": pa.array(map(str, graph.nodes), pa.string())}
    columns["community"] = checked_classes(answer, graph.n)
    if isinstance(answer, BlockFit):
        chances = answer.memberships.round(4)
        columns["probability"] = chances.max(axis=1)
        columns |= {f"p{number}": column for number, column in enumerate(chances.T)}
    return pa.table(columns)


def summary_of(graph: Graph, classes: np.ndarray) -> str:
    """The communities' sizes, and the share of the edges inside them beside what the degrees would give."""
    sizes = np.bincount(classes)
    sizes = sizes[sizes > 0]
    if len(sizes) == 1 or graph.edges == 0:
        return f"{len(sizes)} {'community' if len(sizes) == 1 else 'communities'}"
    listed = ", ".join(map(str, sizes[:8])) + (", ..." if len(sizes) > 8 else "")
    inside = np.mean(np.repeat(classes, graph.degrees) == classes[graph.indices])
    by_chance = np.square(np.bincount(classes, graph.degrees) / (2 * graph.edges)).sum()
    return (
        f"{len(sizes)} communities, of {listed} nodes. "
        f"{inside:.0%} of the edges lie inside one, against {by_chance:.0%} by chance"
    )


def notes_on(answer: Any, options: dict[str, Any]) -> list[str]:
    """Why a fitted model may show fewer communities than the user expects."""
    if not isinstance(answer, BlockFit):
        return []
    (n, fitted), found = answer.memberships.shape, len(np.unique(answer.classes))
    if options.get("k") and found < fitted:
        return [f"The graph gives little sign of {fitted} communities: only {found} came first for any node."]
    limit = most_classes(n, None, None)
    if not (options.get("k") or options.get("k_max")) and 0.9 * limit <= fitted and limit < n:
        return [f"That is near the limit of {limit}, so there may be more: try --set k_max={2 * limit}."]
    return []


def draw_classes(
    figure: FigureBase, graph: Graph, classes: np.ndarray, true: np.ndarray | None = None
) -> None:
    """The graph laid out by class, beside its adjacency matrix sorted by class. Colours show any truth."""
    network, matrix = figure.subplots(1, 2)
    _draw_network(network, graph, classes, classes if true is None else true)
    network.set_title("Communities" if true is None else "Found classes, coloured by the true ones")
    _draw_matrix(matrix, graph, classes)


def _draw_network(axes: Axes, graph: Graph, classes: np.ndarray, colours: np.ndarray) -> None:
    """Each class is a disc on a ring, and a node leans towards the classes of its neighbours."""
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    from lpmsim.core.figures import COLOURS

    rng, sizes = np.random.default_rng(0), np.bincount(classes)
    radii = np.sqrt(sizes) / np.sqrt(sizes).sum()
    middles = np.exp(2j * math.pi * (np.cumsum(radii) - radii / 2)) * (len(sizes) > 1)
    spread = np.minimum(2.1 * radii, 0.7)[classes] * np.sqrt(rng.random(graph.n))
    lean = graph.adjacency @ middles[classes] - graph.degrees * middles[classes]
    places = middles[classes] + 0.45 * lean / np.maximum(graph.degrees, 1)
    places += spread * np.exp(2j * math.pi * rng.random(graph.n))
    points = np.c_[places.real, places.imag]

    some = rng.choice(2 * graph.edges, min(2 * graph.edges, 2 * _MOST_DRAWN), replace=False)
    ends = np.c_[graph.indptr.searchsorted(some, "right") - 1, graph.indices[some]]
    lines = points[ends[ends[:, 0] < ends[:, 1]]]
    opacity = min(0.5, 5 / math.sqrt(len(lines) + 1))
    axes.add_collection(LineCollection(list(lines), colors="0.3", linewidths=0.4, alpha=opacity, zorder=1))
    nodes = rng.permutation(graph.n)[:_MOST_DRAWN]
    areas = min(30, 4000 / len(nodes) + 1) * np.sqrt((graph.degrees[nodes] + 1) / (graph.degrees.mean() + 1))
    palette = [*COLOURS, *(colormaps["tab20b"](7 * number % 20) for number in range(20))]
    shades = [palette[colour % len(palette)] if colour >= 0 else "0.85" for colour in colours[nodes]]
    axes.scatter(points[nodes, 0], points[nodes, 1], s=areas, color=shades, linewidths=0, zorder=2)
    for number in np.flatnonzero(sizes)[:_MOST_NUMBERED] if len(sizes) > 1 else ():
        place = middles[number] * (1.1 + min(2.1 * radii[number], 0.7))
        axes.text(place.real, place.imag, str(number), ha="center", va="center", size=7)
        axes.update_datalim([(place.real, place.imag)])
    axes.autoscale_view()
    axes.set_aspect("equal")
    axes.set_axis_off()


def _draw_matrix(axes: Axes, graph: Graph, classes: np.ndarray) -> None:
    """A pixel is the density of its pairs. There are few enough pixels for most to hold an edge."""
    n = graph.n
    pixels = n if n <= 150 else int(np.clip(math.sqrt(graph.edges), 50, min(n, _MOST_PIXELS)))
    pixel_of = np.argsort(np.lexsort((-graph.degrees, classes))) * pixels // n
    cells = np.repeat(pixel_of * pixels, graph.degrees) + pixel_of[graph.indices]
    sizes = np.bincount(pixel_of)
    density = np.bincount(cells, minlength=pixels**2).reshape(pixels, pixels) / np.outer(sizes, sizes)
    top = np.quantile(density[density > 0], 0.95) if graph.edges else 1.0  # hubs must not blank out the rest
    axes.imshow(density, cmap="Blues", vmin=0, vmax=top, extent=(0, n, n, 0))
    for border in np.cumsum(np.bincount(classes))[:-1][:_MOST_NUMBERED]:
        axes.axhline(border, color="0.4", linewidth=0.4)
        axes.axvline(border, color="0.4", linewidth=0.4)
    axes.set(title="Edges", xlabel="node, by community and then by degree")
    axes.grid(False)
    axes.spines[:].set_visible(True)
    axes.locator_params(integer=True, nbins=5)
