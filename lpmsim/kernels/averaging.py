"""Local averages: centred labels, validation errors, and window sums on a line from running sums."""

from typing import Any

import numpy as np

from lpmsim.kernels.jit import fast_kernel, inline, kernel
from lpmsim.kernels.primitives import filler, lanes_at_least, loader, popcount, subtract_lanes

EPANECHNIKOV, BOX, TRIANGULAR, GAUSSIAN, SINC, HISTOGRAM = range(6)  # how a window is summed
SPARE = 8  # places tested at once as a window slides, and so the room that work arrays need past n
_WALKERS = 4  # windows that slide at once, each over its own part, so that none waits for another
_load_spare, _fill_spare = loader(SPARE), filler(SPARE)


@kernel
def centre_labels(labels: np.ndarray, known: np.ndarray) -> float:
    """Subtract the mean of the labels that are not NaN, zero the others, mark `known`, and return it."""
    first, excess, count = 0.0, 0.0, 0
    for label in labels:
        if not np.isnan(label):
            first = first if count else label
            excess += label - first  # summing differences makes the mean of equal labels exact
            count += 1
    mean = first + excess / max(count, 1)
    for i in range(len(labels)):
        known[i], labels[i] = (0.0, 0.0) if np.isnan(labels[i]) else (1.0, labels[i] - mean)
    return mean


@kernel
def weighted_means(
    totals: np.ndarray, known: np.ndarray, y: np.ndarray, centre: float, own: float
) -> np.ndarray:
    """From each row's weight and weighted sum, with `own` times the node's label. NaN for a weight of 0."""
    means = np.empty(len(y))
    for i in range(len(y)):
        weight = totals[i, 0] + own * known[i]
        means[i] = np.nan if weight == 0 else centre + (totals[i, 1] + own * y[i]) / weight
    return means


@fast_kernel
def add_squared_errors(totals: np.ndarray, y: np.ndarray, variance: float, errors: np.ndarray) -> None:
    """Add up each bandwidth's squared errors. An empty window is charged y^2 + `variance`."""
    for t in range(len(totals)):
        pairs, error = totals[t].reshape(2 * len(y)), 0.0
        for i in range(len(y)):
            miss = pairs[2 * i + 1] / pairs[2 * i] - y[i]
            error += y[i] * y[i] + variance if pairs[2 * i] == 0 else miss * miss
        errors[t] += error


@kernel
def last_of_least(errors: np.ndarray, tie: float) -> tuple[int, float]:
    """The last place whose error is within a factor `tie` of the least, and that bound."""
    least = errors[0]
    for error in errors:
        least = min(least, error)
    place = len(errors) - 1
    while errors[place] > least * tie:
        place -= 1
    return place, least * tie


@fast_kernel
def diameter(positions: np.ndarray, bounds: np.ndarray) -> float:
    """The longest distance found within a group by going to the farthest node twice, from the centroid.

    It is exact on a line, never below half the true diameter, and blind to rotation and node order.
    """
    d = positions.shape[1]
    longest, origin = 0.0, np.empty(d)
    for group in range(len(bounds) - 1):
        start, stop = bounds[group], bounds[group + 1]
        for k in range(d):
            total = 0.0
            for i in range(start, stop):
                total += positions[i, k]
            origin[k] = total / (stop - start)
        for _ in range(2):
            farthest, end = 0.0, start
            for i in range(start, stop):
                squared = 0.0
                for k in range(d):
                    squared += (positions[i, k] - origin[k]) ** 2
                if squared > farthest:
                    farthest, end = squared, i
            for k in range(d):
                origin[k] = positions[end, k]
        longest = max(longest, farthest)
    return np.sqrt(longest)


