"""What a node-regression estimator returns, and how that is scored and drawn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmsim.core.declarations import Metric
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.sample import Sample, Scoring, short_repr
from lpmsim.geometry.points import (
    align_angles,
    angles_of,
    distances_between,
    on_circle,
    procrustes,
    widened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

METRICS = (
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
    Metric("mae", "lower", share=False),
    Metric("coverage", share=True),
    Metric("width", "lower", share=False),
    Metric("auc", "higher", share=True),
    Metric("brier", "lower", share=True),
)
MOST_POINTS_DRAWN = 5000


@dataclass(frozen=True, repr=False, eq=False)
class Prediction:
    """A node-regression fit. An estimator may return one, a dict with these keys, or the values alone.

    values: n floats; NaN = no information.
    tau: the bandwidth, in the units of `positions` or `distances`.
    positions: n x d estimated positions.
    distances: n estimated distances from the first scored node.
    extras: figures particular to this estimator, such as the `dimension` that it chose.
    groups: n integers; nodes in different groups are infinitely far apart.
    circular: whether `positions` lie on the unit circle, where distance is arc length.
    aligned: whether `positions` or `distances` are in the model's own frame and units.
    M1: the averaging kernel is at least 1/2 up to M1 tau; `recovery_failure` needs it.
    lower, upper: n floats each: intervals for the unseen labels, noise included.

    >>> values = np.array([1.0, 2.0])
    >>> Prediction(values, lower=values - 0.5, upper=values + 0.5)
    Prediction(values=<2>, lower=<2>, upper=<2>)
    """

    values: np.ndarray
    tau: float | None = None
    positions: np.ndarray | None = None
    distances: np.ndarray | None = None
    extras: dict[str, float] = field(default_factory=dict)
    groups: np.ndarray | None = None
    circular: bool = False
    aligned: bool = False
    M1: float | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    __repr__ = short_repr

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each member, for an estimator such as `auto` that combines several."""
        return {key[7:]: value for key, value in self.extras.items() if key.startswith("weight_")}


def as_prediction(answer: Any) -> Prediction:
    if isinstance(answer, Prediction):
        return answer
    if isinstance(answer, np.ndarray) or not isinstance(answer, Mapping):
        return Prediction(answer)
    keys = [each.name for each in fields(Prediction)]
    if strange := [key for key in answer if key not in keys]:
        raise unknown("key in the estimator's answer", strange[0], keys)
    if "values" not in answer:
        raise InputError("the estimator's answer has no `values`, the predictions")
    return Prediction(**answer)


def checked_values(answer: Any, n: int) -> np.ndarray:
    """An estimator's n predictions. It raises InputError for another shape, or for an infinity."""
    values = _for_each_node(as_prediction(answer).values, n, "predictions")
    if np.count_nonzero(np.isinf(values)):
        raise InputError("the predictions hold an infinity: use NaN for no information")
    return values


def checked_intervals(prediction: Prediction, n: int) -> tuple[np.ndarray, np.ndarray]:
    if prediction.lower is None or prediction.upper is None:
        raise InputError("intervals need both `lower` and `upper`: use infinity for an open end")
    lower = _for_each_node(prediction.lower, n, "lower ends")
    upper = _for_each_node(prediction.upper, n, "upper ends")
    if np.count_nonzero(lower > upper):
        raise InputError("an interval's `lower` is above its `upper`")
    return lower, upper


def _for_each_node(values: Any, n: int, name: str) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except TypeError, ValueError:
        raise InputError(f"the {name} should be {n} numbers, not this {type(values).__name__}") from None
    if array.shape != (n,):
        raise InputError(f"the {name} have shape {array.shape}: they should be ({n},)")
    return array


def mean_of_other_labels(labels: np.ndarray, nodes: np.ndarray) -> np.ndarray | float:
    """For each of `nodes`, the mean of the known labels other than its own: one number, if none has one."""
    missing = np.isnan(labels)
    count = len(labels) - int(np.count_nonzero(missing))
    mean = float(np.add.reduce(np.where(missing, 0.0, labels))) / max(count, 1)
    if np.count_nonzero(missing[nodes]) == len(nodes):
        return mean
    return mean - np.where(missing[nodes], 0.0, labels[nodes] - mean) / max(count - 1, 1)


def area_under_curve(labels: np.ndarray, scores: np.ndarray, left_out: bool) -> float | None:
    """The chance that a 1 scores above a 0, with ties as half. None unless both occur.

    left_out: each score was made without its own label. That lowers the mean of the others for a 1 and
        raises it for a 0, so a lead of no more than that counts as a tie. Else the mean would score 0.
    """
    zeros, ones = np.sort(scores[labels == 0]), scores[labels == 1]
    if len(zeros) == 0 or len(ones) == 0:
        return None
    tie = 1.001 / (len(labels) - 1) if left_out else 0.0
    below = zeros.searchsorted(ones - tie) + zeros.searchsorted(ones + tie, "right")
    return float(below.mean() / (2 * len(zeros)))


