"""Nadaraya-Watson averaging for every bandwidth of a grid: on a line, in space, or on given distances."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.geometry.points import TURN, angles_of, kd_tree
from lpmsim.kernels.averaging import (
    BOX,
    EPANECHNIKOV,
    GAUSSIAN,
    HISTOGRAM,
    SINC,
    SPARE,
    TRIANGULAR,
    add_squared_errors,
    centre_labels,
    diameter,
    last_of_least,
    line_totals,
    weighted_means,
)
from lpmsim.kernels.jit import one_blas_thread
from lpmsim.kernels.windows import SPACING, WIDTH, cell_moments, grid_totals, matrix_totals, tree_totals

KernelName = Literal["epanechnikov", "box", "triangular", "gaussian", "sinc"]

WIDEST, NARROWEST, POINTS = 0.7, 0.005, 30  # as shares of the diameter
RATIO = (WIDEST / NARROWEST) ** (1 / (POINTS - 1))
_TIE = 1 + 1e-9  # scores this close differ by rounding alone

# Bandwidths that one set of running sums spans. A score needs fewer digits than a prediction.
_FIT_STRETCH, _VALIDATION_STRETCH = 8.0, 256.0

EXACT_VALIDATION = 2000  # labels; past it, cross-validation lumps distant nodes together
_OPENING = 0.75  # a lump's diagonal over its distance, at most
_STEP = 2048  # nodes between returns to Python
_UNDERFLOW = 26.5  # bandwidths past which a Gaussian weight is 0

# Some bandwidths of the grid, some labelled nodes, and their windows: bandwidths x nodes x (weight, sum).
Batch = tuple[slice, slice, np.ndarray]
Batches = Callable[[np.ndarray], Iterable[Batch]]  # those of a grid

# (nodes, code, scales, K) -> nodes x 2 K, as kernels/windows.py describes.
RowTotals = Callable[[slice, int, np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Kernel:
    code: int  # its number in compiled code
    phi: Callable[[np.ndarray], np.ndarray]
    M1: float  # phi(t) >= 1/2 up to M1
    M2: float = 1.0  # phi(t) = 0 past M2
    reach: float = 1.0  # phi(t) is lost in rounding past it
    quadratic: bool = False  # phi is linear in t^2 up to M2


KERNELS = {
    "epanechnikov": Kernel(
        EPANECHNIKOV, lambda t: np.maximum(1 - t * t, 0), math.sqrt(1 / 2), quadratic=True
    ),
    "box": Kernel(BOX, lambda t: np.where(t <= 1, 1.0, 0.0), 1.0, quadratic=True),
    "triangular": Kernel(TRIANGULAR, lambda t: np.maximum(1 - t, 0), 0.5),
    "gaussian": Kernel(GAUSSIAN, lambda t: np.exp(-t * t), math.sqrt(math.log(2)), math.inf, reach=6.0),
    "sinc": Kernel(SINC, np.sinc, 0.6033545644016143, math.inf, reach=math.inf),
}


class Labels(NamedTuple):
    """Centring keeps the digits of labels that lie far from 0."""

    known: np.ndarray  # 1.0 or 0.0
    centred: np.ndarray  # 0 where unknown
    centre: float

    @classmethod
    def of(cls, labels: np.ndarray) -> Labels:
        """From labels with NaN for the unknown."""
        centred, known = np.array(labels, float), np.empty(len(labels))
        return cls(known, centred, centre_labels(centred, known))

    def averages(self, totals: np.ndarray, own_label: bool = False) -> np.ndarray:
        """From n x 2: each node's total weight and weighted sum over the others. NaN for a weight of 0."""
        return weighted_means(totals, self.known, self.centred, self.centre, float(own_label))


def bandwidth_grid(diameter: float, n: int, d: int) -> np.ndarray:
    """Increasing bandwidths. With many labels it goes on down, until a window holds about five."""
    if diameter > 1e140:
        raise InputError(
            f"a distance of {diameter:g} is too large to square: use infinity for an unknown one"
        )
    extra = math.log(NARROWEST / (2.5 / max(n, 1)) ** (1 / d), RATIO)
    return (diameter if diameter > 1e-140 else 1.0) * _shares(POINTS + max(0, round(extra)))


