"""A data file: what the user says about it, its limits and its format.

The command line imports this at its start, so the libraries are imported only where they are used.
"""

import bz2
import gzip
import lzma
import os
import pickle
import re
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader, BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from lpmsim.core.errors import InputError, unknown

MB = 10**6
MAX_BYTES = 1000 * MB
MAX_ROWS = 50_000_000
MAX_CELLS = 200_000_000
MAX_NODES = 10_000_000
MAX_EXPANSION = 100  # compressed, an edge list shrinks only a few times

MATRICES = (".mtx", ".mm", ".npz", ".npy", ".mat")
NETWORKS = (".graphml", ".gexf", ".gml", ".net", ".paj")
_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BANNERS = {  # a format that announces itself is known whatever the file is called
    ".mtx": r"%+ ?MatrixMarket",
    ".net": r"([%#].*+\s+)*+\*(vertices|network)\b",
    ".graphml": r"(<[\s\S]*)?<(graphml|gexf)",
    ".xml": r"<(\?xml|!doctype|html)",
    ".gml": r"((Creator|Version|#).*+\s+)*+graph\s*\[",
    "two-mode": "% bip ",
    ".dl": r"dl[\s,]+n\w*\s*=",
    ".dimacs": r"(c\b.*+\s+)*+p (edge|col|sp) \d",
    ".json": r"[\[{]\s*[\[{\"]",
    ".dot": r"(strict )?(di)?graph\b[^\n,{]*+\s*\{",
    ".gdf": r"nodedef>|\*node (data|properties)",
}
_UNREAD = {
    ".dl": "UCINET's DL. Take out its rows: awk 'go; toupper($0) ~ /DATA:/ {go=1}' FILE > new.txt",
    ".gal": "GeoDa's GAL. Convert it: awk 'NR>1 {if (NR%2) print id, $0; else id=$1}' FILE > new.adjlist",
    ".gwt .kwt": "GeoDa's GWT. Take out its pairs: awk 'NR>1 {print $1, $2}' FILE > new.txt",
    ".graph .metis": "METIS. If unweighted: awk '!/^%/ && n++ {print n-1, $0}' FILE > new.adjlist",
    ".dimacs": "DIMACS. Convert it: awk '/^[ea] / {print $2, $3}' FILE > new.txt",
    ".tgf": "TGF. Take out its edges: awk 'go {print $1, $2}; /^#/ {go=1}' FILE > new.txt",
    ".clu .vec": "part of a Pajek project. Join them: (cat NET; echo; echo '*Vector'; cat FILE) > new.paj",
    ".lgl": "LGL. Convert it: igraph.Graph.Read_Lgl(FILE).write_graphml('new.graphml')",
    ".json .cyjs": "JSON. Load it with networkx.node_link_graph or cytoscape_graph, then write_graphml",
    ".pkl .pickle .gpickle": "a pickle, which could run code. Load it, and pass it to lpmsim.as_graph",
    ".rds .rda .rdata": "R's own format. In R, save the edges or the matrix with write.csv",
    ".zip .tar .tgz .7z .rar": "an archive. Unpack it first",
    ".ods .xlsb .numbers .dta .sav .feather": "a kind of table that is not read. Save it as .xlsx or CSV",
    ".xml .dot .gv .gdf .vna .tlp .xgmml .gephi .cys .g6 .s6 .gt": "not read. Export GraphML or CSV instead",
}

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
        try:
            self.decoded(BytesIO())
        except LookupError:
            raise unknown("encoding", self.encoding, ["utf-8", "cp1252", "utf-16"]) from None

    def decoded(self, stream: Any) -> TextIOWrapper:
        return TextIOWrapper(stream, self.encoding or "utf-8")

    def refuse(self, names: str, form: str) -> None:
        """No option is ignored."""
        if given := [name for name in names.split() if getattr(self, name) is not None]:
            raise InputError(f"the option {given[0]} does not apply to {form}")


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
            with opener(path, "rb") as stream:
                _measure(stream, size)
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
    while chunk := stream.read(MB):
        ends = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        line = b"".join(chunk.split(b"\n", 2)[1:-1])
        width = max(len(line.split(mark)) for mark in (None, b",", b";")) if line.isascii() else 1
        size, lines, cells = size + len(chunk), lines + ends, cells + ends * width
        check_limit(cells, MAX_CELLS, "cells")
        check_limit(size, MAX_BYTES, "unpacked bytes")
        check_limit(lines - 1, MAX_ROWS, "lines")
        if size > max(50 * MB, MAX_EXPANSION * packed_size):
            raise InputError(f"it unpacks to over {MAX_EXPANSION} times its size. If it is sound, unpack it")


def suffix_of(path: Path) -> str:
    """The extension that names the format, such as ".csv" for "Edges.CSV.gz"."""
    return (Path(path.stem) if path.suffix.lower() in _PACKED else path).suffix.lower()


def format_of(path: Path, stream: BufferedReader, layout: Layout) -> str:
    head = stream.peek().decode(layout.encoding or "ascii", "ignore").lstrip("\ufeff \t\r\n")
    form = suffix_of(path)
    if form not in (".clu", ".vec"):  # which begin as a network does
        form = next((name for name, banner in _BANNERS.items() if re.match(banner, head, re.I)), form)
    for suffixes, problem in _UNREAD.items():
        if form in suffixes.split():
            raise InputError(f"this {form} file is {problem}")
    # An edge list may borrow these two extensions, with no section or no line of sizes.
    no_section = form == ".net" and "*" not in head and re.search(r"(?m)^[^%#\s]", head)
    no_sizes = form == ".mtx" and re.match(r"(?!.* array )(%.*+\s+)*+\d+[ \t,]+\d+ *\r?\n", head)
    return ".txt" if no_section or no_sizes else form


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """For a library's parser, which may raise anything on a damaged file."""
    try:
        yield
    except InputError, UnicodeDecodeError:
        raise
    except Exception as error:
        raise InputError(f"not a valid {form} file ({str(error)[:200] or type(error).__name__})") from None


def apart(parse: Callable[[], Any]) -> Any:
    """What `parse` returns, from a process of its own: a damaged file can crash SciPy's or calamine's."""
    import cloudpickle

    program = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
    command = [sys.executable, "-P", "-c", program]  # with -P, nothing is imported from the user's folder
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = subprocess.run(command, input=cloudpickle.dumps(parse), capture_output=True, env=env)
    if done.returncode:
        reason = done.stderr.decode("ascii", "replace").strip().rpartition("\n")[2]
        raise ValueError(reason if done.returncode == 1 else "damaged, or too large for the memory")
    return pickle.loads(done.stdout)
