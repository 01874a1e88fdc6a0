"""The degree-corrected block model: a first guess from eigenvectors, refined by belief propagation."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from lpmsim.core.graph import Graph
from lpmsim.core.sample import short_repr
from lpmsim.geometry.eigenpairs import Eigenpairs
from lpmsim.kernels.communities import LANES, propagate, reverse_edges
from lpmsim.kernels.jit import aligned_empty, one_blas_thread
from lpmsim.tasks.communities.spectrum import above_noise, clustered, parted_eigenpairs, scaled_adjacency

MOST_CHOSEN = 32  # classes, unless the user allows more
_SWEEPS = 200
_CONVERGED = 2e-4  # the mean change in a node's memberships over a sweep
_STALLED = 1e-5  # the gain in log-likelihood for each node and sweep, over the last `_WINDOW` sweeps
_WINDOW = 8
_DOUBT = 0.1  # the share of a starting membership that is spread over all classes
_PARAMETER_COST = 2.0  # in log-likelihood: four times what a parameter gains from noise
_MOST_ADDED = 2  # classes that the likelihood may add to those which the spectrum shows
_MOST_SPLITS = 3  # rounds in which classes are parted by their own spectra
_WORK, _WORK_PER_EDGE = 2e9, 4000  # messages times classes: past the larger, no further k is tried
_UNEVEN = 1.15  # the ratio of two classes' mean degrees that counts as a difference
_CROWDED = 0.2  # the edges that two hubs may expect before their `room` matters
_DEGREE_FACTOR = 1.4  # between the degrees in one group of the baseline
_SATURATIONS = (1.0, 1.6, 3.0, 8.0)  # from the logistic curve to nearly a hard cap
_KNOTS = 8  # of the spline that gives a class's chance from the degree
_STIFFNESS = 2.0  # the penalty on its squared second differences
_SIGNIFICANT = 4.0  # chi-squared for each class, past which the classes' degrees differ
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
    def by_size(cls, memberships: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> BlockFit:
        classes = memberships.argmax(axis=1)
        order = np.argsort(-np.bincount(classes, minlength=len(rates)), kind="stable")
        return cls(np.argsort(order)[classes], memberships[:, order], weights, rates[np.ix_(order, order)])


class _Baseline(NamedTuple):
    """The mean number of edges without classes, w_i w_j room[group_of[i], group_of[j]], up to a factor."""

    weights: np.ndarray
    group_of: np.ndarray
    room: np.ndarray
    sharpness: float


def _plain_baseline(graph: Graph, weights: np.ndarray) -> _Baseline:
    """The density is that of the sparser nodes: too much sharpness would find classes in noise."""
    density = np.quantile(graph.degrees, 0.05) / graph.n
    return _Baseline(weights, np.zeros(graph.n, np.intp), np.ones((1, 1)), 1 / max(1 - density, 0.1))


def _baseline_of_degrees(graph: Graph) -> _Baseline:
    """Two hubs cannot have all the edges that their degrees ask for. That must not pass for structure.

    The chance of an edge is z / (1 + z^s)^(1/s), for z = x_i x_j. The x fit the degrees, and s the edges.
    """
    plain = _plain_baseline(graph, graph.degrees.astype(float))
    if plain.weights.max() ** 2 < _CROWDED * 2 * graph.edges:
        return plain
    steps = (np.log(np.maximum(plain.weights, 1)) / math.log(_DEGREE_FACTOR)).astype(np.intp)
    group_of = np.unique(steps, return_inverse=True)[1]
    sizes, totals = np.bincount(group_of), np.maximum(np.bincount(group_of, plain.weights), 1e-9)
    cells = np.repeat(group_of * len(sizes), graph.degrees) + group_of[graph.indices]
    ends = np.bincount(cells, minlength=len(sizes) ** 2).reshape(len(sizes), -1)
    pairs, s = np.outer(sizes, sizes) - np.diag(sizes), np.array(_SATURATIONS)[:, None, None]
    x = np.tile(totals / sizes / math.sqrt(totals.sum()), (len(s), 1))
    for _ in range(60):
        chances = (1 + (x[:, :, None] * x[:, None, :]) ** -s) ** (-1 / s)
        x *= np.sqrt(totals / (chances * pairs).sum(axis=2)).clip(0.5, 2)
    best = chances[(ends * np.log(chances) - pairs * chances).sum(axis=(1, 2)).argmax()]
    degrees = totals / sizes
    return plain._replace(group_of=group_of, room=best * totals.sum() / np.outer(degrees, degrees))


class Propagation:
    """The messages of one run of belief propagation, and the memberships that they give."""

    def __init__(self, graph: Graph, baseline: _Baseline, memberships: np.ndarray) -> None:
        k = memberships.shape[1]
        self.memberships, self.edge_counts = np.array(memberships, order="C"), np.zeros((k, k))
        reverse = graph.shared("reverse edges", lambda: reverse_edges(graph.indptr, graph.indices))
        self._fixed = graph.indptr, reverse, *baseline
        padded = np.zeros((graph.n, k + -k % LANES), np.float32)
        padded[:, :k] = memberships
        self._messages = aligned_empty((len(graph.indices), padded.shape[1]), np.float32)
        padded.take(graph.indices, axis=0, out=self._messages, mode="clip")

    def sweep(self, log_priors: np.ndarray, prior_of: np.ndarray, rates: np.ndarray) -> tuple[float, float]:
        """The log-likelihood, and the mean change in a node's memberships."""
        return propagate(
            *self._fixed, log_priors, prior_of, rates, self._messages, self.memberships, self.edge_counts
        )


