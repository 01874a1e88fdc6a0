"""What a run folder says of itself: `run.json`, and the provenance and sources of each sweep into it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, ValidationError

from lpmsim import format_1
from lpmsim.core.declarations import Metric
from lpmsim.core.errors import InputError
from lpmsim.engine.disk import next_path, write_json
from lpmsim.plugins import COPY
from lpmsim.plugins.sources import Bundle, Sources

FORMAT = 2
MANIFEST_FILE = "run.json"

STATUSES = ("ok", "skipped", "failed")
OK, SKIPPED, FAILED = range(3)

# The columns that every row has, with their Arrow types.
KEYS = {"point": "int64", "seed": "int64", "estimator": "string", "status": "string", "reason": "string"}
FACTS = {"edges": "int64", "components": "int64", "seconds": "float64"}
EXTRAS = {"extras": "string"}
MODEL = "model"  # the column of labels, in a folder with several models

Code = dict[str, str]  # by name: a built-in's revision, or the hash of a plug-in or data file


class StoredVariant(BaseModel):
    """What one label in the `estimator` column stands for."""

    name: str  # a built-in name or a plug-in reference
    family: str  # the label without its grid values: "enw-spectral" for "enw-spectral[q=0.5]"
    axes: dict[str, Any]  # those grid values: {"q": 0.5}
    options: dict[str, Any]
    code: Code


class StoredModel(BaseModel):
    name: str
    code: Code
    parameters: list[str]  # its columns; they are null in other models' rows
    axes: list[str]  # those that its grid ranges over
    follows: dict[str, str]  # {"h_g": "n"}: h_g = h_g_times * n ** h_g_power, all three being columns


class StoredTask(BaseModel):
    name: str
    code: Code
    options: list[str]  # its columns
    axes: list[str]
    follows: dict[str, str]
    fixed: dict[str, Any]  # the options that have one value in the whole folder


class StoredPart(BaseModel):
    """A Parquet file that the manifest vouches for."""

    token: str  # random, and repeated inside the file
    lacks: list[str] = []  # metrics that were not computed for its rows
    replaces: bool = False  # its rows may stand in for published ones, so it waits in pending/


class Shards(BaseModel):
    """A study computed in shares."""

    design: str  # a hash of all that the shares depend on
    rows: list[int]  # planned, for each share
    index: int | None  # this folder's share, from 1; None once merged
    complete: list[int] = []  # the shares that were merged whole


class Manifest(BaseModel):
    """What a run folder holds: its `models`, `task`, `metrics` and, by label, its estimators' `variants`.

    >>> study = {"seeds": 1, "estimators": [{"name": "laplacian", "penalty": [1, 2]}], "model": "lpm"}
    >>> lpmsim.run_sweep(study, "runs/small", workers=1).manifest.variants["laplacian[penalty=2]"].options
    {'penalty': 2.0}
    """

    format: int = FORMAT
    name: str
    description: str = ""
    seed: int
    models: dict[str, StoredModel]  # by label
    task: StoredTask
    parameters: dict[str, str]  # the columns that make a grid point, and their Arrow types
    metrics: dict[str, Metric]  # the default first
    metric_code: dict[str, str] = {}  # for each of the study's own metrics, a hash of its code and options
    variants: dict[str, StoredVariant]  # by label, in the study's order
    planned_rows: int = 0  # rows in the folder once the latest sweep, or its current round, is complete
    plot: dict[str, Any] = {}  # the study's [plot] table
    names: dict[str, str | dict[str, str]] = {}  # the study's [names] table: text, or {"math": ...}
    parts: dict[str, StoredPart] = {}  # by file name
    parts_begun: int = 0  # so that no file name is used twice
    redoing: list[str] = []  # the estimators whose --redo was interrupted
    redoing_models: list[str] = []
    retrying: bool = False  # the same for --retry-failed
    shards: Shards | None = None

    def __repr__(self) -> str:
        return f"Manifest({self.name!r}: {self.task.name}, with {', '.join(self.variants)})"

    def at_rest(self) -> Manifest:
        """The same, with no --redo or --retry-failed under way."""
        return self.model_copy(deep=True, update={"redoing": [], "redoing_models": [], "retrying": False})

    @property
    def default_metric(self) -> str:
        return next(iter(self.metrics))

    @property
    def axes(self) -> list[str]:
        """The columns that the study's grid ranges over, in its order."""
        of_models = [axis for model in self.models.values() for axis in model.axes]
        return list(dict.fromkeys([*({MODEL} & self.parameters.keys()), *of_models, *self.task.axes]))

    @property
    def follows(self) -> dict[str, str]:
        of_models = {key: base for model in self.models.values() for key, base in model.follows.items()}
        return of_models | self.task.follows

    @property
    def row_schema(self) -> pa.Schema:
        metrics = {name: "int64" if metric.whole else "float64" for name, metric in self.metrics.items()}
        columns = self.parameters | KEYS | metrics | FACTS | EXTRAS
        return pa.schema({name: pa.type_for_alias(kind) for name, kind in columns.items()})

    def point_table(self, points: Sequence[Mapping[str, Any]]) -> pa.Table:
        """The columns of these grid points, each of which has its model's label under MODEL."""
        columns = {
            name: pa.array([stored_value(point.get(name), kind) for point in points], pa.type_for_alias(kind))
            for name, kind in self.parameters.items()
        }
        return pa.table(columns | {"point": pa.array(map(point_id, points), pa.int64())})


