import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim import InputError, NotApplicable, theory
from lpmsim.theory.gnw import mean_inverse_degree
from tests.naive import gnw_theory as naive

SETTINGS = [
    {"h_g": 0.02, "sigma2": 1.5},
    {"link": "box", "alpha": 0.2, "h_g": 0.2, "m": 2},
    {"link": "power", "design": "ramp", "f": "cusp", "sigma2": 0.01},
    {"link": "triangular", "design": "circle", "h_g": 4.0},
    {"link": "box", "design": "gaussian", "h_g": 0.3, "m": 0.5},
    {"link": "box", "f": "weierstrass", "a": 0.7},
    {"d": 2, "link": "box", "low": -1.0, "h_g": 0.5, "m": 0.5},
    {"d": 2, "design": "gaussian", "h_g": 0.5, "f": "cusp"},
    {"d": 3, "link": "triangular", "design": "ramp", "h_g": 0.6},
    {"link": lambda t: 0.8 * (t < 0.7), "f": lambda x: 3 + x[:, 0] ** 2},
]


def within_four_errors(samples, expected):
    return abs(samples.mean() - expected) <= 4 * samples.std() / math.sqrt(len(samples))


@pytest.mark.parametrize(
    ("h_g", "m", "sigma2", "risk"), [(0.005, 1, 1.5, 0.4456), (0.05, 2, 0.5, 0.02117), (0.3, 1, 1.5, 0.12915)]
)
def test_reference_risks(h_g, m, sigma2, risk):
    assert theory.gnw_risk(n=500, h_g=h_g, m=m, sigma2=sigma2) == pytest.approx(risk, rel=3e-4)


@pytest.mark.parametrize("h_g", [0.01, 0.3])
def test_risk_matches_adaptive_quadrature(h_g):
    expected = naive.interval_risk(80, lambda t: 0.5 * (1 - t), h_g, lambda x: math.sin(2 * math.pi * x), 0.5)
    found = theory.gnw_risk(n=100, labelled=80, link="triangular", alpha=0.5, h_g=h_g)
    assert found == pytest.approx(expected, rel=1e-4)


@settings(derandomize=True, deadline=None)
@given(N=st.integers(1, 20_000), c=st.just(0.0) | st.just(1.0) | st.floats(-12, 0).map(math.exp))
def test_mean_inverse_degree_matches_the_binomial_sum(N, c):
    assert mean_inverse_degree(N, np.array([c]))[0] == pytest.approx(
        naive.mean_inverse_degree(N, c), rel=1e-8
    )


@pytest.mark.parametrize("parameters", SETTINGS)
def test_global_risk_matches_simulation(parameters):
    estimates, truth = naive.simulated_gnw(20_000, n=41, **parameters)
    assert within_four_errors((estimates - truth) ** 2, theory.gnw_risk(n=41, **parameters))


@pytest.mark.parametrize("parameters", SETTINGS)
@pytest.mark.parametrize("pointwise", [False, True])
def test_the_mean_as_fallback_matches_simulation(parameters, pointwise):
    """With so few labels, many nodes have no labelled neighbour, and that says much about the labels."""
    parameters = {"n": 4, "fallback": "mean", **parameters}
    if pointwise:
        parameters["x"] = [0.07, 0.9, 0.4][: parameters.get("d", 1)]
    estimates, truth = naive.simulated_gnw(100_000, **parameters)
    assert within_four_errors((estimates - truth) ** 2, theory.gnw_risk(**parameters))
    if pointwise:
        assert within_four_errors(estimates, theory.gnw_expectation(**parameters))


def test_with_the_mean_as_fallback_an_offset_changes_nothing():
    low, high = (
        theory.gnw_risk(n=20, h_g=0.02, fallback="mean", f=lambda x, c=c: c + x[:, 0]) for c in (0, 300)
    )
    assert low == pytest.approx(high, rel=1e-6)


@pytest.mark.parametrize("parameters", SETTINGS)
def test_pointwise_moments_match_simulation_and_lie_between_their_bounds(parameters):
    parameters = {"n": 41, "x": [0.07, 0.9, 0.4][: parameters.get("d", 1)], **parameters}
    estimates, truth = naive.simulated_gnw(20_000, **parameters)
    S = theory.local_mean(**parameters)
    assert theory.bias_proxy(**parameters) == pytest.approx(S - truth[0], abs=1e-4)
    assert within_four_errors(estimates, theory.gnw_expectation(**parameters))
    assert within_four_errors((estimates - S) ** 2, theory.variance_proxy(**parameters))
    assert within_four_errors((estimates - truth) ** 2, theory.gnw_risk(**parameters))
    assert theory.lemma_7_bound(**parameters) <= np.mean((estimates - S) ** 2)
    if not callable(parameters.get("f")):
        assert np.mean((estimates - S) ** 2) <= theory.theorem_4_bound(**parameters)


@pytest.mark.parametrize(
    ("parameters", "density"),
    [
        ({"x": 0.0}, 0.1),
        ({}, 2 * 0.1 - 0.1**2),
        ({"d": 2, "x": [0.0, 1.0]}, math.pi * 0.1**2 / 4),
        ({"d": 2}, math.pi * 0.1**2 - 8 * 0.1**3 / 3 + 0.1**4 / 2),
        ({"d": 3, "x": [0.5, 0.5, 0.5], "alpha": 0.5}, 2 * math.pi * 0.1**3 / 3),
        ({"design": "circle"}, 0.1 / math.pi),
        ({"design": "gaussian"}, math.erf(0.05)),
    ],
)
def test_edge_density_of_a_geometric_graph(parameters, density):
    assert theory.edge_density(link="box", **parameters) == pytest.approx(density, rel=5e-4)
    assert theory.expected_degree(n=11, link="box", **parameters) == pytest.approx(10 * density, rel=5e-4)


def test_complete_and_empty_graphs():
    assert theory.gnw_risk(n=11, link="box", h_g=9.0, sigma2=1.5) == pytest.approx(2 / 10 + 0.5, rel=1e-4)
    assert theory.gnw_risk(link=np.zeros_like) == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("parameters", "error", "cause"),
    [
        ({"hg": 0.1}, InputError, "h_g"),
        ({"alpha": 1.5}, InputError, "alpha"),
        ({"fallback": "median"}, InputError, "fallback"),
        ({"labelled": 0}, InputError, "labelled"),
        ({"x": 2.0}, InputError, "between"),
        ({"d": 4}, NotApplicable, "at most 3 dimensions"),
        ({"fixed_design": True}, NotApplicable, "fixed_design"),
    ],
)
def test_bad_settings_are_refused(parameters, error, cause):
    with pytest.raises(error, match=cause):
        theory.gnw_risk(**parameters)


def test_a_pointwise_quantity_needs_its_point():
    with pytest.raises(InputError, match="x is required"):
        theory.gnw_expectation()
