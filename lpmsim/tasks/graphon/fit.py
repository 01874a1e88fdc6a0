"""What an estimator of edge probabilities may return in place of a bare matrix."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph, node_numbers
from lpmsim.core.matrices import BlockMatrix, FactoredMatrix, probabilities_at, require_dense

Matrix = np.ndarray | FactoredMatrix

_VALUES_AT_ONCE = 2**23
_FEWEST_LANDMARKS = 32


@dataclass(frozen=True, repr=False)
class Posterior:
    """Draws of theta from a posterior over block models.

    draws: a BlockMatrix for each draw, chain after chain.
    r_hat: split R-hat over the chains. Above about 1.1, they disagree.
    radius: a sweep reports the mass outside this multiple of the minimax rate.

    >>> import lpmsim
    >>> graph = lpmsim.draw_sample("sbm", n=60, k=2, within=0.9, between=0.1).graph
    >>> posterior = lpmsim.estimate_graphon(graph, "bayes", chains=2).posterior
    >>> posterior.k, posterior.interval(0.9)[0].shape
    ({2: 1.0}, (60, 60))
    """

    draws: list[BlockMatrix]
    r_hat: float
    radius: float = 1.0

    def __repr__(self) -> str:
        return f"Posterior({len(self.draws):,} draws, r_hat={self.r_hat:.3g})"

    @property
    def k(self) -> dict[int, float]:
        """The probability of each number of classes."""
        values, counts = np.unique([len(draw.levels) for draw in self.draws], return_counts=True)
        return {int(k): int(count) / len(self.draws) for k, count in zip(values, counts, strict=True)}

    def interval(self, level: float = 0.9, nodes: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, n x n each, of the equal-tailed credible interval of every entry.

        nodes: the numbers of m nodes, for the m x m entries among them alone.
        """
        if not 0 < level < 1:
            raise InputError(f"level = {level!r}: should lie between 0 and 1")
        labelings = np.array([draw.rows for draw in self.draws])
        if nodes is not None:
            labelings = labelings[:, node_numbers(np.asarray(nodes), labelings.shape[1])]
        require_dense(labelings.shape[1], "an interval for every entry", "give `nodes`")
        members, group_of = always_together(labelings)
        groups = len(members)
        ends = np.empty((2, groups, groups))
        step = max(1, _VALUES_AT_ONCE // (groups * len(self.draws)))
        for start in range(0, groups, step):
            rows, columns = members[start : start + step], members[start:]
            values = [
                draw.levels[labels[rows]][:, labels[columns]]
                for draw, labels in zip(self.draws, labelings, strict=True)
            ]
            band = np.quantile(np.stack(values, axis=-1), [(1 - level) / 2, (1 + level) / 2], axis=-1)
            ends[:, start : start + step, start:] = band
            ends[:, start:, start : start + step] = band.transpose(0, 2, 1)
        return BlockMatrix(ends[0], group_of)(), BlockMatrix(ends[1], group_of)()


def always_together(labelings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the nodes (columns) that share a class in every labeling: one member of each, and the groups."""
    histories = np.ascontiguousarray(labelings.T)
    as_bytes = histories.view(f"V{histories.shape[1] * histories.itemsize}").ravel()
    _, members, group_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    return members, group_of


@dataclass(frozen=True, repr=False)
class Mixture(FactoredMatrix):
    """The weighted sum of several graphs' matrices."""

    weights: tuple[float, ...]
    terms: tuple[FactoredMatrix, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.terms[0].shape

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self._sum([term.at(first, second) for term in self.terms])

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._sum([term.between(rows, columns) for term in self.terms])

    def _sum(self, values: list[np.ndarray]) -> np.ndarray:
        return np.minimum(sum(map(np.multiply, self.weights, values, strict=True)), 1.0)


def _as_list(nodes: Any) -> list[Any]:
    return [nodes] if np.isscalar(nodes) else list(nodes)


@dataclass(frozen=True, eq=False, repr=False)
class GraphonFit:
    """An estimate of edge probabilities, or of the expectation of a rectangular matrix.

    Read it through `theta`, which is n x n, or through `at`, which builds no such array. Where the method
    finds classes, it also has `k`, `blocks` (n), `column_blocks` and `levels` (k x k). Otherwise they
    are None.

    estimate: a dense matrix, or one in factored form such as a BlockMatrix.
    partition: the classes and their levels, if the method finds any.
    positions: n x d, if the method finds any.
    posterior: the draws of a Bayesian method.
    extras: figures particular to the estimator, by name.
    named: the graph, if its nodes have names. `estimate_graphon` sets it.

    >>> fit = GraphonFit.of_blocks(BlockMatrix(np.array([[0.5, 0.1], [0.1, 0.3]]), np.array([0, 0, 1])))
    >>> fit
    GraphonFit(estimate=BlockMatrix(3 x 3, 2 x 2 classes), k=2)
    >>> fit.theta.shape, fit.at([0, 0], [1, 2]), fit.blocks
    ((3, 3), array([0.5, 0.1]), array([0, 0, 1]))
    """

    estimate: Matrix
    partition: BlockMatrix | None = None
    positions: np.ndarray | None = None
    posterior: Posterior | None = None
    extras: dict[str, float] = field(default_factory=dict)
    named: Graph | None = None

    @classmethod
    def of_blocks(cls, blocks: BlockMatrix) -> GraphonFit:
        """The fit whose estimate is this block matrix."""
        extras: dict[str, float] = {} if blocks.columns is None else {"l": blocks.levels.shape[1]}
        return cls(blocks, partition=blocks, extras=extras)

    def __repr__(self) -> str:
        n, m = self.estimate.shape
        shown = {
            "estimate": f"<{n} x {m}>" if isinstance(self.estimate, np.ndarray) else self.estimate,
            "k": self.k,
            "positions": None if self.positions is None else "<{} x {}>".format(*self.positions.shape),
            "posterior": self.posterior,
        }
        return f"GraphonFit({', '.join(f'{name}={value}' for name, value in shown.items() if value)})"

    @cached_property
    def theta(self) -> np.ndarray:
        """The dense estimate. For a graph it is symmetric and within [0, 1], with a zero diagonal."""
        return self.estimate() if isinstance(self.estimate, FactoredMatrix) else self.estimate

    def at(self, first: ArrayLike, second: ArrayLike) -> np.ndarray:
        """The estimate at pairs, on a graph of any size: two equally long lists of nodes, by name if any."""
        if self.named is not None:
            from lpmsim.files.labels import node_numbers_of

            first, second = (node_numbers_of(self.named, _as_list(nodes)) for nodes in (first, second))
        n, m = self.estimate.shape
        rows, columns = node_numbers(np.atleast_1d(first), n), node_numbers(np.atleast_1d(second), m)
        if len(rows) != len(columns):
            raise InputError(f"{len(rows):,} first nodes do not match {len(columns):,} second ones")
        if isinstance(self.estimate, np.ndarray):
            return self.estimate[rows, columns]
        values = probabilities_at(self.estimate, rows, columns)
        return values if getattr(self.estimate, "columns", None) is not None else values * (rows != columns)

    @property
    def blocks(self) -> np.ndarray | None:
        """The class of each node, or of each row."""
        return None if self.partition is None else self.partition.rows

    @property
    def column_blocks(self) -> np.ndarray | None:
        """The class of each column of a matrix."""
        return None if self.partition is None else self.partition.columns

    @property
    def levels(self) -> np.ndarray | None:
        """The expectation for each pair of classes."""
        return None if self.partition is None else self.partition.levels

    @property
    def k(self) -> int | None:
        """The number of classes."""
        return None if self.partition is None else len(self.partition.levels)

    @cached_property
    def order(self) -> np.ndarray:
        """The nodes in an order that shows the structure: draw `theta[np.ix_(order, order)]`."""
        if self.partition is None and self.positions is not None and self.positions.shape[1] == 1:
            return np.argsort(self.positions[:, 0], kind="stable")
        n, m = self.estimate.shape
        landmarks = evenly_spaced(m, max(_FEWEST_LANDMARKS, _VALUES_AT_ONCE // n))
        profiles = submatrix(self.estimate, np.arange(n), landmarks)
        if self.partition is None:
            return _seriation(profiles, landmarks if n == m else None)
        levels, graph = self.partition.levels, self.partition.columns is None
        places = np.argsort(_seriation(levels, np.arange(len(levels)) if graph else None))
        return np.lexsort((-profiles.sum(axis=1), places[self.partition.rows]))


def submatrix(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if isinstance(matrix, FactoredMatrix):
        return matrix.between(rows, columns)
    return (
        matrix[rows] if len(columns) == matrix.shape[1] and _rises(columns) else matrix[np.ix_(rows, columns)]
    )


def _rises(numbers: np.ndarray) -> bool:
    return bool(np.all(numbers[1:] > numbers[:-1]))


def evenly_spaced(n: int, count: int) -> np.ndarray:
    """At most `count` of the numbers below n."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)


def _seriation(profiles: np.ndarray, landmarks: np.ndarray | None) -> np.ndarray:
    """Rows by their mean or, for a graph, along the Fiedler vector: whichever makes the smoother picture.

    profiles: some columns of the matrix, which for a square one are those of the `landmarks`.
    """
    orders = [np.argsort(-profiles.mean(axis=1), kind="stable")]
    if landmarks is not None and len(landmarks) > 2 and profiles.min() >= 0:
        among = profiles[landmarks]
        # A faint link between all pairs keeps isolated nodes and separate components in one problem.
        faint = 1e-3 * among.mean() or 1.0
        vector = _fiedler_vector((among + among.T) / 2 + faint)
        means = (profiles @ vector + faint * vector.sum()) / (profiles.sum(axis=1) + faint * len(vector))
        orders.append(np.argsort(means, kind="stable"))
    return min(orders, key=lambda order: _roughness(profiles, order))


def _fiedler_vector(weights: np.ndarray) -> np.ndarray:
    from scipy.sparse.linalg import eigsh

    scale = weights.sum(axis=1) ** -0.5
    return scale * eigsh(scale[:, None] * weights * scale, 2, which="LA", tol=1e-6, rng=0)[1][:, 0]


def _roughness(matrix: np.ndarray, order: np.ndarray) -> float:
    return sum(float(np.abs(matrix[i] - matrix[j]).sum()) for i, j in pairwise(order))
