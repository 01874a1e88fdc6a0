"""Plug-ins for the engine's tests: sound ones, and one for each way of going wrong."""

import faulthandler
import multiprocessing
import os
import random
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numba
import numpy as np
import psutil

import lpmsim


def jittered(graph, labels, rng, *, scale: float = 1.0):
    return np.nanmean(labels) + scale * rng.normal(size=graph.n)


def slow(graph, labels, rng, *, pause: float = 0.05):
    time.sleep(pause)
    return jittered(graph, labels, rng)


def raises(graph, labels, rng):
    return 1 / 0


def exits(graph, labels, rng):
    sys.exit(3)


def wrong_shape(graph, labels, rng):
    return np.zeros(3)


def infinite(graph, labels, rng):
    return np.full(graph.n, np.inf)


def declines(graph, labels, rng):
    raise lpmsim.NotApplicable("not my kind of graph")


def crashes(graph, labels, rng):
    faulthandler._sigsegv()


@numba.njit(cache=True)
def _spin(x):
    while x != 2.0:
        x = np.sin(x)
    return x


def hangs(graph, labels, rng):
    return _spin(1.0)


def needs_file(graph, labels, rng, *, path: str):
    Path(path).read_text()
    return jittered(graph, labels, rng)


def converts_a_triangle(graph, labels, rng):
    return lpmsim.as_graph(np.triu(graph.adjacency.toarray())).degrees


def vandal(graph, labels, rng):
    np.random.seed(0)  # noqa: NPY002
    random.seed(0)
    print("noise on standard output")
    labels[:] = 7.0
    graph.adjacency.data[:] = 0
    return labels


@numba.njit(cache=True)
def _numba_draw():
    return np.random.random()  # noqa: NPY002


def uses_globals(graph, labels, rng):
    own = graph.adjacency @ np.nan_to_num(labels)
    return own + np.random.normal(size=graph.n) + random.random() + _numba_draw()  # noqa: NPY002


def peeks(graph, labels, rng, setting):
    return setting.truth.f


@lpmsim.estimator(oracle=True)
def oracle(graph, labels, rng, setting):
    answer = setting.truth.f.copy()
    setting.truth.f[:] = 0
    return answer


def logs_its_time(graph, labels, rng, *, folder: str):
    started = time.time()
    time.sleep(0.1)
    Path(folder, f"{os.getpid()} {started} {time.time()}").touch()
    return np.zeros(graph.n)


def ring(rng, *, n: int = 12, spread=1.0):
    adjacency = np.roll(np.eye(n), 1, axis=1)
    f = np.cos(2 * np.pi * np.arange(n) / n)
    return lpmsim.Sample(graph=adjacency + adjacency.T, f=f, labels=f + spread * rng.normal(size=n))


@lpmsim.model(size=lambda parameters: lpmsim.Size(12, memory=parameters["gigabytes"] * 2**30))
def heavy(rng, *, gigabytes: float):
    return ring(rng)


@numba.vectorize(cache=True)
def step_link(t):
    return 1.0 if t <= 1.0 else 0.0


@numba.njit(cache=True)
def plane(positions):
    return positions[:, 0].copy()


def ramp(positions, *, slope: float = 2.0):
    return slope * positions[:, 0]


def braked(graph, labels, rng, *, pause: float = 0.1):
    """Slow while the working directory has a file `brake`, so that a sweep lasts no longer than it must."""
    return slow(graph, labels, rng, pause=pause * Path("brake").exists())


def slow_until(graph, labels, rng, *, gate: str):
    return slow(graph, labels, rng, pause=0.0 if Path(gate).exists() else 1.0)


def _is_among_the_first(folder, count):
    """Whether this is one of the first calls, counting those in processes that are gone."""
    if (calls := len(list(Path(folder).glob("call-*")))) < count:
        Path(folder, f"call-{calls}-{os.getpid()}").touch()
    return calls < count


def signalled(graph, labels, rng, *, folder: str, signals: str):
    """Its first calls get these signals, as if from outside."""
    names, calls = signals.split(), len(list(Path(folder).glob("call-*")))
    if _is_among_the_first(folder, len(names)):
        psutil.Process().send_signal(getattr(signal, names[calls]))
        time.sleep(0.3)
    return jittered(graph, labels, rng)


def blocks_once(graph, labels, rng, *, folder: str):
    time.sleep(600 * _is_among_the_first(folder, 1))
    return jittered(graph, labels, rng)


def crashes_once(graph, labels, rng, *, folder: str):
    return (crashes if _is_among_the_first(folder, 1) else jittered)(graph, labels, rng)


_LEAKED = []


def leaks(graph, labels, rng):
    """Each process has room for three calls, and the fourth takes all that is left."""
    process = psutil.Process()
    if not _LEAKED:
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 300 * 2**20,) * 2)
    _LEAKED.append(np.empty(80 * 2**20, np.uint8))
    return jittered(graph, labels, rng)


def needs_room(graph, labels, rng, *, megabytes: int = 70):
    return jittered(graph, labels, rng) + np.ones(megabytes * 2**20, np.uint8)[0]


def _square(x):
    return x * x


def _sleep_and_tell(folder):
    Path(folder, f"child-{os.getpid()}").touch()
    time.sleep(600)


def waits_for_its_pool(graph, labels, rng, *, folder: str):
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_sleep_and_tell, folder).result()


def uses_a_pool(graph, labels, rng, *, kind: str):
    if kind == "joblib":
        import joblib

        return np.array(joblib.Parallel(2)(joblib.delayed(_square)(x) for x in range(graph.n)), float)
    with multiprocessing.get_context(kind).Pool(1) as pool:
        return np.array(pool.map(_square, range(graph.n)), float)


def imports_slowly(graph, labels, rng, *, folder: str):
    Path(folder, "slow_module.py").write_text("import time\ntime.sleep(2.5)\n")
    sys.path.append(folder)
    __import__("slow_module")
    return jittered(graph, labels, rng)


def killed_beside_its_pool(graph, labels, rng, *, folder: str):
    if _is_among_the_first(folder, 1):
        ProcessPoolExecutor(1).submit(_sleep_and_tell, folder)
        while not list(Path(folder).glob("child-*")):
            time.sleep(0.05)
        psutil.Process().kill()
    return jittered(graph, labels, rng)
