"""Real Ray, always in a process of its own: it reads its settings once, on import."""

import os
import socket
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import psutil
import pytest

from lpmsim import run_sweep
from lpmsim.engine import ray
from lpmsim.engine.plan import make_plan
from lpmsim.engine.supervisor import NodeLost, WorkerLost
from lpmsim.machine import cache_root
from tests.engine.studies import COMMAND, METHODS, command, method, rows, saved, study, wait_until
from tests.engine.test_own_tasks import power_study
from tests.plugins.test_r import HAS_R

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not find_spec("ray"), reason="it needs Ray, on Linux"
)


@pytest.fixture(scope="module", autouse=True)
def full_priority():
    """Ray lowers its workers' priority, so beside other tests each would take half a minute to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_worker_niceness", "0")
        yield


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
    ray._raylet.AuthenticationTokenLoader.instance().get_raw_token()  # which it then remembers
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


@pytest.mark.parametrize(
    ("error", "loss"),
    [
        (type("Drained", (Exception,), {"preempted": True})(), NodeLost),
        (Exception("The actor died because its node has died."), NodeLost),
        (Exception("The actor is dead because its worker process has died."), WorkerLost),
    ],
)
def test_a_lost_node_is_told_from_a_lost_actor(error, loss):
    assert type(ray._loss(error, types.SimpleNamespace(OutOfMemoryError=MemoryError))) is loss


def test_a_private_ray_gives_laptop_rows_on_loopback_alone(tmp_path):
    model = {"name": "lpm", "n": 120, "h_g": [0.02, 0.2], "f": f"{METHODS}:plane"}
    estimators = [
        "nw-oracle",
        "gnw",
        "enw-sp",
        "enw-spectral",
        method("uses_globals"),
        method("braked", pause=1),
    ]
    tables = study(estimators, 15, model)
    expected = rows(run_sweep(tables, tmp_path / "laptop", workers=1))
    (tmp_path / "brake").touch()
    arguments = ["sweep", saved(tables, tmp_path), "--out", "ray-run", "--ray", "local", "--workers", "2"]
    driver = psutil.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, cwd=tmp_path)
    wait_until(lambda: any((tmp_path / "ray-run" / "results").glob("*")))
    family = [driver, *driver.children(recursive=True)]
    sockets = [each for each in psutil.net_connections() if each.pid in {member.pid for member in family}]
    (tmp_path / "brake").unlink()
    assert driver.wait() == 0
    assert any(each.status == psutil.CONN_LISTEN for each in sockets)
    addresses = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 30)
    assert rows(tmp_path / "ray-run") == expected


SWEEPS = """
import lpmsim
from lpmsim.engine import plan, ray

def scaled_by(factor):
    return lambda graph, labels, rng: factor * rng.normal(size=graph.n)

studies = {studies!r}
studies["plug-ins"]["estimators"].append(dict(name=scaled_by(3), label="closure"))
ray.STOPPED_SECONDS = 1
with ray.ray_pool(plan.make_plan(studies["faults"]), "local", 1):
    for name, tables in studies.items():
        lpmsim.run_sweep(tables, name, ray="auto")
for name in ("plug-ins", "power"):
    lpmsim.run_sweep(studies[name], name + "-laptop", workers=1, ray="off")
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The folder of several sweeps on one Ray, which is slow to start."""
    folder, one_point = tmp_path_factory.mktemp("ray"), {"name": "lpm", "n": 40}
    (folder / "pool").mkdir()
    (folder / "rival.R").write_text("in_r <- function(A, y) rnorm(nrow(A))")
    signalled = method("signalled", folder=str(folder), signals="SIGSTOP SIGTERM")
    studies = {
        "faults": study([signalled, method("crashes"), "mean"], 1, one_point),
        "killed": study([method("killed_beside_its_pool", folder=str(folder / "pool"))], 1),
        "plug-ins": study(
            [method("uses_a_pool", kind="spawn"), *["rival.R:in_r"] * bool(HAS_R)], 1, one_point
        ),
        "power": power_study({"se": 0.05}, level=[0.05, 0.2]),
    }
    with (folder / "log").open("w") as log:
        status = subprocess.call(
            [sys.executable, "-c", SWEEPS.format(studies=studies)], cwd=folder, stderr=log, timeout=300
        )
    assert status == 0, (folder / "log").read_text()
    return folder


def test_on_ray_a_crash_fails_its_row_and_signals_from_outside_fail_none(swept):
    assert "it was stopped" in (swept / "log").read_text()
    reasons = {row["estimator"]: row["reason"] for row in rows(swept / "faults")}
    assert reasons == {"signalled": None, "mean": None, "crashes": "crashed its worker twice (SIGSEGV)"}


def test_a_killed_actor_leaves_no_child(swept):
    assert [row["status"] for row in rows(swept / "killed")] == ["ok", "ok"]
    [child] = [int(path.name.partition("-")[2]) for path in (swept / "pool").glob("child-*")]
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("name", ["plug-ins", "power"])
def test_a_closure_r_a_pool_and_a_users_task_give_laptop_rows(swept, name):
    found = rows(swept / name)
    assert {row["status"] for row in found} == {"ok"}
    assert found == rows(swept / f"{name}-laptop")


def test_a_cluster_that_loses_and_gains_nodes_gives_laptop_rows(tmp_path):
    gate = tmp_path / "gate"
    (tmp_path / "edges.csv").write_text("".join(f"{node},{(node + 1) % 30}\n" for node in range(30)))
    (tmp_path / "labels.csv").write_text("node,y\n" + "".join(f"{node},{node % 7}\n" for node in range(30)))
    model = {"name": "file", "graph": str(tmp_path / "edges.csv"), "labels": str(tmp_path / "labels.csv")}
    tables = study(["gnw", method("slow_until", gate=str(gate))], 200, model)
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
    assert rows(tmp_path / "ray") == rows(run_sweep(tables, tmp_path / "laptop", workers=1))
