"""Output files. None replaces a file that exists, and users' names stay text."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lpmsim.core.errors import InputError
from lpmsim.core.text import is_formula, spreadsheet_safe


def check_new(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse, before any work, a path that could not be written afterwards."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name should end in {' or '.join(suffixes)}")
    with _writing(path):
        if path.exists() or path.is_symlink():
            raise FileExistsError
        tempfile.TemporaryFile(dir=next(folder for folder in path.parents if folder.exists())).close()


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """A file that did not exist. It is removed again if the block fails."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = path.open("xb")
        try:
            with stream:
                yield stream
        except BaseException:
            path.unlink()
            raise


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise InputError(f"{path} exists already: delete it, or choose another name with --out") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_table(table: pa.Table, path: Path) -> list[str]:
    """Write Parquet or CSV, as the name says, and return any notes for the user."""
    from pyarrow import parquet

    with new_file(path) as stream:
        if path.suffix.lower() == ".csv":
            return write_csv(table, stream)
        parquet.write_table(table, stream)
    return []


def write_csv(table: pa.Table, stream: BinaryIO) -> list[str]:
    """Columns of text hold users' names. Returns a note if any had to be changed."""
    columns, changed = [], dict[str, None]()
    for cells in table.columns:
        if text := pa.types.is_string(cells.type):
            changed |= dict.fromkeys(pc.unique(cells.filter(is_formula(cells))).to_pylist())
        columns.append(spreadsheet_safe(cells) if text else cells)
    titles = spreadsheet_safe(pa.array(table.column_names)).to_pylist()
    quoting = "none" if all(re.fullmatch(r"\w+", title, re.ASCII) for title in titles) else "needed"
    csv.write_csv(pa.table(columns, titles), stream, csv.WriteOptions(quoting_header=quoting))
    if not changed:
        return []
    return [
        f"A spreadsheet would run {len(changed):,} of the names, such as {next(iter(changed))[:40]!r}, "
        "so they have an apostrophe in front. A .parquet file keeps every name as it is."
    ]
