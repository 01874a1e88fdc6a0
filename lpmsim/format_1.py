"""Run folders of format 1, read as today's. It had two tasks, whose declarations it did not store."""

from collections.abc import Mapping
from typing import Any

_LOWER = ("mse", "position_rmse", "position_max", "delta", "delta_bound", "mse_over_rate", "posterior_mse")
_SHARES = ("uncovered", "recovery_failure", "misclassified", "posterior_mass")
_SPECIAL: dict[str, dict[str, Any]] = {
    "r2": {"better": "higher"},
    "uncovered": {"warning": "of nodes had no prediction (NaN) and were guessed"},
    "error": {"signed_error": True},
}
REAL_LABELS = "r2"  # the column that has values only where the labels were real, with no f behind them


def manifest(old: Mapping[str, Any], real_labels: bool) -> dict[str, Any]:
    """The fields of today's manifest, for the same columns."""
    fixed = {}
    if old["task"] == "regression":
        fixed = {
            "scoring": old["scoring"],
            "holdout": old["holdout"] if old["scoring"] == "holdout" else None,
            "fallback": "mean" if real_labels else "zero",
        }
    model = {"name": old["model"], "parameters": list(old["parameters"])}
    model |= {key: old[key] for key in ("code", "axes", "follows")}
    task = {"name": old["task"], "code": {old["task"]: "revision 1"}, "fixed": fixed}
    kept = ("format", "name", "seed", "parameters", "variants", "planned_rows", "plot")
    return {key: old[key] for key in kept} | {
        "models": {old["model"].rpartition(":")[2]: model},
        "task": task | {"options": [], "axes": [], "follows": {}},
        "metrics": {name: _metric(name, kind) for name, kind in old["metrics"].items()},
    }


def _metric(name: str, kind: str) -> dict[str, Any]:
    better = "lower" if name in (*_LOWER, *_SHARES) else None
    declared = {"name": name, "better": better, "share": name in _SHARES, "whole": kind == "int64"}
    return declared | _SPECIAL.get(name, {})


def study(old: Mapping[str, Any], fixed: Mapping[str, Any]) -> dict[str, Any]:
    """An archived study. It named `scoring` and `holdout` even where they had no effect."""
    options = {key: value for key, value in fixed.items() if value is not None}
    if options.get("holdout") == 0.2:
        del options["holdout"]
    return {key: value for key, value in old.items() if key not in ("scoring", "holdout")} | options
