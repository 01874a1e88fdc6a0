"""Users' own tasks, metrics and models, and studies with several models."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import lpmsim
from lpmsim import InputError, run_sweep
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from tests.engine.studies import command, rows, study

OWN = Path(__file__).with_name("own_study.py")


def own(name):
    return f"{OWN}:{name}"


def power_study(seeds, estimator="density_test", **keys):
    model = {"name": own("two_graphs"), "shift": [0.0, 0.2]}
    return study([own(estimator)], seeds, model, task=own("equality"), **keys)


def score(tables, point=0, replicate=0, variant=0):
    plan = make_plan(tables)
    return Cell(plan, point, replicate).score(plan.variants[variant])


def test_a_test_has_its_size_and_power(tmp_path):
    run = run_sweep(power_study(400, level=[0.05, 0.2]), tmp_path, workers=1)
    found = {(line["shift"], line["level"]): line["mean"] for line in run.summary().to_pylist()}
    for level in (0.05, 0.2):
        assert abs(found[0.0, level] - level) < 4 * math.sqrt(level * (1 - level) / 400)
        assert found[0.2, level] > 0.99
    assert run.table["edges"].null_count == 0
    assert (
        "reject 0.0 (as stored)"
        in command("replay", tmp_path, "--at", "shift=0", "--at", "level=0.05").stdout
    )


def test_a_share_is_not_precise_at_none_of_twenty(tmp_path):
    run = run_sweep(power_study({"se": 0.01, "min": 20, "max": 1000}, "never"), tmp_path, workers=1)
    counts = set(run.summary()["ok"].to_pylist())
    assert counts == {153}  # the first round past sqrt(2) / 0.01


def test_an_absolute_precision_on_a_chosen_metric(tmp_path):
    run = run_sweep(power_study({"se": 0.03, "metric": "p_value"}), tmp_path, workers=1)
    null, shifted = run.summary("p_value").to_pylist()
    assert null["mcse"] <= 0.03 < null["mcse"] * math.sqrt(1.5 * 1.2)
    assert shifted["ok"] == 20


def test_own_and_scikit_learns_metrics_score_every_estimator():
    metrics = [own("worst"), "sklearn.metrics:mean_squared_error", "mse"]
    for variant in (0, 1):
        found = score(study(metrics=metrics), variant=variant).metrics
        assert found["mean_squared_error"] == pytest.approx(found["mse"])
        assert found["worst"] ** 2 >= found["mse"]
    declared = make_plan(study(metrics=metrics)).metrics
    assert (declared["worst"].better, declared["mean_squared_error"].better) == (None, "lower")


def test_a_task_guards_its_data_and_its_truth():
    plan = make_plan(study([own("meddler"), own("seer"), own("spy")], task=own("meddled")))
    cell = Cell(plan, 0, 0)
    meddler, seer, spy = plan.variants
    assert cell.score(meddler).metrics == cell.score(meddler).metrics
    assert cell.score(seer).metrics == {"gap": abs(cell.sample.f.sum())}
    with pytest.raises(TypeError, match="truth"):
        cell.score(spy)


def test_infinite_extras_are_stored(tmp_path):
    run = run_sweep(study([own("unbounded")], 10), tmp_path, workers=1)
    extras = [json.loads(text, parse_constant=pytest.fail) for text in run.table["extras"].to_pylist()]
    assert {each["odds"] for each in extras} == {1.0, math.inf}
    assert {each["Infinity, "] for each in extras} == {-math.inf}


def test_bare_decorators_and_a_plain_theta_work():
    assert score(study([own("bare")])).metrics["mse"] > 0
    graphon = study([own("flat")], model={"name": own("dense_theta")}, task="graphon")
    assert score(graphon).metrics["mse"] == pytest.approx(0.25**2)


def test_a_models_parameter_keeps_its_column_from_the_task(tmp_path):
    def ring(rng, *, holdout: int = 3, uncovered: int = 4):
        return lpmsim.draw_sample("lpm", n=30)

    run = run_sweep(study(["mean"], 1, {"name": ring}, holdout=[0.3, 0.5]), tmp_path, workers=1)
    [first, _] = run.table.to_pylist()
    assert [first[key] for key in ("holdout", "uncovered", "task_holdout", "task_uncovered")] == [
        3,
        4,
        0.3,
        0,
    ]


def test_an_untrue_loo_leaves_no_row(tmp_path):
    with pytest.raises(InputError, match=r"leaky fails a check.*own label"):
        run_sweep(study(["gnw", own("leaky")], 30, scoring="loo"), tmp_path, workers=1)
    assert "leaky" not in lpmsim.load(tmp_path).table["estimator"].to_pylist()


def test_check_follows_the_task():
    assert lpmsim.check_estimator(own("density_test"), own("equality"), own("two_graphs")) == []
    with pytest.raises(InputError, match="--model"):
        lpmsim.check_estimator(own("density_test"), own("equality"))
    [problem] = lpmsim.check_estimator(lambda a, b, rng: "yes", own("equality"), own("two_graphs"))
    assert "TypeError" in problem


def test_each_of_several_models_has_the_rows_of_its_own_study(tmp_path):
    line = {"name": "lpm", "label": "line", "n": 40, "h_g": [0.1, 0.3]}
    ring = {"name": f"{OWN.with_name('methods.py')}:ring", "n": [12, 20], "spread": 2}
    both = rows(run_sweep(study(model=[line, ring], holdout=[0.2, 0.5]), tmp_path / "both", workers=1))
    assert {(row["model"], row["h_g"], row["spread"]) for row in both} == {
        ("line", 0.1, None),
        ("line", 0.3, None),
        ("ring", None, 2.0),
    }
    alone = rows(run_sweep(study(model=line, holdout=0.5), tmp_path / "grown", workers=1))
    assert all(any(row.items() <= other.items() for other in both) for row in alone)
    assert (
        rows(run_sweep(study(model=[line, ring], holdout=[0.2, 0.5]), tmp_path / "grown", workers=1)) == both
    )


@pytest.mark.parametrize(
    "model", [{"name": "lpm", "n": 60, "h_g": {"of": "n", "power": -0.5}}, {"name": "sbm"}]
)
def test_a_drawn_sample_is_that_of_the_studys_replicate(model):
    theirs = Cell(make_plan(study(["mean"], model=model, seed=4)), 0, 2).sample
    ours = lpmsim.draw_sample(model["name"], 2, seed=4, **{k: v for k, v in model.items() if k != "name"})
    assert np.array_equal(ours.graph.indices, theirs.graph.indices)
    assert len(repr(ours)) < 200


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [({}, {}, 0.7), ({"level": 0.5}, {}, 0.5), ({"level": 0.5}, {"level": 0.6}, 0.6)],
)
def test_an_option_takes_what_the_task_offers_unless_it_is_set(keys, options, expected):
    def echo(graph, labels, rng, *, level: float = 0.7, covariates=None):
        return {"values": np.zeros(graph.n), "extras": {"level": level, "columns": covariates.shape[1]}}

    tables = study([{"name": echo, **options}], model={"name": "lpm", "n": 20, "covariates": 2}, **keys)
    assert score(tables).extras == {"level": expected, "columns": 2}


def test_a_renamed_function_is_pointed_out(tmp_path, capsys):
    for name in "old", "new":
        (tmp_path / "mine.py").write_text(f"def {name}(graph, labels, rng):\n    return graph.degrees\n")
        run_sweep(study([f"{tmp_path / 'mine.py'}:{name}"], 1), tmp_path / "run", 1)
    assert "old has left the study" in capsys.readouterr().err
