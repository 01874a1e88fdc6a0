"""A real graph, with or without labels, as a model. Replicates differ in what the task hides."""

import logging
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lpmsim.core.declarations import Size, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.replicate import shared
from lpmsim.core.sample import Sample
from lpmsim.files.graphs import load_graph
from lpmsim.files.labels import Labelled, read_labelled
from lpmsim.files.source import Column, Layout

_OF_LABELS = ("column", "names", "covariates", "label_sheet", "label_encoding")


@lru_cache(maxsize=8)
def _read(graph: Path, labels: Path | None, classes: bool, **options: Any) -> Labelled:
    """A study's copy of a file never changes, so its path is a sound key."""
    of_labels = {name: options.pop(name) for name in _OF_LABELS}
    if labels is not None:
        return read_labelled(graph, labels, Layout(**options), **of_labels, classes=classes)
    if given := [name for name, value in of_labels.items() if value is not None]:
        raise InputError(f"file.{given[0]} needs `labels`, the file that it is about")
    bare, description = load_graph(graph, Layout(**options))
    return Labelled(bare, np.full(bare.n, np.nan), description=description)


def _data(parameters: Values, task: str) -> Labelled:
    if parameters["labels"] is None and task in ("regression", "communities"):
        raise InputError(f"file.labels is required for the task {task!r}")
    try:
        paths = {name: parameters[name] and Path(parameters[name]) for name in ("graph", "labels")}
        data = _read(**dict(sorted({**parameters, **paths}.items())), classes=task == "communities")
    except InputError as error:
        raise InputError(_without_folders(str(error), parameters)) from None
    if parameters["labels"] is not None and np.isfinite(data.labels).sum() < 2:
        raise InputError(f"{paths['labels'].name}: a study needs at least two labels, to hide one")
    return data


def _graph(parameters: Values, task: str) -> Graph:
    """A new Graph, which holds no shared work yet."""
    graph = _data(parameters, task).graph
    return Graph.trusted(graph.indptr, graph.indices, graph.nodes)


def _without_folders(message: str, parameters: Values) -> str:
    """The files are read from copies, whose folders mean nothing to the user."""
    for path in filter(None, (parameters["graph"], parameters["labels"])):
        message = message.replace(str(path), Path(path).name)
    return message


@cache
def _say_once(description: str) -> None:
    logging.getLogger("lpmsim").warning(description)


def _settle(parameters: Values, task: str = "regression") -> Values:
    _say_once(_without_folders(_data(parameters, task).description, parameters))
    return parameters


def _size(parameters: Values, task: str = "regression") -> Size:
    data = _data(parameters, task)
    graph, covariates = data.graph, 0 if data.covariates is None else data.covariates.nbytes
    return Size(graph.n, graph.edges, memory=100 * graph.edges + 200 * graph.n + 4 * covariates)


@model(
    tasks=("regression", "links", "communities"),
    settle=_settle,
    size=_size,
    paired=("graph", "labels"),
    revision=2,
)
def file(
    rng: np.random.Generator,
    task: str = "regression",
    *,
    graph: Path,
    labels: Path | None = None,
    column: Column = None,
    names: Column = None,
    covariates: str | None = None,
    source: Column = None,
    target: Column = None,
    tie: Column = None,
    negative: Literal["keep", "drop"] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: Column = None,
    label_sheet: Column = None,
    label_encoding: str | None = None,
) -> Sample:
    """A real graph, and any labels and covariates, read from files."""
    given = {name: value for name, value in locals().items() if name not in ("rng", "task")}
    parameters = {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
    data = _data(parameters, task)
    fresh = shared(_graph, parameters, task)  # so that replicates reuse its distances and spectrum
    if task == "communities":
        return Sample(graph=fresh, blocks=np.nan_to_num(data.labels, nan=-1).astype(np.int64))
    matrix = None if data.covariates is None else data.covariates.copy()
    return Sample(graph=fresh, labels=None if labels is None else data.labels.copy(), covariates=matrix)
