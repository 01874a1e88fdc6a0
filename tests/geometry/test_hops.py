import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from lpmsim import Graph, InputError, as_graph, hop_distances
from lpmsim.geometry.shortest_paths import hops_from

METHODS = ["bfs", "floyd-warshall"]


def scipy_hops(graph):
    hops = shortest_path(graph.adjacency, unweighted=True)
    kind = np.uint8 if hops[np.isfinite(hops)].max() < 255 else np.uint16
    return np.minimum(hops, np.iinfo(kind).max).astype(kind)


def assert_right(graph):
    expected = scipy_hops(graph)
    for method in METHODS:
        np.testing.assert_array_equal(hop_distances(graph, method), expected, strict=True)
    np.testing.assert_array_equal(hops_from(graph, np.arange(graph.n)), expected, strict=True)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 140), st.sampled_from([0, 0.4, 1, 3, 40]), st.integers(0, 2**32))
def test_random_graphs_agree_with_scipy(n, edges_a_node, seed):
    ends = np.random.default_rng(seed).integers(n, size=(2, int(n * edges_a_node)))
    assert_right(Graph.from_edges(n, *ends))


@pytest.mark.parametrize("n", [64, 511, 512, 513, 1100])
def test_sizes_around_a_batch_of_sources(n):
    assert_right(Graph.from_edges(n, *np.random.default_rng(n).integers(n, size=(2, 2 * n))))


@pytest.mark.parametrize("length", [254, 255, 299])
def test_long_paths_do_not_overflow(length):
    graph = as_graph(nx.disjoint_union(nx.empty_graph(2), nx.path_graph(length + 1)))
    assert_right(graph)
    assert hop_distances(graph)[2, -1] == length


def test_hops_past_sixteen_bits():
    n = 70_000
    hops = hops_from(Graph.from_edges(n, np.arange(1, n - 1), np.arange(2, n)), np.array([0, n // 2, 1]))
    assert hops[:, -1].tolist() == [2**32 - 1, n // 2 - 1, n - 2]
    assert hops[:, 0].tolist() == [0, 2**32 - 1, 2**32 - 1]


def test_refusals():
    with pytest.raises(InputError, match="Did you mean 'floyd-warshall'"):
        hop_distances(np.eye(2), "floyd")
    with pytest.raises(InputError, match="30,000 nodes at most"):
        hop_distances(Graph.from_edges(30_001, [], []))
    with pytest.raises(InputError, match="from 0 to 1"):
        hops_from(as_graph(np.eye(2)), np.array([2]))
