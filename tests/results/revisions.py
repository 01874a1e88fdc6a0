"""A few rows of every built-in model, task and estimator, recorded with their revisions.

Run this module to record what is new or has a new revision. It changes no other record.
"""

import json
from itertools import product
from pathlib import Path

from lpmsim import NotApplicable, registry
from lpmsim.core.declarations import estimator_traits, model_traits
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from lpmsim.machine import environment, use_one_thread

HERE = Path(__file__).parent
RECORD = HERE / "revisions.json"
SEEDS = 3

# Small settings, where the defaults are large or there are none.
PARAMETERS = {
    "bicluster": {"n": 30, "m": 20},
    "design-2d": {"n": 12},
    "file": {
        "graph": str(HERE / "ring-edges.csv"),
        "labels": str(HERE / "ring-nodes.csv"),
        "column": "group",
    },
}
OPTIONS = {"enw": {"positions": f"{HERE / 'degree_positions.py'}:degrees"}, "bayes": {"chains": 1}}
# Every estimator runs on these; every other model gets one estimator, which sees all of its sample.
MAIN_MODELS = {
    "regression": [{"name": "lpm", "h_g": 0.2, "covariates": 2}],
    "graphon": [{"name": "sbm", "k": 2}, {"name": "bicluster"}],
    "communities": [{"name": "dcsbm"}],
}
WITNESSES = {"regression": "gnw", "graphon": "usvt", "links": "katz", "communities": "spectral"}


def cases():
    """By key: a study of one estimator at one grid point."""
    found = {}
    for task, estimators in registry.ESTIMATORS.items():
        serving = [name for name in registry.MODELS if task in model_traits(built_in_model(name)).tasks]
        pairs = [({"name": name}, WITNESSES.get(task, next(iter(estimators)))) for name in serving]
        pairs += product(MAIN_MODELS.get(task, [{"name": serving[0]}]), estimators)
        for model, estimator in pairs:
            found[f"{task} / {' '.join(map(str, model.values()))} / {estimator}"] = {
                "task": task,
                "model": PARAMETERS.get(model["name"], {"n": 80}) | model,
                "estimators": [{"name": estimator, **OPTIONS.get(estimator, {})}],
            }
    return found


def built_in_model(name):
    return registry.built_in(registry.MODELS, "model", name)


def revisions(plan):
    estimator = estimator_traits(plan.variants[0].component.function)
    return [plan.traits.revision, plan.models[0].traits.revision, estimator.revision]


def computed(plan):
    """Each defined metric's values over the seeds."""
    try:
        plan.memory  # noqa: B018
        cells = [Cell(plan, 0, seed) for seed in range(SEEDS)]
        rows = [cell.score(plan.variants[0]).metrics | {"edges": cell.facts()[0]} for cell in cells]
    except NotApplicable:
        return {}
    return {
        name: [row[name] for row in rows] for name in rows[0] if any(row[name] is not None for row in rows)
    }


def numerics():
    """What the last bits of a result can depend on."""
    return " ".join(environment()[key] for key in ("cpu", "numpy", "scipy", "numba"))


def main():
    use_one_thread()
    old, new = json.loads(RECORD.read_text()) if RECORD.exists() else {}, {}
    for key, study in cases().items():
        plan = make_plan(study)
        new[key] = {"revisions": revisions(plan), "numerics": numerics(), "values": computed(plan)}
        if key in old and old[key]["revisions"] == new[key]["revisions"]:
            new[key] = old[key] | {"values": new[key]["values"] | old[key]["values"]}
    lines = (f"{json.dumps(key)}: {json.dumps(record)}" for key, record in new.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
