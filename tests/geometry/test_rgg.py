import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lpmsim import InputError, as_graph, embed
from lpmsim.core.graph import Graph
from lpmsim.geometry.special_cases import MAX_RGG_NODES, rgg_distances, rgg_distances_from, rgg_positions
from tests.naive.cited_recovery import one_legged_distances, planar_rgg_distances, rms_error


def geometric(n, radius, d=2, seed=0):
    points = np.random.default_rng(seed).random((n, d))
    return points, (cdist(points, points) <= radius) & ~np.eye(n, dtype=bool)


@pytest.mark.parametrize(("n", "radius"), [(2, 2.0), (64, 0.35), (65, 0.8), (130, 2.0), (200, 0.15)])
def test_distances_match_the_naive_ones(n, radius):
    _, adjacency = geometric(n, radius)
    graph = as_graph(adjacency)
    assert graph.components == 1
    np.testing.assert_allclose(
        np.divide(*rgg_distances(graph, 2)), planar_rgg_distances(1.0 * adjacency), atol=0.003
    )


def test_a_path_of_more_than_255_hops():
    adjacency = np.eye(300, k=1) + np.eye(300, k=-1)
    distances = np.divide(*rgg_distances(as_graph(adjacency), 2))
    np.testing.assert_allclose(distances, planar_rgg_distances(adjacency), atol=0.005)


@pytest.mark.parametrize("adjacency", [geometric(150, 0.2)[1], np.eye(300, k=1) + np.eye(300, k=-1)])
def test_distances_from_landmarks_match_the_naive_ones(adjacency):
    sources = np.array([0, 7, 149])
    expected = one_legged_distances(1.0 * adjacency)[:, sources].T
    expected[:, sources] = (expected[:, sources] + expected[:, sources].T) / 2
    np.testing.assert_allclose(rgg_distances_from(as_graph(adjacency), sources, 2), expected, atol=0.003)


def test_landmarks_come_close_to_the_exact_method():
    points, adjacency = geometric(1000, 0.12)
    graph = as_graph(adjacency)
    exact, approximate = (rms_error(embed(graph, "rgg", d=2, landmarks=k), points) for k in (None, 64))
    assert approximate < 1.3 * exact


@pytest.mark.parametrize("radius", [0.1, 0.25])
def test_error_on_the_unit_square(radius):
    samples = [geometric(2000, radius, seed=seed) for seed in range(3)]
    errors = [rms_error(embed(adjacency, "rgg", d=2), points) for points, adjacency in samples]
    assert np.mean(errors) <= 0.0105


@pytest.mark.parametrize(("d", "radius"), [(1, 0.15), (2, 0.3), (3, 0.45)])
def test_it_beats_whole_hops(d, radius):
    points, adjacency = geometric(600, radius, d)
    graph = as_graph(adjacency)
    assert rms_error(embed(graph, "rgg", d=d), points) < rms_error(embed(graph, "sp", d=d), points)


def test_components_are_embedded_alone():
    _, adjacency = geometric(50, 0.4)
    whole = np.zeros((101, 101), bool)
    whole[:50, :50] = whole[50:100, 50:100] = adjacency
    positions, groups, _ = rgg_positions(as_graph(whole), 2)
    assert groups.tolist() == [0] * 50 + [1] * 50 + [2]
    assert rms_error(positions[50:100], rgg_positions(as_graph(adjacency), 2).positions) < 1e-2


@pytest.mark.parametrize("adjacency", [np.zeros((1, 1)), np.zeros((5, 5)), 1 - np.eye(2), 1 - np.eye(30)])
def test_graphs_without_geometry_keep_a_finite_row_for_each_node(adjacency):
    positions = embed(adjacency, "rgg", d=2)
    assert positions.shape == (len(adjacency), 2)
    assert np.isfinite(positions).all()


def test_too_many_nodes_are_refused():
    with pytest.raises(InputError, match="landmarks"):
        embed(Graph(np.zeros(MAX_RGG_NODES + 2), np.zeros(0)), "rgg")
