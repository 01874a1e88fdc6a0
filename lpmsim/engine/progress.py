"""What a running sweep tells its user, on standard error."""

import math
import sys
import time
from collections import Counter
from datetime import timedelta
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lpmsim.engine.plan import Plan
from lpmsim.engine.worker import Rows

LOG_SECONDS = 10.0
FAILURES_SHOWN = 3  # for each estimator


class Display:
    """A progress bar on a terminal, and an occasional line in a log or a notebook."""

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
        self._started = self._logged = time.monotonic()
        self._first: tuple[float, int] | None = None  # time left is judged from here, past start-up

    def __enter__(self) -> "Display":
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
        for rows in batches:
            self._done += len(rows)
            self._show_failures(rows)
        now = time.monotonic()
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
        if not self._first or self._done == self._first[1]:
            return "starting (a first run compiles its kernels)"
        seconds_per_row = (now - self._first[0]) / (self._done - self._first[1])
        return f"{timedelta(seconds=math.ceil((self._total - self._done) * seconds_per_row))} left"

    def _show_failures(self, rows: Rows) -> None:
        for index in rows.failures:
            variant = int(rows.variant[index])
            self._failures[variant] += 1
            if self._failures[variant] <= FAILURES_SHOWN:
                seed, point = divmod(int(rows.cell[index]), len(self._plan.points))
                label, where = self._plan.variants[variant].label, self._plan.describe(point)
                self.note(f"failed: {label} at {where}, seed {seed}: {rows.reason[index]}")
