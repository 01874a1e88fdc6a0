"""Monte-Carlo studies on random graphs, and the same methods for your own graphs.

Studies: run_sweep, load, merge, draw_sample.
Your own graph: predict, prediction_report, estimate_graphon, estimate_matrix, read_graph, as_graph.
Your own methods: estimator, model, task, metric, check_estimator, shared, hop_distances, embed.

Names load on first use, so that `lpmsim --help` imports no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lpmsim.version import __version__ as __version__

if TYPE_CHECKING:
    from lpmsim import theory as theory
    from lpmsim.analysis.run import Run as Run
    from lpmsim.analysis.run import load as load
    from lpmsim.core.convert import as_graph as as_graph
    from lpmsim.core.declarations import Metric as Metric
    from lpmsim.core.declarations import Size as Size
    from lpmsim.core.declarations import estimator as estimator
    from lpmsim.core.declarations import metric as metric
    from lpmsim.core.declarations import model as model
    from lpmsim.core.declarations import task as task
    from lpmsim.core.errors import InputError as InputError
    from lpmsim.core.errors import NotApplicable as NotApplicable
    from lpmsim.core.graph import Graph as Graph
    from lpmsim.core.matrices import BlockMatrix as BlockMatrix
    from lpmsim.core.matrices import FactoredMatrix as FactoredMatrix
    from lpmsim.core.replicate import shared as shared
    from lpmsim.core.sample import Sample as Sample
    from lpmsim.core.sample import Setting as Setting
    from lpmsim.core.sample import Trial as Trial
    from lpmsim.engine.cell import draw_sample as draw_sample
    from lpmsim.engine.inspection import check_estimator as check_estimator
    from lpmsim.engine.manifest import Manifest as Manifest
    from lpmsim.engine.sweep import merge as merge
    from lpmsim.engine.sweep import run_sweep as run_sweep
    from lpmsim.files.graphs import read_graph as read_graph
    from lpmsim.geometry.embedding import embed as embed
    from lpmsim.geometry.shortest_paths import hop_distances as hop_distances
    from lpmsim.models.lpm import sample_lpm as sample_lpm
    from lpmsim.tasks.communities.find import find_communities as find_communities
    from lpmsim.tasks.communities.find import fit_communities as fit_communities
    from lpmsim.tasks.communities.fit import BlockFit as BlockFit
    from lpmsim.tasks.graphon.estimate import estimate_graphon as estimate_graphon
    from lpmsim.tasks.graphon.estimate import estimate_matrix as estimate_matrix
    from lpmsim.tasks.graphon.fit import GraphonFit as GraphonFit
    from lpmsim.tasks.graphon.fit import Posterior as Posterior
    from lpmsim.tasks.links.missing import missing_links as missing_links
    from lpmsim.tasks.links.missing import score_links as score_links
    from lpmsim.tasks.regression.predict import PredictionReport as PredictionReport
    from lpmsim.tasks.regression.predict import fit_regression as fit_regression
    from lpmsim.tasks.regression.predict import predict as predict
    from lpmsim.tasks.regression.predict import prediction_report as prediction_report
    from lpmsim.tasks.regression.scoring import Prediction as Prediction

_HOMES = {
    "analysis.run": ["Run", "load"],
    "core.convert": ["as_graph"],
    "core.declarations": ["Metric", "Size", "estimator", "metric", "model", "task"],
    "core.errors": ["InputError", "NotApplicable"],
    "core.graph": ["Graph"],
    "core.matrices": ["BlockMatrix", "FactoredMatrix"],
    "core.replicate": ["shared"],
    "core.sample": ["Sample", "Setting", "Trial"],
    "engine.cell": ["draw_sample"],
    "engine.inspection": ["check_estimator"],
    "engine.manifest": ["Manifest"],
    "engine.sweep": ["merge", "run_sweep"],
    "files.graphs": ["read_graph"],
    "geometry.embedding": ["embed"],
    "geometry.shortest_paths": ["hop_distances"],
    "models.lpm": ["sample_lpm"],
    "tasks.communities.find": ["find_communities", "fit_communities"],
    "tasks.communities.fit": ["BlockFit"],
    "tasks.graphon.estimate": ["estimate_graphon", "estimate_matrix"],
    "tasks.graphon.fit": ["GraphonFit", "Posterior"],
    "tasks.links.missing": ["missing_links", "score_links"],
    "tasks.regression.predict": ["PredictionReport", "fit_regression", "predict", "prediction_report"],
    "tasks.regression.scoring": ["Prediction"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = sorted([*_HOME_OF, "theory"])


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("lpmsim.theory")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'lpmsim' has no attribute {name!r}")
    return getattr(import_module(f"lpmsim.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
