"""Predictions for users' own graphs, with the means to judge them: intervals, scores and a picture."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lpmsim.core.convert import as_graph
from lpmsim.core.declarations import asks_for
from lpmsim.core.errors import InputError, NotApplicable, printable
from lpmsim.core.graph import Graph
from lpmsim.core.text import Column, aligned
from lpmsim.files.labels import Labelled, like_labels, match_labels
from lpmsim.geometry.mle import mle_positions
from lpmsim.plugins.component import Estimator, find_estimator, run_estimator
from lpmsim.smoothing.stacking import conformal_margins, errors_at_labels, originals, without_copies
from lpmsim.tasks.regression.scoring import Prediction, area_under_curve, as_prediction, checked_values
from lpmsim.tasks.regression.task import LEVEL, WithoutPositions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRAPH_ALONE, COVARIATES_ALONE = "graph alone", "covariates alone"
BASELINES = {
    "linear": "least squares on the covariates",
    "laplacian": "Laplacian smoothing",
    "gnw": "the neighbours' mean",
    "mean": "no graph",
}
FOLDS = 10
FEW_LABELS = 200  # below it, an estimator that tunes itself on the labels that score it is flattered
_UNTUNED = ("mean", "gnw", "linear")
_TUNED_OPTIONS = {"tau", "penalty", "w"}
_MOST_NODES_DRAWN, _MOST_EDGES_DRAWN = 30_000, 15_000
_TITLES = {"r2": "R^2", "rmse": "RMSE", "auc": "AUC", "brier": "Brier"}


def predict(
    graph: Any,
    labels: Any,
    estimator: Estimator = "auto",
    seed: int = 0,
    *,
    covariates: Any = None,
    **options: Any,
) -> Any:
    """Predict every node's label: n floats, in the graph's node order.

    For two-valued labels (0/1, Yes/No, true/false) they are probabilities. Where the data give no
    information, the prediction is the mean of the known labels. At any other labelled node, a built-in
    estimator predicts from the other labels.

    graph: a Graph, or anything that `as_graph` takes.
    labels: n values with NaN for the unknown, or a dict or pandas Series by node name.
        For a Series, the result is a Series by node name.
    estimator: a built-in name, a plug-in reference or a function.
    seed: sets the estimator's random choices.
    covariates: an n x p array with NaN for the unknown, or a data frame, which is matched by its index.
    options: the estimator's own, such as `d=2`.

    >>> path = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> predict(path, [10, np.nan, 20], "gnw")
    array([15., 15., 15.])
    """
    graph = as_graph(graph)
    data = match_labels(graph, labels, covariates)
    fit = _Method(data, estimator, options, seed).fit(data.labels)
    notes = _dimension_notes(fit, estimator)
    if data.graph.n > graph.n:
        notes.append("predict returns the graph's own nodes; prediction_report has the isolated ones too")
    for note in notes:
        logging.getLogger("lpmsim").warning(note)
    return like_labels(graph, labels, _filled(fit.values, data.labels)[: graph.n])


def fit_regression(
    graph: Any,
    labels: Any,
    estimator: Estimator = "auto",
    seed: int = 0,
    *,
    covariates: Any = None,
    **options: Any,
) -> Prediction:
    """The whole fit behind `predict`: a Prediction, in the graph's node order.

    graph, labels, estimator, seed, covariates, options: as for `predict`.

    It has what the estimator found: the bandwidth `tau`, n x d `positions`, its members' `weights`, 90%
    intervals from `lower` to `upper`, and `extras`. Its `values` are NaN where the data give no information.
    Names that occur only among the labels come last.

    >>> import lpmsim
    >>> sample = lpmsim.sample_lpm(n=200, h_g=0.2, d=2)
    >>> fit = fit_regression(sample.graph, sample.labels, "enw-sp")
    >>> fit.positions.shape, fit.extras["dimension"], fit.tau > 0
    ((200, 2), 2, True)
    >>> list(fit_regression(sample.graph, sample.labels).weights)
    ['positions', 'degrees', 'laplacian', 'neighbourhoods']
    """
    data = match_labels(as_graph(graph), labels, covariates)
    return _Method(data, estimator, options, seed).fit(data.labels)


@dataclass(frozen=True, repr=False, eq=False)
class PredictionReport:
    """What `prediction_report` returns. Print it to see the scores.

    table: a row for each node: node, prediction, lower, upper, informed, label. For two-valued labels,
        `prediction` is a probability, and there is no interval.
    scores: estimator, r2 and rmse; for two-valued labels, auc and brier too. The chosen estimator is first.
    notes: what else there is to know, in sentences.
    fit: the estimator's own Prediction, with any bandwidth, positions and weights.

    >>> import lpmsim
    >>> sample = lpmsim.sample_lpm(n=300)
    >>> report = lpmsim.prediction_report(sample.graph, sample.labels, "gnw")
    >>> report
    PredictionReport(gnw, 300 nodes)
    >>> report.scores["estimator"].to_pylist()
    ['gnw', 'laplacian', 'mean']
    """

    table: pa.Table
    scores: pa.Table
    notes: list[str]
    fit: Prediction
    _data: Labelled = field(repr=False)

    def __repr__(self) -> str:
        return f"PredictionReport({self.scores['estimator'][0]}, {len(self.table):,} nodes)"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # what a notebook shows

    def __str__(self) -> str:
        names = self.scores["estimator"].to_pylist()
        columns = [Column("estimator", list(map(printable, names)), False)]
        for key in ("auc", "brier") if self._data.classes else ("r2", "rmse"):
            form = "#.4g" if key == "rmse" else "z.3f"
            cells = ["" if value is None else format(value, form) for value in self.scores[key].to_pylist()]
            columns.append(Column(_TITLES[key], cells, True))
        roles = [f"baseline: {BASELINES[name]}" if name in BASELINES else "" for name in names[1:]]
        labels = len(self.table) - self.table["label"].null_count
        table = aligned([*columns, Column("", ["", *roles], False)])
        return "\n".join([f"Cross-validated on {labels:,} labels:", table, *self.notes])

    def plot(self) -> "Figure":  # noqa: UP037 (for inspect.signature)
        """The graph coloured by its known labels, beside the same graph coloured by the predictions."""
        return _drawn(self._data, self.table["prediction"].to_numpy(), self.scores["estimator"][0].as_py())


def prediction_report(
    graph: Any,
    labels: Any,
    estimator: Estimator = "auto",
    seed: int = 0,
    level: float | None = None,
    *,
    covariates: Any = None,
    **options: Any,
) -> PredictionReport:
    """What `lpmsim predict` writes, prints and draws.

    graph, labels, estimator, seed, covariates, options: as for `predict`.
    level: the share of unseen labels that the intervals should cover; by default, 0.9.

    >>> import lpmsim
    >>> sample = lpmsim.sample_lpm(n=300)
    >>> prediction_report(sample.graph, sample.labels, "gnw", level=0.8).table.column_names
    ['node', 'prediction', 'lower', 'upper', 'informed', 'label']
    """
    check_level(level)
    return report_on(match_labels(as_graph(graph), labels, covariates), estimator, options, seed, level)


def check_level(level: float | None) -> None:
    if level is not None and not 0 < level < 1:
        raise InputError(f"level = {level!r}: should lie between 0 and 1, as 0.9 does")


def report_on(
    data: Labelled, estimator: Estimator, options: Mapping[str, Any], seed: int, level: float | None
) -> PredictionReport:
    labels, known = data.labels, ~np.isnan(data.labels)
    if known.sum() < 2:
        raise InputError("at least two labels are needed, to test one against the other")
    if data.classes and level is not None:
        raise InputError("two-valued labels get probabilities, not intervals: leave out the level")
    level = level or LEVEL
    chosen = _Method(data, estimator, options, seed, level)
    name = chosen.name
    if name in BASELINES and (callable(estimator) or options):
        name = f"your {name}"  # it is not the baseline of that name

    original = originals(data.graph, labels)
    tested = without_copies(labels, original)
    fit, estimates = chosen.validated(name, original)
    rivals = {key: method for key, method in _rivals(data, chosen, seed).items() if key != name}
    held_out = {name: estimates} | {key: method.validated(key, original)[1] for key, method in rivals.items()}

    shown = estimates if chosen.plugin else fit.values
    predictions = _filled(shown, labels)
    table = {"node": pa.array(map(str, data.graph.nodes), pa.string()), "prediction": predictions}
    scores = _scores(held_out, tested, bool(data.classes))
    notes = [*_gain_notes(scores), *_dimension_notes(fit, estimator), *_notes(data, shown, original)]
    if not data.classes:
        margins = conformal_margins(estimates, tested, level)
        table |= {"lower": predictions - margins, "upper": predictions + margins}
        if np.isinf(margins).any():
            needed = math.ceil(round(level / (1 - level), 9))
            notes.append(
                f"The intervals are infinite: {level * 100:g}% intervals need at least {needed} labels."
            )
    table |= {"informed": ~np.isnan(shown), "label": pa.array(labels, mask=~known)}
    return PredictionReport(pa.table(table), scores, notes, fit, data)


class _Method:
    """An estimator with its options, for one graph and its covariates."""

    def __init__(
        self,
        data: Labelled,
        estimator: Estimator,
        options: Mapping[str, Any],
        seed: int,
        level: float = LEVEL,
    ) -> None:
        found = find_estimator("regression", estimator)
        if data.covariates is not None and "covariates" not in asks_for(found.function):
            raise InputError(
                f"{found.name} does not use covariates: leave them out, or choose one that does, such as auto"
            )
        self.name, self.plugin = found.name, found.plugin
        self._tunes = not (found.plugin or found.name in _UNTUNED or _TUNED_OPTIONS & options.keys())
        self._data, self._estimator, self._options, self._seed = data, estimator, options, seed
        self._context = {"covariates": data.covariates, "level": level}

    def fit(self, labels: np.ndarray, targets: np.ndarray | None = None) -> Prediction:
        """The estimator's answer, checked. One that tunes itself sees each duplicated node once."""
        graph = self._data.graph
        original = originals(graph, labels) if self._tunes else np.arange(graph.n)
        data = graph, without_copies(labels, original)
        context = {**self._context, "setting": WithoutPositions(targets=targets)}
        try:
            answer = run_estimator("regression", self._estimator, data, self._options, self._seed, context)
        except NotApplicable as error:
            raise NotApplicable(f"{self.name}: {error}") from None
        values = checked_values(answer, graph.n)[original]
        return replace(as_prediction(answer), values=values.clip(0, 1) if self._data.classes else values)

    def validated(self, name: str, original: np.ndarray) -> tuple[Prediction, np.ndarray]:
        """The fit, and its values with each label and its duplicates out of sight.

        A built-in estimator leaves labels out by itself. Wherever that might not be enough, and always for a
        plug-in, whatever it declares, each fold is really hidden in a run of its own.
        """
        labels, progress = self._data.labels, logging.getLogger("lpmsim.progress")
        progress.info(f"fitting {name}")
        fit, tested = self.fit(labels), np.flatnonzero(~np.isnan(without_copies(labels, original)))
        if not (self.plugin or (self._tunes and len(tested) < FEW_LABELS)):
            copies = len(tested) < np.count_nonzero(~np.isnan(labels))
            return fit, (
                self.fit(without_copies(labels, original)) if copies and not self._tunes else fit
            ).values
        rng, count = np.random.default_rng(self._seed), min(FOLDS, len(tested))
        tested = rng.permutation(tested)
        if self._data.classes:  # each fold gets its share of each
            tested = tested[labels[tested].argsort(kind="stable")]
        estimates = fit.values.copy()
        for fold in range(count):
            progress.info(f"cross-validating {name}: fold {fold + 1} of {count}")
            hidden = np.isin(original, tested[fold::count])
            estimates[hidden] = self.fit(np.where(hidden, np.nan, labels), np.flatnonzero(hidden)).values[
                hidden
            ]
        return fit, estimates


