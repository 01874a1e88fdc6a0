import csv

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.random import default_rng
from scipy.optimize import linear_sum_assignment
from typer.testing import CliRunner

import lpmsim
from lpmsim.cli.app import app
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from lpmsim.tasks.communities.task import agreement, communities, misclassified


def test_scores_match_scikit_learn_and_scipy():
    from sklearn import metrics

    rng = default_rng(0)
    for _ in range(40):
        n = rng.integers(2, 40)
        true, found = (rng.integers(rng.integers(1, 9), size=n) for _ in range(2))
        scores, table = agreement(true, found), metrics.cluster.contingency_matrix(true, found)
        assert scores["ari"] == pytest.approx(metrics.adjusted_rand_score(true, found), abs=1e-9)
        assert scores["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(true, found), abs=1e-9)
        matched = table[linear_sum_assignment(table, maximize=True)].sum()
        assert misclassified(found, true) == pytest.approx(1 - matched / n)


def trial_of(blocks):
    return communities(lpmsim.Sample(nx.path_graph(len(blocks)), blocks=blocks), default_rng(0))


@pytest.mark.parametrize(
    "answer", [[7, 7, -3, -3, 0], [2.0, 2.0, 1.0, 1.0, 3.0], list("bbaac"), [None, None, "x", "x", 1]]
)
def test_any_labels_are_an_answer_and_unknown_classes_are_not_scored(answer):
    trial = trial_of([0, 0, 1, 1, -1])
    assert trial.score(answer) == {"ari": 1, "nmi": 1, "misclassified": 0, "chosen_k": 3}
    assert trial.scored(answer)[0].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "answer", [[0, 1], [0, 1, np.nan], [0.2, 0.8, 0.5], np.eye(3), [{0}, {1}, {2}], None]
)
def test_other_answers_are_refused(answer):
    with pytest.raises(lpmsim.InputError, match="labels"):
        trial_of([0, 0, 1]).score(answer)


def test_a_class_for_every_node_is_scored_in_little_memory():
    assert misclassified(np.arange(50_000), np.arange(50_000) % 5) == 1 - 5 / 50_000


def test_a_plug_in_gets_k_as_an_option(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def stripes(graph, rng, *, k: int):\n    return [i % k for i in range(graph.n)]\n"
    )
    estimators = [{"name": f"{tmp_path}/mine.py:stripes", "k": {"of": "k"}}, "auto"]
    plan = make_plan(
        {"seeds": 1, "estimators": estimators, "model": {"name": "dcsbm", "k": 3, "ratio": 0.02}}
    )
    cell = Cell(plan, 0, 0)
    stripes, auto = (cell.score(variant).metrics for variant in plan.variants)
    assert stripes["chosen_k"] == auto["chosen_k"] == 3 and stripes["ari"] < 0.05 and auto["ari"] > 0.95


@pytest.mark.parametrize("estimator", ["auto", "spectral", "bethe-hessian", "bp-oracle"])
def test_the_estimators_keep_the_contract(estimator):
    assert lpmsim.check_estimator(estimator, task="communities") == []


def test_a_trial_draws_the_graph_and_its_matrix():
    figure = Figure()
    trial_of([0, 0, 1, 1, -1]).draw(list("aabbb"), figure)
    assert len(figure.axes[0].collections[1].get_offsets()) == 5 and len(figure.axes[1].images) == 1


def test_the_command_writes_communities_by_name_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"n{one},n{other}" for one, other in nx.barbell_graph(8, 0).edges]
    (tmp_path / "club.csv").write_text("\n".join(["source,target", *lines]))
    result = CliRunner().invoke(app, ["communities", "club.csv"])
    assert result.exit_code == 0 and "2 communities, of 8, 8 nodes" in result.stderr
    with open("club-communities.csv") as stream:
        rows = {row["node"]: row for row in csv.DictReader(stream)}
    assert len({(int(name[1:]) // 8, row["community"]) for name, row in rows.items()}) == 2
    assert float(rows["n0"]["probability"]) > 0.99 and (tmp_path / "club-communities.png").exists()
    assert "exists already" in str(CliRunner().invoke(app, ["communities", "club.csv"]).exception)


@pytest.mark.parametrize(
    ("graph", "settings", "note"),
    [
        (nx.complete_graph(12), ["--set", "k=3"], "little sign of 3 communities: only 1"),
        (nx.caveman_graph(70, 8), [], "near the limit of 64"),
    ],
)
def test_the_command_says_why_it_found_few_communities(tmp_path, monkeypatch, graph, settings, note):
    monkeypatch.chdir(tmp_path)
    nx.write_edgelist(graph, "edges.txt", data=False)
    assert note in CliRunner().invoke(app, ["communities", "edges.txt", *settings]).stderr
