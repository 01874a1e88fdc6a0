"""Landmark MDS beside the exact method, on graphs where both run."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial import procrustes

import lpmsim
from benchmarks.timing import Row, race

N = 5000
CASES = [
    ("sp", 1, 0.003),
    ("sp", 2, 0.036),
    ("sp", 3, 0.09),
    ("sp", 1, 0.3),
    ("spectral", 1, 0.1),
    ("spectral", 2, 0.2),
]


def embed(graph: lpmsim.Graph, method: str, d: int, landmarks: int | None) -> np.ndarray:
    return lpmsim.embed(lpmsim.Graph.trusted(graph.indptr, graph.indices), method, d, landmarks=landmarks)


def rms_error(sample: lpmsim.Sample, positions: np.ndarray) -> float:
    """On the largest component, after the best shift, rotation, reflection and scaling."""
    components = sample.graph.component_of
    main = components == np.bincount(components).argmax()
    truth = sample.positions[main]
    return float(np.sqrt(procrustes(truth, positions[main])[2] * truth.var(axis=0).sum()))


def rows() -> Iterator[Row]:
    for method, d, h_g in CASES:
        sample = lpmsim.sample_lpm(n=N, h_g=h_g, d=d)
        run = partial(embed, sample.graph, method, d)
        seconds, exact_seconds = race(partial(run, 64), partial(run, None), rounds=2)
        few, usual, many, exact = (rms_error(sample, run(count)) for count in (16, 64, 256, None))
        note = f"RMS error {usual:.4f}; exact {exact:.4f}; 16 landmarks {few:.4f}; 256 {many:.4f}"
        work = (
            f"`{method}` with 64 landmarks, n = {N}, d = {d}, mean degree {sample.graph.degrees.mean():.0f}"
        )
        yield Row(work, seconds, "exact", exact_seconds, note)
