"""`predict` and `prediction_report` on users' own graphs and labels."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import lpmsim
from lpmsim import Graph, InputError
from lpmsim.plugins.component import asked_for, find_estimator, run_estimator
from lpmsim.registry import ESTIMATORS
from lpmsim.tasks.regression.scoring import checked_values
from lpmsim.tasks.regression.task import regression

NAN = np.nan
# The path 1 - 2 - 3 - 4, and node 5 alone.
PATH = Graph.from_edges(5, np.array([0, 1, 2]), np.array([1, 2, 3]), ("1", "2", "3", "4", "5"))
LABELS = [10, NAN, 40, 10, NAN]
EXPECTED = [20, 25, 10, 40, 20]  # nodes 1 and 5 have no labelled neighbour, and get the mean


@pytest.mark.parametrize(
    "labels",
    [
        np.array(LABELS),
        np.array(LABELS, np.float32)[:, None],
        [10, None, 40, 10, None],
        np.ma.array([10, -1, 40, 10, -1], mask=[0, 1, 0, 0, 1]),
        {"4": 10, "3": 40, "1": 10},
        {4: 10, 3: 40, 1: 10, 2: None},
    ],
)
def test_labels_in_any_form(labels):
    np.testing.assert_allclose(lpmsim.predict(PATH, labels, "gnw"), EXPECTED)


def test_a_series_goes_by_name_and_lines_up_again():
    frame = pd.DataFrame({"y": pd.array([10, 40, None, 10], "Int64")}, index=[4, 3, 2, 1])
    predictions = lpmsim.predict(PATH, frame["y"], "gnw")
    np.testing.assert_allclose(predictions, EXPECTED)
    assert frame.assign(p=predictions)["p"].tolist() == [40, 10, 25, 20]
    assert predictions[5] == 20


def test_a_series_goes_by_position_only_if_there_are_no_names_to_compare():
    lettered = nx.relabel_nodes(nx.Graph(PATH.adjacency), dict(enumerate("abcde")))
    np.testing.assert_allclose(lpmsim.predict(lettered, pd.Series(LABELS), "gnw"), EXPECTED)
    np.testing.assert_allclose(
        lpmsim.predict(PATH.adjacency, pd.Series(LABELS, list("edcba")), "gnw"), EXPECTED
    )
    with pytest.raises(InputError, match="nodes from 1, and the labels from 0"):
        lpmsim.predict(PATH, pd.Series(LABELS), "gnw")


def test_a_name_outside_the_graph_counts_towards_the_mean(caplog):
    assert lpmsim.predict(PATH, {"1": 0, "3": 0, "solo": 9}, "gnw").tolist() == [3, 0, 3, 0, 3]
    assert "'solo'" in caplog.text


@pytest.mark.parametrize(
    ("graph", "labels", "message"),
    [
        (PATH, [1, 2], "2 labels for 5 nodes"),
        (PATH, [NAN] * 5, "no label is known"),
        (PATH, [1, 2, 3, 4, np.inf], "infinite"),
        (PATH, list("abcde"), "should be numbers"),
        (PATH, np.ones((5, 2)), "shape"),
        (PATH, {"x": 1, "y": 2}, "no name matches"),
        (PATH.adjacency, {0: 1, 9: 2}, "9 matches no node"),
    ],
)
def test_bad_labels(graph, labels, message):
    with pytest.raises(InputError, match=message):
        lpmsim.predict(graph, labels, "gnw")


def test_a_plug_in_is_checked_and_cannot_change_the_labels():
    def scribbles(graph, labels, rng, *, value: float = 1.0):
        labels[:] = 0
        return np.array([value, NAN, NAN, NAN, NAN])

    assert lpmsim.predict(PATH, LABELS, scribbles, value=7).tolist() == [7, 20, 20, 20, 20]
    with pytest.raises(InputError, match="shape"):
        lpmsim.predict(PATH, LABELS, lambda graph, labels, rng: [1.0])
    with pytest.raises(InputError, match="oracle"):
        lpmsim.predict(PATH, LABELS, "nw-oracle")


def test_the_report_by_hand():
    report = lpmsim.prediction_report(PATH, LABELS, "gnw")
    assert report.table.column_names == ["node", "prediction", "lower", "upper", "informed", "label"]
    assert report.table["prediction"].to_pylist() == EXPECTED
    assert report.table["informed"].to_pylist() == [False, True, True, True, False]
    scores = {row["estimator"]: row["r2"] for row in report.scores.to_pylist()}
    # Errors of 15, 30 and 30, where the mean of the other labels makes 15, 30 and 15.
    assert (scores["gnw"], scores["mean"]) == (pytest.approx(1 - 2025 / 1350), 0)
    assert report.table["upper"].to_pylist() == [np.inf] * 5
    assert "at least 9 labels" in str(report)


def test_equal_labels_have_no_r2():
    report = lpmsim.prediction_report(PATH, [0.1, 0.1, 0.1, NAN, NAN], "gnw")
    assert report.scores["r2"].null_count == len(report.scores)


def test_a_plug_in_that_repeats_its_labels_earns_nothing():
    sample = lpmsim.sample_lpm(n=200, h_g=0.05, seed=0)
    report = lpmsim.prediction_report(sample.graph, sample.labels, lambda graph, labels, rng: labels)
    assert report.scores["r2"][0].as_py() == pytest.approx(0)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_hidden_labels_with_and_without_information(level):
    covered = {True: [], False: []}
    for seed in range(20):
        sample = lpmsim.sample_lpm(n=600, h_g=0.003, link="box", seed=seed)
        labels = sample.f + 0.2 * np.random.default_rng(seed).standard_t(3, 600)
        shown = np.where(np.arange(600) < 300, labels, NAN)
        table = lpmsim.prediction_report(sample.graph, shown, "gnw", level=level).table.to_pandas()[300:]
        inside = (table["lower"] <= labels[300:]) & (labels[300:] <= table["upper"])
        for informed, shares in covered.items():
            shares.append(inside[table["informed"] == informed].mean())
    for shares in covered.values():
        assert np.mean(shares) == pytest.approx(level, abs=0.01 + 3 * np.std(shares) / np.sqrt(len(shares)))


def test_a_function_named_like_a_baseline_does_not_replace_it():
    sample = lpmsim.sample_lpm(200)

    def mean(graph, labels, rng):
        return sample.f

    scores = lpmsim.prediction_report(sample.graph, sample.labels, mean).scores.to_pydict()
    assert scores["estimator"] == ["your mean", "laplacian", "gnw", "mean"]
    assert scores["r2"][0] > 0.3


@pytest.mark.parametrize(
    ("scale", "estimator", "options", "cause"),
    [
        (1e200, "gnw", {}, "rescale"),
        (1e-200, "enw-sp", {}, "rescale"),
        (1, None, {}, "name"),
        (1, "enw-sp", {"d": 10**9}, "d ="),
    ],
)
def test_what_cannot_be_computed_is_refused(scale, estimator, options, cause):
    with pytest.raises(InputError, match=cause):
        lpmsim.predict(PATH, scale * np.array(LABELS), estimator, **options)


def test_an_estimator_that_cannot_fit_in_memory_is_refused():
    greedy = lpmsim.estimator(memory=lambda size, options: 1e18)(lambda graph, labels, rng: labels)
    with pytest.raises(InputError, match="GB"):
        lpmsim.predict(PATH, LABELS, greedy)


@pytest.mark.parametrize("name", ESTIMATORS["regression"])
@pytest.mark.parametrize(("seed", "shift", "scale"), [(0, 300.0, 1.0), (1, -1e4, 25.0), (2, 1e-3, -1e-4)])
def test_shifting_and_scaling_the_labels_shifts_and_scales_the_predictions(name, seed, shift, scale):
    sample = lpmsim.draw_sample("lpm", seed, n=120, d=1 + seed % 2, h_g=[0.01, 0.15, 0.1][seed], covariates=2)
    labels = np.where(np.random.default_rng(seed).random(120) < 0.7, sample.labels, NAN)
    offered = {"setting": lpmsim.Setting(truth=sample), "covariates": sample.covariates if seed else None}
    function = find_estimator("regression", name).function
    if name in ("linear", "convolution"):
        offered["covariates"] = sample.covariates
    options = asked_for(function, offered) | ({"positions": lpmsim.embed} if name == "enw" else {})

    def predictions(labels):
        return checked_values(function(sample.graph, labels, np.random.default_rng(0), **options), 120)

    np.testing.assert_allclose(
        (predictions(shift + scale * labels) - shift) / scale, predictions(labels), atol=1e-6
    )


@pytest.mark.parametrize("name", ["enw-sp", "enw-spectral", "enw-rgg", "enw-mle"])
def test_with_no_model_the_dimension_is_chosen_and_reported(name, caplog):
    sample = lpmsim.sample_lpm(400, 0.15, d=2)
    found = lpmsim.predict(sample.graph, sample.labels, name)
    assert "chose the dimension d = 2" in caplog.text
    assert np.array_equal(found, lpmsim.predict(sample.graph, sample.labels, name, d=2))
    trial = regression(lpmsim.Sample(sample.graph, sample.labels), np.random.default_rng(0))
    answer = run_estimator("regression", name, trial.data, {}, context=trial.context)
    assert trial.score(answer)["extras"]["dimension"] == 2


def test_a_fit_shows_its_bandwidth_positions_and_weights():
    sample = lpmsim.sample_lpm(200)
    fit = lpmsim.fit_regression(sample.graph, sample.labels, "enw-sp")
    assert np.array_equal(fit.positions, lpmsim.embed(sample.graph))
    assert np.array_equal(fit.values, lpmsim.predict(sample.graph, sample.labels, "enw-sp", tau=fit.tau))
    weights = lpmsim.fit_regression(sample.graph, sample.labels).weights
    assert max(weights, key=weights.get) == "positions"


def test_two_valued_labels_give_probabilities():
    sample = lpmsim.sample_lpm(400, 0.05, sigma2=0.1)
    words = np.where(np.arange(400) % 3, np.where(sample.labels > 0, "Yes", "No"), None).tolist()
    report = lpmsim.prediction_report(sample.graph, words)
    assert report.table.column_names == ["node", "prediction", "informed", "label"]
    chances, (auto, *_, mean) = report.table["prediction"].to_numpy(), report.scores.to_pylist()
    assert 0 <= chances.min() < 0.05 < 0.95 < chances.max() <= 1
    assert auto["brier"] == pytest.approx(
        np.mean((chances - (sample.labels > 0))[np.arange(400) % 3 > 0] ** 2)
    )
    assert (auto["auc"], mean["auc"]) == (
        pytest.approx(roc_auc_score(sample.labels > 0, chances), abs=0.02),
        0.5,
    )
    assert all(word in str(report) for word in ("AUC", "Brier", "probability of the label Yes"))
    assert lpmsim.predict(sample.graph, words, lambda graph, labels, rng: np.full(400, 1.2)).max() == 1
    with pytest.raises(InputError, match="level"):
        lpmsim.prediction_report(sample.graph, words, level=0.8)
