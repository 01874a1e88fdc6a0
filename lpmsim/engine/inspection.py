"""Looking into an estimator outside a sweep: checking its contract, and replaying a stored cell."""

import json
import math
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lpmsim import registry
from lpmsim.core.declarations import task_traits
from lpmsim.core.errors import InputError, NotApplicable, describe_exception, unknown
from lpmsim.core.graph import Graph
from lpmsim.core.sample import Sample, Trial
from lpmsim.engine.cell import Cell
from lpmsim.engine.extension import as_stored, revised, with_fingerprints
from lpmsim.engine.manifest import ARCHIVED, Manifest, archived_sources, archived_study, point_id, records
from lpmsim.engine.plan import Plan, Variant
from lpmsim.engine.store import open_run
from lpmsim.engine.study import as_table, label_of, parse_study
from lpmsim.plugins.component import Component, Estimator, checked_arguments, find_estimator
from lpmsim.plugins.sources import Sources


def check_estimator(
    estimator: Estimator,
    task: str | Callable[..., Any] = "regression",
    model: str | Callable[..., Any] | Mapping[str, Any] | None = None,
    **options: Any,
) -> list[str]:
    """What is wrong with an estimator, tried on a few small samples. An empty list means nothing.

    It checks that the task can score the answer, that one seed gives one answer, and that whatever the
    estimator declares is true, such as `loo`: a node's prediction does not follow its own label.

    estimator: a function, a plug-in reference or a built-in name.
    task: the same, for the task.
    model: the same, or a table with `name` and parameters. By default, the task's own examples.
    options: the estimator's.

    >>> check_estimator(lambda graph, labels, rng: rng.normal(size=graph.n))
    []
    """
    sources = Sources(Path.cwd())
    found = Component.named(task, registry.TASKS, "task", sources)
    checked_arguments(find_estimator(found.name, estimator, sources), options)
    examples = task_traits(found.function).examples or registry.examples_for(found.name)
    problems: dict[str, str] = {}
    for number, (sample, keys) in enumerate(({"the model": {"model": model}} if model else examples).items()):
        entry = {**options, "name": estimator, "label": "estimator"}
        try:
            plan = Plan(parse_study({**keys, "task": task, "seeds": 1, "estimators": [entry]}), sources)
        except NotApplicable:  # such as scoring that the estimator does not claim to support
            continue
        try:
            cell = Cell(plan, 0, 0)
        except Exception as error:
            raise InputError(
                f"the task cannot use {sample}: {describe_exception(error)}. Choose a model with --model"
            ) from error
        for variant in plan.variants:
            if problem := _problem(plan, cell, variant, typical=number == 0):
                problems.setdefault(problem, f"on {sample}: {problem}")
    return list(problems.values())


def _problem(plan: Plan, cell: Cell, variant: Variant, typical: bool) -> str | None:
    try:
        first, second = cell.score(variant), cell.score(variant)
        for name, metric in plan.metrics.items():
            if typical and metric.warning and first.metrics[name] == 1:
                return f"100% {metric.warning}"
        if repr((first.metrics, first.extras)) != repr((second.metrics, second.extras)):
            return "two calls with one seed disagree. Draw all random numbers from `rng`, and keep no state"
        return cell.verify(variant)
    except NotApplicable:
        return None
    except Exception as error:
        return describe_exception(error)


MOST_FITS_DRAWN = 16
_PRINTED_PRECISION = 5e-3  # values are copied from tables, which round them