@kernel
def line_totals(
    x: np.ndarray,
    known: np.ndarray,
    y: np.ndarray,
    bounds: np.ndarray,
    code: int,
    running: np.ndarray,
    ends: np.ndarray,
    stretch: float,
    taus: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Set `totals[t, i]` to the weight and the weighted label sum of i's window under `taus[t]`, less i.

    `x` is sorted within each group, and the groups lie between consecutive `bounds`. Sums of squares about
    a distant origin lose their digits, so they start afresh every `stretch` bandwidths.
    `running` (7 (n + SPARE) floats) and `ends` (2 (n + SPARE) uint32) are work arrays.
    """
    room = len(x) + SPARE
    near, lows, highs = running[6 * room :], ends[:room], ends[room:]
    summed, origin = (0, 0), 0.0
    for group in range(len(bounds) - 1):
        for t in range(len(taus)):
            tau, inverse = taus[t], min(1 / taus[t], 1e150)
            reach = tau if code == BOX else np.nextafter(tau, 0.0)
            first = begin = bounds[group]
            while first < bounds[group + 1]:
                # The places from first to last have their windows between begin and end.
                while x[first] - x[begin] > reach:
                    begin += 1
                last = _first_beyond(x, first, bounds[group + 1], x[first], stretch * tau)
                end = _first_beyond(x, last, bounds[group + 1], x[last - 1], reach)
                if summed != (begin, end):
                    summed, origin = (begin, end), (x[begin] + x[end - 1]) / 2
                    _run_sums(x, known, y, begin, end, origin, running, near)
                size = end - begin
                _find_windows(near, size, reach, lows, highs)
                # A total weight below this has lost half its digits, and is summed again term by term.
                faint = (
                    0.5 if code == BOX else 1e-8 * (running[6 * size] + running[6 * size + 2] * inverse**2)
                )
                for i in range(np.uint64(first - begin), np.uint64(last - begin)):
                    place, low, high = i + np.uint64(begin), np.uint64(lows[i]), np.uint64(highs[i])
                    weight, total = _window(running, low, i, high, near[i] - origin, inverse, code)
                    weight, total = weight - known[place], total - y[place]
                    if weight < faint:
                        weight = total = 0.0
                        if running[6 * lows[i]] + known[place] < running[6 * highs[i]]:
                            for j in range(begin + lows[i], begin + highs[i]):
                                u = abs(x[j] - near[i]) * inverse
                                phi = (
                                    0.0
                                    if j == place
                                    else max(1 - (u * u if code == EPANECHNIKOV else u), 0.0)
                                )
                                weight, total = weight + phi * known[j], total + phi * y[j]
                    totals[t, place, 0], totals[t, place, 1] = weight, total
                first = last


@inline
def _first_beyond(x: np.ndarray, low: int, high: int, origin: float, reach: float) -> int:
    while low < high:
        middle = (low + high) >> 1
        within = x[np.uint64(middle)] - origin <= reach
        low, high = middle + 1 if within else low, high if within else middle
    return low


@inline
def _run_sums(
    x: np.ndarray,
    known: np.ndarray,
    y: np.ndarray,
    begin: int,
    end: int,
    origin: float,
    running: np.ndarray,
    near: np.ndarray,
) -> None:
    """Six running sums to a place, of 1, u and u^2 times counts and then labels; and x padded in `near`."""
    sums = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(end - begin + 1):
        for k in range(6):
            running[6 * i + k] = sums[k]
        j = np.uint64(min(begin + i, end - 1))
        near[i], u, count, label = x[j], x[j] - origin, known[j], y[j]
        w0, w1, w2, y0, y1, y2 = sums
        sums = w0 + count, w1 + count * u, w2 + count * u * u, y0 + label, y1 + label * u, y2 + label * u * u
    for k in range(SPARE):
        near[end - begin + k] = np.inf


@inline
def _find_windows(x: np.ndarray, size: int, reach: float, lows: np.ndarray, highs: np.ndarray) -> None:
    """Place i's window runs from lows[i] up to highs[i]. `x` is infinite past `size`."""
    part = (size + _WALKERS - 1) // _WALKERS
    for start in range(0, _WALKERS * part, part):
        highs[start] = _first_beyond(x, min(start, size), size, x[start], reach)
    for step in range(1, part):
        for walker in range(_WALKERS):
            i = np.uint64(walker * part + step)
            high, entered = np.uint64(highs[i - np.uint64(1)]), np.uint64(SPARE)
            while entered == np.uint64(SPARE):
                steps = subtract_lanes(_load_spare(x, high), _fill_spare(x[i]))
                entered = np.uint64(popcount(lanes_at_least(_fill_spare(reach), steps)))
                high += entered
            highs[i] = high
    # A window starts just past the last place whose own window stops short of it.
    for j in range(size):
        lows[j] = 0
    for j in range(size):
        lows[highs[j]] = j + 1
    low = lows[0]
    for j in range(size):
        lows[j] = low = max(low, lows[j])


@inline
def _window(
    running: np.ndarray, low: Any, i: Any, high: Any, u: float, inverse: float, code: int
) -> tuple[float, float]:
    """The kernel-weighted count and label sum about u."""
    w0, w1, w2, y0, y1, y2 = _between(running, low, high)
    if code == EPANECHNIKOV:
        curvature = inverse * inverse
        zeroth, first = 1 - u * u * curvature, 2 * u * curvature
        return zeroth * w0 + first * w1 - curvature * w2, zeroth * y0 + first * y1 - curvature * y2
    if code == BOX:
        return w0, y0
    left_w0, left_w1, _, left_y0, left_y1, _ = _between(running, low, i)
    return (
        w0 + inverse * (u * (w0 - 2 * left_w0) - (w1 - 2 * left_w1)),
        y0 + inverse * (u * (y0 - 2 * left_y0) - (y1 - 2 * left_y1)),
    )


@inline
def _between(running: np.ndarray, low: np.uint64, high: np.uint64) -> tuple[float, ...]:
    a, b = np.int64(np.uint32(low)) * 6, np.int64(np.uint32(high)) * 6
    return (
        running[b] - running[a],
        running[b + 1] - running[a + 1],
        running[b + 2] - running[a + 2],
        running[b + 3] - running[a + 3],
        running[b + 4] - running[a + 4],
        running[b + 5] - running[a + 5],
    )