def _summing(row_of: np.ndarray, weights: np.ndarray) -> csc_array:
    """The matrix that adds weights[i] times row i into row row_of[i]."""
    return csc_array((weights, row_of, np.arange(len(row_of) + 1)))


class _DegreePrior:
    """The chance of each class given a node's degree, as a logistic regression on a penalised linear spline.

    The degree-corrected model takes the degrees as given. This wins back what they say about the classes.
    """

    def __init__(self, degrees: np.ndarray, k: int) -> None:
        distinct, self.row_of, self._counts = np.unique(degrees, return_inverse=True, return_counts=True)
        self._gather = _summing(self.row_of, np.ones(len(degrees)))
        x = distinct / (distinct + degrees.mean())  # it levels off, as the odds do in a power-law tail
        self._standard = (x - x[self.row_of].mean()) / (x[self.row_of].std() + 1e-9)
        knots, bends = np.linspace(x[0], x[-1] + 1e-9, _KNOTS), np.diff(np.eye(_KNOTS), 2, axis=0)
        self._basis = np.transpose([np.interp(x, knots, hat) for hat in np.eye(_KNOTS)])
        self._penalty, self._heights = _STIFFNESS * bends.T @ bends, np.zeros((k, _KNOTS))
        self.logs = np.full((len(distinct), k), -math.log(k))
        self.freedom = 0.0  # the splines' effective number of parameters, beyond a height each

    def improve(self, memberships: np.ndarray) -> None:
        """Where the classes' degrees are alike, a spline would fit only noise, so it stays flat."""
        seen = (self._gather @ memberships).T
        sizes = seen.sum(axis=1) + 0.1
        chi_squared = np.sum((seen @ self._standard) ** 2 / sizes)
        if chi_squared < _SIGNIFICANT * (len(sizes) + 2):
            self._heights[:], self.freedom = np.log(sizes)[:, None], 0.0
        else:  # one Newton step for each class, as if the others stood still
            expected = self._counts * np.exp(self.logs.T)
            slopes = (seen - expected) @ self._basis - self._heights @ self._penalty
            information = self._basis.T * expected[:, None] @ self._basis
            inverses = np.linalg.inv(information + self._penalty + np.eye(_KNOTS) / 10)
            self._heights += (inverses @ slopes[..., None])[..., 0].clip(-2, 2)
            self.freedom = max(0.0, np.sum(inverses * information) / len(sizes) - 1) * (len(sizes) - 1)
        logs = self._basis @ self._heights.T
        self.logs = logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)


