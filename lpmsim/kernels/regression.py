"""The inner loops of Gaussian-process regression, and of penalised least squares on a graph.

The least-squares kernels solve ROW systems side by side, in arrays of n x ROW floats, so that one pass over
the edges serves them all. Each works on the nodes from `first` to `last`, and leaves inner products in
`totals`, which starts as zeros.
"""

from typing import Any

import numpy as np

from lpmsim.kernels.jit import fast_kernel, inline, kernel
from lpmsim.kernels.primitives import (
    ROW,
    add_lanes,
    divide_lanes,
    exp64,
    load_row,
    multiply_add,
    multiply_lanes,
    prefetch,
    store_lanes,
    subtract_lanes,
)

_CACHED_ROWS = 2**13  # past so many, neighbours are fetched ahead


@fast_kernel
def matern(
    points: np.ndarray,
    groups: np.ndarray,
    landmarks: np.ndarray,
    landmark_groups: np.ndarray,
    smooth: bool,
    columns: np.ndarray,
) -> None:
    """Fill `columns` with the Matern 5/2 or 1/2 kernel between d x n points and d x m landmarks."""
    linear, quadratic = (1.0, 1 / 3) if smooth else (0.0, 0.0)
    for i in range(len(columns)):
        for axis in range(len(points)):
            own = points[axis, i]
            for j in range(columns.shape[1]):
                step = landmarks[axis, j] - own
                columns[i, j] = step * step + (columns[i, j] if axis else 0.0)
        group = groups[i]
        for j in range(columns.shape[1]):
            columns[i, j] = np.sqrt(columns[i, j])
        for j in range(columns.shape[1]):
            r = columns[i, j]
            columns[i, j] = (1 + r * (linear + r * quadratic)) * exp64(-r) * (landmark_groups[j] == group)


@inline
def _sum_of_rows(x: np.ndarray, indices: np.ndarray, start: int, stop: int, zero: Any) -> Any:
    even = odd = zero  # two sums, so that an addition need not wait for the last
    while start + 1 < stop:
        even = add_lanes(even, load_row(x, ROW * indices[np.uint64(start)]))
        odd = add_lanes(odd, load_row(x, ROW * indices[np.uint64(start + 1)]))
        start += 2
    if start < stop:
        even = add_lanes(even, load_row(x, ROW * indices[np.uint64(start)]))
    return add_lanes(even, odd)


@kernel
def product(
    indptr: np.ndarray,
    indices: np.ndarray,
    diagonal: np.ndarray,
    x: np.ndarray,
    factor: np.ndarray,
    z: np.ndarray,
    result: np.ndarray,
    first: int,
    last: int,
    totals: np.ndarray,
) -> None:
    """result = diagonal * x + factor * (A z), and its inner product with x. The two may be single rows."""
    zero = total = load_row(totals, 0)
    diagonal_step, factor_step = ROW * (len(diagonal) > 1), ROW * (len(factor) > 1)
    fetched = indptr[first] if len(x) > _CACHED_ROWS else len(indices)
    for i in range(first, last):
        while fetched < min(indptr[i] + 32, len(indices)):
            prefetch(z, ROW * indices[np.uint64(fetched)])
            fetched += 1
        sums, own = _sum_of_rows(z, indices, indptr[i], indptr[i + 1], zero), load_row(x, ROW * i)
        row = multiply_lanes(load_row(diagonal, diagonal_step * i), own)
        row = multiply_add(load_row(factor, factor_step * i), sums, row)
        store_lanes(result, ROW * i, row)
        total = multiply_add(own, row, total)
    store_lanes(totals, 0, total)


@kernel
def factorise(
    indices: np.ndarray,
    splits: np.ndarray,
    coupling: np.ndarray,
    pivots: np.ndarray,
    first: int,
    last: int,
    totals: np.ndarray,
) -> None:
    """Incomplete Cholesky of diagonal - coupling * A: the diagonal in `pivots` becomes inverse pivots.

    Node i's earlier neighbours are indices[splits[i, 0] : splits[i, 1]], and its later ones run on to
    splits[i, 2]. The factors differ from the matrix's triangles on the diagonal alone.
    """
    zero, link = load_row(totals, 0), load_row(coupling, 0)
    square, one = multiply_lanes(link, link), divide_lanes(link, link)
    for i in range(first, last):
        taken = multiply_lanes(square, _sum_of_rows(pivots, indices, splits[i, 0], splits[i, 1], zero))
        store_lanes(pivots, ROW * i, divide_lanes(one, subtract_lanes(load_row(pivots, ROW * i), taken)))


@kernel
def advance(
    indices: np.ndarray,
    splits: np.ndarray,
    coupling: np.ndarray,
    inverse_pivots: np.ndarray,
    step: np.ndarray,
    direction: np.ndarray,
    change: np.ndarray,
    solution: np.ndarray,
    residual: np.ndarray,
    first: int,
    last: int,
    totals: np.ndarray,
) -> None:
    """Take a `step` along `direction`, whose product is `change`. That becomes the preconditioned residual.

    `totals` gets its inner product with the residual. With no `splits`, the preconditioner is diagonal.
    """
    zero = total = load_row(totals, 0)
    link, length = load_row(coupling, 0), load_row(step, 0)
    for i in range(first, last):
        at = ROW * i
        store_lanes(solution, at, multiply_add(length, load_row(direction, at), load_row(solution, at)))
        row = subtract_lanes(load_row(residual, at), multiply_lanes(length, load_row(change, at)))
        store_lanes(residual, at, row)
        if len(splits):
            row = multiply_add(link, _sum_of_rows(change, indices, splits[i, 0], splits[i, 1], zero), row)
        scaled = multiply_lanes(row, load_row(inverse_pivots, at))
        store_lanes(change, at, scaled)
        total = multiply_add(row, scaled, total)
    store_lanes(totals, 0, total)
    for i in range(min(last, len(splits)) - 1, first - 1, -1):
        later = multiply_lanes(link, _sum_of_rows(change, indices, splits[i, 1], splits[i, 2], zero))
        store_lanes(
            change, ROW * i, multiply_add(later, load_row(inverse_pivots, ROW * i), load_row(change, ROW * i))
        )


@kernel
def turn(
    direction: np.ndarray, kept: np.ndarray, new: np.ndarray, first: int, last: int, totals: np.ndarray
) -> None:
    """direction = kept * direction + new."""
    share = load_row(kept, 0)
    for at in range(ROW * first, ROW * last, ROW):
        store_lanes(direction, at, multiply_add(share, load_row(direction, at), load_row(new, at)))
