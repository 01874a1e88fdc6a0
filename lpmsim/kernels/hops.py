"""Hop distances: breadth-first search from one node, or from all at once."""

from typing import Any

import numpy as np

from lpmsim.kernels.jit import inline, kernel
from lpmsim.kernels.primitives import (
    add_lanes,
    choose_lanes,
    fill_lanes,
    lanes_at_least,
    load_lanes,
    or_lanes,
    prefetch,
    store_lanes,
    trailing_zeros,
    xor_lanes,
)

UNREACHED = np.uint32(2**32 - 1)
ALL = np.uint64(2**64 - 1)
FAR = 2**15 - 1  # infinity, small enough that twice it fits in uint16


@kernel
def search(
    indptr: np.ndarray, indices: np.ndarray, roots: np.ndarray, depth: np.ndarray, queue: np.ndarray
) -> int:
    """Search from each root that no earlier one reaches, and return the number of nodes reached.

    `queue` gets the nodes in the order found, and `depth` their hops from their root, or UNREACHED.
    """
    n = len(depth)
    for node in range(n):
        depth[node] = UNREACHED
    reached = 0
    for root in roots:
        if depth[root] == UNREACHED:
            reached = _spread(indptr, indices, root, depth, queue, reached, n)
    return reached


@inline
def _spread(
    indptr: np.ndarray,
    indices: np.ndarray,
    root: np.int32,
    depth: np.ndarray,
    queue: np.ndarray,
    head: int,
    most: int,
) -> int:
    """Queue the unreached nodes that `root` leads to, from `head` up to `most`. Returns the queue's end."""
    depth[root], queue[head], tail = 0, root, head + 1
    while head < tail < most:
        if head + 16 < tail:  # on a large graph, waiting for rows would take most of the time
            prefetch(indptr, queue[head + 16])
            ahead = indptr[np.uint32(queue[head + 8])]
            prefetch(indices, ahead)
            prefetch(indices, ahead + 16)
        node = np.int64(np.uint32(queue[head]))
        head += 1
        further = depth[node] + 1
        for entry in range(indptr[node], indptr[node + 1]):
            neighbour = np.uint32(indices[np.uint64(entry)])
            if depth[neighbour] == UNREACHED:
                depth[neighbour] = further
                queue[tail] = neighbour
                tail += 1
    return tail


@kernel
def search_within(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    depth: np.ndarray,
    queue: np.ndarray,
    hops: np.ndarray,
) -> None:
    """Write, one after another, the hop matrices of the components order[start : start + size]."""
    filled = 0
    for component in range(len(starts)):
        first, last = starts[component], starts[component] + sizes[component]
        for source in range(first, last):
            for place in range(first, last):
                depth[order[place]] = UNREACHED
            _spread(indptr, indices, order[source], depth, queue, first, last)
            for place in range(first, last):
                hops[filled] = depth[order[place]]
                filled += 1


@kernel
def mark_components(depth: np.ndarray, order: np.ndarray, component_of: np.ndarray) -> tuple[np.ndarray, int]:
    """After a search from every node, number the components. Returns their bounds and the largest depth."""
    count = deepest = 0
    for node in order:
        count += depth[node] == 0
        component_of[node] = count - 1
        deepest = max(deepest, int(depth[node]))
    bounds = np.empty(count + 1, np.int64)
    bounds[0] = 0
    for place in range(len(order)):
        bounds[component_of[order[place]] + 1] = place + 1
    return bounds, deepest


