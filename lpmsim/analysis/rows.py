"""Stored rows, cut down to one metric and put in an order that does not depend on the parts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.analysis import statistics
from lpmsim.analysis.axes import StoredGrid, build_grid
from lpmsim.analysis.statistics import Estimate
from lpmsim.core.declarations import Metric
from lpmsim.core.errors import InputError, counted, percent, unknown
from lpmsim.engine.manifest import FACTS, FAILED, OK, SKIPPED, STATUSES, Manifest
from lpmsim.engine.store import Part

LEVEL = 0.95  # of intervals and comparisons, unless another is asked for
_WORTH_A_WARNING = 0.01


@dataclass(frozen=True)
class MetricRows:
    """One metric's rows, sorted by entry of the grid, then by seed."""

    manifest: Manifest
    metric: Metric  # as declared, but with `share` true only if the stored values bear it out
    binary: bool  # it is a share, and every stored value is 0 or 1
    stored: int  # rows in the folder, before any selection
    grid: StoredGrid
    entry: np.ndarray
    seed: np.ndarray
    status: np.ndarray
    value: np.ndarray  # NaN unless the row is ok and has the metric
    watched: dict[Metric, np.ndarray] = field(default_factory=dict)  # each entry's mean, for `warnings`
    versus: str | None = None  # an estimator to compare with
    partner: np.ndarray | None = None  # its value in the same cell; NaN in its own rows

    def mean(self) -> Estimate:
        return statistics.mean(self.entry, len(self.grid), self.value, bool(self.metric.share))

    def difference(self, other: np.ndarray) -> Estimate:
        return statistics.difference(self.entry, len(self.grid), self.value, other, bool(self.metric.share))

    def ratio(self, other: np.ndarray) -> Estimate:
        return statistics.ratio(self.entry, len(self.grid), self.value, other, bool(self.metric.share))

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

    def where(self, conditions: Mapping[str, Any] | None) -> MetricRows:
        if not conditions or not len(self.grid):
            return self
        try:
            return self.keep(self.grid.where(conditions))
        except InputError as error:  # the sweep may not have reached the value yet
            raise InputError("; ".join(filter(None, [str(error), self.progress()]))) from None

    def keep(self, entries: np.ndarray) -> MetricRows:
        """The rows of the entries that are marked true."""
        if entries.all():
            return self
        kept = entries[self.entry]
        return replace(
            self,
            grid=self.grid.take(np.flatnonzero(entries)),
            entry=(np.cumsum(entries) - 1)[self.entry[kept]],
            seed=self.seed[kept],
            status=self.status[kept],
            value=self.value[kept],
            watched={metric: means[entries] for metric, means in self.watched.items()},
            partner=None if self.partner is None else self.partner[kept],
        )

    def against(self, label: str | None) -> MetricRows:
        """These rows, each paired with the row of the estimator `label` in the same cell."""
        if label is None:
            return self
        if label not in self.manifest.variants:
            variants = self.manifest.variants
            raise unknown(
                "estimator", label, [key for key in variants if variants[key].family == label] or variants
            )
        rows = replace(self, versus=label)
        return replace(rows, partner=self._partners(rows.reference()))

    def reference(self) -> np.ndarray:
        """Which entries belong to the estimator that the others are paired with."""
        estimator = self.grid.estimator
        return np.array([label == self.versus for label in estimator.texts])[estimator.codes]

    def _partners(self, chosen: np.ndarray) -> np.ndarray:
        """For each row, the value in its cell of the entry that is chosen at its grid point."""
        own = chosen[self.entry]
        if not own.any():
            return np.full(len(own), np.nan)
        cell = self.grid.point[self.entry] * (int(self.seed.max()) + 1) + self.seed
        known = cell[own]
        place = np.searchsorted(known, cell).clip(max=len(known) - 1)
        return np.where((known[place] == cell) & ~own, self.value[own][place], np.nan)

    def best_of(self, block: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The entry with the best of `values` in each block of entries, by the metric's declaration."""
        order = np.lexsort([-values if self.metric.better == "higher" else values, block])
        return order[np.unique(block[order], return_index=True)[1]]

    def winners(self, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """Which entry is best at each grid point, and which a paired comparison cannot tell from it.

        An estimator that skips hard replicates has a flattering mean. So the best gives way to any that beats
        it on the replicates that they share.
        """
        means = statistics.plain_mean(self.entry, len(self.grid), self.value)
        ranked = ~np.isnan(means) & (self.metric.better is not None)
        sign = -1 if self.metric.better == "higher" else 1
        chosen, former = self.best_of(self.grid.point, means), np.zeros(len(means), bool)
        while True:
            best = (np.bincount(chosen, minlength=len(means)) > 0) & ranked
            former |= best
            gap = self.difference(self._partners(best))
            ahead = (sign * gap.value < 0) & ~former
            if not ahead.any():
                break
            chosen = self.best_of(self.grid.point, np.where(ahead, gap.value, np.where(best, 0, np.nan)))
        low, high = gap.interval(level)
        behind = (high < 0 if sign < 0 else low > 0) | (sign * gap.value == np.inf)
        return best, ranked & ~behind

    def replicates(self) -> str:
        """How many seeds were tried at a grid point: "20 seeds", or "20 to 500 seeds"."""
        tried = np.bincount(self.entry)
        fewest = f"{tried.min():,} to " if tried.min() < tried.max() else ""
        return fewest + counted(int(tried.max()), "seed")

    def losses(self) -> str:
        return ", ".join(
            f"{percent(np.mean(self.status == lost))} {STATUSES[lost]}" for lost in (SKIPPED, FAILED)
        )

    def warnings(self) -> list[str]:
        """What the task wants said of shares that should be near 0, and whether values are infinite."""
        found = [
            f"up to {percent(means.max())} {metric.warning} "
            f"({self.grid.estimator.text(int(means.argmax()))}): see --metric {metric.name}"
            for metric, means in self.watched.items()
            if means.max(initial=0) >= _WORTH_A_WARNING
        ]
        if infinite := np.count_nonzero(np.isinf(self.value)):
            found.append(f"{self.metric.name} is infinite in {counted(int(infinite), 'row')}")
        return found

    def progress(self) -> str | None:
        return progress(self.stored, self.manifest.planned_rows)


def progress(stored: int, planned: int) -> str | None:
    """How much of a sweep is done; None if all of it is."""
    if stored >= planned:
        return None
    return f"unfinished: {stored:,} of {planned:,} rows ({100 * stored // planned}%)"


def read(manifest: Manifest, parts: Sequence[Part], metrics: Sequence[str]) -> dict[str, MetricRows]:
    """The same rows under each metric: a numeric column, or a key of `extras`."""
    watched = [each for each in manifest.metrics.values() if each.warning]
    if manifest.default_metric not in metrics:
        watched = []
    names = list(dict.fromkeys([*metrics, *(each.name for each in watched)]))
    ids, variant, seed, status, *values = _read_columns(manifest, parts, names)
    grid, entry = build_grid(manifest, *_read_points(manifest, parts, ids), variant)
    order = np.argsort(entry * np.int64(seed.max(initial=0) + 1) + seed)
    entry, seed, status = entry[order], seed[order], status[order]

    found = {}
    for name, value in zip(names, values, strict=True):
        metric, binary = _declaration(manifest, name, value)
        found[name] = MetricRows(
            manifest, metric, binary, len(order), grid, entry, seed, status, value[order]
        )
    if watched:
        means = {
            each: np.nan_to_num(statistics.plain_mean(entry, len(grid), found[each.name].value))
            for each in watched
        }
        found[manifest.default_metric] = replace(found[manifest.default_metric], watched=means)
    return {name: found[name] for name in metrics}


def _declaration(manifest: Manifest, name: str, values: np.ndarray) -> tuple[Metric, bool]:
    """How to read a column or an extra, and whether it is a share whose values are all 0 or 1."""
    if name in manifest.metrics:
        metric = manifest.metrics[name]
    elif name in manifest.row_schema.names:
        metric = Metric(name, "lower" if name == "seconds" else None, share=False)
    else:
        metric = Metric(name)
    if metric.share is False or np.any((values < 0) | (values > 1)):
        return replace(metric, share=False), False
    binary = not np.any((values > 0) & (values < 1))
    return replace(metric, share=metric.share or binary), binary


def _read_columns(manifest: Manifest, parts: Sequence[Part], metrics: list[str]) -> list[np.ndarray]:
    """Each row's point id, variant, seed, status and metrics. A part is cut down to these as it is read."""
    schema = manifest.row_schema
    numeric = [each.name for each in schema if each.type in (pa.int64(), pa.float64())]
    sources = [metric if metric in numeric else "extras" for metric in metrics]
    needed = list(dict.fromkeys(["point", "seed", "estimator", "status", *sources]))
    labels, statuses = pa.array(list(manifest.variants), pa.string()), pa.array(STATUSES)
    extra_names: set[str] = set()

    columns: list[list[np.ndarray]] = [[] for _ in range(4 + len(metrics))]
    for part in chain([schema.empty_table()], (part.read(needed) for part in parts)):
        status = pc.index_in(part["status"], statuses).to_numpy().astype(np.int8)
        variant = pc.index_in(part["estimator"], labels).to_numpy()
        pieces = [part["point"].to_numpy(), variant, part["seed"].to_numpy().astype(np.int32), status]
        for metric, source in zip(metrics, sources, strict=True):
            value = _extra(part[source], metric, extra_names) if source == "extras" else part[source]
            pieces.append(np.where(status == OK, value, np.nan))
        for column, piece in zip(columns, pieces, strict=True):
            column.append(piece)
    absent = [metric for metric in metrics if metric not in {*numeric, *extra_names}]
    if absent and parts:
        raise unknown("metric", absent[0], [*manifest.metrics, *FACTS, *sorted(extra_names)])
    return [np.concatenate(columns.pop(0)) for _ in range(len(columns))]


def _read_points(manifest: Manifest, parts: Sequence[Part], ids: np.ndarray) -> tuple[pa.Table, np.ndarray]:
    """A table of the grid points, and each row's line in it. Only parts with a new point are read again."""
    line = pa.array(ids).dictionary_encode().indices.to_numpy()  # numbered in order of appearance
    first = np.flatnonzero(np.diff(np.maximum.accumulate(line), prepend=-1))
    columns = ["point", *manifest.parameters]
    tables = [manifest.row_schema.empty_table().select(columns)]
    for part in parts:
        if not len(first):
            break
        size = part.count()
        if first[0] < size:
            tables.append(part.read(columns).take(first[first < size]))
        first = first[first >= size] - size
    return pa.concat_tables(tables), line


def _extra(extras: pa.ChunkedArray, name: str, seen: set[str]) -> np.ndarray:
    """One figure from each row's JSON text. The names that occur are added to `seen`."""
    encoded = extras.fill_null("{}").combine_chunks().dictionary_encode()
    records = json.loads(f"[{','.join(encoded.dictionary.to_pylist())}]")
    seen.update(*records)
    return np.array([record.get(name) for record in records], dtype=float)[encoded.indices.to_numpy()]
