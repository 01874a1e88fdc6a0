import csv

import networkx as nx
import numpy as np
import pytest
from numpy.random import default_rng
from scipy.sparse.csgraph import shortest_path
from typer.testing import CliRunner

from lpmsim import InputError, Sample, as_graph, draw_sample
from lpmsim.cli.app import app
from lpmsim.kernels.neighbourhoods import likeliest_partners, pair_hops, walk_sums
from lpmsim.tasks.links import estimators, missing
from lpmsim.tasks.links.missing import candidates, missing_links, score_links
from lpmsim.tasks.links.task import are_edges, edges_of, links, non_edges, without

NAMES = ["common-neighbours", "resource-allocation", "katz", "auto"]
GRAPH = as_graph(
    nx.disjoint_union_all([nx.powerlaw_cluster_graph(50, 2, 0.5, 0), nx.path_graph(9), nx.empty_graph(1)])
)
DENSE = GRAPH.adjacency.toarray()
PAIRS = np.argwhere(~np.eye(60, dtype=bool))
FIRST, SECOND = np.ascontiguousarray(PAIRS.T)
CHANCES = 1 / np.maximum(GRAPH.degrees, 1)


def walk_powers(floor):
    """Random walks of one to three steps, which after the first are dropped below the floor."""
    powers = [CHANCES[:, None] * DENSE]
    for _ in range(2):
        shares = powers[-1] * CHANCES
        powers.append(shares * (shares >= floor) @ DENSE)
    return powers


@pytest.mark.parametrize("floor", [0.0, 0.0123])
def test_walk_sums_match_matrix_products(floor):
    powers = walk_powers(floor)
    expected = [(powers[a] * CHANCES) @ powers[b].T for a, b in [(0, 0), (1, 0), (2, 0), (2, 1)]]
    sums = walk_sums(GRAPH.indptr, GRAPH.indices, CHANCES, floor, 4, FIRST, SECOND)
    assert np.allclose(sums.T, [matrix[FIRST, SECOND] for matrix in expected])


