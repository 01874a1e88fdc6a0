"""Moving nodes between classes: greedily for least squares, and at random for the posterior.

A partition's state is `links` (n x k: each node's edges to each class), `edges` (k x k: S, the edges
between classes, in both directions) and `sizes`. With N the number of such pairs, least squares
maximises the sum of S^2 / N.
"""

import math

import numpy as np

from lpmsim.kernels.jit import fast_kernel, inline, kernel

Tally = tuple[np.ndarray, np.ndarray, np.ndarray]
_LAUNCH_SCANS = 5
_TILE = 64


@fast_kernel
def tally(indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, k: int) -> Tally:
    """`links`, `edges` and `sizes` of these labels."""
    links, edges, sizes = np.zeros((len(labels), k), np.int32), np.zeros((k, k)), np.zeros(k)
    for node in range(len(labels)):
        own = np.uint32(labels[node])
        sizes[own] += 1
        for place in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            links[np.uint32(indices[place]), own] += 1
    for node in range(len(labels)):
        for c in range(k):
            edges[labels[node], c] += links[node, c]
    return links, edges, sizes


@inline
def _shift(
    links: np.ndarray, edges: np.ndarray, sizes: np.ndarray, node: int, a: int | np.integer, sign: float
) -> None:
    """Count `node` into class a (sign 1) or out of it (sign -1)."""
    sizes[a] += sign
    for c in range(len(sizes)):
        edges[a, c] += sign * links[node, c]
        edges[c, a] += sign * links[node, c]


@inline
def _relabel(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    links: np.ndarray,
    node: int,
    new: int | np.integer,
) -> None:
    old = labels[node]
    if new != old:
        labels[node] = new
        for place in range(indptr[node], indptr[node + 1]):
            links[np.uint32(indices[place]), np.uint32(old)] -= 1
            links[np.uint32(indices[place]), np.uint32(new)] += 1


@inline
def _own_gain(inside: float, link: float, size: float) -> float:
    """The change in a diagonal block's S^2 / N when a node with `link` edges to the class joins it."""
    after = (inside + 2 * link) ** 2 / (size * (size + 1)) if size > 0 else 0.0
    return after - (inside**2 / (size * (size - 1)) if size > 1 else 0.0)


@fast_kernel
def descend(indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, state: Tally, sweeps: int) -> None:
    """Move one node at a time to its best class, in place, until sweeps stop lowering the squared error."""
    links, edges, sizes = state
    k = len(sizes)
    inverse, before, after = np.zeros(k), np.zeros(k), np.zeros(k)
    for c in range(k):
        inverse[c] = 1 / max(sizes[c], 1.0)
    rounding = 1e-12 * (len(indices) + 1)
    for _ in range(sweeps):
        improvement = 0.0
        for node in range(len(labels)):
            old = np.int64(labels[node])
            _shift(links, edges, sizes, node, old, -1.0)
            inverse[old] = 1 / max(sizes[old], 1.0)
            for b in range(k):
                before[b], after[b] = 0.0, 0.0
            for c in range(k):
                weight, link = inverse[c], float(links[node, c])
                for b in range(k):
                    before[b] += weight * edges[c, b] ** 2
                    after[b] += weight * (edges[c, b] + link) ** 2
            for b in range(k):
                inside, link = edges[b, b], float(links[node, b])
                outside = (after[b] - inverse[b] * (inside + link) ** 2) / (sizes[b] + 1)
                outside -= (before[b] - inverse[b] * inside**2) * inverse[b]
                after[b] = 2 * outside + _own_gain(inside, link, sizes[b])
            new = old
            for b in range(k):
                if after[b] > after[new] + rounding:
                    new = np.int64(b)
            improvement += after[new] - after[old]
            _shift(links, edges, sizes, node, new, 1.0)
            inverse[new] = 1 / sizes[new]
            _relabel(indptr, indices, labels, links, node, new)
        # A ten-thousandth of what one node's row contributes to the error.
        if improvement <= 1e-4 * len(indices) / len(labels):
            break


