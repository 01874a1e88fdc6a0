"""A run folder's rows: reading those that its manifest vouches for, adding to them, and rewriting them.

The manifest names each part, with a token that the file repeats, before the file exists. A part grows in
pending/ and then moves to results/, where it never changes. Anything else is done by `Store.rewrite`.
"""

import json
import re
import secrets
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lpmsim import format_1
from lpmsim.core.errors import InputError
from lpmsim.engine.disk import OWN_PREFIX, holding, move, next_path, publish, write_json
from lpmsim.engine.manifest import FORMAT, MANIFEST_FILE, Manifest, StoredPart

PART_ROWS = 50_000
WRITERS = 4  # threads, for sweeps whose rows come faster than one core can encode them
OPEN_SHARE = 0.05  # of the time that a sweep has run, for which a part takes further rows
NEXT = f"{OWN_PREFIX}next"  # where a rewrite is staged; it counts from the moment that it has a manifest
_SEAL = b"lpmsim"
_IDENTITY = ["point", "seed", "estimator"]  # the columns that tell rows apart


@dataclass(frozen=True)
class Part:
    path: Path
    entry: StoredPart | None  # None in format 1, which listed no parts
    content: pa.Buffer | None = None  # of a pending part, which may grow or move

    @property
    def lacks(self) -> list[str]:
        return self.entry.lacks if self.entry else []

    def read(self, columns: Sequence[str] | None = None, coded: Sequence[str] | None = None) -> pa.Table:
        """The `coded` columns come as dictionaries, which is faster for text that repeats."""
        with self._opened(coded) as file:
            return file.read(columns).replace_schema_metadata()

    def count(self) -> int:
        with self._opened() as file:
            return int(file.metadata.num_rows)

    @contextmanager
    def _opened(self, coded: Sequence[str] | None = None) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self.path if self.content is None else self.content, read_dictionary=coded
            ) as file:
                seal = (file.metadata.metadata or {}).get(_SEAL)
                if seal != (self.entry and _seal(self.entry, file.metadata.num_rows)):
                    raise _stray(self.path)
                yield file
        except FileNotFoundError:
            raise InputError(f"a sweep has replaced {self.path} since it was loaded: load it again") from None
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(
                f"cannot read {self.path} ({error}). If it is damaged, delete it and sweep again"
            ) from None


def _seal(entry: StoredPart, rows: int) -> bytes:
    return f"{entry.token}:{rows}".encode()


def _stray(path: Path) -> InputError:
    return InputError(
        f"{path} is not a part that this run's {MANIFEST_FILE} vouches for: it is a copy, was edited, comes "
        f"from another run, or is newer than {MANIFEST_FILE}. Finish any copying or syncing, or move it out"
    )


def open_run(folder: Path) -> tuple[Manifest, list[Part]]:
    """A folder's manifest and parts, checked as a whole. It is safe while a sweep writes."""
    for _ in range(2):
        with suppress(InputError, FileNotFoundError):  # a rewrite may have come between two steps
            return _open_run(folder)
    return _open_run(folder)


def _open_run(folder: Path) -> tuple[Manifest, list[Part]]:
    home = folder / NEXT if (folder / NEXT / MANIFEST_FILE).exists() else folder
    results = home / "results" if (home / "results").exists() else folder / "results"
    # Files before the manifest, which then covers them all; and a part moves from pending/ to results/.
    pending = {path.name: _pending_part(path) for path in sorted((home / "pending").glob("part-*.parquet"))}
    paths = [path.absolute() for path in sorted(results.rglob("*")) if _looks_like_a_part(path)]
    manifest = _read_manifest(home / MANIFEST_FILE, paths)
    if manifest.format == 1:
        return manifest, _unlisted_parts(manifest, paths)
    parts = {}
    for path in paths:
        if path.name not in manifest.parts or path.parent != results.absolute():
            raise _stray(path)
        parts[path.name] = Part(path, manifest.parts[path.name])
    for name, content in pending.items():
        if content and name not in parts and name in manifest.parts and not manifest.parts[name].replaces:
            parts[name] = Part(home / "pending" / name, manifest.parts[name], content)
    for part in parts.values():
        part.count()
    return manifest, list(parts.values())


def _pending_part(path: Path) -> pa.Buffer | None:
    with suppress(FileNotFoundError):
        return pa.py_buffer(path.read_bytes())
    return None


