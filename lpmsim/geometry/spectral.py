"""Algorithm 2: Algorithm 1 on a narrower graph, made by thresholding the denoised adjacency matrix."""

import numpy as np

from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph, lists_from_bits
from lpmsim.core.options import Count, NonNegative, Positive
from lpmsim.geometry.eigenpairs import eigenpairs_above_bulk
from lpmsim.geometry.hops import HopMethod
from lpmsim.geometry.shortest_paths import Embedding, by_component, sp_memory, sp_positions
from lpmsim.kernels.jit import aligned_empty
from lpmsim.kernels.lanczos import MOST_ENTRIES
from lpmsim.kernels.low_rank import bottleneck, factorise, threshold

MOST_NODES = 200_000  # thresholding visits every pair, though it stores only those that pass
BLOCK = 2**26  # pairs thresholded at a time


def spectral_positions(
    graph: Graph,
    d: int,
    *,
    q: Positive | None = None,
    rho_0: NonNegative = 0.01,
    hops: HopMethod = "bfs",
    landmarks: Count | None = None,
) -> Embedding:
    """Algorithm 2 on each component. Groups and hops are those of the thresholded graph.

    q: the threshold; by default, 0.9 times the largest that keeps the component connected.
    """
    spectral_memory(graph.n, graph.edges, landmarks, hops, d)

    def embed_connected(part: Graph) -> Embedding:
        return sp_positions(thresholded(part, q, rho_0), d, hops=hops, landmarks=landmarks)

    key = "spectral", d, q, rho_0, hops, landmarks
    return graph.shared(key, lambda: by_component(graph, d, embed_connected))


def spectral_memory(
    n: int, edges: float, landmarks: int | None = None, hops: HopMethod = "bfs", d: int = 1
) -> float:
    """Peak bytes of `spectral_positions`, beyond the graph's own. Past its limits it raises InputError."""
    if n > MOST_NODES:
        raise InputError(
            f"the spectral method takes {MOST_NODES:,} nodes at most, not {n:,}: "
            "use the shortest-path method with `landmarks`"
        )
    steps = 200 + 3 * n * n / (edges + 1)  # Lanczos steps grow with the rank, about n over the mean degree
    basis = 4 * min(n * min(n, steps), MOST_ENTRIES)
    new_edges = min(n * n / 2, _most_edges(edges))
    return 2 * basis + 8 * new_edges + sp_memory(n, new_edges, landmarks, hops, d)


def thresholded(graph: Graph, q: float | None, rho_0: float) -> Graph:
    """The graph of the pairs whose denoised entry is at least q."""
    n, words = graph.n, -(-graph.n // 64)
    values, vectors = eigenpairs_above_bulk(graph, rho_0)
    factors = aligned_empty((len(values), 64 * words), np.float32)
    factorise(values, vectors, factors)
    level = _default_threshold(factors, n) if q is None else float(q)

    def rows(first: int, count: int) -> np.ndarray:
        bits = np.empty((min(count, n - first), words), np.uint64)
        threshold(factors, n, level, first, bits)
        return bits

    if n * n <= BLOCK:
        return Graph.from_bits(rows(0, n))
    ends, blocks = [np.zeros(1, np.int64)], []
    for first in range(0, n, BLOCK // n):
        indptr, indices = lists_from_bits(rows(first, BLOCK // n))
        ends.append(indptr[1:] + ends[-1][-1])
        blocks.append(indices)
        if ends[-1][-1] > 2 * _most_edges(graph.edges):
            raise NotApplicable(
                f"q = {level:.3g} leaves over {_most_edges(graph.edges):,} edges: set a larger q"
            )
    return Graph.trusted(np.concatenate(ends), np.concatenate(blocks))


def _default_threshold(factors: np.ndarray, n: int) -> float:
    strongest = np.full(factors.shape[1], -np.inf, np.float32)
    outside = np.full(factors.shape[1] // 64, 2**64 - 1, np.uint64)
    largest = bottleneck(factors, strongest, outside, np.empty(n, np.int64))
    return largest * (0.9 if largest > 0 else 1.1)


def _most_edges(edges: float) -> int:
    """The thresholded graph is meant to be narrower than the given one, and may not be far wider."""
    return max(BLOCK // 2, int(4 * edges))
