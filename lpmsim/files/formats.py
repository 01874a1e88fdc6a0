"""The formats that are not tables: matrices, and networks whose nodes have attributes."""

import html
import math
import re
from collections.abc import Iterator
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from lpmsim.core.convert import Converted, from_matrix, from_pairs
from lpmsim.core.errors import InputError, unknown
from lpmsim.files.cells import weights_in
from lpmsim.files.source import (
    MAX_BYTES,
    MAX_CELLS,
    MAX_NODES,
    MAX_ROWS,
    MB,
    Layout,
    check_limit,
    decoded,
    parsing,
    suffix_of,
)
from lpmsim.files.table import MAX_SHEET_CELLS, Table, choose

MATRICES = (".mtx", ".mm", ".npz", ".npy", ".mat")
NETWORKS = (".graphml", ".gexf", ".gml", ".net", ".paj")
MAX_NETWORK_BYTES = 200 * MB  # they are held as dictionaries, at many times the file's size
MAX_PAJEK_NODES = 1_000_000
_PAJEK_COLUMNS = ("partition", "vector", "permutation")

# A format that announces itself is known whatever the file is called.
_BANNERS = {
    ".mtx": r"%+ ?MatrixMarket",
    ".net": r"(%.*+\s+)*+\*(vertices|network)\b",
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
    ".graph .metis": "METIS. If unweighted: awk '!/^%/ && n++ {print n-1, $0}' FILE > new.adjlist",
    ".dimacs": "DIMACS. Convert it: awk '/^[ea] / {print $2, $3}' FILE > new.txt",
    ".lgl": "LGL. Convert it: igraph.Graph.Read_Lgl(FILE).write_graphml('new.graphml')",
    ".json .cyjs": "JSON. Load it with networkx.node_link_graph or cytoscape_graph, then write_graphml",
    ".pkl .pickle .gpickle": "a pickle, which could run code. Load it, and pass it to lpmsim.as_graph",
    ".rds .rda .rdata": "R's own format. In R, save the edges or the matrix with write.csv",
    ".zip .tar .tgz .7z .rar": "an archive. Unpack it first",
    ".ods .xlsb .numbers .dta .sav .feather": "a kind of table that is not read. Save it as .xlsx or CSV",
    ".xml .dot .gv .gdf .vna .tlp .xgmml .gephi .cys .g6 .s6 .gt": "not read. Export GraphML or CSV instead",
}

Attributes = dict[str, str]


class Network(NamedTuple):
    nodes: list[tuple[str, Attributes]]  # by id
    edges: list[tuple[str, str, Attributes]]
    directed: bool
    naming: tuple[str, ...] = ("label", "name")  # the attributes that may name the nodes


def format_of(path: Path, stream: BufferedReader, encoding: str | None) -> str:
    head = decoded(BytesIO(stream.peek()), encoding, "replace").read().lstrip("\ufeff \t\n")
    banners = (form for form, banner in _BANNERS.items() if re.match(banner, head, re.IGNORECASE))
    form = next(banners, suffix_of(path))
    for suffixes, problem in _UNREAD.items():
        if form in suffixes.split():
            raise InputError(f"this {form} file is {problem}")
    # An edge list may borrow these two extensions, with no section or no line of sizes.
    no_sizes = re.match(r"(?!.* array )(%.*+\s+)*+\d+[ \t,]+\d+ *\n", head)
    return ".txt" if (form == ".net" and "*" not in head) or (form == ".mtx" and no_sizes) else form


def read_matrix(stream: BufferedReader, form: str, layout: Layout) -> Converted:
    """Nodes are numbered as the format's own language does: from 0 for NumPy, and otherwise from 1."""
    content, first = stream.read(), 0 if form in (".npy", ".npz") else 1
    with parsing("Matrix Market" if form in (".mtx", ".mm") else form):
        if form in (".mtx", ".mm"):
            parts = _matrix_market(decoded(BytesIO(content), layout.encoding, "replace").read())
        else:
            parts = _matlab(content) if form == ".mat" else _numpy(content, form)
        square = {name: part for name, part in parts.items() if part.ndim == 2 and len({*part.shape}) == 1}
        if not square:
            shapes = ", ".join(f"{name} {part.shape}" for name, part in list(parts.items())[:8])
            raise InputError(f"an adjacency matrix is square, and it holds only: {shapes or 'no array'}")
        matrix = square[name := choose(square, layout.sheet, "sheet")]
        check_limit(n := matrix.shape[0], MAX_NODES, "nodes")
        if hasattr(matrix, "check_format"):  # SciPy trusts the stored indices unless asked
            matrix.check_format()
    graph, notes = from_matrix(matrix, tuple(map(str, range(first, first + n))), layout.tie, layout.negative)
    return graph, [f"variable {name!r}", *notes] if len(parts) > 1 else notes


