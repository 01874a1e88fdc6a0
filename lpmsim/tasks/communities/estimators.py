"""The estimators of communities. Each takes k, or chooses it."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Size, estimator
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import BlockMatrix, DegreeCorrectedMatrix
from lpmsim.core.sample import Sample
from lpmsim.kernels.communities import LANES
from lpmsim.kernels.jit import one_blas_thread
from lpmsim.tasks.communities.fit import MOST_CHOSEN, BlockFit, fit_blocks, with_known_parameters
from lpmsim.tasks.communities.spectrum import (
    above_noise,
    bethe_hessian_vectors,
    clustered,
    parted_eigenpairs,
    scaled_adjacency,
)

MOST_CLASSES = 256
_FEW_NODES = 50_000  # up to here, there is time to choose among twice as many classes

Classes = Annotated[int, Field(ge=1, le=MOST_CLASSES)]


def most_classes(n: int, k: int | None, k_max: int | None) -> int:
    if k is not None and k_max is not None:
        raise InputError("k_max has no effect when k is given: leave one out")
    if k is not None and 0 < n < k:
        raise InputError(f"k = {k}: the graph has only {n} nodes")
    return k or min(k_max or MOST_CHOSEN * (2 if n <= _FEW_NODES else 1), n)


def _spectral_memory(size: Size, options: Mapping[str, Any]) -> float:
    return 80 * size.edges + (300 + 48 * most_classes(size.n, options["k"], options["k_max"])) * size.n


def _propagation_memory(size: Size, options: Mapping[str, Any]) -> float:
    k = most_classes(size.n, options["k"], options["k_max"])
    return _spectral_memory(size, options) + 8 * (k + -k % LANES) * size.edges


@estimator(memory=_spectral_memory)
def spectral(
    graph: Graph, rng: np.random.Generator, *, k: Classes | None = None, k_max: Classes | None = None
) -> np.ndarray:
    """Regularised spectral clustering. Without k, the Bethe Hessian counts the classes."""
    most = most_classes(graph.n, k, k_max)
    if graph.edges == 0:
        return np.zeros(graph.n, int)
    with one_blas_thread():
        k = k or above_noise(graph, most, rng)[1]
        return clustered(parted_eigenpairs(scaled_adjacency(graph)[0], k, rng).vectors, rng)


@estimator(memory=_spectral_memory)
def bethe_hessian(
    graph: Graph, rng: np.random.Generator, *, k: Classes | None = None, k_max: Classes | None = None
) -> np.ndarray:
    """k-means on the eigenvectors of the Bethe Hessian's negative eigenvalues, or of its k least."""
    most = most_classes(graph.n, k, k_max)
    if graph.edges == 0:
        return np.zeros(graph.n, int)
    with one_blas_thread():
        pairs, count = above_noise(graph, most, rng, least=k or 1)
        signs = np.where(pairs.values[: k or count] < 0, -1, 1)
        return clustered(bethe_hessian_vectors(graph, signs, rng), rng)


@estimator(memory=_propagation_memory)
def auto(
    graph: Graph, rng: np.random.Generator, *, k: Classes | None = None, k_max: Classes | None = None
) -> BlockFit:
    """Belief propagation on the degree-corrected block model, whose parameters it learns."""
    return fit_blocks(graph, rng, k, most_classes(graph.n, k, k_max))


@estimator(oracle=True, memory=lambda size, options: _propagation_memory(size, {"k": None, "k_max": None}))
def bp_oracle(graph: Graph, rng: np.random.Generator, truth: Sample) -> BlockFit:
    """Belief propagation that is told the model's rates, weights and class sizes. It starts blind."""
    theta = truth.theta
    if not isinstance(theta, BlockMatrix | DegreeCorrectedMatrix) or len(theta.levels) > MOST_CLASSES:
        raise NotApplicable(f"it needs a block model with at most {MOST_CLASSES} classes")
    from scipy.optimize import linear_sum_assignment

    weights = np.array(theta.weights) if isinstance(theta, DegreeCorrectedMatrix) else np.ones(graph.n)
    k, rates = len(theta.levels), np.array(theta.levels, float)
    shares = np.bincount(theta.rows, minlength=k) / graph.n
    if graph.edges == 0:
        return BlockFit.by_size(np.tile(shares, (graph.n, 1)), weights, rates)
    start = shares * rng.uniform(0.5, 1.5, (graph.n, k))
    best = with_known_parameters(graph, weights, rates, shares, start / start.sum(axis=1, keepdims=True))
    # It may have found the classes under each other's names, and so with the wrong parameters.
    names = linear_sum_assignment(np.eye(k)[theta.rows].T @ best[0], maximize=True)[1]
    if not (
        np.allclose(rates[np.ix_(names, names)], rates, atol=0) and np.allclose(shares[names], shares, 0.01)
    ):
        renamed = with_known_parameters(graph, weights, rates, shares, best[0][:, names])
        best = max(best, renamed, key=lambda run: run[1])
    return BlockFit.by_size(best[0], weights, rates)
