"""One estimator for any graph: four smoothers, stacked on their cross-validated predictions."""

import numpy as np

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.graph import Graph
from lpmsim.geometry.mle import MAX_REFINED_NODES, positions_of_any_dimension
from lpmsim.geometry.shortest_paths import Embedding
from lpmsim.smoothing.gaussian_process import gaussian_process
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.stacking import Folds, informed, stacking_weights
from lpmsim.smoothing.windows import Labels
from lpmsim.tasks.regression.task import Prediction

# (penalty times the mean degree, pull towards the mean): they reach from a few hops to tens of them.
_LAPLACIAN_SETTINGS = ((0.3, 0.03), (0.3, 0.001), (3.0, 0.01), (30.0, 0.03))
_HEDGE = 1  # which of those is the best single guess
_FEW_LABELLED_EDGES = 1500
_NEIGHBOURHOOD_PENALTIES = (0.3, 3.0)
_TOLERANCE = 2e-3
_MOST_LANDMARKS = 512


def _memory(size: Size, options: Values) -> float:
    return 2500.0 * size.n + 200 * size.edges + 3.0 * min(size.n, MAX_REFINED_NODES) ** 2 + 3e7


@estimator(loo=True, memory=_memory)
def auto(graph: Graph, labels: np.ndarray, rng: np.random.Generator) -> Prediction:
    """Smoothers on latent positions, edges, common neighbours and degrees, combined by cross-validation."""
    y = Labels.of(labels)
    covered = informed(graph, labels)
    spread = np.abs(y.centred).max(initial=0)
    if spread == 0 or not covered.any():
        return Prediction(np.where(covered, y.centre, np.nan))
    scaled = np.where(y.known, y.centred / spread, np.nan)
    others_mean = -y.centred / spread / (y.known.sum() - 1)

    folds = Folds.of(scaled, rng)
    embedding = positions_of_any_dimension(graph)
    members = _members(graph, embedding, scaled, folds, rng)
    names = np.array([name for name, family in members.items() for _ in family])
    departures = np.column_stack([member * covered for family in members.values() for member in family])
    weights = stacking_weights(
        departures, scaled - others_mean, folds, *_presets(names, graph, y.known.sum())
    )
    stacked = others_mean + (departures * weights[folds.fold_of]).sum(1)

    extras = {f"weight_{name}": float(weights[-1, names == name].sum()) for name in members}
    extras["dimension"] = embedding.positions.shape[1]
    return Prediction(np.where(covered, y.centre + spread * stacked, np.nan), extras=extras)


def _members(
    graph: Graph, embedding: Embedding, labels: np.ndarray, folds: Folds, rng: np.random.Generator
) -> dict[str, list[np.ndarray]]:
    """Each smoother's predictions of how far nodes lie from the mean label, made without their own labels."""
    candidates = np.flatnonzero(~np.isnan(labels) & (graph.degrees > 0))
    landmarks = rng.permutation(candidates)[: min(int(7 * np.sqrt(len(candidates))), _MOST_LANDMARKS)]
    one_group, fewer_landmarks = np.zeros_like(embedding.groups), landmarks[: len(landmarks) // 2 + 1]
    ridge, mean_degree = GraphRidge(graph, folds), graph.degrees.mean()
    return {
        "positions": [gaussian_process(embedding.positions, embedding.groups, labels, landmarks)],
        "degrees": [gaussian_process(_degree_profile(graph), one_group, labels, fewer_landmarks)],
        "laplacian": [
            folds.held_out(ridge.laplacian(penalty / mean_degree, pull, _TOLERANCE))
            for penalty, pull in _LAPLACIAN_SETTINGS
        ],
        "neighbourhoods": [
            folds.held_out(ridge.neighbourhoods(penalty, _TOLERANCE)) for penalty in _NEIGHBOURHOOD_PENALTIES
        ],
    }


def _presets(names: np.ndarray, graph: Graph, labels: float) -> tuple[np.ndarray, np.ndarray]:
    """Weights to fall back on, and their odds: positions alone, or half and half with Laplacian smoothing.

    With few edges and labels, positions are rough and the data cannot tell, so hedging is the safer bet.
    """
    positions, laplacian = np.eye(len(names))[[0, np.flatnonzero(names == "laplacian")[_HEDGE]]]
    hedging = (_FEW_LABELLED_EDGES / (labels * graph.degrees.mean())) ** 2
    return np.array([positions, (positions + laplacian) / 2]), np.array([1.0, hedging])


def _degree_profile(graph: Graph) -> np.ndarray:
    """n x 3, standardised: the log degree, and its expectation after one and two steps of a random walk."""
    columns = [np.log1p(graph.degrees)]
    for _ in range(2):
        columns.append(graph.adjacency @ columns[-1] / graph.degrees.clip(1))
    profile = np.column_stack(columns)
    return profile / profile.std(0).clip(1e-3)
