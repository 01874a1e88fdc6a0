"""predict and graphon, from files to files."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from lpmsim import Graph, InputError
from lpmsim.cli.app import app
from lpmsim.core.matrices import BlockMatrix
from lpmsim.tasks.graphon.estimate import sorted_matrices, write_fit
from lpmsim.tasks.graphon.fit import GraphonFit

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
        ("graphon absent.csv --estimator mean --out taken.npz", "taken.png exists already"),
    ],
)
def test_mistakes_are_found_before_any_file_is_read(folder, line, message):
    (folder / "taken.png").write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=message):
        run(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_graphon_writes_the_fit_and_a_figure(folder):
    assert run("graphon ring.csv --estimator mean").stdout.split() == ["ring-graphon.npz", "ring-graphon.png"]
    fit = np.load("ring-graphon.npz")
    assert fit["nodes"].tolist() == sorted(NAMES)
    np.testing.assert_allclose(fit["theta"], (1 - np.eye(10)) * 10 / 45)
    assert (folder / "ring-graphon.png").read_bytes().startswith(b"\x89PNG")

    run("graphon ring.csv --estimator mean --out theta.csv")
    theta = pd.read_csv("theta.csv", index_col=0, keep_default_na=False)
    assert list(theta.index) == list(theta.columns)
    assert theta.loc["007", "'=1+1"] == pytest.approx(10 / 45)


def test_a_large_block_model_needs_no_dense_matrix(folder):
    n = 20_000
    graph = Graph.from_edges(n, np.arange(n - 1), np.arange(1, n), tuple(map(str, range(n))))
    fit = GraphonFit.of_blocks(BlockMatrix(np.array([[0.5, 0.1], [0.1, 0.3]]), np.arange(n) % 2))
    write_fit(fit, graph, folder / "fit.npz")
    assert set(np.load("fit.npz")) == {"nodes", "order", "blocks", "levels"}
    picture = sorted_matrices(fit, graph, "title").axes[1].images[0].get_array()
    assert set(picture.round(9).ravel()) == {0.5, 0.1, 0.3}
