"""What an estimator of edge probabilities may return in place of a bare matrix."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.core.matrices import BlockMatrix


def seriation(matrix: np.ndarray, symmetric: bool) -> np.ndarray:
    """By row mean or, for a graph, along the Fiedler vector: whichever makes the smoother picture."""
    orders = [np.argsort(-matrix.mean(axis=1), kind="stable")]
    if symmetric and len(matrix) > 2:
        orders.append(np.argsort(_fiedler_vector(matrix), kind="stable"))
    return min(orders, key=lambda order: _roughness(matrix, order))


def _fiedler_vector(weights: np.ndarray) -> np.ndarray:
    from scipy.sparse.linalg import LinearOperator, eigsh

    # A faint link between all pairs keeps isolated nodes and separate components in one problem.
    faint = 1e-3 * weights.mean() or 1.0
    scale = (weights.sum(axis=1) + faint * len(weights)) ** -0.5
    normalised = LinearOperator(
        weights.shape, lambda v: scale * (weights @ (scale * v) + faint * (scale @ v)), dtype=float
    )
    return scale * eigsh(normalised, 2, which="LA", tol=1e-6, rng=0)[1][:, 0]


def _roughness(matrix: np.ndarray, order: np.ndarray) -> float:
    return sum(float(np.abs(matrix[i] - matrix[j]).sum()) for i, j in pairwise(order))


_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Posterior:
    """Draws of theta from a posterior over block models."""

    draws: list[BlockMatrix] = field(repr=False)
    r_hat: float  # split R-hat over the chains; above about 1.1, they disagree
    radius: float = 1.0  # a sweep reports the mass outside this multiple of the minimax rate

    @property
    def k(self) -> dict[int, float]:
        """The probability of each number of classes."""
        values, counts = np.unique([len(draw.levels) for draw in self.draws], return_counts=True)
        return {int(k): int(count) / len(self.draws) for k, count in zip(values, counts, strict=True)}

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, n x n each, of the equal-tailed credible interval of every entry."""
        if not 0 < level < 1:
            raise InputError(f"level = {level!r}: should lie between 0 and 1")
        members, group_of = always_together(np.array([draw.rows for draw in self.draws]))
        groups = len(members)
        ends = np.empty((2, groups, groups))
        step = max(1, _VALUES_AT_ONCE // (groups * len(self.draws)))
        for start in range(0, groups, step):
            rows, columns = members[start : start + step], members[start:]
            values = [draw.levels[draw.rows[rows]][:, draw.rows[columns]] for draw in self.draws]
            band = np.quantile(np.stack(values, axis=-1), [(1 - level) / 2, (1 + level) / 2], axis=-1)
            ends[:, start : start + step, start:] = band
            ends[:, start:, start : start + step] = band.transpose(0, 2, 1)
        return BlockMatrix(ends[0], group_of)(), BlockMatrix(ends[1], group_of)()


def always_together(labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the nodes (columns) that share a class in every labeling: one member of each, and the groups."""
    histories = np.ascontiguousarray(labelings.T)
    as_bytes = histories.view(f"V{histories.strides[0]}").ravel()
    _, members, group_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    return members, group_of


@dataclass(frozen=True, eq=False)
class GraphonFit:
    """An estimate of edge probabilities, or of the expectation of a rectangular matrix."""

    estimate: np.ndarray | BlockMatrix = field(repr=False)
    partition: BlockMatrix | None = field(default=None, repr=False)  # the classes, if the method finds any
    positions: np.ndarray | None = field(default=None, repr=False)  # n x d, if the method finds any
    posterior: Posterior | None = None
    extras: dict[str, float] = field(default_factory=dict)  # figures particular to this estimator

    @classmethod
    def of_blocks(cls, blocks: BlockMatrix) -> "GraphonFit":
        return cls(
            blocks, partition=blocks, extras={} if blocks.columns is None else {"l": blocks.levels.shape[1]}
        )

    @cached_property
    def theta(self) -> np.ndarray:
        """The dense estimate. For a graph it is symmetric and within [0, 1], with a zero diagonal."""
        return self.estimate() if isinstance(self.estimate, BlockMatrix) else self.estimate

    @property
    def blocks(self) -> np.ndarray | None:
        """The class of each node, or of each row."""
        return None if self.partition is None else self.partition.rows

    @property
    def column_blocks(self) -> np.ndarray | None:
        return None if self.partition is None else self.partition.columns

    @property
    def levels(self) -> np.ndarray | None:
        """The expectation for each pair of classes."""
        return None if self.partition is None else self.partition.levels

    @property
    def k(self) -> int | None:
        return None if self.partition is None else len(self.partition.levels)

    @cached_property
    def order(self) -> np.ndarray:
        """The nodes in an order that shows the structure: draw `theta[np.ix_(order, order)]`."""
        if self.partition is not None:
            classes = seriation(self.partition.levels, symmetric=self.partition.columns is None)
            return np.argsort(np.argsort(classes)[self.partition.rows], kind="stable")
        if self.positions is not None and self.positions.shape[1] == 1:
            return np.argsort(self.positions[:, 0], kind="stable")
        return seriation(self.theta, np.array_equal(self.theta, self.theta.T) and self.theta.min() >= 0)
