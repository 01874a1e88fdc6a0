"""Positions that maximise the likelihood of the edges, in a given dimension or one that the graph chooses."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from lpmsim.core.declarations import Steps
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.geometry.points import kd_forest
from lpmsim.geometry.shortest_paths import Embedding, rough_positions, sp_memory, sp_positions
from lpmsim.kernels.jit import aligned_empty, in_threads, one_blas_thread
from lpmsim.kernels.likelihood import PAIR_ROWS, block_losses, measure_cells, share_out
from lpmsim.kernels.primitives import ROW

STEPS = 40
MAX_NODES_PAST_4_DIMENSIONS = 20_000  # there, a tree lumps few pairs
_EXACT_START = 1000  # nodes; past it, the start comes from landmarks
_LANDMARKS = 128
_JITTER = 1e-3  # of the link's length-scale

# The link's unknowns are the logs of the scale, of the peak's odds and of the power.
_LOWEST = np.array([-5.0, -25.0, math.log(0.5)])
_HIGHEST = np.array([5.0, 9.0, math.log(32.0)])
_LONGEST_STRIDES = np.array([0.5, 1.5, 0.5])  # a link much too wide would bring every pair within reach

_LEAF, _BLOCK = 8, 32  # the most nodes in a cell that is never split, and in one that shares a list of pairs
_LUMP = 0.04  # the edges that a node may expect with one lump, over the root of the mean degree
_SHARE_NODES, _MOST_SHARES = 4096, 16  # threads take shares of the nodes, each with a gradient of its own
_HISTORY = 6  # steps that L-BFGS remembers

_MOST_DIMENSIONS = 4
_CHECKPOINTS = 4, 6, 9, 12, 15  # in steps; more would only fit the noise of a sparse graph
_FAINT_PEAK, _FAINT_STEPS = 0.3, 9  # when even close nodes are seldom joined, noise is fitted sooner
_SHARP_POWER, _SHARP_STEPS = 16.0, 25  # a link that is nearly a box leaves little noise, and a slower climb
# A spurious coordinate gains 0.5 to 1.6 in log-likelihood for each node, the more the sparser the graph.
_LEAST_GAIN = 2.0

MOST_NODES_TO_RACE = 20_000
_HOP_DIMENSIONS = 8
_LEAST_VARIANCE = 0.05  # of a hop coordinate, as a share of the first one's
_LARGE_GRAPH_STEPS = 8


class LatentFit(NamedTuple):
    """Nodes of one group at distance r are joined with probability peak * exp(-r^power)."""

    positions: np.ndarray  # n x d float64, in units of the link's length-scale
    groups: np.ndarray  # n int32: the components
    peak: float
    power: float
    log_likelihood: float  # of the pairs within groups


def mle_positions(graph: Graph, d: int, *, steps: Steps = STEPS) -> Embedding:
    """Positions from shortest paths, refined by `steps` L-BFGS steps on the likelihood of the edges."""
    fit = latent_fit(graph, d, steps)
    return Embedding(fit.positions, fit.groups)


def mle_memory(n: int, edges: float, d: int = 1) -> float:
    """Peak bytes of `mle_positions`. Past its limits it raises InputError."""
    if d > 4 and n > MAX_NODES_PAST_4_DIMENSIONS:
        raise InputError(
            f"likelihood refinement in {d} dimensions visits most pairs, so it takes at most "
            f"{MAX_NODES_PAST_4_DIMENSIONS:,} nodes, not {n:,}. Use d = 4 or less"
        )
    return sp_memory(n, edges, _landmarks(n), d=d) + (200.0 + 300 * d) * n + 48 * edges


def _landmarks(n: int) -> int | None:
    return None if n <= _EXACT_START else _LANDMARKS


def latent_fit(graph: Graph, d: int, steps: int = STEPS) -> LatentFit:
    """The fit that starts from shortest paths, shared between the estimators on this graph."""
    mle_memory(graph.n, graph.edges, d)

    def compute() -> LatentFit:
        return refine(graph, sp_positions(graph, d, landmarks=_landmarks(graph.n)), steps=steps)

    return graph.shared(("mle", d, steps), compute)


def refine(graph: Graph, start: Embedding, steps: int = STEPS) -> LatentFit:
    """Climb the likelihood from `start`, whose scale does not matter. Only pairs within a group count."""
    with one_blas_thread():
        climb = Climb(graph, start)
        climb.advance_to(steps)
        return climb.finish()


def positions_of_any_dimension(graph: Graph) -> Embedding:
    """Refined positions, in as many dimensions as the graph calls for."""
    choose = _by_likelihood if graph.n <= MOST_NODES_TO_RACE else _by_spread
    with one_blas_thread():
        return graph.shared("mle of any dimension", lambda: choose(graph))


def _by_likelihood(graph: Graph) -> Embedding:
    """Add coordinates while they raise the likelihood of the edges by more than chance would."""
    hops = rough_positions(graph, _MOST_DIMENSIONS, _landmarks(graph.n) or _LANDMARKS // 2)
    least_gain = _LEAST_GAIN * np.count_nonzero(graph.degrees)
    best = Climb(graph, Embedding(hops.positions[:, :1], hops.groups))
    for d in range(2, _MOST_DIMENSIONS + 1):
        rival = Climb(graph, Embedding(hops.positions[:, :d], hops.groups))
        if not _overtakes(rival, best, least_gain):
            break
        best = rival
    best.advance_to(_FAINT_STEPS)
    if best.link[0] > _FAINT_PEAK:
        best.advance_to(_CHECKPOINTS[-1])
    if best.link[1] > _SHARP_POWER:
        best.advance_to(_SHARP_STEPS)
    return Embedding(best.finish().positions, hops.groups)


def _by_spread(graph: Graph) -> Embedding:
    """Keep the hop coordinates that vary much, and refine the leading ones. That takes one climb."""
    hops = rough_positions(graph, _HOP_DIMENSIONS, _LANDMARKS)
    variances = hops.positions.var(0)
    kept = hops.positions[:, variances >= _LEAST_VARIANCE * variances.max()]
    leading, further = np.hsplit(kept, [_MOST_DIMENSIONS])
    refined = refine(graph, Embedding(leading, hops.groups), steps=_LARGE_GRAPH_STEPS).positions
    scale = np.sqrt(refined.var(0).sum() / (leading.var(0).sum() or 1.0))
    return Embedding(np.hstack([refined, scale * further]), hops.groups)


def _overtakes(rival: Climb, best: Climb, least_gain: float) -> bool:
    """Whether `rival` ends `least_gain` ahead. The race stops as soon as that is plain."""
    for steps in _CHECKPOINTS:
        rival.advance_to(steps)
        best.advance_to(steps)
        gain = best.loss - rival.loss
        if gain - 2 * best.progress > 2 * least_gain or gain + 2 * rival.progress <= least_gain:
            break
    return gain > least_gain


class Likelihood:
    """Minus the log-likelihood of a graph's pairs, as a function of d x n coordinates and of the link.

    It is right wherever the nodes go, and fastest while they lie near the `coordinates` given here.
    Edges must lie within groups.
    """

    def __init__(
        self, graph: Graph, groups: np.ndarray, coordinates: np.ndarray, lump: float = _LUMP
    ) -> None:
        (self._order, _, self._cells, _), bounds = kd_forest(coordinates.T, _LEAF, groups)
        self._places = np.empty_like(self._order)
        self._places[self._order] = np.arange(graph.n)
        self._graph = graph.renumbered(self._order)
        lump_edges = lump * math.sqrt(2 * graph.edges / graph.n + 1)
        self._log_sizes = np.log((self._cells[:, 1] - self._cells[:, 0]) / lump_edges, dtype=np.float32)
        shares = min(_MOST_SHARES, graph.n // _SHARE_NODES + 1)
        self._shares = np.array_split(_blocks(self._cells, bounds), shares)
        self._spare_work: list[tuple] = []

    def __call__(
        self, coordinates: np.ndarray, peak: float, power: float
    ) -> tuple[float, np.ndarray, float, float]:
        """The loss, and its derivatives in the coordinates, in log(peak) and in power."""
        (d, n), cells = coordinates.shape, self._cells
        points, boxes = np.empty((d, n + len(cells)), np.float32), np.empty((len(cells), 2, d), np.float32)
        points[:, :n] = coordinates.take(self._order, axis=1)
        measure_cells(cells, points, boxes)
        reaches = np.maximum(self._log_sizes + math.log(peak), 0) ** float(2 / power)
        lists = self._graph.indptr, self._graph.indices

        def share_of_loss(blocks: np.ndarray) -> tuple[tuple, np.ndarray]:
            work, gradient = self._work(d, n), np.zeros(points.shape, np.float32)
            link = np.float32(peak), np.float32(power)
            terms = block_losses(cells, boxes, reaches, points, *lists, blocks, *link, work, gradient)
            self._spare_work.append(work)
            return terms, gradient

        terms, (gradient, *others) = zip(*in_threads(share_of_loss, self._shares), strict=True)
        for other in others:
            gradient += other
        share_out(cells, gradient)
        loss, by_peak, by_power = map(sum, zip(*terms, strict=True))
        return (
            loss - self._graph.edges * math.log(peak),
            gradient.take(self._places, axis=1),
            by_peak - self._graph.edges,
            by_power,
        )

    def _work(self, d: int, n: int) -> tuple:
        try:
            return self._spare_work.pop()
        except IndexError:
            width = ROW * (2 * n // ROW + 3 | 1)  # an odd number of cache lines keeps the rows from colliding
            floats = (aligned_empty((rows, width), np.float32) for rows in (PAIR_ROWS, d, d))
            return *np.empty((2, width), np.uint32), *floats


def _blocks(cells: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The largest cells of at most _BLOCK nodes, in order, each beside its root."""
    starts, stops, children = cells.T
    split = children[stops - starts > _BLOCK]
    blocks = np.concatenate([np.arange(len(bounds) - 1), split, split + 1])
    blocks = blocks[(stops - starts)[blocks] <= _BLOCK]
    blocks = blocks[starts[blocks].argsort()]
    return np.column_stack([blocks, bounds.searchsorted(starts[blocks], "right") - 1])


