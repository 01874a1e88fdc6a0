"""The contract that every estimator must meet, as a check that users can run on their own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lpmsim import registry
from lpmsim.core.declarations import estimator_traits
from lpmsim.core.errors import NotApplicable, describe_exception
from lpmsim.core.sample import Scoring, Trial
from lpmsim.models.lpm import sample_lpm
from lpmsim.plugins.component import Estimator, checked_arguments, find_estimator, run_estimator

_NODES = 50
_LENGTH_SCALES = {
    "a connected graph": 0.15,
    "a graph with isolated nodes": 0.01,
    "a nearly complete graph": 5.0,
}
_NUDGE = 1e-3

Estimate = Callable[[Trial], Any]


def check_estimator(estimator: Estimator, task: str = "regression", **options: Any) -> list[str]:
    """What is wrong with an estimator, tried on a few small graphs. An empty list means nothing.

    It checks the answer's shape, that it is not all NaN, that one seed gives one answer, and, if the
    estimator declares `loo`, that a node's prediction does not follow its own label.
    """
    pose = registry.built_in(registry.TASKS, "task", task).pose
    found = find_estimator(task, estimator)
    checked_arguments(found, options)
    scorings: list[Scoring] = ["holdout"]
    if task == "regression" and estimator_traits(found.function).loo:
        scorings.append("loo")

    def estimate(trial: Trial) -> Any:
        return run_estimator(task, found.function, trial.data, options, 0, trial.setting)

    problems: dict[str, str] = {}
    for graph, h_g in _LENGTH_SCALES.items():
        for scoring in scorings:
            trial = pose(sample_lpm(n=_NODES, h_g=h_g), scoring, 0.2, np.random.default_rng(0))
            for problem in _problems(estimate, trial):
                problems.setdefault(problem, f"on {graph}, with {scoring} scoring: {problem}")
    return list(problems.values())


def _problems(estimate: Estimate, trial: Trial) -> Iterator[str]:
    try:
        score = trial.score(estimate(trial))
        if score.metrics.get("uncovered") == 1 and trial.data[0].components == 1:
            yield "every prediction is NaN. Hidden labels are NaN: leave them out of sums"
        elif repr(score) != repr(trial.score(estimate(trial))):
            yield "two calls with one seed disagree. Draw all random numbers from `rng`, and keep no state"
        elif trial.setting.scoring == "loo" and _follows_own_label(estimate, trial):
            yield (
                "a node's prediction follows its own label. If it does so only through a constant "
                "tuned on all labels, check again with that constant fixed"
            )
    except NotApplicable:
        return
    except Exception as error:
        yield describe_exception(error)


def _follows_own_label(estimate: Estimate, trial: Trial) -> bool:
    """A label is nudged too little to move a choice from a grid, which would show on one side only.

    An average then moves a little at most nodes, and a median or a fallback much at a few.
    """
    graph, labels = trial.data

    def predictions(changed: np.ndarray) -> np.ndarray:
        answer = estimate(replace(trial, data=(graph, changed)))
        return np.nan_to_num(np.asarray(getattr(answer, "values", answer), float))

    base = predictions(labels)
    up, down = (
        np.diag([predictions(labels + nudge) - base for nudge in step * np.eye(_NODES)]) / step
        for step in (_NUDGE, -_NUDGE)
    )
    influence = np.minimum(up, down)
    return bool(np.median(influence) > 0.25 / _NODES or influence.max() > 0.25)
