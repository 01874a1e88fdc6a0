"""A study resolved into grid points and estimator variants, with every check that needs no simulation."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lpmsim import registry
from lpmsim.core.declarations import estimator_traits, model_traits
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.sample import Task
from lpmsim.engine.grid import Grid, Leaders, Point, column_type, model_points, point_id, stored_value
from lpmsim.engine.manifest import EXTRAS, FACTS, KEYS
from lpmsim.engine.study import Study, StudySource, label_of, read_study
from lpmsim.plugins.component import Component, find_estimator
from lpmsim.plugins.sources import Sources

MAX_VARIANTS = 1000


@dataclass(frozen=True)
class Variant:
    label: str
    family: str
    grid: Grid
    values: dict[str, Any]  # its options, without followers

    @property
    def component(self) -> Component:
        return self.grid.component

    @property
    def axes(self) -> dict[str, Any]:
        return {key: self.values.get(key) for key in self.grid.axes}

    def arguments(self, point: Point, leaders: Leaders) -> dict[str, Any]:
        followers = {
            key: self.grid.follow(key, self.values, leaders.value(leader, point))
            for key, leader in self.grid.follows.items()
        }
        return self.component.arguments(self.values | followers)


def estimator_variants(study: Study, task: str, sources: Sources) -> list[Variant]:
    variants: dict[str, Variant] = {}
    for entry in study.estimators:
        for variant in _expand(
            entry if isinstance(entry, Mapping) else {"name": entry}, study, task, sources
        ):
            if variant.label in variants:
                raise InputError(f'two estimators are labelled {variant.label!r}: give one a label = "..."')
            variants[variant.label] = variant
            if len(variants) > MAX_VARIANTS:
                raise InputError(f"estimators has more than the limit of {MAX_VARIANTS:,} variants")
    return list(variants.values())


def _expand(entry: Mapping[str, Any], study: Study, task: str, sources: Sources) -> Iterator[Variant]:
    if not isinstance(entry.get("name"), str):
        raise InputError(f'each of estimators is a name, or a table with name = "..."; found {dict(entry)}')
    family = label_of(entry)
    if not family.strip() or not family.isprintable():
        raise InputError(f"the label {family!r} should be one line of text")
    component = find_estimator(task, entry["name"], sources)
    _check_scoring(component, study.scoring)
    grid = Grid(
        component, {key: value for key, value in entry.items() if key not in ("name", "label")}, family
    )
    for values in grid:
        settings = ", ".join(f"{key}={_short(values.get(key))}" for key in grid.axes)
        yield Variant(f"{family}[{settings}]" if settings else family, family, grid, values)


def _short(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value)


def _check_scoring(estimator: Component, scoring: str) -> None:
    if scoring != "holdout" and not getattr(estimator_traits(estimator.function), scoring):
        raise InputError(
            f'{estimator.name} does not declare that it supports scoring = "{scoring}". '
            f'Use scoring = "holdout", or mark your function with @lpmsim.estimator({scoring}=True) '
            "and try it with `lpmsim check`"
        )


MAX_ROWS = 50_000_000


class Plan:
    """A cell is a grid point and a replicate; its number is `replicate * len(points) + point`."""

    def __init__(self, study: Study, sources: Sources, points: list[Point] | None = None) -> None:
        self.study = study
        self.sources = sources
        given = dict(study.model)
        name = given.pop("name", None)
        if not isinstance(name, str):
            raise InputError(f"model.name is required. Choices: {', '.join(registry.MODELS)}")
        self.model = Component.named(name, registry.MODELS, "model", sources)
        self.task_name = self._chosen_task()
        self.task: Task = registry.built_in(registry.TASKS, "task", self.task_name)
        if study.scoring not in self.task.scorings:
            raise unknown(f"scoring for the {self.task_name} task", study.scoring, self.task.scorings)
        self.grid = Grid(self.model, given, "model")
        for key in sorted(self.grid.options.keys() & {*KEYS, *FACTS, *EXTRAS, *self.task.metrics}):
            raise InputError(f"the model's parameter {key!r} has the name of a result column: rename it")
        self.variants = estimator_variants(study, self.task_name, sources)
        rows = len(self.grid) * study.max_seeds * len(self.variants)
        if rows > MAX_ROWS:
            raise InputError(
                f"the study has {rows:,} rows (points x seeds x estimators); the limit is {MAX_ROWS:,}"
            )
        self._check_plot()
        self.leaders = Leaders(self.grid, study.seed)
        self.points = points or list({repr(p): p for p in model_points(self.grid, self.leaders)}.values())

    def __reduce__(self) -> tuple[Any, ...]:
        # Functions cannot be pickled, so a worker finds them again from their names and sources.
        return Plan, (self.study, self.sources, self.points)

    def _chosen_task(self) -> str:
        tasks = model_traits(self.model.function).tasks
        if self.study.task not in (None, *tasks):
            raise unknown(f"task for model {self.model.name}", self.study.task, tasks)
        return self.study.task or tasks[0]

    def _check_plot(self) -> None:
        options = (key for variant in self.variants for key in variant.grid.options)
        columns = [*self.grid.options, *options, "estimator"]
        if self.study.plot and self.study.plot.x not in (None, *columns):
            raise unknown("plot.x", self.study.plot.x, dict.fromkeys(columns))

    @cached_property
    def parameter_types(self) -> dict[str, str]:
        return {
            key: column_type(option, [point[key] for point in self.points])
            for key, option in self.grid.options.items()
        }

    @cached_property
    def stored_points(self) -> list[Point]:
        """Each point's columns in the results."""
        types = self.parameter_types
        return [{key: stored_value(point[key], types[key]) for key in types} for point in self.points]

    @cached_property
    def point_ids(self) -> list[int]:
        return [point_id(values) for values in self.stored_points]

    @cached_property
    def memory(self) -> np.ndarray:
        """The estimated peak bytes of one cell at each point. Raises InputError past any size limit."""
        return np.array([self._memory_at(point) for point in self.points])

    def _memory_at(self, point: Point) -> float:
        size = model_traits(self.model.function).size(self.model.arguments(point))
        needs = []
        for variant in self.variants:
            arguments = variant.arguments(point, self.leaders)
            try:
                needs.append(estimator_traits(variant.component.function).memory(size, arguments))
            except InputError as error:
                raise InputError(f"{variant.label}: {error}") from None
        # An estimator's scratch space is freed, but what it shares with the others stays.
        return (
            size.memory
            + self.task.memory(size)
            + max(needs)
            + 0.25 * min(sum(needs) - max(needs), max(needs))
        )

    def describe(self, point: int) -> str:
        """A grid point by its values on the axes: "h_g=0.1, m=2"."""
        keys = [key for key in [*self.grid.axes, *self.grid.follows] if key not in self.grid.factors]
        return ", ".join(f"{key}={self.points[point][key]}" for key in keys) or "the one grid point"


def make_plan(source: StudySource, overrides: Iterable[str] = ()) -> Plan:
    study, base = read_study(source, overrides)
    return Plan(study, Sources(base))
