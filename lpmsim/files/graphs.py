"""Read a graph from a file. In a table, a header or a column is used only if one reading fits."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from io import BufferedReader
from itertools import combinations, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core import convert
from lpmsim.core.convert import WEIGHT, Converted, Negative, key, question, titled_ends
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.graph import Graph
from lpmsim.files import source as files
from lpmsim.files.formats import Network, read_arrays, read_networks
from lpmsim.files.source import MATRICES, MAX_NODES, NETWORKS, Column, Layout, check_limit
from lpmsim.files.table import (
    FRACTION,
    GAP,
    INDEX,
    LISTS,
    MISSING,
    NO,
    NUMBER,
    TOTAL,
    VALUE,
    YES,
    Cells,
    Table,
    all_numbers,
    among,
    choose,
    counts_rows,
    filled,
    flags,
    loosely,
    matching,
    mostly,
    one_spelling,
    read_table,
    text,
)

_NOT_AN_END = (
    rf"{INDEX}|{WEIGHT}|edge(id)?|type|interaction|t|(start|end|unix|date)?(time|timestamp|date|year)"
)
_PAIR = (  # two titles that belong together
    r"(\D{2,}|v|n)(1 (\1)2|0 (\1)1|a (\1)b|x (\1)y|i (\1)j)|u v|i j|a b"
    r"|(source|from|start|head)(?P<noun>\D*) (target|to|end|tail)(?P=noun)"
)
_ENTRY = f"{VALUE}|{MISSING}|[xX]"  # of a matrix, or of a column of ties
_HEADER_OR_NOT = {"header": True}, {"header": False}


def read_graph(
    path: str | PathLike[str],
    *,
    source: Column = None,
    target: Column = None,
    tie: Column = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: Column = None,
    negative: Negative = None,
) -> Graph:
    """The simple, undirected graph in a file; `.nodes` has the names, as text. A warning says what is lost.

    path: edges or a matrix (text, Excel, Parquet), .mtx, .npz, .npy, .mat, GraphML, GML, GEXF, Pajek or SIF.
    source, target: the columns of the ends, by title or number from 1. `target` can be "A,B" or "rest".
    tie: the column whose zeros are not edges, or "none". negative: "keep" or "drop" negative weights.
    header, separator, encoding: of a text file. sheet: a sheet, a .mat variable or a Pajek network.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "ties.csv").write_text("who,whom\\nAda,Bo\\nBo,Cy\\n")
    ...     read_graph(Path(folder, "ties.csv"), header=True).nodes
    ('Ada', 'Bo', 'Cy')
    """
    layout = Layout(source, target, tie, header, separator, encoding, sheet, negative)
    graph, description = load_graph(Path(path).expanduser(), layout)
    plain = re.search(r"\d edges?(; edges from columns [^;]*)?$", description)
    logging.getLogger("lpmsim").log(logging.INFO if plain else logging.WARNING, description)
    return graph


def load_graph(path: Path, layout: Layout) -> tuple[Graph, str]:
    """The graph in a file, and one line that says how it was read."""
    with files.opened(path) as stream:
        form = files.format_of(path, stream, layout)
        if form in LISTS:
            separator = layout.separator or ("tab" if b"\t" in stream.peek() else "space")
            layout = replace(layout, source=1, target="rest", header=False, separator=separator)
        if form in MATRICES + NETWORKS:
            layout.refuse("source target header separator", f"a {form} file")
            graph, notes = (_from_arrays if form in MATRICES else _from_network)(stream, form, layout)
        else:
            graph, notes = _from_table(read_table(stream, form, layout, "sheet", holds_edges), form, layout)
        if graph.n == 0:
            raise InputError("the graph has no nodes")
    return graph, convert.describe(path, graph, notes)


def holds_edges(name: str, sheet: Table) -> bool:
    return bool(re.match("edge|link|tie|arc|adjacency", key(name)) or any(map(titled_ends, sheet.top())))


def _from_arrays(stream: BufferedReader, form: str, layout: Layout) -> Converted:
    """Nodes are numbered as the format's own language does: from 0 for NumPy, and otherwise from 1."""
    with files.parsing("Matrix Market" if form in (".mtx", ".mm") else form):
        parts, first = read_arrays(stream, form, layout), 0 if form in (".npy", ".npz") else 1
        square = {name: part for name, part in parts.items() if part.ndim == 2 and len({*part.shape}) == 1}
        if not square:
            shapes = ", ".join(f"{name} {part.shape}" for name, part in list(parts.items())[:8])
            raise InputError(f"an adjacency matrix is square, and it holds only: {shapes or 'no array'}")
        matrix = square[name := choose(square, layout.sheet, "sheet")]
        check_limit(n := matrix.shape[0], MAX_NODES, "nodes")
        check_limit(matrix.size, files.MAX_CELLS, "entries")
        if hasattr(matrix, "check_format"):  # SciPy trusts the stored indices unless asked
            matrix.check_format()
        nodes = tuple(map(str, range(first, first + n)))
        graph, notes = convert.from_matrix(matrix, nodes, layout.tie, layout.negative)
    return graph, [f"variable {name!r}", *notes] if len(parts) > 1 else notes


