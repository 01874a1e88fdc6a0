"""From matrices, data frames and other libraries' graphs to a Graph, under the rules that files follow too.

A weight of 0 is no edge, a negative weight is a question for the user, and what a simple graph cannot hold
is dropped with a note.
"""

import logging
import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lpmsim.core.errors import InputError, counted, unknown
from lpmsim.core.graph import Graph

Converted = tuple[Graph, list[str]]  # and notes on what was left out
Negative = Literal["keep", "drop"] | None

# Patterns for the `key` of a column's title.
_AFFIXED = "(node|id)?({})(node|vertex)?(id|name)?".format
SOURCE = _AFFIXED("source|src|from|origin|sender|ego") + "|(node|vertex)(id)?1"
TARGET = _AFFIXED("target|tgt|trg|dst|dest|destination|to|receiver|recipient|alter") + "|(node|vertex)(id)?2"
WEIGHT = "(edge)?weights?|w|value|strength|count|freq|sign|rating"

_EXPECTED = "a Graph, an adjacency matrix, a data frame of edges, or a NetworkX or igraph graph"


def as_graph(
    graph: Graph | ArrayLike,
    *,
    source: str | None = None,
    target: str | None = None,
    tie: str | None = None,
    negative: Negative = None,
) -> Graph:
    """The simple, undirected Graph of a matrix, a data frame, or a NetworkX or igraph graph.

    Two nodes are joined if a weight between them, in either direction, is not 0. One logged warning says
    what was dropped: directions, weights, loops and repeats. The input is never changed.

    graph: an n x n matrix, dense, sparse, or a data frame whose rows and columns are matched by name; a
        pandas or polars frame with one edge a row; or a NetworkX or igraph graph. Names go in `.nodes`.
    source, target: the columns of a frame that hold each edge's ends, if their titles do not say.
    tie: the column or edge attribute whose zeros are not edges, if not `weight`; or "none".
    negative: whether to "keep" negative weights as edges or "drop" them. Without it they are refused.

    >>> as_graph([[0, 1, 1], [1, 0, 0], [1, 0, 0]])
    Graph(3 nodes, 2 edges)
    """
    converted, notes = simplified(graph, source, target, tie, negative)
    if notes:
        logging.getLogger("lpmsim").warning(describe("graph", converted, notes))
    return converted


def simplified(
    graph: Any, source: Any = None, target: Any = None, tie: Any = None, negative: Negative = None
) -> Converted:
    """What `as_graph` gives, and its notes."""
    if is_frame(graph):
        converted, notes = _from_frame(graph, source, target, tie, negative)
    elif source is not None or target is not None:
        raise InputError("source and target are columns of a data frame, and this graph is not one")
    elif isinstance(graph, Graph):
        converted, notes = graph, []
    elif is_instance(graph, "networkx", "Graph"):
        converted, notes = _from_networkx(graph, tie, negative)
    elif is_instance(graph, "igraph", "Graph"):
        converted, notes = _from_igraph(graph, tie, negative)
    elif isinstance(graph, str | os.PathLike):
        raise InputError(f"expected {_EXPECTED}; lpmsim.read_graph reads a file")
    else:
        converted, notes = from_matrix(graph, None, tie, negative)
    if converted.n == 0:
        raise InputError("the graph has no nodes")
    return converted, notes


def describe(name: object, graph: Graph, notes: list[str]) -> str:
    return "; ".join([f"{name}: {counted(graph.n, 'node')}, {counted(graph.edges, 'edge')}", *notes])


