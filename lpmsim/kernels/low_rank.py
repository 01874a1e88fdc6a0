"""Thresholds on K = factors.T @ factors, which is never stored.

`factors` is float32, and its rows are padded with zeros to a multiple of 64 entries.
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
    store_lanes,
    trailing_zeros,
)

ONE = np.uint64(1)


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
def threshold(factors: np.ndarray, n: int, q: float, first: int, bits: np.ndarray) -> None:
    """Rows of K >= q, from row `first` on, as bits and with a zero diagonal."""
    level = fill_lanes(np.float32(q))
    for word in range(bits.shape[1]):
        real = ~np.uint64(0) >> np.uint64(max(0, 64 * word + 64 - n))
        for row in range(len(bits)):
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
