"""Whole commands by the wall clock, with the kernels compiled and without."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np

import lpmsim
from benchmarks.sweeps import cost_of
from benchmarks.timing import Row

ONE_CELL = ["--seeds=1", "--set=model.h_g=0.1", "--set=model.m=1", "--set=model.sigma2=0.5"]


def sweep(cache: str, *options: str, workers: int = 1) -> float:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [
            "-m",
            "lpmsim",
            "sweep",
            "figure-6",
            f"--out={folder}/run",
            f"--workers={workers}",
            *options,
        ]
        return cost_of(arguments, LPMSIM_CACHE_DIR=cache).wall


def fit(cache: str, command: str) -> float:
    """`lpmsim predict` or `lpmsim graphon`, on 200 nodes."""
    sample = lpmsim.sample_lpm(200, 0.15, d=2)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # the commands write there
        edges, labels = Path(folder, "edges.csv"), Path(folder, "labels.csv")
        pairs = np.column_stack([sample.graph.sources, sample.graph.indices])
        np.savetxt(edges, pairs, "%d", ",", header="source,target", comments="")
        np.savetxt(labels, list(enumerate(sample.labels))[::2], "%g", ",", header="node,label", comments="")
        files = [edges, labels] if command == "predict" else [edges]
        return cost_of(["-m", "lpmsim", command, *map(str, files)], LPMSIM_CACHE_DIR=cache).wall


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = sweep(cache), sweep(cache)
        yield Row("`lpmsim sweep`: all 4,000 cells of Figure 6, one worker", warm)
        yield Row("Compiling its kernels, on the first run only", cold - warm)
        yield Row(
            "`lpmsim sweep` of one cell, from command to exit", min(sweep(cache, *ONE_CELL) for _ in range(3))
        )
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = sweep(cache, workers=2), sweep(cache, workers=2)
        yield Row("Figure 6 on two workers", warm, note=f"{cold - warm:.1f} s more on the first run")
    for command in "predict", "graphon":
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = fit(cache, command), fit(cache, command)
            yield Row(f"`lpmsim {command}`, n = 200", warm, note=f"{cold - warm:.1f} s more on the first run")
