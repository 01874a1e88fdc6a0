"""The Lanczos method with full reorthogonalisation, in single precision.

One run sees one vector of each eigenspace. So when the wanted pairs have converged they are locked, and
a new run starts orthogonal to them, until a run shows that no wanted eigenvalue is left.

The basis holds blank rows, then locked vectors, then this run's, padded with zeros to a multiple of 64.
For each of its rows, `band` holds the tridiagonal matrix's diagonal entry and the entry that follows.
The whole method is one kernel, since on small graphs calls from Python would cost more than the sums.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from lpmsim.kernels.jit import inline, kernel
from lpmsim.kernels.primitives import (
    add_lanes,
    choose_lanes,
    fill_lanes,
    float_lanes,
    instruction,
    load_lanes,
    multiply_add,
    multiply_lanes,
    random_word,
    store_lanes,
    sum_lanes,
)

TOLERANCE = 3e-5  # of a pair's residual, relative to its eigenvalue
ROUNDING = 1e-6  # what single precision cannot resolve, relative to the matrix's norm
SURE = 1e6  # an eigenvalue hides from a run with a chance of about SURE ** -0.5 at worst
TINY = 1e-100  # stands for a pivot of zero
BLANK_ROWS = 2  # of zeros, so that rows can always be taken two at a time
_BYTE_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float32)
MOST_ENTRIES = 2**28  # of the basis: 1 GB, though only the rows in use take up memory

BY_VALUE, BY_MAGNITUDE, ABOVE_BULK, SCALING = range(4)
DONE, TOO_MANY, OUT_OF_ROOM = range(3)

# Numba compiles a function's callees again with it. Merging a middle layer saves a second of that.
_merged = numba.njit(inline="always")


@kernel
def solve(matrix: tuple, n: int, rule: int, k: int, margin: float) -> tuple[int, np.ndarray, np.ndarray]:
    """A status, then eigenvalues from the leading one on, and their vectors as columns.

    BY_VALUE, BY_MAGNITUDE: the k leading pairs.
    ABOVE_BULK: those past `margin` times the size of the lowest eigenvalue, unless there are over k.
    SCALING: k columns of classical MDS, each a vector times the root of its value, or else zero.
    """
    width = (n + 63) >> 6 << 6
    rows = min(BLANK_ROWS + n + 3, max(16, MOST_ENTRIES // width))
    room = np.empty(rows * width + 16, np.float32)
    skip = -np.int64(room.ctypes.data) % 64 // 4
    basis, locked = room[skip : skip + rows * width].reshape((rows, width)), np.empty(rows)
    for i in range((BLANK_ROWS + 1) * width):
        room[skip + i] = 0
    for i in range(n):
        basis[BLANK_ROWS, i] = 1 / np.sqrt(n)
    first = BLANK_ROWS + (rule == SCALING)  # keeping the constant vector in the basis does the centring
    status, count, bar = _lock(matrix, n, first, rule, k, margin, basis, locked)

    kept = _ahead(locked, count, bar, rule) if rule == ABOVE_BULK else min(k, count)
    values, vectors = np.empty(kept), np.zeros((n, k if rule == SCALING else kept))
    for e in range(count):
        rank = _ahead(locked, count, locked[e], rule)
        for earlier in range(e):
            rank += _score(locked[earlier], rule) == _score(locked[e], rule)
        if rank < kept:
            values[rank], length = locked[e], 1.0
            if rule == SCALING:
                negligible = locked[e] <= 0 or _ahead(locked, count, locked[e] / ROUNDING, rule) > 0
                length = 0.0 if negligible else np.sqrt(locked[e])
            for i in range(n):
                vectors[i, rank] = length * basis[first + e, i]
    return status, values, vectors


@_merged
def _lock(
    matrix: tuple, n: int, first: int, rule: int, k: int, margin: float, basis: np.ndarray, locked: np.ndarray
) -> tuple[int, int, float]:
    """Lock vectors into basis[first:] and values into `locked`, until the wanted pairs are among them.

    Returns a status, their number, and the bar that a further pair would have had to pass.
    """
    x, y, band, sums = basis[-2], basis[-1], np.empty((2, len(basis))), np.empty(64, np.float32)
    ceiling = BLANK_ROWS + n
    count = steps = 0
    norm = bulk = 0.0
    bar = -np.inf
    while first < ceiling:
        if steps == 0:
            for i in range(len(y)):
                y[i] = 0
            _scramble(y, n, first)
            _extend(basis, first, y, x, band)
            goal = (24 if count else 16) if rule == ABOVE_BULK else 5 if count else 3 + 2 * k
            exhausted = False
        while steps < goal and not exhausted:
            steps += 1
            if first + steps >= len(basis) - 2:
                return OUT_OF_ROOM, 0, bar
            _multiply(matrix, x, y, sums)
            exhausted = _extend(basis, first + steps, y, x, band) < ROUNDING or first + steps == ceiling
        end = first + steps

        top = _probe(band, first, end, bulk)[0] if rule == ABOVE_BULK else k
        found = min(steps, top + (1 if rule == ABOVE_BULK else k if rule == BY_MAGNITUDE else 0))
        values, weights = _ritz_pairs(band, first, steps, top, found)
        norm = max(norm, max(abs(values[0]), abs(values[found - 1])))
        if rule == ABOVE_BULK:
            bulk = max(bulk, -margin * values[found - 1])  # it rises to its true value
            bar = bulk + _resolution(bulk, norm)  # so that a tie, as in a bipartite graph, is not above

        # The wanted pairs join `locked` on trial, and move to the front of `weights`.
        wanted, excess, share = 0, 0.0, 0.0
        for e in range(found):
            if _score(values[e], rule) > bar and (
                rule == ABOVE_BULK
                or _ahead(locked, count, values[e], rule) + _ahead(values, found, values[e], rule) < k
            ):
                residual = abs(weights[steps - 1, e]) * band[1, end - 1]
                excess = max(excess, residual / _resolution(values[e], norm))
                share += weights[0, e] * weights[0, e]
                locked[count + wanted] = values[e]
                for j in range(steps):
                    weights[j, wanted] = weights[j, e]
                wanted += 1
        # The start vector's weight on the wanted pairs tells their number long before they converge.
        if rule == ABOVE_BULK and steps >= 40 and n * share > k:
            return TOO_MANY, 0, bar
        if wanted == 0:
            # Be sure too that nothing lies so low that it would displace a locked pair.
            floor = -bar if rule == BY_MAGNITUDE else -np.inf
            for e in range(count if rule == ABOVE_BULK else 0):
                floor = max(floor, -locked[e] / margin) if locked[e] > bar else floor
            gain = min(_probe(band, first, end, bar)[1], _probe(band, first, end, floor)[1])
            excess = np.sqrt(SURE * n / gain)

        if excess > 1 and not exhausted:
            goal = steps + 2 + int(steps * min(0.6, 0.04 * np.log(excess)))
            continue
        if wanted == 0:
            break
        _combine(basis, first, weights, wanted)
        first, count, steps = first + wanted, count + wanted, 0
        if k == 1 and rule in (BY_VALUE, SCALING):  # copies of the largest eigenvalue do not matter
            break
        if rule != ABOVE_BULK and count >= k:  # a newcomer must beat the k-th by more than a tie
            bar = np.inf
            for e in range(count):
                if _ahead(locked, count, locked[e], rule) < k:
                    bar = min(bar, _score(locked[e], rule) + 2 * _resolution(locked[e], norm))
    return DONE, count, bar


@inline
def _score(value: float, rule: int) -> float:
    return abs(value) if rule == BY_MAGNITUDE else value


@inline
def _ahead(values: np.ndarray, count: int, value: float, rule: int) -> int:
    ahead = 0
    for e in range(count):
        ahead += _score(values[e], rule) > _score(value, rule)
    return ahead


@inline
def _resolution(value: float, norm: float) -> float:
    return TOLERANCE * abs(value) + ROUNDING * norm + 1e-30


@inline
def _combine(basis: np.ndarray, first: int, weights: np.ndarray, count: int) -> None:
    """Replace the `count` rows from `first` on by the combinations of this run's rows in `weights`."""
    width, combined = basis.shape[1], np.empty(64 * count, np.float32)
    for start in range(0, width, 64):
        for e in range(count):
            total = fill_lanes(np.float32(0))
            for j in range(len(weights)):
                entries = load_lanes(basis, (first + j) * width + start)
                total = multiply_add(fill_lanes(np.float32(weights[j, e])), entries, total)
            store_lanes(combined, 64 * e, total)
        for e in range(count):
            store_lanes(basis, (first + e) * width + start, load_lanes(combined, 64 * e))


