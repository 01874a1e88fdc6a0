"""The estimators that use the graph alone: local averages, and Laplacian smoothing."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Count, Dimension, NonNegative, Positive, Size, Steps, Values, estimator
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.replicate import shared
from lpmsim.core.sample import DEFAULT_SETTING, Setting
from lpmsim.geometry.mle import STEPS, mle_memory, mle_positions, positions_of_any_dimension
from lpmsim.geometry.points import angles_of, on_circle
from lpmsim.geometry.shortest_paths import (
    MOST_NODES,
    Embedding,
    HopMethod,
    hop_distances,
    sp_memory,
    sp_positions,
)
from lpmsim.geometry.special_cases import lar_memory, lar_positions, rgg_memory, rgg_positions
from lpmsim.geometry.spectral import spectral_memory, spectral_positions
from lpmsim.kernels.adjacency import neighbour_sums
from lpmsim.kernels.jit import one_blas_thread
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.nadaraya_watson import (
    KERNELS,
    KernelName,
    Labels,
    Smoothed,
    as_lengths,
    nadaraya_watson,
    nadaraya_watson_on_distances,
    smoothing_memory,
)
from lpmsim.smoothing.stacking import FOLDS, Folds, informed
from lpmsim.tasks.regression.scoring import Prediction
from lpmsim.tasks.regression.task import WithoutPositions

_FEWEST_TO_SHARE = 500  # nodes; with fewer, keeping an average costs more than making it again
_MOST_CHOSEN_DIMENSIONS = 4  # past it, averaging visits most pairs

Disconnected = Literal["components", "skip"]


@estimator(loo=True, smooth=True, memory=lambda size, options: 48 * size.n)
def mean(
    graph: Graph, labels: np.ndarray, rng: np.random.Generator, setting: Setting = DEFAULT_SETTING
) -> np.ndarray:
    """The mean of the known labels."""
    y = Labels.of(labels)
    others = np.column_stack([y.known.sum() - y.known, y.centred.sum() - y.centred])
    return y.averages(others, own_label=setting.scoring == "smooth")


@estimator(loo=True, smooth=True, memory=lambda size, options: 80 * size.n)
def gnw(
    graph: Graph, labels: np.ndarray, rng: np.random.Generator, setting: Setting = DEFAULT_SETTING
) -> np.ndarray:
    """Graphical Nadaraya-Watson: the mean label of a node's neighbours."""
    y = Labels.of(labels)
    totals = neighbour_sums(graph.indptr, graph.indices, y.known, y.centred)
    return y.averages(totals, own_label=setting.scoring == "smooth")


def skip_if_disconnected(pieces: int, disconnected: Disconnected) -> None:
    if disconnected == "skip" and pieces > 1:
        raise NotApplicable("the graph is disconnected")


def nw_on_embedding(
    embedding: Embedding,
    labels: np.ndarray,
    setting: Setting,
    kernel: KernelName = "epanechnikov",
    tau: float | None = None,
    disconnected: Disconnected = "components",
    aligned: bool = False,
) -> Prediction:
    """Average within each group under one bandwidth, cross-validated unless `tau` is given."""
    positions, circular = embedding.positions, embedding.circular
    groups = embedding.groups if np.count_nonzero(embedding.groups) else None
    skip_if_disconnected(1 if groups is None else int(groups.max()) + 1, disconnected)
    own_label = setting.scoring == "smooth"
    fit = nadaraya_watson(
        positions, labels, groups=groups, circular=circular, kernel=kernel, tau=tau, own_label=own_label
    )
    return Prediction(
        fit.values,
        fit.tau,
        positions,
        extras=_extras(fit, tau),
        groups=groups,
        circular=circular,
        aligned=aligned,
        M1=KERNELS[kernel].M1,
    )


def nw_on_distances(
    distances: np.ndarray, labels: np.ndarray, setting: Setting, kernel: KernelName, tau: float | None
) -> Prediction:
    """The same for an n x n matrix, in which infinity, or an unsigned type's maximum, is unreachable."""
    own_label = setting.scoring == "smooth"
    fit = nadaraya_watson_on_distances(distances, labels, kernel=kernel, tau=tau, own_label=own_label)
    row = as_lengths(distances[0 if setting.targets is None else setting.targets[0]])
    return Prediction(fit.values, fit.tau, distances=row, extras=_extras(fit, tau), M1=KERNELS[kernel].M1)