def widest(*types: str) -> str:
    """The Arrow type that holds values of all these."""
    return types[0] if len(set(types)) == 1 else "float64" if set(types) == {"int64", "float64"} else "string"


def stored_value(value: Any, arrow_type: str) -> Any:
    if value is None or arrow_type in ("bool", "int64"):
        return value
    if arrow_type == "float64":
        return float(value)
    return value if isinstance(value, str) else json.dumps(value, default=lasting_repr)


def lasting_repr(value: Any) -> Any:
    """For an object that is an option's default: the same in every process and copy of its code."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(repr, value)))}}}"
    return re.sub(rf" at 0x[0-9a-fA-F]+|{COPY}\w+\.(live-home-\d+\.)?", "", repr(value))


def point_id(values: Mapping[str, Any]) -> int:
    """A number that depends only on a point's model and values. It fits a float64, as spreadsheets need."""
    texts = {key: stored_value(value, "string") for key, value in values.items() if value is not None}
    plain = {key: re.sub(r"^(-?\d+)\.0$", r"\1", text) for key, text in texts.items()}  # 2.0 is 2
    return int.from_bytes(hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).digest()[:8]) >> 11


class Record(BaseModel):
    """One sweep into a folder."""

    model_config = ConfigDict(ser_json_inf_nan="constants")  # an option may be infinite

    format: int = 1
    study: dict[str, Any]  # with its overrides and defaults
    sources: dict[str, str]  # each plug-in and data file, and its folder under sources/
    packages: dict[str, str] = {}  # the versions of what the plug-ins import
    mode: str
    driver: dict[str, str]
    workers: list[dict[str, str]] = []  # each distinct environment that computed rows
    started: datetime
    ended: datetime | None = None  # None if the driver was killed
    rows: int = 0


ARCHIVED = {"study", "sources"}  # the fields of a record that a folder is rerun from


class History:
    """The record of the sweep that is running."""

    def __init__(self, folder: Path, record: Record) -> None:
        self._folder = folder
        self._path = next_path(folder / "history", "sweep-*.json")
        self._record = record
        self._save()

    def add_worker(self, worker: dict[str, str]) -> None:
        if worker not in self._record.workers:
            self._record.workers.append(worker)
            self._save()

    def close(self, rows: int) -> None:
        self._record.ended, self._record.rows = datetime.now(UTC), rows
        self._save()

    def _save(self) -> None:
        write_json(self._folder, self._path, self._record)


def records(folder: Path) -> list[Record]:
    """The folder's sweeps, the latest first."""
    found = []
    for path in sorted((folder / "history").glob("sweep-" + "[0-9]" * 6 + ".json"), reverse=True):
        try:
            found.append(Record.model_validate_json(path.read_bytes()))
        except ValidationError:
            raise InputError(f"{path} is damaged, or was not written by lpmsim") from None
    return found


def archived_study(record: Record, manifest: Manifest) -> dict[str, Any]:
    if record.format > 1:
        return record.study
    on_a_line = [each.family for each in manifest.variants.values() if each.options.get("d") == 1]
    return format_1.study(record.study, manifest.task.model_dump(), on_a_line)


def archived_sources(folder: Path, record: Record) -> Sources:
    """The plug-ins and data of an earlier sweep, from the folder's own copies."""
    bundles = {}
    for name, digest in record.sources.items():
        bundles[name] = Bundle.of_folder(folder / "sources" / digest)
        if bundles[name].digest != digest:
            raise InputError(f"{folder / 'sources' / digest}, the archived {name}, is missing or was edited")
    return Sources(Path.cwd(), bundles)
