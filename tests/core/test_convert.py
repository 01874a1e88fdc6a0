"""Python objects as graphs, and labels and covariates matched to them."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from lpmsim import InputError, as_graph, predict
from lpmsim.files.labels import match_labels, node_numbers_of

PATH = nx.path_graph(["c", "a", "d", "b"])
SCORES = pd.Series({"b": 4.0, "a": 2.0, "d": 3.0, "c": 1.0})


def pairs(graph):
    return {
        frozenset((graph.nodes[i], graph.nodes[j])) for i, j in zip(graph.sources, graph.indices, strict=True)
    }


ADJACENCY = nx.to_pandas_adjacency(PATH)
EDGES = nx.to_pandas_edgelist(PATH)


@pytest.mark.parametrize(
    "form",
    [
        ADJACENCY,
        ADJACENCY[list("abcd")],
        ADJACENCY.astype(bool).reset_index(),
        ADJACENCY.reset_index(drop=True),
        pl.DataFrame(ADJACENCY.to_dict("list")),
        EDGES,
        EDGES.assign(weight=[1, 2, 3]),
        EDGES.assign(year=2020)[["year", "target", "source"]],
        EDGES.set_axis(["who", "whom"], axis=1).astype("category"),
        pl.DataFrame(EDGES.to_dict("list")),
    ],
)
def test_frames_are_matched_by_name(form):
    assert pairs(as_graph(form)) == set(map(frozenset, PATH.edges))
    predictions = predict(form, SCORES, "gnw")
    assert predictions.to_dict() == pytest.approx({"c": 2, "a": 2, "d": 3, "b": 3})


def test_numbered_frames_keep_their_numbers():
    adjacency = nx.to_pandas_adjacency(nx.path_graph([1, 2, 3, 4]))
    for form in (adjacency, adjacency.rename(columns=str), pd.DataFrame({"u": [1, 2, 3], "v": [2.0, 3, 4]})):
        labelled = match_labels(as_graph(form), pd.Series({3: 30.0, 1: 10.0}).to_frame())
        assert labelled.graph.nodes == (1, 2, 3, 4)
        np.testing.assert_array_equal(labelled.labels, [10, np.nan, 30, np.nan])


def test_igraph():
    igraph = pytest.importorskip("igraph")
    source = igraph.Graph.TupleList([("a", "b", 2), ("b", "c", 0)], weights=True)
    assert (as_graph(source).nodes, as_graph(source).degrees.tolist()) == (("a", "b", "c"), [1, 1, 0])
    assert as_graph(igraph.Graph.Ring(5)).edges == 5


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        nx.DiGraph,
        lambda a: nx.to_pandas_edgelist(nx.DiGraph(a)),
    ],
)
def test_one_rule_for_weights_and_directions(form, caplog):
    matrix = np.array([[0, 2, 0, 0], [2, 0, -1, 0], [0, 0, 1, 1], [0, 0, 0, 0.0]])
    with pytest.raises(InputError, match=r"1 of the weights are negative.*negative='drop'"):
        as_graph(form(matrix))
    assert as_graph(form(matrix), negative="keep").edges == 3
    assert as_graph(form(matrix), negative="drop").edges == 2
    assert "dropped directions, weights, 1 loop" in caplog.messages[-1]
    similarity = 0.9 ** np.abs(np.subtract.outer(range(6), range(6)))
    with pytest.raises(InputError, match="nothing would be left"):
        as_graph(form(similarity))
    assert as_graph(form(similarity), tie="none").edges == 15


def test_a_weight_of_zero_is_no_edge_and_a_plain_graph_has_no_note(caplog):
    as_graph(PATH), as_graph(ADJACENCY), as_graph(EDGES), as_graph(sparse.csc_array(ADJACENCY.to_numpy()))
    assert caplog.messages == []
    assert as_graph(nx.Graph([(0, 1, {"weight": 0}), (1, 2, {})])).degrees.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("frame", "message", "options"),
    [
        (EDGES.assign(met=[1, 0, 1]), "tie='met'", {"tie": "met"}),
        (pd.DataFrame({"t": [5, 6], "i": [1, 2], "j": [2, 3]}), "source=", {"source": "i", "target": "j"}),
    ],
)
def test_a_frame_with_two_readings(frame, message, options):
    with pytest.raises(InputError, match=message):
        as_graph(frame)
    assert as_graph(frame, **options).edges == 2


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (ADJACENCY.set_axis(list("wxyz"), axis=1), "same names on both sides"),
        (pd.DataFrame({"source": [1, None], "target": [2, 3]}), "missing value"),
        (pd.DataFrame({"source": ["a", None], "target": ["b", "c"]}), "missing value"),
    ],
)
def test_bad_frames(frame, message):
    with pytest.raises(InputError, match=message):
        as_graph(frame)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 3, 4],
        pl.Series([1, 2, 3, 4]),
        SCORES,
        SCORES.to_dict(),
        SCORES.to_frame(),
        SCORES.astype("Int64").reset_index(),
        pl.DataFrame({"score": SCORES.to_list(), "who": list(SCORES.index)}),
    ],
)
def test_labels_in_any_form(labels):
    assert match_labels(as_graph(PATH), labels).labels.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "labels",
    [
        [True, False, None, True],
        ["yes", "no", None, "Yes"],
        pd.array([True, False, None, True]),
        [1, 0, np.nan, 1],
    ],
)
def test_two_valued_labels(labels):
    labelled = match_labels(as_graph(PATH), labels)
    assert len(labelled.classes) == 2
    np.testing.assert_array_equal(labelled.labels, [1, 0, np.nan, 1])


def test_covariates_in_any_form():
    frame = pd.DataFrame({"x": [4, None, 3, 1], "kind": ["p", "q", None, "p"]}, index=SCORES.index)
    expected = [[1, 0], [np.nan, 1], [3, np.nan], [4, 0]]
    by_column = frame.reset_index(names="who")
    polars = pl.DataFrame(by_column.astype(object).where(by_column.notna(), None).to_dict("list"))
    for covariates in (frame, frame.astype({"kind": "category"}), by_column, polars, np.array(expected)):
        labelled = match_labels(as_graph(PATH), SCORES.to_dict(), covariates)
        np.testing.assert_array_equal(labelled.covariates, expected)
    assert match_labels(as_graph(PATH), SCORES, frame).covariate_names == ["x", "kind=q"]


@pytest.mark.parametrize(
    ("labels", "covariates", "message"),
    [
        (SCORES, np.eye(4), "order of the nodes or in that of the labels"),
        ([1, 2, 3, 4], np.eye(3), "3 rows of covariates for 4 nodes"),
        ([1, 2, 3, 4], pd.DataFrame({"x": [1, 2]}, index=["y", "z"]), "the covariates name 'y'"),
        ([1, 2, 3, 4], [1, 2, 3, np.inf], "infinite"),
        (["a", "b", "c", "c"], None, "two words"),
        ([1, "n/a", 1, 1], None, "numbers"),
        (pd.DataFrame({"x": SCORES, "y": SCORES}), None, "one column"),
    ],
)
def test_labels_and_covariates_that_do_not_fit(labels, covariates, message):
    with pytest.raises(InputError, match=message):
        match_labels(as_graph(PATH), labels, covariates)


def test_node_numbers():
    assert node_numbers_of(as_graph(nx.path_graph(["7", "x"])), ["x", 7]).tolist() == [1, 0]
    with pytest.raises(InputError, match="'y' matches no node"):
        node_numbers_of(as_graph(PATH), ["a", "y"])
