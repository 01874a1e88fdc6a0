"""Predictions for the nodes of users' own graphs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lpmsim.core.convert import as_graph
from lpmsim.core.graph import Graph
from lpmsim.files.nodes import like_labels, match_labels
from lpmsim.plugins.component import Estimator, run_estimator
from lpmsim.tasks.regression.task import checked_values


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
    labelled = match_labels(graph, labels)
    estimates = estimate(labelled.graph, labelled.labels, estimator, options, seed)
    predictions = np.where(np.isnan(estimates), np.nanmean(labelled.labels), estimates)[: graph.n]
    return like_labels(graph, labels, predictions)


def estimate(
    graph: Graph, labels: np.ndarray, estimator: Estimator, options: Mapping[str, Any], seed: int
) -> np.ndarray:
    """The estimator's own n floats, checked; NaN = no information."""
    answer = run_estimator("regression", estimator, (graph, labels), options, seed)
    return checked_values(answer, graph.n).copy()
