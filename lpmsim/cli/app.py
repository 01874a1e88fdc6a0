"""The `lpmsim` command. Commands import numerical libraries inside their bodies, so help is instant."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from lpmsim.cli.graphs import communities, graphon, links, predict
from lpmsim.cli.results import plot, report, summary
from lpmsim.cli.studies import catalogue, check, merge, replay, reproduce, sweep
from lpmsim.core.errors import InputError
from lpmsim.version import __version__


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        options: list[Any] = super().get_params(ctx)
        for option in options:
            if getattr(option, "is_flag", False):
                option.metavar = ""  # Typer would show a flag as taking <bool>
        return options

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click would let the last of a repeated option win, in silence."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                raise InputError(f"{option.opts[0]} is given twice: keep one")
        return super().parse_args(ctx, args)


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Studies": [sweep, merge, replay, check, reproduce],
    "Results": [summary, plot, report],
    "Your own graph": [predict, links, communities, graphon],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(cls=_Command, rich_help_panel=_panel)(_command)
app.command("list", cls=_Command, rich_help_panel="Studies")(catalogue)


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
    """Monte-Carlo studies on random graphs, and the same methods for your own graphs."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up and exit with 130, as for Ctrl-C
    # Libraries load millions of lasting objects. Looking through them would cost a short command a sixth.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2)
