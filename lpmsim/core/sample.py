"""What a model hands to a task, and a task to an estimator."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lpmsim.core.convert import simplified
from lpmsim.core.declarations import EstimatorTraits
from lpmsim.core.graph import Graph

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

Scoring = Literal["holdout", "loo", "smooth"]

_UNSET = ("None", "False", "{}", "()")
_noted: list[str] = []  # what was dropped from a model's graph, such as weights


def short_repr(record: Any) -> str:
    """A dataclass by the fields that are set, with arrays shown by their shapes."""

    def shown(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return f"<{' x '.join(map(str, value.shape))}>"
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{key!r}: {shown(each)}' for key, each in value.items())}}}"
        if isinstance(value, tuple):
            return f"({', '.join(map(shown, value))})"
        return (
            "<function>" if callable(value) else f"{value:.4g}" if isinstance(value, float) else repr(value)
        )

    values = {each.name: getattr(record, each.name) for each in fields(record)}
    given = [f"{name}={shown(value)}" for name, value in values.items() if shown(value) not in _UNSET]
    return f"{type(record).__name__}({', '.join(given)})"


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """One replicate: the data, and the truth behind them. A model fills in what its tasks need.

    graph: a Graph, or anything that `as_graph` takes.
    labels: n noisy labels; NaN where unknown.
    f: the n noiseless labels. Real data have none, and are scored on `labels`.
    positions: n x d latent positions.
    target: the one node to score, for a pointwise risk.
    circular: whether the positions lie on the unit circle, where distance is arc length.
    theta: the matrix of expectations, or a function that builds it. It is kept as a function.
    matrix: the data, where they are not a graph.
    blocks, column_blocks: the class of each node or row, and of each column.
    covariates: n x p; NaN where unknown.
    extras: anything else, by name, for a task or an oracle of your own.

    >>> Sample(graph=np.ones((3, 3)), labels=np.array([1.0, 2.0, 3.0]))
    Sample(graph=Graph(3 nodes, 3 edges), labels=<3>)
    """

    graph: Graph | None = None
    labels: np.ndarray | None = None
    f: np.ndarray | None = None
    positions: np.ndarray | None = None
    target: int | None = None
    circular: bool = False
    theta: Callable[[], np.ndarray] | None = None
    matrix: np.ndarray | None = None
    blocks: np.ndarray | None = None
    column_blocks: np.ndarray | None = None
    covariates: np.ndarray | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        set_field = partial(object.__setattr__, self)
        if not isinstance(self.graph, Graph | None):
            graph, notes = simplified(self.graph)
            set_field("graph", graph)
            if notes and not _noted:  # once, and not in every cell of a sweep
                _noted.extend(notes)
                logging.getLogger("lpmsim").warning(f"the model's graph: {'; '.join(notes)}")
        if self.theta is not None and not callable(self.theta):
            set_field("theta", partial(np.asarray, self.theta, float))
        for name in ("positions", "covariates"):
            if (values := getattr(self, name)) is not None:
                set_field(name, np.asarray(values, float).reshape(len(values), -1))
        for name in ("labels", "f", "matrix", "blocks", "column_blocks"):
            if not isinstance(values := getattr(self, name), np.ndarray | None):
                set_field(name, np.asarray(values))


@dataclass(frozen=True, repr=False, eq=False)
class Setting:
    """What the built-in tasks tell an estimator that has a parameter named `setting` after `rng`.

    scoring: "holdout", "loo" or "smooth".
    d: the number of coordinates in the model's latent positions; 1 if it has none.
    targets: the nodes that will be scored; None means all.
    truth: the model's Sample, for declared oracles alone.
    design: for a matrix, if known: row i and column i lie at design[i] in (0, 1].

    >>> Setting("loo", d=2)
    Setting(scoring='loo', d=2)
    """

    scoring: Scoring = "holdout"
    d: int = 1
    targets: np.ndarray | None = None
    truth: Sample | None = None
    design: np.ndarray | None = None

    __repr__ = short_repr


DEFAULT_SETTING = Setting()


@dataclass(frozen=True, repr=False, eq=False)
class Trial:
    """What a task makes of one sample: data for any number of estimators, and the way to score them.

    data: the arguments before `rng`. Each estimator gets its own copies.
    score: an estimator's answer -> {metric: number}. A metric that is left out, None or NaN is undefined.
        The key "extras" may hold further figures by name.
    context: further arguments, such as `covariates`, for estimators that ask for them by name after `rng`.
    oracle_context: what declared oracles get besides, or instead. They may also ask for `truth`, the sample.
    scored: answer -> (truth, estimate), which a study's own `metrics` are given. By default they get the
        sample and the answer.
    verify: (call, declarations) -> what is untrue in a plug-in's declarations, or None. `call(*data)` runs
        it on other data with the same random numbers. A sweep does this on a few cells, before the rest.
    columns: values for each node, by name, for `lpmsim replay --export`.
    draw: (answer, an empty matplotlib Figure) -> None, for `lpmsim replay --plot`.

    >>> trial = Trial(data=(np.array([1.0, 3.0]),), score=lambda mean: {"error": mean - 1.5})
    >>> trial.score(2.0)
    {'error': 0.5}
    """

    data: tuple[Any, ...]
    score: Callable[[Any], Mapping[str, Any]]
    context: Mapping[str, Any] = field(default_factory=dict)
    oracle_context: Mapping[str, Any] = field(default_factory=dict)
    scored: Callable[[Any], tuple[Any, Any]] | None = None
    verify: Callable[[Callable[..., Any], EstimatorTraits], str | None] | None = None
    columns: Callable[[], Mapping[str, np.ndarray]] | None = None
    draw: Callable[[Any, "FigureBase"], None] | None = None  # noqa: UP037 (for inspect.signature)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not isinstance(self.data, tuple):
            raise TypeError("a Trial's data are a tuple of arguments, as in data=(graph,)")
