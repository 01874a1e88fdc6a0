"""Keeps workers fed and alive. It is the same for local processes and Ray actors."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.engine.manifest import FAILED
from lpmsim.engine.plan import Plan
from lpmsim.engine.worker import Batch, Report, Rows, row_without_result

WORKER_BYTES = 300 * 2**20  # an idle worker: Python, NumPy, Numba and the kernels


@dataclass(frozen=True)
class Host:
    """Where a worker turned out to run."""

    node: str
    largest_cell: float  # bytes that one cell may use, if it runs alone
    free_memory: float  # bytes for all cells on the node together
    environment: dict[str, str]


class WorkerLost(Exception):
    """The worker is gone, and whatever it was doing with it."""

    def __init__(self, cause: str, out_of_memory: bool, by_signal: bool = False) -> None:
        super().__init__(cause)
        self.out_of_memory = out_of_memory
        self.by_signal = by_signal  # known to be, so it did not end itself at the time limit


class Handle(Protocol):
    """One worker. Its futures raise WorkerLost if it dies."""

    ready: Future[Host]

    def submit(self, batch: Batch) -> Future[Report]: ...

    def kill(self) -> None: ...


class Pool(Protocol):
    def capacity(self) -> int:
        """How many workers to have now."""

    def largest_cell(self) -> float:
        """The bytes that the largest node offers one cell; infinite while there is no node."""

    def start(self) -> Handle: ...


def cell_memory(plan: Plan) -> np.ndarray:
    return WORKER_BYTES + plan.memory


def check_fit(plan: Plan, available: float) -> None:
    needs = cell_memory(plan)
    if needs.max() > available:
        raise InputError(
            f"a cell at {plan.describe(int(needs.argmax()))} needs about {needs.max() / 2**30:.1f} GB, "
            f"but the largest machine has {available / 2**30:.1f} GB. "
            "Lower n, the density or an estimator's options"
        )


class Backlog:
    def __init__(self, work: Batch, memory: np.ndarray) -> None:
        self._queue = deque([work] if len(work.cells) else [])
        self._suspects: deque[Batch] = deque()  # single rows from batches that were lost
        self.memory = memory  # bytes for a cell, by grid point
        self.cells = len(work.cells)

    def take(self, count: int, room: float) -> Batch | None:
        """Up to `count` cells from the front, stopping at the first that needs over `room` bytes."""
        queue = self._suspects or self._queue
        if not queue:
            return None
        front = queue[0]
        fits = self.memory[front.cells[:count] % len(self.memory)] <= room
        count = len(fits) if fits.all() else int(fits.argmin())
        if count == 0:
            return None
        queue.popleft()
        self.cells -= len(front.cells)
        self.put_back(front, count)
        return Batch(front.cells[:count], front.wanted[:count], front.deaths)

    def put_back(self, batch: Batch, start: int) -> None:
        """Return a batch's cells from `start` on."""
        if start < len(batch.cells):
            self._queue.appendleft(Batch(batch.cells[start:], batch.wanted[start:]))
            self.cells += len(batch.cells) - start

    def put_back_singly(self, batch: Batch) -> None:
        """Return a lost batch row by row, so that the next death points to its cause."""
        one_variant = np.eye(batch.wanted.shape[1], dtype=bool)
        for index, variant in np.argwhere(batch.wanted):
            self._suspects.append(Batch(batch.cells[index, None], one_variant[variant, None], batch.deaths))
            self.cells += 1

    def peak(self, batch: Batch) -> float:
        return float(self.memory[batch.cells % len(self.memory)].max())


TICK_SECONDS = 0.2
POLL_SECONDS = 1.0  # how often to look for new nodes
PATIENCE_SECONDS = 15.0
MAX_BATCH_ROWS = 20_000
MAX_SOLO_DEATHS = 2
MAX_FAILED_STARTS = 3


@dataclass
class _Slot:
    handle: Handle
    call: Future[Any] | None  # what it is doing: starting, or running `batch`
    since: float
    host: Host | None = None
    batch: Batch | None = None
    memory: float = 0.0
    appetite: int = 1  # cells for its next batch


