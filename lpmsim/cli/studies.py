"""The commands that run studies and plug-ins: sweep, replay, check, reproduce and list."""

import inspect
import math
import sys
import textwrap
import traceback
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lpmsim.cli.arguments import Ray, Settings, Workers, estimator_options
from lpmsim.core.errors import InputError, NotApplicable

if TYPE_CHECKING:
    from lpmsim.engine.dry_run import Forecast
    from lpmsim.engine.plan import Plan


def sweep(
    study: Annotated[str, typer.Argument(help="A TOML file, or a bundled study's name.")] = "figure-6",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: runs/<study name>.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in model.n=1000."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Replicates for each grid point.")] = None,
    workers: Workers = None,
    ray: Ray = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the study, and estimate its cost.")
    ] = False,
    redo: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Set this estimator's rows aside, and run it again."),
    ] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed rows again.")] = False,
) -> None:
    """Run a study, or whatever part of it the run folder lacks."""
    from lpmsim.engine import sweep as engine
    from lpmsim.engine.dry_run import forecast
    from lpmsim.engine.plan import make_plan

    plan = make_plan(study, [*(overrides or []), *([] if seeds is None else [f"seeds={seeds}"])])
    out = (out or Path("runs", plan.study.name)).expanduser()
    if dry_run:
        _print_forecast(plan, out, forecast(plan, out, workers, ray, redo or [], retry_failed))
        return
    failed = engine.sweep(plan, out, workers, ray, redo or [], retry_failed)
    _print_results(out)
    if failed:
        print(
            f"{failed:,} rows failed. `lpmsim replay {out}` shows the first one's traceback", file=sys.stderr
        )
        raise typer.Exit(1)


def _print_results(out: Path) -> None:
    from lpmsim.analysis.run import load

    run = load(out)
    print(run.digest())
    print(f"\nrows:   {out / 'results'}")
    try:
        run.plot(out / "figure.png")
        print(f"figure: {out / 'figure.png'}")
    except InputError as error:
        print(f"no figure: {error}", file=sys.stderr)


def _print_forecast(plan: "Plan", out: Path, cost: "Forecast") -> None:
    from lpmsim.engine.study import Precision

    seeds = plan.study.seeds
    replicates = f"{seeds.min} to {seeds.max}" if isinstance(seeds, Precision) else f"{seeds:,}"
    shape = f"{len(plan.points):,} grid points x {replicates} seeds x {len(plan.variants)} estimators"
    print(f"{plan.study.name}: {shape}")
    print(f"rows:   {cost.missing_rows:,} to compute, {cost.stored_rows:,} stored in {out}")
    if cost.missing_rows and math.isfinite(cost.cpu_seconds):
        cpu, wall = (timedelta(seconds=math.ceil(cost.cpu_seconds / share)) for share in (1, cost.workers))
        print(
            f"time:   about {wall} on {cost.workers} workers ({cpu} of CPU), from {cost.pilots} pilot points"
        )
        if isinstance(seeds, Precision):
            print(f"        for the next round; all take at most {seeds.max / seeds.min:.0f} x the first")
    if cost.missing_rows:
        print(f"memory: about {cost.memory / 2**30:.1f} GB for a worker at the largest cell")
    for failure in cost.failures:
        print(f"failed: {failure}")


if TYPE_CHECKING:
    from lpmsim.engine.plan import Plan, Variant


def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    at: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The grid point, as in --at h_g=0.1.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The replicate. Default: the first that failed, or 0.")
    ] = None,
    estimator: Annotated[str | None, typer.Option(metavar="LABEL", help="This estimator alone.")] = None,
    study: Annotated[
        Path | None, typer.Option(help="Use this study's plug-ins as they are now, not the archived ones.")
    ] = None,
    export: Annotated[Path | None, typer.Option(help="Write the graph, positions and labels here.")] = None,
) -> None:
    """Run one stored cell again, in this process, with full tracebacks. By default, the first that failed."""
    from lpmsim.engine.cell import Cell
    from lpmsim.engine.plan import make_plan
    from lpmsim.engine.replay import Archive, export_sample, stored_cell
    from lpmsim.engine.study import parse_assignment
    from lpmsim.machine import use_one_thread

    use_one_thread()
    rows = stored_cell(folder, dict(parse_assignment(text, "--at") for text in at or []), seed, estimator)
    archive = Archive(folder, make_plan(study) if study else None)
    plan, point, _ = archive.locate(rows[0])
    print(f"{plan.describe(point)}, seed {rows[0]['seed']}", flush=True)
    if export:
        cell = Cell(plan, point, rows[0]["seed"])
        export_sample(cell.sample, cell.trial.setting.targets, export)
        print(f"sample: {export}", flush=True)
    outcomes = [_run_again(*archive.locate(row), row) for row in rows]
    if not all(outcomes):
        raise typer.Exit(1)


