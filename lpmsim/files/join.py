"""Match labels to a graph's nodes by name."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from lpmsim.core.errors import InputError, counted
from lpmsim.core.graph import Graph
from lpmsim.files.names import composed, loosely


def join_labels(
    graph: Graph, names: Sequence[Hashable], values: np.ndarray, place: Callable[[int], str]
) -> tuple[Graph, np.ndarray]:
    """The graph, with an isolated node for each name that it lacks, and one label or NaN for each node.

    `place` says where a name came from, for an error.
    """
    number = {node: index for index, node in enumerate(graph.nodes)}
    spelling = {composed(node): node for node in graph.nodes if isinstance(node, str) and not node.isascii()}
    if spelling:
        names = [name if name in number else spelling.get(composed(str(name)), name) for name in names]
    at = np.array([number.setdefault(name, len(number)) for name in names], np.int64)
    nodes = tuple(number)
    if len(nodes) > graph.n:
        _check_strangers(nodes, graph.n, at, place)
        indptr = np.pad(graph.indptr, (0, len(nodes) - graph.n), "edge")
        graph = Graph(indptr, graph.indices, nodes)

    labels = np.full(graph.n, np.nan)
    known = ~np.isnan(values)
    labels[at[known]] = values[known]
    for row in np.flatnonzero(known & (labels[at] != values))[:1]:
        other = np.flatnonzero(known & (at == at[row]))[-1]
        raise InputError(
            f"node {names[row]!r} has conflicting labels: {values[row]} ({place(row)}) "
            f"and {values[other]} ({place(other)}). Keep one"
        )
    return graph, labels


def strangers(graph: Graph, whole: Graph) -> str:
    """In words, the nodes that `join_labels` added."""
    added = whole.nodes[graph.n :]
    return f"{counted(len(added), 'name')} not in the graph, kept as isolated ({_some(added)})"


def _check_strangers(nodes: Sequence[Hashable], n: int, at: np.ndarray, place: Callable[[int], str]) -> None:
    """Names past the first n are not in the graph. Refuse those that were surely meant to be."""
    listed = np.bincount(at, minlength=len(nodes)) > 0
    unlisted = {loosely(nodes[node]): nodes[node] for node in np.flatnonzero(~listed).tolist()}
    for row in np.flatnonzero(at >= n).tolist():
        name = nodes[at[row]]
        if loosely(name) in unlisted:
            raise InputError(
                f"{place(row)}: {name!r} matches no node, but the graph has {unlisted[loosely(name)]!r}. "
                "Write names alike in both or, if these are two nodes, list both among the labels"
            )
    if not listed[:n].any():
        raise InputError(
            f"no name matches a node: the labels have {_some(nodes[n:])} and the graph has {_some(nodes[:n])}"
        )
    matched, added = int(listed[:n].sum()), len(nodes) - n
    if added > 10 * matched and 2 * matched < n:
        raise InputError(
            f"only {matched:,} of {matched + added:,} names match a node: the labels have "
            f"{_some(nodes[n:])} and the graph has {_some(nodes[:n])}. "
            "If the others are isolated nodes, list the graph's nodes too"
        )
    if len(nodes) == n + 1 and n > 2:
        ends = (str(nodes[0]), str(nodes[n - 1]), str(nodes[n]))
        from_zero = ends == ("1", str(n), "0") and not listed[n - 1]
        from_one = ends == ("0", str(n - 1), str(n)) and not listed[0] and listed[1:].all()
        if from_zero or from_one:
            raise InputError(
                f"the graph numbers its nodes from {nodes[0]}, and the labels from {int(from_one)}. Renumber "
                f"them or, if they are right, add node {nodes[0 if from_one else n - 1]} with no label"
            )


def _some(names: Sequence[Hashable]) -> str:
    return ", ".join(map(repr, names[:3])) + (", ..." if len(names) > 3 else "")
