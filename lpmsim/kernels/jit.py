"""How kernels are compiled, timed, and spread over the cores.

Each is compiled at its first call, once for each installation and kind of CPU. Under NUMBA_DISABLE_JIT=1
they run as plain Python.
"""

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from lpmsim.kernels.cache import KernelCache, turn_to_write
from lpmsim.machine import cache_folder, usable_cpus

# What lets sums vectorise. The full `fastmath=True` would also make `isnan` return False.
_REORDERING = ("arcp", "contract", "nsz", "reassoc")
_FLAGS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_POOL_NAME = "lpmsim-fit"
_CACHE = cache_folder("kernels")
_under_way: list[object] = []  # the kernel that is being compiled, and those that it has called
_blas_lock, _blas_users, _blas_limits = threading.Lock(), list[None](), list[Any]()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return _compiled(function, ())


def fast_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with leave to reorder sums. Results still repeat exactly on one kind of CPU."""
    return _compiled(function, _REORDERING)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that only kernels call. It is compiled into each, under that kernel's arithmetic."""
    return cast(Function, register_jitable(forceinline=True, **_FLAGS)(function))


def _compiled[Function: Callable[..., Any]](function: Function, fastmath: tuple[str, ...]) -> Function:
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    dispatcher = numba.njit(nogil=True, fastmath=set(fastmath) or False, **_FLAGS)(function)
    if _CACHE is None:
        return cast(Function, dispatcher)
    dispatcher._cache = entries = KernelCache(_CACHE, function, (fastmath, _FLAGS))
    compile_or_load = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, _without_garbage_collection():
            entry = dispatcher.entry(signature)
            if not os.path.exists(entry):
                logging.getLogger("lpmsim.progress").info("compiling, on this first run only")
            _under_way.append(entry)
            try:
                with turn_to_write(entry, _compile_another):
                    return compile_or_load(signature)
            finally:
                _under_way.pop()

    dispatcher.entry = partial(entries.entry, context=dispatcher.targetctx)
    dispatcher.compile = in_turn
    return cast(Function, dispatcher)


def _compile_another() -> bool:
    """Only a process that holds no claim takes on more, so that no two can wait for each other."""
    from lpmsim.kernels.ahead import compile_one

    return len(_under_way) == 1 and compile_one()


def _interpreted[Function: Callable[..., Any]](function: Function) -> Function:
    """As in compiled code, integers wrap round and a division by zero is no error."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*(np.float64(x) if isinstance(x, float) else x for x in arguments))

    return cast(Function, run)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects, and would spend 7% of its time looking through them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
    """Seconds, on a clock that stops while kernels are compiled or loaded."""
    return time.perf_counter() - _compile_time.seconds


def threads() -> int:
    """Every usable core, or fewer if OMP_NUM_THREADS says so, as it does in a sweep's workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit == "1" or threading.current_thread().name.startswith(_POOL_NAME):
        return 1
    return min(usable_cpus(), int(limit)) if limit.isdecimal() and int(limit) else usable_cpus()


def in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order, on every core. Kernels and NumPy's large operations run at once.

    Split work by its size, never by the number of cores: then results do not depend on that number.
    """
    items = list(items)
    if len(items) < 2 or (count := threads()) == 1:
        return [function(item) for item in items]
    return list(_pool(os.getpid(), count).map(function, items))


@cache
def _pool(process: int, count: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(count, _POOL_NAME)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Inside, matrix products give the same bits on any number of cores. Use `in_threads` to use them all."""
    with _blas_lock:
        _blas_limits.append(_blas("scipy.linalg" in sys.modules).limit(limits=1))
        _blas_users.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            while (
                _blas_limits and not _blas_users
            ):  # the limit is the whole process's: the last one out lifts it
                _blas_limits.pop().restore_original_limits()


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """Looking for the loaded libraries is slow, so it is done again only once SciPy has added its own."""
    return ThreadpoolController().select(user_api="blas")


@kernel
def seed_numba(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002


def aligned_empty(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """An array that starts at a cache line."""
    room = np.empty(shape[0] * shape[1] * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, _bytes_to_line(room))


@kernel
def _bytes_to_line(room: np.ndarray) -> int:
    """Compiled, since `ctypes` is slow in Python."""
    return int(-np.int64(room.ctypes.data) % 64)
