"""Edge probabilities from blocks, low rank or positions, whichever predict hidden pairs best."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import BlockMatrix, entries, probabilities, require_dense
from lpmsim.core.sample import DEFAULT_SETTING, Setting
from lpmsim.geometry.mle import refine
from lpmsim.geometry.shortest_paths import sp_positions
from lpmsim.kernels.blocks import tally
from lpmsim.tasks.graphon.block_search import (
    MAX_CHOSEN,
    BlockSearch,
    graph_means,
    pair_counts,
    rough_eigenpairs,
)
from lpmsim.tasks.graphon.fit import GraphonFit
from lpmsim.tasks.graphon.least_squares import least_squares


@dataclass(frozen=True)
class Visible:
    graph: Graph  # the edges among the visible pairs
    hidden: Graph  # the hidden pairs

    @classmethod
    def whole(cls, graph: Graph) -> "Visible":
        return cls(graph, Graph(np.zeros(graph.n + 1), np.zeros(0)))

    @classmethod
    def hiding(cls, graph: Graph, first: np.ndarray, second: np.ndarray) -> "Visible":
        hidden = Graph.from_edges(graph.n, first, second)
        sources, targets = np.nonzero(np.triu(mask_of(graph) & ~mask_of(hidden)))
        return cls(Graph.from_edges(graph.n, sources, targets), hidden)

    @cached_property
    def is_edge(self) -> np.ndarray:
        return mask_of(self.graph)

    @cached_property
    def is_hidden(self) -> np.ndarray:
        return mask_of(self.hidden)

    @property
    def pairs_at(self) -> np.ndarray:
        """The number of visible pairs at each node."""
        return self.graph.n - 1 - self.hidden.degrees

    @property
    def density(self) -> float:
        return 2 * self.graph.edges / max(1, int(self.pairs_at.sum()))


def mask_of(graph: Graph) -> np.ndarray:
    mask = np.zeros((graph.n, graph.n), bool)
    mask[graph.sources, graph.indices] = True
    return mask


Members = Iterator[tuple[int, GraphonFit]]
Family = Callable[[Visible, Collection[int], np.random.Generator], Members]

_BURN_IN, _SWEEPS = 16, 24
_MAX_RANK = 64
_CUTS = (1.0, 1.25, 1.6)
_BINS = 128
_STEPS = 25


def constant(seen: Visible, variants: Collection[int], rng: np.random.Generator) -> Members:
    n = seen.graph.n
    yield (
        0,
        GraphonFit(
            np.full((n, n), seen.density), BlockMatrix(np.full((1, 1), seen.density), np.zeros(n, np.int32))
        ),
    )


def blocks(seen: Visible, variants: Collection[int], rng: np.random.Generator) -> Members:
    """Variant 0 has the penalised choice of k. Variant 1 has a class for each eigenvalue, if that is more."""
    search = BlockSearch(seen.graph, rng)
    most = min(MAX_CHOSEN, int(1.5 * seen.graph.n**0.5))
    chosen = search.chosen(most)
    fit = None
    for variant in sorted(variants):
        if variant == 1 and chosen.k < search.signals <= most:
            chosen, fit = search.with_classes(search.signals), None
        fit = fit or GraphonFit(
            _soft_blocks(seen, chosen.labels, rng), graph_means(seen.graph, chosen.labels)
        )
        yield variant, fit


def _soft_blocks(seen: Visible, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Redraw labels by their likelihood and average, so that a doubtful node joins no one class."""
    labels, n, k = start.copy(), len(start), int(start.max()) + 1
    lefts, rights = [], []
    for sweep in range(_BURN_IN + _SWEEPS):
        links, edges, sizes = tally(seen.graph.indptr, seen.graph.indices, labels, k)
        unseen, unseen_pairs, _ = tally(seen.hidden.indptr, seen.hidden.indices, labels, k)
        levels = (edges + seen.density) / (pair_counts(sizes) - unseen_pairs + 1)
        gaps = sizes - np.eye(k)[labels] - links - unseen
        logs = links @ np.log(levels + 1e-12) + gaps @ np.log(1 - levels + 1e-12) + np.log(sizes + 1)
        shares = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        if sweep >= _BURN_IN and sweep % 2:
            lefts.append(shares @ levels)
            rights.append(shares)
        # Half of the nodes at a time: were all to move at once, they could swap back and forth.
        drawn = (shares.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1, dtype=np.int32)
        labels = np.where(rng.random(n) < 0.5, drawn, labels)
    return np.hstack(lefts) / len(lefts) @ np.hstack(rights).T


