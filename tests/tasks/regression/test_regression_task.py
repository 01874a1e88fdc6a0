from dataclasses import replace

import numpy as np
import pytest

import lpmsim
from lpmsim import InputError, Prediction
from lpmsim.geometry.points import angles_of, on_circle
from lpmsim.tasks.regression.scoring import METRICS
from lpmsim.tasks.regression.task import regression

N = 50
SAMPLE = lpmsim.sample_lpm(N, 0.3, d=2)
NOTHING = np.full(N, np.nan)


def pose(sample=SAMPLE, scoring="loo", share=None, seed=0, **options):
    return regression(sample, np.random.default_rng(seed), scoring=scoring, holdout=share, **options)


def metrics(sample=SAMPLE, **reported):
    found = pose(sample).score(Prediction(NOTHING, **reported))
    assert found.keys() - {"extras"} <= {metric.name for metric in METRICS}
    return found


@pytest.mark.parametrize(("share", "hidden"), [(0.2, 10), (1e-6, 1), (0.9999, N - 1)])
def test_holdout_hides_exactly_the_scored_nodes(share, hidden):
    trial = pose(scoring="holdout", share=share)
    is_hidden = np.isnan(trial.data[1])
    assert is_hidden.sum() == hidden
    assert np.array_equal(trial.context["setting"].targets, np.flatnonzero(is_hidden))
    assert trial.score(SAMPLE.f + np.where(is_hidden, 2, 100))["mse"] == pytest.approx(4)
    assert not np.isnan(SAMPLE.labels).any()


def test_no_information_scores_as_zero_under_the_papers_rule():
    found = pose(fallback="zero").score(np.where(np.arange(N) < 10, np.nan, SAMPLE.f))
    assert found["mse"] == pytest.approx((SAMPLE.f[:10] ** 2).sum() / N)
    assert found["uncovered"] == 0.2


@pytest.mark.parametrize("scoring", ["holdout", "loo", "smooth"])
def test_a_pointwise_study_scores_one_node(scoring):
    sample = lpmsim.sample_lpm(N, x=0.25)
    trial = pose(sample, scoring)
    assert np.flatnonzero(np.isnan(trial.data[1])).tolist() == ([] if scoring == "smooth" else [N - 1])
    found = trial.score(np.full(N, 3))
    assert [found[name] for name in ("estimate", "error", "mse")] == pytest.approx([3, 2, 4])


def test_real_data_are_scored_on_known_labels_with_the_training_mean_as_fallback():
    labels = np.where(np.arange(N) < 20, np.nan, 1e9 + SAMPLE.labels)
    real, known = lpmsim.Sample(SAMPLE.graph, labels), labels[20:] - 1e9
    trial = pose(real, "holdout")
    held_out = labels[trial.context["setting"].targets] - 1e9
    found = trial.score(NOTHING)
    assert len(held_out) == 6
    assert found["mse"] == pytest.approx(np.mean((held_out - np.nanmean(trial.data[1] - 1e9)) ** 2))
    assert found["r2"] == 0
    assert trial.score(labels)["r2"] == 1
    others = (known.sum() - known) / 29
    assert pose(real).score(NOTHING)["mse"] == pytest.approx(np.mean((known - others) ** 2))
    with pytest.raises(InputError, match="smooth"):
        pose(real, "smooth")


def test_a_similar_copy_has_no_error_and_tau_comes_in_the_models_units():
    score = pose().score(Prediction(NOTHING, tau=2.0, positions=5 + 10 * SAMPLE.positions[:, ::-1], M1=1.0))
    assert score["tau"] == pytest.approx(0.2)
    assert score["extras"] == {"own_tau": 2.0}
    assert score["recovery_failure"] == 0
    assert max(score[name] for name in ("position_max", "delta")) < 1e-12


def test_errors_of_positions_in_the_true_frame():
    line = lpmsim.sample_lpm(N)
    positions = line.positions.copy()
    positions[line.positions.argmax()] += 0.1
    found = metrics(line, positions=positions, aligned=True, tau=0.19, M1=1.0)
    names = "position_rmse", "position_max", "delta_bound", "delta", "recovery_failure"
    assert [found[name] for name in names] == pytest.approx([0.1 / N**0.5, 0.1, 0.2, 0.1, 1])
    assert metrics(line, positions=positions, aligned=True, tau=0.21, M1=1.0)["recovery_failure"] == 0


def test_distances_are_compared_after_the_best_scaling():
    found = metrics(distances=8 * np.linalg.norm(SAMPLE.positions - SAMPLE.positions[0], axis=1), tau=2.0)
    assert (found["delta"], found["tau"]) == pytest.approx((0, 0.25))
    assert "position_rmse" not in found


def test_nodes_outside_the_largest_group_are_charged_for_a_blind_guess():
    groups = (np.arange(N) < 45).astype(int)
    found = metrics(positions=SAMPLE.positions * groups[:, None], groups=groups, tau=0.5, M1=1.0)
    blind = np.linalg.norm(SAMPLE.positions - SAMPLE.positions.mean(axis=0), axis=1)[45:]
    assert found["position_rmse"] == pytest.approx(np.sqrt((blind**2).sum() / N))
    assert (found["tau"], found["delta"], found["recovery_failure"]) == (pytest.approx(0.5), None, 1)


def test_errors_on_the_circle_are_arcs():
    circle = lpmsim.sample_lpm(N, design="circle")
    angles = 1 - angles_of(circle.positions) + 0.2 * (np.arange(N) == 3)
    found = metrics(circle, positions=on_circle(angles), circular=True, tau=0.5)
    assert (found["position_max"], found["delta"], found["tau"]) == pytest.approx((0.1, 0.2, 0.5))


def test_other_dimensions_and_collapsed_positions_are_scored():
    assert metrics(positions=np.c_[SAMPLE.positions, np.zeros(N)])["position_max"] < 1e-12
    assert metrics(positions=SAMPLE.positions[:, 0])["position_rmse"] == pytest.approx(
        SAMPLE.positions[:, 1].std(), rel=0.05
    )
    assert metrics(positions=np.zeros((N, 2)), tau=1.0)["tau"] is None


@pytest.mark.parametrize(
    "answer",
    [
        None,
        np.zeros((N, 1)),
        np.full(N, np.inf),
        Prediction(NOTHING, positions=np.zeros((3, 2))),
        Prediction(NOTHING, positions=NOTHING),
        Prediction(NOTHING, distances=-np.ones(N)),
    ],
)
def test_bad_answers_are_refused(answer):
    with pytest.raises(ValueError, match=r"predictions|estimated"):
        pose().score(answer)


@pytest.mark.parametrize("labels", [None, np.zeros(3), np.full(N, np.inf), NOTHING])
def test_bad_samples_are_refused(labels):
    with pytest.raises(InputError, match="labels"):
        pose(replace(SAMPLE, labels=labels, f=None))