def test_likeliest_partners_match_a_sort():
    starts, partners, chances = 5 * np.arange(61), np.zeros(300, np.int64), np.zeros(300)
    likeliest_partners(GRAPH.indptr, GRAPH.indices, CHANCES, 0.0, starts, 0, 60, partners, chances)
    expected = sum(walk_powers(0)[1:]) * (1 - DENSE - np.eye(60))
    assert np.allclose(np.sort(chances.reshape(60, 5)), np.sort(expected)[:, -5:])
    assert np.allclose(expected[np.arange(300) // 5, partners][chances > 0], chances[chances > 0])


def test_pair_hops_are_exact_or_a_lower_bound():
    exact = shortest_path(DENSE)[FIRST, SECOND]
    assert np.array_equal(pair_hops(GRAPH.indptr, GRAPH.indices, 1000, FIRST, SECOND), exact)
    cut = pair_hops(GRAPH.indptr, GRAPH.indices, 10, FIRST, SECOND)
    stopped = np.isfinite(cut) & (cut != cut.round())
    assert stopped.any() and (cut[stopped] < exact[stopped]).all()
    assert np.array_equal(cut[~stopped], exact[~stopped])


def test_the_indices_match_their_definitions(monkeypatch):
    beta = 0.3 / np.linalg.eigvalsh(DENSE)[-1]
    assert np.array_equal(score_links(GRAPH, PAIRS, "common-neighbours"), (DENSE @ DENSE)[FIRST, SECOND])
    assert np.allclose(
        score_links(GRAPH, PAIRS, "resource-allocation"), (DENSE * CHANCES @ DENSE)[FIRST, SECOND]
    )
    for nodes, steps in (3000, 40), (10, 4):
        monkeypatch.setattr(estimators, "EXACT_KATZ_NODES", nodes)
        series = sum(np.linalg.matrix_power(beta * DENSE, step) for step in range(1, steps + 1))
        assert np.allclose(score_links(GRAPH, PAIRS, "katz", decay=0.3), series[FIRST, SECOND], 1e-3, 1e-15)


@pytest.mark.parametrize(
    ("model", "parameters"), [("dcsbm", {"k": 3, "degree": 50}), ("lpm", {"d": 2, "h_g": 0.25, "alpha": 0.4})]
)
def test_auto_nears_the_oracle(model, parameters):
    trial = links(draw_sample(model, n=800, **parameters), default_rng(0))
    oracle = trial.score(estimators.link_oracle(*trial.data, None, trial.oracle_context["truth"]))["auc"]
    assert trial.score(score_links(*trial.data))["auc"] > oracle - 0.015


def test_auto_finds_the_missing_edges_of_a_graph_with_no_triangles():
    trial = links(Sample(as_graph(nx.grid_2d_graph(25, 25))), default_rng(0))
    assert trial.score(score_links(*trial.data, "common-neighbours"))["auc"] <= 0.5
    assert trial.score(score_links(*trial.data))["auc"] > 0.98


def test_the_probabilities_of_auto_add_up_to_the_edges_that_are_missing():
    whole = draw_sample("dcsbm", n=300, degree=20).graph
    seen = without(whole, default_rng(0).permutation(edges_of(whole))[: whole.edges // 10])
    scores = score_links(seen, non_edges(seen, 10**6, default_rng(0)))
    assert scores.sum() == pytest.approx(whole.edges / 10, rel=0.25)


@pytest.mark.parametrize("estimator", NAMES)
def test_numbering_the_nodes_by_position_gains_nothing(estimator):
    trial = links(draw_sample("lpm", n=400, h_g=0.1, alpha=0.15), default_rng(0), holdout=0.4)
    (seen, pairs), order = trial.data, np.argsort(trial.oracle_context["truth"].positions[:, 0])
    before = trial.score(score_links(seen, pairs, estimator))["auc"]
    after = trial.score(score_links(seen.renumbered(order), np.argsort(order)[pairs], estimator))["auc"]
    assert after == pytest.approx(before, abs=0.01 if estimator == "auto" else 1e-4)


def test_auto_scores_a_pair_alike_whatever_the_order_the_others_or_the_cores(monkeypatch):
    pairs = non_edges(GRAPH, 500, default_rng(0))
    scores = score_links(GRAPH, pairs)
    assert np.allclose(score_links(GRAPH, pairs[::-5, ::-1]), scores[::-5], rtol=1e-9)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert np.array_equal(score_links(GRAPH, pairs), scores)


def test_an_edge_is_scored_as_if_it_were_missing():
    graph = as_graph(nx.gnm_random_graph(200, 3000, seed=0))
    edges, others = edges_of(graph), non_edges(graph, 3000, default_rng(0))
    assert np.median(score_links(graph, edges)) == pytest.approx(
        np.median(score_links(graph, others)), rel=0.3
    )


@pytest.mark.parametrize("estimator", NAMES)
@pytest.mark.parametrize(
    "graph",
    [
        nx.empty_graph(1),
        nx.empty_graph(5),
        nx.path_graph(3),
        nx.complete_graph(9),
        nx.star_graph(30),
        nx.complement(nx.path_graph(2)),
        nx.complement(nx.disjoint_union(nx.path_graph(2), nx.empty_graph(12))),
        nx.from_edgelist((i, -i) for i in range(1, 25)),
    ],
)
def test_awkward_graphs(graph, estimator):
    table = missing_links(graph, 3, estimator).to_pylist()
    assert len(table) == min(3, len(list(nx.non_edges(graph))))
    assert all(
        np.isfinite(row["score"]) and not graph.has_edge(row["source"], row["target"]) for row in table
    )


def test_pairs_are_nodes_by_name():
    graph = nx.Graph([(2, 0), (0, 1), (1, "x")])
    assert score_links(graph, [(2, 1), (0, "x"), (2, "x")], "common-neighbours").tolist() == [1, 1, 0]
    assert score_links(graph, np.array([[2, 1]]), "common-neighbours").tolist() == [1]
    assert score_links(graph, []).shape == (0,)
    assert score_links(nx.path_graph("abcd"), [(0, 2), (0, 3)], "common-neighbours").tolist() == [1, 0]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([0, 1], "m x 2"),
        (["01"], "m x 2"),
        (np.ones((2, 3), int), "m x 2"),
        (np.array([[0, 60]]), "matches no node"),
        (np.array([[0, -1]]), "matches no node"),
        ([(0, 1.5)], "matches no node"),
        ([(4, 4)], "twice"),
    ],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(InputError, match=message):
        score_links(GRAPH, pairs)


def test_a_few_candidates_hold_the_likeliest_pairs(monkeypatch):
    graph = as_graph(nx.powerlaw_cluster_graph(500, 4, 0.6, seed=0))
    best = missing_links(graph, 50)
    monkeypatch.setattr(missing, "_HUBS", 30)
    few = candidates(graph, 3000, default_rng(0))
    assert len(few) < 7000 and not are_edges(graph, few).any()
    wanted = set(zip(best["source"].to_pylist(), best["target"].to_pylist(), strict=True))
    assert len(wanted & set(map(tuple, few.tolist()))) >= 45


def test_the_command_lists_the_missing_edge_by_name(tmp_path):
    cliques = nx.relabel_nodes(nx.caveman_graph(4, 12), lambda node: f"=n {node}")
    cliques.remove_edge("=n 3", "=n 5")
    lines = [f"{first},{second}" for first, second in cliques.edges]
    (tmp_path / "edges.csv").write_text("\n".join(["source,target", *lines]))
    arguments = ["links", str(tmp_path / "edges.csv"), "--top", "2"]
    shown = CliRunner().invoke(app, arguments)
    assert len(shown.stdout.splitlines()) == 3 and shown.stdout.splitlines()[1].startswith("=n 3    =n 5")
    assert all(word in shown.stderr for word in ["AUC", *NAMES])
    CliRunner().invoke(app, [*arguments, "--estimator", "katz", "--out", str(tmp_path / "top.csv")])
    with (tmp_path / "top.csv").open() as stream:
        assert list(csv.reader(stream))[1][:2] == ["'=n 3", "'=n 5"]
