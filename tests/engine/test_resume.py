"""Resuming and extending a run gives the rows of a clean run; mixing incomparable rows is refused."""

import json

import duckdb
import pandas
import polars
import pytest

from lpmsim import InputError, run_sweep
from lpmsim.engine.store import holding
from tests.engine.studies import METHODS, method, rows, study


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.parquet")}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    out = tmp_path_factory.mktemp("base")
    run_sweep(study(["gnw", method("jittered")]), out, workers=1)
    return out


def test_growing_a_study_equals_a_clean_run_on_other_workers(tmp_path):
    model = {"name": "lpm", "n": 40, "h_g": [0.05, 0.1, 0.3], "sigma2": [0.5, 1.5]}
    larger = study(["enw-sp", method("jittered", scale=[1, 2]), "gnw", "nw-oracle", "enw-spectral"], 5, model)
    run_sweep(study(["gnw"], 2, model | {"h_g": [0.3, 0.1], "sigma2": 0.5}), tmp_path / "grown", workers=1)
    before = contents(tmp_path / "grown")
    grown = run_sweep(larger, tmp_path / "grown", workers=1)
    assert before.items() <= contents(tmp_path / "grown").items()
    assert len(rows(grown)) == 6 * 5 * 6
    assert rows(grown) == rows(run_sweep(larger, tmp_path / "clean", workers=2))


def test_a_complete_run_computes_nothing(base):
    before = contents(base)
    run_sweep(study(["gnw", method("jittered")]), base)
    assert contents(base) == before


def test_other_tools_read_the_results_with_no_options(base):
    results = base / "results"
    assert len(pandas.read_parquet(results)) == len(polars.read_parquet(results)) == 12
    assert duckdb.sql(f"select count(*), max(h_g) from '{results}/*.parquet'").fetchall() == [(12, 0.3)]


def test_provenance_and_sources_are_stored(base):
    record = json.loads((base / "history" / "sweep-000001.json").read_text())
    assert record["rows"] == 12
    assert record["workers"][0]["numba"]
    assert record["started"] < record["ended"]
    archived = base / "sources" / record["sources"][str(METHODS)] / "methods.py"
    assert archived.read_bytes() == METHODS.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed has changed from 0 to 1"),
        ({"holdout": 0.5}, "holdout has changed"),
        ({"scoring": "loo", "estimators": ["gnw"]}, "scoring has changed"),
        ({"estimators": [method("jittered", scale=2)]}, "option scale has changed.*--redo jittered"),
        ({"estimators": [{"name": "mean", "label": "gnw"}]}, "changed from gnw to mean"),
        ({"model": {"name": "lpm", "h_g": {"of": "n", "power": -0.5}}}, "model.h_g followed nothing"),
    ],
)
def test_incomparable_rows_are_refused(base, change, message):
    before = contents(base)
    with pytest.raises(InputError, match=message):
        run_sweep(study() | change, base)
    assert contents(base) == before


def test_new_numerics_are_refused(base, monkeypatch):
    from dataclasses import replace

    from lpmsim.tasks.regression.estimators import gnw

    monkeypatch.setattr(gnw, "lpmsim_traits", replace(gnw.lpmsim_traits, revision=99))
    with pytest.raises(InputError, match=r"changed the numerics of gnw.*--redo gnw"):
        run_sweep(study(), base)


def test_an_edited_plugin_is_refused_until_it_is_redone(tmp_path):
    (tmp_path / "mine.py").write_text("from level import LEVEL\ndef flat(g, y, rng): return [LEVEL] * g.n")
    (tmp_path / "level.py").write_text("LEVEL = 0.0")
    mine, out = study(["gnw", f"{tmp_path}/mine.py:flat"]), tmp_path / "run"
    first = rows(run_sweep(mine, out, workers=1))
    (tmp_path / "level.py").write_text("LEVEL = 100.0")
    with pytest.raises(InputError, match=r"source of .*mine.py:flat has changed"):
        run_sweep(mine, out)
    second = rows(run_sweep(mine, out, workers=1, redo=["flat"]))
    assert [row for row in second if row["estimator"] == "gnw"] == first[1::2]
    assert all(row["mse"] > 9000 for row in second[::2])
    assert len(pandas.read_parquet(out / "removed")) == 6


def test_two_sweeps_cannot_share_a_folder(base):
    with holding(base), pytest.raises(InputError, match="another sweep"):
        run_sweep(study(), base)


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match=r"holds something else \(thesis.tex\)"):
        run_sweep(study(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_replicates_go_where_precision_needs_them(tmp_path):
    model = {"name": f"{METHODS}:ring", "n": [10, 400]}
    precise = study(["gnw"], {"rse": 0.1, "min": 4, "max": 300}, model)
    run = run_sweep(precise, tmp_path / "clean", workers=2)
    small, large = run.summary().sort_by("n").to_pylist()
    assert 4 <= large["ok"] < 10 < 40 < small["ok"] < 300
    assert max(small["mcse"] / small["mean"], large["mcse"] / large["mean"]) <= 0.1

    run_sweep(study(["gnw"], 3, model), tmp_path / "resumed", workers=1)
    assert rows(run_sweep(precise, tmp_path / "resumed", workers=1)) == rows(run)
