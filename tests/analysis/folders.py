"""Run folders made by hand, so that the analysis is tested on numbers that are known."""

from itertools import product

import numpy as np
import pyarrow as pa

import lpmsim
from lpmsim import Metric
from lpmsim.engine.manifest import Manifest, StoredModel, StoredTask, StoredVariant
from lpmsim.engine.store import Piece, writing

TYPES = {bool: "bool", int: "int64", float: "float64", str: "string"}
METRICS = [
    Metric("mse", "lower", share=False),
    Metric("tau"),
    Metric("error", share=False, signed_error=True),
]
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


def make_run(
    folder,
    points,
    outcome,
    estimators=("a", "b"),
    seeds=4,
    parts=1,
    shuffle=0,
    *,
    metrics=METRICS,
    axes=None,
    follows=None,
    model="lpm",
    fixed=None,
    **manifest,
):
    """`outcome(point, label, seed)` gives a row's first metric, or a dict of its columns, or None for no row.

    An estimator is a label, or a family and its option values. Points with a "model" make several models.
    """
    variants = {}
    for estimator in estimators:
        family, given = (estimator, {}) if isinstance(estimator, str) else estimator
        label = family + (f"[{', '.join(f'{key}={value}' for key, value in given.items())}]" if given else "")
        variants[label] = StoredVariant(name=family, family=family, axes=given, options=given, code={})
    rows = []
    for (number, point), seed, label in product(enumerate(points), range(seeds), variants):
        if (row := outcome(point, label, seed)) is not None:
            keys = {"point": number * 7919 % 100_003, "seed": seed, "estimator": label, "status": "ok"}
            rows.append(point | keys | (row if isinstance(row, dict) else {metrics[0].name: row}))
    models = {}
    for label in dict.fromkeys(point.get("model", model) for point in points):
        own = [point for point in points if point.get("model", model) == label]
        names = [key for key in own[0] if key != "model"]
        tied = {key: base for key, base in (follows or {}).items() if f"{key}_times" in names}
        varying = [key for key in names if key not in tied and len({point[key] for point in own}) > 1]
        models[label] = StoredModel(name=label, code={}, parameters=names, axes=axes or varying, follows=tied)
    kinds = {key: type(value) for point in points for key, value in point.items() if value is not None}
    defaults = {
        "name": "study",
        "seed": 0,
        "models": models,
        "task": StoredTask(name="regression", code={}, options=[], axes=[], follows={}, fixed=fixed or {}),
        "parameters": {key: TYPES[kinds.get(key, float)] for point in points for key in point},
        "metrics": {metric.name: metric for metric in metrics},
        "variants": variants,
        "planned_rows": len(rows),
    }
    described = Manifest(**defaults | manifest)
    table = pa.Table.from_pylist(rows, described.row_schema)
    order = np.random.default_rng(shuffle).permutation(len(rows))
    with writing(folder) as store:
        store.rewrite(described, [Piece(table.take(chosen), []) for chosen in np.array_split(order, parts)])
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


def three_models(folder, outcome=None, estimators=("a", "b"), **more):
    """Each has its own grid and scale, and all range over `share`."""
    shares = {"share": [0.2, 0.4, 0.6, 0.8]}
    points = [
        *grid(model=["plane"], n=[100], h=[0.1, 0.2], **shares),
        *grid(model=["blocks"], n=[500], degree=[10, 30], **shares),
        *grid(model=["incomes"], **shares),
    ]
    rng = np.random.default_rng(0)

    def usual(point, label, seed):
        return rng.gamma(8) * (1e6 if point["model"] == "incomes" else 1)

    return make_run(folder, points, outcome or usual, estimators, **more)


def rate_points():
    return [{"n": n, "h_g": n ** (-1 / 3), "h_g_times": 1.0, "h_g_power": -1 / 3} for n in (100, 200, 400)]
