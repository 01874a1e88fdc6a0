"""A stored run's axes, its grid of entries, the curves along one axis, and their display names.

A parameter follows another, its base, when the study computes it from that: h_g = times * n ** power.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError, printable, unknown
from lpmsim.engine.manifest import MODEL, Manifest

# An axis with one of these names gets a prefix, so that no summary has two columns of one name.
FIGURES = ("difference", "ratio", "bias", "variance")
RESERVED = {
    *("estimator", "mean", "mcse", "low", "high", "ok", "skipped", "failed"),
    *("pairs", "slope", "points", "seeds_needed", "difference_seeds_needed"),
    *(figure + suffix for figure in FIGURES for suffix in ("", "_mcse", "_low", "_high")),
}


@dataclass(frozen=True)
class Axis:
    """One value for each entry of a grid, as a code into the sorted distinct values."""

    name: str
    values: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, column: pa.Array) -> Axis:
        encoded = column.dictionary_encode(null_encoding="encode")
        values = encoded.dictionary
        if pa.types.is_string(values.type):
            texts = values.to_pylist()
            order = np.array(sorted(range(len(texts)), key=lambda i: _numbers_first(texts[i])), dtype=int)
        else:
            order = np.argsort(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        return cls(name, values.take(order), np.argsort(order)[encoded.indices.to_numpy()])

    def take(self, entries: np.ndarray) -> Axis:
        return replace(self, codes=self.codes[entries])

    def column(self) -> pa.Array:
        return self.values.take(self.codes)

    @property
    def numeric(self) -> bool:
        return pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each entry's value as a float; NaN where it is null or a word, as in tau = ["cv", 0.1]."""
        if self.numeric:
            return self.values.to_numpy(zero_copy_only=False).astype(float)[self.codes]
        return np.array([as_number(value) for value in self.values.to_pylist()])[self.codes]

    @cached_property
    def texts(self) -> list[str]:
        """How each distinct value is shown."""
        return distinct_texts(self.values.to_pylist())

    def value(self, entry: int) -> Any:
        return self.values[self.codes[entry]].as_py()

    def text(self, entry: int) -> str:
        return self.texts[self.codes[entry]]

    def present(self) -> np.ndarray:
        """Which entries are not null."""
        return self.values.is_valid().to_numpy(zero_copy_only=False)[self.codes]

    def used(self) -> np.ndarray:
        """The codes that occur, in order."""
        return np.flatnonzero(np.bincount(self.codes))

    def varies(self) -> bool:
        return bool(np.any(self.codes != self.codes[:1]))

    def matches(self, given: Any) -> np.ndarray:
        """Which entries have the given value, given in full or as it is shown."""
        text, number = _text(given, digits=17), as_number(given)
        found = [
            code
            for code, (value, shown) in enumerate(zip(self.values.to_pylist(), self.texts, strict=True))
            if text == shown or number in (as_number(value), as_number(shown))
        ]
        if not found:
            step = math.ceil(len(self.texts) / 20)
            raise unknown(f"value of {self.name}", given, self.texts[::step])
        return np.isin(self.codes, found)


def as_number(value: Any) -> float:
    """NaN if it is none. A point on the line is stored as a list of one coordinate, and counts."""
    try:
        return float(str(value).strip("[]"))
    except ValueError:
        return float("nan")


def _numbers_first(text: str | None) -> tuple[int, float, str]:
    number = as_number(text)
    return (1 + (text is None), 0.0, text or "") if np.isnan(number) else (0, number, text or "")


def _text(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}g}" if abs(value) < 1e4 else f"{value:.{max(digits, 9)}g}"
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def distinct_texts(values: Sequence[Any]) -> list[str]:
    """Distinct values as text: numbers get four digits, or as many more as tell them apart."""
    for digits in (4, 6, 9, 17):
        texts = [_text(value, digits) for value in values]
        if len(set(texts)) == len(texts):
            break
    return texts


