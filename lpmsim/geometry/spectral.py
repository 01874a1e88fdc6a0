"""Positions from the shortest paths of a narrower graph: the denoised adjacency matrix, thresholded."""

from bisect import bisect_left

import numpy as np

from lpmsim.core.declarations import Count, NonNegative, Positive
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph, lists_from_bits
from lpmsim.geometry.eigenpairs import eigenpairs_above_bulk
from lpmsim.geometry.shortest_paths import Embedding, HopMethod, by_component, sp_memory, sp_positions
from lpmsim.kernels.edges import mirror
from lpmsim.kernels.jit import aligned_empty, in_threads, one_blas_thread
from lpmsim.kernels.lanczos import MOST_ENTRIES
from lpmsim.kernels.positions import bottleneck, factorise, pair_entries, threshold

MOST_NODES = 200_000  # thresholding visits every pair, though it stores only those that pass
BLOCK = 2**26  # pairs thresholded at a time
_HIGH_RANK = 64  # from it on, few pairs pass, and it pays to let BLAS find them
_TILE = 512  # rows and columns that BLAS multiplies at a time
_BELOW_BOTTLENECK = 0.9


def spectral_positions(
    graph: Graph,
    d: int,
    *,
    q: Positive | None = None,
    rho_0: NonNegative = 0.01,
    hops: HopMethod = "bfs",
    landmarks: Count | None = None,
) -> Embedding:
    """Each component is embedded by itself. Groups and hops are those of the thresholded graph.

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
    factors = aligned_empty((len(values), 64 * (words | 1)), np.float32)  # even widths clash in the cache
    factorise(values, vectors, factors)
    if len(values) >= _HIGH_RANK and (narrow := _from_strong_pairs(graph, factors, q)) is not None:
        return narrow
    level = _default_threshold(factors, n) if q is None else float(q)

    if n * n <= BLOCK:
        bits = np.zeros((n, words), np.uint64)
        threshold(factors, n, level, 0, bits, True)
        mirror(bits)
        return Graph.from_bits(bits)
    ends, blocks = [np.zeros(1, np.int64)], []
    for first in range(0, n, BLOCK // n):
        bits = np.empty((min(BLOCK // n, n - first), words), np.uint64)
        threshold(factors, n, level, first, bits, False)
        indptr, indices = lists_from_bits(bits)
        ends.append(indptr[1:] + ends[-1][-1])
        blocks.append(indices)
        if ends[-1][-1] > 2 * _most_edges(graph.edges):
            raise NotApplicable(
                f"q = {level:.3g} leaves over {_most_edges(graph.edges):,} edges: set a larger q"
            )
    return Graph.trusted(np.concatenate(ends), np.concatenate(blocks))


def _from_strong_pairs(graph: Graph, factors: np.ndarray, q: float | None) -> Graph | None:
    """The same graph from one matrix product, which lists the pairs that may pass. None if they are many."""
    n, by_node = graph.n, np.ascontiguousarray(factors.T[: graph.n])
    if q is None:  # the graph's own edges connect it, so they give a lower bound
        own = graph.sources > graph.indices
        lowest = _BELOW_BOTTLENECK * _bottleneck(
            n, *_entries(by_node, graph.sources[own], graph.indices[own])
        )
    else:
        lowest = q
    # BLAS adds in another order, so it may differ by this much from the entries that decide.
    floor = lowest - 2.4e-7 * len(factors) * np.einsum("ij,ij->i", by_node, by_node).max()
    if floor <= 0:
        return None

    def strong_pairs(first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        found, count = [], 0
        for start in range(0, first + 1, _TILE):
            tile = by_node[first : first + _TILE] @ by_node[start : start + _TILE].T
            rows, columns = np.divmod(np.flatnonzero(tile >= floor), tile.shape[1])
            found.append(np.array([rows + first, columns + start])[:, rows + first > columns + start])
            if (count := count + found[-1].shape[1]) > _TILE * _most_edges(graph.edges) // n // 4:
                return None
        return _entries(by_node, *np.hstack(found))

    with one_blas_thread():
        blocks = in_threads(strong_pairs, range(0, n, _TILE))
    if any(block is None for block in blocks):
        return None
    rows, columns, entries = map(np.concatenate, zip(*blocks, strict=True))
    kept = entries >= np.float32(
        _BELOW_BOTTLENECK * _bottleneck(n, rows, columns, entries) if q is None else q
    )
    return Graph.from_edges(n, rows[kept], columns[kept])


def _entries(
    by_node: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs, and their denoised entries."""
    pairs = np.zeros((2, -(-len(rows) // 4) * 4), np.int32)
    pairs[:, : len(rows)] = rows, columns
    entries = np.empty(pairs.shape[1], np.float32)
    pair_entries(by_node, pairs[0], pairs[1], entries)
    return pairs[0, : len(rows)], pairs[1, : len(rows)], entries[: len(rows)]


def _bottleneck(n: int, rows: np.ndarray, columns: np.ndarray, entries: np.ndarray) -> float:
    """The largest level at which these pairs connect the n nodes, or 0 if that is not positive."""
    best = np.zeros(n, np.float32)
    np.maximum.at(best, rows, entries)
    np.maximum.at(best, columns, entries)
    levels = np.sort(entries[(entries > 0) & (entries <= best.min())])

    def falls_apart(level: float) -> bool:
        return Graph.from_edges(n, rows[entries >= level], columns[entries >= level]).components > 1

    # Most often it is the weakest node's best entry.
    connected = (
        len(levels)
        if len(levels) and not falls_apart(levels[-1])
        else bisect_left(levels, True, key=falls_apart)
    )
    return float(levels[connected - 1]) if connected else 0.0


def _default_threshold(factors: np.ndarray, n: int) -> float:
    strongest = np.full(factors.shape[1], -np.inf, np.float32)
    outside = np.full(-(-n // 64), 2**64 - 1, np.uint64)
    largest = bottleneck(factors, strongest, outside, np.empty(n, np.int64))
    return largest * (_BELOW_BOTTLENECK if largest > 0 else 1.1)


def _most_edges(edges: float) -> int:
    """The thresholded graph is meant to be narrower than the given one, and may not be far wider."""
    return max(BLOCK // 2, int(4 * edges))
