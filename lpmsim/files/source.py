"""A data file's bytes and text, within the limits on size, and what the user says about it."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import Any

from lpmsim.core.errors import InputError, unknown

MB = 10**6
MAX_BYTES = 1000 * MB
MAX_ROWS = 50_000_000
MAX_CELLS = 200_000_000
MAX_NODES = 10_000_000
MAX_EXPANSION = 100  # compressed, an edge list shrinks only a few times
_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Column = str | int | None  # a title, or a number from 1


@dataclass(frozen=True)
class Layout:
    """The options of `read_graph`."""

    source: Column = None
    target: Column = None
    tie: Column = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: Column = None
    negative: str | None = None

    def __post_init__(self) -> None:
        if self.negative not in (None, "keep", "drop"):
            raise unknown("negative", self.negative, ["keep", "drop"])

    def refuse(self, names: str, form: str) -> None:
        """No option is ignored."""
        if given := [name for name in names.split() if getattr(self, name) is not None]:
            raise InputError(f"the option {given[0]} does not apply to {form}")


def suffix_of(path: Path) -> str:
    """The extension that names the format, such as ".csv" for "Edges.CSV.gz"."""
    return (Path(path.stem) if path.suffix.lower() in _PACKED else path).suffix.lower()


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are past the limit of {limit:,}")


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """The file's bytes, unpacked. The file's name goes before the message of any fault found in it."""
    try:
        size, opener = path.stat().st_size, _PACKED.get(path.suffix.lower(), open)
        check_limit(size, MAX_BYTES, "bytes")
        if opener is not open or size > 2 * MAX_ROWS:
            _measure(opener(path, "rb"), size)
        with BufferedReader(opener(path, "rb"), 2**16) as stream:
            yield stream
    except UnicodeError as error:
        raise InputError(
            f"{path}: this is not {getattr(error, 'encoding', 'UTF-8').upper()} text. Add --encoding cp1252 "
            "(Excel's CSV in Western Europe and the Americas), --encoding utf-16, or whichever it is"
        ) from None
    except (InputError, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _measure(stream: BufferedReader, packed_size: int) -> None:
    """Check the limits before anything is held."""
    import numpy as np

    size = lines = cells = 0
    with stream:
        while chunk := stream.read(MB):
            ends = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            line = b"".join(chunk.split(b"\n", 2)[1:-1])
            width = max(len(line.split(mark)) for mark in (None, b",", b";")) if line.isascii() else 1
            size, lines, cells = size + len(chunk), lines + ends, cells + ends * width
            check_limit(cells, MAX_CELLS, "cells")
            check_limit(size, MAX_BYTES, "unpacked bytes")
            check_limit(lines - 1, MAX_ROWS, "lines")
            if size > max(50 * MB, MAX_EXPANSION * packed_size):
                raise InputError(
                    f"it unpacks to over {MAX_EXPANSION} times its size. If it is sound, unpack it"
                )


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """For a library's parser, which may raise anything on a damaged file."""
    try:
        yield
    except (InputError, UnicodeDecodeError):
        raise
    except Exception as error:
        raise InputError(f"not a valid {form} file ({str(error)[:200] or type(error).__name__})") from None


def decoded(stream: Any, encoding: str | None, errors: str = "strict") -> TextIOWrapper:
    """The text, with every kind of line end as a newline."""
    try:
        return TextIOWrapper(stream, encoding or "utf-8", errors)
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16") from None
