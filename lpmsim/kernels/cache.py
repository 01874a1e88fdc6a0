"""Compiled kernels on disk, shared by any number of processes, with no need for file locks.

An entry is one file, named by a hash of all that its machine code depends on. It is written whole and
checked when read, so processes that race can only repeat each other's work. Claims spare them even that:
a process that finds a kernel claimed waits for as long as the claimant shows signs of life.
"""

import hashlib
import os
import pickle
import re
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

HEARTBEAT = 0.5  # seconds between a claimant's signs of life
PATIENCE = 5.0  # seconds without one, after which its claim is void
_PAUSES = 0.02, 0.5  # seconds between looks at a claim, which grow so that many jobs spare a file server
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT", "USING_SVML")


@cache
def source_hash(path: Path) -> str:
    """Of a file and the kernel files that it imports from, since their code is compiled into its own."""
    source = path.read_bytes()
    imported = set(re.findall(r"^from lpmsim\.kernels\.(\w+) import", source.decode(), re.MULTILINE))
    others = [source_hash(Path(__file__).with_name(f"{name}.py")) for name in sorted(imported - {"jit"})]
    return hashlib.sha256(source + "".join(others).encode()).hexdigest()


class KernelCache(NullCache):
    """One kernel's entries, in the form that a Numba dispatcher expects.

    Numba's own cache has an index that racing processes corrupt, misses changes in other files, and
    serves unchecked code to a run with NUMBA_BOUNDSCHECK=1.
    """

    def __init__(self, folder: Path, function: Callable[..., Any], flags: object) -> None:
        self._folder, self._name = folder, function.__name__
        self._source = function.__module__, source_hash(Path(function.__code__.co_filename)), flags

    def entry(self, signature: Any, context: Any) -> Path:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        types = [str(kind) for kind in sigutils.normalize_signature(signature)[0]]
        key = repr((self._source, types, versions, settings, context.codegen().magic_tuple()))
        return self._folder / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        try:
            content = self.entry(signature, context).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:32], content[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(context)  # all that loading needs: Numba's compiler takes long to import
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        entry, payload = self.entry(signature, result.target_context), dumps(result._reduce())
        draft = entry.with_suffix(f".{uuid.uuid4().hex[:12]}")
        with suppress(OSError):  # a full disk, or on Windows a reader of the same entry
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, entry)
        with suppress(OSError):
            draft.unlink()


def is_claimed(entry: Path) -> bool:
    return _last_sign_of_life(entry.with_suffix(".claim")) is not None


@contextmanager
def turn_to_write(entry: Path, meanwhile: Callable[[], bool]) -> Iterator[None]:
    """Wait until `entry` exists or is this process's to write. `meanwhile` says if it found other work."""
    claim = entry.with_suffix(".claim")
    if not _wait_for(entry, claim, meanwhile):
        yield
        return
    finished = threading.Event()

    def show_life() -> None:
        while not finished.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(claim)

    heart = threading.Thread(target=show_life, daemon=True)
    heart.start()
    try:
        yield
    finally:
        finished.set()
        heart.join()
        with suppress(OSError):
            claim.unlink()


def _wait_for(entry: Path, claim: Path, meanwhile: Callable[[], bool]) -> bool:
    """Whether the wait ended with the claim in this process's hands."""
    last_sign, since, pause, busy = None, time.monotonic(), _PAUSES[0], True
    while not os.path.exists(entry):
        try:
            claim.touch(exist_ok=False)
            return True
        except FileExistsError:
            pass
        except OSError:
            return False
        # Only a change counts, since hosts that share a folder need not agree on the time.
        if (sign := _last_sign_of_life(claim)) != last_sign:
            last_sign, since = sign, time.monotonic()
        elif time.monotonic() - since > PATIENCE:
            try:
                claim.unlink(missing_ok=True)
            except OSError:
                return False
            since = time.monotonic()
        if not (busy := busy and meanwhile()):
            time.sleep(pause)
            pause = min(1.15 * pause, _PAUSES[1])
    return False


def _last_sign_of_life(claim: Path) -> int | None:
    try:
        return claim.stat().st_mtime_ns
    except OSError:
        return None
