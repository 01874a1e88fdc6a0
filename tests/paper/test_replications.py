"""The published designs in experiments/ run as they are shipped, at a small size."""

from pathlib import Path

import numpy as np
import pytest

import lpmsim
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def metric(design, name, point, seeds, *overrides):
    """Seeds x estimators."""
    plan = make_plan(EXPERIMENTS / design / "study.toml", overrides)
    cells = (Cell(plan, point, seed) for seed in range(seeds))
    return np.array([[cell.score(variant).metrics[name] for variant in plan.variants] for cell in cells])


def test_conformal_intervals_keep_their_level():
    coverage = metric("conformal", "coverage", 0, 60, "model.n=500", "model.rho=0.02", "plot.x=n")
    errors = coverage.std(axis=0) / np.sqrt(len(coverage))
    assert np.all(np.abs(coverage.mean(axis=0) - 181 / 201) < 4 * errors)  # 200 labels calibrate


def test_the_goodness_of_fit_test_sees_a_third_class_and_no_other():
    assert metric("goodness-of-fit", "reject", 0, 8).mean() < 0.3
    assert metric("goodness-of-fit", "reject", 7, 1).all()


@pytest.mark.parametrize("point", range(4))
def test_neighbourhood_smoothing_beats_the_mean(point):
    estimators = 'estimators=["mean", "nbs", "graphons.py:with_degrees"]'
    [[mean, *smoothed]] = metric("neighbourhood-smoothing", "rmse", point, 1, "model.n=400", estimators)
    assert max(smoothed) < mean


def test_residuals_help_where_they_are_alike_along_edges(tmp_path):
    sample = lpmsim.draw_sample("lpm", n=300, h_g=0.03, covariates=1, sigma2=0.1)
    edges, nodes = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    pairs = np.c_[sample.graph.sources, sample.graph.indices]
    np.savetxt(edges, pairs, "%d", ",", header="source,target", comments="")
    table = np.c_[np.arange(300), sample.covariates, sample.labels]
    np.savetxt(nodes, table, "%g", ",", header="node,x,label", comments="")
    files = f"model.graph='{edges}'", f"model.labels='{nodes}'"
    [[_, linear, _, propagated, auto]] = metric("residual-correlation", "r2", 0, 1, *files)
    assert min(propagated, auto) > linear + 0.1
