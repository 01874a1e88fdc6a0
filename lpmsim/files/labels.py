"""Labels and covariates, from files and from Python, as numbers in the order of a graph's nodes."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BufferedReader
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.convert import frame_columns, is_frame, is_instance, key, question, titled
from lpmsim.core.errors import InputError, counted
from lpmsim.core.graph import Graph
from lpmsim.files.graphs import holds_edges, load_graph, named_network
from lpmsim.files.source import MAX_CELLS, NETWORKS, Column, Layout, check_limit, format_of, opened, suffix_of
from lpmsim.files.table import (
    FRACTION,
    GAP,
    INDEX,
    MAX_SHEET_CELLS,
    MISSING,
    NO,
    NUMBER,
    TOTAL,
    VALUE,
    WORKBOOKS,
    YES,
    Cells,
    Table,
    all_numbers,
    among,
    as_seen,
    counts_rows,
    filled,
    from_columns,
    loosely,
    matching,
    mostly,
    one_spelling,
    read_table,
    text,
)

MAX_LEVELS = 50  # of a category, the commonest get an indicator
NODE = "(node|vertex)(id|name)?|nodes"
NAME = f"{NODE}|id|name"
_MEANT_AS_VALUE = rf"[^\pL]?{NUMBER}([^\pL\d]*| \S+)|{VALUE}"  # even with a unit


@dataclass(frozen=True)
class Labelled:
    graph: Graph  # with an isolated node, at the end, for each name found only among the labels
    labels: np.ndarray  # n floats; NaN = unknown
    classes: tuple[str, ...] = ()  # what 0, 1, ... stand for, if labels are two-valued or read as classes
    covariates: np.ndarray | None = None  # n x p floats; NaN = empty
    covariate_names: list[str] = field(default_factory=list)
    description: str = ""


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
        values, meanings = _label_values(_values(table, label, numeric), classes)
        _refuse_totals(table, keys, values, nodes)
        labelled, at = _join(graph, keys.to_pylist(), values, table.place)
        if covariates:
            labelled = _with_covariates(labelled, _covariates(table, covariates, name, label), at)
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

    def names_each_once(name: str, sheet: Table) -> bool:  # a list of edges names most nodes many times
        return bool(2 * _matches(sheet, nodes).max(initial=0) > len(sheet))

    if (form := format_of(path, stream, layout)) in NETWORKS:
        table = _attributes(stream, form, layout)
    else:
        table = read_table(stream, form, layout, "label_sheet", holds_nodes, has_titles, names_each_once)
    if len(table.columns) == 1 and counts_rows(nodes):  # a label for each numbered node, as NumPy saves them
        first, *rest = text(table.columns[0]).to_pylist() or [""]
        extra = len(rest) == len(nodes) and first[:1].isalpha() and first not in rest
        table = table.under(0) if not table.header and (extra or table.words_over_numbers(0)) else table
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


def _attributes(stream: BufferedReader, form: str, layout: Layout) -> Table:
    """A network's nodes, as a table whose first column has their names."""
    network, names, _ = named_network(stream, form, layout)
    titles = list(dict.fromkeys(title for _, data in network.nodes for title in data))
    check_limit(len(titles) * len(names), MAX_SHEET_CELLS, "cells")
    columns = {title: [data.get(title, "") for _, data in network.nodes] for title in titles}
    spent = ["node", *(title for title in ("id", "label", "name") if columns.get(title) == names)]
    others = {title: cells for title, cells in columns.items() if title not in spent}
    return from_columns([names, *others.values()], ["node", *others])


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
    if above and ask and not re.fullmatch(NUMBER, title := top[above[0]][name]):
        doubt = f"{table.quote(above[0])} could be a header, or a node that is not in the graph"
        raise question(doubt, {"names": title}, {"names": name + 1})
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
    columns = table.columns
    fits = [at for at in fits if len(pc.unique(columns[at])) >= 0.9 * filled(columns[at]).sum()] or fits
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
    columns = table.columns
    others = [at for at in range(len(columns)) if at != name]
    idle = [at for at in others if columns[at].equals(columns[name]) or not filled(columns[at]).any()]
    others = [at for at in others if at not in idle + table.titled(f"{INDEX}|{NAME}")] or others
    if classes:  # not Gephi's Label, which has a caption for each node
        usable = [at for at in others if len(pc.unique(columns[at])) < 0.9 * len(table)] or others
    else:
        usable = [at for at in others if mostly(columns[at], _MEANT_AS_VALUE)] or others
    named = [at for at in table.titled("labels?") if at in others]
    if len(named) == 1 and named[0] in usable:
        return named[0]
    if len(usable) == 1 and not named:
        return usable[0]
    choices = ({"column": table.title(at)} for at in sorted({*usable, *named}))
    raise question("more than one column could hold the labels", *choices)


