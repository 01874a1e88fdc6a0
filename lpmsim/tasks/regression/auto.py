"""One estimator for any graph: smoothers on the graph and fits to any covariates, stacked.

Every member predicts a labelled node without its own label, so their errors there can weigh them.
"""

from typing import Any

import numpy as np

from lpmsim.core.declarations import Size, Values, estimator
from lpmsim.core.graph import Graph
from lpmsim.geometry.mle import positions_of_any_dimension
from lpmsim.kernels.jit import in_threads, one_blas_thread
from lpmsim.smoothing.gaussian_process import gaussian_process
from lpmsim.smoothing.graph_ridge import GraphRidge
from lpmsim.smoothing.nadaraya_watson import Labels
from lpmsim.smoothing.stacking import (
    Folds,
    Prior,
    conformal_margins,
    informed,
    originals,
    stacking_weights,
    without_copies,
)
from lpmsim.tasks.regression.covariates import correlated_ridge, standardised
from lpmsim.tasks.regression.scoring import Prediction
from lpmsim.tasks.regression.task import LEVEL

# The tuned constants. First, of the smoothers on the graph.
# (penalty times the mean degree, pull towards the mean): they reach from a few hops to tens of them.
_LAPLACIAN_SETTINGS = ((0.3, 0.03), (0.3, 0.001), (3.0, 0.01), (30.0, 0.03))
_HEDGE = 1  # which of those is the best single guess
_FEW_LABELLED_EDGES = 1500  # below it, hedging is the safer bet
_NEIGHBOURHOOD_PENALTIES = (0.3, 3.0)
_TOLERANCE = 2e-3
_LANDMARKS_PER_ROOT, _MOST_LANDMARKS = 7, 512  # for each square root of the number of labels, and in all
# Of the weights.
_WEIGHT_PRECISION = 2.0
_CAUTION = 0.85  # the odds against fitted weights are the number of labels to this power
_COVARIATE_ODDS = 0.1  # that covariates help
# Of the fits to covariates.
_MOST_COVARIATES, _MOST_AVERAGED = 1024, 32  # past these, principal components stand in for them
_LARGEST_SCORE = 8.0  # standard deviations, so that one stray cell cannot tilt a line
_CORRELATIONS: tuple[float, ...] = (0.0, 0.6, 0.85, 0.97)
_PENALTIES = np.geomspace(1e-6, 10, 15)
_LENGTH_SCALE = 2.0  # in standard deviations of the features, all together
_FEWEST_CENTRES, _MOST_CENTRES, _KERNEL_ENTRIES = 48, 300, 10**7
_RELEVANCE_FOLDS, _RELEVANCE_ROUNDS = 3, 2
_TEMPERING = 0.25  # the trends' errors are far from independent, so their evidence counts for this much
_TREES, _LEAF_SIZE, _MOST_TRIED = 100, 5, 32  # a split tries half of the features, up to that many
_TREES_WEIGHT, _LABELS_FOR_HALF, _NEGLIGIBLE = 0.8, 300, 0.05  # their weight rises with the labels
_SAMPLE = 8000  # the most labels for one tree, or for finding which features matter


def _memory(size: Size, options: Values) -> float:
    return 1900.0 * size.n + 60 * size.edges + 1.5e8


