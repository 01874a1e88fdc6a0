"""Cross-validation on a graph: folds, duplicated nodes, and weights and intervals from its errors."""

import math
from typing import NamedTuple

import numpy as np

from lpmsim.core.graph import Graph

FOLDS = 15  # with the fit to all labels, 16 columns
_MOST_COPIES = 8  # a label that more nodes have is an ordinary value, which two may share by chance
_MANY_COPIES = 0.4  # of the labels; entering all nodes twice makes a half
_AS_OFTEN = 0.75


class Folds(NamedTuple):
    """Column k of each array trains on the labels outside fold k, and the last column on all of them."""

    fold_of: np.ndarray  # n: the column that predicts each node, which never trains on it
    trains: np.ndarray  # n x columns, 1.0 or 0.0
    means: np.ndarray  # of each column's training labels
    centred: np.ndarray  # n x columns: training labels less their mean, and 0 elsewhere

    @classmethod
    def of(cls, labels: np.ndarray, rng: np.random.Generator) -> Folds:
        """Deal the known labels, those that are not NaN, into folds at random."""
        known = ~np.isnan(labels)
        fold_of = np.full(len(labels), FOLDS)
        fold_of[rng.permutation(np.flatnonzero(known))] = np.arange(known.sum()) % FOLDS
        trains = (known[:, None] & (fold_of[:, None] != np.arange(FOLDS + 1))).astype(float)
        return cls(fold_of, trains, *_centred(labels, trains))

    def with_labels(self, labels: np.ndarray) -> Folds:
        """The same folds for other values at the same nodes."""
        return Folds(self.fold_of, self.trains, *_centred(labels, self.trains))

    def held_out(self, columns: np.ndarray) -> np.ndarray:
        """Each node's entry in its own column of an n x columns array."""
        return columns[np.arange(len(columns)), self.fold_of]

    def grams(self, columns: np.ndarray) -> np.ndarray:
        """For each fold, the inner products of the n x p `columns` over its training nodes."""
        parts = (columns[self.fold_of == fold] for fold in range(FOLDS))
        own = np.array([*(part.T @ part for part in parts), np.zeros((columns.shape[1],) * 2)])
        return own.sum(0) - own


