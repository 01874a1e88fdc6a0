"""Two penalised least-squares fits on a graph, solved for all folds at once by conjugate gradients."""

from collections.abc import Callable

import numpy as np

from lpmsim.core.graph import Graph
from lpmsim.smoothing.stacking import Folds


class GraphRidge:
    """Each method returns n x columns fits to `folds.centred`."""

    def __init__(self, graph: Graph, folds: Folds) -> None:
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        # Products are fastest with a dense matrix past a density of 1/8, and below it in an order of
        # the nodes that keeps neighbours close in memory.
        if 16 * graph.edges > graph.n**2:
            order = np.arange(graph.n)
            self._adjacency = graph.adjacency.toarray()
        else:
            order = reverse_cuthill_mckee(graph.adjacency, symmetric_mode=True)
            self._adjacency = graph.adjacency[order][:, order]
        self._restore = np.argsort(order)
        self._degrees = graph.degrees[order, None]
        self._trains, self._labels = folds.trains[order], folds.centred[order]
        self._last_fit = np.zeros_like(self._labels)

    def laplacian(self, penalty: float, pull: float, tolerance: float) -> np.ndarray:
        """Minimise the squared errors + penalty * (the sum over edges of (f_i - f_j)^2) + pull * |f|^2.

        It starts from the last such fit, so a rising sequence of penalties is cheap.
        """
        diagonal = self._trains + (penalty * self._degrees + pull)

        def apply(f: np.ndarray) -> np.ndarray:
            product = self._adjacency @ f
            product *= -penalty
            product += diagonal * f
            return product

        # Errors at unlabelled nodes reach the residual only through the penalty.
        tolerance *= np.sqrt(min(penalty * self._degrees.mean(), 1.0)) or 1.0
        preconditioner = 1 / np.where(diagonal > 0, diagonal, 1.0)
        _conjugate_gradients(apply, self._labels, self._last_fit, preconditioner, tolerance)
        return self._last_fit[self._restore]

    def neighbourhoods(self, penalty: float, tolerance: float) -> np.ndarray:
        """Ridge regression on the rows of the adjacency matrix, each scaled to unit length.

        Nodes with common neighbours get like values, whether or not they are neighbours themselves.
        """
        scale = self._degrees.clip(1) ** -0.5
        training_scale = scale * self._trains

        def two_steps(dual: np.ndarray) -> np.ndarray:
            return self._adjacency @ (self._adjacency @ (training_scale * dual))

        dual = np.zeros_like(self._labels)
        _conjugate_gradients(
            lambda x: training_scale * two_steps(x) + penalty * x, self._labels, dual, 1.0, tolerance
        )
        return (scale * two_steps(dual))[self._restore]


def _conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray],
    right: np.ndarray,
    solution: np.ndarray,
    preconditioner: np.ndarray | float,
    tolerance: float,
) -> None:
    """Improve `solution` in place, for one positive semi-definite system in each column.

    SciPy's solver takes one system at a time, and would pass over the edges for each.
    """
    goal = tolerance**2 * np.einsum("ij,ij->j", right, preconditioner * right)
    residual = right - apply(solution)
    direction = preconditioner * residual
    size = np.einsum("ij,ij->j", residual, direction)
    while (active := size > goal).any():
        product = apply(direction)
        step = active * size / np.where(active, np.einsum("ij,ij->j", direction, product), 1.0)
        solution += step * direction
        residual -= step * product
        preconditioned = preconditioner * residual
        previous, size = size, np.einsum("ij,ij->j", residual, preconditioned)
        direction *= active * size / np.where(active, previous, 1.0)
        direction += preconditioned