def named_network(stream: BufferedReader, form: str, layout: Layout) -> tuple[Network, list[str], list[str]]:
    """The network that is meant, its nodes' names, and notes."""
    parts = read_networks(stream, form, layout)
    network = parts[name := choose(parts, layout.sheet, "sheet")]
    ids, notes = [node for node, _ in network.nodes], [f"network {name!r}"] * (len(parts) > 1)
    if len(set(ids)) < len(ids):
        raise InputError("two of its nodes have one id")
    for title in network.naming:
        if all(names := [data.get(title, "").strip() for _, data in network.nodes]):
            if len(set(names)) == len(names):
                return network, names, notes
            notes.append(f"nodes are not named by {title}, since some have the same one")
    return network, ids, notes


def _from_network(stream: BufferedReader, form: str, layout: Layout) -> Converted:
    network, names, notes = named_network(stream, form, layout)
    number = {node: at for at, (node, _) in enumerate(network.nodes)}
    try:
        u, v = np.array([(number[u], number[v]) for u, v, _ in network.edges], np.int32).reshape(-1, 2).T
    except KeyError as error:
        raise InputError(f"an edge names {error}, but each edge must join two of the listed nodes") from None
    titles = {title.lower(): title for *_, data in network.edges for title in data}
    tie = titles.get(str(layout.tie).lower()) if layout.tie else titles.get("weight", titles.get("value"))
    if tie is None and layout.tie not in (None, "none"):
        raise unknown("edge attribute", layout.tie, titles.values())
    if len(relations := list(network.relations.values())) > 1 and tie not in relations:
        notes.append(f"merged {len(relations)} relations: --tie chooses one, such as {relations[0]!r}")
    weights = _weights_in(pa.array([data.get(tie, "") for *_, data in network.edges])) if tie else None
    weights = np.nan_to_num(weights) if layout.tie and weights is not None else weights
    graph, dropped = convert.from_pairs(tuple(names), u, v, weights, layout.negative, network.directed)
    return graph, notes + dropped


def _from_table(table: Table, form: str, layout: Layout) -> Converted:
    if matrix := _as_matrix(table, layout):
        return matrix
    names, sources, targets, weights, notes = _as_edges(table, form, layout)
    del table  # the text is larger than the graph
    pa.default_memory_pool().release_unused()
    graph, dropped = convert.from_pairs(tuple(flags(names)), sources, targets, weights, layout.negative)
    return graph, notes + dropped


