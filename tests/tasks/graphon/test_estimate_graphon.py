import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from scipy.sparse import csr_array
from typer.testing import CliRunner

from lpmsim import Graph, InputError, draw_sample, estimate_graphon, estimate_matrix
from lpmsim.cli.app import app
from lpmsim.models.graphon import graphon
from lpmsim.models.sbm import sbm
from lpmsim.tasks.graphon.block_search import BlockSearch, Partition
from lpmsim.tasks.graphon.estimate import write_fit

ESTIMATORS = ["mean", "least-squares", "bayes", "usvt", "nbs", "auto"]
QUICK = {"bayes": {"chains": 1, "burn_in": 5, "draws": 10}}
AWKWARD = {
    "one edge": nx.path_graph(2),
    "two nodes": nx.empty_graph(2),
    "no edges": nx.empty_graph(120),
    "complete": nx.complete_graph(9),
    "isolated nodes": nx.disjoint_union(nx.path_graph(2), nx.empty_graph(4)),
    "two components": nx.disjoint_union(nx.complete_graph(6), nx.cycle_graph(5)),
    "cycle": nx.cycle_graph(12),
    "bipartite": nx.complete_bipartite_graph(60, 50),
    "star": nx.star_graph(8),
}


def assert_probabilities(fit, n):
    assert fit.theta.shape == (n, n)
    assert np.array_equal(fit.theta, fit.theta.T)
    assert fit.theta.min() >= 0 and fit.theta.max() <= 1 and not fit.theta.diagonal().any()
    assert sorted(fit.order) == list(range(n))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs(estimator, name):
    assert_probabilities(
        estimate_graphon(AWKWARD[name], estimator, **QUICK.get(estimator, {})), len(AWKWARD[name])
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 14), st.floats(0, 1), st.sampled_from(ESTIMATORS))
def test_any_small_graph_gets_probabilities(n, density, estimator):
    graph = sbm(default_rng(n), n=n, k=1, within=density).graph
    assert_probabilities(estimate_graphon(graph, estimator, **QUICK.get(estimator, {})), n)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_form_of_the_input_changes_nothing(estimator):
    dense = sbm(default_rng(0), n=110, k=2).graph.adjacency.toarray()
    forms = dense.astype(bool), csr_array(dense.astype(np.int8))
    first, second = (estimate_graphon(form, estimator, **QUICK.get(estimator, {})).theta for form in forms)
    assert np.array_equal(first, second)


def test_order_puts_classes_together_and_follows_a_line():
    sample = sbm(default_rng(0), n=200, k=3, within=0.7)
    order = estimate_graphon(sample.graph, "least-squares").order
    assert np.count_nonzero(np.diff(sample.blocks[order])) == 2
    for f in "xy", "gaussian":
        sample = graphon(default_rng(0), default_rng(0), n=200, f=f)
        for estimator in "usvt", "least-squares":
            positions = sample.positions[estimate_graphon(sample.graph, estimator).order, 0]
            assert abs(np.corrcoef(positions, np.arange(200))[0, 1]) > 0.9


def test_a_plug_in_may_return_a_bare_matrix():
    graph = nx.path_graph(3)
    assert estimate_graphon(graph, lambda graph, rng: graph.adjacency).theta.sum() == 4
    with pytest.raises(InputError, match="shape"):
        estimate_graphon(graph, lambda graph, rng: np.zeros(3))


def test_only_nbs_refuses_a_large_graph():
    with pytest.raises(InputError, match="least-squares"):
        estimate_graphon(Graph(np.zeros(10_002), np.zeros(0)), "nbs")


@pytest.mark.parametrize("estimator", ["auto", "bayes", "usvt"])
def test_a_large_sparse_graph_needs_no_dense_matrix(estimator, tmp_path):
    sample = sbm(default_rng(0), n=10_500, k=2, within=0.003, between=0.0002)
    fit = estimate_graphon(
        sample.graph, estimator, **{"usvt": {"threshold": 2.5}, **QUICK}.get(estimator, {})
    )
    first, second = default_rng(0).integers(10_500, size=(2, 5000))
    assert np.abs(fit.at(first, second) - sample.theta.at(first, second)).mean() < 0.0007  # half the mean
    with pytest.raises(InputError, match="n x n"):
        _ = fit.theta
    write_fit(fit, sample.graph, tmp_path / "fit.npz")
    assert "theta" not in np.load(tmp_path / "fit.npz") and (tmp_path / "fit.npz").stat().st_size < 2e6


