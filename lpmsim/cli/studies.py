"""The commands that run studies and plug-ins: sweep, replay, check, reproduce and list."""

import inspect
import math
import shlex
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
    from lpmsim.core.declarations import Option
    from lpmsim.core.sample import Trial
    from lpmsim.engine.plan import Plan, Variant
    from lpmsim.engine.sweep import Forecast


def sweep(
    study: Annotated[str, typer.Argument(help="A TOML file, a bundled study, or a run folder.")] = "figure-6",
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
        typer.Option(
            metavar="LABEL", help="Set an estimator's or model's rows aside, and compute them again."
        ),
    ] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed rows again.")] = False,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Take an estimator or a model out of the run.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="K/N", help="Compute only the K-th of N shares, for `lpmsim merge`.")
    ] = None,
) -> None:
    """Run a study, or whatever part of it the run folder lacks."""
    from lpmsim.engine.sweep import Sweep, forecast

    overrides = [*(overrides or []), *([] if seeds is None else [f"seeds={seeds}"])]
    job = Sweep.of(
        study,
        out,
        overrides=overrides,
        redo=redo or [],
        retry_failed=retry_failed,
        drop=drop or [],
        shard=shard,
    )
    out = job.folder
    if dry_run:
        _print_forecast(job.plan, out, forecast(job, workers, ray))
        return
    failed = job.run(workers, ray)
    if job.shards:
        print(f"shard {job.shards.index}/{len(job.shards.rows)}: {out}. `lpmsim merge` joins the shards")
    else:
        _print_results(out)
    if failed:
        print(f"{failed:,} rows failed. {_replay_hint(out)}", file=sys.stderr)
        raise typer.Exit(1)


def _replay_hint(folder: Path) -> str:
    return f"`lpmsim replay {shlex.quote(folder.as_posix())}` shows the first one's traceback"


def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The shards' run folders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or that of an earlier merge.")],
) -> None:
    """Join a study's shards into one run folder, and say which are missing."""
    from lpmsim.engine import sweep as engine

    _print_results(engine.merge(folders, out).folder)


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


def _print_forecast(plan: Plan, out: Path, cost: Forecast) -> None:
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
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw each estimator's fit: a .png, .pdf or .svg file."),
    ] = None,
) -> None:
    """Run one stored cell again, in this process, with full tracebacks. By default, the first that failed."""
    from lpmsim.engine.cell import Cell
    from lpmsim.engine.inspection import Archive, draw_fits, export_cell, note_revised, stored_cell
    from lpmsim.engine.plan import make_plan
    from lpmsim.engine.study import parse_assignment
    from lpmsim.machine import use_one_thread

    use_one_thread()
    rows = stored_cell(folder, dict(parse_assignment(text, "--at") for text in at or []), seed, estimator)
    archive = Archive(folder, make_plan(study) if study else None)
    plan, point, _ = archive.locate(rows[0])
    note_revised(archive.manifest, plan)
    print(f"{plan.describe(point)}, seed {rows[0]['seed']}", flush=True)
    if export:
        export_cell(Cell(plan, point, rows[0]["seed"]), export)
        print(f"sample: {export}", flush=True)
    fits, failed = {}, False
    for row in rows:
        try:
            fits[row["estimator"]] = _run_again(*archive.locate(row), row)
        except NotApplicable as reason:
            print(f"{row['estimator']}: skipped: {reason}", flush=True)
        except Exception:
            print(f"{row['estimator']}: failed", flush=True)
            traceback.print_exc(file=sys.stderr)
            failed = True
    if plot and fits:
        draw_fits(fits, f"{plan.describe(point)}, seed {rows[0]['seed']}", plot)
        print(f"figure: {plot}")
    if failed:
        raise typer.Exit(1)


