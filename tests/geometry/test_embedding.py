import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist

import lpmsim
from lpmsim import Graph, InputError, NotApplicable, as_graph, embed, hop_distances, sample_lpm
from lpmsim.geometry import spectral
from lpmsim.geometry.shortest_paths import classical_mds, sp_memory, sp_positions
from lpmsim.geometry.spectral import spectral_memory, spectral_positions, thresholded
from tests.naive import geometry as naive


def assert_congruent(positions, expected, tolerance=1e-3):
    gram = expected @ expected.T
    np.testing.assert_allclose(positions @ positions.T, gram, atol=tolerance * gram.max() + 1e-9)


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_mds_recovers_euclidean_points(d, unit):
    points = np.random.default_rng(d).random((77, d))
    positions = classical_mds(cdist(points, points) * unit, d + 1) / unit
    assert_congruent(positions, points - points.mean(axis=0), 1e-4)
    assert not positions[:, d].any()


def test_a_cycle_becomes_a_circle():
    radii = np.linalg.norm(embed(nx.cycle_graph(600), d=2), axis=1)
    np.testing.assert_allclose(radii, radii[0], rtol=1e-3)


@pytest.mark.parametrize(("d", "h_g"), [(1, 0.02), (1, 0.2), (1, 0.8), (2, 0.1), (3, 0.3)])
def test_algorithm_1_agrees_with_the_literal_one(d, h_g):
    graph = sample_lpm(n=300, h_g=h_g, d=d).graph
    assert_congruent(embed(graph, d=d), naive.algorithm_1(graph.adjacency.toarray(), d))
    np.testing.assert_array_equal(embed(graph, d=d), embed(graph, d=d, hops="floyd-warshall"))


@pytest.mark.parametrize(("d", "h_g"), [(1, 0.004), (2, 0.04), (5, 0.2)])
def test_each_component_is_embedded_by_itself(d, h_g):
    graph = sample_lpm(n=400, h_g=h_g, d=d).graph
    positions, groups, _ = sp_positions(graph, d)
    np.testing.assert_array_equal(groups, graph.component_of)
    hops = hop_distances(graph)
    for nodes in naive.components(graph.adjacency):
        # Symmetric components have many solutions, so compare how well each fits.
        distances = hops[np.ix_(nodes, nodes)]
        target = naive.centred_squares(distances)
        ours, best = (
            np.linalg.norm(target - x @ x.T) for x in (positions[nodes], naive.classical_mds(distances, d))
        )
        assert ours == pytest.approx(best, abs=1e-4 * np.linalg.norm(target))


@pytest.mark.parametrize("q", [None, 0.5])
@pytest.mark.parametrize(("d", "h_g"), [(1, 0.03), (1, 0.1), (1, 0.5), (2, 0.3)])
def test_algorithm_2_agrees_with_the_literal_one(d, h_g, q):
    graph = sample_lpm(n=300, h_g=h_g, d=d).graph
    expected = naive.thresholded(graph.adjacency.toarray(), q)
    assert (
        np.sum(thresholded(graph, q, 0.01).adjacency.toarray() != expected) <= 4
    )  # entries within 1e-5 of q
    positions, groups, _ = spectral_positions(graph, d, q=q)
    parts = naive.components(expected)
    assert groups.max() + 1 == len(parts)
    assert q or len(parts) == 1
    nodes = max(parts, key=len)
    assert_congruent(positions[nodes], naive.algorithm_1(expected[np.ix_(nodes, nodes)], d), 0.01)


def test_algorithm_2_treats_components_as_graphs_of_their_own():
    parts = [sample_lpm(n=150, h_g=0.06, seed=seed).graph for seed in range(2)]
    union = nx.disjoint_union_all([*(nx.Graph(part.adjacency) for part in parts), nx.path_graph(3)])
    groups = spectral_positions(as_graph(union), 1, q=0.9).groups
    alone = [spectral_positions(part, 1, q=0.9).groups for part in parts]
    expected = np.r_[alone[0], alone[1] + 1000, [2000] * 3]
    np.testing.assert_array_equal(groups[:, None] == groups, expected[:, None] == expected)
    assert set(groups) == set(range(groups.max() + 1))
    assert groups.max() > 2