def _looks_like_a_part(path: Path) -> bool:
    """Whether pandas, polars or DuckDB would take rows from it."""
    if path.name.startswith(".") or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def _read_manifest(path: Path, parts: list[Path]) -> Manifest:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a run folder: it has no {MANIFEST_FILE}")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(f"{path.parent} was written by a newer lpmsim: upgrade to open it")
        if fields["format"] == 1:
            telling = [name for name in format_1.TELLING_COLUMNS if name in fields["metrics"]]
            tables = (Part(each, None).read(telling) for each in parts)
            filled = {name for rows in tables for name in rows.column_names if len(rows[name].drop_null())}
            fields = format_1.manifest(fields, filled)
        return Manifest.model_validate(fields)
    except InputError:
        raise
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path} is damaged, or was not written by lpmsim") from None


def _unlisted_parts(manifest: Manifest, paths: list[Path]) -> list[Part]:
    """Format 1 listed no parts, so they are judged by their names, columns and rows."""
    parts, tables, schema = [Part(path, None) for path in paths], [], manifest.row_schema
    for part in parts:
        tables.append(part.read(_IDENTITY, coded=["estimator"]))
        labels = {label for chunk in tables[-1]["estimator"].chunks for label in chunk.dictionary.to_pylist()}
        named = re.fullmatch(r"results/part-\d+\.parquet", f"{part.path.parent.name}/{part.path.name}")
        if not (named and labels <= manifest.variants.keys() and pq.read_schema(part.path).equals(schema)):
            raise _stray(part.path)
    if tables and not np.diff(np.sort(_row_keys(pa.concat_tables(tables)))).all():
        raise _stray(next(p for p, first in zip(paths, first_copies(parts), strict=True) if not first.all()))
    return parts


def _row_keys(rows: pa.Table) -> np.ndarray:
    """One number for each grid point, replicate and estimator."""
    key = rows["seed"].to_numpy()
    for column in (rows["point"].dictionary_encode(), rows["estimator"]):
        codes = column.combine_chunks()
        key = key * len(codes.dictionary) + codes.indices.to_numpy()
    return key


def first_copies(parts: Sequence[Part]) -> list[np.ndarray]:
    """For each part, the rows to keep so that each counts once: the first copy, unless it alone failed."""
    tables = [part.read([*_IDENTITY, "status"], coded=["estimator"]) for part in parts]
    if not tables:
        return []
    key = _row_keys(rows := pa.concat_tables(tables))
    order = np.argsort(2 * key + pc.equal(rows["status"], "failed").to_numpy(), kind="stable")
    first = np.zeros(len(key), bool)
    first[order] = np.diff(key[order], prepend=-1) != 0
    return np.split(first, np.cumsum([len(table) for table in tables])[:-1])


