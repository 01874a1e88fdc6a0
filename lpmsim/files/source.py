"""A data file's bytes or text, within the limits on size."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from pathlib import Path

from lpmsim.core.errors import InputError

MB = 10**6
MAX_BYTES = 1000 * MB
MAX_ROWS = 50_000_000
MAX_NODES = 10_000_000
MAX_EXPANSION = 100  # under gzip, an edge list shrinks only a few times
_ANY_EXPANSION_UP_TO = 50 * MB

_UNREAD = {
    "a spreadsheet: save the sheet as CSV UTF-8": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "a pickle, which could run code: save it as CSV or Parquet": (".pkl", ".pickle", ".gpickle"),
    "an archive: unpack it first (of compressed files, .gz is read)": (".zip", ".tar", ".tgz", ".bz2", ".xz"),
    "in a format that is not read: save it as CSV": (".json", ".gexf", ".dot", ".mat", ".npy", ".adjlist"),
}


@dataclass(frozen=True)
class Layout:
    """What the user says about a graph's file. `read_graph` describes each option."""

    source: str | int | None = None
    target: str | int | None = None
    tie: str | int | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    negative: str | None = None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any fault found in it."""
    try:
        yield
    except (InputError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """For a library's parser, which may raise anything on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"not a valid {form} file ({str(error)[:200] or 'it ends early'})") from None


def suffix_of(path: Path) -> str:
    """The extension that names the format, such as ".csv" for "Edges.CSV.gz"."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for problem, suffixes in _UNREAD.items():
        if suffix in suffixes:
            raise InputError(f"this is {problem}")
    return suffix


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are past the limit of {limit:,}")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    check_limit(path.stat().st_size, limit, "bytes")
    zipped = path.suffix.lower() == ".gz"
    content = BytesIO()
    with path.open("rb") as stored:
        stream = gzip.GzipFile(fileobj=stored) if zipped else stored
        while chunk := stream.read(8 * MB):
            content.write(chunk)
            check_limit(content.tell(), limit, "unpacked bytes")
            if zipped and content.tell() > max(_ANY_EXPANSION_UP_TO, MAX_EXPANSION * stored.tell()):
                raise InputError(
                    f"it unpacks to over {MAX_EXPANSION} times its size. If it is sound, unzip it"
                )
    return content.getvalue()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The file's text, with every kind of line end as a newline."""
    try:
        return TextIOWrapper(BytesIO(read_bytes(path, limit)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8 text: save the file as UTF-8 (in a spreadsheet, as 'CSV UTF-8')"
        ) from None
