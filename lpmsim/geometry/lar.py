"""Localize and Refine: positions on the circle, after Giraud, Issartel and Verzelen (section 3.2.2)."""

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.geometry.eigenpairs import leading_eigenpairs
from lpmsim.geometry.shortest_paths import Embedding, by_component
from lpmsim.kernels.positions import circular_medians

MAX_NODES = 50_000
_FEWEST_TO_LOCALIZE = 3  # it takes the third eigenvector


def lar_positions(graph: Graph, d: int, *, split: bool = False) -> Embedding:
    """n x 2 points on the unit circle, whatever `d` is. The true positions should be nearly uniform on it.

    split: localize two quarters of the nodes, and refine each node from a quarter that it is not in.
        Proofs need that independence; it about doubles the error.
    """
    lar_memory(graph.n, graph.edges)

    def compute() -> Embedding:
        angles, groups, _ = by_component(graph, 1, lambda part: _angles(part, split)[:, None])
        return Embedding(np.hstack([np.cos(angles), np.sin(angles)]), groups, circular=True)

    return graph.shared(("lar", split), compute)


def lar_memory(n: int, edges: float) -> float:
    """Peak bytes of `lar_positions`. Past its limit it raises InputError."""
    if n > MAX_NODES:
        raise InputError(
            f"lar tries every place for every node, so it takes at most {MAX_NODES:,} nodes, not {n:,}. "
            "Use sp with d = 2 and the option landmarks"
        )
    return 1000.0 * n + 32 * edges


def _angles(graph: Graph, split: bool) -> np.ndarray:
    if graph.n < _FEWEST_TO_LOCALIZE:
        return np.pi * np.arange(graph.n)
    # Rounding ranks the nodes that the graph cannot tell apart, and it follows their numbers: shuffle those.
    order, angles = np.random.default_rng(0).permutation(graph.n), np.empty(graph.n)
    shuffled = graph.renumbered(order)
    if split and graph.n // 4 >= _FEWEST_TO_LOCALIZE:
        angles[order] = _split_angles(shuffled)
    else:
        angles[order] = _refine(shuffled, np.arange(graph.n), _localize(shuffled))
    return angles


def _localize(graph: Graph) -> np.ndarray:
    """Each node's rank round the circle that the second and third eigenvectors trace."""
    vectors = leading_eigenpairs(graph, 3).vectors
    return np.arctan2(vectors[:, 2], vectors[:, 1]).argsort(kind="stable").argsort()


def _refine(graph: Graph, localized: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Every node's angle: the circular median of its localized neighbours, set evenly by rank."""
    places = np.full(graph.n, -1)
    places[localized] = ranks
    return 2 * np.pi / len(ranks) * circular_medians(graph.indptr, graph.indices, places, len(ranks))


def _split_angles(graph: Graph) -> np.ndarray:
    quarter = graph.n // 4
    first, second, rest = np.split(np.arange(graph.n), [quarter, 2 * quarter])
    angles, others = (_refine(graph, nodes, _localize(_among(graph, nodes))) for nodes in (first, second))
    turns = {sign: np.exp(1j * (angles[rest] - sign * others[rest])).sum() for sign in (1, -1)}
    sign = max(turns, key=lambda sign: abs(turns[sign]))
    angles[first] = sign * others[first] + np.angle(turns[sign])
    return angles


def _among(graph: Graph, nodes: np.ndarray) -> Graph:
    block = graph.private().adjacency[nodes][:, nodes]
    return Graph.trusted(block.indptr, block.indices)
