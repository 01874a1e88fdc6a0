import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist, squareform

import lpmsim
from lpmsim.geometry import mle
from lpmsim.geometry.mle import Likelihood, latent_fit, positions_of_any_dimension, refine
from lpmsim.geometry.shortest_paths import sp_positions
from lpmsim.kernels.likelihood import SOFTENING


def naive_loss(unknowns, edges, non_edges):
    """Of the coordinates, then the log of the peak, then the power. It visits every pair."""
    points = unknowns[:-2].reshape(-1, len(edges)).T
    distances = np.sqrt(squareform(pdist(points, "sqeuclidean")) + SOFTENING)
    logs = unknowns[-2] - distances ** unknowns[-1]
    return -(logs[edges].sum() + np.log1p(-np.exp(logs[non_edges])).sum()) / 2


@pytest.mark.parametrize(
    ("d", "peak", "power"), [(1, 0.9, 2.0), (2, 0.3, 0.8), (3, 0.6, 4.0), (5, 0.01, 1.0)]
)
def test_without_lumps_the_loss_and_its_gradient_match_the_definition(d, peak, power):
    rng, n = np.random.default_rng(d), 70
    groups = rng.choice([0, 2, 3], n, p=[0.7, 0.28, 0.02])
    states = squareform(rng.integers(1, 3, n * (n - 1) // 2)) * (groups[:, None] == groups)
    coordinates = rng.random((d, n), np.float32).astype(float)
    graph = lpmsim.as_graph(states == 1)
    likelihood = Likelihood(graph, groups, rng.random((d, n)), lump=1e-9)
    loss, gradient, *by_link = likelihood(coordinates, peak, power)
    unknowns = np.r_[coordinates.ravel(), np.log(peak), power]
    assert loss == pytest.approx(naive_loss(unknowns, states == 1, states == 2), rel=1e-4)
    slopes = approx_fprime(unknowns, naive_loss, 1e-7, states == 1, states == 2)
    np.testing.assert_allclose(np.r_[gradient.ravel(), by_link], slopes, rtol=2e-3, atol=5e-3)


@pytest.mark.parametrize(
    ("d", "h_g", "peak", "power"), [(1, 0.01, 0.9, 2), (2, 0.08, 0.9, 2), (3, 0.5, 0.01, 1)]
)
def test_lumps_change_the_loss_little_and_keep_its_gradient_true(d, h_g, peak, power):
    sample = lpmsim.sample_lpm(800, h_g, d=d, alpha=peak)
    coordinates, edges = sample.positions.T / h_g, sample.graph.adjacency.toarray() > 0
    likelihood = Likelihood(sample.graph, np.zeros(800, int), coordinates)
    loss, gradient, *_ = likelihood(coordinates, peak, power)
    exact = naive_loss(
        np.r_[coordinates.ravel(), np.log(peak), power], edges, ~edges & ~np.eye(800, dtype=bool)
    )
    assert loss == pytest.approx(exact, rel=5e-3)
    step = 1e-3 * gradient
    rise = likelihood(coordinates + step, peak, power)[0] - likelihood(coordinates - step, peak, power)[0]
    assert rise == pytest.approx(2 * np.vdot(step, gradient), rel=0.03)


@pytest.mark.parametrize(
    "model", [{"h_g": 0.08}, {"h_g": 0.1, "link": "triangular"}, {"h_g": 0.2, "d": 2, "alpha": 0.5}]
)
def test_refinement_beats_its_start(model):
    sample = lpmsim.sample_lpm(400, **model)
    start, refined = (
        procrustes(sample.positions, lpmsim.embed(sample.graph, method, model.get("d", 1)))[2]
        for method in ("sp", "mle")
    )
    assert refined < 0.5 * start


def test_the_link_is_found_unaided():
    fit = latent_fit(lpmsim.sample_lpm(500, 0.15, alpha=0.6).graph, 1)
    assert fit.peak == pytest.approx(0.6, abs=0.03)
    assert fit.power == pytest.approx(2, abs=0.2)


def test_edges_between_groups_do_not_count():
    graph = lpmsim.sample_lpm(400, 0.15, alpha=0.8).graph
    start = sp_positions(graph, 1)._replace(groups=np.arange(400) % 3)
    within = lpmsim.as_graph(graph.adjacency.toarray() * (start.groups[:, None] == start.groups))
    np.testing.assert_array_equal(refine(graph, start).positions, refine(within, start).positions)


@pytest.mark.parametrize(("d", "h_g"), [(1, 0.1), (2, 0.2), (3, 0.3)])
def test_the_graph_chooses_the_true_dimension(d, h_g):
    assert positions_of_any_dimension(lpmsim.sample_lpm(400, h_g, d=d).graph).positions.shape == (400, d)


def test_a_large_graph_is_refined():
    sample = lpmsim.sample_lpm(21_000, 0.015, d=2)
    start = procrustes(sample.positions, lpmsim.embed(sample.graph, "sp", 2, landmarks=128))[2]
    assert procrustes(sample.positions, lpmsim.embed(sample.graph, "mle", 2, steps=8))[2] < start


def test_a_large_graph_in_many_dimensions_is_refused():
    with pytest.raises(lpmsim.InputError, match="d = 4 or less"):
        lpmsim.embed(lpmsim.sample_lpm(mle.MAX_NODES_PAST_4_DIMENSIONS + 1, 1e-6).graph, "mle", 5)
