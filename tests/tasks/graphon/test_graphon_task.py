import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.random import default_rng

from lpmsim import NotApplicable, draw_sample, run_sweep
from lpmsim.core.matrices import (
    BlockMatrix,
    DegreeCorrectedMatrix,
    LowRankMatrix,
    PairMatrix,
    probabilities_at,
)
from lpmsim.models.matrices import design_1d, design_2d
from lpmsim.models.sbm import sbm
from lpmsim.plugins.component import run_estimator
from lpmsim.tasks.communities.task import misclassified
from lpmsim.tasks.graphon.estimators import block_oracle
from lpmsim.tasks.graphon.fit import GraphonFit, Mixture, Posterior
from lpmsim.tasks.graphon.task import graphon, mean_errors


def metrics(sample, estimator, **options):
    trial = graphon(sample, default_rng(0))
    if estimator == "block-oracle":
        return trial.score(block_oracle(*trial.data, default_rng(0), **trial.oracle_context, **options))
    return trial.score(run_estimator("graphon", estimator, trial.data, options, 0, trial.context))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 300), st.integers(1, 40), st.booleans())
def test_every_form_gives_the_same_error(n, k, rectangular):
    rng = default_rng(n)
    first, second = (
        BlockMatrix(
            rng.random((k, k)), rng.integers(k, size=n), rng.integers(k, size=7) if rectangular else None
        )
        for _ in range(2)
    )
    gaps, entries = first() - second(), 7 * n if rectangular else n * (n - 1)
    expected = np.square(gaps).sum() / entries, np.abs(gaps).sum() / entries
    for estimate in first, first() + (0 if rectangular else np.eye(n)):
        for truth in second, second():
            assert mean_errors(estimate, truth, rectangular) == pytest.approx(expected)


def test_factored_forms_agree_with_their_dense_matrices():
    rng, nodes = default_rng(0), np.arange(40)
    levels, rows, weights = np.array([[0.9, 0.2], [0.2, 0.5]]), rng.integers(2, size=40), 2 * rng.random(40)
    left, right = rng.normal(0.3, 0.5, (2, 40, 3))
    low_rank = np.clip((left @ right.T + right @ left.T) / 2, 0, 1)
    blocks = levels[rows][:, rows]
    forms = [
        (BlockMatrix(levels, rows), blocks),
        (DegreeCorrectedMatrix(levels, rows, weights), np.minimum(1, np.outer(weights, weights) * blocks)),
        (LowRankMatrix(left, right), low_rank),
        (PairMatrix(40, lambda i, j: 1 / (1 + i + j)), 1 / (1 + nodes[:, None] + nodes)),
        (
            Mixture((0.25, 0.75), (BlockMatrix(levels, rows), LowRankMatrix(left, right))),
            blocks / 4 + 0.75 * low_rank,
        ),
    ]
    first, second = rng.integers(40, size=(2, 200))
    for form, dense in forms:
        hollow = dense * (1 - np.eye(40))
        assert np.allclose(form(), hollow)
        assert np.allclose(form.between(first[:5], second), dense[np.ix_(first[:5], second)])
        assert np.allclose(GraphonFit(form).at(first, second), hollow[first, second])
        assert np.allclose(probabilities_at(form.__call__, first, second), hollow[first, second])


def test_past_the_dense_limit_some_rows_stand_for_all(monkeypatch):
    monkeypatch.setattr("lpmsim.tasks.graphon.task.DENSE_NODES", 200)
    x = default_rng(0).random((800, 1))
    errors = mean_errors(LowRankMatrix(x, x), LowRankMatrix(0 * x, x), False)
    rows = np.arange(8, 800, 16)
    assert errors.absolute == pytest.approx(LowRankMatrix(x, x)()[rows].sum() / (50 * 799))


def test_misclassification_ignores_the_names_of_classes():
    assert misclassified(np.array([7, 7, 3, 3]), np.array([0, 0, 1, 1])) == 0
    assert misclassified(np.array([0, 1, 2, 2]), np.array([0, 0, 1, 1])) == 0.25


