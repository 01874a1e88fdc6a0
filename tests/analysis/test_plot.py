import io
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from PIL import Image

import lpmsim
from lpmsim import InputError
from lpmsim.core.figures import line_style
from tests.analysis.folders import AWKWARD, figure_6, grid, make_run, noisy, rate_points

pytestmark = pytest.mark.filterwarnings("error")


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def titles(figure):
    return [axes.get_title() for axes in figure.axes]


@pytest.fixture
def small(tmp_path):
    return make_run(tmp_path / "run", [{"n": 5}], noisy())


def test_figure_6_has_h_g_on_x_four_panels_and_a_mark_at_tau_cv(tmp_path):
    run = figure_6(tmp_path)
    figure = run.plot()
    assert titles(figure) == [f"m = {m}, sigma2 = {sigma2}" for m in (1, 2) for sigma2 in (0.5, 1.5)]
    assert legend(figure) == ["a", "b", "tau_cv"]
    axes = figure.axes[3]
    assert (axes.get_xlabel(), axes.get_xscale(), axes.get_yscale()) == ("h_g", "log", "log")
    assert axes.lines[-1].get_xdata()[0] == pytest.approx(0.075)
    shown = run.summary(where={"m": 2, "sigma2": 1.5, "estimator": "a"})
    np.testing.assert_array_equal(axes.lines[0].get_data(), [shown["h_g"], shown["mean"]])
    band = next(each for each in axes.collections if each.get_alpha()).get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(np.max(shown["mean"].to_numpy() + 2 * shown["mcse"].to_numpy()))


def test_a_follower_of_n_makes_no_panels_and_a_rate_has_its_slope(tmp_path):
    [axes] = make_run(tmp_path, rate_points(), noisy(), axes=["n"], follows={"h_g": "n"}).plot(rate=-0.5).axes
    assert axes.get_xlabel() == "n (h_g changing with it)"
    rise = np.diff(np.log(axes.lines[-1].get_data()))
    assert rise[1] / rise[0] == pytest.approx(-0.5)


def test_a_derived_parameter_makes_no_panels_but_a_changed_one_does(tmp_path):
    derived = [{"n": n, "alpha": 1 / n} for n in (1, 2, 3, 4)]
    assert len(make_run(tmp_path / "a", derived, noisy(), axes=["n"]).plot().axes) == 1
    changed = [{"n": n, "alpha": 0.5 if n < 3 else 1.0} for n in (1, 2, 3, 4)]
    assert titles(make_run(tmp_path / "b", changed, noisy(), axes=["n"]).plot()) == [
        "alpha = 0.5",
        "alpha = 1",
    ]


def test_an_option_on_x_gives_level_lines_to_estimators_without_it(tmp_path):
    options = grid(delta=[0, 1], tau_times=[0.5, 1.0, 2.0])
    estimators = ["gnw", *(("nw", each) for each in options), ("nw", {"delta": 1, "tau_times": "cv"})]
    figure = make_run(tmp_path, [{"n": 5}], noisy(), estimators, plot={"x": "tau"}).plot()
    assert legend(figure) == ["gnw", "nw[delta=0]", "nw[delta=1, tau_times=cv]", "nw[delta=1]"]
    assert [np.ptp(line.get_ydata()) == 0 for line in figure.axes[0].lines] == [True, False, True, False]


@pytest.mark.parametrize(
    ("points", "ticks"),
    [
        ([{"n": 5}], ["a", "b"]),
        (grid(link=["box", None]), ["box", "none"]),
        (grid(k=[2, None]), ["2", "none"]),
    ],
)
def test_text_null_and_absent_axes_become_categories(tmp_path, points, ticks):
    [axes] = make_run(tmp_path, points, noisy()).plot().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ticks


def test_the_studys_x_gives_way_if_it_is_held_fixed_but_not_if_it_is_misspelt(tmp_path):
    points = grid(n=[1, 2], h_g=[0.1])
    assert make_run(tmp_path / "a", points, noisy(), plot={"x": "h_g"}).plot().axes[0].get_xlabel() == "n"
    with pytest.raises(InputError, match="Did you mean 'n'"):
        make_run(tmp_path / "b", points, noisy(), plot={"x": "nn"}).plot()


def test_values_that_are_not_positive_get_linear_axes(tmp_path):
    run = make_run(tmp_path, grid(sigma2=[0.0, 1.0]), lambda point, label, seed: seed - 9.0)
    [axes] = run.plot().axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear")
    with pytest.raises(InputError, match="log axes"):
        run.plot(rate=-1)


@pytest.mark.parametrize(("values", "scale"), [([0.2, 0.5, 0.8, 0.9], "linear"), ([0.02, 0.1, 0.3], "log")])
def test_shares_get_the_axis_that_spreads_them_better(values, scale, tmp_path):
    [axes] = make_run(tmp_path, grid(sigma2=values), lambda point, label, seed: 2.0 + seed).plot().axes
    assert axes.get_xscale() == scale


def test_an_estimator_that_is_always_0_leaves_the_axis_logarithmic(tmp_path):
    figure = make_run(tmp_path, grid(n=[1, 2]), lambda point, label, seed: float(label == "b")).plot()
    assert figure.axes[0].get_yscale() == "log"
    assert "always 0, and not drawn: a" in figure.get_suptitle()


