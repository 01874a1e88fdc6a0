from pathlib import Path

import pytest
from typer.testing import CliRunner

from lpmsim.cli.app import app
from tests.analysis.folders import grid, make_run


@pytest.fixture
def folder(tmp_path):
    make_run(
        tmp_path,
        grid(n=[1, 2, 3]),
        lambda point, label, seed: point["n"] + 2 * seed,
        seeds=2,
        planned_rows=24,
    )
    return str(tmp_path)


def test_summary_prints_results_and_notes_apart(folder):
    options = ["--format", "csv", "--where", "n=1", "--where", "n = 3", "--where", "estimator=b"]
    result = CliRunner().invoke(app, ["summary", folder, *options])
    assert result.stdout == "n,estimator,mean,mcse,ok,skipped,failed\n1,b,2.0,1.0,2,0,0\n3,b,4.0,1.0,2,0,0\n"
    assert result.stderr == "unfinished: 12 of 24 rows (50%)\n"


def test_summary_keeps_the_chosen_columns(folder):
    result = CliRunner().invoke(app, ["summary", folder, "--versus", "a", "--columns", "n, difference"])
    assert result.stdout.split()[:3] == ["n", "difference", "difference_mcse"]


def test_plot_prints_its_path_and_how_much_is_done(folder, tmp_path):
    result = CliRunner().invoke(app, ["plot", folder, "--rate=-0.667"])
    assert (result.stdout, result.stderr) == (
        f"{tmp_path / 'figure.png'}\n",
        "unfinished: 12 of 24 rows (50%)\n",
    )
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_summary_uses_every_metric_given(folder):
    lines = (
        CliRunner()
        .invoke(app, ["summary", folder, "--metric", "mse", "--metric", "seed"])
        .stdout.splitlines()
    )
    assert [line.split()[0] for line in lines] == ["metric", *["mse"] * 6, *["seed"] * 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plot --metric mse --metric tau", "given twice"),
        ("plot --x n --x estimator", "given twice"),
        ("plot --winners --exact", "cannot be combined"),
        ("plot --y n", "add --winners"),
        ("plot --width 0.5", "2 to 30 inches"),
        ("plot --width nan", "2 to 30 inches"),
        ("summary --versus a --versus b", "given twice"),
        ("summary --wide --slope n", "cannot be combined"),
        ("summary --wide --width 3", "--format latex"),
        ("report --out report.pdf", "should end in .html"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(folder, arguments, message):
    command, *options = arguments.split()
    assert message in str(CliRunner().invoke(app, [command, folder, *options]).exception)


def test_report_prints_its_path(folder, tmp_path):
    assert CliRunner().invoke(app, ["report", folder]).stdout == f"{tmp_path / 'report.html'}\n"


def test_the_manuals_other_readers_work_in_any_folder(tmp_path):
    folder = tmp_path / "seed=7" / "x"
    make_run(folder, grid(n=[1, 2], sigma2=[1.0]), lambda point, label, seed: 1.0 * seed, parts=2)
    (folder / "results" / ".DS_Store").write_bytes(b"Bud1")
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    names = {}
    exec(
        manual.rpartition("```python")[2].partition("```")[0].replace("runs/rates", folder.as_posix()), names
    )
    for reader in ("in_pandas", "in_polars"):
        assert sorted(names[reader]["seed"]) == sorted([0, 1, 2, 3] * 4)
    assert sorted(names["in_duckdb"].df()["seed"]) == sorted([0, 1, 2, 3] * 4)
