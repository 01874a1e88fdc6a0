"""Hop distances, and positions from them by classical or landmark scaling, component by component."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from lpmsim.core.convert import as_graph
from lpmsim.core.declarations import Count
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.graph import Graph, node_numbers, read_only
from lpmsim.geometry.eigenpairs import Matrix, eigenpairs
from lpmsim.geometry.points import widened
from lpmsim.kernels import hops as kernels
from lpmsim.kernels.hops import search, search_within
from lpmsim.kernels.jit import aligned_empty, in_threads, one_blas_thread
from lpmsim.kernels.lanczos import SCALING

HopMethod = Literal["bfs", "floyd-warshall"]
MOST_NODES = {"bfs": 30_000, "floyd-warshall": 10_000}
_THREAD_WORK = 2**21  # entries of neighbour lists that are worth handing to a thread


def hop_distances(graph: Any, method: HopMethod = "bfs") -> np.ndarray:
    """n x n hop counts, read-only, in the smallest unsigned type that fits. Its maximum means unreachable.

    graph: a Graph, an adjacency matrix or a NetworkX graph.
    method: "bfs" (breadth-first search), or the far slower "floyd-warshall". Both give the same matrix.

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
    reach = aligned_empty((10 * n, 8), np.uint64)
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


MOST_DISTANCES = MOST_NODES["bfs"] ** 2
SMALL = 48  # up to this size, a component costs less than the calls that would single it out
BLOCK = 2**16  # distances squared at a time

Scaling = Callable[[np.ndarray, int], np.ndarray]  # from distances and d to positions


class Embedding(NamedTuple):
    positions: np.ndarray  # n x d float64
    groups: np.ndarray  # n int32, numbered from 0; different groups are infinitely far apart
    circular: bool = False  # positions lie on the unit circle, and distance is arc length


def by_component(
    graph: Graph,
    d: int,
    embed_connected: Callable[[Graph], np.ndarray | Embedding],
    small: int = 16,
    scaling: Scaling | None = None,
) -> Embedding:
    """Embed each component by itself with `embed_connected`, which returns a row for each node.

    It may return an Embedding, to split the component into further groups. In a disconnected graph,
    components of at most `small` nodes are placed by classical MDS, in hops.
    """
    order, bounds, groups, _ = graph.traversal
    count = len(bounds) - 1
    if count == 1:
        result = embed_connected(graph)
        return result if isinstance(result, Embedding) else Embedding(result, groups)
    positions, groups = np.zeros((graph.n, d)), groups.copy()
    sizes = bounds[1:] - bounds[:-1]
    is_small = (sizes > 1) & (sizes <= small)
    if np.count_nonzero(is_small):
        positions[order[is_small.repeat(sizes)]] = _scale_small(
            graph, bounds[:-1][is_small], sizes[is_small], d, scaling or classical_mds
        )
    large = (sizes > small).nonzero()[0].tolist()
    ordered = graph.in_traversal_order() if large else graph
    for component in large:
        start, end = bounds[component : component + 2].tolist()
        result = embed_connected(_part(ordered, start, end))
        if isinstance(result, Embedding):
            if further := int(result.groups.max()):
                groups[order[start:end]] = np.where(result.groups, count - 1 + result.groups, component)
                count += further
            result = result.positions
        positions[order[start:end]] = result
    return Embedding(positions, groups)


def _scale_small(graph: Graph, starts: np.ndarray, sizes: np.ndarray, d: int, scaling: Scaling) -> np.ndarray:
    """Classical MDS of the hops in these runs of the traversal, one component after another."""
    ends = (sizes * sizes).cumsum().tolist()
    hops, work = np.empty(ends[-1], np.uint8), (np.empty(graph.n, np.uint32), np.empty(graph.n, np.int32))
    search_within(graph.indptr, graph.indices, graph.traversal.order, starts, sizes, *work, hops)
    shapes = hops.tobytes()
    return np.concatenate(
        [_scale_shape(shapes[start:end], d, scaling) for start, end in pairwise([0, *ends])]
    )


@lru_cache(1024)
def _scale_shape(hops: bytes, d: int, scaling: Scaling) -> np.ndarray:
    """A sparse graph has very many small components, of few shapes."""
    return scaling(np.frombuffer(hops, np.uint8).reshape(math.isqrt(len(hops)), -1), d)


def _part(ordered: Graph, start: int, end: int) -> Graph:
    indptr = ordered.indptr[start : end + 1]
    return Graph.trusted(indptr - indptr[0], ordered.indices[indptr[0] : indptr[-1]] - start)


