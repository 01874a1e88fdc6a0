"""A study resolved into grid points, estimators and metrics, with every check that needs no simulation."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from lpmsim import registry
from lpmsim.core.declarations import (
    REQUIRED,
    Metric,
    Size,
    Values,
    estimator_traits,
    metric_traits,
    model_traits,
    options_of,
    task_traits,
)
from lpmsim.core.errors import InputError, unknown
from lpmsim.engine.manifest import EXTRAS, FACTS, KEYS, MODEL, point_id, widest
from lpmsim.engine.study import KEYS as STUDY_KEYS
from lpmsim.engine.study import (
    MAX_POINTS,
    Bases,
    Grid,
    Precision,
    Study,
    StudySource,
    as_table,
    column_type,
    label_of,
    read_study,
    run_folder,
)
from lpmsim.plugins.component import Component, asked_for, checked_arguments, find_estimator
from lpmsim.plugins.sources import Sources, is_reference

MAX_VARIANTS = 1000
MAX_ROWS = 50_000_000
VERIFIED_POINTS = 12  # for each model: the grid points at which plug-ins' declarations are put to the test

_SCIKIT_LEARN_SUFFIXES = {"score": "higher", "error": "lower", "loss": "lower", "deviance": "lower"}


class Model:
    """One `[[model]]` table."""

    def __init__(self, entry: Any, sources: Sources, root_seed: int, alone: bool) -> None:
        given = as_table(entry)
        if "name" not in given:
            raise InputError(f"model.name is required. Choices: {', '.join(registry.MODELS)}")
        self.label = label_of(given)
        self.component = Component.named(given.pop("name"), registry.MODELS, "model", sources)
        self.traits = model_traits(self.component.function)
        if "label" not in options_of(self.component.function):
            given.pop("label", None)
        self.grid = Grid(self.component, given, "model" if alone else f"model.{self.label}")
        self.bases = Bases(self.grid, root_seed)
        if len(listed := [key for key in self.traits.paired if key in self.grid.axes]) > 1:
            raise InputError(
                f"model.{listed[0]} and model.{listed[1]} are both lists, which would try each with each: "
                "write one [[model]] table for each pair"
            )

    def settings(self, task: str) -> Iterator[dict[str, Any]]:
        """The parameters at each of its grid points."""
        order = self.bases.following_order()
        settle = _for_task(self.traits.settle, task) if self.traits.settle else None
        for values in self.grid:
            for key in order:
                values[key] = self.grid.follow(key, values, self.bases.value(self.grid.follows[key], values))
            yield self.grid.values_used(values, settle)

    def refuse_ignored(self, settings: list[dict[str, Any]], task: str, followed: Collection[str]) -> None:
        """Refuse a parameter that is set, yet has no effect at any of these grid points."""
        if self.traits.ignored is None:
            return
        own = options_of(self.component.function)
        unused = {key for key, option in own.items() if any(each[key] != option.default for each in settings)}
        unused -= {*followed, *self.grid.follows.values()}
        for values in settings:
            if not unused:
                return
            reasons = _for_task(self.traits.ignored, task)(self.component.arguments(values))
            unused = (unused & reasons.keys()) - self.component.options_of_parts(values)
        if unused:
            raise InputError(f"model.{min(unused)} has no effect {reasons[min(unused)]}: leave it out")

    def size(self, parameters: Values, task: str) -> Size:
        if self.traits.size is None:
            return Size(n=0)
        return _for_task(self.traits.size, task)(self.component.arguments(parameters))


def _for_task(function: Callable[..., Any], task: str) -> Callable[[Values], Any]:
    return partial(function, **asked_for(function, {"task": task}, 1))


class Point(NamedTuple):
    model: int  # its place in `Plan.models`
    parameters: dict[str, Any]  # the model's
    options: dict[str, Any]  # the task's


@dataclass(frozen=True)
class Variant:
    """An estimator with one value for each option."""

    label: str
    family: str  # the label without its grid values
    grid: Grid
    values: dict[str, Any]  # its options, but for those that follow the grid point

    @property
    def component(self) -> Component:
        return self.grid.component

    @property
    def axes(self) -> dict[str, Any]:
        return {key: self.values.get(key) for key in self.grid.axes}

    @cached_property
    def runs_plugins(self) -> bool:
        return self.component.runs_plugins(self.values)

    @cached_property
    def fixed_arguments(self) -> dict[str, Any]:
        return self.component.arguments(self.values)

    @cached_property
    def purpose(self) -> str:
        """What keys its random numbers: the name, not the label, so that variants have them in common."""
        return f"estimator {self.component.name.rpartition(':')[2]}"


class OwnMetric(NamedTuple):
    """One of a study's `metrics`."""

    declared: Metric
    function: Callable[[Any, Any], Any]
    code: Callable[[], str]


