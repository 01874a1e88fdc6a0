import math

import numpy as np
import pytest

import lpmsim
from lpmsim import InputError, draw_sample, registry
from lpmsim.core.declarations import model_traits
from lpmsim.engine.plan import make_plan

MODELS = ["lpm", "sbm", "dcsbm", "rdpg", "graphon"]
EFFECTS = {"covariates": 2, "covariate_correlation": 0.4, "neighbour_effect": 2, "peer_effect": 0.6}


def neighbour_means(graph):
    return graph.adjacency.toarray() / np.maximum(graph.degrees, 1)[:, None]


@pytest.mark.parametrize("name", MODELS)
def test_labels_leave_the_graph_alone(name):
    plain = draw_sample(name, n=80)
    rich = draw_sample(name, n=80, task="regression", sigma2=2, shared_noise=0.5, **EFFECTS)
    assert np.array_equal(plain.graph.indices, rich.graph.indices)
    assert plain.covariates is None and rich.covariates.shape == (80, 2)
    traits = model_traits(registry.built_in(registry.MODELS, "model", name))
    assert {"sigma2", "shared_noise", *EFFECTS} <= set(traits.same_graph)


@pytest.mark.parametrize("name", MODELS)
def test_labels_solve_their_equation(name):
    plain = draw_sample(name, n=80)
    sample = draw_sample(name, n=80, task="regression", latent_effect=3, covariate_effect=-1, **EFFECTS)
    P, u = neighbour_means(sample.graph), sample.covariates.sum(axis=1) / math.sqrt(2)
    assert np.allclose(sample.f, 0.6 * P @ sample.f + 3 * plain.f - u + 2 * P @ u)
    noise = sample.labels - sample.f
    assert np.allclose(noise - 0.6 * P @ noise, plain.labels - plain.f)


@pytest.mark.parametrize("name", MODELS)
def test_theta_gives_pairs_without_the_matrix(name):
    theta, first, second = draw_sample(name, n=40).theta, np.arange(20), np.arange(20, 40)
    assert np.allclose(theta.at(first, second), theta()[first, second])


def test_covariates_have_their_correlation_and_unit_variance():
    common = {"n": 20_000, "k": 4, "degree": 1, "task": "regression"}
    sample, g = (
        draw_sample("dcsbm", covariates=3, covariate_correlation=0.6, **common),
        draw_sample("dcsbm", **common).f,
    )
    assert g.var() == pytest.approx(0.5)
    assert np.corrcoef(g, sample.covariates.T)[0, 1:] == pytest.approx(0.6, abs=0.02)
    assert sample.covariates.var(axis=0) == pytest.approx(1, abs=0.04)


def test_shared_noise_keeps_its_variance_and_is_correlated_along_edges():
    sample = draw_sample("dcsbm", n=40_000, degree=3, tail=0, sigma2=2, shared_noise=0.8, task="regression")
    graph, noise = sample.graph, (sample.labels - sample.f) / math.sqrt(2)
    sizes = (graph.degrees[graph.sources] + 1) * (graph.degrees[graph.indices] + 1)
    assert noise.var() == pytest.approx(1, abs=0.04)
    assert np.mean(noise[graph.sources] * noise[graph.indices]) == pytest.approx(
        np.mean(0.8 * 2 / np.sqrt(sizes)), abs=0.03
    )


def test_a_signal_is_a_plug_in_of_the_latent_variables():
    blocks = draw_sample("sbm", task="regression", n=30, signal=lambda classes: classes**2)
    assert np.array_equal(blocks.f, blocks.blocks**2)
    points = draw_sample("rdpg", n=30, signal=lambda x: x[:, 1])
    assert np.array_equal(points.f, points.positions[:, 1])


def plan_of(model, task="regression"):
    return make_plan({"seeds": 1, "task": task, "estimators": ["mean"], "model": model})


@pytest.mark.parametrize(
    ("model", "task", "key"),
    [
        ({"name": "lpm", "link_power": 2}, "regression", "link_power"),
        ({"name": "lpm", "link": ["box", "gaussian"], "link_power": [1, 2]}, "regression", "link_power"),
        ({"name": "lpm", "f": "cusp", "m": 3}, "regression", "m"),
        ({"name": "lpm", "a": 0.3}, "regression", "a"),
        ({"name": "lpm", "design": "circle", "high": 2}, "regression", "high"),
        ({"name": "lpm", "sigma2": 0, "noise": "laplace"}, "regression", "noise"),
        ({"name": "lpm", "latent_effect": 0, "m": 2}, "regression", "m"),
        ({"name": "lpm", "m": 2}, "graphon", "m"),
        ({"name": "sbm", "sigma2": 2}, "graphon", "sigma2"),
        ({"name": "rdpg", "neighbour_effect": 2}, "regression", "neighbour_effect"),
        ({"name": "dcsbm", "tail": 0, "max_weight": 5}, "regression", "max_weight"),
    ],
)
def test_a_parameter_with_no_effect_is_refused(model, task, key):
    with pytest.raises(InputError, match=f"model.{key} has no effect"):
        plan_of(model, task)


def test_a_parameter_that_acts_somewhere_in_the_grid_is_kept():
    assert len(plan_of({"name": "lpm", "link": ["box", "power"], "link_power": 2}).points) == 2
    assert len(plan_of({"name": "rdpg", "covariates": [0, 2], "neighbour_effect": 2}).points) == 2


def test_the_theory_refuses_labels_that_it_does_not_cover():
    from lpmsim.theory.gnw import problem_of

    with pytest.raises(lpmsim.NotApplicable, match="independent noise"):
        problem_of(peer_effect=0.5)
