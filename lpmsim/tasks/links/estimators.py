"""Scores for pairs of nodes: three classical indices, the oracle, and a model that learns from the graph."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.errors import NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import DENSE_NODES, probabilities_at
from lpmsim.core.sample import Sample
from lpmsim.geometry.eigenpairs import leading_eigenpairs
from lpmsim.kernels.jit import in_threads, one_blas_thread
from lpmsim.kernels.neighbourhoods import pair_hops, walk_sums
from lpmsim.tasks.communities.fit import blocks_from_vectors
from lpmsim.tasks.communities.spectrum import Spectrum
from lpmsim.tasks.graphon.block_search import density
from lpmsim.tasks.links.task import HOLDOUT, are_edges, edges_of, without

EXACT_KATZ_NODES = 3000
_PAIRS_AT_ONCE = 2**14

# The constants of `auto`. First its examples: hidden edges, and for each of them so many random pairs.
_FEWEST_EDGES = 20  # in the graph; with fewer there is nothing to learn from
_ENOUGH_EDGES, _MOST_EDGES = 6000, 20_000
_DRAWS = np.array([2.0, 0.5, 0.5])  # uniformly, by degree, and through a common neighbour
# Its features.
_HOP_BUDGET, _MOST_HOPS = 2000, 20
_RANKS = 16, 64  # between these, at most as many eigenvectors as the mean degree
_CUT = 1.1  # times the edge of the noise's eigenvalues
_MOST_CLASSES, _MOST_BLOCK_WORK = 12, 2e6  # the work is classes times edges
_BLOCK_SWEEPS = 20
# Its network.
_UNITS, _STEPS, _BATCH, _RATE = 32, 1000, 256, 0.02
_DECAY, _PRIOR = 3e-4, 5.0  # weight decay is the first, plus the second over the number of examples

_progress = logging.getLogger("lpmsim.progress")


def common_neighbours(graph: Graph, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The number of neighbours that the two nodes share."""
    return _walks(graph, pairs, np.ones(graph.n), 1)


