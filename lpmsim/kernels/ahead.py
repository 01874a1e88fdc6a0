"""Compiling, on cores that would be idle, the slow kernels that most sweeps need.

On a first run, all workers want the same kernel at the same time. One compiles it, and the others take
these meanwhile. `python -m lpmsim.kernels.ahead` compiles them all.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import event

from lpmsim.kernels import adjacency, averaging, edges, hops, lanczos, positions
from lpmsim.kernels.cache import is_claimed
from lpmsim.machine import usable_cpus


def usual_kernels() -> list[tuple[Any, tuple[Any, ...]]]:
    """Each with the types of its arguments, the slowest to compile first."""

    def frozen(array: Any) -> Any:
        return array.copy(readonly=True)

    whole, real, word = types.int64, types.float64, types.uint64
    reals, table, bits, octets = real[::1], real[:, ::1], word[:, ::1], types.uint8[:, ::1]
    lists = frozen(whole[::1]), frozen(types.int32[::1])
    packed = types.Tuple([frozen(word[::1]), lists[1], *lists])
    distances = (frozen(kind[:, ::1]) for kind in (types.uint8, types.uint16, types.float32))
    line = reals, reals, reals, whole[::1], whole, reals, types.uint32[::1]
    return [
        (lanczos.solve, (types.Tuple([packed, *lists, *distances]), whole, whole, whole, real)),
        (edges.sample_rows, (table, table, word, whole, whole, bits)),
        (averaging.line_totals, (*line, real, reals, real[:, :, ::1])),
        (hops.search_in_parallel, (*lists, frozen(bits), bits, octets)),
        (positions.bottleneck, (types.float32[:, ::1], types.float32[::1], word[::1], whole[::1])),
        (lanczos.pack_words, (*lists, types.int32[::1])),
        (edges.mirror, (bits,)),
        (adjacency.neighbour_sums, (*lists, reals, reals)),
        (hops.search, (*lists, lists[1], types.uint32[::1], types.int32[::1])),
    ]


def _untouched() -> Iterator[tuple[Any, tuple[Any, ...]]]:
    for kernel, signature in usual_kernels():
        if hasattr(kernel, "entry") and signature not in kernel.signatures:
            entry = kernel.entry(signature)
            if not os.path.exists(entry) and not is_claimed(entry):
                yield kernel, signature


def compile_one() -> bool:
    """Compile a usual kernel that no process has begun. Returns whether there was one."""
    for kernel, signature in _untouched():
        kernel.compile(signature)
        return True
    return False


class _Helper(event.Listener):
    started = False

    def on_start(self, _: Any) -> None:
        if not self.started and usable_cpus() > 1 and any(_untouched()):
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            process = subprocess.Popen([sys.executable, "-P", "-m", __name__], **quiet)  # type: ignore[call-overload]
            atexit.register(lambda: (process.kill(), process.wait()))
        self.started = True

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """For a driver with no workers yet: if it has to compile, a second process starts on their kernels."""
    with event.install_listener("numba:compile", _Helper()):
        yield


if __name__ == "__main__":
    while compile_one():
        pass