@inline
def _redraw(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    state: Tally,
    node: int,
    per_edge: np.ndarray,
    per_pair: np.ndarray,
    base: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Redraw one label. The classes' `weights` are left in place, and their sum is returned.

    A class's log weight adds `per_edge` for each of the node's edges and `per_pair` for each of its pairs.
    `base` holds the latter sum over all nodes, and is kept up to date.
    """
    links, edges, sizes = state
    old, k = np.int64(labels[node]), len(sizes)
    for b in range(k):
        weights[b] = base[b] - per_pair[old, b]
    for c in range(k):
        if links[node, c]:
            link = float(links[node, c])
            for b in range(k):
                weights[b] += link * per_edge[c, b]
    top, total = weights[0], 0.0
    for b in range(k):
        top = max(top, weights[b])
    for b in range(k):
        weights[b] = math.exp(weights[b] - top) if weights[b] > top - 25 else 0.0
        total += weights[b]
    new, left = 0, rng.random() * total - weights[0]
    while new < k - 1 and left >= 0:
        new += 1
        left -= weights[new]
    if new != old:
        _shift(links, edges, sizes, node, old, -1.0)
        _shift(links, edges, sizes, node, new, 1.0)
        _relabel(indptr, indices, labels, links, node, new)
        for b in range(k):
            base[b] += per_pair[new, b] - per_pair[old, b]
    return total


@fast_kernel
def average_memberships(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    state: Tally,
    burn_in: int,
    sweeps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Redraw labels in place by their Bernoulli likelihood. Returns the mean memberships and levels."""
    _, edges, sizes = state
    n, k = len(labels), len(sizes)
    memberships, levels = np.zeros((n, k)), np.zeros((k, k))
    per_edge, per_pair, base, weights = np.zeros((k, k)), np.zeros((k, k)), np.zeros(k), np.zeros(k)
    for sweep in range(burn_in + sweeps):
        counted = (sweep >= burn_in) / sweeps
        for a in range(k):
            base[a] = math.log(sizes[a] + 1)
            for b in range(k):
                level = (edges[a, b] + len(indices) / n / n) / (sizes[a] * (sizes[b] - (a == b)) + 1)
                levels[a, b] += counted * level
                per_pair[a, b] = math.log(1 - level + 1e-12)
                per_edge[a, b] = math.log(level + 1e-12) - per_pair[a, b]
                base[a] += sizes[b] * per_pair[a, b]
        for node in range(n):
            total = _redraw(indptr, indices, labels, state, node, per_edge, per_pair, base, weights, rng)
            for b in range(k):
                memberships[node, b] += counted / total * weights[b]
    return memberships, levels


@kernel
def _scale_terms(
    u: float, edges: np.ndarray, sizes: np.ndarray, unit: float, sigma2: float, slope: np.bool_
) -> float:
    """The log of the integrand of `marginal` at u = log t, or its slope there."""
    k, t = len(sizes), math.exp(u)
    total = (k * k + 1) / 2 * (1.0 if slope else u) - t
    for a in range(k):
        for b in range(a + 1):
            pairs = sizes[a] * (sizes[b] - (a == b))
            x = t * unit * pairs / sigma2
            share, fit = x / (1 + x), edges[a, b] ** 2 / (2 * sigma2 * pairs)
            term = share * (fit / (1 + x) - 0.5) if slope else fit * share - 0.5 * math.log1p(x)
            total += term if a == b else 2 * term
    return total


@kernel
def marginal(
    edges: np.ndarray, sizes: np.ndarray, beta: float, sigma2: float, rng: np.random.Generator
) -> tuple[float, float]:
    """The log marginal likelihood of a partition, and a posterior draw of the prior variance s of Q.

    The prior exp(-lambda |Q|) mixes N(0, s) entries over t = lambda^2 s / 2 ~ Gamma((k^2 + 1) / 2).
    The integrand has one mode, so the trapezoid rule from there outwards is exact to rounding.
    """
    k, n = len(sizes), 0.0
    for size in sizes:
        n += size
    unit = 2 * (k / (beta * n)) ** 2
    slope, value = np.bool_(k > 0), np.bool_(k == 0)  # not literals, which would each compile a copy
    low, high = -40.0, 40.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        if _scale_terms(middle, edges, sizes, unit, sigma2, slope) > 0:
            low = middle
        else:
            high = middle
    curvature = -_scale_terms(high + 0.01, edges, sizes, unit, sigma2, slope) / 0.01
    step = 0.7 / math.sqrt(max(curvature, 8.0))
    peak = _scale_terms(high, edges, sizes, unit, sigma2, value)
    total, drawn = 1.0, high
    for direction in (-step, step):
        u, weight = high, 1.0
        while weight > 1e-12:
            u += direction
            weight = math.exp(_scale_terms(u, edges, sizes, unit, sigma2, value) - peak)
            total += weight
            if rng.random() * total < weight:
                drawn = u
    return peak + math.log(total * step) - math.lgamma((k * k + 1) / 2), unit * math.exp(drawn)


@kernel
def redraw_labels(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    state: Tally,
    levels: np.ndarray,
    sigma2: float,
    rng: np.random.Generator,
) -> None:
    """One Gibbs sweep given Q, on `labels` and their `state` in place. No class falls below two nodes."""
    k = len(levels)
    sizes = state[2]
    per_edge, per_pair, base, weights = np.zeros((k, k)), np.zeros((k, k)), np.zeros(k), np.zeros(k)
    for a in range(k):
        for b in range(k):
            per_edge[a, b] = (levels[a, b] + levels[b, a]) / sigma2
            per_pair[a, b] = -(levels[a, b] ** 2 + levels[b, a] ** 2) / (2 * sigma2)
            base[a] += sizes[b] * per_pair[a, b]
    for node in range(len(labels)):
        if sizes[labels[node]] > 2:
            _redraw(indptr, indices, labels, state, node, per_edge, per_pair, base, weights, rng)


@inline
def _join_gain(links: np.ndarray, edges: np.ndarray, sizes: np.ndarray, node: int, b: int) -> float:
    gain = _own_gain(edges[b, b], float(links[node, b]), sizes[b])
    after, before = 2 / (sizes[b] + 1), 2 / sizes[b]
    for c in range(len(sizes)):
        if c != b:
            gain += (after * (edges[b, c] + links[node, c]) ** 2 - before * edges[b, c] ** 2) / sizes[c]
    return gain


@kernel
def propose_split(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    state: Tally,
    i: int,
    j: int,
    sigma2: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Share the classes of i and j between the two, by restricted Gibbs scans from a random start.

    If they have one class, j founds the last class of `state`, which is empty. Otherwise the last scan is
    steered back to `labels`. Returns the labels, which `state` follows, and the last scan's log probability.
    """
    links, edges, sizes = state
    splitting = labels[i] == labels[j]
    a, b = int(labels[i]), len(sizes) - 1 if splitting else int(labels[j])
    shared = labels.copy()
    _shift(links, edges, sizes, j, shared[j], -1.0)
    _shift(links, edges, sizes, j, b, 1.0)
    _relabel(indptr, indices, shared, links, j, b)
    log_probability = 0.0
    for scan in range(_LAUNCH_SCANS + 2):
        for node in range(len(labels)):
            if node in (i, j) or (shared[node] != a and shared[node] != b):
                continue
            _shift(links, edges, sizes, node, shared[node], -1.0)
            against_a = 0.0
            if scan > 0:
                gap = _join_gain(links, edges, sizes, node, b) - _join_gain(links, edges, sizes, node, a)
                against_a = gap / (2 * sigma2)
            new = a if rng.random() * (1 + math.exp(against_a)) < 1 else b
            if scan > _LAUNCH_SCANS:
                new = new if splitting else int(labels[node])
                against = against_a if new == a else -against_a
                log_probability -= max(against, 0.0) + math.log1p(math.exp(-abs(against)))
            _shift(links, edges, sizes, node, new, 1.0)
            _relabel(indptr, indices, shared, links, node, new)
    return shared, log_probability


@kernel
def mean_of_block_matrices(levels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The mean over t of the matrices levels[t, rows[t, i], columns[t, j]]."""
    draws, k, width = len(levels), levels.shape[1], columns.shape[1]
    mean, sums = np.zeros((rows.shape[1], width)), np.zeros((rows.shape[1], _TILE))
    spread = np.zeros((k, _TILE))  # each class's row, so that a node's is added with no look-ups
    for start in range(0, width, _TILE):
        count = min(_TILE, width - start)
        for t in range(draws):
            for a in range(k):
                for j in range(count):
                    spread[a, j] = levels[t, a, columns[t, start + j]]
            for i in range(len(mean)):
                own = rows[t, i]
                for j in range(_TILE):
                    sums[i, j] += spread[own, j]
        for i in range(len(mean)):
            for j in range(count):
                mean[i, start + j], sums[i, j] = sums[i, j] / draws, 0.0
    return mean


@inline
def _squared_distance(first: np.ndarray, i: int, second: np.ndarray, j: int) -> float:
    total = 0.0
    for axis in range(first.shape[1]):
        total += (first[i, axis] - second[j, axis]) ** 2
    return total


@fast_kernel
def seed_classes(points: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Greedy k-means++: each centre is the best of a few points drawn by squared distance from the others.

    `uniforms` is k x trials. Returns each point's nearest centre.
    """
    n = len(points)
    labels, nearest = np.zeros(n, np.int32), np.zeros(n)
    total = 0.0
    for i in range(n):
        nearest[i] = _squared_distance(points, i, points, int(uniforms[0, 0] * n))
        total += nearest[i]
    for label in range(1, len(uniforms)):
        centre, lowest = 0, total
        for uniform in uniforms[label]:
            candidate, passed = 0, nearest[0]
            while candidate < n - 1 and passed <= uniform * total:
                candidate += 1
                passed += nearest[candidate]
            cost = 0.0
            for i in range(n):
                cost += min(nearest[i], _squared_distance(points, i, points, candidate))
            if cost < lowest:
                centre, lowest = candidate, cost
        total = lowest
        for i in range(n):
            distance = _squared_distance(points, i, points, centre)
            if distance < nearest[i]:
                labels[i], nearest[i] = label, distance
    return labels


@fast_kernel
def improve_classes(points: np.ndarray, labels: np.ndarray, k: int, sweeps: int) -> bool:
    """Hartigan's rule, in place: make each move that lowers the sum of squares. True if there was one."""
    n, d = points.shape
    centres, sizes = np.zeros((k, d)), np.zeros(k)
    for i in range(n):
        sizes[labels[i]] += 1
        for axis in range(d):
            centres[labels[i], axis] += (points[i, axis] - centres[labels[i], axis]) / sizes[labels[i]]
    for sweep in range(sweeps):
        moved = False
        for i in range(n):
            old = new = labels[i]
            if sizes[old] == 1:
                continue
            lowest = (1 - 1e-9) * _squared_distance(points, i, centres, old) * sizes[old] / (sizes[old] - 1)
            for b in range(k):
                cost = _squared_distance(points, i, centres, b) * sizes[b] / (sizes[b] + 1)
                if b != old and cost < lowest - 1e-20:
                    new, lowest = b, cost
            if new != old:
                moved, labels[i] = True, new
                sizes[old] -= 1
                sizes[new] += 1
                for axis in range(d):
                    centres[old, axis] -= (points[i, axis] - centres[old, axis]) / sizes[old]
                    centres[new, axis] += (points[i, axis] - centres[new, axis]) / sizes[new]
        if not moved:
            return sweep > 0
    return True
