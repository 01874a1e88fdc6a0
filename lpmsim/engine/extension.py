"""Which studies may add rows to a folder, and what then becomes of the rows that it has."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lpmsim.core.declarations import REQUIRED, estimator_traits, options_of
from lpmsim.core.errors import InputError, unknown
from lpmsim.engine.manifest import (
    MODEL,
    Code,
    Manifest,
    StoredModel,
    StoredTask,
    StoredVariant,
    lasting_repr,
    widest,
)
from lpmsim.engine.plan import Plan, Variant
from lpmsim.engine.store import Part, Piece
from lpmsim.engine.study import Grid, Study, as_table, label_of
from lpmsim.plugins.sources import Bundle, Sources, is_reference

_NEW_FOLDER = "so new rows could not be compared with the stored ones. Use another --out"


def manifest_of(plan: Plan) -> Manifest:
    study, grid, options = plan.study, plan.task_grid, [point.options for point in plan.points]
    models = {
        model.label: StoredModel(
            name=model.component.name,
            code=model.component.code(model.traits.revision, plan.settings_of(number)),
            parameters=list(model.grid.options),
            axes=model.grid.axes,
            follows=model.grid.follows,
        )
        for number, model in enumerate(plan.models)
    }
    fixed = {key: value for key, value in options[0].items() if all(each[key] == value for each in options)}
    return Manifest(
        name=study.name,
        description=study.description,
        seed=study.seed,
        models=models,
        task=StoredTask(
            name=plan.task.name,
            code=plan.task.code(plan.traits.revision, options),
            options=list(plan.columns(grid.options)),
            axes=list(map(plan.column, grid.axes)),
            follows=plan.columns(grid.follows),
            fixed=_as_json(plan.columns(fixed)),
        ),
        parameters=plan.parameter_types,
        metrics=plan.metrics,
        metric_code={metric.declared.name: metric.code() for metric in plan.own_metrics},
        variants={variant.label: _stored_variant(variant) for variant in plan.variants},
        plot=study.plot.model_dump(exclude_none=True) if study.plot else {},
        names=study.tables()["names"],
    )


def _stored_variant(variant: Variant) -> StoredVariant:
    options = variant.values | {key: {"of": base} for key, base in variant.grid.follows.items()}
    revision = estimator_traits(variant.component.function).revision
    return StoredVariant(
        name=variant.component.name,
        family=variant.family,
        axes=_as_json(variant.axes),
        options=_as_json(options),
        code=variant.component.code(revision, [variant.values]),
    )


def _as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    text = json.dumps(values, default=lambda value: getattr(value, "__name__", None) or lasting_repr(value))
    return json.loads(text, parse_constant=str)  # JSON has no infinity or NaN


def _defaults(grid: Grid) -> dict[str, Any]:
    """What an option was before a release added it: its default."""
    own = options_of(grid.component.function)
    return _as_json({key: option.default for key, option in own.items() if option.default is not REQUIRED})


class Extension:
    """A plan joined to a stored run. It raises InputError if their rows could not be compared.

    Rows that all failed are worth nothing, so they give way to a change that would otherwise be refused.
    """

    def __init__(
        self,
        folder: Path,
        stored: Manifest | None,
        parts: list[Part],
        plan: Plan,
        redo: Collection[str] = (),
        retry_failed: bool = False,
    ) -> None:
        self._plan, self._parts = plan, parts
        self.manifest = new = manifest_of(plan)
        self._stored = stored = with_fingerprints(stored or new, folder)
        if not parts:  # a folder with no rows is free for any study
            self._stored = new.model_copy(deep=True)
        redone = _Selection(redo, [stored, new], "estimator or model to redo")
        self._cleared = False  # whether every stored row gives way
        try:
            self._join(redone)
        except InputError:
            if self._worked("estimator"):
                raise
            self.manifest = new = manifest_of(plan)
            self._stored, self._cleared = new.model_copy(deep=True), True
            self._join(redone)
        self._retry = retry_failed and not stored.retrying  # otherwise it goes on where it was interrupted
        new.retrying = retry_failed or stored.retrying
        new.parts, new.parts_begun, new.shards = stored.parts, stored.parts_begun, stored.shards

    def _join(self, redo: _Selection) -> None:
        was, new = self._stored, self.manifest
        if was.seed != new.seed:
            raise InputError(f"seed has changed from {was.seed} to {new.seed}, {_NEW_FOLDER}")
        dropped = _Selection(self._plan.study.drop, [was])
        self._join_task()
        self._join_models(redo, dropped.models)
        self._join_columns()
        self._join_variants(redo.variants, dropped.variants)

    def _worked(self, column: str) -> set[str]:
        """The labels of the estimators, or of the models, that have a row which did not fail."""
        if column == MODEL and MODEL not in self._stored.parameters:
            return set(self._stored.models if self._worked("estimator") else ())
        tables = (
            part.read([column, "status"]).filter(pc.field("status") != "failed") for part in self._parts
        )
        return {label for table in tables for label in pc.unique(table[column]).to_pylist()}

    def _join_task(self) -> None:
        """An option may become an axis, but its one value may not become another."""
        was, now = self._stored.task, self.manifest.task
        if change := _change("task", was, now):
            raise InputError(f"{change}, {_NEW_FOLDER}")
        added = {
            key: value
            for key, value in self._plan.columns(_defaults(self._plan.task_grid)).items()
            if key not in was.options
        }
        self._former_options = before = added | was.fixed
        for key, value in now.fixed.items():
            if before.get(key, value) != value:
                keep = (
                    f"leave {key} out" if before[key] is None else f"write {key} = {json.dumps(before[key])}"
                )
                raise InputError(
                    f"{key} has changed from {_shown(before[key])} to {_shown(value)}. To extend this "
                    f"folder, {keep} in the study, or list both values. Or use another --out"
                )
        now.fixed = {key: value for key, value in now.fixed.items() if key in before}
        now.code, now.options = was.code | now.code, list(dict.fromkeys([*was.options, *now.options]))

    def _join_models(self, redo: _Selection, dropped: list[str]) -> None:
        was, now, redone = self._stored.models, self.manifest.models, redo.models
        if len(was) == len(now) == 1 and was.keys() != now.keys() and not dropped:
            raise InputError(f"model has changed from {min(was)!r} to {min(now)!r}, {_NEW_FOLDER}")
        self._removed_models = [label for label in was if label in [*redone, *dropped] and label not in now]
        for label in was.keys() & now.keys():
            change = _change("model", was[label], now[label])
            if change and label not in redo.names and label in self._worked(MODEL):
                raise InputError(f"{change}, {_NEW_FOLDER}, or --redo {shlex.quote(label)} for all its rows")
            if change or (label in redone and label not in self._stored.redoing_models):
                self._removed_models.append(label)
            else:
                now[label].code = was[label].code | now[label].code
                now[label].parameters = list(dict.fromkeys([*was[label].parameters, *now[label].parameters]))
        self.manifest.redoing_models = [
            label for label in now if label in redone + self._stored.redoing_models
        ]
        now |= {label: each for label, each in was.items() if label not in [*now, *self._removed_models]}

    def _join_columns(self) -> None:
        was, new = self._stored, self.manifest
        of_models = [key for model in new.models.values() for key in model.parameters]
        types = {
            key: widest(*(each.parameters[key] for each in (was, new) if key in each.parameters))
            for key in [*of_models, *new.task.options]
        }
        new.parameters = ({MODEL: "string"} if len(new.models) > 1 else {}) | types
        self._changed_metrics = [
            name
            for name in was.metrics
            if was.metric_code.get(name) != new.metric_code.get(name) and name in new.metrics
        ]
        self._new_metrics = [name for name in new.metrics if name not in was.metrics]
        new.metrics = new.metrics | {
            name: each for name, each in was.metrics.items() if name not in new.metrics
        }
        new.metric_code = was.metric_code | new.metric_code
        if clash := {*new.metrics, *new.task.options, *was.task.fixed} & {*of_models}:
            raise InputError(
                f"the column {min(clash)} would hold both a model's parameter and a metric or an option of "
                "the task. Rename the parameter, or use another --out"
            )

    def _join_variants(self, redone: list[str], dropped: list[str]) -> None:
        """Each stored estimator is kept, removed, renamed or, if it was edited and has results, refused."""
        was, now = self._stored.variants, self.manifest.variants
        defaults = {variant.label: _defaults(variant.grid) for variant in self._plan.variants}

        def change(old: str, label: str) -> str | None:
            return _variant_change(was[old], now[label], defaults[label])

        unchanged = [label for label in now if label in was and not change(label, label)]
        resumed = [label for label in unchanged if label in self._stored.redoing]
        self._removed = [label for label in was if label in [*redone, *dropped] and label not in resumed]
        left_over = [label for label in was if label not in unchanged and label not in self._removed]
        self._renamed: dict[str, str] = {}
        for label in now:
            if label in unchanged or label in redone:
                continue
            if old := next((old for old in left_over if not change(old, label)), None):
                self._renamed[old] = label
                left_over.remove(old)
        edited = [label for label in left_over if label in now]
        keeps_rows = self._stored.models.keys() - self._removed_models
        worked = self._worked("estimator") if edited and keeps_rows else set()
        if refused := [label for label in edited if label in worked]:
            families = dict.fromkeys(shlex.quote(now[label].family) for label in refused)
            raise InputError(
                f"{refused[0]}: {change(refused[0], refused[0])} since its rows were stored. Add --redo "
                f"{' --redo '.join(families)} to compute them again, or give this version another label, "
                "or use another --out"
            )
        self._removed += edited
        self.superseded = _superseded([was[old] for old in left_over], was, now)
        self.manifest.redoing = [label for label in now if label in [*redone, *self._stored.redoing]]
        now |= {label: was[label] for label in left_over if label not in edited}

    @property
    def changes_rows(self) -> bool:
        if self._stored.format != self.manifest.format or self._stored.row_schema != self.manifest.row_schema:
            return True
        if self._cleared or self._removed or self._removed_models or self._renamed:
            return True
        if self._changed_metrics or self._added_parameters():
            return True
        statuses = (part.read(["status"])["status"] for part in self._parts)
        return self._retry and any(pc.any(pc.equal(status, "failed")).as_py() for status in statuses)

    def _added_parameters(self) -> dict[str, dict[str, Any]]:
        """For each model that has gained parameters, their values in its stored rows."""
        added: dict[str, dict[str, Any]] = {}
        for model in self._plan.models:
            if stored := self._stored.models.get(model.label):
                new = {
                    key: value for key, value in _defaults(model.grid).items() if key not in stored.parameters
                }
                if new:
                    added[model.label] = new
        return added

    def pieces(self) -> Iterator[Piece]:
        """The stored parts as they are to be, under the joined manifest."""
        for part in self._parts:
            stored = part.read()
            if self._cleared:
                yield Piece(self.manifest.row_schema.empty_table(), [], stored)
                continue
            removed = _among(stored["estimator"], self._removed)
            if MODEL in self._stored.parameters:
                removed |= _among(stored[MODEL], self._removed_models)
            elif self._removed_models:  # its only model
                removed[:] = True
            rows = self._relabelled(self._widened(stored.filter(~removed)))
            if self._retry:
                failed = self._failed_in_plan(rows)
                removed[np.flatnonzero(~removed)[failed]] = True
                rows = rows.filter(~failed)
            lacks = {*part.lacks, *self._new_metrics, *self._changed_metrics}
            yield Piece(rows, sorted(lacks), stored if self._changed_metrics else stored.filter(removed))

    def _widened(self, rows: pa.Table) -> pa.Table:
        """Stored rows with today's columns."""
        _, first, point = np.unique(rows["point"].to_numpy(), return_index=True, return_inverse=True)
        added, points = self._added_parameters(), []
        for row in rows.take(first).to_pylist():
            values = {MODEL: next(iter(self._stored.models))} | {
                key: row[key] for key in self._stored.parameters
            }
            points.append(self._former_options | values | added.get(values[MODEL], {}))
        of_points, columns = self.manifest.point_table(points).take(point), []
        for field in self.manifest.row_schema:
            if field.name in of_points.column_names:
                columns.append(of_points[field.name])
            elif field.name in [*self._new_metrics, *self._changed_metrics]:
                columns.append(pa.nulls(len(rows), field.type))
            else:
                columns.append(rows[field.name])
        return pa.table(columns, schema=self.manifest.row_schema)

    def _relabelled(self, rows: pa.Table) -> pa.Table:
        old, new = (pa.array(list(labels), pa.string()) for labels in (self._renamed, self._renamed.values()))
        labels = pc.coalesce(new.take(pc.index_in(rows["estimator"], old)), rows["estimator"])
        return rows.set_column(rows.column_names.index("estimator"), "estimator", labels)

    def _failed_in_plan(self, rows: pa.Table) -> np.ndarray:
        plan = self._plan
        cells = _among(rows["point"], plan.point_ids) & (rows["seed"].to_numpy() < plan.study.max_seeds)
        ours = cells & _among(rows["estimator"], [variant.label for variant in plan.variants])
        return ours & _among(rows["status"], ["failed"])


