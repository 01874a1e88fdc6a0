from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import brier_score_loss, roc_auc_score

import lpmsim
from lpmsim import InputError, Prediction
from lpmsim.geometry.points import angles_of, on_circle
from lpmsim.plugins.component import run_estimator
from lpmsim.tasks.regression.scoring import METRICS
from lpmsim.tasks.regression.task import regression

N = 50
SAMPLE = lpmsim.sample_lpm(N, 0.3, d=2)
NOTHING = np.full(N, np.nan)


def trial_of(sample=SAMPLE, scoring="loo", share=None, seed=0, **options):
    return regression(sample, np.random.default_rng(seed), scoring=scoring, holdout=share, **options)


def metrics(sample=SAMPLE, **reported):
    found = trial_of(sample).score(Prediction(NOTHING, **reported))
    assert found.keys() - {"extras"} <= {metric.name for metric in METRICS}
    return found


@pytest.mark.parametrize(("share", "hidden"), [(0.2, 10), (1e-6, 1), (0.9999, N - 1)])
def test_holdout_hides_exactly_the_scored_nodes(share, hidden):
    trial = trial_of(scoring="holdout", share=share)
    is_hidden = np.isnan(trial.data[1])
    assert is_hidden.sum() == hidden
    assert np.array_equal(trial.context["setting"].targets, np.flatnonzero(is_hidden))
    assert trial.score(SAMPLE.f + np.where(is_hidden, 2, 100))["mse"] == pytest.approx(4)
    assert not np.isnan(SAMPLE.labels).any()


def test_no_information_scores_as_zero_under_the_papers_rule():
    found = trial_of(fallback="zero").score(np.where(np.arange(N) < 10, np.nan, SAMPLE.f))
    assert found["mse"] == pytest.approx((SAMPLE.f[:10] ** 2).sum() / N)
    assert found["uncovered"] == 0.2


@pytest.mark.parametrize("scoring", ["holdout", "loo", "smooth"])
def test_a_pointwise_study_scores_one_node(scoring):
    sample = lpmsim.sample_lpm(N, x=0.25)
    trial = trial_of(sample, scoring)
    assert np.flatnonzero(np.isnan(trial.data[1])).tolist() == ([] if scoring == "smooth" else [N - 1])
    found = trial.score(np.full(N, 3))
    assert [found[name] for name in ("estimate", "error", "mse")] == pytest.approx([3, 2, 4])


def test_real_data_are_scored_on_known_labels_with_the_training_mean_as_fallback():
    labels = np.where(np.arange(N) < 20, np.nan, 1e9 + SAMPLE.labels)
    real, known = lpmsim.Sample(SAMPLE.graph, labels), labels[20:] - 1e9
    trial = trial_of(real, "holdout")
    held_out = labels[trial.context["setting"].targets] - 1e9
    found = trial.score(NOTHING)
    assert len(held_out) == 6
    assert found["mse"] == pytest.approx(np.mean((held_out - np.nanmean(trial.data[1] - 1e9)) ** 2))
    assert found["r2"] == 0
    assert trial.score(labels)["r2"] == 1
    others = (known.sum() - known) / 29
    assert trial_of(real).score(NOTHING)["mse"] == pytest.approx(np.mean((known - others) ** 2))
    with pytest.raises(InputError, match="smooth"):
        trial_of(real, "smooth")


def test_a_similar_copy_has_no_error_and_tau_comes_in_the_models_units():
    score = trial_of().score(
        Prediction(NOTHING, tau=2.0, positions=5 + 10 * SAMPLE.positions[:, ::-1], M1=1.0)
    )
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
        trial_of().score(answer)


@pytest.mark.parametrize("labels", [None, np.zeros(3), np.full(N, np.inf), NOTHING])
def test_bad_samples_are_refused(labels):
    with pytest.raises(InputError, match="labels"):
        trial_of(replace(SAMPLE, labels=labels, f=None))


def hidden_by(missing, sample=SAMPLE, share=0.3, seed=0):
    trial = trial_of(sample, "holdout", share, seed, missing=missing)
    hidden = np.isnan(trial.data[1])
    assert np.array_equal(trial.context["setting"].targets, np.flatnonzero(hidden))
    return hidden


@pytest.mark.parametrize("scoring", ["holdout", "loo"])
def test_by_default_an_offset_of_the_labels_changes_no_score(scoring):
    far = replace(SAMPLE, labels=SAMPLE.labels + 300, f=SAMPLE.f + 300)
    answer = np.where(np.arange(N) % 2, np.nan, SAMPLE.labels)
    near = trial_of(scoring=scoring).score(answer)
    assert near["uncovered"] > 0
    assert trial_of(far, scoring).score(answer + 300)["mse"] == pytest.approx(near["mse"])


def test_the_fallback_is_used_on_real_labels_too():
    real = lpmsim.Sample(SAMPLE.graph, SAMPLE.labels + 10)
    assert trial_of(real, fallback="zero").score(NOTHING)["mse"] == pytest.approx(np.mean(real.labels**2))


@pytest.mark.parametrize(
    "keys",
    [
        {"holdout": 0.2, "model": {"name": "lpm", "x": 0.5}},
        {"missing": "degree", "model": {"name": "lpm", "x": 0.5}},
        {"holdout": 0.5, "scoring": "loo"},
        {"missing": "region", "scoring": "smooth"},
        {"estimators": [{"name": "enw-sp", "hops": "floyd-warshall", "landmarks": 16}]},
    ],
)
def test_a_setting_without_effect_is_refused(keys, tmp_path):
    study = {"seeds": 1, "estimators": ["gnw"], "model": {"name": "lpm"}} | keys
    with pytest.raises(InputError, match="has no effect"):
        lpmsim.run_sweep(study, tmp_path / "run", workers=1)


