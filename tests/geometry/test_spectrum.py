from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim import Graph, NotApplicable, as_graph, sample_lpm
from lpmsim.geometry.eigenpairs import eigenpairs_above_bulk, leading_eigenpairs
from lpmsim.kernels.lanczos import pack_words
from tests.naive import geometry as naive

SYMMETRIC = {
    "one node": nx.empty_graph(1),
    "two nodes": nx.path_graph(2),
    "no edges": nx.empty_graph(20),
    "complete": nx.complete_graph(70),
    "complete bipartite": nx.complete_bipartite_graph(40, 50),
    "star": nx.star_graph(99),
    "even cycle": nx.cycle_graph(100),
    "odd cycle": nx.cycle_graph(101),
    "path": nx.path_graph(300),
    "torus": nx.grid_2d_graph(11, 11, periodic=True),
    "hypercube": nx.hypercube_graph(7),
    "ring lattice": nx.circulant_graph(200, range(1, 8)),
    "ring of cliques": nx.ring_of_cliques(12, 9),
    "equal cliques": nx.caveman_graph(15, 6),
    "windmill": nx.windmill_graph(10, 12),
    "barbell": nx.barbell_graph(30, 20),
    "two copies": nx.disjoint_union_all(2 * [nx.random_geometric_graph(150, 0.2, seed=0)]),
}


def assert_eigenpairs(adjacency, values, vectors):
    norm = max(1, np.abs(values).max(initial=0))
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-4)
    assert np.linalg.norm(adjacency @ vectors - vectors * values, axis=0).max(initial=0) < 1e-4 * norm


def assert_right(graph, k):
    adjacency = graph.adjacency.toarray()
    spectrum = np.linalg.eigvalsh(adjacency)
    for by, key in [("value", np.positive), ("magnitude", np.abs)]:
        values, vectors = leading_eigenpairs(graph, k, by)
        assert_eigenpairs(adjacency, values, vectors)
        np.testing.assert_allclose(
            key(values), -np.sort(-key(spectrum))[:k], atol=1e-4 * max(1, spectrum[-1])
        )
    values, vectors = eigenpairs_above_bulk(graph)
    rank, matrix = naive.denoised(adjacency)
    assert len(values) == rank
    assert_eigenpairs(adjacency, values, vectors)
    np.testing.assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-3)


@pytest.mark.parametrize("k", [1, 3, 12])
@pytest.mark.parametrize("name", SYMMETRIC)
def test_repeated_eigenvalues_are_all_found(name, k):
    assert_right(as_graph(SYMMETRIC[name]), k)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 300), st.floats(0.005, 1), st.integers(1, 2), st.integers(1, 20), st.integers(0, 999))
def test_latent_position_graphs_agree_with_lapack(n, h_g, d, k, seed):
    assert_right(sample_lpm(n=n, h_g=h_g, d=d, seed=seed).graph, k)


def test_a_sparse_graph_whose_basis_must_grow():
    assert_right(sample_lpm(n=900, h_g=0.004, seed=1).graph, 5)


def test_results_repeat_bit_for_bit():
    first, second = (leading_eigenpairs(as_graph(SYMMETRIC["torus"]), 6) for _ in range(2))
    np.testing.assert_array_equal(first.vectors, second.vectors)


def test_a_tie_with_the_bulk_is_not_above_it():
    assert len(eigenpairs_above_bulk(as_graph(SYMMETRIC["complete bipartite"]), 0.0).values) == 0


def test_a_rank_past_the_limit_is_refused_early():
    nodes = np.arange(50_000)
    lattice = Graph.from_edges(len(nodes), np.r_[nodes[1:], nodes[2:]], np.r_[nodes[:-1], nodes[:-2]])
    with pytest.raises(NotApplicable, match="above the bulk"):
        eigenpairs_above_bulk(lattice)


@pytest.mark.parametrize("n", [2, 63, 129, 300])
def test_packed_words_hold_each_edge_once(n):
    graph, order = sample_lpm(n, 0.05).graph, np.random.default_rng(n).permutation(n).astype(np.int32)
    words, others, bounds, _ = pack_words(graph.indptr, graph.indices, order)
    groups = -(-n // 64)
    edges = [
        (others[at], order[64 * group + lane])
        for group, (start, stop) in enumerate(pairwise(bounds[:: (len(bounds) - 1) // groups]))
        for at in range(start, stop)
        for lane in range(64)
        if int(words[at]) >> lane & 1
    ]
    assert sorted(edges) == list(zip(graph.sources, graph.indices, strict=True))
