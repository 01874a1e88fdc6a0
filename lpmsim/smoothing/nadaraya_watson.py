"""Nadaraya-Watson averaging, over positions or given distances."""

import math
from typing import NamedTuple

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.geometry.points import TURN, angles_of
from lpmsim.kernels.averaging import diameter
from lpmsim.smoothing.windows import (
    KERNELS,
    Kernel,
    KernelName,
    Labels,
    LineWindows,
    MatrixWindows,
    SpaceWindows,
    bandwidth_grid,
    best_bandwidth,
)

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
