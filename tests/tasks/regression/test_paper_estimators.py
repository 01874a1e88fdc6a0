import math

import numpy as np
import pytest
from scipy.stats import binom

import lpmsim
from lpmsim import Graph, InputError, NotApplicable, Sample, Setting
from lpmsim.plugins.component import checked_arguments, find_estimator, run_estimator
from lpmsim.tasks.regression.task import regression
from tests.naive.smoothing import PHI, distance_matrix, window_means

ENW = ["enw-sp", "enw-spectral", "enw-rgg", "enw-lar", "enw-hops"]
ALL = ["mean", "gnw", "nw-oracle", "nw-perturbed", *ENW]
SAMPLE = lpmsim.sample_lpm(120, 0.1)


def run(name, sample=SAMPLE, labels=None, scoring="loo", **options):
    data = sample.graph, sample.labels if labels is None else labels
    estimator = find_estimator("regression", name)
    arguments = checked_arguments(estimator, options)
    return estimator.function(*data, np.random.default_rng(0), Setting(scoring, truth=sample), **arguments)


def values(*arguments, **options):
    answer = run(*arguments, **options)
    return getattr(answer, "values", answer)


def mean_mse(name, seeds, **parameters):
    errors = []
    for seed in range(seeds):
        trial = regression(lpmsim.sample_lpm(seed=seed, **parameters), None, scoring="loo", fallback="zero")
        errors.append(
            trial.score(run_estimator("regression", name, trial.data, {}, context=trial.context))["mse"]
        )
    return np.mean(errors), np.std(errors) / math.sqrt(seeds)


def exact_gnw_risk(n, link, alpha, h_g, m, sigma2, x=None):
    """From Lemma 6 and Proposition 26, by the midpoint rule on [0, 1]."""
    z = (np.arange(8000) + 0.5) / 8000
    xs = (np.arange(400) + 0.5) / 400 if x is None else np.array([x])
    f, k = np.sin(2 * m * np.pi * z), alpha * PHI[link](abs(xs[:, None] - z) / h_g)
    c, S, S2, fx = k.mean(axis=1), k @ f / k.sum(axis=1), k @ f**2 / k.sum(axis=1), np.sin(2 * m * np.pi * xs)
    inverse_degree = binom.pmf(np.arange(1, n), n - 1, c[:, None]) @ (1 / np.arange(1, n))
    alone = (1 - c) ** (n - 1)
    return np.mean((sigma2 + S2 - S**2) * inverse_degree + (S - fx) ** 2 * (1 - alone) + fx**2 * alone)


@pytest.mark.parametrize(
    "case",
    [
        {"link": "gaussian", "alpha": 1.0, "h_g": 0.005},
        {"link": "gaussian", "alpha": 0.3, "h_g": 0.1},
        {"link": "box", "alpha": 1.0, "h_g": 0.05},
        {"link": "box", "alpha": 0.05, "h_g": 0.2},
        {"link": "triangular", "alpha": 1.0, "h_g": 0.3},
        {"link": "triangular", "alpha": 0.5, "h_g": 0.03},
        {"link": "box", "alpha": 0.5, "h_g": 0.1, "x": 0.0},
    ],
)
def test_gnw_has_its_exact_risk(case):
    parameters = {"n": 300, "m": 2, "sigma2": 0.5, **case}
    risk, error = mean_mse("gnw", 500, **parameters)
    assert abs(risk - exact_gnw_risk(**parameters)) < 4 * error


@pytest.mark.parametrize(
    ("name", "h_g", "factor"), [("enw-sp", 0.015, 0.8), ("enw-hops", 0.015, 0.8), ("enw-spectral", 0.3, 0.3)]
)
def test_enw_beats_gnw_where_the_paper_says(name, h_g, factor):
    assert mean_mse(name, 10, h_g=h_g)[0] < factor * mean_mse("gnw", 10, h_g=h_g)[0]


