"""Run folders made by hand, so that the analysis is tested on numbers that are known."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lpmsim
from lpmsim.engine.manifest import Manifest, StoredVariant
from lpmsim.engine.store import row_schema

TYPES = {bool: "bool", int: "int64", float: "float64", str: "string"}
AWKWARD = [
    "plain",
    "_under_score_",
    "$\\frac{$ 50% & #1",
    "[bold]a|b[/bold]",
    "*x* `y` <b> ~~z~~ ^",
    '=HYPERLINK("x"), y',
    "@SUM(1)",
    "\u03c4 \u00e9 \u00fe",
]


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def make_run(folder, points, outcome, estimators=("a", "b"), seeds=4, parts=1, shuffle=0, **manifest):
    """`outcome(point, label, seed)` gives a row's mse, or a dict of its columns, or None for no row.

    An estimator is a label, or a family and its option values.
    """
    variants = {}
    for estimator in estimators:
        family, axes = (estimator, {}) if isinstance(estimator, str) else estimator
        label = family + (f"[{', '.join(f'{key}={value}' for key, value in axes.items())}]" if axes else "")
        variants[label] = StoredVariant(name=family, family=family, axes=axes, options=axes, code={})
    rows = []
    for (number, point), seed, label in product(enumerate(points), range(seeds), variants):
        if (row := outcome(point, label, seed)) is not None:
            keys = {"point": number * 7919 % 100_003, "seed": seed, "estimator": label, "status": "ok"}
            rows.append(point | keys | (row if isinstance(row, dict) else {"mse": row}))
    kinds = {key: type(value) for point in points for key, value in point.items() if value is not None}
    defaults = {
        **{
            "name": "study",
            "model": "lpm",
            "task": "regression",
            "scoring": "loo",
            "holdout": 0.2,
            "seed": 0,
        },
        **{"code": {}, "follows": {}, "plot": {}, "planned_rows": len(rows), "variants": variants},
        "parameters": {key: TYPES[kinds.get(key, float)] for key in points[0]},
        "metrics": {"mse": "float64", "tau": "float64", "error": "float64"},
        "axes": [key for key in points[0] if len({point[key] for point in points}) > 1],
    }
    described = Manifest(**defaults | manifest)
    (folder / "results").mkdir(parents=True)
    (folder / "run.json").write_text(described.model_dump_json())
    table = pa.Table.from_pylist(rows, row_schema(described))
    for number, chosen in enumerate(
        np.array_split(np.random.default_rng(shuffle).permutation(len(rows)), parts)
    ):
        if len(chosen):
            pq.write_table(table.take(chosen), folder / "results" / f"part-{number:06d}.parquet")
    return lpmsim.load(folder)


def noisy(seed=0):
    """An outcome of independent positive values."""
    rng = np.random.default_rng(seed)
    return lambda point, label, seed: rng.gamma(8) / 8


def figure_6(folder):
    """Four panels in which h_g follows tau_cv = sigma2 / (10 m)."""
    points = [
        point | {"h_g": point["h_g_times"] * point["sigma2"] / (10 * point["m"]), "h_g_power": 1.0}
        for point in grid(h_g_times=[0.1, 1.0, 10.0], m=[1, 2], sigma2=[0.5, 1.5])
    ]
    return make_run(folder, points, noisy(), axes=["h_g_times", "m", "sigma2"], follows={"h_g": "tau_cv"})


def rate_points():
    return [{"n": n, "h_g": n ** (-1 / 3), "h_g_times": 1.0, "h_g_power": -1 / 3} for n in (100, 200, 400)]