@kernel
def search_in_parallel(
    indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray, reach: np.ndarray, hops: np.ndarray
) -> None:
    """Breadth-first search from 512 sources at once. No path may pass 254 hops.

    `hops` has n columns, and n rows with 64 bytes to spare. `reach` is room for ten tables of n x 8 words,
    with a bit for each source. Two say which sources have reached a node: those of its neighbours did, one
    level before. The others hold the binary digits of the hops, which are cheaper to write than bytes.
    """
    n = len(bits)
    reach_bytes, nothing = reach.view(np.uint8), fill_lanes(np.uint8(0))
    for first in range((bits.shape[1] - 1) // 8 * 8, -1, -8):  # backwards: a row's end spills into the next
        words = min(8, bits.shape[1] - first)
        for node in range(n):
            for word in range(8):
                reach[node, word] = ALL  # so that sources past the last node need no search
            for word in range(words):
                reach[2 * n + node, word] = near = bits[node, first + word]
                if node >> 6 == first + word:
                    near |= np.uint64(1) << np.uint64(node & 63)
                if n >> 6 == first + word:
                    near |= ALL << np.uint64(n & 63)
                reach[node, word] = near
        last, this, digits = 0, n, 1
        for level in range(2, 255):
            if level >> digits:
                for node in range(n):
                    store_lanes(reach_bytes, 64 * ((2 + digits) * n + node), nothing)
                digits += 1
            grown = False
            for node in range(n):
                before = load_lanes(reach_bytes, 64 * (last + node))
                # With every node a source, one that gained nothing at a level has its whole component.
                earlier = load_lanes(reach_bytes, 64 * (this + node))
                if n <= 512 and level > 2 and lanes_at_least(earlier, before) == ALL:
                    continue
                union = _with_neighbours(before, reach_bytes, last, indices, indptr[node], indptr[node + 1])
                store_lanes(reach_bytes, 64 * (this + node), union)
                if lanes_at_least(before, union) != ALL:
                    grown, new, ones = True, xor_lanes(union, before), np.uint64(level)
                    while ones:
                        place = 64 * ((2 + trailing_zeros(ones)) * n + node)
                        store_lanes(reach_bytes, place, or_lanes(load_lanes(reach_bytes, place), new))
                        ones &= ones - np.uint64(1)
            if not grown:
                break
            last, this = this, last
        for node in range(n):
            start = node * n + 64 * first
            for word in range(words):
                store_lanes(hops, start + 64 * word, fill_lanes(np.uint8(255)))
            for word in range(words):  # in one loop with the last, it would compile to far slower code
                _flip(hops, start + 64 * word, reach[np.uint64(last + node), word], 255)
            for digit in range(digits):
                for word in range(words):
                    _flip(hops, start + 64 * word, reach[np.uint64((2 + digit) * n + node), word], 1 << digit)


@inline
def _flip(hops: np.ndarray, start: int, sources: np.uint64, digits: int) -> None:
    """Flip these binary digits in those of 64 hops that `sources` names."""
    row = load_lanes(hops, start)
    store_lanes(hops, start, choose_lanes(sources, xor_lanes(row, fill_lanes(np.uint8(digits))), row))


@inline
def _with_neighbours(
    union: Any, reach: np.ndarray, table: int, indices: np.ndarray, entry: int, end: int
) -> Any:
    """`union`, with the sources in the rows indices[entry:end] of a table. It stops once it has them all."""
    while entry < end and lanes_at_least(union, fill_lanes(np.uint8(255))) != ALL:
        stop = min(entry + 32, end)
        while entry < stop:  # four at a time, so that each union need not wait for the last
            a = load_lanes(reach, 64 * (table + indices[np.uint64(entry)]))
            b = load_lanes(reach, 64 * (table + indices[np.uint64(min(entry + 1, end - 1))]))
            c = load_lanes(reach, 64 * (table + indices[np.uint64(min(entry + 2, end - 1))]))
            d = load_lanes(reach, 64 * (table + indices[np.uint64(min(entry + 3, end - 1))]))
            union = or_lanes(union, or_lanes(or_lanes(a, b), or_lanes(c, d)))
            entry += 4
    return union


@kernel
def relax_in_sweeps(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    sources: np.ndarray,
    known: np.ndarray,
    hops: np.ndarray,
) -> int:
    """Bellman-Ford from up to 64 increasing `sources` at once. Returns the longest finite distance.

    `order` lists their components breadth first, and is swept back and forth until nothing improves.
    A shortest path seldom turns against that order, so a few sweeps do, however long the graph is.
    `known` is room for n x 64 uint16. The sources' columns of the uint16 matrix `hops` get the result.
    """
    one, far = fill_lanes(np.uint16(1)), fill_lanes(np.uint16(FAR))
    for node in order:
        store_lanes(known, 64 * node, far)
    for lane in range(len(sources)):
        known[sources[lane], lane] = 0
    backward, improved = True, True
    while improved:
        improved = False
        for place in range(len(order)):
            node = order[len(order) - 1 - place if backward else place]
            nearest = far
            for entry in range(indptr[node], indptr[node + 1]):
                other = load_lanes(known, 64 * indices[np.uint64(entry)])
                nearest = choose_lanes(lanes_at_least(nearest, other), other, nearest)
            nearest, before = add_lanes(nearest, one), load_lanes(known, 64 * node)
            no_better = lanes_at_least(nearest, before)
            store_lanes(known, 64 * node, choose_lanes(no_better, before, nearest))
            improved |= no_better != ALL
        backward = not backward

    longest = 0
    side_by_side = sources[-1] - sources[0] == 63 and len(sources) == 64
    for node in order:
        found = load_lanes(known, 64 * node)
        unreached = lanes_at_least(found, far)
        while lanes_at_least(found, fill_lanes(np.uint16(longest + 1))) != unreached:
            longest += 1
        found = choose_lanes(unreached, fill_lanes(np.uint16(2**16 - 1)), found)
        if side_by_side:
            store_lanes(hops, node * len(hops) + sources[0], found)
        else:
            store_lanes(known, 64 * node, found)
            for lane in range(len(sources)):
                hops[np.uint32(node), np.uint32(sources[lane])] = known[np.uint32(node), lane]
    return longest


@kernel
def floyd_warshall(hops: np.ndarray) -> None:
    """Relax a square uint16 matrix of 0 on the diagonal, 1 on edges and FAR elsewhere."""
    for via in range(len(hops)):
        onward = hops[via]
        for node in range(len(hops)):
            row = hops[node]
            first_leg = row[via]
            if node != via and first_leg < FAR:
                for target in range(len(row)):
                    row[target] = min(row[target], np.uint16(first_leg + onward[target]))
