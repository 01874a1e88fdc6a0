"""Output files. None replaces a file that exists, and users' names stay text."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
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
    """The first column holds the nodes' names. Returns a note if any had to be changed."""
    names = table.column(0).combine_chunks()
    safe = table.set_column(0, table.column_names[0], spreadsheet_safe(names))
    safe = safe.rename_columns(spreadsheet_safe(pa.array(table.column_names)).to_pylist())
    plain_header = all(re.fullmatch(r"\w+", name, re.ASCII) for name in safe.column_names)
    csv.write_csv(safe, stream, csv.WriteOptions(quoting_header="none" if plain_header else "needed"))
    changed = names.filter(is_formula(names))
    if len(changed) == 0:
        return []
    return [
        f"A spreadsheet would run {len(changed):,} of the names, such as {changed[0].as_py()[:40]!r}, "
        "so they have an apostrophe in front. A .parquet file keeps every name as it is."
    ]
