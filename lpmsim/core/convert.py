"""From users' matrices and NetworkX graphs to a Graph."""

import os
import sys
from typing import Any

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph

_EXPECTED = "a Graph, a square adjacency matrix of numbers, or a NetworkX graph"


def as_graph(graph: Any) -> Graph:
    """A Graph from a Graph, a dense or sparse adjacency matrix, or a NetworkX graph.

    Nodes i and j are joined if entry (i, j) or (j, i) is not zero, or if NetworkX has an edge between
    them. So directions, weights, repeated edges and loops are dropped, and a stored zero is no edge.
    NetworkX's nodes keep their order and their names, in `.nodes`. The input is never changed.
    """
    if isinstance(graph, Graph):
        converted = graph
    elif is_instance(graph, "networkx", "Graph"):
        converted = _from_networkx(graph)
    elif is_instance(graph, "scipy.sparse", "sparray") or is_instance(graph, "scipy.sparse", "spmatrix"):
        converted = _from_sparse(graph.tocoo())
    elif isinstance(graph, str | os.PathLike):
        raise InputError(f"expected {_EXPECTED}; lpmsim.read_graph reads a file")
    else:
        converted = _from_dense(graph)
    if converted.n == 0:
        raise InputError("the graph has no nodes")
    return converted


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` without a slow import: a module that is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _from_networkx(graph: Any) -> Graph:
    number = {node: index for index, node in enumerate(graph)}
    ends = np.fromiter((number[node] for edge in graph.edges() for node in edge), np.int32)
    return Graph.from_edges(len(number), ends[0::2], ends[1::2], tuple(number))


def _from_sparse(matrix: Any) -> Graph:
    _check(matrix.shape, matrix.data)
    present = matrix.data != 0
    return Graph.from_edges(matrix.shape[0], matrix.row[present], matrix.col[present])


def _from_dense(graph: Any) -> Graph:
    if np.ma.is_masked(graph):
        raise InputError("the adjacency matrix has masked entries")
    try:
        matrix = np.asarray(graph)
    except ValueError:
        raise InputError(f"expected {_EXPECTED}, not rows of different lengths") from None
    if matrix.ndim == 0:
        raise InputError(f"expected {_EXPECTED}, not {type(graph).__name__}")
    _check(matrix.shape, matrix)
    n = len(matrix)
    present = np.zeros((n, -(-n // 64) * 64), bool)
    np.not_equal(matrix, 0, out=present[:, :n])
    present[:, :n] |= present[:, :n].T
    np.fill_diagonal(present, False)
    return Graph.from_bits(np.packbits(present, axis=1, bitorder="little").view(np.uint64))


def _check(shape: tuple[int, ...], entries: np.ndarray) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"an adjacency matrix should be square; this one has shape {shape}")
    if entries.dtype.kind not in "biuf":
        raise InputError(f"an adjacency matrix should hold real numbers; this one holds {entries.dtype}")
    if entries.dtype.kind == "f" and not np.isfinite(entries).all():
        raise InputError("the adjacency matrix holds NaN or infinity; write 0 where there is no edge")