@inline
def _scramble(vector: np.ndarray, n: int, seed: int) -> None:
    """Fill with repeatable noise."""
    for i in range(n):
        vector[i] = np.int64(random_word(np.uint64(0), (seed << 32) + i + 1)) * 2.0**-63


@inline
def _extend(basis: np.ndarray, row: int, y: np.ndarray, x: np.ndarray, band: np.ndarray) -> float:
    """Make y orthonormal to basis[:row], and store it as basis[row] and as x.

    Records in band[:, row - 1] what y had of the last row, and what was left. Returns the share left.
    """
    width, zero = len(y), fill_lanes(np.float32(0))
    size = left = _squared_length(y)
    diagonal = 0.0
    for _ in range(2):
        # The newest rows hold nearly all of y: they go first, and again last for what rounding left.
        pairs = (row - 1) // 2
        for pair in range(pairs + 1):
            newer = row - 1 - (2 * pair if pair < pairs else 0)
            p, q = newer * width, (newer - 1) * width
            along_p = along_q = zero
            for i in range(0, width, 64):
                along_p = multiply_add(load_lanes(basis, p + i), load_lanes(y, i), along_p)
                along_q = multiply_add(load_lanes(basis, q + i), load_lanes(y, i), along_q)
            a, b = sum_lanes(along_p), sum_lanes(along_q)
            for i in range(0, width, 64):
                rest = multiply_add(fill_lanes(-a), load_lanes(basis, p + i), load_lanes(y, i))
                store_lanes(y, i, multiply_add(fill_lanes(-b), load_lanes(basis, q + i), rest))
            diagonal += a if newer == row - 1 else 0.0
        before, left = left, _squared_length(y)
        if left > 1e-4 * before:  # otherwise so much cancelled that a second pass is needed
            break
    band[0, row - 1], band[1, row - 1] = diagonal, np.sqrt(left)
    shrink = fill_lanes(np.float32(1 / np.sqrt(left) if left > 0 else 0.0))
    for i in range(0, width, 64):
        store_lanes(x, i, multiply_lanes(shrink, load_lanes(y, i)))
        store_lanes(basis, row * width + i, load_lanes(x, i))
    return np.sqrt(left / size) if size > 0 else 0.0


