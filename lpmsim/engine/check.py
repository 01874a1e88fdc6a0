"""The contract that every estimator must meet, as a check that users can run on their own."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lpmsim import registry
from lpmsim.core.declarations import task_traits
from lpmsim.core.errors import InputError, NotApplicable, describe_exception
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import Plan, Variant
from lpmsim.engine.study import parse_study
from lpmsim.plugins.component import Component, Estimator, checked_arguments, find_estimator
from lpmsim.plugins.sources import Sources


def check_estimator(
    estimator: Estimator,
    task: str | Callable[..., Any] = "regression",
    model: str | Callable[..., Any] | Mapping[str, Any] | None = None,
    **options: Any,
) -> list[str]:
    """What is wrong with an estimator, tried on a few small samples. An empty list means nothing.

    It checks that the task can score the answer, that one seed gives one answer, and that whatever the
    estimator declares is true, such as `loo`: a node's prediction does not follow its own label.

    estimator: a function, a plug-in reference or a built-in name.
    task: the same, for the task.
    model: the same, or a table with `name` and parameters. By default, the task's own examples.
    options: the estimator's.

    >>> check_estimator(lambda graph, labels, rng: rng.normal(size=graph.n))
    []
    """
    sources = Sources(Path.cwd())
    found = Component.named(task, registry.TASKS, "task", sources)
    checked_arguments(find_estimator(found.name, estimator, sources), options)
    examples = task_traits(found.function).examples or registry.EXAMPLES
    problems: dict[str, str] = {}
    for number, (sample, keys) in enumerate(({"the model": {"model": model}} if model else examples).items()):
        entry = {**options, "name": estimator, "label": "estimator"}
        try:
            plan = Plan(parse_study({**keys, "task": task, "seeds": 1, "estimators": [entry]}), sources)
        except NotApplicable:  # such as scoring that the estimator does not claim to support
            continue
        try:
            cell = Cell(plan, 0, 0)
        except Exception as error:
            raise InputError(
                f"the task cannot use {sample}: {describe_exception(error)}. Choose a model with --model"
            ) from error
        for variant in plan.variants:
            if problem := _problem(plan, cell, variant, typical=number == 0):
                problems.setdefault(problem, f"on {sample}: {problem}")
    return list(problems.values())


def _problem(plan: Plan, cell: Cell, variant: Variant, typical: bool) -> str | None:
    try:
        first, second = cell.score(variant), cell.score(variant)
        for name, metric in plan.metrics.items():
            if typical and metric.warning and first.metrics[name] == 1:
                return f"100% {metric.warning}"
        if repr((first.metrics, first.extras)) != repr((second.metrics, second.extras)):
            return "two calls with one seed disagree. Draw all random numbers from `rng`, and keep no state"
        return cell.verify(variant)
    except NotApplicable:
        return None
    except Exception as error:
        return describe_exception(error)
