"""Labels and covariates, as numbers in the order of a graph's nodes. What has names is matched by name."""

import logging
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from lpmsim.core.convert import frame_columns, is_frame, is_instance, titled
from lpmsim.core.errors import InputError, counted
from lpmsim.core.graph import Graph
from lpmsim.files.source import MAX_CELLS

NODE = "(node|vertex)(id|name)?|nodes"
NAME = f"{NODE}|id|name"
YES, NO = "(?i:yes|y|true|t)", "(?i:no|n|false|f)"
# Curly quotes, dashes, and no-break and zero-width spaces.
_PLAIN = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u00a0\u202f", "''\"\"---  ", "\u200b\ufeff\u00ad"
)
MAX_LEVELS = 50  # of a category, the commonest get an indicator


@dataclass(frozen=True)
class Labelled:
    graph: Graph  # with an isolated node, at the end, for each name found only among the labels
    labels: np.ndarray  # n floats; NaN = unknown
    classes: tuple[str, ...] = ()  # what 0, 1, ... stand for, if labels are two-valued or read as classes
    covariates: np.ndarray | None = None  # n x p floats; NaN = empty
    covariate_names: list[str] = field(default_factory=list)
    description: str = ""


def match_labels(graph: Graph, labels: Any, covariates: Any = None) -> Labelled:
    """Labels (an array, dict, Series or frame) and covariates (an n x p array or a frame), by node."""
    labels = _one_column(graph, labels)
    values, classes = label_values(_cells(list(labels.values()) if isinstance(labels, Mapping) else labels))
    if (names := _names_of(graph, labels)) is not None:
        labelled, _ = join(graph, names, values, lambda row: f"label {row + 1}")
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


def label_values(cells: np.ndarray, as_classes: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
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
    return np.array([codes.get(cell, np.nan) for cell in cells.tolist()], float), tuple(
        names[c] for c in sorted(names)
    )


def join(
    graph: Graph, names: Sequence[Any], values: np.ndarray, place: Callable[[int], str]
) -> tuple[Labelled, np.ndarray]:
    """The graph with these labels, and each name's node. `place` names a row in an error."""
    at, added, note = _places(graph, names), dict[Any, int](), ""
    for row in np.flatnonzero(at < 0).tolist():
        at[row] = graph.n + added.setdefault(names[row], len(added))
    if added:
        _check_strangers(graph, list(added), at, place)
        graph = Graph.trusted(
            np.pad(graph.indptr, (0, len(added)), "edge"), graph.indices, (*graph.nodes, *added)
        )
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


def with_covariates(labelled: Labelled, columns: Mapping[str, np.ndarray], at: np.ndarray) -> Labelled:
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
    return replace(
        labelled, covariates=matrix, covariate_names=list(made), description="; ".join(filter(None, notes))
    )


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
    strangers = list(compress(names or (), at < 0))
    if 2 * (at >= 0).sum() < min(len(at), graph.n) or _shifted(graph, strangers, at):
        raise InputError(f"the covariates name {_some(strangers)}, but the graph has {_some(graph.nodes)}")
    labelled = with_covariates(replace(labelled, description=""), columns, at)
    if missing := graph.n - len(np.unique(at[(at >= 0) & (at < graph.n)])):
        logging.getLogger("lpmsim").warning(f"covariates: no row for {counted(missing, 'node')}")
    if "; " in labelled.description:
        logging.getLogger("lpmsim").warning(labelled.description)
    return labelled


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
        raise InputError(f"labels should be one column, not {len(columns)}: choose it, as in frame['score']")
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
    nameless = (
        all(isinstance(k, str) for k in keys)
        if isinstance(graph.nodes, range)
        else keys == list(range(len(keys)))
    )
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
    category = what == "covariates" and str(getattr(values, "dtype", "")).lower().startswith(
        ("categor", "enum")
    )
    try:
        array = np.asanyarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
        if array.dtype.kind in "cmM" or (array.ndim != 1 and array.shape[1:] != (1,)):
            raise ValueError(f"not an array of {array.dtype} with shape {array.shape}")
    except ValueError as error:
        raise InputError(f"{what} should be one number for each node: {error}") from None
    if category or array.dtype.kind not in "biuf":
        words = [
            None if str(cell) in ("nan", "None", "<NA>", "") else cell for cell in array.ravel().tolist()
        ]
        try:
            array = np.array(["word"] if category else words, float)
        except (TypeError, ValueError):
            return np.array([cell if cell is None else str(cell) for cell in words], object)
    if np.isinf(numbers := np.ma.filled(array.astype(float), np.nan).ravel()).any():
        raise InputError(f"one of the {what} is infinite: use NaN for the unknown")
    return numbers


def _check_strangers(graph: Graph, added: list[Any], at: np.ndarray, place: Callable[[int], str]) -> None:
    """Refuse names outside the graph that were surely meant to be in it."""
    listed = np.bincount(at, minlength=graph.n)[: graph.n] > 0
    unlisted = {_loosely(graph.nodes[node]): graph.nodes[node] for node in np.flatnonzero(~listed).tolist()}
    for node, name in enumerate(added, graph.n):
        if (twin := unlisted.get(_loosely(name))) is not None:
            raise InputError(
                f"{place(int(np.argmax(at == node)))}: {name!r} matches no node, but the graph has {twin!r}. "
                "Write names alike in both or, if these are two nodes, list both among the labels"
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


def _shifted(graph: Graph, strangers: list[Any], at: np.ndarray) -> bool:
    """Whether one side counts from 0 and the other from 1."""
    n, ends = graph.n, [str(name) for name in (graph.nodes[0], graph.nodes[-1], *strangers)]
    from_one = ends == ["0", str(n - 1), str(n)] and 0 not in at and len(np.unique(at)) == n
    return n > 2 and (from_one or (ends == ["1", str(n), "0"] and n - 1 not in at))


def as_seen(name: object) -> str:
    """The same for names that a reader could not tell apart."""
    text = str(name)
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_PLAIN)


def _loosely(name: object) -> str:
    """A name without what spreadsheets and typists change: case, spaces, leading zeros, number formats."""
    text = "".join(unicodedata.normalize("NFKC", as_seen(name)).casefold().split()).strip("#.")
    return re.sub(r"(?<=\d)[,.'](?=\d{3}\b)|(?<=\d)[.,]0+$|^0+(?=\d)", "", text)


def _some(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:3])) + (", ..." if len(names) > 3 else "")
