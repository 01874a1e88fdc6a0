import numpy as np
import pytest

import lpmsim
from lpmsim.tasks.regression import estimators

SAMPLE = lpmsim.sample_lpm(60, 0.15)
LABELS = np.where(np.arange(60) % 5, SAMPLE.labels, np.nan)


def by_refitting(penalty):
    """Each node's fit with its own label hidden."""
    roughness = penalty * (np.diag(SAMPLE.graph.degrees) - SAMPLE.graph.adjacency.toarray())
    seen = ~np.isnan(LABELS) & ~np.eye(60, dtype=bool)
    return np.diag([np.linalg.solve(np.diag(row) + roughness, np.where(row, LABELS, 0)) for row in seen])


@pytest.mark.parametrize("penalty", [1e-3, 0.1, 30.0])
def test_it_equals_refitting_without_each_label(penalty):
    found = lpmsim.predict(SAMPLE.graph, LABELS, "laplacian", penalty=penalty)
    np.testing.assert_allclose(found, by_refitting(penalty), atol=1e-8)


def test_the_solver_for_large_graphs_agrees_at_unlabelled_nodes(monkeypatch):
    monkeypatch.setattr(estimators, "MAX_LEAVE_ONE_OUT_NODES", 0)
    found, unknown = lpmsim.predict(SAMPLE.graph, LABELS, "laplacian", penalty=0.1), np.isnan(LABELS)
    np.testing.assert_allclose(found[unknown], by_refitting(0.1)[unknown], atol=1e-3)


def test_the_chosen_penalty_is_nearly_the_best():
    sample = lpmsim.sample_lpm(400, 0.01)

    def error(**options):
        return np.mean((lpmsim.predict(sample.graph, sample.labels, "laplacian", **options) - sample.f) ** 2)

    assert error() < 1.25 * min(error(penalty=penalty) for penalty in np.geomspace(1e-3, 1e3, 13))
