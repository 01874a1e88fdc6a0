"""Writing a folder safely: one process holds it, and every file appears whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from pydantic import BaseModel

from lpmsim.core.errors import InputError

OWN_PREFIX = ".lpmsim-"  # of working files in a run folder


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The system releases the lock if this process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f"{OWN_PREFIX}lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another sweep is writing to {folder}: wait for it, or choose another --out"
        ) from None
    try:
        yield
    finally:
        lock.release()


def publish(folder: Path, path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Write the file `path`, somewhere in the held `folder`."""
    partial = folder / f"{OWN_PREFIX}partial"  # not in results/, where any other file breaks some readers
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "Finished rows are safe; run the same command again to resume"
        ) from None


def move(source: Path, target: Path) -> None:
    """Rename a file or a folder in one step, replacing any file that is there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def write_json(folder: Path, path: Path, content: BaseModel) -> None:
    publish(folder, path, lambda file: file.write(content.model_dump_json(indent=1).encode()))


def next_path(parent: Path, pattern: str) -> Path:
    """The first numbered file after those in `parent`; `pattern` has a * for the number."""
    prefix, suffix = pattern.split("*")
    numbers = [path.name.removeprefix(prefix).removesuffix(suffix) for path in parent.glob(pattern)]
    last = max((int(number) for number in numbers if number.isdigit()), default=0)
    return parent / f"{prefix}{last + 1:06d}{suffix}"