def _among(column: pa.ChunkedArray, values: list[Any]) -> np.ndarray:
    return np.array(pc.is_in(column, pa.array(values, column.type)), bool)


class _Selection:
    """The labels that some names mean. "enw-spectral" covers "enw-spectral[q=0.5]"."""

    def __init__(self, names: Collection[str], manifests: list[Manifest], kind: str | None = None) -> None:
        variants = {label: each for manifest in manifests for label, each in manifest.variants.items()}
        models = [label for manifest in manifests for label in manifest.models]
        estimators = {*variants, *(each.family for each in variants.values())}
        if kind and (unmatched := set(names) - estimators - {*models}):
            raise unknown(
                kind, min(unmatched), dict.fromkeys([*(e.family for e in variants.values()), *models])
            )
        self.names = names
        self.variants = [label for label, each in variants.items() if label in names or each.family in names]
        self.models = [label for label in models if label in names and label not in estimators]


def _function_name(name: str) -> str:
    """A plug-in's file may move. Its function's name may not, since that keys its random numbers."""
    return name.rpartition(":")[2]


def _change(kind: str, was: StoredModel | StoredTask, now: StoredModel | StoredTask) -> str | None:
    if _function_name(was.name) != _function_name(now.name):
        return f"{kind} has changed from {was.name!r} to {now.name!r}"
    if keys := _differing(was.follows, now.follows):
        before, after = (each.follows.get(keys[0], "nothing") for each in (was, now))
        return f"{kind}.{keys[0]} followed {before} and now follows {after}"
    return _code_change(was.code | {now.name: was.code[was.name]}, now.code)


