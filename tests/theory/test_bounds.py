import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim import InputError, NotApplicable, sample_lpm, theory
from lpmsim.geometry.embedding import embed
from lpmsim.geometry.points import procrustes
from lpmsim.smoothing.nadaraya_watson import KERNELS
from tests.naive.gnw_theory import simulated_gnw

LINE = np.linspace(0, 1, 101)  # eleven others within 0.115 of the last


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.fixed_dictionaries(
        {
            "n": st.integers(2, 10**6),
            "link": st.sampled_from(["box", "triangular", "power"]),
            "design": st.sampled_from(["uniform", "ramp", "circle", "gaussian"]),
            "f": st.sampled_from(["sine", "cusp"]),
            "h_g": st.floats(0.001, 0.45),
            "alpha": st.floats(0.01, 1),
            "sigma2": st.floats(0.01, 10),
        }
    ),
    st.floats(0, 1),
)
def test_exact_values_obey_every_bound(parameters, x):
    at_x = {**parameters, "x": x}
    assert theory.lemma_7_bound(**at_x) <= theory.variance_proxy(**at_x) <= theory.theorem_4_bound(**at_x)
    assert abs(theory.bias_proxy(**at_x)) <= theory.lemma_13_bound(**parameters) / 2
    assert 1 / theory.expected_degree(**at_x) <= theory.lemma_14_bound(**at_x)
    assert theory.gnw_risk(**at_x) <= theory.theorem_15_bound(**at_x)
    bound = theory.theorem_17_bound if parameters["design"] == "gaussian" else theory.theorem_16_bound
    assert theory.gnw_risk(**parameters) <= bound(**parameters)


@pytest.mark.parametrize(
    ("bound", "parameters"),
    [
        (theory.theorem_15_bound, {"x": 0.0}),
        (theory.theorem_16_bound, {"d": 2, "design": "ramp"}),
        (theory.theorem_17_bound, {"design": "gaussian"}),
    ],
)
def test_simulated_risks_lie_under_the_bounds(bound, parameters):
    estimates, truth = simulated_gnw(200, n=2000, link="box", **parameters)
    assert np.mean((estimates - truth) ** 2) <= bound(n=2000, link="box", **parameters)


def test_constants_are_the_papers():
    box = {"labelled": 1000, "link": "box", "h_g": 0.1, "sigma2": 2.0}
    L, variance = 2 * math.pi, 36 + 8 * 2.0
    assert theory.theorem_4_bound(x=0.5, **box) == pytest.approx(13 / 200)
    assert theory.lemma_7_bound(x=0.5, **box) == pytest.approx(2 / 200)
    assert theory.lemma_13_bound(**box) == pytest.approx(2 * L * 0.1)
    assert theory.lemma_14_bound(x=0.5, design="ramp", **box) == pytest.approx(2 / (100 * 0.85))
    assert theory.theorem_15_bound(x=0.5, **box) == pytest.approx(4 * L**2 * 0.01 + variance / 100)
    assert theory.theorem_16_bound(d=2, **box) == pytest.approx(4 * L**2 * 0.01 + variance / (2.5 * math.pi))
    S = math.exp(-0.5) / math.sqrt(2 * math.pi)
    C1 = 4 * L**2 + 12 * math.sqrt(S) * (8 * math.pi) ** 0.25
    assert theory.theorem_17_bound(design="gaussian", **box) == pytest.approx(
        C1 * 0.1**0.5 + variance / (20 * S)
    )
    success = 2 * L**2 * (1.5 * 0.23) ** 2 + 4 * 0.5 / 11
    assert theory.theorem_21_bound(LINE, tau=0.23, delta=0.1, kernel="box") == pytest.approx(success)
    assert theory.theorem_22_bound(LINE, tau=0.23, failure=0.1, kernel="box") == pytest.approx(success + 0.5)


def enw_error(sample, distances, tau):
    weights = KERNELS["epanechnikov"].phi(distances[:-1] / tau)
    return (weights @ sample.labels[:-1] / weights.sum() - sample.f[-1]) ** 2


def test_simulated_enw_lies_under_theorems_21_and_22():
    model, tau = {"n": 400, "h_g": 0.04, "link": "box", "x": 0.3, "m": 0.25, "fixed_design": True}, 0.08
    tolerated = KERNELS["epanechnikov"].M1 * tau / 2
    samples = [sample_lpm(seed=seed, **model) for seed in range(60)]
    positions = samples[0].positions
    true = np.abs(positions - positions[-1])[:, 0]

    lopsided = true + tolerated * np.sign(positions[-1] - positions)[:, 0]
    risk = np.mean([enw_error(sample, lopsided, tau) for sample in samples])
    assert risk <= theory.theorem_21_bound(positions, tau=tau, delta=tolerated, **model)

    placed = [procrustes(embed(sample.graph), positions)[0][:, 0] for sample in samples]
    found = [np.abs(points - points[-1]) for points in placed]
    risk = np.mean([enw_error(*pair, tau) for pair in zip(samples, found, strict=True)])
    failure = np.mean([np.abs(distances - true).max() > tolerated for distances in found])
    assert risk <= theory.theorem_22_bound(positions, tau=tau, failure=failure, **model)


@pytest.mark.parametrize(
    ("bound", "parameters", "cause"),
    [
        (theory.theorem_4_bound, {"x": 0.5, "f": np.sin}, "Assumption 1 "),
        (theory.theorem_4_bound, {"x": 0.5, "link": np.zeros_like}, "degree at x is 0"),
        (theory.lemma_7_bound, {"x": 0.5, "sigma2": 0}, "needs noise"),
        (theory.lemma_13_bound, {}, "Assumption 8 fails"),
        (theory.lemma_13_bound, {"link": np.zeros_like}, "Assumption 8 cannot"),
        (theory.lemma_13_bound, {"link": "box", "f": np.sin}, "Assumption 9"),
        (theory.lemma_14_bound, {"x": 0.5, "link": "box", "h_g": 3.0}, "Assumption 10"),
        (theory.theorem_15_bound, {"x": 0.5}, "Assumption 8"),
        (theory.theorem_16_bound, {}, "Assumption 8"),
        (theory.theorem_16_bound, {"link": "box", "design": "gaussian"}, "Assumption 11"),
        (theory.theorem_17_bound, {"design": "gaussian"}, "Assumption 8"),
        (theory.theorem_17_bound, {"link": "box"}, "Assumption 12"),
        (theory.theorem_17_bound, {"link": "box", "design": "gaussian", "h_g": 1.0}, "h_g < 1"),
        (partial(theory.theorem_21_bound, LINE), {"tau": 0.1, "delta": 0.05}, "delta <= M1 tau / 2"),
        (partial(theory.theorem_21_bound, LINE), {"tau": 0.1, "delta": 0, "kernel": "sinc"}, "Assumption 19"),
        (partial(theory.theorem_22_bound, LINE), {"tau": 0.001, "failure": 0}, "Assumption 20"),
    ],
)
def test_a_failed_assumption_is_named(bound, parameters, cause):
    with pytest.raises(NotApplicable, match=cause):
        bound(**parameters)


def test_positions_must_fit_the_model():
    with pytest.raises(InputError, match="n x 2"):
        theory.theorem_22_bound(LINE, tau=0.1, failure=0, d=2)
