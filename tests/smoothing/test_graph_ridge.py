import numpy as np
import pytest

import lpmsim
from lpmsim.geometry import mle, shortest_paths
from lpmsim.kernels import jit
from lpmsim.smoothing import graph_ridge
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.stacking import FOLDS, Folds


@pytest.fixture(params=[0.01, 0.3], ids=["sparse", "dense"])
def problem(request):
    sample = lpmsim.sample_lpm(90, request.param)
    labels = np.where(np.arange(90) % 4, sample.labels, np.nan)
    return sample.graph, Folds.of(labels, np.random.default_rng(0))


def test_no_node_is_in_the_column_that_predicts_it(problem):
    _, folds = problem
    assert not folds.held_out(folds.trains).any()
    assert set(folds.trains.sum(axis=1)) == {0, FOLDS}


def test_laplacian_fits_solve_their_normal_equations(problem):
    graph, folds = problem
    laplacian = np.diag(graph.degrees) - graph.adjacency.toarray()
    ridge = GraphRidge(graph, folds)
    for penalty in 0.05, 2.0:
        fits = ridge.laplacian(penalty, pull=0.01, tolerance=1e-10)
        for fit, trains, y in zip(fits.T, folds.trains.T, folds.centred.T, strict=True):
            expected = np.linalg.solve(np.diag(trains + 0.01) + penalty * laplacian, y)
            np.testing.assert_allclose(fit, expected, atol=1e-7)


def test_neighbourhood_fits_are_ridge_regressions(problem):
    graph, folds = problem
    rows = graph.adjacency.toarray() / np.sqrt(graph.degrees.clip(1))[:, None]
    fits = GraphRidge(graph, folds).neighbourhoods(0.3, tolerance=1e-10)
    for fit, trains, y in zip(fits.T, folds.trains.T > 0, folds.centred.T, strict=True):
        X = rows[trains]
        expected = rows @ np.linalg.solve(X.T @ X + 0.3 * np.eye(90), X.T @ y[trains])
        np.testing.assert_allclose(fit, expected, atol=1e-7)


def test_a_long_path_takes_a_few_steps_whatever_the_penalty(monkeypatch):
    n, steps, product = 5000, [], GraphRidge._product
    monkeypatch.setattr(GraphRidge, "_product", lambda *arguments: steps.append(1) or product(*arguments))
    order, rng = np.random.default_rng(0).permutation(n), np.random.default_rng(1)
    folds = Folds.of(rng.normal(size=n), rng)
    GraphRidge(lpmsim.Graph.from_edges(n, order[1:], order[:-1]), folds).laplacian(1e5, 0.0, 1e-5)
    assert len(steps) <= 3


def test_a_fit_in_parts_is_the_same_on_any_number_of_cores(monkeypatch):
    sample = lpmsim.sample_lpm(1500, 0.05, d=2)

    def fit(cores):
        monkeypatch.setattr(jit, "threads", lambda: cores)
        return lpmsim.predict(lpmsim.Graph(sample.graph.indptr, sample.graph.indices), sample.labels)

    whole = fit(1)
    monkeypatch.setattr(graph_ridge, "_PART_NODES", 200)
    monkeypatch.setattr(mle, "_SHARE_NODES", 200)
    monkeypatch.setattr(shortest_paths, "_THREAD_WORK", 10**5)
    in_parts = fit(1)
    np.testing.assert_array_equal(fit(3), in_parts)
    assert np.mean((in_parts - whole) ** 2) < 0.05 * np.mean((whole - sample.f) ** 2)