def _as_matrix(table: Table, layout: Layout) -> Converted | None:
    """The graph, if the table is a square of numbers, with or without names above and beside it."""
    width, top = len(table.columns), table.top()
    if layout.source is not None or layout.target is not None or len(table) > width + len(top):
        return None
    if table.header is None:
        first = next((row for row, cells in enumerate(top) if sum(map(bool, cells)) >= max(2, width - 1)), 0)
        (corner, *titles), table = top[first], table.skipping(first)
        framed = len(table) == width and len(set(titles)) == len(titles)
        if framed and layout.header is None and re.fullmatch(NUMBER, corner):
            if width > 3 and titles == table.columns[0][1:].to_pylist() and "".join(titles).isdecimal():
                raise question("the first row and column could be names or weights", *_HEADER_OR_NOT)
            framed = False
        if layout.header or (layout.header is None and (framed or len(table) > width)):
            table = replace(table.starting(1), header=[corner, *titles])
    n = len(table)
    columns, titles = table.columns[-n:], (table.header or [])[-n:]
    if n < 2 or width - n not in (0, 1):
        return None
    if not all(matching(cells[:30], _ENTRY).all() for cells in columns):
        return None
    names = text(table.columns[0]).to_pylist() if width > n else []
    spelt = one_spelling(pa.array(names + titles, pa.string())).to_pylist()
    names, titles = spelt[: len(names)], spelt[len(names) :]
    matrix = np.array([np.where(filled(cells), _weights_in(cells), 0) for cells in columns]).T
    # A few edges with their weights can make a square too, so a small one must look like a matrix.
    typical = not (matrix.diagonal() > 0).any() or (matrix == matrix.T).all() or np.isin(matrix, (0, 1)).all()
    like_edges = titled_ends(table.header or []) or n < (3 if typical else 6)
    if like_edges and not (names and set(names) == set(titles)):
        return None
    if matching(names[-1:] + titles[-1:], TOTAL).any():
        raise InputError("its last row and column look like totals, not a node. Delete them")
    start = 0 if titles[:1] == ["0"] else 1  # pandas counts from 0
    names = names or [str(start + at) for at in range(n)]
    nodes, order = convert.matrix_names(names, titles or names)
    matrix = matrix[:, order]
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    graph, notes = convert.from_matrix(matrix, tuple(nodes), layout.tie, layout.negative)
    return graph, [*table.notes, "an adjacency matrix", *notes]


def _as_edges(table: Table, form: str, layout: Layout) -> tuple[pa.Array, Any, Any, Any, list[str]]:
    """The names, the sources and targets by number, any weights, and notes."""
    table = table if table.header else _below_header(table, layout)
    if len(table) == 0:
        raise InputError("it has a header but no edges")
    source, *ends = _given_ends(table, layout) or _end_columns(table)
    ends, notes = ends[1:] if form == ".sif" else ends, [*table.notes]
    table.refuse(~filled(table.columns[source]), "names no node to start from. Complete or delete it")
    named = np.array([filled(table.columns[end]) for end in ends], bool).reshape(len(ends), len(table))
    if layout.target is None and not named.all():
        doubt = f"{table.quote(int(named.argmin()))} does not name two nodes. It could be a node alone"
        raise _ends_question(table, doubt, (source, ends[0]))
    columns = [table.columns[source], *(table.columns[end] for end in ends)]
    if not named.all():
        columns[1:] = [cells.filter(rows) for cells, rows in zip(columns[1:], named, strict=True)]
    if layout.target == "rest" and matching(columns[0], ".+:").all():  # as in "1: 2 3"
        columns[0] = pc.utf8_slice_codeunits(columns[0], 0, -1)
    if form == "two-mode":  # KONECT numbers both sides from 1
        columns = [pc.binary_join_element_wise("R" if at else "L", c, "") for at, c in enumerate(columns)]
        notes.append("the two sides are named L1, L2, ... and R1, R2, ...")
    names, numbers = _numbered(columns)
    others = [at for at in range(len(table.columns)) if at not in (source, *ends, *table.titled(INDEX))]
    tie, weights = _weights(table, others if layout.target != "rest" else [], layout.tie, len(names))

    rows = slice(None) if len(ends) == 1 and named.all() else np.nonzero(named)[1]
    sources, targets = numbers[: len(table)][rows], numbers[len(table) :]
    notes += [f"edges from columns {table.titles([source])} and {table.titles(ends)}"]
    notes += [f"ties from column {table.titles(tie)}"] if tie else []
    notes += [f"not used: {table.titles(unused)}"] if (unused := sorted({*others} - {*tie})) else []
    notes += _check_names(table, names, targets, layout)
    return names, sources, targets, None if weights is None else weights[rows], notes


