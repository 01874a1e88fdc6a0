"""The k-d tree, and window sums in any dimension and on a distance matrix.

For each node, both list the squared distances to the others, with each entry's count of known labels and
their sum, and reduce that list to a row of `totals`: K weights, then K label sums. `code` says how.
A kernel's code: one weighted sum for each of the K bandwidths in `scales`.
HISTOGRAM: K / 2 bins of plain sums, then the same times the squared distance. Bin b > 0 ends at the
squared distance scales[0] 2^(b / scales[1]).
"""

import math
from typing import Any

import numpy as np

from lpmsim.kernels.averaging import BOX, EPANECHNIKOV, GAUSSIAN, HISTOGRAM, SINC, TRIANGULAR
from lpmsim.kernels.jit import fast_kernel, inline, kernel
from lpmsim.kernels.primitives import (
    add_lanes,
    as_lanes,
    exp64,
    loader,
    log2,
    polynomial,
    reinterpret,
    store_lanes,
)

_SQUARED, _COUNT, _SUM, _SPARE = range(4)  # the rows of `entries`
_BLOCK = 32  # neighbouring nodes that share one walk of the tree
_SINE = tuple((-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k + 1) for k in range(9, -1, -1))
SPACING = 0.3  # of the Gaussian kernel's grid, in bandwidths
WIDTH = 24  # grid points that a node touches along each axis
_load_four = loader(4)


@inline
def _sine_over_pi(t: float) -> float:
    """sin(pi t) / pi, in a form that vectorises."""
    turn = t - 2 * np.floor(0.5 * t + 0.25)
    folded = min(turn, 1 - turn)
    return folded * polynomial(_SINE, folded * folded)