@pytest.mark.parametrize("scoring", ["loo", "smooth"])
def test_estimators_match_their_definitions(scoring):
    labels, own = np.where(np.arange(120) % 3, SAMPLE.labels, np.nan), scoring == "smooth"
    hops = lpmsim.hop_distances(SAMPLE.graph).astype(float)
    expected = {
        "mean": ({}, window_means(hops, labels, "box", 1000, own)),
        "gnw": ({}, window_means(hops, labels, "box", 1, own)),
        "enw-hops": ({"tau": 2.5}, window_means(hops, labels, "epanechnikov", 2.5, own)),
        "nw-oracle": (
            {"tau": 0.1, "kernel": "sinc"},
            window_means(distance_matrix(SAMPLE.positions), labels, "sinc", 0.1, own),
        ),
        "enw-sp": (
            {"tau": 1.5},
            window_means(distance_matrix(lpmsim.embed(SAMPLE.graph)), labels, "epanechnikov", 1.5, own),
        ),
    }
    for name, (options, answer) in expected.items():
        np.testing.assert_allclose(values(name, SAMPLE, labels, scoring, **options), answer, atol=1e-9)


@pytest.mark.parametrize("name", ALL)
def test_a_node_never_sees_its_own_label(name):
    options = {} if name in ("mean", "gnw") else {"tau": 1.5}
    changed = values(name, labels=SAMPLE.labels + 100 * (np.arange(120) == 5), **options)
    assert changed[5] == pytest.approx(values(name, **options)[5], abs=1e-9)


@pytest.mark.parametrize("name", ALL)
def test_integer_labels_far_from_zero_keep_their_digits(name):
    labels = np.round(10 * SAMPLE.labels).astype(int)
    assert abs(values(name, labels=labels - 10**9) + 1e9 - values(name, labels=labels)).max() <= np.spacing(
        1e9
    )


@pytest.mark.parametrize("name", ["gnw", *ENW])
@pytest.mark.parametrize(
    ("n", "pairs", "labels", "expected"),
    [
        (2, [(0, 1)], [1, 5], [5, 1]),
        (3, [], [1, 2, 3], [np.nan] * 3),
        (5, list(zip(*np.triu_indices(5, 1), strict=True)), [2] * 5, [2] * 5),
        (
            7,
            [(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)],
            [1, 1, 1, 7, 7, 7, 3],
            [1, 1, 1, 7, 7, 7, np.nan],
        ),
    ],
)
def test_tiny_empty_complete_and_disconnected_graphs(name, n, pairs, labels, expected):
    sample = Sample(Graph.from_edges(n, *np.array(pairs, int).reshape(-1, 2).T), np.array(labels, float))
    np.testing.assert_allclose(values(name, sample), expected)


@pytest.mark.parametrize("name", ENW)
def test_disconnected_graphs_can_be_skipped(name):
    with pytest.raises(NotApplicable, match="disconnected"):
        run(name, lpmsim.sample_lpm(100, 0.005), disconnected="skip")
    assert run(name, disconnected="skip").extras.keys() == {"tau_at_edge"}


@pytest.mark.parametrize("parameters", [{"d": 1}, {"d": 3}, {"design": "circle"}])
def test_perturbations_fill_a_ball(parameters):
    sample = lpmsim.sample_lpm(2000, 0.001, **parameters)
    moves = (
        np.linalg.norm(run("nw-perturbed", sample, delta=0.02).positions - sample.positions, axis=1) / 0.02
    )
    assert moves.max() <= 1
    assert abs(np.mean(moves ** parameters.get("d", 1)) - 0.5) < 4 / math.sqrt(12 * 2000)


def test_oracles_skip_data_without_positions():
    with pytest.raises(NotApplicable, match="positions"):
        run("nw-oracle", Sample(SAMPLE.graph, SAMPLE.labels))


def test_enw_takes_the_users_own_algorithm():
    assert np.array_equal(values("enw", positions=lpmsim.embed), values("enw-sp"))
    assert np.array_equal(values("enw", distances=lpmsim.hop_distances), values("enw-hops"))
    for options in {}, {"positions": lpmsim.embed, "distances": lpmsim.hop_distances}:
        with pytest.raises(InputError, match="one of positions"):
            run("enw", **options)


@pytest.mark.parametrize("name", ["enw-sp", "enw-rgg", "enw-hops"])
def test_exact_hops_refuse_large_graphs_and_name_landmarks(name):
    options = {} if name == "enw-hops" else {"d": 1}
    with pytest.raises(InputError, match="landmarks"):
        lpmsim.predict(lpmsim.sample_lpm(100_000, 1e-6).graph, np.arange(100_000.0), name, **options)
