"""Gaussian-process regression on points, averaged over length-scale, roughness and noise."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

_BLOCK = 2048  # nodes handled at once, which bounds the memory
_LENGTH = 2.0  # the kernel's unit of distance, in standard deviations of the points
_RESOLVED = 1e-11  # for each node; below it, rounding spoils orthogonality


class Eigenbasis:
    """A radial kernel's eigenfunctions, smoothest first, centred and orthonormal on the `known` nodes.

    They are combinations of the kernel's columns at `landmarks`. The kernel is 0 between `groups`.
    """

    def __init__(
        self,
        kernel: Callable[[np.ndarray], np.ndarray],
        points: np.ndarray,
        groups: np.ndarray,
        known: np.ndarray,
        landmarks: np.ndarray,
        y: np.ndarray,
    ) -> None:
        from scipy.linalg import solve_triangular

        spread = np.sqrt(points[groups == np.bincount(groups).argmax()].var(0).sum())
        self._points = points / (_LENGTH * spread or 1.0)
        self._kernel, self._groups, self._landmarks = kernel, groups, landmarks

        identity = np.eye(len(landmarks))
        root = np.linalg.cholesky(self._columns(landmarks) + 1e-10 * identity)
        whitening = solve_triangular(root, identity, lower=True, check_finite=False).T
        gram, means, moments = np.zeros_like(identity), np.zeros(len(root)), np.zeros(len(root))
        for nodes in blocks(known):
            features = self._columns(nodes) @ whitening
            gram += features.T @ features
            means += features.sum(0) / len(known)
            moments += y[nodes] @ features
        eigenvalues, vectors = np.linalg.eigh(gram / len(known) - np.outer(means, means))
        resolved = np.flatnonzero(eigenvalues > _RESOLVED)[::-1]
        rotation = vectors[:, resolved] / np.sqrt(len(known) * eigenvalues[resolved])
        self._transform, self._offset = whitening @ rotation, means @ rotation
        self.coefficients = moments @ rotation  # of y, which must be centred on the known nodes

    def at(self, nodes: np.ndarray) -> np.ndarray:
        """nodes x functions."""
        return self._columns(nodes) @ self._transform - self._offset

    def gradients(self, coefficients: np.ndarray) -> np.ndarray:
        """landmarks x d: the slopes of one combination of the functions, up to a common factor."""
        weights = self._transform @ coefficients
        steps = 0.01 * np.eye(self._points.shape[1])
        return np.column_stack(
            [
                (self._columns(self._landmarks, step) - self._columns(self._landmarks, -step)) @ weights
                for step in steps
            ]
        )

    def _columns(self, nodes: np.ndarray, shift: np.ndarray | float = 0.0) -> np.ndarray:
        from scipy.spatial.distance import cdist

        r = cdist(self._points[nodes] + shift, self._points[self._landmarks])
        together = self._groups[nodes, None] == self._groups[self._landmarks]
        return self._kernel(r) * together


def blocks(nodes: np.ndarray) -> Iterator[np.ndarray]:
    return (nodes[first : first + _BLOCK] for first in range(0, len(nodes), _BLOCK))


# A family of Gaussian priors on a function, each a list of variances in one orthonormal basis.
# That gives closed forms for the evidence of every prior and for its leave-one-out errors. The mean and the
# log of the noise variance are integrated out, under flat priors.

_SIGNAL_TO_NOISE = np.geomspace(0.01, 1e4, 12)
_KNEES = 18  # ranks at which the decay may start: the length-scales
_LARGEST_VARIANCE = 1e4  # keeps every leave-one-out precision well above rounding error
_NEGLIGIBLE = 8.0  # priors whose log evidence is this far below the best are dropped
_PRESENT = 0.7  # the prior probability that a basis function takes its full part
_FAINT = 0.003  # the share of its variance that it keeps otherwise


class Family(NamedTuple):
    kernel: Callable[[np.ndarray], np.ndarray]  # its eigenfunctions are the basis
    decays: tuple[float, ...]  # the powers of rank at which prior variances may fall


SMOOTH = Family(lambda r: (1 + r * (1 + r / 3)) * np.exp(-r), (6.0, 18.0, 54.0))  # Matern 5/2
ROUGH = Family(lambda r: np.exp(-r), (1.5, 2.5, 5.0))


class Posterior:
    """A family's priors, weighed by the centred labels y (NaN where unknown)."""

    def __init__(
        self, family: Family, points: np.ndarray, groups: np.ndarray, y: np.ndarray, landmarks: np.ndarray
    ) -> None:
        self._y, self.known = y, np.flatnonzero(~np.isnan(y))
        self.basis = Eigenbasis(family.kernel, points, groups, self.known, landmarks, y)

        count, coefficients = len(self.known), self.basis.coefficients
        variances = prior_variances(family.decays, len(coefficients), count)
        shrinkage = variances / (1 + variances)
        misfit = np.sum(y[self.known] ** 2) - shrinkage @ coefficients**2
        simplicity = -0.5 * np.log1p(variances).sum(1) - np.log(len(variances))
        evidence = simplicity - (count - 1) / 2 * np.log(misfit)

        kept = evidence > evidence.max() - _NEGLIGIBLE
        self._shrinkage, self._misfit, self._simplicity = shrinkage[kept], misfit[kept], simplicity[kept]
        weights, self.evidence = evidence_weights(evidence[kept])
        self._variances = weights @ variances[kept]
        self.coefficients = shrunk(
            coefficients, weights @ self._shrinkage, weights @ self._misfit / (count - 1)
        )

    def predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's prediction from the labels other than its own, and their log evidence."""
        values, evidence = np.empty(len(self._y)), np.full(len(self._y), self.evidence)
        usual_variance = np.finfo(float).tiny
        for nodes in blocks(self.known):
            rows = self.basis.at(nodes)
            values[nodes], evidence[nodes] = self._left_out(rows, self._y[nodes])
            usual_variance = max(usual_variance, (rows**2 @ self._variances).max())
        for nodes in blocks(np.flatnonzero(np.isnan(self._y))):
            # The functions grow without bound away from the labels: hold the prior variance level there.
            rows = self.basis.at(nodes)
            excess = (rows**2 @ self._variances / usual_variance).clip(1)
            values[nodes] = rows @ self.coefficients / np.sqrt(excess)
        return values, evidence

    def _left_out(self, rows: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, coefficients = len(self.known), self.basis.coefficients
        residuals = y[:, None] - rows @ (self._shrinkage * coefficients).T
        precisions = 1 - 1 / count - rows**2 @ self._shrinkage.T
        errors = residuals / precisions
        misfits = np.maximum(self._misfit - residuals * errors, 1e-9 * self._misfit)
        weights, evidence = evidence_weights(
            self._simplicity - 0.5 * np.log(precisions) - (count - 2) / 2 * np.log(misfits)
        )
        # With its label replaced by that prediction, a node can go through the non-linear shrinkage too.
        error = (weights * errors).sum(1)
        noise = (weights * misfits).sum(1, keepdims=True) / max(count - 2, 1)
        without = shrunk(coefficients - rows * error[:, None], weights @ self._shrinkage, noise)
        return (rows * without).sum(1) - error / count, evidence


def prior_variances(decays: tuple[float, ...], functions: int, count: int) -> np.ndarray:
    """priors x functions, in units of the noise variance: level up to a knee, then falling."""
    ranks = np.arange(1, functions + 1)
    # With under three labels for each function, a prior is hard to tell from noise, yet it interpolates.
    knees = np.unique(np.geomspace(1, max(min(functions, count / 3), 1), _KNEES).round())
    shapes = np.concatenate(1 / (1 + (ranks / knees[:, None]) ** np.reshape(decays, (-1, 1, 1))))
    shapes *= count / shapes.sum(1, keepdims=True).clip(0.5)
    return np.concatenate(_SIGNAL_TO_NOISE[:, None, None] * shapes).clip(max=_LARGEST_VARIANCE)


def shrunk(coefficients: np.ndarray, shrinkage: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Posterior means, when each coefficient has the variance behind its linear `shrinkage` or almost none.

    Few functions use every basis function below their knee, and an unused one costs as much noise as any.
    """
    from scipy.special import expit

    variance = shrinkage / (1 - shrinkage) / _PRESENT
    full, faint = 1 / (1 + variance), 1 / (1 + _FAINT * variance)  # the shares that shrinking removes
    log_odds = 0.5 * (np.log(full / faint) + (faint - full) * coefficients**2 / noise)
    present = expit(log_odds + np.log(_PRESENT / (1 - _PRESENT)))
    return coefficients * (1 - faint + present * (faint - full))


def evidence_weights(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: weights in proportion to exp(evidence), and the log of that total."""
    best = evidence.max(-1)
    weights = np.exp(evidence - best[..., None])
    total = weights.sum(-1)
    return weights / total[..., None], best + np.log(total)


_STRETCHES = 2
_STRETCH_COST = 2.0  # the log evidence that each free entry of a new metric must earn


def gaussian_process(
    points: np.ndarray, groups: np.ndarray, labels: np.ndarray, landmarks: np.ndarray
) -> np.ndarray:
    """How far each node lies from the mean label, as predicted from the other nodes' labels.

    points: n x d. Different `groups` are independent, apart from their common mean.
    labels: NaN where unknown.
    landmarks: the nodes whose kernel columns span the basis.
    """
    y = _without_outliers(labels)
    if np.nanmin(y) == np.nanmax(y):
        return np.zeros(len(y))
    y -= np.nanmean(y)
    d = points.shape[1]
    smooth = Posterior(SMOOTH, points, groups, y, landmarks)
    # Labels may vary along some directions only: stretch those, if the evidence pays for it.
    for _ in range(_STRETCHES if d > 1 else 0):
        slopes = smooth.basis.gradients(smooth.coefficients)
        energies, directions = np.linalg.eigh(slopes.T @ slopes)
        if energies[-1] <= 0:
            break
        stretched = points @ (directions * np.sqrt(energies.clip(0) / energies[-1]))
        rival = Posterior(SMOOTH, stretched, groups, y, landmarks)
        if rival.evidence <= smooth.evidence + _STRETCH_COST * (d * (d + 1) / 2 - 1):
            break
        smooth, points = rival, stretched
    rough = Posterior(ROUGH, points, groups, y, landmarks)
    values, evidence = np.stack([smooth.predictions(), rough.predictions()], axis=-1)
    others_mean = -np.nan_to_num(y) / (len(smooth.known) - 1)
    return (evidence_weights(evidence)[0] * values).sum(1) - others_mean


def _without_outliers(labels: np.ndarray) -> np.ndarray:
    """Draw in up to two stray labels at each end: a Gaussian model would bend the whole fit to reach them."""
    ordered = np.sort(labels[~np.isnan(labels)])
    strays = min(2, len(ordered) // 7)
    low, high = ordered[strays], ordered[-1 - strays]
    return labels.clip(low - (high - low) / 4, high + (high - low) / 4)