@estimator(loo=True, memory=_memory, revision=2)
def auto(
    graph: Graph,
    labels: np.ndarray,
    rng: np.random.Generator,
    covariates: np.ndarray | None = None,
    level: float = LEVEL,
) -> Prediction:
    """Smoothers on latent positions, edges, common neighbours, degrees and covariates, with intervals."""
    import scipy.linalg  # noqa: F401  (so that its BLAS is held to one thread too)

    original = originals(graph, labels)
    labels = without_copies(labels, original)
    y, x = Labels.of(labels), standardised(covariates, graph.n)
    if not y.known.any():
        return Prediction(labels)
    covered = y.known.sum() > y.known if x.size else informed(graph, labels)
    values, positions, groups, extras = np.full(graph.n, y.centre), None, None, {}
    if covered.any() and y.centred.any():
        # After rounding, labels in any units give the same bits, and so the same trees and iterations.
        unit = np.abs(y.centred).max()
        scaled = np.round(y.centred / unit * 2**20) / 2**20
        sign = np.sign(scaled[scaled != 0][0])
        with one_blas_thread():
            stack = _Stack(graph, np.where(y.known, sign * scaled + 0.0, np.nan), rng)
            values += sign * unit * (stack.with_covariates(x) if x.size else stack.on_graph(stack.y))
        positions, groups, _ = positions_of_any_dimension(graph)
        extras = {f"weight_{name}": weight for name, weight in stack.weights.items()}
        extras["dimension"] = positions.shape[1]

    low, high = np.nanmin(labels), np.nanmax(labels)
    if ((labels > low) & (labels < high)).any() or y.known.sum() <= 2:
        low, high = -np.inf, np.inf
    else:  # two-valued labels have bounds, and no number of them makes either value certain
        doubt = (high - low) / (y.known.sum() + 2)
        values = values.clip(low + doubt, high - doubt)
    values = values[original]
    estimates = np.where(covered[original], values, np.nan)
    margins = conformal_margins(estimates, labels, level)
    lower, upper = (values - margins).clip(low, high), (values + margins).clip(low, high)
    groups = groups if np.any(groups) else None
    return Prediction(estimates, positions=positions, extras=extras, groups=groups, lower=lower, upper=upper)


