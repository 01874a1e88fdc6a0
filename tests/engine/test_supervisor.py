"""The supervisor against a pool of pretend nodes, on a clock that jumps from one event to the next."""

import heapq
import itertools
import math
import random
import time
from collections import Counter, deque
from concurrent.futures import Future
from functools import partial
from queue import Empty
from types import SimpleNamespace

import numpy as np
import pytest

from lpmsim import InputError, load
from lpmsim.engine import backlog, dispatch, supervisor
from lpmsim.engine.manifest import OK
from lpmsim.engine.plan import make_plan
from lpmsim.engine.supervisor import Capacity, Host, NodeLost, Supervisor, WorkerLost
from lpmsim.engine.sweep import Sweep
from lpmsim.engine.worker import Batch, Report, Row, Rows
from tests.engine.studies import METHODS, study

GB = 2**30


class Cluster:
    """A pool, the clock, and the supervisor's queue of answers. `spare` nodes start for waiting workers."""

    def __init__(self, monkeypatch, nodes, cell_seconds, spare=None, fault=lambda worker, batch: None):
        self.nodes, self.spare = dict(enumerate(nodes)), spare  # each is CPUs and bytes
        self.cell_seconds, self.fault = cell_seconds, fault
        self.now, self.events, self.order, self.answers = 0.0, [], itertools.count(), deque()
        self.workers, self.draining, self.batches, self.notes, self.held = [], set(), [], [], []
        for module in (supervisor, backlog):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        queue = SimpleNamespace(put=self.answers.append, get=self.next_answer, qsize=self.answers.__len__)
        monkeypatch.setattr(supervisor, "SimpleQueue", lambda: queue)

    def after(self, seconds, action):
        heapq.heappush(self.events, (self.now + seconds, next(self.order), action))

    def next_answer(self, timeout=0):
        deadline = self.now + timeout
        while not self.answers and self.events and self.events[0][0] <= deadline:
            self.now, _, action = heapq.heappop(self.events)
            action()
        if not self.answers:
            assert deadline < 20_000, "it hangs"
            self.now = deadline
            raise Empty
        return self.answers.popleft()

    def capacity(self, memory):
        used = Counter(worker.node for worker in self.workers)
        for worker in self.workers:
            if not worker.placed:
                self.place(worker, used)
        self.held.append((self.now, {worker.node for worker in self.workers if worker.placed}))
        staying = [node for name, node in self.nodes.items() if name not in self.draining]
        places = sum(cpus for cpus, size in staying if size >= memory)
        largest = max((size for _, size in staying), default=math.inf)
        return Capacity(places, largest, True, self.spare is not None, frozenset(self.draining))

    def place(self, worker, used):
        for name, (cpus, size) in self.nodes.items():
            if used[name] < cpus and size >= worker.memory and name not in self.draining:
                worker.node, worker.placed = name, True
                used[name] += 1
                return self.after(1, partial(worker.ready.set_result, Host(name, size, size, {})))
        if node := next((node for node in self.spare or () if node[1] >= worker.memory), None):
            self.spare.remove(node)
            self.nodes[len(self.nodes)] = node
            return self.place(worker, used)
        return None

    def is_growing(self):
        return False

    def start(self, memory):
        self.workers.append(Pretend(self, memory))
        return self.workers[-1]

    def run(self, tables):
        """The supervisor, and how many times each row came."""
        plan = make_plan(tables)
        cells = np.arange(plan.study.seeds * len(plan.points))
        chief, counts = Supervisor(plan, self, self.notes.append, dict), np.zeros((len(cells), 2), int)
        for batches in chief.run(Batch(cells, np.ones(counts.shape, bool))):
            for rows in batches:
                np.add.at(counts, (rows.cell, rows.variant), 1)
        return chief, counts


