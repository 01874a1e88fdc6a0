"""Cross-validation folds, and combining predictors by non-negative least squares over them."""

from typing import NamedTuple

import numpy as np

from lpmsim.core.graph import Graph

FOLDS = 15  # with the fit to all labels, 16 columns


class Folds(NamedTuple):
    """Column k of each array trains on the labels outside fold k, and the last column on all of them."""

    fold_of: np.ndarray  # n: the column that predicts each node, which never trains on it
    trains: np.ndarray  # n x columns, 1.0 or 0.0
    means: np.ndarray  # of each column's training labels
    centred: np.ndarray  # n x columns: training labels less their mean, and 0 elsewhere

    @classmethod
    def of(cls, labels: np.ndarray, rng: np.random.Generator) -> "Folds":
        """Deal the known labels, those that are not NaN, into folds at random."""
        known = ~np.isnan(labels)
        fold_of = np.full(len(labels), FOLDS)
        fold_of[rng.permutation(np.flatnonzero(known))] = np.arange(known.sum()) % FOLDS
        trains = (known[:, None] & (fold_of[:, None] != np.arange(FOLDS + 1))).astype(float)
        filled = np.where(known, labels, 0.0)
        means = filled @ trains / trains.sum(0).clip(1)
        return cls(fold_of, trains, means, trains * (filled[:, None] - means))

    def held_out(self, columns: np.ndarray) -> np.ndarray:
        """Each node's entry in its own column of an n x columns array."""
        return columns[np.arange(len(columns)), self.fold_of]


def informed(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """Whether each node's component holds a known label other than its own."""
    known = ~np.isnan(labels)
    return np.bincount(graph.component_of, known)[graph.component_of] > known


_RIDGE = 2.0  # the prior precision of each weight
_CAUTION = 0.85  # the prior odds against fitted weights are the number of labels to this power


def stacking_weights(
    members: np.ndarray, target: np.ndarray, folds: Folds, presets: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """columns x members: the weights that predict `target` on each column's training nodes.

    Fitted weights carry noise of their own, which can cost more than a good member's whole error. So they
    are drawn towards the first of the `presets` (rows of weights, with prior `odds`), and then averaged
    with all of them by posterior probability.
    """
    return np.array([_weights(members[rows], target[rows], presets, odds) for rows in folds.trains.T > 0])


def _weights(members: np.ndarray, target: np.ndarray, presets: np.ndarray, odds: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls
    from scipy.special import softmax

    errors, count = np.linalg.norm(target - presets @ members.T, axis=1), len(target)
    if errors.min() == 0:
        return presets[errors.argmin()]
    ridge = errors[0] * np.sqrt(_RIDGE / count)
    fitted, error = nnls(np.r_[members, ridge * np.eye(members.shape[1])], np.r_[target, ridge * presets[0]])
    trust = softmax(np.log(np.r_[odds, count**-_CAUTION]) - count * np.log(np.r_[errors, error]))
    return trust @ np.vstack([presets, fitted])
