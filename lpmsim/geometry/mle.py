"""Positions that maximise the likelihood of the edges, in a given dimension or one that the graph chooses."""

from typing import NamedTuple

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.options import Steps
from lpmsim.geometry.shortest_paths import Embedding, sp_memory, sp_positions
from lpmsim.kernels.likelihood import EDGE, LANES, NON_EDGE, UNSEEN, edge_loss

MAX_NODES = 20_000
STEPS = 40
_PEAK_LOGITS = (-12.0, 9.0)
_POWERS = (0.5, 32.0)


class LatentFit(NamedTuple):
    """Nodes of one group at distance r are joined with probability peak * exp(-r^power)."""

    positions: np.ndarray  # n x d float64, in units of the link's length-scale
    groups: np.ndarray  # n int32: the components
    peak: float
    power: float
    log_likelihood: float  # of the seen pairs within groups


def mle_positions(graph: Graph, d: int, *, steps: Steps = STEPS) -> Embedding:
    """Algorithm 1's positions, refined by `steps` L-BFGS steps on the likelihood of the edges."""
    fit = latent_fit(graph, d, steps)
    return Embedding(fit.positions, fit.groups)


def mle_memory(n: int, edges: float) -> float:
    """Peak bytes of `mle_positions`. Past its limit it raises InputError."""
    if n > MAX_NODES:
        raise InputError(
            f"likelihood refinement visits every pair of nodes and takes at most {MAX_NODES:,}, not {n:,}: "
            'use "sp" positions with `landmarks`, or the `auto` estimator'
        )
    return sp_memory(n, edges) + 2.0 * n * n + 32 * edges


def latent_fit(graph: Graph, d: int, steps: int = STEPS) -> LatentFit:
    """The fit that starts from Algorithm 1, shared between the estimators on this graph."""
    mle_memory(graph.n, graph.edges)
    return graph.shared(("mle", d, steps), lambda: refine(graph, sp_positions(graph, d), steps=steps))


def refine(graph: Graph, start: Embedding, hidden: np.ndarray | None = None, steps: int = STEPS) -> LatentFit:
    """Climb the likelihood from `start`, whose scale does not matter.

    hidden: a symmetric n x n boolean mask of pairs that count as neither edge nor non-edge.
    Pairs in different groups of `start` do not count either.
    """
    from scipy.optimize import Bounds, minimize

    pairs = _pair_states(graph, start.groups, hidden)
    later, earlier = np.divmod(np.flatnonzero(pairs == EDGE), pairs.shape[1])
    if len(later) == 0:
        return LatentFit(np.zeros_like(start.positions), start.groups, 0.0, 2.0, 0.0)
    n, d = start.positions.shape
    # Under a Gaussian link of unit scale, an edge's mean squared length is d / 2.
    squared_length = sum(np.mean((axis[later] - axis[earlier]) ** 2) for axis in start.positions.T)
    positions = start.positions * np.sqrt(d / 2 / (squared_length or 1.0))

    # The unknowns are the coordinates, then log scale, logit peak and log power. Each is measured in
    # units of about its standard error, which is all the preconditioning that L-BFGS needs.
    degrees = np.bincount(later, minlength=n) + np.bincount(earlier, minlength=n)
    units = np.r_[np.tile(2.0 * degrees + 2, d), np.array([2.0, 0.1, 0.5]) * len(later)] ** -0.5
    lowest = np.r_[np.full(n * d, -np.inf), -5, _PEAK_LOGITS[0], np.log(_POWERS[0])]
    highest = np.r_[np.full(n * d, np.inf), 5, _PEAK_LOGITS[1], np.log(_POWERS[1])]

    def unpack(scaled: np.ndarray) -> tuple[np.ndarray, float, float, float]:
        unknowns = scaled * units
        scale, odds, power = np.exp(unknowns[-3:])
        return scale * unknowns[:-3].reshape(d, n), scale, odds / (1 + odds), power

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coordinates, scale, peak, power = unpack(scaled)
        padded, gradient = np.zeros((2, d, pairs.shape[1]), np.float32)
        padded[:, :n] = coordinates
        loss, by_peak, by_power = edge_loss(pairs, padded, np.float32(peak), np.float32(power), gradient)
        slopes = gradient[:, :n].astype(float)
        by_link = (slopes * coordinates).sum(), by_peak * (1 - peak), by_power * power
        return loss, np.concatenate([scale * slopes.ravel(), by_link]) * units

    best = minimize(
        loss_and_gradient,
        np.r_[positions.T.ravel(), 0.0, 0.0, np.log(2.0)] / units,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest / units, highest / units),
        options={"maxiter": steps, "maxcor": 6, "ftol": 1e-7},
    )
    coordinates, _, peak, power = unpack(best.x)
    return LatentFit(np.ascontiguousarray(coordinates.T), start.groups, peak, power, -best.fun)


def _pair_states(graph: Graph, groups: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
    n = graph.n
    pairs = np.full((n, -(-n // LANES) * LANES), UNSEEN, np.uint8)
    square = pairs[:, :n]
    square[:] = NON_EDGE
    square[graph.sources, graph.indices] = EDGE
    square *= np.tri(n, k=-1, dtype=bool)
    square *= groups[:, None] == groups
    if hidden is not None:
        square *= ~hidden
    return pairs


MAX_REFINED_NODES = 10_000
_REFINED_DIMENSIONS = 4
_HOP_DIMENSIONS = 8
_LANDMARKS = 128
_STEPS = 15  # more would only fit the noise of a sparse graph
# A spurious coordinate gains 0.5 to 1.6 in log-likelihood for each node, the more the sparser the graph.
_LEAST_GAIN = 2.0
_LEAST_VARIANCE = 0.05  # of a hop coordinate, as a share of the first one's


def positions_of_any_dimension(graph: Graph) -> Embedding:
    """Add coordinates while they raise the likelihood of the edges by more than chance would.

    The likelihood visits every pair, so a larger graph keeps its leading hop coordinates unrefined.
    """
    landmarks = None if graph.n <= 1000 else _LANDMARKS
    if graph.n > MAX_REFINED_NODES:
        hops = sp_positions(graph, _HOP_DIMENSIONS, landmarks=landmarks)
        variances = hops.positions.var(0)
        return Embedding(hops.positions[:, variances >= _LEAST_VARIANCE * variances.max()], hops.groups)
    hops = sp_positions(graph, _REFINED_DIMENSIONS, landmarks=landmarks)
    fits = (
        refine(graph, Embedding(hops.positions[:, :d], hops.groups), steps=_STEPS)
        for d in range(1, _REFINED_DIMENSIONS + 1)
    )
    best = next(fits)
    for fit in fits:
        if fit.log_likelihood - best.log_likelihood <= _LEAST_GAIN * np.count_nonzero(graph.degrees):
            break
        best = fit
    return Embedding(best.positions, best.groups)
