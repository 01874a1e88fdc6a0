"""Provenance: one record for each sweep into a folder, and the sources that it ran."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from lpmsim import format_1
from lpmsim.core.errors import InputError
from lpmsim.engine.disk import next_path, write_json
from lpmsim.engine.manifest import Manifest
from lpmsim.plugins.sources import Bundle, Sources


class Record(BaseModel):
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
    return format_1.study(record.study, manifest.task.fixed) if record.format == 1 else record.study


def archived_sources(folder: Path, record: Record) -> Sources:
    """The plug-ins and data of an earlier sweep, from the folder's own copies."""
    bundles = {}
    for name, digest in record.sources.items():
        bundles[name] = Bundle.of_folder(folder / "sources" / digest)
        if bundles[name].digest != digest:
            raise InputError(f"{folder / 'sources' / digest}, the archived {name}, is missing or was edited")
    return Sources(Path.cwd(), bundles)