def _variant_change(was: StoredVariant, now: StoredVariant, defaults: Mapping[str, Any]) -> str | None:
    if _function_name(was.name) != _function_name(now.name):
        return f"the estimator has changed from {was.name} to {now.name}"
    if change := _code_change(was.code | {now.name: was.code[was.name]}, now.code):
        return change
    options = {**defaults, **was.options}
    if keys := _differing(options, now.options):
        before, after = (_shown(each.get(keys[0])) for each in (options, now.options))
        return f"the option {keys[0]} has changed from {before} to {after}"
    return None


def _superseded(
    left_over: list[StoredVariant], was: Mapping[str, StoredVariant], now: Mapping[str, StoredVariant]
) -> list[str]:
    """The plug-ins that have left the study as another came, which is how a renamed function looks."""
    before, after = (
        {each.family for each in group.values() if is_reference(each.name)} for group in (was, now)
    )
    return sorted({each.family for each in left_over} & (before - after)) if after - before else []


def _shown(value: Any) -> str:
    return "unset" if value is None else repr(value)


def _code_change(was: Code, now: Code) -> str | None:
    for name, code in now.items():
        if was.get(name, code) != code:
            if code.startswith("revision"):
                return f"this release has changed the numerics of {name}"
            return f"the source of {re.sub(r'^live-\d+:', '', name)} has changed"
    return None