def stored_cell(
    folder: Path, at: Mapping[str, Any], seed: int | None, estimator: str | None
) -> list[dict[str, Any]]:
    """The rows of the cell that the arguments choose. Given none, the first cell with a failed row."""
    manifest, parts = open_run(folder)
    rows = pa.concat_tables([manifest.row_schema.empty_table(), *(part.read() for part in parts)])
    if estimator is not None:
        if estimator not in manifest.variants:
            raise unknown("estimator", estimator, manifest.variants)
        rows = rows.filter(pc.field("estimator") == estimator)
    for key, value in at.items():
        if key not in (*manifest.parameters, "point"):
            raise unknown("parameter", key, [*manifest.parameters, "point"])
        rows = _nearest(rows, key, value)
    if seed is not None:
        rows = _nearest(rows, "seed", seed)
    if not len(rows):
        raise InputError(f"{folder} has no such row yet")
    failed = rows.filter(pc.field("status") == "failed")
    if not len(failed) and pc.count_distinct(rows["point"]).as_py() > 1:
        open_keys = [key for key in manifest.parameters if pc.count_distinct(rows[key], "all").as_py() > 1]
        [row] = rows.slice(0, 1).to_pylist()
        keys = open_keys if None not in map(row.get, open_keys) else ["point"]
        example = " ".join(f"--at {shlex.quote(f'{key}={row[key]}')}" for key in keys)
        raise InputError(f"several grid points match. Choose one, for example with {example}")
    candidates = failed if len(failed) else rows
    [first] = candidates.sort_by([("seed", "ascending"), ("point", "ascending")]).slice(0, 1).to_pylist()
    cell = rows.filter((pc.field("point") == first["point"]) & (pc.field("seed") == first["seed"]))
    return sorted(cell.to_pylist(), key=lambda row: list(manifest.variants).index(row["estimator"]))


def _nearest(rows: pa.Table, key: str, given: Any) -> pa.Table:
    stored = pc.unique(rows[key]).drop_null().to_pylist()
    if pa.types.is_floating(rows[key].type) and isinstance(given, int | float):
        close = [value for value in stored if math.isclose(value, given, rel_tol=_PRINTED_PRECISION)]
        matches = sorted(close, key=lambda value: abs(value - given))
    else:
        matches = [value for value in stored if str(value) in (str(given), json.dumps(given))]
    if not matches:
        some = ", ".join(map(str, sorted(stored)[:8])) + (", ..." if len(stored) > 8 else "")
        raise InputError(f"no stored row has {key} = {given}. Stored: {some or 'none'}")
    return rows.filter(pc.field(key) == matches[0])


class Archive:
    """The studies that a folder's rows came from, the latest first. Each is resolved when it is needed."""

    def __init__(self, folder: Path, instead: Plan | None = None) -> None:
        manifest, self._parts = open_run(folder)
        self.manifest = with_fingerprints(manifest, folder)
        self._folder = folder
        self._plans = [instead] if instead else []
        self._unread = iter(()) if instead else self.plans()
        self._places: dict[Plan, dict[int, int]] = {}

    def plans(self) -> Iterator[Plan]:
        """Each distinct study, without the models and estimators that the folder no longer holds."""
        functions = {label_of({"name": each.name}) for each in self.manifest.variants.values()}
        distinct = {each.model_dump_json(include=ARCHIVED): each for each in records(self._folder)}
        for record in distinct.values():
            study = parse_study(archived_study(record, self.manifest))
            # The code of a dropped estimator is not loaded: it may be why it was dropped.
            entries = [
                e for e in map(as_table, study.estimators) if label_of({"name": e["name"]}) in functions
            ]
            if not entries:
                continue
            sources = archived_sources(self._folder, record)
            whole = Plan(study.model_copy(update={"estimators": entries, "drop": [], "plot": None}), sources)
            if kept := as_stored(whole, self.manifest):
                plan = Plan(kept, sources)
                absent = [each.label for each in plan.variants if each.label not in self.manifest.variants]
                if len(absent) < len(plan.variants):
                    yield Plan(kept.model_copy(update={"drop": absent}), sources) if absent else plan

    def locate(self, row: Mapping[str, Any]) -> tuple[Plan, int, Variant]:
        """The plan, grid point and variant of a stored row."""
        while True:
            for plan in self._plans:
                variant = next((each for each in plan.variants if each.label == row["estimator"]), None)
                if variant and (point := self._points_in(plan, [row])[0]) >= 0:
                    return plan, point, variant
            if (earlier := next(self._unread, None)) is None:
                raise InputError(f"the study has no {row['estimator']} at this grid point")
            self._plans.append(earlier)

    def cells_of(self, plan: Plan) -> np.ndarray:
        """Replicates x the plan's grid points: True where one of its estimators has a stored row."""
        cells = np.zeros((plan.study.max_seeds, len(plan.points)), bool)
        ours = pc.field("estimator").isin([variant.label for variant in plan.variants])
        for part in self._parts:
            rows = part.read([*self.manifest.parameters, "point", "seed", "estimator"])
            rows = rows.filter(ours & (pc.field("seed") < len(cells)))
            _, first, line = np.unique(rows["point"].to_numpy(), return_index=True, return_inverse=True)
            point = np.array(self._points_in(plan, rows.take(first).to_pylist()), int)[line]
            cells[rows["seed"].to_numpy()[point >= 0], point[point >= 0]] = True
        return cells

    def _points_in(self, plan: Plan, rows: list[Mapping[str, Any]]) -> list[int]:
        """Each row's grid point, or -1. A release with fewer parameters gave its points other ids."""
        fixed, parameters = self.manifest.task.fixed, self.manifest.parameters
        if plan not in self._places:
            keys = [*fixed, *parameters]
            self._places[plan] = {each: place for place, each in enumerate(plan.point_ids)}
            for place, values in enumerate(plan.point_values):
                self._places[plan].setdefault(point_id({key: values.get(key) for key in keys}), place)
        places = self._places[plan]
        ids = (point_id(fixed | {key: row[key] for key in parameters}) for row in rows)
        return [places.get(row["point"], places.get(each, -1)) for row, each in zip(rows, ids, strict=True)]