def _run_again(plan: Plan, point: int, variant: Variant, stored: dict[str, Any]) -> tuple[Trial, Any]:
    """Print the default metric beside the stored one, and return the trial and the answer."""
    from lpmsim.engine.cell import Cell

    cell = Cell(plan, point, stored["seed"])
    answer, seconds = cell.answer(variant, cell.trial.data)
    name, value = next(iter(cell.judge(answer, seconds).metrics.items()))
    before = stored.get(name) if stored["status"] == "ok" else stored["status"]
    print(
        f"{variant.label}: {name} {value} ({'as stored' if value == before else f'stored: {before}'})",
        flush=True,
    )
    return cell.trial, answer


def check(
    estimator: Annotated[str, typer.Argument(help="A plug-in, as in mine.py:my_estimator.")],
    task: Annotated[str, typer.Option(help="A built-in task, or a plug-in.")] = "regression",
    model: Annotated[str | None, typer.Option(help="Try it on this model's samples.")] = None,
    settings: Settings = None,
) -> None:
    """Check an estimator: shape, repeatability, and no use of a node's own label under loo."""
    from lpmsim.engine.inspection import check_estimator

    problems = check_estimator(estimator, task, model, **estimator_options(task, estimator, settings))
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
    from lpmsim import paper
    from lpmsim.analysis.tables import format_table

    chosen, failed = paper.chosen(names or [], large), 0
    for number, name in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {name}", file=sys.stderr)
        try:
            outcome = paper.reproduce(name, out, workers, ray)
        except InputError as error:
            if "--redo" not in str(error):
                raise
            command = shlex.join(["lpmsim", "sweep", name, "--out", (out / name).as_posix()])
            raise InputError(f"{error}. These are options of `{command}`") from None
        print(f"{name}: {', '.join(map(str, outcome.files))}", flush=True)
        if outcome.slopes is not None:
            print(format_table(outcome.slopes), flush=True)
        if outcome.failed:
            print(f"{outcome.failed:,} rows failed. {_replay_hint(out / name)}", file=sys.stderr)
        failed += outcome.failed
    if failed:
        raise typer.Exit(1)


def catalogue(
    name: Annotated[
        str | None, typer.Argument(help="Show this one's description, options and metrics.")
    ] = None,
) -> None:
    """List the bundled studies, models, tasks and estimators, or describe one of them."""
    from lpmsim import registry
    from lpmsim.core.errors import unknown
    from lpmsim.engine.study import bundled_studies

    studies = bundled_studies()
    tables = {"Models": registry.MODELS, "Tasks": registry.TASKS}
    tables |= {f"Estimators for {task}": table for task, table in registry.ESTIMATORS.items()}
    everything: dict[str, dict[str, Any]] = {**tables, "Studies": studies}
    if name is None:
        for title, names in everything.items():
            print(
                textwrap.fill(
                    f"{title}: {', '.join(names)}", 100, subsequent_indent="  ", break_on_hyphens=False
                )
            )
        print("\n`lpmsim list NAME` describes one, with its options.")
        return
    found = {title: table for title, table in tables.items() if name.lower() in table}
    if not found and name not in studies:
        raise unknown("name", name, dict.fromkeys(key for names in everything.values() for key in names))
    texts = [
        _description(title, name.lower(), registry.built_in(table, title, name))
        for title, table in found.items()
    ]
    print("\n\n".join(texts) or studies[name].read_text(encoding="utf-8").strip())


def _description(title: str, name: str, function: Callable[..., Any]) -> str:
    from lpmsim.core.declarations import options_of, task_traits

    lines = [f"{title}: {name}", inspect.getdoc(function) or ""]
    lists = {
        "options": [_describe(option) for option in options_of(function).values()],
        "metrics": [metric.name for metric in task_traits(function).metrics],
    }
    for heading, entries in lists.items():
        if entries:
            text = f"{heading}: {'  '.join(entries)}"
            lines.append(textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False))
    return "\n  ".join("\n".join(lines).splitlines())


def _describe(option: Option) -> str:
    from lpmsim.core.declarations import REQUIRED

    default = "(unset)" if option.default is None else option.default
    default = "(required)" if default is REQUIRED else default
    others = [str(choice) for choice in option.choices if choice != option.default]
    if option.pluggable:
        others.append("plug-in")
    return "|".join([f"{option.name}={str(default).lower()}", *others])
