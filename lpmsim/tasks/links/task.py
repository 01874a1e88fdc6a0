"""Hide some edges, draw as many non-edges, and score how well an estimator ranks the one above the other."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Metric, Size, Values, task
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import FactoredMatrix, PairMatrix
from lpmsim.core.sample import Sample, Setting, Trial
from lpmsim.kernels.neighbourhoods import edge_places

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

HOLDOUT = 0.1


def _memory(size: Size, options: Values) -> float:
    return 96.0 * size.edges + 64 * size.n


@task(
    metrics=[Metric("auc", "higher", share=True), Metric("average_precision", "higher", share=True)],
    memory=_memory,
)
def links(
    sample: Sample, rng: np.random.Generator, *, holdout: Annotated[float, Field(gt=0, lt=1)] = HOLDOUT
) -> Trial:
    """Rank the share `holdout` of the edges, which is hidden, above as many non-edges."""
    if sample.graph is None:
        raise InputError("the links task needs a model that gives a `graph`")
    # A file numbers its nodes as its edges mention them, so the numbers would give hidden edges away.
    order = rng.permutation(sample.graph.n)
    truth = _renumbered(sample, order)
    assert truth.graph is not None
    edges = edges_of(truth.graph)
    # At least one edge is hidden and one kept. A larger share hides the same edges, and more.
    count = min(max(1, round(holdout * len(edges))), max(0, len(edges) - 1))
    seen, pairs, outcomes = split(truth.graph, edges[rng.permutation(len(edges))[:count]], rng)

    def scored(answer: Any) -> tuple[np.ndarray, np.ndarray]:
        return outcomes, checked_scores(answer, len(pairs))

    setting = Setting(d=1 if truth.positions is None else truth.positions.shape[1])
    return Trial(
        data=(seen, pairs),
        score=lambda answer: ranking_metrics(*scored(answer)),
        context={"setting": setting, "covariates": truth.covariates},
        oracle_context={"truth": truth, "setting": replace(setting, truth=truth)},
        scored=scored,
        columns=lambda: {"shown_as": np.argsort(order)},
        draw=lambda answer, figure: _draw(*scored(answer), figure),
    )


def _renumbered(sample: Sample, order: np.ndarray) -> Sample:
    """The sample with node `order[i]` called i, and a graph that has no names and no shared work."""
    assert sample.graph is not None
    by_node = {name: getattr(sample, name) for name in ("labels", "f", "positions", "blocks", "covariates")}
    theta = sample.theta
    if isinstance(theta, FactoredMatrix):
        theta = PairMatrix(len(order), partial(_entries_in_order, theta, order))
    elif theta is not None:
        theta = partial(_matrix_in_order, theta, order)
    return replace(
        sample,
        graph=sample.graph.renumbered(order),
        theta=theta,
        target=None,
        extras={**sample.extras, "order": order},
        **{name: values[order] for name, values in by_node.items() if values is not None},
    )


def _entries_in_order(theta: FactoredMatrix, order: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    return theta.at(order[i], order[j])


def _matrix_in_order(theta: Any, order: np.ndarray) -> np.ndarray:
    return np.asarray(theta())[np.ix_(order, order)]


def split(graph: Graph, hidden: np.ndarray, rng: np.random.Generator) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph without the `hidden` edges; those and as many non-edges, shuffled; and 1 for each edge."""
    pairs = np.vstack([hidden, non_edges(graph, len(hidden), rng)])
    shuffled = rng.permutation(len(pairs))
    return without(graph, hidden), pairs[shuffled], (shuffled < len(hidden)).astype(np.int64)


def edges_of(graph: Graph) -> np.ndarray:
    """m x 2: each edge once, with its lower node first, in sorted order."""
    sources = np.repeat(np.arange(graph.n, dtype=np.int32), graph.degrees)
    once = sources < graph.indices
    return np.column_stack([sources[once], graph.indices[once]]).astype(np.int64)


