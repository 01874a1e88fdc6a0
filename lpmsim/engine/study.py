"""A study as the user wrote it, checked for form, and its lists and ranges expanded into a grid."""

import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from enum import Enum
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from lpmsim.core.declarations import REQUIRED, Count, Option, Positive, Seed, Values, model_traits
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.replicate import stream
from lpmsim.engine.manifest import archived_sources, archived_study, records
from lpmsim.engine.store import open_run
from lpmsim.plugins.component import Component, checked
from lpmsim.plugins.sources import Sources

MAX_STUDY_BYTES = 4 * 2**20

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the bundled studies inside the package, and a checkout beside it.
FOLDER = _PACKAGE / "experiments" if (_PACKAGE / "experiments").is_dir() else _PACKAGE.parent / "experiments"

StudySource = str | os.PathLike[str] | Mapping[str, Any]


class TomlTable(BaseModel):
    """A TOML table whose errors name the key and the nearest valid choice."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, populate_by_name=True)

    @classmethod
    def parse(cls, given: Any, prefix: str = "") -> Self:
        if not isinstance(given, Mapping):
            raise InputError(f"{prefix.rstrip('.')} = {given!r}: should be a table")
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        values = {}
        for key, value in given.items():
            if key not in fields:
                raise unknown(f"{prefix.rstrip('.') or 'study'} key", key, fields)
            values[key] = Option(key, fields[key].rebuild_annotation(), None).check(value, prefix + key)
        for key, field in fields.items():
            if field.is_required() and key not in given:
                raise InputError(f"{prefix}{key} is required")
        return cls(**values)


class Precision(TomlTable):
    """Replicates are added until a metric's mean has this standard error, relative or absolute."""

    rse: Annotated[float, Field(gt=0, le=1)] | None = None  # 0.05 is 5%
    se: Positive | None = None
    metric: str | None = None
    min: Annotated[int, Field(ge=2)] = 20
    max: Count = 1000


class Plot(TomlTable):
    x: str | None = None
    metric: str | None = None


class Mathematics(TomlTable):
    math: str


