"""Predictions for the nodes of users' own graphs."""

import logging
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from lpmsim.core.convert import as_graph, is_instance
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.files.join import join_labels, strangers
from lpmsim.plugins.component import Estimator, run_estimator
from lpmsim.tasks.regression.task import checked_values


def is_series(labels: Any) -> bool:
    return is_instance(labels, "pandas", "Series")


def aligned(graph: Graph, labels: Any) -> tuple[Graph, np.ndarray]:
    """The graph, with an isolated node for each name that it lacks, and its labels; NaN = unknown."""
    if not is_named(graph, labels):
        values = _floats(labels)
        if len(values) != graph.n:
            raise InputError(
                f"there are {len(values):,} labels for {graph.n:,} nodes. "
                "Give one for each node (NaN = unknown), or a dict or Series by node name"
            )
        return graph, values

    values = _floats(labels if is_series(labels) else list(labels.values()))
    whole, values = join_labels(graph, _names(graph, labels), values, lambda row: f"label {row + 1}")
    if whole.n > graph.n:
        if isinstance(graph.nodes, range):
            raise InputError(f"{whole.nodes[graph.n]!r} matches no node: they are 0 to {graph.n - 1}")
        logging.getLogger("lpmsim").warning(f"labels: {strangers(graph, whole)}")
    return whole, values


def is_named(graph: Graph, labels: Any) -> bool:
    """A Series goes by its index, unless the two sides plainly have no names to compare."""
    if not is_series(labels):
        return isinstance(labels, Mapping)
    if isinstance(graph.nodes, range):
        nameless = all(isinstance(name, str) for name in labels.index)
    else:
        nameless = list(labels.index) == list(range(len(labels)))
    return not (nameless and len(labels) == graph.n and set(graph.nodes).isdisjoint(_names(graph, labels)))


def as_series(graph: Graph, labels: Any, values: np.ndarray) -> Any:
    """`values` under an index that lines up with that of the Series `labels`."""
    index: Any = labels.index
    if is_named(graph, labels):
        spelling = dict(zip(_names(graph, labels), labels.index, strict=True))
        numbered = labels.index.dtype.kind in "iu"
        index = [spelling.get(node, _as_integer(node) if numbered else node) for node in graph.nodes]
    return sys.modules["pandas"].Series(values, index=index, name="prediction")


def _as_integer(name: Any) -> Any:
    digits = isinstance(name, str) and name.removeprefix("-").isdecimal()
    return int(name) if digits and str(int(name)) == name else name


def _names(graph: Graph, labels: Any) -> list[Any]:
    """The labels' keys as the graph spells them: a file's node "7" is pandas's 7."""
    nodes = set(graph.nodes)
    by_text = {str(node): node for node in graph.nodes}
    return [name if name in nodes else by_text.get(str(name), name) for name in labels.keys()]  # noqa: SIM118


def _floats(labels: Any) -> np.ndarray:
    try:
        if is_series(labels):
            labels = labels.to_numpy(float, na_value=np.nan)
        if np.iscomplexobj(labels):
            raise TypeError("they are complex")
        values = np.where(np.ma.getmask(labels), np.nan, np.asarray(labels, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"labels should be numbers, with NaN for the unknown: {error}") from None
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise InputError(f"labels should be one number for each node, not an array of shape {values.shape}")
    if np.isinf(values).any():
        raise InputError("a label is infinite: use NaN for the unknown")
    if np.isnan(values).all():
        raise InputError("no label is known")
    return values.ravel()


def predict(graph: Any, labels: Any, estimator: Estimator = "auto", seed: int = 0, **options: Any) -> Any:
    """Predict every node's label: n floats, in the graph's node order.

    Where the graph gives no information, the prediction is the mean of the known labels. At any other
    labelled node, a built-in estimator predicts from the other labels.

    graph: a Graph, a dense or sparse adjacency matrix, or a NetworkX graph.
    labels: n numbers with NaN for the unknown, or a dict or pandas Series by node name.
        For a Series, the result is a Series by node name.
    estimator: a built-in name, a plug-in reference or a function.
    options: the estimator's own, such as `d=2`.
    """
    graph = as_graph(graph)
    whole, values = aligned(graph, labels)
    estimates = estimate(whole, values, estimator, options, seed)
    predictions = np.where(np.isnan(estimates), np.nanmean(values), estimates)[: graph.n]
    return as_series(graph, labels, predictions) if is_series(labels) else predictions


def estimate(
    graph: Graph, labels: np.ndarray, estimator: Estimator, options: Mapping[str, Any], seed: int
) -> np.ndarray:
    """The estimator's own n floats, checked; NaN = no information."""
    answer = run_estimator("regression", estimator, (graph, labels), options, seed)
    return checked_values(answer, graph.n).copy()
