import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng

from lpmsim import InputError, run_sweep
from lpmsim.core.matrices import BlockMatrix
from lpmsim.models.matrices import design_1d, design_2d
from lpmsim.models.sbm import sbm
from lpmsim.plugins.component import run_estimator
from lpmsim.tasks.graphon.fit import GraphonFit, Posterior
from lpmsim.tasks.graphon.task import graphon, misclassified, squared_error


def metrics(sample, estimator, **options):
    trial = graphon(sample, default_rng(0))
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
    expected = np.square(first() - second()).sum() / (7 * n if rectangular else n * (n - 1))
    for estimate in first, first() + (0 if rectangular else np.eye(n)):
        for theta in second, second.__call__:
            assert squared_error(estimate, theta, rectangular) == pytest.approx(expected)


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


def test_a_sweep_scores_a_latent_position_model(tmp_path):
    study = {"task": "graphon", "seeds": 2, "estimators": ["mean", "least-squares", "block-oracle"]}
    rows = run_sweep(study | {"model": {"name": "lpm", "n": 150, "h_g": 0.2}}, tmp_path / "run", workers=1)
    errors = {row["estimator"]: row["mse"] for row in rows.table.to_pylist()}
    assert errors["block-oracle"] < errors["least-squares"] < errors["mean"] / 4
    with pytest.raises(InputError, match="n x n"):
        run_sweep(study | {"model": {"name": "lpm", "n": 20_000, "h_g": 0.01}}, tmp_path / "large")
