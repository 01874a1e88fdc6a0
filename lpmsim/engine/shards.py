"""Sharing one study among independent jobs, and merging their folders."""

import hashlib
import heapq
import json
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.engine.disk import next_path, write_json
from lpmsim.engine.manifest import Manifest, Shards, records
from lpmsim.engine.store import kept_once, stored_run, writing
from lpmsim.engine.study import Precision

if TYPE_CHECKING:
    from lpmsim.engine.plan import Plan

MAX_SHARDS = 10_000


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
        raise InputError(f"--shard {text}: should be K/N, with K from 1 to N, and N at most {MAX_SHARDS:,}")
    return int(found[1]), int(found[2])


def take_share(plan: Plan, index: int, count: int) -> Shards:
    """Limit a plan to the cells of one shard."""
    owners, seeds = _owners(plan, count), plan.study.seeds
    plan.share = owners == index - 1
    first_round = owners[: seeds.min] if isinstance(seeds, Precision) else owners
    rows = np.bincount(first_round.ravel(), minlength=count) * len(plan.variants)
    stopping = seeds.model_dump_json() if isinstance(seeds, Precision) else ""
    design = hashlib.sha256(owners.tobytes() + json.dumps([plan.point_ids, count, stopping]).encode())
    return Shards(design=design.hexdigest()[:16], rows=rows.tolist(), index=index)


def _owners(plan: Plan, count: int) -> np.ndarray:
    """The shard of each cell, from 0: replicates x grid points.

    Whole replicates go round as far as they divide evenly, which is fair whatever the costs. The rest go,
    dearest first, to the shard with the least work. A precision target reads all of a point's replicates,
    so then the points go whole.
    """
    replicates, costs = plan.study.max_seeds, _costs(plan)
    whole_points = isinstance(plan.study.seeds, Precision)
    owners = np.repeat((np.arange(replicates) % count).astype(np.int16)[:, None], len(costs), axis=1)
    rest: list[Any] = [slice(None)] if whole_points else [*range(replicates - replicates % count, replicates)]
    loads = [(0.0, shard) for shard in range(count)]
    for point in np.argsort(-costs, kind="stable"):
        for replicate in rest:
            load, shard = loads[0]
            owners[replicate, point] = shard
            heapq.heapreplace(loads, (load + costs[point], shard))
    return owners


def _costs(plan: Plan) -> np.ndarray:
    """A cell's cost at each point: the bytes that its steps declare, beyond those for no nodes at all.

    Every shard must get the same figures, so nothing is timed, and they are rounded.
    """
    costs = []
    for point, memory in zip(plan.points, plan.memory, strict=True):
        size, n = plan.size(point), point.parameters.get("n")
        fixed = plan.memory_at(point, replace(size, n=min(size.n, 2), edges=0, memory=0))
        undeclared = size.n + size.edges or (n if isinstance(n, int) else 0)
        costs.append(float(f"{max(memory - fixed, undeclared, 1):.3g}"))
    return np.array(costs)


def merge_folders(folders: Iterable[str | os.PathLike[str]], out: Path) -> Manifest:
    """Gather the rows of some shards in `out`, with any that it has from an earlier merge."""
    runs = {path: stored_run(path) for path in (Path(folder).expanduser() for folder in folders)}
    inputs = {path: (manifest, parts) for path, (manifest, parts) in runs.items() if manifest}
    if not inputs:  # a shard that has not begun has no folder, or an empty one, and counts as missing
        raise InputError(f"there is no run to merge in {', '.join(map(str, runs))}")
    first = next(iter(inputs))
    merged = inputs[first][0].at_rest()
    for path, (manifest, _) in inputs.items():
        if manifest.shards is None or merged.shards is None:
            raise InputError(f"{path} is not a shard: its sweep had no --shard")
        _check_together(first, merged, path, manifest)
        if manifest.shards.design != merged.shards.design:
            raise InputError(f"{path} and {first} do not belong together: their grids, seeds or N differ")
    assert merged.shards
    merged.shards.index, merged.parts, merged.parts_begun, merged.planned_rows = None, {}, 0, 0
    with writing(out) as store:
        if (earlier := store.parts()) or (stored_run(out)[0] and store.manifest.shards):
            _go_on_from(store.manifest, merged, first, out)
        else:
            store.save(merged)
        for manifest, parts in inputs.values():
            _count_in(merged.shards, manifest, sum(part.count() for part in parts))
        merged.planned_rows = max(sum(merged.shards.rows), merged.planned_rows)
        _gather_history(list(inputs), out)
        every_part = [*earlier, *(part for _, parts in inputs.values() for part in parts)]
        every_part.sort(key=lambda part: len(part.lacks))  # of two copies, the one with every metric stays
        store.rewrite(merged, kept_once(every_part, keep_removed=False))
        return store.manifest


def _go_on_from(earlier: Manifest, merged: Manifest, first: Path, out: Path) -> None:
    """Take over what the manifest of an earlier merge knew."""
    assert merged.shards
    if earlier.shards and earlier.shards.index:
        raise InputError(f"{out} is a shard: choose another --out")
    _check_together(first, merged, out, earlier)
    merged.parts_begun, merged.planned_rows = earlier.parts_begun, earlier.planned_rows
    if earlier.shards and earlier.shards.design == merged.shards.design:
        merged.shards = earlier.shards


def _count_in(shards: Shards, manifest: Manifest, rows: int) -> None:
    assert manifest.shards
    if index := manifest.shards.index:
        shards.rows[index - 1] = manifest.shards.rows[index - 1]
        done = [index] if rows >= manifest.planned_rows else []
    else:  # itself a merge
        shards.rows = [max(pair) for pair in zip(shards.rows, manifest.shards.rows, strict=True)]
        done = manifest.shards.complete
    shards.complete = sorted({*shards.complete, *done})


def _check_together(first: Path, reference: Manifest, path: Path, manifest: Manifest) -> None:
    aspects = {
        "seed": "root seeds",
        "models": "models",
        "task": "tasks or their options",
        "variants": "estimators, or their options or code,",
        "row_schema": "columns",
        "metric_code": "metrics",
    }
    for name, words in aspects.items():
        if getattr(manifest, name) != getattr(reference, name):
            raise InputError(f"{path} and {first} do not belong together: their {words} differ")


def _gather_history(folders: list[Path], out: Path) -> None:
    """Copy the shards' records and archived sources, so that the merged folder stands alone."""
    known = {record.model_dump_json() for record in records(out)}
    for folder in folders:
        if (folder / "sources").is_dir() and folder.resolve() != out.resolve():
            shutil.copytree(folder / "sources", out / "sources", dirs_exist_ok=True)
    for record in sorted((each for folder in folders for each in records(folder)), key=lambda r: r.started):
        if record.model_dump_json() not in known:
            known.add(record.model_dump_json())
            write_json(out, next_path(out / "history", "sweep-*.json"), record)


def missing_shards(manifest: Manifest) -> str | None:
    """Which shards a merged folder still lacks, whole or in part, in the form that `sbatch --array` takes."""
    assert manifest.shards
    count = len(manifest.shards.rows)
    missing = np.setdiff1d(np.arange(1, count + 1), manifest.shards.complete)
    if not len(missing):
        return None
    runs = np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1)
    listed = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)
    return f"{len(missing)} of {count} shards are missing or unfinished: {listed}"
