"""What a sweep would cost, judged from a few pilot cells. Nothing is written."""

from dataclasses import dataclass

import numpy as np

from lpmsim.engine.backlog import cell_memory
from lpmsim.engine.dispatch import check_before_start
from lpmsim.engine.ledger import Ledger
from lpmsim.engine.local import LocalPool
from lpmsim.engine.plan import Plan
from lpmsim.engine.supervisor import WorkerLost
from lpmsim.engine.sweep import Sweep
from lpmsim.engine.worker import Batch

PILOT_POINTS = 8
PILOT_REPLICATES = 4  # at most: a worker stops a batch after half a second


@dataclass(frozen=True)
class Forecast:
    missing_rows: int
    stored_rows: int
    workers: int
    pilots: int = 0
    cpu_seconds: float = 0.0
    memory: float = 0.0  # bytes, for the largest cell
    failures: tuple[str, ...] = ()


def forecast(sweep: Sweep, workers: int | None, ray: str | None) -> Forecast:
    plan = sweep.plan
    check_before_start(plan, sweep.folder, workers, ray)
    pool, memory = LocalPool(plan, workers), cell_memory(plan)
    ledger = Ledger(plan, sweep.extension().pieces())
    work = ledger.next_work(whole_round=True)
    offer = pool.offer(0)
    workers = workers or offer.workers
    if not len(work.cells):
        return Forecast(0, ledger.stored, workers)
    # The memory estimate grows with nodes and edges, so it also ranks the points by time.
    cells_at = np.bincount(work.cells % len(plan.points), minlength=len(plan.points))
    ranked = np.array([point for point in np.argsort(memory, kind="stable") if cells_at[point]])
    ranks = np.unique(np.linspace(0, len(ranked) - 1, PILOT_POINTS).round().astype(int))
    ranks = ranks[memory[ranked[ranks]] <= offer.largest_cell]
    seconds, peak, failures = _run_pilots(plan, pool, ranked[ranks], work.variants)
    per_cell = np.exp(np.interp(np.arange(len(ranked)), ranks, np.log(seconds))) if seconds else np.nan
    cpu_seconds = float((per_cell * cells_at[ranked]).sum())
    largest = max(memory[ranked[-1]], peak)
    return Forecast(
        int(work.wanted.sum()), ledger.stored, workers, len(ranks), cpu_seconds, largest, failures
    )


def _run_pilots(
    plan: Plan, pool: LocalPool, points: np.ndarray, variants: np.ndarray
) -> tuple[list[float], int, tuple[str, ...]]:
    """Each point's seconds a cell, the peak memory, and one failure for each estimator that has any."""
    seconds, peak, failures = [], 0, {}
    worker = pool.start()
    try:
        worker.ready.result()
        for point in [*points[:1], *points]:  # the first twice: its first run pays for imports
            cells = point + len(plan.points) * np.arange(PILOT_REPLICATES)
            report = worker.submit(Batch(cells, np.tile(variants, (len(cells), 1)))).result()
            seconds.append(float(np.median(report.cell_seconds)))
            peak = max([peak, *report.peaks.values()])
            for index in report.rows.failures:
                label = plan.variants[report.rows.variant[index]].label
                failures[label] = f"{label} at {plan.describe(point)}: {report.rows.reason[index]}"
            if report.crashed and report.rows.failures:  # each further pilot could take the whole time limit
                return [], peak, tuple(failures.values())
    except WorkerLost as loss:
        return [], peak, (*failures.values(), f"a pilot cell lost its worker ({loss})")
    finally:
        worker.kill()
    return seconds[1:], peak, tuple(failures.values())
