"""The decorator that every kernel uses: compiled once for each machine, then loaded from a cache.

Numba checks only a kernel's own file for changes. So kernels that call one another share a file,
apart from those in `primitives.py`, whose hash names the cache folder.
"""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from lpmsim.machine import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# What lets sums vectorise. The full `fastmath=True` would also make `isnan` return False.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}

_HERE = Path(__file__)
_SHARED_SOURCE = _HERE.read_bytes() + _HERE.with_name("primitives.py").read_bytes()
_CACHE = cache_folder(f"kernels-{hashlib.sha256(_SHARED_SOURCE).hexdigest()[:12]}")


def _compiled(function: Function, **flags: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **flags)(function)
    if _CACHE is not None:
        _cache_on_disk(dispatcher, _CACHE, f"{function.__module__}.{function.__name__}")
    return cast(Function, dispatcher)


def _cache_on_disk(dispatcher: Any, folder: Path, name: str) -> None:
    """Cache in `folder`, one process at a time: the first compiles, and the others load its work."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    dispatcher.enable_caching()
    numba.config.CACHE_DIR = users_folder
    compile_or_load = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, FileLock(folder / f"{name}.lock"):  # made here, to survive a fork
            return compile_or_load(signature)

    dispatcher.compile = in_turn


def kernel(function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return _compiled(function)


def fast_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums. Results still repeat exactly on one kind of CPU."""
    return _compiled(function, fastmath=_REORDERING)


def inline(function: Function) -> Function:
    """A small helper that only other kernels call, compiled into them."""
    return cast(
        Function, numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True)(function)
    )


class _CompileTime(event.Listener):
    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0

    def on_start(self, _: Any) -> None:
        if self._depth == 0:
            self._started = time.perf_counter()
        self._depth += 1

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.perf_counter() - self._started


_compile_time = _CompileTime()
event.register("numba:compiler_lock", _compile_time)


def work_clock() -> float:
    return time.perf_counter() - _compile_time.seconds


@kernel
def seed_numba(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002


def aligned_empty(shape: tuple[int, int], dtype: type) -> np.ndarray:
    room = np.empty(shape[0] * shape[1] * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, _bytes_to_line(room))


@kernel
def _bytes_to_line(room: np.ndarray) -> int:
    """Compiled, since `ctypes` is slow in Python."""
    return int(-np.int64(room.ctypes.data) % 64)