def _rivals(data: Labelled, chosen: _Method, seed: int) -> dict[str, _Method]:
    """With covariates, `auto` is also run without them and without the edges, to show what each adds."""
    bare, rivals = replace(data, covariates=None), {}
    if data.covariates is not None:
        nowhere = np.empty(0, np.int32)
        unlinked = replace(data, graph=Graph.from_edges(data.graph.n, nowhere, nowhere))
        if chosen.name == "auto" and not chosen.plugin:
            rivals[GRAPH_ALONE] = _Method(bare, "auto", {}, seed)
            rivals[COVARIATES_ALONE] = _Method(unlinked, "auto", {}, seed)
        rivals["linear"] = _Method(data, "linear", {}, seed)
    return rivals | {name: _Method(bare, name, {}, seed) for name in BASELINES if name != "linear"}


def _filled(estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(estimates), np.nanmean(labels), estimates)


def _scores(held_out: Mapping[str, np.ndarray], labels: np.ndarray, two_valued: bool) -> pa.Table:
    errors = {name: errors_at_labels(estimates, labels) for name, estimates in held_out.items()}
    squared = [float(np.mean(each**2)) for each in errors.values()]
    baseline = float(np.mean(errors["mean"] ** 2))
    scores = {
        "estimator": list(errors),
        "r2": pa.array([1 - mse / baseline if baseline else None for mse in squared], pa.float64()),
        "rmse": np.sqrt(squared),
    }
    if two_valued:
        seen = labels[~np.isnan(labels)]
        areas = [area_under_curve(seen, seen - each, left_out=True) for each in errors.values()]
        scores |= {"auc": pa.array(areas, pa.float64()), "brier": squared}
    return pa.table(scores)


