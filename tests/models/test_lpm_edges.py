"""Both edge samplers, against the probabilities that they should follow."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import lpmsim
from lpmsim.models import lpm as edges
from lpmsim.models.latent import design_of, link_of
from tests.naive.smoothing import distance_matrix

LINKS = {
    "gaussian": lambda t: np.exp(-(t**2)),
    "box": lambda t: 1.0 * (t <= 1),
    "triangular": lambda t: np.maximum(1 - t, 0),
    "power": lambda t: np.maximum(1 - t, 0) ** 0.5,
}


def heavy_tail(t):
    return 1 / (1 + t**2)


def ring(t):
    return 0.9 * ((t > 1) & (t < 2))


@pytest.fixture(params=["_by_all_pairs", "_by_tree"])
def sampler(request, monkeypatch):
    chosen = getattr(edges, request.param)
    monkeypatch.setattr(edges, "_by_all_pairs", chosen)
    monkeypatch.setattr(edges, "_by_tree", chosen)


@pytest.mark.parametrize(
    ("design", "d", "link", "alpha", "h_g"),
    [
        ("uniform", 1, "gaussian", 1.0, 0.05),
        ("uniform", 2, "gaussian", 0.02, 0.4),
        ("uniform", 2, "box", 0.3, 0.3),
        ("gaussian", 3, "triangular", 1.0, 1.5),
        ("circle", 1, "power", 0.6, 2.0),
        ("ramp", 2, heavy_tail, 1.0, 0.05),
        ("uniform", 5, ring, 1.0, 0.5),
    ],
)
def test_each_pair_has_its_own_probability_independently(sampler, design, d, link, alpha, h_g):
    rng, space, repeats = np.random.default_rng(1), design_of(design, d), 300
    positions = space.draw(rng, 150)
    upper = np.triu_indices(150, 1)
    p = alpha * LINKS.get(link, link)(distance_matrix(positions, circular=space.circular)[upper] / h_g)
    graphs = (
        edges.sample_edges(rng, positions, space, link_of(link, 0.5), alpha, h_g) for _ in range(repeats)
    )
    draws = np.array([graph.adjacency.toarray()[upper] for graph in graphs])
    counts, variances = draws.sum(axis=0), p * (1 - p)

    assert not counts[p == 0].any()
    for band in np.array_split(np.argsort(p), 8):
        assert abs((counts - repeats * p)[band].sum()) <= 4 * math.sqrt(repeats * variances[band].sum()) + 1
    common = repeats * variances > 2
    scatter = (counts - repeats * p)[common] ** 2 / (repeats * variances[common])
    assert abs(scatter.mean() - 1) < 4 * math.sqrt(2.5 / common.sum())
    assert abs(draws.sum(axis=1).var() / variances.sum() - 1) < 4 * math.sqrt(2 / repeats)


def test_the_gaussian_tail_is_not_cut_off():
    n, h_g = 200_000, 1e-4
    sample = lpmsim.sample_lpm(n, h_g)
    i, j = sample.graph.adjacency.nonzero()
    t = (sample.positions[i, 0] - sample.positions[j, 0]) / h_g
    for start in 2.0, 3.0, 3.3:
        expected = math.comb(n, 2) * h_g * math.sqrt(math.pi) * math.erfc(start)
        assert abs(np.count_nonzero(t > start) - expected) < 4 * math.sqrt(expected) + 0.002 * expected


@settings(derandomize=True, deadline=None, max_examples=40)
@given(n=st.integers(2, 4000), d=st.integers(1, 4), degree=st.floats(0.01, 100), low=st.floats(-5, 5))
def test_a_box_link_joins_exactly_the_close_pairs(n, d, degree, low):
    h_g = (degree / n) ** (1 / d)
    sample = lpmsim.sample_lpm(n, h_g, d=d, link="box", low=low, high=low + 2)
    pairs = cKDTree(sample.positions).query_pairs(h_g, output_type="ndarray")
    expected = lpmsim.Graph.from_edges(n, *pairs.T)
    assert np.array_equal(sample.graph.indptr, expected.indptr)
    assert np.array_equal(sample.graph.indices, expected.indices)


@pytest.mark.parametrize("n", [2, 5, 64, 65, 1100])
def test_probability_one_gives_every_edge(sampler, n):
    assert lpmsim.sample_lpm(n, 2.0, link="box").graph.edges == math.comb(n, 2)


@pytest.mark.parametrize("alpha", [1e-5, 0.05, 0.2, 0.8])
def test_alpha_is_the_density(sampler, alpha):
    expected = alpha * math.comb(1500, 2)
    assert (
        abs(lpmsim.sample_lpm(1500, 2.0, link="box", alpha=alpha).graph.edges - expected) < 4 * expected**0.5
    )


def test_pair_counts_past_32_bits():
    graph = lpmsim.sample_lpm(100_000, 2.0, link="box", alpha=3e-5).graph
    assert abs(graph.edges - 150_000) < 4 * 150_000**0.5


def test_coincident_positions(sampler):
    positions = np.repeat([[0.25], [0.75]], 100, axis=0)
    graph = edges.sample_edges(
        np.random.default_rng(0), positions, design_of("uniform"), link_of("box"), 1.0, 0.1
    )
    assert graph.edges == 2 * math.comb(100, 2)


def test_node_numbers_say_nothing_about_position():
    n = 50_000
    sample = lpmsim.sample_lpm(n, 0.01, d=2, link="box")
    i, j = sample.graph.adjacency.nonzero()
    assert abs(np.corrcoef(np.arange(n), sample.positions.T)[0, 1:]).max() < 4 / n**0.5
    assert abs(np.corrcoef(i, j)[0, 1]) < 4 / sample.graph.edges**0.5


def test_a_link_that_rises_far_out_is_refused_when_it_would_take_all_pairs():
    with pytest.raises(lpmsim.InputError, match="never rises"):
        lpmsim.sample_lpm(200_000, 0.5, link=lambda t: 1e-6 * ring(t))
