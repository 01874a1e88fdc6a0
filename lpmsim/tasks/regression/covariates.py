"""Linear regression on covariates: without the graph, with it as published, and with errors tied by it.

S is the adjacency matrix, scaled on both sides by the inverse square roots of the degrees.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.nadaraya_watson import Labels
from lpmsim.smoothing.stacking import Folds, errors_at_labels
from lpmsim.tasks.regression.scoring import Prediction

MOST_COVARIATES = 5000  # least squares takes their number cubed
_SMOOTHINGS = (0.0, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
_PENALTIES = np.geomspace(0.01, 1e4, 13)  # times the mean degree
_TOLERANCE = 1e-7
_LABELS_PER_FREEDOM = 3  # at least, for each degree of freedom of a ridge regression

Smoothing = Annotated[float, Field(ge=0, le=0.9999)]


def standardised(covariates: np.ndarray | None, n: int) -> np.ndarray:
    """n x p, with mean 0 and variance 1. An empty cell gets the mean, and a further column that marks it.

    Constant columns are dropped.
    """
    if covariates is None:
        return np.empty((n, 0))
    if np.isinf(covariates).any():
        raise InputError("a covariate is infinite: use NaN for the unknown")
    empty = np.isnan(covariates)
    marks = empty[:, empty.any(0)]
    distinct = list({column.tobytes(): number for number, column in enumerate(marks.T)}.values())
    columns = np.column_stack([covariates, marks[:, distinct]])
    low, high = np.fmin.reduce(columns), np.fmax.reduce(columns)
    columns = (columns[:, low < high] - low[low < high]) / (high - low)[low < high]
    columns = np.nan_to_num(columns - np.nanmean(columns, axis=0))
    return columns / columns.std(0)


def _design(covariates: np.ndarray | None, labels: np.ndarray, required: bool = False) -> np.ndarray:
    """The columns that vary among the labelled nodes. Smoothing would make the others vary only faintly."""
    if required and covariates is None:
        raise NotApplicable("it needs covariates, which these data do not have")
    x = standardised(covariates, len(labels))
    seen = x[~np.isnan(labels)]
    if (x := x[:, (seen != seen[:1]).any(0)]).shape[1] > MOST_COVARIATES:
        raise InputError(f"least squares takes at most {MOST_COVARIATES:,} covariates, not {x.shape[1]:,}")
    return x


def _memory(size: Size, options: Values) -> float:
    return 3000.0 * size.n + 60 * size.edges + 3e7  # with about ten covariates


@estimator(loo=True, memory=_memory)
def linear(
    graph: Graph, labels: np.ndarray, rng: np.random.Generator, covariates: np.ndarray | None = None
) -> np.ndarray:
    """Least squares on the covariates, with no graph."""
    return _least_squares(_design(covariates, labels, required=True), Labels.of(labels))


@estimator(loo=True, memory=_memory)
def convolution(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    covariates: np.ndarray | None = None,
    *,
    w: Smoothing | None = None,
) -> Prediction:
    """Jia and Benson's linear graph convolution: least squares on (1 - w) (I - w S)^-1 X."""
    x, y = _design(covariates, labels, required=True), Labels.of(labels)
    return _best("w", w, _SMOOTHINGS, lambda w: _least_squares((1 - w) * _solve(graph, w, x), y), labels)


@estimator(loo=True, memory=_memory)
def residual_propagation(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    covariates: np.ndarray | None = None,
    *,
    w: Smoothing | None = None,
) -> Prediction:
    """Linear graph convolution, plus its residuals interpolated under the precision I - w S."""
    x, y = _design(covariates, labels), Labels.of(labels)
    folds = Folds.of(np.where(y.known, y.centred, np.nan), rng)

    @lru_cache(maxsize=1)
    def convolved(w: float) -> np.ndarray:
        design = np.column_stack([np.ones(graph.n), (1 - w) * _solve(graph, w, x)])
        return design @ _coefficients(folds.grams(design), folds.centred.T @ design).T

    def fit(w: float, residual_w: float) -> np.ndarray:
        residuals, free = folds.centred - folds.trains * convolved(w), 1 - folds.trains
        spread = _solve(graph, residual_w, residual_w * free * _times_s(graph, residuals), free)
        return y.centre + folds.held_out(convolved(w) + spread + folds.means)

    # Residuals often reach much further than covariates do, so each gets its own cross-validated w.
    extras = _best("residual_w", w, _SMOOTHINGS, partial(fit, w or 0.0), labels).extras
    best = _best("w", w, _SMOOTHINGS, lambda w: fit(w, extras["residual_w"]), labels, patience=2)
    return replace(best, extras=best.extras | extras)