def test_posterior_mass_counts_draws_past_the_rate():
    sample = sbm(default_rng(0), n=100, k=2)
    rate = 4 / 100**2 + math.log(2) / 100
    draws = [BlockMatrix(sample.theta.levels + math.sqrt(m * rate), sample.blocks) for m in (0, 1, 1.9, 2.1)]
    fit = GraphonFit(draws[1], posterior=Posterior(draws, r_hat=1.0, radius=2.0))
    scores = metrics(sample, lambda graph, rng: fit)
    assert scores["posterior_mass"] == 0.25
    assert scores["posterior_mse"] == pytest.approx(1.25 * rate)
    assert scores["mse_over_rate"] == pytest.approx(1)


def test_the_oracle_has_its_exact_risk():
    errors = [metrics(sbm(default_rng(seed), n=100), "block-oracle")["mse"] for seed in range(200)]
    exact = 2 * (5 * 0.25 + 10 * 0.16) / (100 * 99)
    assert abs(np.mean(errors) - exact) < 4 * np.std(errors) / math.sqrt(200)


@pytest.mark.parametrize(("model", "levels", "entries"), [(design_1d, 2, 60), (design_2d, 4, 3600)])
def test_a_known_design_gives_the_parametric_risk(model, levels, entries):
    samples = [model(default_rng(seed), n=60, design="known") for seed in range(40)]
    errors = [metrics(sample, "least-squares", k=2)["mse"] for sample in samples]
    assert abs(np.mean(errors) - levels / entries) < 4 * np.std(errors) / math.sqrt(40)


def test_the_error_on_the_lower_bound_family_falls_like_one_over_n():
    def risk(n):
        samples = [sbm(default_rng(seed), n=n, family="lower-bound") for seed in range(10)]
        return np.mean([metrics(sample, "least-squares", k=2)["mse"] for sample in samples])

    assert math.log(risk(600) / risk(150), 4) == pytest.approx(-1, abs=0.1)


def test_a_large_sparse_block_model_needs_no_dense_matrix():
    sample = sbm(default_rng(0), n=100_000, k=2, within=18e-5, between=2e-5)
    scores = metrics(sample, "least-squares", k=2)
    assert scores["misclassified"] < 0.01
    assert scores["mse"] < 0.05 * metrics(sample, "mean")["mse"]


@pytest.mark.parametrize("answer", [np.zeros((3, 3)), np.full((10, 10), np.nan)])
def test_a_wrong_answer_is_refused(answer):
    with pytest.raises(ValueError, match="estimator returned"):
        metrics(sbm(default_rng(0), n=10), lambda graph, rng: answer)


def test_a_sweep_scores_a_latent_position_model_by_any_metric(tmp_path):
    study = {
        "task": "graphon",
        "seeds": 2,
        "estimators": ["mean", "least-squares", "block-oracle", "usvt"],
        "metrics": ["sklearn.metrics:mean_absolute_error"],
        "model": {"name": "lpm", "n": 150, "h_g": 0.2},
    }
    rows = run_sweep(study, tmp_path / "run", workers=1).table.to_pydict()
    errors = dict(zip(rows["estimator"], rows["mse"], strict=True))
    assert errors["block-oracle"] < errors["least-squares"] < errors["mean"] / 4
    assert rows["mean_absolute_error"] == pytest.approx(rows["mae"])


@pytest.mark.parametrize("model", ["sbm", "graphon", "bicluster", "design-1d"])
def test_a_fit_is_drawn_beside_the_truth(model):
    sample = draw_sample(model, n=60)
    trial, figure = graphon(sample, default_rng(0)), Figure()
    trial.draw(sample.theta(), figure)
    truth, estimate = (axes.images[0].get_array() for axes in figure.axes[:2])
    assert truth.shape == sample.theta().shape and np.ma.allclose(truth, estimate)
    assert np.array_equal(*trial.scored(sample.theta()))


def test_options_that_would_do_nothing_are_refused():
    graph, column = sbm(default_rng(0), n=30), design_1d(default_rng(0), n=30, design="known")
    with pytest.raises(NotApplicable, match="classes of its own"):
        metrics(graph, "block-oracle", k=3)
    with pytest.raises(ValueError, match="k_max"):
        metrics(graph, "least-squares", k=3, k_max=10)
    with pytest.raises(NotApplicable, match="l = 2"):
        metrics(column, "least-squares", l=2)
    with pytest.raises(NotApplicable, match="restarts"):
        metrics(column, "least-squares", restarts=2)