class Climb:
    """L-BFGS on the likelihood, in the coordinates and the link together.

    Each unknown is measured in units of about its standard error, which is all the preconditioning needed.
    """

    def __init__(self, graph: Graph, start: Embedding) -> None:
        self._groups = start.groups
        self._graph = graph = _within(graph, start.groups)
        self._shape = d, n = start.positions.shape[::-1]
        self._steps: Iterator[tuple[np.ndarray, float]] = iter(())
        self._losses, self._evaluations = [0.0], 0
        if graph.edges == 0:
            return

        coordinates = _at_unit_scale(graph, start.positions).T
        # Nodes that the graph cannot tell apart repel each other. Left to rounding, they would line up
        # by node number, and a smoother would find whatever the numbers say about the labels.
        coordinates += _JITTER * np.random.default_rng(0).standard_normal((d, n))

        self._likelihood = Likelihood(graph, self._groups, coordinates)
        density = graph.edges / n**2
        # The peak starts where the expected edges match the real ones, or at 1/2.
        expected_edges = self._likelihood(coordinates, density, 2.0)[2] + graph.edges
        peak = density * graph.edges / max(expected_edges, 2 * density * graph.edges)

        link_precisions = np.array([2.0, (1 - peak) ** 3, 0.5]) * graph.edges
        self._units = np.concatenate([np.tile(2.0 * graph.degrees + 2, d), link_precisions]) ** -0.5
        link = [0.0, math.log(peak / (1 - peak)), math.log(2.0)]
        self._point = np.concatenate([coordinates.ravel(), link]) / self._units
        limits = (limit / self._units[-3:] for limit in (_LOWEST, _HIGHEST, _LONGEST_STRIDES))
        self._steps = descend(self._loss_and_gradient, self._point, *limits)
        self._point, self._losses[0] = next(self._steps)

    @property
    def loss(self) -> float:
        return self._losses[-1]

    @property
    def progress(self) -> float:
        """The fall in the loss over the last two steps."""
        return self._losses[-3:][0] - self.loss

    @property
    def link(self) -> tuple[float, float]:
        """The peak and the power."""
        return self._unpack(self._point)[2:] if self._graph.edges else (0.0, 2.0)

    def advance_to(self, steps: int) -> None:
        for point, loss in islice(self._steps, max(steps + 1 - len(self._losses), 0)):
            self._point = point
            self._losses.append(loss)

    def finish(self) -> LatentFit:
        self._steps = iter(())  # they refer to this climb, which would keep its arrays alive
        if self._graph.edges == 0:
            return LatentFit(np.zeros(self._shape[::-1]), self._groups, 0.0, 2.0, 0.0)
        coordinates, _, peak, power = self._unpack(self._point)
        return LatentFit(np.ascontiguousarray(coordinates.T), self._groups, peak, power, -self.loss)

    def _unpack(self, point: np.ndarray) -> tuple[np.ndarray, float, float, float]:
        unknowns = point * self._units
        scale, odds, power = np.exp(unknowns[-3:]).tolist()
        return scale * unknowns[:-3].reshape(self._shape), scale, odds / (1 + odds), power

    def _loss_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        coordinates, scale, peak, power = self._unpack(point)
        self._evaluations += 1
        if self._evaluations in (4, 12) and self._graph.n > _EXACT_START:  # the nodes have moved
            self._likelihood = Likelihood(self._graph, self._groups, coordinates)
        loss, slopes, by_peak, by_power = self._likelihood(coordinates, peak, power)
        by_link = np.vdot(slopes, coordinates), by_peak * (1 - peak), by_power * power
        return loss, np.concatenate([scale * slopes.ravel(), by_link]) * self._units