def test_a_figure_says_what_it_leaves_out(tmp_path):
    labels = [f"e{number}" for number in range(13)]
    run = make_run(tmp_path, grid(n=[1, 2], m=range(14)), noisy(), labels, seeds=1, planned_rows=728)
    figure = run.plot(x="n")
    caption = " ".join(figure.get_suptitle().split())
    assert len(figure.axes) == 12
    assert all(note in caption for note in ("12 of 14 panels", "12 of 13 estimators", "364 of 728 rows"))


def test_lost_replicates_are_in_view(tmp_path):
    def outcome(point, label, seed):
        return (
            {"status": "failed"}
            if label == "b"
            else {"status": "skipped"}
            if seed == point["n"] == 1
            else 1.0
        )

    figure = make_run(tmp_path, grid(n=[1, 2]), outcome, seeds=5).plot(tmp_path / "figure.png")
    assert legend(figure) == ["a (10% skipped)", "b (100% failed)", "some replicates missing"]
    assert "5% skipped, 50% failed" in figure.get_suptitle()
    assert [list(line.get_xdata()) for line in figure.axes[0].lines if line.get_marker() == "x"] == [[1]]


def test_versus_shows_paired_ratios_in_the_estimators_own_colour(tmp_path):
    run = make_run(
        tmp_path, grid(n=[1, 2]), lambda p, label, seed: (1 + seed) * (1 + p["n"] * (label == "b"))
    )
    line = run.plot(versus="a").axes[0].lines[0]
    assert (list(line.get_ydata()), line.get_color()) == ([2, 3], line_style(1)["color"])


def test_labels_stay_text(tmp_path):
    run = make_run(tmp_path, grid(n=[1, 2], f=["$a$", "$b^$"]), noisy(), AWKWARD, name="$x$")
    image = io.BytesIO()
    with matplotlib.rc_context():
        figure = run.plot()
        matplotlib.rcParams["svg.fonttype"] = "none"
        figure.savefig(image, format="svg")
    texts = {element.text for element in ET.fromstring(image.getvalue()).iterfind(".//{*}text")}
    assert {*AWKWARD, "f = $b^$"} <= texts


def test_no_global_state_and_a_notebook_shows_it(small):
    before = dict(matplotlib.rcParams)
    figure = small.plot()
    assert Image.open(io.BytesIO(figure._repr_png_())).width > 500
    assert figure.canvas.manager is None
    assert dict(matplotlib.rcParams) == before


def test_a_pdf_has_no_type_3_font_however_it_is_saved(small, tmp_path):
    small.plot(tmp_path / "ours.pdf").savefig(tmp_path / "theirs.pdf")
    for name in ("ours.pdf", "theirs.pdf"):
        content = (tmp_path / name).read_bytes()
        assert b"/FontFile2" in content
        assert b"/Type3" not in content


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg"])
def test_only_an_unedited_figure_of_ours_is_replaced(small, tmp_path, suffix):
    path = tmp_path / "new" / f"figure.{suffix}"
    small.plot(path)
    first = path.read_bytes()
    small.plot(path)
    assert path.read_bytes() == first
    if suffix == "png":
        Image.open(path).verify()
    for foreign in (first + b"\n", b"my notes"):
        path.write_bytes(foreign)
        with pytest.raises(InputError, match="not an unedited lpmsim figure"):
            small.plot(path)
        assert path.read_bytes() == foreign
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("run.json", "should end in"),
        ("results/a.png", "Parquet parts alone"),
        ("run.json/a.png", "cannot write"),
    ],
)
def test_a_figure_never_harms_the_run(small, name, message):
    with pytest.raises(InputError, match=message):
        small.plot(small.folder / name)


@pytest.mark.parametrize(
    ("options", "x", "labelled"),
    [({"scoring": "loo"}, None, 39), ({"holdout": 0.25, "fallback": "zero"}, None, 30), ({}, [0.3], 39)],
)
def test_the_exact_risk_follows_the_runs_labelled_nodes_and_fallback(tmp_path, options, x, labelled):
    model = {"n": 40, "sigma2": 2.0} | ({"x": x} if x else {})
    study = {"seeds": 300, "estimators": ["gnw"], **options}
    run = lpmsim.run_sweep(
        study | {"model": {"name": "lpm", "h_g": [0.01, 0.1], **model}}, tmp_path, workers=1
    )
    exact = run.plot(exact=True).axes[0].lines[-1].get_ydata()
    model |= {"labelled": labelled, "fallback": options.get("fallback", "mean")}
    assert list(exact) == [lpmsim.theory.gnw_risk(h_g=h_g, **model) for h_g in (0.01, 0.1)]
    table = run.summary()
    assert np.all(np.abs(table["mean"].to_numpy() - exact) < 4 * table["mcse"].to_numpy())


@pytest.mark.parametrize(
    ("manifest", "metric"),
    [({"fixed": {"scoring": "smooth"}}, "mse"), ({"model": "sbm"}, "mse"), ({}, "tau")],
)
def test_the_exact_risk_is_refused_where_it_does_not_hold(tmp_path, manifest, metric):
    with pytest.raises(InputError, match="exact risk"):
        make_run(tmp_path, [{"n": 5}], noisy(), **manifest).plot(exact=True, metric=metric)


def test_panels_share_one_vertical_scale(tmp_path):
    run = make_run(tmp_path, grid(n=[10, 20, 40], m=[1, 100]), lambda point, label, seed: point["m"] + seed)
    first, second = (axes.get_ylim() for axes in run.plot().axes)
    assert first == second
    assert first[0] < 2.5 < 101.5 < first[1]