class Supervisor:
    def __init__(
        self, plan: Plan, pool: Pool, note: Callable[[str], None], on_worker: Callable[[dict[str, str]], None]
    ) -> None:
        self._plan = plan
        self._pool = pool
        self._note = note
        self._on_worker = on_worker
        self._memory = cell_memory(plan)
        self._slots: list[_Slot] = []
        self._capacity, self._polled = 0, -math.inf
        self._failed_starts = 0
        self._last_complaint = time.monotonic()

    @property
    def workers(self) -> int:
        return sum(slot.host is not None for slot in self._slots)

    def run(self, work: Batch) -> Iterator[list[Rows]]:
        """Yield new rows, or none, several times a second, until each wanted row has come once."""
        self._backlog = Backlog(work, self._memory)
        rows: list[Rows] = []
        while self._backlog.cells or any(slot.batch for slot in self._slots):
            self._hire()
            self._feed()
            yield rows  # after feeding, so that no worker waits while rows are stored
            self._say_if_waiting()
            if calls := [slot.call for slot in self._slots if slot.call]:
                wait(calls, TICK_SECONDS, FIRST_COMPLETED)
            else:
                time.sleep(TICK_SECONDS)
            done = [slot for slot in self._slots if slot.call and slot.call.done()]
            rows = [new for slot in done if (new := self._collect(slot))]
        yield rows

    def close(self) -> None:
        while self._slots:
            self._slots.pop().handle.kill()

    def _hire(self) -> None:
        now = time.monotonic()
        if now - self._polled > POLL_SECONDS:
            self._capacity, self._polled = self._pool.capacity(), now
        busy = sum(slot.batch is not None for slot in self._slots)
        while len(self._slots) < min(self._capacity, busy + self._backlog.cells):
            handle = self._pool.start()
            self._slots.append(_Slot(handle, handle.ready, now))

    def _feed(self) -> None:
        for slot in self._slots:
            if slot.call or not slot.host:
                continue
            in_use = sum(
                other.memory for other in self._slots if other.host and other.host.node == slot.host.node
            )
            room = slot.host.free_memory - in_use if in_use else slot.host.largest_cell
            fair_share = math.ceil(self._backlog.cells / len(self._slots))
            if batch := self._backlog.take(min(slot.appetite, fair_share), min(room, slot.host.largest_cell)):
                slot.batch, slot.memory, slot.since = batch, self._backlog.peak(batch), time.monotonic()
                slot.call = slot.handle.submit(batch)

    def _collect(self, slot: _Slot) -> Rows | None:
        call, batch = slot.call, slot.batch
        assert call
        slot.call, slot.batch, slot.memory = None, None, 0.0
        try:
            answer = call.result()
        except WorkerLost as loss:
            self._slots.remove(slot)
            slot.handle.kill()
            return self._after_loss(slot, batch, loss)
        if batch:
            return self._after_report(slot, batch, answer)
        slot.host, self._failed_starts = answer, 0
        self._on_worker(answer.environment)
        return None

    def _after_report(self, slot: _Slot, batch: Batch, report: Report) -> Rows:
        finished = len(report.cell_seconds)
        self._backlog.put_back(batch, finished)
        slot.appetite = min(2 * finished, max(1, MAX_BATCH_ROWS // len(self._plan.variants)))
        for point, peak in report.peaks.items():  # plug-ins declare no needs, so learn them
            self._raise_estimate(slot, point, peak)
        return report.rows

    def _after_loss(self, slot: _Slot, batch: Batch | None, loss: WorkerLost) -> Rows | None:
        if batch is None:
            self._failed_starts += 1
            if self._failed_starts > MAX_FAILED_STARTS * self._capacity:
                raise InputError(f"workers keep dying as they start ({loss})")
            return None
        if batch.wanted.sum() > 1:
            self._note(f"lost a worker ({loss}); its rows will be run again, one at a time")
            self._backlog.put_back_singly(batch)
            return None
        cell, variant = int(batch.cells[0]), int(batch.wanted.argmax())
        limit = self._plan.study.time_limit
        timed_out = limit is not None and time.monotonic() - slot.since > limit and not loss.by_signal
        if timed_out or batch.deaths + 1 >= MAX_SOLO_DEATHS:
            reason = (
                f"passed the time limit of {limit:g} s" if timed_out else f"crashed its worker twice ({loss})"
            )
            return Rows.of([row_without_result(self._plan, cell, variant, FAILED, reason)])
        if loss.out_of_memory:  # the victim may be innocent, so its second try has the node to itself
            self._raise_estimate(slot, cell % len(self._memory), math.inf)
        self._backlog.put_back_singly(replace(batch, deaths=batch.deaths + 1))
        return None

    def _raise_estimate(self, slot: _Slot, point: int, needed: float) -> None:
        assert slot.host
        self._memory[point] = max(self._memory[point], min(needed, slot.host.largest_cell))

    def _say_if_waiting(self) -> None:
        now = time.monotonic()
        if now - self._last_complaint < PATIENCE_SECONDS:
            return
        late = sum(not slot.host and now - slot.since > PATIENCE_SECONDS for slot in self._slots)
        stuck = self.workers and not any(slot.call for slot in self._slots)
        if late or stuck:
            wanted = (
                f"{late} of {len(self._slots)} workers have no CPU yet" if late else "no node has the memory"
            )
            self._note(f"waiting for resources: {wanted}")
            self._last_complaint = now + 20 * PATIENCE_SECONDS
