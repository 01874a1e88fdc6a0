"""The node-regression task: which labels are hidden, and the check that none leaks when all are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import EstimatorTraits, Values, asks_for, task
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph, read_only
from lpmsim.core.replicate import private_copy
from lpmsim.core.sample import Sample, Scoring, Setting, Trial
from lpmsim.geometry.points import distances_between
from lpmsim.geometry.shortest_paths import hops_from
from lpmsim.registry import EXAMPLES
from lpmsim.tasks.regression.scoring import METRICS, Scorer, checked_values

HOLDOUT = 0.2
LEVEL = 0.9

Share = Annotated[float, Field(gt=0, lt=1)]
Missing = Literal["random", "degree", "hubs", "region"] | Callable[..., Any]


@dataclass(frozen=True, repr=False, eq=False)
class WithoutPositions(Setting):
    """The Setting of data with no latent positions behind them. Built-in estimators then choose their d."""


def _settle(options: Values, parameters: Values) -> Values:
    one_node = parameters.get("x") is not None and "h_g" in parameters  # a latent position model's target
    _check_hiding(options["scoring"], options["holdout"] is not None, options["missing"], one_node)
    return {
        **options,
        "holdout": options["holdout"] or (HOLDOUT if options["scoring"] == "holdout" else None),
    }


def _check_hiding(scoring: Scoring, has_holdout: bool, missing: Missing, one_node: bool) -> None:
    if (has_holdout or missing != "random") and (scoring != "holdout" or one_node):
        where = "when the model has one node to score" if one_node else f'under scoring = "{scoring}"'
        raise InputError(f"{'holdout' if has_holdout else 'missing'} has no effect {where}: leave it out")


def _admit(traits: EstimatorTraits, options: Values) -> None:
    scoring = options["scoring"]
    if scoring != "holdout" and not getattr(traits, scoring):
        raise NotApplicable(
            f'does not declare that it supports scoring = "{scoring}". '
            f'Use scoring = "holdout", or mark your function with @lpmsim.estimator({scoring}=True)'
        )


@task(
    metrics=METRICS,
    settle=_settle,
    admit=_admit,
    memory=lambda size, options: (64 + 40 * size.d) * size.n,
    examples={
        f"{graph}, with {scoring} scoring": {"model": {**keys["model"], "covariates": 2}, "scoring": scoring}
        for graph, keys in EXAMPLES.items()
        for scoring in ("holdout", "loo")
    },
)
def regression(
    sample: Sample,
    rng: np.random.Generator,
    *,
    scoring: Scoring = "holdout",
    holdout: Share | None = None,
    fallback: Literal["mean", "zero"] = "mean",
    missing: Missing = "random",
    level: Share = LEVEL,
) -> Trial:
    """Predict the labels of nodes. Estimators may ask for `setting`, `covariates` and `level`."""
    graph, labels = _checked_data(sample, scoring)
    if sample.target is not None:
        _check_hiding(scoring, holdout not in (None, HOLDOUT), missing, one_node=True)
        targets = np.array([sample.target])
    else:
        targets = np.isfinite(labels if sample.f is None else sample.f).nonzero()[0]
        if len(targets) < 2:
            raise InputError("node regression needs at least two known labels")
        if scoring == "holdout":
            targets = _hidden(sample, graph, targets, holdout or HOLDOUT, missing, rng)
    hides = scoring == "holdout" or (scoring == "loo" and sample.target is not None)
    if hides:
        labels[targets] = np.nan

    setting, d = (WithoutPositions, 1) if sample.positions is None else (Setting, sample.positions.shape[1])
    scorer = Scorer(sample, labels, read_only(targets), scoring, fallback)
    return Trial(
        data=(graph, labels),
        score=scorer.score,
        context={"setting": setting(scoring, d, targets), "covariates": sample.covariates, "level": level},
        oracle_context={"setting": setting(scoring, d, targets, sample)},
        scored=scorer.scored,
        verify=partial(_verify, graph, labels) if scoring == "loo" and not hides else None,
        columns=lambda: {"scored": np.isin(np.arange(graph.n), targets)},
        draw=scorer.draw,
    )


def _checked_data(sample: Sample, scoring: Scoring) -> tuple[Graph, np.ndarray]:
    """The graph, and a copy of the labels."""
    if sample.graph is None or sample.labels is None:
        raise InputError("node regression needs a model that returns a graph and labels")
    n = sample.graph.n
    for name, values, axes in (
        ("labels", sample.labels, 1),
        ("f", sample.f, 1),
        ("covariates", sample.covariates, 2),
    ):
        if values is not None and (values.ndim != axes or len(values) != n):
            raise InputError(f"the model's {name} have shape {values.shape}, for a graph of {n} nodes")
        if values is not None and np.count_nonzero(np.isinf(values)):
            raise InputError(f"the model's {name} hold an infinity")
    if sample.positions is not None and len(sample.positions) != n:
        raise InputError(f"the model has {len(sample.positions)} positions, for a graph of {n} nodes")
    if sample.f is None and scoring == "smooth":
        raise InputError('scoring = "smooth" needs the true f: a label would be scored against itself')
    return sample.graph, np.array(sample.labels, float)


def held_out_count(share: float, n: int) -> int:
    """How many of n labels are hidden: at least one, and never all."""
    return min(max(round(share * n), 1), n - 1)


def _hidden(
    sample: Sample,
    graph: Graph,
    candidates: np.ndarray,
    share: float,
    missing: Missing,
    rng: np.random.Generator,
) -> np.ndarray:
    """Those of the `candidates` whose labels are hidden, in increasing order."""
    count = held_out_count(share, len(candidates))
    if missing == "random":
        chosen = rng.choice(len(candidates), count, replace=False, shuffle=False)
        chosen.sort()
        return candidates[chosen]
    candidates = rng.permutation(candidates)  # so that ties fall at random
    if callable(missing):
        priority = _users_priority(missing, sample, share, rng)[candidates]
        if priority.dtype == bool and not 0 < (count := int(priority.sum())) < len(candidates):
            raise NotApplicable(f"the rule for missing labels hides {'all' if count else 'none'} of them")
    elif missing == "region" and sample.positions is not None:
        priority = -distances_between(sample.positions, sample.positions[candidates[0]], sample.circular)[
            candidates
        ]
    elif missing == "region":
        priority = -hops_from(graph, candidates[:1])[0, candidates].astype(float)
    else:
        # Ranks make the bias as strong where degrees are alike as where they have a long tail.
        degrees = graph.degrees[candidates] * (1 if missing == "hubs" else -1)
        ordered = np.sort(degrees)
        ranks = (ordered.searchsorted(degrees) + ordered.searchsorted(degrees, "right") + 1) / 2
        priority = ranks**2 / rng.exponential(size=len(ranks))  # draws in turn, with those weights
    return np.sort(candidates[priority.argsort(kind="stable")[-count:]])


def _users_priority(
    rule: Callable[..., Any], sample: Sample, share: float, rng: np.random.Generator
) -> np.ndarray:
    """n numbers, of which the highest are hidden, or n booleans."""
    asked = {"holdout": share} if "holdout" in asks_for(getattr(rule, "func", rule))[2:] else {}
    priority, shape = np.asarray(rule(private_copy(sample), rng, **asked)), np.asarray(sample.labels).shape
    if priority.shape != shape or priority.dtype.kind not in "biuf" or np.isnan(priority).any():
        raise InputError(
            f"the rule for missing labels should return {shape[0]} numbers or booleans, with no NaN"
        )
    if priority.dtype == bool and share != HOLDOUT and not asked:
        raise InputError(
            "holdout has no effect on a rule that returns booleans, unless it asks for `holdout`"
        )
    return priority


# The check of `loo=True`. A label's influence is the share of a change in it that reaches its own prediction.
# It is not quite 0 for an honest estimator that tunes a constant on all labels, so a further test tells
# the two apart.

_SEARCH_ROUNDS = 4
_SUSPECTS = 3
_NO_INFLUENCE = 0.01  # over the number of labels: a hundredth of what a label has on their mean
_ROUNDING = 1e-5  # an influence that single precision or an iterative solver could leave

Predictor = Callable[[Graph, np.ndarray], np.ndarray]


def _verify(
    graph: Graph, labels: np.ndarray, call: Callable[..., Any], traits: EstimatorTraits
) -> str | None:
    """What is untrue in an estimator's `loo=True`, if anything. It makes 16 to 22 calls at any size."""
    known = np.flatnonzero(~np.isnan(labels))
    if len(known) < 2 or (low := labels[known].min()) == (high := labels[known].max()):
        return None
    # The far end of the range is a value that a label can have, and a step that no median or vote ignores.
    moved = np.where(labels - low < high - labels, high, low)
    if len(np.unique(labels[known])) == len(known):  # a tie could pass for a duplicated node
        moved += (labels - moved) / 1000
    steps = moved - labels

    def predictions(graph: Graph, labels: np.ndarray) -> np.ndarray:
        return checked_values(call(graph, labels), graph.n).copy()

    def changes(nodes: np.ndarray) -> np.ndarray:
        changed = labels.copy()
        changed[nodes] = moved[nodes]
        return np.nan_to_num(predictions(graph, changed) - before)

    before, rng = predictions(graph, labels), np.random.default_rng(graph.edges)
    known = rng.permutation(known)
    degrees = graph.degrees[known]
    typical = known[[0, -1, int(degrees.argmax())]].tolist()
    suspects = _suspects(graph, known, lambda nodes: changes(nodes)[nodes] / steps[nodes], rng)

    influence, glaring = {}, {}
    for node in dict.fromkeys([*suspects.tolist(), int(known[degrees.argmin()]), *typical]):
        shares = changes(np.array([node])) / steps[node]
        influence[node] = float(shares[node])
        # A constant moves most predictions, and owes little to any one label.
        glaring[node] = abs(influence[node]) > max(4 * np.quantile(np.abs(shares), 0.9), 5 / len(known))
    least = max(_NO_INFLUENCE / len(known), _ROUNDING)
    for node in sorted(influence, key=influence.__getitem__, reverse=True)[:_SUSPECTS]:
        # An influence below 0 flatters nothing, and tuning can leave one, so it counts only if glaring.
        if (glaring[node] and (influence[node] > 0.9 or all(map(glaring.get, typical)))) or (
            influence[node] > least
            and _direct_influence(predictions, graph, labels, node, moved[node]) > least
        ):
            return (
                f"it declares loo=True, but the prediction at node {graph.nodes[node]} follows its own label "
                f"(by {influence[node]:.2g} of a change in it). "
                'Leave that label out, or use scoring = "holdout"'
            )
    return None


