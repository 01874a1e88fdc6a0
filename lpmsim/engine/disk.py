"""Writing a folder safely: one process holds it, and every file appears whole or not at all."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, SoftFileLease, Timeout
from pydantic import BaseModel

from lpmsim.core.errors import InputError

OWN_PREFIX = ".lpmsim-"  # of working files in a run folder
LEASE_SECONDS = 20.0  # without a sign of life, before a writer on another host is taken for dead
HEARTBEAT_SECONDS = 1.0
READER_SECONDS = 30.0  # to wait on Windows, where a file that is open cannot be replaced

_leases: dict[Path, SoftFileLease] = {}  # by held folder


def check_lasting(folder: Path) -> None:
    if {"runtime_resources", "working_dir_files"} <= set(folder.resolve().parts):
        raise InputError(
            f"{folder} is in a Ray job's working directory, which Ray deletes: "
            "give --out an absolute path on a lasting disk"
        )


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's one writer.

    The system's lock answers at once and ends with the process, but a cluster's disk may lack it, or keep
    it within one host. So the writer also keeps renewing a lease, which needs only plain files.
    """
    check_lasting(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(_system_lock(folder))
            _leases[folder.absolute()] = stack.enter_context(_lease(folder))
        except Timeout:
            raise InputError(
                f"another sweep is writing to {folder}: wait for it, or choose another --out"
            ) from None
        stack.callback(_leases.pop, folder.absolute())
        for path in folder.glob(f"{OWN_PREFIX}partial*"):
            path.unlink(missing_ok=True)
        yield


@contextmanager
def _system_lock(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / f"{OWN_PREFIX}lock", fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise
    except OSError, NotImplementedError:
        pass
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Path) -> Iterator[SoftFileLease]:
    """A dead writer's is taken at once on its own host, and elsewhere when it has not been renewed."""
    path = folder / f"{OWN_PREFIX}writer"
    lease = SoftFileLease(
        path, lease_duration=LEASE_SECONDS, heartbeat_interval=HEARTBEAT_SECONDS, thread_local=False
    )
    signs_of_life = set()
    while not lease.is_locked:
        try:
            lease.acquire(timeout=HEARTBEAT_SECONDS)
        except Timeout:
            with suppress(FileNotFoundError), path.open("rb") as file:  # opening makes NFS look afresh
                signs_of_life.add(os.fstat(file.fileno()).st_mtime_ns)
            if len(signs_of_life) > 1:
                raise
    try:
        yield lease
    finally:
        lease.release()


def _check_still_held(path: Path) -> None:
    """A writer that was suspended for long may have lost its lease to another."""
    for folder in path.absolute().parents:
        if (lease := _leases.get(folder)) and getattr(lease.owner, "token", None) != lease.token:
            raise InputError(f"another sweep has taken over {folder}, so this one stops")


def publish(folder: Path, path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Write the file `path`, somewhere in the held `folder`."""
    # Not in results/, where any other file breaks some readers.
    partial = folder / f"{OWN_PREFIX}partial-{secrets.token_hex(4)}"
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "Finished rows are safe; run the same command again to resume"
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def move(source: Path, target: Path) -> None:
    """Rename a file or a folder in one step, replacing any file that is there."""
    _check_still_held(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + READER_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.01)
    source.replace(target)


def write_json(folder: Path, path: Path, content: BaseModel) -> None:
    publish(folder, path, lambda file: file.write(content.model_dump_json(indent=1).encode()))


def next_path(parent: Path, pattern: str) -> Path:
    """The first numbered file after those in `parent`; `pattern` has a * for the number."""
    prefix, suffix = pattern.split("*")
    numbers = [path.name.removeprefix(prefix).removesuffix(suffix) for path in parent.glob(pattern)]
    last = max((int(number) for number in numbers if number.isdigit()), default=0)
    return parent / f"{prefix}{last + 1:06d}{suffix}"
