"""The search for a graph's least-squares classes: local descent from several starts, splits and merges."""

import math
from typing import NamedTuple

import numpy as np

from lpmsim.core.graph import Graph
from lpmsim.core.matrices import BlockMatrix
from lpmsim.geometry.eigenpairs import Eigenpairs
from lpmsim.kernels.blocks import descend, tally
from lpmsim.tasks.communities.spectrum import (
    MOST_VECTORS,
    Spectrum,
    k_means,
    rough_eigenpairs,
    scaled_adjacency,
)

MAX_CHOSEN = 64
LARGE_NODES = 2000  # past this, a search that only gives a start is rough
_LEVEL_COST = 0.7  # less fits noise on nearly flat graphons, and more blurs steep ones
_SWEEPS, _ROUGH_SWEEPS = 100, 6


def density(graph: Graph) -> float:
    return 2 * graph.edges / (graph.n * (graph.n - 1))


def pair_counts(sizes: np.ndarray) -> np.ndarray:
    """The ordered pairs of distinct nodes between every two classes."""
    return sizes[:, None] * sizes - np.diag(sizes)


def graph_means(graph: Graph, labels: np.ndarray) -> BlockMatrix:
    labels = renumbered(labels)
    _, edges, sizes = tally(graph.indptr, graph.indices, labels, int(labels.max()) + 1)
    pairs = pair_counts(sizes)
    return BlockMatrix(np.where(pairs > 0, edges / np.maximum(pairs, 1), density(graph)), labels)