@estimator(loo=True, memory=_memory)
def cohesion(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    covariates: np.ndarray | None = None,
    *,
    penalty: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None,
) -> Prediction:
    """Li, Levina and Zhu's y = a + X b, with penalty * the sum over edges of (a_i - a_j)^2."""
    x, y = _design(covariates, labels), Labels.of(labels)
    folds = Folds.of(np.where(y.known, y.centred, np.nan), rng)

    def unexplained(column: np.ndarray, penalty: float) -> np.ndarray:
        own = folds.with_labels(column)
        return column[:, None] - own.means - GraphRidge(graph, own).laplacian(penalty, 0.0, _TOLERANCE)

    def fit(penalty: float) -> np.ndarray:
        # For any b, a is the Laplacian smoothing of y - X b. So b comes from what smoothing leaves of each.
        moments, left = [], []
        for column in (*x.T, y.centred):
            rest = unexplained(column, penalty)
            moments.append((folds.trains * rest).T @ x)
            left.append(folds.held_out(rest))
        products = np.stack(moments, axis=-1)
        slopes = _coefficients(products[..., :-1], products[..., -1], 100 * _TOLERANCE)[folds.fold_of]
        smoothed = y.centred - left.pop()
        return y.centre + smoothed + np.einsum("ij,ji->i", slopes, np.reshape(left, (-1, graph.n)))

    return _best("penalty", penalty, _PENALTIES / max(graph.degrees.mean(), 1), fit, labels, patience=2)


def _best(
    name: str,
    given: float | None,
    grid: Iterable[float],
    fit: Callable[[float], np.ndarray],
    labels: np.ndarray,
    patience: float = np.inf,
) -> Prediction:
    """The fit of least cross-validated error. The search ends once `patience` values in a row do worse."""
    if np.isnan(labels).all():
        return Prediction(labels)
    least, worse = np.inf, 0
    for value in grid if given is None else [given]:
        values = fit(value)
        if (error := float(np.linalg.norm(errors_at_labels(values, labels)))) < least * (1 - 1e-6):
            least, worse, best = error, 0, Prediction(values, extras={name: float(value)})
        elif (worse := worse + 1) >= patience:
            break
    return best


def _least_squares(x: np.ndarray, y: Labels) -> np.ndarray:
    """The least solution, with an intercept. At a labelled node it is fitted without that label."""
    known = y.known > 0
    if (count := known.sum()) < 2:
        return np.where(known | (count == 0), np.nan, y.centre)
    x = x - x[known].mean(0)
    basis, sizes, axes = np.linalg.svd(x[known], full_matrices=False)
    kept = sizes > 1e-7 * np.sqrt(count)
    inverse = basis[:, kept] / sizes[kept]
    slopes = y.centred[known] @ inverse
    values = x @ (slopes @ axes[kept])
    slack = 1 - 1 / count - np.square(basis[:, kept]).sum(1)
    errors = (y.centred - values)[known] / slack.clip(1e-7)
    # A label that alone fixes some direction, as in a category of one, takes that direction with it.
    alone = inverse[slack < 1e-7]
    errors[slack < 1e-7] = alone @ slopes / np.square(alone).sum(1)
    values[known] = y.centred[known] - errors
    return y.centre + values


def _coefficients(grams: np.ndarray, moments: np.ndarray, accuracy: float = 1e-11) -> np.ndarray:
    """Each fold's least solution. A direction that its labels do not fix, to that accuracy, gets 0."""
    squares, axes = np.linalg.eigh(grams)
    along = np.einsum("kij,ki->kj", axes, moments)
    fixed = squares > accuracy * max(squares.max(initial=0), 1.0)
    return np.einsum("kij,kj->ki", axes, np.divide(along, squares, out=np.zeros_like(along), where=fixed))