def _covariates(table: Table, wanted: str, name: int, label: int) -> dict[str, np.ndarray]:
    others = set(range(len(table.columns))) - {name, label, *table.titled(f"{INDEX}|id")}
    if label in (chosen := sorted(others) if wanted == "all" else table.find_all(wanted)):
        raise InputError(f"column {table.title(label)!r} holds the labels, so it cannot be a covariate")
    return {str(table.title(at)): _values(table, at, mostly(table.columns[at], NUMBER)) for at in chosen}


def _values(table: Table, column: int, numeric: object) -> np.ndarray:
    """The column as floats, NaN where empty; or else as words, None where empty."""
    cells = table.columns[column]
    if numeric or all_numbers(cells):
        return table.numbers(column)
    return pc.if_else(matching(cells, MISSING), None, text(cells)).to_numpy()


def _rows_of_nodes(table: Table, name: int, label: int, nodes: Cells) -> tuple[Table, Cells]:
    """The table without rows that have neither a name nor a label, and its names."""
    names = _names(table.columns[name], nodes)
    gaps = ~among(names, nodes) & matching(names, GAP)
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


def match_labels(graph: Graph, labels: Any, covariates: Any = None) -> Labelled:
    """Labels (an array, dict, Series or frame) and covariates (an n x p array or a frame), by node."""
    labels = _one_column(graph, labels)
    values, classes = _label_values(_cells(list(labels.values()) if isinstance(labels, Mapping) else labels))
    if (names := _names_of(graph, labels)) is not None:
        labelled, _ = _join(graph, names, values, lambda row: f"label {row + 1}")
    elif len(values) == graph.n:
        labelled = Labelled(graph, values)
    else:
        raise InputError(
            f"there are {len(values):,} labels for {graph.n:,} nodes. "
            "Give one for each node (NaN = unknown), or a dict or Series by node name"
        )
    if labelled.graph.n > graph.n and isinstance(graph.nodes, range):
        raise InputError(f"{labelled.graph.nodes[graph.n]!r} matches no node: they are 0 to {graph.n - 1}")
    if labelled.description:
        logging.getLogger("lpmsim").warning(f"labels: {labelled.description}")
    labelled = replace(labelled, classes=classes)
    return labelled if covariates is None else _match_covariates(labelled, graph, labels, covariates)


def like_labels(graph: Graph, labels: Any, values: np.ndarray) -> Any:
    """One value for each node of `graph`: a Series that lines up with pandas `labels`, else the array."""
    if not is_instance(labels := _one_column(graph, labels), "pandas", "Series"):
        return values
    index = labels.index
    if (names := _names_of(graph, labels)) is not None:
        spelling, numbered = dict(zip(names, index, strict=True)), index.dtype.kind in "iu"
        for node in set(graph.nodes) - spelling.keys():
            spelling[node] = int(node) if numbered and re.fullmatch(r"0|-?[1-9]\d*", str(node)) else node
        index = [spelling[node] for node in graph.nodes]
    return sys.modules["pandas"].Series(values, index=index, name="prediction")


def node_numbers_of(graph: Graph, names: Sequence[Any]) -> np.ndarray:
    """Each name's place in `graph.nodes`."""
    if (at := _places(graph, names)).min(initial=0) < 0:
        raise InputError(f"{names[int(at.argmin())]!r} matches no node: the graph has {_some(graph.nodes)}")
    return at


