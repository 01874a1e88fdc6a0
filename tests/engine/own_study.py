"""A researcher's own file: the size and power of a test that two graphs come from one model."""

import numpy as np
from scipy.stats import norm

import lpmsim


def two_graphs(rng, *, n: int = 30, p: float = 0.3, shift: float = 0.0):
    return [lpmsim.as_graph(np.triu(rng.random((n, n)) < chance, 1)) for chance in (p, p + shift)]


@lpmsim.task(metrics=["reject", "p_value"])
def equality(graphs, rng, *, level: float = 0.05):
    return lpmsim.Trial(data=tuple(graphs), score=lambda p: {"reject": p <= level, "p_value": p})


def density_test(first, second, rng):
    pairs = first.n * (first.n - 1) / 2
    pooled = (first.edges + second.edges) / (2 * pairs)
    return 2 * norm.sf(abs(first.edges - second.edges) / np.sqrt(2 * pairs * pooled * (1 - pooled)))


def never(first, second, rng):
    return 1.0


def worst(truth, estimate):
    return abs(truth - estimate).max()


def broken(truth, estimate):
    return 1 / 0


def unbounded(graph, labels, rng):
    extras = {"odds": np.inf if rng.random() < 0.5 else 1.0, "Infinity, ": -np.inf}
    return lpmsim.Prediction(np.zeros(graph.n), extras=extras)


@lpmsim.estimator
def bare(graph, labels, rng):
    return np.zeros(graph.n)


@lpmsim.estimator(loo=True)
def leaky(graph, labels, rng):
    near = graph.adjacency + 0.1 * (graph.adjacency @ graph.adjacency > 0)
    return near @ np.nan_to_num(labels) / (near @ ~np.isnan(labels)).clip(1e-9)


@lpmsim.model
def dense_theta(rng, *, n: int = 10):
    return lpmsim.Sample(graph=np.triu(rng.random((n, n)) < 0.5, 1), theta=0.5 - 0.5 * np.eye(n))


def flat(graph, rng):
    return np.full((graph.n, graph.n), 0.25)


@lpmsim.task(metrics=[lpmsim.Metric("gap", "lower")])
def meddled(sample, rng):
    data = {"labels": sample.labels}
    return lpmsim.Trial(data=(data,), score=lambda answer: {"gap": abs(answer)}, context={"hint": [1.0]})


def meddler(data, rng, hint):
    answer = data["labels"].sum() + hint.pop()
    data["labels"][:] = 0
    return answer


@lpmsim.estimator(oracle=True)
def seer(data, rng, truth):
    return truth.f.sum()


def spy(data, rng, truth):
    return truth.f.sum()
