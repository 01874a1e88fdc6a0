"""Least-squares blocks after Gao, Lu and Zhou, their oracle, and three rivals that have no classes."""

import math
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Count, Positive, Size, Values, estimator
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import DENSE_NODES, BlockMatrix, LowRankMatrix, entries, require_dense
from lpmsim.core.sample import DEFAULT_SETTING, Setting
from lpmsim.geometry.eigenpairs import MOST_WORK, leading_eigenpairs
from lpmsim.kernels.blocks import improve_classes
from lpmsim.kernels.jit import aligned_empty
from lpmsim.kernels.neighbourhoods import count_overlaps, row_distances, symmetric_means
from lpmsim.tasks.communities.spectrum import k_means, rough_eigenpairs
from lpmsim.tasks.graphon.block_search import (
    MAX_CHOSEN,
    BlockSearch,
    bernoulli_cost,
    class_sums,
    density,
    equal_bins,
    graph_means,
    label_cost,
    matrix_means,
    random_classes,
    renumbered,
    small_input_starts,
)
from lpmsim.tasks.graphon.fit import GraphonFit

# ruff: noqa: E741

MAX_SWEEP = 1e10  # nodes times the square of the number of classes
_LABEL_COST = 1.25  # at 1, cutting one column of noise into k intervals would cost next to nothing
_STARTS = 4
_ROUNDS = 50
_DIMENSIONS = 16


