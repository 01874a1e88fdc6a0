"""Read a graph from a file, in the format that its extension names."""

import logging
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name

from lpmsim.core.errors import InputError, counted
from lpmsim.core.graph import Graph
from lpmsim.files.names import near_twins
from lpmsim.files.source import Layout, reading, suffix_of

_READERS = {
    ".mtx": "matrices:read_matrix_market",
    ".mm": "matrices:read_matrix_market",
    ".npz": "matrices:read_npz",
    ".graphml": "networks:read_graphml",
    ".gml": "networks:read_gml",
    ".net": "networks:read_pajek",
    ".paj": "networks:read_pajek",
}


def read_graph(path: str | PathLike[str]) -> Graph:
    """The simple, undirected graph in a file. `graph.nodes` holds the nodes' names, as text.

    The file is an edge list (text or Parquet), Matrix Market, .npz, GraphML, GML or Pajek, and may
    be gzipped. If directions, weights, loops or repeats are dropped, or two names
    nearly agree, one logged line says so.
    """
    graph, remarks = graph_and_remarks(Path(path).expanduser())
    if remarks:
        logging.getLogger("lpmsim").warning(describe(path, graph, remarks))
    return graph


def load_graph(path: Path, layout: Layout) -> tuple[Graph, str]:
    """The graph in a file, and one line that says how it was read."""
    graph, remarks = graph_and_remarks(path)
    return graph, describe(path, graph, remarks)


def graph_and_remarks(path: Path) -> tuple[Graph, list[str]]:
    with reading(path):
        reader = _READERS.get(suffix_of(path), "edge_list:read_edge_list")
        edges = resolve_name(f"lpmsim.files.{reader}")(path)
        if not edges.nodes:
            raise InputError("the graph has no nodes")
    graph, remarks = edges.graph(), []
    if dropped := edges.dropped(graph):
        remarks.append(f"dropped {', '.join(dropped)}")
    if twins := near_twins(edges.nodes):
        remarks.append(
            f"{twins[0]!r} and {twins[1]!r} are read as two nodes: if they are one, spell them alike"
        )
    return graph, remarks


def describe(path: str | PathLike[str], graph: Graph, remarks: list[str]) -> str:
    return "; ".join([f"{path}: {counted(graph.n, 'node')}, {counted(graph.edges, 'edge')}", *remarks])
