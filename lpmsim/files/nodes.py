"""Labels and covariates, as numbers in the order of a graph's nodes. What has names is matched by name."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.convert import is_instance
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.files.cells import MISSING, all_numbers, matching, to_numbers
from lpmsim.files.join import join_labels, strangers

MAX_LEVELS = 50


@dataclass(frozen=True)
class Labelled:
    graph: Graph  # with an isolated node, at the end, for each name found only among the labels
    labels: np.ndarray  # n floats; NaN = unknown
    classes: tuple[str, ...] = ()  # what 0, 1, ... stand for, if labels are two-valued or read as classes
    covariates: np.ndarray | None = None  # n x p floats; NaN = empty
    covariate_names: list[str] = field(default_factory=list)
    description: str = ""


def match_labels(graph: Graph, labels: Any, covariates: Any = None) -> Labelled:
    """Labels (an array, dict, Series or one-column frame) and covariates (an array or a frame) by node."""
    if is_instance(labels, "pandas", "DataFrame") and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    values, classes = _floats(list(labels.values()) if isinstance(labels, Mapping) else labels)
    whole = graph
    if _is_named(graph, labels):
        whole, values = join_labels(graph, _names(graph, labels), values, lambda row: f"label {row + 1}")
    elif len(values) != graph.n:
        raise InputError(
            f"there are {len(values):,} labels for {graph.n:,} nodes. "
            "Give one for each node (NaN = unknown), or a dict or Series by node name"
        )
    if whole.n > graph.n:
        if isinstance(graph.nodes, range):
            raise InputError(f"{whole.nodes[graph.n]!r} matches no node: they are 0 to {graph.n - 1}")
        logging.getLogger("lpmsim").warning(f"labels: {strangers(graph, whole)}")
    if covariates is None:
        return Labelled(whole, values, classes)
    if is_instance(covariates, "pandas", "DataFrame"):
        rows, titles = covariate_matrix({str(key): pa.array(cells) for key, cells in covariates.items()})
        names = (
            _names(whole, covariates.iloc[:, 0]) if _is_named(graph, covariates.iloc[:, 0]) else graph.nodes
        )
    else:
        rows, names = np.asarray(covariates, float).reshape(graph.n, -1), graph.nodes
        titles = [str(column + 1) for column in range(rows.shape[1])]
    return Labelled(whole, values, classes, by_node(whole, names, rows), titles)


def like_labels(graph: Graph, labels: Any, values: np.ndarray) -> Any:
    """One value for each node of `graph`: a Series that lines up with pandas `labels`, else the array."""
    if is_instance(labels, "pandas", "DataFrame"):
        labels = labels.iloc[:, 0]
    if not is_instance(labels, "pandas", "Series"):
        return values
    index: Any = labels.index
    if _is_named(graph, labels):
        spelling = dict(zip(_names(graph, labels), labels.index, strict=True))
        numbered = labels.index.dtype.kind in "iu"
        index = [spelling.get(node, _as_integer(node) if numbered else node) for node in graph.nodes]
    return sys.modules["pandas"].Series(values, index=index, name="prediction")


def label_values(
    cells: pa.Array, place: Callable[[int], str], commas_likely: bool, classes: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    missing = matching(cells, MISSING)
    levels = sorted(pc.unique(cells.filter(~missing)).to_pylist())
    if classes or (len(levels) == 2 and not matching(cells, r".*\d.*").any()):
        return pc.index_in(cells, pa.array(levels)).cast(pa.float64()).fill_null(np.nan).to_numpy(), tuple(
            levels
        )
    values = to_numbers(cells, place, commas_likely)
    return values, ("0", "1") if set(np.unique(values[~missing])) == {0, 1} else ()


def covariate_matrix(columns: Mapping[str, pa.Array]) -> tuple[np.ndarray, list[str]]:
    made = {}
    for title, cells in columns.items():
        cells = cells.cast(pa.string()).fill_null("")
        if all_numbers(cells):
            made[title] = to_numbers(cells, lambda row: f"row {row + 1}", False)
        else:
            codes, levels = label_values(cells, str, False, True)
            for code, level in enumerate(levels if len(levels) <= MAX_LEVELS else ()):
                made[f"{title}={level}"] = np.where(np.isnan(codes), np.nan, codes == code)
    return np.column_stack(list(made.values())), list(made)


def by_node(graph: Graph, names: Sequence[Any], rows: np.ndarray) -> np.ndarray:
    number = {name: row for row, name in enumerate(names)}
    at = np.array([number.get(node, -1) for node in graph.nodes])
    return np.where(at[:, None] < 0, np.nan, rows[at])


def _is_named(graph: Graph, labels: Any) -> bool:
    """A Series goes by its index, unless the two sides plainly have no names to compare."""
    if not is_instance(labels, "pandas", "Series"):
        return isinstance(labels, Mapping)
    if isinstance(graph.nodes, range):
        nameless = all(isinstance(name, str) for name in labels.index)
    else:
        nameless = list(labels.index) == list(range(len(labels)))
    return not (nameless and len(labels) == graph.n and set(graph.nodes).isdisjoint(_names(graph, labels)))


def _as_integer(name: Any) -> Any:
    digits = isinstance(name, str) and name.removeprefix("-").isdecimal()
    return int(name) if digits and str(int(name)) == name else name


def _names(graph: Graph, labels: Any) -> list[Any]:
    """The labels' keys as the graph spells them: a file's node "7" is pandas's 7."""
    nodes = set(graph.nodes)
    by_text = {str(node): node for node in graph.nodes}
    return [name if name in nodes else by_text.get(str(name), name) for name in labels.keys()]  # noqa: SIM118


def _floats(labels: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    try:
        if is_instance(labels, "pandas", "Series"):
            labels = labels.to_numpy(float, na_value=np.nan)
        if np.iscomplexobj(labels):
            raise TypeError("they are complex")
        values = np.where(np.ma.getmask(labels), np.nan, np.asarray(labels, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"labels should be numbers, with NaN for the unknown: {error}") from None
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise InputError(f"labels should be one number for each node, not an array of shape {values.shape}")
    if np.isinf(values).any():
        raise InputError("a label is infinite: use NaN for the unknown")
    if np.isnan(values).all():
        raise InputError("no label is known")
    return values.ravel(), ("0", "1") if set(np.unique(values[~np.isnan(values)])) == {0, 1} else ()
