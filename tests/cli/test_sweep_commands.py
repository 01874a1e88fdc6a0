"""sweep, replay and list, as users type them."""

import os
import subprocess
import sys

import numpy as np
import pandas
import pytest

from lpmsim.machine import cache_root
from tests.engine.studies import command, method, rows, saved, study


def modules_after(code, **options):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    path = saved(study(["gnw", "enw-sp", method("raises")], name="small"), folder)
    return folder / "runs" / "small", command("sweep", path, "--workers", 1, cwd=folder)


def test_help_imports_nothing_heavy():
    loaded = modules_after("sys.argv = ['lpmsim', '--help']; import lpmsim.__main__")
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "ray", "matplotlib", "scipy", "pyarrow"}


def test_a_script_needs_no_main_guard_and_no_ray(tmp_path):
    assert "ray" not in modules_after(f"import lpmsim; lpmsim.run_sweep({study()!r}, 'run')", cwd=tmp_path)
    assert len(rows(tmp_path / "run")) == 12


def test_a_second_run_compiles_nothing(swept):
    script = """
from numba.core import event
from lpmsim.engine.plan import make_plan
from lpmsim.engine.cell import Cell
with event.install_recorder("numba:compile") as compiled:
    plan = make_plan(%r)
    Cell(plan, 0, 0).score(plan.variants[0])
print(len(compiled.buffer))
"""
    result = subprocess.run(
        [sys.executable, "-c", script % study(["enw-sp"])], capture_output=True, text=True
    )
    assert result.stdout.strip() == "0", result.stderr


def test_failed_rows_show_at_once_and_set_the_exit_status(swept):
    out, result = swept
    assert result.returncode == 1
    assert "failed: raises at h_g=" in result.stderr
    assert "figure.png" in result.stdout
    assert (out / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_replay_shows_the_traceback_and_repeats_stored_rows(swept):
    result = command("replay", swept[0])
    assert result.returncode == 1
    assert "return 1 / 0" in result.stderr
    assert result.stdout.count("as stored") == 2


def test_replay_exports_the_sample_that_was_scored(swept, tmp_path):
    choice = ["--at", "h_g=0.3", "--seed", 1, "--estimator", "gnw"]
    assert command("replay", swept[0], *choice, "--export", tmp_path).returncode == 0
    nodes, edges = pandas.read_csv(tmp_path / "nodes.csv"), pandas.read_csv(tmp_path / "edges.csv")
    adjacency = np.zeros((40, 40))
    adjacency[edges.source, edges.target] = adjacency[edges.target, edges.source] = 1
    weights = adjacency[nodes.scored][:, ~nodes.scored]
    error = weights @ nodes.label[~nodes.scored] / weights.sum(axis=1) - nodes.f[nodes.scored]
    (stored,) = (
        row for row in rows(swept[0]) if (row["h_g"], row["seed"], row["estimator"]) == (0.3, 1, "gnw")
    )
    assert np.mean(error**2) == pytest.approx(stored["mse"])
    assert np.allclose(nodes.f, np.sin(2 * np.pi * nodes.x1))


def test_a_dry_run_forecasts_and_writes_nothing(tmp_path):
    path = saved(study([method("slow", pause=0.1), method("raises")], seeds=3000), tmp_path)
    result = command("sweep", path, "--dry-run", "--workers", 2, cwd=tmp_path)
    assert "12,000 to compute" in result.stdout
    assert "of CPU" in result.stdout
    assert "ZeroDivisionError" in result.stdout
    assert list(tmp_path.iterdir()) == [path]


def test_bad_input_gets_one_line_and_status_2(tmp_path):
    result = command("sweep", "--set", "model.alpha=2", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "error: model.alpha = 2: should be less than or equal to 1\n"
    assert not list(tmp_path.iterdir())


def test_list_fits_a_screen_and_gives_details_by_name():
    listing = command("list").stdout
    assert len(listing.splitlines()) <= 24
    assert all(name in listing for name in ("figure-6", "least-squares", "regression"))
    assert "rho_0=0.01" in command("list", "enw-spectral").stdout
    assert "metrics: mse" in command("list", "regression").stdout


def test_a_dry_run_counts_the_failed_rows_that_it_would_retry(swept):
    out, _ = swept
    assert (
        "6 to compute"
        in command("sweep", "study.toml", "--dry-run", "--retry-failed", cwd=out.parents[1]).stdout
    )


def test_a_dry_run_refuses_a_worker_count_below_one():
    assert command("sweep", "--dry-run", "--workers", -1).returncode == 2


def test_a_tilde_that_the_shell_left_is_the_home(tmp_path):
    home = {"HOME": str(tmp_path), "LPMSIM_CACHE_DIR": str(cache_root())}
    result = command("sweep", saved(study(), tmp_path), "--out=~/run", cwd=tmp_path, env=os.environ | home)
    assert result.returncode == 0, result.stderr
    assert len(rows(tmp_path / "run")) == 12


def test_a_tilde_in_the_folder_is_the_home(tmp_path):
    code = f"import lpmsim; lpmsim.run_sweep({study()!r}, '~/run', workers=1)"
    modules_after(
        code, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path), "LPMSIM_CACHE_DIR": str(cache_root())}
    )
    assert len(rows(tmp_path / "run")) == 12


@pytest.mark.parametrize("arguments", [("--task", "grafon"), ("--set", "task=1")])
def test_check_refuses_bad_arguments(arguments):
    result = command("check", "mean", *arguments)
    assert (result.returncode, result.stderr[:14]) == (2, "error: unknown")


def test_a_forked_child_can_load_kernels():
    modules_after(
        "import multiprocessing; from lpmsim import hop_distances; "
        "multiprocessing.get_context('fork').Pool(1).map(hop_distances, [[[0, 1], [1, 0]]])"
    )