class BiclusterSearch:
    """Searches on one matrix. With a `design`, classes are equal intervals of it and need no search."""

    def __init__(
        self, matrix: np.ndarray, rng: np.random.Generator, restarts: int, design: np.ndarray | None
    ) -> None:
        self.matrix, self.rng, self.restarts, self.design = matrix, rng, restarts, design
        self.scaled = (matrix - matrix.mean()) / (matrix.std() or 1.0)
        high = matrix == matrix.max()
        self.indicator = high if np.all(high | (matrix == matrix.min())) else None  # for two values
        if design is None:
            self.row_points, self.column_points = _singular_points(self.scaled, rng)
            # Single precision, and a contiguous copy each way round, make the many passes cheap.
            self.by_row, self.by_column = (
                np.array(m, np.float32, order="C") for m in (self.scaled, self.scaled.T)
            )

    def chosen(self, k: int | None, l: int | None, k_max: int) -> BlockMatrix:
        """The fit with k x l classes. A number left as None is chosen by penalised likelihood."""
        n, m = self.matrix.shape
        # With nearly as many classes as entries the residuals vanish, whatever the truth.
        ks = [k] if k else range(1, max(1, min(k_max, n // 2)) + 1)
        ls = [l] if l else range(1, max(1, min(k_max, m // 2)) + 1)
        fit = cache(self._with_classes)
        cost = cache(lambda counts: self._cost(fit(*counts)))
        best, step = (ks[0], ls[0]), 0
        while step < min(max(len(ks), len(ls)), 1.5 * max(best) + 2):
            best = min(best, (ks[min(step, len(ks) - 1)], ls[min(step, len(ls) - 1)]), key=cost)
            step += 1
        while True:
            near = [(best[0] + down, best[1] + across) for down in (0, -1, 1) for across in (0, -1, 1)]
            better = min(((k, l) for k, l in near if k in ks and l in ls), key=cost)
            if better == best:
                return matrix_means(self.matrix, *fit(*best))
            best = better

    def _with_classes(self, k: int, l: int) -> tuple[np.ndarray, np.ndarray]:
        n, m = self.matrix.shape
        if self.design is not None:
            rows, columns = (renumbered(np.ceil(self.design * count)) for count in (k, l))
            return rows, columns if m > 1 else np.zeros(1, np.int32)
        rank = min(k, l)
        starts = [
            (
                k_means(self.row_points[:, :rank], k, self.rng),
                k_means(self.column_points[:, :rank], l, self.rng),
            )
            for _ in range(_STARTS + self.restarts)
        ]
        for _ in range(small_input_starts(n + m)):
            starts.append((random_classes(n, k, self.rng), random_classes(m, l, self.rng)))
        for rows, columns in starts:
            for round_ in range(_ROUNDS):
                if not _move_rows(self.by_column, rows, k, columns) and round_ > 0:
                    break
                _move_rows(self.by_row, columns, l, rows)
        return max(starts, key=lambda classes: self._explained(*classes))

    def _explained(self, rows: np.ndarray, columns: np.ndarray) -> float:
        fit = matrix_means(self.scaled, rows, columns)
        return float(np.sum(fit.levels**2 * _block_sizes(fit)))

    def _cost(self, classes: tuple[np.ndarray, np.ndarray]) -> float:
        n, m = self.matrix.shape
        fit = matrix_means(self.matrix if self.indicator is None else self.indicator, *classes)
        if self.indicator is not None:
            deviance = bernoulli_cost(np.round(fit.levels * _block_sizes(fit)), _block_sizes(fit))
        else:
            deviance = n * m / 2 * math.log(max(1 - self._explained(*classes) / (n * m), 1e-12))
        k, l = fit.levels.shape
        if self.design is not None:
            return deviance + k * l * math.log(n * m) / 2
        return deviance + k * l + _LABEL_COST * sum(label_cost(np.bincount(labels)) for labels in classes)


def _block_sizes(fit: BlockMatrix) -> np.ndarray:
    assert fit.columns is not None
    return np.outer(np.bincount(fit.rows), np.bincount(fit.columns))


def _move_rows(transposed: np.ndarray, rows: np.ndarray, k: int, columns: np.ndarray) -> bool:
    """With the columns' classes fixed, least squares is k-means on each row's scaled sums over them."""
    points = class_sums(transposed, columns).T / np.sqrt(np.maximum(np.bincount(columns), 1))
    return improve_classes(np.ascontiguousarray(points), rows, k, 100)


def _singular_points(matrix: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows' and the columns' coordinates along the leading singular vectors."""
    if matrix.shape[0] < matrix.shape[1]:
        return _singular_points(matrix.T, rng)[::-1]
    squares, right = rough_eigenpairs(matrix.T @ matrix, _DIMENSIONS, rng)
    return matrix @ right, right * np.sqrt(np.abs(squares))


def classes_for_smoothness(n: int, smoothness: float) -> int:
    """The k at which the bias k^(-2 alpha) meets the rest of the rate, as in the proof of Theorem 1.2."""
    return math.ceil(n ** (1 / (1 + min(smoothness, 1))) - 1e-9)


def _classes(n: int, k: int | None, smoothness: float | None) -> int | None:
    if k is not None and smoothness is not None:
        raise InputError("give least-squares `k` or `smoothness`, not both")
    return k if smoothness is None else classes_for_smoothness(n, smoothness)


def _least_squares_memory(size: Size, options: Values) -> float:
    k = min(size.n, _classes(size.n, options["k"], options["smoothness"]) or options["k_max"])
    columns = getattr(size, "columns", None) or 0
    columns_chosen = columns > 1 and not (options["l"] or options["smoothness"])
    if options["k_max"] != MAX_CHOSEN and (options["k"] or options["smoothness"]) and not columns_chosen:
        raise InputError("`k_max` limits a chosen number of classes: drop it, or drop `k` and `smoothness`")
    for length, classes in (size.n, k), (columns, min(columns, options["l"] or 1)):
        if length * classes**2 > MAX_SWEEP:
            raise InputError(
                f"n k^2 is limited to {MAX_SWEEP:.0e}, and n = {length:,}, k = {classes}: "
                "lower `k`, `l` or `k_max`"
            )
    dense = 32 * size.n * columns
    return dense + 32.0 * size.edges + size.n * (4 * k + 32 * min(k, MAX_CHOSEN)) + 64 * k * k


@estimator(memory=_least_squares_memory, revision=2)
def least_squares(
    data: Graph | np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    k: Count | None = None,
    l: Count | None = None,
    smoothness: Positive | None = None,
    k_max: Count = MAX_CHOSEN,
    restarts: Annotated[int, Field(ge=0, le=10_000)] = 0,
) -> GraphonFit:
    """Least squares over classes and block means, with k given, set by smoothness, or chosen from the data.

    l: the column classes of a matrix with several columns. k_max: the most classes that a choice may have.
    restarts: starts beyond the usual ones. The search is local, so it may miss the global optimum.
    """
    n, m = (data.n, data.n) if isinstance(data, Graph) else data.shape
    k, l = _classes(n, k, smoothness), l or (None if m > 1 else 1)
    for name, count, length in ("k", k, n), ("l", l, m):
        if count is not None and count > length:
            raise NotApplicable(f"{name} = {count} classes cannot be made of {length}")
    if not isinstance(data, Graph):
        if restarts and setting.design is not None:
            raise NotApplicable("under a known design there is no search, so `restarts` would do nothing")
        search = BiclusterSearch(data, rng, restarts, setting.design)
        return GraphonFit.of_blocks(search.chosen(k, _classes(m, l, None if l else smoothness), k_max))
    if l not in (None, k):
        raise NotApplicable("a graph's rows and columns share their classes: give `k`, not `l`")
    blocks = BlockSearch(data, rng, restarts)
    return GraphonFit.of_blocks(
        graph_means(data, (blocks.with_classes(k) if k else blocks.chosen(k_max)).labels)
    )


@estimator(oracle=True)
def block_oracle(
    data: Graph | np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    k: Count | None = None,
) -> GraphonFit:
    """Block averages on the true classes, or on k equally filled bins of the true positions.

    k applies to models without classes. By default it is the number with the lowest true error.
    """
    truth = setting.truth
    assert truth is not None and truth.theta is not None
    if k is not None and truth.blocks is not None:
        raise NotApplicable("the model has classes of its own, and `k` is for models without")
    if not isinstance(data, Graph):
        if truth.blocks is None or truth.column_blocks is None:
            raise NotApplicable("the model has no classes of rows and columns")
        return GraphonFit.of_blocks(matrix_means(data, truth.blocks, truth.column_blocks))
    if truth.blocks is not None:
        return GraphonFit.of_blocks(graph_means(data, truth.blocks))
    if truth.positions is None or truth.positions.shape[1] != 1:
        raise NotApplicable("the model has neither classes nor positions on a line")
    x = truth.positions[:, 0]
    if k is not None:
        return GraphonFit.of_blocks(graph_means(data, equal_bins(x, min(k, data.n))))
    if data.n > DENSE_NODES:
        raise NotApplicable(f"the best k is found on up to {DENSE_NODES:,} nodes: give `k`")
    theta = truth.theta()

    def error(fit: BlockMatrix) -> float:
        return float(np.square(fit() - theta).sum())

    counts = np.unique(np.geomspace(1, max(1, data.n / 2), 24).round().astype(int))
    return GraphonFit.of_blocks(min((graph_means(data, equal_bins(x, count)) for count in counts), key=error))


_VECTOR = 128  # nbs pads rows to a multiple of this, which spares its kernels a slow tail


def mean(data: Graph | np.ndarray, rng: np.random.Generator) -> GraphonFit:
    """The graph's density for every pair, or the matrix's mean for every entry."""
    if isinstance(data, Graph):
        return GraphonFit.of_blocks(BlockMatrix(np.full((1, 1), density(data)), np.zeros(data.n, np.int32)))
    rows, columns = (np.zeros(length, np.int32) for length in data.shape)
    return GraphonFit.of_blocks(BlockMatrix(np.full((1, 1), data.mean()), rows, columns))


def _usvt_memory(size: Size, options: Values) -> float:
    if getattr(size, "columns", None):
        require_dense(math.sqrt(entries(size)), "usvt of a matrix", 'use "least-squares"')
        return 40 * entries(size)
    return 40.0 * size.n * min(size.n, _highest_rank(size.n))


def _highest_rank(n: int) -> int:
    return n if n <= DENSE_NODES else min(math.isqrt(MOST_WORK // n), DENSE_NODES**2 // (2 * n))


@estimator(memory=_usvt_memory, revision=2)
def usvt(data: Graph | np.ndarray, rng: np.random.Generator, *, threshold: Positive = 2.02) -> GraphonFit:
    """Singular value thresholding at `threshold` times sqrt(n p (1 - p)), where p is the density.

    A matrix is centred first. Its cut is threshold / 2 times sqrt(n) + sqrt(m), times its standard deviation.
    """
    if not isinstance(data, Graph):
        left, values, right = np.linalg.svd(data - data.mean(), full_matrices=False)
        kept = values > threshold / 2 * np.sqrt(data.shape).sum() * data.std()
        theta = np.clip(data.mean() + left[:, kept] * values[kept] @ right[kept], data.min(), data.max())
        return GraphonFit(theta, extras={"rank": int(kept.sum())})
    cut = threshold * math.sqrt(data.n * density(data) * (1 - density(data)))
    values, vectors = leading_eigenpairs(data, 8, by="magnitude")
    while abs(values[-1]) > cut and len(values) < data.n:
        if len(values) >= _highest_rank(data.n):
            raise NotApplicable(
                f"over {len(values):,} eigenvalues pass the threshold, the limit at n = {data.n:,}: "
                'raise `threshold`, or use "auto"'
            )
        values, vectors = leading_eigenpairs(
            data, min(3 * len(values), _highest_rank(data.n)), by="magnitude"
        )
    kept = np.abs(values) > cut
    estimate = LowRankMatrix(vectors[:, kept] * values[kept], np.ascontiguousarray(vectors[:, kept]))
    return GraphonFit(estimate, extras={"rank": int(kept.sum())})


def _nbs_memory(size: Size, options: Values) -> float:
    require_dense(size.n, "nbs", 'use "auto" or "least-squares"')
    return 16.0 * size.n**2


@estimator(memory=_nbs_memory)
def nbs(graph: Graph | np.ndarray, rng: np.random.Generator, *, c: Positive = 1.0) -> GraphonFit:
    """Neighbourhood smoothing: average the rows of the share c sqrt(log n / n) of most similar nodes.

    Two nodes are similar if their counts of common neighbours with every third node are. Ties are kept.
    """
    if not isinstance(graph, Graph):
        raise NotApplicable("nbs needs a graph")
    n = graph.n
    columns, width = graph.bits.T.copy(), -(-n // _VECTOR) * _VECTOR
    counts = aligned_empty((n, width), np.int16)
    counts[:, n:] = 0
    count_overlaps(graph.bits.copy(), columns, counts)
    distances = row_distances(counts)
    np.fill_diagonal(distances, n)
    rank = int(min(1.0, c * math.sqrt(math.log(n) / n)) * (n - 2))
    similar = np.zeros((n, 64 * len(columns)), bool)
    similar[:, :n] = distances <= np.partition(distances, rank)[:, rank, None]
    count_overlaps(np.packbits(similar, axis=1, bitorder="little").view(np.uint64), columns, counts)
    theta = np.empty((n, n))
    symmetric_means(counts, similar.sum(axis=1, dtype=np.int16), theta)
    return GraphonFit(theta)
