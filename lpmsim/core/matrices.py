"""Matrices of expectations in factored form, and how large a dense one may be."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lpmsim.core.declarations import Size
from lpmsim.core.errors import InputError

DENSE_NODES = 10_000
_ENTRIES_AT_ONCE = 2**16  # as many as stay in the cache
_ASK_FOR_ENTRIES = "ask for the entries that you need, with `at(first, second)`"


class FactoredMatrix:
    """A matrix of expectations that is held in far less than n x n memory.

    `at(first, second)` gives entries, and `between(rows, columns)` a submatrix. Calling it builds the dense
    matrix, so a model may give it as `Sample.theta`. For a graph, only the dense matrix has a zero diagonal:
    the two methods give a node with itself the chance of an edge to its twin.

    >>> import lpmsim
    >>> theta = lpmsim.draw_sample("sbm", n=50, k=1, within=0.25).theta
    >>> theta.at([0, 1], [7, 8]), theta().shape
    (array([0.25, 0.25]), (50, 50))
    """

    _BAND = 32  # the fewest rows that are expanded at a time

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """theta[first, second], for arrays of node numbers that broadcast together."""
        raise NotImplementedError

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The len(rows) x len(columns) submatrix."""
        return self.at(np.asarray(rows)[:, None], columns)

    def __call__(self) -> np.ndarray:
        n = self.shape[0]
        require_dense(n, "a dense theta", _ASK_FOR_ENTRIES)
        theta, nodes, step = np.empty((n, n)), np.arange(n), max(self._BAND, _ENTRIES_AT_ONCE // n)
        for start in range(0, n, step):  # one triangle is mirrored, so rounding cannot break the symmetry
            band = slice(start, start + step)
            values = self.between(nodes[band], nodes[: start + step])
            theta[band, :start], theta[:start, band] = values[:, :start], values[:, :start].T
            corner = np.tril(values[:, start:], -1)
            theta[band, band] = corner + corner.T
        return theta

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape[0]} x {self.shape[1]})"


@dataclass(frozen=True, repr=False)
class BlockMatrix(FactoredMatrix):
    """theta[i, j] = levels[rows[i], columns[j]], held in O(n + k^2) memory. Calling it builds the matrix.

    levels: k x l expectations.
    rows: the class of each of the n rows, from 0.
    columns: the class of each of the m columns. Without them it belongs to a graph: rows and columns share
        their classes, and the diagonal is 0.

    >>> theta = BlockMatrix(np.array([[0.5, 0.1], [0.1, 0.3]]), np.array([0, 0, 1]))
    >>> theta
    BlockMatrix(3 x 3, 2 x 2 classes)
    >>> theta()[0]
    array([0. , 0.5, 0.1])
    """

    levels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray | None = None

    @property
    def column_classes(self) -> np.ndarray:
        return self.rows if self.columns is None else self.columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.column_classes)

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.levels[self.rows[first], self.column_classes[second]]

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.levels[self.rows[rows]].take(self.column_classes[columns], axis=1)

    def __call__(self) -> np.ndarray:
        if self.columns is not None:
            return self.levels.take(self.columns, axis=1).take(self.rows, axis=0)
        require_dense(len(self.rows), "a dense theta", _ASK_FOR_ENTRIES)
        theta = self.levels.take(self.rows, axis=1).take(self.rows, axis=0)
        np.fill_diagonal(theta, 0)
        return theta

    def __repr__(self) -> str:
        return "BlockMatrix({} x {}, {} x {} classes)".format(*self.shape, *np.shape(self.levels))


@dataclass(frozen=True, repr=False)
class DegreeCorrectedMatrix(FactoredMatrix):
    """A graph's theta[i, j] = min(1, weights[i] weights[j] levels[rows[i], rows[j]])."""

    levels: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows)

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        rates = self.weights[first] * self.weights[second] * self.levels[self.rows[first], self.rows[second]]
        return np.minimum(rates, 1.0)


@dataclass(frozen=True, repr=False)
class LowRankMatrix(FactoredMatrix):
    """A graph's theta = left @ right.T, made symmetric and clipped to [0, 1]. Both factors are n x rank."""

    left: np.ndarray
    right: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), len(self.left)

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        sums = np.einsum("...k,...k", self.left[first], self.right[second])
        return np.clip((sums + np.einsum("...k,...k", self.right[first], self.left[second])) / 2, 0, 1)

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        sums = self.left[rows] @ self.right[columns].T
        sums += self.right[rows] @ self.left[columns].T
        sums *= 0.5
        return sums.clip(0, 1, out=sums)


@dataclass(frozen=True, repr=False)
class PairMatrix(FactoredMatrix):
    """A graph's theta[i, j] = chance(i, j), for a symmetric function of node numbers that broadcasts."""

    n: int
    chance: Callable[[np.ndarray, np.ndarray], np.ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.n

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.chance(np.asarray(first), np.asarray(second))


def probabilities_at(theta: Callable[[], np.ndarray], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The entries of any `Sample.theta` at these pairs. One in factored form is never expanded."""
    if not isinstance(theta, FactoredMatrix):
        return np.asarray(theta(), float)[first, second]
    values = np.empty(len(first))
    for start in range(0, len(first), _ENTRIES_AT_ONCE):
        part = slice(start, start + _ENTRIES_AT_ONCE)
        values[part] = theta.at(first[part], second[part])
    return values


@dataclass(frozen=True)
class BlockSize(Size):
    """The size of a sample whose `theta` is a BlockMatrix."""

    columns: int | None = None  # None for a graph


def entries(size: Size) -> float:
    """The number of entries in a sample's dense matrix."""
    return float(size.n) * (getattr(size, "columns", None) or size.n)


def require_dense(n: float, what: str, advice: str) -> None:
    if n > DENSE_NODES:
        raise InputError(
            f"{what} takes n x n memory and is limited to n = {DENSE_NODES:,}, not {n:,.0f}: {advice}"
        )