def stored_run(folder: Path) -> tuple[Manifest | None, list[Part]]:
    """As `open_run`, but a folder that is free for a new run has no manifest."""
    if (folder / MANIFEST_FILE).exists() or (folder / NEXT / MANIFEST_FILE).exists():
        return open_run(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a run folder")
    for path in sorted(folder.glob("*")):
        if not path.name.startswith((OWN_PREFIX, ".DS_Store")):
            hint = ": name the run folders inside it" if (path / MANIFEST_FILE).exists() else ""
            raise InputError(f"{folder} is not a run folder, and holds something else ({path.name}){hint}")
    return None, []


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """Hold a folder, and first finish whatever an earlier writer left undone."""
    stored_run(folder)
    with holding(folder):
        yield Store(folder)


class Store:
    """A held run folder. It has no `manifest` until the first `save` or `rewrite`, if it is new."""

    manifest: Manifest

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._started = self._opened = time.monotonic()
        self._open: tuple[str, pa.Table] | None = None
        self._writers, self._writes = ThreadPoolExecutor(WRITERS), deque[Future[None]]()
        self._named: deque[str] = deque()  # full parts that the manifest lists, and that are still to come
        self._finish_rewrite()
        if manifest := stored_run(folder)[0]:
            self.manifest = manifest
            self.close()

    def parts(self) -> list[Part]:
        return stored_run(self.folder)[1]

    def save(self, manifest: Manifest) -> None:
        """Store a manifest that describes the same parts."""
        self.manifest = manifest
        write_json(self.folder, self.folder / MANIFEST_FILE, manifest)
        (self.folder / "results").mkdir(exist_ok=True)

    def add(self, rows: pa.Table, lacks: list[str], replaces: bool) -> None:
        """Store rows at once, in a number of parts that grows with the logarithm of the time."""
        while self._writes and (self._writes[0].done() or len(self._writes) > 2 * WRITERS):
            self._writes.popleft().result()
        if len(rows) >= PART_ROWS:
            if not self._named:  # several at once, since the caller waits for the manifest to reach the disk
                self._named += [_begin_part(self.manifest, lacks, replaces) for _ in range(8 * WRITERS)]
                self.save(self.manifest)
            name = self._named.popleft()
            path = self.folder / ("pending" if replaces else "results") / name
            self._writes.append(self._writers.submit(self._write, path, rows, self.manifest.parts[name]))
            return
        if self._open is None:
            self._open = _begin_part(self.manifest, lacks, replaces), rows
            self._opened = time.monotonic()
            self.save(self.manifest)
        else:
            self._open = self._open[0], pa.concat_tables([self._open[1], rows]).combine_chunks()
        name, rows = self._open
        self._write(self.folder / "pending" / name, rows, self.manifest.parts[name])
        now = time.monotonic()
        if len(rows) >= PART_ROWS or now - self._opened > OPEN_SHARE * (now - self._started) - 1:
            self._open = None
            if not replaces:
                move(self.folder / "pending" / name, self.folder / "results" / name)

    def close(self) -> None:
        """Publish all pending rows. Those that they replace move to removed/."""
        wait(self._writes)
        while self._writes:
            self._writes.popleft().result()
        self._named.clear()
        self._open, replacements = None, []
        listed, count = self.manifest.parts, len(self.manifest.parts)
        for name, entry in list(listed.items()):
            pending, published = self.folder / "pending" / name, self.folder / "results" / name
            if published.exists():
                continue
            if not pending.exists():
                del listed[name]  # its rows will be computed again, so it must not come back
            elif entry.replaces:
                replacements.append(Part(pending, entry))
            else:
                move(pending, published)
        if replacements:
            self.rewrite(self.manifest, kept_once([*replacements, *self.parts()]))
        elif len(listed) < count:
            self.save(self.manifest)
        shutil.rmtree(self.folder / "pending", ignore_errors=True)

    def rewrite(self, manifest: Manifest, pieces: Iterable[Piece]) -> None:
        """Replace the manifest and all rows in one step, which a kill either precedes or cannot undo."""
        staged = self.folder / NEXT
        manifest = manifest.model_copy(update={"parts": {}, "format": FORMAT})
        (staged / "results").mkdir(parents=True)
        try:
            for piece in pieces:
                if len(piece.rows):
                    name = _begin_part(manifest, piece.lacks)
                    self._write(staged / "results" / name, piece.rows, manifest.parts[name])
                if piece.removed:
                    self._write(next_path(staged / "removed", "part-*.parquet"), piece.removed)
            write_json(self.folder, staged / MANIFEST_FILE, manifest)
        finally:
            self._finish_rewrite()
        self.manifest = manifest

    def _finish_rewrite(self) -> None:
        staged = self.folder / NEXT
        if (staged / MANIFEST_FILE).exists():
            if (staged / "results").exists():
                if (self.folder / "results").exists():
                    _carry_other_files(self.folder / "results", staged / "results")
                    move(self.folder / "results", staged / "replaced")
                move(staged / "results", self.folder / "results")
            for path in sorted((staged / "removed").glob("*")):
                move(path, next_path(self.folder / "removed", "part-*.parquet"))
            move(staged / MANIFEST_FILE, self.folder / MANIFEST_FILE)
        if staged.exists():
            shutil.rmtree(staged)

    def _write(self, path: Path, rows: pa.Table, entry: StoredPart | None = None) -> None:
        keys = list(takewhile(lambda name: name != "reason", rows.column_names))  # these repeat
        options = {
            "use_dictionary": keys,
            "write_statistics": ["point", "seed"],
            "write_batch_size": PART_ROWS,
        }

        content = pa.BufferOutputStream()  # a Python file would need the interpreter lock for every page
        with pq.ParquetWriter(content, rows.schema, **options) as writer:
            writer.write_table(rows)
            if entry:
                writer.add_key_value_metadata({_SEAL: _seal(entry, len(rows))})
        publish(self.folder, path, lambda file: file.write(content.getvalue()))


@dataclass(frozen=True)
class Piece:
    """What becomes of one part in a rewrite."""

    rows: pa.Table
    lacks: list[str]
    removed: pa.Table | None = None


def kept_once(parts: Sequence[Part], keep_removed: bool = True) -> Iterator[Piece]:
    """The parts without their later copies of any row."""
    for part, first in zip(parts, first_copies(parts), strict=True):
        rows = part.read()
        yield Piece(rows.filter(first), part.lacks, rows.filter(~first) if keep_removed else None)


def _begin_part(manifest: Manifest, lacks: list[str], replaces: bool = False) -> str:
    manifest.parts_begun += 1
    name = f"part-{manifest.parts_begun:06d}.parquet"
    manifest.parts[name] = StoredPart(token=secrets.token_hex(8), lacks=lacks, replaces=replaces)
    return name


def _carry_other_files(old: Path, new: Path) -> None:
    """Whatever else a user has put beside the parts is theirs."""
    for path in old.iterdir():
        if not _looks_like_a_part(path):
            move(path, new / path.name)
