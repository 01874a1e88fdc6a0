"""Matrices of expectations: the block-constant form, and how large a dense one may be."""

from dataclasses import dataclass

import numpy as np

from lpmsim.core.declarations import Size
from lpmsim.core.errors import InputError

DENSE_NODES = 10_000


@dataclass(frozen=True)
class BlockMatrix:
    """theta[i, j] = levels[rows[i], columns[j]], held in O(n + k^2) memory.

    Without `columns` it belongs to a graph: rows and columns share their classes and the diagonal is 0.
    Calling it builds the dense matrix, so a model may give it as `Sample.theta`.
    """

    levels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows if self.columns is None else self.columns)

    def __call__(self) -> np.ndarray:
        if self.columns is not None:
            return self.levels.take(self.columns, axis=1).take(self.rows, axis=0)
        require_dense(len(self.rows), "a dense theta", "use its blocks and levels")
        theta = self.levels.take(self.rows, axis=1).take(self.rows, axis=0)
        np.fill_diagonal(theta, 0)
        return theta


@dataclass(frozen=True)
class BlockSize(Size):
    """The size of a sample whose `theta` is a BlockMatrix."""

    columns: int | None = None  # None for a graph


def probabilities(matrix: np.ndarray) -> np.ndarray:
    """The nearest symmetric matrix within [0, 1] that has a zero diagonal."""
    theta = matrix + matrix.T
    theta *= 0.5
    np.fill_diagonal(theta, 0)
    return theta.clip(0, 1, out=theta)


def entries(size: Size) -> float:
    """The number of entries in a sample's dense matrix."""
    return float(size.n) * (getattr(size, "columns", None) or size.n)


def require_dense(n: float, what: str, advice: str) -> None:
    if n > DENSE_NODES:
        raise InputError(
            f"{what} takes n x n memory and is limited to n = {DENSE_NODES:,}, not {n:,.0f}: {advice}"
        )
