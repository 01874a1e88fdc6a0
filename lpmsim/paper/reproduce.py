"""The source works' figures and rate studies, each into its own picture and run folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from lpmsim.analysis.run import Run
from lpmsim.analysis.tables import format_table
from lpmsim.core.declarations import Values
from lpmsim.core.errors import NotApplicable, unknown
from lpmsim.core.figures import save_figure
from lpmsim.core.options import options_of
from lpmsim.engine.study import bundled_studies
from lpmsim.engine.sweep import run_sweep
from lpmsim.models.lpm import lpm
from lpmsim.paper.illustrations import ILLUSTRATIONS
from lpmsim.tasks.regression.task import held_out_count
from lpmsim.theory import gnw_risk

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
