"""Which studies may add rows to a folder: those whose rows can be compared with the stored ones."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from lpmsim.core.declarations import estimator_traits, model_traits
from lpmsim.core.errors import InputError, unknown
from lpmsim.engine.manifest import Manifest, StoredVariant
from lpmsim.engine.plan import Plan, Variant

_NEW_FOLDER = "so new rows could not be compared with the stored ones. Use another --out"


def manifest_of(plan: Plan) -> Manifest:
    study = plan.study
    return Manifest(
        name=study.name,
        model=plan.model.name,
        task=plan.task_name,
        scoring=study.scoring,
        holdout=study.holdout,
        seed=study.seed,
        code=plan.model.code(model_traits(plan.model.function).revision, plan.points),
        parameters=plan.parameter_types,
        metrics={name: "int64" if kind is int else "float64" for name, kind in plan.task.metrics.items()},
        axes=plan.grid.axes,
        follows=plan.grid.follows,
        variants={variant.label: _described(variant) for variant in plan.variants},
        planned_rows=0,
        plot=study.plot.model_dump(exclude_none=True) if study.plot else {},
    )


def _described(variant: Variant) -> StoredVariant:
    options = variant.values | {key: {"of": leader} for key, leader in variant.grid.follows.items()}
    revision = estimator_traits(variant.component.function).revision
    return StoredVariant(
        name=variant.component.name,
        family=variant.family,
        axes=variant.axes,
        options=json.loads(json.dumps(options, default=_default_as_text)),
        code=variant.component.code(revision, [variant.values]),
    )


def _default_as_text(value: Any) -> str:
    # A function's repr holds its address, which differs between runs.
    return getattr(value, "__name__", None) or repr(value)


def labels_to_redo(names: Collection[str], manifest: Manifest) -> list[str]:
    """The stored labels that `names` mean: "enw-spectral" covers "enw-spectral[q=0.5]"."""
    families = {variant.family for variant in manifest.variants.values()}
    for name in sorted(set(names) - families - manifest.variants.keys()):
        raise unknown("estimator to redo", name, sorted(families))
    return [
        label for label, variant in manifest.variants.items() if label in names or variant.family in names
    ]


def extended(stored: Manifest | None, new: Manifest, redone: Collection[str] = ()) -> Manifest:
    """The manifest of a folder that holds both. Rows labelled `redone` are about to be set aside."""
    if stored is None:
        return new
    _check_model(stored, new)
    kept = {label: variant for label, variant in stored.variants.items() if label not in redone}
    for label, variant in new.variants.items():
        if label in kept and (change := _variant_change(kept[label], variant)):
            raise InputError(
                f"{label}: {change} since its rows were stored. Add --redo {variant.family} to compute "
                "them again, or give this version another label, or use another --out"
            )
    earlier = {label: variant for label, variant in kept.items() if label not in new.variants}
    merged = {
        "variants": new.variants | earlier,
        "code": stored.code | new.code,
        "parameters": stored.parameters,
    }
    return new.model_copy(update=merged)


def _check_model(stored: Manifest, new: Manifest) -> None:
    for key in ("model", "task", "seed", "scoring", "holdout"):
        if getattr(stored, key) != getattr(new, key):
            raise InputError(
                f"{key} has changed from {getattr(stored, key)!r} to {getattr(new, key)!r}, {_NEW_FOLDER}"
            )
    if change := _code_change(stored.code, new.code):
        raise InputError(f"{change}, {_NEW_FOLDER}")
    for key in _differing(stored.follows, new.follows):
        was, now = (manifest.follows.get(key, "nothing") for manifest in (stored, new))
        raise InputError(f"model.{key} followed {was} and now follows {now}, {_NEW_FOLDER}")
    for key in _differing(stored.parameters | stored.metrics, new.parameters | new.metrics):
        raise InputError(f"the column {key} is new, gone or of another type, {_NEW_FOLDER}")


def _variant_change(stored: StoredVariant, new: StoredVariant) -> str | None:
    if stored.name != new.name:
        return f"the estimator has changed from {stored.name} to {new.name}"
    for key in _differing(stored.options, new.options):
        return f"the option {key} has changed from {stored.options.get(key)!r} to {new.options.get(key)!r}"
    return _code_change(stored.code, new.code)


def _code_change(stored: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    for name in sorted(stored.keys() & new.keys()):
        if stored[name] != new[name]:
            built_in = new[name].startswith("revision")
            return (
                f"this release has changed the numerics of {name}"
                if built_in
                else f"the source of {name} has changed"
            )
    return None


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in first.keys() | second.keys() if first.get(key) != second.get(key))
