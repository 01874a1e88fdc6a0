"""Whatever dies, no finished row is lost, doubled or changed."""

import errno
import os
import signal
import subprocess
from itertools import pairwise

import psutil
import pytest

from lpmsim import InputError, load, run_sweep
from lpmsim.engine import local
from tests.engine.studies import COMMAND, METHODS, command, method, rows, saved, study, wait_until

SLOW = study(["gnw", method("slow")], seeds=40)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return rows(run_sweep(SLOW, tmp_path_factory.mktemp("undisturbed"), workers=3))


def started(tables, folder):
    """A sweep in a process of its own, once it has stored some rows."""
    arguments = ["sweep", saved(tables, folder), "--out", folder / "run", "--workers", "1"]
    driver = psutil.Popen(
        [*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: any((folder / "run" / "results").glob("*")))
    return driver


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_bad_estimator_fails_alone(tmp_path):
    names = ["raises", "exits", "wrong_shape", "infinite", "declines", "peeks", "crashes", "hangs"]
    model = {"name": "lpm", "n": 40}
    found = rows(run_sweep(study(["gnw", *map(method, names)], 1, model, time_limit=1.5), tmp_path / "a", 2))
    by_label = {row["estimator"]: row for row in found}
    assert [by_label.pop("gnw")] == rows(run_sweep(study(["gnw"], 1, model), tmp_path / "b"))
    assert by_label.pop("declines")["status"] == "skipped"
    assert {row["status"] for row in by_label.values()} == {"failed"}
    assert {row["mse"] for row in by_label.values()} == {None}
    reasons = {label: row["reason"] for label, row in by_label.items()}
    assert reasons["raises"].startswith("ZeroDivisionError: division by zero (methods.py, line")
    assert "SystemExit" in reasons["exits"]
    assert "shape" in reasons["wrong_shape"]
    assert "infinit" in reasons["infinite"]
    assert "NoneType" in reasons["peeks"]
    assert "SIGSEGV" in reasons["crashes"]
    assert "time limit of 1.5 s" in reasons["hangs"]


def test_estimators_cannot_disturb_one_another(tmp_path):
    quiet = ["gnw", method("uses_globals")]
    alone = rows(run_sweep(study(quiet), tmp_path / "alone", workers=2))
    loud = rows(run_sweep(study([method("vandal"), method("oracle"), *quiet]), tmp_path / "loud", workers=1))
    assert {row["status"] for row in loud} == {"ok"}
    assert [row for row in loud if row["estimator"] in ("gnw", "uses_globals")] == alone
    assert {row["mse"] for row in loud if row["estimator"] == "oracle"} == {0.0}


def test_a_hopeless_study_stops_early_and_can_be_retried(tmp_path):
    path = saved(study([method("needs_file", path=str(tmp_path / "key"))], seeds=500), tmp_path)
    arguments = ["sweep", path, "--out", tmp_path / "run", "--workers", 1]
    stopped = command(*arguments)
    assert stopped.returncode == 1
    assert "FileNotFoundError" in stopped.stderr
    assert "stopping early" in stopped.stderr
    assert 10 <= len(rows(tmp_path / "run")) < 100
    (tmp_path / "key").touch()
    assert command(*arguments, "--retry-failed").returncode == 0
    assert [row["status"] for row in rows(tmp_path / "run")] == ["ok"] * 1000


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_stopped_driver_leaves_no_process_and_resumes(tmp_path, undisturbed, number, status):
    driver = started(SLOW, tmp_path)
    workers = driver.children(recursive=True)
    driver.send_signal(number)
    assert "Traceback" not in driver.communicate()[1]
    assert driver.returncode == status
    wait_until(lambda: all(map(gone, workers)), 10)
    assert 0 < len(rows(tmp_path / "run")) < len(undisturbed)
    assert rows(run_sweep(SLOW, tmp_path / "run", workers=2)) == undisturbed


def test_a_killed_worker_loses_nothing_and_the_run_can_be_read_meanwhile(tmp_path, undisturbed):
    driver = started(SLOW, tmp_path)
    driver.children()[0].kill()
    assert "160" in load(tmp_path / "run").digest()
    assert "lost a worker (SIGKILL)" in driver.communicate()[1]
    assert driver.returncode == 0
    assert rows(tmp_path / "run") == undisturbed


def test_a_full_disk_keeps_finished_parts(tmp_path, monkeypatch, undisturbed):
    def full_after_one_part(descriptor):
        if any((tmp_path / "results").glob("*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_after_one_part)
        with pytest.raises(InputError, match="No space left"):
            run_sweep(SLOW, tmp_path, workers=1)
    assert not [child for child in psutil.Process().children() if "lpmsim" in " ".join(child.cmdline())]
    assert 0 < len(rows(tmp_path)) < len(undisturbed)
    assert rows(run_sweep(SLOW, tmp_path, workers=2)) == undisturbed


def test_large_cells_lower_concurrency(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "usable_memory", lambda: (2**31, 2**31))
    logger = method("logs_its_time", folder=str(tmp_path))
    run_sweep(study([logger], 20, {"name": f"{METHODS}:heavy", "gigabytes": 1}), tmp_path / "run", workers=2)
    spans = sorted([float(word) for word in path.name.split()[1:]] for path in tmp_path.glob("* *"))
    assert len(spans) == 20
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def test_a_cell_that_cannot_fit_is_refused_with_its_estimate(tmp_path):
    with pytest.raises(InputError, match=r"gigabytes=100000.0 needs about 100000.3 GB"):
        run_sweep(study(model={"name": f"{METHODS}:heavy", "gigabytes": [1, 1e5]}), tmp_path / "run")
    assert not (tmp_path / "run").exists()
