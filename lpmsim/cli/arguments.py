"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lpmsim.core.errors import InputError

Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Worker count. Default: every CPU.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="local|auto|HOST:PORT", help="Run in Ray actors: a private Ray, or a cluster."),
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
        metavar="GRAPH", help="An edge list (text or Parquet), .mtx, .npz, .graphml, .gml or .net."
    ),
]
Estimator = Annotated[str, typer.Option(metavar="NAME", help="A built-in name, or FILE.py:FUNCTION.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An option of the estimator.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Root of the estimator's random choices.")]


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
