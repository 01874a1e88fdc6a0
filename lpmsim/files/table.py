"""Tables from delimited text, workbooks and Parquet, and what their cells spell.

Edge lists, adjacency matrices and sheets of labels are all tables.
"""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from io import BufferedReader, BytesIO, StringIO
from itertools import chain, zip_longest
from statistics import mode
from typing import Any, TextIO
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from lpmsim.core.convert import key, question, titled
from lpmsim.core.errors import InputError, counted, unknown
from lpmsim.files.source import (
    MAX_BYTES,
    MAX_CELLS,
    MAX_ROWS,
    MB,
    Column,
    Layout,
    apart,
    check_limit,
    parsing,
)

Cells = Any  # an Arrow array, chunked or not: text with "" for an empty cell, or numbers with nulls

MAX_COLUMNS = 10_001  # a matrix of 10,000 nodes, and their names
MAX_SHEET_CELLS = 20_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
LISTS = {".adjlist": 1, ".sif": 2}  # cells before the neighbours: a node and, in SIF, the kind of tie

INDEX = r"|index|unnamed\d+|indexlevel\d+|row(n[or]|number|names?|id)?"  # pandas's, R's and polars's rows
MISSING = r"(?i:|na|n/a|#n/a|<na>|nan|null|none|-|\?|\.)"
GAP = f"{MISSING}|#[A-Z/0]+[!?]"  # or a spreadsheet's error
NUMBER = "[-+\u2212]?" r"[.,]?\d[\d.,]*([eE][-+]?\d+)?"  # under some convention
FRACTION = r"-?\d*[.,]\d*[1-9]\d*"
YES, NO = "(?i:yes|y|true|t)", "(?i:no|n|false|f)"
VALUE = f"{NUMBER}|{YES}|{NO}"
TOTAL = r"(?i:(grand )?totals?|sum|mean|average):?"

_NOT_A_WORD = f"{NUMBER}|{GAP}"
# Not 1.000, which may be a thousand, nor 1.23457E+17, which has lost digits.
_WHOLE = r"\d{1,15}(\.0|\.00|\.0{4,})|\d(\.\d+)?[eE]\+(0\d|10)|\d\.\d{15,}e\+1[0-4]"
# Curly quotes, dashes, and no-break and zero-width spaces.
_PLAIN = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u00a0\u202f", "''\"\"---  ", "\u200b\ufeff\u00ad"
)
_SPACES = r" '\x{a0}\x{202f}"  # between thousands
_MARKS = {"tab": "\t", r"\t": "\t", "space": " "}
_QUOTED = '"[^"\n]*"'
_NOT_A_ROW = re.compile(r"|sep=.?|```\w*|//( .*)?|\x1a")  # the last is the end of a file under DOS
_NETWORKX_DATA = r"(?m)[ \t,;]\{(?:(?:'.*)?'weight': (?:np\.\w+\()?([^,)}]*).*|'.*|)\}$"


def flags(cells: Cells) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def text(cells: Cells) -> Cells:
    return cells if cells.type == pa.string() else cells.cast(pa.string()).fill_null("")


def matching(cells: Cells | list[str], pattern: str) -> np.ndarray:
    """Which cells the regular expression matches whole."""
    cells = pa.array(cells, pa.string()) if isinstance(cells, list) else text(cells)
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def among(cells: Cells, names: Cells) -> np.ndarray:
    return flags(pc.is_in(text(cells), names))


def filled(cells: Cells) -> np.ndarray:
    return flags(pc.not_equal(cells, "") if cells.type == pa.string() else cells.is_valid())


def all_numbers(cells: Cells | list[str]) -> bool:
    """Whether there are numbers and, apart from missing values, nothing else."""
    return bool(matching(cells, NUMBER).any() and matching(cells, _NOT_A_WORD).all())


def mostly(cells: Cells, pattern: str) -> bool:
    """Whether most of the cells that are not missing match."""
    return bool(2 * matching(cells, pattern).sum() > (~matching(cells, MISSING)).sum())


def counts_rows(cells: Cells) -> bool:
    """Whether the cells begin 0, 1, 2, ... or 1, 2, 3, ..."""
    top = text(cells[:1000]).to_pylist()
    return any(top == list(map(str, range(first, first + len(top)))) for first in (0, 1))