@cache
def _shares(points: int) -> np.ndarray:
    return WIDEST * RATIO ** np.arange(1 - points, 1)


def best_bandwidth(grid: np.ndarray, y: np.ndarray, batches: Batches) -> tuple[float, bool]:
    """The bandwidth that best predicts each centred label in `y` from the others, and if it is at an edge.

    If the widest wins, the search goes on to twice the diameter, since windows may still be empty.
    """
    covers_all = 2 * float(grid[-1]) / WIDEST
    if len(y) < 2:
        return covers_all, True
    best, useful = _search(grid, y, batches)
    at_edge = best in (0, len(grid) - 1)
    if best == len(grid) - 1:
        grid = grid[-1] * RATIO ** np.arange(7)
        best, useful = _search(grid, y, batches)
    return (float(grid[best]), at_edge) if useful else (covers_all, True)


def _search(grid: np.ndarray, y: np.ndarray, batches: Batches) -> tuple[int, bool]:
    """The widest bandwidth of least error, and whether it beats leaving every window empty.

    A node with an empty window is charged the expected error of guessing a label drawn at random.
    That ignores a shift of the labels, and it costs more than their mean, so emptiness never pays.
    """
    variance, errors = float(y @ y) / len(y), np.zeros(len(grid))
    for bandwidths, nodes, totals in batches(grid):
        add_squared_errors(totals, y[nodes], variance, errors[bandwidths])
    best, good_enough = last_of_least(errors, _TIE)
    return best, good_enough < 2 * len(y) * variance


