"""Every estimator at a usual size and at ten times that, by the `seconds` that a sweep records."""

from collections.abc import Iterator
from typing import Any

from benchmarks.sampling import radius_for
from benchmarks.timing import Row
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from lpmsim.registry import ESTIMATORS

NEEDS_A_PLUG_IN = "enw"


def seconds(model: dict[str, Any], estimator: str, replicates: int) -> float:
    plan = make_plan({"model": model, "estimators": [estimator]})
    return min(Cell(plan, 0, seed).score(plan.variants[0])[1] for seed in range(replicates))


def rows() -> Iterator[Row]:
    models = {
        "regression": lambda n: {"name": "lpm", "n": n, "d": 2, "h_g": radius_for(20, n, 2)},
        "graphon": lambda n: {"name": "sbm", "n": n},
    }
    for task, model in models.items():
        for name in ESTIMATORS[task]:
            if name != NEEDS_A_PLUG_IN:
                for n, replicates in (500, 3), (5000, 1):
                    yield Row(f"`{name}` ({task}), n = {n}", seconds(model(n), name, replicates))