def as_seen(name: object) -> str:
    """The same for names that a reader could not tell apart."""
    text = str(name)
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_PLAIN)


def loosely(names: Cells) -> Cells:
    """The names without what spreadsheets and typists change: case, spaces, leading zeros, number formats."""
    plain = pc.utf8_trim(pc.utf8_lower(pc.utf8_normalize(names, "NFKC")), "#.")
    return pc.replace_substring_regex(plain, r"\s|[,.'](\d{3})\b|[.,]0+$|^0+(\d)", r"\1\2")


def one_spelling(names: Cells) -> Cells:
    """The names, with one spelling of a whole number (7 for NumPy's 7.0e+00) and of names that look alike."""
    others = names.filter(~matching(names, r"-?(0|[1-9]\d*)"))
    if len(others) and matching(others, _WHOLE).all():
        numbers = [Decimal(name) for name in names.to_pylist()]
        if all(number == int(number) for number in numbers):
            return pa.array([str(int(number)) for number in numbers])
    if flags(pc.string_is_ascii(others)).all():
        return names
    shortest = {as_seen(name): name for name in sorted(names.to_pylist(), key=len, reverse=True)}
    return pa.array([shortest[as_seen(name)] for name in names.to_pylist()])


@dataclass(frozen=True)
class Table:
    columns: list[Cells]  # chunked
    lines: range | np.ndarray  # where each row stands in the file, from 1
    header: list[str] | None = None  # until it is found, the header of a text or a sheet is among the rows
    separator: str | None = None
    comment: Sequence[str] = ()  # the cells of the last comment above the rows, which may be their titles
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, row: int) -> list[str]:
        return [text(column[row : row + 1])[0].as_py() for column in self.columns]

    def top(self) -> list[tuple[str, ...]]:
        """The rows among which a header is looked for."""
        return list(zip(*(text(column[:30]).to_pylist() for column in self.columns), strict=True))

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def quote(self, row: int) -> str:
        return f"{self.place(row)} ({', '.join(filter(None, self.row(row)))[:60]!r})"

    def refuse(self, rows: np.ndarray, problem: str) -> None:
        """Raise an error about the first of these rows, if there is one."""
        if rows.any():
            raise InputError(f"{self.quote(int(rows.argmax()))} {problem}")

    def title(self, column: int) -> str | int:
        """What an option calls the column."""
        titles = self.header or [""] * len(self.columns)
        return titles[column] if titles[column] and titles.count(titles[column]) == 1 else column + 1

    def titles(self, columns: Sequence[int]) -> str:
        return ", ".join(repr(self.title(at)) for at in columns[:5]) + (", ..." if columns[5:] else "")

    def titled(self, pattern: str) -> list[int]:
        return titled(self.header or [], pattern)

    def find(self, column: Column) -> int:
        return _place_of(column, self.header or [""] * len(self.columns), "column")

    def find_all(self, columns: Column) -> list[int]:
        """The columns of "A,B,C"."""
        titles = [str(columns)] if columns in (self.header or []) else str(columns).split(",")
        return [self.find(title.strip()) for title in titles]

    def words_over_numbers(self, row: int) -> bool:
        """Whether a column has a word in this row and numbers below."""
        columns = (column[row : row + 1000] for column in self.columns[:20])
        return any(all_numbers(cells[1:]) and not matching(cells[:1], _NOT_A_WORD)[0] for cells in columns)

    def numbers(self, column: int) -> np.ndarray:
        """The cells as floats, NaN where missing. The whole column decides what its decimal mark is."""
        cells = self.columns[column]

        def refuse(rows: np.ndarray, problem: str) -> None:
            if rows.any():
                place = f"{self.place(row := int(rows.argmax()))}, column {self.title(column)!r}"
                raise InputError(f"{place}: {self.row(row)[column][:60]!r} {problem}")

        def spelt_with(point: str, thousands: str) -> np.ndarray:
            whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
            return missing | matching(cells, rf"[-+]?({whole}([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?")

        if cells.type == pa.string():
            cells, missing = pc.replace_substring(cells, "\u2212", "-"), matching(cells, MISSING)
            by_point, by_comma = spelt_with(".", ","), spelt_with(",", ".")
            refuse(~by_point & ~by_comma, "is not a plain number. Write it like -1234.5, or leave it empty")
            if not by_comma.all():
                refuse(~by_point, "has a decimal comma, but other cells have a decimal point. Use one mark")
            elif by_point.all():  # between semicolons, even 1.234 is doubtful
                marked = ~missing & matching(cells, ".*[,.].*" if self.separator == ";" else ".*,.*")
                refuse(marked, "could have a decimal or a thousands mark. Drop it, or show a fourth decimal")
            plain = pc.replace_substring_regex(cells, f"[{',' if by_point.all() else '.'}{_SPACES}]", "")
            cells = pc.if_else(missing, "nan", pc.replace_substring(plain, ",", "."))
        refuse(np.isinf(values := flags(cells.cast(pa.float64(), safe=False))), "is too large a number")
        return values

    def where(self, kept: np.ndarray) -> Table:
        if kept.all():
            return self
        columns = [column.filter(kept) for column in self.columns]
        return replace(self, columns=columns, lines=_array(self.lines)[kept])

    def starting(self, row: int) -> Table:
        return replace(self, columns=[column[row:] for column in self.columns], lines=self.lines[row:])

    def skipping(self, rows: int) -> Table:
        """Without its first rows, such as a title, and with a note that says so."""
        note = f"skipped {counted(rows, 'row')} from {self.quote(0)}"
        return replace(self.starting(rows), notes=[*self.notes, note]) if rows else self

    def under(self, row: int) -> Table:
        """The rows below `row`, which is their header. Copies of it, as in joined files, are dropped."""
        header, body = self.row(row), self.skipping(row).starting(1)
        copies = np.full(len(body), not all_numbers(header))
        for column, title in zip(body.columns, header, strict=True):
            copies &= copies.any() and pc.equal(column, title).to_numpy()
        return replace(body.where(~copies), header=header).trimmed()

    def without_header(self, first: int, known: object) -> Table:
        """The rows from `first` on, titled by a comment above them that has `known` titles or separators."""
        body = self.skipping(first)
        fits = len(self.comment) == len(self.columns) and not matching(list(self.comment), NUMBER).any()
        return replace(body, header=list(self.comment)) if fits and (known or self.separator != " ") else body

    def refuse_untitled(self) -> None:
        """A cell past the header's end is most often half of a name or a number."""
        last = max((at for at, title in enumerate(self.header or []) if title), default=len(self.columns))
        for column in self.columns[last + 1 :]:
            self.refuse(filled(column), "has more cells than the header. Quote any that holds the separator")

    def trimmed(self) -> Table:
        """Without empty rows, and without columns that have neither cells nor a title."""
        titles, kept, used = self.header or [""] * len(self.columns), [], np.zeros(len(self), bool)
        for at, column in enumerate(self.columns):
            if titles[at] or filled(column[:99]).any() or filled(column).any():
                kept.append(at)
                used |= used.all() or filled(column)
        header = self.header and [titles[at] for at in kept]
        return replace(self, columns=[self.columns[at] for at in kept], header=header).where(used)


def _array(lines: range | np.ndarray) -> np.ndarray:
    return np.arange(lines.start, lines.stop, dtype=np.int32) if isinstance(lines, range) else lines


def choose(parts: Mapping[str, Any], wanted: Column, option: str, *tests: Callable[..., Any]) -> str:
    """The sheet, matrix or network that the user names, or else the only one that passes the tests."""
    names = list(parts) if wanted is None else [list(parts)[_place_of(wanted, list(parts), "sheet")]]
    for test in tests:
        names = [name for name in names if len(names) > 1 and test(name, parts[name])] or names
    if len(names) > 1:
        raise question(f"{len(names)} parts of it could be meant", *({option: name} for name in names))
    if not names:
        raise InputError("it holds no graph")
    return names[0]


def _place_of(wanted: Column, titles: Sequence[str], kind: str) -> int:
    """The column or sheet with this title or, failing that, this number."""
    for spell in (str, key):
        same = [at for at, title in enumerate(titles) if title and spell(title) == spell(wanted)]
        if len(same) > 1:
            raise InputError(f"{len(same)} {kind}s are named {wanted!r}. Give its number, from 1")
        if same:
            return same[0]
    if re.fullmatch("[0-9]{1,9}", str(wanted)) and 1 <= int(str(wanted)) <= len(titles):
        return int(str(wanted)) - 1
    raise unknown(kind, wanted, [title or str(at) for at, title in enumerate(titles[:50], 1)])


def read_table(stream: BufferedReader, form: str, layout: Layout, option: str, *tests: Any) -> Table:
    """A file's rows. `option` and `tests` are for `choose`, in a workbook."""
    if form in WORKBOOKS:
        layout.refuse("separator", "a workbook")
        sheets = _read_workbook(stream.read())
        name = choose(sheets, layout.sheet, option, lambda _, sheet: len(sheet.columns) > 1, *tests)
        table = replace(sheets[name], notes=[f"sheet {name!r}"])
    elif form in (".parquet", ".pq"):
        layout.refuse("separator header sheet", "Parquet")
        table = _read_parquet(stream.read())
    else:
        layout.refuse("sheet", "a text file")
        with layout.decoded(stream) as lines:
            table = _Text(lines, layout.separator, LISTS.get(form, 0)).table()
    if not table.columns:
        raise InputError("it is empty: there are no rows of data")
    return table


class _Text:
    """Arrow parses each regular block of lines. The first, and any with comments or short rows, go by row."""

    def __init__(self, stream: TextIO, separator: str | None, lead: int) -> None:
        self.stream, self.lead = stream, lead
        self.head = (stream.read(2**16) + stream.readline(MB)).removeprefix("\ufeff")
        sample = re.sub(_NETWORKX_DATA, "", self.head) if "}" in self.head else self.head
        lines = [line.strip() for line in re.sub(_QUOTED, "_", sample).split("\n")]
        lines = [line for line in lines if not _NOT_A_ROW.fullmatch(line)]
        lines = ([line for line in lines if line[0] not in "#%"] or lines or [""])[:200]
        self.mark = _MARKS.get(separator, separator) if separator else _separator(lines)
        if len(self.mark) != 1 or not self.mark.isascii() or self.mark in '"\n\r\0':
            raise InputError(f"separator = {separator!r}: should be one character, or tab, or space")
        self.width = mode(len(self.split(line)) for line in lines)
        self.numbered = all_numbers([(self.split(line) or [""])[0] for line in lines[len(lines) // 2 :]])
        self.line = 0  # the last that was read
        self.starts: list[range | np.ndarray] = []  # each row's line, block by block
        self.comments: dict[int, str] = {}

    def table(self) -> Table:
        block, parts = self.head, list[list[Cells]]()
        usual_weight = "1" if "'weight'" in block else ""
        while block:
            if "\0" in block:
                raise InputError("it has NUL characters: it is not text, or needs --encoding utf-16-le")
            if "}" in block:
                block = re.sub(_NETWORKX_DATA, lambda data: self.mark + (data[1] or usual_weight), block)
            if self.mark == " " and "#" in block:  # a comment after a row
                block = re.sub(r'(?m)^([^#%"\n]*[^#%"\s])[ \t]+# .*', r"\1", block)
            parts.append((parts and self.by_arrow(block)) or self.by_row(block))
            _check_size(sum(map(len, self.starts)), max(map(len, parts)))
            block = self.stream.read(2 * MB) + self.stream.readline(MAX_BYTES)
        for part, starts in zip(parts, self.starts, strict=True):
            part += [pa.repeat("", len(starts))] * (max(map(len, parts)) - len(part))
        runs = [run for run in self.starts if len(run)]
        lines: Any = range(runs[0][0], runs[-1][-1] + 1) if runs else range(0)  # which takes no memory
        if runs and (self.lead or len(lines) != sum(map(len, runs))):
            lines = np.concatenate([_array(run) for run in runs])
        above = [words for line, words in self.comments.items() if line < sum(lines[:1])]
        skipped = len(self.comments) - len(above)
        notes = [f"skipped {counted(skipped, 'comment')} among the rows"] if skipped else []
        columns = [pa.chunked_array(chunks) for chunks in zip(*parts, strict=True)]
        return Table(columns, lines, None, self.mark, self.split("".join(above[-1:])), notes).trimmed()

    def by_arrow(self, block: str) -> list[Cells]:
        """The block's columns, if each line is one row and all have one width; or none."""
        quoted, spaced = '"' in block, self.mark != " " and (" " in block or not block.isascii())
        if any(mark in block and re.search(f"(?m)^[ \t]*{mark}", block) for mark in ("#", "%", "`", "// ")):
            return []
        if quoted and (block.count('"') % 2 or (spaced and ' "' in block)):
            return []
        content = (block.replace("\t", " ") if self.mark == " " else block).encode()
        columns = _parse_csv(content, self.mark)
        if not columns and self.mark == " " and not quoted:  # lined up with more spaces
            columns = _parse_csv(b"\n".join(map(b" ".join, map(bytes.split, content.split(b"\n")))), " ")
        if not columns or (quoted and len(columns[0]) != block.count("\n")):
            return []
        self.starts.append(range(self.line + 1, self.line + 1 + len(columns[0])))
        self.line += len(columns[0])
        return [pc.utf8_trim_whitespace(cells) for cells in columns] if spaced else columns

    def by_row(self, block: str) -> list[Cells]:
        found = list(self.rows(StringIO(block)))
        if lead := self.lead:  # so that one hub does not widen the whole table
            found = [
                (line, row[:lead] + row[at : at + 20])
                for line, row in found
                for at in range(lead, max(len(row), lead + 1), 20)
            ]
        rows = [row for _, row in found]
        if not self.starts and not self.lead and self.has_row_names(rows):
            rows[0].insert(0, "")
        _check_size(sum(map(len, self.starts)) + len(rows), max(map(len, rows), default=0))
        self.starts.append(np.array([line for line, _ in found], np.int32))
        return [pa.array(cells, pa.string()) for cells in zip_longest(*rows, fillvalue="")]

    def rows(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        started = bool(self.starts)
        for line in lines:
            self.line += 1
            if _NOT_A_ROW.fullmatch(bare := line.strip()):
                continue
            if bare[0] in "#%" and self.is_comment(bare, started):
                self.comments[self.line] = bare.lstrip("#% ")
            else:
                started = True
                yield self.line, self.split_quoted(line, lines) if '"' in line else self.split(line)

    def is_comment(self, line: str, started: bool) -> bool:
        """A mark that stands apart starts a comment. In "#tag" it does only if the line cannot be a row."""
        if not line[1:2].strip("#% \t") or len(self.split(re.sub(_QUOTED, "_", line))) != self.width:
            return True
        return self.numbered and (self.mark == " " or not started or line[1].isdigit())

    def split(self, line: str) -> list[str]:
        if self.mark == " ":
            return list(filter(None, line.strip().replace("\t", " ").split(" ")))
        return [cell.strip() for cell in line.split(self.mark)]

    def split_quoted(self, line: str, rest: Iterator[str]) -> list[str]:
        """A quoted cell may run over more lines."""
        line = line.replace("\t", " ").strip(" \n") + "\n" if self.mark == " " else line
        lines: Any = chain([line], rest, self.stream, [None])
        reader = csv.reader(lines, delimiter=self.mark, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:  # at the None past the file's end, or in a cell of 131,072 characters
            raise InputError(f'line {self.line} opens a quotation mark (") that is never closed') from None
        self.line += reader.line_num - 1
        return [cell.strip() for cell in cells]

    def has_row_names(self, rows: list[list[str]]) -> bool:
        """Whether this is R's write.table, whose header has no cell above the names of the rows."""
        names = [row[0] for row in rows[1:] if len(row) == len(rows[0]) + 1]
        if not 0 < len(set(names)) == len(rows) - 1:
            return False
        if len(rows[0]) == 1:  # one column, or else a title
            return self.head.startswith('"') and self.mark == " "
        numbered = self.mark in " \t" and counts_rows(pa.array(names)) and not all_numbers(rows[0])
        return self.head.startswith('"') or numbered or names == rows[0][: len(names)]


def _parse_csv(content: bytes, separator: str) -> list[Cells]:
    types = {f"f{at}": pa.string() for at in range(content.partition(b"\n")[0].count(ord(separator)) + 1)}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(use_threads=False, block_size=2**30, autogenerate_column_names=True),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=types),
        )
    except pa.ArrowInvalid:
        return []
    # Between spaces, an empty cell is only one more space.
    columns = [cells.chunk(0) for cells in table if separator != " " or filled(cells).any()]
    return columns if separator != " " or all(filled(cells).all() for cells in columns) else []


def _separator(lines: list[str]) -> str:
    """The mark that most lines have; or else any run of spaces and tabs."""
    if matching(lines, r"\d+\s+\d+(\s[-+\d\s.,eE]*)?").mean() > 0.5 and matching(lines, r"\d+ +\d.*").any():
        return " "  # even before a tab, or a weight such as 0,5
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;,|"}
    best = max(counts, key=counts.__getitem__)
    # A mark that only some lines have is part of a name, if spaces part every line alike.
    spaced = len({len(line.split()) for line in lines}) == 1 and all(" " in line for line in lines)
    in_names = spaced and sum(f"{best} " in line for line in lines) < counts[best] < len(lines)
    return " " if 2 * counts[best] < len(lines) or in_names else best


def _check_size(rows: int, columns: int) -> None:
    check_limit(rows - 1, MAX_ROWS, "rows")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")


def _read_workbook(content: bytes) -> dict[str, Table]:
    def spelt(cell: object) -> str:
        whole = isinstance(cell, float) and abs(cell) < 1e15 and cell % 1 == 0
        return (f"{cell:.0f}" if whole else str(cell)).strip()

    def sheets() -> dict[str, list[list[str]]]:
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_filelike(BytesIO(content))
        found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        rows = ((sheet.name, sheet.to_python(skip_empty_area=False)) for sheet in found)
        return {name: [list(map(spelt, cells)) for cells in zip(*each, strict=True)] for name, each in rows}

    with parsing("Excel"):
        if content.startswith(b"PK"):
            _check_workbook(ZipFile(BytesIO(content)))
        else:  # each sheet of an .xls file has a record of its last row and column
            corners = re.findall(rb"(?s)\0\x02\x0e\0..\0\0(...\0).\0(.[\0\1])\0\0", content)
            cells = sum(int.from_bytes(a, "little") * int.from_bytes(b, "little") for a, b in corners)
            check_limit(cells, MAX_SHEET_CELLS, "cells")
        return {name: from_columns(columns).trimmed() for name, columns in apart(sheets).items()}


def from_columns(columns: Sequence[list[str]], header: list[str] | None = None) -> Table:
    rows = range(1, max(map(len, columns), default=0) + 1)
    return Table([pa.chunked_array([cells], pa.string()) for cells in columns], rows, header)


def _check_workbook(archive: ZipFile) -> None:
    """Calamine sets aside a sheet's whole rectangle, and copies a shared text into each cell that has it."""
    check_limit(sum(member.file_size for member in archive.infolist()), MAX_BYTES // 2, "unpacked bytes")
    shared = b"".join(archive.read(name) for name in archive.namelist() if "sharedstrings" in name.lower())
    lengths = np.diff([0, *(end.end() for end in re.finditer(rb"</(\w+:)?si>", shared)), len(shared)])
    cells = size = 0
    for name in filter(re.compile("(?i)worksheets/[^/]*$").search, archive.namelist()):
        rows, columns, member = 0, 0, archive.open(name)
        while chunk := member.read(4 * MB):
            for letters, row in dict(re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', chunk)).items():
                column = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
                rows, columns = max(rows, int(row)), max(columns, column)
            shown = np.array(re.findall(rb't="s"[^>]*><v>(\d+)<', chunk), int)
            check_limit(size := size + lengths.take(shown, mode="clip").sum(), MAX_BYTES, "bytes of text")
            check_limit(cells + rows * columns, MAX_SHEET_CELLS, "cells")
        cells += rows * columns


def _read_parquet(content: bytes) -> Table:
    from pyarrow.parquet import ParquetFile

    with parsing("Parquet"):
        file = ParquetFile(pa.BufferReader(content))
        _check_size(file.metadata.num_rows, file.metadata.num_columns)
        fields = [field for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        schema = pa.schema(sorted(fields, key=lambda field: field.name not in index))  # first, as in a CSV
        batches, size = [], 0
        for batch in file.iter_batches(8192, columns=schema.names):
            check_limit(size := size + batch.nbytes, MAX_BYTES, "unpacked bytes")
            batches.append(batch)
        table = pa.Table.from_batches(batches, schema).combine_chunks()
        typed = [c if pa.types.is_integer(c.type) or pa.types.is_floating(c.type) else text(c) for c in table]
    return Table(typed, range(1, len(table) + 1), schema.names)
