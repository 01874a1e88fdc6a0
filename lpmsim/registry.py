"""The built-in models and estimators by name. Each is imported when a study first names it."""

from pkgutil import resolve_name
from typing import Any

from lpmsim.core.errors import unknown

MODELS = {
    "lpm": "models.lpm:lpm",
    "sbm": "models.sbm:sbm",
    "graphon": "models.graphon:graphon",
    "bicluster": "models.matrices:bicluster",
    "design-1d": "models.matrices:design_1d",
    "design-2d": "models.matrices:design_2d",
    "file": "models.file:file",
}

TASKS = {
    "regression": "tasks.regression.task:REGRESSION",
    "graphon": "tasks.graphon.task:GRAPHON",
}

ESTIMATORS = {
    "regression": {
        "nw-oracle": "tasks.regression.averaging:nw_oracle",
        "nw-perturbed": "tasks.regression.averaging:nw_perturbed",
        "gnw": "tasks.regression.averaging:gnw",
        "enw-sp": "tasks.regression.averaging:enw_sp",
        "enw-spectral": "tasks.regression.averaging:enw_spectral",
        "enw-rgg": "tasks.regression.averaging:enw_rgg",
        "enw-lar": "tasks.regression.averaging:enw_lar",
        "enw-hops": "tasks.regression.averaging:enw_hops",
        "enw": "tasks.regression.averaging:enw",
        "enw-mle": "tasks.regression.averaging:enw_mle",
        "laplacian": "tasks.regression.laplacian:laplacian",
        "mean": "tasks.regression.averaging:mean",
        "auto": "tasks.regression.auto:auto",
    },
    "graphon": {
        "block-oracle": "tasks.graphon.least_squares:block_oracle",
        "least-squares": "tasks.graphon.least_squares:least_squares",
        "bayes": "tasks.graphon.bayes:bayes",
        "usvt": "tasks.graphon.rivals:usvt",
        "nbs": "tasks.graphon.rivals:nbs",
        "mean": "tasks.graphon.rivals:mean",
        "auto": "tasks.graphon.auto:auto",
    },
}


def built_in(table: dict[str, str], kind: str, name: str) -> Any:
    """The object that `name` stands for in one of the tables above."""
    if name.lower() not in table:
        raise unknown(kind, name, table)
    return resolve_name(f"lpmsim.{table[name.lower()]}")
