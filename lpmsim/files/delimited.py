"""From delimited text to columns of text cells, with the line that each row came from."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lpmsim.core.errors import InputError
from lpmsim.files.cells import SHEET_ERROR, all_numbers, flags, matching
from lpmsim.files.source import MAX_ROWS, check_limit, parsing

MAX_COLUMNS = 10_000
MAX_CELLS = 4 * MAX_ROWS
_SAMPLE = 200  # lines that decide the separator

_QUOTED = r'"[^"]*"'
# Empty rows, Excel's `sep=` line, and comments: their mark stands apart, unlike that of the name "#tag".
_NO_DATA = r'[\s,;"]*|sep=.|\s*[#%]([\s#%!=*-].*)?|```\w*'
_ATTRIBUTES = r" +(\{('.*)?\}|#( .*)?)$"  # NetworkX's edge data, or a comment after a row


def split_text(text: str) -> tuple[list[pa.Array], np.ndarray, str]:
    """The trimmed cells of each column, each row's line number, and the separator."""
    if "\0" in text:
        raise InputError("this is not UTF-8 text: save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')")
    if re.match(r"\s*(%+MatrixMarket|\*vertices|\*network|<\?xml|<graphml|graph\s*\[)", text, re.IGNORECASE):
        raise InputError("this is not a table: give it its format's extension (.mtx, .net, .graphml, .gml)")
    if text.startswith("% bip "):
        raise InputError("KONECT numbers both sides of a bipartite graph from 1: give them distinct names")
    check_limit(text.count("\n"), MAX_ROWS, "lines")
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    numbers = np.arange(1, len(lines) + 1)
    if '"' in text:
        lines, numbers = _join_broken_cells(lines, numbers)
    kept = ~matching(lines, _NO_DATA)
    lines, numbers = lines.filter(kept), numbers[kept]
    if len(lines) == 0:
        raise InputError("the file is empty: it has no rows of data")

    separator = _separator(lines)
    lines = _tidied(lines, separator, text)
    bare = pc.replace_substring_regex(lines, _QUOTED, "") if '"' in text else lines
    widths = pc.count_substring(bare, separator).to_numpy() + 1
    if "#" in text or "%" in text:
        kept = ~_close_comments(lines, widths, separator)
        lines, numbers, widths = lines.filter(kept), numbers[kept], widths[kept]
    return _columns(lines, widths, separator), numbers, separator


def _join_broken_cells(lines: pa.Array, numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Put each row on one line, where a quoted cell (a note in a sheet) runs over several."""
    continues = np.zeros(len(lines), bool)
    opened = None
    for row in np.flatnonzero(pc.count_substring(lines, '"').to_numpy() % 2):
        if opened is not None:
            continues[opened + 1 : row + 1], opened = True, None
        elif re.match(r'(?![#%]\s)(.*[,;\t])?"([^"]|"")*$', lines[row].as_py()):
            opened = row
    if opened is not None:
        raise InputError(f'line {numbers[opened]} opens a quotation mark (") that is never closed')
    starts = np.flatnonzero(~continues)
    rows = pa.LargeListArray.from_arrays(np.append(starts, len(lines)), lines)
    return pc.binary_join(rows, pa.scalar(" ", lines.type)), numbers[starts]


def _separator(lines: pa.Array) -> str:
    sample = pc.replace_substring_regex(lines[:_SAMPLE], f"{_QUOTED}|{_ATTRIBUTES}", " _")
    if matching(sample, r"\s*\d+ +\d+(\s.*)?").any():  # even before a tab, or a weight such as 0,5
        return " "
    sample = pc.ascii_trim_whitespace(sample) if matching(sample, r"[^\t]*\t").all() else sample
    shares = {mark: flags(pc.match_substring(sample, mark)).mean() for mark in "\t;,|"}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] >= 0.5 else " "


def _tidied(lines: pa.Array, separator: str, text: str) -> pa.Array:
    """One separator between cells and no space before a quoted one, as the CSV parser wants."""
    if separator != " ":
        spaced = re.escape(separator) + ' +"'
        return pc.replace_substring_regex(lines, spaced, separator + '"') if ' "' in text else lines
    lines = pc.ascii_trim_whitespace(pc.replace_substring(lines, "\t", " ") if "\t" in text else lines)
    if "{" in text or " #" in text:
        lines = pc.replace_substring_regex(lines, _ATTRIBUTES, "")
    if "  " in text or "\t" in text:
        lines = pc.replace_substring_regex(lines, f"({_QUOTED}|[^ ]+) +", r"\1 ")
    return lines


def _close_comments(lines: pa.Array, widths: np.ndarray, separator: str) -> np.ndarray:
    """Lines like "#text" that cannot be rows: they have another width, or stand above numbers."""
    marked = matching(lines, r"\s*[#%][^,;].*") & ~matching(lines, rf"\s*{SHEET_ERROR}[\s,;|].*")
    if marked.all() or not marked.any():
        return np.zeros(len(lines), bool)
    names = pc.list_element(pc.split_pattern(lines.filter(~marked), separator, max_splits=1), 0)
    above = np.logical_and.accumulate(marked) | (separator == " ")
    numeric = above.any() and all_numbers(names[1:])
    return marked & ((above & numeric) | (widths != np.bincount(widths[~marked]).argmax()))


def _columns(lines: pa.Array, widths: np.ndarray, separator: str) -> list[pa.Array]:
    width = int(widths.max())
    check_limit(width, MAX_COLUMNS, "columns")
    check_limit(width * len(lines), MAX_CELLS, "cells")
    endings = pa.array([separator * short + "\n" for short in range(width)], lines.type)
    rows = pc.binary_join_element_wise(lines, endings.take(width - widths), pa.scalar("", lines.type))
    content = rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]
    names = [str(column) for column in range(width)]
    with parsing("CSV"):
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=content.size + 1),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    if len(table) != len(lines):
        raise InputError('a quotation mark (") is never closed')
    return [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
