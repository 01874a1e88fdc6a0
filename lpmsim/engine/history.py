"""Provenance: one record for each sweep into a folder, and the sources that it ran."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lpmsim.engine.plan import Plan
from lpmsim.engine.store import next_path, write_json
from lpmsim.engine.study import parse_study
from lpmsim.plugins.sources import Bundle, Sources


class Record(BaseModel):
    study: dict[str, Any]  # with its overrides and defaults
    sources: dict[str, str]  # each plug-in and data file, and its folder under sources/
    mode: str
    driver: dict[str, str]
    workers: list[dict[str, str]] = []  # each distinct environment that computed rows
    started: datetime
    ended: datetime | None = None  # None if the driver was killed
    rows: int = 0


class History:
    """The record of the sweep that is running."""

    def __init__(self, folder: Path, plan: Plan, mode: str, driver: dict[str, str]) -> None:
        self._folder = folder
        self._path = next_path(folder / "history", "sweep-*.json")
        bundles = plan.sources.bundles
        self._record = Record(
            study=plan.study.model_dump(exclude_none=True),
            sources={name: bundle.unpack(folder / "sources").name for name, bundle in bundles.items()},
            mode=mode,
            driver=driver,
            started=datetime.now(UTC),
        )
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
    paths = sorted((folder / "history").glob("sweep-*.json"), reverse=True)
    return [Record.model_validate_json(path.read_bytes()) for path in paths]


def archived_plan(folder: Path, record: Record) -> Plan:
    """The plan of an earlier sweep, on the archived copies of its plug-ins and data."""
    bundles = {name: Bundle.of_folder(folder / "sources" / digest) for name, digest in record.sources.items()}
    return Plan(parse_study(record.study), Sources(folder, bundles))
