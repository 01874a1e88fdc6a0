"""What a model, task, estimator or metric declares about itself. The engine knows them by this alone.

A function's keyword-only parameters are its options, and their annotations say what is valid.
`Literal["a", "b"] | Callable[..., X]` is a built-in name or a plug-in. `Path` is a data file that
travels to the workers. Anything else that pydantic understands is checked by pydantic.
"""

import inspect
import sys
from annotationlib import Format, ForwardRef, get_annotations
from collections import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from enum import EnumType
from functools import cache, cached_property
from types import GenericAlias, SimpleNamespace
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError

from lpmsim.core.errors import InputError, unknown

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]
Dimension = Annotated[int, Field(ge=1, le=1000)]
Steps = Annotated[int, Field(ge=1, le=10**6)]

REQUIRED = inspect.Parameter.empty
_CONFIG = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, extra="forbid")


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: Any

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        single: Any = GenericAlias(tuple, (self.annotation,))  # pydantic takes no config for a bare dataclass
        return TypeAdapter(single, config=_CONFIG)

    @cached_property
    def _alternatives(self) -> list[Any]:
        return list(_alternatives(self.annotation))

    @cached_property
    def choices(self) -> list[Any]:
        return [name for kind in self._alternatives if get_origin(kind) is Literal for name in get_args(kind)]

    @cached_property
    def types(self) -> set[Any]:
        """The plain types that it takes, such as {float, NoneType}."""
        plain = {get_origin(kind) or kind for kind in self._alternatives} - {Literal}
        return plain | {type(choice) for choice in self.choices}

    @cached_property
    def written_as(self) -> set[type]:
        """For its enums, named tuples and dataclasses: what a study writes in their place."""
        written: set[type] = set()
        for kind in self.types:
            if isinstance(kind, EnumType):
                written |= {type(member.value) for member in list[Any](kind)}
            elif is_dataclass(kind) or hasattr(kind, "_fields"):
                written.add(dict if is_dataclass(kind) else list)
        return written

    @property
    def pluggable(self) -> bool:
        return abc.Callable in self.types

    def check(self, value: Any, key: str) -> Any:
        """`value` converted to this option's type. `key` is what an error calls the option."""
        if isinstance(value, bool) and not self.types & {bool, Any}:
            raise InputError(f"{key} = {str(value).lower()}: should not be true or false")
        if isinstance(value, str) and value not in self.choices and value.lower() in self.choices:
            value = value.lower()
        try:
            return self._adapter.validate_python((value,))[0]
        except PydanticUserError:
            raise InputError(f"{key} cannot be set: its type names something that is not imported") from None
        except ValidationError as error:
            if self.choices and isinstance(value, str):
                raise unknown(key, value, map(str, self.choices)) from None
            problem = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"{key} = {value!r}: {problem}") from None


SEED = Option("seed", Seed, 0)


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from _alternatives(annotation.__value__)
    elif isinstance(origin, TypeAliasType):  # `Maybe[Path]`, after `type Maybe[T] = T | None`
        given = dict(zip(origin.__type_params__, get_args(annotation), strict=False))
        for member in _alternatives(origin):
            yield from _alternatives(given.get(member, member)) if type(member) is TypeVar else [member]
    elif origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin is Union:
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name things that only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def annotations_of(owner: Any) -> dict[str, Any]:
    """Those annotations of a function or class that can be evaluated. Any other may be free text."""
    inner = inspect.unwrap(owner)
    home = getattr(inner, "__globals__", None) or vars(sys.modules.get(inner.__module__, sys))
    parameters = {each.__name__: each for each in getattr(inner, "__type_params__", ())}
    found = {}
    for name, written in get_annotations(owner, format=Format.FORWARDREF).items():
        with suppress(Exception):
            alone = SimpleNamespace(__annotations__={name: written})
            annotation = get_type_hints(alone, home, parameters, include_extras=True)[name]
            if not any(isinstance(part, ForwardRef) for part in parts_of(annotation)):
                found[name] = annotation
    return found


def parts_of(annotation: Any) -> list[Any]:
    """All that an annotation is made of. A `type` alias raises NameError if it names what is not there."""
    parts, waiting = {}, [annotation]
    while waiting:
        part = waiting.pop()
        if id(part) not in parts:  # an alias may refer to itself
            parts[id(part)] = part
            waiting += part if isinstance(part, list) else [get_origin(part), *get_args(part)]
            waiting += [part.__value__] if isinstance(part, TypeAliasType) else []
    return list(parts.values())