def _extras(fit: Smoothed, given_tau: float | None) -> dict[str, float]:
    return {"tau_at_edge": float(fit.at_edge)} if given_tau is None else {}


def _oracle_memory(size: Size, options: Values) -> float:
    return smoothing_memory(size.n, size.d, options["kernel"])


def _true_positions(n: int, setting: Setting) -> Embedding:
    if setting.truth is None or setting.truth.positions is None:
        raise NotApplicable("it needs the true latent positions, which these data do not have")
    return Embedding(setting.truth.positions, np.zeros(n, np.int32), setting.truth.circular)


@estimator(loo=True, smooth=True, oracle=True, memory=_oracle_memory)
def nw_oracle(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
) -> Prediction:
    """A kernel average of the labels (Nadaraya-Watson) over the true positions."""
    # It does not see the edges, so cells that differ only in those can share it.
    arguments = _true_positions(graph.n, setting), labels, Setting(setting.scoring), kernel, tau
    average = partial(nw_on_embedding, aligned=True)
    return shared(average, *arguments) if graph.n >= _FEWEST_TO_SHARE else average(*arguments)


@estimator(loo=True, smooth=True, oracle=True, memory=_oracle_memory)
def nw_perturbed(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    delta: NonNegative = 0.05,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
) -> Prediction:
    """A kernel average over the true positions, each moved at random by up to `delta`."""
    truth = _true_positions(graph.n, setting)
    if truth.circular:
        moved = on_circle(angles_of(truth.positions) + delta * rng.uniform(-1, 1, graph.n))
    else:
        # Dropping two coordinates of a uniform point on a sphere leaves a uniform point in the ball.
        normals = rng.standard_normal((graph.n, truth.positions.shape[1] + 2))
        moved = truth.positions + delta * normals[:, 2:] / np.linalg.norm(normals, axis=1, keepdims=True)
    return nw_on_embedding(truth._replace(positions=moved), labels, setting, kernel, tau, aligned=True)


def _enw(first_stage: Callable[[Size, Values], float], revision: int = 1) -> Callable[[Any], Any]:
    """Declare an ENW estimator, given the peak bytes of its first stage."""

    def memory(size: Size, options: Values) -> float:
        averaging = smoothing_memory(size.n, options.get("d") or size.d, options["kernel"])
        return first_stage(size, options) + averaging

    return estimator(loo=True, smooth=True, memory=memory, revision=revision)


def _dimension(graph: Graph, setting: Setting, d: int | None, landmarks: int | None = None) -> int:
    """The user's, else the model's, else the one that the edges call for."""
    if d or not isinstance(setting, WithoutPositions):
        return d or setting.d
    found = positions_of_any_dimension(graph).positions.shape[1]
    return min(found, _MOST_CHOSEN_DIMENSIONS, landmarks - 1 if landmarks else found) or 1


def _reporting_dimension(prediction: Prediction, setting: Setting, d: int | None) -> Prediction:
    if d is None and isinstance(setting, WithoutPositions) and prediction.positions is not None:
        prediction.extras["dimension"] = prediction.positions.shape[1]
    return prediction


def _hops_memory(method: Callable[..., float], size: Size, options: Values) -> float:
    if options["landmarks"] and options["hops"] != "bfs":
        raise InputError(
            f'hops = "{options["hops"]}" has no effect with landmarks, which use a search from each'
        )
    return method(size.n, size.edges, options["landmarks"], options["hops"], options["d"] or size.d)


@_enw(partial(_hops_memory, sp_memory))
def enw_sp(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
    d: Dimension | None = None,
    disconnected: Disconnected = "components",
    hops: HopMethod = "bfs",
    landmarks: Count | None = None,
) -> Prediction:
    """A kernel average over positions from shortest paths, by classical multidimensional scaling."""
    embedding = sp_positions(graph, _dimension(graph, setting, d, landmarks), hops=hops, landmarks=landmarks)
    return _reporting_dimension(
        nw_on_embedding(embedding, labels, setting, kernel, tau, disconnected), setting, d
    )