def _label_values(cells: np.ndarray, as_classes: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
    """Floats (NaN = unknown) or words (None = unknown) as floats, and the names of any classes."""
    words = cells.dtype == object
    levels = sorted(set(cells) - {None}) if words else np.unique(cells[~np.isnan(cells)]).tolist()
    if not levels:
        raise InputError("no label is known")
    if not words and not as_classes:
        return cells, ("0", "1") if levels == [0, 1] else ()
    if words and all(re.fullmatch(f"{YES}|{NO}", level) for level in levels):  # in any letter case
        codes = {level: int(bool(re.fullmatch(YES, level))) for level in levels}
    else:
        codes = {level: code for code, level in enumerate(levels)}
    names = {code: str(level).removesuffix(".0") for level, code in sorted(codes.items(), reverse=True)}
    if not as_classes and (len(names) != 2 or any(re.match(r"[-+.]?\d", level) for level in levels)):
        raise InputError(f"labels should be numbers, or one of two words; these are {_some(levels)}")
    values = np.array([codes.get(cell, np.nan) for cell in cells.tolist()], float)
    return values, tuple(names[code] for code in sorted(names))


def _join(
    graph: Graph, names: Sequence[Any], values: np.ndarray, place: Callable[[int], str]
) -> tuple[Labelled, np.ndarray]:
    """The graph with these labels, and each name's node. `place` names a row in an error."""
    at, added, note = _places(graph, names), dict[Any, int](), ""
    for row in np.flatnonzero(at < 0).tolist():
        at[row] = graph.n + added.setdefault(names[row], len(added))
    if added:
        _check_unmatched(graph, list(added), at, place)
        indptr = np.pad(graph.indptr, (0, len(added)), "edge")
        graph = Graph.trusted(indptr, graph.indices, (*graph.nodes, *added))
        note = f"{counted(len(added), 'name')} not in the graph, kept as isolated ({_some(list(added))})"
    labels, known = np.full(graph.n, np.nan), ~np.isnan(values)
    labels[at[known]] = values[known]
    if (clashes := np.flatnonzero(known & (labels[at] != values))).size:
        row, other = clashes[0], np.flatnonzero(known & (at == at[clashes[0]]))[-1]
        raise InputError(
            f"node {names[row]!r} has conflicting labels: {values[row]} ({place(row)}) "
            f"and {values[other]} ({place(other)}). Keep one"
        )
    return Labelled(graph, labels, description=note), at


def _with_covariates(labelled: Labelled, columns: Mapping[str, np.ndarray], at: np.ndarray) -> Labelled:
    """Add columns of floats or words, whose rows are the nodes `at`. A category becomes indicators."""
    made, unused, n = {}, list[str](), labelled.graph.n
    for title, cells in columns.items():
        if cells.dtype != object:
            made[title] = cells
            continue
        counts, empty = Counter(filter(None, cells)), np.equal(cells, None)  # type: ignore[call-overload]
        levels = sorted(sorted(counts), key=counts.__getitem__, reverse=True)[:MAX_LEVELS]
        if len(counts) > max(2, counts.total() / 2):  # names, not a category
            levels, unused = [], [*unused, title]
        for level in sorted(levels)[len(levels) == 2 :]:
            made[f"{title}={level}"] = np.where(empty, np.nan, cells == level)
    if not made or n * len(made) > MAX_CELLS:
        raise InputError(f"covariates should be 1 to {MAX_CELLS // n:,} columns of numbers or categories")
    rows, matrix = np.column_stack(list(made.values()))[at >= 0], np.full((n, len(made)), np.nan)
    matrix[at[at >= 0]] = rows
    if not np.array_equal(matrix[at[at >= 0]], rows, equal_nan=True):
        raise InputError("a node has two rows with different covariates. Keep one")
    notes = [labelled.description, f"covariates {_some([title for title in columns if title not in unused])}"]
    notes += [f"not used, since most cells differ: {_some(unused)}"] * bool(unused)
    description = "; ".join(filter(None, notes))
    return replace(labelled, covariates=matrix, covariate_names=list(made), description=description)


def _match_covariates(labelled: Labelled, graph: Graph, labels: Any, covariates: Any) -> Labelled:
    names, by_row = None, is_instance(labels, "pandas", "Series")
    if is_instance(covariates, "pandas", "Series") or is_instance(covariates, "polars", "Series"):
        covariates = covariates.to_frame()
    if is_frame(covariates):
        names, series = _split(labelled.graph, covariates)
        if names is None and by_row and set(getattr(covariates, "index", ())) == set(labels.index):
            names, series = list(graph.nodes), frame_columns(covariates.loc[labels.index])
        columns = {str(cells.name): _cells(cells, "covariates") for cells in series}
    else:
        matrix = np.asanyarray(covariates.toarray() if hasattr(covariates, "toarray") else covariates)
        matrix = matrix.reshape(-1, 1) if matrix.ndim < 2 else matrix
        columns = {str(at): _cells(cells, "covariates") for at, cells in enumerate(matrix.T, 1)}
    if names is None:
        if (rows := len(next(iter(columns.values()), graph.nodes))) != graph.n:
            raise InputError(f"there are {rows:,} rows of covariates for {graph.n:,} nodes")
        if by_row and len(labels) == graph.n and _names_of(graph, labels) not in (None, list(graph.nodes)):
            raise InputError(
                "the covariates have no names, and could be in the order of the nodes or in that of the "
                "labels. Pass a data frame whose index names the nodes"
            )
    at = np.arange(graph.n) if names is None else _places(labelled.graph, names)
    unmatched = list(compress(names or (), at < 0))
    if 2 * (at >= 0).sum() < min(len(at), graph.n) or _shifted(graph, unmatched, at):
        raise InputError(
            f"the covariates name {_some(unmatched)}, but the graph has {_some(graph.nodes)}. "
            "Put the nodes' names in the index, or in a column titled `node`"
        )
    labelled = _with_covariates(replace(labelled, description=""), columns, at)
    _refuse_labels_among_covariates(labelled)
    if missing := graph.n - len(np.unique(at[(at >= 0) & (at < graph.n)])):
        logging.getLogger("lpmsim").warning(f"covariates: no row for {counted(missing, 'node')}")
    if "; " in labelled.description:
        logging.getLogger("lpmsim").warning(labelled.description)
    return labelled


def _refuse_labels_among_covariates(labelled: Labelled) -> None:
    known = ~np.isnan(labelled.labels)
    if labelled.covariates is not None and len(np.unique(labelled.labels[known])) > 2:
        same = (labelled.covariates[known] == labelled.labels[known, None]).all(axis=0)
        if same.any():
            raise InputError(
                f"the covariate {labelled.covariate_names[same.argmax()]!r} is the label: drop it"
            )


def _split(graph: Graph, frame: Any) -> tuple[list[Any] | None, list[Any]]:
    """A frame's names, from its index or else from a column that holds them, and its other columns."""
    columns = frame_columns(frame)
    if list(getattr(frame, "index", range(len(frame)))) == list(range(len(frame))):
        for at, cells in enumerate(columns):
            likely = titled([cells.name], NAME) or (len(cells) and isinstance(cells[0], str))
            if likely and 2 * (_places(graph, cells.to_list()) >= 0).sum() >= min(len(cells), graph.n):
                return cells.to_list(), columns[:at] + columns[at + 1 :]
    return _names_of(graph, columns[0]) if columns else None, columns


def _one_column(graph: Graph, labels: Any) -> Any:
    if not is_frame(labels):
        return labels
    names, columns = _split(graph, labels) if labels.shape[1] > 1 else (None, frame_columns(labels))
    if len(columns) != 1:
        raise InputError(
            f"labels should be one column, not {len(columns)}: choose it, as in frame.set_index('id')['y']"
        )
    if names is None or hasattr(labels, "index"):
        return columns[0] if names is None else columns[0].set_axis(names)
    if len(set(names)) < len(names):
        raise InputError("a node has two rows of labels. Keep one")
    return dict(zip(names, columns[0].to_list(), strict=True))


def _names_of(graph: Graph, labels: Any) -> list[Any] | None:
    """The keys as the graph spells them; or None if the two sides plainly have no names to compare."""
    if not isinstance(labels, Mapping) and not is_instance(labels, "pandas", "Series"):
        return None
    at = _places(graph, keys := list(labels.keys()))
    bare = isinstance(graph.nodes, range)
    nameless = all(isinstance(name, str) for name in keys) if bare else keys == list(range(len(keys)))
    if nameless and len(keys) == graph.n and at.max() < 0 and not isinstance(labels, Mapping):
        return None
    return [graph.nodes[node] if node >= 0 else name for name, node in zip(keys, at.tolist(), strict=True)]


def _places(graph: Graph, names: Sequence[Any]) -> np.ndarray:
    """Each name's node, or -1. A file's "7" is pandas's 7, and an accent matches however it is stored."""
    number, at = dict(zip(graph.nodes, range(graph.n), strict=True)), np.full(len(names), -1)
    for spell in (lambda name: name, str):
        at[at < 0] = [number.get(spell(name), -1) for name in compress(names, (at < 0).tolist())]
    if (at < 0).any():
        number = {as_seen(node): place for node, place in number.items()}
        at[at < 0] = [number.get(as_seen(name), -1) for name in compress(names, (at < 0).tolist())]
    return at


def _cells(values: Any, what: str = "labels") -> np.ndarray:
    """One column as floats, NaN where empty; or else as words, None where empty."""
    category = what == "covariates" and re.match("(?i)categor|enum", str(getattr(values, "dtype", "")))
    try:
        array = np.asanyarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
        if array.dtype.kind in "cmM" or (array.ndim != 1 and array.shape[1:] != (1,)):
            raise ValueError(f"not an array of {array.dtype} with shape {array.shape}")
    except ValueError as error:
        raise InputError(f"{what} should be one number for each node: {error}") from None
    if category or array.dtype.kind not in "biuf":
        words = [None if str(c) in ("nan", "None", "<NA>", "") else c for c in array.ravel().tolist()]
        try:
            array = np.array(["word"] if category else words, float)
        except TypeError, ValueError:
            return np.array([cell if cell is None else str(cell) for cell in words], object)
    if np.isinf(numbers := np.ma.filled(array.astype(float), np.nan).ravel()).any():
        raise InputError(f"one of the {what} is infinite: use NaN for the unknown")
    return numbers


def _check_unmatched(graph: Graph, added: list[Any], at: np.ndarray, place: Callable[[int], str]) -> None:
    """Refuse names outside the graph that were surely meant to be in it."""
    listed = np.bincount(at, minlength=graph.n)[: graph.n] > 0
    unlisted = list(compress(graph.nodes, ~listed))
    theirs, ours = (loosely(pa.array(map(as_seen, names), pa.string())) for names in (added, unlisted))
    for number, twin in enumerate(pc.index_in(theirs, ours).to_pylist()):
        if twin is not None:
            raise InputError(
                f"{place(int(np.argmax(at == graph.n + number)))}: {added[number]!r} matches no node, "
                f"but the graph has {unlisted[twin]!r}. Write them alike or, if they are two nodes, list both"
            )
    sides = f"the labels have {_some(added)} and the graph has {_some(graph.nodes)}"
    if not (matched := int(listed.sum())):
        raise InputError(f"no name matches a node: {sides}")
    if len(added) > 10 * matched and 2 * matched < graph.n:
        raise InputError(
            f"only {matched:,} of {matched + len(added):,} names match a node: {sides}. "
            "If the others are isolated nodes, list the graph's nodes too"
        )
    if _shifted(graph, added, at):
        first = int(graph.nodes[0])
        raise InputError(
            f"the graph numbers its nodes from {first}, and the labels from {1 - first}"
            ". Renumber them or, if they are right, list every node, with or without a label"
        )


def _shifted(graph: Graph, unmatched: list[Any], at: np.ndarray) -> bool:
    """Whether one side counts from 0 and the other from 1."""
    n, ends = graph.n, [str(name) for name in (graph.nodes[0], graph.nodes[-1], *unmatched)]
    from_one = ends == ["0", str(n - 1), str(n)] and 0 not in at and len(np.unique(at)) == n
    return n > 2 and (from_one or (ends == ["1", str(n), "0"] and n - 1 not in at))


def _some(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:3])) + (", ..." if len(names) > 3 else "")
