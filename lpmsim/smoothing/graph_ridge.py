"""Two penalised least-squares fits on a graph, solved for all folds at once by conjugate gradients.

SciPy's solver takes one system at a time, and would pass over the edges for each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lpmsim.core.graph import Graph
from lpmsim.kernels.jit import aligned_empty, in_threads
from lpmsim.kernels.primitives import ROW
from lpmsim.kernels.regression import advance, factorise, product, turn
from lpmsim.smoothing.stacking import Folds

_PART_NODES, _MOST_PARTS = 2**14, 32  # threads take parts of the nodes; the preconditioner stays within each
_SINGLE_PRECISION = 1e-5  # the least tolerance, over the system's stiffness, that float32 can meet
_NO_SPLITS = np.empty((0, 3), np.int64)


class GraphRidge:
    """Each method returns n x columns fits to `folds.centred`."""

    def __init__(self, graph: Graph, folds: Folds) -> None:
        # Reverse breadth-first order keeps neighbours close in memory. It also takes a tree's leaves first,
        # which makes the incomplete factorisation exact on trees and paths, where diffusion is slowest.
        order = graph.traversal.order[::-1]
        self._graph, self._places = graph.renumbered(order), np.empty_like(order)
        self._places[order] = np.arange(graph.n)
        self._degrees = self._graph.degrees[:, None]
        self._unit = float(np.abs(folds.centred).max()) or 1.0
        self._trains, self._labels = folds.trains.astype(bool)[order], folds.centred[order]
        self._labels /= self._unit
        self._last_fit = np.zeros((1, ROW))

        bounds = np.linspace(0, graph.n, min(_MOST_PARTS, graph.n // _PART_NODES + 1) + 1).astype(int)
        self._parts = list(zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True))
        nodes, part_of = np.arange(graph.n), np.repeat(np.arange(len(self._parts)), np.diff(bounds))
        limits = np.column_stack([bounds[part_of], nodes, bounds[part_of + 1]])
        keys = self._graph.sources * graph.n + self._graph.indices
        self._splits = keys.searchsorted(limits + graph.n * nodes[:, None])

    def laplacian(self, penalty: float, pull: float, tolerance: float) -> np.ndarray:
        """Minimise the squared errors + penalty * (the sum over edges of (f_i - f_j)^2) + pull * |f|^2.

        It starts from the last such fit, so a rising sequence of penalties is cheap.
        """
        stiffness = penalty * float(self._degrees.mean())
        # Errors at unlabelled nodes reach the residual only through the penalty.
        tolerance *= min(stiffness, 1.0) ** 0.5 or 1.0
        real = np.float32 if pull > 0 and tolerance > _SINGLE_PRECISION * (1 + stiffness) else np.float64
        diagonal, coupling = self._array(self._trains, real), np.full((1, ROW), penalty, real)
        diagonal += (penalty * self._degrees + pull + 1e-30).astype(real)

        # A component with no label has a singular matrix. The margin keeps its last pivot positive.
        pivots = self._array(diagonal, real)
        pivots *= 1 + 64 * np.finfo(real).eps
        self._run(factorise, real, self._graph.indices, self._splits, coupling, pivots)

        def multiply(f: np.ndarray, result: np.ndarray) -> np.ndarray:
            return self._product(diagonal, f, -coupling, f, result)

        self._last_fit = self._array(self._last_fit, real)
        preconditioner = self._splits, coupling, pivots
        self._solve(multiply, preconditioner, self._array(self._labels, real), self._last_fit, tolerance)
        return self._restored(self._last_fit)

    def neighbourhoods(self, penalty: float, tolerance: float) -> np.ndarray:
        """Ridge regression on the rows of the adjacency matrix, each scaled to unit length.

        Nodes with common neighbours get like values, whether or not they are neighbours themselves.
        It solves for the coefficients, since scaling their columns takes the sting out of hubs.
        """
        real = np.float32 if tolerance > _SINGLE_PRECISION else np.float64
        zero, one, ridge = (np.full((1, ROW), value, real) for value in (0, 1, penalty))
        scale = (self._degrees.clip(1) ** -0.5).astype(real)
        weights, between = self._array(self._trains, real), self._array(self._labels, real)
        weights *= scale**2
        between *= scale
        right, pivots, coefficients = (self._array(0, real) for _ in range(3))
        self._product(zero, between, one, between, right)
        self._product(zero, weights, one, weights, pivots)
        pivots += ridge
        np.reciprocal(pivots, out=pivots)

        def multiply(x: np.ndarray, result: np.ndarray) -> np.ndarray:
            self._product(zero, x, weights, x, between)
            return self._product(ridge, x, one, between, result)

        size = np.einsum("ij,ij->j", self._labels, self._labels) * penalty / (1 + penalty)
        self._solve(multiply, (_NO_SPLITS, zero, pivots), right, coefficients, tolerance, size)
        self._product(zero, coefficients, one, coefficients, between)
        between *= scale
        return self._restored(between)

    def _solve(
        self,
        multiply: Callable[[np.ndarray, np.ndarray], np.ndarray],
        preconditioner: tuple[np.ndarray, np.ndarray, np.ndarray],
        residual: np.ndarray,
        solution: np.ndarray,
        tolerance: float,
        reference: np.ndarray | None = None,
    ) -> None:
        """Improve `solution` in place, for one positive semi-definite system in each column.

        multiply(x, result): the matrices times x, into `result`. It returns the inner products of the two.
        residual: the right-hand sides, which are overwritten.
        reference: the squared size that `tolerance` is relative to; by default, the right-hand side's.
        """
        real = solution.dtype
        direction, change = self._array(0, real), self._array(0, real)

        def step_by(lengths: Any) -> np.ndarray:
            vectors = np.full(ROW, lengths, real), direction, change, solution, residual
            return self._run(advance, real, self._graph.indices, *preconditioner, *vectors)

        size = step_by(0)
        goal = tolerance**2 * (size if reference is None else reference)
        if solution.any():
            multiply(solution, change)
            size = step_by(1)
        kept = np.zeros(ROW, real)
        while (active := size > goal).any():
            self._run(turn, real, direction, kept, change)
            curvature = multiply(direction, change)
            previous, size = size, step_by(active * size / np.where(active, curvature, 1))
            kept = (active * size / np.where(active, previous, 1)).astype(real)

    def _product(self, *arrays: np.ndarray) -> np.ndarray:
        return self._run(product, arrays[0].dtype, self._graph.indptr, self._graph.indices, *arrays)

    def _run(self, kernel: Callable[..., None], real: Any, *arguments: np.ndarray) -> np.ndarray:
        """Run a kernel on every part of the nodes, and add up its totals."""
        totals = np.zeros((len(self._parts), ROW), real)
        if len(totals) == 1:
            kernel(*arguments, *self._parts[0], totals[0])
            return totals[0]
        in_threads(lambda k: kernel(*arguments, *self._parts[k], totals[k]), range(len(totals)))
        return totals.sum(0)

    def _array(self, values: Any, real: Any) -> np.ndarray:
        array = aligned_empty((self._graph.n, ROW), real)
        array[:] = values
        return array

    def _restored(self, fits: np.ndarray) -> np.ndarray:
        return np.multiply(fits.take(self._places, axis=0), self._unit, dtype=float)