@inline
def _work_arrays(n: int, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`entries`, with rows aligned for vectors, and `slots`."""
    return np.empty((4, (max(n, 4 * totals.shape[1]) + 7) // 8 * 8)), np.empty(n + 32, np.uint32)


@fast_kernel
def _histogram(
    entries: np.ndarray, slots: np.ndarray, size: int, scales: np.ndarray, totals: np.ndarray, q: int
) -> None:
    bins, spare = totals.shape[1] // 4, np.uint64(_SPARE * entries.shape[1])
    inverse, per_octave, last = 1 / scales[0], np.float32(scales[1]), np.float32(bins - 1)
    for j in range(size):  # apart from the next loop, which then takes twice as many at a time
        slots[j] = reinterpret(np.float32(entries[_SQUARED, j] * inverse), np.uint32)
    for j in range((size + 31) & -32):
        octaves = log2(max(reinterpret(slots[j], np.float32), np.float32(1)))
        slots[j] = np.int32(min(per_octave * octaves + np.float32(0.99998), last))
    for k in range(16 * bins):
        entries[_SPARE, k] = 0.0
    for j in range(size):
        squared, count, total = entries[_SQUARED, j], entries[_COUNT, j], entries[_SUM, j]
        # Neighbours in the list often share a bin. Each bin has four copies, so that they need not wait.
        slot = np.uint64(4 * (slots[j] + bins * (j & 3)))
        added = as_lanes((count, count * squared, total, total * squared))
        store_lanes(entries, spare + slot, add_lanes(_load_four(entries, spare + slot), added))
    for copy in range(1, 4):
        for k in range(4 * bins):
            entries[_SPARE, k] += entries[_SPARE, np.uint64(4 * bins * copy + k)]
    for b in range(bins):
        for k in range(4):
            totals[q, np.uint64(k * bins + b)] = entries[_SPARE, 4 * b + k]


@fast_kernel
def _weighted_sums(
    entries: np.ndarray, size: int, code: int, taus: np.ndarray, totals: np.ndarray, q: int
) -> None:
    if code == SINC:  # it needs the distances themselves, and their inverses
        for j in range(size):
            entries[_SQUARED, j] = max(np.sqrt(entries[_SQUARED, j]), 1e-150)
            entries[_SPARE, j] = 1 / entries[_SQUARED, j]
    for t in range(len(taus)):
        tau = taus[t]
        limit = tau * tau
        inverse = min(1 / limit, 1e300)
        weight = total = 0.0
        if code <= BOX:
            curvature, edge = (0.0, 1.0) if code == BOX else (inverse, 0.0)
            for j in range(size):
                squared = entries[_SQUARED, j]
                phi = 1 - squared * curvature if squared < limit else edge * (squared == limit)
                weight, total = weight + phi * entries[_COUNT, j], total + phi * entries[_SUM, j]
        elif code == TRIANGULAR:
            for j in range(size):
                phi = 1 - np.sqrt(entries[_SQUARED, j] * inverse) if entries[_SQUARED, j] < limit else 0.0
                weight, total = weight + phi * entries[_COUNT, j], total + phi * entries[_SUM, j]
        elif code == GAUSSIAN:
            for j in range(size):
                phi = exp64(-entries[_SQUARED, j] * inverse)
                weight, total = weight + phi * entries[_COUNT, j], total + phi * entries[_SUM, j]
        else:
            for j in range(size):
                phi = _sine_over_pi(entries[_SQUARED, j] / tau) * entries[_SPARE, j] * tau
                weight, total = weight + phi * entries[_COUNT, j], total + phi * entries[_SUM, j]
        totals[q, t], totals[q, len(taus) + t] = weight, total


@inline
def _reduce(
    entries: np.ndarray,
    slots: np.ndarray,
    size: int,
    code: int,
    scales: np.ndarray,
    totals: np.ndarray,
    q: int,
) -> None:
    if code == HISTOGRAM:
        _histogram(entries, slots, size, scales, totals, q)
    else:
        _weighted_sums(entries, size, code, scales, totals, q)


@fast_kernel
def matrix_totals(
    rows: np.ndarray,
    nodes: np.ndarray,
    known: np.ndarray,
    y: np.ndarray,
    code: int,
    scales: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill `totals[r]` from `rows[r]`, the distances from node `nodes[r]`."""
    n = len(y)
    entries, slots = _work_arrays(n, totals)
    for r in range(len(rows)):
        for j in range(n):
            counted = rows[r, j] < np.inf and j != nodes[r]
            entries[_SQUARED, j] = rows[r, j] ** 2 if counted else 0.0
            entries[_COUNT, j], entries[_SUM, j] = (known[j], y[j]) if counted else (0.0, 0.0)
        _reduce(entries, slots, n, code, scales, totals, r)


@inline
def _add_moments(source: np.ndarray, cell: int, shift: np.ndarray, target: np.ndarray, into: int) -> None:
    """Add `source[cell]` to `target[into]`, whose origin lies `shift` before the source's.

    Moments are 2 x (d + 2): for counts and for labels, the sums of x, of 1 and of |x|^2.
    """
    d = len(shift)
    for channel in range(2):
        zeroth, second = source[cell, channel, d], source[cell, channel, d + 1]
        for k in range(d):
            second += shift[k] * (2 * source[cell, channel, k] + shift[k] * zeroth)
            target[into, channel, k] += source[cell, channel, k] + shift[k] * zeroth
        target[into, channel, d] += zeroth
        target[into, channel, d + 1] += second


@fast_kernel
def cell_moments(
    coordinates: np.ndarray, cells: np.ndarray, boxes: np.ndarray, known: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The moments of each cell about its lowest corner."""
    d = len(coordinates)
    moments, point, shift = np.zeros((len(cells), 2, d + 2)), np.zeros((1, 2, d + 2)), np.empty(d)
    for cell in range(len(cells) - 1, -1, -1):
        if cells[cell, 2]:
            for child in range(cells[cell, 2], cells[cell, 2] + 2):
                for k in range(d):
                    shift[k] = boxes[child, 0, k] - boxes[cell, 0, k]
                _add_moments(moments, child, shift, moments, cell)
        else:
            for j in range(cells[cell, 0], cells[cell, 1]):
                point[0, 0, d], point[0, 1, d] = known[j], y[j]
                for k in range(d):
                    shift[k] = coordinates[k, j] - boxes[cell, 0, k]
                _add_moments(point, 0, shift, moments, cell)
    return moments


@fast_kernel
def tree_totals(
    coordinates: np.ndarray,
    cells: np.ndarray,
    boxes: np.ndarray,
    moments: np.ndarray,
    known: np.ndarray,
    y: np.ndarray,
    period: float,
    places: np.ndarray,
    roots: np.ndarray,
    reach: float,
    opening: float,
    code: int,
    scales: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill `totals[q]` for the node in `places[q]`, which lies under `roots[q]`. Places must increase.

    Cells farther than `reach` are left out. A cell whose diagonal is at most `opening` times its distance
    is listed as one entry at its centroid; with 0, only coincident points are, and the sums are exact.
    Coordinates wrap round at `period`.
    """
    d, n = coordinates.shape
    entries, slots = _work_arrays(n, totals)
    listed = np.empty((d, n))
    waiting = np.empty(len(cells) + 1, np.int64)
    inner, shift = np.empty((2, 2, d + 2)), np.empty(d)  # moments about the block, and about a node
    flat_inner = inner.reshape(4 * (d + 2))
    # Cells well inside every window of a block enter a quadratic kernel's sums by their moments alone.
    inside = min(0.999 * scales[0], period / 2) ** 2 if code <= BOX else -1.0
    q: Any = np.int64(0)  # a literal would compile each callee again
    while q < len(places):
        block = roots[q]
        while cells[block, 1] - cells[block, 0] > _BLOCK:
            block = cells[block, 2] + (places[q] >= cells[cells[block, 2], 1])
        start, stop = cells[block, 0], cells[block, 1]
        for k in range(len(flat_inner)):
            flat_inner[k] = 0.0

        size: Any = np.int64(0)
        top = 2
        waiting[0], waiting[1] = roots[q], block  # the block is listed first, and passed over later
        while top:
            top -= 1
            cell = waiting[top]
            count = moments[cell, 0, d]
            if size and (cell == block or count == 0):
                continue
            nearest = farthest = diagonal = 0.0
            for k in range(d):
                below = boxes[block, 0, k] - boxes[cell, 1, k]
                above = boxes[cell, 0, k] - boxes[block, 1, k]
                across = -min(below, above)
                nearest += max(min(max(below, above), period - across), 0.0) ** 2
                farthest += across**2
                diagonal += (boxes[cell, 1, k] - boxes[cell, 0, k]) ** 2
            apart = cells[cell, 1] <= start or cells[cell, 0] >= stop
            if nearest > reach * reach * (1 + 1e-12):
                continue
            if apart and farthest <= inside:
                for k in range(d):
                    shift[k] = boxes[cell, 0, k] - boxes[block, 0, k]
                _add_moments(moments, cell, shift, inner, 0)
            elif apart and diagonal <= opening * opening * nearest:
                for k in range(d):
                    listed[k, size] = boxes[cell, 0, k] + moments[cell, 0, k] / count
                entries[_COUNT, size], entries[_SUM, size] = count, moments[cell, 1, d]
                size += 1
            elif cell == block or cells[cell, 2] == 0:
                for j in range(np.uint64(cells[cell, 0]), np.uint64(cells[cell, 1])):
                    at = np.uint64(size)
                    for k in range(d):
                        listed[k, at] = coordinates[k, j]
                    entries[_COUNT, at], entries[_SUM, at] = known[j], y[j]
                    size += cell == block or known[j] > 0
            else:
                waiting[top], waiting[top + 1] = cells[cell, 2] + 1, cells[cell, 2]
                top += 2

        while q < len(places) and places[q] < stop:
            place = places[q]
            for k in range(d):
                own = coordinates[k, place]
                for j in range(size):
                    step = abs(listed[k, j] - own)
                    entries[_SQUARED, j] = min(step, period - step) ** 2 + (
                        entries[_SQUARED, j] if k else 0.0
                    )
                shift[k] = boxes[block, 0, k] - own
            entries[_COUNT, place - start] = entries[_SUM, place - start] = 0.0
            _reduce(entries, slots, size, code, scales, totals, q)
            entries[_COUNT, place - start], entries[_SUM, place - start] = known[place], y[place]
            if inner[0, 0, d] > 0:
                inner[1, 0, d] = inner[1, 0, d + 1] = inner[1, 1, d] = inner[1, 1, d + 1] = 0.0
                _add_moments(inner, 0, shift, inner, 1)
                curvature = 1 / scales[0] ** 2 if code == EPANECHNIKOV else 0.0
                for channel in range(2):
                    totals[q, channel] += inner[1, channel, d] - curvature * inner[1, channel, d + 1]
            q += 1


@fast_kernel
def grid_totals(steps: np.ndarray, known: np.ndarray, y: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each node's total Gaussian weight and weighted label sum, less its own, however wide the window.

    In units of the bandwidth, exp(-|x - y|^2) is a multiple of the integral over z of
    exp(-2 |x - z|^2) exp(-2 |z - y|^2), and a sum over a grid of z gives that integral to 11 digits.

    `steps` (d x n, d <= 3) are coordinates from 0 in grid steps. `grid` holds zeros. Its last d axes
    of three have WIDTH points more than the coordinates span, and the last holds two values a point.
    """
    d, n = steps.shape
    totals = np.empty((n, 2))
    corner, widths, shares = np.zeros(3, np.int64), np.ones(3, np.int64), np.ones((3, WIDTH))
    line = np.empty(2 * WIDTH)
    rate = 2 * SPACING**2
    for spreading in (True, False):
        for i in range(n):
            for axis in range(3 - d, 3):
                step = steps[axis - 3 + d, i]
                corner[axis], widths[axis] = int(step), WIDTH
                offset = int(step) - step - (WIDTH // 2 - 1)
                share = math.sqrt(2 * rate / math.pi) ** 0.5 * math.exp(-rate * offset**2)
                ratio = math.exp(-rate * (2 * offset + 1))
                for k in range(WIDTH):
                    shares[axis, k] = share
                    share, ratio = share * ratio, ratio * math.exp(-2 * rate)
            for k in range(WIDTH):
                line[2 * k] = shares[2, k] * known[i] if spreading else 0.0
                line[2 * k + 1] = shares[2, k] * y[i] if spreading else 0.0
            first, length = np.uint64(2 * corner[2]), np.uint64(2 * widths[2])
            for a in range(widths[0]):
                for b in range(widths[1]):
                    share = shares[0, a] * shares[1, b]
                    row, column = np.uint64(corner[0] + a), np.uint64(corner[1] + b)
                    if spreading:
                        for k in range(length):
                            grid[row, column, first + k] += share * line[k]
                    else:
                        for k in range(length):
                            line[k] += share * grid[row, column, first + k]
            weight, total = -known[i], -y[i]
            for k in range(WIDTH):
                weight, total = weight + shares[2, k] * line[2 * k], total + shares[2, k] * line[2 * k + 1]
            totals[i, 0], totals[i, 1] = weight, total
    return totals


@kernel
def split_cells(
    coordinates: np.ndarray,
    order: np.ndarray,
    cells: np.ndarray,
    boxes: np.ndarray,
    roots: int,
    leaf_size: int,
) -> int:
    """Halve cells along their widest axis until they are small, and return how many there are.

    A row of `cells` is (start, stop, first child or 0); the first `roots` rows are given. `boxes[cell]`
    becomes the least and greatest coordinates. `coordinates` and `order` are permuted to match.
    """
    d, n = coordinates.shape
    sources = np.empty(n, np.uint32)
    spare = np.empty(n)
    waiting = np.empty(n + 1, np.int64)
    count = top = roots
    for root in range(roots):
        waiting[root] = root
    while top:
        top -= 1
        cell = waiting[top]
        start, stop = cells[cell, 0], cells[cell, 1]
        size = stop - start
        axis, widest = 0, 0.0
        for k in range(d):
            row = coordinates[k, start:stop]
            low = high = row[0]
            for i in range(size):
                low = row[i] if row[i] < low else low
                high = row[i] if row[i] > high else high
            boxes[cell, 0, k], boxes[cell, 1, k] = low, high
            if high - low > widest:
                axis, widest = k, high - low
        cells[cell, 2] = 0
        if size <= leaf_size:
            continue

        middle = boxes[cell, 0, axis] + widest / 2
        if middle >= boxes[cell, 1, axis]:  # the two ends are neighbouring floats
            middle = boxes[cell, 0, axis]
        row = coordinates[axis, start:stop]
        left = 0
        for i in range(size):  # writing to both ends spares an unpredictable branch
            sources[np.uint32(left)] = sources[np.uint32(size - 1 - i + left)] = i
            left += row[i] <= middle
        if widest == 0:
            left = size // 2
        for k in range(d + 1):
            row = coordinates[k, start:stop] if k < d else order[start:stop]
            for i in range(size):
                spare[i] = row[sources[i]]
            for i in range(size):
                row[i] = spare[i]

        cells[cell, 2] = count
        cells[count, 0], cells[count, 1] = start, start + left
        cells[count + 1, 0], cells[count + 1, 1] = start + left, stop
        waiting[top], waiting[top + 1] = count + 1, count
        top += 2
        count += 2
    return count
