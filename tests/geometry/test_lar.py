import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim import InputError, as_graph, embed
from lpmsim.core.graph import Graph
from lpmsim.geometry.special_cases import MAX_LAR_NODES, lar_positions
from lpmsim.kernels.positions import circular_medians
from tests.naive import cited_recovery as naive


def circle_graph(n, seed):
    rng = np.random.default_rng(seed)
    angles = 2 * np.pi * rng.random(n)
    arcs = np.pi - np.abs(np.pi - np.abs(angles[:, None] - angles))
    upper = np.triu(rng.random((n, n)) < 1 - arcs / (2 * np.pi), 1)
    return angles, as_graph(upper | upper.T)


def error_in_rates(n, seeds, **options):
    samples = (circle_graph(n, seed) for seed in range(seeds))
    errors = [naive.largest_arc_error(embed(graph, "lar", **options), angles) for angles, graph in samples]
    return np.mean(errors) / np.sqrt(np.log(n) / n)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(n=st.integers(1, 30), share=st.floats(0, 1), density=st.floats(0, 1), seed=st.integers(0, 99))
def test_circular_medians_match_the_naive_ones(n, share, density, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((n, n)) < density, 1)
    graph, m = as_graph(upper | upper.T), max(1, round(share * n))
    places = rng.permutation(np.r_[np.arange(m), np.full(n - m, -1)])
    expected = naive.circular_medians(1 * (upper | upper.T), places, m)
    np.testing.assert_array_equal(circular_medians(graph.indptr, graph.indices, places, m), expected)


@pytest.mark.parametrize(("n", "seeds"), [(250, 20), (500, 8), (1000, 4), (2000, 2)])
def test_largest_error_follows_the_minimax_rate(n, seeds):
    assert error_in_rates(n, seeds) <= 4.5


def test_splitting_about_doubles_the_error():
    assert 5 < error_in_rates(1000, 4, split=True) < 11


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(
    "adjacency",
    [np.zeros((1, 1)), np.zeros((5, 5)), 1 - np.eye(2), 1 - np.eye(20), np.eye(40, k=1) + np.eye(40, k=-1)],
)
def test_every_node_lands_on_the_circle(adjacency, split):
    embedding = lar_positions(as_graph(adjacency), 1, split=split)
    assert embedding.circular
    np.testing.assert_allclose(np.hypot(*embedding.positions.T), np.ones(len(adjacency)))


def test_too_many_nodes_are_refused():
    with pytest.raises(InputError, match="at most"):
        embed(Graph(np.zeros(MAX_LAR_NODES + 2), np.zeros(0)), "lar")


def test_embed_keeps_every_component_on_the_circle():
    assert np.linalg.norm(embed(np.kron(np.eye(2), 1 - np.eye(3)), "lar"), axis=1) == pytest.approx(1)
