"""The degree-corrected block model, fitted by belief propagation, with k given or chosen."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from lpmsim.core.graph import Graph
from lpmsim.core.sample import short_repr
from lpmsim.kernels.communities import LANES, propagate, reverse_edges
from lpmsim.kernels.jit import aligned_empty, one_blas_thread
from lpmsim.tasks.communities.spectrum import above_noise, clustered, directions, excess_degree

MOST_CHOSEN = 32  # classes, unless the user allows more
_SWEEPS = 200
_CONVERGED = 2e-4  # the mean change in a node's memberships over a sweep
_STALLED = 1e-5  # the gain in log-likelihood for each node and sweep, over the last `_WINDOW` sweeps
_WINDOW = 8
_DOUBT = 0.1  # the share of a starting membership that is spread over all classes
_PRIOR_EDGES = 0.1  # between each two classes, so that no rate is 0

_progress = logging.getLogger("lpmsim.progress")


@dataclass(frozen=True, repr=False, eq=False)
class BlockFit:
    """A graph's fitted classes, the largest first.

    classes: the likeliest class of each of the n nodes, from 0.
    memberships: n x k. Row i holds the probability that node i is in each class.
    weights, rates: n, and k x k. Nodes i and j of classes a and b expect w_i w_j rates[a, b] edges.

    >>> import lpmsim
    >>> lpmsim.fit_communities(lpmsim.draw_sample("dcsbm", n=200, k=2, ratio=0.05).graph)
    BlockFit(classes=<200>, memberships=<200 x 2>, weights=<200>, rates=<2 x 2>)
    """

    classes: np.ndarray
    memberships: np.ndarray
    weights: np.ndarray
    rates: np.ndarray

    __repr__ = short_repr

    @classmethod
    def by_size(cls, memberships: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> "BlockFit":
        classes = memberships.argmax(axis=1)
        order = np.argsort(-np.bincount(classes, minlength=len(rates)), kind="stable")
        return cls(np.argsort(order)[classes], memberships[:, order], weights, rates[np.ix_(order, order)])


class Propagation:
    """The messages of one run of belief propagation, and the memberships that they give."""

    def __init__(self, graph: Graph, weights: np.ndarray, memberships: np.ndarray) -> None:
        k = memberships.shape[1]
        self.graph, self.weights, self.memberships = graph, weights, np.array(memberships, order="C")
        self.edge_counts = np.zeros((k, k))
        self._reverse = graph.shared("reverse edges", lambda: reverse_edges(graph.indptr, graph.indices))
        padded = np.zeros((graph.n, -(-k // LANES) * LANES), np.float32)
        padded[:, :k] = memberships
        self._messages = aligned_empty((len(graph.indices), padded.shape[1]), np.float32)
        padded.take(graph.indices, axis=0, out=self._messages, mode="clip")

    def sweep(self, log_priors: np.ndarray, prior_of: np.ndarray, rates: np.ndarray) -> tuple[float, bool]:
        """The log-likelihood, and whether the memberships have stopped changing."""
        likelihood, change = propagate(
            self.graph.indptr,
            self._reverse,
            self.weights,
            log_priors,
            prior_of,
            rates,
            self._messages,
            self.memberships,
            self.edge_counts,
        )
        return likelihood, change < _CONVERGED


class _DegreePrior:
    """The chance of each class given a node's degree, as a logistic regression.

    The degree-corrected model takes the degrees as given. This wins back what they say about the classes.
    """

    def __init__(self, degrees: np.ndarray, k: int) -> None:
        from scipy.sparse import csc_array

        distinct, self.row_of, self._counts = np.unique(degrees, return_inverse=True, return_counts=True)
        self._gather = csc_array((np.ones(len(degrees)), self.row_of, np.arange(len(degrees) + 1)))
        self._x = np.log(distinct + degrees.mean())[:, None]
        self.logs = np.full((len(distinct), k), -math.log(k))

    def improve(self, memberships: np.ndarray) -> None:
        """Move each class's size and mean of x towards those of its members."""
        seen, expected = self._gather @ memberships, self._counts[:, None] * np.exp(self.logs) + 1e-9
        x = self._x - (expected * self._x).sum(axis=0) / expected.sum(axis=0)
        growth = (seen.sum(axis=0) + 0.1) / (expected.sum(axis=0) + 0.1)
        slopes = (seen * x).sum(axis=0) / (growth * (expected * x * x).sum(axis=0) + 1)
        logs = self.logs + np.log(growth) + slopes.clip(-1, 1) * x
        self.logs = logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)


@dataclass(frozen=True)
class _Candidate:
    memberships: np.ndarray
    rates: np.ndarray
    edge_counts: np.ndarray
    likelihood: float

    @property
    def k(self) -> int:
        return len(self.rates)

    @property
    def evidence(self) -> float:
        """The log-likelihood, less half the log of the number of observations behind each parameter."""
        of_rates = np.log(math.e + np.triu(self.edge_counts)[np.triu_indices(self.k)]).sum() / 2
        return self.likelihood - of_rates - (self.k - 1) * math.log(len(self.memberships))


