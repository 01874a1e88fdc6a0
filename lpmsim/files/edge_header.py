"""Whether an edge list has a header, and on which row."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError
from lpmsim.files.cells import all_numbers, counts_rows, flags
from lpmsim.files.table import SAMPLE, TOP_ROWS, Table, find, key

# Patterns for the `key` of a column's title.
_AFFIXED = "(node|id)?({})(node|vertex)?(id|name)?".format
SOURCE = _AFFIXED("source|src|from|origin|sender")
TARGET = _AFFIXED("target|tgt|trg|dst|dest|destination|to|receiver|recipient")
_PAIR = (
    r"(\D{2,}|v|n)(1 (\1)2|0 (\1)1|a (\1)b|x (\1)y|i (\1)j)|u v|i j|a b"
    r"|(source|src|from|start|head)(?P<noun>\D*) (target|dest|dst|to|end|tail)(?P=noun)"
)

NAME_THEM = "In a header above the edges, title the two columns of nodes source and target"


def below_header(table: Table) -> Table:
    if len(table.columns) < 2:
        raise InputError("an edge list needs two columns, separated by commas, semicolons, tabs or spaces")
    if table.header:
        return table
    top = [table.row(row) for row in range(min(len(table), TOP_ROWS))]
    named = [row for row, cells in enumerate(top) if find(cells, SOURCE) and find(cells, TARGET)]
    # Further down, "from,to" could be an edge between two words.
    if named and (named[0] == 0 or not _recur(table, named[0])):
        body = table.under(named[0])
    else:
        first = next((row for row, cells in enumerate(top) if sum(map(bool, cells)) > 1), 0)
        if not _is_header(table, first):
            return table
        body = table.under(first)
    if len(body) > 1 and any(body.text_over_numbers(0)) and not _recur(body, 0):
        raise InputError(f"{body.quote(0)} looks like a second header. Keep one, with source and target")
    return body


def _recur(table: Table, row: int) -> bool:
    """Whether one of the row's first two cells is a name in another row too."""
    cells = pa.array(list(filter(None, table.row(row)))[:2], pa.string())
    found = flags(pc.is_in(table.columns[0], cells)) | flags(pc.is_in(table.columns[1], cells))
    return bool(found.sum() > found[row])


def _is_header(table: Table, row: int) -> bool:
    """Whether a row without the usual titles is a header. If it could be either, the user must say."""
    cells = table.row(row)
    if not cells[0] and counts_rows(table.columns[0][row + 1 :]):
        return True
    if _recur(table, row) or len(table) == row + 1:
        return False
    if any(table.text_over_numbers(row)):
        return True
    below = [name for column in table.columns[:2] for name in column[row + 1 :][:SAMPLE].to_pylist()]
    own_shapes, shapes = set(map(_shape, cells[:2])), set(map(_shape, below))
    if own_shapes & shapes or all_numbers(pa.array(cells[:2])):
        return cells[:2] in (["u", "v"], ["i", "j"])
    words_over_codes = all("0" in shape for shape in shapes) and "0" not in "".join(own_shapes)
    if words_over_codes or is_pair(*cells[:2]):
        return True
    if len(set(below)) == len(below):  # no other edge shares a node either
        return False
    raise InputError(f"{table.quote(row)} could be a header or an edge. {NAME_THEM}")


def is_pair(first: str, second: str) -> bool:
    """Whether two titles belong together, as node1 and node2 do."""
    return re.fullmatch(_PAIR, f"{key(first)} {key(second)}") is not None


def _shape(name: str) -> str:
    """What "n12" has in common with "n7", and "a" with "b"."""
    return "a" if len(name) == 1 and name.isalpha() else re.sub(r"\d+", "0", name)
