"""What the neighbourhoods of two nodes share: for all pairs in neighbourhood smoothing, or for given ones.

The cubic steps for all pairs are in 16-bit integers, so that they vectorise widely.
"""

import numpy as np

from lpmsim.kernels.jit import inline, kernel
from lpmsim.kernels.primitives import popcount

_TILE = 32


@kernel
def count_overlaps(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
    """The product of two bit matrices: `rows` is n x words, and `columns` is words x n."""
    total = np.zeros(columns.shape[1], np.int64)
    for i in range(len(rows)):
        for word in range(len(columns)):
            bits = rows[i, word]
            if bits:
                for j in range(len(total)):
                    total[j] += popcount(bits & columns[word, j])
        for j in range(len(total)):
            counts[i, j], total[j] = total[j], 0


@kernel
def row_distances(counts: np.ndarray) -> np.ndarray:
    """max |counts[i, l] - counts[j, l]| over l other than i and j. It overwrites the diagonal of `counts`."""
    n, width = counts.shape
    distances = np.zeros((n, n), np.int16)
    for start in range(0, n, _TILE):
        for j in range(start + 1, n):
            for i in range(start, min(start + _TILE, j)):
                # Equal entries take columns i and j out of the maximum, with no test in the loop.
                counts[i, i] = counts[j, j] = counts[i, j]
                largest = np.int16(0)
                for column in range(width):
                    difference = np.int16(counts[i, column] - counts[j, column])
                    largest = max(largest, max(difference, np.int16(-difference)))
                distances[i, j] = distances[j, i] = largest
    return distances


@kernel
def symmetric_means(sums: np.ndarray, sizes: np.ndarray, means: np.ndarray) -> None:
    """Off the diagonal, the average of sums[i, j] / sizes[i] and its transpose."""
    for i in range(len(sizes)):
        for j in range(i):
            means[i, j] = means[j, i] = (sums[i, j] / sizes[i] + sums[j, i] / sizes[j]) / 2
        means[i, i] = 0


@kernel
def edge_places(indptr: np.ndarray, indices: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where in `indices` each first node lists the second, or -1."""
    places = np.empty(len(first), np.int64)
    for pair in range(len(first)):
        low, end = indptr[first[pair]], indptr[first[pair] + 1]
        high = end
        while low < high:
            middle = (low + high) >> 1
            if indices[middle] < second[pair]:
                low = middle + 1
            else:
                high = middle
        places[pair] = low if low < end and indices[low] == second[pair] else -1
    return places


@kernel
def _walk_from(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    floor: float,
    source: int | np.integer,
    mass: np.ndarray,
    reached: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Replace the walks held: mass[t, v] is the weight of those that reach v in t + 1 steps.

    A step from u multiplies a walk's weight by weights[u]. After the first, it is not taken if that leaves
    less than `floor`. So a step of a random walk visits at most 1 / floor edges, whatever hubs there are.
    reached[t, : counts[t]] lists the nodes that have mass.
    """
    for step in range(len(mass)):
        here, found = mass[step], reached[step]
        for place in range(counts[step]):
            here[found[place]] = 0.0
        count = 0
        for place in range(counts[step - 1] if step else 1):
            node = np.int64(reached[step - 1, place]) if step else source
            share = weights[node] * (mass[step - 1, node] if step else 1.0)
            if step == 0 or share >= floor:
                for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[edge])
                    found[np.uint64(count)] = other  # kept only if it is new, which needs no branch
                    count += here[other] == 0
                    here[other] += share
        counts[step] = count


@inline
def _no_walks(steps: int, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros((steps, n)), np.zeros((steps, n + 1), np.uint32), np.zeros(steps, np.int64)


@kernel
def walk_sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    floor: float,
    lengths: int,
    first: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    """For each pair, and for 2 to `lengths` + 1 steps, the sum over walks of their nodes' weights' product.

    All but the last two steps are taken from `first`, once for a run of pairs that share it.
    """
    steps = max(1, lengths - 1)
    sums = np.zeros((len(first), lengths))
    mass, reached, counts = _no_walks(steps, len(weights))
    last = mass[steps - 1]
    for pair in range(len(first)):
        if pair == 0 or first[pair] != first[pair - 1]:
            _walk_from(indptr, indices, weights, floor, np.int64(first[pair]), mass, reached, counts)
        target = second[pair]
        for place in range(indptr[target], indptr[target + 1]):
            node = np.uint32(indices[place])
            share = weights[target] * weights[node]
            for step in range(steps):
                sums[pair, step] += share * mass[step, node]
            if lengths > 1 and share >= floor and counts[steps - 1]:
                total = 0.0
                for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[edge])
                    total += last[other] * weights[other]
                sums[pair, steps] += share * total
    return sums


@kernel
def likeliest_partners(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    floor: float,
    starts: np.ndarray,
    first: int,
    last: int,
    partners: np.ndarray,
    chances: np.ndarray,
) -> None:
    """For each node from `first` to `last`, the non-neighbours likeliest to end a walk of 2 or 3 steps.

    Node i has the places starts[i] to starts[i + 1] of `partners` and `chances`, which hold zeros at first.
    """
    mass, reached, counts = _no_walks(3, len(weights))
    for source in range(first, last):
        low, size = starts[source], starts[source + 1] - starts[source]
        if size == 0:
            continue
        _walk_from(indptr, indices, weights, floor, source, mass, reached, counts)
        for step in range(1, 3):
            for place in range(counts[step]):
                node = reached[step, place]
                chance = mass[1, node] + mass[2, node]
                if chance <= chances[low] or mass[0, node] or node == source or (step == 2 and mass[1, node]):
                    continue
                hole = 0  # the places are a heap, with the least chance at its root
                while 2 * hole + 1 < size:
                    child = 2 * hole + 1
                    if child + 1 < size and chances[low + child + 1] < chances[low + child]:
                        child += 1
                    if chances[low + child] >= chance:
                        break
                    partners[low + hole], chances[low + hole] = partners[low + child], chances[low + child]
                    hole = child
                partners[low + hole], chances[low + hole] = node, chance


@kernel
def pair_hops(
    indptr: np.ndarray, indices: np.ndarray, budget: int, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The hops between the two nodes of each pair, by a search from both that widens the cheaper side.

    Before it would visit over `budget` edges it stops, and gives a half more than the hops that it has
    ruled out. Nodes that it finds to be in different components get infinity.
    """
    hops = np.zeros(len(first))
    marks, queues = np.zeros(len(indptr) - 1, np.uint32), np.zeros((2, budget + 1), np.uint32)
    heads, tails, costs = np.zeros(2, np.int64), np.zeros(2, np.int64), np.zeros(2, np.int64)
    for pair in range(len(first)):
        for side in range(2):
            node = second[pair] if side else first[pair]
            marks[node], queues[side, 0] = 2 * pair + 2 + side, node
            heads[side], tails[side], costs[side] = 0, 1, indptr[node + 1] - indptr[node]
        left, met = budget, False
        while not met:
            side = int(costs[1] < costs[0])
            if costs[side] == 0 or costs[side] > left:
                hops[pair] += 0.5 if costs[side] else np.inf
                break
            left -= costs[side]
            hops[pair] += 1
            own, tail, cost = 2 * pair + 2 + side, tails[side], 0
            for place in range(heads[side], tails[side]):
                inner = queues[side, place]
                for edge in range(np.uint64(indptr[inner]), np.uint64(indptr[inner + 1])):
                    other = np.uint32(indices[edge])
                    if marks[other] != own:
                        met |= marks[other] == own ^ 1
                        marks[other], queues[side, tail] = own, other
                        tail += 1
                        cost += indptr[other + 1] - indptr[other]
                if met:
                    break
            heads[side], tails[side], costs[side] = tails[side], tail, cost
    return hops
