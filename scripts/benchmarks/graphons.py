"""Edge probabilities: least squares beside graspologic, and neighbourhood smoothing beside NumPy."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, race
from lpmsim import Graph, estimate_graphon
from lpmsim.models.sbm import sbm
from lpmsim.tasks.graphon.task import mean_errors

# graspologic pins an old NumPy, so it runs in an interpreter of its own.
_GRASPOLOGIC = """
import json, sys, time
import numpy as np
from graspologic.models import SBMEstimator

adjacency, theta = np.load(sys.argv[1])
results = []
for fewest, most in (5, 5), (1, 10):
    seconds = []
    for _ in range(6):
        np.random.seed(0)
        started = time.process_time()
        fit = SBMEstimator(directed=False, loops=False, min_comm=fewest, max_comm=most).fit(adjacency)
        seconds.append(time.process_time() - started)
    results.append((min(seconds), np.square(fit.p_mat_ - theta)[~np.eye(len(theta), dtype=bool)].mean()))
print(json.dumps(results))
"""


def numpy_nbs(adjacency: np.ndarray) -> np.ndarray:
    """One row of distances at a time, each pair once, in 16 bits and into a reused buffer."""
    n = len(adjacency)
    common = (adjacency @ adjacency).astype(np.int16)
    distances, buffer = np.zeros((n, n), np.int16), np.empty_like(common)
    for i in range(1, n):
        gaps = np.subtract(common[:i], common[i], out=buffer[:i])
        gaps[:, i] = 0
        np.fill_diagonal(gaps, 0)
        distances[i, :i] = distances[:i, i] = np.abs(gaps, out=gaps).max(axis=1)
    np.fill_diagonal(distances, n)
    rank = int(np.sqrt(np.log(n) / n) * (n - 2))
    similar = (distances <= np.partition(distances, rank)[:, rank, None]).astype(np.float32)
    theta = similar @ adjacency / similar.sum(axis=1, keepdims=True)
    return (theta + theta.T) / 2


def graspologic_fits(python: str, adjacency: np.ndarray, theta: np.ndarray) -> list[list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "graph.npy"), [adjacency, theta])
        return json.loads(subprocess.check_output([python, "-W", "ignore", "-c", _GRASPOLOGIC, path]))


def fresh_fit(graph: Graph, estimator: str, dense: bool = True, **options: int) -> object:
    """A fit that finds no shared work left on the graph by an earlier one."""
    fit = estimate_graphon(Graph(graph.indptr, graph.indices), estimator, **options)
    return fit.theta if dense else fit.estimate


def rows() -> Iterator[Row]:
    graspologic = os.environ.get("GRASPOLOGIC_PYTHON")
    sample = sbm(np.random.default_rng(0))
    adjacency = sample.graph.adjacency.toarray()
    peers = graspologic_fits(graspologic, adjacency, sample.theta()) if graspologic else [None, None]
    for (what, options), peer in zip([("given", {"k": 5}), ("chosen", {})], peers, strict=True):
        ours = partial(fresh_fit, sample.graph, "least-squares", **options)
        row = Row(f"`least-squares`, five blocks, n = 500, k {what}", *race(ours))
        note = f"MSE {mean_errors(ours(), sample.theta, False).squared:.1e}"
        if peer:
            row = row._replace(peer="graspologic `SBMEstimator`", peer_seconds=peer[0])
            note += f" against {peer[1]:.1e}"
        yield row._replace(note=note)
    for n in 500, 2000:
        graph = sbm(np.random.default_rng(0), n=n).graph
        dense = graph.adjacency.toarray().astype(np.float32)
        seconds, peer_seconds = race(partial(fresh_fit, graph, "nbs"), partial(numpy_nbs, dense), rounds=3)
        yield Row(f"`nbs`, n = {n}", seconds, "NumPy, 16-bit", peer_seconds)
    large = partial(sbm, n=100_000, k=2, within=16e-5, between=4e-5)
    yield Row("`sbm`, n = 100,000, mean degree 10", *race(lambda: large(np.random.default_rng(0))))
    ours = partial(fresh_fit, large(np.random.default_rng(0)).graph, "least-squares", dense=False)
    yield Row("`least-squares` on it, k chosen", *race(ours, rounds=1))
