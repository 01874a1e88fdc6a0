import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import Graph, draw_sample, estimate_graphon
from lpmsim.kernels.blocks import average_memberships, tally
from lpmsim.models.graphon import graphon
from lpmsim.models.sbm import sbm
from lpmsim.tasks.graphon.auto import FAMILIES, Fold, LatentMatrix, Members, stacked
from lpmsim.tasks.graphon.block_search import graph_means
from lpmsim.tasks.graphon.task import mean_errors
from lpmsim.tasks.links.task import edges_of
from tests.naive import graphons as naive


def error(estimate, sample):
    return mean_errors(estimate, sample.theta(), False).squared


def test_matches_the_oracle_on_five_blocks():
    sample = sbm(default_rng(21))
    fit = estimate_graphon(sample.graph)
    assert error(fit.estimate, sample) < 1.1 * error(graph_means(sample.graph, sample.blocks), sample)
    assert fit.k == 5


@pytest.mark.parametrize(
    ("f", "families", "target"),
    [("xy", ["low_rank", "degree_corrected"], 7.7e-4), ("gaussian", ["positions"], 9.15e-4)],
)
def test_picks_the_family_that_suits_a_graphon(f, families, target):
    errors = []
    for seed in range(21, 24):
        sample = graphon(default_rng(seed), default_rng(0), f=f)
        fit = estimate_graphon(sample.graph)
        errors.append(error(fit.estimate, sample))
        assert sum(fit.extras[f"weight_{family}"] for family in families) > 0.5
    assert np.mean(errors) < target


def test_nears_degree_corrected_blocks_on_the_true_classes():
    ratios = []
    for seed in range(3):
        sample = draw_sample("dcsbm", seed, n=600, k=3, degree=15)
        degrees, classes = sample.graph.degrees, sample.blocks
        edges = naive.block_sums(sample.graph.adjacency.toarray(), classes)[0]
        weights = degrees / edges.sum(axis=1)[classes]
        oracle = np.minimum(np.outer(weights, weights) * edges[classes][:, classes], 1)
        ratios.append(error(estimate_graphon(sample.graph).estimate, sample) / error(oracle, sample))
    assert np.mean(ratios) < 1.15


def a_fold(graph):
    rng = default_rng(0)
    return Fold.hiding(graph, rng.permutation(edges_of(graph))[: graph.edges // 4], rng)


@pytest.mark.parametrize("name", FAMILIES)
def test_predictions_make_up_for_the_hidden_edges(name):
    fold = a_fold(sbm(default_rng(0), n=200, k=2, within=0.9, between=0.5).graph)
    [fit] = Members(fold.seen, default_rng(0)).fitted([(name, 0)]).values()
    assert np.average(fold.predicted(fit), weights=fold.weights) == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize("degree", [6, 200])
def test_a_fold_stands_for_its_share_of_all_pairs(degree):
    sample = draw_sample("dcsbm", n=1000, degree=degree)
    fold, theta = a_fold(sample.graph), sample.theta()
    assert not fold.seen.adjacency[*fold.pairs.T].any()
    for power in 0, 1:  # the second sum lies mostly among the hubs
        terms = fold.weights * theta[*fold.pairs.T] ** power
        expected = np.triu(theta**power, 1).sum() / 4
        assert abs(terms.sum() - expected) < 4 * np.linalg.norm(terms)


def test_stacking_mixes_only_on_clear_evidence():
    rng, one, other = default_rng(0), ("blocks", 0), ("low_rank", 0)
    truth, errors = rng.uniform(0.3, 0.7, 50_000), rng.normal(0, 0.1, (2, 50_000))
    outcomes, alike = rng.random(50_000) < truth, np.ones(50_000)
    assert stacked({one: truth, other: truth + errors[0]}, outcomes, alike) == {one: 1.0}
    mixed = stacked({one: truth + errors[0], other: truth + errors[1]}, outcomes, alike)
    assert mixed == pytest.approx({one: 0.5, other: 0.5}, abs=0.06)


def test_one_sweep_gives_the_first_node_its_exact_memberships():
    sample = sbm(default_rng(0), n=30, k=3, within=0.4, between=0.3)
    graph, labels, adjacency = sample.graph, sample.blocks, sample.graph.adjacency.toarray()
    lists = graph.indptr, graph.indices
    shares, levels = average_memberships(
        *lists, labels.copy(), tally(*lists, labels, 3), 0, 1, default_rng(0)
    )
    edges, pairs = naive.block_sums(adjacency, labels)
    assert np.allclose(levels, (edges + adjacency.mean()) / (pairs + 1))
    chances = np.where(adjacency[0, 1:] == 1, levels[:, labels[1:]], 1 - levels[:, labels[1:]]).prod(axis=1)
    assert np.allclose(shares[0], chances / chances.sum()) and np.allclose(shares.sum(axis=1), 1)


def test_a_link_is_recovered_from_the_true_positions():
    sample = draw_sample("lpm", n=2500, h_g=0.05)
    estimate = LatentMatrix.fitted(sample.graph, sample.positions / 0.05, np.zeros(2500, int), default_rng(0))
    assert error(estimate, sample) < 1e-5


def test_the_fit_is_the_same_on_any_number_of_cores(monkeypatch):
    graph = draw_sample("lpm", n=250, h_g=0.1).graph
    theta = estimate_graphon(graph).theta
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert np.array_equal(estimate_graphon(Graph(graph.indptr, graph.indices)).theta, theta)