@_enw(partial(_hops_memory, spectral_memory))
def enw_spectral(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    q: Positive | None = None,
    rho_0: NonNegative = 0.01,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
    d: Dimension | None = None,
    disconnected: Disconnected = "components",
    hops: HopMethod = "bfs",
    landmarks: Count | None = None,
) -> Prediction:
    """As `enw-sp`, on a narrower graph: the pairs whose denoised adjacency is at least `q`."""
    skip_if_disconnected(graph.components, disconnected)
    embedding = spectral_positions(
        graph, _dimension(graph, setting, d, landmarks), q=q, rho_0=rho_0, hops=hops, landmarks=landmarks
    )
    return _reporting_dimension(
        nw_on_embedding(embedding, labels, setting, kernel, tau, disconnected), setting, d
    )


@_enw(lambda size, options: rgg_memory(size.n, size.edges, options["landmarks"], options["d"] or size.d))
def enw_rgg(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
    d: Dimension | None = None,
    disconnected: Disconnected = "components",
    landmarks: Count | None = None,
) -> Prediction:
    """A kernel average over positions from hops and common neighbours, for a random geometric graph."""
    embedding = rgg_positions(graph, _dimension(graph, setting, d, landmarks), landmarks=landmarks)
    return _reporting_dimension(
        nw_on_embedding(embedding, labels, setting, kernel, tau, disconnected), setting, d
    )


@_enw(lambda size, options: lar_memory(size.n, size.edges), revision=2)
def enw_lar(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    split: bool = False,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
    disconnected: Disconnected = "components",
) -> Prediction:
    """A kernel average over positions on the circle, from the Localize and Refine algorithm."""
    embedding = lar_positions(graph, setting.d, split=split)
    return nw_on_embedding(embedding, labels, setting, kernel, tau, disconnected)


def _own_algorithm_memory(size: Size, options: Values) -> float:
    _check_one_algorithm(options["positions"], options["distances"])
    return 0.0 if options["distances"] is None else 8.0 * size.n**2


def _check_one_algorithm(positions: object, distances: object) -> None:
    if (positions is None) == (distances is None):
        raise InputError('enw needs one of positions = "mine.py:function" and distances = "mine.py:function"')


@_enw(_own_algorithm_memory)
def enw(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    positions: Callable[..., Any] | None = None,
    distances: Callable[..., Any] | None = None,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
) -> Prediction:
    """A kernel average over your own `positions(graph)`, n x d, or `distances(graph)`, n x n."""
    _check_one_algorithm(positions, distances)
    if positions is None:
        assert distances is not None
        return nw_on_distances(np.asarray(distances(graph)), labels, setting, kernel, tau)
    found = positions(graph)
    if not isinstance(found, Embedding):
        found = Embedding(np.asarray(found, float), np.zeros(graph.n, np.int32))
    return nw_on_embedding(found, labels, setting, kernel, tau)


def _enw_hops_memory(size: Size, options: Values) -> float:
    limit = MOST_NODES[options["hops"]]
    if size.n > limit:
        raise InputError(
            f"enw-hops holds all pairwise distances, so it takes at most {limit:,} nodes, not {size.n:,}. "
            "Use enw-sp with the option landmarks"
        )
    return 4.0 * size.n**2 + 24 * size.edges + 2e7


@estimator(loo=True, smooth=True, memory=_enw_hops_memory)
def enw_hops(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
    disconnected: Disconnected = "components",
    hops: HopMethod = "bfs",
) -> Prediction:
    """A kernel average over the hop distances from each node, with no positions."""
    skip_if_disconnected(graph.components, disconnected)
    return nw_on_distances(hop_distances(graph, hops), labels, setting, kernel, tau)


