from typing import TYPE_CHECKING

import numpy as np

import lpmsim

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Share = float


def two_hop(graph: lpmsim.Graph, labels: NDArray, rng, *, reach: Share = 0.1):
    from weights import weights

    near, known = weights(graph, reach), ~np.isnan(labels)
    total, count = near @ np.where(known, labels, 0), near @ known
    return np.divide(total, count, out=np.full(graph.n, np.nan), where=count > 0)


def fussy(graph, labels, rng):
    if graph.n == 30:
        raise lpmsim.NotApplicable("too few nodes")
    raise ValueError("too many nodes")


@lpmsim.metric(better="lower")
def worst(truth, estimate):
    return abs(truth - estimate).max()


def ring(rng, *, n: int = 30):
    f, edges = np.cos(2 * np.pi * np.arange(n) / n), np.roll(np.eye(n), 1, axis=1)
    return lpmsim.Sample(graph=edges + edges.T, f=f, labels=f + 0.1 * rng.normal(size=n))
