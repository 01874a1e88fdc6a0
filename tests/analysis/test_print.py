"""Several models in one table or figure, wide tables, display names, widths, and the map of winners."""

import re
import shutil
import subprocess
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb

from lpmsim import InputError, Metric
from lpmsim.analysis.summary import notes_of
from lpmsim.analysis.tables import format_table, select_columns
from lpmsim.core.figures import COLOURS
from lpmsim.core.text import latex_text
from tests.analysis.folders import AWKWARD, grid, make_run, noisy, three_models

pytestmark = pytest.mark.filterwarnings("error")

NAMES = {
    "a": {"math": r"\hat f_{\tau}"},
    "b": "Ours & 50% $x$",
    "share": "Hidden share",
    "plane": "The plane",
}


def marked(table):
    return [
        [key.removesuffix("_best") for key in row if key.endswith("_best") and row[key]]
        for row in table.to_pylist()
    ]


def test_several_models_make_one_table_in_the_studys_order(tmp_path):
    run = three_models(tmp_path)
    table = run.summary()
    assert table.column_names[:5] == [
        "model",
        "h",
        "share",
        "degree",
        "estimator",
    ]  # n only tells models apart
    assert list(dict.fromkeys(table["model"].to_pylist())) == ["plane", "blocks", "incomes"]
    assert len(run.summary(where={"h": 0.1, "estimator": "a"})) == 4 + 8 + 4
    assert run.summary(slope="degree")["model"].to_pylist() == ["blocks"] * 8
    assert run.summary(slope="share").column_names[:4] == ["model", "h", "degree", "estimator"]


def test_models_share_x_if_they_can_and_y_only_on_one_scale(tmp_path):
    figure = three_models(tmp_path / "a").plot()
    titles = ["plane, h = 0.1", "plane, h = 0.2", "blocks, degree = 10", "blocks, degree = 30", "incomes"]
    assert [axes.get_title() for axes in figure.axes] == titles
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    assert figure.axes[0].get_ylim()[1] < 100 < figure.axes[4].get_ylim()[0]
    alike = three_models(tmp_path / "b", noisy()).plot(where={"share": 0.2})
    assert [axes.get_xlabel() for axes in alike.axes] == ["h", "degree", "estimator"]
    assert len({axes.get_ylim() for axes in alike.axes}) == 1


def test_a_parameter_may_be_tied_in_one_model_and_free_in_another(tmp_path):
    tied = [{"model": "tied", "n": n, "h": 1 / n, "h_times": 1.0, "h_power": -1.0} for n in (10, 20, 40)]
    run = make_run(tmp_path, tied + grid(model=["free"], n=[10], h=[0.1, 0.2]), noisy(), follows={"h": "n"})
    assert run.plot().axes[1].get_xlabel() == "h"


def test_data_sets_in_one_model_get_an_axis_each(tmp_path):
    run = make_run(
        tmp_path, grid(column=["age", "income"]), lambda p, *_: 1e8 if p["column"] == "income" else 9.0
    )
    age, income = run.plot().axes
    assert age.get_ylim()[1] < 100 < income.get_ylim()[0]


@pytest.mark.parametrize(
    ("better", "expected"), [("lower", ["best", "level"]), ("higher", ["far"]), (None, [])]
)
def test_the_best_is_marked_with_any_that_pairing_cannot_tell_from_it(tmp_path, better, expected):
    def outcome(point, label, seed):  # replicates differ far more than estimators do
        return (
            10.0 * seed + {"best": 0, "level": 0.2 + (-1) ** seed, "close": 0.1 + seed / 100, "far": 9}[label]
        )

    labels = ["far", "best", "close", "level"]
    run = make_run(tmp_path, [{"n": 5}], outcome, labels, seeds=10, metrics=[Metric("score", better)])
    table = run.summary(wide=True)
    assert marked(table) == [expected]
    assert [table[label][0].as_py() for label in labels] == run.summary()["mean"].to_pylist()
    assert format_table(table, "latex").count(r"\textbf") == len(expected)
    assert format_table(table, "markdown").count("**") == 2 * len(expected)
    assert better or "no best is marked" in notes_of(table)[0]


def test_skipping_hard_replicates_or_being_infinite_wins_nothing(tmp_path):
    def outcome(point, label, seed):
        if label == "lost" or (label == "shy" and seed > 4):
            return {"status": "skipped"}
        return {"shy": 1.0, "honest": 0.0, "wild": np.inf}[label] + 10 * seed

    table = make_run(tmp_path, [{"n": 5}], outcome, ["shy", "honest", "wild", "lost"], 10).summary(wide=True)
    assert marked(table) == [["honest"]]
    assert format_table(table).splitlines()[1].split() == ["21.0+", "(7.1)", "*45.0", "(9.6)", "inf", "-"]


def test_metrics_stand_side_by_side_and_columns_never_clash(tmp_path):
    run = make_run(tmp_path, grid(n=[1, 2]), lambda p, label, seed: {"mse": 1.0, "tau": 2.0}, ["n", "mean"])
    table = run.summary(["mse", "tau"], wide=True)
    assert (table["mse n"].to_pylist(), table["tau mean"].to_pylist()) == ([1, 1], [2, 2])
    assert r"\multicolumn{2}{c}{mse} & \multicolumn{2}{c}{tau}" in format_table(table, "latex")
    assert format_table(select_columns(run.summary(wide=True), ["n", "mse mean"])).split()[:3] == [
        "n",
        "mean",
        "1",
    ]


