import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.random import default_rng
from sklearn.metrics import average_precision_score, roc_auc_score

from lpmsim import InputError, Sample, as_graph, check_estimator, draw_sample, run_sweep
from lpmsim.tasks.links.estimators import link_oracle
from lpmsim.tasks.links.task import are_edges, edges_of, links, non_edges, ranking_metrics


def as_set(pairs):
    return set(map(tuple, pairs.tolist()))


def outcomes_of(trial):
    return trial.scored(np.zeros(len(trial.data[1])))[0]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 25), st.floats(0, 1), st.floats(0.01, 0.99))
def test_pairs_are_the_hidden_edges_and_as_many_non_edges(n, density, holdout):
    graph = as_graph(nx.gnp_random_graph(n, density, seed=n))
    trial = links(Sample(graph), default_rng(0), holdout=holdout)
    (seen, pairs), outcomes, whole = trial.data, outcomes_of(trial), trial.oracle_context["truth"].graph
    hidden = as_set(pairs[outcomes == 1])
    assert len(as_set(pairs)) == len(pairs) and (pairs[:, 0] < pairs[:, 1]).all()
    assert np.array_equal(are_edges(whole, pairs), outcomes) and not are_edges(seen, pairs).any()
    assert as_set(edges_of(seen)) | hidden == as_set(edges_of(whole))
    assert abs(len(hidden) - holdout * graph.edges) <= 1
    assert len(pairs) - len(hidden) == min(len(hidden), n * (n - 1) // 2 - graph.edges)
    assert (seen.adjacency != seen.adjacency.T).nnz == 0


def test_non_edges_are_uniform():
    graph, rng = as_graph(nx.star_graph(5)), default_rng(0)
    drawn = np.vstack([non_edges(graph, 3, rng) for _ in range(1000)])
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 10 and np.abs(counts - 300).max() < 4 * np.sqrt(1000 * 0.3 * 0.7)


def test_nothing_leaks_through_order_numbers_names_or_shared_work():
    graph = as_graph(nx.relabel_nodes(nx.path_graph(8000), str))  # numbered along its edges, as a file is
    graph.shared("whole", lambda: "known")
    trial = links(Sample(graph), default_rng(0), holdout=0.2)
    seen, pairs = trial.data
    for clue in np.arange(len(pairs)), np.diff(pairs).ravel(), *pairs.T:
        assert trial.score(clue)["auc"] == pytest.approx(0.5, abs=4 * np.sqrt(1 / 6 / 1600))
    assert seen.nodes == range(8000) and seen.shared("whole", lambda: "unknown") == "unknown"
    assert trial.context["setting"].truth is None


@pytest.mark.parametrize("model", ["sbm", "graphon", "lpm"])
def test_an_oracle_sees_the_truth_in_the_numbering_of_the_pairs(model):
    sample = draw_sample(model, n=60)
    trial = links(sample, default_rng(0))
    truth = trial.oracle_context["truth"]
    first, second = truth.extras["order"][trial.data[1]].T
    assert np.allclose(link_oracle(*trial.data, None, truth), sample.theta()[first, second])
    assert np.array_equal(sample.graph.adjacency[first, second], outcomes_of(trial))
    if sample.positions is not None:
        assert np.array_equal(truth.positions[trial.data[1][:, 0]], sample.positions[first])


def test_the_oracle_has_its_exact_auc():
    sample = draw_sample("sbm", n=1000, k=2, within=0.1, between=0.02)
    trial = links(sample, default_rng(0), holdout=0.5)
    # Five edges in six lie within a class, and so do 0.9 / 1.88 of the non-edges.
    exact = 0.5 + (5 / 6 - 0.9 / 1.88) / 2
    auc = trial.score(link_oracle(*trial.data, None, trial.oracle_context["truth"]))["auc"]
    assert auc == pytest.approx(exact, abs=4 * np.sqrt(0.1 / 15_000))


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_metrics_match_scikit_learn(levels):
    rng = default_rng(levels)
    outcomes = rng.integers(2, size=300)
    scores = (rng.integers(levels, size=300) + outcomes * (levels // 3)).astype(float)
    expected = {
        "auc": roc_auc_score(outcomes, scores),
        "average_precision": average_precision_score(outcomes, scores),
    }
    assert ranking_metrics(outcomes, scores) == pytest.approx(expected)
    assert ranking_metrics(outcomes, np.where(scores == scores.min(), -np.inf, scores)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("answer", [np.zeros(3), np.full(16, np.nan), np.zeros((8, 2)), "high"])
def test_a_wrong_answer_is_refused(answer):
    with pytest.raises(InputError, match="estimator returned"):
        links(Sample(as_graph(nx.cycle_graph(80))), default_rng(0)).score(answer)


def test_a_ranking_is_drawn_as_two_curves():
    trial, figure = links(draw_sample("sbm", n=40), default_rng(0)), Figure()
    trial.draw(outcomes_of(trial), figure)
    assert [axes.get_title() for axes in figure.axes] == ["AUC 1.000", "Average precision 1.000"]


def test_a_sweep_varies_the_holdout_and_takes_other_metrics(tmp_path):
    study = {
        "task": "links",
        "seeds": 2,
        "holdout": [0.1, 0.9],
        "estimators": ["common-neighbours", "link-oracle"],
        "metrics": ["sklearn.metrics:roc_auc_score"],
        "model": {"name": "lpm", "n": 200, "h_g": 0.05},
    }
    rows = run_sweep(study, tmp_path / "run", workers=1).table.to_pydict()
    assert rows["roc_auc_score"] == pytest.approx(rows["auc"])
    auc = dict(zip(zip(rows["estimator"], rows["holdout"], strict=True), rows["auc"], strict=True))
    assert auc["common-neighbours", 0.9] < 0.8 < auc["common-neighbours", 0.1]
    assert auc["link-oracle", 0.9] > 0.95


@pytest.mark.parametrize("estimator", ["common-neighbours", "resource-allocation", "katz", "auto"])
def test_built_in_estimators_pass_the_check_for_plug_ins(estimator):
    assert check_estimator(estimator, "links") == []
