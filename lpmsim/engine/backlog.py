"""The cells that are still to be handed out: in order, by size, and with what became of lost ones."""

import math
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.engine.plan import Plan
from lpmsim.engine.worker import Batch

WORKER_BYTES = 300 * 2**20  # an idle worker: Python, NumPy, Numba and the kernels
CONSECUTIVE_CELLS = 16  # kept for one worker even when they are slow, since neighbours share steps
MAX_LOSSES = 5  # of workers in one row, before it is left pending


def cell_memory(plan: Plan) -> np.ndarray:
    return WORKER_BYTES + plan.memory


def too_large(plan: Plan, point: int, needed: float, available: float) -> InputError:
    return InputError(
        f"a cell at {plan.describe(point)} needs about {needed / 2**30:.1f} GB, but the largest machine "
        f"offers {available / 2**30:.1f} GB. Lower n, the density or an estimator's options"
    )


class Job(NamedTuple):
    """A batch, and the workers that it has lost."""

    batch: Batch
    losses: int = 0
    last_loss: float = -math.inf
    alone: bool = False  # it must have its node to itself


@dataclass
class _Lane:
    """Cells of about one size. Large ones queue apart, so that small ones need not wait for room."""

    total: int
    cells: int = 0
    queue: deque[Batch] = field(default_factory=deque)


class Backlog:
    def __init__(self, work: Batch, memory: np.ndarray) -> None:
        self._memory = memory  # bytes for a cell, by grid point; the supervisor raises them as it learns
        self._lane_of = np.floor(2 * np.log2(memory / WORKER_BYTES)).astype(np.int16)
        self._lanes: dict[int, _Lane] = {}
        self._kept: dict[Hashable, Batch] = {}  # for each worker, the cells that follow its last
        self._lost: list[Job] = []
        self._cells = 0
        self.given_up: list[tuple[Batch, str]] = []  # rows left pending, each with its last loss
        lanes = self._lane_of[work.cells % len(memory)]
        for number in np.flatnonzero(np.bincount(lanes)).tolist():
            chosen = lanes == number
            self._lanes[number] = _Lane(int(chosen.sum()))
            self.put_back(Batch(work.cells[chosen], work.missing[chosen]))

    def __len__(self) -> int:
        return self._cells

    def take(self, worker: Hashable, count: int, share: int, room: float, alone: bool) -> Job | None:
        """Up to `count` cells that fit in `room` bytes. More are kept for `worker`, up to its `share`."""
        for index, job in enumerate(self._lost):
            if self.peak(job.batch) <= room and (alone or not job.alone):
                self._cells -= len(job.batch.cells)
                return self._lost.pop(index)
        lanes = sorted(self._lanes.values(), key=lambda lane: -lane.cells / lane.total)
        if self._kept and worker not in self._kept and not any(lane.queue for lane in lanes):
            self.release(next(iter(self._kept)))
        for lane in [*self.release(worker), *lanes]:
            if not lane.queue:
                continue
            fits = self._needs(lane.queue[0].part(0, max(count, min(share, CONSECUTIVE_CELLS)))) <= room
            if fitting := len(fits) if fits.all() else int(fits.argmin()):
                front, count = lane.queue.popleft(), min(count, fitting)
                lane.cells -= len(front.cells)
                self._cells -= len(front.cells) - (fitting - count)
                self.put_back(front.part(fitting))
                if fitting > count:
                    self._kept[worker] = front.part(count, fitting)
                return Job(front.part(0, count))
        return None

    def release(self, worker: Hashable) -> list[_Lane]:
        """Put the cells that were kept for a worker at the front of their lane, and return that, if any."""
        if (batch := self._kept.pop(worker, None)) is None:
            return []
        self._cells -= len(batch.cells)
        self.put_back(batch)
        return [self._lane(batch)]

    def put_back(self, batch: Batch) -> None:
        if len(batch.cells):
            self._lane(batch).queue.appendleft(batch)
            self._lane(batch).cells += len(batch.cells)
            self._cells += len(batch.cells)

    def put_back_job(self, job: Job) -> None:
        if job.losses:
            self._lost.append(job)
            self._cells += len(job.batch.cells)
        else:
            self.put_back(job.batch)

    def put_back_lost(self, job: Job, cause: str, place: tuple[int, int] | None, out_of_memory: bool) -> None:
        """Queue a batch again, in pieces that close in on any row that keeps losing its worker."""
        batch, losses = job.batch, job.losses + 1
        if place:
            pieces = [batch.only(*place)]
            self.put_back(batch.without(place[0], pieces[0].variants))
        elif losses == 1 or batch.missing.sum() == 1:
            pieces = [batch]
        elif half := len(batch.cells) // 2:
            pieces, losses = [batch.part(0, half), batch.part(half)], 1
        else:
            variants = np.flatnonzero(batch.variants).tolist()
            pieces, losses = [batch.only(batch.cells[0], variant) for variant in variants], 1
        for piece in pieces:
            if losses >= MAX_LOSSES:
                self.given_up.append((piece, cause))
            else:  # the system's victim may be innocent, so after a second kill it gets all the memory
                self.put_back_job(Job(piece, losses, time.monotonic(), out_of_memory and losses > 1))

    def peak(self, batch: Batch) -> float:
        return float(self._needs(batch).max())

    def next_points(self) -> list[int]:
        """The grid points of the cells that could come next, the largest first."""
        batches = [lane.queue[0] for lane in self._lanes.values() if lane.queue]
        batches = [*(batches or self._kept.values()), *(job.batch for job in self._lost)]
        points = {int(batch.cells[0]) % len(self._memory) for batch in batches}
        return sorted(points, key=lambda point: -self._memory[point])

    def _needs(self, batch: Batch) -> np.ndarray:
        return self._memory[batch.cells % len(self._memory)]

    def _lane(self, batch: Batch) -> _Lane:
        return self._lanes[self._lane_of[batch.cells[0] % len(self._memory)]]
