import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import lpmsim
from lpmsim import InputError
from lpmsim.analysis.summary import notes_of
from lpmsim.engine.store import writing
from tests.analysis.folders import figure_6, grid, make_run, noisy, rate_points

TAIL = ["estimator", "mean", "mcse", "ok", "skipped", "failed"]


def line(table, **keys):
    [found] = [row for row in table.to_pylist() if keys.items() <= row.items()]
    return found


def test_lines_are_sorted_by_axis_and_by_the_studys_estimators(tmp_path):
    points = grid(n=[200, 100], d=[1], h_g=[0.2, 0.1])
    run = make_run(tmp_path, points, lambda p, label, seed: p["n"] + seed, ["z", "a"], axes=["h_g", "n"])
    table = run.summary()
    assert table.column_names == ["h_g", "n", *TAIL]
    assert [tuple(row.values())[:4] for row in table.to_pylist()] == [
        (h_g, n, label, n + 1.5) for h_g in (0.1, 0.2) for n in (100, 200) for label in "za"
    ]
    np.testing.assert_allclose(table["mcse"], stats.sem(range(4)))


def test_followers_and_parameters_that_a_later_study_changed_are_axes(tmp_path):
    table = figure_6(tmp_path / "a").summary()
    assert table.column_names == ["h_g_times", "h_g", "m", "sigma2", *TAIL]
    assert table["m"].to_pylist()[:8] == [1] * 4 + [2] * 4
    run = make_run(tmp_path / "b", grid(n=[1, 2], alpha=[0.5, 1.0], m=[3]), noisy(), axes=["m", "alpha"])
    assert run.summary().column_names == ["m", "alpha", "n", *TAIL]


def test_options_are_axes_and_names_never_collide(tmp_path):
    estimators = ["gnw", ("nw", {"k": 2, "tau": "cv"}), ("nw", {"k": 3, "tau": 0.5})]
    table = make_run(tmp_path, grid(k=[1, 2], mean=[0.0, 1.0]), noisy(), estimators).summary()
    assert table.column_names == ["k", "model.mean", "estimator.k", "tau", *TAIL]
    assert table["estimator.k"].to_pylist()[:3] == [None, 2, 3]
    assert table["tau"].to_pylist()[:3] == [None, "cv", "0.5"]


def test_text_axes_sort_numbers_then_words_then_null(tmp_path):
    run = make_run(tmp_path, grid(q=[None, "auto", "10", "9"]), noisy(), ["a"])
    assert run.summary()["q"].to_pylist() == ["9", "10", "auto", None]


def test_means_and_standard_errors_use_the_same_rows_and_show_their_count(tmp_path):
    rows = [
        {"mse": 1.0, "tau": 1.0},
        {"mse": 2.0, "tau": 3.0},
        {"mse": 6.0},
        {"status": "skipped", "mse": 99.0},
        {"status": "failed"},
    ]
    run = make_run(tmp_path, [{"n": 5}], lambda p, label, seed: rows[seed], ["a"], seeds=5)
    assert list(line(run.summary()).values()) == ["a", 3.0, pytest.approx(stats.sem([1, 2, 6])), 3, 1, 1]
    assert list(line(run.summary("tau")).values()) == ["a", 2.0, 1.0, 2, 2, 1]
    assert "have no tau" in notes_of(run.summary("tau"))[0]
    assert list(line(run.summary("error")).values()) == ["a", None, None, 0, 4, 1]


def test_a_key_of_extras_is_a_metric(tmp_path):
    def outcome(point, label, seed):
        return {"extras": json.dumps({"steps": seed}) if label == "a" else None}

    run = make_run(tmp_path, [{"n": 5}], outcome, parts=3)
    assert run.summary("steps")["mean"].to_pylist() == [1.5, None]
    with pytest.raises(InputError, match="Did you mean 'steps'"):
        run.summary("step")


