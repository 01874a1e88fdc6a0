"""Edge sampling for any link, known here only by bounds on the edge probability.

Squared distances, scaled to at most 1, fall into bins that their leading bits name. `bounds[bin]` holds
the least and the greatest edge probability there. A pair with uniform u is an edge if u is below the
first, and is none if u is not below the second. The few between go back to the caller with their u.
"""

import math

import numpy as np

from lpmsim.kernels.jit import fast_kernel, inline, kernel
from lpmsim.kernels.primitives import popcount, random_word, reinterpret, trailing_zeros

BIN_SHIFT = 46  # 64 bins to an octave
LAST_BIN = 1023 << (52 - BIN_SHIFT)  # the one that starts at 1
SPARE_ROOM = 4096  # more than one pair of cells can yield
LEAF_SIZE = 16

_COARSE = 1 << 15  # the all-pairs sampler first looks at 15 bits of each uniform
_FEW = 3.0  # expected candidates below which splitting two cells saves nothing
_RARE = 0.15  # the probability below which skipping pairs beats trying each


@inline
def _uniform(key: np.uint64, counter: int) -> float:
    return np.int64(random_word(key, counter) >> np.uint64(11)) * 2.0**-53


@inline
def _bin(squared: float, bins: int) -> np.uint32:
    """Its row in a table of `bins` rows, whose first reaches down to 0."""
    leading = int(reinterpret(np.float64(squared), np.int64) >> BIN_SHIFT)
    return np.uint32(min(max(leading - LAST_BIN + bins - 1, 0), bins - 1))


@kernel
def probability_bounds(at_edges: np.ndarray, alpha: float) -> np.ndarray:
    """`bounds`, from the link's values at the bins' lower edges. Up to its last rise, a link is unbounded."""
    bounds = np.empty((len(at_edges), 2))
    following, decreasing = at_edges[-1], True
    for row in range(len(at_edges) - 1, -1, -1):
        here = at_edges[row]
        decreasing = decreasing and here >= following - 1e-12
        bounds[row, 0] = alpha * min(here, following) if decreasing else 0.0
        bounds[row, 1] = alpha * max(here, following) if decreasing else alpha
        following = here
    return bounds


