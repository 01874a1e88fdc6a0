"""The regression estimators `auto` and `laplacian`, with nothing computed beforehand."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import lpmsim
from benchmarks.baselines import Literal
from benchmarks.sampling import radius_for
from benchmarks.timing import Row, race

LENGTH_SCALES = np.geomspace(0.02, 0.5, 6)


def auto(sample: lpmsim.Sample, estimator: str = "auto") -> None:
    lpmsim.predict(lpmsim.Graph.trusted(sample.graph.indptr, sample.graph.indices), sample.labels, estimator)


def power_law(n: int, mean_degree: int = 10, exponent: float = 2.5) -> lpmsim.Sample:
    """A Chung-Lu graph. Labels follow the log degree, and 60% are known."""
    rng, weights = np.random.default_rng(0), (np.arange(n) + 5.0) ** (-1 / (exponent - 1))
    ends = rng.choice(n, (2, n * mean_degree // 2), p=rng.permutation(weights / weights.sum()))
    graph = lpmsim.Graph.from_edges(n, *ends)
    return lpmsim.Sample(graph, np.where(rng.random(n) < 0.6, rng.normal(np.log1p(graph.degrees)), np.nan))


def path(n: int) -> lpmsim.Sample:
    labels = np.random.default_rng(0).normal(np.sin(np.linspace(0, 6, n)))
    return lpmsim.Sample(lpmsim.Graph.from_edges(n, np.arange(n - 1), np.arange(1, n)), labels)


def rows() -> Iterator[Row]:
    times = [
        race(
            partial(auto, lpmsim.sample_lpm(500, h_g, m=2)),
            partial(Literal().cell, np.random.default_rng(0), 500, h_g),
            rounds=3,
        )
        for h_g in LENGTH_SCALES
    ]
    ours, literal = np.mean(times, axis=0)
    yield Row("Regression `auto`, n = 500, h_g from 0.02 to 0.5", ours, "a literal Figure 6 cell", literal)
    for n, rounds in (500, 10), (10**4, 1), (10**5, 1):
        sample = lpmsim.sample_lpm(n, radius_for(20, n, 2), d=2)
        yield Row(
            f"Regression `auto`, n = {n:,}, d = 2, mean degree 20",
            *race(partial(auto, sample), rounds=rounds),
        )
    yield Row(
        "Regression `auto`, power-law graph, n = 100,000", *race(partial(auto, power_law(10**5)), rounds=1)
    )
    yield Row("`laplacian`, path, n = 100,000", *race(partial(auto, path(10**5), "laplacian"), rounds=1))
