"""Label sheets: which row is the header, which column names the nodes, and which holds their labels."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.errors import InputError, counted, unknown
from lpmsim.core.graph import Graph
from lpmsim.files.cells import MISSING, NUMBER, SHEET_ERROR, TOTAL, all_numbers, flags, matching
from lpmsim.files.graphs import load_graph
from lpmsim.files.join import join_labels, strangers
from lpmsim.files.nodes import Labelled, by_node, covariate_matrix, label_values
from lpmsim.files.source import Layout, reading
from lpmsim.files.table import INDEX, TOP_ROWS, Table, filled, find, key, read_table

_NODE = r"(node|vertex)(id|name)?|nodes"
_NAME = rf"{_NODE}|id|name"


def read_labelled(
    graph: Path,
    labels: Path,
    layout: Layout,
    column: str | int | None = None,
    names: str | int | None = None,
    covariates: str | None = None,
    label_sheet: str | int | None = None,
    label_encoding: str | None = None,
    classes: bool = False,
) -> Labelled:
    """A graph and its table of nodes, from two files. The description has a line for each."""
    bare, description = load_graph(graph, layout)
    labelled = read_labels(labels, bare, column, names, covariates, classes=classes)
    return replace(labelled, description=f"{description}\n{labels}: {labelled.description}")


def read_labels(
    path: Path,
    graph: Graph,
    column: str | int | None = None,
    names: str | int | None = None,
    covariates: str | None = None,
    classes: bool = False,
) -> Labelled:
    """The labels, and any covariates, that a file gives to the nodes of `graph`."""
    column = None if column is None else str(column)
    nodes = pa.array(map(str, graph.nodes), pa.string())
    with reading(path):
        table = read_table(path)
        if len(table.columns) < 2:
            raise InputError("labels need two columns: the node's name and its label")
        table = table if table.header else _below_header(table, nodes, column)
        if len(table) == 0:
            raise InputError("the file has a header but no labels")
        name_column = _name_column(table, nodes, column) if names is None else _chosen(table, str(names))
        label_column = _label_column(table, name_column, column)
        table = _rows_of_nodes(table, name_column, label_column, nodes)
        values, meanings = label_values(
            table.columns[label_column],
            lambda row: f"{table.place(row)}, column {table.title(label_column)}",
            table.separator == ";",
            classes,
        )
        _refuse_totals(table, table.columns[name_column], values, nodes)
        whole, labels = join_labels(graph, table.columns[name_column].to_pylist(), values, table.place)
        if np.isnan(labels).all():
            raise InputError(f"column {table.title(label_column)} holds no labels")
        matrix, titles = None, []
        if covariates:
            free = set(range(len(table.columns))) - {name_column, label_column}
            chosen = (
                sorted(free) if covariates == "all" else [_chosen(table, c) for c in covariates.split(",")]
            )
            rows, titles = covariate_matrix({table.title(c).strip("'"): table.columns[c] for c in chosen})
            matrix = by_node(whole, table.columns[name_column].to_pylist(), rows)
    description = (
        f"{counted(int(np.isfinite(labels).sum()), 'label')} from column {table.title(label_column)}"
    )
    if whole.n > graph.n:
        description += f"; {strangers(graph, whole)}"
    return Labelled(whole, labels, meanings, matrix, titles, description)


def _below_header(table: Table, nodes: pa.Array, column: str | None) -> Table:
    """The table under its header, if it has one. Titles and export details above the header are dropped."""
    top = [table.row(row) for row in range(min(len(table), TOP_ROWS))]
    top_cells = [cells[:TOP_ROWS] for cells in table.columns]
    has_node = np.any([flags(pc.is_in(cells, nodes)) for cells in top_cells], axis=0)
    has_value = np.any([matching(cells, NUMBER) for cells in top_cells], axis=0)
    words = np.sum([~matching(cells, f"{NUMBER}|{MISSING}") for cells in top_cells], axis=0)
    titles = rf"{_NAME}|labels?" + (f"|{re.escape(key(column))}" if column and not column.isdigit() else "")

    first_data = next(iter(np.flatnonzero(has_node & has_value)), len(top))
    wide = [row for row in range(first_data) if sum(map(bool, top[row])) > 1 or not top[row][0]]
    titled = [row for row in wide if find(top[row], titles)]
    titled += [int(row) for row in np.flatnonzero(~has_node & ~has_value) if len(find(top[row], titles)) > 1]
    wordy = [row for row in wide if words[row] > 1 and not has_node[row] and not has_value[row]]
    if titled or wordy:
        return table.under(max(titled, key=lambda row: len(find(top[row], titles))) if titled else wordy[-1])
    first = wide[0] if wide else 0
    is_node = flags(pc.is_in(top_cells[0], nodes))[first]
    return table.under(first) if not is_node and _has_numbers_for_titles(table, first) else table


def _has_numbers_for_titles(table: Table, row: int) -> bool:
    """Whether a row that starts with no node of the graph is a header, like "county,2016,2020"."""
    name, *others = table.row(row)
    if not name or find([name], _NAME) or any(table.text_over_numbers(row)[1:]):
        return True
    if re.fullmatch(NUMBER, name):
        return False
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in others)
    # pandas calls a column without a name 0.
    unnamed = others[0] == "0" and not matching(table.columns[1][row + 1 :], r"-?\d+").any()
    return years or unnamed or (len(others) > 1 and table.text_over_numbers(row)[0])


def _chosen(table: Table, column: str) -> int:
    """The column with this title or, failing that, this number."""
    header = table.header or []
    same = [index for index, title in enumerate(header) if title == column] or [
        index for index, title in enumerate(header) if title and key(title) == key(column)
    ]
    if len(same) > 1:
        raise InputError(f"{len(same)} columns are named {column!r}. Rename one, or give its number")
    if same:
        return same[0]
    if column.isdecimal() and 1 <= int(column) <= len(table.columns):
        return int(column) - 1
    raise unknown(
        "column", column, filter(None, header) if header else map(str, range(1, len(table.columns) + 1))
    )


def _name_column(table: Table, nodes: pa.Array, column: str | None) -> int:
    """A column titled `node`; or else, of those that hold the graph's names, the likeliest by its title."""
    taken = table.titled("labels?") if column is None else [_chosen(table, column)]
    free = [index for index in range(len(table.columns)) if index not in taken] or [0]
    for index in table.titled(_NODE):
        if index in free:
            return index
    found = {index: flags(pc.is_in(pc.unique(table.columns[index]), nodes)).sum() for index in free}
    if table.header is None and len(table.columns) == 2:
        return free[0]
    likely = [index for index in free if 2 * found[index] >= max(found.values())]
    row_numbers = table.titled(INDEX) if len(table.columns) > 2 else []
    return min(likely, key=lambda index: (index in row_numbers, index not in table.titled(_NAME)))


