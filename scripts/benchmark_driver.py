"""How busy one driver keeps its workers, when they deliver Figure 6's rows at a real worker's rate.

python scripts/benchmark_driver.py [WORKERS]...        by default 32 and 1000

The supervisor, the ledger and the store are the real ones, and so is the clock. First 32 Ray actors, which
sleep in place of computing, show what a call costs the driver. Then simulated workers are charged that.
"""

import hashlib
import heapq
import itertools
import pickle
import sys
import tempfile
import threading
import time
import timeit
from concurrent.futures import Future
from contextlib import nullcontext, redirect_stderr
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from lpmsim.engine import dispatch, ray
from lpmsim.engine.plan import MAX_ROWS, make_plan
from lpmsim.engine.supervisor import Capacity, Host, batch_seconds
from lpmsim.engine.sweep import Sweep
from lpmsim.engine.worker import Batch, Report, Rows, Worker

ACTORS = 32
SWEEP_SECONDS = 60  # or less, at the limit of a study's rows
WORKERS_A_NODE = 50
LOCKED_SHARE = 1 / 3  # of the CPU for receiving, under the interpreter lock. `py-spy --gil` finds 23% on Ray


class Recording(NamedTuple):
    """Real rows of Figure 6, to be delivered again and again under other cells' numbers."""

    rows: Rows
    cell_seconds: float

    def report(self, batch):
        count, variants = batch.missing.shape
        start = variants * (batch.cells[0] % (len(self.rows) // variants - count))
        rows = Rows(*(column[start : start + count * variants] for column in vars(self.rows).values()))
        # Copies, since a slice would be sent with its whole array.
        rows = replace(rows, reason=pa.concat_arrays([rows.reason]), extras=pa.concat_arrays([rows.extras]))
        return Report(replace(rows, cell=batch.cells.repeat(variants)), np.full(count, self.cell_seconds))


def record():
    plan, worker = make_plan("figure-6"), Worker()
    worker.prepare(pickle.dumps(plan))
    cells = (np.arange(5)[:, None] * len(plan.points) + plan.order).ravel()
    batch = Batch(cells, np.ones((len(cells), len(plan.variants)), bool), seconds=np.inf)
    report = worker.run(batch)
    fastest = report.cell_seconds.reshape(-1, len(plan.points)).mean(axis=1).min()  # of the replicates
    rows = Rows.joined([report.rows] * 10)
    noise = np.random.default_rng(0).normal(0, 0.01, rows.numbers.shape)  # or repeats would compress well
    numbers = rows.numbers * (1 + noise * (rows.numbers % 1 > 0))
    return Recording(replace(rows, numbers=np.asfortranarray(numbers)), fastest)


class Cost(NamedTuple):
    """Seconds, for one call."""

    submit: float  # of the driver's CPU
    receive: float  # the same, in Ray's own threads
    transit: float  # of a worker's waiting, beyond those


def burn(seconds):
    """Use CPU, holding the interpreter lock."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def unlocked_work(seconds):
    """A function that uses this much CPU without the interpreter lock."""
    block = bytes(2**20)
    pace = min(timeit.repeat(lambda: hashlib.sha512(block), number=5)) / 5
    data = bytes(int(len(block) * seconds / pace))
    return lambda: hashlib.sha512(data)


class SimulatedPool:
    def __init__(self, recording, cost):
        self.recording, self.cost = recording, cost
        self.unlocked = unlocked_work((1 - LOCKED_SHARE) * cost.receive)
        self.started, self.due, self.changed = itertools.count(), [], threading.Condition()
        threading.Thread(target=self.deliver, daemon=True).start()

    def start(self, memory):
        return SimulatedWorker(self, f"node {next(self.started) // WORKERS_A_NODE}")

    def deliver(self):
        while True:
            with self.changed:
                while not self.due or (wait := self.due[0][0] - time.monotonic()) > 0:
                    self.changed.wait(wait if self.due else None)
                _, _, batch, call = heapq.heappop(self.due)
            self.unlocked()
            burn(LOCKED_SHARE * self.cost.receive)
            call.set_result(self.recording.report(batch))


class SimulatedWorker:
    placed = True

    def __init__(self, pool, node):
        self.pool, self.ready = pool, Future()
        self.ready.set_result(Host(node, 2**38, 2**38, {}))

    def submit(self, batch):
        pool, call = self.pool, Future()
        burn(pool.cost.submit)
        end = time.monotonic() + pool.cost.transit + len(batch.cells) * pool.recording.cell_seconds
        with pool.changed:
            heapq.heappush(pool.due, (end, id(call), batch, call))
            pool.changed.notify()
        return call

    def kill(self):
        pass


class Measured:
    """A pool whose workers are all ready beforehand, and whose first call starts the clock."""

    def __init__(self, pool, workers):
        self.capacity, self.first_call = lambda memory: Capacity(workers, 2**38), None
        self.batches = []  # when each was sent, and its cells
        self.handles = [pool.start(0) for _ in range(workers)]
        for handle in self.handles:
            handle.ready.result()

    def start(self, memory):
        self.first_call = self.first_call or (time.monotonic(), time.process_time())
        handle = self.handles.pop()
        handle.kill, handle.submit = self.note_the_end, partial(self.submit, handle.submit)
        return handle

    def submit(self, send, batch):
        self.batches.append((time.monotonic(), len(batch.cells)))
        return send(batch)

    def note_the_end(self):
        self.end = time.monotonic(), time.process_time()


def sweep(recording, pool, workers):
    """The share of the time, from the first call until they are released, that workers computed."""
    plan = make_plan("figure-6")
    seconds = SWEEP_SECONDS / 3 if workers <= ACTORS else SWEEP_SECONDS
    cells = min(workers * seconds / recording.cell_seconds, MAX_ROWS / len(plan.variants))
    seeds, pool = int(cells / len(plan.points)), Measured(pool, workers)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(dispatch, "_pool", lambda *_: nullcontext(pool)),
        redirect_stderr(StringIO()),
    ):
        Sweep.of("figure-6", Path(folder), overrides=[f"seeds={seeds}"]).run(None, "off")
    seconds, cpu = np.subtract(pool.end, pool.first_call)
    cells = seeds * len(plan.points)
    sent, sizes = np.transpose(pool.batches)
    spans = np.array([sent, sent + sizes * recording.cell_seconds]) - pool.first_call[0]
    middle = np.diff(spans.clip(seconds / 4, 3 * seconds / 4), axis=0).sum() / workers / (seconds / 2)
    return (
        f"{cells * recording.cell_seconds / workers / seconds:.1%} busy over {seconds:.0f} s, "
        f"{middle:.1%} in the middle half, "
        f"{cells * len(plan.variants) / seconds:,.0f} rows/s, driver {cpu / seconds:.2f} cores"
    )


def sleeping_actor(recording):
    rows, cell_seconds = recording.rows, recording.cell_seconds

    class Sleeper:
        def locate(self):
            return "", 0

        def prepare(self, *_):
            return "node", 2**38, 2**38, {}

        def run(self, batch):
            end = time.monotonic() + len(batch.cells) * cell_seconds * (batch.seconds > 0)
            report = Recording(rows, cell_seconds).report(batch)
            time.sleep(max(end - time.monotonic(), 0))
            return report

    return Sleeper, lambda pids: []


def call_cost(handle, cells):
    batch, times = Batch(np.arange(cells), np.ones((cells, 4), bool), seconds=0), []
    for _ in range(200):
        wall, process, thread = time.monotonic(), time.process_time(), time.thread_time()
        call = handle.submit(batch)
        submit = time.thread_time() - thread
        call.result()
        cpu = time.process_time() - process
        times.append((submit, cpu - submit, max(time.monotonic() - wall - cpu, 0)))
    return Cost(*np.mean(times[50:], axis=0))


def main(counts):
    recording = record()
    print(f"A worker computes {1 / recording.cell_seconds:.0f} cells a second")
    with (
        patch.object(ray, "_remote_code", lambda: sleeping_actor(recording)),
        patch.object(ray, "usable_memory", lambda: (2**38, 2**38)),
        ray.ray_pool(make_plan("figure-6"), "local", ACTORS) as pool,
    ):
        handle, costs = pool.start(0), {}
        for workers in counts:
            cells = int(batch_seconds(workers) / recording.cell_seconds)
            costs[workers] = call_cost(handle, cells)
        handle.kill()
        print(f"{ACTORS} Ray actors: {sweep(recording, pool, ACTORS)}", flush=True)
    for workers, cost in costs.items():
        result = sweep(recording, SimulatedPool(recording, cost), workers)
        charged = (
            f"{1000 * (cost.submit + cost.receive):.1f} ms of CPU and {1000 * cost.transit:.1f} in transit"
        )
        print(f"{workers:,} simulated workers, at {charged} a call: {result}", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [ACTORS, 1000])
