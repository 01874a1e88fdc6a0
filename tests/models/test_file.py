"""A real graph in a sweep."""

import shutil

import numpy as np
import pytest

import lpmsim
from lpmsim import InputError
from lpmsim.models.file import file


@pytest.fixture
def study(tmp_path):
    (tmp_path / "ring.csv").write_text("".join(f"{i},{(i + 1) % 30}\n" for i in range(30)))
    rows = "".join(f"{i},{i % 2},{'' if i == 3 else min(i, 30 - i)}\n" for i in range(30))
    (tmp_path / "labels.csv").write_text(f"node,parity,height\n{rows}")
    files = {"graph": str(tmp_path / "ring.csv"), "labels": str(tmp_path / "labels.csv")}
    model = {"name": "file", **files, "column": ["parity", "height"]}
    return {"seeds": 4, "estimators": ["gnw", "mean"], "model": model}


def test_replicates_are_random_splits_scored_on_labels(study, tmp_path):
    rows = lpmsim.run_sweep(study, tmp_path / "run", workers=1).table.to_pandas()
    assert (set(rows["status"]), set(rows["edges"]), len(rows)) == ({"ok"}, {30}, 16)
    r2 = rows.groupby(["column", "estimator"])["r2"].mean()
    assert r2["height", "gnw"] > 0.5 > 0 > r2["parity", "gnw"]
    assert rows.query("column == 'height' and estimator == 'mean'")["mse"].nunique() == 4


def test_a_bad_file_stops_the_sweep_before_it_starts(study, tmp_path):
    study["model"]["column"] = "hieght"
    with pytest.raises(InputError, match=r"^labels.csv: unknown column 'hieght'. Did you mean 'height'"):
        lpmsim.run_sweep(study, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_lists_of_both_graphs_and_labels_are_refused(study, tmp_path):
    for name in ("graph", "labels"):
        copy = shutil.copy(study["model"][name], tmp_path / f"other-{name}.csv")
        study["model"][name] = [study["model"][name], str(copy)]
    with pytest.raises(InputError, match=r"graph.*labels"):
        lpmsim.run_sweep(study, tmp_path / "run")


def test_each_task_gets_what_it_needs(tmp_path):
    (edges := tmp_path / "g.txt").write_text("70:1:2\n80:2:3\n90:3:4\n")
    (nodes := tmp_path / "y.csv").write_text("id,y,age,club\n1,0.5,30,b\n2,1.5,40,a\n4,2.5,,c\n")
    layout = {"graph": edges, "separator": ":", "source": 2, "target": 3}
    assert (file(None, "links", **layout).graph.edges, file(None, "links", **layout).labels) == (3, None)
    assert file(None, "communities", **layout, labels=nodes, column="club").blocks.tolist() == [1, 0, -1, 2]
    sample = file(None, "regression", **layout, labels=nodes, column="y", covariates="age")
    np.testing.assert_array_equal(sample.covariates[:, 0], [30, 40, np.nan, np.nan])
    with pytest.raises(InputError, match="labels is required"):
        file(None, "regression", **layout)
    with pytest.raises(InputError, match="column needs `labels`"):
        file(None, "links", **layout, column="y")
