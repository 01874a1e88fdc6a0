"""The source works' figures and rate studies, each into its own picture and run folder."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lpmsim.analysis.run import Run
from lpmsim.analysis.tables import format_table
from lpmsim.core.declarations import Values, options_of
from lpmsim.core.errors import NotApplicable, unknown
from lpmsim.core.figures import COLOURS, new_figure, save_figure
from lpmsim.core.sample import Sample
from lpmsim.engine.study import bundled_studies
from lpmsim.engine.sweep import run_sweep
from lpmsim.geometry.eigenpairs import Eigenpairs, eigenpairs_above_bulk
from lpmsim.models.lpm import lpm, sample_lpm
from lpmsim.tasks.regression.task import held_out_count
from lpmsim.theory import gnw_risk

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


_RATE_AXES = ("n", "alpha")
_LARGE = "-large"


@dataclass(frozen=True)
class Outcome:
    files: list[Path]
    slopes: pa.Table | None = None
    failed: int = 0  # rows


def chosen(names: Sequence[str], large: bool) -> list[str]:
    """The named figures and studies, or all. `large` adds those of their twins that reach 10^6 nodes."""
    known = sorted([*ILLUSTRATIONS, *bundled_studies()])
    for name in names:
        if name not in known:
            raise unknown("figure or study", name, known)
    usual = list(names) or [name for name in known if not name.endswith(_LARGE)]
    twins = [name + _LARGE for name in usual if large and name + _LARGE in known]
    return list(dict.fromkeys([*usual, *twins]))


def reproduce(name: str, out: Path, workers: int | None = None, ray: str | None = None) -> Outcome:
    """Draw out/NAME.png. A study first computes whatever its run folder, out/NAME, lacks."""
    picture = out / f"{name}.png"
    if name in ILLUSTRATIONS:
        save_figure(ILLUSTRATIONS[name](), picture)
        return Outcome([picture])
    run = run_sweep(bundled_studies()[name], out / name, workers, ray)
    failed = run.table["status"].to_pylist().count("failed")
    run.plot(picture, exact=has_exact_risk(run))
    slopes = slope_table(run)
    return Outcome(
        [picture] if slopes is None else [picture, save_slopes(slopes, out / name)], slopes, failed
    )


def exact_curve(metric: str, point: Values) -> tuple[str, float]:
    """The estimator whose risk is known, and that risk at a stored grid point of regression on `lpm`."""
    if metric != "mse":
        raise NotApplicable(f"the exact risk is GNW's mse, not its {metric}")
    if point["scoring"] == "smooth":
        raise NotApplicable(
            'the exact risk leaves a node\'s own label out, which scoring = "smooth" does not'
        )
    if point.get("missing") not in (None, "random"):
        raise NotApplicable(
            f"the exact risk needs labels that are missing at random, not by {point['missing']}"
        )
    options = options_of(lpm)
    parameters = {name: point[name] for name in options if point.get(name) is not None}
    for name, value in parameters.items():
        if options[name].pluggable and value not in options[name].choices:
            raise NotApplicable(f"the exact risk needs a built-in {name}, and this run has {value}")
    n, x = parameters["n"], parameters.pop("x", None)
    # A pointwise study hides one label under either scoring.
    hidden = held_out_count(point["holdout"], n) if point["scoring"] == "holdout" and x is None else 1
    return "gnw", gnw_risk(
        labelled=n - hidden, fallback=point["fallback"], x=x and json.loads(x), **parameters
    )


def has_exact_risk(run: Run) -> bool:
    return "gnw" in run.manifest.variants and run.manifest.plot.get("metric", "mse") == "mse"


def slope_table(run: Run) -> pa.Table | None:
    """Log-log slopes of the study's figure, with 95% intervals. None if it is not a rate study."""
    axis = run.manifest.plot.get("x")
    if axis not in _RATE_AXES:
        return None
    table = run.summary(run.manifest.plot.get("metric", "mse"), slope=axis)
    if not has_exact_risk(run) or run.manifest.axes != [axis]:
        return table
    exact = _exact_slope(run, axis)
    column = [exact if label == "gnw" else None for label in table["estimator"].to_pylist()]
    return table.add_column(table.column_names.index("points"), "exact", pa.array(column))


def save_slopes(table: pa.Table, folder: Path) -> Path:
    """Write slopes.csv. If that holds something else, write slopes-2.csv, and so on."""
    content = format_table(table, "csv").encode()
    paths = (folder / ("slopes.csv" if copy == 1 else f"slopes-{copy}.csv") for copy in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
    path.write_bytes(content)
    return path


def _exact_slope(run: Run, axis: str) -> float:
    points = run.table.group_by(list(run.manifest.parameters), use_threads=False).aggregate([]).to_pylist()
    risks = [exact_curve("mse", run.manifest.task.fixed | point)[1] for point in points]
    return float(np.polyfit(np.log([point[axis] for point in points]), np.log(risks), 1)[0])
