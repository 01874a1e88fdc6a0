"""Stored rows, cut down to one metric and put in an order that does not depend on the parts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.analysis import statistics
from lpmsim.analysis.axes import Grid, build_grid
from lpmsim.core.errors import InputError, counted, percent, unknown
from lpmsim.engine.manifest import FACTS, FAILED, OK, SKIPPED, STATUSES, Manifest
from lpmsim.engine.store import Part


@dataclass(frozen=True)
class Rows:
    """Sorted by entry of the grid, then by seed."""

    manifest: Manifest
    metric: str
    stored: int  # rows in the folder, before any selection
    grid: Grid
    entry: np.ndarray
    seed: np.ndarray
    status: np.ndarray
    value: np.ndarray  # NaN unless the row is ok and has the metric
    uncovered: np.ndarray | None = None  # for each entry, the mean share of nodes without a prediction
    versus: str | None = None  # an estimator to compare with
    partner: np.ndarray | None = None  # its value in the same cell; NaN in its own rows

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """The number of chosen rows in each entry."""
        return np.bincount(self.entry[chosen], minlength=len(self.grid))

    def counts(self) -> dict[str, np.ndarray]:
        """`ok` counts the rows behind a mean, so a row to which the metric does not apply is skipped."""
        used, failed = ~np.isnan(self.value), self.status == FAILED
        return {"ok": self.count(used), "skipped": self.count(~used & ~failed), "failed": self.count(failed)}

    def undefined(self) -> np.ndarray:
        """Which rows are ok but lack the metric."""
        return (self.status == OK) & np.isnan(self.value)

    def where(self, conditions: Mapping[str, Any] | None) -> "Rows":
        if not conditions or not len(self.grid):
            return self
        try:
            entries = self.grid.where(conditions)
        except InputError as error:  # the sweep may not have reached the value yet
            raise InputError("; ".join(filter(None, [str(error), self.progress()]))) from None
        keep = entries[self.entry]
        return replace(
            self,
            grid=self.grid.take(np.flatnonzero(entries)),
            entry=(np.cumsum(entries) - 1)[self.entry[keep]],
            seed=self.seed[keep],
            status=self.status[keep],
            value=self.value[keep],
            uncovered=None if self.uncovered is None else self.uncovered[entries],
            partner=None if self.partner is None else self.partner[keep],
        )

    def against(self, label: str | None) -> "Rows":
        """These rows, each paired with the row of the estimator `label` in the same cell."""
        if label is None:
            return self
        if label not in self.manifest.variants:
            variants = self.manifest.variants
            raise unknown(
                "estimator", label, [key for key in variants if variants[key].family == label] or variants
            )
        rows = replace(self, versus=label)
        own = rows.reference()[self.entry]
        partner = np.full(len(own), np.nan)
        if own.any():
            cell = self.grid.point[self.entry] * (int(self.seed.max()) + 1) + self.seed
            known = cell[own]
            place = np.searchsorted(known, cell).clip(max=len(known) - 1)
            partner = np.where((known[place] == cell) & ~own, self.value[own][place], np.nan)
        return replace(rows, partner=partner)

    def reference(self) -> np.ndarray:
        """Which entries belong to the estimator that the others are paired with."""
        estimator = self.grid.estimator
        return np.array([label == self.versus for label in estimator.texts])[estimator.codes]

    def replicates(self) -> str:
        """How many seeds were tried at a grid point: "20 seeds", or "20 to 500 seeds"."""
        tried = np.bincount(self.entry)
        fewest = f"{tried.min():,} to " if tried.min() < tried.max() else ""
        return fewest + counted(tried.max(), "seed")

    def losses(self) -> str:
        return ", ".join(
            f"{percent(np.mean(self.status == lost))} {STATUSES[lost]}" for lost in (SKIPPED, FAILED)
        )

    def guesses(self) -> str | None:
        """A warning, if an error owes much to nodes that had no prediction."""
        if self.uncovered is None or self.uncovered.max(initial=0) < 0.01:
            return None
        worst = int(self.uncovered.argmax())
        share, label = percent(self.uncovered[worst]), self.grid.estimator.text(worst)
        return f"up to {share} of nodes had no prediction and were guessed ({label}): see --metric uncovered"

    def progress(self) -> str | None:
        return progress(self.stored, self.manifest.planned_rows)


def progress(stored: int, planned: int) -> str | None:
    """How much of a sweep is done; None if all of it is."""
    return (
        f"unfinished: {stored:,} of {planned:,} rows ({100 * stored // planned}%)"
        if stored < planned
        else None
    )


def read(manifest: Manifest, parts: Sequence[Part], *metrics: str) -> list[Rows]:
    """The same rows under each metric: a numeric column, or a key of `extras`."""
    schema = manifest.row_schema
    numeric = [field.name for field in schema if field.type in (pa.int64(), pa.float64())]
    # An error counts uncovered nodes as guesses, so its readers must hear of them.
    guessed = metrics[0] == "mse" and "uncovered" in manifest.metrics
    if guessed:
        metrics = (*metrics, "uncovered")
    sources = [metric if metric in numeric else "extras" for metric in metrics]
    wanted = list(dict.fromkeys([*manifest.parameters, "point", "seed", "estimator", "status", *sources]))
    labels, statuses = pa.array(list(manifest.variants), pa.string()), pa.array(STATUSES)
    extra_names: set[str] = set()

    # Each part is cut down as it is read: a few bytes a row, and the parameters of its new points.
    points = []
    numbers: dict[int, int] = {}  # by point id, in order of appearance
    columns: list[list[np.ndarray]] = [[] for _ in range(4 + len(metrics))]
    for part in chain([schema.empty_table()], (part.read(wanted) for part in parts)):
        ids, first, place = np.unique(part["point"].to_numpy(), return_index=True, return_inverse=True)
        known = len(numbers)
        number = np.array([numbers.setdefault(point, len(numbers)) for point in ids.tolist()], np.int32)
        points.append(part.select(["point", *manifest.parameters]).take(first[number >= known]))
        status = pc.index_in(part["status"], statuses).to_numpy().astype(np.int8)
        pieces = [
            number[place],
            pc.index_in(part["estimator"], labels).to_numpy().astype(np.int16),
            part["seed"].to_numpy().astype(np.int32),
            status,
        ]
        for metric, source in zip(metrics, sources, strict=True):
            value = _extra(part[source], metric, extra_names) if source == "extras" else part[source]
            pieces.append(np.where(status == OK, value, np.nan))
        for column, piece in zip(columns, pieces, strict=True):
            column.append(piece)
    point, variant, seed, status, *values = [np.concatenate(columns.pop(0)) for _ in range(len(columns))]
    for metric in metrics:
        if len(seed) and metric not in {*numeric, *extra_names}:
            raise unknown("metric", metric, [*manifest.metrics, *FACTS, *sorted(extra_names)])

    grid, entry = build_grid(manifest, pa.concat_tables(points), point, variant)
    order = np.lexsort([seed, entry])
    entry, seed, status = entry[order], seed[order], status[order]
    found = [
        Rows(manifest, metric, len(order), grid, entry, seed, status, value[order])
        for metric, value in zip(metrics, values, strict=True)
    ]
    if guessed:
        shares = statistics.mean(entry, len(grid), found.pop().value).value
        found[0] = replace(found[0], uncovered=np.nan_to_num(shares))
    return found


def _extra(extras: pa.ChunkedArray, name: str, seen: set[str]) -> np.ndarray:
    """One figure from each row's JSON text. The names that occur are added to `seen`."""
    encoded = extras.fill_null("{}").combine_chunks().dictionary_encode()
    records = json.loads(f"[{','.join(encoded.dictionary.to_pylist())}]")
    seen.update(*records)
    return np.array([record.get(name) for record in records], dtype=float)[encoded.indices.to_numpy()]
