"""The adaptive Bayes block estimator, after Gao, van der Vaart and Zhou, and its Markov chain.

The posterior is over the number of classes k, the labels z and the levels Q.
Prior: pi(k) ~ Gamma(k^2) / Gamma(k^2 / 2) exp(-D (k^2 + n log k)); z uniform over labelings whose classes
all have two nodes or more; Q ~ exp(-lambda |Q|) on all k x k matrices, with lambda = beta n / k.
Likelihood: Gaussian with variance sigma2 on every ordered pair.
"""

import logging
import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Positive, Size, Values, estimator
from lpmsim.core.errors import NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import BlockMatrix, FactoredMatrix
from lpmsim.kernels.blocks import marginal, mean_of_block_matrices, propose_split, redraw_labels, tally
from lpmsim.kernels.jit import in_threads, one_blas_thread
from lpmsim.tasks.communities.spectrum import Spectrum
from lpmsim.tasks.graphon.block_search import (
    LARGE_NODES,
    MAX_CHOSEN,
    BlockSearch,
    Partition,
    pair_counts,
    renumbered,
)
from lpmsim.tasks.graphon.fit import GraphonFit, Posterior, always_together

_MOST_GROUPS = 1000  # of nodes that always share a class; with more, the posterior mean stays a list of draws

_progress = logging.getLogger("lpmsim.progress")


class State(NamedTuple):
    """A partition with Q integrated out."""

    partition: Partition
    log_weight: float  # its log posterior probability, up to a constant
    scale: float  # a draw of the prior variance of Q's entries


@lru_cache(maxsize=4)
def log_partition_counts(n: int, most: int) -> np.ndarray:
    """The log of the number of ways to part n nodes into k classes of two or more, for k up to `most`."""
    log_k = np.log(np.arange(1, most + 1))
    two_back, one_back = np.full((2, most + 1), -np.inf)
    two_back[0] = 0.0
    for nodes in range(2, n + 1):
        # The last node joins one of k classes, or founds one with a partner.
        current = np.logaddexp(log_k + one_back[1:], math.log(nodes - 1) + two_back[:-1])
        two_back, one_back = one_back, np.concatenate([[-np.inf], current])
    return one_back