def _below_header(table: Table, layout: Layout) -> Table:
    """The edges, under their header if there is one. Titles and export details above it are dropped."""
    top, header, fewest = table.top(), layout.header, 1 if layout.target == "rest" else 2
    wide = [row for row, cells in enumerate(top) if sum(map(bool, cells)) >= fewest] or [0]
    given = {key(layout.source)} if layout.source and not str(layout.source).isdecimal() else set()
    titled = [row for row in wide if titled_ends(top[row]) or given & set(map(key, top[row]))]
    titled = [row for row in titled if row == 0 or not _recurs(table, row)]  # "from,to" could be an edge
    above_numbers = takewhile(lambda row: not all_numbers(list(top[row][:2])), wide)
    wordy = [row for row in above_numbers if table.words_over_numbers(row) and not _recurs(table, row)]
    if header is False or not (header or titled or wordy or _is_header(table, wide[0])):
        return table.without_header(wide[0], titled_ends(table.comment) or given)
    unrelated = takewhile(lambda row: header and not _recurs(table, row), wide)
    after_gap = [row for row in unrelated if row and table.lines[row] > table.lines[row - 1] + 1]
    row = (titled or wordy or after_gap or wide)[0]
    if row + 1 in wordy:
        raise InputError(f"{table.quote(row + 1)} looks like a second header. Keep one")
    words_above = (at for at in wide if at < row and not matching(list(top[at][:2]), NUMBER).any())
    if not (header or titled) and any(_recurs(table, at) for at in words_above):
        raise question(f"{table.quote(row)} could be a header, or an edge like those above", *_HEADER_OR_NOT)
    return table.under(row)


def _recurs(table: Table, row: int) -> bool:
    """Whether one of the row's first two cells is a name in another row too."""
    names = pa.array(list(filter(None, table.row(row)))[:2])
    found = np.any([among(column, names) for column in table.columns[:2]], axis=0)
    return bool(found.sum() > found[row])


def _is_header(table: Table, row: int) -> bool:
    """Whether a first row without the usual titles is a header. If it could be either, the user must say."""
    cells, below = table.row(row), table.starting(row + 1)
    if not cells[0] or len(cells) < 2 or len(below) == 0:
        return not cells[0]
    if _could_count(cells, below):
        raise question(f"{table.quote(row)} could count nodes and edges, or be an edge", *_HEADER_OR_NOT)
    if any(all_numbers(column[row : row + 999]) for column in table.columns[:20]) or _recurs(table, row):
        return False
    shape = re.compile(r"\d+|^.$").sub  # what n12 has in common with n7, and a with b
    shapes = {shape("0", name) for column in below.columns[:2] for name in column[:1000].to_pylist()}
    if all("0" in shape("0", name) and shape("0", name) in shapes for name in cells[:2]):
        return False
    if re.fullmatch(_PAIR, f"{key(cells[0])} {key(cells[1])}") or (len(shapes) == 1 and "0" in min(shapes)):
        return True
    raise question(f"{table.quote(row)} could be a header or an edge", *_HEADER_OR_NOT)


def _could_count(cells: list[str], below: Table) -> bool:
    """Whether one cell is the number of edges below (or half, if listed both ways) and another of nodes."""
    counts = [int(cell) for cell in cells[:3] if re.fullmatch("[0-9]{1,18}", cell)]
    edges = [count for count in counts if len(below) in (count, 2 * count)]
    if not edges or len(below) < 4:
        return False
    counts.remove(edges[-1])
    nodes = pc.count_distinct(pa.chunked_array(below.columns[0].chunks + below.columns[1].chunks))
    return bool(counts) and counts[0] >= nodes.as_py()


def _given_ends(table: Table, layout: Layout) -> list[int]:
    """The column of sources, then those of targets, if the user names them."""
    if (layout.source is None) != (layout.target is None):
        raise InputError("give both --source and --target")
    if layout.source is None:
        return []
    source = table.find(layout.source)
    rest = layout.target == "rest" and not table.titled("rest")
    return [source, *(range(source + 1, len(table.columns)) if rest else table.find_all(layout.target))]


def _end_columns(table: Table) -> list[int]:
    """The columns titled like source and target; or else the first two, if no other pair fits as well."""
    if len(table.columns) < 2:
        raise InputError("an edge list needs two columns. If some other mark parts them, give --separator")
    table.refuse_untitled()
    last = table.row(len(table) - 1)
    if re.fullmatch("(grand)?totals?", key(last[0])) and not last[1].isalpha():
        raise InputError(f"{table.quote(len(table) - 1)} looks like a total, not an edge. Delete it")
    unlikely = table.titled(_NOT_AN_END) + [at for at in table.titled("id") if counts_rows(table.columns[at])]
    unlikely += [at for at, cells in enumerate(table.columns[:20]) if mostly(cells[:999], FRACTION)]
    free = [at for at in range(min(len(table.columns), 20)) if at not in unlikely]
    ends, first = titled_ends(table.header or []), free[:2]
    if ends:
        # "from" and "to" may be years, after two columns of people.
        elsewhere = len(first) == 2 and not {*ends} & {*first} and not table.titled("source")
        if elsewhere and _sample(table.columns[first[0]]) & _sample(table.columns[first[1]]):
            raise _ends_question(table, "the nodes could be in more than one pair of columns", ends, first)
        return ends
    if len(free) < 2:
        raise _ends_question(table, f"{table.quote(0)} has fractions, like a file of labels", (0, 1))
    if len(free) > 2 and not re.fullmatch(_PAIR, " ".join(key(table.title(at)) for at in first)):
        _refuse_other_readings(table, free)
    return first


