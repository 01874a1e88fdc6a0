"""Estimating edge probabilities, or the expectation of a matrix. Nothing is hidden: the truth is the test."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from lpmsim.core.declarations import Metric, Size, Values, task
from lpmsim.core.errors import InputError
from lpmsim.core.matrices import BlockMatrix, BlockSize, require_dense
from lpmsim.core.sample import Sample, Setting, Trial
from lpmsim.tasks.graphon.fit import GraphonFit
from lpmsim.theory.graphon_rates import block_rate

_ENTRIES_AT_ONCE = 2**16


def squared_error(
    estimate: np.ndarray | BlockMatrix, theta: Callable[[], np.ndarray], diagonal: bool
) -> float:
    """The mean over all entries, or over those off the diagonal. Two block matrices are never expanded."""
    n, m = estimate.shape
    if isinstance(estimate, BlockMatrix) and isinstance(theta, BlockMatrix):
        # Rows that agree in both partitions have equal errors, so one of them stands for all.
        rows, row_counts = _cells(estimate.rows, theta.rows)
        columns, column_counts = _cells(_column_classes(estimate), _column_classes(theta))
    else:
        rows, row_counts, columns, column_counts = np.arange(n), np.ones(n), np.arange(m), np.ones(m)
    truth = theta if isinstance(theta, BlockMatrix) else theta()
    total = 0.0
    step = max(1, _ENTRIES_AT_ONCE // len(columns))
    for start in range(0, len(rows), step):
        band, counts = rows[start : start + step], row_counts[start : start + step]
        squares = np.square(_entries(estimate, band, columns) - _entries(truth, band, columns))
        if not diagonal:
            own = np.arange(len(band)), np.arange(start, start + len(band))
            squares[own] *= 1 - 1 / counts
        total += counts @ squares @ column_counts
    return float(total) / (n * m if diagonal else n * (n - 1))


def _column_classes(matrix: BlockMatrix) -> np.ndarray:
    return matrix.rows if matrix.columns is None else matrix.columns


def _cells(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cell = first.astype(np.int64) * (int(second.max()) + 1) + second
    _, members, counts = np.unique(cell, return_index=True, return_counts=True)
    return members, counts.astype(float)


def _entries(matrix: np.ndarray | BlockMatrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if isinstance(matrix, BlockMatrix):
        return matrix.levels[matrix.rows[rows]].take(_column_classes(matrix)[columns], axis=1)
    return matrix[rows]


def misclassified(found: np.ndarray, true: np.ndarray) -> float:
    """The share of nodes in the wrong class, under the best one-to-one matching of the classes."""
    from scipy.optimize import linear_sum_assignment

    found, true = (np.unique(labels, return_inverse=True)[1] for labels in (found, true))
    overlap = np.zeros((found.max() + 1, true.max() + 1))
    np.add.at(overlap, (found, true), 1)
    return 1 - float(overlap[linear_sum_assignment(overlap, maximize=True)].sum()) / len(true)


def checked_fit(answer: Any, shape: tuple[int, ...]) -> GraphonFit:
    """An estimator's answer as a GraphonFit. It raises InputError unless it is finite and of this shape."""
    if isinstance(answer, BlockMatrix):
        answer = GraphonFit.of_blocks(answer)
    elif not isinstance(answer, GraphonFit):
        answer = GraphonFit(np.asarray(answer.toarray() if hasattr(answer, "toarray") else answer, float))
    estimate = answer.estimate
    if estimate.shape != shape:
        raise InputError(f"the estimator returned the shape {estimate.shape}, not {shape}")
    if not np.isfinite(estimate.levels if isinstance(estimate, BlockMatrix) else estimate).all():
        raise InputError("the estimator returned NaN or an infinity")
    return answer


def _memory(size: Size, options: Values) -> float:
    if isinstance(size, BlockSize):
        return 64.0 * size.n
    require_dense(size.n, "scoring edge probabilities", "only block models are scored past it")
    return 24.0 * size.n**2


@task(
    metrics=[
        Metric("mse", "lower", share=False),
        Metric("mse_over_rate", "lower", share=False),
        Metric("chosen_k", share=False, whole=True),
        Metric("misclassified", "lower", share=True),
        Metric("posterior_mse", "lower", share=False),
        Metric("posterior_mass", "lower", share=True),
    ],
    memory=_memory,
)
def graphon(sample: Sample, rng: np.random.Generator) -> Trial:
    """Estimate every edge's probability, or the expectation of a matrix."""
    data = sample.matrix if sample.graph is None else sample.graph
    if data is None or sample.theta is None:
        raise InputError("the graphon task needs a model that gives `theta`, and `graph` or `matrix`")
    shape = data.shape if isinstance(data, np.ndarray) else (data.n, data.n)
    theta = sample.theta if isinstance(sample.theta, BlockMatrix) else cache(sample.theta)
    setting = Setting()
    if sample.positions is not None:
        design = sample.positions[:, 0] if sample.graph is None else None
        setting = replace(setting, d=sample.positions.shape[1], design=design)
    return Trial(
        data=(data,),
        score=lambda answer: _score(checked_fit(answer, shape), sample, theta),
        context={"setting": setting},
        oracle_context={"setting": replace(setting, truth=sample)},
    )


def _score(fit: GraphonFit, sample: Sample, theta: Callable[[], np.ndarray]) -> dict[str, Any]:
    def error(estimate: np.ndarray | BlockMatrix) -> float:
        return squared_error(estimate, theta, diagonal=sample.graph is None)

    mse = error(fit.estimate)
    metrics = {"mse": mse, "chosen_k": fit.k}
    extras = dict(fit.extras)
    if fit.blocks is not None and sample.blocks is not None:
        metrics["misclassified"] = misclassified(fit.blocks, sample.blocks)
    if fit.column_blocks is not None and sample.column_blocks is not None:
        extras["columns_misclassified"] = misclassified(fit.column_blocks, sample.column_blocks)
    rate = None
    if sample.graph is not None and sample.blocks is not None:
        rate = block_rate(sample.graph.n, len(np.unique(sample.blocks)))
        metrics["mse_over_rate"] = mse / rate
    if fit.posterior is not None:
        losses = np.array([error(draw) for draw in fit.posterior.draws])
        metrics["posterior_mse"] = float(losses.mean())
        if rate is not None:
            metrics["posterior_mass"] = float(np.mean(losses > fit.posterior.radius * rate))
    return {**metrics, "extras": extras}
