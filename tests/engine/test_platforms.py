"""Other people's machines: batch jobs, containers, disks without locks, and systems without Ray."""

import errno
import os
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement

from lpmsim import InputError, machine, run_sweep
from lpmsim.engine import disk
from lpmsim.engine.ray import ray_address
from lpmsim.version import fingerprint
from tests.engine.studies import study

ROOT = Path(__file__).parents[2]
GB = 2**30
posix = pytest.mark.skipif(sys.platform == "win32", reason="it is about POSIX systems")


@pytest.fixture
def large_node(tmp_path, monkeypatch):
    """64 CPUs, outside any job. Returns a function that puts the process in cgroups with the given files."""

    def confine(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: list(range(64)), raising=False)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_control_groups", machine._control_groups.__wrapped__)
    return confine


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step\n",
            {"job/cpu.max": "350000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": f"{GB}\n"},
        ),
        (
            "4:memory:/slurm/job\n2:cpu,cpuacct:/not/seen/in/a/container\n0::/\n",
            {
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/slurm/job/memory.limit_in_bytes": f"{GB}",
                "memory/memory.limit_in_bytes": "9223372036854771712",
            },
        ),
    ],
)
def test_both_versions_of_cgroups_limit_cpus_and_memory(large_node, membership, files):
    large_node(membership, files)
    assert machine.usable_cpus() == 3
    assert machine.usable_memory()[0] == GB > machine.usable_memory()[1]


def test_cgroups_without_limits_change_nothing(large_node):
    large_node("1:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"})
    assert machine.usable_cpus() == 64


@pytest.mark.parametrize(
    ("variables", "cpus", "megabytes"),
    [
        ({"CPUS_ON_NODE": "1", "MEM_PER_NODE": "900"}, 1, 900),
        ({"CPUS_ON_NODE": "8", "CPUS_PER_TASK": "4", "MEM_PER_CPU": "200"}, 4, 800),
        ({"CPUS_ON_NODE": "8", "STEP_TASKS_PER_NODE": "4(x2)", "MEM_PER_CPU": "200"}, 2, 400),
        ({"CPUS_ON_NODE": "8", "MEM_PER_NODE": "0"}, 8, None),
    ],
)
def test_slurm_limits_a_task_that_it_does_not_bind(large_node, monkeypatch, variables, cpus, megabytes):
    whole = machine.usable_memory()[0]
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert machine.usable_cpus() == cpus
    assert machine.usable_memory()[0] == (megabytes * 2**20 if megabytes else whole)


def test_a_checkout_and_its_wheel_are_one_build(tmp_path):
    def build(name, files):
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(text)
        return fingerprint(tmp_path / name)

    checkout = build(
        "checkout", {"core/a.py": b"x = 1\r\n", "core/._a.py": b"?", ".ipynb_checkpoints/a.py": b"?"}
    )
    assert checkout == build("wheel", {"core/a.py": b"x = 1\n", "experiments/example.py": b"y = 2\n"})
    assert checkout != build("edited", {"core/a.py": b"x = 2\n"})


def hold(folder):
    with disk.holding(folder):
        disk.publish(folder, folder / "file", lambda file: file.write(b"mine"))


@posix
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, 524, None])
def test_one_writer_on_a_disk_whose_locks_fail_or_exclude_nobody(tmp_path, monkeypatch, number):
    def flock(*_):
        if number:
            raise OSError(number, "no locks")

    hold(tmp_path)  # as on another machine, where they work
    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(disk, "HEARTBEAT_SECONDS", 0.1)
    with disk.holding(tmp_path), pytest.raises(InputError, match="another sweep is writing"):
        hold(tmp_path)
    hold(tmp_path)


