"""GraphML, GML and Pajek files, through NetworkX."""

import re
from collections import Counter
from io import BytesIO
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.files.edges import Edges
from lpmsim.files.source import MB, check_limit, parsing, read_bytes, read_text

# NetworkX holds a graph as dictionaries, at many times the file's size.
MAX_NETWORK_BYTES = 200 * MB
MAX_PAJEK_NODES = 1_000_000


def read_graphml(path: Path) -> Edges:
    content = read_bytes(path, MAX_NETWORK_BYTES)
    with parsing("GraphML"):
        network = nx.read_graphml(BytesIO(content), force_multigraph=True)
    # igraph numbers the nodes n0, n1, ... and keeps their names in an attribute.
    numbered = all(node == f"n{number}" for number, node in enumerate(network))
    return _edges(network, ["name"] if numbered else [])


def read_gml(path: Path) -> Edges:
    # NetworkX refuses a repeated edge unless the file says that it may have some.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", read_text(path, MAX_NETWORK_BYTES), count=1)
    with parsing("GML"):
        return _edges(nx.parse_gml(text, label=None), ["label", "name"])


def read_pajek(path: Path) -> Edges:
    text = re.sub(r"(?m)^\s*(%.*)?\n|^[ \t]+", "", read_text(path, MAX_NETWORK_BYTES) + "\n")
    with parsing("Pajek"):
        sections = re.findall(r"(?m)^\*(\w+)(.*)\n((?:[^*].*\n)*)", text)
        n, lines = _plain_pajek([(kind.lower(), rest, body.splitlines()) for kind, rest, body in sections])
        network = nx.parse_pajek(lines)
    if len(network) != n or any("id" not in data for _, data in network.nodes(data=True)):
        raise InputError(f"its {n:,} vertices need distinct names, and each edge must join two of them")
    return _edges(network, [])


def _plain_pajek(sections: list[tuple[str, str, list[str]]]) -> tuple[int, list[str]]:
    """The number of vertices, and the file in the one layout that NetworkX reads correctly."""
    for kind, _, body in sections:
        if body and kind not in ("vertices", "edges", "arcs", "matrix"):
            raise InputError(f"Pajek's *{kind} section is not read: save it with *Edges or *Arcs alone")
    vertices = [(int(rest.split()[0]), body) for kind, rest, body in sections if kind == "vertices"]
    if len(vertices) != 1:
        raise InputError("a Pajek file needs one *Vertices section. Name an edge list .csv or .txt")
    n, listed = vertices[0]
    check_limit(n, MAX_PAJEK_NODES, "vertices")
    named = {int(line.split()[0]): line for line in listed if len(line.split()) > 1}
    lines = [f"*vertices {n}", *(named.get(node, f"{node} {node}") for node in range(1, n + 1))]
    kinds = {kind for kind, _, body in sections if body} - {"vertices"}
    if "matrix" in kinds and len(kinds) > 1:
        raise InputError("it mixes *Matrix with lists of edges: save it with one of them")
    lines.append(f"*{min(kinds, default='edges')}")  # arcs, if there are edges too
    return n, lines + [line for kind, _, body in sections if kind in kinds for line in body]


def _edges(network: Any, name_attributes: list[str]) -> Edges:
    """Nodes are named by the first of these attributes that all have, or else by their ids."""
    names = [str(node) for node in network]
    for attribute in name_attributes:
        values = nx.get_node_attributes(network, attribute)
        if len(values) == len(network):
            names = [str(value) for value in values.values()]
            break
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} nodes are named {name!r}. Give each a name of its own")
    number = {node: index for index, node in enumerate(network)}
    ends = np.array([(number[u], number[v]) for u, v in network.edges()], np.int32).reshape(-1, 2)
    weighted = any(data.get("weight", data.get("value", 1)) != 1 for *_, data in network.edges(data=True))
    return Edges(names, ends[:, 0], ends[:, 1], network.is_directed(), weighted)
