"""Node regression: hide labels, then score predictions against f, or against real labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import EstimatorTraits, Metric, Values, task
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph, read_only
from lpmsim.core.sample import Sample, Scoring, Setting, Trial
from lpmsim.geometry.points import (
    align_angles,
    angles_of,
    distances_between,
    on_circle,
    procrustes,
    widened,
)
from lpmsim.registry import EXAMPLES


@dataclass(frozen=True)
class Prediction:
    """A node-regression estimate."""

    values: np.ndarray  # n floats; NaN = no information
    tau: float | None = None  # the bandwidth, in the units of `positions` or `distances`
    positions: np.ndarray | None = None  # n x d estimated positions
    distances: np.ndarray | None = None  # n estimated distances from the first scored node
    extras: dict[str, float] = field(default_factory=dict)  # figures particular to this estimator
    groups: np.ndarray | None = None  # nodes in different groups are infinitely far apart
    circular: bool = False  # `positions` lie on the unit circle, and distance is arc length
    aligned: bool = False  # `positions` or `distances` are in the model's own frame and units
    M1: float | None = None  # the averaging kernel is at least 1/2 up to M1 tau, for equation (52)


def recovery_metrics(prediction: Prediction, sample: Sample, n: int, node: int) -> dict[str, float | None]:
    """`tau`, and the errors of the positions and of the distances from `node`, in the model's units."""
    metrics: dict[str, float | None] = {"tau": None if prediction.tau is None else float(prediction.tau)}
    if sample.positions is None or (prediction.positions is None and prediction.distances is None):
        return metrics
    truth = np.asarray(sample.positions, float).reshape(n, -1)
    true_distances = distances_between(truth, truth[node], sample.circular)

    if prediction.positions is None:
        distances = _checked_distances(prediction.distances, n)
        scale = 1.0 if prediction.aligned else _best_scale(distances, true_distances)
    else:
        positions = _checked_positions(prediction.positions, n)
        errors, scale = _position_errors(positions, prediction, truth, sample.circular)
        largest = _largest(errors)
        metrics["position_rmse"] = math.sqrt(errors @ errors / n)
        metrics |= {"position_max": largest, "delta_bound": 2 * largest}
        distances = distances_between(positions, positions[node], prediction.circular)
        if prediction.groups is not None:
            distances[prediction.groups != prediction.groups[node]] = np.inf

    delta = _largest(np.abs(scale * distances - true_distances)) if _largest(distances) < np.inf else np.inf
    metrics["delta"] = delta if delta < np.inf else None
    if prediction.tau is not None:
        tau = scale * float(prediction.tau)
        metrics["tau"] = tau if scale > 0 else None
        if prediction.M1 is not None:
            metrics["recovery_failure"] = int(delta > prediction.M1 * tau / 2)
    return metrics


def _largest(values: np.ndarray) -> float:
    return float(values[values.argmax()])  # on short arrays, several times faster than max


def _position_errors(
    positions: np.ndarray, prediction: Prediction, truth: np.ndarray, circular: bool
) -> tuple[np.ndarray, float]:
    """Each node's distance from its true position after alignment, and the scale that was applied.

    Only the largest group is aligned. Nothing places the others relative to it, so they are charged
    for a blind guess: the mean true position, or on the circle a quarter turn.
    """
    main: slice | np.ndarray = slice(None)
    if prediction.groups is not None and not prediction.aligned:
        names, sizes = np.unique(prediction.groups, return_counts=True)
        main = prediction.groups == names[sizes.argmax()]
    by_arc = circular and prediction.circular
    positions, truth = widened(positions, truth.shape[1]), widened(truth, positions.shape[1])
    if prediction.aligned:
        placed, scale = positions, 1.0
    elif by_arc:
        placed, scale = on_circle(align_angles(angles_of(positions[main]), angles_of(truth[main]))), 1.0
    else:
        placed, scale = procrustes(positions[main], truth[main])
    errors = distances_between(placed, truth[main], by_arc)
    if isinstance(main, slice):
        return errors, scale
    blind = np.full(len(truth), math.pi / 2) if by_arc else distances_between(truth, truth.mean(axis=0))
    blind[main] = errors
    return blind, scale


