"""Positions in two special models, by their published methods.

A random geometric graph is after Dani, Díaz, Hayes and Moore. The circle is by Localize and Refine, after
Giraud, Issartel and Verzelen.
"""

from functools import cache, partial

import numpy as np

from lpmsim.core.declarations import Count
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph, read_only
from lpmsim.geometry.eigenpairs import leading_eigenpairs
from lpmsim.geometry.shortest_paths import (
    Embedding,
    by_component,
    classical_mds,
    hop_distances,
    hops_from,
    landmark_mds,
    sp_memory,
)
from lpmsim.kernels.positions import (
    LEVELS,
    circular_medians,
    cut_first_hops,
    first_legs,
    first_legs_to_landmarks,
    leg_lengths,
)

MAX_RGG_NODES = 20_000
_OVERLAP_STEPS = 4096


def rgg_positions(graph: Graph, d: int, *, landmarks: Count | None = None) -> Embedding:
    """Classical MDS of each component's `rgg_distances`. The unit of length is the graph's radius.

    With `landmarks`, components of more nodes than that get landmark MDS, which approximates it.
    """
    rgg_memory(graph.n, graph.edges, landmarks, d)

    def embed_connected(part: Graph) -> np.ndarray:
        if landmarks is not None and landmarks < part.n:
            return landmark_mds(part, d, landmarks, partial(rgg_distances_from, d=d))
        distances, steps = rgg_distances(part, d)
        return classical_mds(distances, d) / steps

    return graph.shared(("rgg", d, landmarks), lambda: by_component(graph, d, embed_connected))


def rgg_memory(n: int, edges: float, landmarks: int | None = None, d: int = 1) -> float:
    """Peak bytes of `rgg_positions`. Past its limits it raises InputError."""
    if landmarks is None and n > MAX_RGG_NODES:
        raise InputError(
            f"rgg holds all pairwise distances, so it takes at most {MAX_RGG_NODES:,} nodes, not {n:,}: "
            "set `landmarks`, for example landmarks = 64"
        )
    distances = 2.0 * n * n if landmarks is None else 8.0 * n * min(n, landmarks)
    return sp_memory(n, edges, landmarks, d=d) + distances + 2 * edges