def test_thresholding_in_blocks_gives_the_same_graph(monkeypatch):
    graph = sample_lpm(n=300, h_g=0.05).graph
    whole = thresholded(graph, None, 0.01)
    monkeypatch.setattr(spectral, "BLOCK", 7000)
    np.testing.assert_array_equal(thresholded(graph, None, 0.01).bits, whole.bits)
    with pytest.raises(NotApplicable, match="larger q"):
        thresholded(graph, 1e-9, 0.01)


@pytest.mark.parametrize(("method", "d", "h_g"), [("sp", 1, 0.01), ("sp", 2, 0.06), ("spectral", 2, 0.2)])
def test_landmarks_stay_close_to_the_exact_method(method, d, h_g):
    graph = sample_lpm(n=1500, h_g=h_g, d=d).graph
    exact = embed(graph, method, d)
    assert procrustes(exact, embed(graph, method, d, landmarks=64))[2] ** 0.5 < 0.06
    assert_congruent(embed(graph, method, d, landmarks=1499), exact, 0.01)
    np.testing.assert_array_equal(embed(graph, method, d, landmarks=1500), exact)


def test_many_tiny_components():
    firsts = np.arange(0, 150_000, 3)
    graph = Graph.from_edges(150_000, np.r_[firsts, firsts + 1], np.r_[firsts + 1, firsts + 2])
    positions = sp_positions(graph, 1, landmarks=8).positions.reshape(-1, 3)
    assert np.abs(np.abs(positions) - [1, 0, 1]).max() < 1e-6


@pytest.mark.parametrize(
    "options", [{}, {"landmarks": 4}, {"method": "spectral"}, {"method": "spectral", "q": 2}]
)
@pytest.mark.parametrize(
    "graph",
    [nx.empty_graph(1), nx.empty_graph(5), nx.path_graph(2), nx.complete_graph(30), nx.star_graph(40)],
)
def test_degenerate_graphs_give_finite_rows(graph, options):
    positions = embed(graph, d=3, **options)
    assert positions.shape == (len(graph), 3)
    assert np.isfinite(positions).all()


@pytest.mark.parametrize("method", ["sp", "spectral"])
def test_components_are_set_well_apart(method):
    graph = sample_lpm(n=200, h_g=0.008).graph
    positions = embed(graph, method, 2)
    together = graph.component_of[:, None] == graph.component_of
    distances = cdist(positions, positions)
    assert distances[~together].min() > distances[together].max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "spectrall"}, "Did you mean 'spectral'"),
        ({"d": 0}, "d = 0"),
        ({"d": 10**9}, "d = 1000000000"),
        ({"landmark": 3}, "Did you mean 'landmarks'"),
        ({"landmarks": 2, "d": 2}, "at least 3"),
        ({"method": "spectral", "q": -1}, "q = -1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        embed(nx.path_graph(9), **options)


@pytest.mark.parametrize(("method", "memory"), [("sp", sp_memory), ("spectral", spectral_memory)])
def test_sizes_past_the_exact_limit_name_landmarks(method, memory):
    with pytest.raises(InputError, match="landmarks"):
        memory(30_001, 0)
    with pytest.raises(InputError, match="landmarks"):
        embed(Graph.from_edges(30_001, [], []), method)
    assert memory(100_000, 10**6, 64) < 4e9


def test_the_paper_s_algorithms_do_not_import_scipy_s_solvers():
    code = (
        "import lpmsim, sys; lpmsim.embed(lpmsim.sample_lpm(n=99, h_g=0.02).graph, 'spectral');"
        "sys.exit('scipy.sparse' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("q", [None, 0.3, 1e-9])
@pytest.mark.parametrize("model", [{"h_g": 0.01}, {"h_g": 0.1, "d": 2}, {"h_g": 0.3, "d": 2, "alpha": 0.2}])
def test_strong_pairs_give_the_same_thresholded_graph(monkeypatch, model, q):
    graph = lpmsim.sample_lpm(700, **model).graph
    graphs = []
    for rank in 0, 10**9:
        monkeypatch.setattr(spectral, "_HIGH_RANK", rank)
        graphs.append(thresholded(graph, q, 0.01))
    np.testing.assert_array_equal(graphs[0].indptr, graphs[1].indptr)
    np.testing.assert_array_equal(graphs[0].indices, graphs[1].indices)
