"""Predictions with the means to judge them: intervals, and cross-validated R^2 beside simple baselines."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from lpmsim.analysis.tables import Column
from lpmsim.core.convert import as_graph
from lpmsim.core.declarations import estimator_traits
from lpmsim.core.errors import InputError, printable
from lpmsim.core.graph import Graph
from lpmsim.files.nodes import match_labels
from lpmsim.plugins.component import Estimator, find_estimator
from lpmsim.tasks.regression.predict import estimate

BASELINES = {"laplacian": "Laplacian smoothing", "gnw": "the neighbours' mean", "mean": "no graph"}
FOLDS = 10


@dataclass(frozen=True)
class PredictionReport:
    table: pa.Table = field(repr=False)  # node, prediction, lower, upper, informed, label
    scores: pa.Table = field(repr=False)  # estimator, r2, rmse; the chosen estimator first
    notes: list[str]

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # what a notebook shows

    def __str__(self) -> str:
        rows = self.scores.to_pylist()
        columns = [
            Column("estimator", [printable(row["estimator"]) for row in rows], False),
            Column("R^2", ["" if row["r2"] is None else f"{row['r2']:z.3f}" for row in rows], True),
            Column("RMSE", [f"{row['rmse']:#.4g}" for row in rows], True),
            Column("", ["", *(f"baseline: {BASELINES[row['estimator']]}" for row in rows[1:])], False),
        ]
        lines = ["  ".join(cells).rstrip() for cells in zip(*map(Column.padded, columns), strict=True)]
        labels = len(self.table) - self.table["label"].null_count
        return "\n".join([f"Cross-validated on {labels:,} labels:", *lines, *self.notes])


def prediction_report(
    graph: Any, labels: Any, estimator: Estimator = "auto", seed: int = 0, level: float = 0.9, **options: Any
) -> PredictionReport:
    """What `lpmsim predict` writes and prints. The arguments are those of `predict`.

    level: the share of unseen labels that the intervals should cover.
    """
    check_level(level)
    labelled = match_labels(as_graph(graph), labels)
    return report_on(labelled.graph, labelled.labels, estimator, options, seed, level)


def report_on(
    graph: Graph,
    labels: np.ndarray,
    estimator: Estimator,
    options: Mapping[str, Any],
    seed: int,
    level: float,
) -> PredictionReport:
    known = ~np.isnan(labels)
    if known.sum() < 2:
        raise InputError("at least two labels are needed, to test one against the other")

    name = find_estimator("regression", estimator).name
    if name in BASELINES and (callable(estimator) or options):
        name = f"your {name}"  # it is not the baseline of that name
    estimates = _without_own_labels(graph, labels, estimator, options, seed)
    informed = ~np.isnan(estimates)
    predictions = np.where(informed, estimates, np.nanmean(labels))
    errors = {name: _errors(estimates, labels)}
    for baseline in BASELINES:
        if baseline not in errors:
            errors[baseline] = _errors(_without_own_labels(graph, labels, baseline, {}, seed), labels)

    margins = _margins(errors[name], errors["mean"], informed, known, level)
    table = {
        "node": pa.array(map(str, graph.nodes), pa.string()),
        "prediction": predictions,
        "lower": predictions - margins,
        "upper": predictions + margins,
        "informed": informed,
        "label": pa.array(labels, mask=~known),
    }
    squared = {key: float(np.mean(values**2)) for key, values in errors.items()}
    scores = {
        "estimator": list(squared),
        "r2": pa.array(
            [1 - mse / squared["mean"] if squared["mean"] else None for mse in squared.values()], pa.float64()
        ),
        "rmse": np.sqrt(list(squared.values())),
    }
    return PredictionReport(pa.table(table), pa.table(scores), _notes(informed, margins, level))


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level = {level!r}: should lie between 0 and 1, as 0.9 does")


def _without_own_labels(
    graph: Graph, labels: np.ndarray, estimator: Estimator, options: Mapping[str, Any], seed: int
) -> np.ndarray:
    """An estimate for every node, made at a labelled node without its label."""
    estimates = estimate(graph, labels, estimator, options, seed)
    if not estimator_traits(find_estimator("regression", estimator).function).loo:
        known = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(labels)))
        for fold in np.array_split(known, min(FOLDS, len(known))):
            visible = labels.copy()
            visible[fold] = np.nan
            estimates[fold] = estimate(graph, visible, estimator, options, seed)[fold]
    return estimates


def _errors(estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """At each labelled node. Without an estimate, the prediction is the mean of the other labels."""
    known = ~np.isnan(labels)
    seen, count = labels[known], known.sum()
    from_mean = np.abs(seen - seen.mean()) * count / (count - 1)
    return np.where(np.isnan(estimates[known]), from_mean, np.abs(seen - estimates[known]))


def _margins(
    errors: np.ndarray, errors_of_mean: np.ndarray, informed: np.ndarray, known: np.ndarray, level: float
) -> np.ndarray:
    """Half of each interval's width. Nodes with and without information are calibrated apart.

    A group with too few labels borrows the errors that the mean makes over all labelled nodes.
    """
    margins = np.empty(len(informed))
    for group in (informed, ~informed):
        margin = _conformal_quantile(errors[group[known]], level)
        margins[group] = margin if margin < np.inf else _conformal_quantile(errors_of_mean, level)
    return margins


def _conformal_quantile(errors: np.ndarray, level: float) -> float:
    """What one more error like these stays within, with probability `level` or more."""
    rank = math.ceil(round(level * (len(errors) + 1), 9))
    return float(np.sort(errors)[rank - 1]) if rank <= len(errors) else np.inf


def _notes(informed: np.ndarray, margins: np.ndarray, level: float) -> list[str]:
    notes = []
    if not informed.all():
        notes.append(
            f"The graph gave no information on {(~informed).sum():,} of {len(informed):,} nodes: "
            "they get the mean label, and informed = false."
        )
    if np.isinf(margins).any():
        needed = math.ceil(round(level / (1 - level), 9))
        notes.append(f"The intervals are infinite: {level * 100:g}% intervals need at least {needed} labels.")
    return notes