def note_revised(stored: Manifest, plan: Plan) -> None:
    if names := ", ".join(revised(stored, plan)):
        print(f"note: this release has changed the numerics of {names}, so rows may differ", file=sys.stderr)


def export_cell(cell: Cell, folder: Path) -> None:
    """Write the sample's graph or matrix, its values for each node, and the task's, as CSV files."""
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} is not empty: choose another --export")
    sample, tables = cell.sample, {}
    graphs = [each for each in [getattr(sample, "graph", None)] if isinstance(each, Graph)]
    graphs = graphs or [each for each in cell.trial.data if isinstance(each, Graph)]
    for number, graph in enumerate(graphs, 1):
        once = graph.sources < graph.indices
        name = "edges" if len(graphs) == 1 else f"edges-{number}"
        tables[name] = {"source": graph.sources[once], "target": graph.indices[once]}
    columns = {}
    if isinstance(sample, Sample):
        columns = {"label": sample.labels, "f": sample.f, "block": sample.blocks}
        for prefix, matrix in (("x", sample.positions), ("covariate", sample.covariates)):
            columns |= {f"{prefix}{axis}": v for axis, v in enumerate([] if matrix is None else matrix.T, 1)}
    columns |= cell.trial.columns() if cell.trial.columns else {}
    if columns := {name: values for name, values in columns.items() if values is not None}:
        tables["nodes"] = {"node": np.arange(len(next(iter(columns.values())))), **columns}
    matrix = getattr(sample, "matrix", None)
    if not tables and matrix is None:
        raise InputError("the sample has no graph, matrix or node values: use lpmsim.draw_sample in Python")
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        csv.write_csv(pa.table(table), folder / f"{name}.csv")
    if matrix is not None:
        np.savetxt(folder / "matrix.csv", matrix, "%.17g", ",")


def draw_fits(fits: Mapping[str, tuple[Trial, Any]], title: str, path: Path) -> None:
    """One row of panels for each estimator's answer, drawn by the task."""
    from lpmsim.core.figures import new_figure, plain, save_figure

    if len(fits) > MOST_FITS_DRAWN:
        raise InputError(
            f"a figure holds {MOST_FITS_DRAWN} fits, not {len(fits)}: choose one with --estimator"
        )
    with new_figure(7.2, 0.3 + 2.8 * len(fits)) as figure:
        figure.suptitle(plain(title))
        rows = figure.subfigures(len(fits), squeeze=False).flat
        for row, (label, (trial, answer)) in zip(rows, fits.items(), strict=True):
            if trial.draw is None:
                raise InputError("this task draws no picture of a fit: give its Trial a `draw`")
            row.suptitle(plain(label))
            trial.draw(answer, row)
    save_figure(figure, path)
