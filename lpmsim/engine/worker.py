"""What runs in a worker, be it a local process or a Ray actor: batches of cells in, rows out."""

import builtins
import errno
import json
import math
import mmap
import os
import pickle
import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from subprocess import CalledProcessError
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba.core import event

from lpmsim.core.errors import NotApplicable, describe_exception
from lpmsim.engine.cell import Cell, Score
from lpmsim.engine.manifest import FAILED, OK, SKIPPED
from lpmsim.engine.plan import Plan
from lpmsim.kernels.jit import work_clock
from lpmsim.machine import environment, peak_memory, resident_memory, use_one_thread

REFUTED = 3  # in place of a status: the estimator's declarations are untrue
MODEL = -1  # in place of a variant: the cell's sample is being drawn
BATCH_SECONDS = 0.5

_TOO_QUICK_TO_GROW = 0.01  # seconds: a shorter cell cannot take much memory, so its peak is not looked up
_EXHAUSTED = {errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN}
_EXHAUSTED_WORDS = ("failed to map segment", "can't start new thread")

Error = tuple[int, int, str]  # a grid point, a variant and a reason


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
    reason: pa.StringArray
    extras: pa.StringArray
    numbers: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Rows:
        cell, variant, status, reason, extras, numbers = zip(*rows, strict=True)
        keys = np.array(cell), np.array(variant, np.int16), np.array(status, np.int8)
        return cls(*keys, _texts(reason), _texts(extras), np.array(numbers, float, order="F"))

    @classmethod
    def joined(cls, pieces: Sequence[Rows]) -> Rows:
        columns = zip(*(vars(rows).values() for rows in pieces), strict=True)
        return cls(
            *((pa.concat_arrays if isinstance(c[0], pa.Array) else np.concatenate)(c) for c in columns)
        )

    @property
    def failures(self) -> list[int]:
        return np.flatnonzero(self.status == FAILED).tolist()

    def __len__(self) -> int:
        return len(self.cell)


@dataclass(frozen=True)
class Batch:
    cells: np.ndarray
    missing: np.ndarray  # cells x variants, True where a row is to be computed
    seconds: float = BATCH_SECONDS  # after which a worker begins no further cell
    watched: bool = False  # it must run in a process whose exit status can be seen

    @property
    def variants(self) -> np.ndarray:
        """True for each variant that is missing anywhere."""
        return np.asarray(self.missing.any(axis=0))

    def part(self, start: int, stop: int | None = None) -> Batch:
        return replace(self, cells=self.cells[start:stop], missing=self.missing[start:stop])

    def without(self, cell: int, variants: Any) -> Batch:
        """All but some rows of one cell."""
        missing = self.missing.copy()
        missing[np.ix_(self.cells == cell, variants)] = False
        kept = missing.any(axis=1)
        return replace(self, cells=self.cells[kept], missing=missing[kept])

    def only(self, cell: int, variant: int = MODEL) -> Batch:
        """One row, or for MODEL the whole cell."""
        one = self.part(index := int(np.argmax(self.cells == cell)), index + 1)
        return one if variant == MODEL else replace(one, missing=np.arange(one.missing.size)[None] == variant)


@dataclass(frozen=True)
class Report:
    """The rows of consecutive cells of a batch, from `first` on. Its other cells are still to be run."""

    rows: Rows
    cell_seconds: np.ndarray
    peaks: dict[int, int] = field(default_factory=dict)  # by grid point: peak bytes, where it set a record
    resident: int = 0  # the process's bytes afterwards
    first: int = 0
    crashed: bool = False  # a process was ended over these rows


class Doubtful(Exception):
    """An error that need not be the method's: a neighbour may have leaked, or its child been killed."""


class Activity(event.Listener):
    """What a worker is doing, in memory that the process which watches it can read, even after a crash."""

    BYTES = 32

    def __init__(self, memory: mmap.mmap | bytearray) -> None:
        self._numbers = memoryview(memory).cast("q")

    def begin(self, cell: int, variant: int) -> None:
        numbers = self._numbers
        numbers[1], numbers[2] = cell + 1, variant
        numbers[0] += 1

    def rest(self) -> None:
        self.begin(-1, MODEL)

    def on_start(self, _: Any = None) -> None:
        self._numbers[3] += 1

    def on_end(self, _: Any = None) -> None:
        self._numbers[3] -= 1

    @property
    def step(self) -> int:
        """A count of the calls to users' code, each of which has the time limit to itself."""
        return self._numbers[0]

    @property
    def place(self) -> tuple[int, int] | None:
        """The cell and the variant, or None between batches."""
        return (self._numbers[1] - 1, self._numbers[2]) if self._numbers[1] else None

    @property
    def preparing(self) -> bool:
        """Whether it is compiling or importing, which no method should be charged for."""
        return self._numbers[3] > 0

    def show_preparing(self) -> None:
        plain_import = builtins.__import__

        def shown_import(*arguments: Any, **options: Any) -> Any:
            self.on_start()
            try:
                return plain_import(*arguments, **options)
            finally:
                self.on_end()

        builtins.__import__ = shown_import
        if hasattr(os, "register_at_fork"):  # a plug-in's child must not speak for the worker
            os.register_at_fork(after_in_child=lambda: setattr(self, "_numbers", [0] * 4))
        event.register("numba:compiler_lock", self)