@_enw(lambda size, options: mle_memory(size.n, size.edges, options["d"] or size.d), revision=2)
def enw_mle(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    steps: Steps = STEPS,
    kernel: KernelName = "epanechnikov",
    tau: Positive | None = None,
    d: Dimension | None = None,
    disconnected: Disconnected = "components",
) -> Prediction:
    """As `enw-sp`, with positions refined by the likelihood of the edges under a fitted link."""
    embedding = mle_positions(graph, _dimension(graph, setting, d), steps=steps)
    return _reporting_dimension(
        nw_on_embedding(embedding, labels, setting, kernel, tau, disconnected), setting, d
    )


MAX_LEAVE_ONE_OUT_NODES = 4000
_PENALTIES = np.geomspace(0.01, 1e4, 13)  # times the mean degree


def _laplacian_memory(size: Size, options: Values) -> float:
    return 1500.0 * size.n + 100 * size.edges + 16.0 * min(size.n, MAX_LEAVE_ONE_OUT_NODES) ** 2


@estimator(loo=True, smooth=True, memory=_laplacian_memory, revision=2)
def laplacian(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    setting: Setting = DEFAULT_SETTING,
    *,
    penalty: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None,
) -> Prediction:
    """Laplacian smoothing: minimise the squared errors + penalty * the sum over edges of (f_i - f_j)^2.

    A labelled node is predicted without its own label, and without its whole fold past 4,000 nodes or when
    only unlabelled nodes are scored.
    """
    y = Labels.of(labels)
    folds = Folds.of(np.where(y.known, y.centred, np.nan), rng)
    ridge = GraphRidge(graph, folds)
    penalty = penalty or _cross_validated_penalty(graph, folds, ridge)
    covered = informed(graph, labels)
    extras = {"penalty": penalty}
    scores_labelled_nodes = setting.targets is None or y.known[setting.targets].any()
    if scores_labelled_nodes and graph.n <= MAX_LEAVE_ONE_OUT_NODES:
        fitted, held_out = _exact_fit(graph, y, covered, penalty)
    else:
        fits = ridge.laplacian(penalty, pull=0.0, tolerance=1e-5) + folds.means
        fitted, held_out = fits[:, -1], folds.held_out(fits)
        extras["folds"] = FOLDS
    if setting.scoring == "smooth":
        return Prediction(np.where(covered | (y.known > 0), y.centre + fitted, np.nan), extras=extras)
    return Prediction(np.where(covered, y.centre + held_out, np.nan), extras=extras)


def _cross_validated_penalty(graph: Graph, folds: Folds, ridge: GraphRidge) -> float:
    """Try rising penalties, which take ever longer to solve, until two in a row do worse than the best."""
    known = folds.trains[:, -1]
    target = folds.centred[:, -1] + folds.means[-1] - folds.means[folds.fold_of]
    penalties = _PENALTIES / max(graph.degrees.mean(), 1)
    errors = []
    for penalty in penalties:
        fits = ridge.laplacian(penalty, pull=0.0, tolerance=1e-3)
        errors.append(known @ (folds.held_out(fits) - target) ** 2)
        if len(errors) - np.argmin(errors) > 2:
            break
    return float(penalties[np.argmin(errors)])


def _exact_fit(graph: Graph, y: Labels, covered: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The fit to all labels, and its leave-one-out values at `covered` nodes."""
    from scipy.linalg import cho_solve, cholesky
    from scipy.linalg.lapack import dtrtri

    # With the labelled nodes last, their leverages need the inverse of the factor's last corner alone.
    wanted = covered & (y.known > 0)
    order, first = wanted.argsort(kind="stable"), np.count_nonzero(~wanted)
    system = (-penalty * graph.renumbered(order).adjacency).toarray(order="F")
    # Anchoring the components that hold no label keeps the matrix invertible.
    np.fill_diagonal(system, (penalty * graph.degrees + np.where(covered, y.known, 1.0))[order])
    fitted, leverages = np.zeros((2, graph.n))
    with one_blas_thread():
        factor = cholesky(system, lower=True, overwrite_a=True, check_finite=False)
        fitted[order] = cho_solve((factor, True), y.centred[order], check_finite=False)
        if first < graph.n:
            corner = dtrtri(factor[first:, first:], lower=True, overwrite_c=True)[0]
            leverages[wanted] = np.einsum("ij,ij->j", corner, corner)
    return fitted, (fitted - leverages * y.centred) / (1 - leverages)
