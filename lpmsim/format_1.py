"""Run folders of format 1, read as today's. It had two tasks, whose declarations it did not store."""

from collections.abc import Collection, Mapping
from typing import Any

_LOWER = ("mse", "position_rmse", "position_max", "delta", "delta_bound", "mse_over_rate", "posterior_mse")
_SHARES = ("uncovered", "recovery_failure", "misclassified", "posterior_mass")
_SPECIAL: dict[str, dict[str, Any]] = {
    "r2": {"better": "higher"},
    "uncovered": {"warning": "of nodes had no prediction (NaN) and were guessed"},
    "error": {"signed_error": True},
}
_HOLDOUT = 0.2  # the default
_EMBEDDING = (
    "enw-sp",
    "enw-spectral",
    "enw-rgg",
    "enw-mle",
)  # they took d = 1 from a model without positions

# Whether these columns hold any value tells what the manifest did not: that the labels were real, with no f
# behind them; that one node was scored; and that the model had positions.
TELLING_COLUMNS = ("r2", "estimate", "position_rmse")


def manifest(old: Mapping[str, Any], filled: Collection[str]) -> dict[str, Any]:
    """The fields of today's manifest, for the same columns. `filled` are the telling ones with values."""
    fixed, variants = {}, old["variants"]
    if old["task"] == "regression":
        holdout = _HOLDOUT if "estimate" in filled else old["holdout"]
        fixed = {
            "scoring": old["scoring"],
            "holdout": holdout if old["scoring"] == "holdout" else None,
            "fallback": "mean" if "r2" in filled else "zero",
        }
    if old["model"] != "lpm" and "position_rmse" not in filled:
        variants = {
            label: each | {"options": _on_a_line(each["name"], each["options"])}
            for label, each in variants.items()
        }
    model = {"name": old["model"], "parameters": list(old["parameters"])}
    model |= {key: old[key] for key in ("code", "axes", "follows")}
    task = {"name": old["task"], "code": {old["task"]: "revision 1"}, "fixed": fixed}
    kept = ("format", "name", "seed", "parameters", "planned_rows", "plot")
    return {key: old[key] for key in kept} | {
        "models": {old["model"].rpartition(":")[2]: model},
        "variants": variants,
        "task": task | {"options": [], "axes": [], "follows": {}},
        "metrics": {name: _metric(name, kind) for name, kind in old["metrics"].items()},
    }


def _on_a_line(estimator: str, options: Mapping[str, Any]) -> dict[str, Any]:
    return {**options, "d": options.get("d") or 1} if estimator.lower() in _EMBEDDING else dict(options)


def _metric(name: str, kind: str) -> dict[str, Any]:
    better = "lower" if name in (*_LOWER, *_SHARES) else None
    declared = {"name": name, "better": better, "share": name in _SHARES, "whole": kind == "int64"}
    return declared | _SPECIAL.get(name, {})


def study(old: Mapping[str, Any], task: Mapping[str, Any], on_a_line: Collection[str]) -> dict[str, Any]:
    """An archived study, given its folder's task and the labels of the estimators that have d = 1 there.

    It named `scoring` and `holdout` even where they had no effect, and left unsaid what was then the default.
    """
    options = {}
    if task["name"] == "regression":  # what a later study has made an axis is no longer among the fixed
        options = {"scoring": old["scoring"], "holdout": old["holdout"], "fallback": ["zero", "mean"]}
        options |= task["fixed"]
        if options["holdout"] == _HOLDOUT or options["scoring"] != "holdout":
            del options["holdout"]
    entries = [{"name": entry} if isinstance(entry, str) else entry for entry in old["estimators"]]
    options["estimators"] = [
        _on_a_line(entry["name"], entry) if entry.get("label", entry["name"].lower()) in on_a_line else entry
        for entry in entries
    ]
    return {key: value for key, value in old.items() if key not in ("scoring", "holdout")} | options
