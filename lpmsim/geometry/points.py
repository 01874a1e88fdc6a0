"""Clouds of points: distances, k-d trees, and laying estimated positions over the true ones."""

import math
from typing import NamedTuple

import numpy as np

from lpmsim.kernels.windows import split_cells

TURN = 2 * math.pi


def angles_of(positions: np.ndarray) -> np.ndarray:
    return np.arctan2(positions[..., 1], positions[..., 0])


def on_circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def distances_between(x: np.ndarray, z: np.ndarray, circular: bool = False) -> np.ndarray:
    """Distances between positions that broadcast together: Euclidean, or along the unit circle."""
    if circular:
        gaps = np.abs(angles_of(x) - angles_of(z))
        return np.minimum(gaps, TURN - gaps)
    if x.shape[-1] == 1:
        return np.abs(x[..., 0] - z[..., 0])
    steps = x - z
    return np.sqrt(np.einsum("...k,...k->...", steps, steps))


def widened(positions: np.ndarray, d: int) -> np.ndarray:
    """`positions` with zeros added, so that they have at least d coordinates."""
    missing = d - positions.shape[1]
    return np.pad(positions, ((0, 0), (0, missing))) if missing > 0 else positions


def procrustes(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
    """`estimate` after the shift, rotation, reflection and scaling that bring it closest to `truth` in
    least squares, and that scale. Both are n x d.
    """
    shares = np.full(len(truth), 1 / len(truth))
    centre = np.dot(shares, truth)
    centred = estimate - estimate[0]  # so that coincident points centre to exactly 0
    centred -= np.dot(shares, centred)
    cross = np.dot(centred.T, truth - centre)
    if len(cross) == 1:
        rotation, agreement = np.sign(cross), abs(cross.item())
    else:
        left, singular_values, right = np.linalg.svd(cross)
        rotation, agreement = left @ right, singular_values.sum()
    spread = np.vdot(centred, centred)
    scale = float(agreement / spread) if spread > 0 else 0.0
    return centre + np.dot(centred, scale * rotation), scale


def align_angles(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The angles `estimate` after the rotation and reflection that minimise the largest arc to `truth`."""
    fits = []
    for mirrored in (estimate, -estimate):
        residuals = np.sort((truth - mirrored) % TURN)
        gaps = np.diff(residuals, append=residuals[0] + TURN)
        widest = gaps.argmax()
        # The residuals fill the arc opposite their widest gap: turn to its middle.
        fits.append((gaps[widest], mirrored + residuals[widest] + gaps[widest] / 2 + math.pi))
    return max(fits, key=lambda fit: fit[0])[1] % TURN


class KDTree(NamedTuple):
    order: np.ndarray  # the node in each place
    coordinates: np.ndarray  # d x n, by place
    cells: np.ndarray  # rows of (first place, stop, first of two children or 0); the roots come first
    boxes: np.ndarray  # cells x 2 x d: the least and the greatest coordinates


def kd_tree(positions: np.ndarray, leaf_size: int, bounds: np.ndarray | None = None) -> KDTree:
    """A tree over n x d positions, or one over each run of rows between consecutive `bounds`."""
    n, d = positions.shape
    bounds = np.array([0, n]) if bounds is None else bounds
    roots = len(bounds) - 1
    coordinates = np.array(positions.T, float, order="C")
    order = np.arange(n, dtype=float)  # as floats, it moves with the same loop as the coordinates
    cells, boxes = np.empty((2 * n, 3), np.int64), np.empty((2 * n, 2, d))  # few pages are ever touched
    cells[:roots, 0], cells[:roots, 1] = bounds[:-1], bounds[1:]
    count = split_cells(coordinates, order, cells, boxes, roots, leaf_size)
    return KDTree(order.astype(np.int32), coordinates, cells[:count], boxes[:count])


def kd_forest(positions: np.ndarray, leaf_size: int, groups: np.ndarray) -> tuple[KDTree, np.ndarray]:
    """A tree over each group's positions, and the places at which the groups start and the last one ends."""
    by_group, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    bounds = np.concatenate([[0], sizes[sizes > 0].cumsum()])
    tree = kd_tree(positions[by_group], leaf_size, bounds)
    return tree._replace(order=by_group[tree.order]), bounds