@dataclass(frozen=True)
class _Candidate:
    memberships: np.ndarray
    edge_counts: np.ndarray
    likelihood: float  # its logarithm, less what the priors' splines would gain from noise, twice over

    @property
    def k(self) -> int:
        return len(self.edge_counts)

    @cached_property
    def saving(self) -> float:
        """What the score gains with a rate of outside edges for each class, in place of one for each pair."""
        if self.k <= 3:
            return 0.0
        return _PARAMETER_COST * self.k * (self.k - 3) / 2 - _gain_from_pairs(self.edge_counts)

    @property
    def score(self) -> float:
        """Given the degrees, the free parameters are the rates between classes, and two for each prior.

        Many small classes could not pay for all those rates, so they may have the simpler model.
        """
        return self.likelihood - _PARAMETER_COST * (self.k - 1) * (self.k / 2 + 2) + max(self.saving, 0)

    @property
    def degrees_differ(self) -> bool:
        """Whether the classes' mean degrees do, so that a further class might show in the degrees too."""
        means = self.edge_counts.sum(axis=1) / self.memberships.sum(axis=0)
        return bool(means.max() > _UNEVEN * means.min())

    @property
    def is_cohesive(self) -> bool:
        """Whether the two closest classes join themselves rather than each other, by two standard errors.

        Nodes of high and of low degree often differ a little in whom they join. That makes no community.
        """
        pair = self._closest_classes()
        in_one, across, _, in_other = self.edge_counts[np.ix_(pair, pair)].ravel() + 0.5
        return math.log(in_one * in_other / across**2) > 2 * math.sqrt(2 / in_one + 2 / in_other + 4 / across)

    def as_fit(self, graph: Graph) -> BlockFit:
        weights = graph.degrees.astype(float)
        totals = np.maximum(weights @ self.memberships, 1e-9)
        return BlockFit.by_size(self.memberships, weights, self.edge_counts / np.outer(totals, totals))

    def merged(self, times: int = 1) -> np.ndarray:
        """The memberships with the two closest classes joined, so many times over."""
        kept, dropped = self._closest_classes()
        joining = np.eye(self.k)
        joining[dropped, kept] = 1
        joining = np.delete(joining, dropped, axis=1)
        fewer = _Candidate(self.memberships @ joining, joining.T @ self.edge_counts @ joining, math.nan)
        return fewer.memberships if times == 1 else fewer.merged(times - 1)

    def _closest_classes(self) -> tuple[int, int]:
        """Those whose joining costs the least log-likelihood."""

        def growth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            return (x + y) * np.log(x + y) - x * np.log(x) - y * np.log(y)

        counts = self.edge_counts + 1e-9
        totals, own = counts.sum(axis=1), counts.diagonal()
        gains = np.array([growth(row, counts).sum(axis=1) for row in counts])
        gains -= growth(totals[:, None], totals)
        gains += growth(own[:, None] + counts, own + counts) / 2  # the two classes' columns are joined too
        gains -= (growth(own[:, None], counts) + growth(own, counts)) / 2
        gains[np.tril_indices(self.k)] = -np.inf
        return divmod(int(gains.argmax()), self.k)


def _gain_from_pairs(edge_counts: np.ndarray) -> float:
    """The log-likelihood of the edges between classes, over that when classes a and b expect x_a x_b."""
    across = edge_counts[~np.eye(len(edge_counts), dtype=bool)] + 1e-9
    ends = across.reshape(len(edge_counts), -1).sum(axis=1)
    x = ends / math.sqrt(ends.sum())
    for _ in range(20):
        x = np.sqrt(x * ends / (x.sum() - x))
    expected = np.outer(x, x)[~np.eye(len(x), dtype=bool)]
    return float(np.sum(across * np.log(across / expected) - across + expected)) / 2


