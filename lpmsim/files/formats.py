"""The formats that are not tables: matrices, and networks whose nodes have attributes."""

import html
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.files.source import MAX_BYTES, MAX_CELLS, MAX_ROWS, MB, Layout, apart, check_limit, parsing

MAX_NETWORK_BYTES = 200 * MB  # they are held as dictionaries, at many times the file's size
MAX_PAJEK_NODES = 1_000_000

Attributes = dict[str, str]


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
