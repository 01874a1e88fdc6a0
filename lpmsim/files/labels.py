"""Tables of nodes in files: which row is the header, and which columns hold names, labels and covariates."""

import re
from dataclasses import replace
from io import BufferedReader
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.convert import key, question, titled
from lpmsim.core.errors import InputError, counted
from lpmsim.core.graph import Graph
from lpmsim.files.cells import (
    FRACTION,
    MISSING,
    NUMBER,
    SHEET_ERROR,
    TOTAL,
    VALUE,
    Cells,
    all_numbers,
    among,
    counts_rows,
    filled,
    matching,
    mostly,
    one_spelling,
    text,
    to_numbers,
)
from lpmsim.files.formats import NETWORKS, format_of, read_attributes
from lpmsim.files.graphs import holds_edges, load_graph
from lpmsim.files.nodes import NAME, NODE, Labelled, join, label_values, with_covariates
from lpmsim.files.source import Column, Layout, opened, suffix_of
from lpmsim.files.table import INDEX, WORKBOOKS, Table, read_table

_MEANT_AS_VALUE = rf"[^\pL]?{NUMBER}([^\pL\d]*| \S+)|{VALUE}"  # even with a unit


def read_labelled(
    graph: Path,
    labels: Path,
    layout: Layout,
    column: Column = None,
    names: Column = None,
    covariates: str | None = None,
    label_sheet: Column = None,
    label_encoding: str | None = None,
    classes: bool = False,
) -> Labelled:
    """A graph and its table of nodes, from two files or one. The description has a line for each."""
    if label_sheet is None and suffix_of(labels) in WORKBOOKS and suffix_of(graph) not in WORKBOOKS:
        layout, label_sheet = replace(layout, sheet=None), layout.sheet
    if label_sheet is None and suffix_of(labels) in NETWORKS and labels.name == graph.name:
        label_sheet = layout.sheet
    bare, description = load_graph(graph, layout)
    unusual = layout.separator not in ("tab", "space", *" \t;,|") and suffix_of(labels) == suffix_of(graph)
    own = Layout(separator=layout.separator if unusual else None, sheet=label_sheet)
    own = replace(own, encoding=label_encoding or layout.encoding)
    labelled = read_labels(labels, bare, column, names, covariates, classes, own)
    return replace(labelled, description=f"{description}\n{labels}: {labelled.description}")


def read_labels(
    path: Path,
    graph: Graph,
    column: Column = None,
    names: Column = None,
    covariates: str | None = None,
    classes: bool = False,
    layout: Layout | None = None,
) -> Labelled:
    """The labels, and any covariates ("A,B,C" or "all"), that a file gives to the nodes of `graph`."""
    nodes = pa.array(map(str, graph.nodes), pa.string())
    with opened(path) as stream:
        table = _node_table(path, stream, layout or Layout(), nodes, column, names)
        name = _name_column(table, nodes, column) if names is None else table.find(names)
        label = _label_column(table, name, classes) if column is None else table.find(column)
        table, keys = _rows_of_nodes(table, name, label, nodes)
        if matching(table.columns[label], MISSING).all():
            raise InputError(f"column {table.title(label)!r} holds no labels")
        numeric = not classes and matching(table.columns[label], NUMBER).any()
        values, meanings = label_values(_values(table, label, numeric), classes)
        _refuse_totals(table, keys, values, nodes)
        labelled, at = join(graph, keys.to_pylist(), values, table.place)
        if covariates:
            chosen = _covariate_columns(table, covariates, name, label)
            columns = {
                str(table.title(c)): _values(table, c, mostly(table.columns[c], NUMBER)) for c in chosen
            }
            labelled = with_covariates(labelled, columns, at)
    count = counted(int(np.isfinite(labelled.labels).sum()), "label")
    notes = [*table.notes, f"{count} from column {table.title(label)!r}, names from {table.title(name)!r}"]
    notes += [f"0 is {meanings[0]!r} and 1 is {meanings[1]!r}"] if meanings and not classes else []
    description = "; ".join(filter(None, [*notes, labelled.description]))
    return replace(labelled, classes=meanings, description=description)


