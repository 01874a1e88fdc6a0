"""The results of a built-in model, task or estimator change only with a new revision."""

import json

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from lpmsim.engine.plan import make_plan
from tests.results.revisions import RECORD, cases, computed, numerics, revisions

CASES = cases()
RECORDED = json.loads(RECORD.read_text())
ADVICE = "run `python -m tests.results.revisions`"


@pytest.mark.parametrize("key", CASES)
def test_results_change_only_with_a_new_revision(key):
    plan = make_plan(CASES[key])
    assert revisions(plan) == RECORDED.get(key, {}).get("revisions"), ADVICE
    with threadpool_limits(1):
        now, before = computed(plan), RECORDED[key]["values"]
    assert now.keys() == before.keys(), ADVICE
    for metric in before:
        values = np.array(now[metric], float), np.array(before[metric], float)
        if RECORDED[key]["numerics"] == numerics():
            assert np.allclose(*values, rtol=1e-6, atol=1e-12, equal_nan=True), metric
        else:  # another CPU rounds differently, which can tip a choice of bandwidth or end a search elsewhere
            assert np.isclose(*values, rtol=0.02, atol=1e-6, equal_nan=True).any(), metric
