"""Edge lists: which columns are the ends, and which tables are no edge list at all."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError
from lpmsim.files.cells import NUMBER, all_numbers, counts_rows, flags, matching
from lpmsim.files.edge_header import NAME_THEM, SOURCE, TARGET, below_header, is_pair
from lpmsim.files.edge_names import check_names
from lpmsim.files.edges import Edges
from lpmsim.files.source import MAX_NODES, check_limit
from lpmsim.files.table import INDEX, SAMPLE, Table, filled, read_table

_WEIGHT = r"weights?|w|value|strength|count"
_NOT_AN_END = rf"{INDEX}|{_WEIGHT}|edge(id)?|type|time|timestamp|date|year"


def read_edge_list(path: Path) -> Edges:
    table = below_header(read_table(path))
    if len(table) == 0:
        raise InputError("the file has a header but no edges")
    ends = _end_columns(table)
    first, second = (table.columns[end] for end in ends)
    table.refuse(~filled(first) | ~filled(second), "does not name two nodes. Complete or delete it")
    names, numbers = _numbered(pa.concat_arrays([first, second]))
    sources, targets = np.split(numbers, 2)
    check_names(table, names, sources, targets)
    if not table.header and len(table) > 10 and table.row(0)[:2] == [str(len(names)), str(len(table) - 1)]:
        raise InputError(f"{table.quote(0)} looks like counts of nodes and edges. Delete it, or add a header")

    others = [column for column in range(len(table.columns)) if column not in ends]
    weights = [column for column in table.titled(_WEIGHT) if column in others] if table.header else others[:1]
    weights = [column for column in weights if all_numbers(table.columns[column][:SAMPLE])]
    lists_all_pairs = len(table) >= len(names) * (len(names) - 1) / 2 > 3
    if weights and lists_all_pairs:
        zero = matching(table.columns[weights[0]], r"0([.,]0*)?")
        table.refuse(zero & (sources != targets), "has weight 0, but each row is an edge. Delete such rows")
    unread = [table.title(column) for column in others if column not in weights + table.titled(INDEX)]
    return Edges(names.to_pylist(), sources, targets, weighted=bool(weights), other_columns=unread)


def _numbered(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct names in sorted order (by value, if all are whole numbers), and each cell's number."""
    encoded = cells.dictionary_encode()
    names = encoded.dictionary
    check_limit(len(names), MAX_NODES, "nodes")
    keys = {"value": names.cast(pa.int64())} if matching(names, r"-?\d{1,18}").all() else {}
    keys["name"] = names
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).to_numpy()
    rank = np.empty(len(names), np.int32)
    rank[order] = np.arange(len(names))
    return names.take(order), rank[encoded.indices.to_numpy()]


def _end_columns(table: Table) -> list[int]:
    """The columns titled like source and target; or else the first two that could hold names."""
    pairs = [
        [start, start + 1] for start, titles in enumerate(pairwise(table.header or [])) if is_pair(*titles)
    ]
    for ends in (
        table.titled("source")[:1] + table.titled("target")[:1],
        *(pair for pair in pairs if pair[0] <= 1),  # further right, it may be score1 and score2
        table.titled(SOURCE)[:1] + table.titled(TARGET)[:1],
    ):
        if len(ends) == 2:
            return ends

    columns = list(range(len(table.columns)))
    likely = sorted(set(columns) - set(table.titled(_NOT_AN_END)))
    columns = likely if len(likely) >= 2 else columns
    if len(columns) < 2:
        raise InputError("an edge list needs two columns of node names")
    cells = [table.columns[column] for column in columns]
    if len(cells) > 2:
        _check_shape(table, cells)
        _check_third_column(table, *cells[:3])
    fractions = r"-?\d*[.,]\d*[1-9]\d*"
    if (
        matching(cells[1][:SAMPLE], fractions).mean() > 0.5
        and not matching(cells[0][:SAMPLE], fractions).any()
    ):
        raise InputError(f"{table.quote(0)} looks like a file of labels, not of edges. {NAME_THEM}")
    return columns[:2]


def _check_shape(table: Table, columns: list[pa.Array]) -> None:
    """Refuse adjacency matrices, adjacency lists, and names that the separator has cut in two."""
    entry = r"[01]([.,]0*(e.00)?)?" if len(columns) < 6 else f"{NUMBER}|"
    square = abs(len(table) - len(columns)) <= 1
    if square and all(matching(column[1:], entry).all() for column in columns[1:]):
        raise InputError(
            "this looks like an adjacency matrix. List one edge a row under the header source,target, "
            "or save the matrix as .mtx or .npz"
        )
    full = filled(columns[-1])
    if table.header or full.all():
        return
    numeric = [all_numbers(column[:SAMPLE]) for column in columns]
    some_rows_weighted = numeric in ([True, True, True], [False, False, True])
    if not some_rows_weighted:
        table.refuse(
            full != full[0],
            f"and {table.quote(0)} differ in their number of cells. "
            "List one edge a row, with quotes round any name that holds the separator",
        )


def _check_third_column(table: Table, first: pa.Array, second: pa.Array, third: pa.Array) -> None:
    """Refuse a table whose third column holds nodes, where the first or second may not."""
    distinct = [len(pc.unique(column[:SAMPLE])) for column in (first, second, third)]
    if distinct[2] < max(3, min(distinct[:2]) / 2):  # as weights and kinds are
        return
    row_numbers = (table.header or len(table) >= 10) and counts_rows(first) and not counts_rows(second)
    if (row_numbers or not _overlap(first, second)) and (_overlap(third, second) or _overlap(third, first)):
        raise InputError(
            f"{table.quote(0)}: the nodes could be in more than one pair of columns. {NAME_THEM}"
        )


def _overlap(names: pa.Array, others: pa.Array) -> bool:
    return any(flags(pc.is_in(names[:rows], others[:rows])).any() for rows in (SAMPLE, None))