class Plan:
    """A cell is a grid point and a replicate; its number is `replicate * len(points) + point`."""

    def __init__(self, study: Study, sources: Sources, points: list[Point] | None = None) -> None:
        self.study = study
        self.sources = sources
        self.models = [Model(entry, sources, study.seed, len(study.model) == 1) for entry in _models(study)]
        _check_distinct("models", [model.label for model in self.models])
        self.task = self._chosen_task()
        self.traits = task_traits(self.task.function)
        self.task_grid = self._task_grid()
        self.own_metrics = _own_metrics(study.metrics, self.traits.metrics, sources)
        self._parameters = dict.fromkeys(key for model in self.models for key in model.grid.options)
        declared = [replace(metric, name=self.column(metric.name)) for metric in self.traits.metrics]
        declared += [metric.declared for metric in self.own_metrics]
        self.metrics = {metric.name: metric for metric in declared}
        variants = _variants(study, self.task.name, sources)
        self.dropped = [variant.label for variant in variants if variant.label in study.drop]
        self.variants = [variant for variant in variants if variant.label not in study.drop]
        if not self.variants:
            raise InputError("every estimator is dropped")
        self._check_size()
        self._check_names([metric.name for metric in declared])
        self.points = points or list({repr(point): point for point in self._all_points()}.values())
        if points is None:
            self._admit_estimators()
        self.share: np.ndarray | None = None  # in a shard: replicates x points, True for its cells

    def __reduce__(self) -> tuple[Any, ...]:
        # Functions cannot be pickled, so a worker finds them again from their names and sources.
        known = {"verified_cells": self.verified_cells, "has_own_graph": self.has_own_graph}
        return Plan, (self.study, self.sources, self._points_for_workers()), known

    def _points_for_workers(self) -> list[Point]:
        """Without defaults that are plug-ins' own objects, which the functions have anyway."""
        of_task = _object_defaults(self.task_grid)
        of_models = [_object_defaults(model.grid) for model in self.models]
        if not of_task and not any(of_models):
            return self.points
        return [
            Point(model, _without(parameters, of_models[model]), _without(options, of_task))
            for model, parameters, options in self.points
        ]

    def _chosen_task(self) -> Component:
        name = self.study.task or (self.models[0].traits.tasks or [*registry.TASKS])[0]
        task = Component.named(name, registry.TASKS, "task", self.sources)
        if not task_traits(task.function).metrics:
            raise InputError(f'{task.name} is not a task: mark it with @lpmsim.task(metrics=["..."])')
        for model in self.models:
            if model.traits.tasks and not task.plugin and task.name not in model.traits.tasks:
                raise unknown(f"task for model {model.component.name}", task.name, model.traits.tasks)
        return task

    def _task_grid(self) -> Grid:
        own = self.task.known_options(self.study.options)
        if taken := [key for key in own if key in STUDY_KEYS]:
            raise InputError(f"the task's option {taken[0]!r} has the name of a study's key: rename it")
        for key in self.study.options:
            if key not in own:
                if others := [name for name in registry.TASKS if key in _built_in_options(name)]:
                    raise InputError(
                        f"{key} is an option of the {others[0]} task, and has no effect on {self.task.name}: "
                        "leave it out"
                    )
                raise unknown(f"study key for the {self.task.name} task", key, [*STUDY_KEYS, *own])
        return Grid(self.task, self.study.options, "")

    def column(self, name: str) -> str:
        """The column of a task's metric or option. A model's parameter has first claim on a name."""
        return f"task_{name}" if name in self._parameters else name

    def columns(self, of_task: Mapping[str, Any]) -> dict[str, Any]:
        if self._parameters.keys().isdisjoint(of_task):
            return dict(of_task)
        return {self.column(name): value for name, value in of_task.items()}

    def _check_size(self) -> None:
        points = sum(len(model.grid) for model in self.models) * len(self.task_grid)
        if points > MAX_POINTS:
            raise InputError(f"the study has {points:,} grid points; the limit is {MAX_POINTS:,}")
        if (rows := points * self.study.max_seeds * len(self.variants)) > MAX_ROWS:
            raise InputError(
                f"the study has {rows:,} rows (points x seeds x estimators); the limit is {MAX_ROWS:,}"
            )

    def _check_names(self, metrics: list[str]) -> None:
        """No column may have two meanings, and the study may refer only to what exists."""
        parameters, of_task = self._parameters, self.columns(self.task_grid.options)
        owners = dict.fromkeys([*KEYS, *FACTS, *EXTRAS, MODEL], "a result column")
        kinds = {"metric": metrics, "task's option": of_task, "model's parameter": parameters}
        for kind, names in kinds.items():
            for name in names:
                if name in owners:
                    raise InputError(f"the {kind} {name!r} has the name of {owners[name]}: rename it")
                owners[name] = "a result column" if kind == "metric" else f"a {kind}"
        options = [key for variant in self.variants for key in variant.grid.options]
        axes = dict.fromkeys([*parameters, *of_task, *options, MODEL, "estimator"])
        if self.study.plot and self.study.plot.x not in (None, *axes):
            raise unknown("plot.x", self.study.plot.x, axes)
        if self.precision_metric not in metrics:
            raise unknown("seeds.metric", self.precision_metric, metrics)

    @property
    def precision_metric(self) -> str:
        seeds = self.study.seeds
        return (isinstance(seeds, Precision) and seeds.metric) or next(iter(self.metrics))

    def _all_points(self) -> Iterator[Point]:
        grid, settings = self.task_grid, list(self.task_grid)
        for number, model in enumerate(self.models):
            for parameters in model.settings(self.task.name):
                for values in settings:
                    values = values | self._following(grid, values, Point(number, parameters, values))
                    yield Point(number, parameters, grid.values_used(values, self.traits.settle, parameters))

    def _following(self, grid: Grid, values: Values, point: Point) -> dict[str, Any]:
        """The values in a task's or an estimator's grid that follow the grid point."""
        bases, options = self.models[point.model].bases, self.columns(point.options) if grid.follows else {}
        return {
            key: grid.follow(
                key, values, options[base] if base in options else bases.value(base, point.parameters)
            )
            for key, base in grid.follows.items()
        }

    def _admit_estimators(self) -> None:
        if self.traits.admit is None:
            return
        for options in {repr(point.options): point.options for point in self.points}.values():
            for component in {variant.family: variant.component for variant in self.variants}.values():
                try:
                    self.traits.admit(estimator_traits(component.function), options)
                except InputError as error:
                    raise type(error)(f"{component.name} {error}") from None

    def settings_of(self, model: int) -> list[dict[str, Any]]:
        return [point.parameters for point in self.points if point.model == model]

    def arguments(self, variant: Variant, point: Point) -> dict[str, Any]:
        """An estimator's keyword arguments at a grid point."""
        if not variant.grid.follows:
            return variant.fixed_arguments
        return variant.component.arguments(
            variant.values | self._following(variant.grid, variant.values, point)
        )

    def left_to_the_task(self, variant: Variant) -> list[str]:
        """Its unset options that the task may fill: those with no value, or that the study gives the task."""
        return [
            key
            for key, value in variant.values.items()
            if key not in variant.grid.given and (value is None or key in self.study.options)
        ]

    @cached_property
    def parameter_types(self) -> dict[str, str]:
        """The columns that make a grid point, with their Arrow types."""
        types = {MODEL: "string"} if len(self.models) > 1 else {}
        for number, model in enumerate(self.models):
            settings = self.settings_of(number)
            for key, option in model.grid.options.items():
                kind = column_type(option, [values[key] for values in settings])
                types[key] = widest(types.get(key, kind), kind)
        for key, option in self.task_grid.options.items():
            types[self.column(key)] = column_type(option, [point.options[key] for point in self.points])
        return types

    @cached_property
    def point_values(self) -> list[dict[str, Any]]:
        """Each point's model label, parameters and task options."""
        return [
            {MODEL: self.models[p.model].label, **p.parameters, **self.columns(p.options)}
            for p in self.points
        ]

    @cached_property
    def point_ids(self) -> list[int]:
        return [point_id(values) for values in self.point_values]

    @cached_property
    def _graph_of(self) -> np.ndarray:
        """For each point, a number that those with the same graph have in common."""
        graphs: dict[str, int] = {}
        numbers = []
        for model, parameters, _ in self.points:
            ignored = self.models[model].traits.same_graph
            key = repr([model, *(value for key, value in parameters.items() if key not in ignored)])
            numbers.append(graphs.setdefault(key, len(graphs)))
        return np.array(numbers)

    @cached_property
    def has_own_graph(self) -> list[bool]:
        """For each point: whether its model's declarations show that no other cell will want its graph."""
        alone = np.bincount(self._graph_of)[self._graph_of] == 1
        declared = [bool(self.models[point.model].traits.same_graph) for point in self.points]
        return (alone & declared).tolist()

    @cached_property
    def order(self) -> np.ndarray:
        """The points in a fixed shuffled order, so that partial results and the time left are representative.

        Those with the same graph stay together, so that a worker can draw it once.
        """
        shuffled = np.random.default_rng(0).permutation(self._graph_of.max() + 1)
        return np.argsort(shuffled[self._graph_of], kind="stable")

    @cached_property
    def verified_cells(self) -> frozenset[int]:
        """The cells in which plug-ins' declarations are verified: the first at a spread of grid points."""
        count = len(self.points)
        share = np.ones((1, count), bool) if self.share is None else self.share
        model_of, cells = np.array([point.model for point in self.points]), set[int]()
        for number in range(len(self.models)):
            points = np.flatnonzero(share.any(axis=0) & (model_of == number))
            spread = np.linspace(0, len(points) - 1, min(len(points), VERIFIED_POINTS)).round().astype(int)
            cells |= {int(share[:, point].argmax()) * count + int(point) for point in points[spread]}
        return frozenset(cells)

    @cached_property
    def memory(self) -> np.ndarray:
        """The estimated peak bytes of one cell at each point. Raises InputError past any size limit."""
        return np.array([self.memory_at(point, self.size(point)) for point in self.points])

    def size(self, point: Point) -> Size:
        return self.models[point.model].size(point.parameters, self.task.name)

    def memory_at(self, point: Point, size: Size) -> float:
        needs = []
        for variant in self.variants:
            arguments = self.arguments(variant, point)
            try:
                needs.append(estimator_traits(variant.component.function).memory(size, arguments))
            except InputError as error:
                raise InputError(f"{variant.label}: {error}") from None
        # An estimator's scratch space is freed, but what it shares with the others stays.
        shared = 0.25 * min(sum(needs) - max(needs), max(needs))
        return size.memory + self.traits.memory(size, point.options) + max(needs) + shared

    def describe(self, point: int) -> str:
        """A grid point by its values on the axes: "h_g=0.1, m=2"."""
        keys = [MODEL] if len(self.models) > 1 else []
        for grid, column in (
            (self.models[self.points[point].model].grid, str),
            (self.task_grid, self.column),
        ):
            keys += [column(key) for key in [*grid.axes, *grid.follows] if key not in grid.factors]
        return ", ".join(f"{key}={self.point_values[point][key]}" for key in keys) or "the one grid point"


