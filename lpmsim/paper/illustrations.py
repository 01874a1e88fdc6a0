"""Figures 1, 3 and 4, which each show one sample."""

from collections.abc import Callable

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lpmsim.core.figures import COLOURS, new_figure
from lpmsim.core.sample import Sample
from lpmsim.geometry.eigenpairs import Eigenpairs, eigenpairs_above_bulk
from lpmsim.models.lpm import sample_lpm

_SHOWN_EIGENVALUES = 30


def figure_1() -> Figure:
    """Figure 1: latent positions, and their geometric graph coloured by label"""
    sample = sample_lpm(1000, 0.1, d=2, link="box", low=-1.0, high=1.0, m=0.5, sigma2=0.05)
    assert sample.graph is not None and sample.positions is not None
    ends = np.column_stack(sample.graph.adjacency.nonzero())
    segments = sample.positions[ends[ends[:, 0] < ends[:, 1]]]
    with new_figure(7.2, 3.5) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        left.scatter(*sample.positions.T, s=5, linewidths=0)
        right.add_collection(LineCollection(list(segments), colors="0.6", linewidths=0.4))
        dots = right.scatter(*sample.positions.T, c=sample.labels, s=9, linewidths=0, zorder=3)
        figure.colorbar(dots, label="label", shrink=0.85)
        for axes, title in ((left, "1000 uniform positions"), (right, "their graph, h_g = 0.1")):
            axes.set(title=title, aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
            axes.grid(False)
    return figure


def figure_3() -> Figure:
    """Figure 3: eigenvalues of the adjacency matrix A and the kernel matrix K"""
    _, of_K, of_A, kept = _spectra()
    ranks = np.arange(1, _SHOWN_EIGENVALUES + 1)
    with new_figure(7.2, 3.0) as figure:
        left, right = figure.subplots(1, 2)
        left.plot(ranks, of_K.values[: len(ranks)], "o", markerfacecolor="none", markersize=6, label="K")
        left.plot(ranks, of_A.values[: len(ranks)], "x", label="A")
        left.axhline(-of_A.values[-1], color="0.3", linestyle="--", linewidth=0.9, label="threshold")
        left.set(xlabel="rank", ylabel="eigenvalue", title=f"Algorithm 2 keeps {kept} eigenvalues")
        left.legend()
        right.hist(of_A.values, bins=80, log=True, color=COLOURS[1])
        right.set(xlabel="eigenvalue of A", ylabel="count", title="n = 500, h_g = 0.1")
    return figure


def figure_4() -> Figure:
    """Figure 4: eigenvectors on either side of the edge of the bulk"""
    sample, of_K, of_A, kept = _spectra()
    with new_figure(7.2, 4.2) as figure:
        panels = figure.subplots(2, 3, sharex=True, sharey=True)
        for rank, (above, below) in enumerate(panels.T, kept):
            u, v = of_K.vectors[:, rank - 1], of_A.vectors[:, rank - 1]
            above.scatter(sample.positions, u, s=4, linewidths=0, color=COLOURS[0])
            below.scatter(sample.positions, v if u @ v > 0 else -v, s=4, linewidths=0, color=COLOURS[1])
            above.set_title(f"eigenvector {rank}, {'kept' if rank == kept else 'dropped'}")
            below.set(title=f"cosine {abs(u @ v):.2f}", xlabel="latent position")
        panels[0, 0].set_ylabel("of K")
        panels[1, 0].set_ylabel("of A")
    return figure


def _spectra() -> tuple[Sample, Eigenpairs, Eigenpairs, int]:
    """A sample, all eigenpairs of its K and A, and how many of A's Algorithm 2 keeps."""
    sample = sample_lpm(500, 0.1)
    assert sample.graph is not None and sample.theta is not None
    K, A = sample.theta(), sample.graph.adjacency.toarray()
    np.fill_diagonal(K, 1.0)
    return sample, _descending(K), _descending(A), len(eigenpairs_above_bulk(sample.graph).values)


def _descending(matrix: np.ndarray) -> Eigenpairs:
    values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], vectors[:, ::-1])


ILLUSTRATIONS: dict[str, Callable[[], Figure]] = {
    "figure-1": figure_1,
    "figure-3": figure_3,
    "figure-4": figure_4,
}