def _gain_notes(scores: pa.Table) -> list[str]:
    key = "auc" if "auc" in scores.column_names else "r2"
    score = dict(zip(scores["estimator"].to_pylist(), scores[key].to_pylist(), strict=True))
    if score.get(GRAPH_ALONE) is None:
        return []
    return [
        f"In {_TITLES[key]}, the covariates add {score['auto'] - score[GRAPH_ALONE]:z.3f} to the graph, "
        f"and the graph adds {score['auto'] - score[COVARIATES_ALONE]:z.3f} to the covariates."
    ]


def _dimension_notes(fit: Prediction, estimator: Estimator) -> list[str]:
    if fit.tau is None or "dimension" not in fit.extras or callable(estimator):
        return []
    return [f"{estimator} chose the dimension d = {fit.extras['dimension']} from the edges."]


def _notes(data: Labelled, estimates: np.ndarray, original: np.ndarray) -> list[str]:
    notes = []
    if data.classes:
        notes.append(f"Each prediction is the probability of the label {printable(data.classes[1])}.")
    if copies := np.count_nonzero(original != np.arange(len(original))):
        notes.append(
            f"{copies:,} of the labelled nodes repeat another's neighbours and label: "
            "duplicates are left out together, and scored once."
        )
    if uninformed := np.count_nonzero(np.isnan(estimates)):
        notes.append(
            f"The graph gave no information on {uninformed:,} of {len(estimates):,} nodes: "
            "they get the mean label, and informed = false."
        )
    return notes