def _object_defaults(grid: Grid) -> dict[str, Any]:
    plain = NoneType, bool, int, float, str
    defaults = {key: option.default for key, option in grid.options.items() if option.default is not REQUIRED}
    return {key: default for key, default in defaults.items() if type(default) not in plain}


def _without(values: Values, defaults: Values) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not defaults.get(key, REQUIRED)}


def make_plan(source: StudySource, overrides: Iterable[str] = (), drop: Iterable[str] = ()) -> Plan:
    study, sources = read_study(source, overrides)
    plan = Plan(study.model_copy(update={"drop": list(dict.fromkeys([*study.drop, *drop]))}), sources)
    if not run_folder(source):  # whatever a folder was made with, it must be able to go on
        grids = [plan.task_grid, *(variant.grid for variant in plan.variants)]
        followed = {base for grid in grids for base in grid.follows.values()}
        for number, model in enumerate(plan.models):
            model.refuse_ignored(plan.settings_of(number), plan.task.name, followed)
    return plan


def _built_in_options(task: str) -> Collection[str]:
    return options_of(registry.built_in(registry.TASKS, "task", task))


def _check_distinct(kind: str, labels: list[str]) -> None:
    seen: set[str] = set()
    for label in labels:
        if label in seen:
            raise InputError(f'two {kind} are labelled {label!r}: give one a label = "..."')
        seen.add(label)