def test_display_names_are_text_unless_they_ask_for_mathematics(tmp_path):
    names = NAMES | {"q": {"math": "q_0"}, "mean": "Global mean", "c": "C"}
    run = three_models(tmp_path, None, ["a", "b", "mean", ("c", {"q": 0.5})], names=names)
    for wide in (False, True):
        table = run.summary(wide=wide)
        latex = format_table(table, "latex", 20 if wide else None)
        for name in (
            r"$\hat f_{\tau}$",
            latex_text(NAMES["b"]),
            "Hidden share",
            "The plane",
            "C{[}$q_0$=0.5{]}",
        ):
            assert name in latex
        assert "Hidden" not in format_table(table, "csv")
    assert " mean " in format_table(run.summary()).splitlines()[0]
    figure = run.plot(where={"model": "plane"})
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == [
        r"$\hat f_{\tau}$",
        r"Ours & 50% \$x\$",
    ]
    assert (figure.axes[0].get_title(), figure.axes[0].get_xlabel()) == ("The plane, h = 0.1", "Hidden share")


def test_a_misspelt_display_name_is_pointed_out(tmp_path):
    run = make_run(tmp_path, grid(sigma2=[1, 2]), noisy(), names={"sigma": "Noise", "a": "A", "xyz": "Extra"})
    assert notes_of(run.summary()) == ["[names] has sigma, which names nothing: did you mean sigma2?"]


def test_files_on_an_axis_are_told_apart(tmp_path):
    run = make_run(tmp_path, grid(graph=[f"my/data/{name}/edges.csv" for name in ("blogs", "cora")]), noisy())
    assert [label.get_text() for label in run.plot().axes[0].get_xticklabels()] == ["blogs", "cora"]


def test_mathematics_that_a_figure_cannot_draw_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot draw the mathematics"):
        make_run(tmp_path, [{"n": 5}], noisy(), names={"a": {"math": r"\nonsense{"}}).plot()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_wide_tables_compile_within_the_text_width(tmp_path):
    rng = np.random.default_rng(0)

    def outcome(point, label, seed):
        return {"mse": rng.gamma(8) / 80, "tau": rng.normal() * 1e-9, "seconds": rng.random()}

    labels = ["a", "b", "residual-propagation", ("enw-spectral", {"q": 0.5}), *AWKWARD]
    run = three_models(tmp_path / "run", outcome, labels, names=NAMES)
    boxes = [
        format_table(run.summary(metrics, wide=True, ci=ci, where=where), "latex")
        for metrics, ci in ((["mse"], None), (["mse", "seconds"], None), (["mse", "tau"], 0.9))
        for where in (None, {"estimator": ["a", "b"]}, {"estimator": ["a", "b", labels[2], "enw-spectral"]})
    ]
    every_letter = latex_text("".join(map(chr, [*range(0xA1, 0x180), *range(0x391, 0x3CA), 0x2013, 0x2264])))
    body = (
        "".join(rf"\sbox0{{{box}}}\typeout{{WIDTH \the\wd0}}" for box in boxes) + rf"\sbox0{{{every_letter}}}"
    )
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "a.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "a.tex"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
    )
    assert done.returncode == 0, done.stdout[-2000:]
    widths = list(map(float, re.findall(r"WIDTH ([\d.]+)pt", done.stdout)))
    assert len(widths) == len(boxes)
    assert max(widths) <= 4.5 * 72.27


@pytest.mark.parametrize("options", [{}, {"x": "estimator", "where": {"share": 0.2}}, {"winners": True}])
def test_nothing_collides_or_is_cut_at_a_columns_width(tmp_path, options):
    labels = [
        "a",
        "b",
        "a very long name for a method, which goes on and on and on",
        ("enw-spectral", {"q": 0.5}),
    ]
    figure = three_models(tmp_path, None, labels, names=NAMES).plot(width=3.4, **options)
    FigureCanvasAgg(figure).draw()
    texts = [*figure.legends[0].get_texts(), *figure.texts]
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
        assert min(axes.bbox.size) / figure.dpi > 0.8
    boxes = {text: text.get_window_extent() for text in texts if text.get_text()}
    assert figure.get_figwidth() == 3.4
    assert min(text.get_fontsize() for text in boxes) >= 7
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes.values())
    assert not [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]


def test_the_map_colours_each_cell_by_its_winner_and_pales_a_tie(tmp_path):
    def outcome(point, label, seed):
        lead = point["x"] - point["y"] or 0.1 + (-1) ** seed
        return 10.0 + (label == "b") * lead

    run = make_run(tmp_path, grid(y=[1, 2], x=[1, 2, 3], z=[0, 1]), outcome)
    figure = run.plot(winners=True, y="y")
    assert [axes.get_title() for axes in figure.axes] == ["z = 0", "z = 1"]
    picture = figure.axes[0].images[0].get_array()
    np.testing.assert_allclose(picture[[0, 1], [2, 0]], [to_rgb(COLOURS[0]), to_rgb(COLOURS[1])])
    assert picture[0, 0].min() > 0.6
    with pytest.raises(InputError, match="two different axes"):
        run.plot(winners=True, where={"y": 1, "z": 0})
    with pytest.raises(InputError, match="nothing wins"):
        run.plot(winners=True, metric="tau")
