"""Computing a ledger's missing rows: start the workers, run round after round, show progress, and stop."""

import math
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lpmsim.core.declarations import Count, Option
from lpmsim.core.errors import InputError, counted
from lpmsim.engine.backlog import MAX_LOSSES, cell_memory, too_large
from lpmsim.engine.disk import check_lasting
from lpmsim.engine.ledger import Ledger, Recorder
from lpmsim.engine.local import LocalPool
from lpmsim.engine.manifest import History
from lpmsim.engine.plan import Plan
from lpmsim.engine.ray import ray_address, ray_pool
from lpmsim.engine.supervisor import Pool, Supervisor, describe
from lpmsim.engine.worker import Batch, Rows
from lpmsim.machine import usable_memory

MAX_FAILED_CELLS = 10  # before a sweep in which nothing has worked stops
LOG_SECONDS = 10.0
FAILURES_SHOWN = 3  # for each estimator
_WORKERS = Option("workers", Count | None, None)
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


def check_before_start(plan: Plan, folder: Path, workers: int | None, ray: str | None) -> str:
    """Refuse what can be refused before the folder is touched. Returns the mode, for the history."""
    _WORKERS.check(workers, "workers")
    check_lasting(folder)
    address, needs = ray_address(ray), cell_memory(plan)
    if address in (None, "local") and needs.max() > (available := usable_memory()[0]):
        raise too_large(plan, int(needs.argmax()), needs.max(), available)  # a cluster may yet grow
    return f"ray {address}" if address else "laptop"


def compute(
    plan: Plan, ledger: Ledger, recorder: Recorder, history: History, workers: int | None, ray: str | None
) -> None:
    """Compute and record the missing rows. Ctrl-C and SIGTERM raise KeyboardInterrupt, once rows are safe."""
    with (
        _handlers_restored(),
        _pool(plan, workers, ray_address(ray)) as pool,
        _deferred_interrupts() as interrupted,
        Display(plan) as display,
        closing(Supervisor(plan, pool, display.note, history.add_worker)) as supervisor,
    ):
        try:
            for batches in rounds(ledger, recorder, supervisor, display):
                display.advance(batches, supervisor.workers)
                if interrupted.is_set():
                    display.note(
                        f"interrupted at {ledger.stored:,} rows: run the same command again to resume"
                    )
                    break
        finally:
            recorder.flush()
        history.close(recorder.written)
    if supervisor.given_up:
        raise _left_pending(plan, supervisor.given_up)


def rounds(
    ledger: Ledger, recorder: Recorder, supervisor: Supervisor, display: Display
) -> Iterator[list[Rows]]:
    """New rows, each recorded, until the study is complete, or it is clear that every row fails."""
    failed_cells: set[int] = set()
    while True:
        work = ledger.next_work()
        for batch, _ in supervisor.given_up:
            work = work.without(batch.cells[0], batch.variants)
        if not len(work.cells):
            return
        missing = recorder.begin_round()
        display.expect(missing)
        nothing_works = not ledger.ever_worked(work.variants)
        for batches in supervisor.run(work):
            recorder.add(batches)
            yield batches
            for rows in batches:
                missing -= len(rows)
                nothing_works = nothing_works and len(rows.failures) == len(rows)
                failed_cells.update(rows.cell.tolist() if nothing_works else ())
            if nothing_works and missing and len(failed_cells) >= MAX_FAILED_CELLS:
                display.note(f"stopping early: every row of {len(failed_cells)} cells has failed")
                return


def _left_pending(plan: Plan, given_up: list[tuple[Batch, str]]) -> InputError:
    rows, (batch, cause) = sum(int(batch.missing.sum()) for batch, _ in given_up), given_up[0]
    hint = ", which is how the system ends a process when memory runs out" if cause == "SIGKILL" else ""
    return InputError(
        f"{counted(rows, 'row')} left pending, after losing {MAX_LOSSES} workers each. The first is "
        f"{describe(plan, batch)} ({cause}{hint}). Run the same command again to resume"
    )


@contextmanager
def _pool(plan: Plan, workers: int | None, address: str | None) -> Iterator[Pool]:
    if address is None:
        yield LocalPool(plan, workers)
    else:
        with ray_pool(plan, address, workers) as pool:
            print(f"running on Ray ({address})", file=sys.stderr)
            yield pool


@contextmanager
def _handlers_restored() -> Iterator[None]:
    """Ray installs a SIGTERM handler, and we install ours; a caller gets its own back."""
    before = {number: signal.getsignal(number) for number in _SIGNALS} if _in_main_thread() else {}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """An event that the signals set. If it is set, leaving the block raises KeyboardInterrupt."""
    interrupted = threading.Event()
    with _handlers_restored():
        if _in_main_thread():
            for number in _SIGNALS:
                signal.signal(number, lambda *_: interrupted.set())
        yield interrupted
    if interrupted.is_set():
        raise KeyboardInterrupt


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Display:
    """On standard error: a progress bar on a terminal, and an occasional line in a log or a notebook."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._console = Console(
            stderr=True,
            force_terminal=sys.stderr.isatty(),  # a notebook asks for colour, but is no terminal
            force_jupyter=False,
            markup=False,
            highlight=False,
            emoji=False,
        )
        self._bar = Progress(
            BarColumn(bar_width=30),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting workers", total=None)
        self._failures: Counter[int] = Counter()
        self._done = self._total = 0
        self._started = self._logged = self._last_row = time.monotonic()
        self._first: tuple[float, int] | None = None  # time left is judged from here, past start-up

    def __enter__(self) -> Display:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def expect(self, rows: int) -> None:
        self._total = self._done + rows

    def advance(self, batches: list[Rows], workers: int) -> None:
        now = time.monotonic()
        for rows in batches:
            self._done += len(rows)
            self._last_row = now
            self._show_failures(rows)
        if self._done and not self._first:
            self._first = now, self._done
        text = f"{self._done:,}/{self._total:,} rows, {self._time_left(now)}, workers: {workers}"
        if self._failures:
            text += f", failed: {self._failures.total():,}"
        self._bar.update(self._task, completed=self._done, total=self._total, description=text)
        # Further apart as the sweep goes on, so that a week's log stays short.
        if self._bar.disable and now - self._logged > max(LOG_SECONDS, (now - self._started) / 20):
            self._logged = now
            self.note(text)

    def _time_left(self, now: float) -> str:
        if not self._first:
            return "starting (a first run compiles its kernels)"
        seconds, rows = now - self._first[0], self._done - self._first[1]
        left = (self._total - self._done) * seconds / rows if rows else 0
        if (waited := now - self._last_row) > max(left, LOG_SECONDS):  # the estimate has proved wrong
            return f"no new row for {timedelta(seconds=int(waited))}"
        return f"{timedelta(seconds=math.ceil(left))} left" if rows else "starting"

    def _show_failures(self, rows: Rows) -> None:
        for index in rows.failures:
            variant = int(rows.variant[index])
            self._failures[variant] += 1
            if self._failures[variant] <= FAILURES_SHOWN:
                seed, point = divmod(int(rows.cell[index]), len(self._plan.points))
                label, where = self._plan.variants[variant].label, self._plan.describe(point)
                self.note(f"failed: {label} at {where}, seed {seed}: {rows.reason[index]}")
