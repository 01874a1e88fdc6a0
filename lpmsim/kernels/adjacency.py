"""Edge lists, sorted neighbour lists and rows of bits: conversions, and sums over neighbours."""

import numpy as np

from lpmsim.kernels.jit import inline, kernel
from lpmsim.kernels.primitives import (
    add_lanes,
    as_lanes,
    filler,
    loader,
    popcount,
    prefetch,
    store_lanes,
    trailing_zeros,
)

ONE = np.uint64(1)
SOUND, UNSORTED, LOOP, ONE_WAY = range(4)
_load_pair, _load_eight, _fill_eight = loader(2), loader(8), filler(8)
# For each byte, the places of its set bits, and then the others.
_PLACES = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


@kernel
def first_flaw(indptr: np.ndarray, indices: np.ndarray, unmatched: np.ndarray) -> tuple[int, int, int]:
    """What keeps these lists, whose entries are in range, from being a graph's, with a node and neighbour.

    `unmatched`, a copy of `indptr`, follows each row's first entry whose reverse has not been met yet.
    """
    for node in range(len(indptr) - 1):
        falls = False
        for entry in range(np.uint64(indptr[node] + 1), np.uint64(indptr[node + 1])):
            falls |= indices[entry] <= indices[np.uint64(entry) - ONE]
        if falls:
            return UNSORTED, node, node
    for node in range(len(indptr) - 1):
        for entry in range(unmatched[node], indptr[node + 1]):
            other = np.int64(np.uint32(indices[np.uint64(entry)]))
            if other <= node:
                return LOOP if other == node else ONE_WAY, node, int(other)
            place = np.uint64(unmatched[other])
            if unmatched[other] == indptr[other + 1] or indices[place] > node:
                return ONE_WAY, node, int(other)
            if indices[place] < node:
                return ONE_WAY, int(other), int(indices[place])
            unmatched[other] += 1
    return SOUND, 0, 0


@kernel
def count_bits(bits: np.ndarray, indptr: np.ndarray) -> None:
    """Fill `indptr` with the running total of each row's set bits."""
    indptr[0] = total = 0
    for row in range(len(bits)):
        for word in range(bits.shape[1]):
            total += popcount(bits[row, word])
        indptr[row + 1] = total


@kernel
def list_bits(bits: np.ndarray, indices: np.ndarray) -> None:
    """Fill `indices` with the columns of the set bits, row by row."""
    filled, places = 0, _PLACES.ravel()
    for row in range(len(bits)):
        for word in range(bits.shape[1]):
            left = bits[row, word]
            if len(indices) > 12 * bits.size and filled + 64 <= len(indices):  # dense: a byte at a time
                for shift in range(0, 64, 8):
                    byte = left >> np.uint64(shift) & np.uint64(255)
                    columns = add_lanes(
                        _load_eight(places, 8 * byte), _fill_eight(np.int32(64 * word + shift))
                    )
                    store_lanes(indices, filled, columns)
                    filled += popcount(byte)
                continue
            while left:
                indices[np.uint64(filled)] = 64 * word + trailing_zeros(left)
                filled += 1
                left &= left - ONE


@kernel
def set_bits(indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray) -> None:
    """Set the bit of every neighbour. Sorted rows let each word grow in a register."""
    for row in range(len(bits)):
        value, current = np.uint64(0), np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            column = np.uint64(indices[np.uint64(entry)])
            word = column >> np.uint64(6)
            value = (value if word == current else np.uint64(0)) | ONE << (column & np.uint64(63))
            bits[row, word] = value
            current = word


