"""Edge probabilities from blocks, low rank or positions, whichever predict hidden edges best.

Hiding a share s of the edges scales theta by 1 - s, and every member's family is closed under that. So
members fit a plain graph, and their estimates stay in factored form.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import FactoredMatrix, LowRankMatrix, entries, probabilities_at
from lpmsim.core.sample import DEFAULT_SETTING, Setting
from lpmsim.geometry.mle import positions_of_any_dimension, refine
from lpmsim.geometry.shortest_paths import Embedding
from lpmsim.kernels.blocks import average_memberships, tally
from lpmsim.kernels.jit import in_threads, one_blas_thread
from lpmsim.tasks.communities.fit import blocks_from_vectors
from lpmsim.tasks.communities.spectrum import Spectrum
from lpmsim.tasks.graphon.block_search import LARGE_NODES, MAX_CHOSEN, BlockSearch, density, graph_means
from lpmsim.tasks.graphon.estimators import least_squares, mean
from lpmsim.tasks.graphon.fit import GraphonFit, Mixture
from lpmsim.tasks.links.estimators import drawn_non_edges, expected_draws
from lpmsim.tasks.links.task import edges_of, without

Member = tuple[str, int]

# Validation.
_FOLDS = 10
_ENOUGH_PAIRS = 12_000  # on a small graph, further folds are hidden until their shares add up to this
_PAIRS_PER_NODE, _ENOUGH_EDGES = 50, 50_000  # a large graph hides less than a tenth if that holds both
_NON_EDGES = np.array([2, 1, 1])  # for each hidden edge of a sparse graph, as `drawn_non_edges` takes them
_DENSE = 0.1  # past this density, non-edges are drawn uniformly
# A needless second member costs more than a good block fit's whole error, so there the bar is high.
_STANDARD_ERRORS = {"mean": 3.5, "blocks": 3.5, "degree_corrected": 3.5, "low_rank": 3.5, "positions": 2.5}
_CLEAR_DEGREE = 30  # past this mean degree, the eigenvalues show whatever structure there is

# Members.
_BURN_IN, _SWEEPS = 16, 24
_CUTS = (1.0, 1.25, 1.6)
_MOST_CORRECTED = 16  # classes of the degree-corrected fit
_PLAIN_VARIANCE = 1.2  # of the degrees, over their noise: below it, plain blocks find the same classes
_MESSAGES, _MESSAGE_SWEEPS = 600, (2, 60)  # for each node, since classes settle sooner on a denser graph
_CLASSES_PER_ROOT = 1.5  # the most plain blocks, over the root of the number of nodes
_WORK = 10**7  # nodes times the square of the number of classes
_BINS, _LINK_PAIRS, _LINK_EDGES = 512, 2 * 10**6, 3000
_STEPS, _MOST_REFINED = 20, 4  # the last fit's further steps, and its most dimensions

_progress = logging.getLogger("lpmsim.progress")


def _memory(size: Size, options: Values) -> float:
    if getattr(size, "columns", None):
        return 48 * entries(size)
    return 1e8 + 3000.0 * size.n + 120 * size.edges


@estimator(memory=_memory, revision=2)
def auto(
    data: Graph | np.ndarray, rng: np.random.Generator, setting: Setting = DEFAULT_SETTING
) -> GraphonFit:
    """Blocks, low rank or latent positions, or a mixture, chosen by how well they predict hidden edges."""
    if not isinstance(data, Graph):
        return least_squares(data, rng, setting)
    with one_blas_thread():
        if data.n < 5 or data.edges < 2 or density(data) == 1:
            weights, earlier = {("mean", 0): 1.0}, None
        else:
            weights, earlier = _validated(data, rng)
        _progress.info("fitting the whole graph")
        fits = Members(data, rng, earlier).fitted(list(weights))
    extras = {f"weight_{name}": 0.0 for name in FAMILIES}
    for (name, _), weight in weights.items():
        extras[f"weight_{name}"] += weight
    terms = tuple(fit.estimate for fit in fits.values() if isinstance(fit.estimate, FactoredMatrix))
    estimate = terms[0] if len(terms) == 1 else Mixture(tuple(weights[member] for member in fits), terms)
    main = fits[max(weights, key=weights.__getitem__)]
    return GraphonFit(estimate, main.partition, main.positions, extras=extras)


class Fold(NamedTuple):
    """Pairs that look like non-edges in `seen`, weighted to stand for a random `share` of all pairs."""

    seen: Graph
    share: float
    pairs: np.ndarray
    outcomes: np.ndarray
    weights: np.ndarray

    @classmethod
    def hiding(cls, graph: Graph, hidden: np.ndarray, rng: np.random.Generator) -> Fold:
        seen, share = without(graph, hidden), len(hidden) / graph.edges
        uniform = np.array([math.ceil(share * graph.n**2), 0, 0])
        counts = min(uniform, _NON_EDGES * len(hidden) + np.array([_ENOUGH_PAIRS, 0, 0]), key=np.sum)
        counts = uniform if density(graph) > _DENSE else counts
        others = drawn_non_edges(graph, seen, counts, rng)
        weights = np.r_[np.ones(len(hidden)), share / expected_draws(seen, others, counts)]
        return cls(seen, share, np.vstack([hidden, others]), np.arange(len(weights)) < len(hidden), weights)

    def predicted(self, fit: GraphonFit) -> np.ndarray:
        assert isinstance(fit.estimate, FactoredMatrix)
        return np.minimum(probabilities_at(fit.estimate, *self.pairs.T) / (1 - self.share), 1)


def _folds(graph: Graph, rng: np.random.Generator) -> list[Fold]:
    pairs, edges = graph.n * (graph.n - 1) / 2, edges_of(graph)
    share = min(1 / _FOLDS, max(_PAIRS_PER_NODE * graph.n / pairs, _ENOUGH_EDGES / graph.edges))
    size = math.ceil(share * graph.edges)
    count = min(math.ceil(_ENOUGH_PAIRS / (share * pairs)), _FOLDS, graph.edges // size)
    return [Fold.hiding(graph, edges[part], rng) for part in rng.choice(graph.edges, (count, size), False)]


def _validated(graph: Graph, rng: np.random.Generator) -> tuple[dict[Member, float], Members]:
    """Each member's weight, and the members of the first fold."""
    _progress.info("hiding edges")
    folds = _folds(graph, rng)
    members = [Members(fold.seen, own) for fold, own in zip(folds, rng.spawn(len(folds)), strict=True)]
    outcomes = np.concatenate([fold.outcomes for fold in folds])
    importance = np.concatenate([fold.weights for fold in folds])
    predictions: dict[Member, np.ndarray] = {}

    def with_families(*names: str) -> dict[Member, float]:
        wanted = [(name, variant) for name in names for variant in range(FAMILIES[name][1])]
        fits = in_threads(lambda each: each.fitted(wanted), members)
        for member in wanted:
            parts = [fold.predicted(found[member]) for fold, found in zip(folds, fits, strict=True)]
            predictions[member] = np.concatenate(parts)
        return stacked(predictions, outcomes, importance)

    weights = with_families("mean", "blocks", "degree_corrected", "low_rank")
    if _may_have_positions(members[0], weights):
        weights = with_families("positions")
    return weights, members[0]