class _Stack:
    """Fits to the centred labels y, which are NaN where unknown. Each gives n predictions."""

    def __init__(self, graph: Graph, y: np.ndarray, rng: np.random.Generator) -> None:
        self.y, self.weights = y, dict[str, float]()
        self._graph, self._rng = graph, rng
        self._known, self._folds = np.flatnonzero(~np.isnan(y)), Folds.of(y, rng)

    def on_graph(self, y: np.ndarray) -> np.ndarray:
        """Four kinds of smoother, for the labels or for their residuals."""
        graph, folds, count = self._graph, self._folds.with_labels(y), len(self._known)
        others_mean = folds.means[-1] - folds.centred[:, -1] / (count - 1)
        if not (covered := informed(graph, y)).any():
            return others_mean
        positions, groups, _ = positions_of_any_dimension(graph)
        candidates = self._rng.permutation(self._known[graph.degrees[self._known] > 0])
        landmarks = candidates[: min(int(_LANDMARKS_PER_ROOT * np.sqrt(len(candidates))), _MOST_LANDMARKS)]
        degrees = np.log1p(graph.degrees)[:, None]
        degrees = np.column_stack([degrees, *_means_nearby(graph, degrees)])
        degrees /= degrees.std(0).clip(1e-3)
        ridge, mean_degree = GraphRidge(graph, folds), graph.degrees.mean()
        members = [
            ("positions", gaussian_process(positions, groups, y, landmarks)),
            ("degrees", gaussian_process(degrees, 0 * groups, y, landmarks[: len(landmarks) // 2 + 1])),
            *(
                ("laplacian", folds.held_out(ridge.laplacian(penalty / mean_degree, pull, _TOLERANCE)))
                for penalty, pull in _LAPLACIAN_SETTINGS
            ),
            *(
                ("neighbourhoods", folds.held_out(ridge.neighbourhoods(penalty, _TOLERANCE)))
                for penalty in _NEIGHBOURHOOD_PENALTIES
            ),
        ]
        # With few edges and labels, positions are rough and the data cannot tell.
        alone, laplacian = np.eye(len(members))[[0, 2 + _HEDGE]]
        odds = [1.0, (_FEW_LABELLED_EDGES / (count * mean_degree)) ** 2]
        members = [(name, values * covered) for name, values in members]
        return others_mean + self._combined(members, y - others_mean, [alone, (alone + laplacian) / 2], odds)

    def with_covariates(self, x: np.ndarray) -> np.ndarray:
        """The graph alone, against a trend in the covariates plus the graph's fit to its residuals."""
        graph, y = self._graph, self.y
        x = _leading(x.clip(-_LARGEST_SCORE, _LARGEST_SCORE), _MOST_COVARIATES)
        features = _features(graph, _compressed(x))
        trend = self._trend(_features(graph, x), features)
        both = trend + self.on_graph(y - trend)
        alone = self.on_graph(y)
        others_mean = -np.nan_to_num(y) / (len(self._known) - 1)
        members = [("graph", alone - others_mean), ("covariates", both - others_mean)]
        first = others_mean + self._combined(
            members, y - others_mean, [[1, 0], [0, 1]], [1.0, _COVARIATE_ODDS]
        )
        # Trees correct what is left. Their weight is not fitted: the residuals around a labelled node bear
        # the mark of its label, so they do worse there than at nodes that are really unknown.
        count = len(self._known)
        weight = _TREES_WEIGHT * min(self.weights["covariates"], 1.0) * count / (count + _LABELS_FOR_HALF)
        self.weights["trees"] = weight if weight > _NEGLIGIBLE else 0.0
        if not self.weights["trees"]:
            return first
        own_fits = np.column_stack([alone, first, first - trend, alone - trend]) - others_mean[:, None]
        return first + weight * self._trees(np.column_stack([features, trend, own_fits]), y - first)

    def _combined(
        self, members: list[tuple[str, np.ndarray]], target: np.ndarray, presets: list[Any], odds: list[float]
    ) -> np.ndarray:
        """The members' weighted sum. The weights of all labels go on record, added up by name."""
        names = np.array([name for name, _ in members])
        columns = np.column_stack([values for _, values in members])
        prior = Prior(np.array(presets, float), np.array(odds), _WEIGHT_PRECISION, _CAUTION)
        weights = stacking_weights(columns, target, self._folds, prior)
        self.weights |= {str(name): float(weights[-1, names == name].sum()) for name in names}
        return np.einsum("ij,ij->i", columns, weights[self._folds.fold_of])

    def _trend(self, straight: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A line, and a curve on features scaled by their relevance, weighed by their errors.

        Relevance has a number for each feature, so a node's comes from the labels of other folds.
        """
        known, fold_of = self._known, self._folds.fold_of[self._known] % _RELEVANCE_FOLDS
        fit = correlated_ridge(self._graph, straight[known], known, self.y[known], _CORRELATIONS, _PENALTIES)
        line, line_errors = straight @ fit.coefficients - fit.offset, fit.errors
        line[known] = fit.left_out
        curve, curve_errors = np.zeros(len(features)), np.zeros(len(known))
        unknown = np.isnan(self.y)
        for fold in range(_RELEVANCE_FOLDS):
            others = np.sort(self._rng.permutation(known[fold_of != fold])[:_SAMPLE])
            relevance, correlations = np.ones(features.shape[1]), _CORRELATIONS
            for _ in range(_RELEVANCE_ROUNDS if len(others) > 1 else 0):
                rough = _Curve(self._graph, features * relevance, self.y, others, correlations, self._rng)
                relevance, correlations = np.sqrt(relevance * rough.slopes()), (rough.fit.correlation,)
            final = _Curve(self._graph, features * relevance, self.y, known, correlations, self._rng)
            curve[unknown] += final.at(unknown) / _RELEVANCE_FOLDS
            curve[known[fold_of == fold]] = final.fit.left_out[fold_of == fold]
            curve_errors[fold_of == fold] = final.fit.errors[fold_of == fold]
        shares = np.linspace(0, 1, 11)
        misfits = (
            np.square(np.outer(1 - shares, line_errors) + np.outer(shares, curve_errors)).sum(1) + 1e-300
        )
        odds = (misfits.min() / misfits) ** (_TEMPERING * len(known) / 2)
        return line + odds @ shares / odds.sum() * (curve - line)

    def _trees(self, features: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Extremely randomised trees. A labelled node is predicted by those that were grown without it."""
        from sklearn.tree import ExtraTreeRegressor

        features, known = features.astype(np.float32), self._known
        total, votes = np.zeros((2, len(features)))
        tried = min(features.shape[1] // 2, _MOST_TRIED)

        def grown(seed: int) -> np.ndarray:
            bag = np.random.default_rng(seed).permutation(known)[: min(2 * len(known) // 3, _SAMPLE)]
            tree = ExtraTreeRegressor(min_samples_leaf=_LEAF_SIZE, max_features=tried, random_state=seed)
            values = tree.fit(features[bag], residuals[bag]).predict(features, check_input=False)
            values[bag] = np.nan
            return values

        for seeds in np.array_split(self._rng.integers(2**31, size=_TREES), 10):  # which bounds the memory
            values = np.array(in_threads(grown, seeds.tolist()))
            total += np.nansum(values, axis=0)
            votes += np.count_nonzero(~np.isnan(values), axis=0)
        return total / votes.clip(1)


class _Curve:
    """Kernel ridge regression (Matern 3/2) of y at the nodes `known`, with some of them as centres."""

    def __init__(
        self,
        graph: Graph,
        points: np.ndarray,
        y: np.ndarray,
        known: np.ndarray,
        correlations: tuple[float, ...],
        rng: np.random.Generator,
    ) -> None:
        from scipy.linalg import solve_triangular

        count = int(np.clip(_KERNEL_ENTRIES // graph.n, _FEWEST_CENTRES, _MOST_CENTRES))
        self._points = points / (_LENGTH_SCALE * np.sqrt(points.var(0).sum()) or 1.0)
        self._known, self._centres = known, rng.permutation(known)[:count]
        identity = np.eye(len(self._centres))
        root = np.linalg.cholesky(self._columns(self._centres) + 1e-8 * identity)
        whitening = solve_triangular(root, identity, lower=True).T
        self.fit = correlated_ridge(
            graph, self._columns(known) @ whitening, known, y[known], correlations, _PENALTIES
        )
        self._weights = whitening @ self.fit.coefficients

    def at(self, nodes: np.ndarray) -> np.ndarray:
        return self._columns(nodes) @ self._weights - self.fit.offset

    def slopes(self) -> np.ndarray:
        """The typical size of its slope along each axis, as a share of the largest."""
        pulls = np.exp(-self._distances(self._known)) * self._weights
        gradients = pulls @ self._points[self._centres] - pulls.sum(1)[:, None] * self._points[self._known]
        sizes = np.linalg.norm(gradients, axis=0)
        return sizes / (sizes.max() or 1.0)

    def _columns(self, nodes: np.ndarray) -> np.ndarray:
        distances = self._distances(nodes)
        return (1 + distances) * np.exp(-distances)

    def _distances(self, nodes: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        return cdist(self._points[nodes], self._points[self._centres])


def _features(graph: Graph, x: np.ndarray) -> np.ndarray:
    """The covariates and the log degree, and their means nearby."""
    if graph.edges == 0:
        return x
    degrees = standardised(np.log1p(graph.degrees)[:, None], graph.n)
    averaged = np.column_stack([_leading(x, _MOST_AVERAGED), degrees])
    return np.column_stack([x, degrees, *_means_nearby(graph, averaged)])


def _means_nearby(graph: Graph, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' expectations after one and two steps of a random walk."""
    degrees = graph.degrees.clip(1)[:, None]
    near = graph.adjacency @ x / degrees
    return near, graph.adjacency @ near / degrees


def _compressed(x: np.ndarray) -> np.ndarray:
    """With long tails drawn in, so that distances between typical nodes count."""
    low, middle, high = np.quantile(x, [0.1, 0.5, 0.9], axis=0)
    return standardised(np.arcsinh((x - middle) / np.where(high > low, (high - low) / 2, 1.0)), len(x))


def _leading(x: np.ndarray, count: int) -> np.ndarray:
    """The columns or, if there are more than `count`, that many principal components."""
    if x.shape[1] <= count:
        return x
    from sklearn.utils.extmath import randomized_svd

    components = x @ randomized_svd(x, count, random_state=0)[2].T
    return components / np.sqrt(components.var(0).mean())
