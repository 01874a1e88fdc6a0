"""Estimating edge probabilities, or the expectation of a matrix. Nothing is hidden: the truth is the test."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lpmsim.core.declarations import Metric, Size, Values, task
from lpmsim.core.errors import InputError
from lpmsim.core.matrices import DENSE_NODES, BlockMatrix, BlockSize, FactoredMatrix
from lpmsim.core.sample import Sample, Setting, Trial
from lpmsim.tasks.communities.task import misclassified
from lpmsim.tasks.graphon.block_search import graph_means
from lpmsim.tasks.graphon.fit import GraphonFit, Matrix, evenly_spaced, submatrix
from lpmsim.theory.bounds import block_rate

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

_ENTRIES_AT_ONCE = 2**16


def _memory(size: Size, options: Values) -> float:
    dense = 0.0 if isinstance(size, BlockSize) or size.n > DENSE_NODES else 24.0 * size.n**2
    return dense + 64.0 * size.n


@task(
    metrics=[
        Metric("mse", "lower", share=False),
        Metric("mae", "lower", share=False),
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
    data, theta = sample.matrix if sample.graph is None else sample.graph, sample.theta
    if data is None or theta is None:
        raise InputError("the graphon task needs a model that gives `theta`, and `graph` or `matrix`")
    shape = data.shape if isinstance(data, np.ndarray) else (data.n, data.n)
    setting = Setting()
    if sample.positions is not None:
        design = sample.positions[:, 0] if sample.graph is None else None
        setting = replace(setting, d=sample.positions.shape[1], design=design)

    @cache
    def truth() -> Matrix:
        # Where it fits, a dense matrix is built once for all estimators.
        stays = isinstance(theta, BlockMatrix) or (
            isinstance(theta, FactoredMatrix) and shape[0] > DENSE_NODES
        )
        matrix: Any = theta if stays else np.asarray(theta())
        if matrix.shape != shape:
            raise InputError(f"the model's theta has the shape {matrix.shape}, and its data {shape}")
        return matrix

    def scored(answer: Any) -> tuple[np.ndarray, np.ndarray]:
        estimate, diagonal = checked_fit(answer, shape).estimate, sample.graph is None
        return _scored_entries(truth(), diagonal), _scored_entries(estimate, diagonal)

    return Trial(
        data=(data,),
        score=lambda answer: _score(checked_fit(answer, shape), sample, truth()),
        context={"setting": setting},
        oracle_context={"setting": replace(setting, truth=sample)},
        scored=scored,
        draw=lambda answer, figure: _draw(checked_fit(answer, shape), sample, truth(), figure),
    )


def checked_fit(answer: Any, shape: tuple[int, ...]) -> GraphonFit:
    """An estimator's answer as a GraphonFit. It raises InputError unless it is finite and of this shape."""
    if isinstance(answer, BlockMatrix):
        answer = GraphonFit.of_blocks(answer)
    elif isinstance(answer, FactoredMatrix):
        answer = GraphonFit(answer)
    elif not isinstance(answer, GraphonFit):
        answer = GraphonFit(np.asarray(answer.toarray() if hasattr(answer, "toarray") else answer, float))
    estimate = answer.estimate
    if estimate.shape != shape:
        raise InputError(f"the estimator returned the shape {estimate.shape}, not {shape}")
    parts = [estimate] if isinstance(estimate, np.ndarray) else vars(estimate).values()
    if not all(np.isfinite(part).all() for part in parts if isinstance(part, np.ndarray)):
        raise InputError("the estimator returned NaN or an infinity")
    return answer


def _score(fit: GraphonFit, sample: Sample, truth: Matrix) -> dict[str, Any]:
    diagonal = sample.graph is None
    mse, mae = mean_errors(fit.estimate, truth, diagonal)
    metrics = {"mse": mse, "mae": mae, "chosen_k": fit.k}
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
        losses = np.array([mean_errors(draw, truth, diagonal).squared for draw in fit.posterior.draws])
        metrics["posterior_mse"] = float(losses.mean())
        if rate is not None:
            metrics["posterior_mass"] = float(np.mean(losses > fit.posterior.radius * rate))
    return {**metrics, "extras": extras}


class Errors(NamedTuple):
    squared: float
    absolute: float


def mean_errors(estimate: Matrix, truth: Matrix, diagonal: bool) -> Errors:
    """Over all entries, or over those off the diagonal. Two block matrices are never expanded."""
    n, m = estimate.shape
    if isinstance(estimate, BlockMatrix) and isinstance(truth, BlockMatrix):
        # Rows that agree in both partitions have equal errors, so one of them stands for all.
        rows, row_counts = _cells(estimate.rows, truth.rows)
        columns, column_counts = _cells(estimate.column_classes, truth.column_classes)
        own_column = np.arange(len(rows))
    else:
        rows = own_column = _scored_rows(n, m)
        row_counts, columns, column_counts = np.ones(len(rows)), np.arange(m), np.ones(m)
    squared = absolute = 0.0
    for part in _bands(len(rows), len(columns)):
        band, counts = rows[part], row_counts[part]
        gaps = np.abs(submatrix(estimate, band, columns) - submatrix(truth, band, columns), dtype=float)
        squares = np.square(gaps)
        if not diagonal:
            own = np.arange(len(band)), own_column[part]
            squares[own] *= 1 - 1 / counts
            gaps[own] *= 1 - 1 / counts
        squared += counts @ squares @ column_counts
        absolute += counts @ gaps @ column_counts
    entries = row_counts.sum() * (m if diagonal else m - 1)
    return Errors(float(squared / entries), float(absolute / entries))


def _scored_rows(n: int, m: int) -> np.ndarray:
    """All rows or, past the size of a dense matrix, as many as it would hold."""
    return evenly_spaced(n, max(1, DENSE_NODES**2 // m))


def _bands(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, _ENTRIES_AT_ONCE // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def _cells(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cell = first.astype(np.int64) * (int(second.max()) + 1) + second
    _, members, counts = np.unique(cell, return_index=True, return_counts=True)
    return members, counts.astype(float)


def _scored_entries(matrix: Matrix, diagonal: bool) -> np.ndarray:
    rows, columns = _scored_rows(*matrix.shape), np.arange(matrix.shape[1])
    entries = submatrix(matrix, rows, columns)
    return entries.ravel() if diagonal else entries[rows[:, None] != columns]


def _draw(fit: GraphonFit, sample: Sample, truth: Matrix, figure: FigureBase) -> None:
    """The truth beside the estimate, both in the order of the true classes or positions."""
    from lpmsim.tasks.graphon.estimate import draw_matrices, pixel_means

    partition = None
    if sample.blocks is not None and sample.graph is not None:
        partition = graph_means(sample.graph, sample.blocks)
    rows = columns = GraphonFit(truth, partition, sample.positions).order
    if sample.graph is None:
        rows, columns = (
            np.arange(length) if classes is None else np.argsort(classes, kind="stable")
            for length, classes in zip(truth.shape, (sample.blocks, sample.column_blocks), strict=True)
        )
    graph = sample.graph is not None
    pictures = {"Truth": truth, "Estimate": fit.estimate}
    means = {name: pixel_means(matrix, rows, columns, graph) for name, matrix in pictures.items()}
    draw_matrices(figure, means, truth.shape, graph)