def _may_have_positions(members: Members, weights: dict[Member, float]) -> bool:
    """Not if a clear spectrum has no second positive eigenvalue, or a few blocks explain all that it has."""
    if 2 * members.graph.edges < _CLEAR_DEGREE * members.graph.n:
        return True
    signals, ((name, _), *others) = members.spectrum.signals, weights
    few_blocks = name == "blocks" and not others and members.labels[0].max() < len(signals) <= _MOST_CORRECTED
    return int(np.sum(signals > 0)) > 1 and not few_blocks


def stacked(
    predictions: dict[Member, np.ndarray], outcomes: np.ndarray, importance: np.ndarray
) -> dict[Member, float]:
    """Weights that sum to 1: the best member, then steps towards any other that clearly lowers the error."""
    best = min(predictions, key=lambda member: importance @ np.square(outcomes - predictions[member]))
    weights, mixture = {best: 1.0}, predictions[best].astype(float)
    for _ in predictions:
        residuals = importance * (outcomes - mixture)
        evidence = {}
        for member, values in predictions.items():
            terms = residuals * (values - mixture)
            evidence[member] = terms.sum() / (math.sqrt(terms @ terms) + 1e-12)
        member = max(evidence, key=evidence.__getitem__)
        if evidence[member] < _STANDARD_ERRORS[best[0]]:
            break
        direction = predictions[member] - mixture
        step = min(1.0, float(residuals @ direction / (importance @ direction**2)))
        weights = {other: (1 - step) * weight for other, weight in weights.items() if step < 1}
        weights[member] = weights.get(member, 0.0) + step
        mixture += step * direction
    return weights


