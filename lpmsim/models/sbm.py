"""Block models, plain and degree-corrected, sampled exactly in time proportional to nodes plus edges."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Count, NonNegative, Positive, Probability, Size, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import DENSE_NODES, BlockMatrix, BlockSize, DegreeCorrectedMatrix, FactoredMatrix
from lpmsim.core.replicate import shared
from lpmsim.core.sample import Sample
from lpmsim.kernels.edges import block_edges
from lpmsim.models.labels import (
    LABEL_PARAMETERS,
    Labelling,
    Signal,
    ignored_by_labels,
    signal_of_classes,
    takes_label_parameters,
)

MAX_CLASSES = 10_000
MAX_WEIGHTED_CLASSES = 1000
MAX_EDGES = 2e8
_BATCH = 2**15  # candidate edges that are thinned at once
_WEIGHT_FACTOR = 1.6  # between the weights in one group: about two candidates in three become edges

Nodes = Annotated[int, Field(ge=2, le=10**8)]
Shares = list[Annotated[float, Field(gt=0, le=1e12)]]


def class_sizes(n: int, k: int, shares: list[float] | None = None) -> np.ndarray:
    """Sizes that sum to n, each within one of its share. The shares need not sum to 1."""
    weights = np.ones(k) if shares is None else np.array(shares)
    return np.diff(np.floor(n * np.cumsum(weights) / weights.sum() + 0.5), prepend=0).astype(np.int64)


def shuffled_classes(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Labels with these class sizes, in an order that reveals nothing."""
    return rng.permutation(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))


def shape_of(levels: list[list[float]], key: str) -> tuple[int, int]:
    if not levels or not levels[0] or any(len(row) != len(levels[0]) for row in levels):
        raise InputError(f"{key} should be a matrix: rows of equal length, such as [[0.5, 0.2], [0.2, 0.5]]")
    return len(levels), len(levels[0])


def agreed_count(given: int | None, key: str, implied: dict[str, int], default: int) -> int:
    """A number of classes, from its own parameter or from the lengths of others, which must all agree."""
    counts = ({} if given is None else {key: given}) | implied
    if len(set(counts.values())) > 1:
        claims = ", ".join(f"{name} gives {count}" for name, count in counts.items())
        raise InputError(f"the number of classes is in conflict: {claims}")
    return next(iter(counts.values()), default)


def matrix_size(n: int, m: int) -> BlockSize:
    if n * m > DENSE_NODES**2:
        raise InputError(f"a matrix may have at most {DENSE_NODES**2:,} entries, not {n:,} x {m:,}")
    return BlockSize(n, memory=32.0 * n * m, columns=m)


def check_edges(edges: float) -> float:
    if edges > MAX_EDGES:
        raise InputError(f"this model has about {edges:.1e} edges, and the limit is {MAX_EDGES:.0e}")
    return edges


def _check_classes(k: int, n: int, most: int) -> None:
    if not 1 <= k <= min(n, most):
        raise InputError(f"model.k = {k}: should be from 1 to {min(n, most):,} when n = {n:,}")


def _expected_edges(levels: np.ndarray, sizes: np.ndarray) -> float:
    return float(sizes @ levels @ sizes - sizes @ np.diag(levels)) / 2