@inline
def _squared_length(y: np.ndarray) -> float:
    total = fill_lanes(np.float32(0))
    for i in range(0, len(y), 64):
        total = multiply_add(load_lanes(y, i), load_lanes(y, i), total)
    return np.float64(sum_lanes(total))


@inline
def _probe(band: np.ndarray, first: int, end: int, point: float) -> tuple[int, float]:
    """How many eigenvalues of band[:, first:end] exceed `point`, and the Lanczos polynomials' gain there.

    The start vector's squared weight on eigenvalues past a point outside the Ritz values is below 1 / gain.
    """
    above, pivot, square, gain = 0, np.inf, 1.0, 1.0
    for j in range(first, end):
        pivot = band[0, j] - point - band[1, j - 1] ** 2 / pivot
        pivot = pivot if pivot != 0 else -TINY
        above += pivot > 0
        square = min(square * (pivot / band[1, j]) ** 2, 1e100)
        gain += square
    return above, gain


@inline
def _ritz_pairs(band: np.ndarray, first: int, m: int, top: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `top` largest eigenpairs of band[:, first : first + m], then the k - top smallest, falling.

    Bisection and twisted factorisation treat all k side by side, which hides the delay of each division.
    """
    bound = TINY
    for j in range(first, first + m):
        bound = max(bound, abs(band[0, j]) + band[1, j] + (band[1, j - 1] if j > first else 0.0))
    lanes = -(-k // 8) * 8
    middle, pivots, above = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for e in range(lanes):
        middle[e] = 0.0
    for halvings in range(1, 49):
        for e in range(lanes):
            pivots[e], above[e] = np.inf, 0.0
        for j in range(first, first + m):
            diagonal, square = band[0, j], band[1, j - 1] ** 2 + TINY
            for e in range(lanes):
                pivots[e] = diagonal - middle[e] - square / pivots[e]
                above[e] += 1.0 if pivots[e] >= 0 else 0.0
        bound /= 2
        for e in range(lanes):
            middle[e] += bound if above[e] > (e if e < top else m - k + e) else -bound
        # Close eigenvalues need more digits, for their vectors to come out orthogonal.
        enough = halvings >= 28
        for e in range(1, k):
            enough &= bound < 1e-6 * (middle[e - 1] - middle[e])
        if enough:
            break

    down, up, weights = np.empty((m + 1, lanes)), np.empty((m + 1, lanes)), np.empty((m, k))
    for e in range(lanes):
        down[0, e] = up[m, e] = 0.0
    for j in range(m):  # the ratios of neighbouring entries of each vector, from both ends
        i = m - 1 - j
        a, b, previous_b = band[0, first + j], band[1, first + j], band[1, first + j - 1]
        c, d, previous_d = band[0, first + i], band[1, first + i], band[1, first + i - 1]
        for e in range(lanes):
            down[j + 1, e] = b / (middle[e] - a - previous_b * down[j, e] + TINY)
            up[i, e] = previous_d / (middle[e] - c - d * up[i + 1, e] + TINY)
    for e in range(k):
        twist, least = 0, np.inf
        for j in range(m):
            misfit = band[1, first + j - 1] * down[j, e] + band[1, first + j] * up[j + 1, e]
            misfit = abs(misfit + band[0, first + j] - middle[e])
            if misfit < least:
                twist, least = j, misfit
        weights[twist, e] = total = 1.0
        for j in range(twist - 1, -1, -1):
            weights[j, e] = weights[j + 1, e] * down[j + 1, e]
            total += weights[j, e] ** 2
        for j in range(twist + 1, m):
            weights[j, e] = weights[j - 1, e] * up[j, e]
            total += weights[j, e] ** 2
        shrink = 1 / np.sqrt(total)
        for j in range(m):
            weights[j, e] *= shrink
    return middle, weights


@_merged
def _multiply(matrix: tuple, x: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    """y = M x. All forms of M but one are empty, so that one compiled method serves for all."""
    packed, indptr, indices, short_hops, long_hops, distances = matrix
    if len(packed[0]):
        _words_times(packed, x, y, sums)
    elif len(indptr):
        _lists_times(indptr, indices, x, y)
    elif len(short_hops):
        _gram_times(short_hops, x, y)
    elif len(long_hops):
        _gram_times(long_hops, x, y)
    else:
        _gram_times(distances, x, y)


@instruction(
    lambda total, x, bits, place: total + x * _BYTE_BITS[bits.flat[place : place + 1].view(np.uint8)].ravel()
)
def _add_where(typing_context: Any, total: Any, x: Any, bits: Any, place: Any) -> Any:
    """total + x in the lanes that the word bits.flat[place] names, and total in the others.

    AVX-512 has masks for that. Elsewhere it is faster to multiply by each byte's bits, from a table.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(context.make_array(bits)(context, builder, args[2]).data, [args[3]])
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            mask = builder.bitcast(builder.load(word), ir.VectorType(ir.IntType(1), 64))
            return builder.select(mask, builder.fadd(args[0], args[1]), args[0])
        table = cgutils.global_constant(builder, "bits", cgutils.make_bytearray(_BYTE_BITS.tobytes()))
        table.align = 64
        rows = builder.bitcast(table, ir.VectorType(ir.FloatType(), 8).as_pointer())
        octets = builder.bitcast(word, cgutils.voidptr_t)
        places = (builder.load(builder.gep(octets, [cgutils.int32_t(k)])) for k in range(8))
        parts = [builder.load(builder.gep(rows, [builder.zext(at, cgutils.intp_t)])) for at in places]
        for size in 16, 32, 64:
            both = ir.VectorType(cgutils.int32_t, size)([*range(size)])
            parts = [builder.shuffle_vector(parts[k], parts[k + 1], both) for k in range(0, len(parts), 2)]
        return builder.fadd(args[0], builder.fmul(args[1], parts[0], flags=["contract"]), flags=["contract"])

    return total(total, total, bits, types.int64), emit


@kernel
def pack_words(indptr: np.ndarray, indices: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each 64 nodes of `order`, the words whose bits say which of them another node is joined to.

    Returns the words that are not zero, their other nodes, and the bounds of their runs. A run has the
    even or the odd ones of 128 other nodes: short sums round less.
    """
    n, groups, runs = len(order), (len(order) + 63) >> 6, (len(order) + 127) >> 7 << 1
    words, others = np.empty(n * groups + 1, np.uint64), np.empty(n * groups + 1, np.int32)
    bounds, word_of = np.empty(groups * runs + 1, np.int64), np.empty(n, np.uint64)
    bounds[0] = count = 0
    for group in range(groups):
        for other in range(n):
            word_of[other] = 0
        for lane in range(min(64, n - 64 * group)):
            node, bit = order[64 * group + lane], np.uint64(1) << np.uint64(lane)
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                word_of[np.uint32(indices[entry])] |= bit
        for run in range(runs):
            for other in range((run >> 1 << 7) + (run & 1), min((run + 2) >> 1 << 7, n), 2):
                words[count], others[count] = word_of[other], other
                count += word_of[other] != 0
            bounds[group * runs + run + 1] = count
    return words, others, bounds, order


@inline
def _words_times(packed: tuple, x: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    """A word's bits say which of 64 entries of y gain x[other]: one masked addition for them all."""
    words, others, bounds, order = packed
    groups, zero = (len(order) + 63) >> 6, fill_lanes(np.float32(0))
    runs = (len(bounds) - 1) // groups
    for group in range(groups):
        store_lanes(sums, 0, zero)
        for run in range(group * runs, (group + 1) * runs):
            total = zero if run & 1 else load_lanes(sums, 0)
            for at in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
                total = _add_where(total, fill_lanes(x[np.uint32(others[at])]), words, at)
            store_lanes(sums, 0, add_lanes(load_lanes(sums, 0), total) if run & 1 else total)
        for lane in range(min(64, len(order) - 64 * group)):
            y[np.uint32(order[np.uint64(64 * group + lane)])] = sums[lane]


@inline
def _lists_times(indptr: np.ndarray, indices: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for node in range(len(indptr) - 1):
        total = np.float32(0)
        for entry in range(indptr[node], indptr[node + 1]):
            total += x[np.uint32(indices[np.uint64(entry)])]
        y[node] = total


@inline
def _gram_times(distances: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """M is -1/2 times the squared distances."""
    n, zero = len(distances), fill_lanes(np.float32(0))
    if n < 64:
        for i in range(n):
            entry = np.float32(0)
            for j in range(n):
                entry += np.float32(distances[i, j]) * np.float32(distances[i, j]) * x[j]
            y[i] = -entry / 2
        return
    # A row's last 64 entries overlap the ones before, so as not to read past its end.
    last_of_x = choose_lanes(~np.uint64(0) << np.uint64(-n & 63), load_lanes(x, n - 64), zero)
    for i in range(n):
        last = float_lanes(load_lanes(distances, i * n + n - 64))
        total = multiply_lanes(multiply_lanes(last, last), last_of_x)
        for j in range(0, n - 64, 64):
            entries = float_lanes(load_lanes(distances, i * n + j))
            total = multiply_add(multiply_lanes(entries, entries), load_lanes(x, j), total)
        y[i] = -sum_lanes(total) / 2