class Members:
    """The fits to one graph, and what they share. Those of an `earlier` graph, if given, are their starts."""

    def __init__(self, graph: Graph, rng: np.random.Generator, earlier: Members | None = None) -> None:
        self.graph, self.earlier, self._rng = graph, earlier, rng
        # On a large graph, a second search for classes would find the same.
        self._warm_labels = earlier.labels if earlier and graph.n > LARGE_NODES else []
        self.labels: list[np.ndarray] = []
        self.embedding: Embedding | None = None

    @cached_property
    def spectrum(self) -> Spectrum:
        _progress.info("finding eigenvectors")
        least = len(self.earlier.spectrum.pairs.values) if self.earlier else 8
        return Spectrum.of(self.graph, self._rng, least=least)

    def fitted(self, wanted: list[Member]) -> dict[Member, GraphonFit]:
        """The families run side by side, each with random numbers of its own."""
        names = [name for name in FAMILIES if any(name == family for family, _ in wanted)]
        if set(names) - {"mean", "positions", *(["blocks"] if self._warm_labels else [])}:
            _ = self.spectrum  # once, before the threads

        def fit_family(job: tuple[str, np.random.Generator]) -> dict[Member, GraphonFit]:
            name, rng = job
            _progress.info("fitting %s", name.replace("_", " "))
            variants = sorted(variant for family, variant in wanted if family == name)
            fits = FAMILIES[name][0](self, variants, rng)
            return {(name, variant): fit for variant, fit in zip(variants, fits, strict=True)}

        parts = in_threads(fit_family, zip(names, self._rng.spawn(len(names)), strict=True))
        return {member: fit for part in parts for member, fit in part.items()}

    def constant(self, variants: list[int], rng: np.random.Generator) -> list[GraphonFit]:
        return [mean(self.graph, rng)]

    def blocks(self, variants: list[int], rng: np.random.Generator) -> list[GraphonFit]:
        """Variant 0 has the penalised choice of k, and variant 1 a class for each eigenvalue if more."""
        graph = self.graph
        if self._warm_labels:
            self.labels = self._warm_labels
        else:
            search = BlockSearch(graph, rng, spectrum=self.spectrum, rough=graph.n > LARGE_NODES)
            affordable = math.sqrt(max(_WORK, 8 * graph.edges) / graph.n)
            most = int(min(MAX_CHOSEN, _CLASSES_PER_ROOT * math.sqrt(graph.n), affordable))
            chosen = search.chosen(max(2, most))
            more = 1 in variants and chosen.k < search.signals <= most
            self.labels = [chosen.labels, *([search.with_classes(search.signals).labels] if more else [])]
        starts = [min(variant, len(self.labels) - 1) for variant in variants]
        fits = {start: _averaged_blocks(graph, self.labels[start], rng) for start in dict.fromkeys(starts)}
        return [fits[start] for start in starts]

    def degree_corrected(self, variants: list[int], rng: np.random.Generator) -> list[GraphonFit]:
        """Variant 0 has one class, and variant 1 a class for each eigenvalue."""
        graph, degrees, fits = self.graph, self.graph.degrees, []
        noise = degrees.mean() * (1 - density(graph))  # the variance of a degree whose expectation is known
        plain = degrees.mean() >= _CLEAR_DEGREE and degrees.var() < _PLAIN_VARIANCE * noise
        for variant in variants:
            k = len(self.spectrum.signals) if variant else 1
            if 1 < k <= _MOST_CORRECTED and k * graph.edges <= _WORK and not plain:
                sweeps = int(np.clip(_MESSAGES / degrees.mean(), *_MESSAGE_SWEEPS))
                found = blocks_from_vectors(graph, self.spectrum.pairs.vectors[:, :k], rng, sweeps)
                shares, rates, partition = found.memberships, found.rates, graph_means(graph, found.classes)
            else:
                shares, rates, partition = np.ones((graph.n, 1)), np.full((1, 1), 0.5 / graph.edges), None
            # Degrees are shrunk towards their class's mean, by the share of their variance that is noise.
            centres = degrees @ shares / (shares.sum(axis=0) + 1e-9)
            variance = np.sum(shares * (degrees[:, None] - centres) ** 2) / graph.n
            kept = max(0.0, 1 - noise * (1 + 2 / math.sqrt(graph.n)) / (variance + 1e-9))
            weighted = shares * (centres + kept * (degrees[:, None] - centres))
            fits.append(GraphonFit(LowRankMatrix(weighted @ rates, weighted), partition))
        return fits

    def low_rank(self, variants: list[int], rng: np.random.Generator) -> list[GraphonFit]:
        """The eigenvalues past a multiple of the noise's edge, shrunk."""
        return [GraphonFit(self.spectrum.shrunk(_CUTS[variant])) for variant in variants]

    def positions(self, variants: list[int], rng: np.random.Generator) -> list[GraphonFit]:
        """Positions and their dimension by likelihood, then a decreasing fit of edges on distance."""
        start = self.earlier.embedding if self.earlier else None
        if start is None or not np.array_equal(start.groups, self.graph.component_of):
            start = self.embedding = positions_of_any_dimension(self.graph)
        points = start.positions
        if self.earlier and points.shape[1] <= _MOST_REFINED:
            points = refine(self.graph, start, steps=_STEPS).positions
        estimate = LatentMatrix.fitted(self.graph, points, start.groups, rng)
        return [GraphonFit(estimate, positions=None if start.groups.any() else points)]