def _refuse_other_readings(table: Table, free: list[int]) -> None:
    """Of these three or more columns, the first two are the ends only if the rest cannot hold nodes."""
    names = {at: _sample(table.columns[at]) for at in free}
    first, tops = free[:2], [table.columns[at][:999] for at in free]

    def shared(pair: Sequence[int]) -> float:
        return len(names[pair[0]] & names[pair[1]]) / max(1, len(names[pair[0]] | names[pair[1]]))

    framed = len(names[free[0]] & {*(table.header or [])}) > 2 and not shared(first)
    if framed or all(matching(cells, r"[01]?(\.0*(e.00)?)?").mean() > 0.8 for cells in tops[1:3]):
        raise InputError(
            "this looks like a matrix, but is not a square of numbers. Remove totals and notes or, if each "
            "row is an edge, give --source and --target"
        )
    listed = shared(free[1:3]) > 0 or not (table.header or all_numbers(tops[2]))
    if listed and not matching(tops[2], FRACTION).any() and not filled(table.columns[free[-1]]).all():
        doubt = "rows differ in their number of cells, as in an adjacency list or a list of nominations"
        raise _ends_question(table, doubt, (first[0], "rest"), first)
    # A column with few distinct cells holds weights or kinds.
    rivals = [at for at in free[2:] if len(names[at]) >= max(3, min(len(names[end]) for end in first) / 2)]
    pairs = [pair for pair in combinations(first + rivals, 2) if shared(pair) >= 0.8 * shared(first)]
    if len(pairs) > 1:
        doubt = f"{table.quote(0)}: the nodes could be in more than one pair of columns"
        raise _ends_question(table, doubt, *sorted(pairs, key=shared, reverse=True)[:3], (first[0], "rest"))


def _ends_question(table: Table, doubt: str, *pairs: Any) -> InputError:
    titles = [[at if at == "rest" else table.title(at) for at in pair] for pair in pairs]
    return question(doubt, *({"source": source, "target": target} for source, target in titles))


def _weights(table: Table, others: list[int], tie: Column, n: int) -> tuple[list[int], np.ndarray | None]:
    """The column whose zeros are not edges, if there is one, and its values."""
    if tie == "none":
        return [], None
    if tie is not None:
        return [table.find(tie)], np.nan_to_num(_weights_in(table.columns[table.find(tie)]))
    if titled := [at for at in table.titled(WEIGHT) if at in others]:
        return titled[:1], _weights_in(table.columns[titled[0]])
    for at in (at for at in others if matching(table.columns[at][:999], f"{VALUE}|{MISSING}").all()):
        values, third = _weights_in(table.columns[at]), at == 2 and not table.header  # or a time, from 0
        if (third and (values == 0).any()) or convert.is_flag(values, len(table), n, len(others) == 1):
            doubt = f"the rows with 0 in column {table.title(at)!r} could be edges or not"
            raise question(doubt, {"tie": table.title(at)}, {"tie": "none"})
        if third:
            return [at], values
    return [], None