def resource_allocation(graph: Graph, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sum of 1 / degree over the neighbours that the two nodes share."""
    return _tied(_walks(graph, pairs, step_chances(graph), 1) * graph.degrees[pairs].prod(axis=1))


def _is_inverted(n: int, edges: float) -> bool:
    """On a dense graph, the inverse costs less than the short walks."""
    return n <= EXACT_KATZ_NODES or (n <= DENSE_NODES and edges >= 100 * n)


def _katz_memory(size: Size, options: Values) -> float:
    return 16.0 * size.n**2 * _is_inverted(size.n, size.edges) + 500 * size.n + 32 * size.edges


@estimator(memory=_katz_memory)
def katz(
    graph: Graph,
    pairs: np.ndarray,
    rng: np.random.Generator,
    *,
    decay: Annotated[float, Field(ge=0.001, le=0.99)] = 0.5,
) -> np.ndarray:
    """The walks between the two nodes, each step weighted by `decay` over the largest eigenvalue.

    On a sparse graph of over 3,000 nodes, and on any of over 10,000, it counts walks of up to four steps.
    """
    from scipy.linalg import inv

    if graph.edges == 0:
        return np.zeros(len(pairs))
    beta = decay / leading_eigenpairs(graph, 1).values[0]
    if not _is_inverted(graph.n, graph.edges):
        return _tied(beta * are_edges(graph, pairs) + _walks(graph, pairs, np.full(graph.n, beta), 3) / beta)
    matrix = np.eye(graph.n)
    matrix[graph.sources, graph.indices] = -beta
    with one_blas_thread():
        return _tied(inv(matrix, overwrite_a=True, assume_a="pos")[pairs[:, 0], pairs[:, 1]])


@estimator(oracle=True)
def link_oracle(graph: Graph, pairs: np.ndarray, rng: np.random.Generator, truth: Sample) -> np.ndarray:
    """The model's true probability of each edge."""
    if truth.theta is None:
        raise NotApplicable("the model has no edge probabilities")
    return probabilities_at(truth.theta, pairs[:, 0], pairs[:, 1])


def step_chances(graph: Graph) -> np.ndarray:
    """The chance that a random walk takes any one of each node's edges."""
    return 1 / np.maximum(graph.degrees, 1)


def walk_floor(graph: Graph) -> float:
    """The least chance at which a random walk is followed. It keeps the work on large graphs near linear."""
    return min(2e-3, max(2e-5, 1e-8 * graph.n))


def _walks(graph: Graph, pairs: np.ndarray, weights: np.ndarray, lengths: int) -> np.ndarray:
    sums = partial(walk_sums, graph.indptr, graph.indices, weights, 0.0, lengths)
    return _in_runs(sums, pairs, graph.degrees).sum(axis=1)


def _in_runs(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], pairs: np.ndarray, rank: np.ndarray
) -> np.ndarray:
    """`function(first, second)` of the pairs, on every core, with the node of higher rank first.

    Pairs that share that node come in a run, so a hub's neighbours are visited once for all of them.
    """
    pairs = np.where(rank[pairs[:, :1]] >= rank[pairs[:, 1:]], pairs, pairs[:, ::-1])
    order = np.argsort(pairs[:, 0], kind="stable")
    parts = np.array_split(pairs[order], len(pairs) // _PAIRS_AT_ONCE + 1)
    values = np.concatenate(in_threads(lambda part: function(*np.array(part.T, np.int64, order="C")), parts))
    return values[np.argsort(order)]


def _tied(scores: np.ndarray) -> np.ndarray:
    """To ten digits, so that the order in which equal sums were added does not rank them."""
    fractions, exponents = np.frexp(scores)
    return np.ldexp(np.round(fractions * 2**32), exponents - 32)


@estimator(memory=lambda size, options: 900.0 * size.n + 120 * size.edges + 1e8)
def auto(graph: Graph, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Learns which pairs are missing edges by hiding a tenth of the graph's own, several times over.

    A score is the probability that the pair is an edge, supposing that a tenth of the edges are missing.
    """
    from scipy.special import expit

    if graph.edges < _FEWEST_EDGES or graph.edges == graph.n * (graph.n - 1) // 2:
        return _without_learning(graph, pairs, rng)
    edges = edges_of(graph)
    folds = np.array_split(edges[rng.permutation(len(edges))], round(1 / HOLDOUT))
    scores, known = np.empty(len(pairs)), are_edges(graph, pairs)
    with one_blas_thread():
        _progress.info("learning from hidden edges")
        features, taught = Features(graph, rng), folds[: math.ceil(_ENOUGH_EDGES / len(folds[0]))]
        jobs = zip(taught, rng.spawn(len(taught)), strict=True)
        examples = in_threads(lambda job: _examples(graph, features.classes, *job), jobs)
        inputs, outcomes, offsets = map(np.concatenate, zip(*examples, strict=True))
        network = NeuralNet(inputs, outcomes, offsets, rng)
        _progress.info(f"scoring {len(pairs):,} pairs")
        scores[~known] = features.of(pairs[~known], network)
        # A pair that is an edge already is scored on a graph that lacks it, as any other would be.
        for fold in folds if known.any() else []:
            rest = without(graph, fold)
            if (asked := known & ~are_edges(rest, pairs)).any():
                scores[asked] = Features(rest, rng, features.classes).of(pairs[asked], network)
    return expit(scores)


def _without_learning(graph: Graph, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    by_degree = (graph.degrees[pairs] + 1).prod(axis=1) / (2 * graph.edges + graph.n)
    return -np.expm1(-HOLDOUT * (resource_allocation(graph, pairs, rng) + by_degree / 2))


def _examples(
    graph: Graph, classes: int, hidden: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hidden edges and random non-edges: their features, outcomes, and log odds of being drawn."""
    seen, edges = without(graph, hidden), hidden[:_MOST_EDGES]
    counts = np.ceil(_DRAWS * len(edges) / max(1 - density(graph), 0.05)).astype(int)
    pairs = np.vstack([edges, drawn_non_edges(graph, seen, counts, rng)])
    offsets = np.log(len(edges) / len(hidden) / expected_draws(seen, pairs, counts))
    return Features(seen, rng, classes).of(pairs), np.arange(len(pairs)) < len(edges), offsets


def drawn_non_edges(graph: Graph, seen: Graph, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The non-edges among so many pairs drawn uniformly, by degree, and through a neighbour in `seen`.

    Uniform ones alone would seldom look like the edges of a sparse graph.
    """
    middles = rng.choice(seen.indices, (counts[2], 1))
    near = seen.indices[seen.indptr[middles] + rng.integers(seen.degrees[middles], size=(counts[2], 2))]
    pairs = np.vstack(
        [rng.integers(seen.n, size=(counts[0], 2)), rng.choice(seen.indices, (counts[1], 2)), near]
    )
    return pairs[(pairs[:, 0] != pairs[:, 1]) & ~are_edges(graph, pairs)]


def expected_draws(seen: Graph, pairs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How often `drawn_non_edges` would draw each pair, either way round."""
    ends, product = 2 * seen.edges, seen.degrees[pairs].prod(axis=1)
    near = _walks(seen, pairs, step_chances(seen), 1) * product / ends if counts[2] else 0.0
    return 2 * (counts[0] / seen.n**2 + counts[1] * product / ends**2 + counts[2] * near)


class Features:
    """What a graph says about any of its non-edges. No feature depends on the numbering of the nodes.

    classes: of the block model among the features. By default, one for each eigenvalue that stands out,
        if those are few enough to be blocks and the mean degree is at least 4.
    """

    def __init__(self, graph: Graph, rng: np.random.Generator, classes: int | None = None) -> None:
        self._graph, self._degrees, self._chances = graph, graph.degrees.astype(float), step_chances(graph)
        adjacency, self._components = graph.adjacency, graph.component_of
        # The neighbours' mean degree. Where degrees are high it varies less than hiding edges shifts it.
        around = adjacency @ self._degrees * self._chances / max(1, graph.edges / (3 * graph.n))
        of_nodes = [
            self._degrees,
            np.bincount(self._components)[self._components],
            around,
            adjacency @ around * self._chances,
            adjacency @ self._chances,
        ]
        self._of_nodes = np.log(np.column_stack(of_nodes) + np.array([0.25, 0, 0.5, 0.5, 0.02]))
        self._rank = np.argsort(np.lexsort([rng.random(graph.n), around, self._degrees]))
        most = int(np.clip(2 * graph.edges / graph.n, *_RANKS))
        spectrum = Spectrum.of(graph, rng, most, least=_RANKS[0])
        self._low_rank = spectrum.shrunk(_CUT)
        self._lengths = np.sqrt(np.abs(self._low_rank.left * self._low_rank.right).sum(axis=1)) + 1e-4
        signals = self._low_rank.left.shape[1]
        blocky = 1 < signals <= _MOST_CLASSES and 2 * graph.n <= graph.edges <= _MOST_BLOCK_WORK / signals
        self.classes = classes or (signals if blocky else 1)
        self._memberships = self._affinities = np.ones((graph.n, 1))
        if self.classes > 1:
            blocks = blocks_from_vectors(graph, spectrum.pairs.vectors[:, : self.classes], rng, _BLOCK_SWEEPS)
            self._memberships = blocks.memberships
            self._affinities = blocks.memberships @ blocks.rates * (2 * graph.edges)

    def of(self, pairs: np.ndarray, then: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """A row for each pair, or what `then` makes of it."""
        return _in_runs(lambda first, second: then(self._rows(first, second)), pairs, self._rank)

    def _rows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        graph, lists = self._graph, (self._graph.indptr, self._graph.indices)
        product, ends = self._degrees[first] * self._degrees[second], 2 * graph.edges
        common = walk_sums(*lists, np.ones(graph.n), 0.0, 1, first, second)[:, 0]
        # Random walks of 2 to 5 steps: their chance of joining the pair, over what the degrees would give.
        walks = walk_sums(*lists, self._chances, walk_floor(graph), 4, first, second) * ends
        joined = self._components[first] == self._components[second]
        hops = np.full(len(first), np.inf)
        hops[joined] = pair_hops(*lists, _HOP_BUDGET, first[joined], second[joined])
        fitted = np.einsum("ij,ij->i", self._low_rank.left[first], self._low_rank.right[second])
        skewed = [
            product,
            common,
            100 * walks[:, 0] * product / ends,  # resource allocation
            100 * common / np.maximum(self._degrees[first] + self._degrees[second] - common, 1),  # Jaccard
            10 * walks,
            fitted * graph.n**2 / ends,
            fitted * ends / np.maximum(product, 1),
        ]
        plain = [
            fitted / (self._lengths[first] * self._lengths[second]),
            np.log(np.einsum("ij,ij->i", self._affinities[first], self._memberships[second]) + 0.01),
            np.minimum(hops, _MOST_HOPS),
            1 / hops,
            joined,
            product == 0,
            self._of_nodes[first],
            self._of_nodes[second],
        ]
        return np.column_stack([np.arcsinh(np.column_stack(skewed)), *plain]).astype(np.float32)


class NeuralNet:
    """Logistic regression with offsets, plus one hidden layer, fitted by Adam. Called, it gives log odds.

    scikit-learn's network takes no offsets, and its boosted trees are slower and no more accurate here.
    """

    def __init__(
        self, features: np.ndarray, outcomes: np.ndarray, offsets: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._mean, self._spread = features.mean(axis=0), features.std(axis=0) + 0.1
        self._level = -offsets.mean()  # so that the weights start near their fit
        inputs = self._inputs(features)
        offsets, width = (offsets + self._level).astype(np.float32), inputs.shape[1]
        # One array holds all weights: into the hidden units, out of them, and straight from the inputs.
        spreads = np.repeat([width**-0.5, 0.1, 0.0], [width * _UNITS, _UNITS, width])
        weights = (spreads * rng.standard_normal(len(spreads))).astype(np.float32)
        inward, self._outward, self._direct = np.split(weights, [width * _UNITS, (width + 1) * _UNITS])
        self._inward = inward.reshape(width, _UNITS)
        decay = _DECAY + _PRIOR / len(inputs)
        velocity, power = np.zeros((2, len(weights)), np.float32)
        for step, batch in enumerate(rng.integers(len(inputs), size=(_STEPS, _BATCH)), 1):
            rows = inputs.take(batch, axis=0)
            units, logits = self._forward(rows)
            errors = (0.5 + 0.5 * np.tanh((logits + offsets[batch]) / 2) - outcomes[batch]) / _BATCH
            by_inward = rows.T @ ((units > 0) * errors[:, None]) * self._outward
            gradient = np.concatenate([by_inward.ravel(), errors @ units, errors @ rows]) + decay * weights
            velocity += 0.1 * (gradient - velocity)
            power += 0.01 * (gradient**2 - power)
            weights -= _RATE * (1 - step / _STEPS) * velocity / (np.sqrt(power / (1 - 0.99**step)) + 1e-7)
            weights[np.abs(weights) < 1e-12] = 0  # unused weights decay to subnormal numbers, which are slow

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self._forward(self._inputs(features).astype(float))[1] + self._level

    def _inputs(self, features: np.ndarray) -> np.ndarray:
        return np.column_stack([(features - self._mean) / self._spread, np.ones(len(features), np.float32)])

    def _forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = np.maximum(inputs @ self._inward, 0)
        return units, units @ self._outward + inputs @ self._direct