def _drawn(data: Labelled, predictions: np.ndarray, name: str) -> Figure:
    from matplotlib.collections import LineCollection
    from matplotlib.colors import Normalize

    from lpmsim.core.figures import new_figure, plain

    graph, rng = data.graph, np.random.default_rng(0)
    points, nodes = _layout(graph, rng), rng.permutation(graph.n)[:_MOST_NODES_DRAWN]
    ends = np.column_stack([graph.sources, graph.indices])
    ends = ends[ends[:, 0] < ends[:, 1]]
    lines = points[ends[rng.choice(len(ends), min(len(ends), _MOST_EDGES_DRAWN), replace=False)]]
    # A few extreme labels would leave all the rest in one colour.
    scale = Normalize(*((0, 1) if data.classes else np.nanquantile(data.labels, [0.02, 0.98])))
    style: dict[str, Any] = {
        "s": min(60, 9000 / len(nodes) + 0.7),
        "linewidths": 0,
        "rasterized": len(nodes) > 5000,
    }
    with new_figure(8, 4) as figure:
        panels = figure.subplots(1, 2)
        titles = "Known labels (grey: unknown)", f"Predictions of {plain(name)}"
        for axes, values, title in zip(panels, (data.labels, predictions), titles, strict=True):
            faint = min(0.6, 8 / math.sqrt(len(lines) + 1))
            axes.add_collection(
                LineCollection(
                    list(lines),
                    colors="0.4",
                    linewidths=0.4,
                    alpha=faint,
                    zorder=1,
                    rasterized=len(lines) > 5000,
                )
            )
            axes.scatter(*points[nodes[np.isnan(values[nodes])]].T, color="0.75", **style)
            dots = axes.scatter(*points[nodes].T, c=values[nodes], norm=scale, cmap="viridis", **style)
            axes.set(title=title, aspect="equal")
            axes.set_axis_off()
        label = f"probability of {plain(data.classes[1])}" if data.classes else "label"
        figure.colorbar(
            dots, ax=panels, shrink=0.7, label=label, extend="neither" if data.classes else "both"
        )
    return figure


def _layout(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """n x 2: each component's latent positions, in a square of about its own area. The squares fill rows."""
    positions, groups, _ = mle_positions(graph, 2, steps=15)
    sizes = np.bincount(groups)
    low, high = np.full((len(sizes), 2), np.inf), np.full((len(sizes), 2), -np.inf)
    np.minimum.at(low, groups, positions)
    np.maximum.at(high, groups, positions)
    sides, corners = np.sqrt(sizes), np.empty((len(sizes), 2))
    spans = (high - low).max(1).clip(1e-9)
    heights = (high - low)[:, 1] / spans * (sides - 1) + 1
    x = top = bottom = 0.0
    for group in np.argsort(-sizes, kind="stable"):
        if x + sides[group] > math.sqrt(graph.n) + 1:
            x, top = 0.0, bottom
        corners[group] = x, top - heights[group]
        x, bottom = x + sides[group] + 0.3, min(bottom, top - heights[group] - 0.3)
    within = (positions - low[groups]) * ((sides - 1) / spans)[groups, None]
    return corners[groups] + within + rng.uniform(-0.08, 0.08, (graph.n, 2))  # which parts twins
