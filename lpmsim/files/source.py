"""A data file: what the user says about it, its limits, its format, and the formats that are not tables.

The command line imports this at its start, so the libraries are imported only where they are used.
"""

import bz2
import gzip
import html
import lzma
import math
import os
import pickle
import re
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from lpmsim.core.errors import InputError, unknown

MB = 10**6
MAX_BYTES = 1000 * MB
MAX_NETWORK_BYTES = 200 * MB  # they are held as dictionaries, at many times the file's size
MAX_ROWS = 50_000_000
MAX_CELLS = 200_000_000
MAX_NODES = 10_000_000
MAX_PAJEK_NODES = 1_000_000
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
Attributes = dict[str, str]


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


def read_arrays(stream: BufferedReader, form: str, layout: Layout) -> dict[str, Any]:
    """The dense and sparse arrays in one of the MATRICES, by name."""
    if form in (".mtx", ".mm"):
        return _matrix_market(layout.decoded(stream).read().encode() if layout.encoding else stream.read())
    return _matlab(stream.read()) if form == ".mat" else _numpy(stream.read())


def _matrix_market(content: bytes) -> dict[str, Any]:
    """Published files often lack the banner or one of its marks, or give weights under `pattern`."""
    from scipy.io import mminfo, mmread

    banner = re.match(rb"\W*matrixmarket\s+matrix\s+(\w+)\s+(\w+)\s+([\w-]+)", content[:200].lower())
    storage, kind, symmetry = banner.groups() if banner else (b"coordinate", b"real", b"general")
    body = re.sub(rb"\A(\xef\xbb\xbf)?(\s*%.*+)*+\s*", b"", content).rstrip() + b"\n"
    if storage == b"coordinate" and kind != b"complex":
        kind = b"real" if re.match(rb".*\n\s*\S+[ \t]+\S+[ \t]+\S", body) else b"pattern"
    content = b" ".join([b"%%MatrixMarket matrix", storage, kind, symmetry]) + b"\n" + body
    check_limit(entries := mminfo(BytesIO(content))[2], MAX_ROWS, "entries")
    if entries > 2 * len(content):
        raise InputError(f"its header promises {entries:,} entries, more than the file can hold")
    return {"matrix": mmread(BytesIO(content), spmatrix=False)}


def _numpy(content: bytes) -> dict[str, Any]:
    import numpy as np
    from scipy.sparse import load_npz

    if isinstance(archive := np.load(BytesIO(content), allow_pickle=False), np.ndarray):
        return {"matrix": archive}
    check_limit(sum(member.file_size for member in archive.zip.infolist()), MAX_BYTES, "unpacked bytes")
    if "format" in archive:
        return {"matrix": load_npz(BytesIO(content))}
    arrays = {}
    for name in archive:
        with suppress(ValueError):  # a pickle, which is never loaded
            arrays[name] = archive[name]
    return arrays or dict(archive)


def _matlab(content: bytes) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    if content.startswith(b"MATLAB 7.3"):
        raise InputError("MATLAB's format 7.3 is not read. Save the matrix with save(..., '-v7')")
    for _, shape, kind in whosmat(BytesIO(content)):
        if kind not in ("sparse", "logical"):  # a logical matrix may be sparse too
            check_limit(math.prod(shape), MAX_CELLS, "dense entries")
    variables = apart(lambda: loadmat(BytesIO(content), simplify_cells=True, spmatrix=False))
    return dict(_variables("", variables))


