"""`run.json`: what a run folder holds, and what its rows depend on."""

from typing import Any

from pydantic import BaseModel

STATUSES = ("ok", "skipped", "failed")
OK, SKIPPED, FAILED = range(3)

# By name, with their Arrow types.
KEYS = {"point": "int64", "seed": "int64", "estimator": "string", "status": "string", "reason": "string"}
FACTS = {"edges": "int64", "components": "int64", "seconds": "float64"}
EXTRAS = {"extras": "string"}


FORMAT = 1
MANIFEST_FILE = "run.json"


class StoredVariant(BaseModel):
    """What one label in the `estimator` column stands for."""

    name: str  # a built-in name or a plug-in reference
    family: str  # the label without its grid values: "enw-spectral" for "enw-spectral[q=0.5]"
    axes: dict[str, Any]  # those grid values: {"q": 0.5}
    options: dict[str, Any]
    code: dict[str, str]  # the revision or source hash of each piece of code that it runs


class Format(BaseModel):
    format: int = FORMAT


class Manifest(Format):
    name: str
    model: str
    task: str
    scoring: str
    holdout: float
    seed: int
    code: dict[str, str]  # as in StoredVariant, for the model, its plug-ins and its data files
    parameters: dict[str, str]  # model columns and their Arrow types
    metrics: dict[str, str]
    axes: list[str]  # the model columns that the study's grid ranges over, in its order
    follows: dict[str, str]  # {"h_g": "n"}: h_g = h_g_times * n ** h_g_power, all three being columns
    variants: dict[str, StoredVariant]  # by label, in the study's order
    planned_rows: int  # rows in the folder once the latest sweep, or its current round, is complete
    plot: dict[str, Any]  # the study's [plot] table
