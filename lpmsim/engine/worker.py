"""What runs in a worker, be it a local process or a Ray actor: batches of cells in, rows out."""

import faulthandler
import json
import math
import os
import pickle
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numba.core import event

from lpmsim.core.errors import NotApplicable, describe_exception
from lpmsim.engine.cell import Cell, Score
from lpmsim.engine.manifest import FAILED, OK, SKIPPED
from lpmsim.engine.plan import Plan
from lpmsim.kernels.jit import work_clock
from lpmsim.machine import environment, peak_memory, use_one_thread

REFUTED = 3  # in place of a status: the estimator's declarations are untrue


class Row(NamedTuple):
    cell: int
    variant: int
    status: int
    reason: str | None
    extras: str | None
    numbers: Sequence[float | None]  # the task's metrics, then edges, components and seconds


@dataclass(frozen=True)
class Rows:
    """Rows by column, which is far cheaper to send and store. In `numbers`, NaN means null."""

    cell: np.ndarray
    variant: np.ndarray
    status: np.ndarray
    reason: Sequence[str | None]
    extras: Sequence[str | None]
    numbers: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Rows":
        cell, variant, status, reason, extras, numbers = zip(*rows, strict=True)
        return cls(
            np.array(cell), np.array(variant), np.array(status), reason, extras, np.array(numbers, float)
        )

    @property
    def failures(self) -> list[int]:
        return np.flatnonzero(self.status == FAILED).tolist()

    def __len__(self) -> int:
        return len(self.cell)


@dataclass(frozen=True)
class Batch:
    cells: np.ndarray
    wanted: np.ndarray  # cells x variants, True where a row is to be computed
    deaths: int = 0  # of workers that ran this very batch

    @property
    def variants(self) -> np.ndarray:
        """True for each variant that is wanted anywhere."""
        return np.asarray(self.wanted.any(axis=0))


@dataclass(frozen=True)
class Report:
    rows: Rows
    cell_seconds: np.ndarray  # of the cells that were run: the batch's first few, if time ran out
    peaks: dict[int, int]  # by grid point: the process's peak bytes, where a cell of it set a record


def row_without_result(
    plan: Plan,
    cell: int,
    variant: int,
    status: int,
    reason: str,
    facts: tuple[int | None, ...] = (None, None),
) -> Row:
    return Row(cell, variant, status, reason, None, (*[None] * len(plan.metrics), *facts, None))


class _Watchdog(event.Listener):
    """Runs in a thread that needs no interpreter lock, and is held while Numba compiles."""

    def __init__(self, seconds: float) -> None:
        self._deadline = work_clock() + seconds
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._compiling = 0

    def arm(self) -> None:
        faulthandler.dump_traceback_later(
            max(self._deadline - work_clock(), 1e-3), file=self._nowhere, exit=True
        )

    def close(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        os.close(self._nowhere)

    def on_start(self, _: Any) -> None:
        self._compiling += 1
        faulthandler.cancel_dump_traceback_later()

    def on_end(self, _: Any) -> None:
        self._compiling -= 1
        if not self._compiling:
            self.arm()


def time_limit(seconds: float | None) -> AbstractContextManager[None]:
    return nullcontext() if seconds is None else _watched(seconds)


@contextmanager
def _watched(seconds: float) -> Iterator[None]:
    watchdog = _Watchdog(seconds)
    watchdog.arm()
    try:
        with event.install_listener("numba:compiler_lock", watchdog):
            yield
    finally:
        watchdog.close()


BATCH_SECONDS = 0.5
_INFINITY = re.compile(r"Infinity(?=, \"|}$)")


class Worker:
    def prepare(self, pickled_plan: bytes) -> dict[str, str]:
        use_one_thread()
        self._plan: Plan = pickle.loads(pickled_plan)
        if self._plan.study.time_limit is not None:
            for module in ("scipy.linalg", "scipy.optimize", "scipy.sparse.csgraph"):
                import_module(module)  # now, rather than on some estimator's time
        return environment()

    def run(self, batch: Batch) -> Report:
        """Run cells until the batch or its time ends, so that the driver need not guess their cost."""
        rows: list[Row] = []
        seconds, peaks = [], {}
        deadline, peak = time.perf_counter() + BATCH_SECONDS, peak_memory()
        for cell, wanted in zip(batch.cells.tolist(), batch.wanted.tolist(), strict=True):
            started = work_clock()
            rows += self._rows(cell, [variant for variant, is_wanted in enumerate(wanted) if is_wanted])
            seconds.append(work_clock() - started)
            if (new_peak := peak_memory()) > peak:
                peak = peaks[cell % len(self._plan.points)] = new_peak
            if time.perf_counter() > deadline:
                break
        return Report(Rows.of(rows), np.array(seconds), peaks)

    def _rows(self, number: int, variants: list[int]) -> Iterator[Row]:
        plan = self._plan
        replicate, point = divmod(number, len(plan.points))
        try:
            with time_limit(plan.study.time_limit):
                cell = Cell(plan, point, replicate)
        except BaseException as error:  # users' code may even call sys.exit
            for variant in variants:
                yield row_without_result(
                    plan, number, variant, _status(error), f"model: {describe_exception(error)}"
                )
            return
        facts = cell.facts()
        for variant in variants:
            try:
                with time_limit(plan.study.time_limit):
                    score = cell.score(plan.variants[variant])
                numbers = (*score.metrics.values(), *facts, score.seconds)
                row = Row(number, variant, OK, None, _extras(score), numbers)
                if number in plan.verified_cells and plan.variants[variant].component.plugin:
                    untrue = cell.verify(plan.variants[variant], lambda: time_limit(plan.study.time_limit))
                    row = row._replace(status=REFUTED, reason=untrue) if untrue else row
            except BaseException as error:
                row = row_without_result(
                    plan, number, variant, _status(error), describe_exception(error), facts
                )
            yield row


def _status(error: BaseException) -> int:
    return SKIPPED if isinstance(error, NotApplicable) else FAILED


def _extras(score: Score) -> str | None:
    """JSON, which has no infinity, but reads 1e999 as one."""
    if not score.extras:
        return None
    defined = {str(name): float(value) for name, value in score.extras.items() if not math.isnan(value)}
    return _INFINITY.sub("1e999", json.dumps(defined)) if defined else None