class Study(TomlTable):
    name: Annotated[str, Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")] = "study"
    description: str = ""
    seeds: Count | Precision = 20
    seed: Seed = 0
    time_limit: Annotated[float, Field(gt=0, le=1e7)] | None = None
    task: Any = None
    model: Annotated[list[Any], Field(min_length=1)]
    estimators: Annotated[list[Any], Field(min_length=1)]
    drop: list[str] = []  # labels to leave out, and to take out of the run folder
    metrics: list[Any] = []
    plot: Plot | None = None
    names: dict[str, str | Mathematics] = {}
    options: dict[str, Any] = {}  # the other top-level keys, which are the task's

    @property
    def max_seeds(self) -> int:
        return self.seeds.max if isinstance(self.seeds, Precision) else self.seeds

    def tables(self) -> dict[str, Any]:
        """The study as `parse_study` takes it."""
        tables = self.model_dump(exclude_none=True, exclude={"options"})
        return tables | self.options | {"model": self.model[0] if len(self.model) == 1 else self.model}


KEYS = [key for key in Study.model_fields if key != "options"]


def parse_study(given: Mapping[str, Any]) -> Study:
    own = {key: value for key, value in given.items() if key in KEYS}
    if "model" in own:
        own["model"] = own["model"] if isinstance(own["model"], list) else [own["model"]]
        if "estimators" not in own and any(
            isinstance(m, Mapping) and "estimators" in m for m in own["model"]
        ):
            raise InputError("estimators stands below [model], and so belongs to it: move it above that line")
    if isinstance(own.get("seeds"), Mapping):
        own["seeds"] = precision = Precision.parse(own["seeds"], "seeds.")
        if precision.min > precision.max:
            raise InputError(f"seeds.min = {precision.min} is above seeds.max = {precision.max}")
        if precision.rse is None and precision.se is None:
            raise InputError("seeds needs a standard error to reach: rse (relative) or se (absolute)")
    if "plot" in own:
        own["plot"] = Plot.parse(own["plot"], "plot.")
    if isinstance(own.get("names"), Mapping):
        own["names"] = {
            key: name if isinstance(name, str) else Mathematics.parse(name, f"names.{key}.")
            for key, name in own["names"].items()
        }
    options = {key: value for key, value in given.items() if key not in KEYS}
    for key in ("estimators", "model"):
        if key not in own and (misspelt := get_close_matches(key, options, n=1)):
            raise unknown("study key", misspelt[0], KEYS)
    return Study.parse(own | {"options": options})


def bundled_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def run_folder(source: StudySource) -> Path | None:
    """`source`, if it is a run folder. A bundled study's name wins over a folder that holds no run."""
    if isinstance(source, Mapping) or not (path := Path(source).expanduser()).is_dir():
        return None
    return None if os.fspath(source) in bundled_studies() and not (path / "history").is_dir() else path


def read_study(source: StudySource, overrides: Iterable[str] = ()) -> tuple[Study, Sources]:
    """The study, and where its plug-ins and data files are found."""
    if isinstance(source, Mapping):
        sources = Sources(Path.cwd())
        # Live functions are numbered as they come, and a new estimator must not renumber a model's.
        ordered = dict(sorted(source.items(), key=lambda item: item[0] in ("estimators", "metrics")))
        tables = json.loads(json.dumps(ordered, default=partial(as_plain_data, sources)))
    elif folder := run_folder(source):
        manifest, sweeps = open_run(folder)[0], records(folder)
        if not sweeps:
            raise InputError(f"{folder} has no archived study in history/")
        tables, sources = archived_study(sweeps[0], manifest), archived_sources(folder, sweeps[0])
    else:
        path = _locate(os.fspath(source))
        tables = {"name": path.stem, **_read_toml(path)}
        sources = Sources(Path.cwd() if path in bundled_studies().values() else path.absolute().parent)
    for override in overrides:
        _apply(override, tables)
    return parse_study(tables), sources


def as_plain_data(sources: Sources, value: Any) -> Any:
    if callable(value):
        return sources.adopt(value)
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InputError(f"a study cannot hold {value!r}: use numbers, text, lists, dicts and functions")


def _locate(name: str) -> Path:
    bundled = bundled_studies()
    if Path(name).is_file():
        return Path(name)
    if name in bundled:
        return bundled[name]
    if Path(name).suffix or len(Path(name).parts) > 1:
        raise InputError(f"study file {name} not found")
    raise unknown("study", name, bundled)


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_STUDY_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_STUDY_BYTES >> 20} MB for a study")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _apply(override: str, tables: dict[str, Any]) -> None:
    dotted, value = parse_assignment(override, "--set")
    *parents, key = dotted.split(".")
    table: Any = tables
    if parents and isinstance(entries := tables.get(parents[0]), list):
        if len(parents) == 1 and (parents, len(entries)) != (["model"], 1):
            raise InputError(f"--set {dotted}: name one by its label, as in {parents[0]}.LABEL.{key}")
        entries[:] = map(as_table, entries)
        by_label, label = (
            {label_of(entry): entry for entry in entries},
            ".".join(parents[1:]) or label_of(entries[0]),
        )
        if label not in by_label:
            raise unknown(f"{parents[0].removesuffix('s')} in this study", label, by_label)
        table, parents = by_label[label], []
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise InputError(f"--set {dotted}: {parent} is not a table")
    table[key] = value


def as_table(entry: Any) -> dict[str, Any]:
    """An entry of a list of models, estimators or metrics, which may be a bare name."""
    return dict(entry) if isinstance(entry, Mapping) else {"name": entry}


def label_of(entry: Mapping[str, Any]) -> str:
    """An entry's label: as given, or its name, or its plug-in function's name."""
    named = entry.get("name")
    location, _, name = str(getattr(named, "__name__", named)).rpartition(":")
    label = str(entry.get("label", name if location else name.lower()))
    if not label.strip() or not label.isprintable():
        raise InputError(f"the label {label!r} should be one line of text")
    return label


def parse_assignment(assignment: str, flag: str) -> tuple[str, Any]:
    """KEY=VALUE, with a TOML value. A bare word is text, since shells strip quotes."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise InputError(f"{flag} {assignment!r}: write it as KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if re.fullmatch(r"[^\d\[{\"'][^\[\]{}\"',]*", text):
            return key, text
        raise InputError(f'{flag} {key}: {text} is not a TOML value, such as 0.5, [1, 2] or ["a"]') from None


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
        self.given = set(given)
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

    def values_used(
        self, values: dict[str, Any], settle: Callable[..., Values] | None, *context: Values
    ) -> dict[str, Any]:
        """Each option's value after the function's own `settle`. Plug-ins and data files keep their names."""
        arguments = self.component.arguments(values)
        used = settle(arguments, *context) if settle else arguments
        changed = {key: value for key, value in used.items() if value is not arguments.get(key)}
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
    if isinstance(value, Mapping) and dict not in option.types | option.written_as:
        return _spaced(Range.parse(value, f"{key}."), option, key)
    if not isinstance(value, list):
        return None
    if not value:
        raise InputError(f"{key} is an empty list, so the grid is empty")
    if (option.types | option.written_as) & {list, tuple} and _accepts(option.check, value):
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
