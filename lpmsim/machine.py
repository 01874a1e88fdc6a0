"""The machine and the process: CPUs, memory, versions, and the folder for caches."""

import os
import platform
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path, PurePosixPath

import psutil
from llvmlite.binding import get_host_cpu_name
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from lpmsim.version import __version__

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cache_root() -> Path:
    return Path(os.environ.get("LPMSIM_CACHE_DIR") or user_cache_path("lpmsim"))


def cache_folder(name: str) -> Path | None:
    """A folder in the cache, or None on a machine where it cannot be written."""
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def use_one_thread() -> None:
    """A second BLAS thread would change the last bits. The variables reach a BLAS that loads later."""
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)


def environment() -> dict[str, str]:
    """What the last bits of a result can depend on."""
    libraries = {}
    for name in ("numpy", "scipy", "numba", "pyarrow", "ray"):
        with suppress(PackageNotFoundError):  # Ray is not built for every system
            libraries[name] = version(name)
    machine = {"cpu": f"{platform.machine()} {get_host_cpu_name()}", "system": platform.system()}
    return {"lpmsim": __version__, "python": platform.python_version(), **libraries, **machine}


def resident_memory() -> int:
    return int(psutil.Process().memory_info().rss)


def peak_memory() -> int:
    """The most bytes that this process has held. On Linux, `ru_maxrss` would include its parent's."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split(None, 1)[0])
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def usable_cpus() -> int:
    """As many as the process's affinity, its container and its Slurm job all allow."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    limits = [allowed or 1, _slurm_cpus()]
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max")
        quota += _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        if len(quota) == 2:  # with no limit, there is only the period
            limits.append(max(1, quota[0] // quota[1]))
    return min(filter(None, limits))


def usable_memory() -> tuple[float, float]:
    """Bytes: the most that one process could have, and what is free now for all workers together."""
    memory = psutil.virtual_memory()
    slurm = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * (_slurm_cpus() or 1)
    limits = [memory.total, slurm * 2**20]
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / name)
    total = min(filter(None, limits))
    process = psutil.Process()
    address_space = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    alone = min(total, address_space) if address_space > 0 else total
    return alone, min(memory.available, total - resident_memory())


def _slurm(name: str) -> int:
    """The first number in one of Slurm's variables, or 0."""
    found = re.match(r"\d+", os.environ.get(f"SLURM_{name}", ""))
    return int(found[0]) if found else 0


def _slurm_cpus() -> int:
    """This task's CPUs, which Slurm need not bind it to; or 0 outside a job."""
    on_node, tasks = _slurm("CPUS_ON_NODE"), _slurm("STEP_TASKS_PER_NODE") or 1
    return _slurm("CPUS_PER_TASK") or (on_node and max(1, on_node // tasks))


@cache
def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of those above it, in both versions of the hierarchy."""
    folders = []
    for line in _MEMBERSHIP.read_text(errors="replace").splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group, root = PurePosixPath(path.lstrip("/")), _CGROUPS / (controllers and controller)
            folders += [root / each for each in (group, *group.parents)]
    return list(filter(os.path.isdir, folders))


def _numbers(path: Path) -> list[int]:
    """Those in a cgroup's file, if it has one. "max" and -1 mean no limit, and are left out."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []
