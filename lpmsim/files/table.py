"""A table of text cells, from delimited text or Parquet. Edge lists and label sheets are such tables."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError
from lpmsim.files.cells import MISSING, NUMBER, all_numbers, flags, matching
from lpmsim.files.delimited import MAX_CELLS, split_text
from lpmsim.files.source import MAX_BYTES, MAX_ROWS, check_limit, parsing, read_bytes, read_text, suffix_of

TOP_ROWS = 30  # a header is looked for among these
SAMPLE = 1000  # rows that show what a column holds


@dataclass(frozen=True)
class Table:
    columns: list[pa.Array]  # text; an empty cell is ""
    lines: np.ndarray  # where each row stands in the file, from 1
    separator: str | None  # None for Parquet
    header: list[str] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, row: int) -> list[str]:
        return [column[row].as_py() for column in self.columns]

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def quote(self, row: int) -> str:
        """The row's place and its first cells, for a message."""
        return f"{self.place(row)} ({', '.join(filter(None, self.row(row)))[:60]!r})"

    def refuse(self, rows: np.ndarray, problem: str) -> None:
        """Raise an error about the first of these rows, if there is one."""
        if rows.any():
            raise InputError(f"{self.quote(int(rows.argmax()))} {problem}")

    def title(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else str(column + 1)

    def titled(self, pattern: str) -> list[int]:
        """The columns whose `key` the regular expression matches."""
        return find(self.header or [], pattern)

    def text_over_numbers(self, row: int) -> list[bool]:
        """For each column, whether it has a word in this row and numbers below."""
        words = ~matching(pa.array(self.row(row)), f"{NUMBER}|{MISSING}")
        return [
            word and all_numbers(cells[row + 1 :][:SAMPLE])
            for word, cells in zip(words, self.columns, strict=True)
        ]

    def where(self, kept: np.ndarray) -> "Table":
        if kept.all():
            return self
        return replace(self, columns=[column.filter(kept) for column in self.columns], lines=self.lines[kept])

    def under(self, row: int) -> "Table":
        """The rows below `row`, which is their header. Copies of it, as in joined files, are dropped."""
        header = self.row(row)
        copies = np.ones(len(self), bool)
        for column, title in zip(self.columns, header, strict=True):
            copies &= flags(pc.equal(column, title))
        body = replace(self, header=header).where(~copies & (np.arange(len(self)) > row))
        named = max((column + 1 for column, title in enumerate(header) if title), default=0)
        for column in body.columns[named:]:
            body.refuse(
                filled(column),
                f"has more cells than the header on {self.place(row)}. "
                "Name every column, and put quotes round any cell that holds the separator",
            )
        return body._without_empty_columns()

    def _without_empty_columns(self) -> "Table":
        titles = self.header or [""] * len(self.columns)
        kept = [index for index, title in enumerate(titles) if title or filled(self.columns[index]).any()]
        header = self.header and [titles[index] for index in kept]
        return replace(self, columns=[self.columns[index] for index in kept], header=header)


# What pandas, R and Polars call the row numbers that they add.
INDEX = r"|index|unnamed\d+|indexlevel\d+|row(n[or]|number|names?|id)?"


def key(title: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", title.casefold())


def find(titles: list[str], pattern: str) -> list[int]:
    return [column for column, title in enumerate(titles) if re.fullmatch(pattern, key(title))]


def filled(cells: pa.Array) -> np.ndarray:
    return flags(pc.not_equal(cells, ""))


def read_table(path: Path) -> Table:
    """The file's rows. In a text file the header, if any, is still among them."""
    if suffix_of(path) in (".parquet", ".pq"):
        return _read_parquet(read_bytes(path))
    return Table(*split_text(read_text(path)))._without_empty_columns()


def _read_parquet(content: bytes) -> Table:
    from pyarrow.parquet import ParquetFile

    with parsing("Parquet"):
        file = ParquetFile(pa.BufferReader(content))
        check_limit(file.metadata.num_rows, MAX_ROWS, "rows")
        check_limit(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
        schema = pa.schema(field for field in file.schema_arrow if not pa.types.is_nested(field.type))
        batches, size = [], 0
        for batch in file.iter_batches(8192, columns=schema.names):
            size += batch.nbytes
            check_limit(size, MAX_BYTES, "unpacked bytes")
            batches.append(batch)
        table = pa.Table.from_batches(batches, schema)
        columns = [column.cast(pa.string()).fill_null("").combine_chunks() for column in table.columns]
    return Table(columns, np.arange(1, len(table) + 1), None, table.column_names)
