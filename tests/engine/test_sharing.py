"""Work that cells share changes no row, is charged to each user, and is let go."""

import itertools

import numpy as np
import pytest

import lpmsim
from lpmsim.core import replicate
from lpmsim.engine import cell as cells
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from tests.engine.studies import study


@pytest.fixture
def memo(monkeypatch):
    """A function that gives the process a new, empty memo."""

    def renew():
        fresh = replicate.WorkerMemo()
        monkeypatch.setattr(replicate, "WORKER_MEMO", fresh)
        monkeypatch.setattr(cells, "WORKER_MEMO", fresh)
        return fresh

    return renew


def scores(plan, point):
    cell = Cell(plan, point, 1)
    return cell.sample.graph.indices, [repr(cell.score(variant)[:2]) for variant in plan.variants]


@pytest.mark.parametrize(
    "model",
    [
        {"name": "lpm", "n": 500, "h_g": [0.05, 0.1], "m": [1, 2], "sigma2": [0.5, 1.0]},
        {"name": "dcsbm", "n": 100, "degree": [8, 12], "peer_effect": [0.0, 0.5], "covariates": [0, 1]},
    ],
)
def test_a_graph_is_drawn_once_and_rows_are_those_of_cells_alone(model, memo):
    estimators = ["gnw", "enw-sp", "enw-spectral", *["nw-oracle"] * (model["name"] == "lpm")]
    plan = make_plan(study(estimators, model=model, task="regression", holdout=[0.2, 0.5]))
    memo()
    together = {point: scores(plan, point) for point in plan.order.tolist()}
    assert len({id(graph) for graph, _ in together.values()}) == 2
    for point, (_, found) in together.items():
        memo()
        assert scores(plan, point)[1] == found


def test_a_step_runs_once_advances_its_generator_and_is_charged_each_time(memo, monkeypatch):
    monkeypatch.setattr(replicate, "work_clock", itertools.count(step=7.0).__next__)
    calls, worker = [], memo()

    def step(values, rng):
        calls.append(1)
        return values + rng.random() + rng.spawn(1)[0].random()

    def estimator(values):
        rng = replicate.stream(0, "test")
        answer = lpmsim.shared(step, values, rng)
        answer += 1  # its own copy
        return answer.tolist(), rng.random(), rng.spawn(1)[0].random()

    alone = estimator(np.ones(3))
    assert [worker.call(estimator, np.ones(3)) for _ in range(3)] == [alone] * 3
    assert (len(calls), worker.saved) == (2, 7.0)
    assert worker.call(estimator, np.zeros(3)) != alone


def test_what_is_kept_is_bounded(memo, monkeypatch):
    monkeypatch.setattr(replicate, "SPARE_BYTES", 10**5)
    worker = memo()
    for start in range(100):
        worker.call(lpmsim.shared, np.negative, np.arange(start, start + 1000.0))
        assert 0 < sum(entry.value[0].nbytes for entry in worker._steps.values()) <= 10**5
