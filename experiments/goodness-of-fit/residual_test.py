"""A test of whether a block model with k classes fits a graph, after Lei."""

import numpy as np

import lpmsim


@lpmsim.task(metrics=["reject", "p_value"])
def testing(sample, rng, *, level: float = 0.05):
    """An estimator returns a p-value."""
    return lpmsim.Trial(data=(sample.graph,), score=lambda p: {"reject": p <= level, "p_value": p})


def largest_singular_value(graph, rng, *, k: int, draws: int = 39):
    """The p-value of the standardised residuals' largest singular value, by a parametric bootstrap."""
    classes = lpmsim.find_communities(graph, "spectral", int(rng.integers(2**32)), k=k)
    members = np.eye(classes.max() + 1)[classes]
    observed, theta = _statistic(graph.adjacency.toarray(), members)
    upper = (np.triu(rng.random(theta.shape) < theta) for _ in range(draws))
    larger = sum(_statistic(1.0 * (half | half.T), members)[0] >= observed for half in upper)
    return (1 + larger) / (1 + draws)


def _statistic(adjacency, members):
    """The singular value, and the fitted edge probabilities."""
    sizes = members.sum(axis=0)
    levels = members.T @ adjacency @ members / np.maximum(np.outer(sizes, sizes) - np.diag(sizes), 1)
    theta = members @ levels @ members.T
    np.fill_diagonal(theta, 0)
    residuals = (adjacency - theta) / np.sqrt(np.maximum(theta * (1 - theta), 1e-12))
    return np.abs(np.linalg.eigvalsh(residuals)).max(), theta
