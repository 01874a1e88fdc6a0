"""Studies become the right grids, and bad ones are refused by name before any work."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmsim import InputError
from lpmsim.engine.plan import make_plan
from lpmsim.engine.study import bundled_studies
from tests.engine.studies import method, study


def lpm(**parameters):
    return study(model={"name": "lpm", **parameters})


def column(plan, name):
    return [values[name] for values in plan.point_values]


def test_lists_and_ranges_make_axes():
    plan = make_plan(lpm(n={"from": 100, "to": 400, "points": 3, "scale": "log"}, link=["box", "gaussian"]))
    assert plan.models[0].grid.axes == ["n", "link"]
    assert column(plan, "n") == [100, 100, 200, 200, 400, 400]
    assert plan.parameter_types["n"] == "int64"


def test_a_range_gives_the_values_that_users_would_type():
    spaced = make_plan(lpm(h_g={"from": 0.1, "to": 0.7, "points": 7}))
    assert spaced.point_ids == make_plan(lpm(h_g=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7])).point_ids


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sampled_from([1, 1.0, 0.5, 2, 0.25]), min_size=1), st.randoms())
def test_a_point_is_known_by_its_values_alone(values, random):
    shuffled = random.sample(values, len(values))
    first, second = make_plan(lpm(h_g=values, n=50)), make_plan(lpm(n=50, h_g=shuffled))
    assert sorted(first.point_ids) == sorted(second.point_ids)
    assert len(first.points) == len(set(values))


def test_parameters_follow_one_another():
    plan = make_plan(lpm(n=[100, 10_000], alpha={"of": "h_g", "times": 2}, h_g={"of": "n", "power": -0.5}))
    assert column(plan, "h_g") == [0.1, 0.01]
    assert column(plan, "alpha") == [0.2, 0.02]


def test_figure_6_spans_a_hundredfold_around_the_cross_validated_bandwidth():
    plan = make_plan("figure-6")
    assert (len(plan.points), plan.study.seeds) == (200, 20)
    tau = np.array(column(plan, "h_g")) / column(plan, "h_g_times")
    assert len(np.unique(tau.round(6))) == 4
    assert 0.03 < tau.min() < tau.max() < 0.1
    assert pickle.loads(pickle.dumps(plan)).point_ids == plan.point_ids


def test_estimator_options_make_labelled_variants():
    plan = make_plan(
        study([{"name": "enw-spectral", "q": [0.3, 0.5]}, {"name": "enw-sp", "tau": {"of": "h_g"}}])
    )
    assert [each.label for each in plan.variants] == ["enw-spectral[q=0.3]", "enw-spectral[q=0.5]", "enw-sp"]
    assert [plan.arguments(plan.variants[2], point)["tau"] for point in plan.points] == [0.1, 0.3]


def test_overrides():
    overrides = ["model.n=1000", "model.h_g=[0.05, 0.1]", "model.link=box", "estimators.enw-spectral.q=0.5"]
    plan = make_plan("figure-6", overrides)
    assert {(point["n"], point["link"]) for point in plan.point_values} == {(1000, "box")}
    assert len(plan.points) == 8
    assert plan.variants[-1].values["q"] == 0.5


def test_names_in_any_letter_case():
    plan = make_plan(study(["GNW"], model={"name": "LPM", "link": "Box"}, scoring="LOO", task="Regression"))
    assert (plan.models[0].label, plan.variants[0].label, *column(plan, "scoring")) == ("lpm", "gnw", "loo")
    assert column(plan, "link") == ["box"]


def test_numpy_values_are_welcome():
    assert column(make_plan(lpm(n=np.int64(30), h_g=np.array([0.25, 0.5]))), "h_g") == [0.25, 0.5]


def test_a_file_with_a_byte_order_mark_and_crlf(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbfestimators = ["gnw"]\r\n[model]\r\nname = "lpm"\r\nn = 77\r\n')
    plan = make_plan(path)
    assert (plan.study.name, column(plan, "n")) == ("mine", [77])


@pytest.mark.parametrize("name", bundled_studies())
def test_bundled_studies_are_valid(name):
    plan = make_plan(name)
    assert plan.study.description
    assert plan.memory.max() < 4 * 2**30


WIDE = {"from": 0.1, "to": 1, "points": 10_000}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (study(seedss=3), "'seedss'. Did you mean 'seeds'"),
        (study(seeds=0), "seeds = 0"),
        (study(seeds=True), "seeds = true"),
        (study(seeds={"rse": 0.1, "min": 9, "max": 3}), "seeds.min = 9 is above"),
        (study(scoring="looo"), "scoring 'looo'. Did you mean 'loo'"),
        (study(name="../elsewhere"), "name = "),
        (study(plot={"x": "hg"}), "plot.x 'hg'. Did you mean 'h_g'"),
        (study([]), "estimators"),
        (study(["gnww"]), "Did you mean 'gnw'"),
        (study(["gnw", "gnw"]), "two estimators are labelled 'gnw'"),
        (study([{"name": "enw-sp", "kernal": "box"}]), "enw-sp key 'kernal'. Did you mean 'kernel'"),
        (study([method("jittered")], scoring="loo"), r"does not declare.*loo=True"),
        (study([method("jitered")]), "Did you mean 'jittered'"),
        (study([method("needs_file")]), "needs_file.path is required"),
        (study(["nowhere.py:f"]), "nowhere.py not found"),
        (study([object()]), "a study cannot hold"),
        (
            study(model={"name": "sbm"}, estimators=["mean"], holdout=0.5),
            "holdout is an option of the regression task, and has no effect on graphon",
        ),
        (study(scoring="loo", holdout=0.5), "holdout"),
        (study(seeds={"max": 30}), "rse .relative. or se"),
        (study(seeds={"se": 0.1, "metric": "mes"}), "seeds.metric 'mes'. Did you mean 'mse'"),
        (study(metrics=["msee"]), "Did you mean 'mse'"),
        (study(metrics=[{**method("ramp"), "label": "h_g"}]), "has the name of a result column"),
        (study(task=method("ring")["name"]), "is not a task"),
        (study(task="communities"), "task for model lpm"),
        (study(model=[{"name": "lpm"}, {"name": "lpm", "d": 2}]), "two models are labelled 'lpm'"),
        (study(model={"name": "file", "graph": ["a", "b"], "labels": ["c", "d"]}), "one ..model.. table"),
        (study(names={"gnw": {"maths": "x"}}), "Did you mean 'math'"),
        (study(model={"name": "lmp"}), "Did you mean 'lpm'"),
        (study(model={"n": 5}), "model.name is required"),
        (lpm(hg=0.1), "'hg'. Did you mean 'h_g'"),
        (lpm(h_g=[0.1, 0]), "model.h_g = 0: should be greater than 0"),
        (lpm(h_g=float("nan")), "model.h_g = nan"),
        (lpm(alpha=1.5), "model.alpha = 1.5"),
        (lpm(n=10.5), "model.n = 10.5"),
        (lpm(h_g=[]), "model.h_g is an empty list"),
        (lpm(link="gausian"), "model.link 'gausian'. Did you mean 'gaussian'"),
        (lpm(h_g={"from": 0, "to": 1, "points": 3, "scale": "log"}), "model.h_g: a log range"),
        (lpm(h_g={"from": 0.1, "to": 1, "point": 3}), "'point'. Did you mean 'points'"),
        (lpm(h_g={"of": "tau"}), "Did you mean 'tau_cv'"),
        (lpm(h_g={"of": "alpha"}, alpha={"of": "h_g"}), "follows itself"),
        (lpm(alpha={"of": "n"}), "model.alpha = 500.0"),
        (lpm(h_g=WIDE, alpha=WIDE, sigma2=WIDE), "the limit is 100,000"),
        (study(seeds=10**12), "the limit is 50,000,000"),
        (study(["enw-sp"], model={"name": "lpm", "n": 10**6, "h_g": 1e-5}), "landmarks"),
    ],
)
def test_bad_studies_are_refused_by_name(tables, message):
    with pytest.raises(InputError, match=message):
        make_plan(tables).memory  # noqa: B018