def combine(axes: Iterable[Axis], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the combinations of values in order: each entry's number, and each number's first entry."""
    key = np.zeros(size, dtype=np.int64)
    for axis in axes:
        if key.max(initial=0) >= 2**31:  # renumber before the product can overflow
            key = np.unique(key, return_inverse=True)[1]
        key = key * len(axis.values) + axis.codes
    _, first, numbers = np.unique(key, return_index=True, return_inverse=True)
    return numbers, first


@dataclass(frozen=True)
class StoredGrid:
    """The (grid point, estimator) pairs that have rows, here called entries, in the summary's order."""

    parameters: dict[str, Axis]  # every parameter of a model, and option of the task
    point_axes: list[Axis]  # those that make the grid
    option_axes: list[Axis]  # null for estimators that do not range over the option
    estimator: Axis  # labels, in the study's order
    family: Axis  # labels without their grid values
    model: Axis  # labels, in the study's order
    point: np.ndarray  # each entry's grid point, numbered in order
    manifest: Manifest

    def __len__(self) -> int:
        return len(self.point)

    @property
    def axes(self) -> dict[str, Axis]:
        return {axis.name: axis for axis in [*self.point_axes, *self.option_axes]}

    @cached_property
    def declared(self) -> list[str]:
        """The axes that the study itself lists, for the models of these entries."""
        return [self.parameters[name].name for name in self._of_own_models.axes]

    @cached_property
    def follows(self) -> dict[str, str]:
        """What each parameter follows, if anything, in those models."""
        return self._of_own_models.follows

    @cached_property
    def _of_own_models(self) -> Manifest:
        labels = [self.model.texts[code] for code in self.model.used()]
        return self.manifest.model_copy(update={"models": {key: self.manifest.models[key] for key in labels}})

    def axis(self, name: str) -> Axis:
        """The axis called `name`. An option that follows a quantity is known by its multiples."""
        for candidate in (name, f"{name}_times"):
            if candidate in self.axes:
                return self.axes[candidate]
        raise unknown("axis", name, self.axes)

    def take(self, entries: np.ndarray) -> StoredGrid:
        return replace(
            self,
            parameters={name: axis.take(entries) for name, axis in self.parameters.items()},
            point_axes=[axis.take(entries) for axis in self.point_axes],
            option_axes=[axis.take(entries) for axis in self.option_axes],
            estimator=self.estimator.take(entries),
            family=self.family.take(entries),
            model=self.model.take(entries),
            point=self.point[entries],
        )

    def where(self, conditions: Mapping[str, Any]) -> np.ndarray:
        """Which entries meet every condition. A condition is one value, or a list of alternatives."""
        keep = np.ones(len(self), dtype=bool)
        for name, given in conditions.items():
            alternatives = given if isinstance(given, list | tuple) else [given]
            keep &= np.any([self._matches(name, value) for value in alternatives], axis=0)
        if not keep.any():
            raise InputError(f"no stored row meets all the conditions on {', '.join(conditions)}")
        return keep

    def _matches(self, name: str, value: Any) -> np.ndarray:
        if name == "estimator":
            return (self.family if value in self.family.texts else self.estimator).matches(value)
        choices = self.parameters | self.axes
        if name not in choices:
            raise unknown("axis", name, [*self.axes, "estimator"])
        axis = choices[name]
        # A condition keeps the estimators, and the models, that do not have the option or parameter.
        if self.is_option(axis):
            return axis.matches(value) | ~axis.present()
        return axis.matches(value) | ~np.isin(self.model.codes, self.model.codes[axis.present()])

    def by_model(self) -> list[np.ndarray]:
        """For each model that has rows, which entries are its own."""
        return [self.model.codes == code for code in self.model.used()]

    def is_option(self, axis: Axis) -> bool:
        return any(axis is option for option in self.option_axes)


def build_grid(
    manifest: Manifest, points: pa.Table, point: np.ndarray, variant: np.ndarray
) -> tuple[StoredGrid, np.ndarray]:
    """The grid of some rows, and each row's entry in it.

    Each row has a `point`, which is a line of the parameter table `points`, and a `variant` of the manifest.
    """
    parameters = {
        name: Axis.of(f"model.{name}" if name in RESERVED else name, points[name].combine_chunks())
        for name in manifest.parameters
    }
    models = pa.array(list(manifest.models), pa.string())
    model = Axis(MODEL, models, np.zeros(len(points), int))
    if several := len(models) > 1:  # in the study's order
        model = parameters[MODEL] = replace(model, codes=pc.index_in(points[MODEL], models).to_numpy())
    point_axes = [parameters[name] for name in _axis_names(manifest, parameters, model)]
    rank, point_of_rank = combine(
        sorted(point_axes, key=lambda axis: axis.name in manifest.follows), len(points)
    )

    labels = pa.array(list(manifest.variants), pa.string())
    key = rank[point] * len(labels) + variant
    present = np.zeros(len(points) * len(labels), dtype=bool)
    present[key] = True
    entry = (np.cumsum(present, dtype=np.int32) - 1)[key]
    entry_point, variant = np.divmod(np.flatnonzero(present), len(labels))
    place = point_of_rank[entry_point]

    families = pa.array([each.family for each in manifest.variants.values()]).dictionary_encode()
    taken = {name: axis.take(place) for name, axis in parameters.items()}
    by_name = {axis.name: axis for axis in taken.values()}
    grid = StoredGrid(
        parameters=taken,
        point_axes=[by_name[axis.name] for axis in point_axes],
        option_axes=[axis.take(variant) for axis in _option_axes(manifest)],
        estimator=Axis("estimator", labels, variant),
        family=Axis("estimator", families.dictionary, families.indices.to_numpy()[variant]),
        model=taken[MODEL] if several else model.take(place),
        point=entry_point,
        manifest=manifest,
    )
    return grid, entry


def _axis_names(manifest: Manifest, parameters: dict[str, Axis], model: Axis) -> list[str]:
    """The study's axes, then whatever else varies within a model. One that follows comes after its base."""
    group, first = combine([model], len(model.codes))
    varying = [name for name, axis in parameters.items() if not _constant(axis, group, first)]
    names = list(dict.fromkeys([*manifest.axes, *varying]))
    for key, base in manifest.follows.items():
        sources = [name for name in (f"{key}_times", f"{key}_power", base) if name in names]
        if sources:
            names = [name for name in names if name != key]
            names.insert(names.index(sources[0]) + 1, key)
    return names


def _option_axes(manifest: Manifest) -> list[Axis]:
    variants = manifest.variants.values()
    return [
        Axis.of(
            f"estimator.{name}" if name in RESERVED or name in manifest.parameters else name,
            _column([variant.axes.get(name) for variant in variants]),
        )
        for name in dict.fromkeys(name for variant in variants for name in variant.axes)
    ]


def _column(values: list[Any]) -> pa.Array:
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({bool}, {int}, {float}, {int, float}):
        return pa.array(values)
    texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return pa.array(texts, pa.string())


@dataclass(frozen=True)
class Curves:
    """One curve for each panel and series."""

    fixed: list[Axis]  # the grid's axes that stay the same along a curve
    moving: list[Axis]  # those that change with x
    panel: np.ndarray  # each entry's combination of the fixed axes
    series: Axis  # each entry's estimator, without its value of x
    options: list[Axis]  # the option axes other than x
    curve: np.ndarray  # each entry's curve
    first: np.ndarray  # each curve's first entry


def curves_along(grid: StoredGrid, x: Axis) -> Curves:
    source = source_of(grid, x)
    keys = [axis for axis in grid.point_axes if axis is not x and axis is not source]
    for axis in keys[::-1]:
        others = [other for other in keys if other is not axis]
        if axis.name not in grid.declared and _adds_nothing(grid, axis, source, others):
            keys = others
    panel, first = combine(keys, len(grid))
    fixed = [axis for axis in grid.point_axes if axis is not x and _constant(axis, panel, first)]
    options = [axis for axis in grid.option_axes if axis is not x]
    series = _series(grid, x, options) if grid.is_option(x) else grid.estimator
    _, first_of_curve, curve = np.unique(
        panel * len(series.values) + series.codes, return_index=True, return_inverse=True
    )
    moving = [axis for axis in grid.point_axes if all(axis is not other for other in [x, *fixed])]
    return Curves(fixed, moving, panel, series, options, curve, first_of_curve)


def free_axes(grid: StoredGrid) -> list[Axis]:
    """The axes that vary, the best one to draw along first: numbers before text, and then the most values."""

    def merit(axis: Axis) -> tuple[bool, int, bool]:
        used = (axis.take(axis.present()) if grid.is_option(axis) else axis).used()
        return (
            bool(np.isfinite(axis.numbers).any()),
            len(used),
            axis.name in grid.declared,
        )

    free = [axis for axis in grid.axes.values() if axis.name not in grid.follows and merit(axis)[1] > 1]
    return sorted(free, key=merit, reverse=True)


def default_x(grid: StoredGrid, preferred: Sequence[str | None] = ()) -> Axis | None:
    """The first of the preferred axes that these entries have, or else the best; None if nothing varies."""
    for name in preferred:
        if {name, f"{name}_times"} & grid.axes.keys() and grid.axis(str(name)).present().any():
            return grid.axis(str(name))
    if not (free := free_axes(grid)):
        return None
    key = free[0].name.removesuffix("_times")
    return grid.axes[key] if key in grid.follows and key in grid.axes else free[0]


def source_of(grid: StoredGrid, axis: Axis) -> Axis:
    """The axis whose values make `axis` move: itself, unless it follows another."""
    if axis.name in grid.follows:
        for name in (f"{axis.name}_times", grid.follows[axis.name], f"{axis.name}_power"):
            if name in grid.axes and grid.axes[name].varies():
                return source_of(grid, grid.axes[name])
    return axis


def _constant(axis: Axis, group: np.ndarray, first: np.ndarray) -> bool:
    return np.array_equal(axis.codes, axis.codes[first][group])


def _adds_nothing(grid: StoredGrid, axis: Axis, source: Axis, others: list[Axis]) -> bool:
    """Whether `axis` only repeats what the source and the other axes say.

    A parameter that follows does. So does a value that the model derives from the source, which is known by
    its nulls or by cutting curves into single points. One that a later study changed leaves longer pieces.
    """
    place, first = combine([*others, source], len(grid))
    if not _constant(axis, place, first):
        return False
    if axis.name in grid.follows or not axis.present().all():
        return True
    return 2 * len(combine([*others, axis], len(grid))[1]) > len(first)


def _series(grid: StoredGrid, x: Axis, options: list[Axis]) -> Axis:
    """Estimators without their value of the option x. A word among its numbers, such as "cv", stays."""
    words = np.isnan(x.numbers) & np.isfinite(x.numbers).any()
    values = pa.concat_arrays([x.values, pa.nulls(1, x.values.type)])
    kept = [*options, Axis(x.name, values, np.where(words, x.codes, len(x.values)))]
    codes, first = combine([grid.family, *kept], len(grid))
    labels = []
    for entry in first:
        settings = [f"{axis.name}={axis.text(entry)}" for axis in kept if axis.value(entry) is not None]
        labels.append(grid.family.text(entry) + (f"[{', '.join(settings)}]" if settings else ""))
    return Axis("estimator", pa.array(labels, pa.string()), codes)


@dataclass(frozen=True)
class Names:
    """A study's display names, written for one kind of output."""

    table: Mapping[str, str | Mapping[str, str]]  # text, or {"math": ...}
    escape: Callable[[str], str] = str
    math: Callable[[str], str] | None = None  # None where mathematics cannot be shown

    def __call__(self, key: str) -> str:
        """The name of an axis, a metric or a label. In "enw[q=0.5]", both enw and q may have names."""
        if key not in self.table and (parts := re.fullmatch(r"(.+?)\[(\w+=.*)\]", key)):
            pieces = re.split(r"(\w+)(?==)", f"[{parts[2]}]")  # every second piece is an option
            return self(parts[1]) + "".join(self(p) if i % 2 else self.text(p) for i, p in enumerate(pieces))
        return self._shown(key, key)

    def value(self, axis: str, text: str) -> str:
        """The name of one value of an axis. Other than a label, its key is "axis.value"."""
        return self(text) if axis in ("estimator", MODEL, "metric") else self._shown(f"{axis}.{text}", text)

    def text(self, text: str) -> str:
        return self.escape(printable(text))

    def _shown(self, key: str, default: str) -> str:
        name = self.table.get(key, default)
        if isinstance(name, str):
            return self.text(name)
        return self.math(" ".join(name["math"].strip("$ ").split())) if self.math else self.text(default)