def matrix_means(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> BlockMatrix:
    rows, columns = renumbered(rows), renumbered(columns)
    sums = class_sums(class_sums(matrix, rows).T, columns).T
    return BlockMatrix(sums / np.outer(np.bincount(rows), np.bincount(columns)), rows, columns)


def class_sums(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sum of the rows in each class."""
    from scipy.sparse import csc_array

    return (
        csc_array((np.ones(len(rows), np.result_type(matrix, np.float32)), rows, np.arange(len(rows) + 1)))
        @ matrix
    )


def renumbered(labels: np.ndarray) -> np.ndarray:
    """The same classes as int32, numbered from 0 in the order of their first members."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype(np.int32)[inverse]


def bernoulli_cost(ones: np.ndarray, trials: np.ndarray) -> float:
    """Minus the log-likelihood of these counts at their own shares."""
    return sum(
        -float(np.sum(count * np.log(np.maximum(count, 1) / np.maximum(trials, 1))))
        for count in (ones, trials - ones)
    )


def label_cost(sizes: np.ndarray) -> float:
    """The length in nats of a code for the class shares and the labels: about n log k for equal classes.

    Charging n log k whatever the sizes would let a large class split on noise alone.
    """
    n = float(sizes.sum())
    return float(sizes @ np.log(n / np.maximum(sizes, 1))) + (len(sizes) - 1) / 2 * math.log(n)


def _as_points(graph: Graph, pairs: Eigenpairs) -> tuple[np.ndarray, int]:
    """Eigenvectors times eigenvalues, and how many of them stand out from the noise (at least 1)."""
    noise = 1.02 * math.sqrt((1 - density(graph)) / (2 * graph.edges / graph.n or 1.0))
    return pairs.vectors * pairs.values, max(1, int(np.sum(np.abs(pairs.values) > noise)))


def equal_bins(values: np.ndarray, k: int) -> np.ndarray:
    return (np.argsort(np.argsort(values, kind="stable")) * k // len(values)).astype(np.int32)


def small_input_starts(n: int) -> int:
    """Random starts to add where they cost nothing and the spectrum says little: none past n = 170."""
    return min(500, 30_000 // n**2)


def random_classes(n: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """Classes of uneven sizes: on small inputs the best partition often has a class of one or two."""
    return np.searchsorted(np.sort(rng.random(k - 1)), rng.random(n)).astype(np.int32)


def with_classes_split(
    points: np.ndarray, labels: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to k classes, by halving those that 2-means improves most."""
    classes = int(labels.max()) + 1
    halves = []
    for label in range(classes):
        members = np.flatnonzero(labels == label)
        if len(members) > 1:
            centred = points[members] - points[members].mean(axis=0)
            second = k_means(centred, 2, rng) == 1
            count = int(second.sum())
            gain = np.square(second @ centred).sum() * len(members) / max(1, count * (len(members) - count))
            halves.append((gain, members[second]))
    halves.sort(key=lambda half: -half[0])
    split = labels.copy()
    for label, (_, members) in zip(range(classes, k), halves, strict=False):
        split[members] = label
    return split


class Partition(NamedTuple):
    labels: np.ndarray
    edges: np.ndarray
    sizes: np.ndarray

    @property
    def k(self) -> int:
        return len(self.sizes)

    @property
    def explained(self) -> float:
        """The sum of squares of the data, less that of the residuals."""
        return float(np.sum(self.edges**2 / np.maximum(pair_counts(self.sizes), 1)))

    @property
    def cost(self) -> float:
        """Minus the Bernoulli log-likelihood, plus the cost of writing down the labels and the levels.

        Squared error would treat all blocks as equally noisy, and so split the dense ones of a sparse graph.
        """
        deviance = bernoulli_cost(self.edges, pair_counts(self.sizes)) / 2
        return deviance + _LEVEL_COST * self.k**2 + label_cost(self.sizes)

    def joining(self, kept: int, dropped: int) -> Partition:
        """With class `dropped` inside the lower class `kept`."""
        renamed = np.arange(self.k, dtype=np.int32)
        renamed[dropped], renamed[dropped + 1 :] = kept, renamed[dropped:-1].copy()
        members = np.eye(self.k - 1)[renamed]
        return Partition(renamed.take(self.labels), members.T @ self.edges @ members, self.sizes @ members)


class BlockSearch:
    """Searches on one graph. They share its spectral coordinates.

    rough: for a start that will be refined. Descents stop early, and so does the search on a smooth graphon,
        where there are more classes than eigenvalues and no one k is right.
    """

    def __init__(
        self,
        graph: Graph,
        rng: np.random.Generator,
        restarts: int = 0,
        spectrum: Spectrum | None = None,
        rough: bool = False,
    ) -> None:
        self.graph, self.rng, self.restarts, self.rough = graph, rng, restarts, rough
        self.points: np.ndarray = np.zeros((graph.n, 0))
        self.signals = 0
        if spectrum:
            self.points, self.signals = _as_points(graph, spectrum.pairs)

    def with_classes(self, k: int) -> Partition:
        """The partition into k classes with the least squared error that the search finds."""
        if k == 1:
            return self._descend(np.zeros(self.graph.n, np.int32), 1)
        self._embed(k)
        # Equal degrees are ranked at random, since node numbers may follow the classes.
        degrees = self.graph.degrees + self.rng.spawn(1)[0].random(self.graph.n)
        starts = [k_means(self.points[:, :k], k, self.rng), equal_bins(degrees, k)]
        starts += [k_means(self.points[:, : min(k, self.signals)], k, self.rng)]
        for _ in range(self.restarts):
            starts.append(k_means(self.points[:, : self.rng.integers(1, k + 1)], k, self.rng))
        starts += [random_classes(self.graph.n, k, self.rng) for _ in range(small_input_starts(self.graph.n))]
        return self._polished(_best([self._descend(labels, k) for labels in starts]))

    def path(self, k_max: int = MAX_CHOSEN) -> list[Partition]:
        """Good partitions for k = 1, 2, ..., in growing steps, until more classes no longer pay."""
        k_max = min(k_max, self.graph.n // 2)
        found = [self.with_classes(1)]
        best = found[0]
        while (k := found[-1].k) < min(k_max, max(1.3 * best.k + 1, self.signals + 1)):
            # No merges fill a hurried search's gaps. Uneven steps keep its repeats from ending alike.
            growth = self.rng.uniform(0.1, 0.4) if self._is_hurried(best) else 0.25
            k = min(k_max, k + max(1, int(growth * k)))
            if self.signals == self.points.shape[1] < k:
                self._embed(max(8, 2 * self.signals))
            dimensions = min(k, max(2, self.signals))
            fresh = 0 if self._is_hurried(best) else 1 + self.restarts
            starts = [k_means(self.points[:, :dimensions], k, self.rng) for _ in range(fresh)]
            starts.append(self._split(found[-1], k))
            found.append(_best([self._descend(labels, k) for labels in starts]))
            best = min(best, found[-1], key=lambda partition: partition.cost)
        # Merging down from above fills the gaps between the steps, and mends classes that were cut in two.
        above = next((partition for partition in found if partition.k > best.k), best)
        while above.k > max(2, 0.8 * best.k) and not self._is_hurried(best):
            above = self._merged(above)
            found.append(above)
        return found

    def chosen(self, k_max: int = MAX_CHOSEN) -> Partition:
        return min(self.path(k_max), key=lambda partition: partition.cost)

    def _is_hurried(self, best: Partition) -> bool:
        return self.rough and best.k > self.signals + 1

    def _embed(self, dimensions: int) -> None:
        dimensions = min(dimensions, MOST_VECTORS, self.graph.n)
        if dimensions > self.points.shape[1]:
            pairs = rough_eigenpairs(scaled_adjacency(self.graph)[0], dimensions, self.rng)
            self.points, self.signals = _as_points(self.graph, pairs)

    def _descend(self, labels: np.ndarray, k: int) -> Partition:
        lists = self.graph.indptr, self.graph.indices
        state = tally(*lists, labels, k)
        descend(*lists, labels, state, _ROUGH_SWEEPS if self.rough else _SWEEPS)
        return Partition(labels, *state[1:])

    def _polished(self, best: Partition) -> Partition:
        """Single moves cannot part two classes and join two others at once. A split and a merge can."""
        for _ in range(min(best.k, self.graph.n - best.k)):
            rival = self._merged(self._descend(self._split(best, best.k + 1), best.k + 1))
            if rival.explained <= best.explained * (1 + 1e-12):
                break
            best = rival
        return best

    def _split(self, partition: Partition, k: int) -> np.ndarray:
        return with_classes_split(self.points[:, : max(2, self.signals)], partition.labels, k, self.rng)

    def _merged(self, partition: Partition) -> Partition:
        """One class fewer: join the two whose rows of block means lie closest, by Ward's rule."""
        sizes = np.maximum(partition.sizes, 1e-9)
        rows = partition.edges / np.maximum(pair_counts(partition.sizes), 1) * np.sqrt(sizes)
        lengths = np.square(rows).sum(axis=1)
        losses = (lengths[:, None] + lengths - 2 * rows @ rows.T) / (1 / sizes[:, None] + 1 / sizes)
        losses[np.tril_indices(partition.k)] = np.inf
        kept, dropped = np.unravel_index(np.argmin(losses), losses.shape)
        return self._descend(partition.joining(int(kept), int(dropped)).labels, partition.k - 1)


def _best(partitions: list[Partition]) -> Partition:
    return max(partitions, key=lambda partition: partition.explained)