class Pretend:
    def __init__(self, cluster, memory):
        self.cluster, self.memory, self.ready, self.placed, self.node = cluster, memory, Future(), False, None

    def submit(self, batch):
        cluster, call = self.cluster, Future()
        cluster.batches.append((cluster.now, self, batch))
        seconds = np.array([cluster.cell_seconds(cell) for cell in batch.cells.tolist()], float)
        seconds = seconds[: 1 + np.searchsorted(seconds.cumsum(), batch.seconds)]
        if loss := cluster.fault(self, batch):
            cluster.after(0.01, lambda: call.set_exception(loss))
        else:
            index, variant = np.nonzero(batch.missing[: len(seconds)])
            rows = Rows(batch.cells[index], variant, *[None] * 4)
            cluster.after(seconds.sum(), lambda: call.set_result(Report(rows, seconds)))
        return call

    def kill(self):
        self.cluster.workers.remove(self)


def heavy(gigabytes, seeds):
    return study(seeds=seeds, model={"name": f"{METHODS}:heavy", "gigabytes": gigabytes})


@pytest.mark.parametrize("seed", range(5))
def test_each_row_comes_once_whatever_is_lost(monkeypatch, seed):
    rng = random.Random(seed)

    def fault(worker, batch):
        index, variant = rng.choice(np.argwhere(batch.missing).tolist())
        losses = [
            NodeLost("gone"),
            WorkerLost("killed"),
            WorkerLost("SIGKILL", (batch.cells[index], variant), True),
        ]
        return rng.choice(losses) if rng.random() < 0.1 else None

    nodes = [(3, 8 * GB), (2, 2 * GB)]
    cluster = Cluster(monkeypatch, nodes, lambda cell: rng.expovariate(20), fault=fault)
    assert (cluster.run(heavy([0, 1, 3], 300))[1] == 1).all()


def test_a_row_that_takes_down_its_worker_is_the_only_one_given_up(monkeypatch):
    def fault(worker, batch):
        return WorkerLost("killed") if batch.missing[batch.cells == 700, 1].any() else None

    chief, counts = Cluster(monkeypatch, [(2, GB)], lambda cell: 0.002, fault=fault).run(study(seeds=500))
    assert np.argwhere(counts != 1).tolist() == [[700, 1]]
    assert [batch.cells.tolist() for batch, _ in chief.given_up] == [[700]]


def test_retries_on_a_dead_nodes_idle_workers_do_not_count(monkeypatch):
    def fault(worker, batch):
        if len(cluster.batches) == 12:
            dead.extend(cluster.workers)
        return WorkerLost("unavailable") if worker in dead else None

    dead, cluster = [], Cluster(monkeypatch, [(12, 64 * GB)], lambda cell: 0.001, fault=fault)
    chief, counts = cluster.run(study(seeds=6))
    assert len(cluster.batches) > 12 + backlog.MAX_LOSSES
    assert not chief.given_up
    assert (counts == 1).all()


def test_a_cluster_grows_for_long_work_and_a_slow_last_cell_holds_one_node(monkeypatch):
    cluster = Cluster(monkeypatch, [], lambda cell: 300 if cell == 599 else 0.5, spare=[(2, GB)] * 3)
    assert (cluster.run(study(seeds=300))[1] == 1).all()
    assert max(len(nodes) for _, nodes in cluster.held) == 3
    assert {len(nodes) for time, nodes in cluster.held if time > cluster.now - 280} == {1}
    assert len(cluster.workers) == 1
    assert "seed 299 has taken" in cluster.notes[-1]


def test_a_first_cell_that_never_seems_to_end_is_named(monkeypatch):
    cluster = Cluster(monkeypatch, [(1, GB)], lambda cell: 1000 if cell == 0 else 1)
    cluster.run(study(seeds=1))
    assert ["seed 0 has taken 12" in note for note in cluster.notes] == [True]


