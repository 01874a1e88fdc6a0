"""The rivals against their definitions in dense algebra, and `auto` with covariates."""

import numpy as np
import pandas as pd
import pytest

import lpmsim
from lpmsim import InputError
from lpmsim.tasks.regression.covariates import correlated_ridge, standardised

N = 90
RNG = np.random.default_rng(0)
GRAPH = lpmsim.sample_lpm(N, 0.1).graph
A = GRAPH.adjacency.toarray()
S = A / np.sqrt(np.outer(A.sum(1), A.sum(1)))
X = RNG.normal(size=(N, 3))
X -= X.mean(0)
KNOWN = np.arange(N) % 3 > 0
Y = np.where(KNOWN, 5 + X @ [1, -2, 0] + RNG.normal(size=N), np.nan)


def least_squares(x, known=KNOWN):
    design = np.c_[np.ones(N), x]
    return design @ np.linalg.lstsq(design[known], Y[known])[0]


def convolved(w):
    return least_squares((1 - w) * np.linalg.solve(np.eye(N) - w * S, X))


def propagated(w):
    fit, precision = convolved(w), np.eye(N) - w * S
    fit[~KNOWN] -= np.linalg.solve(
        precision[~KNOWN][:, ~KNOWN], precision[~KNOWN][:, KNOWN] @ (Y - fit)[KNOWN]
    )
    return fit


def cohesive(penalty):
    design, penalties = np.c_[np.eye(N), X], np.zeros((N + 3, N + 3))
    penalties[:N, :N] = penalty * (np.diag(A.sum(1)) - A)
    return design @ np.linalg.solve(design[KNOWN].T @ design[KNOWN] + penalties, Y[KNOWN] @ design[KNOWN])


RIVALS = {
    "linear": ({}, lambda: least_squares(X)),
    "convolution": ({"w": 0.6}, lambda: convolved(0.6)),
    "residual-propagation": ({"w": 0.6}, lambda: propagated(0.6)),
    "cohesion": ({"penalty": 0.2}, lambda: cohesive(0.2)),
}


@pytest.mark.parametrize("name", RIVALS)
def test_rivals_match_their_definitions_and_never_see_a_nodes_own_label(name):
    options, definition = RIVALS[name]
    found = lpmsim.predict(GRAPH, Y, name, covariates=X, **options)
    np.testing.assert_allclose(found[~KNOWN], definition()[~KNOWN], atol=1e-4)
    changed = lpmsim.predict(GRAPH, Y + 10 * (np.arange(N) == 1), name, covariates=X, **options)
    assert changed[1] == pytest.approx(found[1], abs=1e-4)


def test_a_category_of_one_is_predicted_from_the_other_covariates():
    found = lpmsim.predict(GRAPH, Y, "linear", covariates=np.c_[X, np.arange(N) == 1])
    assert found[1] == pytest.approx(least_squares(X, KNOWN & (np.arange(N) != 1))[1])


def test_correlated_ridge_leaves_each_label_out_exactly():
    known, y, rho = np.flatnonzero(KNOWN), Y[KNOWN], 0.8
    walks = (A + A / A.sum(1) @ A)[np.ix_(known, known)]
    precision = np.eye(len(y)) - rho * walks / np.sqrt(np.outer(walks.sum(1), walks.sum(1)))
    covariance, x = np.linalg.inv(precision), X[known] - X[known].mean(0)
    fit = correlated_ridge(GRAPH, X[known], known, y, [rho], np.array([1e-12]))
    for node in (0, 7):
        rest = np.arange(len(y)) != node
        design, weights = np.c_[np.ones(len(y)), x], np.linalg.inv(covariance[rest][:, rest])
        beta = np.linalg.solve(design[rest].T @ weights @ design[rest], design[rest].T @ weights @ y[rest])
        kriged = design[node] @ beta + covariance[node, rest] @ weights @ (y - design @ beta)[rest]
        assert (fit.left_out[node], fit.errors[node]) == pytest.approx((x[node] @ beta[1:], y[node] - kriged))


def test_empty_cells_are_filled_and_marked_and_constant_columns_dropped():
    x = standardised(np.array([[1e200, 7, np.nan], [3e200, 7, np.nan], [np.nan, 7, np.nan]]), 3)
    np.testing.assert_allclose(x, np.c_[[-1, 1, 0], [-1, -1, 2]] / np.sqrt([2 / 3, 2]))


