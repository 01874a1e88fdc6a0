"""Hop distances: the number of edges on a shortest path."""

from typing import Any, Literal

import numpy as np

from lpmsim.core.convert import as_graph
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.graph import Graph, node_numbers
from lpmsim.kernels import hops as kernels
from lpmsim.kernels.hops import search
from lpmsim.kernels.jit import aligned_empty, in_threads

HopMethod = Literal["bfs", "floyd-warshall"]
MOST_NODES = {"bfs": 30_000, "floyd-warshall": 10_000}
_THREAD_WORK = 2**21  # entries of neighbour lists that are worth handing to a thread


def hop_distances(graph: Any, method: HopMethod = "bfs") -> np.ndarray:
    """n x n hop counts, read-only, in the smallest unsigned type that fits. Its maximum means unreachable.

    graph: a Graph, an adjacency matrix or a NetworkX graph.
    method: both give the same matrix. Breadth-first search is far faster; Algorithm 1 names the other.

    >>> import lpmsim
    >>> lpmsim.hop_distances(lpmsim.Graph.from_edges(4, [0, 1], [1, 2]))
    array([[  0,   1,   2, 255],
           [  1,   0,   1, 255],
           [  2,   1,   0, 255],
           [255, 255, 255,   0]], dtype=uint8)
    """
    if method not in MOST_NODES:
        raise unknown("method", method, MOST_NODES)
    graph = as_graph(graph)
    if graph.n > MOST_NODES[method]:
        raise InputError(
            f"all-pairs hops by {method} take {MOST_NODES[method]:,} nodes at most, not {graph.n:,}"
        )
    compute = _breadth_first if method == "bfs" else _floyd_warshall
    return graph.shared(("hops", method), lambda: compute(graph))


def hops_from(graph: Graph, sources: np.ndarray) -> np.ndarray:
    """len(sources) x n hop counts, typed as in `hop_distances`."""
    sources = node_numbers(sources, graph.n)

    def rows_from(roots: np.ndarray) -> list[np.ndarray]:
        depth, queue, rows = np.empty(graph.n, np.uint32), np.empty(graph.n, np.int32), []
        for k in range(len(roots)):
            reached = search(graph.indptr, graph.indices, roots[k : k + 1], depth, queue)
            # Cut to fewer bits, the mark of an unreached node is still all ones.
            rows.append(depth.astype(np.min_scalar_type(depth[queue[reached - 1]] + 1)))
        return rows

    step = _THREAD_WORK // (len(graph.indices) + graph.n) + 1
    batches = in_threads(rows_from, (sources[first : first + step] for first in range(0, len(sources), step)))
    rows = [row for batch in batches for row in batch]
    del batches
    hops = np.empty((len(rows), graph.n), np.result_type(np.uint8, *{row.dtype for row in rows}))
    while rows:  # each is freed once copied
        row = rows.pop()
        hops[len(rows)] = row
        if row.dtype != hops.dtype:
            hops[len(rows), row == np.iinfo(row.dtype).max] = np.iinfo(hops.dtype).max
    return hops


def _breadth_first(graph: Graph) -> np.ndarray:
    # Each level costs a pass over every node, which is wasteful on long graphs and on scattered ones.
    if graph.traversal.depth > 32 or (graph.n > 512 and graph.edges < 2 * graph.n):
        return _by_sweeps(graph)
    return _by_levels(graph)


def _by_levels(graph: Graph) -> np.ndarray:
    n = graph.n
    hops = np.empty((n + 64 // n + 1, n), np.uint8)
    reach = aligned_empty((2 * n, 8), np.uint64)
    kernels.search_in_parallel(graph.indptr, graph.indices, graph.bits, reach, hops)
    return hops[:n]


def _by_sweeps(graph: Graph) -> np.ndarray:
    n, (order, bounds, component_of, _) = graph.n, graph.traversal
    hops = np.full((n, n), 2**16 - 1, np.uint16)
    known = aligned_empty((n, 64), np.uint16)
    nodes = component_of.argsort(kind="stable")
    longest = 0
    for first in range(0, n, 64):
        sources = nodes[first : first + 64]
        span = order[bounds[component_of[sources[0]]] : bounds[component_of[sources[-1]] + 1]]
        sources.sort()
        longest = max(
            longest, kernels.relax_in_sweeps(graph.indptr, graph.indices, span, sources, known, hops)
        )
    return hops.astype(np.min_scalar_type(longest + 1), copy=False)


def _floyd_warshall(graph: Graph) -> np.ndarray:
    hops = np.full((graph.n, graph.n), kernels.FAR, np.uint16)
    hops[graph.sources, graph.indices] = 1
    np.fill_diagonal(hops, 0)
    kernels.floyd_warshall(hops)
    unreachable = hops == kernels.FAR
    longest = hops.max(initial=0, where=~unreachable)
    hops[unreachable] = 2**16 - 1
    return hops.astype(np.min_scalar_type(longest + 1), copy=False)
