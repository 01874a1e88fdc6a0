"""Run one sweep through random faults, and check that it ends with the rows of a clean run, none failed.

python scripts/random_faults.py laptop|ray [FAULTS] [SEED]

With `ray`, the sweep runs on a cluster of a head and two nodes on this machine's loopback address.
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

import lpmsim
from lpmsim.engine.ray import private_home
from lpmsim.machine import cache_root

TIME_LIMIT = 5
NODE = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}
TO_WORKERS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
TO_DRIVER = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
STUDY = """
seeds = {seeds}
estimators = ["gnw", "methods.py:slow", "methods.py:needs_key"]
model = {{ name = "lpm", n = 60, h_g = [0.1, 0.2, 0.4] }}
"""
METHODS = """
import os, time
import numpy as np

def slow(graph, labels, rng):
    if os.path.exists({folder!r} + "/faults"):  # so that the sweep outlasts them
        open({folder!r} + "/working/" + str(os.getpid()), "w").close()
        time.sleep(0.3)
    return np.nanmean(labels) + rng.normal(size=graph.n)

def needs_key(graph, labels, rng):
    open({folder!r} + "/key").close()
    return rng.normal(size=graph.n)
"""


def rows(folder):
    found = lpmsim.load(folder).table.to_pylist()
    by_key = {(row["point"], row["seed"], row["estimator"]): row | {"seconds": 0} for row in found}
    assert len(by_key) == len(found), "a row is doubled"
    return by_key


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Trial:
    def __init__(self, folder, cluster, rng, seeds):
        self.folder, self.cluster, self.rng = folder, cluster, rng
        self.nodes = [cluster.add_node(**NODE) for _ in range(2)] if cluster else []
        self.flags, self.driver, self.seen = [], None, []
        self.log = (folder / "log").open("w")
        (folder / "study.toml").write_text(STUDY.format(seeds=seeds))
        (folder / "methods.py").write_text(METHODS.format(folder=str(folder)))
        (folder / "working").mkdir()

    def start(self, out="run", *options):
        """Half of the time with a time limit, under which an actor works through a child process."""
        where = ["--ray", self.cluster.address] if self.cluster else ["--ray", "off", "--workers", "2"]
        limit = ["--set", f"time_limit={TIME_LIMIT}"] if self.rng.random() < 0.5 else []
        command = [sys.executable, "-m", "lpmsim", "sweep", "study.toml", "--out", out, *where, *limit]
        self.driver = psutil.Popen(
            [*command, *self.flags, *options], cwd=self.folder, stdout=self.log, stderr=self.log
        )

    def workers(self):
        """Those that begin a slow row from now on."""
        for path in (self.folder / "working").iterdir():
            path.unlink()
        deadline, found = time.monotonic() + 180, []
        while not found:
            assert self.driver.poll() is None, "the sweep has ended"
            assert time.monotonic() < deadline, "the sweep hangs"
            time.sleep(self.rng.uniform(0.3, 0.6))
            for path in (self.folder / "working").iterdir():
                with suppress(psutil.NoSuchProcess):
                    found.append(psutil.Process(int(path.name)))
        self.seen += found
        return found

    def signal_a_worker(self):
        send([self.rng.choice(self.workers())], self.rng.choice(TO_WORKERS))

    def signal_all_workers_twice(self):
        for _ in range(2):
            send(self.workers(), signal.SIGTERM)

    def stop_a_worker_for_good(self):
        send([self.rng.choice(self.workers())], signal.SIGSTOP)

    def sleep_past_the_time_limit(self):
        sleepers = self.workers() + [self.driver] * self.rng.randrange(2)
        send(sleepers, signal.SIGSTOP)
        time.sleep(TIME_LIMIT + 1)
        send(sleepers, signal.SIGCONT)

    def lose_a_node(self):
        self.workers()
        node = self.nodes.pop(self.rng.randrange(len(self.nodes)))
        self.cluster.remove_node(node, allow_graceful=self.rng.random() < 0.5)
        self.nodes.append(self.cluster.add_node(**NODE))

    def signal_the_driver(self):
        if self.rng.random() < 0.7:
            self.workers()
        time.sleep(self.rng.uniform(0, 2.5))  # or else it may still be starting, or rewriting the folder
        self.end_driver()
        self.start()

    def interrupt_a_redo(self):
        self.interrupt("--redo", self.rng.choice(["gnw", "slow"]))

    def interrupt_a_retry(self):
        self.interrupt("--retry-failed")

    def interrupt(self, *flags):
        """The flags stay for each later start, as when a user runs the same command again."""
        self.end_driver()
        self.flags += [] if " ".join(flags) in " ".join(self.flags) else flags
        self.start()
        self.signal_the_driver()

    def end_driver(self):
        assert self.driver.poll() is None, "the sweep has ended"
        self.driver.send_signal(self.rng.choice(TO_DRIVER))
        self.driver.wait(120)
        send(self.seen if self.cluster else [], signal.SIGCONT)  # Ray asks an actor to end itself
        deadline = time.monotonic() + 60
        while any(map(is_alive, self.seen)):
            assert time.monotonic() < deadline, "a worker is left behind"
            time.sleep(0.1)
        self.seen = []

    def check_stored(self, clean):
        """Every row is the clean run's, but for those that failed for want of the key."""
        for key, row in rows(self.folder / "run").items():
            assert row == clean[key] or "FileNotFoundError" in (row["reason"] or ""), row

    def run(self, count):
        (self.folder / "key").touch()
        self.start("clean")
        assert self.driver.wait() == 0
        clean = rows(self.folder / "clean")
        (self.folder / "key").unlink()
        self.start("run", "--seeds", "3")  # true failures, for --retry-failed
        assert self.driver.wait() == 1
        for name in ("key", "faults"):
            (self.folder / name).touch()
        kinds = [self.signal_a_worker, self.signal_the_driver] * 2 + [self.lose_a_node] * 2 * bool(self.nodes)
        kinds += [self.signal_all_workers_twice, self.stop_a_worker_for_good, self.sleep_past_the_time_limit]
        kinds += [self.interrupt_a_redo, self.interrupt_a_retry]
        faults = self.rng.sample(kinds * (1 + count // len(kinds)), count)
        self.start()
        for number, fault in enumerate(faults, 1):
            fault()
            self.check_stored(clean)
            print(f"{number}. {fault.__name__.replace('_', ' ')}", flush=True)
        (self.folder / "faults").unlink()
        if self.driver.wait(600) == 1 and "--retry-failed" not in self.flags:
            self.check_stored(clean)
            self.start("run", "--retry-failed")
        assert self.driver.wait(600) == 0
        assert rows(self.folder / "run") == clean, "the rows differ from a clean run's"
        assert Counter(row["status"] for row in clean.values()) == {"ok": len(clean)}
        print(f"After {count} faults, all {len(clean):,} rows equal those of a clean run, and none failed.")


def main(mode, count="50", seed="0"):
    with ExitStack() as stack:
        folder, cluster = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if {"laptop": False, "ray": True}[mode]:
            os.environ["LPMSIM_CACHE_DIR"] = str(cache_root())
            os.environ.update(stack.enter_context(private_home()))
            from ray.cluster_utils import Cluster

            cluster = Cluster(True, head_node_args=NODE | {"num_cpus": 0})
            stack.callback(cluster.shutdown)
        trial = Trial(folder, cluster, random.Random(int(seed)), seeds=100 + 20 * int(count))
        try:
            trial.run(int(count))
        except BaseException:
            send([trial.driver], signal.SIGKILL)
            print((folder / "log").read_text()[-5000:], file=sys.stderr)
            raise
        log = (folder / "log").read_text()  # Ctrl-C as Python starts gives a traceback, and nothing else may
        assert log.count("Traceback") <= log.count("\nKeyboardInterrupt"), log


if __name__ == "__main__":
    main(*sys.argv[1:])
