"""The machine and the process: CPUs, memory, versions, and the folder for caches."""

import os
import platform
import resource
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import psutil
from llvmlite.binding import get_host_cpu_name
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from lpmsim.version import __version__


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


ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def use_one_thread() -> None:
    """A second BLAS thread would change the last bits. The variables reach a BLAS that loads later."""
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)


def environment() -> dict[str, str]:
    """What the last bits of a result can depend on."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "pyarrow", "ray")}
    machine = {"cpu": f"{platform.machine()} {get_host_cpu_name()}", "system": platform.system()}
    return {"lpmsim": __version__, "python": platform.python_version(), **libraries, **machine}


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [int(quota) // int(period) for quota, period in _container_limits("cpu.max")]
    return max(1, min([cpus, *quotas]))


def usable_memory() -> tuple[float, float]:
    """Bytes: the most that one process could have, and what is free now for all workers together."""
    memory = psutil.virtual_memory()
    caps = [int(limit) for (limit,) in _container_limits("memory.max")]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    per_process = [] if address_space == resource.RLIM_INFINITY else [address_space]
    return min([memory.total, *caps, *per_process]), min([memory.available, *caps])


def _container_limits(name: str) -> Iterator[list[str]]:
    """The limits that containers and batch schedulers set on this process, through cgroup v2."""
    membership = Path("/proc/self/cgroup")
    if membership.exists():
        group = Path(membership.read_text().rpartition("::/")[2].strip())
        for folder in [group, *group.parents]:
            path = Path("/sys/fs/cgroup") / folder / name
            if path.is_file() and (words := path.read_text().split())[0] != "max":
                yield words