def _best_scale(distances: np.ndarray, true_distances: np.ndarray) -> float:
    finite = np.isfinite(distances)
    spread = np.square(distances[finite]).sum()
    return float((distances[finite] * true_distances[finite]).sum() / spread) if spread > 0 else 0.0


def _checked_positions(positions: np.ndarray, n: int) -> np.ndarray:
    positions = np.asarray(positions, float)
    if positions.ndim not in (1, 2) or len(positions) != n or np.count_nonzero(~np.isfinite(positions)):
        raise ValueError(f"the estimated positions should be {n} rows of finite numbers")
    return positions.reshape(n, -1)


def _checked_distances(distances: np.ndarray | None, n: int) -> np.ndarray:
    distances = np.asarray(distances, float)
    if distances.shape != (n,) or not (distances >= 0).all():
        raise ValueError(f"the estimated distances should be {n} numbers, none negative")
    return distances


def _settle(options: Values, parameters: Values) -> Values:
    if options["scoring"] != "holdout" and options["holdout"] is not None:
        raise InputError(f'holdout has no effect under scoring = "{options["scoring"]}": leave it out')
    return {**options, "holdout": options["holdout"] or (0.2 if options["scoring"] == "holdout" else None)}


def _admit(traits: EstimatorTraits, options: Values) -> None:
    scoring = options["scoring"]
    if scoring != "holdout" and not getattr(traits, scoring):
        raise NotApplicable(
            f'does not declare that it supports scoring = "{scoring}". '
            f'Use scoring = "holdout", or mark your function with @lpmsim.estimator({scoring}=True)'
        )


@task(
    metrics=[
        Metric("mse", "lower", share=False),
        Metric("r2", "higher", share=False),
        Metric("uncovered", "lower", share=True, warning="of nodes had no prediction (NaN) and were guessed"),
        Metric("tau", share=False),
        Metric("position_rmse", "lower", share=False),
        Metric("position_max", "lower", share=False),
        Metric("delta", "lower", share=False),
        Metric("delta_bound", "lower", share=False),
        Metric("recovery_failure", "lower", share=True, whole=True),
        Metric("estimate", share=False),
        Metric("error", share=False, signed_error=True),
    ],
    settle=_settle,
    admit=_admit,
    memory=lambda size, options: (64 + 40 * size.d) * size.n,
    examples={
        f"{graph}, with {scoring} scoring": {**keys, "scoring": scoring}
        for graph, keys in EXAMPLES.items()
        for scoring in ("holdout", "loo")
    },
)
def regression(
    sample: Sample,
    rng: np.random.Generator,
    *,
    scoring: Scoring = "holdout",
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None,
    fallback: Literal["mean", "zero"] = "mean",
) -> Trial:
    """Predict the labels of nodes."""
    share = holdout or 0.2
    if sample.graph is None or sample.labels is None:
        raise InputError("node regression needs a model that returns a graph and labels")
    n = sample.graph.n
    for name in ("labels", "f"):
        values = getattr(sample, name)
        if values is not None and np.shape(values) != (n,):
            raise InputError(f"the model's {name} have shape {np.shape(values)}: they should be ({n},)")
        if values is not None and np.count_nonzero(np.isinf(values)):
            raise InputError(f"the model's {name} hold an infinity")
    if sample.f is None and scoring == "smooth":
        raise InputError('scoring = "smooth" needs the true f: a label would be scored against itself')

    labels = np.array(sample.labels, float)
    truth = np.asarray(labels if sample.f is None else sample.f, float)
    targets = read_only(_targets(sample, truth, scoring, share, rng))
    truth = truth[targets]
    if scoring == "holdout" or (scoring == "loo" and sample.target is not None):
        labels[targets] = np.nan
    baseline = _mean_of_other_labels(labels, targets) if fallback == "mean" or sample.f is None else None
    d = 1 if sample.positions is None else np.size(sample.positions) // n
    return Trial(
        data=(sample.graph, labels),
        score=partial(_score, sample, n, targets, truth, baseline),
        context={"setting": Setting(scoring, d, targets), "covariates": sample.covariates},
        oracle_context={"setting": Setting(scoring, d, targets, sample)},
        verify=partial(_verify, sample.graph, labels) if scoring == "loo" else None,
        columns=lambda: {"scored": np.isin(np.arange(n), targets)},
    )