def test_a_users_pointwise_model_refuses_holdout_too():
    with pytest.raises(InputError, match="has no effect"):
        trial_of(replace(SAMPLE, target=3), "holdout", 0.5)


def test_labels_go_missing_by_degree():
    shares = {
        name: np.mean([hidden_by(name, seed=seed) for seed in range(100)], axis=0)
        for name in ("degree", "hubs")
    }
    assert [each.sum() for each in shares.values()] == pytest.approx([15, 15])
    assert np.corrcoef(shares["degree"], SAMPLE.graph.degrees)[0, 1] < -0.9
    assert np.corrcoef(shares["hubs"], SAMPLE.graph.degrees)[0, 1] > 0.9


@pytest.mark.parametrize("has_positions", [True, False])
def test_labels_go_missing_by_region(has_positions):
    line = lpmsim.sample_lpm(200, 0.05, link="box")
    sample = line if has_positions else replace(line, positions=None)
    regions = [line.positions[hidden_by("region", sample, seed=seed), 0] for seed in range(5)]
    assert all(len(region) == 60 and np.ptp(region) < 0.5 for region in regions)
    assert np.ptp([region.mean() for region in regions]) > 0.2


def test_labels_go_missing_by_a_users_rule():
    highest = SAMPLE.labels > np.quantile(SAMPLE.labels, 0.7)
    assert np.array_equal(hidden_by(lambda sample, rng: sample.labels), highest)
    assert np.array_equal(hidden_by(lambda sample, rng: highest, share=None), highest)
    assert hidden_by(lambda sample, rng, holdout: np.arange(N) < holdout * N / 3).sum() == 5
    for rule, message in (
        (lambda *_: highest, "no effect"),
        (lambda *_: NOTHING, "NaN"),
        (lambda *_: [1], "50"),
    ):
        with pytest.raises(InputError, match=message):
            hidden_by(rule)


@pytest.mark.parametrize("wrap", [Prediction, dict])
def test_intervals_are_judged_on_the_unseen_labels(wrap):
    lower = np.where(np.arange(N) < 10, np.nan, SAMPLE.f - 0.5)
    found = trial_of().score(wrap(values=SAMPLE.f + 2, lower=lower, upper=SAMPLE.f + 1))
    noise = (SAMPLE.labels - SAMPLE.f)[10:]
    assert found["coverage"] == np.sum((noise >= -0.5) & (noise <= 1)) / N
    assert (found["width"], found["mae"]) == pytest.approx((1.5, 2))
    assert "coverage" not in trial_of().score(SAMPLE.f)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"values": NOTHING, "lower": NOTHING}, "both"),
        ({"values": NOTHING, "lower": np.ones(N), "upper": np.zeros(N)}, "above"),
        ({"values": NOTHING, "uper": NOTHING}, "upper"),
        ({"lower": NOTHING}, "values"),
    ],
)
def test_bad_intervals_are_refused(answer, message):
    with pytest.raises(InputError, match=message):
        trial_of().score(answer)


def test_two_valued_labels_are_scored_as_scikit_learn_would():
    trial = trial_of(lpmsim.Sample(SAMPLE.graph, 1.0 * (SAMPLE.labels > 0)), "holdout", 0.5)
    answer = np.where(np.arange(N) % 7, (SAMPLE.f / 2 + 0.5).round(1), np.nan)
    found, pair = trial.score(answer), trial.scored(answer)
    assert (found["auc"], found["brier"]) == pytest.approx((roc_auc_score(*pair), brier_score_loss(*pair)))


def test_a_study_with_intervals_own_metrics_and_a_rule(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def rule(sample, rng, *, axis: int = 0):\n    return rng.random(sample.graph.n) + axis\n"
    )
    study = {
        "seeds": 6,
        "level": [0.5, 0.9],
        "holdout": 0.5,
        "missing": f"{tmp_path}/mine.py:rule",
        "metrics": ["sklearn.metrics:mean_absolute_error"],
        "estimators": ["auto"],
        "model": {"name": "lpm", "n": 200},
    }
    rows = lpmsim.run_sweep(study, tmp_path / "run", workers=1).table.to_pandas()
    np.testing.assert_allclose(rows["mae"], rows["mean_absolute_error"])
    np.testing.assert_allclose(rows.groupby("level")["coverage"].mean(), [0.5, 0.9], atol=0.09)


@pytest.mark.parametrize("model", [{}, {"d": 2, "h_g": 0.1}, {"design": "circle"}])
@pytest.mark.parametrize(("name", "panels"), [("gnw", 1), ("enw-sp", 2), ("enw-hops", 2)])
def test_a_fit_is_drawn(model, name, panels):
    trial, figure = trial_of(lpmsim.sample_lpm(N, **model)), Figure()
    answer = run_estimator("regression", name, trial.data, {}, context=trial.context)
    trial.draw(answer, figure)
    assert sum(axes.has_data() for axes in figure.axes) == panels
    assert np.isin(figure.axes[0].lines[0].get_ydata(), trial.scored(answer)[1]).all()