def rgg_distances(graph: Graph, d: int) -> tuple[np.ndarray, int]:
    """n x n uint16 distances in a connected graph, and how many of their units make one radius.

    From i to j it is the least, over i's neighbours w, of the length of the edge iw plus the hops from
    w to j, averaged with the same from j to i. The more two balls overlap, the shorter the edge.
    """
    hops = hop_distances(graph)
    legs = first_legs(graph.indptr, graph.indices, _edge_lengths(graph, d), _plane(hops, 1), _plane(hops, 2))
    distances, steps = hops.astype(np.uint16), min(2 * LEVELS, (2**16 - 1) // (int(hops.max()) + 1))
    cut_first_hops(distances, legs, steps)
    return distances, steps


def rgg_distances_from(graph: Graph, sources: np.ndarray, d: int) -> np.ndarray:
    """The same from a few nodes, in radii. Only the leg at the far end counts, unless it is a source too."""
    hops = hops_from(graph, sources)
    by_node = np.ascontiguousarray(hops.T, np.uint8)
    legs = first_legs_to_landmarks(graph.indptr, graph.indices, _edge_lengths(graph, d), by_node)
    distances = np.divide(np.subtract(legs, LEVELS, dtype=np.int16).T, LEVELS, dtype=np.float32, order="C")
    distances += hops
    among = distances[:, sources]
    distances[:, sources] = (among + among.T) / 2
    return distances


def _edge_lengths(graph: Graph, d: int) -> np.ndarray:
    packing_pays = graph.n**2 < 256 * graph.edges
    bits = graph.bits if packing_pays else read_only(np.zeros((0, 0), np.uint64))
    return leg_lengths(graph.indptr, graph.indices, bits, _length_by_overlap(d))


@cache
def _length_by_overlap(d: int) -> np.ndarray:
    """The distance, at most 1, at which two unit balls share each of 0, ..., 1 of their volume."""
    from scipy.special import betainc

    lengths = np.arange(LEVELS, -1, -1)
    overlaps = betainc((d + 1) / 2, 0.5, 1 - (lengths / LEVELS) ** 2 / 4)
    return np.interp(np.linspace(0, 1, _OVERLAP_STEPS + 1), overlaps, lengths).round().astype(np.uint8)


def _plane(hops: np.ndarray, bit: int) -> np.ndarray:
    """One bit of every hop count, packed by row into a multiple of 16 words, which vectorises whole."""
    octets = np.packbits(hops & bit, axis=1, bitorder="little")
    return np.pad(octets, [(0, 0), (0, -octets.shape[1] % 128)]).view(np.uint64)


MAX_LAR_NODES = 50_000
_FEWEST_TO_LOCALIZE = 3  # it takes the third eigenvector


def lar_positions(graph: Graph, d: int, *, split: bool = False) -> Embedding:
    """n x 2 points on the unit circle, whatever `d` is. The true positions should be nearly uniform on it.

    split: localize two quarters of the nodes, and refine each node from a quarter that it is not in.
        Proofs need that independence; it about doubles the error.
    """
    lar_memory(graph.n, graph.edges)

    def compute() -> Embedding:
        angles, groups, _ = by_component(graph, 1, lambda part: _angles(part, split)[:, None])
        return Embedding(np.hstack([np.cos(angles), np.sin(angles)]), groups, circular=True)

    return graph.shared(("lar", split), compute)


def lar_memory(n: int, edges: float) -> float:
    """Peak bytes of `lar_positions`. Past its limit it raises InputError."""
    if n > MAX_LAR_NODES:
        raise InputError(
            f"lar tries every place for every node, so it takes at most {MAX_LAR_NODES:,} nodes, not {n:,}. "
            "Use sp with d = 2 and the option landmarks"
        )
    return 1000.0 * n + 32 * edges


def _angles(graph: Graph, split: bool) -> np.ndarray:
    if graph.n < _FEWEST_TO_LOCALIZE:
        return np.pi * np.arange(graph.n)
    # Rounding ranks the nodes that the graph cannot tell apart, and it follows their numbers: shuffle those.
    order, angles = np.random.default_rng(0).permutation(graph.n), np.empty(graph.n)
    shuffled = graph.renumbered(order)
    if split and graph.n // 4 >= _FEWEST_TO_LOCALIZE:
        angles[order] = _split_angles(shuffled)
    else:
        angles[order] = _refine(shuffled, np.arange(graph.n), _localize(shuffled))
    return angles


def _localize(graph: Graph) -> np.ndarray:
    """Each node's rank round the circle that the second and third eigenvectors trace."""
    vectors = leading_eigenpairs(graph, 3).vectors
    return np.arctan2(vectors[:, 2], vectors[:, 1]).argsort(kind="stable").argsort()


def _refine(graph: Graph, localized: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Every node's angle: the circular median of its localized neighbours, set evenly by rank."""
    places = np.full(graph.n, -1)
    places[localized] = ranks
    return 2 * np.pi / len(ranks) * circular_medians(graph.indptr, graph.indices, places, len(ranks))


def _split_angles(graph: Graph) -> np.ndarray:
    quarter = graph.n // 4
    first, second, rest = np.split(np.arange(graph.n), [quarter, 2 * quarter])
    angles, others = (_refine(graph, nodes, _localize(_among(graph, nodes))) for nodes in (first, second))
    turns = {sign: np.exp(1j * (angles[rest] - sign * others[rest])).sum() for sign in (1, -1)}
    sign = max(turns, key=lambda sign: abs(turns[sign]))
    angles[first] = sign * others[first] + np.angle(turns[sign])
    return angles


def _among(graph: Graph, nodes: np.ndarray) -> Graph:
    block = graph.private().adjacency[nodes][:, nodes]
    return Graph.trusted(block.indptr, block.indices)