def _variables(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in structs, cells and stacks, named as in MATLAB."""
    if isinstance(value, dict):
        for part in (part for part in value if part != "aux"):  # SuiteSparse's extras, beside Problem.A
            yield from _variables(f"{name}.{part}".lstrip("."), value[part])
    elif isinstance(value, list) or (getattr(value, "dtype", None) == "O" and value.ndim == 1):
        for at, cell in enumerate(value, 1):
            yield from _variables(f"{name}{{{at}}}", cell)
    elif getattr(value, "ndim", 0) == 3 and value.shape[0] == value.shape[1]:
        yield from ((f"{name}(:,:,{at + 1})", value[:, :, at]) for at in range(value.shape[2]))
    elif hasattr(value, "dtype"):
        yield name, value


@dataclass
class Network:
    nodes: list[tuple[str, Attributes]]  # by id
    edges: list[tuple[str, str, Attributes]]
    directed: bool = False
    naming: tuple[str, ...] = ("label", "name")  # the attributes that may name the nodes
    relations: Attributes = field(default_factory=dict)  # Pajek's kinds of tie, each an attribute of edges


def read_networks(stream: BufferedReader, form: str, layout: Layout) -> dict[str, Network]:
    """The networks in one of the NETWORKS, by name or number.

    NetworkX is not used. It refuses files for mixed directions, repeated edges or values such as NA that
    are never needed, and it misreads nested graphs and Pajek's lists, projects and two-mode matrices.
    """
    check_limit(len(content := stream.read(MAX_NETWORK_BYTES + 1)), MAX_NETWORK_BYTES, "bytes")
    text = layout.decoded(BytesIO(content))
    if form in (".graphml", ".gexf"):
        with parsing("GraphML or GEXF"):
            return _xml(text.read() if layout.encoding else content)  # XML declares its own encoding
    with parsing("GML" if form == ".gml" else "Pajek"):
        return (_gml if form == ".gml" else _pajek)(text.read().strip("\ufeff\x1a"))


def _xml(content: bytes | str) -> dict[str, Network]:
    from xml.etree.ElementTree import Element, fromstring

    def members(graph: Element, kind: str) -> Iterator[tuple[Attributes, Attributes]]:
        """Each node's or edge's own XML attributes, and its data."""
        keys = [key for key in root.iterfind("{*}key") if key.get("for", "all") in (kind, "all")]
        keys += graph.findall(f"{{*}}attributes[@class='{kind}']/*")
        titles = {key.get("id"): key.get("attr.name") or key.get("title") or "" for key in keys}
        defaults = {titles[key.get("id")]: key.findtext("{*}default", "") for key in keys if len(key)}
        for member in graph.iterfind(f".//{{*}}{kind}"):
            own = {title: member.attrib[title] for title in {*member.attrib} & {"label", "weight"}}
            data = Attributes()
            for value in member.findall("{*}data") + member.findall("{*}attvalues/*") if len(member) else ():
                name = value.get("key") or value.get("for") or value.get("id", "")
                title, cell = titles.get(name) or name, value.get("value", value.text or "").strip()
                if data.setdefault(title, cell) != cell:
                    data[title] = "2 or more values"  # over time, in a dynamic network
            yield member.attrib, defaults | own | data

    def network(graph: Element) -> Network:
        if graph.find(".//{*}hyperedge") is not None:
            raise InputError("hyperedges are not read. List each pair as an edge")
        nodes = [(own["id"], data) for own, data in members(graph, "node")]
        edges, directed = [], "directed" in (graph.get("edgedefault"), graph.get("defaultedgetype"))
        for own, data in members(graph, "edge"):
            edges.append((own["source"], own["target"], data))
            directed |= own.get("directed") == "true" or own.get("type") == "directed"
        listed = dict(nodes)
        nodes += {end: Attributes() for edge in edges for end in edge[:2] if end not in listed}.items()
        # igraph numbers the nodes n0, n1, ... and keeps their names in an attribute.
        numbered = all(node == f"n{at}" for at, (node, _) in enumerate(nodes))
        return Network(nodes, edges, directed, ("label",) if "gexf" in root.tag else ("name",) * numbered)

    root = fromstring(content)
    return {str(at): network(graph) for at, graph in enumerate(root.findall("{*}graph"), 1)}


def _gml(text: str) -> dict[str, Network]:
    tokens = (token for token in re.findall(r'"[^"]*"|#.*|[][]|[^][\s"]+', text) if token[0] != "#")
    lists: list[list[tuple[str, Any]]] = [[]]  # those that are open, the innermost last
    for name in tokens:
        if name == "]":
            lists.pop()
        elif (value := next(tokens)) == "[":
            lists[-1].append((name, inner := list[Any]()))
            lists.append(inner)
        else:
            value = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), value.strip('"'))
            lists[-1].append((name, value))
    if len(lists) != 1:
        raise ValueError("its brackets do not pair up")

    def members(graph: list[tuple[str, Any]], kind: str) -> list[Attributes]:
        return [{k: v for k, v in pairs if isinstance(v, str)} for name, pairs in graph if name == kind]

    def network(graph: list[tuple[str, Any]]) -> Network:
        nodes = [(data.get("id", f"node {at}"), data) for at, data in enumerate(members(graph, "node"), 1)]
        edges = [(data.pop("source"), data.pop("target"), data) for data in members(graph, "edge")]
        return Network(nodes, edges, ("directed", "1") in graph)

    return {str(at): network(graph) for at, graph in enumerate((v for k, v in lists[0] if k == "graph"), 1)}


def _pajek(text: str) -> dict[str, Network]:
    """A project's partitions and vectors become attributes of the networks of their size."""
    parts, columns = dict[str, Network](), dict[str, list[str]]()
    block, title, network, first_mode = "network", "", Network([], []), 0
    text = re.sub(r"(?m)^[ \t]*([%#].*)?\n|^[ \t]+", "", text + "\n")
    for heading, *lines in (section.split("\n") for section in re.split(r"(?m)^\*", text)[1:]):
        kind, rest = re.findall(r"(\w*)\s*(.*)", heading.strip())[0]
        kind, rows = kind.lower(), [_pajek_cells(line) for line in lines if line.strip()]
        if kind in ("network", "partition", "vector", "permutation", "cluster", "hierarchy"):
            block, title = kind, rest.strip('"')
        elif kind == "vertices" and block != "network":
            name = title if title and title not in columns else f"{block} {len(columns) + 1}"
            columns[name] = [re.sub(r"^9{6,8}8(\.0*)?$", "", row[0]) for row in rows]  # Pajek's missing value
        elif kind == "vertices":
            n, first_mode, *_ = *map(int, re.findall(r"\d+", rest) or [len(rows)]), 0
            check_limit(n + sum(len(part.nodes) for part in parts.values()), MAX_PAJEK_NODES, "vertices")
            labels = {int(row[0]): row[:2][-1] for row in rows}
            ids = range(n) if 0 in labels else range(1, n + 1)
            network = Network([(str(at), {"label": labels.get(at) or str(at)}) for at in ids], [])
            parts[title if title and title not in parts else str(len(parts) + 1)] = network
        elif kind in ("edges", "arcs", "links", "bipartite", "edgeslist", "arcslist", "matrix"):
            _pajek_edges(network, kind, rest, rows, first_mode)
        elif rows and kind != "description":
            raise InputError(f"Pajek's *{kind} section is not read: save it with *Edges or *Arcs")
    for name, cells in columns.items():
        for nodes in (part.nodes for part in parts.values() if len(part.nodes) == len(cells)):
            for (_, data), cell in zip(nodes, cells, strict=True):
                data[name] = cell
    return parts


def _pajek_cells(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    # NetworkX writes a backslash before a quote or a backslash in a name, and Pajek does not.
    cells = re.findall(r'"((?:[^"\\]|\\["\\])*+)"(?!\S)|"(.*?)"(?!\S)|(\S+)', line)
    return [re.sub(r"\\(.)", r"\1", escaped) or quoted or bare for escaped, quoted, bare in cells]


def _pajek_edges(network: Network, kind: str, heading: str, rows: list[list[str]], first_mode: int) -> None:
    """Add a section's edges. Its heading, as in `*Arcs :2 "likes"`, or a row's "2:" names their relation."""
    import numpy as np

    nodes, relation = network.nodes, None
    if named := re.fullmatch(r'(?=.*:):? ?(\d+):?\s*"?(.*?)"?', heading):
        network.relations[relation := f"{named[1]}:"] = named[2] or named[1]
    if kind == "matrix" and rows:  # with two modes, the first has the rows and the second the columns
        entries = np.array([cell for row in rows for cell in row], float)
        offset = 0 if len(entries) == len(nodes) ** 2 else first_mode
        matrix = entries.reshape(offset or len(nodes), len(nodes) - offset)
        rows = [[nodes[u][0], nodes[v + offset][0], str(matrix[u, v])] for u, v in np.argwhere(matrix)]
    elif kind.endswith("list"):
        rows = [[row[0], end.lstrip("-")] for row in rows for end in row[1:]]
    ids = {data["label"]: node for node, data in nodes if rows and not data["label"].isdecimal()}
    for row in rows:
        own = row.pop(0) if row[0].endswith(":") and row[0] not in ids else relation
        source, target = (ids.get(end) or end.lstrip("0") or "0" for end in row[:2])
        weight = row[2] if row[2:] and row[2][:1] in "-.0123456789" else "1"
        kinds = {network.relations.setdefault(own, own[:-1]): weight} if own else {}
        network.edges.append((source, target, {"weight": weight, **kinds}))
    network.directed |= kind.startswith("arcs") and bool(rows)
