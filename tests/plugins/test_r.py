"""Estimators written in R."""

import os
import shutil
import signal
import subprocess
import sys
from textwrap import dedent

import numpy as np
import psutil
import pytest

import lpmsim
from lpmsim.core.declarations import REQUIRED, asks_for, estimator_traits, options_of
from lpmsim.engine.cell import Cell
from lpmsim.engine.plan import make_plan
from lpmsim.plugins import r
from lpmsim.plugins.sources import Sources
from tests.engine.studies import rows, study, wait_until
from tests.plugins.files import ROOT, write

HAS_R = shutil.which("Rscript") and not subprocess.call(["Rscript", "-e", 'find.package("Matrix")'])
needs_r = pytest.mark.skipif(not HAS_R, reason="R and its package Matrix are not installed")

PATH = lpmsim.as_graph(np.eye(4, k=1) + np.eye(4, k=-1))
LABELS = np.array([1.0, np.nan, 3.0, 4.0])


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.fixture
def fit(tmp_path):
    def load(text, **others):
        return Sources(write(tmp_path, {"rival.R": text, **others})).function("rival.R:fit")

    return load


@needs_r
def test_what_r_is_given(fit):
    echo = fit("""
        fit <- function(adjacency, labels, covariates) {
          stopifnot(validObject(adjacency), is(adjacency, "dgCMatrix"), identical(labels[2], NA_real_))
          list(adjacency = adjacency, degrees = rowSums(adjacency), labels = labels, second = covariates[, 2])
        }""")
    assert asks_for(echo)[3:] == ("covariates",)
    answer = echo(PATH, LABELS, rng(), covariates=np.arange(8.0).reshape(4, 2))
    expected = {"adjacency": PATH.adjacency.toarray(), "degrees": PATH.degrees, "labels": LABELS}
    np.testing.assert_equal(answer, expected | {"second": [1, 3, 5, 7]})
    linked = fit("fit <- function(A, pairs) A[pairs]")
    assert linked(PATH, np.array([[0, 1], [0, 3], [3, 2]]), rng()).tolist() == [1, 0, 1]
    assert linked(PATH, np.array([[0, 1]]), rng()).tolist() == [1]
    matrix = np.arange(6.0).reshape(2, 3)
    assert np.array_equal(fit("fit <- function(M) t(M)")(matrix, rng=rng()), matrix.T)


@needs_r
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("A %*% rep(1, 4)", [1, 2, 2, 1]),
        ("c(a = 1L, b = NA)", [1, np.nan]),
        ("c(TRUE, FALSE)", [True, False]),
        ('factor(c("b", "a", "b"))', [1, 0, 1]),
        ("factor(c(10, -1, NA))", [10, -1, np.nan]),
        ("Diagonal(2)", np.eye(2)),
        (
            "list(values = 1:2, tau = 0.5, extras = list(k = 2))",
            {"values": [1, 2], "tau": 0.5, "extras": {"k": 2}},
        ),
        ("data.frame(values = 1:2, lower = 0:1)", {"values": [1, 2], "lower": [0, 1]}),
        ("NULL", None),
    ],
)
def test_what_r_may_answer(fit, answer, expected):
    np.testing.assert_equal(fit(f"fit <- function(A) {answer}")(PATH, rng()), expected)


@needs_r
def test_formals_are_options(fit):
    function = fit("""
        fit <- function(A, k, lambda = -0.5, max.iter = 10L, name = "a", exact = FALSE, h = 1 / nrow(A), ...)
          list(k, lambda, max.iter, name, exact, h)
        attr(fit, "loo") <- TRUE""")
    options = {name: (option.default, option.annotation) for name, option in options_of(function).items()}
    assert options.pop("k")[0] is REQUIRED and options.pop("h")[0] is None
    assert options == {
        "lambda": (-0.5, float),
        "max_iter": (10, int),
        "name": ("a", str),
        "exact": (False, bool),
    }
    text = '"); stop("é") #\n\\'
    answer = function(PATH, rng(), k=[1, 2], max_iter=3, name=text, exact=True, h=None)
    np.testing.assert_equal(answer, [[1, 2], -0.5, 3, text, True, 0.25])
    assert estimator_traits(function).loo


@needs_r
def test_a_second_parameter_is_data_or_an_option_as_the_task_has_it(fit):
    function = fit("fit <- function(A, z) sum(z, na.rm = TRUE)")
    assert (function(PATH, LABELS, rng(), z=None), function(PATH, rng(), z=2)) == (8, 2)
    with pytest.raises(r.RError, match="2 items of data"):
        fit("fit <- function(A, k = NULL) k")(PATH, LABELS, rng())


