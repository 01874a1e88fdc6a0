"""`lpmsim predict`, from files to files."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from lpmsim import InputError
from lpmsim.cli.app import app

NAMES = ["007", "7", "@ann", "-5", "Lee, Zoë", "C#", "node", "=1+1", "@SUM(A1)", "NA"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"source": NAMES, "target": np.roll(NAMES, 1)}).to_csv("ring.csv", index=False)
    pd.DataFrame({"who": [*NAMES[1:], "solo"], "score": range(10)}).to_csv("scores.csv", sep=";")
    return tmp_path


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_predictions_keep_names_but_no_formula(folder):
    result = run("predict ring.csv scores.csv --estimator gnw")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["node", "prediction", "lower", "upper", "informed", "label"]
    by_name = {row[0]: row[1:] for row in rows}
    assert set(by_name) == {*NAMES[:7], "'=1+1", "'@SUM(A1)", "NA", "solo"}
    assert (by_name["007"][0], by_name["007"][3:]) == ("4", ["true", ""])
    assert (by_name["solo"][0], by_name["solo"][3:]) == ("4.5", ["false", "9"])
    assert "apostrophe" in result.stderr

    result = run("predict ring.csv scores.csv --out new/predictions.parquet")
    assert set(pd.read_parquet(folder / "new/predictions.parquet")["node"]) == {*NAMES, "solo"}
    assert [line.split()[0] for line in result.stdout.splitlines()[2:6]] == [
        "auto",
        "laplacian",
        "gnw",
        "mean",
    ]


def test_a_plug_in_takes_options(folder):
    (folder / "mine.py").write_text(
        "def flat(graph, labels, rng, *, at: int = 0):\n    return [at] * graph.n\n"
    )
    run("predict ring.csv scores.csv --estimator mine.py:flat --set at=3 --out flat.csv")
    assert set(pd.read_csv("flat.csv")["prediction"]) == {3}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict absent.csv scores.csv --out scores.csv", "scores.csv exists already"),
        ("predict absent.csv scores.csv --out ring.csv/out.csv", "cannot write"),
        ("predict absent.csv scores.csv --out out.xlsx", "should end in .csv or .parquet"),
        ("predict absent.csv scores.csv --estimator gwn", "Did you mean 'gnw'"),
        ("predict absent.csv scores.csv --level 90", "between 0 and 1"),
        ("predict absent.csv scores.csv --plot taken.png", "taken.png exists already"),
    ],
)
def test_mistakes_are_found_before_any_file_is_read(folder, line, message):
    (folder / "taken.png").write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=message):
        run(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_covariates_and_a_picture(folder):
    nodes = pd.DataFrame(
        {"who": NAMES, "sick": ["$y$", "n"] * 5, "kind": list("ababababab"), "age": [*range(9), None]}
    )
    nodes.to_csv("nodes.csv", index=False)
    result = run(
        "predict ring.csv nodes.csv --column sick --covariates kind,age --estimator linear --plot map.png"
    )
    assert "AUC" in result.stderr
    assert sorted(pd.read_csv(io.StringIO(result.stdout))["prediction"].round(6)) == [0] * 5 + [1] * 5
    assert (folder / "map.png").read_bytes().startswith(b"\x89PNG")
