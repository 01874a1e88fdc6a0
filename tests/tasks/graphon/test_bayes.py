import math
from collections import Counter

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.special import gammaln

from lpmsim import Graph, estimate_graphon
from lpmsim.kernels.blocks import marginal
from lpmsim.models.sbm import sbm
from lpmsim.tasks.graphon.bayes import log_partition_counts, split_r_hat
from lpmsim.tasks.graphon.block_search import graph_means
from lpmsim.tasks.graphon.task import mean_errors
from tests.naive import graphons as naive

SEVEN = Graph.from_edges(7, np.array([0, 0, 1, 2, 3, 4, 5]), np.array([1, 2, 2, 3, 4, 5, 6]))


def log_marginal(graph, labels, beta, sigma2):
    edges, _ = naive.block_sums(graph.adjacency.toarray(), labels)
    return marginal(edges, np.bincount(labels).astype(float), beta, sigma2, default_rng(0))[0]


@pytest.mark.parametrize(
    ("prior", "draws", "bound"),
    [
        ({"D": 0.5, "beta": 1.0, "sigma2": 0.5}, 40_000, 0.01),
        ({"D": 0.0, "beta": 1.0, "sigma2": 0.3}, 20_000, 0.06),  # spread over many more partitions
    ],
)
def test_sampler_matches_exact_enumeration(prior, draws, bound):
    exact = naive.posterior(SEVEN.adjacency.toarray(), **prior)
    posterior = estimate_graphon(SEVEN, "bayes", chains=1, draws=draws, **prior).posterior
    visits = Counter()
    for draw in posterior.draws:
        numbers = {}
        visits[tuple(numbers.setdefault(label, len(numbers)) for label in draw.rows.tolist())] += 1
    assert visits.keys() <= exact.keys()
    assert sum(abs(visits[labels] / draws - share) for labels, share in exact.items()) / 2 < bound
    for k, share in posterior.k.items():
        assert share == pytest.approx(sum(p for labels, p in exact.items() if max(labels) == k - 1), abs=0.02)


@pytest.mark.parametrize(("n", "k", "beta"), [(7, 1, 1.0), (7, 3, 0.01), (60, 4, 30.0), (400, 12, 1.0)])
def test_marginal_matches_a_fine_grid(n, k, beta):
    sample = sbm(default_rng(0), n=n, k=k)
    expected = naive.log_marginal(sample.graph.adjacency.toarray(), sample.blocks, beta, 0.4)
    assert log_marginal(sample.graph, sample.blocks, beta, 0.4) == pytest.approx(expected, abs=1e-6)


def test_marginal_integrates_the_stated_prior_on_q():
    labels, k, rate, sigma2 = [0, 0, 0, 1, 1, 1, 1], 2, 3.5, 0.5
    edges, pairs = naive.block_sums(SEVEN.adjacency.toarray(), labels)
    levels = default_rng(0).normal(edges / pairs, np.sqrt(sigma2 / pairs), (200_000, k, k))
    constant = k * k * math.log(rate / math.sqrt(math.pi)) + gammaln(k * k / 2) - gammaln(k * k) - math.log(2)
    gaussian = np.sum(np.log(2 * math.pi * sigma2 / pairs) / 2 + edges**2 / (2 * sigma2 * pairs))
    sampled = math.log(np.exp(-rate * np.linalg.norm(levels, axis=(1, 2))).mean()) + constant + gaussian
    assert log_marginal(SEVEN, labels, 1.0, sigma2) == pytest.approx(sampled, abs=0.01)


def test_partition_counts():
    assert np.exp(log_partition_counts(7, 3)) == pytest.approx([0, 1, 56, 105])


@pytest.mark.parametrize("model", [{"k": 5}, {"k": 2, "within": 0.1, "between": 0.02}])
def test_finds_k_and_nears_the_oracle(model):
    sample = sbm(default_rng(11), **model)
    fit = estimate_graphon(sample.graph, "bayes")
    oracle = mean_errors(graph_means(sample.graph, sample.blocks), sample.theta, False).squared
    assert fit.k == model["k"] and fit.posterior.k[fit.k] > 0.99
    assert mean_errors(fit.estimate, sample.theta, False).squared < 1.1 * oracle + 2e-7
    assert fit.posterior.r_hat < 1.1


def test_intervals_cover_at_their_level():
    covered = []
    for seed in range(12):
        sample = sbm(default_rng(seed), n=200, k=4, within=0.75, between=0.35)
        lower, upper = estimate_graphon(sample.graph, "bayes", chains=1, burn_in=5).posterior.interval(0.8)
        members = np.unique(sample.blocks, return_index=True)[1]
        inside = (lower <= sample.theta()) & (sample.theta() <= upper)
        covered += list(inside[np.ix_(members, members)][np.triu_indices(4, 1)])
    assert np.mean(covered) == pytest.approx(0.8, abs=3 * math.sqrt(0.16 / len(covered)))


def test_mean_and_intervals_agree_with_the_draws():
    fit = estimate_graphon(sbm(default_rng(0), n=50, k=2, within=0.6, between=0.15).graph, "bayes", draws=300)
    assert len(fit.estimate.levels) > 2
    thetas = np.array([draw() for draw in fit.posterior.draws])
    assert np.allclose(fit.posterior.interval(0.5), np.quantile(thetas, [0.25, 0.75], axis=0))
    assert np.abs(fit.theta - thetas.mean(axis=0)).max() < 0.02


def test_a_mean_that_stays_a_list_of_draws_is_the_same(monkeypatch):
    graph = sbm(default_rng(0), n=150, k=3, within=0.45).graph
    merged = estimate_graphon(graph, "bayes", chains=2, draws=20)
    monkeypatch.setattr("lpmsim.tasks.graphon.bayes._MOST_GROUPS", 0)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    listed = estimate_graphon(graph, "bayes", chains=2, draws=20)
    levels, labelings = listed.estimate.levels, listed.estimate.labelings
    expected = np.mean(
        [each[labels][:, labels] for each, labels in zip(levels, labelings, strict=True)], axis=0
    )
    for fit in merged, listed:
        assert np.allclose(fit.theta, expected * (1 - np.eye(150)))
        assert np.allclose(fit.at([0, 5], [9, 140]), expected[[0, 5], [9, 140]])
    assert np.array_equal(
        listed.posterior.interval(0.5, [7, 2])[1], listed.posterior.interval(0.5)[1][[7, 2]][:, [7, 2]]
    )


def test_r_hat_shows_chains_that_disagree():
    chains = default_rng(0).normal(size=(4, 200))
    assert split_r_hat(chains) < 1.02
    assert split_r_hat(chains + np.array([[0], [0], [0], [3]])) > 1.3
    assert split_r_hat(chains + np.linspace(0, 5, 200)) > 1.2
