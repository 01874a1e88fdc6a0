"""The Bernoulli likelihood of a graph under the link peak * exp(-distance^power), in time near n + edges.

Every pair first counts as a non-edge, and edges are then corrected one by one. Nodes are numbered in the
order of a k-d tree, whose `cells` are as in `windows.split_cells`. A cell with which a node can expect only
a small fraction of an edge counts as that many nodes at its centroid.

`points` is d x (n + cells) float32: the nodes' coordinates, then the cells' centroids.
"""

import math

import numpy as np

from lpmsim.kernels.jit import fast_kernel, inline, kernel
from lpmsim.kernels.primitives import (
    ROW,
    exp32,
    fill_row,
    load_row,
    log2,
    multiply_add,
    store_lanes,
    subtract_lanes,
    sum_lanes,
)

SOFTENING = 1e-4  # added to squared distances, so that coincident nodes have a gradient
_SQUARED, _EDGE, _NON_EDGE, _LOG, _DECAY, _CHANCE = range(6)  # the rows of `pairs`
PAIR_ROWS = 6


@kernel
def measure_cells(cells: np.ndarray, points: np.ndarray, boxes: np.ndarray) -> None:
    """Fill in each cell's centroid, and its least and greatest coordinates."""
    n = points.shape[1] - len(cells)
    for cell in range(len(cells) - 1, -1, -1):
        start, stop, child = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        for axis in range(len(points)):
            if child:
                low = min(boxes[child, 0, axis], boxes[child + 1, 0, axis])
                high = max(boxes[child, 1, axis], boxes[child + 1, 1, axis])
                middle = cells[child, 1]
                total = (middle - start) * points[axis, n + child] + (stop - middle) * points[
                    axis, n + child + 1
                ]
            else:
                low = high = points[axis, start]
                total = 0.0
                for node in range(np.uint64(start), np.uint64(stop)):
                    x = points[axis, node]
                    low, high, total = min(low, x), max(high, x), total + x
            boxes[cell, 0, axis], boxes[cell, 1, axis] = low, high
            points[axis, n + cell] = total / (stop - start)


@fast_kernel
def block_losses(
    cells: np.ndarray,
    boxes: np.ndarray,
    reaches: np.ndarray,
    points: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    blocks: np.ndarray,
    peak: np.float32,
    power: np.float32,
    work: tuple,
    gradient: np.ndarray,
) -> tuple[float, float, float]:
    """Minus the log-likelihood of the pairs whose later node is in one of `blocks`, and its derivatives.

    The loss lacks the term -log(peak) of each edge. Its derivatives in log(peak) and in power are
    returned, and that in `points` is added to `gradient`.

    reaches: the squared distance past which each cell is lumped.
    blocks: rows of a cell and its root.
    work: `members` and `waiting` (uint32), `pairs` (PAIR_ROWS rows), `listed` and `forces` (d rows),
        all of one width, with room for every node twice.
    """
    members, waiting, pairs, listed, forces = work
    d, n, width = len(points), points.shape[1] - len(cells), len(members)
    loss = by_peak = by_power = 0.0
    for row in range(len(blocks)):
        block = blocks[row, 0]
        start, stop = cells[block, 0], cells[block, 1]
        # The list holds the earlier nodes and lumps, then the block, then one node's earlier neighbours.
        earlier = _list_earlier(cells, boxes, reaches, n, block, blocks[row, 1], members, waiting, pairs)
        common = earlier + stop - start
        for node in range(start, stop):
            k = np.uint64(earlier + node - start)
            members[k], pairs[_EDGE, k], pairs[_NON_EDGE, k] = node, 0, 0
        _gather(points, members, 0, common, listed, forces)

        for node in range(start, stop):
            size = common
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                if indices[entry] > node:
                    break
                k = np.uint64(size)
                members[k], pairs[_EDGE, k], pairs[_NON_EDGE, k] = indices[entry], 1, -1
                size += 1
            padded = (size + ROW - 1) & -ROW
            store_lanes(pairs, _EDGE * width + size, fill_row(np.float32(0)))
            store_lanes(pairs, _NON_EDGE * width + size, fill_row(np.float32(0)))
            _gather(points, members, common, size, listed, forces)

            for axis in range(d):
                own = fill_row(points[axis, node])
                for j in range(0, padded, ROW):
                    step = subtract_lanes(load_row(listed, axis * width + j), own)
                    squared = load_row(pairs, j) if axis else fill_row(np.float32(SOFTENING))
                    store_lanes(pairs, j, multiply_add(step, step, squared))
            terms = _link_terms(pairs, padded, peak, power)
            loss, by_peak, by_power = loss + terms[0], by_peak + terms[1], by_power + terms[2]
            for axis in range(d):
                own, total = fill_row(points[axis, node]), fill_row(np.float32(0))
                for j in range(0, padded, ROW):
                    at = axis * width + j
                    step, pull = subtract_lanes(load_row(listed, at), own), load_row(pairs, j)
                    store_lanes(forces, at, multiply_add(step, pull, load_row(forces, at)))
                    total = multiply_add(step, pull, total)
                gradient[axis, node] -= sum_lanes(total)
            _scatter(forces, members, common, size, gradient)
            pairs[_NON_EDGE, earlier + node - start] = 1
        _scatter(forces, members, 0, common, gradient)
    return loss, by_peak, by_power


