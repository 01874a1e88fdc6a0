import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist, squareform

import lpmsim
from lpmsim.geometry.mle import latent_fit, positions_of_any_dimension, refine
from lpmsim.geometry.shortest_paths import sp_positions
from lpmsim.kernels.likelihood import EDGE, NON_EDGE, SOFTENING, UNSEEN, edge_loss


def naive_loss(unknowns, states):
    """Of the coordinates, then the log of the peak, then the power."""
    points = unknowns[:-2].reshape(-1, len(states)).T
    distances = np.sqrt(squareform(pdist(points, "sqeuclidean")) + SOFTENING)
    chances = np.exp(unknowns[-2] - distances ** unknowns[-1])
    return -np.log(chances[states == EDGE]).sum() - np.log1p(-chances[states == NON_EDGE]).sum()


@pytest.mark.parametrize(("d", "peak", "power"), [(1, 0.9, 2.0), (2, 0.3, 0.8), (3, 0.6, 4.0)])
def test_the_loss_and_its_gradient_match_the_definition(d, peak, power):
    rng, n = np.random.default_rng(d), 32
    states = np.tril(rng.choice([UNSEEN, NON_EDGE, EDGE], (n, n)), -1).astype(np.uint8)
    coordinates, gradient = rng.random((d, n), np.float32), np.zeros((d, n), np.float32)
    loss, *by_link = edge_loss(states, coordinates, np.float32(peak), np.float32(power), gradient)
    unknowns = np.r_[coordinates.ravel(), np.log(peak), power]
    assert loss == pytest.approx(naive_loss(unknowns, states), rel=1e-5)
    slopes = approx_fprime(unknowns, naive_loss, 1e-7, states)
    np.testing.assert_allclose(np.r_[gradient.ravel(), by_link], slopes, rtol=1e-3, atol=2e-3)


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


def test_a_hidden_pair_is_not_a_non_edge():
    graph = lpmsim.sample_lpm(400, 0.15, alpha=0.8).graph
    hidden = squareform(np.random.default_rng(0).random(400 * 399 // 2) < 0.5)
    seen = lpmsim.as_graph(graph.adjacency.toarray() * ~hidden)
    assert refine(seen, sp_positions(seen, 1), hidden).peak == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(("d", "h_g"), [(1, 0.1), (2, 0.2), (3, 0.3)])
def test_the_graph_chooses_the_true_dimension(d, h_g):
    assert positions_of_any_dimension(lpmsim.sample_lpm(400, h_g, d=d).graph).positions.shape == (400, d)


def test_a_large_graph_is_refused():
    with pytest.raises(lpmsim.InputError, match="landmarks"):
        lpmsim.embed(lpmsim.sample_lpm(30_000, 1e-6).graph, "mle")
