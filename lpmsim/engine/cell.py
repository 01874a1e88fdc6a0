"""One cell: draw a sample, and score estimators on it."""

import random
from dataclasses import fields, replace
from typing import Any

import numpy as np

from lpmsim.core.convert import as_graph
from lpmsim.core.declarations import takes
from lpmsim.core.graph import Graph
from lpmsim.core.sample import Sample, Score, Setting
from lpmsim.engine.grid import stream
from lpmsim.engine.plan import Plan, Variant
from lpmsim.kernels.jit import seed_numba, work_clock
from lpmsim.plugins.component import call_estimator, private_copies


class Cell:
    def __init__(self, plan: Plan, point: int, replicate: int) -> None:
        self._plan = plan
        self._point = plan.points[point]
        self._replicate = replicate
        self.sample = self._draw()
        self.trial = plan.task.pose(
            self.sample, plan.study.scoring, plan.study.holdout, self._stream("split")
        )

    def score(self, variant: Variant) -> tuple[Score, float]:
        """The variant's score, and its seconds, with the shared steps that it used."""
        answer, seconds = self.answer(variant, self.trial.data)
        return self.trial.score(answer), seconds

    def answer(self, variant: Variant, data: tuple[Any, ...]) -> tuple[Any, float]:
        estimator, setting = variant.component, self.trial.setting
        # Keyed by name, not label: variants of one estimator get common random numbers.
        purpose = f"estimator {estimator.name.rpartition(':')[2]}"
        if estimator.runs_plugins(variant.values):
            self._seed_global_generators(purpose)
            setting = _with_own_arrays(
                replace(setting, truth=setting.truth and _with_own_arrays(setting.truth))
            )
        arguments = variant.arguments(self._point, self._plan.leaders)
        data, rng = private_copies(data), self._stream(purpose)
        started = work_clock()
        answer = call_estimator(estimator.function, data, rng, setting, arguments)
        return answer, work_clock() - started + sum(
            item.memo.saved for item in data if isinstance(item, Graph)
        )

    def _draw(self) -> Sample:
        model = self._plan.model
        if model.runs_plugins(self._point):
            self._seed_global_generators("model")
        streams = [self._stream("model")]
        if takes(model.function, "design_rng"):
            streams.append(stream(self._plan.study.seed, "design"))
        sample = model.function(*streams, **model.arguments(self._point))
        if not isinstance(sample, Sample):
            raise TypeError(f"it returned {type(sample).__name__}, not lpmsim.Sample")
        if not isinstance(sample.graph, Graph | None):
            sample = replace(sample, graph=as_graph(sample.graph))
        if sample.positions is not None and getattr(sample.positions, "ndim", 0) != 2:
            sample = replace(sample, positions=np.reshape(sample.positions, (len(sample.positions), -1)))
        return sample

    def _stream(self, purpose: str) -> np.random.Generator:
        return stream(self._plan.study.seed, purpose, self._replicate)

    def _seed_global_generators(self, purpose: str) -> None:
        """Users' code may draw from these, or seed them. Either way its rows must repeat."""
        seed = int(self._stream(f"global {purpose}").integers(2**32))
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        seed_numba(seed)


def _with_own_arrays(record: Sample | Setting) -> Any:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    shared = {name: value for name, value in values.items() if isinstance(value, np.ndarray | Graph)}
    return replace(record, **dict(zip(shared, private_copies(tuple(shared.values())), strict=True)))
