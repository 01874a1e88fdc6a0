"""The adaptive Bayes block estimator, after Gao, van der Vaart and Zhou, and its Markov chain."""

import math
from collections import Counter
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.errors import NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import BlockMatrix, require_dense
from lpmsim.core.options import Positive
from lpmsim.kernels.blocks import marginal, mean_of_block_matrices, propose_split, redraw_labels, tally
from lpmsim.tasks.graphon.block_search import (
    MAX_CHOSEN,
    BlockSearch,
    Partition,
    merged_labels,
    pair_counts,
    renumbered,
)
from lpmsim.tasks.graphon.fit import GraphonFit, Posterior, always_together

# A Markov chain for the posterior over the number of classes k, the labels z and the levels Q.
# Prior: pi(k) ~ Gamma(k^2) / Gamma(k^2 / 2) exp(-D (k^2 + n log k)); z uniform over labelings whose
# classes all have two nodes or more; Q ~ exp(-lambda |Q|) on all k x k matrices, with lambda = beta n / k.
# Likelihood: Gaussian with variance sigma2 on every ordered pair.


class State(NamedTuple):
    """A partition with Q integrated out."""

    partition: Partition
    log_weight: float  # its log posterior probability, up to a constant
    scale: float  # a draw of the prior variance of Q's entries


