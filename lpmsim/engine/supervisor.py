"""Starts, feeds and stops workers. It is the same for local processes and Ray actors.

It never fails a row. What a lost worker was doing goes back to the queue, and in the end stays pending.
"""

import math
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import numpy as np

from lpmsim.core.errors import InputError, counted
from lpmsim.engine.backlog import WORKER_BYTES, Backlog, Job, cell_memory, too_large
from lpmsim.engine.plan import Plan
from lpmsim.engine.worker import BATCH_SECONDS, Batch, Report, Rows

LEAK_BYTES = 2**30  # a worker that keeps this much beyond any cell's needs is replaced

TICK_SECONDS = 0.2
REVIEW_SECONDS = 1.0  # between looks at the nodes, and at idle and overdue workers
IDLE_SECONDS = 5.0  # after which a cluster gets an idle worker back
STOPPED_SECONDS = 10.0  # after which a stopped process counts as lost
PATIENCE_SECONDS = 20.0  # before the user is told of a wait
FIRST_CELL_SECONDS = 20.0  # taken for a cell's time until one has ended
NODE_SECONDS = 60.0  # to wait for a larger node when none is starting
WORTH_SECONDS = 10.0  # of work, for each worker that is asked of an autoscaler

CALLS_PER_SECOND = 100  # batches lengthen so that the driver gets no more reports than this
MAX_BATCH_ROWS = 20_000
FED_AT_ONCE = 50
MIN_GROWTH = 64  # workers that an autoscaler may be asked for at once; a larger cluster may double
MAX_FAILED_STARTS = 5  # in a row, for each worker


@dataclass(frozen=True)
class Host:
    """Where a worker turned out to run."""

    node: str
    largest_cell: float  # bytes that one cell may use, if it runs alone
    free_memory: float  # bytes for all cells on the node together
    environment: dict[str, str]


@dataclass(frozen=True)
class Capacity:
    """What a pool has now."""

    workers: int
    largest_cell: float  # bytes, on the largest node; infinite while there is no node
    shared: bool = False  # others could use an idle worker's place
    elastic: bool = False  # workers that wait for a place may bring new nodes
    draining: frozenset[str] = frozenset()  # nodes that are about to go


class WorkerLost(Exception):
    """The worker is gone, and whatever it was doing with it."""

    def __init__(self, cause: str, place: tuple[int, int] | None = None, out_of_memory: bool = False) -> None:
        super().__init__(cause)
        self.place = place  # the cell and variant that it was at, if known
        self.out_of_memory = out_of_memory  # or may have been


class NodeLost(WorkerLost):
    """Its whole node went, which no cell can have caused."""


class Handle(Protocol):
    """One worker. Its futures raise WorkerLost if it dies."""

    ready: Future[Host]

    @property
    def placed(self) -> bool:
        """Whether it has a CPU yet."""

    def submit(self, batch: Batch) -> Future[Report]: ...

    def kill(self) -> None: ...


class Pool(Protocol):
    def capacity(self, memory: float) -> Capacity:
        """For workers whose cells need at least `memory` bytes."""

    def is_growing(self) -> bool:
        """Whether a new node is on its way."""

    def start(self, memory: float) -> Handle: ...


@dataclass(eq=False)
class _Slot:
    handle: Handle
    since: float  # when it was started, given its job, or left idle
    for_new_node: bool  # it was started as a request to the autoscaler
    host: Host = field(init=False)  # once it is ready
    answered: float = 0.0  # when it last did
    job: Job | None = None
    memory: int = 0  # bytes set aside for the job
    due: float = 0.0  # when the job should end
    backup: _Slot | None = None  # the other worker, while two run the same job
    named: bool = False  # the user has been told that the job is overdue
    backed_up: bool = False  # the job has had a second worker, and gets no third
    resident: float = math.inf  # the least bytes that it has held after a batch
    batch_size: int = 0  # from its last batch


