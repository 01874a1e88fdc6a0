import math

import numpy as np
import pytest
from numpy.random import default_rng

from lpmsim import InputError, draw_sample
from lpmsim.models.graphon import fractal, graphon, rdpg
from lpmsim.models.matrices import bicluster, design_1d, design_2d
from lpmsim.models.sbm import dcsbm, sbm
from tests.naive import graphons as naive


def test_probabilities_one_and_zero():
    assert sbm(default_rng(0), n=5, k=2, within=1.0, between=1.0).graph.edges == 10
    assert sbm(default_rng(0), n=5, k=2, within=0.0, between=1e-300).graph.edges == 0


def test_each_block_has_its_density():
    levels = np.array([[0.05, 0.2, 0.0], [0.2, 0.8, 0.5], [0.0, 0.5, 1.0]])
    sample = sbm(default_rng(0), n=600, Q=levels.tolist(), shares=[3, 2, 1])
    assert np.bincount(sample.blocks).tolist() == [300, 200, 100]
    edges, pairs = naive.block_sums(sample.graph.adjacency.toarray(), sample.blocks)
    assert np.all(np.abs(edges / pairs - levels) <= 4 * np.sqrt(2 * levels * (1 - levels) / pairs))


def test_every_pair_is_drawn_alike():
    samples = [sbm(default_rng(seed), n=6, k=2, within=0.3, between=0.6) for seed in range(1000)]
    errors = [sample.graph.adjacency.toarray() - sample.theta() for sample in samples]
    assert np.abs(np.mean(errors, axis=0)).max() < 4 * 0.5 / math.sqrt(1000)


def test_a_large_sparse_graph_has_its_mean_degree():
    sample = sbm(default_rng(0), n=100_000, k=2, within=5e-5, between=1e-5)
    assert sample.graph.edges == pytest.approx(150_000, abs=4 * math.sqrt(150_000))
    assert abs(np.corrcoef(sample.blocks, np.arange(100_000))[0, 1]) < 0.02


def test_hard_families():
    assert sbm(default_rng(0), n=100, family="lower-bound", c=2.0).theta.levels.tolist() == [
        [0.5, 0.7],
        [0.7, 0.5],
    ]
    levels = sbm(default_rng(0), n=100, k=8, family="random-signs").theta.levels
    assert np.array_equal(levels, levels.T)
    assert np.allclose(np.abs(levels - 0.5), math.sqrt(math.log(8) / 100) / 2)


@pytest.mark.parametrize(
    ("model", "parameters", "message"),
    [
        (sbm, {"within": 1.5}, "within"),
        (sbm, {"Q": [[0.5, 0.1], [0.2, 0.5]]}, "symmetric"),
        (sbm, {"Q": [[0.5, 0.1], [0.2]]}, "equal length"),
        (sbm, {"Q": [[0.5]], "k": 2}, "conflict"),
        (sbm, {"Q": [[0.5]], "within": 0.2}, "does not go with"),
        (sbm, {"c": 1}, "does not go with"),
        (sbm, {"shares": []}, "empty"),
        (sbm, {"n": 3}, "model.k"),
        (sbm, {"family": "lower-bound", "c": 20}, "above 1"),
        (sbm, {"n": 10**6}, "edges"),
        (graphon, {"alpha": 0.5}, "only with"),
        (graphon, {"n": 10**5}, "limited"),
        (dcsbm, {"n": 10, "degree": 10}, "at most 9"),
        (dcsbm, {"n": 10, "degree": 5, "ratio": 0}, "at most 4"),
        (dcsbm, {"k": 3, "shares": [1, 2]}, "conflict"),
        (dcsbm, {"n": 10**8, "degree": 100}, "edges"),
        (rdpg, {"degree": 5, "rho": 0.5}, "give one"),
        (rdpg, {"n": 10, "degree": 5}, "at most 2"),
        (bicluster, {"high": 2}, "lie in"),
        (bicluster, {"sigma2": 2}, "does not go with"),
        (bicluster, {"k": 9}, "apart"),
        (design_2d, {"n": 10**5}, "entries"),
    ],
)
def test_bad_parameters_are_refused(model, parameters, message):
    with pytest.raises(InputError, match=message):
        draw_sample(model.__name__.replace("_", "-"), **parameters)


@pytest.mark.parametrize("f", ["xy", "gaussian", "cusp", "fractal", lambda x, y: (x + y) / 2])
def test_graphon_edges_follow_theta(f):
    sample = graphon(default_rng(0), default_rng(1), n=300, f=f, rho=0.8)
    theta = sample.theta()
    assert np.allclose(theta, theta.T) and theta.min() >= 0 and theta.max() <= 0.8
    for weights in 1, theta:
        error = np.sum(weights * (sample.graph.adjacency.toarray() - theta))
        assert abs(error) < 4 * math.sqrt(2 * np.sum(weights**2 * theta * (1 - theta)))