@fast_kernel
def sample_rows(
    coordinates: np.ndarray, bounds: np.ndarray, key: np.uint64, first: int, last: int, bits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Try every pair j < i for i from `first` to `last`, and set the sure edges in `bits[i]`.

    Returns the undecided pairs (2 x k) and their uniforms. A pair's uniform depends on `key` and n alone.
    """
    d, words = len(coordinates), bits.shape[1]
    coarse = np.empty(len(bounds), np.uint32)
    for row in range(len(bounds)):
        coarse[row] = int(bounds[row, 0] * _COARSE) | int(np.ceil(bounds[row, 1] * _COARSE)) << 16
    squared = np.empty(64 * words)
    bins, limits = np.empty(64 * words, np.uint32), np.empty(64 * words, np.uint32)
    random_words, verdict_words = np.empty(16 * words, np.uint64), np.empty(8 * words, np.uint64)
    uniforms, verdicts = random_words.view(np.uint16), verdict_words.view(np.uint8)
    undecided = np.zeros((last - first, words), np.uint64)
    count = 0
    for i in range(first, last):
        used = (i + 63) // 64
        for j in range(64 * used):
            squared[j] = 0.0
        for k in range(d):
            row, own = coordinates[k], coordinates[k, i]
            for j in range(min(64 * used, len(row))):
                squared[j] += (row[j] - own) ** 2
        for j in range(64 * used):
            bins[j] = _bin(squared[j], len(bounds))
        for j in range(i):
            limits[j] = coarse[bins[j]]
        for j in range(64 * used - i):
            limits[np.uint32(i + j)] = 0
        for j in range(16 * used):
            random_words[j] = random_word(key, 16 * words * i + j)
        for j in range(64 * used):
            u = np.uint32(uniforms[j] >> 1)
            verdicts[j] = (u < np.uint16(limits[j])) + (u < np.uint16(limits[j] >> 16))  # 2 edge, 1 undecided
        for word in range(used):
            sure = unsure = np.uint64(0)
            for octet in range(8):
                eight = verdict_words[np.uint32(8 * word + octet)]
                sure |= _lowest_bits(eight >> np.uint64(1)) << np.uint64(8 * octet)
                unsure |= _lowest_bits(eight) << np.uint64(8 * octet)
            bits[i, word], undecided[i - first, word] = sure, unsure
            count += popcount(unsure)

    pairs, exact = np.empty((2, count), np.int32), np.empty(count)
    count = 0
    for i in range(first, last):
        for word in range((i + 63) // 64):
            unsure = undecided[i - first, word]
            while unsure:
                j = 64 * word + trailing_zeros(unsure)
                unsure &= unsure - np.uint64(1)
                random_words[0] = random_word(key, 16 * words * i + j // 4)
                pairs[0, count], pairs[1, count] = i, j
                exact[count] = ((uniforms[j % 4] >> 1) + _uniform(key, -64 * words * i - j)) / _COARSE
                count += 1
    return pairs, exact


@inline
def _lowest_bits(eight_bytes: np.uint64) -> np.uint64:
    """The lowest bit of each byte, gathered into one byte."""
    return ((eight_bytes & np.uint64(0x0101010101010101)) * np.uint64(0x0102040810204080)) >> np.uint64(56)


@kernel
def set_pairs(bits: np.ndarray, pairs: np.ndarray, wanted: np.ndarray) -> None:
    for k in range(len(wanted)):
        bits[pairs[0, k], pairs[1, k] >> 6] |= np.uint64(wanted[k]) << np.uint64(pairs[1, k] & 63)


@kernel
def mirror(bits: np.ndarray) -> None:
    """Copy the lower triangle to the upper, by transposing 64 x 64 blocks."""
    n, words = bits.shape
    block = np.empty(64, np.uint64)
    for row in range(words):
        for column in range(row + 1):
            for k in range(64):
                block[k] = bits[64 * row + k, column] if 64 * row + k < n else np.uint64(0)
            width, mask = 32, np.uint64(0xFFFFFFFF)
            while width:
                for pair in range(32):
                    one = np.uint32(pair + (pair & -width))
                    other = np.uint32(one + width)
                    swapped = ((block[one] >> np.uint64(width)) ^ block[other]) & mask
                    block[one] ^= swapped << np.uint64(width)
                    block[other] ^= swapped
                width >>= 1
                mask ^= mask << np.uint64(width)
            for k in range(min(64, n - 64 * column)):
                bits[64 * column + k, row] |= block[k]


@kernel
def sample_cells(
    tree: tuple,
    bounds: np.ndarray,
    key: np.uint64,
    waiting: np.ndarray,
    top: int,
    edges: np.ndarray,
    count: int,
    pairs: np.ndarray,
    uniforms: np.ndarray,
) -> tuple[int, int, int]:
    """Sample between the pairs of k-d tree cells in `waiting[:top]`, until done or a batch is nearly full.

    Two cells' gap bounds the probability of all their pairs. Candidates are drawn at that bound by
    geometric skips, then thinned. Sure edges go in `edges[:, count:]`, and undecided ones in `pairs`, with
    their `uniforms`: together, at most as many as that holds. Returns the new `top`, the new `count` and the
    number undecided. The tree's coordinates must be padded by LEAF_SIZE.
    """
    order, coordinates, cells, boxes = tree
    d, bins = len(coordinates), len(bounds)
    hazards, reach = np.empty(bins), np.inf
    for row in range(bins - 1, -1, -1):
        hazards[row] = -np.log1p(-bounds[row, 1])
        if bounds[row, 1] == 0 and row:
            reach = reinterpret(np.int64((row + LAST_BIN - bins + 1) << BIN_SHIFT), np.float64)
    squared, gaps, draws = np.empty(LEAF_SIZE), np.empty(LEAF_SIZE), np.empty(LEAF_SIZE)
    undecided, drawn, full = 0, 1, count + len(uniforms) - SPARE_ROOM
    wait = -np.log(1 - _uniform(key, 0))  # an exponential clock, so that far cells need no draw of their own

    def record(node: int, other: int, u: float, squared: float) -> None:
        """Write every pair as an edge, and count only the sure ones: no branch could be predicted."""
        nonlocal count, undecided
        row = _bin(squared, bins)
        sure, possible = u < bounds[row, 0], u < bounds[row, 1]
        edges[0, np.uint64(count)], edges[1, np.uint64(count)] = node, other
        count += sure
        if possible != sure:
            pairs[0, undecided], pairs[1, undecided], uniforms[undecided] = node, other, u
            undecided += 1

    while top and count + undecided < full:
        top -= 1
        a, b = waiting[top, 0], waiting[top, 1]
        gap = 0.0
        for k in range(d):
            gap += max(boxes[a, 0, k] - boxes[b, 1, k], boxes[b, 0, k] - boxes[a, 1, k], 0.0) ** 2
        ceiling, hazard = bounds[_bin(gap, bins), 1], hazards[_bin(gap, bins)]
        if ceiling == 0:
            continue
        if cells[a, 1] - cells[a, 0] < cells[b, 1] - cells[b, 0]:
            a, b = b, a
        start_a, start_b = cells[a, 0], cells[b, 0]
        size_a, size_b = cells[a, 1] - start_a, cells[b, 1] - start_b

        if hazard * size_a * size_b <= _FEW or (size_a <= LEAF_SIZE and ceiling < _RARE):
            at = 0
            while wait < hazard * (size_a * size_b - at):
                at += min(int(wait / hazard), size_a * size_b - at - 1)
                i, j = start_a + at // size_b, start_b + at % size_b
                at += 1
                wait, u = -np.log(1 - _uniform(key, drawn)), ceiling * _uniform(key, drawn + 1)
                drawn += 2
                distance = 0.0
                for k in range(d):
                    distance += (coordinates[k, i] - coordinates[k, j]) ** 2
                if a != b or j < i:
                    record(order[i], order[j], u, distance)
            wait -= hazard * (size_a * size_b - at)
        elif size_a <= LEAF_SIZE:
            # Loops of a fixed length vectorise whole. Bits then name the nodes that are within reach.
            for i in range(LEAF_SIZE):
                gaps[i] = 0.0
            for k in range(d):
                low, high = boxes[b, 0, k], boxes[b, 1, k]
                for i in range(LEAF_SIZE):
                    own = coordinates[k, np.uint64(start_a + i)]
                    gaps[i] += max(low - own, own - high, 0.0) ** 2
            near = _below(gaps, reach, size_a)
            while near:
                i = start_a + trailing_zeros(near)
                near &= near - np.uint64(1)
                for j in range(LEAF_SIZE):
                    squared[j] = 0.0
                for k in range(d):
                    own = coordinates[k, np.uint64(i)]
                    for j in range(LEAF_SIZE):
                        squared[j] += (coordinates[k, np.uint64(start_b + j)] - own) ** 2
                for j in range(LEAF_SIZE):
                    draws[j] = _uniform(key, drawn + j)
                drawn += LEAF_SIZE
                close, node = _below(squared, reach, i - start_a if a == b else size_b), order[np.uint64(i)]
                close &= _below(draws, bounds[_bin(gaps[np.uint64(i - start_a)], bins), 1], size_b)
                while close:
                    j = trailing_zeros(close)
                    close &= close - np.uint64(1)
                    record(node, order[np.uint64(start_b + j)], draws[j], squared[j])
        else:
            child = cells[a, 2]
            waiting[top, 0], waiting[top, 1] = child + 1, child + 1 if a == b else b
            waiting[top + 1, 0], waiting[top + 1, 1] = child, child + 1 if a == b else b
            waiting[top + 2, 0] = waiting[top + 2, 1] = child
            top += 3 if a == b else 2
    return top, count, undecided


@inline
def _below(values: np.ndarray, limit: float, count: int) -> np.uint64:
    """Bits for those of the first `count` of a leaf's values that are below the limit."""
    bits = np.uint64(0)
    for j in range(LEAF_SIZE):
        bits |= np.uint64(values[j] < limit) << np.uint64(j)
    return bits & np.uint64((1 << count) - 1)


@kernel
def block_edges(
    levels: np.ndarray, members: np.ndarray, starts: np.ndarray, rng: np.random.Generator, ends: np.ndarray
) -> int:
    """Write the edges into the two rows of `ends`, and return their number, even if it is too many to fit.

    Class a is members[starts[a]:starts[a + 1]]. The gaps between edges, along the pairs of two
    classes, are geometric. Inside a class each pair comes up twice, and only one of the two counts.
    """
    count = 0
    for a in range(len(levels)):
        for b in range(a + 1):
            if levels[a, b] == 0:
                continue
            width = starts[b + 1] - starts[b]
            pairs = (starts[a + 1] - starts[a]) * width
            mean_gap = -1 / math.log1p(-levels[a, b])
            pair = -1
            while True:
                gap = rng.standard_exponential() * mean_gap
                if not gap < pairs - pair - 1:
                    break
                pair += 1 + int(gap)
                row, column = starts[a] + pair // width, starts[b] + pair % width
                if column < row:
                    if count < ends.shape[1]:
                        ends[0, count], ends[1, count] = members[row], members[column]
                    count += 1
    return count