def question(doubt: str, *answers: dict[str, Any]) -> InputError:
    """The error for an input that has two readings, with the options that choose each."""

    def flag(name: str, value: Any) -> str:
        name = name.replace("_", "-")
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        return f"--{name} {shlex.quote(str(value))}"

    flags = " or ".join(" ".join(flag(*option) for option in answer.items()) for answer in answers[:8])
    keywords = ", ".join(f"{name}={value!r}" for name, value in answers[0].items())
    return InputError(f"{doubt}. Add {flags} (in Python or a study, like {keywords})")


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` without a slow import: a module that is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(value: Any) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def frame_columns(frame: Any) -> list[Any]:
    """The Series of a pandas or polars frame."""
    return frame.get_columns() if hasattr(frame, "get_columns") else [cells for _, cells in frame.items()]


def key(title: object) -> str:
    """A column's title without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(title).casefold())


def titled(titles: Sequence[object], pattern: str) -> list[int]:
    return [column for column, title in enumerate(titles) if re.fullmatch(pattern, key(title))]


def titled_ends(titles: Sequence[object]) -> list[int]:
    """The columns titled source and target, or else the only two titled like them; or none."""
    for patterns in (("source", "target"), (SOURCE, TARGET)):
        sources, targets = (titled(titles, pattern) for pattern in patterns)
        if len(sources) == len(targets) == 1:
            return sources + targets
    return []


def from_pairs(
    nodes: Sequence[Any],
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    negative: str | None = None,
    directed: bool = False,
) -> Converted:
    """The graph of these pairs of node numbers. A weight of NaN is an edge with no weight."""
    notes, weighted = [], False
    if weights is not None:
        kept = _ties(weights, negative)
        if not kept.all():
            notes.append(f"left out {counted(int((~kept).sum()), 'pair')} with no tie")
            sources, targets, weights = sources[kept], targets[kept], weights[kept]
        weighted = bool(((weights < 1) | (weights > 1)).any())
    graph = Graph.from_edges(len(nodes), sources, targets, nodes)
    loops, rising = int(np.count_nonzero(sources == targets)), np.count_nonzero(sources < targets)
    repeats = len(sources) - loops - graph.edges
    both_ways = repeats > 0 and 0 < rising < len(sources) - loops
    if weights is not None and weighted:
        _refuse_complete(graph, weights)
    return graph, notes + _dropped(directed or both_ways, weighted, loops, repeats)


def from_matrix(matrix: Any, nodes: Sequence[Any] | None, tie: object, negative: str | None) -> Converted:
    """The graph of a dense or sparse adjacency matrix."""
    if tie not in (None, "none"):
        raise InputError(f"tie = {tie!r}: a matrix has no such column. Its own zeros are not edges")
    sparse = is_instance(matrix, "scipy.sparse", "sparray") or is_instance(matrix, "scipy.sparse", "spmatrix")
    matrix = matrix if sparse else _as_array(matrix)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"an adjacency matrix should be square; this one has shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"an adjacency matrix should hold real numbers; this one holds {matrix.dtype}")
    if sparse:
        matrix = matrix.T.tocsr() if matrix.format == "csc" else matrix.tocsr()
    entries = matrix.data if sparse else matrix
    present = entries != 0
    count = np.count_nonzero(present)
    weighted = entries.dtype.kind != "b" and np.count_nonzero(entries == 1) < count
    if weighted:
        if not np.isfinite(entries).all():
            raise InputError("the adjacency matrix holds NaN or infinity; write 0 where there is no edge")
        present = _ties(entries, negative or ("keep" if tie else None))
        count = np.count_nonzero(present)
    graph, loops = _from_sparse(matrix, present, nodes) if sparse else _from_dense(present, nodes)
    if weighted and not tie:
        _refuse_complete(graph, entries[present])
    return graph, _dropped(count - loops != 2 * graph.edges, weighted, loops, 0)


def matrix_names(rows: Sequence[Any], columns: Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
    """The nodes of a matrix with named rows and columns, and the column of each node."""
    in_order = list(range(len(rows)))
    column_of = {str(name): column for column, name in enumerate(columns)}

    def counts(names: Sequence[Any], prefix: str, first: int) -> bool:
        return all(re.fullmatch(f"{prefix}{at}", key(name)) for at, name in enumerate(names, first))

    if len(column_of) < len(columns) or len(set(map(str, rows))) < len(rows):
        raise InputError("two rows or columns of the adjacency matrix have one name. Give each its own")
    if column_of.keys() == set(map(str, rows)):
        return rows, [column_of[str(name)] for name in rows]
    # R writes the name "2 b" over a column as X2.b, and calls a column without a name V1.
    respelt = all(
        key(column) in (key(row), f"x{key(row)}") for row, column in zip(rows, columns, strict=True)
    )
    if respelt or counts(columns, "[vx]", 1) or counts(columns, "(column)?", 0):
        return rows, in_order
    if counts(rows, "", 0) or counts(rows, "", 1):
        return columns, in_order
    if counts(columns, "", 1):
        return rows, in_order
    unmatched = next(name for name in rows if str(name) not in column_of)
    raise InputError(f"an adjacency matrix has the same names on both sides, but no column is {unmatched!r}")


def is_flag(values: np.ndarray, pairs: int, n: int, alone: bool) -> bool:
    """Whether an unused column may say which rows are edges: alone with 0 and 1, or where all pairs are."""
    zeros = values == 0
    all_pairs = pairs >= n * (n - 1) / 2 > 1
    return bool(zeros.any() and not zeros.all() and (all_pairs or (alone and (zeros | (values == 1)).all())))


def _ties(weights: np.ndarray, negative: str | None) -> np.ndarray:
    """Which weights are edges."""
    if negative not in (None, "keep", "drop"):
        raise unknown("negative", negative, ["keep", "drop"])
    below = weights < 0
    if negative is None and below.any():
        doubt = f"{int(below.sum()):,} of the weights are negative, and could be edges or not"
        raise question(doubt, {"negative": "drop"}, {"negative": "keep"})
    return (weights != 0) & ~below if negative == "drop" else weights != 0


def _refuse_complete(graph: Graph, weights: np.ndarray) -> None:
    if graph.n > 4 and 2 * graph.edges == graph.n * (graph.n - 1) and np.nanmin(weights) < np.nanmax(weights):
        doubt = (
            "every pair has a weight, and weights are dropped, so nothing would be left to learn from. "
            "Set the weak ones to 0, as with `matrix > threshold`. Or, for the complete graph"
        )
        raise InputError(f"{doubt}, add --tie none (in Python or a study, tie='none')")


def _dropped(directions: object, weights: object, loops: int, repeats: int) -> list[str]:
    losses = {
        "directions": directions,
        "weights": weights,
        counted(loops, "loop"): loops,
        counted(repeats, "repeated pair"): repeats,
    }
    dropped = [words for words, happened in losses.items() if happened]
    return [f"dropped {', '.join(dropped)}"] if dropped else []


def _as_array(matrix: Any) -> np.ndarray:
    if np.ma.is_masked(matrix):
        raise InputError("the adjacency matrix has masked entries")
    try:
        array = np.asarray(matrix)
    except ValueError:
        raise InputError(f"expected {_EXPECTED}, not rows of different lengths") from None
    if array.ndim == 0:
        raise InputError(f"expected {_EXPECTED}, not {type(matrix).__name__}")
    return array


def _from_sparse(matrix: Any, present: np.ndarray, nodes: Sequence[Any] | None) -> tuple[Graph, int]:
    """The graph of a CSR matrix's `present` entries, and the number of loops."""
    if not present.all():
        matrix = type(matrix)((present, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
        matrix.eliminate_zeros()
    graph = Graph.from_csr(matrix.indptr, matrix.indices, nodes)
    unchanged = np.array_equal(graph.indptr, matrix.indptr) and np.array_equal(graph.indices, matrix.indices)
    return graph, 0 if unchanged else int(np.count_nonzero(matrix.diagonal()))


def _from_dense(present: np.ndarray, nodes: Sequence[Any] | None) -> tuple[Graph, int]:
    n = len(present)
    padded = np.zeros((n, -(-n // 64) * 64), bool)
    np.logical_or(present, present.T, out=padded[:, :n])
    np.fill_diagonal(padded, False)
    graph = Graph.from_bits(np.packbits(padded, axis=1, bitorder="little").view(np.uint64))
    graph.nodes = graph.nodes if nodes is None else nodes
    return graph, int(present.diagonal().sum())


def _weights(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, float).reshape(len(values))
    except TypeError, ValueError:
        raise question("the weights are not all numbers", {"tie": "none"}) from None


def _from_networkx(graph: Any, tie: str | None, negative: Negative) -> Converted:
    number = {node: index for index, node in enumerate(graph)}
    ends = np.fromiter((number[node] for edge in graph.edges() for node in edge), np.int32)
    bare = tie == "none" or not any(any(neighbours.values()) for _, neighbours in graph.adjacency())
    values = [] if bare else [value for _, _, value in graph.edges(data=tie or "weight")]
    weights = None if values.count(None) == len(values) else _weights(values)
    if tie not in (None, "none") and weights is None:
        raise unknown("edge attribute", tie, {name for *_, data in graph.edges(data=True) for name in data})
    return from_pairs(tuple(number), ends[0::2], ends[1::2], weights, negative, graph.is_directed())


def _from_igraph(graph: Any, tie: str | None, negative: Negative) -> Converted:
    if tie not in (None, "none", *graph.edge_attributes()):
        raise unknown("edge attribute", tie, graph.edge_attributes())
    weights = _weights(graph.es[tie or "weight"]) if (tie or "weight") in graph.edge_attributes() else None
    nodes = tuple(graph.vs["name"]) if graph.is_named() else range(graph.vcount())
    notes = []
    if len(set(nodes)) < len(nodes):
        nodes, notes = range(len(nodes)), ["names repeat, so nodes go by their numbers"]
    ends = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2)
    converted, dropped = from_pairs(nodes, ends[:, 0], ends[:, 1], weights, negative, graph.is_directed())
    return converted, notes + dropped


def _from_frame(frame: Any, source: Any, target: Any, tie: Any, negative: Negative) -> Converted:
    titles, columns = list(frame.columns), [cells.to_numpy() for cells in frame_columns(frame)]
    rows = list(getattr(frame, "index", range(len(frame)))) if len(frame) <= len(titles) else None

    def column(title: Any) -> int:
        if title not in titles:
            raise unknown("column", title, map(str, titles))
        return titles.index(title)

    ends = titled_ends(titles) if source is target is None else [column(source), column(target)]
    if rows and len(rows) + 1 == len(titles) and set(map(str, columns[0])) == set(map(str, titles[1:])):
        rows, titles, columns = columns[0].tolist(), titles[1:], columns[1:]  # the names are a column
    if rows and len(rows) == len(titles) and source is None:
        numbers = all(cells.dtype.kind in "biuf" for cells in columns)
        if set(map(str, rows)) == set(map(str, titles)) or (numbers and not ends and len(rows) > 2):
            nodes, order = matrix_names(rows, titles)
            matrix = np.column_stack([_weights(columns[at]) for at in order])
            return from_matrix(
                matrix, None if nodes == list(range(len(rows))) else tuple(nodes), tie, negative
            )

    weight = titled(titles, WEIGHT)[:1] if tie is None else [] if tie == "none" else [column(tie)]
    free = [at for at in range(len(titles)) if at not in weight + ends]
    if not ends and len(free) != 2:
        raise InputError(
            f"this {len(frame):,} x {len(titles):,} frame is not a square matrix of numbers. If each row is "
            "an edge, say which columns hold its ends: lpmsim.as_graph(frame, source=..., target=...)"
        )
    ends, unused = (ends, free) if ends else (free, [])
    nodes, sources, targets = _numbered(columns[ends[0]], columns[ends[1]])
    for at in unused if tie is None and not weight else []:
        if columns[at].dtype.kind in "biuf" and is_flag(
            columns[at], len(frame), len(nodes), len(unused) == 1
        ):
            raise InputError(
                f"the rows with 0 in column {titles[at]!r} could be edges or not. Say which with "
                f"lpmsim.as_graph(frame, tie={titles[at]!r}), or tie='none'"
            )
    graph, notes = from_pairs(
        nodes, sources, targets, _weights(columns[weight[0]]) if weight else None, negative
    )
    used = f"edges from columns {titles[ends[0]]!r} and {titles[ends[1]]!r}, not the {len(unused):,} others"
    return graph, [used] * bool(unused) + notes


def _numbered(sources: np.ndarray, targets: np.ndarray) -> tuple[Sequence[Any], np.ndarray, np.ndarray]:
    """The distinct names in sorted order, and the two columns as places among them."""
    if sources.dtype.kind in "iuf" and targets.dtype.kind in "iuf":
        distinct, numbers = np.unique(np.concatenate([sources, targets]), return_inverse=True)
        names = [int(name) if name % 1 == 0 else name for name in distinct.tolist()]
    else:
        cells = sources.tolist() + targets.tolist()
        names = sorted(set(cells), key=str)
        numbers = np.fromiter(map({name: at for at, name in enumerate(names)}.get, cells), np.int32)
    if any(not isinstance(name, str) and str(name) in ("nan", "None", "<NA>") for name in names):
        raise InputError("a row of the frame has a missing value in place of a node. Drop such rows")
    return tuple(names), numbers[: len(sources)], numbers[len(sources) :]
