"""Gaussian-process regression on points, averaged over length-scale, roughness and noise.

A family of Gaussian priors on the function is a set of lists of variances in one orthonormal basis. That
gives closed forms for the evidence of every prior and for its leave-one-out errors. The mean and the log of
the noise variance are integrated out, under flat priors.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lpmsim.geometry.points import kd_forest
from lpmsim.kernels.jit import in_threads, one_blas_thread
from lpmsim.kernels.regression import matern

MOST_SITES = 6000  # past so many nodes, close ones share a site
_BLOCK = 256  # points handled at once, few enough to stay in the cache
_LENGTH = 2.0  # the kernel's unit of distance, in standard deviations of the points
_RESOLVED = 1e-11  # for each node; below it, rounding spoils orthogonality

_SIGNAL_TO_NOISE = np.geomspace(0.01, 1e4, 12)
_KNEES = 18  # ranks at which the decay may start: the length-scales
_LARGEST_VARIANCE = 1e4  # keeps every leave-one-out precision well above rounding error
_NEGLIGIBLE = 8.0  # priors whose log evidence is this far below the best are dropped; families, twice as far
_UNUSED = 1e-4  # so are functions that no prior left gives this share of their coefficient
_PRESENT = 0.7  # the prior probability that a basis function takes its full part
_FAINT = 0.003  # the share of its variance that it keeps otherwise

_FEW = 8  # landmarks, added to the half that is tried first
_STRETCHES = 2
_STRETCH_COST = 2.0  # the log evidence that each free entry of a new metric must earn


class Family(NamedTuple):
    smooth: bool  # the basis is the eigenfunctions of the Matern 5/2 kernel, or else of the exponential one
    decays: tuple[float, ...]  # the powers of rank at which prior variances may fall


SMOOTH = Family(True, (6.0, 18.0, 54.0))
ROUGH = Family(False, (1.5, 2.5, 5.0))


def gaussian_process(
    points: np.ndarray, groups: np.ndarray, labels: np.ndarray, landmarks: np.ndarray
) -> np.ndarray:
    """How far each node lies from the mean label, as predicted from the other nodes' labels.

    points: n x d. Different `groups` are independent, apart from their common mean.
    labels: NaN where unknown.
    landmarks: the nodes whose kernel columns span the basis, in a random order.
    """
    import scipy.linalg  # noqa: F401  (so that its BLAS is held to one thread too)

    y = _without_outliers(labels)
    if np.nanmin(y) == np.nanmax(y):
        return np.zeros(len(y))
    y -= np.nanmean(y)
    unit = np.nanmax(np.abs(y))
    y /= unit
    with one_blas_thread():
        sites = Sites(points, groups, y, landmarks)
        # A smooth function seldom needs the whole basis, and half the landmarks cost a fifth as much.
        smooth = FamilyFit(SMOOTH, sites, np.eye(points.shape[1]), landmarks[: len(landmarks) // 2 + _FEW])
        if smooth.degrees_of_freedom > len(landmarks) / 6:
            smooth = FamilyFit(SMOOTH, sites, np.eye(points.shape[1]), landmarks)
        smooth = _stretched(smooth, sites)
        rough = FamilyFit(ROUGH, sites, smooth.basis.metric, landmarks)
        if rough.evidence > smooth.evidence + _NEGLIGIBLE and len(smooth.landmarks) < len(landmarks):
            smooth = FamilyFit(SMOOTH, sites, smooth.basis.metric, landmarks)
        bar = max(smooth.evidence, rough.evidence) - 2 * _NEGLIGIBLE
        values, evidence = np.stack([p.predictions() for p in (smooth, rough) if p.evidence > bar], axis=1)
    others_mean = -np.nan_to_num(y) / (sites.labels - 1)
    return unit * ((evidence_weights(evidence.T)[0] * values.T).sum(1) - others_mean)


def _stretched(fit: FamilyFit, sites: Sites) -> FamilyFit:
    """Labels may vary along some directions only: stretch those, if the evidence pays for it."""
    d = len(fit.basis.metric)
    for _ in range(_STRETCHES if d > 1 else 0):
        slopes = fit.basis.gradients(fit.coefficients)
        energies, directions = np.linalg.eigh(slopes.T @ slopes)
        if energies[-1] <= 0:
            break
        stretch = directions * np.sqrt(energies.clip(0) / energies[-1])
        rival = FamilyFit(SMOOTH, sites, fit.basis.metric @ stretch, fit.landmarks)
        if rival.evidence <= fit.evidence + _STRETCH_COST * (d * (d + 1) / 2 - 1):
            break
        fit = rival
    return fit


def _without_outliers(labels: np.ndarray) -> np.ndarray:
    """Draw in up to two stray labels at each end: a Gaussian model would bend the whole fit to reach them."""
    ordered = np.sort(labels[~np.isnan(labels)])
    strays = min(2, len(ordered) // 7)
    low, high = ordered[strays], ordered[-1 - strays]
    return labels.clip(low - (high - low) / 4, high + (high - low) / 4)


def _blocks(count: int, size: int = _BLOCK) -> list[slice]:
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


class Sites:
    """The places at which the centred labels y (NaN where unknown) count as observed.

    Each node is a site, unless there are too many. Then the cells of a k-d tree are, at the centroids of
    their labelled nodes. The sites that hold labels come first.
    """

    def __init__(self, points: np.ndarray, groups: np.ndarray, y: np.ndarray, landmarks: np.ndarray) -> None:
        self.node_points, self.node_groups, self.y = points, groups.astype(np.int32), y
        self.known = np.flatnonzero(~np.isnan(y))
        self.covariance = np.atleast_2d(np.cov(points[groups == np.bincount(groups).argmax()].T, ddof=0))
        self.shared = len(y) > MOST_SITES
        cell_of = _cells(points, groups, landmarks) if self.shared else np.arange(len(y))
        empty = np.bincount(cell_of, ~np.isnan(y)) == 0
        self.site_of = empty.argsort(kind="stable").argsort()[cell_of]

        at_label = self.site_of[self.known]
        self.labels, self.counts = len(self.known), np.bincount(at_label)
        self.sums, self.sum_of_squares = np.bincount(at_label, y[self.known]), np.sum(y[self.known] ** 2)
        weights = ~np.isnan(y) | empty[cell_of]
        totals = np.column_stack([np.bincount(self.site_of, weights * axis) for axis in points.T])
        self.points = totals / np.bincount(self.site_of, weights)[:, None]
        self.groups = np.empty(len(self.points), np.int32)
        self.groups[self.site_of] = groups
        self.lowest, self.highest = np.full((2, len(self.counts)), [[np.inf], [-np.inf]])
        np.minimum.at(self.lowest, at_label, y[self.known])
        np.maximum.at(self.highest, at_label, y[self.known])


def _cells(points: np.ndarray, groups: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Each node's cell, when those are split whose nodes lie farthest from sharing one point."""
    reached = np.isin(groups, groups[landmarks])  # in other groups every function is constant
    (order, _, cells, boxes), bounds = kd_forest(points * reached[:, None], 4, (groups + 1) * reached)
    starts, stops, children = cells.T
    scatter = (stops - starts) * np.square(boxes[:, 1] - boxes[:, 0]).sum(1)
    split = scatter > np.sort(scatter)[-min(MOST_SITES * 3 // 4, len(cells))]
    begins = np.zeros(len(points), bool)
    begins[bounds[:-1]] = begins[starts[children[split & (children > 0)] + 1]] = True
    for start, stop, _ in cells[split & (children == 0)].tolist():
        begins[start:stop] = True
    cell_of = np.empty(len(points), np.int64)
    cell_of[order] = begins.cumsum() - 1
    return cell_of


class Eigenbasis:
    """A Matern kernel's eigenfunctions, smoothest first, centred and orthonormal on the labelled nodes.

    They are combinations of the kernel's columns at the landmarks. The kernel is 0 between groups, and
    within them depends on the distance between points times `metric`.
    """

    def __init__(self, smooth: bool, sites: Sites, metric: np.ndarray, landmarks: np.ndarray) -> None:
        from scipy.linalg.lapack import dtrtri

        self.metric = metric / (_LENGTH * np.sqrt(abs(np.trace(metric.T @ sites.covariance @ metric))) or 1.0)
        self._smooth, self._centre = smooth, sites.node_points[landmarks[0]]
        self._landmarks = self._placed(sites.node_points[landmarks])
        self._groups = sites.node_groups[landmarks]
        inner = self._columns(self._landmarks, self._groups)
        inner.flat[:: len(inner) + 1] += 1e-10
        self._whitening = dtrtri(np.linalg.cholesky(inner).T)[0]

        self._points, self._site_groups = self._placed(sites.points), sites.groups
        self._features = np.empty((len(sites.counts), len(inner)))
        roots = np.sqrt(sites.counts)[:, None]

        def gram_of(block: slice) -> np.ndarray:
            self._features[block] = self._features_at(block)
            weighted = self._features[block] * roots[block] if sites.shared else self._features[block]
            return weighted.T @ weighted

        gram = sum(in_threads(gram_of, _blocks(len(roots), 4 * _BLOCK))) / sites.labels
        self._means = sites.counts @ self._features / sites.labels
        eigenvalues, vectors = np.linalg.eigh(gram - np.outer(self._means, self._means))
        resolved = np.flatnonzero(eigenvalues > _RESOLVED)[::-1]
        self._rotation = vectors[:, resolved] / np.sqrt(sites.labels * eigenvalues[resolved])
        self.coefficients = sites.sums @ self._features @ self._rotation  # of the labels

    def keep(self, functions: int) -> None:
        self._rotation, self.coefficients = self._rotation[:, :functions], self.coefficients[:functions]

    def at(self, sites: slice) -> np.ndarray:
        """sites x functions. Either all those sites hold labels, or none does."""
        features = self._features[sites] if sites.start < len(self._features) else self._features_at(sites)
        return (features - self._means) @ self._rotation

    def combination(self, coefficients: np.ndarray, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The values of one combination of the functions at any points, up to a constant."""
        weights = self._whitening @ (self._rotation @ coefficients)

        def values(block: slice) -> np.ndarray:
            return self._columns(self._placed(points[block]), groups[block]) @ weights

        return np.concatenate(in_threads(values, _blocks(len(points))))

    def gradients(self, coefficients: np.ndarray) -> np.ndarray:
        """landmarks x d: the slopes of one combination of the functions, up to a common factor."""
        weights = self._whitening @ (self._rotation @ coefficients)

        def values(shift: np.ndarray) -> np.ndarray:
            return self._columns(self._landmarks + shift[:, None], self._groups) @ weights

        return np.column_stack([values(step) - values(-step) for step in 0.01 * np.eye(len(self.metric))])

    def _placed(self, points: np.ndarray) -> np.ndarray:
        """d x points, in the kernel's units."""
        return self.metric.T @ (points - self._centre).T

    def _features_at(self, sites: slice) -> np.ndarray:
        points = np.ascontiguousarray(self._points[:, sites])
        return self._columns(points, self._site_groups[sites]) @ self._whitening

    def _columns(self, placed: np.ndarray, groups: np.ndarray) -> np.ndarray:
        columns = np.empty((len(groups), len(self._groups)))
        matern(placed, groups, self._landmarks, self._groups, self._smooth, columns)
        return columns


class FamilyFit:
    """A family's priors, weighed by the labels."""

    def __init__(self, family: Family, sites: Sites, metric: np.ndarray, landmarks: np.ndarray) -> None:
        self._sites, self.landmarks = sites, landmarks
        self.basis = Eigenbasis(family.smooth, sites, metric, landmarks)
        count, coefficients = sites.labels, self.basis.coefficients
        variances = prior_variances(family.decays, len(coefficients), count)
        totals = 1 + variances
        shrinkage = variances / totals
        misfit = sites.sum_of_squares - shrinkage @ coefficients**2
        simplicity = -0.5 * np.log(totals, dtype=np.float32).sum(1).astype(float) - np.log(len(variances))
        evidence = simplicity - (count - 1) / 2 * np.log(misfit)

        kept = evidence > evidence.max() - _NEGLIGIBLE
        used = int(np.count_nonzero(shrinkage[kept].max(0) > _UNUSED))
        self.basis.keep(used)
        self._shrinkage, self._misfit, self._simplicity = (
            shrinkage[kept, :used],
            misfit[kept],
            simplicity[kept],
        )
        weights, self.evidence = evidence_weights(evidence[kept])
        self._variances = weights @ variances[kept, :used]
        self.degrees_of_freedom = (weights @ self._shrinkage).sum()
        noise = weights @ self._misfit / (count - 1)
        self.coefficients = shrunk(self.basis.coefficients, weights @ self._shrinkage, noise)

    def predictions(self) -> np.ndarray:
        """2 x n: each node's prediction from the labels other than its own, and their log evidence."""
        sites = self._sites
        labelled, empty = len(sites.counts), len(sites.points) - len(sites.counts)

        def without_a_label(block: slice) -> np.ndarray:
            rows = self.basis.at(block)
            low = self._left_out(rows, sites.lowest[block])
            high = self._left_out(rows, sites.highest[block]) if sites.shared else low
            return np.array([rows @ self.coefficients, rows**2 @ self._variances, *low, *high])

        def from_all_labels(block: slice) -> np.ndarray:
            rows = self.basis.at(slice(labelled + block.start, labelled + block.stop))
            return np.array([rows @ self.coefficients, rows**2 @ self._variances])

        at_labels = np.hstack(in_threads(without_a_label, _blocks(labelled)))
        fitted, variances = np.hstack([at_labels[:2], *in_threads(from_all_labels, _blocks(empty))])
        # The functions grow without bound away from the labels: hold the prior variance level there.
        damping = (variances / max(at_labels[1].max(), np.finfo(float).tiny)).clip(1)[sites.site_of] ** -0.5
        results = np.array([fitted[sites.site_of], np.full(len(sites.y), self.evidence)])

        # One label of a site's many has so little pull that the effect of leaving it out is linear in it.
        at = sites.site_of[sites.known]
        low, high = at_labels[2:4, at], at_labels[4:, at]
        along = (sites.y[sites.known] - sites.lowest[at]) / (sites.highest - sites.lowest).clip(1e-300)[at]
        results[:, sites.known] = low + along * (high - low)
        if sites.shared:
            results[0] += self.basis.combination(self.coefficients, sites.node_points, sites.node_groups)
            results[0] -= self.basis.combination(self.coefficients, sites.points, sites.groups)[sites.site_of]
        results[0] *= damping
        return results

    def _left_out(self, rows: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In single precision, which holds the share of a misfit that one label makes, if not the misfit."""
        count, single = self._sites.labels, np.float32
        coefficients, shrinkages = self.basis.coefficients.astype(single), self._shrinkage.astype(single)
        precisions = (1 - 1 / count - rows**2 @ self._shrinkage.T).astype(single)
        rows = rows.astype(single)
        residuals = y.astype(single)[:, None] - rows @ (shrinkages * coefficients).T
        errors = residuals / precisions
        lost = np.minimum(residuals * errors / self._misfit.astype(single), single(1 - 1e-7))
        with_label = self._simplicity - (count - 2) / 2 * np.log(self._misfit)
        changes = -0.5 * np.log(precisions) - (count - 2) / 2 * np.log(1 - lost)
        weights, evidence = evidence_weights(changes + (with_label - with_label.max()).astype(single))
        # With its label replaced by that prediction, a node can go through the non-linear shrinkage too.
        error = np.einsum("ij,ij->i", weights, errors)
        noise = (weights * (1 - lost)) @ (self._misfit / max(count - 2, 1)).astype(single)
        without = shrunk(coefficients - rows * error[:, None], weights @ shrinkages, noise[:, None])
        return np.einsum("ij,ij->i", rows, without) - error / count, evidence + with_label.max()


@lru_cache(8)
def prior_variances(decays: tuple[float, ...], functions: int, count: int) -> np.ndarray:
    """priors x functions, in units of the noise variance: level up to a knee, then falling."""
    ranks = np.arange(1, functions + 1)
    # With under three labels for each function, a prior is hard to tell from noise, yet it interpolates.
    knees = np.unique(np.geomspace(1, max(min(functions, count / 3), 1), _KNEES).round())
    powers = np.log(ranks / knees[:, None]) * np.reshape(decays, (-1, 1, 1))
    shapes = np.concatenate(1 / (1 + np.exp(powers.clip(-50, 50))))
    shapes *= count / shapes.sum(1, keepdims=True).clip(0.5)
    return np.concatenate(_SIGNAL_TO_NOISE[:, None, None] * shapes).clip(max=_LARGEST_VARIANCE)


def shrunk(coefficients: np.ndarray, shrinkage: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Posterior means, when each coefficient has the variance behind its linear `shrinkage` or almost none.

    Few functions use every basis function below their knee, and an unused one costs as much noise as any.
    """
    variance = shrinkage / (1 - shrinkage) / _PRESENT
    full, faint = 1 / (1 + variance), 1 / (1 + _FAINT * variance)  # the shares that shrinking removes
    surprise = (faint - full) * coefficients**2 * (0.5 / noise).astype(coefficients.dtype)
    odds_against = np.sqrt(faint / full) * np.exp(-np.minimum(surprise, 40)) * ((1 - _PRESENT) / _PRESENT)
    return coefficients * (1 - faint + (faint - full) / (1 + odds_against))


def evidence_weights(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: weights in proportion to exp(evidence), and the log of that total."""
    best = evidence.max(-1)
    weights = np.exp(np.maximum(evidence - best[..., None], -40))
    total = weights.sum(-1)
    return weights / total[..., None], best + np.log(total)