def _suspects(
    graph: Graph, nodes: np.ndarray, influences: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """The few nodes that seem to follow their own labels most.

    Many labels move at once, so a node may only be following a neighbour. Each round therefore keeps fewer
    nodes, and where it can, only the more suspect end of an edge.
    """
    sources = graph.sources
    for kept in np.geomspace(len(nodes), _SUSPECTS, _SEARCH_ROUNDS + 1)[1:].round().astype(int):
        nodes = rng.permutation(nodes)
        seeming = np.concatenate([influences(half) for half in np.array_split(nodes, 2)])
        nodes, ranks = nodes[np.argsort(-seeming, kind="stable")], np.full(graph.n, graph.n)
        ranks[nodes] = np.arange(len(nodes))
        outranked = np.isin(nodes, sources[ranks[graph.indices] < ranks[sources]])
        nodes = nodes[outranked.argsort(kind="stable")[:kept]]
    return nodes


def _direct_influence(
    predictions: Predictor, graph: Graph, labels: np.ndarray, node: int, moved: float
) -> float:
    """The part of a label's influence that no constant for the whole graph can explain.

    The graph is replaced by two separate copies of the half that is nearest to `node`. The label is moved in
    one copy, and then in the other. So both calls see the same data, and the copies share their constants.
    """
    size = graph.n // 2
    near, copy = np.split(hops_from(graph, np.array([node]))[0].argsort(kind="stable")[: 2 * size], 2)
    sources, targets = graph.adjacency[near][:, near].nonzero()
    doubled = Graph.from_edges(
        graph.n, np.r_[near[sources], copy[sources]], np.r_[near[targets], copy[targets]], graph.nodes
    )
    first, second = np.full((2, graph.n), np.nan)
    first[near] = first[copy] = second[near] = second[copy] = labels[near]
    first[near[0]] = second[copy[0]] = moved
    try:
        change = np.nan_to_num(predictions(doubled, first) - predictions(doubled, second)) / (
            moved - labels[node]
        )
    except Exception:  # it may need a connected graph, which is no sign of a leak
        return 0.0
    # What does not cancel between the copies comes from their random numbers or covariates.
    noise = np.abs(change[near] + change[copy])[1:].max(initial=0)
    return float((change[near[0]] - change[copy[0]]) / 2 - 2 * noise)