def test_the_command_writes_the_fit_with_its_factors_and_a_figure(tmp_path):
    graph = nx.relabel_nodes(nx.planted_partition_graph(2, 30, 0.7, 0.05, seed=0), "node{}".format)
    nx.write_edgelist(graph, tmp_path / "edges.txt", data=False)
    arguments = ["graphon", str(tmp_path / "edges.txt"), "--out"]
    assert CliRunner().invoke(app, [*arguments, str(tmp_path / "fit.npz")]).exit_code == 0
    saved = np.load(tmp_path / "fit.npz")
    assert sorted(saved["nodes"]) == sorted(graph) and len(set(saved["blocks"])) == 2
    assert saved["term_weights"].tolist() == [1.0] and (tmp_path / "fit.png").stat().st_size > 5000
    assert np.allclose(saved["term0_left"] @ saved["term0_right"].T * (1 - np.eye(60)), saved["theta"])
    assert "exists already" in str(CliRunner().invoke(app, [*arguments, str(tmp_path / "fit.png")]).exception)
    CliRunner().invoke(app, [*arguments, str(tmp_path / "table.csv"), "--estimator", "mean"])
    table = np.loadtxt(tmp_path / "table.csv", delimiter=",", skiprows=1, usecols=range(1, 61))
    assert table.sum() == pytest.approx(2 * graph.number_of_edges())


def test_the_command_refuses_a_table_of_a_large_graph_before_it_fits(tmp_path, monkeypatch):
    monkeypatch.delattr("lpmsim.tasks.graphon.estimate.run_estimator")
    nx.write_edgelist(nx.path_graph(10_001), tmp_path / "edges.txt", data=False)
    result = CliRunner().invoke(app, ["graphon", f"{tmp_path}/edges.txt", "--out", f"{tmp_path}/fit.csv"])
    assert isinstance(result.exception, InputError) and ".npz" in str(result.exception)


@pytest.mark.parametrize("matrix", [[1, 2], [[1, np.nan]], [["a"]], np.zeros((0, 3))])
def test_bad_matrices_are_refused(matrix):
    with pytest.raises(InputError, match="matrix"):
        estimate_matrix(matrix)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (120, 130)])
def test_a_constant_matrix_is_its_own_estimate(shape):
    assert np.allclose(estimate_matrix(np.full(shape, 3.0)).theta, 3.0)


def test_a_tall_matrix_is_limited_by_its_entries():
    assert estimate_matrix(np.ones((12_000, 3)), "usvt").theta == pytest.approx(1)


@pytest.mark.parametrize("estimator", ["mean", "least-squares", "usvt", "auto"])
@pytest.mark.parametrize("noise", ["bernoulli", "gaussian"])
@pytest.mark.parametrize(("shift", "scale"), [(300.0, 1.0), (-1.0, 2.0), (5e-6, -1e-6)])
def test_shifting_and_scaling_a_matrix_does_so_to_its_estimate(estimator, noise, shift, scale):
    high = 0.45 if noise == "bernoulli" else 1.2
    matrix = draw_sample("bicluster", n=120, m=60, noise=noise, low=0.02, high=high).matrix
    moved = estimate_matrix(shift + scale * matrix, estimator).theta
    assert np.allclose((moved - shift) / scale, estimate_matrix(matrix, estimator).theta, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [*((name, QUICK.get(name, {})) for name in ESTIMATORS), ("least-squares", {"k": 3})],
)
def test_numbering_the_nodes_by_class_gains_nothing(estimator, options):
    gains = []
    for seed in range(8):
        sample = sbm(default_rng(seed), n=120, k=3, within=0.45, between=0.2)
        errors = []
        for order in np.arange(120), np.argsort(sample.blocks):
            fit = estimate_graphon(sample.graph.renumbered(order), estimator, seed, **options)
            errors.append(np.square(fit.theta - sample.theta()[np.ix_(order, order)]).mean())
        gains.append(np.log(errors[0] / errors[1]))
    assert abs(np.mean(gains)) <= 4 * np.std(gains) / np.sqrt(7) + 1e-4


def test_equal_degrees_are_not_ranked_by_node_number(monkeypatch):
    starts = []
    monkeypatch.setattr(BlockSearch, "_polished", lambda self, best: best)
    monkeypatch.setattr(
        BlockSearch,
        "_descend",
        lambda self, labels, k: starts.append(labels) or Partition(labels, np.eye(k), np.ones(k)),
    )
    estimate_graphon(nx.random_regular_graph(4, 400, seed=0), "least-squares", k=2)
    assert max(abs(np.corrcoef(labels, np.arange(400))[0, 1]) for labels in starts) < 0.25


def test_reprs_are_short():
    fit = estimate_graphon(sbm(default_rng(0), n=80, k=2).graph, "bayes", **QUICK["bayes"])
    assert max(len(repr(each)) for each in (fit, fit.posterior, fit.estimate)) < 120


def test_entries_are_found_by_the_nodes_names():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: 33 - node)
    fit = estimate_graphon(graph, "usvt")
    assert fit.at([33, 31], [32, 0]) == pytest.approx(fit.theta[[0, 2], [1, 33]])
    with pytest.raises(InputError, match="matches no node"):
        fit.at(40, 1)
