"""A few extreme eigenpairs of a symmetric matrix or of a graph, to about five digits."""

import math
from typing import Literal, NamedTuple

import numpy as np

from lpmsim.core.errors import NotApplicable
from lpmsim.core.graph import Graph, read_only
from lpmsim.kernels import lanczos
from lpmsim.kernels.hops import search
from lpmsim.kernels.lanczos import ABOVE_BULK, BY_MAGNITUDE, BY_VALUE

MOST_WORK = 2 * 10**10  # nodes times the square of the rank
_NO_WORDS = read_only(tuple(np.empty(0, kind) for kind in (np.uint64, np.int32, np.int64, np.int32)))


class Eigenpairs(NamedTuple):
    values: np.ndarray  # k float64, the leading one first
    vectors: np.ndarray  # n x k float64, orthonormal columns


class Matrix(NamedTuple):
    """One of these, read-only: an adjacency matrix, or distances D that stand for -1/2 J D^2 J."""

    packed: tuple[np.ndarray, ...] = _NO_WORDS  # what `lanczos.pack_words` returns
    indptr: np.ndarray = read_only(np.empty(0, np.int64))
    indices: np.ndarray = read_only(np.empty(0, np.int32))
    short_hops: np.ndarray = read_only(np.empty((0, 0), np.uint8))
    long_hops: np.ndarray = read_only(np.empty((0, 0), np.uint16))
    distances: np.ndarray = read_only(np.empty((0, 0), np.float32))


def eigenpairs(matrix: Matrix, n: int, rule: int, k: int, margin: float = 1.0) -> Eigenpairs:
    """What `rule` asks for, as `kernels.lanczos.solve` describes."""
    status, values, vectors = lanczos.solve(tuple(matrix), n, rule, k, margin)
    if status == lanczos.OUT_OF_ROOM:
        raise NotApplicable(f"the eigenvectors of this graph of {n:,} nodes need more than 1 GB")
    if status == lanczos.TOO_MANY:
        raise NotApplicable(
            f"over {k:,} eigenvalues stand above the bulk, the limit at n = {n:,}: "
            "the shortest-path method suits so narrow a graph"
        )
    return Eigenpairs(values, vectors)


def leading_eigenpairs(graph: Graph, k: int, by: Literal["value", "magnitude"] = "value") -> Eigenpairs:
    """The min(k, n) eigenpairs of largest value, or of largest absolute value."""
    rule = BY_MAGNITUDE if by == "magnitude" else BY_VALUE
    return graph.shared(("eigenpairs", k, by), lambda: eigenpairs(_adjacency(graph), graph.n, rule, k))


def eigenpairs_above_bulk(graph: Graph, rho_0: float = 0.01) -> Eigenpairs:
    """The eigenpairs whose value exceeds 1 + rho_0 times the size of the most negative one."""
    most = math.isqrt(MOST_WORK // graph.n)
    return graph.shared(
        ("above bulk", rho_0), lambda: eigenpairs(_adjacency(graph), graph.n, ABOVE_BULK, most, 1.0 + rho_0)
    )


def _adjacency(graph: Graph) -> Matrix:
    """In the form that multiplies faster."""
    if graph.n**2 >= 32 * len(graph.indices) + 256 * graph.n:
        return Matrix(indptr=graph.indptr, indices=graph.indices)
    order = np.arange(graph.n, dtype=np.int32)
    if graph.n > 128:  # a search from a far node keeps neighbours together, so a long graph needs few words
        roots = read_only(graph.traversal.order[::-1].copy())
        search(graph.indptr, graph.indices, roots, np.empty(graph.n, np.uint32), order)
    return Matrix(packed=read_only(lanczos.pack_words(graph.indptr, graph.indices, order)))
