"""Lists, ranges and values tied to others, expanded into grid points."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Values, model_traits
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.options import REQUIRED, Option, Positive
from lpmsim.core.replicate import stream
from lpmsim.engine.study import TomlTable
from lpmsim.plugins.component import Component, checked

MAX_POINTS = 100_000


class Range(TomlTable):
    start: float = Field(alias="from")
    to: float
    points: Annotated[int, Field(ge=1, le=MAX_POINTS)]
    scale: Literal["linear", "log"] = "linear"


class PowerLaw(TomlTable):
    """value = times * of ** power"""

    of: str
    times: Any = 1.0
    power: Any = 1.0


class Grid:
    """The settings of one model, task or estimator.

    A value that follows another, such as `h_g`, is held as `h_g_times` and `h_g_power` until it is computed.
    """

    def __init__(self, component: Component, given: Mapping[str, Any], owner: str) -> None:
        self.component = component
        self.options = component.options(given, owner)
        self.axes: list[str] = []
        self.follows: dict[str, str] = {}
        self._owner = owner
        self._values: dict[str, list[Any]] = {}
        for key, value in given.items():
            if isinstance(value, Mapping) and value.keys() & PowerLaw.model_fields.keys():
                law = PowerLaw.parse(value, f"{self._name(key)}.")
                self.follows[key] = law.of
                self._add(Option(f"{key}_times", Positive, 1.0), law.times, f"{self._name(key)}.times")
                self._add(Option(f"{key}_power", float, 1.0), law.power, f"{self._name(key)}.power")
            else:
                self._add(self.options[key], value, self._name(key))
        if len(self) > MAX_POINTS:
            raise InputError(
                f"{owner or 'the task'} has {len(self):,} grid points; the limit is {MAX_POINTS:,}"
            )

    def __len__(self) -> int:
        return min(math.prod(map(len, self._values.values())), 2**62)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each combination, with defaults filled in, and without the values that follow others."""
        for combination in product(*self._values.values()):
            given = dict(zip(self._values, combination, strict=True))
            values = self.component.completed(given | dict.fromkeys(self.follows), self._owner)
            factors = {key: given[key] for key in self.factors}
            yield {key: value for key, value in values.items() if key not in self.follows} | factors

    @property
    def factors(self) -> list[str]:
        return [f"{key}_{factor}" for key in self.follows for factor in ("times", "power")]

    def follow(self, key: str, values: Mapping[str, Any], base: Any) -> Any:
        """The value of `key`, when what it follows has the value `base`."""
        name = self._name(key)
        if isinstance(base, bool) or not isinstance(base, int | float) or base <= 0:
            raise InputError(f"{name} follows {self.follows[key]}, which is {base!r}, not a positive number")
        with np.errstate(over="ignore"):
            value = values[f"{key}_times"] * np.float64(base) ** values[f"{key}_power"]
        return self.options[key].check(_tidy(value, self.options[key]), name)

    def settled(self, values: dict[str, Any], settle: Callable[[Values], Values]) -> dict[str, Any]:
        """The value really used for each of `options`. Plug-ins and data files keep their names."""
        arguments = self.component.arguments(values)
        changed = {key: value for key, value in settle(arguments).items() if value is not arguments.get(key)}
        return {key: values.get(key) for key in self.options} | changed

    def _name(self, key: str) -> str:
        return f"{self._owner}.{key}" if self._owner else key

    def _add(self, option: Option, value: Any, key: str) -> None:
        self.options[option.name] = option
        axis = _axis(option, value, key)
        if axis is not None:
            self.axes.append(option.name)
        self._values[option.name] = [checked(option, item, key) for item in axis or [value]]


def _axis(option: Option, value: Any, key: str) -> list[Any] | None:
    """The values that `value` ranges over, or None if it is one value."""
    if isinstance(value, Mapping) and dict not in option.types:
        return _spaced(Range.parse(value, f"{key}."), option, key)
    if not isinstance(value, list):
        return None
    if not value:
        raise InputError(f"{key} is an empty list, so the grid is empty")
    if option.types & {list, tuple} and _accepts(option.check, value):
        return None
    return value


def _accepts(check: Callable[[Any, str], Any], value: Any) -> bool:
    try:
        check(value, "")
    except InputError:
        return False
    return True


def _spaced(span: Range, option: Option, key: str) -> list[Any]:
    if span.scale == "log" and min(span.start, span.to) <= 0:
        raise InputError(f"{key}: a log range needs `from` and `to` above 0")
    spacing = np.geomspace if span.scale == "log" else np.linspace
    return list(dict.fromkeys(_tidy(value, option) for value in spacing(span.start, span.to, span.points)))


def _tidy(value: float, option: Option) -> float:
    """Rounded, so that it is the same on every machine, and equal to the value that users type."""
    whole = int in option.types and float not in option.types
    return round(value) if whole and math.isfinite(value) else float(f"{value:.10g}")


class Bases:
    """What a value can follow: a parameter of the model, or a quantity that the model computes."""

    def __init__(self, grid: Grid, root_seed: int) -> None:
        self._grid = grid
        self._root_seed = root_seed
        self._quantities = model_traits(grid.component.function).quantities
        self._computed: dict[str, float] = {}

    def is_quantity(self, name: str) -> bool:
        if name not in self._grid.options and name not in self._quantities:
            raise unknown("value to follow", name, [*self._grid.options, *self._quantities])
        return name not in self._grid.options

    def value(self, name: str, parameters: Mapping[str, Any]) -> Any:
        if not self.is_quantity(name):
            return parameters[name]
        # What follows a quantity cannot bear on it, so the model and its estimators see one value.
        ignored = [key for key, base in self._grid.follows.items() if self.is_quantity(base)]
        inputs = {key: value for key, value in parameters.items() if key not in ignored + self._grid.factors}
        key = repr((name, sorted(inputs.items())))
        if key not in self._computed:
            arguments = self._grid.component.arguments(inputs)
            value = self._quantities[name](stream(self._root_seed, name), arguments)
            self._computed[key] = float(f"{value:.6g}")
        return self._computed[key]

    def following_order(self) -> list[str]:
        """The model's values that follow others: each after its base, and those of quantities last."""
        follows = self._grid.follows
        waiting, order = sorted(follows, key=lambda key: self.is_quantity(follows[key])), []
        while waiting:
            ready = next((key for key in waiting if follows[key] not in waiting), None)
            if ready is None:
                raise InputError(f"model.{waiting[0]} follows itself, directly or through others")
            order.append(ready)
            waiting.remove(ready)
        return order


def column_type(option: Option, values: list[Any]) -> str:
    """The Arrow type of a parameter's column: by its annotation, or else by its values."""
    types = option.types
    if Any in types:
        types = {type(value) for value in [*values, option.default] if value is not REQUIRED}
    types = types - {type(None)}
    if types in ({bool}, {int}):
        return "bool" if bool in types else "int64"
    return "float64" if types and types <= {int, float} else "string"