@needs_r
def test_each_call_is_seeded(fit):
    draw = fit('fit <- function(A) { x <- runif(2); RNGkind("Wichmann-Hill"); x }')
    assert draw(PATH, rng(1)).tolist() == draw(PATH, rng(1)).tolist() != draw(PATH, rng(2)).tolist()


@needs_r
def test_printing_and_tidying_do_no_harm(fit, capsys):
    noisy = fit("""
        rm(list = ls(all.names = TRUE))
        fit <- function(A) {
          print(1:1e5); message("m"); warning("w"); closeAllConnections()
          cat("no line end"); sink(tempfile()); 1
        }""")
    assert [noisy(PATH, rng()), noisy(PATH, rng())] == [1, 1]
    assert capsys.readouterr().err.endswith("no line end")


@needs_r
@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ('stop("it is singular")', r.RError, "it is singular"),
        ("function() 1", r.RError, "holds a function"),
        ('stop(errorCondition("too small", class = "not_applicable"))', lpmsim.NotApplicable, "too small"),
        ("quit(status = 3)", ChildProcessError, "status 3"),
    ],
)
def test_errors_become_exceptions(fit, body, error, message):
    function = fit(f"fit <- function(A, bad = TRUE) if (bad) {body} else 1")
    with pytest.raises(error, match=message):
        function(PATH, rng())
    assert function(PATH, rng(), bad=False) == 1


@needs_r
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nfit <- function(A) )", r"rival\.R:2"),
        ("library(absent)", "absent"),
        ("fits <- function(A) 1", "Did you mean 'fits'"),
        ('source("missing.R")', r"missing\.R was not found"),
    ],
)
def test_a_file_that_does_not_load_is_refused(fit, text, message):
    with pytest.raises(lpmsim.InputError, match=message):
        fit(text)


@needs_r
def test_each_file_has_its_own_helpers_and_they_travel(tmp_path):
    for number, name in enumerate("ab"):
        rival = 'source("../common.R")\nsource(file.path("lib", "k.R"))\nfit <- function(A) base + k()'
        write(
            tmp_path / "code",
            {f"{name}/rival.R": "\ufeff" + rival, f"{name}/lib/k.R": f"k <- function() {number}"},
        )
    sources = Sources(
        write(tmp_path / "code", {"common.R": 'base <- read.csv("w.csv")$w', "w.csv": "w\n10\n"})
    )
    assert sources.code_digest("a/rival.R:fit") != sources.code_digest("b/rival.R:fit")
    shutil.rmtree(tmp_path / "code")
    functions = [sources.function(f"{name}/rival.R:fit") for name in "abab"]
    assert [function(PATH, rng()) for function in functions] == [10, 11, 10, 11]
    assert set(sources.packages()) == {"R", "R package Matrix"}


@needs_r
def test_one_rivals_packages_do_not_mask_anothers(fit):
    plain = fit('fit <- function(A) exists("bs")')
    with_splines = fit('library(splines)\nfit <- function(A) exists("bs")')
    assert (plain(PATH, rng()), with_splines(PATH, rng())) == (False, True)


@needs_r
def test_a_folder_of_helpers_travels_without_its_neighbours(tmp_path):
    rival = 'invisible(lapply(list.files("R", full.names = TRUE), source))\nfit <- function(A) k'
    sources = Sources(write(tmp_path, {"rival.R": rival, "R/k.R": "k <- 5", "figures.R": ""}))
    assert sources.function("rival.R:fit")(PATH, rng()) == 5
    assert set(sources.bundles["rival.R"].files) == {"rival.R", "R/k.R"}


RIVAL = """
    source("helpers.R")  # A comment
    LEVEL <- 1
    fit <- function(A, labels) {
      x <- helper("#2")
      -3
      if (x) structure(x, class = "mine") else 4
    }
    mean.mine <- function(x) 5
    other <- function(A) 6
"""


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("# A comment", "\n\n#' Another", True),
        ("\n", "\r\n", True),
        ('"mine"', "'mine'", True),
        ("A, labels) {", "A,\n labels\n)\n{ # why\n", True),
        ("(x) structure", "(x)\n structure", True),
        (" else 4", "\n else\n 4;", True),
        ("LEVEL <- 1", "LEVEL<-\n1", True),
        ("6", "0", True),
        ("8", "0", True),
        ("\n  -3", " -3", False),
        ("LEVEL <- 1", "LEVEL < - 1", False),
        *[(number, "0", False) for number in "123457"],
    ],
)
def test_which_edits_change_the_fingerprint(tmp_path, old, new, same):
    files = {"rival.R": dedent(RIVAL), "helpers.R": "helper <- function(x) 7\nunused <- function() 8"}
    before = Sources(write(tmp_path, files)).code_digest("rival.R:fit")
    edited = {name.replace("rival", "renamed"): text.replace(old, new) for name, text in files.items()}
    assert list(edited.values()) != list(files.values())
    assert (Sources(write(tmp_path, edited)).code_digest("renamed.R:fit") == before) == same


