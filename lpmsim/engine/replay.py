"""Finding one stored cell, computing it again, and exporting its sample."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lpmsim.core.errors import InputError, unknown
from lpmsim.core.sample import Sample
from lpmsim.engine.history import archived_plan, records
from lpmsim.engine.plan import Plan, Variant
from lpmsim.engine.store import read_manifest, read_rows

_PRINTED_PRECISION = 5e-3  # values are copied from tables, which round them


def stored_cell(
    folder: Path, at: Mapping[str, Any], seed: int | None, estimator: str | None
) -> list[dict[str, Any]]:
    """The rows of the cell that the arguments choose. Given none, the first cell with a failed row."""
    manifest = read_manifest(folder)
    rows = read_rows(folder)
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
        example = " ".join(f"--at {key}={rows[key][0]}" for key in open_keys)
        raise InputError(f"several grid points match. Choose one, for example with {example}")
    first = (
        (failed or rows).sort_by([("seed", "ascending"), ("point", "ascending")]).slice(0, 1).to_pylist()[0]
    )
    cell = rows.filter((pc.field("point") == first["point"]) & (pc.field("seed") == first["seed"]))
    return sorted(cell.to_pylist(), key=lambda row: list(manifest.variants).index(row["estimator"]))


def _nearest(rows: pa.Table, key: str, wanted: Any) -> pa.Table:
    stored = pc.unique(rows[key]).drop_null().to_pylist()
    if pa.types.is_floating(rows[key].type) and isinstance(wanted, int | float):
        close = [value for value in stored if math.isclose(value, wanted, rel_tol=_PRINTED_PRECISION)]
        matches = sorted(close, key=lambda value: abs(value - wanted))
    else:
        matches = [value for value in stored if str(value) == str(wanted)]
    if not matches:
        some = ", ".join(map(str, sorted(stored)[:8])) + (", ..." if len(stored) > 8 else "")
        raise InputError(f"no stored row has {key} = {wanted}. Stored: {some or 'none'}")
    return rows.filter(pc.field(key) == matches[0])


class Archive:
    """The plans of a folder's sweeps, the latest first, each resolved when it is first needed."""

    def __init__(self, folder: Path, instead: Plan | None = None) -> None:
        self._plans = [instead] if instead else []
        self._unread = iter([] if instead else records(folder))
        self._folder = folder

    def locate(self, row: Mapping[str, Any]) -> tuple[Plan, int, Variant]:
        """The plan, grid point and variant of a stored row."""
        while True:
            for plan in self._plans:
                variant = next((each for each in plan.variants if each.label == row["estimator"]), None)
                if variant and row["point"] in plan.point_ids:
                    return plan, plan.point_ids.index(row["point"]), variant
            if (record := next(self._unread, None)) is None:
                raise InputError(f"the study has no {row['estimator']} at this grid point")
            self._plans.append(archived_plan(self._folder, record))


def export_sample(sample: Sample, scored: np.ndarray | None, folder: Path) -> None:
    """Write edges.csv and nodes.csv, or matrix.csv and nodes.csv, into a new or empty folder."""
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} is not empty: choose another --export")
    folder.mkdir(parents=True, exist_ok=True)
    if graph := sample.graph:
        sources = graph.sources
        once = sources < graph.indices
        csv.write_csv(
            pa.table({"source": sources[once], "target": graph.indices[once]}), folder / "edges.csv"
        )
    if sample.matrix is not None:
        np.savetxt(folder / "matrix.csv", sample.matrix, "%.17g", ",")
    nodes = np.arange(graph.n if graph else len(np.asarray(sample.matrix)))
    columns = {"node": nodes, "label": sample.labels, "f": sample.f, "block": sample.blocks}
    if scored is not None:
        columns["scored"] = np.isin(nodes, scored)
    if sample.positions is not None:
        coordinates = sample.positions.T
        columns |= {f"x{axis}": values for axis, values in enumerate(coordinates, 1)}
    present = {name: values for name, values in columns.items() if values is not None}
    csv.write_csv(pa.table(present), folder / "nodes.csv")