class BlockChain:
    """One chain. It keeps each node's edges to each class up to date, so a step visits only moving nodes'."""

    state: State
    _links: np.ndarray

    def __init__(self, graph: Graph, D: float, beta: float, sigma2: float, rng: np.random.Generator) -> None:
        self.graph, self.D, self.beta, self.sigma2, self.rng = graph, D, beta, sigma2, rng
        self._lists = graph.indptr, graph.indices

    def start(self, path: list[Partition]) -> None:
        """At the likeliest of these partitions."""
        whole = [each if each.sizes.min() >= 2 else self._without_singletons(each) for each in path]
        self._move_to(max(map(self._weighed, whole), key=lambda state: state.log_weight))

    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of Q given the state, and a draw."""
        partition, _, scale = self.state
        shrinkage = scale / (self.sigma2 + scale * pair_counts(partition.sizes))
        mean = shrinkage * partition.edges
        return mean, mean + np.sqrt(self.sigma2 * shrinkage) * self.rng.standard_normal(mean.shape)

    def step(self, levels: np.ndarray) -> None:
        """Redraw every label given Q, then try one split or merge."""
        labels, edges, sizes = (part.copy() for part in self.state.partition)
        redraw_labels(*self._lists, labels, (self._links, edges, sizes), levels, self.sigma2, self.rng)
        self.state = self._weighed(Partition(labels, edges, sizes))
        i, j = divmod(int(self.rng.integers(self.graph.n * (self.graph.n - 1))), self.graph.n - 1)
        j += j >= i
        needed = self.state.log_weight - self.rng.standard_exponential()
        if labels[i] == labels[j]:
            split, log_probability = self._proposed_split(i, j)
            if (
                split.sizes.min() >= 2
                and (proposed := self._weighed(split)).log_weight - log_probability > needed
            ):
                self._move_to(proposed)
        else:
            merged = self._weighed(self.state.partition.joining(*sorted((int(labels[i]), int(labels[j])))))
            # The reverse proposal's probability is at most 1, so most merges fail without it.
            if merged.log_weight > needed and merged.log_weight + self._proposed_split(i, j)[1] > needed:
                self._move_to(merged)

    def _move_to(self, state: State) -> None:
        self.state, self._links = state, tally(*self._lists, state.partition.labels, state.partition.k)[0]

    def _proposed_split(self, i: int, j: int) -> tuple[Partition, float]:
        labels, edges, sizes = self.state.partition
        k, room = len(sizes), len(sizes) + int(labels[i] == labels[j])
        state = np.zeros((self.graph.n, room), np.int32), np.zeros((room, room)), np.zeros(room)
        state[0][:, :k], state[1][:k, :k], state[2][:k] = self._links, edges, sizes
        shared, log_probability = propose_split(*self._lists, labels, state, i, j, self.sigma2, self.rng)
        return Partition(shared, *state[1:]), log_probability

    def _weighed(self, partition: Partition) -> State:
        k, n = partition.k, self.graph.n
        log_prior = math.lgamma(k * k) - math.lgamma(k * k / 2) - self.D * (k * k + n * math.log(k))
        log_count = log_partition_counts(n, max(2 * MAX_CHOSEN, 1 << k.bit_length()))[k]
        log_likelihood, scale = marginal(partition.edges, partition.sizes, self.beta, self.sigma2, self.rng)
        return State(partition, log_prior - log_count + log_likelihood, scale)

    def _without_singletons(self, partition: Partition) -> Partition:
        alone = partition.sizes[partition.labels] < 2
        labels = renumbered(np.where(alone, np.argmax(partition.sizes), partition.labels))
        return Partition(labels, *tally(*self._lists, labels, int(labels.max()) + 1)[1:])


class Draw(NamedTuple):
    mean: BlockMatrix  # given its partition
    sampled: BlockMatrix
    log_weight: float


def _memory(size: Size, options: Values) -> float:
    per_draw = 12 * size.n + 24 * min(MAX_CHOSEN, size.n // 2) ** 2 + 1000
    return 2000.0 * size.n + 32 * size.edges + options["chains"] * options["draws"] * per_draw


@estimator(memory=_memory, revision=2)
def bayes(
    graph: Graph | np.ndarray,
    rng: np.random.Generator,
    *,
    D: Annotated[float, Field(ge=0, le=1e6)] = 0.5,
    beta: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0,
    sigma2: Annotated[float, Field(ge=1e-9, le=1e9)] | None = None,
    chains: Annotated[int, Field(ge=1, le=1000)] = 4,
    burn_in: Annotated[int, Field(ge=0, le=10**6)] = 50,
    draws: Annotated[int, Field(ge=4, le=10**6)] = 100,
    M: Positive = 1.0,
) -> GraphonFit:
    """The posterior mean under the adaptive prior on the number of classes, the labels and the levels.

    D, beta: the prior's constants. sigma2: the working variance of an ordered pair, by default twice the
    largest variance in a least-squares fit, so at most 1/2. burn_in and draws are for each chain.
    M: a sweep reports the posterior mass outside M times the minimax rate.
    """
    if not isinstance(graph, Graph):
        raise NotApplicable("bayes needs a graph")
    with one_blas_thread():
        _progress.info("searching for classes")
        spectrum, rngs = Spectrum.of(graph, rng), rng.spawn(chains)
        rough = graph.n > LARGE_NODES
        paths = in_threads(lambda own: BlockSearch(graph, own, 0, spectrum, rough).path(), rngs)
    variance = sigma2 or _working_variance(min(paths[0], key=lambda partition: partition.cost))

    def run(number: int) -> list[Draw]:
        chain, kept = BlockChain(graph, D, beta, variance, rngs[number]), []
        chain.start(paths[number])
        for iteration in range(burn_in + draws):
            if iteration % 10 == 0:
                _progress.info(
                    "chain %d of %d: step %d of %d", number + 1, chains, iteration, burn_in + draws
                )
            mean, levels = chain.levels()
            if iteration >= burn_in:
                labels, sampled = chain.state.partition.labels, ((levels + levels.T) / 2).clip(0, 1)
                kept.append(
                    Draw(
                        BlockMatrix(mean.clip(0, 1), labels),
                        BlockMatrix(sampled, labels),
                        chain.state.log_weight,
                    )
                )
            chain.step(levels)
        return kept

    kept = [draw for chain in in_threads(run, range(chains)) for draw in chain]
    r_hat = split_r_hat(np.reshape([draw.log_weight for draw in kept], (chains, draws)))
    k, count = Counter(len(draw.mean.levels) for draw in kept).most_common(1)[0]
    likeliest = max((draw for draw in kept if len(draw.mean.levels) == k), key=lambda draw: draw.log_weight)
    return GraphonFit(
        _average([draw.mean for draw in kept]),
        partition=likeliest.mean,
        posterior=Posterior([draw.sampled for draw in kept], r_hat, M),
        extras={"r_hat": r_hat, "k_probability": count / len(kept), "sigma2": variance},
    )


def _working_variance(partition: Partition) -> float:
    """A constant 1/2 would drown the signal of a sparse graph. Two standard errors keep the bound safe."""
    pairs = np.maximum(pair_counts(partition.sizes), 1)
    densest = min(0.5, float(np.max(partition.edges / pairs + 2 / np.sqrt(pairs))))
    return 2 * densest * (1 - densest)


@dataclass(frozen=True, repr=False)
class MeanOfBlocks(FactoredMatrix):
    """theta[i, j] = the mean over t of levels[t, labelings[t, i], labelings[t, j]]."""

    levels: np.ndarray
    labelings: np.ndarray

    _BAND = 512

    @property
    def shape(self) -> tuple[int, int]:
        return self.labelings.shape[1], self.labelings.shape[1]

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        draws = zip(self.levels, self.labelings, strict=True)
        return np.divide(
            sum(levels[labels[first], labels[second]] for levels, labels in draws), len(self.levels)
        )

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return mean_of_block_matrices(
            self.levels, *(self.labelings.take(nodes, 1) for nodes in (rows, columns))
        )


def _average(matrices: list[BlockMatrix]) -> FactoredMatrix:
    most = max(len(matrix.levels) for matrix in matrices)
    levels = np.zeros((len(matrices), most, most))
    for padded, matrix in zip(levels, matrices, strict=True):
        padded[: len(matrix.levels), : len(matrix.levels)] = matrix.levels
    mean = MeanOfBlocks(levels, np.array([matrix.rows for matrix in matrices], np.uint16))
    members, group_of = always_together(mean.labelings)
    return mean if len(members) > _MOST_GROUPS else BlockMatrix(mean.between(members, members), group_of)


def split_r_hat(log_weights: np.ndarray) -> float:
    """Gelman and Rubin's ratio for chains (rows) cut in half. Steps below 0.1 in log weight count as none."""
    half = log_weights.shape[1] // 2
    halves = np.vstack([log_weights[:, :half], log_weights[:, -half:]])
    within = halves.var(axis=1, ddof=1).mean() + 0.1**2
    return float(np.sqrt((half - 1) / half + halves.mean(axis=1).var(ddof=1) / within))