@cache
def _bins(kernel: Kernel, points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a grid from 1: the histogram's scales, and each bandwidth's intercepts and slopes in the bins."""
    below, per_step = (0, 1) if kernel.quadratic else (16, 2)
    steps = np.arange(
        -below * per_step, (points - 1 + math.ceil(math.log(kernel.reach, RATIO))) * per_step + 1
    )
    ends = RATIO ** (2 * steps / per_step)
    starts, stops = np.r_[0, ends[:-1] * (1 + 1e-9)], ends * (1 - 1e-9)
    taus = RATIO ** np.arange(points)[:, None]
    at_starts, at_stops = kernel.phi(np.sqrt(starts) / taus), kernel.phi(np.sqrt(stops) / taus)
    at_starts[np.sqrt(starts) > kernel.reach * taus] = at_stops[np.sqrt(starts) > kernel.reach * taus] = 0
    slopes = (at_stops - at_starts) / (stops - starts)
    beyond = ((0, 0), (0, 1))  # a last bin, which no bandwidth weighs
    scales = np.array([ends[0], per_step / math.log2(RATIO**2)])
    return scales, np.pad(at_starts - slopes * starts, beyond), np.pad(slopes, beyond)


def histogram_batches(
    row_totals: RowTotals, n: int, step: int, kernel: Kernel, grid: np.ndarray
) -> Iterator[Batch]:
    """The windows of n nodes under every bandwidth of `grid`, `step` nodes at a time.

    It takes one pass over the pairs. Each node's distances are binned on a log scale whose edges include the
    bandwidths. Within a bin a kernel is taken as linear in the squared distance, which is exact for the box
    and Epanechnikov kernels, within 0.002 for the Gaussian and within 0.02 for the triangular. The sinc
    kernel swings too fast for that, and is summed directly.
    """
    chunks = (slice(first, first + step) for first in range(0, n, step))
    if kernel is KERNELS["sinc"]:
        for nodes in chunks:
            totals = row_totals(nodes, kernel.code, grid, len(grid)).reshape(-1, 2, len(grid))
            yield slice(None), nodes, np.ascontiguousarray(totals.transpose(2, 0, 1))
        return
    scales, intercepts, slopes = _bins(kernel, len(grid))
    scales, weights = scales * [grid[0] ** 2, 1], np.hstack([intercepts, slopes / grid[0] ** 2])
    for nodes in chunks:
        moments = row_totals(nodes, HISTOGRAM, scales, weights.shape[1]).reshape(-1, weights.shape[1])
        with one_blas_thread():  # on a busy machine, BLAS's threads would wait far longer than they work
            totals = weights @ moments.T
        yield slice(None), nodes, totals.reshape(len(grid), -1, 2)


class LineWindows:
    """`order` lists the rows in the order of `y` and of every result."""

    def __init__(
        self, positions: np.ndarray, bounds: np.ndarray, known: np.ndarray, y: np.ndarray, kernel: Kernel
    ) -> None:
        x = positions[:, 0]
        self.order = x.argsort()
        if len(bounds) > 2:
            self.order = self.order[bounds.searchsorted(self.order, "right").argsort(kind="stable")]
        self.known, self.y = known[self.order], y[self.order]
        work = np.empty(7 * (len(x) + SPARE)), np.empty(2 * (len(x) + SPARE), np.uint32)
        self._data = x[self.order], self.known, self.y, bounds, kernel.code, *work

    def totals(self, tau: float) -> np.ndarray:
        totals = np.empty((1, len(self.y), 2))
        line_totals(*self._data, _FIT_STRETCH, np.array([tau]), totals)
        return totals[0]

    def batches(self, grid: np.ndarray) -> Iterator[Batch]:
        """Each batch overwrites the last."""
        step = min(len(grid), max(1, 2**14 // len(self.y)))
        totals = np.empty((step, len(self.y), 2))
        for first in range(0, len(grid), step):
            taus = grid[first : first + step]
            line_totals(*self._data, _VALIDATION_STRETCH, taus, totals)
            yield slice(first, first + step), slice(None), totals[: len(taus)]


class SpaceWindows:
    """`order` lists the rows in the order of `y` and of every result. Coordinates wrap at `period`."""

    def __init__(
        self,
        positions: np.ndarray,
        bounds: np.ndarray,
        known: np.ndarray,
        y: np.ndarray,
        kernel: Kernel,
        period: float,
    ) -> None:
        tree = kd_tree(positions, 32 if len(y) <= EXACT_VALIDATION else 8, bounds)
        self.order, self._tree = tree.order, (tree.coordinates, tree.cells, tree.boxes)
        self.known, self.y = known[self.order], y[self.order]
        self._moments = cell_moments(*self._tree, self.known, self.y)
        self._bounds, self._kernel, self._period = bounds, kernel, period
        self._places = np.arange(len(y))

    def totals(self, tau: float) -> np.ndarray:
        totals = np.zeros((len(self.y), 2))
        if self._kernel is not KERNELS["gaussian"]:
            self._fill(totals, self._places, tau, self._kernel.reach)
            return totals
        self._fill_by_grid(totals, tau)
        # Where the total weight is small, what a shortcut leaves out would show.
        self._fill(totals, np.flatnonzero(totals[:, 0] < 1), tau, self._kernel.reach)
        self._fill(totals, np.flatnonzero(totals[:, 0] < 1e-3), tau, _UNDERFLOW)
        return totals

    def batches(self, grid: np.ndarray) -> Iterator[Batch]:
        exact = len(self.y) <= EXACT_VALIDATION or self._kernel is KERNELS["sinc"]
        reach, opening = self._kernel.reach * grid[-1], 0.0 if exact else _OPENING

        def row_totals(nodes: slice, code: int, scales: np.ndarray, width: int) -> np.ndarray:
            return self._totals(self._places[nodes], reach, opening, code, scales, width)

        # Small steps stay in the cache and reuse their memory, and large ones spare calls.
        step = min(_STEP, max(128, len(self.y) // 16))
        return histogram_batches(row_totals, len(self.y), step, self._kernel, grid)

    def _fill(self, totals: np.ndarray, places: np.ndarray, tau: float, reach: float) -> None:
        for first in range(0, len(places), _STEP):
            some = places[first : first + _STEP]
            totals[some] = self._totals(some, reach * tau, 0.0, self._kernel.code, np.array([tau]), 1)

    def _fill_by_grid(self, totals: np.ndarray, tau: float) -> None:
        """Fill the groups whose nodes are so dense, at this bandwidth, that a grid is the cheaper way."""
        coordinates, _, boxes = self._tree
        d, sizes = len(coordinates), np.diff(self._bounds)
        if d > 3 or self._period < np.inf:
            return
        shapes = np.floor((boxes[: len(sizes), 1] - boxes[: len(sizes), 0]) / (SPACING * tau)) + WIDTH
        for group in np.flatnonzero(shapes.prod(axis=1) <= 2 * (sizes - 1000)):
            members = slice(*self._bounds[group : group + 2])
            steps = (coordinates[:, members] - boxes[group, 0, :, None]) / (SPACING * tau)
            shape = np.r_[np.ones(3 - d), shapes[group]] * [1, 1, 2]
            totals[members] = grid_totals(
                steps, self.known[members], self.y[members], np.zeros(shape.astype(int))
            )

    def _totals(
        self, places: np.ndarray, reach: float, opening: float, code: int, scales: np.ndarray, width: int
    ) -> np.ndarray:
        roots = self._bounds.searchsorted(places, side="right") - 1
        totals = np.empty((len(places), 2 * width))
        data = *self._tree, self._moments, self.known, self.y, self._period
        tree_totals(*data, places, roots, reach, opening, code, scales, totals)
        return totals


def as_lengths(distances: np.ndarray) -> np.ndarray:
    """As floats. In an unsigned type, as in `hop_distances`, the maximum means unreachable."""
    lengths = np.array(distances, float, order="C")
    if distances.dtype.kind == "u":
        lengths[distances == np.iinfo(distances.dtype).max] = np.inf
    return lengths


class MatrixWindows:
    """Row i holds the distances from node i. `y` holds the known labels alone."""

    def __init__(self, distances: np.ndarray, labels: Labels, kernel: Kernel) -> None:
        n = len(labels.known)
        if distances.shape != (n, n):
            raise InputError(f"the distances have shape {distances.shape}: they should be ({n}, {n})")
        if not distances.min(initial=0) >= 0:
            raise InputError("a distance is negative or NaN: use infinity for an unknown one")
        self._distances, self._labels, self._kernel = distances, labels, kernel
        self._labelled = np.flatnonzero(labels.known)
        self.y = labels.centred[self._labelled]
        self._step = max(1, 2**17 // max(n, 1))
        self._chunks = np.split(np.arange(n), range(self._step, n, self._step))

    def diameter(self) -> float:
        blocks = (as_lengths(self._distances[nodes]) for nodes in self._chunks)
        return max(float(np.where(block < np.inf, block, 0).max(initial=0)) for block in blocks)

    def totals(self, tau: float) -> np.ndarray:
        return np.vstack(
            [self._totals(nodes, self._kernel.code, np.array([tau]), 1) for nodes in self._chunks]
        )

    def batches(self, grid: np.ndarray) -> Iterator[Batch]:
        def row_totals(nodes: slice, code: int, scales: np.ndarray, width: int) -> np.ndarray:
            return self._totals(self._labelled[nodes], code, scales, width)

        return histogram_batches(row_totals, len(self.y), self._step, self._kernel, grid)

    def _totals(self, nodes: np.ndarray, code: int, scales: np.ndarray, width: int) -> np.ndarray:
        totals = np.empty((len(nodes), 2 * width))
        rows = as_lengths(self._distances[nodes])
        matrix_totals(rows, nodes, self._labels.known, self._labels.centred, code, scales, totals)
        return totals


MAX_SINC_NODES = 20_000
MAX_NODES_PAST_4_DIMENSIONS = 200_000


def smoothing_memory(n: int, d: int, kernel: str) -> float:
    """Peak bytes to average over n positions. Past the limits of the quadratic cases it raises InputError."""
    if kernel == "sinc" and n > MAX_SINC_NODES:
        raise InputError(
            f"the sinc kernel weighs every pair, so it takes at most {MAX_SINC_NODES:,} nodes, not {n:,}. "
            "Use another kernel"
        )
    if d > 4 and n > MAX_NODES_PAST_4_DIMENSIONS:
        raise InputError(
            f"averaging in {d} dimensions visits most pairs, so it takes at most "
            f"{MAX_NODES_PAST_4_DIMENSIONS:,} nodes, not {n:,}. Use d = 4 or less"
        )
    return (200.0 + 60 * d) * n + 2e7


class Smoothed(NamedTuple):
    values: np.ndarray  # NaN where there is nothing to average
    tau: float
    at_edge: bool  # cross-validation found no best bandwidth inside its grid


def nadaraya_watson(
    positions: np.ndarray,
    labels: np.ndarray,
    *,
    groups: np.ndarray | None = None,
    circular: bool = False,
    kernel: KernelName = "epanechnikov",
    tau: float | None = None,
    own_label: bool = False,
) -> Smoothed:
    """At each of n x d positions, the mean of the known labels weighted by phi(distance / tau).

    labels: NaN where unknown.
    groups: nodes in different groups are infinitely far apart.
    circular: positions are n x 2 on the unit circle, and distance is arc length.
    tau: by default, chosen by leave-one-out cross-validation.
    own_label: whether a node's own label counts in its mean.
    """
    y = Labels.of(labels)
    points = _checked_points(positions, len(y.known), circular)
    smoothing_memory(len(points), points.shape[1], kernel)
    if tau is not None and not 0 < tau < math.inf:
        raise InputError(f"tau = {tau}: should be positive and finite")
    phi, rows = KERNELS[kernel], slice(None) if groups is None else np.argsort(groups, kind="stable")
    points, known, centred = points[rows], y.known[rows], y.centred[rows]
    groups = None if groups is None else groups[rows]
    bounds = _bounds(groups, len(points))
    windows, at_edge = _windows(points, bounds, known, centred, phi, circular), False

    if tau is None:
        count = int(np.count_nonzero(known))
        grid = bandwidth_grid(math.pi if circular else diameter(points, bounds), count, points.shape[1])
        labelled = windows
        if 0 < count < len(known):
            kept = known.nonzero()[0]
            bounds = _bounds(None if groups is None else groups[kept], count)
            labelled = _windows(points[kept], bounds, known[kept], centred[kept], phi, circular)
        tau, at_edge = best_bandwidth(grid, labelled.y[:count], labelled.batches)

    values, in_order = np.empty(len(points)), Labels(windows.known, windows.y, y.centre)
    nodes = windows.order if isinstance(rows, slice) else rows[windows.order]
    values[nodes] = in_order.averages(windows.totals(float(tau)), own_label)
    return Smoothed(values, float(tau), at_edge)


def nadaraya_watson_on_distances(
    distances: np.ndarray,
    labels: np.ndarray,
    *,
    kernel: KernelName = "epanechnikov",
    tau: float | None = None,
    own_label: bool = False,
) -> Smoothed:
    """`nadaraya_watson` on an n x n matrix, whose row i holds the distances from node i.

    Infinity, or the maximum of an unsigned type, means unreachable. The diagonal counts as 0.
    """
    y = Labels.of(labels)
    windows, at_edge = MatrixWindows(distances, y, KERNELS[kernel]), False
    if tau is None:
        grid = bandwidth_grid(windows.diameter(), len(windows.y), 1)
        tau, at_edge = best_bandwidth(grid, windows.y, windows.batches)
    return Smoothed(y.averages(windows.totals(float(tau)), own_label), float(tau), at_edge)


def _checked_points(positions: np.ndarray, n: int, circular: bool) -> np.ndarray:
    """A fresh n x d array; on the circle, of angles."""
    points = np.array(positions, float, order="C")
    if points.ndim not in (1, 2) or len(points) != n or points.size == 0:
        raise InputError(
            f"the positions have shape {points.shape}: they should have a row for each of {n} nodes"
        )
    if np.count_nonzero(np.abs(points) < 1e150) < points.size:
        raise InputError("a position is NaN, infinite or too large to square")
    return (angles_of(points) if circular else points).reshape(n, -1)


def _bounds(groups: np.ndarray | None, n: int) -> np.ndarray:
    """Where each run of equal `groups` starts, and n."""
    if groups is None:
        return np.array([0, n])
    return np.concatenate([[0], (groups[1:] != groups[:-1]).nonzero()[0] + 1, [n]])


def _windows(
    points: np.ndarray, bounds: np.ndarray, known: np.ndarray, y: np.ndarray, kernel: Kernel, circular: bool
) -> LineWindows | SpaceWindows:
    if points.shape[1] == 1 and not circular and kernel.M2 == 1:
        return LineWindows(points, bounds, known, y, kernel)
    return SpaceWindows(points, bounds, known, y, kernel, TURN if circular else math.inf)