def _matrix_market(text: str) -> dict[str, Any]:
    """Published files often lack the banner or one of its marks, or give weights under `pattern`."""
    from scipy.io import mminfo, mmread

    banner = re.match(r"\W*matrixmarket matrix +(\w+) +(\w+) +([\w-]+)", text[:200].lower())
    storage, field, symmetry = banner.groups() if banner else ("coordinate", "real", "general")
    body = re.sub(r"\A\ufeff?(\s*%.*+)*+\s*", "", text).rstrip() + "\n"
    if storage == "coordinate" and field != "complex":
        field = "real" if re.match(r".*\n\s*\S+[ \t]+\S+[ \t]+\S", body) else "pattern"
    content = f"%%MatrixMarket matrix {storage} {field} {symmetry}\n{body}".encode()
    check_limit(entries := mminfo(BytesIO(content))[2], MAX_ROWS, "entries")
    if entries > 2 * len(content):
        raise InputError(f"its header promises {entries:,} entries, more than the file can hold")
    return {"matrix": mmread(BytesIO(content), spmatrix=False)}


def _numpy(content: bytes, form: str) -> dict[str, Any]:
    from scipy.sparse import load_npz

    if form == ".npy":
        return {"matrix": np.load(BytesIO(content), allow_pickle=False)}
    members = ZipFile(BytesIO(content)).infolist()
    check_limit(sum(member.file_size for member in members), MAX_BYTES, "unpacked bytes")
    arrays = np.load(BytesIO(content), allow_pickle=False)
    return {"matrix": load_npz(BytesIO(content))} if "format" in arrays else dict(arrays)


def _matlab(content: bytes) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    if content.startswith(b"MATLAB 7.3"):
        raise InputError("MATLAB's format 7.3 is not read. Save the matrix with save(..., '-v7')")
    for _, shape, kind in whosmat(BytesIO(content)):
        if kind not in ("sparse", "logical"):  # a logical matrix may be sparse too
            check_limit(math.prod(shape), MAX_CELLS, "dense entries")
    return dict(_variables(loadmat(BytesIO(content), simplify_cells=True, spmatrix=False)))


def _variables(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict) and name != "aux":  # SuiteSparse has Problem.A, and extras in Problem.aux
            yield from _variables(value, f"{prefix}{name}.")
        elif hasattr(value, "dtype"):
            yield prefix + name, value


def read_network(stream: BufferedReader, form: str, layout: Layout) -> Converted:
    network, names, notes = _parse(stream, form, layout)
    number = {node: at for at, (node, _) in enumerate(network.nodes)}
    try:
        ends = np.array([(number[u], number[v]) for u, v, _ in network.edges], np.int32).reshape(-1, 2)
    except KeyError as error:
        raise InputError(f"an edge names {error}, but each edge must join two of the listed nodes") from None
    titles = {title.lower(): title for *_, data in network.edges for title in data}
    tie = titles.get(str(layout.tie).lower()) if layout.tie else titles.get("weight", titles.get("value"))
    if tie is None and layout.tie not in (None, "none"):
        raise unknown("edge attribute", layout.tie, titles.values())
    weights = weights_in(pa.array([data.get(tie, "") for *_, data in network.edges])) if tie else None
    graph, dropped = from_pairs(
        tuple(names), ends[:, 0], ends[:, 1], weights, layout.negative, network.directed
    )
    return graph, notes + dropped


