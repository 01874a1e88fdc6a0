"""Lists, ranges and values tied to others, expanded into grid points."""

import hashlib
import json
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from pydantic import Field

from lpmsim.core.declarations import model_traits
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.options import REQUIRED, Option, Positive
from lpmsim.engine.study import Table
from lpmsim.plugins.component import Component, checked


def stream(root: int, purpose: str, replicate: int = 0) -> np.random.Generator:
    seeds: Any = _RememberedSeeds(root, (zlib.crc32(purpose.encode()), replicate))
    return np.random.Generator(np.random.PCG64(seeds))


class _RememberedSeeds(ISpawnableSeedSequence):
    """SeedSequence(root, spawn_key=key), with its slow hashing done once for all of a replicate's cells."""

    def __init__(self, root: int, key: tuple[int, ...]) -> None:
        self._root, self._key, self._children = root, key, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return _state(self._root, self._key, n_words, dtype).copy()

    def spawn(self, n_children: int) -> list["_RememberedSeeds"]:
        first, self._children = self._children, self._children + n_children
        return [_RememberedSeeds(self._root, (*self._key, child)) for child in range(first, self._children)]


@lru_cache(maxsize=1024)
def _state(root: int, key: tuple[int, ...], n_words: int, dtype: Any) -> np.ndarray:
    return np.random.SeedSequence(root, spawn_key=key).generate_state(n_words, dtype)


MAX_POINTS = 100_000


class Range(Table):
    start: float = Field(alias="from")
    to: float
    points: Annotated[int, Field(ge=1, le=MAX_POINTS)]
    scale: Literal["linear", "log"] = "linear"


class Follower(Table):
    """value = times * of ** power"""

    of: str
    times: Any = 1.0
    power: Any = 1.0


class Grid:
    """The settings of one model or estimator.

    A follower `h_g` is held as two plain keys, `h_g_times` and `h_g_power`, until `follow` computes it.
    """

    def __init__(self, component: Component, given: Mapping[str, Any], owner: str) -> None:
        self.component = component
        self.options = component.options(given, owner)
        self.axes: list[str] = []
        self.follows: dict[str, str] = {}
        self._owner = owner
        self._values: dict[str, list[Any]] = {}
        for key, value in given.items():
            if isinstance(value, Mapping) and value.keys() & Follower.model_fields.keys():
                follower = Follower.parse(value, f"{owner}.{key}.")
                self.follows[key] = follower.of
                self._add(Option(f"{key}_times", Positive, 1.0), follower.times, f"{owner}.{key}.times")
                self._add(Option(f"{key}_power", float, 1.0), follower.power, f"{owner}.{key}.power")
            else:
                self._add(self.options[key], value, f"{owner}.{key}")
        if len(self) > MAX_POINTS:
            raise InputError(f"{owner} has {len(self):,} grid points; the limit is {MAX_POINTS:,}")

    def __len__(self) -> int:
        return min(math.prod(map(len, self._values.values())), 2**62)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each combination, with defaults filled in, and without the followers themselves."""
        for combination in product(*self._values.values()):
            given = dict(zip(self._values, combination, strict=True))
            values = self.component.completed(given | dict.fromkeys(self.follows), self._owner)
            factors = {key: given[key] for key in self.factors}
            yield {key: value for key, value in values.items() if key not in self.follows} | factors

    @property
    def factors(self) -> list[str]:
        return [f"{key}_{factor}" for key in self.follows for factor in ("times", "power")]

    def follow(self, key: str, values: Mapping[str, Any], leader: Any) -> Any:
        """The value of the follower `key`, when what it follows has the value `leader`."""
        name = f"{self._owner}.{key}"
        if isinstance(leader, bool) or not isinstance(leader, int | float) or leader <= 0:
            raise InputError(
                f"{name} follows {self.follows[key]}, which is {leader!r}, not a positive number"
            )
        with np.errstate(over="ignore"):
            value = values[f"{key}_times"] * np.float64(leader) ** values[f"{key}_power"]
        return self.options[key].check(_tidy(value, self.options[key]), name)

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


Point = dict[str, Any]


class Leaders:
    """What a follower can follow: a model parameter, or a quantity that the model computes."""

    def __init__(self, grid: Grid, root_seed: int) -> None:
        self._grid = grid
        self._root_seed = root_seed
        self._quantities = model_traits(grid.component.function).quantities
        self._computed: dict[str, float] = {}

    def is_quantity(self, name: str) -> bool:
        if name not in self._grid.options and name not in self._quantities:
            raise unknown("value to follow", name, [*self._grid.options, *self._quantities])
        return name not in self._grid.options

    def value(self, name: str, point: Point) -> Any:
        if not self.is_quantity(name):
            return point[name]
        # Followers of a quantity cannot bear on it, so the model and its estimators see one value.
        ignored = [key for key, leader in self._grid.follows.items() if self.is_quantity(leader)]
        inputs = {key: value for key, value in point.items() if key not in ignored + self._grid.factors}
        key = repr((name, sorted(inputs.items())))
        if key not in self._computed:
            arguments = self._grid.component.arguments(inputs)
            value = self._quantities[name](stream(self._root_seed, name), arguments)
            self._computed[key] = float(f"{value:.6g}")
        return self._computed[key]


def model_points(grid: Grid, leaders: Leaders) -> list[Point]:
    settle = model_traits(grid.component.function).settle
    order = _following_order(grid, leaders)
    points = []
    for values in grid:
        for key in order:
            values[key] = grid.follow(key, values, leaders.value(grid.follows[key], values))
        arguments = grid.component.arguments(values)
        changed = {key: value for key, value in settle(arguments).items() if value is not arguments.get(key)}
        points.append({key: values.get(key) for key in grid.options} | changed)
    return points


def _following_order(grid: Grid, leaders: Leaders) -> list[str]:
    """Each follower after its leader, and followers of quantities as late as they can be."""
    waiting = sorted(grid.follows, key=lambda key: leaders.is_quantity(grid.follows[key]))
    order = []
    while waiting:
        ready = next((key for key in waiting if grid.follows[key] not in waiting), None)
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


def stored_value(value: Any, arrow_type: str) -> Any:
    if value is None or arrow_type in ("bool", "int64"):
        return value
    if arrow_type == "float64":
        return float(value)
    return value if isinstance(value, str) else json.dumps(value, default=repr)


def point_id(stored: Mapping[str, Any]) -> int:
    """A number that depends only on the point's values. It fits a float64, as spreadsheets need."""
    digest = hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:8]) >> 11
