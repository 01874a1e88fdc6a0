import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lpmsim import Graph, InputError, as_graph


def scipy_graph(n, sources, targets):
    keep = sources != targets
    matrix = sparse.csr_array((np.ones(keep.sum()), (sources[keep], targets[keep])), shape=(n, n))
    return ((matrix + matrix.T) > 0).sorted_indices()


def assert_same(graph, matrix):
    np.testing.assert_array_equal(graph.indptr, matrix.indptr)
    np.testing.assert_array_equal(graph.indices, matrix.indices)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 200), st.integers(0, 600), st.integers(0, 2**32))
def test_every_form_agrees_with_scipy(n, edges, seed):
    sources, targets = np.random.default_rng(seed).integers(n, size=(2, edges))
    graph, expected = Graph.from_edges(n, sources, targets), scipy_graph(n, sources, targets)
    assert_same(graph, expected)
    assert_same(Graph.from_bits(graph.bits), expected)
    assert_same(as_graph(expected.toarray()), expected)
    count, labels = connected_components(expected)
    assert graph.components == count
    np.testing.assert_array_equal(graph.component_of, labels)
    order = graph.traversal.order
    assert_same(graph.in_traversal_order(), expected[order][:, order].sorted_indices())


@pytest.mark.parametrize("n", [65_535, 65_536, 300_000])
def test_edges_that_span_many_buckets(n):
    sources, targets = np.random.default_rng(0).integers(n, size=(2, 50_000))
    sources[:2], targets[:2] = (n - 1, 0), (n - 2, n - 1)
    assert_same(Graph.from_edges(n, sources, targets), scipy_graph(n, sources, targets))


@pytest.mark.parametrize("target", [3, -1, 2**32, 0.5])
def test_node_numbers_are_checked(target):
    with pytest.raises(InputError, match="from 0 to 2"):
        Graph.from_edges(3, np.array([0]), np.array([target]))


def test_dtypes_index_widths_and_stored_zeros_change_nothing():
    dense = nx.to_numpy_array(nx.gnp_random_graph(70, 0.1, seed=0))
    expected = sparse.csr_array(dense)
    wide = expected.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    zeros = sparse.csr_array(dense + 1)
    zeros.data -= 1
    forms = [dense.astype(kind) for kind in (bool, np.int8, np.uint64, np.float16, ">f8")]
    forms += [dense.tolist(), np.asfortranarray(dense), np.triu(dense), 2.5 * dense + np.eye(70)]
    forms += [wide, zeros, sparse.csc_matrix(dense), sparse.lil_array(dense), sparse.tril(expected)]
    for form in forms:
        assert_same(as_graph(form), expected)
    assert zeros.nnz == 70 * 70


def test_the_input_is_left_alone():
    dense = np.triu(np.ones((3, 3), bool))
    unsorted = sparse.csr_array(([1, 0, 1], [2, 1, 2], [0, 3, 3, 3]), shape=(3, 3))
    assert as_graph(dense).edges == 3
    assert as_graph(unsorted).edges == 1
    np.testing.assert_array_equal(dense, np.triu(np.ones((3, 3))))
    assert (unsorted.data.tolist(), unsorted.indices.tolist()) == ([1, 0, 1], [2, 1, 2])


def test_networkx_names_are_kept():
    source = nx.MultiDiGraph([("007", 7), (7, "007"), ("007", 7), ((1, 2), (1, 2))])
    graph = as_graph(source)
    assert list(graph.nodes) == ["007", 7, (1, 2)]
    assert graph.degrees.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((3, 2)), "square"),
        (sparse.csr_array((3, 2)), "square"),
        (np.array([[0, np.nan], [1, 0]]), "NaN"),
        (sparse.csr_array([[0, np.inf], [1, 0]]), "infinity"),
        (np.ma.masked_equal(np.eye(2), 0), "masked"),
        (np.zeros((0, 0)), "no nodes"),
        (nx.Graph(), "no nodes"),
        ([["a"]], "real numbers"),
        ([[0, 1], [1]], "different lengths"),
        ("edges.csv", "read_graph"),
        (None, "NoneType"),
    ],
)
def test_bad_input_is_named(bad, message):
    with pytest.raises(InputError, match=message):
        as_graph(bad)


def test_writing_into_the_adjacency_leaves_the_graph_alone():
    graph = as_graph(nx.path_graph(4))
    graph.private().adjacency.indices[:] = 0
    assert_same(graph, graph.private().adjacency)
    with pytest.raises(ValueError, match="read-only"):
        graph.component_of[0] = 1


@pytest.mark.parametrize(
    ("indptr", "indices", "message"),
    [
        ([0, 1, 2, 2], [1, 2], "node 0 lists node 1, which does not list it"),
        ([0, 0, 1, 2], [0, 1], "node 1 lists node 0, which does not list it"),
        ([0, 1, 2, 3], [1, 2, 0], "does not list it"),
        ([0, 2, 3], [0, 1, 0], "node 0 lists itself"),
        ([0, 2, 4], [1, 1, 0, 0], "twice"),
        ([1, 0, 2, 1], [0, 1, 3, 4], "swapped"),
        ([0, 3, 2], [1, 0], "should rise"),
        ([], [], "should rise"),
        ([0, 1, 2], [2, 0], "from 0 to 1"),
        ([0, 1, 2], [-1, 0], "from 0 to 1"),
        ([0, 1, 2], [2**32 + 1, 0], "from 0 to 1"),
        ([0, 1, 2], [1.5, 0], "integers"),
        ([[0, 1], [1, 0]], [], "as_graph"),
    ],
)
def test_lists_that_are_no_graph_are_refused(indptr, indices, message):
    with pytest.raises(InputError, match=message):
        Graph(indptr, indices)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(1, 6), st.booleans(), st.integers(0, 2**32))
def test_lists_are_taken_exactly_when_they_are_a_graph(n, nearly, seed):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.random((n, n)) < 0.6, 1)
    dense |= dense.T
    dense[tuple(rng.integers(n, size=2))] ^= nearly
    matrix = sparse.csr_array(dense)
    indices = np.concatenate([rng.permutation(row) for row in np.split(matrix.indices, matrix.indptr[1:-1])])
    expected = scipy_graph(n, *dense.nonzero())
    assert_same(Graph.from_csr(matrix.indptr, indices), expected)
    if nearly:
        with pytest.raises(InputError):
            Graph(matrix.indptr, indices)
    else:
        assert_same(Graph(matrix.indptr, indices), expected)


def test_the_callers_lists_stay_the_callers():
    indptr, indices = np.array([0, 1, 2]), np.array([1, 0], np.int32)
    graph = Graph(indptr, indices)
    indices[:] = 10**9
    assert graph.indices.tolist() == [1, 0]


def test_the_memo_counts_each_array_once():
    graph, block = as_graph(nx.path_graph(3)), np.zeros(10**5)
    graph.shared("one", lambda: (block, {"again": block, "graph": graph}))
    graph.private().shared("another", lambda: sparse.csr_array(np.ones((100, 1000))))
    assert graph.memo.nbytes == pytest.approx(8 * 10**5 + 12 * 10**5, rel=0.01)
