"""Laplacian smoothing, the usual way to regress on a graph."""

from typing import Annotated

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.graph import Graph
from lpmsim.core.sample import DEFAULT_SETTING, Setting
from lpmsim.kernels.jit import one_blas_thread
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.stacking import FOLDS, Folds, informed
from lpmsim.smoothing.windows import Labels
from lpmsim.tasks.regression.scoring import Prediction

MAX_LEAVE_ONE_OUT_NODES = 4000
_PENALTIES = np.geomspace(0.01, 1e4, 13)  # times the mean degree


def _memory(size: Size, options: Values) -> float:
    return 1500.0 * size.n + 100 * size.edges + 16.0 * min(size.n, MAX_LEAVE_ONE_OUT_NODES) ** 2


@estimator(loo=True, smooth=True, memory=_memory, revision=2)
def laplacian(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    penalty: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None,
) -> Prediction:
    """Laplacian smoothing: minimise the squared errors + penalty * the sum over edges of (f_i - f_j)^2.

    A labelled node is predicted without its own label, and without its whole fold past 4,000 nodes or when
    only unlabelled nodes are scored.
    """
    y = Labels.of(labels)
    folds = Folds.of(np.where(y.known, y.centred, np.nan), rng)
    ridge = GraphRidge(graph, folds)
    penalty = penalty or _cross_validated_penalty(graph, folds, ridge)
    covered = informed(graph, labels)
    extras = {"penalty": penalty}
    scores_labelled_nodes = setting.targets is None or y.known[setting.targets].any()
    if scores_labelled_nodes and graph.n <= MAX_LEAVE_ONE_OUT_NODES:
        fitted, held_out = _exact_fit(graph, y, covered, penalty)
    else:
        fits = ridge.laplacian(penalty, pull=0.0, tolerance=1e-5) + folds.means
        fitted, held_out = fits[:, -1], folds.held_out(fits)
        extras["folds"] = FOLDS
    if setting.scoring == "smooth":
        return Prediction(np.where(covered | (y.known > 0), y.centre + fitted, np.nan), extras=extras)
    return Prediction(np.where(covered, y.centre + held_out, np.nan), extras=extras)


def _cross_validated_penalty(graph: Graph, folds: Folds, ridge: GraphRidge) -> float:
    """Try rising penalties, which take ever longer to solve, until two in a row do worse than the best."""
    known = folds.trains[:, -1]
    target = folds.centred[:, -1] + folds.means[-1] - folds.means[folds.fold_of]
    penalties = _PENALTIES / max(graph.degrees.mean(), 1)
    errors = []
    for penalty in penalties:
        fits = ridge.laplacian(penalty, pull=0.0, tolerance=1e-3)
        errors.append(known @ (folds.held_out(fits) - target) ** 2)
        if len(errors) - np.argmin(errors) > 2:
            break
    return float(penalties[np.argmin(errors)])


def _exact_fit(graph: Graph, y: Labels, covered: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The fit to all labels, and its leave-one-out values at `covered` nodes."""
    from scipy.linalg import cho_solve, cholesky
    from scipy.linalg.lapack import dtrtri

    # With the labelled nodes last, their leverages need the inverse of the factor's last corner alone.
    wanted = covered & (y.known > 0)
    order, first = wanted.argsort(kind="stable"), np.count_nonzero(~wanted)
    system = (-penalty * graph.renumbered(order).adjacency).toarray(order="F")
    # Anchoring the components that hold no label keeps the matrix invertible.
    np.fill_diagonal(system, (penalty * graph.degrees + np.where(covered, y.known, 1.0))[order])
    fitted, leverages = np.zeros((2, graph.n))
    with one_blas_thread():
        factor = cholesky(system, lower=True, overwrite_a=True, check_finite=False)
        fitted[order] = cho_solve((factor, True), y.centred[order], check_finite=False)
        if first < graph.n:
            corner = dtrtri(factor[first:, first:], lower=True, overwrite_c=True)[0]
            leverages[wanted] = np.einsum("ij,ij->j", corner, corner)
    return fitted, (fitted - leverages * y.centred) / (1 - leverages)
