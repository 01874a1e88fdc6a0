"""A real graph and its labels, as a model. Replicates differ in which labels are hidden."""

import logging
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from lpmsim.core.declarations import Size, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.sample import Sample
from lpmsim.files.graphs import describe, graph_and_remarks
from lpmsim.files.labels import Labelled, read_labels


@lru_cache(maxsize=8)
def _read(graph: Path, labels: Path, column: str | int | None) -> tuple[Labelled, str]:
    """A study's copy of a file never changes, so its path is a sound key."""
    try:
        bare, remarks = graph_and_remarks(graph)
        labelled = read_labels(labels, bare, None if column is None else str(column))
    except InputError as error:
        message = str(error).replace(str(graph), graph.name).replace(str(labels), labels.name)
        raise InputError(message) from None
    if np.isfinite(labelled.labels).sum() < 2:
        raise InputError(f"{labels.name}: a study needs at least two labels, to hide one")
    return labelled, f"{describe(graph.name, bare, remarks)}\n{labels.name}: {labelled.description}"


@cache
def _say_once(description: str) -> None:
    logging.getLogger("lpmsim").warning(description)


def _settle(parameters: Values) -> Values:
    _say_once(_read(**parameters)[1])
    return parameters


def _size(parameters: Values) -> Size:
    graph = _read(**parameters)[0].graph
    reading = 200 * graph.edges + 200 * graph.n
    return Size(graph.n, graph.edges, memory=reading)


@model(tasks=("regression",), settle=_settle, size=_size)
def file(rng: np.random.Generator, *, graph: Path, labels: Path, column: str | int | None = None) -> Sample:
    """A real graph and its labels, read from files; each replicate hides other labels."""
    labelled, _ = _read(graph=graph, labels=labels, column=column)
    whole = labelled.graph
    # A new Graph shares no work with earlier cells, so no row depends on them.
    return Sample(graph=Graph(whole.indptr, whole.indices, whole.nodes), labels=labelled.labels.copy())
