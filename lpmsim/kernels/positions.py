"""Steps of position recovery: thresholding a denoised matrix, measuring edges, and refining on the circle.

The denoised matrix K = factors.T @ factors is never stored. `factors` is float32, and its rows are padded
with zeros to a multiple of 64 entries.
"""

from typing import Any

import numpy as np

from lpmsim.kernels.jit import inline, kernel
from lpmsim.kernels.primitives import (
    as_lanes,
    choose_lanes,
    fill_lanes,
    lanes_at_least,
    load_lanes,
    multiply_add,
    popcount,
    store_lanes,
    trailing_zeros,
)

ONE = np.uint64(1)
LEVELS = 255  # a leg's length is a whole number of 1/255ths of the radius
_TILE = 64


@kernel
def factorise(values: np.ndarray, vectors: np.ndarray, factors: np.ndarray) -> None:
    """The factors of the matrix with these positive eigenvalues, and these columns as eigenvectors."""
    for k in range(len(factors)):
        for i in range(factors.shape[1]):
            factors[k, i] = np.sqrt(values[k]) * vectors[i, k] if i < len(vectors) else 0.0


@inline
def _entries(factors: np.ndarray, row: int, word: int) -> Any:
    """K[row, 64 * word : 64 * word + 64]. Every entry is summed alike, so K is exactly symmetric."""
    total = fill_lanes(np.float32(0))
    for k in range(len(factors)):
        columns = load_lanes(factors, k * factors.shape[1] + 64 * word)
        total = multiply_add(fill_lanes(factors[k, np.uint64(row)]), columns, total)
    return total


@kernel
def pair_entries(by_node: np.ndarray, rows: np.ndarray, columns: np.ndarray, entries: np.ndarray) -> None:
    """K[rows, columns], to the same bits as `_entries`, from factors.T. Their number is a multiple of 4."""
    zero = np.float32(0)
    for at in range(0, len(rows), 4):
        a, b, c, d = (
            np.uint64(rows[at]),
            np.uint64(rows[at + 1]),
            np.uint64(rows[at + 2]),
            np.uint64(rows[at + 3]),
        )
        e, f, g, h = (
            np.uint64(columns[at]),
            np.uint64(columns[at + 1]),
            np.uint64(columns[at + 2]),
            np.uint64(columns[at + 3]),
        )
        total = as_lanes((zero, zero, zero, zero))
        for k in range(by_node.shape[1]):
            left = as_lanes((by_node[a, k], by_node[b, k], by_node[c, k], by_node[d, k]))
            right = as_lanes((by_node[e, k], by_node[f, k], by_node[g, k], by_node[h, k]))
            total = multiply_add(left, right, total)
        store_lanes(entries, at, total)


@kernel
def threshold(factors: np.ndarray, n: int, q: float, first: int, bits: np.ndarray, lower: bool) -> None:
    """Rows of K >= q from row `first` on, as bits with a zero diagonal. `lower` skips the words past it."""
    level = fill_lanes(np.float32(q))
    for word in range(bits.shape[1]):
        real = ~np.uint64(0) >> np.uint64(max(0, 64 * word + 64 - n))
        for row in range(64 * word if lower else 0, len(bits)):
            bits[row, word] = lanes_at_least(_entries(factors, first + row, word), level) & real
    for row in range(len(bits)):
        bits[row, (first + row) >> 6] &= ~(ONE << np.uint64((first + row) & 63))


@kernel
def bottleneck(factors: np.ndarray, strongest: np.ndarray, outside: np.ndarray, queue: np.ndarray) -> float:
    """The largest q at which K >= q is connected: the weakest edge of a maximum spanning tree.

    It floods from node 0, and lowers q just enough whenever the flood stops. `strongest` (-inf at first)
    holds each node's best entry with a flooded one, and `outside` (all ones) the bits of dry nodes.
    """
    n, q = len(queue), np.float32(np.inf)
    outside[-1] >>= np.uint64(64 * len(outside) - n)
    outside[0] ^= ONE
    queue[0] = head = 0
    tail = 1
    while tail < n:
        if head == tail:
            q = np.float32(-np.inf)
            for word in range(len(outside)):
                higher = outside[word] & ~lanes_at_least(fill_lanes(q), load_lanes(strongest, 64 * word))
                while higher:
                    q = max(q, strongest[64 * word + trailing_zeros(higher)])
                    higher &= higher - ONE
        front = tail
        for word in range(len(outside)):
            if outside[word]:
                best = load_lanes(strongest, 64 * word)
                for place in range(head, front):
                    entries = _entries(factors, queue[place], word)
                    best = choose_lanes(lanes_at_least(entries, best), entries, best)
                store_lanes(strongest, 64 * word, best)
                flooded = lanes_at_least(best, fill_lanes(q)) & outside[word]
                outside[word] ^= flooded
                while flooded:
                    queue[tail] = 64 * word + trailing_zeros(flooded)
                    tail += 1
                    flooded &= flooded - ONE
        head = front
    return float(q)