class Scorer:
    """Judges answers at the `targets`: against f or, where the model has none, against the labels."""

    def __init__(
        self, sample: Sample, visible: np.ndarray, targets: np.ndarray, scoring: Scoring, fallback: str
    ) -> None:
        self._sample, self._visible, self._targets = sample, visible, targets
        self._scoring, self._fallback = scoring, fallback
        self._labels = np.asarray(sample.labels, float)
        self._truth = (self._labels if sample.f is None else np.asarray(sample.f, float))[targets]
        first = float(self._labels[targets[0]])  # nearly always enough to tell
        self._two_valued = (first in (0, 1) or math.isnan(first)) and _zeros_and_ones(self._labels)

    def scored(self, answer: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._truth, self._estimates(answer)[0]

    def _estimates(self, answer: Any) -> tuple[np.ndarray, int]:
        """With the fallback in place of NaN, and how many needed it."""
        values = _for_each_node(as_prediction(answer).values, len(self._labels), "predictions")
        if math.isfinite(np.vdot(values, values)):  # the usual case, in one quick call
            return values[self._targets], 0
        estimates = checked_values(values, len(values))[self._targets]
        uncovered = np.isnan(estimates)
        if count := int(np.count_nonzero(uncovered)):
            nodes = self._targets[uncovered]
            estimates[uncovered] = (
                mean_of_other_labels(self._visible, nodes) if self._fallback == "mean" else 0
            )
        return estimates, count

    def score(self, answer: Any) -> dict[str, Any]:
        prediction, sample = as_prediction(answer), self._sample
        estimates, uncovered = self._estimates(prediction)
        errors, count = estimates - self._truth, len(estimates)
        mse = float(errors.dot(errors)) / count
        metrics: dict[str, Any] = {
            "mse": mse,
            "mae": float(np.add.reduce(np.abs(errors))) / count,
            "uncovered": uncovered / count,
        }
        if sample.f is None:
            baseline = float(np.mean((mean_of_other_labels(self._visible, self._targets) - self._truth) ** 2))
            metrics["r2"] = 1 - mse / baseline if baseline > 0 else None
        if sample.target is not None:
            metrics["estimate"], metrics["error"] = float(estimates[0]), float(errors[0])
        has_intervals = prediction.lower is not None or prediction.upper is not None
        if (has_intervals or self._two_valued) and self._scoring != "smooth":
            metrics |= self._on_unseen_labels(prediction, estimates, has_intervals)
        metrics |= _recovery_metrics(prediction, sample, int(self._targets[0]))
        metrics["extras"] = extras = dict(prediction.extras)
        if prediction.tau is not None and "delta" in metrics and not prediction.aligned:  # `tau` was rescaled
            extras["own_tau"] = float(prediction.tau)
        return metrics

    def _on_unseen_labels(
        self, prediction: Prediction, estimates: np.ndarray, has_intervals: bool
    ) -> dict[str, float | None]:
        """Intervals and probabilities are about the labels themselves, even where f is known."""
        exists = ~np.isnan(self._labels[self._targets])
        nodes, metrics = self._targets[exists], dict[str, float | None]()
        if len(labels := self._labels[nodes]) == 0:
            return metrics
        if has_intervals:
            lower, upper = (ends[nodes] for ends in checked_intervals(prediction, len(self._labels)))
            given = lower <= upper  # NaN is no interval: it covers nothing, and has no width
            metrics["coverage"] = float(np.mean((lower <= labels) & (labels <= upper)))
            metrics["width"] = float(np.mean(upper[given] - lower[given])) if given.any() else None
        if self._two_valued:
            metrics["auc"] = area_under_curve(labels, estimates[exists], self._scoring == "loo")
            metrics["brier"] = float(np.mean((estimates[exists].clip(0, 1) - labels) ** 2))
        return metrics

    def draw(self, answer: Any, figure: FigureBase) -> None:
        """Predictions against the truth, and any recovered positions or distances against the true ones."""
        prediction, sample = as_prediction(answer), self._sample
        left, right = figure.subplots(1, 2)
        truth, estimates = self.scored(prediction)
        guessed = np.isnan(checked_values(prediction, len(self._labels))[self._targets])
        _against(
            left, truth[~guessed], estimates[~guessed], "label" if sample.f is None else "f", "prediction"
        )
        if guessed.any():
            _dots(left, truth[guessed], estimates[guessed], color="C1", marker="x", label="no prediction")
            left.legend(handlelength=1, frameon=True)
        if sample.positions is None or (prediction.positions is None and prediction.distances is None):
            right.set_axis_off()
        else:
            _draw_recovery(right, prediction, sample.positions, sample.circular, int(self._targets[0]))


def _zeros_and_ones(labels: np.ndarray) -> bool:
    return np.unique(labels[~np.isnan(labels)]).tolist() == [0, 1]


def _recovery_metrics(prediction: Prediction, sample: Sample, node: int) -> dict[str, float | None]:
    """`tau`, and the errors of the positions and of the distances from `node`, in the model's units."""
    metrics: dict[str, float | None] = {"tau": None if prediction.tau is None else float(prediction.tau)}
    if sample.positions is None or (prediction.positions is None and prediction.distances is None):
        return metrics
    truth, n = sample.positions, len(sample.positions)
    true_distances = distances_between(truth, truth[node], sample.circular)

    if prediction.positions is None:
        distances = _checked_distances(prediction.distances, n)
        scale = 1.0 if prediction.aligned else _best_scale(distances, true_distances)
    else:
        positions = _checked_positions(prediction.positions, n)
        errors, scale = _position_errors(positions, prediction, truth, sample.circular)
        largest = _largest(errors)
        metrics["position_rmse"] = math.sqrt(errors.dot(errors) / n)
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


def _aligned(
    positions: np.ndarray, prediction: Prediction, truth: np.ndarray, circular: bool
) -> tuple[np.ndarray, slice | np.ndarray, float]:
    """The largest group's positions laid over the true ones, its nodes, and the scale that was applied."""
    main: slice | np.ndarray = slice(None)
    if prediction.groups is not None and not prediction.aligned:
        names, sizes = np.unique(prediction.groups, return_counts=True)
        main = prediction.groups == names[sizes.argmax()]
    positions, truth = widened(positions, truth.shape[1]), widened(truth, positions.shape[1])
    if prediction.aligned:
        return positions, main, 1.0
    if circular and prediction.circular:
        return on_circle(align_angles(angles_of(positions[main]), angles_of(truth[main]))), main, 1.0
    placed, scale = procrustes(positions[main], truth[main])
    return placed, main, scale


def _position_errors(
    positions: np.ndarray, prediction: Prediction, truth: np.ndarray, circular: bool
) -> tuple[np.ndarray, float]:
    """Each node's distance from its true position after alignment, and the scale that was applied.

    Nothing places the other groups relative to the largest, so they are charged for a blind guess: the
    mean true position, or on the circle a quarter turn.
    """
    placed, main, scale = _aligned(positions, prediction, truth, circular)
    by_arc, truth = circular and prediction.circular, widened(truth, placed.shape[1])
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
        raise InputError(f"the estimated positions should be {n} rows of finite numbers")
    return positions.reshape(n, -1)


def _checked_distances(distances: np.ndarray | None, n: int) -> np.ndarray:
    distances = np.asarray(distances, float)
    if distances.shape != (n,) or not (distances >= 0).all():
        raise InputError(f"the estimated distances should be {n} numbers, none negative")
    return distances


def _draw_recovery(axes: Axes, prediction: Prediction, truth: np.ndarray, circular: bool, node: int) -> None:
    if prediction.positions is None:
        true_distances = distances_between(truth, truth[node], circular)
        distances = _checked_distances(prediction.distances, len(truth))
        scale = 1.0 if prediction.aligned else _best_scale(distances, true_distances)
        finite = np.isfinite(distances)
        _against(
            axes, true_distances[finite], scale * distances[finite], "true distance", "recovered distance"
        )
        return
    placed, main, _ = _aligned(
        _checked_positions(prediction.positions, len(truth)), prediction, truth, circular
    )
    truth, shown = truth[main], slice(MOST_POINTS_DRAWN // 5)
    if circular:
        turns = np.angle(np.exp(1j * (angles_of(placed) - angles_of(truth))))
        _against(axes, angles_of(truth), angles_of(truth) + turns, "true angle", "recovered angle")
    elif truth.shape[1] == 1:
        _against(axes, truth[:, 0], placed[:, 0], "true position", "recovered position")
    else:
        steps = np.stack(
            [truth[shown, :2], placed[shown, :2], np.full_like(truth[shown, :2], np.nan)], axis=1
        )
        axes.plot(*steps.reshape(-1, 2).T, color="0.6", linewidth=0.5, label="to the true position")
        _dots(axes, *placed[shown, :2].T, label="recovered")
        axes.set(xlabel="first coordinate", ylabel="second coordinate", aspect="equal")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    if len(truth) < len(prediction.positions):
        axes.set_title(f"largest component: {len(truth):,} of {len(prediction.positions):,} nodes")


def _against(axes: Axes, truth: np.ndarray, found: np.ndarray, x_label: str, y_label: str) -> None:
    _dots(axes, truth, found)
    if len(truth):
        axes.axline((truth[0], truth[0]), slope=1, color="0.4", linewidth=0.8)
    axes.set(xlabel=x_label, ylabel=y_label)


def _dots(
    axes: Axes, x: np.ndarray, y: np.ndarray, marker: str = "o", color: str = "C0", **style: Any
) -> None:
    some = slice(None, None, len(x) // MOST_POINTS_DRAWN + 1)
    axes.plot(x[some], y[some], marker, color=color, markersize=2.5, alpha=0.7, **style)
