"""Which of a plan's rows exist, which come next, and how new ones are stored."""

import math
import time
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.declarations import estimator_traits
from lpmsim.core.errors import InputError
from lpmsim.engine.manifest import FACTS, FAILED, OK, STATUSES, Manifest
from lpmsim.engine.plan import Plan
from lpmsim.engine.store import PART_ROWS, Piece, Store
from lpmsim.engine.study import Precision
from lpmsim.engine.worker import REFUTED, Batch, Rows

FLUSH_SECONDS = 2.0
ROUND_GROWTH = 1.5
# In place of a status: there is no row, or one that lacks a metric and is to be replaced.
MISSING, OUTDATED = -1, -2


class Ledger:
    """Arrays here are replicates x grid points x variants."""

    def __init__(self, plan: Plan, stored: Iterable[Piece]) -> None:
        self._plan = plan
        shape = plan.study.max_seeds, len(plan.points), len(plan.variants)
        self._status = np.full(shape, MISSING, np.int8)
        self._values = np.zeros(shape) if isinstance(plan.study.seeds, Precision) else None
        self._metric = list(plan.metrics).index(plan.precision_metric)
        self.stored = 0  # rows in the folder, with those of earlier studies that this one leaves out
        for piece in stored:
            self._record_stored(piece)
        self.replaces = bool((self._status == OUTDATED).any())

    @staticmethod
    def columns(plan: Plan) -> list[str]:
        """What it reads of stored rows."""
        return ["point", "seed", "estimator", "status", plan.precision_metric]

    def record(self, rows: Rows) -> None:
        where = (*np.divmod(rows.cell, len(self._plan.points)), rows.variant)
        self.stored += int(np.count_nonzero(self._status[where] == MISSING))
        self._record(where, rows.status, rows.numbers[:, self._metric])

    def _record(self, where: tuple[np.ndarray, ...], status: np.ndarray, values: np.ndarray) -> None:
        self._status[where] = status
        if self._values is not None:
            self._values[where] = values

    def _record_stored(self, piece: Piece) -> None:
        rows, plan = piece.rows, self._plan

        def index(column: str, values: Iterable[object]) -> np.ndarray:
            return pc.index_in(rows[column], pa.array(values, rows[column].type)).fill_null(-1).to_numpy()

        self.stored += len(rows)
        seed, point, status = (
            rows["seed"].to_numpy(),
            index("point", plan.point_ids),
            index("status", STATUSES),
        )
        variant = index("estimator", [variant.label for variant in plan.variants])
        if plan.metrics.keys() & piece.lacks:
            status = np.where(status == OK, OUTDATED, status)
        ours = (seed < len(self._status)) & (point >= 0) & (variant >= 0)
        values = rows[plan.precision_metric].to_numpy()
        self._record((seed[ours], point[ours], variant[ours]), status[ours], values[ours])

    @property
    def failed(self) -> int:
        return int(np.count_nonzero(self._status == FAILED))

    def ever_worked(self, variants: np.ndarray) -> bool:
        return bool(((self._status >= 0) & (self._status != FAILED)).any(axis=(0, 1))[variants].any())

    def outlook(self) -> tuple[int, int]:
        """The rows left to compute in the current round, and those in the folder after it."""
        due = self._status[self._due()]
        return int(np.count_nonzero(due < 0)), self.stored + int(np.count_nonzero(due == MISSING))

    def announce(self, manifest: Manifest) -> int:
        """Write down how many rows a folder's readers should expect, and return how many are left."""
        missing, manifest.planned_rows = self.outlook()
        if manifest.shards and manifest.shards.index:  # not its rows from when the study was shared otherwise
            manifest.shards.rows[manifest.shards.index - 1] = int(self._due().sum()) * self._status.shape[2]
        return missing

    @property
    def outdated(self) -> int:
        return int(np.count_nonzero(self._status[self._due()] == OUTDATED))

    def next_work(self, whole_round: bool = False) -> Batch:
        """The missing rows of the earliest unfinished round, a replicate at a time."""
        _, points, variants = self._status.shape
        order = self._plan.order
        seeds, columns = np.nonzero((self._due() & (self._status < 0).any(axis=2))[:, order])
        cells = seeds * points + order[columns]
        components = [variant.component for variant in self._plan.variants]
        if not whole_round and any(
            each.plugin and estimator_traits(each.function).loo for each in components
        ):
            # No other row is stored before the cells that verify this have passed.
            first = np.isin(cells, list(self._plan.verified_cells))
            cells = cells[first] if first.any() else cells
        return Batch(cells, self._status.reshape(-1, variants)[cells] < 0)

    def _due(self) -> np.ndarray:
        due = np.arange(len(self._status))[:, None] < self._targets()
        return due if self._plan.share is None else due & self._plan.share

    def _targets(self) -> np.ndarray:
        """Each point's replicates so far. A round's decision reads no later round's rows."""
        seeds = self._plan.study.seeds
        if not isinstance(seeds, Precision):
            return np.full(len(self._plan.points), seeds)
        targets = np.full(len(self._plan.points), seeds.min)
        count = seeds.min
        while count < seeds.max and (undecided := targets == count).any():
            complete = (self._status[:count] >= 0).all(axis=(0, 2))
            grown = min(math.ceil(count * ROUND_GROWTH), seeds.max)
            targets[undecided & complete & self._imprecise(count, seeds).any(axis=1)] = grown
            count = grown
        return targets

    def _imprecise(self, count: int, precision: Precision) -> np.ndarray:
        """Which means over `count` replicates miss the target. One without a standard error does not."""
        assert self._values is not None
        values = self._values[:count]
        usable = (self._status[:count] == OK) & ~np.isnan(values)
        size = usable.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            total = values.sum(axis=0, where=usable)
            mean = total / size
            error = np.sqrt(((values - mean) ** 2).sum(axis=0, where=usable) / (size - 1) / size)
            if self._plan.metrics[self._plan.precision_metric].share is not False:
                # Agresti and Coull's two further successes and failures, so that 0 of 20 is not certain.
                share = (total + 2) / (size + 4)
                binary = ((values == 0) | (values == 1)).all(axis=0, where=usable) & (size > 0)
                error = np.where(binary, np.sqrt(share * (1 - share) / (size + 4)), error)
            return error > np.maximum(precision.se or 0, (precision.rse or 0) * np.abs(mean))


