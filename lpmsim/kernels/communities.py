"""Belief propagation on the degree-corrected block model.

Nodes i and j, of classes a and b, share a Poisson number of edges with mean w_i w_j rates[a, b]. A message
runs along each edge in each direction. Pairs without an edge act only through the classes' total weights.

A graph has at most one edge for each pair, and two corrections allow for it. The mean is multiplied by
`room` for the two nodes' groups, which is below 1 between hubs. And the likelihood is raised to the power
`sharpness`, 1 / (1 - p) at density p, as in fractional belief propagation: otherwise messages on a dense
graph would correct for more noise than there is, and oscillate.
"""

import math

import numpy as np

from lpmsim.kernels.jit import fast_kernel, kernel
from lpmsim.kernels.primitives import (
    add_lanes,
    divide_lanes,
    filler,
    loader,
    log2,
    multiply_add,
    multiply_lanes,
    prefetch,
    store_lanes,
    sum_lanes,
)

LANES = 8  # a row of k classes is padded to a multiple of this
_NEGLIGIBLE = np.float32(1e-6)  # of a message: such classes are skipped, so many classes cost little
_LEAST_BELIEF = 1e-20  # smaller numbers would soon be denormal, and slow

_load, _fill = loader(LANES), filler(LANES)


@kernel
def reverse_edges(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """For the place of j among i's neighbours, that of i among j's."""
    reverse, following = np.empty(len(indices), np.int64), indptr.copy()
    for edge in range(len(indices)):
        reverse[edge] = following[indices[edge]]
        following[indices[edge]] += 1
    return reverse


@fast_kernel
def propagate(
    indptr: np.ndarray,
    reverse: np.ndarray,
    weights: np.ndarray,
    group_of: np.ndarray,
    room: np.ndarray,
    sharpness: float,
    log_priors: np.ndarray,
    prior_of: np.ndarray,
    rates: np.ndarray,
    messages: np.ndarray,
    memberships: np.ndarray,
    edge_counts: np.ndarray,
) -> tuple[float, float]:
    """Update each node in turn. Returns the Bethe log-likelihood, and the mean change in a membership.

    The log-likelihood leaves out the sum of degree times log weight, which the classes do not affect.

    log_priors: node i's is row prior_of[i].
    messages: in the place of j among i's neighbours, the law of j's class if that edge were unseen.
    memberships: n x k, updated in place like the messages.
    edge_counts: k x k. It is set to the expected ends of edges between each two classes.
    """
    n, k = memberships.shape
    width, most, totals, all_weights = messages.shape[1], 1, np.zeros((len(room), k)), 0.0
    for i in range(n):
        most = max(most, indptr[i + 1] - indptr[i])
        all_weights += weights[i]
        for a in range(k):
            totals[group_of[i], a] += weights[i] * memberships[i, a]
    unit = 1 / all_weights
    scaled = np.zeros((k, width), np.float32)  # rates near 1, for single precision
    for a in range(k):
        for b in range(width):
            scaled[a, b] = rates[a, b] / unit if b < k else 1.0
        for b in range(k):
            edge_counts[a, b] = 0.0
    factors, logs = np.empty(most * width, np.float32), np.empty(most * width, np.float32)
    sums, recent = np.empty(most, np.float32), np.zeros((k, width), np.float32)
    belief, scores, field, seen = np.zeros(width, np.float32), np.empty(k), np.empty(k), np.empty(k)
    evidence, zeros = np.empty(width, np.float32), _fill(np.float32(0))
    likelihood, change = sharpness / 2 * indptr[n] * math.log(unit), 0.0

    for i in range(n):
        first, degree = indptr[i], indptr[i + 1] - indptr[i]

        # Each edge's factor on the belief in each class, and the sum of their logarithms.
        for e in range(degree):
            prefetch(messages, reverse[np.uint64(first + e)] * width)
            for lane in range(0, width, LANES):
                factor = zeros
                for b in range(k):
                    chance = messages[np.uint64(first + e), np.uint64(b)]
                    if chance > _NEGLIGIBLE:
                        factor = multiply_add(_fill(chance), _load(scaled, b * width + lane), factor)
                store_lanes(factors, e * width + lane, factor)
        for place in range(degree * width):
            logs[place] = log2(factors[place])
        for lane in range(0, width, LANES):
            total_logs = zeros
            for e in range(degree):
                total_logs = add_lanes(total_logs, _load(logs, e * width + lane))
            store_lanes(evidence, lane, total_logs)

        # The node's belief. Its absent edges count against the classes that would expect many.
        for a in range(k):
            totals[group_of[i], a] -= weights[i] * memberships[i, a]
            seen[a] = 0.0
        for group in range(len(room)):
            for a in range(k):
                seen[a] += room[group_of[i], group] * totals[group, a]
        best = -np.inf
        for a in range(k):
            expected = 0.0
            for b in range(k):
                expected += rates[a, b] * seen[b]
            field[a] = sharpness * weights[i] * expected
            scores[a] = log_priors[prior_of[i], a] - field[a] + sharpness * math.log(2) * evidence[a]
            best = max(best, scores[a])
        total = 0.0
        for a in range(k):
            scores[a] = math.exp(scores[a] - best) if scores[a] > best - 46 else _LEAST_BELIEF
            total += scores[a]
        likelihood += best + math.log(total)
        for a in range(k):
            belief[a] = chance = scores[a] / total
            change += abs(chance - memberships[i, a]) / 2
            likelihood += chance * field[a] / 2
            memberships[i, a] = chance
            totals[group_of[i], a] += weights[i] * chance

        # What it tells each neighbour: its belief without that neighbour's factor.
        for e in range(degree):
            total_lanes = zeros
            for lane in range(0, width, LANES):
                cavity = divide_lanes(_load(belief, lane), _load(factors, e * width + lane))
                store_lanes(factors, e * width + lane, cavity)
                total_lanes = add_lanes(total_lanes, cavity)
            sums[e] = sum_lanes(total_lanes)
            scale, back = _fill(np.float32(1) / sums[e]), reverse[np.uint64(first + e)]
            for lane in range(0, width, LANES):
                cavity = _load(factors, e * width + lane)
                store_lanes(messages, back * width + lane, multiply_lanes(cavity, scale))
            for b in range(k):
                chance = messages[np.uint64(first + e), np.uint64(b)]
                if chance > _NEGLIGIBLE:
                    for lane in range(0, width, LANES):
                        cavity, at = _load(factors, e * width + lane), b * width + lane
                        store_lanes(recent, at, multiply_add(_fill(chance), cavity, _load(recent, at)))
        for e in range(degree):
            likelihood += sharpness * math.log(2) / 2 * log2(sums[e])

        if i % 64 == 63 or i == n - 1:  # single precision cannot hold a long sum
            for a in range(k):
                for b in range(k):
                    edge_counts[a, b] += np.float64(recent[a, b]) * scaled[a, b]
                    recent[a, b] = 0
    return likelihood, change / n
