"""Users' own estimators, models, links and regression functions."""

import shutil

import numpy as np
import pytest

import lpmsim
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from lpmsim.engine.study import FOLDER
from lpmsim.plugins.sources import Sources
from lpmsim.registry import ESTIMATORS
from tests.engine import methods
from tests.engine.studies import METHODS, command, rows, study


def sample(**parameters):
    return Cell(make_plan(study(model={"name": "lpm", "n": 60, **parameters})), 0, 0).sample


def test_a_jitted_link_and_function():
    drawn = sample(link=f"{METHODS}:step_link", f=f"{METHODS}:plane", h_g=0.2)
    x = drawn.positions[:, 0]
    assert np.array_equal(drawn.graph.adjacency.toarray() + np.eye(60), abs(x[:, None] - x) <= 0.2)
    assert np.array_equal(drawn.f, x)


def test_a_parts_options_are_the_models_own():
    plan = make_plan(study(model={"name": "lpm", "n": 20, "f": ["sine", f"{METHODS}:ramp"], "slope": [3, 4]}))
    assert [point.parameters["slope"] for point in plan.points] == [None, 3.0, 4.0]
    drawn = Cell(plan, 2, 0).sample
    assert np.array_equal(drawn.f, 4 * drawn.positions[:, 0])


def test_a_package_travels_with_the_sweep(tmp_path, monkeypatch):
    package = tmp_path / "my_lab"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "constants.py").write_text("LEVEL = 50.0")
    (package / "methods.py").write_text(
        "from .constants import LEVEL\ndef flat(g, y, rng): return [LEVEL] * g.n"
    )
    monkeypatch.chdir(tmp_path)
    found = rows(lpmsim.run_sweep(study(["my_lab.methods:flat"]), "run", workers=1))
    assert all(row["estimator"] == "flat" and row["mse"] > 2000 for row in found)
    shutil.rmtree(package)
    assert "as stored" in command("replay", "run", "--at", "h_g=0.3", "--seed", 2).stdout


def test_an_installed_module_is_used_where_it_is(tmp_path):
    assert Sources(tmp_path).function("numpy.linalg:norm") is np.linalg.norm


@pytest.mark.parametrize(
    ("source", "message"),
    [("def f(:", "SyntaxError.*line 1"), ("\nimport no_such_module", "no_such_module.*mine.py, line 2")],
)
def test_a_plugin_that_does_not_import(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(lpmsim.InputError, match=message):
        Sources(tmp_path).function("mine.py:f")


def test_the_worked_example(tmp_path):
    example = FOLDER / "plug-in"
    assert lpmsim.check_estimator(f"{example}/diffusion.py:diffusion") == []
    result = command("sweep", example / "study.toml", "--seeds", 2, "--out", tmp_path, "--workers", 1)
    assert result.returncode == 0, result.stderr
    assert "diffusion[steps=8]" in result.stdout


@lpmsim.estimator(loo=True)
def mean_with_own_label(graph, labels, rng):
    return (graph.adjacency @ np.nan_to_num(labels) + np.nan_to_num(labels)) / (graph.degrees + 1)


@lpmsim.estimator(loo=True)
def median_with_own_label(graph, labels, rng):
    close = graph.adjacency.toarray() + np.eye(graph.n)
    return np.array([np.median(np.nan_to_num(labels)[row > 0]) for row in close])


@pytest.mark.parametrize(
    ("estimator", "problem"),
    [
        (methods.wrong_shape, "shape"),
        (lambda graph, labels, rng: graph.adjacency.toarray() @ labels, "no prediction"),
        (methods.raises, "ZeroDivisionError"),
        (lambda graph, labels, rng: np.random.default_rng().normal(size=graph.n), "disagree"),
        (mean_with_own_label, "own label"),
        (median_with_own_label, "own label"),
    ],
)
def test_the_contract_check_finds_faults(estimator, problem):
    assert problem in lpmsim.check_estimator(estimator)[0]


@pytest.mark.parametrize(
    ("task", "name"), [(task, name) for task, names in ESTIMATORS.items() for name in names if name != "enw"]
)
def test_built_in_estimators_meet_the_contract(task, name):
    assert lpmsim.check_estimator(name, task) == []


def test_the_contract_check_serves_graphon_estimators():
    assert lpmsim.check_estimator(lambda graph, rng: np.zeros(3), task="graphon")


def test_a_graphon_may_have_its_own_alpha_and_a_model_flat_positions(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import dataclasses, lpmsim\n"
        "def flat(x, y, *, alpha: float = 0.5): return alpha\n"
        "def line(rng):\n"
        "    drawn = lpmsim.sample_lpm(30)\n"
        "    return dataclasses.replace(drawn, positions=drawn.positions[:, 0])\n"
    )
    mine = tmp_path / "mine.py"
    complete = make_plan(
        study(["mean"], model={"name": "graphon", "n": 10, "f": f"{mine}:flat", "alpha": 1.0})
    )
    assert Cell(complete, 0, 0).sample.graph.edges == 45
    plan = make_plan(study(["block-oracle"], model={"name": f"{mine}:line"}, task="graphon"))
    assert Cell(plan, 0, 0).score(plan.variants[0]).metrics["mse"] < 0.05
