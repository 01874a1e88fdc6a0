"""The `lpmsim` command. Commands import numerical libraries inside their bodies, so help is instant."""

import signal
import sys
from typing import Annotated

import typer

from lpmsim.cli.predict import predict
from lpmsim.cli.results import plot, summary
from lpmsim.cli.structure import graphon
from lpmsim.cli.studies import catalogue, check, merge, replay, reproduce, sweep
from lpmsim.core.errors import InputError
from lpmsim.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(sweep)
app.command()(merge)
app.command()(summary)
app.command()(plot)
app.command()(replay)
app.command()(reproduce)
app.command()(predict)
app.command()(graphon)
app.command()(check)
app.command("list")(catalogue)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lpmsim {__version__}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Monte-Carlo studies of node regression and graphon estimation on random graphs."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up and exit with 130, as for Ctrl-C
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2)
