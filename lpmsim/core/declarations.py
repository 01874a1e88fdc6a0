"""What a model or an estimator declares about itself, for the checks made before any work."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Size:
    """How large one sample is."""

    n: int
    edges: float = 0.0  # expected
    d: int = 1
    memory: float = 0.0  # peak bytes to draw and hold it


@dataclass(frozen=True)
class EstimatorTraits:
    loo: bool = False
    smooth: bool = False
    oracle: bool = False
    memory: Callable[[Size, Values], float] = lambda size, options: 0.0
    revision: int = 1


@dataclass(frozen=True)
class ModelTraits:
    tasks: tuple[str, ...] = ("regression", "graphon")
    settle: Callable[[Values], Values] = dict
    size: Callable[[Values], Size] = lambda parameters: Size(n=0)
    quantities: Mapping[str, Callable[..., float]] = field(default_factory=dict)
    revision: int = 1


def _declaring(traits: object) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        function.__dict__["lpmsim_traits"] = traits
        return function

    return declare


def estimator(**traits: Any) -> Callable[[Function], Function]:
    """Declare what an estimator supports.

    loo: its prediction at a labelled node does not use that node's label.
    smooth: it uses the node's own label when `setting.scoring` is "smooth".
    oracle: it may read `setting.truth`.
    memory: (Size, options) -> peak bytes. Past the estimator's limit it raises InputError.
    revision: raise it when results change, so that old and new rows are never mixed.
    """
    return _declaring(EstimatorTraits(**traits))


def model(**traits: Any) -> Callable[[Function], Function]:
    """Declare what a model, `function(rng, [design_rng], *, parameters) -> Sample`, supports.

    `rng` differs between replicates and `design_rng` does not; neither depends on the grid point.

    tasks: the tasks that it can serve, the default first.
    settle: parameters -> the values really used. It raises InputError if they conflict.
    size: settled parameters -> Size.
    quantities: name -> `function(rng, parameters)`, figures that a parameter may follow.
    revision: raise it when samples change.
    """
    return _declaring(ModelTraits(**traits))


def estimator_traits(function: Callable[..., Any]) -> EstimatorTraits:
    return getattr(function, "lpmsim_traits", None) or EstimatorTraits()


def model_traits(function: Callable[..., Any]) -> ModelTraits:
    return getattr(function, "lpmsim_traits", None) or ModelTraits()


@cache
def takes(function: Callable[..., Any], name: str) -> bool:
    """Whether `function` asks for the optional argument `name`, which is not one of its options."""
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