@pytest.mark.parametrize("host", ["", "socket.gethostname = platform.node = lambda: 'elsewhere'"])
def test_a_dead_writers_folder_is_taken_over(tmp_path, monkeypatch, host):
    script = f"""
import os, pathlib, platform, socket
{host}
from lpmsim.engine import disk
disk.LEASE_SECONDS = 1.5
with disk.holding(pathlib.Path({str(tmp_path)!r})):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
    monkeypatch.setattr(disk, "LEASE_SECONDS", 1.5 if host else 1e6)
    hold(tmp_path)
    assert (tmp_path / "file").read_bytes() == b"mine"


@posix
def test_a_writer_that_was_taken_over_writes_nothing_more(tmp_path):
    with disk.holding(tmp_path):
        (tmp_path / ".lpmsim-writer").unlink()
        with pytest.raises(InputError, match="taken over"):
            disk.publish(tmp_path, tmp_path / "results" / "file", lambda file: file.write(b"late"))
    assert not (tmp_path / "results" / "file").exists()


def test_a_file_is_replaced_though_a_reader_has_it_open(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    threading.Timer(0.3, (tmp_path / "file").open("rb").close).start()
    hold(tmp_path)
    assert (tmp_path / "file").read_bytes() == b"mine"


def test_a_ray_jobs_disposable_folder_is_refused(tmp_path, monkeypatch):
    job = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    job.mkdir(parents=True)
    monkeypatch.chdir(job)
    with pytest.raises(InputError, match="--out an absolute path"):
        run_sweep(study())
    assert not list(job.iterdir())


@pytest.mark.parametrize(
    ("variable", "option", "address"),
    [
        ("http://127.0.0.1:8265", None, None),
        ("http://127.0.0.1:8265", "auto", "auto"),
        ("127.0.0.1:6379", None, "127.0.0.1:6379"),
        ("127.0.0.1:6379", "off", None),
        ("127.0.0.1:6379", "local", "local"),
    ],
)
def test_the_option_and_ray_address_choose_the_mode(monkeypatch, variable, option, address):
    monkeypatch.setitem(sys.modules, "ray", object())
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert ray_address(option) == address


@pytest.mark.parametrize("option", ["local", "auto", None])
def test_asking_for_ray_where_it_is_not_installed_is_refused(tmp_path, monkeypatch, option):
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    monkeypatch.setattr("lpmsim.engine.ray.find_spec", lambda name: None)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    with pytest.raises(InputError, match=r"Ray is not installed.*3\.14, or use --ray off"):
        run_sweep(study(), tmp_path / "run", ray=option)
    assert not (tmp_path / "run").exists()


def test_laptop_mode_needs_neither_ray_nor_resource(tmp_path):
    script = """
import importlib.metadata as metadata, sys
import psutil
version = metadata.version
metadata.version = lambda name: version(name if name != "ray" else "not-installed")
sys.modules["ray"] = sys.modules["resource"] = None
import lpmsim.engine.sweep, lpmsim.machine
assert "ray" not in lpmsim.machine.environment()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    ("system", "cpu", "has_ray"),
    [
        ("linux", "aarch64", True),
        ("darwin", "arm64", True),
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
    ],
)
def test_ray_is_required_only_where_it_has_a_wheel(system, cpu, has_ray):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    [ray] = [requirement for requirement in map(Requirement, listed) if requirement.name == "ray"]
    platform = {"sys_platform": system, "platform_machine": cpu}
    assert ray.marker.evaluate(platform | {"python_version": "3.14"}) == has_ray
    assert not ray.marker.evaluate(platform | {"python_version": "3.15"})


@posix
def test_the_environment_script_passes_over_an_old_python(tmp_path):
    programs, checkout = tmp_path / "bin", tmp_path / "checkout"
    old, new = "exit 1", f'[ "$1" = -c ] || {{ echo "$@" > {tmp_path}/made; exit 7; }}'
    fakes = {programs / "python3": old, checkout / ".venv/bin/python": old, programs / "python3.15": new}
    fakes[programs / "python3.14"] = old
    fakes[checkout / "scripts/with-environment"] = (ROOT / "scripts/with-environment").read_text()
    for path, text in fakes.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
    (checkout / ".python-version").write_text("3.14\n")
    path = os.pathsep.join([str(programs), os.defpath])
    assert (
        subprocess.run([checkout / "scripts/with-environment", "", "true"], env={"PATH": path}).returncode
        == 7
    )
    assert "venv --clear" in (tmp_path / "made").read_text()
