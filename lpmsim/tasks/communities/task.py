"""Finding the classes of the nodes. An estimator sees the graph alone, and is scored on the true classes."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmsim.core.declarations import Metric, task
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.sample import Sample, Trial
from lpmsim.tasks.communities.fit import BlockFit

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase


def checked_classes(answer: Any, n: int) -> np.ndarray:
    """An answer of any n labels, or a BlockFit, as classes numbered from 0, the largest first."""
    try:
        labels = np.asarray(answer.classes if isinstance(answer, BlockFit) else answer)
    except ValueError:
        raise InputError(f"the estimator should return {n} labels, one for each node") from None
    if labels.shape != (n,):
        raise InputError(f"the estimator returned the shape {labels.shape}: it should be {n} labels")
    if isinstance(answer, BlockFit):
        return labels
    if labels.dtype.kind == "f" and not (np.isfinite(labels).all() and (labels == labels.round()).all()):
        raise InputError("the estimator returned NaN or a fraction: labels should be whole numbers or text")
    if labels.dtype == object:  # labels of mixed types cannot be sorted
        numbers: dict[Any, int] = {}
        try:
            labels = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        except TypeError as error:
            raise InputError(f"the estimator should return {n} labels, one for each node: {error}") from None
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[classes]


@task(
    metrics=[
        Metric("ari", "higher", share=False),
        Metric("nmi", "higher", share=False),
        Metric("misclassified", "lower", share=True),
        Metric("chosen_k", share=False, whole=True),
    ],
    memory=lambda size, options: 100.0 * size.n,
    examples={
        "a graph with clear classes": {"model": {"name": "dcsbm", "n": 60, "degree": 12, "ratio": 0.1}},
        "a graph with isolated nodes": {"model": {"name": "dcsbm", "n": 60, "degree": 1}},
        "a nearly complete graph": {"model": {"name": "dcsbm", "n": 60, "degree": 57}},
    },
)
def communities(sample: Sample, rng: np.random.Generator) -> Trial:
    """Find the class of each node."""
    graph, blocks = sample.graph, sample.blocks
    if graph is None or blocks is None:
        raise InputError("the communities task needs a model that gives `graph` and `blocks`")
    if blocks.shape != (graph.n,):
        raise InputError(f"the model's blocks have shape {blocks.shape}: they should be ({graph.n},)")
    known = (blocks != -1) & (blocks == blocks)  # NaN is unknown too
    if np.count_nonzero(known) < 2:
        raise InputError("the communities task needs at least two nodes whose class is known")
    true = blocks[known]

    def score(answer: Any) -> dict[str, Any]:
        classes = checked_classes(answer, graph.n)
        found, k = classes[known], len(np.unique(classes))
        return {**agreement(true, found), "misclassified": misclassified(found, true), "chosen_k": k}

    return Trial(
        data=(graph,),
        score=score,
        scored=lambda answer: (true, checked_classes(answer, graph.n)[known]),
        draw=partial(_draw, graph, np.where(known, np.unique(blocks, return_inverse=True)[1], -1)),
    )


def _draw(graph: Graph, true: np.ndarray, answer: Any, figure: FigureBase) -> None:
    from lpmsim.tasks.communities.find import draw_classes

    draw_classes(figure, graph, checked_classes(answer, graph.n), true)


def _overlaps(true: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells of the contingency table that are not empty: their rows, columns and counts."""
    true, found = (np.unique(labels, return_inverse=True)[1] for labels in (true, found))
    cells, counts = np.unique(true * (found.max() + 1) + found, return_counts=True)
    return *np.divmod(cells, found.max() + 1), counts.astype(float)


def misclassified(found: np.ndarray, true: np.ndarray) -> float:
    """The share of nodes in the wrong class, under the best one-to-one matching of the classes."""
    from scipy.sparse import csr_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns, counts = _overlaps(true, found)
    # Sparse, since an answer may have n classes. Each true class may also take a partner that gains nothing.
    gains = hstack([csr_array((counts + 1, (rows, columns))), eye_array(rows.max() + 1)], format="csr")
    matched = min_weight_full_bipartite_matching(gains, maximize=True)
    return 1 - float(np.sum(gains[matched] - 1)) / len(true)


def agreement(true: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """The adjusted Rand index, and the mutual information over the mean of the two entropies."""
    rows, columns, counts = _overlaps(true, found)
    tables, n = (counts, np.bincount(rows, counts), np.bincount(columns, counts)), len(true)
    if len(counts) == len(tables[1]) == len(tables[2]):  # the same partition, for which both may be 0 / 0
        return {"ari": 1.0, "nmi": 1.0}
    in_both, in_true, in_found = (float(sizes @ (sizes - 1)) for sizes in tables)
    by_chance = in_true * in_found / (n * (n - 1))
    joint, of_true, of_found = (float(sizes @ np.log(n / sizes)) for sizes in tables)
    return {
        "ari": (in_both - by_chance) / ((in_true + in_found) / 2 - by_chance),
        "nmi": max(2 - 2 * joint / (of_true + of_found), 0.0),
    }