def classical_mds(distances: np.ndarray, d: int) -> np.ndarray:
    """n x d centred positions from a symmetric matrix of finite distances, integer or float.

    Axes come in order of spread. One whose eigenvalue is not positive is zero.
    """
    if distances.dtype not in (np.uint8, np.uint16):
        unit = float(distances.max()) or 1.0  # so that no square overflows
        scaled = np.divide(distances, unit, out=np.empty(distances.shape, np.float32))
        return unit * eigenpairs(Matrix(distances=read_only(scaled)), len(scaled), SCALING, d).vectors
    hops = read_only(np.ascontiguousarray(distances).view())
    matrix = Matrix(short_hops=hops) if hops.itemsize == 1 else Matrix(long_hops=hops)
    return eigenpairs(matrix, len(hops), SCALING, d).vectors


def _mds_by_lapack(distances: np.ndarray, d: int) -> np.ndarray:
    """`classical_mds` for a few points."""
    # Where eigenvalues tie, LAPACK's vectors would follow the order of the points.
    order = np.random.default_rng(0).permutation(len(distances))
    squares = np.square(distances[order][:, order], dtype=float)
    means = squares.mean(axis=0)
    values, vectors = np.linalg.eigh((means + means[:, None] - means.mean() - squares) / 2)
    positions = (vectors * np.sqrt(values * (values > 1e-6 * values[-1])))[order.argsort(), : -d - 1 : -1]
    return widened(positions, d)


def landmark_mds(
    graph: Graph,
    d: int,
    count: int,
    distances_from: Callable[[Graph, np.ndarray], np.ndarray] = hops_from,
    scaling: Scaling = classical_mds,
) -> np.ndarray:
    """n x d centred positions of a connected graph: MDS places the landmarks, and they place the rest."""
    # Even steps through a breadth-first order spread the landmarks as the nodes are spread, with no
    # random draw. That numbering also keeps the searches in the cache.
    landmarks = (2 * np.arange(count) + 1) * graph.n // (2 * count)
    distances = distances_from(graph.in_traversal_order(), landmarks)
    anchors = scaling(distances[:, landmarks], d)
    spreads = np.square(anchors).sum(axis=0)
    weights = np.divide(anchors, -2 * spreads, out=np.zeros_like(anchors), where=spreads > 0)
    positions = np.empty((graph.n, d))
    step = BLOCK // count + 1
    for start in range(0, graph.n, step):
        squares = np.square(distances[:, start : start + step], dtype=float)
        positions[graph.traversal.order[start : start + step]] = squares.T @ weights
    return positions - positions.mean(axis=0)


def sp_positions(
    graph: Graph, d: int, *, hops: HopMethod = "bfs", landmarks: Count | None = None
) -> Embedding:
    """Classical MDS of each component's hop distances. The unit of length is one hop.

    With `landmarks`, components larger than that and than 48 get landmark MDS, which approximates it.
    """
    sp_memory(graph.n, graph.edges, landmarks, hops, d)

    def embed_connected(part: Graph) -> np.ndarray:
        if landmarks is not None and part.n > max(landmarks, SMALL):
            return landmark_mds(part, d, landmarks)
        return classical_mds(hop_distances(part, hops), d)

    return graph.shared(("sp", d, hops, landmarks), lambda: by_component(graph, d, embed_connected, SMALL))


def rough_positions(graph: Graph, d: int, landmarks: int) -> Embedding:
    """Landmark MDS of every component, as a start for other methods.

    It does without the Lanczos kernel and the all-pairs search, which would double a first run's wait.
    """
    sp_memory(graph.n, graph.edges, landmarks, d=d)

    def embed_connected(part: Graph) -> np.ndarray:
        return landmark_mds(part, d, min(landmarks, part.n), scaling=_mds_by_lapack)

    with one_blas_thread():
        return graph.shared(
            ("rough", d, landmarks), lambda: by_component(graph, d, embed_connected, SMALL, _mds_by_lapack)
        )


def sp_memory(
    n: int, edges: float, landmarks: int | None = None, hops: HopMethod = "bfs", d: int = 1
) -> float:
    """Peak bytes of `sp_positions`, beyond the graph's own. Past its limits it raises InputError."""
    if landmarks is None and n > MOST_NODES[hops]:
        raise InputError(
            f"exact hop distances by {hops} take {MOST_NODES[hops]:,} nodes at most, not {n:,}: "
            "set `landmarks`, for example landmarks = 64"
        )
    if landmarks is not None and landmarks <= d:
        raise InputError(f"landmarks = {landmarks}: at least {d + 1} are needed for d = {d}")
    distances = n * min(n, landmarks or n)
    if distances > MOST_DISTANCES:
        raise InputError(f"landmarks = {landmarks}: at n = {n:,} the limit is {MOST_DISTANCES // n:,}")
    return 4.0 * distances + 24 * edges + (100 + 16 * d) * n