def _node_table(path: Path, stream: BufferedReader, layout: Layout, nodes: Cells, *given: Column) -> Table:
    """The rows of nodes, under their header if there is one. `given` are `column` and `names`."""
    titles = {key(title) for title in given if title and not re.fullmatch(r"\d{1,3}", str(title))}

    def holds_nodes(name: str, sheet: Table) -> bool:
        return not holds_edges(name, sheet) and _matches(sheet, nodes).max(initial=0) > 1

    def has_titles(name: str, sheet: Table) -> bool:
        return any(titles <= set(map(key, cells)) for cells in sheet.top())

    if (form := format_of(path, stream, layout.encoding)) in NETWORKS:
        table = read_attributes(stream, form, layout)
    else:
        table = read_table(stream, form, layout, "label_sheet", holds_nodes, has_titles)
    if len(table.columns) == 1 and counts_rows(
        nodes
    ):  # one label for each numbered node, as NumPy saves them
        table = table.under(0) if not table.header and table.words_over_numbers(0) else table
        if len(table) == len(nodes):
            header = [str(table.title(0)), "node"]
            table = replace(table, columns=[*table.columns, pa.chunked_array([nodes])], header=header)
    if len(table.columns) < 2:
        raise InputError("labels need two columns: the node's name and its label")
    table = table if table.header else _below_header(table, nodes, titles, ask=given[1] is None)
    table.refuse_untitled()
    if len(table) == 0 or len(table.columns) < 2:
        raise InputError("it has a header but no labels")
    return table


def _names(cells: Cells, nodes: Cells) -> Cells:
    """The cells as the graph spells them: NumPy writes the node 7 as 7.0e+00."""
    cells = text(cells).combine_chunks()
    return cells if among(cells, nodes).any() else one_spelling(cells)


def _matches(table: Table, nodes: Cells) -> np.ndarray:
    """How many of the graph's nodes each column names."""
    counts = np.zeros(min(len(table.columns), 100), int)
    fractions = matching(nodes, FRACTION).any()
    for at, cells in enumerate(table.columns[:100]):
        if fractions or matching(cells[:999], FRACTION).mean() < 0.1:
            counts[at] = among(nodes, _names(cells, nodes)).sum()
    return counts


def _below_header(table: Table, nodes: Cells, given: set[str], ask: bool) -> Table:
    """The table under its header, if it has one. Titles and export details above the header are dropped."""
    top, name = table.top(), int(_matches(table, nodes).argmax())
    is_node = among(_names(table.columns[name], nodes)[: len(top)], nodes)
    wide = [row for row, cells in enumerate(top) if sum(map(bool, cells)) > 1 or not cells[0] or is_node[row]]
    above = [row for row in wide if not is_node[: row + 1].any()]
    wordy = [row for row in above if not top[row][name] or table.words_over_numbers(row)]
    titles = "|".join([NAME, "labels?", *given])
    hits = {row: len(titled(top[row], titles)) for row in wide}
    known = [row for row in wide if hits[row] > (row not in [0, *wordy, *above[:1]])]
    if known or wordy:
        return table.under(max(known, key=hits.__getitem__) if known else wordy[-1])
    if above and not matching(list(top[above[0]]), NUMBER).any():  # words above words
        return table.under(above[0])
    if above and ask and not re.fullmatch(NUMBER, stranger := top[above[0]][name]):
        doubt = f"{table.quote(above[0])} could be a header, or a node that is not in the graph"
        raise question(doubt, {"names": stranger}, {"names": name + 1})
    return table.without_header(wide[0] if wide else 0, titled(table.comment, titles))


