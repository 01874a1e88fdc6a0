"""The run folder. One process writes it, and every file appears whole or not at all."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from lpmsim.core.errors import InputError
from lpmsim.engine.manifest import EXTRAS, FACTS, FORMAT, KEYS, MANIFEST_FILE, Format, Manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST_FILE}")
    content = path.read_bytes()
    try:
        if Format.model_validate_json(content).format > FORMAT:
            raise InputError(f"{folder} was written by a newer lpmsim: upgrade to open it")
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise InputError(f"{path} is damaged, or was not written by lpmsim") from None


def row_schema(manifest: Manifest) -> pa.Schema:
    columns = manifest.parameters | KEYS | manifest.metrics | FACTS | EXTRAS
    return pa.schema({name: pa.type_for_alias(kind) for name, kind in columns.items()})


def part_paths(folder: Path) -> list[Path]:
    return sorted((folder / "results").glob("part-*.parquet"))


def read_part(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path) as part:
            return part.read(columns)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(
            f"cannot read {path} ({error}). If it is damaged, delete it and sweep again"
        ) from None


def read_parts(folder: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    return (read_part(path, columns) for path in part_paths(folder))


def read_rows(folder: Path) -> pa.Table:
    """The stored rows, in no particular order. Safe while a sweep writes."""
    return pa.concat_tables(list(read_parts(folder)) or [row_schema(read_manifest(folder)).empty_table()])


_LOCK = ".lpmsim-lock"
_PARTIAL = ".lpmsim-partial"


def stored_manifest(folder: Path) -> Manifest | None:
    """The manifest of the run in `folder`, or None if it is free for a new one or has no rows."""
    if (folder / MANIFEST_FILE).exists():
        manifest = read_manifest(folder)
        return manifest if part_paths(folder) else None
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file: choose another --out")
    if others := sorted({path.name for path in folder.glob("*")} - {_LOCK, _PARTIAL, ".DS_Store"}):
        raise InputError(
            f"the output folder {folder} holds something else ({others[0]}): choose another --out"
        )
    return None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The system releases the lock if this process dies."""
    stored_manifest(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another sweep is writing to {folder}: wait for it, or choose another --out"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _publish(folder: Path, path: Path, write: Callable[[BinaryIO], object]) -> None:
    partial = folder / _PARTIAL  # not in results/, where any other file breaks some readers
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        path.parent.mkdir(exist_ok=True)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "Finished rows are safe; run the same command again to resume"
        ) from None


def write_json(folder: Path, path: Path, content: BaseModel) -> None:
    _publish(folder, path, lambda file: file.write(content.model_dump_json(indent=1).encode()))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder, folder / MANIFEST_FILE, manifest)


def write_part(folder: Path, path: Path, rows: pa.Table) -> None:
    repetitive = [field.name for field in rows.schema if field.name not in ("mse", "seconds")]
    _publish(folder, path, lambda file: pq.write_table(rows, file, use_dictionary=repetitive))


def next_path(parent: Path, pattern: str) -> Path:
    """The first numbered file after those in `parent`; `pattern` has a * for the number."""
    prefix, suffix = pattern.split("*")
    numbers = [path.name.removeprefix(prefix).removesuffix(suffix) for path in parent.glob(pattern)]
    last = max((int(number) for number in numbers if number.isdigit()), default=0)
    return parent / f"{prefix}{last + 1:06d}{suffix}"


def set_aside(folder: Path, unwanted: Callable[[pa.Table], pa.ChunkedArray]) -> None:
    """Move some rows from results/ to removed/, so that they are computed again."""
    for path in part_paths(folder):
        rows = read_part(path)
        mask = unwanted(rows)
        if pc.any(mask).as_py():
            write_part(folder, next_path(folder / "removed", "part-*.parquet"), rows.filter(mask))
            write_part(folder, path, rows.filter(pc.invert(mask)))


PART_ROWS = 50_000
OPEN_SHARE = 0.05


class PartWriter:
    """Stores rows at once, in a number of parts that grows with the logarithm of the time.

    A part stays open for a twentieth of the time that the sweep has run. Until then, or until it is
    full, each write replaces it with its own rows and the new ones, in one atomic step.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._started = self._opened = time.monotonic()
        self._open: tuple[Path, pa.Table] | None = None

    def write(self, rows: pa.Table) -> None:
        now = time.monotonic()
        young = now - self._opened < OPEN_SHARE * (now - self._started)
        if self._open and young and len(self._open[1]) < PART_ROWS:
            self._open = self._open[0], pa.concat_tables([self._open[1], rows]).combine_chunks()
        else:
            self._open, self._opened = (next_path(self._folder / "results", "part-*.parquet"), rows), now
        write_part(self._folder, *self._open)
