import numpy as np
import pytest
from scipy import spatial, stats

from lpmsim.geometry.points import TURN, align_angles, distances_between, on_circle, procrustes


@pytest.mark.parametrize("d", [1, 2, 3])
def test_procrustes_matches_scipy(d):
    rng = np.random.default_rng(d)
    truth = rng.random((40, d))
    estimate = (
        7 - 3 * truth @ stats.ortho_group.rvs(d, random_state=rng).reshape(d, d) + 0.1 * rng.random((40, d))
    )
    aligned, scale = procrustes(estimate, truth)
    disparity = ((aligned - truth) ** 2).sum() / ((truth - truth.mean(axis=0)) ** 2).sum()
    assert disparity == pytest.approx(spatial.procrustes(truth, estimate)[2])
    assert spatial.distance.pdist(aligned) == pytest.approx(scale * spatial.distance.pdist(estimate))


def test_coincident_estimates_land_on_the_centroid():
    aligned, scale = procrustes(np.full((3, 2), 0.1), np.eye(3)[:, :2])
    assert scale == 0
    assert aligned == pytest.approx(np.full((3, 2), 1 / 3))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("turn", [0.0, 2.0, np.pi])
def test_no_rotation_or_reflection_beats_the_circle_alignment(sign, turn):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, TURN, 30)
    estimate = sign * truth + turn + rng.uniform(-0.4, 0.4, 30)

    def worst(angles):
        return distances_between(on_circle(angles), on_circle(truth), circular=True).max()

    searched = min(worst(side * estimate + shift) for side in (1, -1) for shift in np.arange(0, TURN, 0.01))
    assert searched - 0.005 <= worst(align_angles(estimate, truth)) <= searched + 1e-12