def test_progress_stops_promising_a_time_when_no_row_comes(monkeypatch, capsys):
    display, one_row = dispatch.Display(make_plan(study())), Rows.of([Row(0, 0, OK, None, None, [0.0])])
    display.expect(12)
    start = time.monotonic()
    for seconds, batches in [(1, [one_row]), (11, [one_row] * 10), (71, [])]:
        monkeypatch.setattr(dispatch, "time", SimpleNamespace(monotonic=partial(float, start + seconds)))
        display.advance(batches, 1)
    lines = capsys.readouterr().err.splitlines()
    assert [line.split(", ")[1] for line in lines] == ["0:00:01 left", "no new row for 0:01:00"]


def test_a_cluster_does_not_grow_for_a_moments_work(monkeypatch):
    cluster = Cluster(monkeypatch, [], lambda cell: 0.01, spare=[(2, GB)] * 3)
    cluster.run(study(seeds=300))
    assert len(cluster.nodes) == 1


def test_large_cells_bring_a_large_node_and_small_ones_do_not_wait(monkeypatch):
    cluster = Cluster(monkeypatch, [(1, GB)], lambda cell: 0.1, spare=[(1, GB), (1, 8 * GB)])
    assert (cluster.run(heavy([0, 4], 20))[1] == 1).all()
    large = {cluster.nodes[worker.node][1] for _, worker, batch in cluster.batches if (batch.cells % 2).any()}
    assert large == {8 * GB}


def test_a_cell_that_fits_no_node_is_refused_once_the_rest_is_done(monkeypatch):
    cluster = Cluster(monkeypatch, [(1, GB)], lambda cell: 0.1, spare=[(1, 2 * GB)])
    with pytest.raises(InputError, match=r"gigabytes=4.0 needs about 4.3 GB"):
        cluster.run(heavy([0, 4], 20))
    assert sum(len(batch.cells) for *_, batch in cluster.batches) == 20


def test_a_draining_node_gets_no_further_batch(monkeypatch):
    cluster = Cluster(monkeypatch, [(2, GB)] * 2, lambda cell: 0.1)
    cluster.after(5, lambda: cluster.draining.add(0))
    assert (cluster.run(study(seeds=300))[1] == 1).all()
    assert 4 < max(time for time, worker, _ in cluster.batches if worker.node == 0) < 6.5
    assert {worker.node for worker in cluster.workers} == {1}


def test_slow_neighbouring_cells_stay_on_one_worker(monkeypatch):
    cluster = Cluster(monkeypatch, [(4, 8 * GB)], lambda cell: 2)
    cluster.run(study(seeds=200))
    owner = {cell: worker for _, worker, batch in cluster.batches for cell in batch.cells.tolist()}
    assert np.mean([owner[cell] is owner[cell + 1] for cell in range(399)]) > 0.8


def test_a_thousand_workers_make_no_more_calls_a_second_than_a_few_hundred(monkeypatch):
    cluster = Cluster(monkeypatch, [(50, 64 * GB)] * 20, lambda cell: 0.5)
    assert (cluster.run(study(seeds=30_000))[1] == 1).all()
    assert sum(10 < time < 25 for time, *_ in cluster.batches) / 15 < 150
    assert cluster.now < 2 + 30 / 0.95


def test_rows_that_come_faster_than_a_part_at_a_time_are_all_stored(monkeypatch, tmp_path):
    job = Sweep.of(study(seeds=40_000), tmp_path)

    def run(self, work):
        for start in range(0, len(work.cells), 30_000):
            index, variant = np.nonzero(work.missing[start : start + 30_000])
            cells, others = work.cells[start + index].tolist(), [None] * (len(job.plan.metrics) + 2)
            found = [
                Row(cell, v, OK, None, None, (cell, *others)) for cell, v in zip(cells, variant, strict=True)
            ]
            yield [Rows.of(found)]

    monkeypatch.setattr(dispatch.Supervisor, "run", run)
    job.run(1, "off")
    table = load(tmp_path).table
    cell = 2 * table["seed"].to_numpy() + (table["h_g"].to_numpy() > 0.2)
    assert (np.bincount(cell, minlength=80_000) == 2).all()
    assert (table["mse"].to_numpy() == cell).all()
    assert table["n"].unique().to_pylist() == [40]
