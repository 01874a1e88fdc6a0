"""A sweep from start to finish: check, resume, compute what is missing, store."""

import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

from lpmsim.analysis.run import Run, load
from lpmsim.core.options import Count, Option
from lpmsim.engine.extension import extended, labels_to_redo, manifest_of
from lpmsim.engine.history import History
from lpmsim.engine.ledger import STORED_COLUMNS, Ledger, Recorder, to_repeat
from lpmsim.engine.local import LocalPool
from lpmsim.engine.manifest import Manifest
from lpmsim.engine.plan import Plan, make_plan
from lpmsim.engine.progress import Display
from lpmsim.engine.ray import ray_pool
from lpmsim.engine.store import holding, read_parts, row_schema, set_aside, stored_manifest, write_manifest
from lpmsim.engine.study import StudySource
from lpmsim.engine.supervisor import Pool, Supervisor, check_fit
from lpmsim.engine.worker import Rows
from lpmsim.machine import environment, usable_memory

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


HOPELESS_CELLS = 10
_WORKERS = Option("workers", Count | None, None)


def run_sweep(
    study: StudySource,
    out: str | os.PathLike[str],
    workers: int | None = None,
    ray: str | None = None,
    *,
    redo: Collection[str] = (),
    retry_failed: bool = False,
) -> Run:
    """Compute the rows of `study` that the folder `out` lacks, and return what `load(out)` returns.

    study: a TOML file, a bundled study's name, or a dict.
    ray: "local" for a private Ray, "auto" or "HOST:PORT" for a cluster. Without it, and without
        RAY_ADDRESS in the environment, workers are local processes.
    redo: labels of estimators whose stored rows are set aside and computed again.
    retry_failed: the same for this study's failed rows.
    """
    folder = Path(out).expanduser()
    sweep(make_plan(study), folder, workers, ray, [redo] if isinstance(redo, str) else redo, retry_failed)
    return load(folder)


def sweep(
    plan: Plan, folder: Path, workers: int | None, ray: str | None, redo: Collection[str], retry_failed: bool
) -> int:
    """Run a plan into a folder, and return how many of its rows have failed."""
    workers = _WORKERS.check(workers, "workers")
    ray = ray_address(ray)
    check_fit(plan, largest_cell_before_start(ray))
    planned = manifest_of(plan)
    with holding(folder), redirect_stdout(sys.stderr):  # Ray prints to standard output
        stored = stored_manifest(folder)
        redone = labels_to_redo(redo, stored or planned)
        manifest = extended(stored, planned, redone)
        if redone or retry_failed:
            set_aside(folder, lambda rows: to_repeat(rows, plan, redone, retry_failed))
        ledger = Ledger(plan, read_parts(folder, STORED_COLUMNS))
        manifest.planned_rows = ledger.stored + (missing := int(ledger.next_work().wanted.sum()))
        write_manifest(folder, manifest)
        if missing:
            with handlers_restored(), _pool(plan, workers, ray) as pool:
                check_fit(plan, pool.largest_cell())
                _compute(plan, folder, manifest, ledger, pool, f"ray {ray}" if ray else "laptop")
    return ledger.failed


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


def _compute(plan: Plan, folder: Path, manifest: Manifest, ledger: Ledger, pool: Pool, mode: str) -> None:
    (folder / "results").mkdir(exist_ok=True)
    history = History(folder, plan, mode, environment())
    recorder = Recorder(folder, plan, row_schema(manifest))
    with (
        deferred_interrupts() as interrupted,
        Display(plan) as display,
        closing(Supervisor(plan, pool, display.note, history.add_worker)) as supervisor,
    ):
        try:
            for batches in _rounds(folder, manifest, ledger, supervisor, display):
                recorder.add(batches)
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
    folder: Path, manifest: Manifest, ledger: Ledger, supervisor: Supervisor, display: Display
) -> Iterator[list[Rows]]:
    """New rows, until the study is complete or proves hopeless."""
    while len((work := ledger.next_work()).cells):
        missing = int(work.wanted.sum())
        write_manifest(folder, manifest.model_copy(update={"planned_rows": ledger.stored + missing}))
        display.expect(missing)
        hopeless = None if ledger.ever_worked(work.variants) else set[int]()
        for batches in supervisor.run(work):
            for rows in batches:
                ledger.record(rows)
                if hopeless is not None:
                    hopeless = hopeless | set(rows.cell.tolist()) if len(rows.failures) == len(rows) else None
            yield batches
            if hopeless and len(work.cells) > len(hopeless) >= HOPELESS_CELLS:
                display.note(f"stopping early: every row of {len(hopeless)} cells has failed")
                return
