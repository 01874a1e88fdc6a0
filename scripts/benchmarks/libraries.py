"""Each numerical routine that lpmsim writes out, beside the library's that could replace it."""

from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import cg, eigsh
from sklearn.cluster import KMeans

import lpmsim
from benchmarks.sampling import radius_for
from benchmarks.timing import Row, race
from lpmsim.geometry import mle
from lpmsim.geometry.eigenpairs import eigenpairs_above_bulk
from lpmsim.geometry.shortest_paths import classical_mds, sp_positions
from lpmsim.kernels.adjacency import neighbour_sums
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.stacking import Folds
from lpmsim.tasks.communities.spectrum import k_means


def plane(n: int) -> lpmsim.Sample:
    return lpmsim.sample_lpm(n, radius_for(20, n, 2), d=2)


def spectrum(n: int, h_g: float, d: int) -> Row:
    """`eigsh` is told the rank, and spared the search for the bulk's edge."""
    graph = lpmsim.sample_lpm(n, h_g, d=d).graph
    rank, matrix = len(eigenpairs_above_bulk(graph).values), graph.adjacency.astype(np.float32)
    ours, *peers = race(
        lambda: eigenpairs_above_bulk(lpmsim.Graph.trusted(graph.indptr, graph.indices)),
        *(partial(eigsh, form, rank, which="LA", tol=3e-5, rng=0) for form in (matrix, matrix.toarray())),
        rounds=5 if n <= 500 else 1,
    )
    return Row(f"Lanczos: the {rank} eigenpairs above the bulk, n = {n}", ours, "`eigsh`", min(peers))


def scaling(n: int) -> Row:
    hops = lpmsim.hop_distances(plane(n).graph)

    def theirs() -> object:
        squares = np.square(hops, dtype=np.float32)
        means = squares.mean(axis=0)
        squares -= means
        squares -= (means - means.mean())[:, None]
        return eigsh(squares, 2, which="SA", ncv=12, tol=3e-5, rng=0)

    ours, peer = race(partial(classical_mds, hops, 2), theirs)
    return Row(f"Lanczos: classical MDS, n = {n}, d = 2", ours, "`eigsh`", peer)


def sorting(n: int, edges: int) -> Row:
    sources, targets = np.random.default_rng(0).integers(n, size=(2, edges), dtype=np.int32)

    def by_scipy() -> object:
        ends = np.r_[sources, targets], np.r_[targets, sources]
        return sparse.csr_array((np.ones(2 * edges, bool), ends), shape=(n, n))

    def by_numpy() -> object:
        keys = np.r_[sources, targets].astype(np.int64) << 32 | np.r_[targets, sources]
        keys.sort()
        keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
        return keys.searchsorted(np.arange(n + 1) << 32), keys.astype(np.int32)

    ours, *peers = race(partial(lpmsim.Graph.from_edges, n, sources, targets), by_scipy, by_numpy, rounds=3)
    seconds, peer = min(zip(peers, ["SciPy's COO to CSR", "NumPy's sort"], strict=True))
    return Row(f"Radix sort: {edges:,} edges into lists, n = {n:,}", ours, peer, seconds)


def clustering(n: int, k: int) -> Row:
    rng = np.random.default_rng(0)
    points = rng.normal(size=(k, k))[rng.integers(k, size=n)] + 0.7 * rng.normal(size=(n, k))

    def spread(labels: np.ndarray) -> float:
        return sum(points[labels == label].var(0).sum() * np.sum(labels == label) for label in set(labels))

    def ours() -> np.ndarray:
        return k_means(points, k, np.random.default_rng(0))

    theirs = partial(KMeans(k, n_init=1, max_iter=10, random_state=0).fit_predict, points)
    seconds, peer_seconds = race(ours, theirs)
    note = f"sum of squares {spread(ours()) / spread(theirs()):.2f} times the peer's"
    return Row(f"k-means, n = {n:,}, k = {k}", seconds, "scikit-learn", peer_seconds, note)


def sums(sample: lpmsim.Sample) -> Row:
    graph, columns = sample.graph, np.array([sample.labels, sample.f])

    def by_scipy() -> object:
        matrix = graph.private().adjacency
        return matrix @ columns[0], matrix @ columns[1]

    ours, peer = race(partial(neighbour_sums, graph.indptr, graph.indices, *columns), by_scipy, rounds=20)
    return Row(f"Sums over neighbours, n = {graph.n:,}, {graph.edges:,} edges", ours, "SciPy CSR", peer)


def ridge(n: int) -> Row:
    sample, penalty, pull = plane(n), 0.15, 0.01
    graph, folds = sample.graph, Folds.of(sample.labels, np.random.default_rng(0))
    ordered = graph.in_traversal_order()  # which SciPy gets for nothing
    laplacian = (sparse.diags_array(ordered.degrees * 1.0) - ordered.adjacency).tocsr()

    def by_scipy() -> None:
        order = graph.traversal.order
        for trains, labels in zip(folds.trains[order].T, folds.centred[order].T, strict=True):
            system = penalty * laplacian + sparse.diags_array(trains + pull)
            cg(system, labels, rtol=2e-3, M=sparse.diags_array(1 / system.diagonal()))

    ours, peer = race(lambda: GraphRidge(graph, folds).laplacian(penalty, pull, 2e-3), by_scipy, rounds=2)
    return Row(f"Conjugate gradients for 16 folds, n = {n:,}", ours, "SciPy's `cg`", peer)


def climbing(n: int, steps: int = 15) -> Row:
    graph = plane(n).graph
    refine = partial(mle.refine, graph, sp_positions(graph, 2, landmarks=128), steps=steps)

    def by_scipy(loss_and_gradient, point, lowest, highest, strides):
        bounds = np.array(
            [[-np.inf, np.inf]] * (len(point) - len(lowest)) + [*zip(lowest, highest, strict=True)]
        )
        options = {"maxiter": steps, "maxcor": 6}
        best = minimize(loss_and_gradient, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        yield best.x, best.fun

    theirs = patch.object(mle, "descend", by_scipy)(refine)
    ours, peer = race(refine, theirs, rounds=2)
    note = (
        f"log-likelihood {refine().log_likelihood / n:.2f} a node against {theirs().log_likelihood / n:.2f}"
    )
    return Row(f"L-BFGS: a whole refinement, n = {n:,}", ours, "SciPy's L-BFGS-B", peer, note)


def rows() -> Iterator[Row]:
    yield from (spectrum(500, 0.02, 1), spectrum(500, 0.3, 1), spectrum(3000, 0.05, 2))
    yield from (scaling(500), scaling(3000))
    yield from (sorting(500, 5000), sorting(10**6, 5 * 10**6))
    yield from (clustering(500, 5), clustering(50_000, 10))
    yield from (sums(lpmsim.sample_lpm(500, 0.1)), sums(plane(10**5)))
    yield from (ridge(500), ridge(20_000))
    yield from (climbing(500), climbing(20_000))