def fit_blocks(
    graph: Graph, rng: np.random.Generator, k: int | None = None, k_max: int = MOST_CHOSEN
) -> BlockFit:
    """The spectrum proposes k and the classes. The likelihood then moves k up by one, or down."""
    weights = graph.degrees.astype(float)
    if graph.edges == 0:
        return BlockFit.by_size(np.full((graph.n, k or 1), 1 / (k or 1)), weights, np.zeros((k or 1, k or 1)))
    with one_blas_thread():
        found = _search(graph, rng, k, min(k_max, graph.n))
    return BlockFit.by_size(found.memberships, weights, found.rates)


def _search(graph: Graph, rng: np.random.Generator, k: int | None, k_max: int) -> _Candidate:
    if (k or k_max) == 1:
        return _learned(graph, np.ones((graph.n, 1)))
    _progress.info("finding eigenvectors")
    density = min(excess_degree(graph) ** 2 / (2 * graph.edges), 0.5)  # the mean probability of an edge
    pairs, count = above_noise(graph, k or k_max, rng, 1 - density, least=k or 1)

    def from_spectrum(k: int) -> _Candidate:
        classes = clustered(directions(pairs.vectors[:, :k]), k, rng)
        return _learned(graph, (np.eye(k) * (1 - _DOUBT) + _DOUBT / k)[classes])

    if k is not None:
        return from_spectrum(k)
    best = from_spectrum(count)
    if count < k_max and (more := from_spectrum(count + 1)).evidence > best.evidence:
        best = more
    while best.k > 1 and (fewer := _learned(graph, _merged(best))).evidence > best.evidence:
        best = fewer
    return best


def _learned(graph: Graph, start: np.ndarray) -> _Candidate:
    """EM: a sweep of belief propagation, then the priors and the rates that suit its result."""
    run, k = Propagation(graph, graph.degrees.astype(float), start), start.shape[1]
    prior, edge_counts = _DegreePrior(graph.degrees, k), start.T @ (graph.adjacency @ start)
    likelihoods: list[float] = []
    for sweep in range(_SWEEPS):
        _progress.info("fitting %d classes: sweep %d", k, sweep + 1)
        prior.improve(run.memberships)
        rates = _rates(run.memberships, run.weights, edge_counts)
        likelihood, converged = run.sweep(prior.logs, prior.row_of, rates)
        edge_counts = (run.edge_counts + run.edge_counts.T) / 2
        likelihoods.append(likelihood)
        if converged or (sweep > 2 * _WINDOW and _has_stalled(likelihoods, graph.n)):
            break
    return _Candidate(run.memberships, rates, edge_counts, likelihood)


def _has_stalled(likelihoods: list[float], n: int) -> bool:
    """On a graph with many short cycles, messages may circle for ever."""
    return (
        abs(max(likelihoods[-_WINDOW:]) - max(likelihoods[-2 * _WINDOW : -_WINDOW])) < _STALLED * _WINDOW * n
    )


def _rates(memberships: np.ndarray, weights: np.ndarray, edge_counts: np.ndarray) -> np.ndarray:
    weighted, totals = weights[:, None] * memberships, weights @ memberships
    pairs = np.maximum(np.outer(totals, totals) - weighted.T @ weighted, 0)
    return (edge_counts + _PRIOR_EDGES) / (pairs + _PRIOR_EDGES * totals.sum())


def _merged(fit: _Candidate) -> np.ndarray:
    """The memberships with two classes joined: those whose joining costs the least log-likelihood."""
    from scipy.special import xlogy

    def entropy_term(x: np.ndarray) -> np.ndarray:
        return xlogy(x, x)

    def growth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return entropy_term(x + y) - entropy_term(x) - entropy_term(y)

    counts, sizes = fit.edge_counts, fit.memberships.sum(axis=0)
    totals, own = counts.sum(axis=1), counts.diagonal()
    rows = growth(counts[:, None], counts[None, :]).sum(axis=2)
    left, right = own[:, None] + counts, own[None, :] + counts
    corner = growth(left, right) - growth(own[:, None], counts) - growth(own[None, :], counts)
    gains = rows + corner / 2 - growth(totals[:, None], totals)
    gains[np.tril_indices(fit.k)] = -np.inf
    kept, dropped = np.unravel_index(gains.argmax(), gains.shape)
    memberships = fit.memberships.copy()
    memberships[:, kept] += memberships[:, dropped]
    return np.delete(memberships, dropped, axis=1)


def with_known_parameters(
    graph: Graph, weights: np.ndarray, rates: np.ndarray, shares: np.ndarray, start: np.ndarray
) -> BlockFit:
    """Belief propagation alone, until it converges."""
    run, prior_of = Propagation(graph, weights, start), np.zeros(graph.n, np.intp)
    log_priors, rates = np.log(np.maximum(shares, 1e-12))[None], np.maximum(rates, 1e-8 * rates.max() + 1e-30)
    for sweep in range(5 * _SWEEPS):
        if run.sweep(log_priors, prior_of, rates)[1] and sweep > 4 * _WINDOW:
            break
    return BlockFit.by_size(run.memberships, weights, rates)