def test_nothing_depends_on_the_order_of_the_parts(tmp_path):
    first, second = (
        make_run(
            tmp_path / str(parts), grid(n=[1, 2, 4], m=[1, 2]), noisy(), seeds=30, parts=parts, shuffle=parts
        )
        for parts in (1, 7)
    )
    assert first.table.equals(second.table)
    assert first.table["estimator"].to_pylist()[:2] == ["a", "b"]
    assert first.digest() == second.digest()
    for options in ({"versus": "a", "ci": 0.9}, {"versus": "a", "slope": "n"}):
        assert first.summary(**options).equals(second.summary(**options))


def test_versus_pairs_common_replicates_alone(tmp_path):
    values = {"a": [1.0, 2.0, None, 4.0, 7.0], "b": [None, 3.0, 50.0, 7.0, 12.0]}

    def outcome(point, label, seed):
        return {"status": "failed"} if values[label][seed] is None else point["n"] * values[label][seed]

    run = make_run(tmp_path, grid(n=[1, 10]), outcome, seeds=5)
    row = line(run.summary(versus="a", where={"estimator": "b"}), n=10)
    assert (row["ok"], row["mean"], row["pairs"], row["difference"]) == (4, 180, 3, 30)
    assert row["difference_mcse"] == pytest.approx(stats.sem([10, 30, 50]))
    assert row["ratio"] == pytest.approx(22 / 13)
    assert line(run.summary(versus="a"), n=1, estimator="a")["difference"] is None


def test_intervals_from_summary_cover_a_known_value(tmp_path):
    rng = np.random.default_rng(0)

    def outcome(point, label, seed):  # squared errors of one node, as skewed as a study's values get
        return rng.normal(0, {"a": 1, "b": 2}[label]) ** 2

    table = make_run(tmp_path, grid(study=range(1000)), outcome, seeds=20).summary(versus="a", ci=0.95)
    table = table.take(np.arange(1, 2000, 2))
    for prefix, truth in {"": 4.0, "difference_": 3.0}.items():
        covered = (table[f"{prefix}low"].to_numpy() < truth) & (truth < table[f"{prefix}high"].to_numpy())
        assert covered.mean() == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 1000))


def test_seeds_needed_allow_for_lost_replicates(tmp_path):
    rows = [1.0, 3.0, {"status": "skipped"}, {"status": "skipped"}]
    run = make_run(tmp_path, grid(n=[0, 1]), lambda p, label, seed: rows[seed] if p["n"] else 0.0, ["a"])
    assert run.summary(rse=0.125)["seeds_needed"].to_pylist() == [None, 4 * 16]


def test_bias_and_variance_add_up_to_the_mse(tmp_path):
    errors = np.random.default_rng(0).normal(1, 2, size=50)
    run = make_run(
        tmp_path,
        [{"n": 5}],
        lambda p, label, seed: {"error": errors[seed], "mse": errors[seed] ** 2},
        ["a"],
        50,
    )
    row = line(run.summary(bias=True))
    assert (row["bias"], row["bias_mcse"]) == pytest.approx((errors.mean(), stats.sem(errors)))
    assert row["bias"] ** 2 + row["variance"] * 49 / 50 == pytest.approx(row["mean"])


def test_a_slope_moves_followers_and_keeps_other_axes(tmp_path):
    points = [point | {"d": d} for point in rate_points() for d in (1, 2)]

    def outcome(point, label, seed):
        return (1 + seed) * point["n"] ** (-2 / (2 + point["d"]))

    run = make_run(tmp_path, points, outcome, ["a"], axes=["n", "d"], follows={"h_g": "n"})
    table = run.summary(slope="n")
    assert table.column_names == ["d", "estimator", "slope", "mcse", "low", "high", "points", *TAIL[3:]]
    np.testing.assert_allclose(table["slope"], [-2 / 3, -1 / 2])
    np.testing.assert_allclose(
        table["mcse"], 0, atol=1e-12
    )  # a replicate's factor cancels only if it stays whole
    np.testing.assert_allclose(run.summary(slope="h_g")["slope"], [2, 3 / 2])