class Refuted(InputError):
    """A plug-in's declarations are untrue, so none of its rows may stay."""

    def __init__(self, message: str, label: str = "") -> None:
        super().__init__(message)
        self.label = label


class Recorder:
    """Takes workers' rows to the ledger at once, and to the run folder within seconds."""

    def __init__(self, store: Store, plan: Plan, ledger: Ledger) -> None:
        self._store, self._plan, self._ledger = store, plan, ledger
        self._schema = store.manifest.row_schema
        self._points = store.manifest.point_table(plan.point_values)
        self._labels = pa.array([variant.label for variant in plan.variants])
        self._constants = {  # most parameters are the same in every row, so their columns are made once
            name: pa.repeat(column[0], 2 * PART_ROWS)
            for name, column in zip(self._points.column_names, self._points.columns, strict=True)
            if len(column.unique()) == 1 and column.nbytes <= 100 * len(column)
        }
        self._lacks = [name for name in store.manifest.metrics if name not in plan.metrics]
        self._waiting: list[Rows] = []
        self._count = 0
        self._flushed = time.monotonic()
        self.written = 0

    def begin_round(self) -> int:
        """Tell the folder's readers how many rows to expect, and return how many are left to compute."""
        missing = self._ledger.announce(self._store.manifest)
        self._store.save(self._store.manifest)
        return missing

    def add(self, batches: list[Rows]) -> None:
        for rows in batches:
            if (refuted := rows.status == REFUTED).any():
                index = int(refuted.argmax())
                label = self._plan.variants[rows.variant[index]].label
                where = self._plan.describe(int(rows.cell[index]) % len(self._points))
                raise Refuted(f"{label} fails a check at {where}: {rows.reason[index]}", label)
            self._ledger.record(rows)
            self._waiting.append(rows)
            self._count += len(rows)
        if self._count >= PART_ROWS or time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting, self._count = self._waiting, [], 0
        if waiting:
            self._flushed = time.monotonic()
            table = self._table(waiting)
            self._store.add(table, self._lacks, self._ledger.replaces)
            self.written += len(table)

    def _table(self, batches: list[Rows]) -> pa.Table:
        cell, variant, status, numbers = (
            np.concatenate([getattr(rows, name) for rows in batches])
            for name in ("cell", "variant", "status", "numbers")
        )
        seed, point = np.divmod(cell, len(self._points))
        columns = {
            name: ready[: len(cell)] for name, ready in self._constants.items() if len(ready) >= len(cell)
        }
        points = self._points.drop_columns(list(columns)).take(point)
        columns |= dict(zip(points.column_names, points.columns, strict=True))
        columns |= {
            "seed": seed,
            "estimator": self._labels.take(variant),
            "status": pa.array(STATUSES).take(status),
        }
        for name in ("reason", "extras"):
            columns[name] = pa.concat_arrays([getattr(rows, name) for rows in batches])
        for name, values in zip([*self._plan.metrics, *FACTS], numbers.T, strict=True):
            columns[name] = pa.array(values, from_pandas=True).cast(self._schema.field(name).type)
        for name in self._lacks:
            columns[name] = pa.nulls(len(cell), self._schema.field(name).type)
        return pa.table(columns, self._schema)
