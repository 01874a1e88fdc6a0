"""The arguments that several commands share."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lpmsim.core.errors import InputError
from lpmsim.files.source import Layout

if TYPE_CHECKING:
    from lpmsim.core.graph import Graph

Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Worker count. Default: every CPU.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="local|auto|HOST:PORT|off", help="Run on a private Ray, a cluster, or neither."),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, finished or not.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE", help="Keep one value of an axis, or one estimator. Repeat it for more."
    ),
]
GraphFile = Annotated[
    Path,
    typer.Argument(
        metavar="GRAPH",
        help="Edges or a matrix (text, Excel, Parquet), .mtx, .npz, .mat, GraphML, GML, GEXF or Pajek.",
    ),
]
Estimator = Annotated[str, typer.Option(metavar="NAME", help="A built-in name, or FILE.py:FUNCTION.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An option of the estimator.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Root of the estimator's random choices.")]


def _file_option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Reading the files")


LabelFile = Annotated[
    Path,
    typer.Argument(
        metavar="LABELS", help="A table of nodes and their labels, or GML, GraphML, GEXF or Pajek."
    ),
]
LabelColumn = Annotated[str | None, _file_option("COLUMN", "The column of labels, by name or number.")]
NameColumn = Annotated[str | None, _file_option("COLUMN", "The column of LABELS that names the nodes.")]
Covariates = Annotated[str | None, _file_option("A,B,C|all", "Columns of LABELS to predict from too.")]
LabelSheet = Annotated[str | None, _file_option("NAME", "The sheet of LABELS, in a workbook.")]
LabelEncoding = Annotated[str | None, _file_option("NAME", "The encoding of LABELS, if not that of GRAPH.")]
_LAYOUT = {
    "source": Annotated[str | None, _file_option("COLUMN", "One end of each edge, by name or number.")],
    "target": Annotated[str | None, _file_option("COLUMN", "The other end.")],
    "tie": Annotated[str | None, _file_option("COLUMN|none", "A column whose zeros are not edges.")],
    "negative": Annotated[str | None, _file_option("keep|drop", "Whether negative weights are edges.")],
    "header": Annotated[
        bool | None, _file_option("", "Whether GRAPH starts with column names.", "--header/--no-header")
    ],
    "separator": Annotated[str | None, _file_option("CHARACTER|tab|space", "What separates the cells.")],
    "encoding": Annotated[str | None, _file_option("NAME", "Such as cp1252 or utf-16. Default: utf-8.")],
    "sheet": Annotated[str | None, _file_option("NAME", "The sheet of a workbook, by name or number.")],
}


def reads_graph(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a graph. It receives them as one argument, `layout`."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "layout"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _LAYOUT.items()
    ]

    @wraps(command)
    def with_layout(**given: Any) -> None:
        layout = Layout(**{name: given.pop(name) for name in _LAYOUT})
        command(**given, layout=layout)

    with_layout.__dict__["__signature__"] = inspect.Signature(own + shared)
    with_layout.__annotations__ = {each.name: each.annotation for each in own + shared}
    return with_layout


def announced_graph(path: Path, layout: Layout) -> Graph:
    """The graph in a file, after one line on standard error that says how it was read."""
    from lpmsim.files.graphs import load_graph

    graph, description = load_graph(path, layout)
    print(description, file=sys.stderr)
    return graph


def conditions(where: list[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for condition in where or []:
        key, equals, value = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where {condition}: should be KEY=VALUE, as in --where n=500")
        wanted.setdefault(key, []).append(value)
    return wanted


def estimator_options(task: str, estimator: str, settings: list[str] | None) -> dict[str, Any]:
    """The options given with --set, checked before any file is read."""
    from lpmsim.engine.study import parse_assignment
    from lpmsim.plugins.component import checked_arguments, find_estimator

    options = dict(parse_assignment(setting, "--set") for setting in settings or [])
    checked_arguments(find_estimator(task, estimator), options)
    return options