@inline
def _list_earlier(
    cells: np.ndarray,
    boxes: np.ndarray,
    reaches: np.ndarray,
    n: int,
    block: int,
    root: int,
    members: np.ndarray,
    waiting: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """List the points that stand for the nodes before `block`, with their weights. Returns their number."""
    size, top, waiting[0] = 0, 1, root
    while top:
        top -= 1
        cell = waiting[np.uint64(top)]
        start, stop, child = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        if start >= cells[block, 0]:
            continue
        gap = np.float32(0)
        for axis in range(boxes.shape[2]):
            step = max(
                boxes[block, 0, axis] - boxes[cell, 1, axis], boxes[cell, 0, axis] - boxes[block, 1, axis]
            )
            step = max(step, np.float32(0))
            gap += step * step
        if gap >= reaches[cell] and stop <= cells[block, 0]:
            k = np.uint64(size)
            members[k], pairs[_EDGE, k], pairs[_NON_EDGE, k] = n + cell, 0, stop - start
            size += 1
        elif child:
            waiting[np.uint64(top)], waiting[np.uint64(top + 1)] = child + 1, child
            top += 2
        else:
            for node in range(start, stop):
                k = np.uint64(size)
                members[k], pairs[_EDGE, k], pairs[_NON_EDGE, k] = node, 0, 1
                size += 1
    return size


@inline
def _gather(
    points: np.ndarray, members: np.ndarray, start: int, stop: int, listed: np.ndarray, forces: np.ndarray
) -> None:
    for axis in range(len(points)):
        for k in range(np.uint64(start), np.uint64(stop)):
            listed[axis, k], forces[axis, k] = points[axis, members[k]], 0
        store_lanes(listed, axis * len(members) + stop, fill_row(np.float32(0)))
        store_lanes(forces, axis * len(members) + stop, fill_row(np.float32(0)))


@inline
def _scatter(forces: np.ndarray, members: np.ndarray, start: int, stop: int, gradient: np.ndarray) -> None:
    for axis in range(len(forces)):
        for k in range(np.uint64(start), np.uint64(stop)):
            gradient[axis, members[k]] += forces[axis, k]


@inline
def _link_terms(
    pairs: np.ndarray, size: int, peak: np.float32, power: np.float32
) -> tuple[float, float, float]:
    """Sum the loss and its two derivatives, and replace each squared distance by the pull along it.

    Short loops run several times as fast as one long one, in which each step would wait for the last.
    """
    one, half, ln_2 = np.float32(1), np.float32(0.5), np.float32(math.log(2))
    for k in range(size):
        pairs[_LOG, k] = half * ln_2 * log2(pairs[_SQUARED, k])
    for k in range(size):
        pairs[_DECAY, k] = exp32(min(power * pairs[_LOG, k], np.float32(20)))
    for k in range(size):
        pairs[_CHANCE, k] = peak * exp32(-min(pairs[_DECAY, k], np.float32(40)))
    loss = by_peak = by_power = np.float32(0)
    for k in range(size):
        edge, non_edge, decay, chance = (
            pairs[_EDGE, k],
            pairs[_NON_EDGE, k],
            pairs[_DECAY, k],
            pairs[_CHANCE, k],
        )
        # 1 - chance would round away a small chance, which a lump's weight then magnifies.
        missing = chance + half * chance * chance if chance < np.float32(0.01) else -ln_2 * log2(one - chance)
        loss += edge * decay + non_edge * missing
        by_decay = edge - non_edge * chance / (one - chance)
        by_peak += edge - by_decay
        by_power += by_decay * decay * pairs[_LOG, k]
        pairs[_SQUARED, k] = by_decay * decay * power / pairs[_SQUARED, k]
    return np.float64(loss), np.float64(by_peak), np.float64(by_power)


@kernel
def share_out(cells: np.ndarray, gradient: np.ndarray) -> None:
    """Pass the derivative in each centroid down to its cell's nodes."""
    n = gradient.shape[1] - len(cells)
    for axis in range(len(gradient)):
        for cell in range(len(cells)):
            start, stop, child = cells[cell, 0], cells[cell, 1], cells[cell, 2]
            each = gradient[axis, n + cell] / (stop - start)
            if child:
                gradient[axis, n + child] += each * (cells[child, 1] - start)
                gradient[axis, n + child + 1] += each * (stop - cells[child, 1])
            else:
                for node in range(np.uint64(start), np.uint64(stop)):
                    gradient[axis, node] += each
