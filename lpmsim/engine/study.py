"""A study as the user wrote it: a TOML file, a bundled name or a dict, checked for form."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from lpmsim.core.errors import InputError, unknown
from lpmsim.core.options import Count, Option, Positive, Seed
from lpmsim.core.sample import Scoring

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
FOLDER = _PACKAGE / "experiments" if (_PACKAGE / "experiments").is_dir() else _PACKAGE.parent / "experiments"


def bundled_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


class Table(BaseModel):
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


class Precision(Table):
    """Replicates are added until the mean `mse` has this relative standard error."""

    rse: Positive
    min: Annotated[int, Field(ge=2)] = 20
    max: Count = 1000


class Plot(Table):
    x: str | None = None
    metric: str | None = None


class Study(Table):
    name: Annotated[str, Field(pattern=r"^[^/\\]*[^/\\.][^/\\]*$")] = "study"
    description: str = ""
    seeds: Count | Precision = 20
    seed: Seed = 0
    task: Annotated[str, AfterValidator(str.lower)] | None = None
    scoring: Scoring = "holdout"
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    time_limit: Annotated[float, Field(gt=0, le=1e7)] | None = None
    estimators: Annotated[list[Any], Field(min_length=1)]
    model: dict[str, Any]
    plot: Plot | None = None

    @property
    def max_seeds(self) -> int:
        return self.seeds.max if isinstance(self.seeds, Precision) else self.seeds


def parse_study(given: Mapping[str, Any]) -> Study:
    nested: dict[str, Any] = {}
    if (
        "estimators" not in given
        and isinstance(given.get("model"), Mapping)
        and "estimators" in given["model"]
    ):
        raise InputError("estimators stands below [model], and so belongs to it: move it above that line")
    if isinstance(given.get("seeds"), Mapping):
        nested["seeds"] = precision = Precision.parse(given["seeds"], "seeds.")
        if precision.min > precision.max:
            raise InputError(f"seeds.min = {precision.min} is above seeds.max = {precision.max}")
    if "plot" in given:
        nested["plot"] = Plot.parse(given["plot"], "plot.")
    return Study.parse({**given, **nested})


MAX_STUDY_BYTES = 4 * 2**20

StudySource = str | os.PathLike[str] | Mapping[str, Any]


def read_study(source: StudySource, overrides: Iterable[str] = ()) -> tuple[Study, Path]:
    """The study, and the folder from which its plug-ins and data files are found."""
    if isinstance(source, Mapping):
        tables, base = json.loads(json.dumps(dict(source), default=_as_plain_data)), Path.cwd()
    else:
        path = _locate(os.fspath(source))
        tables = {"name": path.stem, **_read_toml(path)}
        base = Path.cwd() if path in bundled_studies().values() else path.absolute().parent
    for override in overrides:
        _apply(override, tables)
    return parse_study(tables), base


def _as_plain_data(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        name = getattr(value, "__name__", "function")
        raise InputError(
            f"a study cannot hold the function {name} itself, since its source must reach the workers: "
            f"save it in a file (%%writefile mine.py, in a notebook) and write 'mine.py:{name}'"
        )
    raise InputError(f"a study cannot hold {value!r}: use numbers, text, lists and dicts")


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
    if parents[:1] == ["estimators"] and len(parents) > 2:  # a label such as spectral-0.5
        parents = ["estimators", ".".join(parents[1:])]
    table: Any = tables
    for parent in parents:
        table = _estimator_table(table, parent) if isinstance(table, list) else table.setdefault(parent, {})
        if not (isinstance(table, dict) or table is tables.get("estimators")):
            raise InputError(f"--set {dotted}: {parent} is not a table")
    if isinstance(table, list):
        raise InputError(f"--set {dotted}: name an estimator and its option, as in estimators.enw-sp.tau")
    table[key] = value


def _estimator_table(estimators: list[Any], label: str) -> dict[str, Any]:
    estimators[:] = [entry if isinstance(entry, dict) else {"name": entry} for entry in estimators]
    by_label = {label_of(entry): entry for entry in estimators}
    if label not in by_label:
        raise unknown("estimator in this study", label, by_label)
    return by_label[label]


def label_of(entry: Mapping[str, Any]) -> str:
    """An estimator's label: as given, or its name, or its plug-in function's name."""
    location, _, name = str(entry.get("name")).rpartition(":")
    return str(entry.get("label", name if location else name.lower()))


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
