"""One cell: draw a sample, let the task hide part of it, and score estimators on the rest."""

import random
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lpmsim import registry
from lpmsim.core.declarations import SEED, Metric, Option, Seed, Values, estimator_traits
from lpmsim.core.errors import InputError, describe_exception, unknown
from lpmsim.core.graph import Graph
from lpmsim.core.replicate import WORKER_MEMO, private_copy, stream
from lpmsim.core.sample import Sample, Trial
from lpmsim.engine.plan import Model, Plan, Variant
from lpmsim.kernels.jit import seed_numba, work_clock
from lpmsim.plugins.component import asked_for
from lpmsim.plugins.sources import Sources


class Score(NamedTuple):
    metrics: dict[str, float | None]  # each of the plan's, in its order
    extras: Mapping[str, float]
    seconds: float  # the estimator's, with the shared steps that it used


class Cell:
    def __init__(self, plan: Plan, point: int, replicate: int) -> None:
        self._plan = plan
        self._point = plan.points[point]
        self._streams = _Streams(plan.study.seed, replicate)
        with WORKER_MEMO.drawing(self._streams, keep=not plan.has_own_graph[point]):
            model = plan.models[self._point.model]
            self.sample = _draw(model, self._point.parameters, plan.task.name, self._streams)
        self.trial = self._hide()

    def _hide(self) -> Trial:
        task, options = self._plan.task, self._point.options
        if not (task.plugin or isinstance(self.sample, Sample)):
            raise TypeError(f"it returned {type(self.sample).__name__}, not lpmsim.Sample")
        rng = self._streams.for_calling("split", task.runs_plugins(options))
        trial = task.function(self.sample, rng, **task.arguments(options))
        if not isinstance(trial, Trial):
            raise TypeError(f"{task.name} returned {type(trial).__name__}, not lpmsim.Trial")
        return trial

    def facts(self) -> tuple[int | None, int | None]:
        """The edges and components of the sample's graph, or else of the first among the data."""
        for graph in (getattr(self.sample, "graph", None), *self.trial.data):
            if isinstance(graph, Graph):
                return graph.edges, graph.private().components
        return None, None

    def score(self, variant: Variant) -> Score:
        return self.judge(*self.answer(variant, self.trial.data))

    def answer(self, variant: Variant, data: tuple[Any, ...]) -> tuple[Any, float]:
        """The estimator's answer, and its seconds."""
        estimator, trial = variant.component, self.trial
        offered = trial.context
        if estimator_traits(estimator.function).oracle:
            offered = {"truth": self.sample, **offered, **trial.oracle_context}
        asked = asked_for(estimator.function, offered, len(data) + 1)
        if variant.runs_plugins:
            asked |= {name: offered[name] for name in self._plan.left_to_the_task(variant) if name in offered}
            asked = {name: private_copy(value) for name, value in asked.items()}
        rng = self._streams.for_calling(variant.purpose, variant.runs_plugins)
        arguments, data = self._plan.arguments(variant, self._point), tuple(map(private_copy, data))
        started = work_clock()
        answer = WORKER_MEMO.call(estimator.function, *data, rng, **arguments | asked)
        seconds = work_clock() - started + WORKER_MEMO.saved
        return answer, seconds + sum(item.memo.saved for item in data if isinstance(item, Graph))

    def judge(self, answer: Any, seconds: float) -> Score:
        found = self.trial.score(answer)
        if not isinstance(found, dict | Mapping):
            raise InputError(f"the task's score is {type(found).__name__}, not a dict of its metrics")
        found = self._plan.columns(found)
        extras = found.pop("extras", {})
        if self._plan.own_metrics:
            found |= self._own_metrics(answer)
        metrics: dict[str, float | None] = dict.fromkeys(self._plan.metrics)
        for name, value in found.items():
            if name not in metrics:
                raise unknown("metric in the task's score", name, metrics)
            if value is not None:
                metric = self._plan.metrics[name]
                plain = type(value) is float and not (metric.whole or metric.share)
                metrics[name] = value if plain else _number(value, metric)
        return Score(metrics, extras, seconds)

    def _own_metrics(self, answer: Any) -> dict[str, Any]:
        pair, values = tuple(self.trial.scored(answer)) if self.trial.scored else (self.sample, answer), {}
        for metric in self._plan.own_metrics:
            self._streams.seed_global_generators(f"metric {metric.declared.name}")
            try:
                values[metric.declared.name] = metric.function(*private_copy(pair))
            except MemoryError:
                raise
            except Exception as error:
                raise InputError(f"metric {metric.declared.name}: {describe_exception(error)}") from error
        return values

    def verify(
        self, variant: Variant, limit: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> str | None:
        """What is untrue in a plug-in's declarations, if anything. Each call runs under its own `limit`."""
        if self.trial.verify is None:
            return None

        def call(*data: Any) -> Any:
            with limit():
                return self.answer(variant, data)[0]

        return self.trial.verify(call, estimator_traits(variant.component.function))


def _number(value: Any, metric: Metric) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        raise InputError(f"the metric {metric.name} is {type(value).__name__}, not one number") from None
    if metric.whole and not (number.is_integer() or np.isnan(number)):
        raise InputError(f"the metric {metric.name} is {number}, but is declared whole")
    if metric.share and (number < 0 or number > 1 + 1e-9):
        raise InputError(f"the metric {metric.name} is {number}, but is declared a share")
    return number


class _Streams(NamedTuple):
    """The random numbers of one replicate."""

    root: int
    replicate: int

    def for_calling(self, purpose: str, runs_plugins: bool) -> np.random.Generator:
        if runs_plugins:
            self.seed_global_generators(purpose)
        return stream(self.root, purpose, self.replicate)

    def seed_global_generators(self, purpose: str) -> None:
        """Users' code may draw from these, or seed them. Either way its rows must repeat."""
        seed = int(stream(self.root, f"global {purpose}", self.replicate).integers(2**32))
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        seed_numba(seed)


def _draw(model: Model, parameters: Values, task: str, streams: _Streams) -> Any:
    component = model.component
    asked = asked_for(component.function, {"design_rng": None, "task": task}, 1)
    if "design_rng" in asked:
        asked["design_rng"] = stream(streams.root, "design")
    rng = streams.for_calling("model", component.runs_plugins(parameters))
    return component.function(rng, **asked, **component.arguments(parameters))


def draw_sample(
    model: str | Callable[..., Any],
    replicate: int = 0,
    *,
    seed: int = 0,
    task: str | None = None,
    **parameters: Any,
) -> Any:
    """Draw a model's sample, exactly as one replicate of a study would. Built-in models give a Sample.

    model: a built-in name, a plug-in reference such as "mine.py:lattice", or the function.
    replicate: the study's `seed` column, from 0.
    seed: the study's root `seed`.
    task: the study's task. By default, the first of the model's tasks that can use these parameters.
    parameters: the model's own, with one value each.

    >>> draw_sample("sbm", replicate=3, n=60, k=2).blocks.shape
    (60,)
    """
    streams = _Streams(SEED.check(seed, "seed"), Option("replicate", Seed, 0).check(replicate, "replicate"))
    plain = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in parameters.items()}
    found = Model({"name": model, **plain}, Sources(Path.cwd()), streams.root, alone=True)
    if len(found.grid) > 1:
        raise InputError(f"model.{found.grid.axes[0]} has several values, and one sample needs one")
    refusals = []
    for name in [task] if task else found.traits.tasks or [*registry.TASKS]:
        try:
            [values] = found.settings(name)
            found.refuse_ignored([values], name, followed=())
            break
        except InputError as refusal:
            refusals.append(refusal)
    else:
        raise refusals[0]
    found.size(values, name)  # refuses a sample past the model's limits
    state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        return _draw(found, values, name, streams)
    finally:
        random.setstate(state[0])
        np.random.set_state(state[1])  # noqa: NPY002
