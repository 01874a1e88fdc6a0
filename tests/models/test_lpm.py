import math

import numpy as np
import pytest
from scipy import stats

import lpmsim
from lpmsim.core.declarations import model_traits
from lpmsim.models.latent import design_of, function_of, link_of
from lpmsim.models.lpm import lpm, lpm_parameters
from tests.naive.smoothing import distance_matrix


def nodes(**parameters):
    return lpmsim.sample_lpm(20_000, 1e-9, link="box", **parameters)


def test_a_seed_fixes_the_sample_and_keeps_its_nodes_at_every_length_scale():
    first, again, wider, other = (
        lpmsim.sample_lpm(300, h_g, seed=seed) for h_g, seed in [(0.1, 1), (0.1, 1), (0.3, 1), (0.1, 2)]
    )
    assert np.array_equal(first.graph.indices, again.graph.indices)
    assert np.array_equal(first.labels, wider.labels)
    assert (wider.graph.adjacency - first.graph.adjacency).min() == 0
    assert not np.isin(first.positions, other.positions).any()


def test_a_fixed_design_redraws_only_noise_and_edges():
    first, second = (lpmsim.sample_lpm(fixed_design=True, seed=seed) for seed in (0, 1))
    assert np.array_equal(first.positions, second.positions)
    assert not np.isin(first.labels, second.labels).any()
    assert (first.graph.adjacency != second.graph.adjacency).nnz > 0


@pytest.mark.parametrize(
    ("parameters", "position"),
    [
        ({"x": 0.3}, [0.3]),
        ({"x": np.array([0, 1.0]), "d": 2}, [0, 1]),
        ({"x": [math.pi], "design": "circle"}, [-1, 0]),
    ],
)
def test_x_places_the_last_node(parameters, position):
    sample = lpmsim.sample_lpm(np.int64(50), **parameters)
    assert sample.target == 49
    assert sample.positions[49] == pytest.approx(position)


def test_positions_follow_their_design():
    box = nodes(d=2, low=-1, high=1).positions
    assert all(stats.kstest(axis, stats.uniform(-1, 2).cdf).pvalue > 1e-3 for axis in box.T)
    assert stats.kstest(nodes(design="gaussian").positions[:, 0], "norm").pvalue > 1e-3
    circle = nodes(design="circle").positions
    assert stats.kstest(np.arctan2(*circle.T), stats.uniform(-math.pi, 2 * math.pi).cdf).pvalue > 1e-3
    counts, bins = np.histogram(nodes(design="ramp", low=2, high=5).positions, 20, (2, 5))
    density = design_of("ramp", 1, 2, 5).density((bins[1:, None] + bins[:-1, None]) / 2)
    assert stats.chisquare(counts, 20_000 * 0.15 * density).pvalue > 1e-3


@pytest.mark.parametrize(
    ("noise", "law"),
    [("gaussian", stats.norm()), ("laplace", stats.laplace()), ("student", stats.t(5))],
)
def test_noise_has_its_shape_and_variance(noise, law):
    sample = nodes(noise=noise, sigma2=1.5, m=2)
    assert sample.f == pytest.approx(np.sin(4 * np.pi * sample.positions[:, 0]))
    assert stats.kstest((sample.labels - sample.f) * law.std() / 1.5**0.5, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("f", ["sine", "cusp", "weierstrass"])
@pytest.mark.parametrize(("design", "d"), [("uniform", 1), ("uniform", 3), ("gaussian", 2), ("circle", 1)])
@pytest.mark.parametrize("a", [0.3, 1.0])
def test_functions_keep_within_their_constants(f, design, d, a):
    space = design_of(design, d)
    function, positions = function_of(f, space, 2, a), space.draw(np.random.default_rng(0), 400)
    values, distances = function.f(positions), distance_matrix(positions, circular=space.circular)
    assert abs(values).max() <= function.B
    assert (abs(values[:, None] - values) <= function.L * distances**function.a + 1e-12).all()


@pytest.mark.parametrize("a", [0.3, 0.6])
def test_the_weierstrass_function_is_as_rough_as_its_exponent_everywhere(a):
    f, steps = function_of("weierstrass", design_of("uniform"), 1, a).f, 2.0 ** -np.arange(7, 13)
    for start in 0.1, 0.6:
        x = start + 0.2 * np.random.default_rng(0).random((5000, 1))
        moves = [np.std(f(x + step) - f(x)) for step in steps]
        assert np.polyfit(np.log(steps), np.log(moves), 1)[0] == pytest.approx(a, abs=0.03)


@pytest.mark.parametrize("name", ["gaussian", "box", "triangular", "power"])
def test_links_keep_within_their_constants(name):
    link, t = link_of(name, 2.5), np.linspace(0, 3, 3001)
    assert link.K(t)[0] == 1
    assert np.array_equal(link.K(t + 1e-9) >= 0.5, t + 1e-9 <= link.M1)
    assert not link.K(t)[t > link.M2].any()


def test_plug_ins_and_theta():
    sample = lpmsim.sample_lpm(60, 0.3, d=2, alpha=0.5, link=lambda t: 1 / (1 + t), f=lambda x: x.sum(axis=1))
    assert np.array_equal(sample.f, sample.positions.sum(axis=1))
    assert sample.theta() == pytest.approx(
        0.5 / (1 + distance_matrix(sample.positions) / 0.3) * (1 - np.eye(60))
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"h_g": 0.002},
        {"h_g": 5.0, "alpha": 0.1},
        {"d": 3, "link": "box", "h_g": 0.4},
        {"design": "gaussian", "d": 2},
        {"design": "ramp", "h_g": 0.01},
        {"design": "circle", "link": "triangular", "h_g": 2 * math.pi},
    ],
)
def test_size_predicts_the_edges(parameters):
    size = model_traits(lpm).size(lpm_parameters(n=3000, **parameters))
    assert size.edges == pytest.approx(lpmsim.sample_lpm(3000, **parameters).graph.edges, rel=0.1)


def test_tau_cv_needs_no_length_scale_and_follows_the_labels():
    def tau_cv(m, sigma2):
        parameters = {
            name: value for name, value in lpm_parameters(m=m, sigma2=sigma2).items() if name != "h_g"
        }
        return model_traits(lpm).quantities["tau_cv"](np.random.default_rng(0), parameters)

    assert 0.03 < tau_cv(2, 0.5) < tau_cv(1, 0.5) < tau_cv(1, 1.5) < 0.1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": 1.5}, "alpha"),
        ({"h_g": 0}, "h_g"),
        ({"h_g": math.nan}, "h_g"),
        ({"n": 1}, "lpm.n"),
        ({"n": 10**9}, "lpm.n"),
        ({"n": 10**6}, "edges, past the limit"),
        ({"n": 10**5, "d": 20}, "past d = 8"),
        ({"seed": -1}, "seed"),
        ({"link": "gausian"}, "Did you mean 'gaussian'"),
        ({"sigma": 1}, "Did you mean 'sigma2'"),
        ({"low": 1}, "high should exceed low"),
        ({"x": [0.2, 0.4]}, "coordinates"),
        ({"x": 1.5}, "between"),
        ({"design": "circle", "m": 1.5}, "whole number"),
        ({"design": "circle", "d": 3}, "one dimension"),
        ({"link": lambda t: 1 - t}, r"must lie in \[0, 1\]"),
        ({"link": lambda t: 0.5}, "shape"),
        ({"f": lambda x: x[:3]}, "shape"),
        ({"f": lambda x: np.full(len(x), np.nan)}, "not finite"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(lpmsim.InputError, match=message):
        lpmsim.sample_lpm(**parameters)