def hidden_r2(sample, labels, estimator="auto", **options):
    hidden = np.arange(sample.graph.n) % 2 == 0
    predictions = lpmsim.predict(sample.graph, np.where(hidden, np.nan, labels), estimator, **options)
    return 1 - np.mean((predictions - labels)[hidden] ** 2) / labels[hidden].var()


def test_auto_finds_curves_categories_and_the_graph_together():
    sample, rng = lpmsim.sample_lpm(600, 0.08, d=2, sigma2=0.2), np.random.default_rng(1)
    frame = pd.DataFrame(
        {"age": rng.normal(size=600), "kind": rng.choice(list("abc"), 600), "junk": rng.random(600)}
    )
    labels = sample.labels + 1.5 * frame["age"].abs().to_numpy() + (frame["kind"] == "b").to_numpy()
    frame.loc[::17, "age"] = np.nan
    best = max(hidden_r2(sample, labels, name, covariates=frame) for name in RIVALS)
    assert hidden_r2(sample, labels, covariates=frame) > max(best, hidden_r2(sample, labels)) + 0.2


def test_covariates_of_pure_noise_cost_almost_nothing():
    costs = []
    for seed in range(4):
        sample = lpmsim.sample_lpm(200, 0.15, d=2, seed=seed)
        noise = np.random.default_rng(seed).normal(size=(200, 15))
        costs.append(hidden_r2(sample, sample.labels) - hidden_r2(sample, sample.labels, covariates=noise))
    assert np.mean(costs) < 0.01


@pytest.mark.parametrize("name", [*RIVALS, "auto"])
@pytest.mark.parametrize("count", [1, 2, 3, 12])
@pytest.mark.parametrize("h_g", [1e-9, 0.02])
def test_few_labels_and_awkward_covariates_give_finite_predictions(name, count, h_g):
    graph, rng = lpmsim.sample_lpm(30, h_g).graph, np.random.default_rng(count)
    x = np.c_[
        X[:30], X[:30, 0], np.ones(30), np.full(30, np.nan), np.arange(30) == 0, rng.normal(size=(30, 35))
    ]
    labels = np.where(np.arange(30) < count, rng.normal(size=30), np.nan)
    for covariates in (x, x[:, :7], x[:, 4:6]):
        assert np.abs(lpmsim.predict(graph, labels, name, covariates=covariates)).max() < 100


def test_the_report_shows_what_each_source_adds():
    sample = lpmsim.draw_sample("lpm", n=300, h_g=0.05, covariates=2)
    report = lpmsim.prediction_report(sample.graph, sample.labels, covariates=sample.covariates)
    r2 = dict(zip(*report.scores.select(["estimator", "r2"]).to_pydict().values(), strict=True))
    assert list(r2) == ["auto", "graph alone", "covariates alone", "linear", "laplacian", "gnw", "mean"]
    assert r2["auto"] > max(r2["graph alone"], r2["covariates alone"]) + 0.1
    assert f"the covariates add {r2['auto'] - r2['graph alone']:.3f} to the graph" in str(report)


def test_a_category_with_no_label_does_not_upset_a_convolution():
    found = lpmsim.predict(GRAPH, Y, "convolution", covariates=np.c_[X, np.arange(N) == 0], w=0.6)
    np.testing.assert_allclose(found[~KNOWN], convolved(0.6)[~KNOWN], atol=1e-4)


def test_check_gives_a_plug_in_covariates():
    assert lpmsim.check_estimator(lambda graph, labels, rng, covariates: covariates[:, 0]) == []


def test_covariates_are_used_or_refused():
    with pytest.raises(InputError, match="gnw does not use covariates"):
        lpmsim.predict(GRAPH, Y, "gnw", covariates=X)
    with pytest.raises(InputError, match="linear: it needs covariates"):
        lpmsim.predict(GRAPH, Y, "linear")
    assert np.allclose(
        lpmsim.predict(GRAPH, Y, lambda graph, labels, rng, covariates: covariates[:, 1], covariates=X),
        X[:, 1],
    )
