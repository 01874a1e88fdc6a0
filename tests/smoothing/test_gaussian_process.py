import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lpmsim.kernels.regression import matern
from lpmsim.smoothing import gaussian_process as module
from lpmsim.smoothing.gaussian_process import gaussian_process

RNG, N = np.random.default_rng(0), 3000
POINTS, GROUPS = RNG.random((N, 2)), RNG.choice(4, N, p=[0.9, 0.09, 0.009, 0.001])
F = np.sin(5 * POINTS[:, 0]) * POINTS[:, 1]
NOISE = np.where(RNG.random(N) < 0.7, RNG.normal(0, 0.3, N), np.nan)
LANDMARKS = np.flatnonzero(~np.isnan(NOISE))[:80]


@pytest.mark.parametrize("smooth", [True, False])
def test_the_kernel_matches_its_formula(smooth):
    r, groups, columns = cdist(9 * POINTS[:50], 9 * POINTS[:21]), GROUPS.astype(np.int32), np.empty((50, 21))
    matern(9 * POINTS[:50].T.copy(), groups[:50], 9 * POINTS[:21].T.copy(), groups[:21], smooth, columns)
    expected = (1 + smooth * (r + r * r / 3)) * np.exp(-r) * (groups[:50, None] == groups[:21])
    np.testing.assert_allclose(columns, expected, rtol=1e-12)


def test_sharing_sites_costs_little(monkeypatch):
    exact = gaussian_process(POINTS, GROUPS, F + NOISE, LANDMARKS)
    monkeypatch.setattr(module, "MOST_SITES", 800)
    shared = gaussian_process(POINTS, GROUPS, F + NOISE, LANDMARKS)
    assert np.mean((shared - exact) ** 2) < 0.05 * np.var(exact - F)


@pytest.mark.parametrize("sites", [800, N])
def test_a_nodes_own_label_does_not_move_its_prediction(monkeypatch, sites):
    monkeypatch.setattr(module, "MOST_SITES", sites)
    line = POINTS[:, :1]  # in more dimensions, every label has a say in the metric
    nodes, labels = np.flatnonzero(~np.isnan(NOISE))[100:104], F + NOISE

    def moves(node):
        changed = labels + 0.3 * (np.arange(N) == node)
        return (gaussian_process(line, GROUPS, changed, LANDMARKS) - before)[node] / 0.3

    before = gaussian_process(line, GROUPS, labels, LANDMARKS)
    leverage = 8 / 2000  # about what they would move by, if the label counted
    assert np.mean([abs(moves(node)) for node in nodes]) < 0.15 * leverage