@lru_cache(maxsize=4)
def log_partition_counts(n: int) -> np.ndarray:
    """The log of the number of ways to part n nodes into k classes of two or more, for k up to n / 2."""
    log_k = np.log(np.arange(1, n // 2 + 1))
    two_back, one_back = np.full((2, n // 2 + 1), -np.inf)
    two_back[0] = 0.0
    for nodes in range(2, n + 1):
        # The last node joins one of k classes, or founds one with a partner.
        current = np.logaddexp(log_k + one_back[1:], math.log(nodes - 1) + two_back[:-1])
        two_back, one_back = one_back, np.concatenate([[-np.inf], current])
    return one_back


class BlockChain:
    def __init__(self, graph: Graph, D: float, beta: float, sigma2: float, rng: np.random.Generator) -> None:
        self.graph, self.D, self.beta, self.sigma2, self.rng = graph, D, beta, sigma2, rng
        self._log_counts = log_partition_counts(graph.n)

    def state(self, labels: np.ndarray) -> State:
        _, edges, sizes = tally(self.graph.indptr, self.graph.indices, labels, int(labels.max()) + 1)
        return self._weighed(Partition(labels, edges, sizes))

    def levels(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The mean of Q given the state, and a draw."""
        shrinkage = state.scale / (self.sigma2 + state.scale * pair_counts(state.partition.sizes))
        mean = shrinkage * state.partition.edges
        return mean, mean + np.sqrt(self.sigma2 * shrinkage) * self.rng.standard_normal(mean.shape)

    def step(self, state: State, levels: np.ndarray) -> State:
        """Redraw every label given Q, then try one split or merge."""
        labels = state.partition.labels.copy()
        _, edges, sizes = redraw_labels(
            self.graph.indptr, self.graph.indices, labels, levels, self.sigma2, self.rng
        )
        current = self._weighed(Partition(labels, edges, sizes))
        i, j = divmod(int(self.rng.integers(self.graph.n * (self.graph.n - 1))), self.graph.n - 1)
        j += j >= i
        needed = current.log_weight - self.rng.standard_exponential()
        if labels[i] == labels[j]:
            split, log_probability = self._proposed_split(current, i, j)
            if split.sizes.min() < 2:
                return current
            proposed = self._weighed(split)
            return proposed if proposed.log_weight - log_probability > needed else current
        merged = self.state(merged_labels(labels, *sorted((int(labels[i]), int(labels[j])))))
        # The reverse proposal's probability is at most 1, so most merges fail without it.
        if merged.log_weight > needed and merged.log_weight + self._proposed_split(current, i, j)[1] > needed:
            return merged
        return current

    def _proposed_split(self, state: State, i: int, j: int) -> tuple[Partition, float]:
        labels, k = state.partition.labels, state.partition.k
        *split, log_probability = propose_split(
            self.graph.indptr, self.graph.indices, labels, k, i, j, self.sigma2, self.rng
        )
        return Partition(*split), log_probability

    def _weighed(self, partition: Partition) -> State:
        k, n = partition.k, self.graph.n
        log_prior = math.lgamma(k * k) - math.lgamma(k * k / 2) - self.D * (k * k + n * math.log(k))
        log_likelihood, scale = marginal(partition.edges, partition.sizes, self.beta, self.sigma2, self.rng)
        return State(partition, log_prior - self._log_counts[k] + log_likelihood, scale)


def _memory(size: Size, options: Values) -> float:
    require_dense(size.n, "bayes", 'use "least-squares"')
    per_draw = 16 * size.n + 24 * min(MAX_CHOSEN, size.n // 2) ** 2 + 1000
    return 16.0 * size.n**2 + 32 * size.edges + options["chains"] * options["draws"] * per_draw


@estimator(memory=_memory)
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
    search = BlockSearch(graph, rng)
    paths = [search.path() for _ in range(chains)]
    sigma2 = sigma2 or _working_variance(min(paths[0], key=lambda partition: partition.cost))
    chain = BlockChain(graph, D, beta, sigma2, rng)
    means, sampled, log_weights = [], [], []
    for path in paths:
        starts = (chain.state(_without_singletons(partition)) for partition in path)
        state = max(starts, key=lambda start: start.log_weight)
        for iteration in range(burn_in + draws):
            mean, levels = chain.levels(state)
            if iteration >= burn_in:
                means.append(BlockMatrix(mean.clip(0, 1), state.partition.labels))
                sampled.append(BlockMatrix(((levels + levels.T) / 2).clip(0, 1), state.partition.labels))
                log_weights.append(state.log_weight)
            state = chain.step(state, levels)
    posterior = Posterior(sampled, split_r_hat(np.reshape(log_weights, (chains, draws))), M)
    k, count = Counter(len(mean.levels) for mean in means).most_common(1)[0]
    likeliest = max((t for t, mean in enumerate(means) if len(mean.levels) == k), key=log_weights.__getitem__)
    extras = {"r_hat": posterior.r_hat, "k_probability": count / len(means), "sigma2": sigma2}
    return GraphonFit(_average(means), partition=means[likeliest], posterior=posterior, extras=extras)


def _working_variance(partition: Partition) -> float:
    """A constant 1/2 would drown the signal of a sparse graph. Two standard errors keep the bound safe."""
    pairs = np.maximum(pair_counts(partition.sizes), 1)
    densest = min(0.5, float(np.max(partition.edges / pairs + 2 / np.sqrt(pairs))))
    return 2 * densest * (1 - densest)


def _without_singletons(partition: Partition) -> np.ndarray:
    alone = partition.sizes[partition.labels] < 2
    return renumbered(np.where(alone, np.argmax(partition.sizes), partition.labels))


def _average(matrices: list[BlockMatrix]) -> BlockMatrix:
    labelings = np.array([matrix.rows for matrix in matrices])
    members, group_of = always_together(labelings)
    most = max(len(matrix.levels) for matrix in matrices)
    levels = np.zeros((len(matrices), most, most))
    for padded, matrix in zip(levels, matrices, strict=True):
        padded[: len(matrix.levels), : len(matrix.levels)] = matrix.levels
    return BlockMatrix(mean_of_block_matrices(levels, labelings.take(members, axis=1)), group_of)


def split_r_hat(log_weights: np.ndarray) -> float:
    """Gelman and Rubin's ratio for chains (rows) cut in half. Steps below 0.1 in log weight count as none."""
    half = log_weights.shape[1] // 2
    halves = np.vstack([log_weights[:, :half], log_weights[:, -half:]])
    within = halves.var(axis=1, ddof=1).mean() + 0.1**2
    return float(np.sqrt((half - 1) / half + halves.mean(axis=1).var(ddof=1) / within))
