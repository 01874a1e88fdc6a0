"""Positions from hop distances by classical or landmark scaling, component by component (Algorithm 1)."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph, read_only
from lpmsim.core.options import Count
from lpmsim.geometry.eigenpairs import Matrix, eigenpairs
from lpmsim.geometry.hops import MOST_NODES, HopMethod, hop_distances, hops_from
from lpmsim.geometry.points import widened
from lpmsim.kernels.hops import search_within
from lpmsim.kernels.jit import one_blas_thread
from lpmsim.kernels.lanczos import SCALING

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
    components of at most `small` nodes are placed by Algorithm 1, in hops.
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
    """Algorithm 1's positions in these runs of the traversal, one component after another."""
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