def _averaged_blocks(graph: Graph, start: np.ndarray, rng: np.random.Generator) -> GraphonFit:
    """Labels are redrawn by their likelihood and averaged, so that a doubtful node joins no one class."""
    lists, labels = (graph.indptr, graph.indices), start.copy()
    state = tally(*lists, labels, int(labels.max()) + 1)
    shares, levels = average_memberships(*lists, labels, state, _BURN_IN, _SWEEPS, rng)
    return GraphonFit(LowRankMatrix(shares @ levels, shares), graph_means(graph, start))


# Each family's method, and its number of variants.
FAMILIES: dict[str, tuple[Callable[..., list[GraphonFit]], int]] = {
    "mean": (Members.constant, 1),
    "blocks": (Members.blocks, 2),
    "degree_corrected": (Members.degree_corrected, 2),
    "low_rank": (Members.low_rank, len(_CUTS)),
    "positions": (Members.positions, 1),
}


@dataclass(frozen=True, repr=False)
class LatentMatrix(FactoredMatrix):
    """theta[i, j] = link[round(511 r / (1 + r))] for two nodes at distance r, and link[511] across groups.

    So bins are narrow where a link changes: it is a power of distance near 0, and flat far away.
    """

    positions: np.ndarray
    groups: np.ndarray
    link: np.ndarray

    @classmethod
    def fitted(
        cls, graph: Graph, positions: np.ndarray, groups: np.ndarray, rng: np.random.Generator
    ) -> LatentMatrix:
        """With the decreasing link that best fits the pairs of all nodes, or of enough of them."""
        from scipy.optimize import isotonic_regression

        bin_of, nodes = cls(positions, groups, np.arange(_BINS)), np.arange(graph.n)
        count = min(graph.n, max(_LINK_PAIRS // graph.n, _LINK_EDGES * graph.n // (2 * graph.edges), 1))
        rows = rng.choice(graph.n, min(count, 50 * _LINK_PAIRS // graph.n), replace=False)
        pairs, edges = np.zeros((2, _BINS))
        for band in np.array_split(rows, min(len(rows), len(rows) * graph.n // 2**16 + 1)):
            bins = bin_of.between(band, nodes)
            pairs += np.bincount(bins.ravel(), minlength=_BINS)
            ends = [graph.indices[graph.indptr[row] : graph.indptr[row + 1]] for row in band]
            owners = np.repeat(np.arange(len(band)), [len(each) for each in ends])
            edges += np.bincount(bins[owners, np.concatenate(ends)], minlength=_BINS)
        pairs[0] -= len(rows)  # each node with itself
        filled = np.flatnonzero(pairs)
        steps = isotonic_regression(edges[filled] / pairs[filled], weights=pairs[filled], increasing=False)
        starts = steps.blocks[:-1]  # a line through the centres of its steps is less noisy than they are
        centres = np.add.reduceat(filled * pairs[filled], starts) / steps.weights
        return cls(positions, groups, np.interp(np.arange(_BINS), centres, steps.x[starts]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.groups), len(self.groups)

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        distances = np.sqrt(sum(np.square(axis[first] - axis[second]) for axis in self.positions.T))
        bins = (_BINS - 0.5 - (_BINS - 1) / (1 + distances)).astype(np.intp)
        return self.link.take(np.where(self.groups[first] == self.groups[second], bins, _BINS - 1))
