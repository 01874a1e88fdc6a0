"""Run folders that released versions wrote. Never regenerate them: every later release must open them."""

import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import lpmsim
from lpmsim.engine import extension
from lpmsim.engine.cell import Cell
from lpmsim.engine.inspection import Archive
from tests.results import notebook

STATUSES = {
    "format-1/regression": {"ok": 168, "skipped": 6, "failed": 6},
    "format-1/graphon": {"ok": 21},
    "format-1/no-positions": {"ok": 9},
    "format-1/pointwise": {"ok": 7},
    "format-2/models": {"ok": 48, "skipped": 6, "failed": 6},
    "format-2/shard": {"ok": 8},
}


def copied(name, tmp_path):
    return shutil.copytree(Path(__file__).parent / name, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def revised(folder):
    """The built-in estimators whose revision has risen since the folder was written."""
    archive = Archive(folder)
    names = [name for plan in archive.plans() for name in extension.revised(archive.manifest, plan)]
    return [label for label, each in archive.manifest.variants.items() if each.name in names]


@pytest.mark.parametrize("name", STATUSES)
def test_it_opens_whole_and_unchanged(name, tmp_path):
    before = contents(folder := copied(name, tmp_path))
    run = lpmsim.load(folder)
    assert Counter(run.table["status"].to_pylist()) == STATUSES[name]
    assert sum(run.summary()["ok"].to_pylist()) == STATUSES[name]["ok"]
    assert run.progress() is None
    assert run.plot().axes
    assert contents(folder) == before


@pytest.mark.parametrize("name", STATUSES)
def test_its_rows_replay(name, tmp_path):
    folder = copied(name, tmp_path)
    run, archive, changed, gaps = lpmsim.load(folder), Archive(folder), revised(folder), defaultdict(list)
    metric = run.manifest.default_metric
    for row in run.table.to_pylist():
        if row["status"] == "ok" and row["estimator"] not in changed:
            plan, point, variant = archive.locate(row)
            found = Cell(plan, point, row["seed"]).score(variant).metrics[metric]
            gaps[variant.label, row.get("n")].append(abs(found / row[metric] - 1))
    assert gaps
    # Another CPU rounds differently, which can tip a choice of bandwidth or end a search elsewhere.
    assert {key for key, values in gaps.items() if np.median(values) > 0.02} == set()


def test_a_format_1_folder_extends_to_the_rows_of_a_clean_run(tmp_path):
    folder = copied("format-1/graphon", tmp_path)
    study = Archive(folder).locate(lpmsim.load(folder).table.to_pylist()[0])[0].study.tables() | {"seeds": 4}
    extended = lpmsim.run_sweep(study, folder, workers=1, redo=revised(folder))
    clean = lpmsim.run_sweep(study, tmp_path / "clean", workers=1)
    assert extended.table.drop_columns("seconds") == clean.table.drop_columns("seconds")
    assert len(extended.table) == 28


def test_a_format_1_regression_extends_once_its_study_names_the_old_fallback(tmp_path):
    folder = copied("format-1/regression", tmp_path)
    shutil.copy(next(folder.glob("sources/*/mine.py")), tmp_path)
    model = {"name": "lpm", "n": 80, "h_g": {"of": "n", "power": -0.5, "times": [0.1, 1.0]}}
    study = {"seeds": 4, "estimators": ["gnw", f"{tmp_path}/mine.py:fussy"], "model": model}
    with pytest.raises(lpmsim.InputError, match='write fallback = "zero"'):
        lpmsim.run_sweep(study, folder)
    before = lpmsim.load(folder).summary(where={"n": 1200})["mean"]
    run = lpmsim.run_sweep(study | {"fallback": "zero"}, folder, workers=1)
    assert len(run.table) == 180 + 4
    assert set(run.table["fallback"].to_pylist()) == {"zero"}
    assert sorted(run.summary(where={"n": 1200})["mean"].drop_null().to_pylist()) == sorted(
        before.drop_null().to_pylist()
    )


def test_rows_on_a_line_are_not_pooled_with_those_of_a_chosen_dimension(tmp_path):
    folder = copied("format-1/no-positions", tmp_path)
    model = f"{next(folder.glob('sources/*/grid.py'))}:lattice"
    study = {"seeds": 4, "fallback": "zero", "estimators": ["gnw", "enw-sp"], "model": model}
    with pytest.raises(lpmsim.InputError, match=r"option d has changed from 1 to unset.*--redo enw-sp "):
        lpmsim.run_sweep(study, folder)
    before = lpmsim.load(folder).table["mse"].to_pylist()
    run = lpmsim.run_sweep(study | {"estimators": [{"name": "enw-sp", "d": 1}]}, folder, workers=1)
    assert sorted(run.table["mse"].to_pylist()[:9]) == pytest.approx(sorted(before), rel=0.02)


def test_a_format_1_folder_reruns_with_all_its_rows_and_names_what_was_revised(tmp_path, capsys):
    folder = copied("format-1/pointwise", tmp_path)
    again = lpmsim.run_sweep(folder, tmp_path / "again", workers=1).table
    assert Counter(again["estimator"].to_pylist()) == {"gnw": 4, "laplacian": 3}
    assert "changed the numerics of laplacian" in capsys.readouterr().err
    lpmsim.run_sweep(folder, workers=1)
    assert "4 stored rows will be computed again, to add mae, " in capsys.readouterr().err


def test_a_format_2_folder_takes_its_own_plugins_for_unchanged(tmp_path, monkeypatch):
    folder = copied("format-2/models", tmp_path)
    monkeypatch.chdir(shutil.copytree(next(folder.glob("sources/*/mine.py")).parent, tmp_path / "code"))
    before = lpmsim.load(folder).table["seconds"].to_pylist()
    study = next(Archive(folder).plans()).study.tables() | {"seeds": 4}
    live = {"name": notebook.shrunk, "centre": "median"}
    study["estimators"] = [{"name": "mine.py:two_hop", "reach": [0.1, 0.5]}, live]
    after = lpmsim.run_sweep(study, folder, workers=1).table.to_pylist()
    assert [row["status"] for row in after if row["seed"] == 3] == ["ok"] * 12
    assert Counter(row["seconds"] for row in after if row["seed"] < 3) == Counter(before)  # not recomputed


def test_a_format_2_shard_merges_with_one_of_today(tmp_path, monkeypatch):
    folder = copied("format-2/shard", tmp_path)
    monkeypatch.chdir(tmp_path)
    other = lpmsim.run_sweep(folder, "other", workers=1, shard="2/2").folder
    run = lpmsim.merge([folder, other], "whole")
    assert run.progress() is None
    assert Counter(run.table["seed"].to_pylist()) == dict.fromkeys(range(4), 4)
