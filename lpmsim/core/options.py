"""A function's keyword-only parameters are its options; their annotations say what is valid.

`Literal["a", "b"] | Callable[..., X]` is a built-in name or a plug-in. `Path` is a data file that
travels to the workers. Anything else that pydantic understands is checked by pydantic.
"""

import inspect
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from lpmsim.core.errors import InputError, unknown

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]
Dimension = Annotated[int, Field(ge=1, le=1000)]
Steps = Annotated[int, Field(ge=1, le=10**6)]

REQUIRED = inspect.Parameter.empty
_CONFIG = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: Any

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation, config=_CONFIG)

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
            return self._adapter.validate_python(value)
        except ValidationError as error:
            if self.choices and isinstance(value, str):
                raise unknown(key, value, map(str, self.choices)) from None
            problem = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"{key} = {value!r}: {problem}") from None


SEED = Option("seed", Seed, 0)


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation


@cache
def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    hints = get_type_hints(inspect.unwrap(function), include_extras=True)
    return {
        name: Option(name, hints.get(name, Any), parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }


def checked_options(function: Callable[..., Any], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Every option of `function`: the given ones validated, the others at their defaults."""
    options = options_of(function)
    for name in sorted(given.keys() - options.keys()):
        raise unknown(f"{owner} option", name, options)
    values = {
        name: option.check(given[name], f"{owner}.{name}") if name in given else option.default
        for name, option in options.items()
    }
    for name, value in values.items():
        if value is REQUIRED:
            raise InputError(f"{owner}.{name} is required")
    return values
