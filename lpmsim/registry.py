"""The built-in names. Each is imported when a study first uses it, so the engine imports no science."""

from pkgutil import resolve_name
from typing import Any

from lpmsim.core.declarations import model_traits
from lpmsim.core.errors import unknown

MODELS = {
    "lpm": "models.lpm:lpm",
    "sbm": "models.sbm:sbm",
    "dcsbm": "models.sbm:dcsbm",
    "rdpg": "models.graphon:rdpg",
    "graphon": "models.graphon:graphon",
    "bicluster": "models.matrices:bicluster",
    "design-1d": "models.matrices:design_1d",
    "design-2d": "models.matrices:design_2d",
    "file": "models.file:file",
}

# The first is the default for a model that names none.
TASKS = {
    "regression": "tasks.regression.task:regression",
    "graphon": "tasks.graphon.task:graphon",
    "links": "tasks.links.task:links",
    "communities": "tasks.communities.task:communities",
}

ESTIMATORS = {
    "regression": {
        "nw-oracle": "tasks.regression.estimators:nw_oracle",
        "nw-perturbed": "tasks.regression.estimators:nw_perturbed",
        "gnw": "tasks.regression.estimators:gnw",
        "enw-sp": "tasks.regression.estimators:enw_sp",
        "enw-spectral": "tasks.regression.estimators:enw_spectral",
        "enw-rgg": "tasks.regression.estimators:enw_rgg",
        "enw-lar": "tasks.regression.estimators:enw_lar",
        "enw-hops": "tasks.regression.estimators:enw_hops",
        "enw": "tasks.regression.estimators:enw",
        "enw-mle": "tasks.regression.estimators:enw_mle",
        "laplacian": "tasks.regression.estimators:laplacian",
        "linear": "tasks.regression.covariates:linear",
        "cohesion": "tasks.regression.covariates:cohesion",
        "convolution": "tasks.regression.covariates:convolution",
        "residual-propagation": "tasks.regression.covariates:residual_propagation",
        "mean": "tasks.regression.estimators:mean",
        "auto": "tasks.regression.auto:auto",
    },
    "graphon": {
        "block-oracle": "tasks.graphon.estimators:block_oracle",
        "least-squares": "tasks.graphon.estimators:least_squares",
        "bayes": "tasks.graphon.bayes:bayes",
        "usvt": "tasks.graphon.estimators:usvt",
        "nbs": "tasks.graphon.estimators:nbs",
        "mean": "tasks.graphon.estimators:mean",
        "auto": "tasks.graphon.auto:auto",
    },
    "links": {
        "common-neighbours": "tasks.links.estimators:common_neighbours",
        "resource-allocation": "tasks.links.estimators:resource_allocation",
        "katz": "tasks.links.estimators:katz",
        "link-oracle": "tasks.links.estimators:link_oracle",
        "auto": "tasks.links.estimators:auto",
    },
    "communities": {
        "spectral": "tasks.communities.estimators:spectral",
        "bethe-hessian": "tasks.communities.estimators:bethe_hessian",
        "bp-oracle": "tasks.communities.estimators:bp_oracle",
        "auto": "tasks.communities.estimators:auto",
    },
}

# For `lpmsim plot --exact`, by model and task: the curve that theory gives.
EXACT_CURVES = {("lpm", "regression"): "paper:exact_curve"}

# What `lpmsim check` tries an estimator on, if its task has no examples of its own.
EXAMPLES = {
    "a connected graph": {"model": {"name": "lpm", "n": 50, "h_g": 0.15}},
    "a graph with isolated nodes": {"model": {"name": "lpm", "n": 50, "h_g": 0.01}},
    "a nearly complete graph": {"model": {"name": "lpm", "n": 50, "h_g": 5.0}},
}


def built_in(table: dict[str, str], kind: str, name: str) -> Any:
    """The object that `name` stands for in one of the tables above."""
    if name.lower() not in table:
        raise unknown(kind, name, table)
    return resolve_name(f"lpmsim.{table[name.lower()]}")


def examples_for(task: str) -> dict[str, Any]:
    """`EXAMPLES` or, for a built-in task that their model does not serve, the first model that does."""
    serving = [name for name in MODELS if task in model_traits(built_in(MODELS, "model", name)).tasks]
    return EXAMPLES if not serving or "lpm" in serving else {f"the {serving[0]} model": {"model": serving[0]}}


def estimators_for(task: str) -> dict[str, str]:
    """A user's task may use any built-in estimator. Where tasks share a name, "graphon.auto" tells which."""
    if task in ESTIMATORS:
        return ESTIMATORS[task]
    names: dict[str, str] = {}
    for owner, table in ESTIMATORS.items():
        names |= {f"{owner}.{name}" if name in names else name: home for name, home in table.items()}
    return names
