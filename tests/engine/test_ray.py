"""Real Ray, always in a process of its own: it reads its settings once, on import."""

import os
import socket
import subprocess
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

import psutil
import pytest

from lpmsim import run_sweep
from lpmsim.engine import ray
from lpmsim.engine.plan import make_plan
from lpmsim.machine import cache_root
from tests.engine.studies import COMMAND, METHODS, command, method, rows, saved, study, wait_until

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters run on Linux")


class Started(Exception):
    pass


def test_a_private_ray_gets_its_settings_before_it_starts(tmp_path, monkeypatch):
    seen = {}

    def init(**options):
        bootstrap = Path.home() / "ray_bootstrap_config.yaml"
        seen.update(options, environment=dict(os.environ), bootstrap=bootstrap.read_text())
        raise Started

    errors = types.SimpleNamespace(RayError=ConnectionError)
    fake = types.SimpleNamespace(init=init, is_initialized=bool, shutdown=bool, exceptions=errors)
    monkeypatch.setitem(sys.modules, "ray", fake)
    before = dict(os.environ)
    with pytest.raises(Started):
        run_sweep(study(), tmp_path, ray="local")
    assert seen["address"] == "local"
    assert seen["bootstrap"].strip() == "{}"
    assert not seen["include_dashboard"]
    assert "runtime_env" not in seen
    assert seen["environment"]["RAY_USAGE_STATS_ENABLED"] == "0"
    assert seen["environment"]["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
    assert seen["environment"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert seen["environment"]["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
    assert dict(os.environ) == before


def test_the_settings_hold_when_the_user_imported_ray_first(tmp_path):
    script = f"""
import sys, ray, lpmsim
from ray._private import ray_constants as constants
ray.init = lambda **_: sys.exit(str((constants.ENABLE_RAY_CLUSTER, constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV)))
lpmsim.run_sweep({study()!r}, {str(tmp_path)!r}, ray="local")
"""
    open_settings = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=open_settings)
    assert result.stderr.strip() == "(False, False)"


def test_each_private_ray_of_a_process_gets_a_token(tmp_path):
    script = f"""
import contextlib, pathlib, ray, lpmsim
def init(**_):  # as far as Ray's own goes before it starts a head
    ray._private.worker.ensure_token_if_auth_enabled()
    print((pathlib.Path.home() / ".ray" / "auth_token").exists(), file=log)
    raise ConnectionError
ray.init = init
with open({str(tmp_path / "log")!r}, "w") as log:
    for _ in range(2):
        with contextlib.suppress(lpmsim.InputError):
            lpmsim.run_sweep({study()!r}, {str(tmp_path / "run")!r}, ray="local")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (tmp_path / "log").read_text().split() == ["True", "True"]


def test_on_a_mac_a_cluster_is_joined_with_rays_own_default(monkeypatch):
    constants = types.SimpleNamespace(IS_WINDOWS_OR_OSX=True, env_bool=lambda name, default: default)
    monkeypatch.setitem(sys.modules, "ray._private.ray_constants", constants)
    ray._apply_after_import()
    assert constants.ENABLE_RAY_CLUSTER is False


def test_actors_ask_for_memory_only_when_the_nodes_may_lack_it():
    fake = MagicMock()
    fake._private.state.state.get_draining_nodes.return_value = {"going": 0}
    node = {"NodeID": "staying", "Alive": True, "Resources": {"CPU": 4, "memory": 10 * 2**30}}
    fake.nodes.return_value = [node, node | {"NodeID": "going"}, node | {"Alive": False}]
    pool = ray.RayPool(fake, make_plan(study()), None, False, {})
    assert [pool.capacity(gigabytes * 2**30).workers for gigabytes in (2, 4, 9.5)] == [4, 2, 0]
    for gigabytes in (2, 9):
        pool.start(gigabytes * 2**30)
    assert [call.kwargs for call in fake.remote()().options.call_args_list] == [{}, {"memory": 10 * 2**30}]


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        environment = os.environ | {"RAY_ADDRESS": f"127.0.0.1:{unused.getsockname()[1]}"}
        result = command("sweep", saved(study(), tmp_path), cwd=tmp_path, env=environment)
    assert result.returncode == 2
    assert "no cluster answers" in result.stderr
    assert "RAY_ADDRESS; --ray off" in result.stderr


def test_a_private_ray_gives_laptop_rows_on_loopback_alone(tmp_path):
    model = {"name": "lpm", "n": 120, "h_g": [0.02, 0.2], "f": f"{METHODS}:plane"}
    estimators = ["nw-oracle", "gnw", "enw-sp", "enw-spectral", method("uses_globals"), method("slow")]
    tables = study(estimators, 30, model)
    expected = rows(run_sweep(tables, tmp_path / "laptop", workers=3))
    arguments = [
        "sweep",
        saved(tables, tmp_path),
        "--out",
        tmp_path / "ray",
        "--ray",
        "local",
        "--workers",
        "2",
    ]
    driver = psutil.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL)
    wait_until(lambda: any((tmp_path / "ray" / "results").glob("*")))
    family = [driver, *driver.children(recursive=True)]
    sockets = [each for each in psutil.net_connections() if each.pid in {member.pid for member in family}]
    assert driver.wait() == 0
    assert any(each.status == psutil.CONN_LISTEN for each in sockets)
    addresses = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 30)
    assert rows(tmp_path / "ray") == expected


def test_on_ray_a_crash_fails_its_row_and_signals_from_outside_fail_none(tmp_path):
    signalled = method("signalled", folder=str(tmp_path), signals="SIGSTOP SIGTERM")
    tables = study([signalled, method("crashes"), "mean"], 1, {"name": "lpm", "n": 40})
    (tmp_path / "pool").mkdir()
    killed = study([method("killed_beside_its_pool", folder=str(tmp_path / "pool"))], 1)
    script = f"""
import lpmsim
from lpmsim.engine import plan, ray
ray.STOPPED_SECONDS = 1
with ray.ray_pool(plan.make_plan({tables!r}), "local", 1):
    lpmsim.run_sweep({tables!r}, {str(tmp_path / "run")!r}, ray="auto")
    lpmsim.run_sweep({killed!r}, {str(tmp_path / "killed")!r}, ray="auto")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "it was stopped" in result.stderr
    reasons = {row["estimator"]: row["reason"] for row in rows(tmp_path / "run")}
    assert reasons == {"signalled": None, "mean": None, "crashes": "crashed its worker twice (SIGSEGV)"}
    assert [row["status"] for row in rows(tmp_path / "killed")] == ["ok", "ok"]
    [child] = [int(path.name.partition("-")[2]) for path in (tmp_path / "pool").glob("child-*")]
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_cluster_that_loses_and_gains_nodes_gives_laptop_rows(tmp_path):
    gate = tmp_path / "gate"
    (tmp_path / "edges.csv").write_text("".join(f"{node},{(node + 1) % 30}\n" for node in range(30)))
    (tmp_path / "labels.csv").write_text("node,y\n" + "".join(f"{node},{node % 7}\n" for node in range(30)))
    model = {"name": "file", "graph": str(tmp_path / "edges.csv"), "labels": str(tmp_path / "labels.csv")}
    tables = study(["gnw", method("slow_until", gate=str(gate))], 400, model)
    scenario = [
        sys.executable,
        "-m",
        "tests.engine.cluster_scenario",
        saved(tables, tmp_path),
        tmp_path / "ray",
        gate,
    ]
    environment = os.environ | {"LPMSIM_CACHE_DIR": str(cache_root())}
    result = subprocess.run(scenario, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert "9.9.9 here" in result.stdout
    assert rows(tmp_path / "ray") == rows(run_sweep(tables, tmp_path / "laptop"))
