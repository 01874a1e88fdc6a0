"""The stochastic block model, and the families on which its minimax rate is reached."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import DENSE_NODES, BlockMatrix, BlockSize
from lpmsim.core.options import Count, NonNegative, Probability
from lpmsim.core.sample import Sample
from lpmsim.kernels.edges import block_edges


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


MAX_CLASSES = 10_000
MAX_EDGES = 2e8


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
    if not 1 <= k <= min(n, MAX_CLASSES):
        raise InputError(f"model.k = {k}: should be from 1 to {min(n, MAX_CLASSES):,} when n = {n:,}")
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


def _expected_edges(levels: np.ndarray, sizes: np.ndarray) -> float:
    return float(sizes @ levels @ sizes - sizes @ np.diag(levels)) / 2


def _size(values: Values) -> BlockSize:
    n, k = values["n"], values["k"]
    edges = _expected_edges(_levels(values, np.random.default_rng(0)), class_sizes(n, k, values["shares"]))
    if edges > MAX_EDGES:
        raise InputError(f"this block model has about {edges:.1e} edges, and the limit is {MAX_EDGES:.0e}")
    return BlockSize(n, edges, memory=48 * edges + 32 * n + 32 * k * k)


@model(tasks=("graphon",), settle=_settle, size=_size)
def sbm(
    rng: np.random.Generator,
    *,
    n: Annotated[int, Field(ge=2, le=10**8)] = 500,
    k: Count | None = None,
    family: Literal["planted", "lower-bound", "random-signs"] = "planted",
    within: Probability | None = None,
    between: Probability | None = None,
    Q: list[list[Probability]] | None = None,
    c: NonNegative | None = None,
    shares: list[Annotated[float, Field(gt=0, le=1e12)]] | None = None,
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
    class_rng, level_rng, edge_rng = rng.spawn(3)
    sizes = class_sizes(n, values["k"], shares)
    theta = BlockMatrix(_levels(values, level_rng), shuffled_classes(sizes, class_rng))
    expected = _expected_edges(theta.levels, sizes)
    # Ten standard deviations of room: the count passes it with probability below 1e-20.
    ends = np.empty((2, int(expected + 10 * math.sqrt(expected)) + 50), np.int32)
    members, starts = np.argsort(theta.rows, kind="stable"), np.r_[0, np.cumsum(sizes)]
    count = block_edges(theta.levels, members, starts, edge_rng, ends)
    return Sample(Graph.from_edges(n, ends[0, :count], ends[1, :count]), theta=theta, blocks=theta.rows)