def _check_names(table: Table, names: pa.Array, targets: np.ndarray, layout: Layout) -> list[str]:
    """Refuse names that are accidents of saving, and point out two that nearly agree."""
    if pc.all(pc.ascii_is_decimal(names)).as_py():
        return []
    accidents = {
        r"\d([.,]\d+)?[eE]\+\d\d": "has a name in exponent notation, which may have lost digits",
        r"(?s).*[,;\t].*\n.*[,;\t].*": 'has whole rows between two quotation marks (")',
        r"[(\[]'?\w+'?": "has a tuple or a list in brackets. Write the two names alone",
    }
    gaps = f"{GAP}|{TOTAL}|-?(?i:inf(inity)?)"
    if matching(names, NUMBER).any() and matching(names, f"{NUMBER}|{gaps}").all():
        accidents[gaps] = "has a total or a missing value among numbered nodes"
    marked = matching(names, "[#%].*")
    few = 0 < marked.mean() < 0.2 + 1 / len(names)
    if few and table.separator == " " and layout.source is None and not marked[targets].any():
        accidents["[#%].*"] = "could be a comment or an edge. If it is an edge, add --source 1 --target 2"
    for pattern, problem in accidents.items():
        if len(suspects := names.filter(matching(names, pattern))):
            table.refuse(np.any([among(column, suspects) for column in table.columns], axis=0), problem)
    spellings, counts = pc.value_counts(plain := loosely(names)).flatten()
    twins = names.filter(among(plain, spellings.filter(flags(counts) > 1)[:1])).to_pylist()
    return [f"{twins[0]!r} and {twins[1]!r} are two nodes. If not, spell them alike"] if twins else []


def _weights_in(cells: Cells) -> np.ndarray:
    """Floats that are 0, 1, negative or NaN where the cells are. No more is kept, so marks do not matter."""
    with suppress(pa.ArrowInvalid):
        return flags(cells.cast(pa.float64()))
    distinct = pc.unique(cells)
    no = NO if matching(distinct, _ENTRY).all() else "(?i:no|false)"  # beside M, an F is not false
    zero = rf"[-+]?(0+[.,]?|[.,]0)0*([eE].\d+)?|{no}"
    negative, one = r"[-\x{2212}][.,]?\d.*", rf"1([.,]0*)?|{YES}|[xX]"
    kinds = [matching(distinct, kind) for kind in (zero, negative, one, MISSING)]
    return np.select(kinds, [0, -1, 1, np.nan], 2)[flags(pc.index_in(cells, distinct))]


def _sample(cells: Cells) -> set[str]:
    """The distinct cells in about 100,000 rows, from every part of a chunked column."""
    parts = [chunk[: 1 + 10**5 // cells.num_chunks] for chunk in cells.chunks]
    return set(text(pc.unique(pa.chunked_array(parts))).to_pylist()) - {""}


def _numbered(columns: list[Cells]) -> tuple[pa.Array, np.ndarray]:
    """The distinct names in sorted order (by value, if all are whole numbers), and each cell's number."""
    numbers = _plain_integers([chunk for column in columns for chunk in column.chunks if len(chunk)])
    if numbers is not None and int(numbers.max()) < len(numbers) + 2**20:
        seen = np.zeros(int(numbers.max()) + 1, bool)
        seen[numbers] = True
        names, rank = text(pa.array(np.flatnonzero(seen))), np.cumsum(seen, dtype=np.int32) - 1
    else:
        cells = [c for column in columns for c in text(column).chunks] if numbers is None else [numbers]
        encoded = pa.chunked_array(cells).dictionary_encode().chunks
        numbers = np.concatenate([chunk.indices for chunk in encoded])
        names = pc.unique(spelt := one_spelling(text(encoded[-1].dictionary)))
        whole = matching(names, r"-?\d{1,18}").all()
        keys = names.cast(pa.int64()) if whole else pc.utf8_normalize(names, "NFC")
        by_key = [("key", "ascending"), ("name", "ascending")]
        names = names.take(pc.sort_indices(pa.table([keys, names], ["key", "name"]), by_key))
        rank = flags(pc.index_in(spelt, names))
    check_limit(len(names), MAX_NODES, "nodes")
    for part in np.array_split(numbers, 1 + len(numbers) // 2**16):  # in place
        part[:] = rank.take(part)
    return names, numbers


def _plain_integers(chunks: list[Cells]) -> np.ndarray | None:
    """The cells as integers of the fewest bytes, if that loses nothing: 007 is not 7."""
    numbers, end = np.empty(sum(map(len, chunks)), np.int8), 0
    for chunk in chunks:
        try:
            values = flags(chunk.cast(pa.int32()))
        except pa.ArrowInvalid:
            return None
        digits = len(values) + sum(np.count_nonzero(values >= 10**power) for power in range(1, 10))
        if values.min() < 0 or (chunk.type == pa.string() and flags(pc.binary_length(chunk)).sum() != digits):
            return None
        if values.max() > np.iinfo(numbers.dtype).max:
            numbers = numbers.astype(np.min_scalar_type(-1 - values.max()))
        numbers[end : end + len(values)], end = values, end + len(values)
    return numbers