def non_edges(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` different non-edges, uniformly, or all if there are fewer. Each has its lower node first."""
    nodes = np.arange(graph.n)
    row_starts = nodes * (2 * graph.n - nodes - 1) // 2  # in the list of all pairs
    lower, upper = edges_of(graph).T
    before = row_starts[lower] + upper - lower - 1 - np.arange(graph.edges)  # the non-edges before each edge
    total = graph.n * (graph.n - 1) // 2 - graph.edges
    ranks = np.sort(rng.choice(total, min(count, total), replace=False, shuffle=False))
    numbers = ranks + np.searchsorted(before, ranks, side="right")
    lower = np.searchsorted(row_starts, numbers, side="right") - 1
    return np.column_stack([lower, numbers - row_starts[lower] + lower + 1])


def _places(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    return edge_places(graph.indptr, graph.indices, *np.array(pairs.T, np.int64, order="C"))


def are_edges(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    return _places(graph, pairs) >= 0


def without(graph: Graph, edges: np.ndarray) -> Graph:
    """The graph less these m x 2 edges of it."""
    dropped = np.zeros(len(graph.indices), bool)
    dropped[_places(graph, np.vstack([edges, edges[:, ::-1]]))] = True
    return Graph.trusted(
        graph.indptr - np.flatnonzero(dropped).searchsorted(graph.indptr), graph.indices[~dropped]
    )


def checked_scores(answer: Any, count: int) -> np.ndarray:
    """An estimator's answer as one float for each pair. Infinities can be ranked, but NaN cannot."""
    try:
        scores = np.asarray(answer, float)
    except TypeError, ValueError:
        raise InputError(
            f"the estimator returned {type(answer).__name__}, not a score for each pair"
        ) from None
    if scores.size != count or np.squeeze(scores).ndim > 1:
        raise InputError(f"the estimator returned the shape {scores.shape}, for {count:,} pairs")
    if np.isnan(scores).any():
        raise InputError(f"the estimator returned NaN for {np.isnan(scores).sum():,} of {count:,} pairs")
    return scores.reshape(count)


def ranking_metrics(outcomes: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Undefined without both an edge and a non-edge. Equal scores count as a tie, whatever their order."""
    if not 0 < outcomes.sum() < len(outcomes):
        return {}
    found, mistaken = _counts_from_the_top(outcomes, scores)
    return {
        "auc": float(np.trapezoid(found, mistaken) / found[-1] / mistaken[-1]),
        "average_precision": float(np.diff(found) @ (found[1:] / (found + mistaken)[1:]) / found[-1]),
    }


def _counts_from_the_top(outcomes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges and the non-edges at or above each distinct score, after a 0."""
    level = np.unique(-scores, return_inverse=True)[1] + 1
    return np.bincount(level, outcomes).cumsum(), np.bincount(level, 1 - outcomes).cumsum()


def _draw(outcomes: np.ndarray, scores: np.ndarray, figure: FigureBase) -> None:
    metrics = ranking_metrics(outcomes, scores)
    if not metrics:
        raise InputError("this graph has no hidden edge, or no non-edge, so there is no curve to draw")
    found, mistaken = _counts_from_the_top(outcomes, scores)
    recall, precision = found / found[-1], found[1:] / (found + mistaken)[1:]
    left, right = figure.subplots(1, 2, sharey=True)
    left.plot(mistaken / mistaken[-1], recall)
    left.plot([0, 1], [0, 1], ":", color="0.5")
    left.set(title=f"AUC {metrics['auc']:.3f}", xlabel="share of non-edges listed", ylabel="recall")
    right.step(recall, np.r_[precision[0], precision], where="pre")
    right.axhline(outcomes.mean(), linestyle=":", color="0.5")
    right.set(
        title=f"Average precision {metrics['average_precision']:.3f}", xlabel="recall", ylabel="precision"
    )