def _models(study: Study) -> list[Any]:
    dropped = set(study.drop) - {label_of(as_table(entry)) for entry in study.estimators}
    if not (kept := [entry for entry in study.model if label_of(as_table(entry)) not in dropped]):
        raise InputError("every model is dropped")
    return kept


def _variants(study: Study, task: str, sources: Sources) -> list[Variant]:
    """The estimators, with each list of option values expanded."""
    variants: list[Variant] = []
    for entry in map(as_table, study.estimators):
        if not (isinstance(entry.get("name"), str) or callable(entry.get("name"))):
            raise InputError(f'each of estimators is a name, or a table with name = "..."; found {entry}')
        if (family := label_of(entry)) in study.drop:
            continue
        given = {key: value for key, value in entry.items() if key not in ("name", "label")}
        grid = Grid(find_estimator(task, entry["name"], sources), given, family)
        if len(variants) + len(grid) > MAX_VARIANTS:
            raise InputError(f"estimators has more than the limit of {MAX_VARIANTS:,} variants")
        for values in grid:
            settings = ", ".join(f"{key}={_short(values.get(key))}" for key in grid.axes)
            variants.append(Variant(f"{family}[{settings}]" if settings else family, family, grid, values))
    _check_distinct("estimators", [variant.label for variant in variants])
    return variants


