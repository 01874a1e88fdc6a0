import csv
import io
import shutil
import subprocess

import pyarrow as pa
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from lpmsim import Metric
from lpmsim.analysis.summary import notes_of
from lpmsim.analysis.tables import format_table, select_columns
from lpmsim.core.text import latex_text
from tests.analysis.folders import AWKWARD, METRICS, grid, make_run, noisy


@pytest.fixture
def awkward(tmp_path):
    return make_run(tmp_path / "run", [{"n": 5}], noisy(), AWKWARD).summary(versus=AWKWARD[0], ci=0.9)


def test_csv_keeps_every_digit_and_no_formula(awkward):
    rows = list(csv.DictReader(io.StringIO(format_table(awkward, "csv"))))
    assert [float(row["mean"]) for row in rows] == awkward["mean"].to_pylist()
    assert [row["estimator"] for row in rows] == [
        "'" * label.startswith(("=", "@")) + label for label in AWKWARD
    ]
    assert rows[0]["difference"] == ""


def test_markdown_renders_labels_as_they_are(awkward):
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(format_table(awkward, "markdown"))
    )
    cells = [token.children for token in tokens if token.type == "inline"][:: awkward.num_columns]
    assert [[(piece.type, piece.content) for piece in cell] for cell in cells[1:]] == [
        [("text", label)] for label in AWKWARD
    ]


def test_terminal_columns_line_up_and_control_characters_are_spelt_out():
    lines = format_table(
        pa.table({"name": ["\x1b[2J\n", "\u4e2d\u6587", "[red]x"], "n": [1, 20, 300]})
    ).splitlines()
    assert [line.split()[0] for line in lines] == ["name", r"\x1b[2J\n", "\u4e2d\u6587", "[red]x"]
    assert len(set(map(cell_len, lines))) == 1


@pytest.mark.parametrize(
    ("mean", "mcse", "plain", "latex"),
    [
        (0.0123456, 0.000789, "0.01235 0.00079", "0.01235 (0.00079)"),
        (-1234.56, 12.3, "-1235 12", "$-1235$ (12)"),
        (-0.0001, 0.5, "0.00 0.50", "0.00 (0.50)"),
        (1.23456e-9, 4.56e-11, "1.235e-09 4.6e-11", r"$1.235 \times 10^{-9}$ ($4.6 \times 10^{-11}$)"),
        (0.1234567, 1e-18, "0.1235 0.0000", "0.1235 (0.0000)"),
        (0.1234567, None, "0.1235", "0.1235"),
        (float("inf"), None, "inf", r"$\infty$"),
    ],
)
def test_a_mean_is_rounded_by_its_standard_error(mean, mcse, plain, latex):
    table = pa.table({"mean": [mean], "mcse": pa.array([mcse], pa.float64())})
    assert format_table(table).split()[2:] == plain.split()
    assert format_table(table, "latex").splitlines()[4].strip() == latex + r" \\"


def test_close_grid_values_stay_apart():
    assert format_table(pa.table({"h_g": [0.100001, 0.100002]})).split() == ["h_g", "0.100001", "0.100002"]


def test_a_chosen_estimate_keeps_its_standard_error(awkward):
    assert select_columns(awkward, ["estimator", "ratio"]).column_names == [
        "estimator",
        "ratio",
        "ratio_mcse",
    ]


def test_latex_text_has_no_command_of_the_users():
    assert latex_text(r"\input{x}_1 50%") == r"\textbackslash{}input\{x\}\_1 50\%"
    assert latex_text("[a]--\u03c4\u00e9\u4e2d") == "{[}a{]}-{}-$\\tau$\u00e9(U+4E2D)"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{preamble}\n{format_table(awkward, 'latex')}\n\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("points", "estimators", "heading"),
    [
        ([{"n": 5}], 2, "Mean mse"),
        (grid(n=range(1, 30), m=[1, 2]), 4, "Lowest mean mse over n"),
        (grid(**{f"a_long_parameter_{i}": [1, 2] for i in range(6)}), 30, "the first 19 of 30"),
    ],
)
def test_a_digest_fits_on_one_screen(tmp_path, points, estimators, heading):
    def outcome(point, label, seed):
        return [1.0, {"status": "skipped", "reason": "why\n" * 99}, {"status": "failed", "reason": "boom"}][
            seed
        ]

    labels = [f"{number}-{'long' * 30}" for number in range(estimators)]
    lines = make_run(tmp_path, points, outcome, labels, seeds=3, name="n" * 200).digest().splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert heading in lines[1]
    assert lines[2].endswith("ok  skipped  failed")
    assert "failed (33%)" in lines[-1]
    assert lines[-1].endswith("boom")


def test_a_digest_shows_each_curves_lowest_point(tmp_path):
    run = make_run(
        tmp_path, grid(n=range(1, 30), m=[7, 9]), lambda p, label, seed: abs(p["n"] - p["m"]), ["a"]
    )
    assert [line.split()[:2] for line in run.digest().splitlines()[3:]] == [["7", "7"], ["9", "9"]]


def test_latex_moves_constant_counts_and_the_baseline_below_the_table(tmp_path):
    def outcome(point, label, seed):
        return {"status": "failed"} if (label, seed) == ("b", 0) and point["n"] == 6 else 1.0 + seed

    run = make_run(tmp_path, grid(n=[5, 6]), outcome)
    whole = format_table(run.summary(versus="a", ci=0.9, where={"n": 5}), "latex")
    assert "Replicates in each line: 4 ok, 0 skipped, 0 failed, 4 pairs." in whole
    assert "Paired with a." in whole
    assert whole.count("interval") == 3
    assert "& failed" in format_table(run.summary(), "latex").splitlines()[2]


def test_guessed_nodes_are_in_view(tmp_path):
    def outcome(point, label, seed):
        if seed == 0:
            return {"status": "skipped"}
        return {"mse": 1.0, "uncovered": 0.25 * (label == "b" and point["n"] == 5)}

    uncovered = Metric(
        "uncovered", "lower", share=True, warning="of nodes had no prediction and were guessed"
    )
    run = make_run(tmp_path, grid(n=[5, 6]), outcome, metrics=[METRICS[0], uncovered])
    assert "up to 25% of nodes had no prediction and were guessed (b)" in run.digest()
    assert len(notes_of(run.summary())) == 1
    assert notes_of(run.summary(where={"n": 6})) == []
