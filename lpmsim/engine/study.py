"""A study as the user wrote it: a TOML file, a bundled name, a run folder or a dict, checked for form."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from lpmsim.core.errors import InputError, unknown
from lpmsim.core.options import Count, Option, Positive, Seed
from lpmsim.engine.history import archived_sources, archived_study, records
from lpmsim.engine.store import open_run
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

    rse: Positive | None = None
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
        tables = json.loads(json.dumps(dict(source), default=partial(as_plain_data, sources)))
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
    if hasattr(value, "tolist"):
        return value.tolist()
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
