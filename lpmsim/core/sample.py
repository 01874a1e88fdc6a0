"""What a model hands to a task, and a task to an estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lpmsim.core.declarations import Size
from lpmsim.core.graph import Graph


@dataclass(frozen=True)
class Sample:
    """One replicate: the data, and the truth behind them. A model fills in what its tasks need."""

    graph: Graph | None = None

    # Node regression
    labels: np.ndarray | None = None  # n noisy labels
    f: np.ndarray | None = None  # n noiseless labels; None for real data, which are scored on `labels`
    positions: np.ndarray | None = None  # n x d
    target: int | None = None  # the one node to score, for a pointwise risk
    circular: bool = False  # positions lie on the unit circle, and distance is arc length

    # Edge probabilities
    theta: Callable[[], np.ndarray] | None = None  # builds the matrix of expectations when it is needed
    matrix: np.ndarray | None = None  # the data, where they are not a graph
    blocks: np.ndarray | None = None  # the class of each node, or of each row
    column_blocks: np.ndarray | None = None


Scoring = Literal["holdout", "loo", "smooth"]


@dataclass(frozen=True)
class Setting:
    """Given to an estimator that has a parameter named `setting` after `rng`."""

    scoring: Scoring = "holdout"
    d: int = 1  # the number of coordinates in the model's latent positions
    targets: np.ndarray | None = None  # the nodes that will be scored; None means all
    truth: Sample | None = None  # for declared oracles alone
    design: np.ndarray | None = None  # of a matrix, if known: row i and column i lie at design[i] in (0, 1]

    @cached_property
    def without_truth(self) -> "Setting":
        return replace(self, truth=None)


DEFAULT_SETTING = Setting()


@dataclass(frozen=True)
class Score:
    metrics: Mapping[str, float | None]  # None or absent where undefined
    extras: Mapping[str, float]


@dataclass(frozen=True)
class Trial:
    """One sample, made ready for any number of estimators."""

    data: tuple[Any, ...]  # the arguments before `rng`; each estimator gets private copies
    setting: Setting  # the engine removes `truth` for all but oracles
    score: Callable[[Any], Score]  # raises ValueError for an answer of the wrong shape, or infinities


@dataclass(frozen=True)
class Task:
    metrics: Mapping[str, type]  # result columns, `mse` first; each is float or int
    scorings: tuple[Scoring, ...]
    pose: Callable[[Sample, Scoring, float, np.random.Generator], Trial]  # the float is the held-out share
    memory: Callable[[Size], float]  # peak bytes to pose and score; raises InputError past a limit