@pytest.mark.parametrize(("f", "message"), [(np.add, "outside"), (lambda x, y: x * y**2, "symmetric")])
def test_a_bad_graphon_is_refused(f, message):
    with pytest.raises(InputError, match=message):
        graphon(default_rng(0), default_rng(0), n=20, f=f)


@pytest.mark.parametrize(("alpha", "order"), [(0.5, 1), (1.5, 2)])
def test_the_fractal_has_its_exponent(alpha, order):
    theta = fractal(np.arange(1024) / 1024, alpha, default_rng(0))
    sizes = [np.diff(theta[::step], order, axis=0).std() for step in (4, 32)]
    assert math.log(sizes[1] / sizes[0], 8) == pytest.approx(alpha, abs=0.2)


@pytest.mark.parametrize(("k", "columns"), [(4, 3), (2, 4), (8, 3), (5, 5), (1, 1)])
def test_bicluster_classes_differ(k, columns):
    sample = bicluster(default_rng(0), k=k, l=columns, noise="gaussian", sigma2=4.0)
    levels = sample.theta.levels
    assert (len(np.unique(levels, axis=0)), len(np.unique(levels.T, axis=0))) == (k, columns)
    assert np.var(sample.matrix - sample.theta()) == pytest.approx(4, rel=0.03)


def test_only_a_known_design_is_handed_on():
    known = design_1d(default_rng(0), n=10, design="known", sigma2=0.0)
    assert np.array_equal(known.matrix, 2.0 * (known.positions > 0.5))
    assert design_1d(default_rng(0)).positions is None
    scattered = design_2d(default_rng(0), n=10, design="scattered", sigma2=0.0)
    assert np.bincount(scattered.matrix[:, 0].astype(int)).tolist() == [25] * 4


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (dcsbm, {"k": 3, "degree": 2.5, "ratio": 0.3, "tail": 0.9}),
        (dcsbm, {"shares": [2, 1], "degree": 5, "ratio": 4}),  # many probabilities are capped
        (rdpg, {"d": 3, "concentration": 0.2}),
    ],
)
def test_thinned_edges_follow_theta_pair_by_pair(model, parameters):
    samples = [model(default_rng(seed), n=8, **parameters) for seed in range(600)]
    theta = np.array([sample.theta()[np.triu_indices(8, 1)] for sample in samples])
    edges = np.array([sample.graph.adjacency.toarray()[np.triu_indices(8, 1)] for sample in samples])
    bins = (4 * theta).astype(int).ravel()
    errors, variances = (
        np.bincount(bins, (edges - theta).ravel()),
        np.bincount(bins, (theta - theta**2).ravel()),
    )
    assert np.all(np.abs(errors) <= 4 * np.sqrt(variances))
    assert np.abs((edges - theta).mean(axis=0)).max() < 4 * 0.5 / math.sqrt(600)
    assert np.var((edges - theta).sum(axis=1)) == pytest.approx(variances.sum() / 600, rel=0.25)


@pytest.mark.parametrize(
    "parameters",
    [
        {"degree": 4, "tail": 0},
        {"degree": 90, "tail": 1, "k": 3},
        {"degree": 40, "ratio": 0},
        {"degree": 199},
    ],
)
def test_the_mean_degree_is_exact_even_when_probabilities_are_capped(parameters):
    theta = dcsbm(default_rng(0), n=200, **parameters).theta()
    assert theta.sum() / 200 == pytest.approx(parameters["degree"], rel=1e-6)


def test_the_weights_have_a_pareto_tail_and_the_rates_their_ratio():
    theta = dcsbm(default_rng(0), n=20_000, degree=1, ratio=0.3).theta
    assert np.mean(theta.weights > 2) == pytest.approx(2**-2.5, abs=4 * 0.4 / math.sqrt(20_000))
    assert (theta.weights.max(), theta.levels[0, 1] / theta.levels[1, 1]) == pytest.approx((12, 0.3))


@pytest.mark.parametrize("model", [dcsbm, rdpg])
def test_large_graphs_have_their_degree_and_node_numbers_say_nothing(model):
    sample = model(default_rng(0), n=50_000, degree=6)
    assert sample.graph.degrees.mean() == pytest.approx(6, rel=0.02)
    for values in sample.graph.degrees, sample.f:
        assert abs(np.corrcoef(values, np.arange(50_000))[0, 1]) < 4 / math.sqrt(50_000)
