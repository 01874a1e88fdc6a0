"""Which of a plan's rows exist, which come next, and how new ones are stored."""

import math
import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.engine.manifest import FACTS, FAILED, OK, STATUSES
from lpmsim.engine.plan import Plan
from lpmsim.engine.store import PART_ROWS, PartWriter
from lpmsim.engine.study import Precision
from lpmsim.engine.worker import Batch, Rows

STORED_COLUMNS = ("point", "seed", "estimator", "status", "mse")
ROUND_GROWTH = 1.5
MISSING = -1  # in place of a status


class Ledger:
    """Arrays here are replicates x grid points x variants."""

    def __init__(self, plan: Plan, stored: Iterable[pa.Table]) -> None:
        self._plan = plan
        shape = plan.study.max_seeds, len(plan.points), len(plan.variants)
        self._status = np.full(shape, MISSING, np.int8)
        self._mse = np.zeros(shape) if isinstance(plan.study.seeds, Precision) else None
        self.stored = 0  # rows in the folder, with those of earlier studies that this one leaves out
        for part in stored:
            self._record_stored(part)

    def record(self, rows: Rows) -> None:
        self.stored += len(rows)
        self._record(
            (*np.divmod(rows.cell, len(self._plan.points)), rows.variant), rows.status, rows.numbers[:, 0]
        )

    def _record(self, where: tuple[np.ndarray, ...], status: np.ndarray, mse: np.ndarray) -> None:
        self._status[where] = status
        if self._mse is not None:
            self._mse[where] = mse

    def _record_stored(self, part: pa.Table) -> None:
        def index(column: str, values: Iterable[object]) -> np.ndarray:
            return pc.index_in(part[column], pa.array(values, part[column].type)).fill_null(-1).to_numpy()

        self.stored += len(part)
        seed = part["seed"].to_numpy()
        point = index("point", self._plan.point_ids)
        variant = index("estimator", [variant.label for variant in self._plan.variants])
        ours = (seed < len(self._status)) & (point >= 0) & (variant >= 0)
        where = seed[ours], point[ours], variant[ours]
        self._record(where, index("status", STATUSES)[ours], part["mse"].to_numpy()[ours])

    @property
    def failed(self) -> int:
        return int(np.count_nonzero(self._status == FAILED))

    def ever_worked(self, variants: np.ndarray) -> bool:
        return bool(((self._status != MISSING) & (self._status != FAILED)).any(axis=(0, 1))[variants].any())

    def next_work(self) -> Batch:
        """The missing rows of the earliest unfinished round, a replicate at a time.

        Points come in a fixed shuffled order, so that partial results and the time left are representative.
        """
        replicates, points, variants = self._status.shape
        order = np.random.default_rng(0).permutation(points)
        due = np.arange(replicates)[:, None] < self._targets()
        seeds, columns = np.nonzero((due & (self._status == MISSING).any(axis=2))[:, order])
        cells = seeds * points + order[columns]
        return Batch(cells, self._status.reshape(-1, variants)[cells] == MISSING)

    def _targets(self) -> np.ndarray:
        """Each point's replicates so far. A round's decision reads no later round's rows."""
        seeds = self._plan.study.seeds
        if not isinstance(seeds, Precision):
            return np.full(len(self._plan.points), seeds)
        targets = np.full(len(self._plan.points), seeds.min)
        count = seeds.min
        while count < seeds.max and (undecided := targets == count).any():
            complete = (self._status[:count] != MISSING).all(axis=(0, 2))
            grown = min(math.ceil(count * ROUND_GROWTH), seeds.max)
            targets[undecided & complete & (self._relative_errors(count) > seeds.rse).any(axis=1)] = grown
            count = grown
        return targets

    def _relative_errors(self, count: int) -> np.ndarray:
        """Of the mean mse over `count` replicates. Without two values it is NaN, which asks for no more."""
        assert self._mse is not None
        usable = (self._status[:count] == OK) & ~np.isnan(self._mse[:count])
        size = usable.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = self._mse[:count].sum(axis=0, where=usable) / size
            variance = ((self._mse[:count] - mean) ** 2).sum(axis=0, where=usable) / (size - 1)
            return np.sqrt(variance / size) / mean


def to_repeat(rows: pa.Table, plan: Plan, redone: list[str], retry_failed: bool) -> pa.ChunkedArray:
    """Which stored rows `--redo` and `--retry-failed` set aside."""

    def among(column: str, values: list[object]) -> pa.ChunkedArray:
        return pc.is_in(rows[column], pa.array(values, rows[column].type))

    labels = [variant.label for variant in plan.variants if retry_failed]
    ours = pc.and_(among("point", [*plan.point_ids]), pc.less(rows["seed"], plan.study.max_seeds))
    failed = pc.and_(among("estimator", [*labels]), pc.equal(rows["status"], "failed"))
    return pc.or_(among("estimator", [*redone]), pc.and_(ours, failed))


FLUSH_SECONDS = 2.0


class Recorder:
    def __init__(self, folder: Path, plan: Plan, schema: pa.Schema) -> None:
        self._writer = PartWriter(folder)
        self._schema = schema
        points = [
            values | {"point": id_} for values, id_ in zip(plan.stored_points, plan.point_ids, strict=True)
        ]
        self._points = pa.Table.from_pylist(points, pa.schema(schema.field(name) for name in points[0]))
        self._labels = pa.array([variant.label for variant in plan.variants])
        self._numbers = [*plan.task.metrics, *FACTS]
        self._waiting: list[Rows] = []
        self._count = 0
        self._flushed = time.monotonic()
        self.written = 0

    def add(self, rows: list[Rows]) -> None:
        self._waiting += rows
        self._count += sum(map(len, rows))
        if self._count >= PART_ROWS or time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting, self._count = self._waiting, [], 0
        if waiting:
            self._flushed = time.monotonic()
            table = self._table(waiting)
            self._writer.write(table)
            self.written += len(table)

    def _table(self, batches: list[Rows]) -> pa.Table:
        cell, variant, status, numbers = (
            np.concatenate([getattr(rows, name) for rows in batches])
            for name in ("cell", "variant", "status", "numbers")
        )
        seed, point = np.divmod(cell, len(self._points))
        points = self._points.take(point)
        columns = dict(zip(points.column_names, points.columns, strict=True))
        columns |= {
            "seed": seed,
            "estimator": self._labels.take(variant),
            "status": pa.array(STATUSES).take(status),
        }
        for name in ("reason", "extras"):
            columns[name] = pa.array(
                list(chain.from_iterable(getattr(rows, name) for rows in batches)), pa.string()
            )
        for name, values in zip(self._numbers, numbers.T, strict=True):
            columns[name] = pa.array(values, mask=np.isnan(values)).cast(self._schema.field(name).type)
        return pa.table(columns, self._schema)
