"""Run folders that released versions wrote. Never regenerate them: every later release must open them."""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import lpmsim
from lpmsim.engine.cell import Cell
from lpmsim.engine.extension import manifest_of
from lpmsim.engine.replay import Archive

STATUSES = {
    "format-1/regression": {"ok": 168, "skipped": 6, "failed": 6},
    "format-1/graphon": {"ok": 21},
}


@pytest.fixture(params=STATUSES)
def name(request):
    return request.param


@pytest.fixture
def folder(name, tmp_path):
    return shutil.copytree(Path(__file__).parent / name, tmp_path / "run")


def test_it_opens_whole(name, folder):
    run = lpmsim.load(folder)
    assert Counter(run.table["status"].to_pylist()) == STATUSES[name]
    assert sum(run.summary()["ok"].to_pylist()) == STATUSES[name]["ok"]
    assert run.progress() is None
    assert run.plot().axes


def test_results_change_only_with_a_new_revision(folder):
    run, archive, gaps = lpmsim.load(folder), Archive(folder), defaultdict(list)
    for row in run.table.to_pylist():
        plan, point, variant = archive.locate(row)
        was, now, label = run.manifest, manifest_of(plan), variant.label
        if row["status"] == "ok" and (was.code, was.variants[label].code) == (
            now.code,
            now.variants[label].code,
        ):
            score, _ = Cell(plan, point, row["seed"]).score(variant)
            gaps[label, row["n"]].append(abs(score.metrics["mse"] / row["mse"] - 1))
    assert gaps, "every revision has moved on: store a run of this release too"
    # Another CPU rounds differently, which can tip a choice of bandwidth or end a search elsewhere.
    assert {key for key, values in gaps.items() if np.median(values) > 0.02} == set()


def test_it_can_be_extended(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1/graphon", tmp_path / "run")
    before = lpmsim.load(folder).table.to_pylist()
    study = json.loads((folder / "history/sweep-000001.json").read_text())["study"]
    after = lpmsim.run_sweep(study | {"seeds": 4}, folder, workers=1).table.to_pylist()
    assert [row for row in after if row["seed"] < 3] == before
    assert len(after) == 28


def test_a_later_format_is_refused(folder):
    (folder / "run.json").write_text('{"format": 999}')
    with pytest.raises(lpmsim.InputError, match="newer lpmsim"):
        lpmsim.load(folder)