@kernel
def bucket_edges(
    sources: np.ndarray,
    targets: np.ndarray,
    row_bits: int,
    column_bits: int,
    ends: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Group both directions of each edge into buckets of 2**row_bits rows, whose ends go in `ends`.

    A uint32 key is a row's place in its bucket followed by the column, so sorted keys are in row order.
    """
    for edge in range(len(sources)):
        ends[np.uint32(sources[edge] >> row_bits)] += 1
        ends[np.uint32(targets[edge] >> row_bits)] += 1
    total = 0
    for bucket in range(len(ends)):
        ends[bucket], total = total, total + ends[bucket]
    for edge in range(len(sources)):
        row, column = sources[edge], targets[edge]
        for _ in range(2):
            into = np.uint32(row >> row_bits)
            keys[np.uint64(ends[into])] = (row & ((1 << row_bits) - 1)) << column_bits | column
            ends[into] += 1
            row, column = column, row


@kernel
def keys_to_lists(
    keys: np.ndarray, row_bits: int, column_bits: int, ends: np.ndarray, spare: np.ndarray, indptr: np.ndarray
) -> None:
    """Sort each bucket, and overwrite the keys with their columns, less loops and repeats.

    `spare` has room for the largest bucket. `indptr`, all zeros, gets where each row ends.
    """
    start = kept = 0
    digit_bits = (row_bits + column_bits + 2) // 3
    places = np.empty(3 << digit_bits, np.uint32)
    for bucket in range(len(ends)):
        _radix_sort(keys[start : ends[bucket]], spare, digit_bits, places)
        previous = -1
        for entry in range(ends[bucket] - start):
            key = int(np.int64(spare[entry]))
            row, column = bucket << row_bits | key >> column_bits, key & ((1 << column_bits) - 1)
            if key != previous and row != column:
                keys[np.uint64(kept)] = column
                kept += 1
                indptr[np.uint64(row + 1)] = kept
            previous = key
        start = ends[bucket]
    for row in range(1, len(indptr)):
        indptr[row] = max(indptr[row], indptr[row - 1])


@inline
def _radix_sort(keys: np.ndarray, ordered: np.ndarray, digit_bits: int, places: np.ndarray) -> None:
    """Sort keys of three digits into `ordered`. NumPy's sort takes four times as long on some CPUs."""
    mask = (1 << digit_bits) - 1
    for slot in range(len(places)):
        places[slot] = 0
    for entry in range(len(keys)):
        for digit in range(3):
            places[np.uint32(digit << digit_bits | keys[entry] >> digit * digit_bits & mask)] += 1
    source, target = keys, ordered
    for digit in range(3):
        starts, total = places[digit << digit_bits :], 0
        for slot in range(mask + 1):
            starts[slot], total = total, total + starts[slot]
        for entry in range(len(keys)):
            value = np.uint32(source[entry] >> digit * digit_bits & mask)
            target[starts[value]] = source[entry]
            starts[value] += 1
        source, target = target, source


@kernel
def renumber(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
) -> None:
    """Write the graph in which node order[i] is called i. Adding i to its neighbours' rows sorts them."""
    new_name = np.empty(len(order), np.uint32)
    total = new_indptr[0] = 0
    for new in range(len(order)):
        old = order[new]
        new_name[old] = new
        new_indptr[new + 1] = total  # the row's start, which grows to its end below
        total += indptr[old + 1] - indptr[old]
    for new in range(len(order)):
        if new + 16 < len(order):
            prefetch(indptr, order[new + 16])
            prefetch(indices, indptr[order[new + 8]])
            prefetch(indices, indptr[order[new + 8]] + 16)
        old = order[new]
        for entry in range(indptr[old], indptr[old + 1]):
            row = np.uint64(new_name[np.uint32(indices[np.uint64(entry)])]) + ONE
            new_indices[np.uint64(new_indptr[row])] = new
            new_indptr[row] += 1


@kernel
def neighbour_sums(
    indptr: np.ndarray, indices: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """n x 2: the adjacency matrix times two vectors."""
    n, zero = len(first), as_lanes((0.0, 0.0))
    pairs, sums = np.empty((n, 2)), np.empty((n, 2))
    for node in range(n):
        pairs[node, 0], pairs[node, 1] = first[node], second[node]  # so that the two load together
    for node in range(n):
        even = odd = zero  # two sums, so that an addition need not wait for the last
        entry, end = indptr[node], indptr[node + 1]
        while entry + 1 < end:
            even = add_lanes(even, _load_pair(pairs, 2 * indices[np.uint64(entry)]))
            odd = add_lanes(odd, _load_pair(pairs, 2 * indices[np.uint64(entry + 1)]))
            entry += 2
        if entry < end:
            even = add_lanes(even, _load_pair(pairs, 2 * indices[np.uint64(entry)]))
        store_lanes(sums, 2 * node, add_lanes(even, odd))
    return sums