def test_a_slope_leaves_out_what_has_no_logarithm_and_says_so(tmp_path):
    run = make_run(
        tmp_path, grid(n=[0, 1, 2, 4, 8]), lambda p, label, seed: (p["n"] < 8) * p["n"] ** 2.0, ["a"]
    )
    table = run.summary(slope="n")
    assert (line(table)["slope"], line(table)["points"]) == (pytest.approx(2), 3)
    assert "left out" in notes_of(table)[0]


def test_slopes_along_an_option_and_against_a_rival(tmp_path):
    estimators = ["gnw", *(("nw", {"tau": tau}) for tau in (1, 2, 4))]
    power = {"gnw": 1, "nw[tau=1]": 1, "nw[tau=2]": 2, "nw[tau=4]": 4}
    run = make_run(tmp_path, grid(n=[2, 3]), lambda p, label, seed: p["n"] ** power[label], estimators)
    assert line(run.summary(slope="tau"), n=2, estimator="nw")["slope"] == pytest.approx(1.5)
    assert line(run.summary(slope="n", versus="gnw"), tau=4)["difference"] == pytest.approx(3)


def test_intervals_of_slopes_cover_at_their_rate(tmp_path):
    rng = np.random.default_rng(0)
    shared = rng.gamma(4, size=(600, 12))

    def outcome(point, label, seed):
        return shared[point["study"], seed] * rng.gamma(8) / point["n"]

    table = make_run(tmp_path, grid(study=range(600), n=[1, 2, 4, 8]), outcome, ["a"], 12).summary(slope="n")
    covered = (table["low"].to_numpy() < -1) & (table["high"].to_numpy() > -1)
    assert covered.mean() == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 600))


def test_where_takes_values_as_shown_and_keeps_estimators_without_the_option(tmp_path):
    estimators = ["gnw", ("nw", {"q": 0.5}), ("nw", {"q": 0.9})]
    run = make_run(tmp_path, grid(h_g=[1 / 3, 0.5, 1.0]), noisy(), estimators)
    assert run.summary(where={"h_g": "0.3333", "q": 0.9})["estimator"].to_pylist() == ["gnw", "nw[q=0.9]"]
    assert run.summary(where={"h_g": [1 / 3, 1], "estimator": "nw"})["q"].to_pylist() == [0.5, 0.9] * 2


def test_an_unfinished_run_says_how_much_is_done(tmp_path):
    run = make_run(tmp_path / "some", grid(n=[1, 2]), noisy(), planned_rows=64)
    assert notes_of(run.summary()) == [run.progress()] == ["unfinished: 16 of 64 rows (25%)"]
    assert "25%" in run.digest()
    with pytest.raises(InputError, match="25%"):
        run.summary(where={"n": 3})
    empty = make_run(tmp_path / "none", grid(n=[1, 2]), lambda *cell: None, planned_rows=64)
    assert empty.summary().column_names == ["n", *TAIL]
    assert len(empty.table) == len(empty.summary(versus="a", slope="n", where={"n": 1})) == 0


def test_a_run_keeps_the_parts_that_it_was_loaded_with(tmp_path):
    run = make_run(tmp_path, grid(n=[1, 2]), noisy())
    later = pa.Table.from_pylist([run.table.to_pylist()[0] | {"seed": 9}], run.table.schema)
    run = lpmsim.load(tmp_path)
    with writing(tmp_path) as store:
        store.add(later, [], replaces=False)
    assert (len(run.table), len(lpmsim.load(tmp_path).table)) == (16, 17)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mes"}, "Did you mean 'mse'"),
        ({"metric": "link"}, "unknown metric"),
        ({"versus": "aa"}, "Did you mean 'a'"),
        ({"slope": "nn"}, "Did you mean 'n'"),
        ({"slope": "link"}, "positive numbers"),
        ({"slope": "n", "rse": 0.1}, "cannot be combined"),
        ({"ci": 95}, "between 0 and 1"),
        ({"bias": True}, "pointwise"),
        ({"where": {"n": 3}}, "Choices: 1, 2"),
        ({"where": {"lnk": "box"}}, "Did you mean 'link'"),
    ],
)
def test_bad_requests_name_their_cause(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, grid(n=[1, 2], link=["box", "gaussian"]), noisy()).summary(**options)
