"""All-pairs hop distances beside rustworkx. Both start from their own graph, or from SciPy CSR."""

from collections.abc import Iterator

import numpy as np
import rustworkx
from scipy.sparse import triu

import lpmsim
from benchmarks.timing import Row, race


def rows() -> Iterator[Row]:
    for n in (500, 2000):
        for d, h_g in [(1, 2 / n), (1, 6 / n), (1, 0.02), (1, 0.1), (1, 0.5), (2, 1.5 / n**0.5)]:
            yield from compare(lpmsim.sample_lpm(n=n, h_g=h_g, d=d).graph, d)


def compare(graph: lpmsim.Graph, d: int) -> Iterator[Row]:
    peer = rustworkx.PyGraph.from_adjacency_matrix(graph.adjacency.toarray())

    def ours() -> np.ndarray:
        return lpmsim.hop_distances(
            lpmsim.Graph.trusted(graph.indptr, graph.indices)
        )  # a new Graph has no memo

    def theirs(peer: rustworkx.PyGraph = peer) -> np.ndarray:
        return rustworkx.distance_matrix(peer, parallel_threshold=graph.n + 1, null_value=np.inf)

    def theirs_from_csr() -> np.ndarray:
        if len(graph.indices) < graph.n**2 / 100:
            built = rustworkx.PyGraph()
            built.add_nodes_from(range(graph.n))
            built.add_edges_from_no_data(
                list(zip(*(ends.tolist() for ends in triu(matrix).coords), strict=True))
            )
            return theirs(built)
        return theirs(rustworkx.PyGraph.from_adjacency_matrix(matrix.toarray()))

    hops, matrix = ours(), graph.adjacency
    assert np.array_equal(hops, np.minimum(theirs(), np.iinfo(hops.dtype).max))
    times = race(ours, theirs, lambda: lpmsim.hop_distances(matrix), theirs_from_csr)
    work = f"All-pairs hops, n = {graph.n}, d = {d}, mean degree {graph.degrees.mean():.0f}"
    yield Row(work, times[0], "rustworkx", times[1])
    yield Row(
        "from SciPy CSR", times[2], "rustworkx", times[3], f"{times[1] / times[2]:.1f}x its search alone"
    )