def _at_unit_scale(graph: Graph, positions: np.ndarray) -> np.ndarray:
    """Scaled as under a Gaussian link of unit scale, where an edge's mean squared length is d / 2."""
    entries = np.arange(0, len(graph.indices), len(graph.indices) // 2**14 + 1)  # a sample will do
    steps = positions[graph.indptr.searchsorted(entries, "right") - 1] - positions[graph.indices[entries]]
    return positions * math.sqrt(steps.size / 2 / (np.vdot(steps, steps) or 1.0))


def _within(graph: Graph, groups: np.ndarray) -> Graph:
    """`graph` without its edges between groups."""
    if not groups.any() or np.array_equal(groups, graph.component_of):
        return graph
    kept = groups[graph.sources] == groups[graph.indices]
    return Graph.trusted(np.concatenate([[0], kept.cumsum()])[graph.indptr], graph.indices[kept])


def descend(
    loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    strides: np.ndarray,
) -> Iterator[tuple[np.ndarray, float]]:
    """The start and each L-BFGS step, with its loss. The last few unknowns have bounds and longest strides.

    SciPy's cannot limit strides or pause, and its own work would exceed the likelihood's.
    """
    bounded = slice(-len(lowest), None)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_HISTORY)
    loss, gradient = loss_and_gradient(point)
    length = 1.0
    while True:
        yield point, loss
        tail, slopes = point[bounded], gradient[bounded]
        slopes[((tail <= lowest) & (slopes > 0)) | ((tail >= highest) & (slopes < 0))] = 0
        direction, shares = -gradient.astype(np.float32), []
        for step, change, curvature in reversed(history):
            shares.append(step @ direction / curvature)
            direction -= shares[-1] * change
        direction *= length
        for step, change, curvature in history:
            direction += (shares.pop() - change @ direction / curvature) * step
        direction /= max(1.0, float((np.abs(direction[bounded]) / strides).max()))

        for _ in range(5):
            trial = point + direction
            trial[bounded] = np.minimum(np.maximum(trial[bounded], lowest), highest)
            new_loss, new_gradient = loss_and_gradient(trial)
            if new_loss < loss:
                break
            direction *= 0.25
        else:
            return
        step, change = (trial - point).astype(np.float32), (new_gradient - gradient).astype(np.float32)
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
            length = curvature / float(change @ change)
        point, loss, gradient = trial, new_loss, new_gradient