def _run_again(plan: "Plan", point: int, variant: "Variant", stored: dict[str, Any]) -> bool:
    from lpmsim.engine.cell import Cell

    try:
        score, _ = Cell(plan, point, stored["seed"]).score(variant)
    except NotApplicable as reason:
        print(f"{variant.label}: skipped: {reason}", flush=True)
        return True
    except Exception:
        print(f"{variant.label}: failed", flush=True)
        traceback.print_exc(file=sys.stderr)
        return False
    mse = score.metrics.get("mse")
    before = stored["mse"] if stored["status"] == "ok" else stored["status"]
    print(f"{variant.label}: mse {mse} ({'as stored' if mse == before else f'stored: {before}'})", flush=True)
    return True


def check(
    estimator: Annotated[str, typer.Argument(help="A plug-in, as in mine.py:my_estimator.")],
    task: Annotated[str, typer.Option(help="regression or graphon.")] = "regression",
    settings: Settings = None,
) -> None:
    """Check an estimator: shape, repeatability, and no use of a node's own label under loo."""
    from lpmsim.engine.check import check_estimator

    problems = check_estimator(estimator, task, **estimator_options(task, estimator, settings))
    print(
        "\n".join(f"{estimator} fails {problem}" for problem in problems) or f"{estimator} meets the contract"
    )
    if problems:
        raise typer.Exit(1)


def reproduce(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="figure-1 to figure-6, or bundled studies. Default: all."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the pictures and run folders.")] = Path(
        "runs"
    ),
    workers: Workers = None,
    ray: Ray = None,
    large: Annotated[bool, typer.Option("--large", help="Extend rate studies to a million nodes.")] = False,
) -> None:
    """Draw the paper's figures and run the rate studies, or whatever part of them DIR lacks."""
    from lpmsim.analysis.tables import format_table
    from lpmsim.paper import reproduce as paper

    wanted, failed = paper.chosen(names or [], large), 0
    for number, name in enumerate(wanted, 1):
        print(f"[{number}/{len(wanted)}] {name}", file=sys.stderr)
        outcome = paper.reproduce(name, out, workers, ray)
        print(f"{name}: {', '.join(map(str, outcome.files))}", flush=True)
        if outcome.slopes is not None:
            print(format_table(outcome.slopes), flush=True)
        if outcome.failed:
            print(f"{outcome.failed:,} rows failed: see `lpmsim replay {out / name}`", file=sys.stderr)
        failed += outcome.failed
    if failed:
        raise typer.Exit(1)


if TYPE_CHECKING:
    from lpmsim.core.options import Option


def catalogue() -> None:
    """List the bundled studies, models and estimators, with their options and defaults."""
    from lpmsim import registry
    from lpmsim.engine.study import bundled_studies, read_study

    print("Studies")
    for name in bundled_studies():
        _print_entry(name, read_study(name)[0].description)
    tables = {"Models": registry.MODELS}
    tables |= {f"Estimators for {task}": table for task, table in registry.ESTIMATORS.items()}
    for title, table in tables.items():
        print(f"\n{title}")
        for name in table:
            _print_function(name, registry.built_in(table, title, name))


def _print_function(name: str, function: Callable[..., Any]) -> None:
    from lpmsim.core.options import options_of

    _print_entry(name, (inspect.getdoc(function) or "").partition("\n")[0])
    if options := options_of(function):
        _print_entry("", "  ".join(map(_describe, options.values())))


def _describe(option: "Option") -> str:
    from lpmsim.core.options import REQUIRED

    special = {REQUIRED: "(required)", None: "(unset)"}
    default = special[option.default] if option.default in list(special) else option.default
    others = [str(choice) for choice in option.choices if choice != option.default]
    return "|".join([f"{option.name}={str(default).lower()}", *others, *["plug-in"] * option.pluggable])


def _print_entry(name: str, text: str) -> None:
    for line in textwrap.wrap(text, 72, break_on_hyphens=False, break_long_words=False):
        print(f"  {name:<25} {line}")
        name = ""