def low_rank(seen: Visible, variants: Collection[int], rng: np.random.Generator) -> Members:
    """The eigenvalues past a multiple of the noise's edge, shrunk. Hidden pairs hold the last fit."""
    n = seen.graph.n
    rates = (seen.graph.degrees / np.maximum(seen.pairs_at, 1)).astype(np.float32)
    density = np.float32(seen.density or 1.0)
    scale = (rates + density) ** np.float32(-0.5)
    theta = np.outer(rates, rates / density)
    rank = 4
    for _ in range(2 if seen.hidden.edges else 1):
        matrix = seen.is_hidden * theta.clip(0, 1) + seen.is_edge
        matrix *= scale[:, None]
        matrix *= scale
        while True:
            values, vectors = rough_eigenpairs(matrix, rank, rng)
            edge = 2 * np.sqrt(max(0.0, float(np.vdot(matrix, matrix)) - values @ values) / max(1, n - rank))
            if abs(values[-1]) <= 1.05 * edge or rank >= min(_MAX_RANK, n // 4):
                break
            rank *= 2
        vectors = (vectors / scale[:, None]).astype(np.float32)
        theta = _shrunk(values, vectors, edge, _CUTS[0])
    for variant in variants:
        yield variant, GraphonFit(_shrunk(values, vectors, edge, _CUTS[variant]))


def _shrunk(values: np.ndarray, vectors: np.ndarray, edge: float, cut: float) -> np.ndarray:
    shrunk = np.sign(values) * np.sqrt(np.maximum(values**2 - edge**2, 0)) * (np.abs(values) > cut * edge)
    return vectors * shrunk.astype(np.float32) @ vectors.T


def positions(seen: Visible, variants: Collection[int], rng: np.random.Generator) -> Members:
    """Positions in variant + 1 dimensions by likelihood, then a decreasing fit of edges on distance."""
    from scipy.spatial.distance import pdist, squareform

    visible = ~squareform(seen.is_hidden, checks=False)
    is_edge = squareform(seen.is_edge, checks=False)
    for variant in variants:
        fit = refine(seen.graph, sp_positions(seen.graph, variant + 1), seen.is_hidden, _STEPS)
        # Bins are narrow where the link changes: it is a power of distance near 0, and flat far away.
        distances = pdist(fit.positions)
        places = distances / (1 + distances) * (_BINS - 1)
        if fit.groups.any():
            places[squareform(fit.groups[:, None] != fit.groups, checks=False)] = _BINS - 1
        yield (
            variant,
            GraphonFit(
                squareform(_decreasing_fit(places, is_edge, visible)),
                positions=None if fit.groups.any() else fit.positions,
            ),
        )


def _decreasing_fit(places: np.ndarray, is_edge: np.ndarray, visible: np.ndarray) -> np.ndarray:
    from scipy.optimize import isotonic_regression

    bins = (places + 0.5).astype(np.intp)
    pairs, edges = np.bincount(bins, visible, _BINS), np.bincount(bins[is_edge], minlength=_BINS)
    filled = np.flatnonzero(pairs)
    link = isotonic_regression(edges[filled] / pairs[filled], weights=pairs[filled], increasing=False).x
    return np.interp(np.arange(_BINS), filled, link)[bins]


FAMILIES: dict[str, tuple[Family, range]] = {
    "mean": (constant, range(1)),
    "blocks": (blocks, range(2)),
    "low_rank": (low_rank, range(len(_CUTS))),
    "positions": (positions, range(3)),
}


_FOLDS = 10
_ENOUGH_PAIRS = 20_000
# A needless second member costs more than a good block fit's whole error, so the bar is high.
_STANDARD_ERRORS = 3.5

Member = tuple[str, int]


def _memory(size: Size, options: Values) -> float:
    require_dense(math.sqrt(entries(size)), "auto", 'use "least-squares"')
    return 48 * entries(size) + 64 * size.edges


@estimator(memory=_memory)
def auto(
    data: Graph | np.ndarray, rng: np.random.Generator, setting: Setting = DEFAULT_SETTING
) -> GraphonFit:
    """Blocks, low rank or latent positions, or a mixture, chosen by how well they predict hidden pairs."""
    if not isinstance(data, Graph):
        return least_squares(data, rng, setting)
    if data.n < 5 or data.edges in (0, data.n * (data.n - 1) // 2):
        weights = {("mean", 0): 1.0}
    else:
        weights = stacked(*hidden_predictions(data, rng))
    whole, theta = Visible.whole(data), np.zeros((data.n, data.n))
    extras = {f"weight_{name}": 0.0 for name in FAMILIES}
    main = max(weights, key=weights.__getitem__)
    for name, (family, variants) in FAMILIES.items():
        if wanted := [variant for variant in variants if (name, variant) in weights]:
            for variant, fit in family(whole, wanted, rng):
                theta += weights[name, variant] * fit.theta.clip(0, 1)
                extras[f"weight_{name}"] += weights[name, variant]
                if (name, variant) == main:
                    partition, positions = fit.partition, fit.positions
    return GraphonFit(probabilities(theta), partition, positions, extras=extras)


def hidden_predictions(graph: Graph, rng: np.random.Generator) -> tuple[dict[Member, np.ndarray], np.ndarray]:
    """Every member's predictions for pairs that it did not see, and whether those are edges.

    The pairs fall into ten folds. Only as many are used as it takes to have enough pairs.
    """
    pairs = graph.n * (graph.n - 1) // 2
    fold_of = rng.permuted(np.resize(np.arange(_FOLDS, dtype=np.int8), pairs))
    row_starts = np.cumsum(np.arange(graph.n)) - np.arange(graph.n)
    predictions: dict[Member, list[np.ndarray]] = {}
    outcomes = []
    for fold in range(min(_FOLDS, math.ceil(_ENOUGH_PAIRS * _FOLDS / pairs))):
        numbers = np.flatnonzero(fold_of == fold)
        first = np.searchsorted(row_starts, numbers, side="right") - 1
        second = numbers - row_starts[first]
        outcomes.append(mask_of(graph)[first, second])
        seen = Visible.hiding(graph, first, second)
        for name, (family, variants) in FAMILIES.items():
            for variant, fit in family(seen, variants, rng):
                predictions.setdefault((name, variant), []).append(fit.theta[first, second].clip(0, 1))
    return {member: np.concatenate(parts) for member, parts in predictions.items()}, np.concatenate(outcomes)


def stacked(predictions: dict[Member, np.ndarray], outcomes: np.ndarray) -> dict[Member, float]:
    """Weights that sum to 1: the best member, then steps towards any other that clearly lowers the error."""
    best = min(predictions, key=lambda member: np.square(outcomes - predictions[member]).sum())
    weights, mixture = {best: 1.0}, predictions[best].astype(float)
    for _ in predictions:
        residuals = outcomes - mixture
        evidence = {}
        for member, values in predictions.items():
            terms = residuals * (values - mixture)
            evidence[member] = terms.sum() / (math.sqrt(terms @ terms) + 1e-9)
        member = max(evidence, key=evidence.__getitem__)
        if evidence[member] < _STANDARD_ERRORS:
            break
        direction = predictions[member] - mixture
        step = min(1.0, float(residuals @ direction / (direction @ direction)))
        weights = {other: (1 - step) * weight for other, weight in weights.items()}
        weights[member] = weights.get(member, 0.0) + step
        mixture += step * direction
    return weights