class Supervisor:
    def __init__(
        self, plan: Plan, pool: Pool, note: Callable[[str], None], on_worker: Callable[[dict[str, str]], None]
    ) -> None:
        self._plan, self._pool, self._note, self._on_worker = plan, pool, note, on_worker
        self._memory = cell_memory(plan)
        self._leak = self._memory.max() + LEAK_BYTES
        # Dicts as ordered sets. Each slot is in one, and only a review goes through them all.
        self._starting: dict[_Slot, None] = {}
        self._idle: dict[_Slot, None] = {}
        self._busy: dict[_Slot, None] = {}
        self._in_use: Counter[str] = Counter()  # bytes, by node
        self._answers: SimpleQueue[tuple[_Slot, Future[Any]]] = SimpleQueue()
        self._capacity = Capacity(0, math.inf)
        self._failed_starts = 0
        self._cells_timed, self._seconds_timed, self._longest_cell = 0, 0.0, 0.0
        self._due = 0.0  # the sum over busy workers of when each should finish
        self._random = random.Random(0)
        self._has_crashed = False
        self._quiet_until: dict[str, float] = {}
        self.given_up: list[tuple[Batch, str]] = []  # rows left pending, each with its last loss

    @property
    def workers(self) -> int:
        return len(self._idle) + len(self._busy)

    def run(self, work: Batch) -> Iterator[list[Rows]]:
        """Yield new rows, or none, several times a second. Each missing row comes once, or is given up."""
        self._backlog = Backlog(work, self._memory)
        self._next_review = self._waiting_since = self._unfit_since = time.monotonic()
        arrived: deque[Rows] = deque()
        while self._backlog or self._busy or arrived:
            if time.monotonic() >= self._next_review:
                self._review()
            more_to_feed = self._feed()
            # After feeding, and a little at a time, so that no worker waits long while rows are stored.
            yield list(_first_rows(arrived, MAX_BATCH_ROWS))
            if len(arrived) <= self.workers:  # or else the store is behind, and workers must wait for it
                may_wait = not (arrived or more_to_feed) and (self._backlog or self._busy)
                arrived += self._receive(TICK_SECONDS if may_wait else 0)
        self.given_up += self._backlog.given_up

    def close(self) -> None:
        for slot in [*self._starting, *self._idle, *self._busy]:
            slot.handle.kill()

    # Handing out batches

    def _feed(self) -> bool:
        """Returns whether it broke off, so that the first answers may size the next batches."""
        full: set[str] = set()
        enough = len(self._busy) + FED_AT_ONCE
        for slot in list(self._idle) if self._backlog else ():
            node = slot.host.node
            if len(self._busy) >= enough:
                return True
            if node in full or node in self._capacity.draining:
                continue
            share = self._share()
            size = slot.batch_size or self._batch_size(self._cells_timed, self._seconds_timed)
            count = min(size, max(share, size // 8))  # but no flood of tiny batches at the end
            if job := self._backlog.take(slot, count, share, self._room(slot.host), not self._in_use[node]):
                self._submit(slot, job)
            else:
                full.add(node)
        return False

    def _share(self) -> int:
        """The cells with which a worker would finish together with the others."""
        seconds_in_flight = max(self._due - len(self._busy) * time.monotonic(), 0)
        cells = len(self._backlog) + (seconds_in_flight / self._pace if self._pace else 0)
        return math.ceil(cells / (self.workers + len(self._starting)))

    @property
    def _pace(self) -> float:
        """Seconds for a cell, or 0 until one has been timed."""
        return self._seconds_timed / max(self._cells_timed, 1)

    def _room(self, host: Host) -> float:
        in_use = self._in_use[host.node]
        return min(host.free_memory - in_use, host.largest_cell) if in_use else host.largest_cell

    def _batch_size(self, cells: int, seconds: float) -> int:
        """Enough to fill a batch's time at that pace, but only a few times the cells timed so far."""
        in_time = batch_seconds(self.workers) * cells / max(seconds, 1e-9)
        in_time *= self._random.uniform(0.4, 1.6)  # or workers that began together would all report together
        return max(1, int(min(in_time, 3 * self._cells_timed, MAX_BATCH_ROWS / len(self._plan.variants))))

    def _submit(self, slot: _Slot, job: Job) -> None:
        self._busy[slot] = self._idle.pop(slot)
        slot.job, slot.since = job, time.monotonic()
        slot.named = slot.backed_up = False
        slot.memory = math.ceil(slot.host.largest_cell if job.alone else self._backlog.peak(job.batch))
        self._in_use[slot.host.node] += slot.memory
        slot.due = slot.since + min(len(job.batch.cells) * self._pace, 2 * batch_seconds(self.workers))
        self._due += slot.due
        watched = self._has_crashed or job.losses > 0
        batch = Batch(job.batch.cells, job.batch.missing, 2 * batch_seconds(self.workers), watched)
        self._listen(slot, slot.handle.submit(batch))

    def _listen(self, slot: _Slot, call: Future[Any]) -> None:
        call.add_done_callback(lambda done: self._answers.put((slot, done)))

    # Answers and losses

    def _receive(self, seconds: float) -> Iterator[Rows]:
        try:
            answers = [self._answers.get(timeout=seconds)]
        except Empty:
            return
        for slot, call in answers + [self._answers.get() for _ in range(self._answers.qsize())]:
            if slot not in self._busy and slot not in self._starting:
                continue  # it has been stopped
            try:
                answer = call.result()
            except WorkerLost as loss:
                self._after_loss(slot, loss)
                continue
            job, slot.answered = slot.job, time.monotonic()
            self._make_idle(slot)
            if job:
                self._after_report(slot, job.batch, answer)
                yield answer.rows
            else:
                slot.host, self._failed_starts = answer, 0
                self._on_worker(answer.environment)

    def _after_report(self, slot: _Slot, batch: Batch, report: Report) -> None:
        finished, seconds = len(report.cell_seconds), float(report.cell_seconds.sum())
        if finished < len(batch.cells):
            self._backlog.release(slot)
            self._backlog.put_back(batch.part(report.first + finished))
            self._backlog.put_back(batch.part(0, report.first))
        self._cells_timed += finished
        self._seconds_timed += seconds
        self._longest_cell = max(self._longest_cell, report.cell_seconds.max())
        self._has_crashed |= report.crashed
        slot.batch_size = 1 if report.crashed else self._batch_size(finished, seconds)
        for point, peak in report.peaks.items():  # plug-ins declare no needs, so learn them
            self._memory[point] = max(self._memory[point], min(peak, slot.host.largest_cell))
        if slot.backup:
            self._stop(slot.backup)
        slot.resident = min(slot.resident, report.resident or math.inf)
        if report.resident > slot.resident + self._leak:
            self._stop(slot)

    def _after_loss(self, slot: _Slot, loss: WorkerLost) -> None:
        job, backup = slot.job, slot.backup
        self._stop(slot)
        self._next_review = min(self._next_review, time.monotonic() + TICK_SECONDS)
        if job is None:
            self._failed_starts += not isinstance(loss, NodeLost)
            if self._failed_starts > MAX_FAILED_STARTS * max(self._capacity.workers, 1):
                raise InputError(f"workers keep dying as they start ({loss})")
        elif not backup:
            what = describe(self._plan, job.batch.only(*loss.place) if loss.place else job.batch)
            self._say(
                f"loss {loss}", f"lost a worker ({loss}) in {what}; it will run again", PATIENCE_SECONDS
            )
            # A worker that last answered before the job's last loss may have been dead since then.
            if isinstance(loss, NodeLost) or slot.answered < job.last_loss:
                self._backlog.put_back_job(job)
            else:
                self._backlog.put_back_lost(job, str(loss), loss.place, loss.out_of_memory)

    def _make_idle(self, slot: _Slot) -> None:
        if slot.job:
            self._in_use[slot.host.node] -= slot.memory
            self._due -= slot.due
        self._starting.pop(slot, None)
        self._busy.pop(slot, None)
        self._idle[slot] = None
        slot.job, slot.since = None, time.monotonic()

    def _stop(self, slot: _Slot) -> None:
        self._make_idle(slot)
        del self._idle[slot]
        self._backlog.release(slot)
        if slot.backup:
            slot.backup.backup = None
        slot.handle.kill()

    # The review, about once a second

    def _review(self) -> None:
        points = self._backlog.next_points()
        needs = self._memory[points].tolist() or [WORKER_BYTES]
        self._capacity = self._pool.capacity(needs[-1])
        now = time.monotonic()
        self._next_review = now + REVIEW_SECONDS * max(1, self.workers / 500)
        for slot in list(self._idle) if self._capacity.shared else ():
            useless = not points or slot.host.largest_cell < needs[-1]
            if slot.host.node in self._capacity.draining or (useless and now - slot.since > IDLE_SECONDS):
                self._stop(slot)
        self._start_workers(needs, now)
        self._check_overdue(now)
        self._refuse_what_fits_nowhere(points, now)
        self._say_if_waiting(needs[0], now)

    def _start_workers(self, needs: list[float], now: float) -> None:
        """A worker for each place that there is, and on an elastic pool as many more as the work is worth."""
        places, useful = self._capacity.workers, len(self._busy) + len(self._backlog)
        seconds = len(self._backlog) * self._pace + sum(now - slot.since for slot in self._busy)
        worth = min(useful, 1 + int(seconds / WORTH_SECONDS), places + max(places, MIN_GROWTH))
        placed = self.workers + sum(slot.handle.placed for slot in self._starting)
        self._keep_waiting(min(places, useful) - placed, needs[-1:], for_new_node=False)
        if self._capacity.elastic:
            self._keep_waiting(worth - max(places, placed), needs, for_new_node=True)

    def _keep_waiting(self, count: int, needs: list[float], for_new_node: bool) -> None:
        """Have `count` workers wait for a place, asking for each of `needs` in turn."""
        waiting = [
            slot for slot in self._starting if slot.for_new_node == for_new_node and not slot.handle.placed
        ]
        for slot in waiting[max(count, 0) :]:
            self._stop(slot)
        for index in range(len(waiting), count):
            slot = _Slot(self._pool.start(needs[index % len(needs)]), time.monotonic(), for_new_node)
            self._starting[slot] = None
            self._listen(slot, slot.handle.ready)

    def _check_overdue(self, now: float) -> None:
        """Name a job that takes far longer than any before it. At the end, an idle worker runs it too."""
        longest = self._longest_cell if self._cells_timed else FIRST_CELL_SECONDS
        allowed = PATIENCE_SECONDS + 2 * batch_seconds(self.workers) + 5 * longest
        for slot in list(self._busy):
            if not slot.job or slot.backup or slot.backed_up or now - slot.since < allowed:
                continue
            need = math.inf if slot.job.alone or self._backlog else slot.memory
            if backup := next((other for other in self._idle if self._room(other.host) >= need), None):
                self._submit(backup, slot.job)
                slot.backup, backup.backup = backup, slot
                slot.backed_up = backup.backed_up = True
            if not slot.named:
                slot.named = True
                what = f"{describe(self._plan, slot.job.batch)} has taken {now - slot.since:.0f} s so far"
                if backup:
                    self._note(f"{what}: an idle worker runs it too")
                else:
                    self._say("overdue", what, PATIENCE_SECONDS)

    def _refuse_what_fits_nowhere(self, points: list[int], now: float) -> None:
        largest = self._capacity.largest_cell
        if self._busy or not points or self._memory[points[-1]] <= largest or self._pool.is_growing():
            self._unfit_since = now
        elif not self._capacity.shared or now - self._unfit_since > NODE_SECONDS:
            raise too_large(self._plan, points[0], self._memory[points[0]], largest)

    def _say_if_waiting(self, need: float, now: float) -> None:
        if late := sum(not (slot.handle.placed or slot.for_new_node) for slot in self._starting):
            lack = f"no CPU is free for {counted(late, 'worker')}"
        elif need > self._capacity.largest_cell:
            lack = f"no node has {need / 2**30:.1f} GB for the largest cells"
        elif not self._capacity.workers:
            lack = "no node has a CPU yet"
        else:
            lack, self._waiting_since = "", now
        if now - self._waiting_since > PATIENCE_SECONDS:
            self._say("waiting", f"waiting for resources: {lack}", 15 * PATIENCE_SECONDS)

    def _say(self, topic: str, text: str, quiet_seconds: float) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(topic, now):
            self._quiet_until[topic] = now + quiet_seconds
            self._note(text)


def batch_seconds(workers: int) -> float:
    return max(BATCH_SECONDS, workers / CALLS_PER_SECOND)


def describe(plan: Plan, batch: Batch) -> str:
    """A batch by its first cell: "mine at h_g=0.1, seed 3"."""
    seed, point = divmod(int(batch.cells[0]), len(plan.points))
    where, variants = f"{plan.describe(point)}, seed {seed}", np.flatnonzero(batch.variants)
    if len(batch.cells) > 1:
        return f"a batch of {len(batch.cells):,} cells from {where}"
    return f"{plan.variants[variants[0]].label if len(variants) == 1 else 'the cell'} at {where}"


def _first_rows(arrived: deque[Rows], count: int) -> Iterator[Rows]:
    while arrived and count > 0:
        count -= len(arrived[0])
        yield arrived.popleft()
