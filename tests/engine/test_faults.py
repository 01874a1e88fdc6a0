"""Whatever dies, no finished row is lost, doubled or changed, and only a method that failed is `failed`."""

import errno
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import psutil
import pytest

from lpmsim import InputError, load, run_sweep
from lpmsim.engine import local, supervisor
from lpmsim.engine.sweep import Sweep, forecast
from tests.engine.studies import COMMAND, METHODS, method, rows, saved, study, wait_until

SLOW = study(["gnw", method("braked")], seeds=100)
ONE_POINT = {"name": "lpm", "n": 40}
WINDOWS = sys.platform == "win32"
posix = pytest.mark.skipif(WINDOWS, reason="Windows has no such signals")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return rows(run_sweep(SLOW, tmp_path_factory.mktemp("undisturbed"), workers=2))


@pytest.fixture
def brake(tmp_path, monkeypatch):
    """SLOW is slow until this file is removed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lpmsim.engine.ledger.FLUSH_SECONDS", 0.1)
    (tmp_path / "brake").touch()
    return tmp_path / "brake"


def wait_for_rows(run):
    wait_until(lambda: any((run / "results").glob("*")))


def started(tables, folder):
    """A sweep in a process of its own, once it has stored some rows."""
    arguments = ["sweep", saved(tables, folder), "--out", folder / "run", "--workers", "1"]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    driver = psutil.Popen([*COMMAND, *arguments], **options)
    wait_for_rows(folder / "run")
    return driver


def own_workers():
    return [child for child in psutil.Process().children() if "lpmsim.engine.local" in child.cmdline()]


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
    assert ("crashed" if WINDOWS else "SIGSEGV") in reasons["crashes"]
    assert "time limit of 1.5 s" in reasons["hangs"]


def test_estimators_cannot_disturb_one_another(tmp_path):
    quiet = ["gnw", method("uses_globals")]
    alone = rows(run_sweep(study(quiet), tmp_path / "alone", workers=2))
    loud = rows(run_sweep(study([method("vandal"), method("oracle"), *quiet]), tmp_path / "loud", workers=1))
    assert {row["status"] for row in loud} == {"ok"}
    assert [row for row in loud if row["estimator"] in ("gnw", "uses_globals")] == alone
    assert {row["mse"] for row in loud if row["estimator"] == "oracle"} == {0.0}


def test_a_worker_gives_each_kind_of_warning_once(tmp_path, capfd):
    assert statuses(run_sweep(study([method("converts_a_triangle")]), tmp_path, workers=1)) == ["ok"] * 6
    assert capfd.readouterr().err.count("dropped directions") == 1


def test_a_study_in_which_every_row_fails_stops_early_and_can_be_retried(tmp_path, capsys):
    tables = study([method("needs_file", path=str(tmp_path / "key"))], seeds=100)
    assert 10 <= len(rows(run_sweep(tables, tmp_path / "run", workers=1))) < 100
    assert re.search("FileNotFoundError.*stopping early", capsys.readouterr().err, re.DOTALL)
    (tmp_path / "key").touch()
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1, retry_failed=True)) == ["ok"] * 200


@pytest.mark.parametrize(
    ("name", "status"),
    [("SIGTERM", 15)] if WINDOWS else [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)],
)
def test_a_stopped_driver_leaves_no_process_and_resumes(tmp_path, undisturbed, brake, name, status):
    driver = started(SLOW, tmp_path)
    workers = driver.children(recursive=True)
    driver.send_signal(getattr(signal, name))
    assert "Traceback" not in driver.communicate()[1]
    assert driver.returncode == status
    wait_until(lambda: all(map(gone, workers)), 10)
    assert 0 < len(rows(tmp_path / "run")) < len(undisturbed)
    brake.unlink()
    assert rows(run_sweep(SLOW, tmp_path / "run", workers=1)) == undisturbed


def test_ctrl_c_in_python_stores_the_rows_in_hand(tmp_path, undisturbed, brake):
    def press():
        wait_for_rows(tmp_path / "run")
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        run_sweep(SLOW, tmp_path / "run", workers=1)
    assert 0 < len(stored := rows(tmp_path / "run")) < len(undisturbed)
    assert all(row in undisturbed for row in stored)


def test_a_killed_worker_loses_nothing_and_the_run_can_be_read_meanwhile(
    tmp_path, undisturbed, brake, capsys
):
    sweep = ThreadPoolExecutor(1).submit(run_sweep, SLOW, tmp_path / "run", workers=1)
    wait_for_rows(tmp_path / "run")
    own_workers()[0].kill()
    assert "of 400 rows" in load(tmp_path / "run").digest()
    brake.unlink()
    assert rows(sweep.result()) == undisturbed
    assert "lost a worker" in capsys.readouterr().err


def test_a_full_disk_keeps_finished_parts(tmp_path, monkeypatch, undisturbed, brake):
    def full_after_one_part(descriptor):
        if any((tmp_path / "run" / "results").glob("*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_after_one_part)
        with pytest.raises(InputError, match="No space left"):
            run_sweep(SLOW, tmp_path / "run", workers=1)
    assert not own_workers()
    assert 0 < len(rows(tmp_path / "run")) < len(undisturbed)
    brake.unlink()
    assert rows(run_sweep(SLOW, tmp_path / "run", workers=1)) == undisturbed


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


def statuses(run):
    return [row["status"] for row in rows(run)]


def children_in(folder):
    return [int(path.name.partition("-")[2]) for path in folder.glob("child-*")]


def all_gone(pids):
    try:
        return all(gone(psutil.Process(pid)) for pid in pids if psutil.pid_exists(pid))
    except psutil.NoSuchProcess:
        return False


def test_signals_from_outside_fail_no_row(tmp_path):
    signals = "SIGTERM SIGTERM" if WINDOWS else "SIGTERM SIGINT SIGKILL"
    tables = study([method("signalled", folder=str(tmp_path), signals=signals)], 1, ONE_POINT)
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1)) == ["ok"]


def test_a_row_whose_worker_keeps_being_taken_away_stays_pending(tmp_path, monkeypatch):
    monkeypatch.setattr("lpmsim.engine.backlog.MAX_LOSSES", 2)
    tables = study(
        [method("signalled", folder=str(tmp_path), signals="SIGTERM SIGTERM"), "mean"], 1, ONE_POINT
    )
    with pytest.raises(InputError, match=r"1 row left pending.*signalled at .*seed 0"):
        run_sweep(tables, tmp_path / "run", workers=1)
    assert [row["estimator"] for row in rows(tmp_path / "run")] == ["mean"]
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1)) == ["ok", "ok"]


def test_a_crash_that_does_not_recur_in_a_new_process_fails_no_row(tmp_path):
    tables = study(["mean", method("crashes_once", folder=str(tmp_path)), method("jittered")], 2, ONE_POINT)
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1)) == ["ok"] * 6


@posix
def test_time_asleep_does_not_count_towards_the_limit(tmp_path):
    stopping = method("signalled", folder=str(tmp_path), signals="SIGSTOP SIGSTOP")
    path = saved(study([stopping], 2, ONE_POINT, time_limit=2), tmp_path)
    driver = psutil.Popen(
        [*COMMAND, "sweep", path, "--shard", "1/1", "--workers", "1", "--out", tmp_path / "run"]
    )
    for driver_sleeps_too in (False, True):
        wait_until(lambda: any(child.status() == psutil.STATUS_STOPPED for child in driver.children()))
        if driver_sleeps_too:
            driver.suspend()
        time.sleep(2.5)
        for process in [*driver.children(), driver]:
            process.resume()
    assert driver.wait() == 0
    assert statuses(tmp_path / "run") == ["ok", "ok"]


def test_imports_do_not_count_towards_the_limit(tmp_path):
    tables = study([method("imports_slowly", folder=str(tmp_path))], 1, ONE_POINT, time_limit=2)
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1)) == ["ok"]


@posix
def test_a_stopped_worker_is_named_and_replaced(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(local, "STOPPED_SECONDS", 0.5)
    tables = study([method("signalled", folder=str(tmp_path), signals="SIGSTOP")], 1, ONE_POINT)
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1)) == ["ok"]
    assert "(it was stopped) in signalled at the one grid point, seed 0" in capsys.readouterr().err


def test_a_blocked_cell_is_named_and_run_on_an_idle_worker(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(supervisor, "PATIENCE_SECONDS", 0)
    tables = study([method("blocks_once", folder=str(tmp_path))], 2, ONE_POINT)
    assert statuses(run_sweep(tables, tmp_path / "run", workers=2)) == ["ok", "ok"]
    assert "blocks_once at the one grid point, seed" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="it limits the address space")
def test_a_leak_fails_no_row_but_a_method_that_wants_too_much_does(tmp_path):
    tables = study([method("leaks"), method("needs_room")], 5, ONE_POINT)
    assert statuses(run_sweep(tables, tmp_path / "leak", workers=1)) == ["ok"] * 10
    tables = study([method("needs_room", megabytes=2**30), "mean"], 20, ONE_POINT)
    found = rows(run_sweep(tables, tmp_path / "greed", workers=1))
    assert {(row["estimator"], row["status"], (row["reason"] or "")[:11]) for row in found} == {
        ("mean", "ok", ""),
        ("needs_room", "failed", "MemoryError"),
    }


def test_a_plug_ins_children_end_at_its_time_limit(tmp_path):
    tables = study([method("waits_for_its_pool", folder=str(tmp_path)), "mean"], 1, ONE_POINT, time_limit=2)
    assert statuses(run_sweep(tables, tmp_path / "run", workers=1)) == ["ok", "failed"]
    wait_until(lambda: all_gone(children_in(tmp_path)), 20)


def test_a_plug_ins_children_end_with_a_killed_driver(tmp_path):
    tables = study([method("waits_for_its_pool", folder=str(tmp_path))], 1, ONE_POINT)
    driver = psutil.Popen([*COMMAND, "sweep", saved(tables, tmp_path), "--out", tmp_path / "run"])
    wait_until(lambda: children_in(tmp_path))
    driver.kill()
    wait_until(lambda: all_gone(children_in(tmp_path)), 20)


def test_a_plug_in_may_use_any_kind_of_pool(tmp_path):
    kinds = ["spawn", "joblib", *["forkserver"] * (not WINDOWS)]
    found = rows(run_sweep(study([method("uses_a_pool", kind=kinds)], 1, ONE_POINT), tmp_path, workers=1))
    assert [row["reason"] for row in found] == [None] * len(kinds)
    assert len({row["mse"] for row in found}) == 1


def test_a_large_driver_does_not_hide_a_plug_ins_peak(tmp_path):
    ballast = np.ones(800 * 2**20, np.uint8)
    tables = study([method("needs_room", megabytes=350)], 1, ONE_POINT)
    assert 350 * 2**20 < forecast(Sweep.of(tables, tmp_path), 1, None).memory < ballast.nbytes
