"""Computing a ledger's missing rows: start the workers, run round after round, and stop when told to."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lpmsim.core.options import Count, Option
from lpmsim.engine.history import History
from lpmsim.engine.ledger import Ledger, Recorder
from lpmsim.engine.local import LocalPool
from lpmsim.engine.plan import Plan
from lpmsim.engine.progress import Display
from lpmsim.engine.ray import ray_pool
from lpmsim.engine.supervisor import Pool, Supervisor, check_fit
from lpmsim.engine.worker import Rows
from lpmsim.machine import usable_memory

HOPELESS_CELLS = 10
_WORKERS = Option("workers", Count | None, None)
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handlers_restored() -> Iterator[None]:
    """Ray installs a SIGTERM handler, and we install ours; a caller gets its own back."""
    before = {number: signal.getsignal(number) for number in _SIGNALS} if _in_main_thread() else {}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """An event that the signals set. If it is set, leaving the block raises KeyboardInterrupt."""
    interrupted = threading.Event()
    with handlers_restored():
        if _in_main_thread():
            for number in _SIGNALS:
                signal.signal(number, lambda *_: interrupted.set())
        yield interrupted
    if interrupted.is_set():
        raise KeyboardInterrupt


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def ray_address(ray: str | None) -> str | None:
    return (os.environ.get("RAY_ADDRESS") or ray) if ray in (None, "auto") else ray


def largest_cell_before_start(address: str | None) -> float:
    """A cluster's memory is known only once it is joined."""
    return usable_memory()[0] if address in (None, "local") else float("inf")


@contextmanager
def _pool(plan: Plan, workers: int | None, ray: str | None) -> Iterator[Pool]:
    if ray is None:
        yield LocalPool(plan, workers)
    else:
        with ray_pool(plan, ray, workers) as pool:
            print(f"running on Ray ({ray})", file=sys.stderr)
            yield pool


def check_before_start(plan: Plan, folder: Path, workers: int | None, ray: str | None) -> str:
    """Refuse what can be refused before the folder is touched. Returns the mode, for the history."""
    _WORKERS.check(workers, "workers")
    address = ray_address(ray)
    check_fit(plan, largest_cell_before_start(address))
    return f"ray {address}" if address else "laptop"


def compute(
    plan: Plan, ledger: Ledger, recorder: Recorder, history: History, workers: int | None, ray: str | None
) -> None:
    """Compute and record the missing rows. Ctrl-C and SIGTERM raise KeyboardInterrupt, once rows are safe."""
    with handlers_restored(), _pool(plan, workers, ray_address(ray)) as pool:
        check_fit(plan, pool.largest_cell())
        with (
            deferred_interrupts() as interrupted,
            Display(plan) as display,
            closing(Supervisor(plan, pool, display.note, history.add_worker)) as supervisor,
        ):
            try:
                for batches in _rounds(ledger, recorder, supervisor, display):
                    display.advance(batches, supervisor.workers)
                    if interrupted.is_set():
                        display.note(
                            f"interrupted at {ledger.stored:,} rows: run the same command again to resume"
                        )
                        break
            finally:
                recorder.flush()
            history.close(recorder.written)


def _rounds(
    ledger: Ledger, recorder: Recorder, supervisor: Supervisor, display: Display
) -> Iterator[list[Rows]]:
    """New rows, each recorded, until the study is complete or proves hopeless."""
    failed_cells: set[int] = set()
    while len((work := ledger.next_work()).cells):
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
            if nothing_works and missing and len(failed_cells) >= HOPELESS_CELLS:
                display.note(f"stopping early: every row of {len(failed_cells)} cells has failed")
                return