def _times_s(graph: Graph, columns: np.ndarray) -> np.ndarray:
    scale = graph.degrees.clip(1)[:, None] ** -0.5
    return scale * (graph.adjacency @ (scale * columns))


def _solve(graph: Graph, w: float, right: np.ndarray, free: np.ndarray | float = 1.0) -> np.ndarray:
    """(I - w S)^-1 `right`, where each column keeps to its own `free` nodes."""
    from scipy.sparse.linalg import LinearOperator, cg

    if w == 0 or not right.any():
        return right
    scale = free * graph.degrees.clip(1)[:, None] ** -0.5

    def multiply(flat: np.ndarray) -> np.ndarray:
        return flat - (w * scale * (graph.adjacency @ (scale * flat.reshape(right.shape)))).ravel()

    system = LinearOperator((right.size, right.size), multiply, dtype=float)
    return cg(system, right.ravel(), rtol=_TOLERANCE)[0].reshape(right.shape)


class Trend(NamedTuple):
    """At a node with features x, it is x @ coefficients - offset."""

    coefficients: np.ndarray
    offset: float
    left_out: np.ndarray  # its value at each labelled node, when fitted without that label
    errors: np.ndarray  # of predicting each label from the features and the other labels
    correlation: float


def correlated_ridge(
    graph: Graph,
    x: np.ndarray,
    known: np.ndarray,
    y: np.ndarray,
    correlations: Iterable[float],
    penalties: np.ndarray,
) -> Trend:
    """Ridge regression of y on x, both at the nodes `known`, with errors that are alike nearby.

    Their precision is I - correlation N, where N holds the normalised walks of one and two steps between
    labelled nodes. So the features are fitted to how a label differs from those around it, and what varies
    slowly over the graph does not disturb them. Leave-one-out errors, in closed form, choose the correlation
    and the penalty, which is a share of the features' total sum of squares.
    """
    rows, spread = graph.adjacency[known], 1 / graph.degrees.clip(1)[:, None]

    def walks(columns: np.ndarray) -> np.ndarray:
        reached = rows.T @ columns
        reached *= spread
        reached[known] += columns
        return rows @ reached

    scale = walks(np.ones((len(known), 1))).clip(1e-9) ** -0.5
    scale *= graph.degrees[known, None] > 0
    returns = (rows @ spread * scale**2)[:, 0]  # the diagonal of N
    x = x - (centre := x.mean(0))
    near_x, near_y, near_one = (scale * walks(scale * each) for each in (x, y[:, None], 1.0))
    gram, near_gram, least = x.T @ x, x.T @ near_x, np.inf
    for correlation in correlations:
        # `one`, `weighted` and `target` are a constant, x and y times the precision, net of a free intercept.
        one = 1 - correlation * near_one[:, 0]
        overlap, share = one @ x, one / one.sum()
        squares, axes = np.linalg.eigh(
            gram - correlation * near_gram - np.outer(overlap, overlap) / one.sum()
        )
        weighted = (x - correlation * near_x - np.outer(share, overlap)) @ axes
        target = y - correlation * near_y[:, 0] - share * (one @ y)
        shrinkage = 1 / (squares.clip(0)[:, None] + penalties * max(squares.sum(), 1e-9))
        along = shrinkage * (y @ weighted)[:, None]
        precisions = (1 - correlation * returns - one * share)[:, None] - np.square(weighted) @ shrinkage
        errors = (target[:, None] - weighted @ along) / precisions.clip(1e-9)
        totals = np.square(errors).sum(0)
        # A fit that nearly interpolates is hard to judge, and its residuals give other labels away.
        totals[:-1][squares @ shrinkage[:, :-1] > len(y) / _LABELS_PER_FREEDOM] = np.inf
        if totals[best := totals.argmin()] < least:
            least, coefficients, errors = totals[best], axes @ along[:, best], errors[:, best]
            own = np.einsum("ij,ij->i", x @ (axes * shrinkage[:, best]), weighted) * errors
            trend = Trend(coefficients, centre @ coefficients, x @ coefficients - own, errors, correlation)
    return trend
