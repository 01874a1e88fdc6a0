"""Summaries, digests and figures follow what a task declares of its metrics."""

import re
from pathlib import Path

import numpy as np
import pytest

import lpmsim.analysis
from lpmsim import InputError, Metric
from lpmsim.analysis.summary import notes_of
from lpmsim.analysis.tables import format_table
from tests.analysis.folders import grid, make_run

pytestmark = pytest.mark.filterwarnings("error")


def rejections(folder, metric, ones=(0, 2, 60)):
    return make_run(
        folder, grid(ones=ones), lambda p, label, seed: float(seed < p["ones"]), seeds=60, metrics=[metric]
    )


def test_the_analysis_names_no_metric_or_estimator():
    for path in Path(lpmsim.analysis.__file__).parent.glob("*.*"):
        assert not re.search(r"mse\b|gnw|uncovered", path.read_text(encoding="utf-8"), re.IGNORECASE), path


def test_a_metric_of_zeros_and_ones_gets_binomial_intervals(tmp_path):
    run = rejections(tmp_path, Metric("reject"))
    table = run.summary(ci=0.95, rse=0.01, versus="a", where={"estimator": "b"})
    np.testing.assert_allclose(table["low"], [0, 0.00406, 0.94037], atol=1e-5)
    np.testing.assert_allclose(table["high"], [0.05963, 0.11528, 1], atol=1e-5)
    assert all(0.03 < high < 0.06 for high in table["difference_high"].to_pylist())  # though no pair differs
    assert table["ratio_high"][1].as_py() > 2
    assert table["seeds_needed"][2].as_py() > 200
    assert "0.000 0.000 0.000 0.060" in " ".join(run.digest().split())


def test_so_does_an_extra_but_not_a_metric_that_is_no_share(tmp_path):
    run = make_run(tmp_path, [{"n": 5}], lambda *cell: {"mse": 0.0, "components": 1, "extras": '{"done": 1}'})
    assert run.summary("done", ci=0.9)["low"][0].as_py() == pytest.approx(0.05**0.25)
    assert run.summary(ci=0.9)["high"][0].as_py() == 0
    assert run.summary("components", ci=0.9)["low"][0].as_py() == 1


def test_other_shares_stay_between_0_and_1(tmp_path):
    values, metric = [0.5, 1.0, 1.0, 1.0], Metric("covered", share=True)
    run = make_run(tmp_path, grid(n=[1, 2]), lambda p, label, seed: values[seed], metrics=[metric])
    assert set(run.summary(ci=0.95)["high"].to_pylist()) == {1}
    assert run.plot().axes[0].collections[0].get_paths()[0].vertices[:, 1].max() == 1


def test_a_power_curve_runs_from_0_to_1_with_binomial_bands(tmp_path):
    figure = rejections(tmp_path, Metric("reject"), ones=(3, 30, 60)).plot()
    [axes] = figure.axes
    assert (axes.get_yscale(), axes.get_ylim()) == ("linear", pytest.approx((0, 1), abs=0.03))
    x, y = axes.collections[0].get_paths()[0].vertices.T
    assert y[x == 60].min() == pytest.approx(0.94037, abs=1e-5)
    assert "binomial" in figure.get_suptitle()


def test_infinite_values_are_shown_as_infinite(tmp_path):
    def outcome(point, label, seed):
        value = np.inf if point["n"] == 2 and seed < 2 else 1.0 + seed
        return {"mse": value, "extras": f'{{"ratio": {"1e999" if value == np.inf else 1}}}'}

    run = make_run(tmp_path, grid(n=[1, 2, 3]), outcome)
    for metric in ("mse", "ratio"):
        table = run.summary(metric, versus="a", where={"n": 2, "estimator": "b"})
        [line] = table.select(["mean", "mcse", "ok", "pairs", "difference"]).to_pylist()
        assert list(line.values()) == [np.inf, None, 4, 4, None]
        assert notes_of(table) == [f"{metric} is infinite in 2 rows"]
        assert ",inf," in format_table(table, "csv")
    assert " inf " in run.digest()
    figure = run.plot()
    assert "infinite mean" in [text.get_text() for text in figure.legends[0].get_texts()]
    assert [list(line.get_xdata()) for line in figure.axes[0].lines if "infty" in line.get_marker()] == [
        [2]
    ] * 2
    assert figure.axes[0].get_yscale() == "log"


@pytest.mark.parametrize(("better", "shown"), [("lower", ["1"]), ("higher", ["29"]), (None, ["1", "29"])])
def test_a_digest_shows_the_best_by_the_metrics_direction(tmp_path, better, shown):
    run = make_run(
        tmp_path,
        grid(n=range(1, 30)),
        lambda p, label, seed: p["n"],
        ["a"],
        metrics=[Metric("score", better)],
    )
    assert [line.split()[0] for line in run.digest().splitlines()[3:]] == shown


def test_bias_comes_from_the_declared_signed_error(tmp_path):
    metrics = [Metric("loss"), Metric("miss", signed_error=True)]
    run = make_run(tmp_path / "a", [{"n": 5}], lambda *cell: {"loss": 4.0, "miss": -2.0}, metrics=metrics)
    assert run.summary(bias=True)["bias"].to_pylist() == [-2, -2]
    with pytest.raises(InputError, match="declares none"):
        make_run(tmp_path / "b", [{"n": 5}], lambda *cell: 2.0, metrics=[Metric("error")]).summary(bias=True)