def _short(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value)


def _own_metrics(entries: list[Any], declared: tuple[Metric, ...], sources: Sources) -> list[OwnMetric]:
    """The plug-ins among a study's `metrics`. It may list the task's own too, which are always computed."""
    metrics, names = [], [metric.name for metric in declared]
    for entry in entries:
        if not isinstance(entry, str) or is_reference(entry):
            metrics.append(_own_metric(as_table(entry), sources))
        elif entry.lower() not in map(str.lower, names):
            raise unknown("metric", entry, [*names, "mine.py:function"])
    return metrics


def _own_metric(entry: Mapping[str, Any], sources: Sources) -> OwnMetric:
    component = Component.named(entry.get("name"), {}, "metric", sources)
    options = {key: value for key, value in entry.items() if key not in ("name", "label", "better", "share")}
    traits = metric_traits(component.function)
    better = (
        entry.get("better") or traits.better or _SCIKIT_LEARN_SUFFIXES.get(component.name.rpartition("_")[2])
    )
    if not isinstance(share := entry.get("share", traits.share), bool | None):
        raise InputError(f"{label_of(entry)}.share = {share!r}: should be true or false")
    return OwnMetric(
        Metric(label_of(entry), better, share),  # type: ignore[arg-type]
        partial(component.function, **checked_arguments(component, options)),
        lambda: json.dumps([sorted(component.code(1, [options]).values()), options], sort_keys=True),
    )