def _unrevised[Stored: (StoredModel, StoredTask, StoredVariant)](stored: Stored) -> Stored:
    code = {name: "revision" if code.startswith("revision") else code for name, code in stored.code.items()}
    return stored.model_copy(update={"code": code})


def revised(stored: Manifest, plan: Plan) -> list[str]:
    """The plan's built-in models, task and estimators whose numerics have changed since a folder's rows."""
    now = manifest_of(plan)
    pairs: list[tuple[Any, Any]] = [(stored.task, now.task)]
    pairs += [(stored.models.get(label), each) for label, each in now.models.items()]
    pairs += [(stored.variants.get(label), each) for label, each in now.variants.items()]
    changed = (each.name for was, each in pairs if was and was.code.get(each.name) != each.code[each.name])
    return [name for name in dict.fromkeys(changed) if not is_reference(name)]


def as_stored(plan: Plan, stored: Manifest) -> Study | None:
    """An archived study, without what has been redone or dropped since, and under today's labels."""
    study, own = plan.study, manifest_of(plan)
    if own.seed != stored.seed or _change("task", _unrevised(stored.task), _unrevised(own.task)):
        return None
    models = [
        label
        for label in own.models.keys() & stored.models.keys()
        if not _change("model", _unrevised(stored.models[label]), _unrevised(own.models[label]))
    ]
    families: dict[str, str] = {}  # each of the study's labels, and what the folder calls it
    for variant in plan.variants:
        now, defaults = _unrevised(own.variants[variant.label]), _defaults(variant.grid)
        same = [
            was.family
            for was in stored.variants.values()
            if not _variant_change(_unrevised(was), now, defaults)
        ]
        if variant.family in same:
            families[variant.family] = variant.family
        elif same and same[0] not in families.values():
            families.setdefault(variant.family, same[0])
    families = {old: new for old, new in families.items() if old == new or families.get(new) != new}
    metrics = [name for name, code in own.metric_code.items() if stored.metric_code.get(name) == code]
    kept = {
        "model": [entry for entry in study.model if label_of(as_table(entry)) in models],
        "estimators": [
            entry | {"label": families[label_of(entry)]}
            for entry in map(as_table, study.estimators)
            if label_of(entry) in families
        ],
        "metrics": [entry for entry in study.metrics if label_of(as_table(entry)) in metrics],
        "seeds": study.max_seeds,
        "plot": None,
    }
    return study.model_copy(update=kept) if models and families else None


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in first.keys() | second.keys() if first.get(key) != second.get(key))


def with_fingerprints(manifest: Manifest, folder: Path) -> Manifest:
    """Format 1 knew a plug-in by the hash of its whole file, which names the archived copy."""
    manifest = manifest.model_copy(deep=True)
    if manifest.format > 1:
        return manifest
    for code in [each.code for group in (manifest.models, manifest.variants) for each in group.values()]:
        for name, digest in code.items():
            location, _, function = name.rpartition(":")
            if is_reference(name) and function.isidentifier() and (folder / "sources" / digest).is_dir():
                archived = {location: Bundle.of_folder(folder / "sources" / digest)}
                code[name] = Sources(folder, archived).code_digest(name)
    return manifest
