import csv

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from lpmsim import InputError, run_sweep
from lpmsim.cli.app import app
from lpmsim.engine.plan import make_plan
from lpmsim.engine.study import bundled_studies
from lpmsim.paper import chosen, reproduce, save_slopes, slope_table

PNG = b"\x89PNG"


@pytest.mark.parametrize("name", bundled_studies())
def test_every_bundled_study_is_valid_and_described(name):
    plan = make_plan(name)
    assert plan.points
    assert plan.study.description


def test_everything_is_chosen_by_default_but_the_large_studies():
    usual = chosen([], large=False)
    assert {f"figure-{number}" for number in range(1, 7)} <= set(usual)
    assert not any(name.endswith("-large") for name in usual)
    assert set(chosen([], large=True)) == set(usual) | set(bundled_studies())
    assert chosen(["gnw-rate-1d", "figure-1"], large=True) == ["gnw-rate-1d", "figure-1", "gnw-rate-1d-large"]


def test_a_misspelt_name_is_refused():
    with pytest.raises(InputError, match="Did you mean 'figure-3'"):
        chosen(["figure-1", "figure3"], large=False)


@pytest.mark.parametrize("name", ["figure-1", "figure-3", "figure-4"])
def test_illustrations_are_drawn(name, tmp_path):
    assert reproduce(name, tmp_path).files[0].read_bytes().startswith(PNG)


def test_a_users_picture_is_kept(tmp_path):
    (tmp_path / "figure-3.png").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        reproduce("figure-3", tmp_path)
    assert (tmp_path / "figure-3.png").read_text() == "mine"


def test_different_slopes_go_to_a_new_file(tmp_path):
    first, second = pa.table({"slope": [1.0]}), pa.table({"slope": [2.0]})
    names = [save_slopes(table, tmp_path).name for table in (first, first, second, second)]
    assert names == ["slopes.csv", "slopes.csv", "slopes-2.csv", "slopes-2.csv"]


def test_a_rate_study_resumes_and_its_interval_covers_the_exact_slope(tmp_path, monkeypatch):
    small = tmp_path / "small.toml"
    text = bundled_studies()["gnw-rate-1d"].read_text().replace(", 4000, 8000, 16000", "")
    small.write_text(text.replace("seeds = 100", "seeds = 10"))
    folder = tmp_path / "out" / "gnw-rate-1d"
    started = run_sweep(small, folder, workers=1)
    parts = {path: path.read_bytes() for path in (folder / "results").iterdir()}

    small.write_text(text)
    monkeypatch.setattr("lpmsim.paper.bundled_studies", lambda: {"gnw-rate-1d": small})
    result = CliRunner().invoke(
        app, ["reproduce", "--out", str(tmp_path / "out"), "gnw-rate-1d", "--workers=1"]
    )
    assert result.exit_code == 0, result.output
    assert all(path.read_bytes() == content for path, content in parts.items())
    assert (tmp_path / "out" / "gnw-rate-1d.png").read_bytes().startswith(PNG)
    [line] = csv.DictReader((folder / "slopes.csv").read_text().splitlines())
    assert int(line["ok"]) == 10 * slope_table(started)["ok"][0].as_py()
    assert float(line["low"]) <= float(line["exact"]) <= float(line["high"])
    assert float(line["exact"]) == pytest.approx(-2 / 3, abs=0.1)


def test_figure_6_shows_what_the_paper_reports(tmp_path):
    times = [0.1, 0.4, 1.0, 3.0, 5.0]
    study = {
        "seeds": 12,
        "scoring": "loo",
        "estimators": ["gnw", "enw-sp", "enw-spectral"],
        "model": {"name": "lpm", "sigma2": 1.5, "h_g": {"of": "tau_cv", "times": times}},
    }
    lines = run_sweep(study, tmp_path, workers=1).summary().to_pylist()
    gnw, sp, spectral = (
        np.array([line["mean"] for line in lines if line["estimator"] == name])
        for name in study["estimators"]
    )
    assert times[gnw.argmin()] == 1.0
    assert sp[1] < gnw[1]
    assert spectral[-1] < gnw[-1] / 3
