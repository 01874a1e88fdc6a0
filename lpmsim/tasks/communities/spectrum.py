"""What a graph's leading eigenvectors say about its classes: how many stand out, and a first guess."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from lpmsim.core.graph import Graph
from lpmsim.core.matrices import LowRankMatrix
from lpmsim.geometry.eigenpairs import Eigenpairs
from lpmsim.kernels.blocks import improve_classes, seed_classes

Which = Literal["LM", "LA"]  # the eigenvalues of largest magnitude, or of largest value

MOST_VECTORS = 64
_SPECTRUM_WORK = 10**8  # nodes times the square of the number of eigenpairs
_DIRECT_SIZE = 100  # up to here, all eigenpairs cost less than a few
_FIRST_COUNT = 5  # eigenpairs, when it is not known how many are wanted
_RESTARTS = 8  # of k-means


def rough_eigenpairs(
    matrix: Any, count: int, rng: np.random.Generator, which: Which = "LM", tolerance: float = 1e-2
) -> Eigenpairs:
    """Of a sparse or dense symmetric matrix, the leading one first. `tolerance` is relative."""
    from scipy.sparse.linalg import eigsh

    n = matrix.shape[0]
    if n <= max(_DIRECT_SIZE, 3 * count):
        values, vectors = np.linalg.eigh(matrix @ np.eye(n))
    elif not np.any(matrix @ rng.random(n, np.float32)):
        values, vectors = np.zeros(count), np.eye(n, count)
    else:
        values, vectors = eigsh(matrix, count, which=which, tol=tolerance, rng=rng)
    order = np.argsort(-np.abs(values) if which == "LM" else -values)[:count]
    return Eigenpairs(values[order].astype(float), vectors[:, order].astype(float))


def parted_eigenpairs(matrix: Any, count: int, rng: np.random.Generator, which: Which = "LM") -> Eigenpairs:
    """Without two to spare, the solver may stop before it has parted close eigenvalues."""
    values, vectors = rough_eigenpairs(matrix, count + 2, rng, which, 3e-3)
    return Eigenpairs(values[:count], vectors[:, :count])


def scaled_adjacency(graph: Graph, tau: float | None = None) -> tuple[Any, np.ndarray]:
    """The sparse matrix scale[i] A[i, j] scale[j], and the scales, which are (degree + tau)^-1/2.

    By default tau is the mean degree. Without it, dangling trees would take the leading eigenvectors.
    """
    from scipy.sparse import csr_array

    scale = ((graph.degrees + (tau or 2 * graph.edges / graph.n or 1.0)) ** -0.5).astype(np.float32)
    weights = np.repeat(scale, graph.degrees) * scale.take(graph.indices)
    return csr_array((weights, graph.indices, graph.indptr.astype(np.int32)), shape=(graph.n, graph.n)), scale


class Spectrum(NamedTuple):
    """The eigenpairs of the scaled adjacency matrix that may stand out from its noise."""

    pairs: Eigenpairs  # the values are measured from the centre of the noise's
    scale: np.ndarray
    edge: float  # of the noise's eigenvalues
    margin: float  # the factor by which they may pass it, the more the sparser the graph

    @classmethod
    def of(cls, graph: Graph, rng: np.random.Generator, most: int = MOST_VECTORS, least: int = 8) -> Spectrum:
        """From `least` to `most` of them, or fewer than `most` on a very small or a very large graph."""
        most = int(min(most, max(4, min(graph.n // 4, math.sqrt(_SPECTRUM_WORK / graph.n)))))
        matrix, scale = scaled_adjacency(graph)
        total, rank = float(np.square(matrix.data).sum()), min(least, most)
        margin = 1.05 + 0.5 * graph.n / max(1, 2 * graph.edges)
        while True:
            values, vectors = rough_eigenpairs(matrix, rank, rng)
            centre, edge = _bulk(values, total, graph.n, margin)
            if abs(values[-1] - centre) <= margin * edge or rank >= most:
                order = np.argsort(-np.abs(values - centre))
                return cls(Eigenpairs(values[order] - centre, vectors[:, order]), scale, edge, margin)
            rank = min(3 * rank, most)

    @property
    def signals(self) -> np.ndarray:
        """The eigenvalues that stand out."""
        return self.pairs.values[np.abs(self.pairs.values) > self.margin * self.edge]

    def shrunk(self, cut: float) -> LowRankMatrix:
        """The estimate from the eigenvalues past `cut` times the edge, each less what noise adds to it."""
        kept = np.abs(self.pairs.values) > cut * self.edge
        values, vectors = self.pairs.values[kept], self.pairs.vectors[:, kept] / self.scale[:, None]
        vectors = np.ascontiguousarray(vectors)
        return LowRankMatrix(vectors * (np.sign(values) * np.sqrt(values**2 - self.edge**2)), vectors)


def _bulk(values: np.ndarray, total: float, n: int, margin: float) -> tuple[float, float]:
    """The centre and the radius of the semicircle that holds all n eigenvalues but those that stand out.

    All of them sum to 0, and their squares to `total`. Only those that stand out are taken off these sums:
    the others of the leading `values` are a large part of a small graph's noise.
    """
    while True:
        rest = max(1, n - len(values))
        centre = -float(values.sum()) / rest
        edge = 2 * math.sqrt(max(0.0, (total - values @ values) / rest - centre**2))
        if (outside := np.abs(values - centre) > margin * edge).all():
            return centre, edge
        values = values[outside]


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
    matrix = scaled_adjacency(graph, (squared - 1) / variance)[0]
    count = min(max(_FIRST_COUNT, least), most)
    while True:
        pairs = parted_eigenpairs(matrix, count, rng)
        found = int(np.sum(np.abs(pairs.values) > variance / math.sqrt(squared)))
        if found < count or count == most:
            return pairs, max(found, 1)
        count = min(3 * count, most)


def bethe_hessian_vectors(graph: Graph, signs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Eigenvectors of the least eigenvalues: at r for each positive sign, and at -r for each negative."""
    from scipy.sparse import diags_array

    r, vectors = math.sqrt(excess_degree(graph)), []
    for sign in (1, -1):
        if count := int(np.sum(signs == sign)):
            # Shifted by r^2, so that the eigenvalues near 0 have a size for the tolerance to be relative to.
            negated = sign * r * graph.adjacency - diags_array(graph.degrees + 2 * r * r - 1.0)
            vectors.append(parted_eigenpairs(negated, count, rng, "LA").vectors)
    return np.hstack(vectors)


def k_means(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    points = np.ascontiguousarray(points)
    labels = seed_classes(points, rng.random((k, 4 + int(math.log2(k)))))
    improve_classes(points, labels, k, 10)
    return labels


def clustered(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A class for each of k eigenvectors, by the best of a few runs of k-means on their rows.

    Rows are put at length 1, which takes out the degrees. Of very many, a sample places the centres.
    """
    k = vectors.shape[1]
    points = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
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