def read_attributes(stream: BufferedReader, form: str, layout: Layout) -> Table:
    """A network's nodes, as a table whose first column has their names."""
    network, names, _ = _parse(stream, form, layout)
    titles = list(dict.fromkeys(title for _, data in network.nodes for title in data))
    check_limit(len(titles) * len(names), MAX_SHEET_CELLS, "cells")
    columns = {title: [data.get(title, "") for _, data in network.nodes] for title in titles}
    others = {title: cells for title, cells in columns.items() if cells != names and title != "node"}
    columns = {"node": names, **others}
    arrays = [pa.chunked_array([cells], pa.string()) for cells in columns.values()]
    return Table(arrays, np.arange(len(names)) + 1, list(columns))


def _parse(stream: BufferedReader, form: str, layout: Layout) -> tuple[Network, list[str], list[str]]:
    """The network, its nodes' names, and notes."""
    check_limit(len(content := stream.read(MAX_NETWORK_BYTES + 1)), MAX_NETWORK_BYTES, "bytes")
    xml = form in (".graphml", ".gexf")  # which declares its own encoding
    text: Any = content if xml and not layout.encoding else decoded(BytesIO(content), layout.encoding).read()
    with parsing({".graphml": "GraphML or GEXF", ".gexf": "GEXF", ".gml": "GML"}.get(form, "Pajek")):
        parts = _xml(text) if xml else (_gml if form == ".gml" else _pajek)(text.removeprefix("\ufeff"))
        network = parts[name := choose(parts, layout.sheet, "sheet")]
    ids, notes = [node for node, _ in network.nodes], [f"network {name!r}"] * (len(parts) > 1)
    if len(set(ids)) < len(ids):
        raise InputError("two of its nodes have one id")
    for title in network.naming:
        if all(names := [data.get(title, "").strip() for _, data in network.nodes]):
            if len(set(names)) == len(names):
                return network, names, notes
            notes.append(f"nodes are not named by {title}, since some have the same one")
    return network, ids, notes


def _xml(content: bytes | str) -> dict[str, Network]:
    """GraphML and GEXF. NetworkX refuses a file for mixed directions, or for a value that is never used."""
    root = fromstring(content)

    def members(graph: Element, kind: str) -> Iterator[tuple[Attributes, Attributes]]:
        """Each node's or edge's own XML attributes, and its data."""
        keys = [key for key in root.iterfind("{*}key") if key.get("for", "all") in (kind, "all")]
        keys += graph.findall(f"{{*}}attributes[@class='{kind}']/*")
        titles = {key.get("id"): key.get("attr.name") or key.get("title") or "" for key in keys}
        defaults = {titles[key.get("id")]: key.findtext("{*}default", "") for key in keys if len(key)}
        for member in graph.iterfind(f".//{{*}}{kind}"):
            data = defaults | {
                title: member.get(title, "") for title in {"label", "weight"} & {*member.attrib}
            }
            for value in member.findall("{*}data") + member.findall("{*}attvalues/*") if len(member) else ():
                name = value.get("key") or value.get("for") or value.get("id", "")
                data[titles.get(name) or name] = value.get("value", value.text or "").strip()
            yield member.attrib, data

    def network(graph: Element) -> Network:
        if graph.find(".//{*}hyperedge") is not None:
            raise InputError("hyperedges are not read. List each pair as an edge")
        nodes = [(own["id"], data) for own, data in members(graph, "node")]
        edges, directed = [], "directed" in (graph.get("edgedefault"), graph.get("defaultedgetype"))
        for own, data in members(graph, "edge"):
            edges.append((own["source"], own["target"], data))
            directed |= own.get("directed") == "true" or own.get("type") == "directed"
        listed = dict(nodes)
        nodes += {end: dict[str, str]() for edge in edges for end in edge[:2] if end not in listed}.items()
        # igraph numbers the nodes n0, n1, ... and keeps their names in an attribute.
        numbered = all(node == f"n{at}" for at, (node, _) in enumerate(nodes))
        return Network(nodes, edges, directed, ("label",) if "gexf" in root.tag else ("name",) * numbered)

    return {str(at): network(graph) for at, graph in enumerate(root.findall("{*}graph"), 1)}


