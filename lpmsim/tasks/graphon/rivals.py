"""Estimates without classes: the mean, singular value thresholding and neighbourhood smoothing."""

import math

import numpy as np

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.errors import NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import DENSE_NODES, BlockMatrix, LowRankMatrix, entries, require_dense
from lpmsim.core.options import Positive
from lpmsim.geometry.eigenpairs import MOST_WORK, leading_eigenpairs
from lpmsim.kernels.jit import aligned_empty
from lpmsim.kernels.neighbourhoods import count_overlaps, row_distances, symmetric_means
from lpmsim.tasks.graphon.block_search import density
from lpmsim.tasks.graphon.fit import GraphonFit

_VECTOR = 128  # nbs pads rows to a multiple of this, which spares its kernels a slow tail


def mean(data: Graph | np.ndarray, rng: np.random.Generator) -> GraphonFit:
    """The graph's density for every pair, or the matrix's mean for every entry."""
    if isinstance(data, Graph):
        return GraphonFit.of_blocks(BlockMatrix(np.full((1, 1), density(data)), np.zeros(data.n, np.int32)))
    rows, columns = (np.zeros(length, np.int32) for length in data.shape)
    return GraphonFit.of_blocks(BlockMatrix(np.full((1, 1), data.mean()), rows, columns))


def _memory(size: Size, options: Values) -> float:
    if getattr(size, "columns", None):
        require_dense(math.sqrt(entries(size)), "usvt of a matrix", 'use "least-squares"')
        return 40 * entries(size)
    return 40.0 * size.n * min(size.n, _highest_rank(size.n))


def _highest_rank(n: int) -> int:
    return n if n <= DENSE_NODES else min(math.isqrt(MOST_WORK // n), DENSE_NODES**2 // (2 * n))


@estimator(memory=_memory, revision=2)
def usvt(data: Graph | np.ndarray, rng: np.random.Generator, *, threshold: Positive = 2.02) -> GraphonFit:
    """Singular value thresholding at `threshold` times sqrt(n p (1 - p)), where p is the density.

    A matrix is centred first. Its cut is threshold / 2 times sqrt(n) + sqrt(m), times its standard deviation.
    """
    if not isinstance(data, Graph):
        left, values, right = np.linalg.svd(data - data.mean(), full_matrices=False)
        kept = values > threshold / 2 * np.sqrt(data.shape).sum() * data.std()
        theta = np.clip(data.mean() + left[:, kept] * values[kept] @ right[kept], data.min(), data.max())
        return GraphonFit(theta, extras={"rank": int(kept.sum())})
    cut = threshold * math.sqrt(data.n * density(data) * (1 - density(data)))
    values, vectors = leading_eigenpairs(data, 8, by="magnitude")
    while abs(values[-1]) > cut and len(values) < data.n:
        if len(values) >= _highest_rank(data.n):
            raise NotApplicable(
                f"over {len(values):,} eigenvalues pass the threshold, the limit at n = {data.n:,}: "
                'raise `threshold`, or use "auto"'
            )
        values, vectors = leading_eigenpairs(
            data, min(3 * len(values), _highest_rank(data.n)), by="magnitude"
        )
    kept = np.abs(values) > cut
    estimate = LowRankMatrix(vectors[:, kept] * values[kept], np.ascontiguousarray(vectors[:, kept]))
    return GraphonFit(estimate, extras={"rank": int(kept.sum())})


def _nbs_memory(size: Size, options: Values) -> float:
    require_dense(size.n, "nbs", 'use "auto" or "least-squares"')
    return 16.0 * size.n**2


@estimator(memory=_nbs_memory)
def nbs(graph: Graph | np.ndarray, rng: np.random.Generator, *, c: Positive = 1.0) -> GraphonFit:
    """Neighbourhood smoothing: average the rows of the share c sqrt(log n / n) of most similar nodes.

    Two nodes are similar if their counts of common neighbours with every third node are. Ties are kept.
    """
    if not isinstance(graph, Graph):
        raise NotApplicable("nbs needs a graph")
    n = graph.n
    columns, width = graph.bits.T.copy(), -(-n // _VECTOR) * _VECTOR
    counts = aligned_empty((n, width), np.int16)
    counts[:, n:] = 0
    count_overlaps(graph.bits.copy(), columns, counts)
    distances = row_distances(counts)
    np.fill_diagonal(distances, n)
    rank = int(min(1.0, c * math.sqrt(math.log(n) / n)) * (n - 2))
    similar = np.zeros((n, 64 * len(columns)), bool)
    similar[:, :n] = distances <= np.partition(distances, rank)[:, rank, None]
    count_overlaps(np.packbits(similar, axis=1, bitorder="little").view(np.uint64), columns, counts)
    theta = np.empty((n, n))
    symmetric_means(counts, similar.sum(axis=1, dtype=np.int16), theta)
    return GraphonFit(theta)