def _verify(
    graph: Graph, labels: np.ndarray, call: Callable[..., Any], traits: EstimatorTraits
) -> str | None:
    """A label is nudged too little to move a choice from a grid, which would show on one side only."""

    def predictions(changed: np.ndarray) -> np.ndarray:
        return np.nan_to_num(checked_values(call(graph, changed), graph.n))

    base, nodes = predictions(labels), np.arange(graph.n)
    up, down = (
        np.array([(predictions(labels + step * (nodes == i)) - base)[i] for i in nodes[:50]]) / step
        for step in (1e-3, -1e-3)
    )
    influence = np.minimum(up, down)
    if np.median(influence) > 0.25 / graph.n or influence.max() > 0.25:
        return "a node's prediction follows its own label"
    return None


def held_out_count(share: float, n: int) -> int:
    """How many of n labels are hidden: at least one, and never all."""
    return min(max(round(share * n), 1), n - 1)


def _targets(
    sample: Sample, truth: np.ndarray, scoring: Scoring, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The scored nodes, in increasing order."""
    if sample.target is not None:
        return np.array([sample.target])
    candidates = (~np.isnan(truth)).nonzero()[0]
    if len(candidates) < 2:
        raise InputError("node regression needs at least two known labels")
    if scoring != "holdout":
        return candidates
    count = held_out_count(share, len(candidates))
    return np.sort(rng.choice(candidates, count, replace=False, shuffle=False))


def _mean_of_other_labels(labels: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each target, the mean of the visible labels other than its own."""
    mean, count = np.nanmean(labels), np.count_nonzero(~np.isnan(labels))
    return mean - np.nan_to_num(labels[targets] - mean) / max(count - 1, 1)


def checked_values(answer: Any, n: int) -> np.ndarray:
    """An estimator's n predictions. It raises InputError for another shape, or for an infinity."""
    values = np.asarray(answer.values if isinstance(answer, Prediction) else answer, float)
    if values.shape != (n,):
        raise InputError(f"the predictions have shape {values.shape}: they should be ({n},)")
    if np.count_nonzero(np.isinf(values)):
        raise InputError("the predictions hold an infinity: use NaN for no information")
    return values


def _score(
    sample: Sample, n: int, targets: np.ndarray, truth: np.ndarray, baseline: np.ndarray | None, answer: Any
) -> dict[str, Any]:
    prediction = answer if isinstance(answer, Prediction) else Prediction(answer)
    estimates = checked_values(prediction, n)[targets]
    uncovered = np.isnan(estimates)
    np.copyto(estimates, 0.0 if baseline is None else baseline, where=uncovered)
    errors = estimates - truth
    mse = float(errors @ errors) / len(errors)
    metrics: dict[str, float | None] = {
        "mse": mse,
        "uncovered": int(np.count_nonzero(uncovered)) / len(errors),
    }
    if sample.f is None and baseline is not None:
        baseline_mse = float(np.mean((baseline - truth) ** 2))
        metrics["r2"] = 1 - mse / baseline_mse if baseline_mse > 0 else None
    if sample.target is not None:
        metrics |= {"estimate": float(estimates[0]), "error": float(errors[0])}
    metrics |= recovery_metrics(prediction, sample, n, int(targets[0]))
    extras = dict(prediction.extras)
    if prediction.tau is not None and "delta" in metrics and not prediction.aligned:  # `tau` was rescaled
        extras["own_tau"] = float(prediction.tau)
    return {**metrics, "extras": extras}