@cache
def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    hints = annotations_of(inspect.unwrap(function))
    return {
        name: Option(name, hints.get(name, Any), parameter.default)
        for name, parameter in signature_of(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }


def checked_options(function: Callable[..., Any], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Every option of `function`: the given ones validated, the others at their defaults."""
    options = options_of(function)
    if others := given.keys() - options.keys():
        raise unknown(f"{owner} option", min(others), options)
    values = {
        name: option.check(given[name], f"{owner}.{name}") if name in given else option.default
        for name, option in options.items()
    }
    for name, value in values.items():
        if value is REQUIRED:
            raise InputError(f"{owner}.{name} is required")
    return values


Values = Mapping[str, Any]
Better = Literal["lower", "higher"]


@dataclass(frozen=True)
class Size:
    """How large one sample is, for the checks on memory that are made before any work.

    n: the number of nodes.
    edges: the expected number of edges.
    d: the number of coordinates in a latent position.
    memory: the peak bytes to draw and hold the sample.

    >>> Size(n=500, edges=20_000).n
    500
    """

    n: int
    edges: float = 0.0
    d: int = 1
    memory: float = 0.0


@dataclass(frozen=True)
class Metric:
    """A column of the results, as a task declares it.

    name: the column's name, and its key in the task's score.
    better: "lower" or "higher". Without it, no estimator is called the best.
    share: whether its values lie in [0, 1]. If unset, a metric whose values are all 0 or 1 counts as one.
    whole: whether its values are integers.
    warning: for a share that should be near 0, words to follow "up to 12% " beside the default metric.
    signed_error: whether it is an estimate minus the truth, from which `--bias` takes bias and variance.

    >>> Metric("reject", better="higher", share=True).name
    'reject'
    """

    name: str
    better: Better | None = None
    share: bool | None = None
    whole: bool = False
    warning: str | None = None
    signed_error: bool = False

    def __post_init__(self) -> None:
        if self.better not in ("lower", "higher", None):
            raise InputError(f'{self.name}: better = {self.better!r} should be "lower" or "higher"')


def _no_memory(size: Size, options: Values) -> float:
    return 0.0


@dataclass(frozen=True)
class EstimatorTraits:
    loo: bool = False
    smooth: bool = False
    oracle: bool = False
    memory: Callable[[Size, Values], float] = _no_memory
    revision: int = 1


@dataclass(frozen=True)
class ModelTraits:
    tasks: tuple[str, ...] = ()
    settle: Callable[..., Values] | None = None
    size: Callable[..., Size] | None = None
    quantities: Mapping[str, Callable[..., float]] = field(default_factory=dict)
    ignored: Callable[..., Mapping[str, str]] | None = None
    paired: tuple[str, ...] = ()
    same_graph: tuple[str, ...] = ()
    revision: int = 1


@dataclass(frozen=True)
class TaskTraits:
    metrics: tuple[Metric, ...] = ()
    settle: Callable[[Values, Values], Values] | None = None
    admit: Callable[[EstimatorTraits, Values], None] | None = None
    memory: Callable[[Size, Values], float] = _no_memory
    examples: Mapping[str, Values] = field(default_factory=dict)
    revision: int = 1


@dataclass(frozen=True)
class MetricTraits:
    better: Better | None = None
    share: bool | None = None


@overload
def estimator[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def estimator[Function: Callable[..., Any]](
    *,
    loo: bool = ...,
    smooth: bool = ...,
    oracle: bool = ...,
    memory: Callable[[Size, Values], float] = ...,
    revision: int = ...,
) -> Callable[[Function], Function]: ...
def estimator(
    function: Callable[..., Any] | None = None,
    /,
    *,
    loo: bool = False,
    smooth: bool = False,
    oracle: bool = False,
    memory: Callable[[Size, Values], float] = _no_memory,
    revision: int = 1,
) -> Callable[..., Any]:
    """Declare what an estimator, `function(*data, rng, *, options)`, supports. The decorator is optional.

    loo: its prediction at a labelled node does not use that node's label. This is verified before use.
    smooth: it uses the node's own label when `setting.scoring` is "smooth".
    oracle: it may see the model's sample, as `setting.truth` or as a parameter `truth` after `rng`.
    memory: (Size, options) -> peak bytes. Past the estimator's limit it raises InputError.
    revision: for built-in estimators, raised when results change, so that old and new rows never mix.

    >>> @estimator(oracle=True)
    ... def cheat(graph, labels, rng, truth):
    ...     return truth.f
    """
    return _declaring(EstimatorTraits(loo, smooth, oracle, memory, revision), function)


@overload
def model[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def model[Function: Callable[..., Any]](
    *,
    tasks: Sequence[str] = ...,
    settle: Callable[..., Values] | None = ...,
    size: Callable[..., Size] | None = ...,
    quantities: Mapping[str, Callable[..., float]] | None = ...,
    ignored: Callable[..., Mapping[str, str]] | None = ...,
    paired: Sequence[str] = ...,
    same_graph: Sequence[str] = ...,
    revision: int = ...,
) -> Callable[[Function], Function]: ...
def model(
    function: Callable[..., Any] | None = None,
    /,
    *,
    tasks: Sequence[str] = (),
    settle: Callable[..., Values] | None = None,
    size: Callable[..., Size] | None = None,
    quantities: Mapping[str, Callable[..., float]] | None = None,
    ignored: Callable[..., Mapping[str, str]] | None = None,
    paired: Sequence[str] = (),
    same_graph: Sequence[str] = (),
    revision: int = 1,
) -> Callable[..., Any]:
    """Declare what a model, `function(rng, *, parameters)`, supports. The decorator is optional.

    A model returns a Sample or, for a task of your own, any object. After `rng` it may ask by name for
    `design_rng`, which is the same in every replicate, and for `task`, the task's name. So may
    `settle`, `size` and `ignored`, for `task`.

    tasks: the built-in tasks that it can serve, the default first. Without them it may serve any.
    settle: parameters -> the values really used. It raises InputError if they conflict.
    size: those values -> Size.
    quantities: name -> `function(rng, parameters)`, figures that a parameter may follow.
    ignored: parameters -> {name: reason} for those that have no effect there. A study may not set one
        that has no effect at any of its grid points.
    paired: parameters that belong together, so that at most one of them can be a grid axis.
    same_graph: parameters that leave the graph as it is. Cells that differ only in them run together.
    revision: for built-in models, raised when samples change.

    >>> @model(size=lambda parameters: Size(parameters["n"]))
    ... def normal(rng, *, n: int = 100):
    ...     return rng.normal(size=n)
    """
    traits = ModelTraits(
        tuple(tasks), settle, size, quantities or {}, ignored, (*paired,), (*same_graph,), revision
    )
    return _declaring(traits, function)


def task[Function: Callable[..., Any]](
    metrics: Sequence[str | Metric],
    *,
    settle: Callable[[Values, Values], Values] | None = None,
    admit: Callable[[EstimatorTraits, Values], None] | None = None,
    memory: Callable[[Size, Values], float] = _no_memory,
    examples: Mapping[str, Values] | None = None,
    revision: int = 1,
) -> Callable[[Function], Function]:
    """Declare a task, `function(sample, rng, *, options) -> Trial`, which hides data and scores answers.

    Its options are top-level keys of a study, and columns of the results.

    metrics: names, or Metrics. The first is the default for summaries, plots and precision.
    settle: (options, the model's parameters) -> the options really used. It raises InputError on a conflict.
    admit: (an estimator's declarations, options) -> None. It raises InputError if the two do not go together.
    memory: (Size, options) -> peak bytes to hide and score. Past the task's limit it raises InputError.
    examples: description -> the keys of a small study (`model`, and any options), for `lpmsim check`.
    revision: for built-in tasks, raised when scores change.

    >>> import lpmsim
    >>> @lpmsim.task(metrics=["reject", "p_value"])
    ... def test(sample, rng, *, level: float = 0.05):
    ...     return lpmsim.Trial(data=(sample.graph,), score=lambda p: {"reject": p <= level, "p_value": p})
    """
    if callable(metrics) or isinstance(metrics, str) or not metrics:
        raise InputError('a task names its metrics, as in @lpmsim.task(metrics=["error"])')
    declared = tuple(each if isinstance(each, Metric) else Metric(each) for each in metrics)
    return _declaring(TaskTraits(declared, settle, admit, memory, examples or {}, revision))


def metric[Function: Callable[..., Any]](
    *, better: Better | None = None, share: bool | None = None
) -> Callable[[Function], Function]:
    """Declare how to read a metric, `function(truth, estimate) -> float`. The decorator is optional.

    better: "lower" or "higher". If unset, scikit-learn's rule applies: higher for a name that ends in
        `_score`, and lower for `_error`, `_loss` or `_deviance`.
    share: whether its values lie in [0, 1].

    >>> @metric(better="lower")
    ... def worst(truth, estimate):
    ...     return abs(truth - estimate).max()
    """
    return _declaring(MetricTraits(better, share))


def _declaring(traits: object, function: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def declare[Function: Callable[..., Any]](function: Function) -> Function:
        function.__dict__["lpmsim_traits"] = traits
        return function

    return declare if function is None else declare(function)


def _declared[Traits](function: Callable[..., Any], kind: type[Traits]) -> Traits:
    traits = getattr(function, "lpmsim_traits", None)
    return traits if isinstance(traits, kind) else kind()


def estimator_traits(function: Callable[..., Any]) -> EstimatorTraits:
    return _declared(function, EstimatorTraits)


def model_traits(function: Callable[..., Any]) -> ModelTraits:
    return _declared(function, ModelTraits)


def task_traits(function: Callable[..., Any]) -> TaskTraits:
    return _declared(function, TaskTraits)


def metric_traits(function: Callable[..., Any]) -> MetricTraits:
    return _declared(function, MetricTraits)


@cache
def asks_for(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the parameters before its options, by which `function` may ask for further arguments."""
    parameters = signature_of(function).parameters.values()
    return tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