def _gml(text: str) -> dict[str, Network]:
    """NetworkX refuses repeated edges and values such as Inf and 1e-05, which igraph and others write."""
    tokens = (token for token in re.findall(r'"[^"]*"|#.*|[][]|[^][\s"]+', text) if token[0] != "#")
    lists: list[list[tuple[str, Any]]] = [[]]  # those that are open, the innermost last
    for name in tokens:
        if name == "]":
            lists.pop()
        elif (value := next(tokens)) == "[":
            lists[-1].append((name, inner := list[Any]()))
            lists.append(inner)
        else:
            lists[-1].append(
                (name, re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), value.strip('"')))
            )
    if len(lists) != 1:
        raise ValueError("its brackets do not pair up")

    def members(graph: list[tuple[str, Any]], kind: str) -> list[Attributes]:
        return [{k: v for k, v in pairs if isinstance(v, str)} for name, pairs in graph if name == kind]

    def network(graph: list[tuple[str, Any]]) -> Network:
        edges = [(data.pop("source"), data.pop("target"), data) for data in members(graph, "edge")]
        return Network(
            [(data["id"], data) for data in members(graph, "node")], edges, ("directed", "1") in graph
        )

    return {str(at): network(graph) for at, graph in enumerate((v for k, v in lists[0] if k == "graph"), 1)}


def _pajek(text: str) -> dict[str, Network]:
    """A project's partitions and vectors become attributes of the networks of their size."""
    parts: dict[str, Network] = {}
    block, title, name, first_mode = "network", "", "", 0
    text = re.sub(r"(?m)^[ \t]*(%.*)?\n|^[ \t]+", "", text + "\n")
    for heading, *lines in (section.split("\n") for section in re.split(r"(?m)^\*", text)[1:]):
        kind, rest = re.findall(r"(\w*)\s*(.*)", heading.strip())[0]
        kind, rows = kind.lower(), [_pajek_cells(line) for line in lines if line.strip()]
        if kind in ("network", "description", "cluster", "hierarchy", *_PAJEK_COLUMNS):
            block, title = kind, rest.strip()
        elif kind not in ("vertices", "edges", "arcs", "links", "edgeslist", "arcslist", "matrix"):
            raise InputError(f"Pajek's *{kind} section is not read: save it with *Edges or *Arcs")
        elif kind == "vertices" and block in _PAJEK_COLUMNS:
            for nodes in (part.nodes for part in parts.values() if len(part.nodes) == len(rows)):
                for (_, data), row in zip(nodes, rows, strict=True):
                    data[title or block] = row[0]
        elif kind == "vertices":
            n, first_mode, *_ = *map(int, re.findall(r"\d+", rest) or [len(rows)]), 0
            name = title if title and title not in parts else str(len(parts) + 1)
            check_limit(n + sum(len(part.nodes) for part in parts.values()), MAX_PAJEK_NODES, "vertices")
            labels = {int(row[0]): row[:2][-1] for row in rows}
            ids = range(n) if 0 in labels else range(1, n + 1)
            parts[name] = Network([(str(at), {"label": labels.get(at) or str(at)}) for at in ids], [], False)
        elif rows:
            nodes, edges, directed, _ = parts[name]
            edges += _pajek_edges(kind, rows, nodes, first_mode)
            parts[name] = Network(nodes, edges, directed or kind.startswith("arcs"))
    return parts


def _pajek_cells(line: str) -> list[str]:
    return [a or b for a, b in re.findall(r'"(.*?)"(?!\S)|(\S+)', line)] if '"' in line else line.split()


def _pajek_edges(kind: str, rows: list[list[str]], nodes: list[Any], first_mode: int) -> list[Any]:
    if kind == "matrix":  # of two modes: a row for each of the first, and a column for each of the second
        entries = np.array([cell for row in rows for cell in row], float)
        offset = 0 if len(entries) == len(nodes) ** 2 else first_mode
        matrix = entries.reshape(offset or len(nodes), len(nodes) - offset)
        rows = [[nodes[u][0], nodes[v + offset][0], str(matrix[u, v])] for u, v in np.argwhere(matrix)]
    elif kind.endswith("list"):
        rows = [[row[0], end.lstrip("-")] for row in rows for end in row[1:]]
    ids = {data["label"]: node for node, data in nodes if not data["label"].isdecimal()}
    return [
        (ids.get(u, u), ids.get(v, v), {"weight": rest[0]} if rest and rest[0][:1] in "-.0123456789" else {})
        for u, v, *rest in rows
    ]