def _block_pairs(rng: np.random.Generator, levels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each pair of nodes with the probability that its classes have in `levels`, as 2 x m nodes."""
    sizes = np.bincount(classes, minlength=len(levels))
    expected = _expected_edges(levels, sizes)
    # Ten standard deviations of room: the count passes it with probability below 1e-20.
    ends = np.empty((2, int(expected + 10 * math.sqrt(expected)) + 50), np.int32)
    members, starts = np.argsort(classes, kind="stable"), np.r_[0, np.cumsum(sizes)]
    return ends[:, : block_edges(levels, members, starts, rng, ends)]


def thinned_graph(
    rng: np.random.Generator, theta: FactoredMatrix, groups: np.ndarray, ceilings: np.ndarray
) -> Graph:
    """An exact sample from theta, which is at most `ceilings[a, b]` between groups a and b.

    Candidates come from the block model of the ceilings, and each is kept with probability theta / ceiling.
    """
    ceilings = np.minimum(ceilings, 1.0)
    ends = _block_pairs(rng, ceilings, groups)
    kept = np.empty(ends.shape[1], bool)
    for start in range(0, len(kept), _BATCH):
        sources, targets = ends[:, start : start + _BATCH].astype(np.intp)
        ceiling = ceilings[groups[sources], groups[targets]]
        kept[start : start + _BATCH] = rng.random(len(sources)) * ceiling < theta.at(sources, targets)
    return Graph.from_edges(len(groups), *ends.compress(kept, axis=1))


def groups_by_size(sizes: np.ndarray, classes: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Groups of nodes with one class, and with sizes within `factor`. Also each group's largest node."""
    steps = np.log(sizes.max() / np.maximum(sizes, 1e-6 * sizes.max())) // math.log(factor)
    keys = (classes * (steps.max() + 1) + steps).astype(np.intp)
    groups = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    order, largest = np.argsort(sizes), np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(largest, groups[order], np.arange(len(sizes)))
    return groups.astype(np.int16), order[largest]


def _settle(given: Values) -> dict[str, Any]:
    family, n = given["family"], given["n"]
    if family != "planted":
        owner, defaults = f'family = "{family}"', {"c": 1.0 if family == "lower-bound" else 0.5}
    elif given["Q"] is not None:
        owner, defaults = "model.Q", {"Q": given["Q"]}
    else:
        owner, defaults = 'family = "planted"', {"within": 0.5, "between": 0.2}
    for key in sorted({"Q", "within", "between", "c"} - defaults.keys()):
        if given[key] is not None:
            raise InputError(f"model.{key} does not go with {owner}")
    values = dict(given) | {key: default for key, default in defaults.items() if given[key] is None}
    lengths = {f"model.{key}": len(given[key]) for key in ("Q", "shares") if given[key] is not None}
    k = values["k"] = agreed_count(given["k"], "model.k", lengths, 2 if family == "lower-bound" else 5)
    if given["Q"] is not None:
        shape_of(given["Q"], "model.Q")
        if not np.array_equal(given["Q"], np.transpose(given["Q"])):
            raise InputError("model.Q should be square and symmetric")
    _check_classes(k, n, MAX_CLASSES)
    if family != "planted" and _gap(values) > 0.5:
        raise InputError(f"model.c = {values['c']} gives probabilities above 1 at n = {n} and k = {k}")
    return values


def _gap(values: Values) -> float:
    spread = math.log(values["k"]) if values["family"] == "random-signs" else 1.0
    return values["c"] * math.sqrt(spread / values["n"])


def _levels(values: Values, rng: np.random.Generator) -> np.ndarray:
    k = values["k"]
    if values["Q"] is not None:
        return np.array(values["Q"], float)
    if values["family"] == "planted":
        return np.where(np.eye(k, dtype=bool), float(values["within"]), values["between"])
    if values["family"] == "lower-bound":
        return 0.5 + _gap(values) * (1 - np.eye(k))
    signs = rng.choice([-1.0, 1.0], (k, k))
    return 0.5 + _gap(values) * (np.triu(signs) + np.triu(signs, 1).T)


def _size(values: Values) -> BlockSize:
    n, k = values["n"], values["k"]
    edges = _expected_edges(_levels(values, np.random.default_rng(0)), class_sizes(n, k, values["shares"]))
    memory = 48 * check_edges(edges) + 72 * n + 32 * k * k + Labelling.among(values).memory(n, edges)
    return BlockSize(n, edges, memory=memory)


def _block_graph(rng: np.random.Generator, levels: np.ndarray, classes: np.ndarray) -> Graph:
    return Graph.from_edges(len(classes), *_block_pairs(rng, levels, classes))


@model(
    tasks=("graphon", "communities", "links", "regression"),
    settle=_settle,
    size=_size,
    ignored=ignored_by_labels,
    same_graph=("signal", *LABEL_PARAMETERS),
)
@takes_label_parameters
def sbm(
    rng: np.random.Generator,
    *,
    n: Nodes = 500,
    k: Count | None = None,
    family: Literal["planted", "lower-bound", "random-signs"] = "planted",
    within: Probability | None = None,
    between: Probability | None = None,
    Q: list[list[Probability]] | None = None,
    c: NonNegative | None = None,
    shares: Shares | None = None,
    signal: Signal = None,
    **labelling: Any,
) -> Sample:
    """Stochastic block model: nodes in classes a and b are joined with probability Q[a][b].

    planted: Q as given, or `within` (0.5) on its diagonal and `between` (0.2) off it, with k = 5.
    lower-bound: 1/2 within and 1/2 + c / sqrt(n) between, with c = 1 and k = 2.
    random-signs: 1/2 +- c sqrt(log k / n), with c = 1/2 and new signs in every replicate.
    """
    values = _settle(
        {"n": n, "k": k, "family": family, "within": within, "between": between}
        | {"Q": Q, "c": c, "shares": shares}
    )
    class_rng, level_rng, edge_rng, label_rng = rng.spawn(4)
    classes = shuffled_classes(class_sizes(n, values["k"], shares), class_rng)
    theta = BlockMatrix(_levels(values, level_rng), classes)
    graph = shared(_block_graph, edge_rng, theta.levels, classes)
    labels = Labelling(**labelling).draw(label_rng, signal_of_classes(signal, classes, values["k"]), graph)
    return Sample(graph, theta=theta, blocks=classes, **labels)


def _settle_dcsbm(given: Values) -> dict[str, Any]:
    n, shares = given["n"], given["shares"]
    k = agreed_count(given["k"], "model.k", {} if shares is None else {"model.shares": len(shares)}, 2)
    _check_classes(k, n, MAX_WEIGHTED_CLASSES)
    sizes = class_sizes(n, k, shares).astype(float)
    most = n - 1 if given["ratio"] else sizes @ (sizes - 1) / n
    if given["degree"] > most:
        raise InputError(f"model.degree = {given['degree']:g}: these {n:,} nodes allow at most {most:g}")
    return dict(given) | {"k": k}


def _ignored_by_dcsbm(values: Values, task: str) -> dict[str, str]:
    ignored = {} if values["tail"] else {"max_weight": "when tail = 0"}
    ignored |= {"ratio": "when k = 1"} if values["k"] == 1 else {}
    return ignored | ignored_by_labels(values, task)


def _size_of_dcsbm(values: Values) -> Size:
    n, edges = values["n"], check_edges(values["n"] * values["degree"] / 2)
    groups = min(n, values["k"] * (1 + math.log(values["max_weight"], _WEIGHT_FACTOR)))
    memory = 64 * edges + 120 * n + 24 * groups**2 + Labelling.among(values).memory(n, edges)
    return Size(n, edges, memory=memory)


def _within_rate(weights: np.ndarray, classes: np.ndarray, ratio: float, degree: float) -> float:
    """The rate at which the expected mean degree is `degree`, though probabilities are capped at 1."""
    total, totals, squares = weights.sum(), np.bincount(classes, weights), weights @ weights
    rate = degree * len(weights) / (ratio * (total**2 - totals @ totals) + totals @ totals - squares)
    if rate * max(ratio, 1) * weights.max() ** 2 <= 1:
        return float(rate)
    order = np.argsort(weights)
    members = [weights[order[classes[order] == each]] for each in range(len(totals))]
    for _ in range(100):  # Newton's method rises to the root, as the sum is concave and piecewise linear
        capped, rest = _capped_sum(weights[order], ratio * rate) + sum(
            _capped_sum(each, rate) - _capped_sum(each, ratio * rate) for each in members
        )
        shortfall = degree * len(weights) - capped - rest
        if shortfall <= 1e-9 * capped or rest <= 0:
            break
        rate *= 1 + shortfall / rest
    return float(rate)


def _capped_sum(rising: np.ndarray, rate: float) -> np.ndarray:
    """Of rate w_i w_j over all i != j: how many reach 1, and the sum of the others."""
    if rate == 0:
        return np.zeros(2)
    below = rising.searchsorted(1 / (rate * rising))
    own_below = below > np.arange(len(rising))
    sums = np.r_[0, rising.cumsum()][below] - rising * own_below
    return np.array([np.sum(len(rising) - 1 - below + own_below), rate * rising @ sums])


def _weighted_graph(
    rng: np.random.Generator, weights: np.ndarray, classes: np.ndarray, k: int, ratio: float, degree: float
) -> tuple[Graph, np.ndarray]:
    levels = _within_rate(weights, classes, ratio, degree) * np.where(np.eye(k, dtype=bool), 1.0, ratio)
    theta = DegreeCorrectedMatrix(levels, classes, weights)
    groups, heaviest = groups_by_size(weights, classes, _WEIGHT_FACTOR)
    return thinned_graph(rng, theta, groups, theta.between(heaviest, heaviest)), levels


@model(
    tasks=("communities", "links", "graphon", "regression"),
    settle=_settle_dcsbm,
    size=_size_of_dcsbm,
    ignored=_ignored_by_dcsbm,
    same_graph=("signal", *LABEL_PARAMETERS),
)
@takes_label_parameters
def dcsbm(
    rng: np.random.Generator,
    *,
    n: Nodes = 500,
    k: Count | None = None,
    degree: Positive = 10.0,
    ratio: Annotated[float, Field(ge=0, le=1e6)] = 0.2,
    tail: Annotated[float, Field(ge=0, le=1)] = 0.4,
    max_weight: Annotated[float, Field(ge=1, le=1000)] = 12.0,
    shares: Shares | None = None,
    signal: Signal = None,
    **labelling: Any,
) -> Sample:
    """Degree-corrected block model: nodes i and j are joined with probability min(1, w_i w_j rate).

    The rate between two of the k (2) classes is `ratio` times that within one, and the expected mean
    degree is `degree`. Weights are Pareto with exponent 1 / `tail`, cut at `max_weight`: 0 makes them equal.
    """
    k = _settle_dcsbm({"n": n, "k": k, "degree": degree, "ratio": ratio, "shares": shares})["k"]
    class_rng, weight_rng, edge_rng, label_rng = rng.spawn(4)
    classes = shuffled_classes(class_sizes(n, k, shares), class_rng)
    weights = np.minimum((1 - weight_rng.random(n)) ** -tail, max_weight)
    graph, levels = shared(_weighted_graph, edge_rng, weights, classes, k, ratio, degree)
    labels = Labelling(**labelling).draw(label_rng, signal_of_classes(signal, classes, k), graph)
    return Sample(graph, theta=DegreeCorrectedMatrix(levels, classes, weights), blocks=classes, **labels)