def _centred(labels: np.ndarray, trains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled = np.nan_to_num(labels)
    means = filled @ trains / trains.sum(0).clip(1)
    centred = filled[:, None] - means
    centred *= trains
    return means, centred


def informed(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """Whether each node's component holds a known label other than its own."""
    known = ~np.isnan(labels)
    return np.bincount(graph.component_of, known)[graph.component_of] > known


def originals(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """For each node, the first of its duplicates: itself, for most. One would give away another's label.

    Duplicates are twins, nodes with the same neighbours, that have the same label. A common label may be
    shared by chance: then all the twins must have it, and such agreement must be the rule in this graph.
    """
    original, known = np.arange(graph.n), np.flatnonzero(~np.isnan(labels))
    _, first, value, counts = np.unique(labels[known], True, True, True)
    if len(counts) in (1, len(known)):
        return original
    rare = counts[value] <= np.clip(len(known) // 10, 2, _MOST_COPIES)
    chance = counts @ counts / len(known) ** 2  # that two labels agree
    labelled, linked = ~np.isnan(labels), graph.degrees > 0
    has_labelled_twin = np.zeros(graph.n, bool)
    for twins in _twin_classes(graph):
        members, with_labels = np.bincount(twins)[twins], np.bincount(twins, labelled)[twins]
        has_labelled_twin |= with_labels > labelled
        _, head, group, sizes = np.unique(twins[known] * len(counts) + value, True, True, True)
        comparable = ((members > 1) & (members == with_labels) & linked)[known]
        unanimous = comparable & (sizes[group] == members[known])
        unanimous &= unanimous.sum() > (1 + chance) / 2 * comparable.sum()
        original[known] = np.minimum(original[known], np.where(unanimous | rare, known[head[group]], graph.n))

    # A second entry may list only the first entries among its neighbours. Real graphs have many such
    # pairs that are not duplicates, so this counts only if it befell nearly every node.
    later = rare & (known != known[first[value]])
    copies, firsts = known[later], known[first[value[later]]]
    if len(copies) > _MANY_COPIES * len(known):
        common = (graph.adjacency[copies] * graph.adjacency[firsts]).sum(1) + graph.adjacency[copies, firsts]
        within = common >= np.minimum(graph.degrees[copies], graph.degrees[firsts]).clip(1)
        if within.sum() > _MANY_COPIES * len(known):
            original[copies[within]] = firsts[within]
            has_labelled_twin[copies[within]] = has_labelled_twin[firsts[within]] = True

    # Where the nodes to predict have labelled twins about as often, learning from a twin is part of the job.
    seen, unseen = has_labelled_twin[labelled & linked], has_labelled_twin[~labelled & linked]
    if seen.any() and unseen.any() and unseen.mean() > _AS_OFTEN * seen.mean():
        return np.arange(graph.n)
    return original[original]


def _twin_classes(graph: Graph) -> list[np.ndarray]:
    """Two numberings in which nodes with the same neighbours agree: if not joined, and if joined."""
    keys = np.random.default_rng(0).integers(2**64, size=graph.n, dtype=np.uint64)
    sums = np.diff(np.r_[np.uint64(0), keys[graph.indices]].cumsum()[graph.indptr])
    return [np.unique(each, return_inverse=True)[1] for each in (sums, sums + keys)]


def without_copies(labels: np.ndarray, original: np.ndarray) -> np.ndarray:
    return np.where(original == np.arange(len(labels)), labels, np.nan)


class Prior(NamedTuple):
    """What to believe of members' weights before seeing how well they predict."""

    presets: np.ndarray  # rows of weights; fitted ones are drawn towards the first
    odds: np.ndarray  # of each preset
    precision: float  # of each fitted weight
    caution: float  # the odds against fitted weights are the number of labels to this power


def stacking_weights(members: np.ndarray, target: np.ndarray, folds: Folds, prior: Prior) -> np.ndarray:
    """columns x members: the non-negative weights that predict `target` on each column's training nodes.

    Fitted weights carry noise of their own, which can cost more than a good member's whole error. So they
    are averaged with the presets, by posterior probability.
    """
    grams = folds.grams(np.column_stack([members, target]))
    return np.array([_weights(*each, prior) for each in zip(grams, folds.trains.sum(0), strict=True)])


def _weights(gram: np.ndarray, count: float, prior: Prior) -> np.ndarray:
    from scipy.optimize import nnls

    # Any square root of the Gram matrix gives the same errors as the rows themselves.
    squares, axes = np.linalg.eigh(gram)
    root = np.sqrt(squares.clip(0))[:, None] * axes.T
    members, target, presets = root[:, :-1], root[:, -1], prior.presets
    errors = np.linalg.norm(target - presets @ members.T, axis=1)
    if errors.min() <= 1e-6 * math.sqrt(max(squares[-1], 0)):
        return presets[errors.argmin()]
    ridge = errors[0] * math.sqrt(prior.precision / count)
    fitted, error = nnls(
        np.vstack([members, ridge * np.eye(members.shape[1])]), np.concatenate([target, ridge * presets[0]])
    )
    evidence = np.log(np.append(prior.odds, count**-prior.caution)) - count * np.log(np.append(errors, error))
    trust = np.exp(evidence - evidence.max())
    return trust @ np.vstack([presets, fitted]) / trust.sum()


def errors_at_labels(estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """At each labelled node. Without an estimate, the prediction is the mean of the other labels."""
    known = ~np.isnan(labels)
    seen, count = labels[known], known.sum()
    from_mean = (seen - seen.mean()) * count / max(count - 1, 1)
    return np.where(np.isnan(estimates[known]), from_mean, seen - estimates[known])


def conformal_margins(estimates: np.ndarray, labels: np.ndarray, level: float) -> np.ndarray:
    """Half the width of each node's interval, from n `estimates` made without their own labels.

    Nodes with and without an estimate are calibrated apart. A group with too few labels borrows the errors
    that the mean makes over all labelled nodes.
    """
    errors, known = errors_at_labels(estimates, labels), ~np.isnan(labels)
    margins = np.empty(len(labels))
    for group in (np.isnan(estimates), ~np.isnan(estimates)):
        if (margin := _conformal_quantile(errors[group[known]], level)) == np.inf and group.any():
            margin = _conformal_quantile(errors_at_labels(np.full(len(labels), np.nan), labels), level)
        margins[group] = margin
    return margins


def _conformal_quantile(errors: np.ndarray, level: float) -> float:
    """What one more error like these stays within, with probability `level` or more."""
    rank = max(math.ceil(round(level * (len(errors) + 1), 9)), 1)
    return float(np.partition(np.abs(errors), rank - 1)[rank - 1]) if rank <= len(errors) else np.inf