def _name_column(table: Table, nodes: Cells, column: Column) -> int:
    """A column titled `node`, or else the only one that holds the graph's names, each about once."""
    matches = _matches(table, nodes)
    taken = table.titled("labels?") if column is None else [table.find(column)]
    free = [at for at in range(len(matches)) if at not in taken] or [0]
    fits = [at for at in free if 2 * matches[at] >= matches[free].max()]
    if certain := [at for at in table.titled(NODE) if at in free and matches[at]]:
        return certain[0]
    if not matches[free].any() or (len(matches) == 2 and not table.titled(NAME)):
        return fits[0]
    distinct = [
        at for at in fits if len(pc.unique(table.columns[at])) >= 0.9 * filled(table.columns[at]).sum()
    ]
    fits = distinct or fits
    # A column that counts the rows gives way to one that fits as well.
    counters = [at for at in fits if counts_rows(table.columns[at])]
    best = max((matches[at] for at in fits if at not in table.titled(INDEX)), default=0)
    fits = [at for at in fits if not (at in counters and at in table.titled(INDEX) and matches[at] <= best)]
    two = len(matches) - len(table.titled(INDEX)) == 2
    named = [at for at in table.titled(NAME) if at in fits and (two or at not in counters)]
    if len(named) == 1 or all(text(table.columns[at]).equals(text(table.columns[fits[0]])) for at in fits):
        return (named or fits)[0]
    raise question("more than one column could name the nodes", *({"names": table.title(at)} for at in fits))


def _label_column(table: Table, name: int, classes: bool) -> int:
    """The only other column, the one titled `label`, or the only one of numbers or of yes and no."""
    others = [at for at in range(len(table.columns)) if at != name]
    others = [at for at in others if at not in table.titled(f"{INDEX}|{NAME}")] or others
    usable = [at for at in others if classes or mostly(table.columns[at], _MEANT_AS_VALUE)] or others
    named = [at for at in table.titled("labels?") if at in others]
    if len(named) == 1 and named[0] in usable:
        return named[0]
    if len(usable) == 1 and not named:
        return usable[0]
    choices = ({"column": table.title(at)} for at in sorted({*usable, *named}))
    raise question("more than one column could hold the labels", *choices)


def _covariate_columns(table: Table, covariates: str, name: int, label: int) -> list[int]:
    if covariates == "all":
        return [
            at for at in range(len(table.columns)) if at not in (name, label, *table.titled(f"{INDEX}|id"))
        ]
    if label in (chosen := table.find_all(covariates)):
        raise InputError(f"column {table.title(label)!r} holds the labels, so it cannot be a covariate")
    return chosen


def _values(table: Table, column: int, numeric: object) -> np.ndarray:
    """The column as floats, NaN where empty; or else as words, None where empty."""
    cells, title = table.columns[column], table.title(column)
    if numeric or all_numbers(cells):
        return to_numbers(cells, lambda row: f"{table.place(row)}, column {title!r}", table.separator == ";")
    return pc.if_else(matching(cells, MISSING), None, text(cells)).to_numpy()


def _rows_of_nodes(table: Table, name: int, label: int, nodes: Cells) -> tuple[Table, Cells]:
    """The table without rows that have neither a name nor a label, and its names."""
    names = _names(table.columns[name], nodes)
    gaps = ~among(names, nodes) & matching(names, f"{MISSING}|{SHEET_ERROR}")
    empty = gaps & matching(table.columns[label], MISSING)
    nameless = gaps if gaps.any() and all_numbers(nodes) else ~filled(names)  # among words, NA is a name
    table.refuse(nameless & ~empty, "has a label but no node. Complete or delete it")
    return table.where(~empty), names.filter(~empty)


def _refuse_totals(table: Table, names: Cells, values: np.ndarray, nodes: Cells) -> None:
    """A row outside the graph is a total by its name or, in any language, by its value."""
    strange = ~among(names, nodes)
    sums = np.isclose(values, np.nansum(values) / 2, rtol=1e-3, atol=0)
    stands_out = np.abs(values) / 2 > np.nanmax(np.abs(values), initial=0, where=~strange)
    totals = strange & (matching(names, TOTAL) | sums & stands_out)
    table.refuse(totals, "looks like a total, not a node. Delete it")