class _Search:
    """Fits to one graph, from starts that its spectrum proposes, or that split or join another's classes."""

    def __init__(self, graph: Graph, rng: np.random.Generator, sweeps: int = _SWEEPS) -> None:
        self.graph, self.rng, self.sweeps, self.baseline = graph, rng, sweeps, _baseline_of_degrees(graph)
        self._by_group = _summing(self.baseline.group_of, self.baseline.weights)
        # Where no k is right, as on a lattice, fits converge slowly and each is a little better.
        self._work_left = max(_WORK, _WORK_PER_EDGE * graph.edges)

    def with_classes(self, k: int) -> _Candidate:
        pairs, count = self._spectrum(k, least=k)
        best = self.from_vectors(pairs.vectors[:, :k])
        if pairs.values[:k].min() < 0:  # hubs and noise may have pushed out a true community's eigenvector
            vectors = parted_eigenpairs(scaled_adjacency(self.graph)[0], k, self.rng, "LA").vectors
            best = max(best, self.from_vectors(vectors), key=lambda fit: fit.score)
        if 1 < count < k:
            rival = self._grown(self.from_vectors(pairs.vectors[:, :count]), k)
            rival = self._with_low_degrees_apart(rival.memberships, k - rival.k) if rival.k < k else rival
            best = max(best, rival, key=lambda fit: fit.score)
        for _ in range(_MOST_ADDED if count < k or best.degrees_differ else 0):
            rival = self._with_low_degrees_apart(best.merged())
            gain = rival.score - best.score
            best = rival if gain > -0.5 else best  # a tie goes to the degrees, which say at least something
            if gain < 1:
                break
        return best

    def _grown(self, fit: _Candidate, most: int) -> _Candidate:
        """The whole graph's spectrum misses small classes, which the first fit lumps together.

        Where the rates between classes vary widely, as in most social networks, splits would never end.
        """
        for _ in range(_MOST_SPLITS):
            if fit.k == 1 or fit.saving < 0 or self._work_left < 0:
                break
            rival = self._split(fit, most)
            if rival is fit or (rival := self._pruned(rival)).score < fit.score + 1:
                break
            fit = rival
        return fit

    def _split(self, fit: _Candidate, most: int) -> _Candidate:
        """With each class parted as its own subgraph's spectrum says, the largest first."""
        classes, k = fit.memberships.argmax(axis=1), fit.k
        for label in np.argsort(-np.bincount(classes), kind="stable"):
            nodes = np.flatnonzero(classes == label)
            inside = self.graph.adjacency[nodes][:, nodes]
            if inside.nnz and k < most:
                part = Graph.trusted(inside.indptr.astype(np.int64), inside.indices.astype(np.int32))
                pairs, count = above_noise(part, min(most - k + 1, part.n), self.rng)
                if count > 1:
                    parts = clustered(pairs.vectors[:, :count], self.rng)
                    classes[nodes], k = np.where(parts > 0, k + parts - 1, label), k + count - 1
        return fit if k == fit.k else self._learned(np.eye(k)[classes])

    def with_chosen_classes(self, most: int) -> _Candidate:
        pairs, count = self._spectrum(most)
        best = first = self._grown(self._pruned(self.from_vectors(pairs.vectors[:, :count])), most)
        for k in range(best.k + 1, min(most, best.k + _MOST_ADDED) + 1):
            if self._work_left < 0:
                break
            rivals = [self.from_vectors(pairs.vectors[:, :k])] if k == count + 1 else []
            if k == 2 or best.degrees_differ:
                rivals.append(self._with_low_degrees_apart(best.memberships))
            if not (better := [fit for fit in rivals if fit.score > best.score and fit.is_cohesive]):
                break
            best = max(better, key=lambda fit: fit.score)
        return best if best is first else self._pruned(best)

    def _pruned(self, fit: _Candidate) -> _Candidate:
        """Classes are joined while that pays, and more at a time while it keeps paying."""
        times = 1
        while fit.k > 1 and self._work_left > 0:
            fewer = self._learned(fit.merged(times))
            if fewer.score > fit.score:
                fit, times = fewer, min(2 * times, fewer.k // 4 or 1)
            elif times > 1:
                times = 1
            else:
                break
        return fit

    def _spectrum(self, most: int, least: int = 1) -> tuple[Eigenpairs, int]:
        _progress.info("finding eigenvectors")
        return above_noise(self.graph, most, self.rng, 1 / self.baseline.sharpness, least)

    def from_vectors(self, vectors: np.ndarray) -> _Candidate:
        return self._learned(np.eye(vectors.shape[1])[clustered(vectors, self.rng)])

    def _learned(self, start: np.ndarray) -> _Candidate:
        """EM: the priors and the rates that suit the memberships, then a sweep of belief propagation."""
        graph, k = self.graph, start.shape[1]
        run = Propagation(graph, self.baseline, start * (1 - _DOUBT) + _DOUBT / k)
        prior, edge_counts = _DegreePrior(graph.degrees, k), start.T @ (graph.adjacency @ start)
        rates, likelihoods = self._rates(start, edge_counts), list[float]()
        for sweep in range(self.sweeps):
            _progress.info("fitting %d classes: sweep %d", k, sweep + 1)
            prior.improve(run.memberships)
            likelihood, change = run.sweep(prior.logs, prior.row_of, rates)
            edge_counts = (run.edge_counts + run.edge_counts.T) / 2
            likelihoods.append(likelihood)
            self._work_left -= k * (2 * graph.edges + graph.n * k / 10)
            if change < _CONVERGED or _has_stalled(likelihoods, graph.n):
                break
            rates = self._rates(run.memberships, edge_counts)
        return _Candidate(run.memberships, edge_counts, likelihood - prior.freedom)

    def _rates(self, memberships: np.ndarray, edge_counts: np.ndarray) -> np.ndarray:
        """Edges over what the baseline expects of the pairs of distinct nodes."""
        weights, group_of, room, _ = self.baseline
        totals, own = self._by_group @ memberships, weights**2 * room.diagonal()[group_of]
        pairs = np.maximum(totals.T @ room @ totals - memberships.T @ (own[:, None] * memberships), 0)
        return (edge_counts + _PRIOR_EDGES) / (pairs + _PRIOR_EDGES * totals.sum())

    def _with_low_degrees_apart(self, memberships: np.ndarray, added: int = 1) -> _Candidate:
        """With more classes. A small class has low degrees, and is the first that a spectrum misses."""
        degrees = self.graph.degrees + self.rng.random(self.graph.n)
        low = degrees < np.quantile(degrees, 0.5 / math.sqrt(memberships.shape[1] + 1))
        new = np.eye(added)[self.rng.integers(added, size=len(low))]
        return self._learned(np.c_[memberships * ~low[:, None], new * low[:, None]])


def fit_blocks(
    graph: Graph, rng: np.random.Generator, k: int | None = None, k_max: int = MOST_CHOSEN
) -> BlockFit:
    """The fit with k classes, or else with the number up to `k_max` whose penalised likelihood is best."""
    most = k or min(k_max, graph.n)
    if graph.edges == 0 or most == 1:
        return _without_classes(graph, k or 1)
    with one_blas_thread():
        search = _Search(graph, rng)
        return (search.with_classes(k) if k else search.with_chosen_classes(most)).as_fit(graph)


def blocks_from_vectors(graph: Graph, vectors: np.ndarray, rng: np.random.Generator, sweeps: int) -> BlockFit:
    """One short fit with no search, from k eigenvectors (n x k) that the caller has already."""
    if graph.edges == 0 or vectors.shape[1] == 1:
        return _without_classes(graph, vectors.shape[1])
    with one_blas_thread():
        return _Search(graph, rng, sweeps).from_vectors(vectors).as_fit(graph)


def _without_classes(graph: Graph, k: int) -> BlockFit:
    memberships, edge_counts = np.full((graph.n, k), 1 / k), np.full((k, k), 2 * graph.edges / k**2)
    return _Candidate(memberships, edge_counts, 0.0).as_fit(graph)


def _has_stalled(likelihoods: list[float], n: int) -> bool:
    """On a graph with many short cycles, messages may circle for ever."""
    lately, before = likelihoods[-_WINDOW:], likelihoods[-2 * _WINDOW : -_WINDOW]
    return len(before) == _WINDOW and abs(max(lately) - max(before)) < _STALLED * _WINDOW * n


def with_known_parameters(
    graph: Graph, weights: np.ndarray, rates: np.ndarray, shares: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, float]:
    """Belief propagation alone, from these memberships. Returns the final ones, and the log-likelihood."""
    run, prior_of = Propagation(graph, _plain_baseline(graph, weights), start), np.zeros(graph.n, np.intp)
    log_priors, rates = np.log(np.maximum(shares, 1e-12))[None], np.maximum(rates, 1e-8 * rates.max() + 1e-30)
    for _ in range(2 * _SWEEPS):
        likelihood, change = run.sweep(log_priors, prior_of, rates)
        if change < _CONVERGED / 10:  # from a blind start, the first changes are small too
            break
    return run.memberships, likelihood
