"""Nadaraya-Watson with a cross-validated bandwidth, and what lumping costs in accuracy."""

from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from benchmarks.timing import Row, race
from lpmsim.smoothing import nadaraya_watson as smoothing
from lpmsim.smoothing.nadaraya_watson import nadaraya_watson

SHARES = np.geomspace(0.005, 0.7, 30)


def data(n: int, d: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    positions = rng.random((n, d))
    f = np.sin(4 * np.pi * positions[:, 0])
    return positions, f + np.sqrt(0.5) * rng.standard_normal(n), f


def best_fit(weights: np.ndarray, sums: np.ndarray, labels: np.ndarray) -> np.ndarray:
    fits = sums / np.maximum(weights, 1e-30)
    return fits[((fits - labels) ** 2).sum(axis=1).argmin()]


def by_dense_numpy(positions: np.ndarray, labels: np.ndarray, kernel: str) -> np.ndarray:
    """Float32, in blocks of rows that stay in cache, with no allocation inside the loop."""
    n = len(labels)
    squared = cdist(positions, positions, "sqeuclidean").astype(np.float32)
    limits = (SHARES**2 * squared.max()).astype(np.float32)
    np.fill_diagonal(squared, 1e30)
    columns = np.array([np.ones(n), labels], np.float32)
    totals, buffer = np.empty((2, len(limits), n), np.float32), np.empty((2**16 // n + 1, n), np.float32)
    floor = np.full(n, -60 if kernel == "gaussian" else 0, np.float32)  # -60 keeps clear of slow denormals
    for first in range(0, n, len(buffer)):
        block = squared[first : first + len(buffer)]
        weights = buffer[: len(block)]
        for t, limit in enumerate(limits):
            if kernel == "gaussian":
                np.exp(
                    np.maximum(np.multiply(block, -1 / limit, out=weights), floor, out=weights), out=weights
                )
            else:
                np.maximum(np.subtract(limit, block, out=weights), floor, out=weights)
            for column, total in zip(columns, totals, strict=True):
                np.dot(weights, column, out=total[t, first : first + len(block)])
    return best_fit(*totals, labels)


def by_kd_tree(positions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Epanechnikov: one search at the widest bandwidth, then running sums over rings of distance."""
    n, tree = len(labels), cKDTree(positions)
    taus = SHARES * np.linalg.norm(np.ptp(positions, axis=0))
    pairs = tree.sparse_distance_matrix(tree, taus[-1], output_type="ndarray")
    rings = np.log(np.maximum(pairs["v"] / taus[0], 1)) / np.log(taus[1] / taus[0])
    places = np.minimum(np.ceil(rings).astype(int), len(taus) - 1) * n + pairs["i"]
    squared, others = pairs["v"] ** 2, labels[pairs["j"]]
    count, spread, total, moment = (
        np.bincount(places, values, len(taus) * n).reshape(-1, n).cumsum(axis=0)
        for values in (None, squared, others, others * squared)
    )
    limits = taus[:, None] ** 2
    return best_fit(count - 1 - spread / limits, total - labels - moment / limits, labels)


def lumping_cost(n: int, d: int, seeds: int) -> str:
    same, errors = 0, np.zeros(2)
    for seed in range(seeds):
        positions, labels, f = data(n, d, seed)
        lumped = nadaraya_watson(positions, labels)
        with patch.object(smoothing, "EXACT_VALIDATION", n):
            exact = nadaraya_watson(positions, labels)
        same += lumped.tau == exact.tau
        errors += [np.nanmean((fit.values - f) ** 2) for fit in (lumped, exact)]
    return f"same bandwidth in {same} of {seeds}; MSE {errors[0] / errors[1]:.3f} times the exact search's"


def rows() -> Iterator[Row]:
    for n, kernel in (500, "epanechnikov"), (2000, "epanechnikov"), (500, "gaussian"), (2000, "gaussian"):
        for d in 1, 2, 3:
            positions, labels, _ = data(n, d)
            peers = {"NumPy, dense float32": partial(by_dense_numpy, positions, labels, kernel)}
            if kernel == "epanechnikov":
                peers["cKDTree and bincount"] = partial(by_kd_tree, positions, labels)
            smooth = partial(nadaraya_watson, positions, labels, kernel=kernel)
            ours, *others = race(smooth, *peers.values(), rounds=20 if n == 500 else 2)
            seconds, peer = min(zip(others, peers, strict=True))
            yield Row(f"NW with cross-validation, {kernel}, n = {n}, d = {d}", ours, peer, seconds)
    for n, d in (10**5, 1), (10**6, 1), (10**5, 2), (10**6, 2), (10**5, 3):
        smooth = partial(nadaraya_watson, *data(n, d)[:2])
        yield Row(f"NW with cross-validation, epanechnikov, n = {n:,}, d = {d}", *race(smooth, rounds=1))
    for d in 2, 3:
        yield Row(f"lumped cross-validation, n = 5000, d = {d}", note=lumping_cost(5000, d, seeds=20))