@needs_r
def test_a_signal_to_r_is_not_the_functions_failure(fit):
    function = fit("fit <- function(A) c(Sys.getpid(), runif(1))")
    process, draw = function(PATH, rng())
    os.kill(int(process), signal.SIGTERM)
    assert function(PATH, rng())[1] == draw


@needs_r
def test_a_busy_r_dies_with_its_python(tmp_path):
    write(tmp_path, {"rival.R": "fit <- function() { message(Sys.getpid()); repeat 1 }"})
    script = "from lpmsim.plugins.sources import *; Sources(Path()).function('rival.R:fit')()"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **options) as owner:
        busy = psutil.Process(int(next(line for line in owner.stderr if line.strip().isdigit())))
        owner.kill()

    def has_ended():
        try:
            return busy.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)


def test_a_study_that_lacks_r_is_refused_at_once(tmp_path, monkeypatch):
    write(tmp_path, {"rival.R": "fit <- function(A, labels) labels"})
    r.close()
    monkeypatch.setattr(r, "_find_rscript", lambda: None)
    with pytest.raises(lpmsim.InputError, match="install R"):
        lpmsim.run_sweep(study([f"{tmp_path}/rival.R:fit"]), tmp_path / "run", workers=1)
    assert not (tmp_path / "run").exists()


@needs_r
def test_a_sweep_gives_the_rows_of_the_same_method_in_python(tmp_path):
    rival = """
        fit <- function(A, y) (A %*% ifelse(is.na(y), 0, y)) / (A %*% !is.na(y))
        fails <- function(A, y) stop("no convergence")"""
    write(tmp_path, {"rival.R": rival})
    tables = study(["gnw", f"{tmp_path}/rival.R:fit", f"{tmp_path}/rival.R:fails"])
    found = rows(lpmsim.run_sweep(tables, tmp_path / "run", workers=1))
    errors = {name: [row["mse"] for row in found if row["estimator"] == name] for name in ("gnw", "fit")}
    assert errors["fit"] == pytest.approx(errors["gnw"], rel=1e-12)
    failed = [row for row in found if row["estimator"] == "fails"]
    assert {(row["status"], row["reason"]) for row in failed} == {("failed", "RError: no convergence")}


@needs_r
@pytest.mark.parametrize(
    ("task", "in_r", "in_python"),
    [
        (
            "regression",
            "function(A, y) list(values = rowSums(A), lower = rep(-1, nrow(A)), upper = rowSums(A))",
            lambda graph, labels, rng: lpmsim.Prediction(
                1.0 * graph.degrees, lower=np.full(graph.n, -1.0), upper=1.0 * graph.degrees
            ),
        ),
        ("graphon", "function(A) A / 2", lambda graph, rng: graph.adjacency.toarray() / 2),
        (
            "links",
            "function(A, pairs) (A %*% A)[pairs]",
            lambda graph, pairs, rng: (graph.adjacency @ graph.adjacency).toarray()[tuple(pairs.T)],
        ),
        ("communities", "function(A) factor(rowSums(A) %% 2)", lambda graph, rng: graph.degrees % 2),
    ],
)
def test_r_serves_every_built_in_task(tmp_path, task, in_r, in_python):
    write(tmp_path, {"rival.R": f"fit <- {in_r}"})
    model = {"name": "lpm" if task == "regression" else "sbm", "n": 60}
    plan = make_plan(study([f"{tmp_path}/rival.R:fit", in_python], model=model, task=task))
    first, second = (Cell(plan, 0, 0).score(variant).metrics for variant in plan.variants)
    assert first == pytest.approx(second, nan_ok=True)


@needs_r
@pytest.mark.parametrize("formal", ["level", "level = 0.9"])
def test_an_r_function_gets_the_studys_level(formal, tmp_path):
    write(tmp_path, {"rival.R": f"fit <- function(adjacency, labels, {formal}) rep(level, length(labels))"})
    plan = make_plan(study([f"{tmp_path / 'rival.R'}:fit"], level=0.5))
    cell = Cell(plan, 0, 0)
    assert set(cell.answer(plan.variants[0], cell.trial.data)[0]) == {0.5}
