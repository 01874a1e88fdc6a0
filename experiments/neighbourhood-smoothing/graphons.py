"""The four graphons on which Zhang, Levina and Zhu tried neighbourhood smoothing, and a variant of it."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def blocks(u, v, *, n: int):
    """floor(log n) equal blocks, each denser than the one before. `n` is the model's."""
    k = int(np.log(n))
    first, second = np.floor(k * u), np.floor(k * v)
    return np.where(first == second, first + 1, 0.3) / (k + 1)


def waves(u, v):
    return np.sin(5 * np.pi * (u + v - 1) + 1) / 2 + 0.5


def ridge(u, v):
    return 1 - 1 / (1 + np.exp(15 * (0.8 * abs(u - v)) ** 0.8 - 0.1))


def ripples(u, v):
    squares = u**2 + v**2
    return squares / 3 * np.cos(1 / squares) + 0.15


def with_degrees(graph, rng):
    """`nbs`, but two nodes are also compared in their own columns of A^2, and each is its own neighbour."""
    adjacency = graph.adjacency.toarray()
    distances = squareform(pdist(adjacency @ adjacency, "chebyshev"))
    similar = distances <= np.quantile(distances, np.sqrt(np.log(graph.n) / graph.n), axis=1, keepdims=True)
    means = similar @ adjacency / similar.sum(axis=1, keepdims=True)
    return (means + means.T) / 2
