"""Every estimator at a usual size and at ten times that, by the `seconds` that a sweep records."""

from collections.abc import Iterator
from typing import Any

from benchmarks.sampling import radius_for
from benchmarks.timing import Row
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from lpmsim.registry import ESTIMATORS

SKIPPED = "enw"  # it needs a plug-in


def seconds(model: dict[str, Any], task: str, estimator: str, replicates: int) -> float:
    if ".covariates:" in ESTIMATORS[task][estimator]:
        model = model | {"covariates": 3}
    plan = make_plan({"model": model, "task": task, "estimators": [estimator]})
    return min(Cell(plan, 0, seed).score(plan.variants[0]).seconds for seed in range(replicates))


def rows() -> Iterator[Row]:
    models = {
        "regression": lambda n: {"name": "lpm", "n": n, "d": 2, "h_g": radius_for(20, n, 2)},
        "graphon": lambda n: {"name": "sbm", "n": n},
    }
    for task, model in models.items():
        for name in ESTIMATORS[task]:
            if name != SKIPPED:
                for n, replicates in (500, 3), (5000, 1):
                    yield Row(f"`{name}` ({task}), n = {n}", seconds(model(n), task, name, replicates))
