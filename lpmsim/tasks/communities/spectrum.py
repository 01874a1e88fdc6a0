"""What a graph's eigenvectors say about its classes: how many there are, and a first guess at them."""

import math
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, diags_array

from lpmsim.core.graph import Graph
from lpmsim.geometry.eigenpairs import Eigenpairs
from lpmsim.tasks.graphon.block_search import k_means

_DIRECT_NODES = 150  # up to here, a dense solver is the faster
_TOLERANCE = 3e-3  # of an eigenvector's residual, relative to its eigenvalue
_SPARE = 2  # eigenpairs: without them the solver may stop before it has parted two close eigenvalues
_FIRST_COUNT = 5  # eigenpairs, when it is not known how many are wanted
_RESTARTS = 8  # of k-means


def extreme_eigenpairs(
    matrix: Any, count: int, which: Literal["LM", "LA"], rng: np.random.Generator
) -> Eigenpairs:
    """Those of largest magnitude (LM) or largest value (LA), the leading one first."""
    from scipy.sparse.linalg import eigsh

    if matrix.shape[0] <= max(_DIRECT_NODES, 3 * count):
        values, vectors = np.linalg.eigh(matrix.toarray())
    else:
        values, vectors = eigsh(matrix, count + _SPARE, which=which, tol=_TOLERANCE, rng=rng)
    order = np.argsort(-np.abs(values) if which == "LM" else -values)[:count]
    return Eigenpairs(values[order], vectors[:, order])


def regularised_adjacency(graph: Graph, tau: float | None = None) -> csr_array:
    """(D + tau)^-1/2 A (D + tau)^-1/2. Without tau, dangling trees would take the leading eigenvectors."""
    tau = 2 * graph.edges / graph.n if tau is None else tau
    scale = ((graph.degrees + tau) ** -0.5).astype(np.float32)
    entries = np.repeat(scale, graph.degrees) * scale.take(graph.indices)
    return csr_array((entries, graph.indices, graph.indptr.astype(np.int32)), shape=(graph.n, graph.n))


def excess_degree(graph: Graph) -> float:
    """The mean number of further edges at the end of an edge. The noise's spectral radius is its root."""
    degrees = graph.degrees.astype(float)
    return max(float(degrees @ degrees) / max(2 * graph.edges, 1) - 1, 1.01)


def above_noise(
    graph: Graph, most: int, rng: np.random.Generator, variance: float = 1.0, least: int = 1
) -> tuple[Eigenpairs, int]:
    """Leading eigenpairs, and how many of them stand for classes, from 1 to `most`.

    That is the number of negative eigenvalues of the Bethe Hessians (r^2 - 1) I -+ r A + D, with r^2 the
    excess degree. By Sylvester's law of inertia, as many eigenvalues of the adjacency matrix, regularised
    by r^2 - 1, lie outside +- 1 / r. Those are far easier to find.

    variance: that of an entry of A over its mean. A dense graph has less noise than r assumes.
    """
    squared = max(variance * excess_degree(graph), 1.01)
    matrix, count = (
        regularised_adjacency(graph, (squared - 1) / variance),
        min(max(_FIRST_COUNT, least), most),
    )
    while True:
        pairs = extreme_eigenpairs(matrix, count, "LM", rng)
        found = int(np.sum(np.abs(pairs.values) > variance / math.sqrt(squared)))
        if found < count or count == most:
            return pairs, max(found, 1)
        count = min(3 * count, most)


def bethe_hessian_vectors(graph: Graph, signs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Eigenvectors of the least eigenvalues: at r for each positive sign, and at -r for each negative."""
    r, vectors = math.sqrt(excess_degree(graph)), []
    for sign in (1, -1):
        if count := int(np.sum(signs == sign)):
            # Shifted by r^2, so that the eigenvalues near 0 have a size for the tolerance to be relative to.
            negated = sign * r * graph.adjacency - diags_array(graph.degrees + 2 * r * r - 1.0)
            vectors.append(extreme_eigenpairs(negated, count, "LA", rng).vectors)
    return np.hstack(vectors)


def directions(vectors: np.ndarray) -> np.ndarray:
    """The rows at length 1, which takes out the degrees."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def clustered(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """The best of a few runs of k-means. Of very many points, a sample places the centres."""
    size = 3000 + 100 * k
    sample = (points if len(points) <= size else rng.choice(points, size, replace=False)).astype(float)
    best, most_explained = sample[:1], -np.inf
    for _ in range(_RESTARTS):
        members = np.eye(k)[k_means(sample, k, rng)]
        sizes = members.sum(axis=0)
        centres = (members.T @ sample)[sizes > 0] / sizes[sizes > 0, None]
        if (explained := sizes[sizes > 0] @ np.square(centres).sum(axis=1)) > most_explained:
            best, most_explained = centres.astype(points.dtype), explained
    return (points @ best.T - np.square(best).sum(axis=1) / 2).argmax(axis=1)
