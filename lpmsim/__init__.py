"""Monte-Carlo studies of node regression and graphon estimation on random graphs.

Public names load on first use, so that `lpmsim --help` imports no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lpmsim.version import __version__ as __version__

if TYPE_CHECKING:
    from lpmsim import theory as theory
    from lpmsim.analysis.run import Run as Run
    from lpmsim.analysis.run import load as load
    from lpmsim.core.convert import as_graph as as_graph
    from lpmsim.core.declarations import Size as Size
    from lpmsim.core.declarations import estimator as estimator
    from lpmsim.core.declarations import model as model
    from lpmsim.core.errors import InputError as InputError
    from lpmsim.core.errors import NotApplicable as NotApplicable
    from lpmsim.core.graph import Graph as Graph
    from lpmsim.core.sample import Sample as Sample
    from lpmsim.core.sample import Setting as Setting
    from lpmsim.engine.check import check_estimator as check_estimator
    from lpmsim.engine.sweep import run_sweep as run_sweep
    from lpmsim.files.graphs import read_graph as read_graph
    from lpmsim.geometry.embedding import embed as embed
    from lpmsim.geometry.hops import hop_distances as hop_distances
    from lpmsim.models.lpm import sample_lpm as sample_lpm
    from lpmsim.tasks.graphon.estimate import estimate_graphon as estimate_graphon
    from lpmsim.tasks.graphon.estimate import estimate_matrix as estimate_matrix
    from lpmsim.tasks.regression.predict import predict as predict
    from lpmsim.tasks.regression.report import prediction_report as prediction_report
    from lpmsim.tasks.regression.task import Prediction as Prediction

_HOMES = {
    "Graph": "core.graph",
    "InputError": "core.errors",
    "NotApplicable": "core.errors",
    "Prediction": "tasks.regression.task",
    "Run": "analysis.run",
    "Sample": "core.sample",
    "Setting": "core.sample",
    "Size": "core.declarations",
    "as_graph": "core.convert",
    "check_estimator": "engine.check",
    "embed": "geometry.embedding",
    "estimate_graphon": "tasks.graphon.estimate",
    "estimate_matrix": "tasks.graphon.estimate",
    "estimator": "core.declarations",
    "hop_distances": "geometry.hops",
    "load": "analysis.run",
    "model": "core.declarations",
    "predict": "tasks.regression.predict",
    "prediction_report": "tasks.regression.report",
    "read_graph": "files.graphs",
    "run_sweep": "engine.sweep",
    "sample_lpm": "models.lpm",
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("lpmsim.theory")
    if name not in _HOMES:
        raise AttributeError(f"module 'lpmsim' has no attribute {name!r}")
    return getattr(import_module(f"lpmsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "theory", "__version__"]
