"""A Figure 6 cell through the sweep engine, beside the two scripts in `baselines`."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.baselines import SIGMA2, Literal, M, Q, Tuned
from benchmarks.sweeps import cost_of_sweep
from benchmarks.timing import Row
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan

LENGTH_SCALES = np.geomspace(0.02, 0.5, 6).tolist()
SEEDS = {200: 400, 500: 200, 1000: 70, 2000: 20}  # for about 2.5 s of sweep
ROUNDS = 3


def study(n: int, seeds: int) -> dict[str, Any]:
    """Each length-scale has labels of its own, by a hair, so that no cell can use another's work."""
    models = [
        {"name": "lpm", "label": f"model {k}", "n": n, "h_g": h_g, "m": M, "sigma2": SIGMA2 + 1e-9 * k}
        for k, h_g in enumerate(LENGTH_SCALES)
    ]
    estimators = ["nw-oracle", "gnw", "enw-sp", {"name": "enw-spectral", "q": Q}]
    return {"seeds": seeds, "scoring": "loo", "fallback": "zero", "estimators": estimators, "model": models}


def rows() -> Iterator[Row]:
    for n, seeds in SEEDS.items():
        peers = {"tuned script": (Tuned(), max(1, seeds // 20))}
        if n == 500:
            peers["literal script"] = Literal(), 1
        gaps = [largest_gap(script, n) for script, _ in peers.values()]
        rounds = [
            [
                cost_of_sweep(study(n, 1)).cpu,
                cost_of_sweep(study(n, 1 + seeds)).cpu,
                *(seconds_a_cell(script, n, replicates) for script, replicates in peers.values()),
            ]
            for _ in range(ROUNDS)
        ]
        start_up, whole, *peer_seconds = np.min(rounds, axis=0)
        seconds = (whole - start_up) / (seeds * len(LENGTH_SCALES))
        for name, theirs, gap in zip(peers, peer_seconds, gaps, strict=True):
            yield Row(f"Figure 6 cell, n = {n}", seconds, name, theirs, f"errors agree within {gap:.2%}")


def seconds_a_cell(script: Literal, n: int, replicates: int) -> float:
    rng = np.random.default_rng(0)
    started = time.process_time()
    for h_g in replicates * LENGTH_SCALES:
        script.cell(rng, n, h_g)
    return (time.process_time() - started) / (replicates * len(LENGTH_SCALES))


def largest_gap(script: Literal, n: int) -> float:
    """The largest relative difference between the script's errors and lpmsim's, on the same samples."""
    plan, gaps = make_plan(study(n, 1)), []
    for point in range(len(plan.points)):
        cell = Cell(plan, point, 0)
        ours = [cell.score(variant).metrics["mse"] for variant in plan.variants]
        sample = cell.sample
        adjacency = sample.graph.adjacency.toarray() > 0
        theirs = script.errors(adjacency, sample.positions[:, 0], sample.f, sample.labels)
        gaps.append(np.abs(np.divide(theirs, ours) - 1).max())
    assert max(gaps) < 0.02, f"the scripts and lpmsim disagree: {gaps}"
    return max(gaps)
