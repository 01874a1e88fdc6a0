"""Missing links in a user's own graph: scores for given pairs, and a list of the likeliest."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lpmsim.core.convert import as_graph
from lpmsim.core.declarations import SEED, Count, Option
from lpmsim.core.errors import InputError, counted, printable
from lpmsim.core.graph import Graph
from lpmsim.kernels.jit import in_threads
from lpmsim.kernels.neighbourhoods import likeliest_partners
from lpmsim.plugins.component import Estimator, run_estimator
from lpmsim.tasks.links.estimators import EXACT_KATZ_NODES, step_chances, walk_floor
from lpmsim.tasks.links.task import (
    HOLDOUT,
    are_edges,
    checked_scores,
    edges_of,
    non_edges,
    ranking_metrics,
    split,
)

MOST_LISTED = 10**6
_CANDIDATES = 150_000  # at least; and one for each node, and 10 for each pair to be listed
_HUBS = 250
_NODES_AT_ONCE = 2**13
_ENOUGH_EDGES, _MOST_EDGES = 1000, 20_000  # to cross-validate on
_FEWEST_EDGES = 20

_progress = logging.getLogger("lpmsim.progress")


def score_links(
    graph: Any, pairs: Any, estimator: Estimator = "auto", seed: int = 0, **options: Any
) -> np.ndarray:
    """A score for each pair of nodes: the higher, the likelier that it is an edge which the graph lacks.

    graph: a Graph, or anything that `as_graph` takes.
    pairs: m x 2 nodes, by their names in `graph.nodes`. A matrix's nodes are called 0 to n - 1. Those
        numbers also serve for any graph whose own names are not numbers.
    estimator: "auto", "common-neighbours", "resource-allocation", "katz", or a plug-in.
    seed: sets the estimator's random choices.
    options: the estimator's own.

    Returns m floats. Those of "auto" are probabilities, supposing that a tenth of the edges are missing.

    >>> import networkx
    >>> score_links(networkx.karate_club_graph(), [(2, 33), (16, 26)], "common-neighbours")
    array([6., 0.])
    """
    graph = as_graph(graph)
    return _scores(graph, _numbered(graph, pairs), estimator, seed, options)


def _numbered(graph: Graph, pairs: Any) -> np.ndarray:
    from lpmsim.files.labels import node_numbers_of

    rows = pairs.to_numpy() if hasattr(pairs, "to_numpy") else pairs
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "iu" and _are_numbers(rows, graph):
        ends = rows.astype(np.int64)
    else:
        try:
            rows = list(rows.tolist() if isinstance(rows, np.ndarray) else rows)
            if any(isinstance(row, str) for row in rows):
                raise ValueError
            names = [name for first, second in rows for name in (first, second)]
            hash(tuple(names))
        except TypeError, ValueError:
            raise InputError("pairs should be m x 2 nodes, as in [(0, 5), (2, 7)]") from None
        whole = all(isinstance(name, int | np.integer) for name in names)
        if whole and _are_numbers(np.reshape(names, (-1, 2)), graph):
            ends = np.array(names, np.int64).reshape(-1, 2)
        else:
            ends = node_numbers_of(graph, names).reshape(-1, 2)
    if (loops := ends[ends[:, 0] == ends[:, 1], 0]).size:
        raise InputError(f"a pair needs two nodes, and one has {graph.nodes[loops[0]]!r} twice")
    return ends


def _are_numbers(pairs: np.ndarray, graph: Graph) -> bool:
    """Whether these integers are places in `graph.nodes`, and could not be names of other nodes."""
    if pairs.shape[1:] != (2,) or not 0 <= pairs.min(initial=0) <= pairs.max(initial=0) < graph.n:
        return False
    return isinstance(graph.nodes, range) or not any(str(name)[:1].isdigit() for name in graph.nodes)


def _scores(graph: Graph, pairs: np.ndarray, estimator: Estimator, seed: int, options: Any) -> np.ndarray:
    answer = run_estimator("links", estimator, (graph, pairs), options, seed, {"covariates": None})
    return checked_scores(answer, len(pairs))


def missing_links(
    graph: Any, top: int = 20, estimator: Estimator = "auto", seed: int = 0, **options: Any
) -> pa.Table:
    """The likeliest edges that the graph lacks, best first, as a table of `source`, `target` and `score`.

    graph: a Graph, or anything that `as_graph` takes.
    top: the number of pairs to list.
    estimator, seed, options: as for `score_links`.

    A large graph has too many pairs to score. Its candidates are the pairs that short random walks join
    most often, and those among its highest degrees.

    >>> import networkx
    >>> missing_links(networkx.karate_club_graph(), 1, "common-neighbours").to_pylist()
    [{'source': 2, 'target': 33, 'score': 6.0}]
    """
    graph, top = as_graph(graph), Option("top", Count, 20).check(top, "top")
    if top > MOST_LISTED:
        raise InputError(f"top = {top:,}: the limit is {MOST_LISTED:,}. `score_links` scores any pairs")
    rng = np.random.default_rng(SEED.check(seed, "seed"))
    pairs = rng.permutation(
        candidates(graph, max(_CANDIDATES, graph.n, 10 * top), rng)
    )  # ties fall at random
    scores = _scores(graph, pairs, estimator, seed, options)
    best = np.argsort(-scores, kind="stable")[:top]
    names = [graph.nodes[node] for node in pairs[best].ravel().tolist()]
    if {type(name) for name in names} != {int}:
        names = [str(name) for name in names]
    column = pa.array(names, None if names else pa.string())
    return pa.table({"source": column[0::2], "target": column[1::2], "score": scores[best]})


def candidates(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """About `count` non-edges that hold the likeliest ones, lower node first; or all of them."""
    if graph.n * (graph.n - 1) // 2 - graph.edges <= 2 * count:
        return non_edges(graph, 2 * count, rng)
    _progress.info("finding candidates")
    # Most missing edges are at nodes that have many. A pair may be found from both its nodes.
    quotas = np.ceil(2 * count * graph.degrees / max(1, 2 * graph.edges)).clip(0, graph.n).astype(np.int64)
    starts = np.r_[0, quotas.cumsum()]
    partners, chances = np.zeros(starts[-1], np.int64), np.zeros(starts[-1])
    walks = graph.indptr, graph.indices, step_chances(graph), walk_floor(graph), starts

    def search(first: int) -> None:
        likeliest_partners(*walks, first, min(graph.n, first + _NODES_AT_ONCE), partners, chances)

    in_threads(search, range(0, graph.n, _NODES_AT_ONCE))
    sources = np.repeat(np.arange(graph.n), quotas)
    found = np.flatnonzero(chances)
    found = found[np.argsort(-chances[found] * graph.degrees[sources[found]], kind="stable")[: 2 * count]]
    hubs = np.argsort(-graph.degrees - rng.random(graph.n))[:_HUBS]
    among_hubs = hubs[np.column_stack(np.triu_indices(len(hubs), 1))]
    # Where short walks find little, as in a matching, other pairs fill the list.
    others = non_edges(graph, count // 10, rng)
    pairs = np.vstack([np.column_stack([sources[found], partners[found]]), among_hubs, others])
    pairs = np.column_stack(np.divmod(np.unique(pairs.min(axis=1) * graph.n + pairs.max(axis=1)), graph.n))
    return pairs[~are_edges(graph, pairs)]


@dataclass(frozen=True)
class Validation:
    """How well each estimator found edges that were hidden from it."""

    edges: int
    folds: int
    metrics: dict[str, dict[str, float]]

    def __str__(self) -> str:
        from lpmsim.core.text import Column, aligned

        if not self.metrics:
            return "The graph has too few edges, or too few non-edges, to cross-validate."
        columns = [Column("estimator", [printable(name) for name in self.metrics], numeric=False)]
        for key, title in ("auc", "AUC"), ("average_precision", "average precision"):
            columns.append(
                Column(title, [f"{each[key]:.3f}" for each in self.metrics.values()], numeric=True)
            )
        return (
            f"{self.edges:,} hidden edges against random non-edges, in {counted(self.folds, 'fold')} "
            f"of a tenth (chance is 0.5):\n{aligned(columns)}"
        )


def cross_validated(graph: Graph, estimator: str, seed: int, options: dict[str, Any]) -> Validation:
    """The estimator beside the baselines, on as many tenths of the edges as it takes to have enough."""
    if min(graph.edges, 10 * (graph.n * (graph.n - 1) // 2 - graph.edges)) < _FEWEST_EDGES:
        return Validation(0, 0, {})
    rivals = ["resource-allocation", "common-neighbours", *(["katz"] if graph.n <= EXACT_KATZ_NODES else [])]
    methods: dict[str, dict[str, Any]] = {estimator: options}
    methods |= {name: {} for name in rivals if name != estimator.lower()}
    rng = np.random.default_rng([SEED.check(seed, "seed"), 1])
    graph = graph.renumbered(rng.permutation(graph.n))  # a file's numbering follows its edges
    folds = np.array_split(edges_of(graph)[rng.permutation(graph.edges)], round(1 / HOLDOUT))
    folds = folds[: math.ceil(_ENOUGH_EDGES / len(folds[0]))]
    results: dict[str, list[dict[str, float]]] = {name: [] for name in methods}
    edges = 0
    for number, hidden in enumerate(folds, 1):
        seen, pairs, outcomes = split(graph, hidden, rng)
        pairs, outcomes = pairs[: 2 * _MOST_EDGES], outcomes[: 2 * _MOST_EDGES]
        edges += int(outcomes.sum())
        for name, given in methods.items():
            _progress.info("cross-validating %s: fold %d of %d", printable(name), number, len(folds))
            if metrics := ranking_metrics(outcomes, _scores(seen, pairs, name, seed, given)):
                results[name].append(metrics)
    means = {
        name: {key: float(np.mean([fold[key] for fold in found])) for key in found[0]}
        for name, found in results.items()
        if found
    }
    return Validation(edges, len(folds), means)


def listing(table: pa.Table) -> str:
    """The table of `missing_links` for a terminal."""
    from lpmsim.core.text import Column, aligned

    columns = [
        Column(key, [printable(str(name)) for name in table[key].to_pylist()], numeric=False)
        for key in ("source", "target")
    ]
    return aligned(
        [*columns, Column("score", [f"{score:.4g}" for score in table["score"].to_pylist()], True)]
    )