class Worker:
    def __init__(self, activity: Activity | None = None) -> None:
        self._activity = activity or Activity(bytearray(Activity.BYTES))
        self._retrying = False

    def prepare(self, pickled_plan: bytes, confirmed: frozenset[Error] = frozenset()) -> dict[str, str]:
        """`confirmed` are the doubtful errors that a new process has met too, and so are the methods' own."""
        self._confirmed = confirmed
        die_on_signals()
        use_one_thread()
        self._plan: Plan = pickle.loads(pickled_plan)
        if self._plan.study.time_limit is not None:
            self._activity.show_preparing()
        return environment()

    def run(self, batch: Batch) -> Report:
        """Run cells until the batch or its time ends, so that the driver need not guess their cost."""
        rows: list[Row] = []
        seconds, peaks = [], {}
        deadline, peak = time.perf_counter() + batch.seconds, peak_memory()
        for cell, missing in zip(batch.cells.tolist(), batch.missing.tolist(), strict=True):
            started = work_clock()
            rows += self._rows(cell, [variant for variant, is_missing in enumerate(missing) if is_missing])
            seconds.append(work_clock() - started)
            if seconds[-1] > _TOO_QUICK_TO_GROW and (new_peak := peak_memory()) > peak:
                peak = peaks[cell % len(self._plan.points)] = new_peak
            if time.perf_counter() > deadline:
                break
        self._activity.rest()
        return Report(Rows.of(rows), np.array(seconds), peaks, resident_memory())

    def retry(self, batch: Batch) -> tuple[Rows, frozenset[Error]]:
        """Run one row as this process's first work, when no error is in doubt."""
        self._retrying = True
        rows = self.run(batch).rows
        self._retrying = False
        return rows, self._confirmed

    def fail(self, batch: Batch, variant: int, reason: str) -> Rows:
        """The failed rows of a batch of one cell. `variant` is the one to blame, or MODEL."""
        variants = np.flatnonzero(batch.variants).tolist()
        return Rows.of(self._failed(int(batch.cells[0]), variants, variant, FAILED, reason))

    def _rows(self, number: int, variants: list[int]) -> list[Row]:
        plan, activity, rows = self._plan, self._activity, []
        replicate, point = divmod(number, len(plan.points))
        try:
            activity.begin(number, MODEL)
            cell = Cell(plan, point, replicate)
            activity.begin(number, MODEL)
            facts = cell.facts()
        except BaseException as error:  # users' code may even call sys.exit
            return self._failed(number, variants, MODEL, *self._outcome(error, point, MODEL))
        for variant in variants:
            try:
                activity.begin(number, variant)
                score = cell.score(plan.variants[variant])
                numbers = (*score.metrics.values(), *facts, score.seconds)
                row = Row(number, variant, OK, None, _extras(score), numbers)
                if number in plan.verified_cells and plan.variants[variant].component.plugin:
                    untrue = cell.verify(plan.variants[variant], self._further_step)
                    row = row._replace(status=REFUTED, reason=untrue) if untrue else row
                rows.append(row)
            except BaseException as error:
                rows += self._failed(number, [variant], variant, *self._outcome(error, point, variant), facts)
        return rows

    @contextmanager
    def _further_step(self) -> Iterator[None]:
        place = self._activity.place
        assert place
        self._activity.begin(*place)
        yield
        self._activity.begin(*place)

    def _outcome(self, error: BaseException, point: int, variant: int) -> tuple[int, str]:
        reason = describe_exception(error)
        if _is_doubtful(error) and (point, variant, reason) not in self._confirmed:
            if not self._retrying:
                raise Doubtful(type(error).__name__) from None
            self._confirmed |= {(point, variant, reason)}
        return SKIPPED if isinstance(error, NotApplicable) else FAILED, reason

    def _failed(
        self,
        cell: int,
        variants: list[int],
        culprit: int,
        status: int,
        reason: str,
        facts: tuple[int | None, ...] = (None, None),
    ) -> list[Row]:
        numbers = (*[None] * len(self._plan.metrics), *facts, None)
        reason = f"model: {reason}" if culprit == MODEL else reason
        return [Row(cell, variant, status, reason, None, numbers) for variant in variants]


def die_on_signals() -> None:
    """Python's handler and Ray's raise an exception inside the method, where it would pass for a failure."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def _is_doubtful(error: BaseException | None) -> bool:
    for _ in range(10):  # along its causes, which may form a loop
        if (
            isinstance(error, MemoryError | BrokenExecutor | ChildProcessError | BrokenPipeError)
            or (isinstance(error, OSError) and error.errno in _EXHAUSTED)
            or (isinstance(error, CalledProcessError) and error.returncode < 0)
            or any(words in str(error) for words in _EXHAUSTED_WORDS)
        ):
            return True
        if error is None or (error := error.__cause__ or error.__context__) is None:
            break
    return False


def _texts(values: Sequence[str | None]) -> pa.StringArray:
    """By its buffers, since `pa.array` would import pandas, which costs each worker half a second."""
    encoded = [(value or "").encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    present = np.packbits([value is not None for value in values], bitorder="little")
    return pa.StringArray.from_buffers(len(values), *map(pa.py_buffer, (offsets, b"".join(encoded), present)))


def _extras(score: Score) -> str | None:
    """JSON, which has no infinity, but reads 1e999 as one."""
    numbers = {str(name): repr(float(value)) for name, value in score.extras.items() if not math.isnan(value)}
    members = [f"{json.dumps(name)}: {number.replace('inf', '1e999')}" for name, number in numbers.items()]
    return f"{{{', '.join(members)}}}" if members else None