@kernel
def leg_lengths(
    indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray, length_by_overlap: np.ndarray
) -> np.ndarray:
    """Each edge's length, looked up by the share of their closed neighbourhoods that its ends share.

    Common neighbours are counted in the packed adjacency matrix `bits`, or if it is empty, in the lists.
    """
    n, words = len(indptr) - 1, bits.shape[1]
    lengths = np.empty(len(indices), np.uint8)
    mirrored = np.zeros(n, np.int64)  # neighbours are sorted, so the reverse edges are met in order
    marked = np.zeros(n, np.uint8)
    steps = len(length_by_overlap) - 1
    for i in range(n):
        for j in indices[indptr[i] : indptr[i + 1]]:
            marked[j] = 1
        for edge in range(indptr[i] + mirrored[i], indptr[i + 1]):
            j = indices[edge]
            common = 2  # the two ends themselves
            if words:
                for word in range(words):
                    common += popcount(bits[i, word] & bits[j, word])
            else:
                theirs = indices[indptr[j] : indptr[j + 1]]
                for place in range(len(theirs)):
                    common += marked[np.uint32(theirs[place])]
            sizes = indptr[i + 1] - indptr[i] + indptr[j + 1] - indptr[j] + 2
            length = length_by_overlap[int(2.0 * common / sizes * steps + 0.5)]
            lengths[edge] = length
            lengths[indptr[j] + mirrored[j]] = length
            mirrored[j] += 1
        for j in indices[indptr[i] : indptr[i + 1]]:
            marked[j] = 0
    return lengths


@kernel
def first_legs_to_landmarks(
    indptr: np.ndarray, indices: np.ndarray, lengths: np.ndarray, hops: np.ndarray
) -> np.ndarray:
    """n x k: the shortest edge at i that starts a shortest path to each landmark.

    `hops` is n x k, modulo 256.
    """
    n, k = hops.shape
    legs = np.full((n, k), LEVELS, np.uint8)
    for i in range(n):
        own, row = hops[i], legs[i]
        for edge in range(indptr[i], indptr[i + 1]):
            other, length = hops[indices[edge]], lengths[edge]
            for landmark in range(k):
                nearer = np.uint8(other[landmark] + 1) == own[landmark]
                row[landmark] = min(row[landmark], length if nearer else np.uint8(LEVELS))
    return legs


@kernel
def first_legs(
    indptr: np.ndarray, indices: np.ndarray, lengths: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """n x n: the shortest edge at i that starts a shortest path to j.

    Neighbours' hop counts differ by at most one, so their last two bits, packed by row in `low` and
    `high`, tell which is nearer to each of 64 nodes at once.
    """
    n, words = low.shape
    legs = np.zeros((n, n), np.uint8)
    unreached = np.empty(words, np.uint64)
    reached = np.empty(words, np.uint64)
    first_of_length = np.empty(LEVELS + 1, np.int64)
    next_of_length = np.empty(n, np.int64)
    for i in range(n):
        for word in range(words):
            unreached[word] = ~np.uint64(0)
        for length in range(LEVELS + 1):
            first_of_length[length] = -1
        for edge in range(indptr[i], indptr[i + 1]):
            next_of_length[indices[edge]] = first_of_length[lengths[edge]]
            first_of_length[lengths[edge]] = indices[edge]
        for length in range(LEVELS + 1):
            w = first_of_length[length]
            if w < 0:
                continue
            for word in range(words):
                reached[word] = 0
            while w >= 0:
                for word in range(words):
                    carried = high[w, word] ^ low[w, word]  # the high bit of its count plus one
                    reached[word] |= (low[w, word] ^ low[i, word]) & ~(carried ^ high[i, word])
                w = next_of_length[w]
            for word in range(words):
                fresh = reached[word] & unreached[word]
                unreached[word] ^= fresh
                while fresh:
                    legs[i, 64 * word + trailing_zeros(fresh)] = length
                    fresh &= fresh - np.uint64(1)
    return legs


@kernel
def cut_first_hops(distances: np.ndarray, legs: np.ndarray, steps: int) -> None:
    """Turn hop counts into distances, `steps` to the hop, with one hop cut to the mean of both ends' legs."""
    n, scale = len(legs), np.float32(steps / (2 * LEVELS))
    opposite = np.empty((_TILE, n), np.uint8)  # some columns of `legs`, read a cache line at a time
    for start in range(0, n, _TILE):
        rows = min(_TILE, n - start)
        for j in range(n):
            for row in range(rows):
                opposite[row, j] = legs[j, start + row]
        for row in range(rows):
            i = start + row
            for j in range(n):
                leg = np.int32(
                    scale * np.float32(np.int32(np.int32(legs[i, j]) + opposite[row, j])) + np.float32(0.5)
                )
                distances[i, j] = (distances[i, j] - 1) * steps + leg
            distances[i, i] = 0


@kernel
def circular_medians(indptr: np.ndarray, indices: np.ndarray, places: np.ndarray, m: int) -> np.ndarray:
    """For each node, the one of m places round a circle with the least total arc to its neighbours.

    `places` holds each node's place, or -1 for a node that is not to be counted.
    """
    n = len(indptr) - 1
    medians = np.empty(n, np.int64)
    taken = np.zeros(2 * m + 1, np.int8)  # two turns of the circle, after a slot for the uncounted
    turns = taken[1:]
    before_opposite, after_opposite = turns[m // 2 :], turns[(m + 1) // 2 :]
    for i in range(n):
        for place in range(m):
            turns[place] = 0
        for edge in range(indptr[i], indptr[i + 1]):
            taken[places[indices[edge]] + 1] = 1
        for place in range(m):
            turns[m + place] = turns[place]
        # The total's change from one place to the next: +1 for each neighbour behind, -1 for each ahead.
        slope = np.int64(0)
        for place in range(1, m // 2 + 1):
            slope += after_opposite[place] - turns[place]
        total = least = np.int64(0)
        best = 0
        for place in range(1, m):
            total += slope
            if total < least:
                least, best = total, place
            slope += 2 * turns[place] - before_opposite[place] - after_opposite[place]
        medians[i] = best
    return medians