def _label_column(table: Table, name_column: int, column: str | None) -> int:
    if column is not None:
        return _chosen(table, column)
    others = [index for index in range(len(table.columns)) if index != name_column]
    others = [index for index in others if index not in table.titled(INDEX)] or others
    if not others:
        raise InputError("labels need two columns: the node's name and its label")
    numeric = [index for index in others if _mostly_numbers(table.columns[index])]
    titled = [index for index in table.titled("labels?") if index != name_column]
    if len(others) == 1:
        return others[0]
    if len(titled) == 1 and (titled[0] in numeric or not numeric):
        return titled[0]
    if len(numeric) == 1 and not titled:
        return numeric[0]
    choices = ", ".join(table.title(index) for index in (numeric or others)[:20])
    raise InputError(f"which column holds the labels? Choose with --column (`column` in a study): {choices}")


def _mostly_numbers(cells: pa.Array) -> bool:
    """Whether the column is meant as numbers, even if some have units or are mistyped."""
    return bool(2 * matching(cells, rf"[^\pL]?{NUMBER}[^\pL\d]*").sum() > (~matching(cells, MISSING)).sum())


def _rows_of_nodes(table: Table, name_column: int, label_column: int, nodes: pa.Array) -> Table:
    """The table without rows that have neither a name nor a label."""
    names = table.columns[name_column]
    strange = ~flags(pc.is_in(names, nodes))
    gaps = strange & matching(names, f"{MISSING}|{SHEET_ERROR}")
    empty = gaps & matching(table.columns[label_column], MISSING)
    nameless = gaps if gaps.any() and all_numbers(nodes) else ~filled(names)  # among words, NA is a name
    table.refuse(nameless & ~empty, "has a label but no node. Complete or delete it")
    return table.where(~empty)


def _refuse_totals(table: Table, names: pa.Array, values: np.ndarray, nodes: pa.Array) -> None:
    """A row outside the graph is a total by its name or, in any language, by its value."""
    strange = ~flags(pc.is_in(names, nodes))
    others = np.nansum(np.where(strange, 0, values)), np.nansum(values) - values
    sums = np.any([np.isclose(values, total, rtol=1e-3, atol=0) for total in others], axis=0)
    stands_out = np.abs(values) > 2 * np.nanmax(np.abs(values), initial=0, where=~strange)
    table.refuse(
        strange & (matching(names, TOTAL) | sums & stands_out), "looks like a total, not a node. Delete it"
    )
