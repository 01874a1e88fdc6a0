"""Matrix and network formats, and the limits on every file."""

import bz2
import gzip
import os
import pickle
import signal
import struct
import tracemalloc
import zipfile

import networkx as nx
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse

from lpmsim import InputError, read_graph
from lpmsim.files.graphs import load_graph
from lpmsim.files.source import Layout, apart, parsing

MATRIX = np.array([[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
BANNER = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.mark.parametrize(
    ("name", "write", "first"),
    [
        ("g.mtx", lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_array(MATRIX)), 1),
        ("g.mtx", lambda path: scipy.io.mmwrite(path, MATRIX), 1),
        ("g.npz", lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(MATRIX)), 0),
        ("g.npz", lambda path: np.savez(path, adjacency=MATRIX.astype(bool)), 0),
        ("g.graphml", lambda path: nx.write_graphml(nx.Graph(MATRIX), path), 0),
        ("g.graphml.gz", lambda path: nx.write_graphml(nx.Graph(MATRIX), path), 0),
        ("g.npy", lambda path: np.save(path, MATRIX), 0),
        ("g.mat", lambda path: scipy.io.savemat(path, {"A": scipy.sparse.csc_array(MATRIX)}), 1),
        ("g.gexf", lambda path: nx.write_gexf(nx.Graph(MATRIX), path), 0),
        ("g.xml", lambda path: nx.write_graphml(nx.Graph(MATRIX), path), 0),
        ("g.txt", lambda path: nx.write_pajek(nx.Graph(MATRIX), path), 0),
        ("g.gml", lambda path: nx.write_gml(nx.Graph(MATRIX), path), 0),
        ("g.net", lambda path: nx.write_pajek(nx.Graph(MATRIX), path), 0),
    ],
)
def test_each_format_keeps_an_isolated_node_and_drops_nothing(tmp_path, name, write, first):
    write(tmp_path / name)
    graph, description = load_graph(tmp_path / name, Layout())
    assert graph.nodes == tuple(str(first + node) for node in range(4))
    assert (graph.adjacency.toarray() == MATRIX).all()
    assert description.endswith("4 nodes, 2 edges")


def test_a_matrix_loses_directions_weights_loops_and_stored_zeros(tmp_path):
    (tmp_path / "g.mtx").write_text(BANNER.replace("pattern", "real") + "3 3 3\n1 2 0.5\n3 3 1\n2 3 0")
    _, description = load_graph(tmp_path / "g.mtx", Layout())
    assert description.endswith("3 nodes, 1 edge; dropped directions, weights, 1 loop")


GML = 'graph [ node [ id 5 name "Zoë" ] node [ id 6 name "007" ] node [ id 7 name "7" ] %s ]'
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="k" for="node" attr.name="name" attr.type="string"/><graph edgedefault="undirected">
<node id="n0"><data key="k">Zoë</data></node><node id="n1"><data key="k">007</data></node>
<node id="n2"><data key="k">7</data></node><edge source="n0" target="n1"/><edge source="n1" target="n2"/>
</graph></graphml>"""
GEXF = """<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph defaultedgetype="undirected"><nodes>
<node id="a" label="Zoë"/><node id="b" label="007"/><node id="c" label="7"/></nodes><edges>
<edge source="a" target="b" type="directed"/><edge source="b" target="c"/>
<edge source="a" target="c" weight="0"/></edges></graph></gexf>"""
VERTICES = '% made by hand\n*Vertices 3\n  1 "Zoë"\n  2 "007" 0.1 0.2 0.5\n  3 "7"\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.gml", GML % "edge [ source 5 target 6 ] edge [ source 6 target 5 ] edge [ source 6 target 7 ]"),
        ("g.gml", GML % "multigraph 1 edge [ source 5 target 6 ] edge [ source 6 target 7 ]"),
        (
            "g.gml",
            GML % "edge [ source 5 target 6 a -Inf b 1e-05 ] # ]\n edge [ source 6 target 7 _c [ x NaN ] ]",
        ),
        ("g.gml", GML.replace("ë", "&#235;") % "edge [ source 5 target 6 ] edge [ source 6 target 7 ]"),
        ("g.graphml", GRAPHML),
        ("g.graphml", GRAPHML.replace('target="n2"', 'target="n2" directed="true"')),
        ("g.graphml", GRAPHML.replace('"string"', '"double"')),
        (
            "g.graphml",
            GRAPHML.replace('</node><node id="n1">', '<graph><node id="n1">').replace(
                "<edge", "</graph></node><edge", 1
            ),
        ),
        ("g.gexf", GEXF),
        ("g.net", VERTICES + "*Edgeslist\n2 1 3\n"),
        ("g.net", VERTICES + "*Arcslist\n1 2\n3\n*Matrix\n0 0 0 0 0 1.000\n0 0 0\n"),
        ("g.net", "*vertices 3\n0 Zoë\n1 007\n2 7\n*edges\n0 1\n1 2\n0 2 0\n"),
        (
            "g.paj",
            "*Partition p\n*Vertices 3\n1\n1\n2\n\n*Network n\n"
            + VERTICES
            + "*Edges\n1 2\n2 3\n*Vector v\n*Vertices 3\n1\n2\n3\n",
        ),
        ("g.net", VERTICES + "*Arcs\n*Edges\n1 2\n% the last edge\n2 3 1.5\n"),
        ("g.net", VERTICES + '*Arcs :1 "likes"\n1 2\n*Edges :2 "knows"\n2 3'),
        ("g.net", VERTICES + "*Matrix\n0 1 0\n1 0 1\n0 1 0\n"),
    ],
)
def test_network_files_give_their_own_names(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    graph = read_graph(tmp_path / name)
    assert graph.nodes == ("Zoë", "007", "7")
    assert graph.degrees.tolist() == [1, 2, 1]


def test_pajek_need_not_list_its_vertices(tmp_path):
    (tmp_path / "g.net").write_text("*Vertices 3\n*Edges\n1 2\n")
    assert read_graph(tmp_path / "g.net").degrees.tolist() == [1, 1, 0]


def test_a_two_mode_matrix_in_pajek(saved, pairs):
    text = "*Vertices 5 2\n1 ann\n2 bob\n3 art\n4 gym\n5 law\n*Matrix\n1 0 1\n0 1 1\n"
    assert pairs(read_graph(saved(text, "g.net"))) == {
        ("ann", "art"),
        ("ann", "law"),
        ("bob", "gym"),
        ("bob", "law"),
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.net", '*Vertices 2\n1 "a"\n2 "a"\n*Edges\n1 2\n'),
        ("g.gml", 'graph [ node [ id 1 label "a" ] node [ id 2 label "a" ] edge [ source 1 target 2 ] ]'),
    ],
)
def test_namesakes_go_by_their_ids(saved, caplog, name, text):
    assert read_graph(saved(text, name)).nodes == ("1", "2")
    assert "not named by label" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "% a tool\n4 4 2\n2 1 1.0\n3 1 1.0\n",
        "%MatrixMarket matrix coordinate pattern symmetric \n4 4 2\n2 1\n3 1",
        "%%MatrixMarket matrix coordinate pattern symmetric\n%\n\n4 4 3\n2 1 7\n3 1 7\n4 1 0\n",
    ],
)
def test_matrix_market_as_published(saved, text):
    assert (read_graph(saved(text, "g.mtx")).adjacency.toarray() == MATRIX).all()


def test_an_edge_list_under_a_borrowed_extension(saved):
    for name, top in {
        "g.net": "",
        "g.mtx": "%MatrixMarket matrix coordinate pattern symmetric\n% 3 3 2\n",
    }.items():
        assert read_graph(saved(top + "1 2\n2 3\n", name)).degrees.tolist() == [1, 2, 1]


def test_the_matrix_among_a_mat_files_variables(tmp_path):
    path, sparse = tmp_path / "g.mat", scipy.sparse.csc_array(MATRIX)
    for variables in (
        {"A": sparse, "info": np.ones((4, 7)), "n": 4},
        {"Problem": {"name": "g", "A": sparse}},
    ):
        scipy.io.savemat(path, variables)
        assert read_graph(path).edges == 2
    scipy.io.savemat(path, {"work": MATRIX, "play": np.ones((4, 4))})
    with pytest.raises(InputError, match="--sheet work or --sheet play"):
        read_graph(path)
    assert read_graph(path, sheet="play").edges == 6


def test_a_project_with_two_networks(saved):
    path = saved("*Network a\n*Vertices 2\n*Edges\n1 2\n*Network b\n*Vertices 3\n*Arcs\n1 2\n2 3\n", "g.paj")
    with pytest.raises(InputError, match="--sheet a or --sheet b"):
        read_graph(path)
    assert read_graph(path, sheet="b").edges == 2


def test_an_edge_attribute_as_the_tie(tmp_path):
    network = nx.Graph(
        [(0, 1, {"met": 1, "weight": -1}), (1, 2, {"met": 0, "weight": 2}), (2, 0, {"weight": 0})]
    )
    for name, write in {
        "g.gml": nx.write_gml,
        "g.graphml": nx.write_graphml,
        "g.gexf": nx.write_gexf,
    }.items():
        write(network, tmp_path / name)
        assert read_graph(tmp_path / name, tie="met").degrees.tolist() == [1, 1, 0]
        assert read_graph(tmp_path / name, negative="drop").degrees.tolist() == [0, 1, 1]
        assert read_graph(tmp_path / name, tie="none").edges == 3


def test_a_workbook_past_its_limits_is_refused_before_it_is_loaded(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "corners.xlsx")
    with pytest.raises(InputError, match="cells are past the limit"):
        read_graph(tmp_path / "corners.xlsx")
    with zipfile.ZipFile(tmp_path / "echo.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 30000}</t></si></sst>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c t="s"><v>0</v></c>' * 40000)
    with pytest.raises(InputError, match="bytes of text are past the limit"):
        read_graph(tmp_path / "echo.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.mtx", BANNER + "2000000000 2000000000 1\n1 2\n", "nodes are past the limit"),
        ("g.mtx", BANNER + "9 9 90000000000\n1 2\n", "entries are past the limit"),
        ("g.mtx", BANNER + "9000 9000 40000000\n1 2\n", "more than the file can hold"),
        ("g.mtx", "%%MatrixMarket matrix array real general\n900000 900000\n1\n", "past the limit"),
        ("g.mtx", BANNER + "3 4 1\n1 2\n", "square"),
        ("g.mtx", BANNER + "3 3 2\n1 2\n", "not a valid Matrix Market"),
        ("g.mtx", BANNER + "3 3 1\n1 4\n", "not a valid Matrix Market"),
        ("g.mtx", BANNER + "0 0 0\n", "no nodes"),
        ("g.net", "*Vertices 2000000000\n*Edges\n1 2\n", "past the limit"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "must join two"),
        ("g.gml", "graph [ node [", "not a valid GML"),
        ("g.graphml", "<graphml><graph>", "not a valid GraphML"),
        ("g.npz", "1,2\n", "not a valid .npz"),
        ("g.parquet", "1,2\n", "not a valid Parquet"),
        ("g.csv.gz", "1,2\n", "Not a gzipped file"),
        ("g.csv.gz", gzip.compress(b"1,2\n" * 99, mtime=0)[:-9], "ended before"),
        ("g.xlsx", "PK", "not a valid Excel"),
        ("g.mat", "MATLAB 7.3 MAT-file", "-v7"),
        ("g.gml", "graph [ node [ id 1 ] node [ id 1 ] ]", "one id"),
        ("g.graphml", "<graphml><graph><hyperedge/></graph></graphml>", "hyperedges"),
        ("g.graphml", "<graphml><graph/><graph/></graphml>", "--sheet 1 or --sheet 2"),
        ("g.net", "*Vertices 2\n*Edges\n1 2 -1\n", "--negative"),
        ("g.net", "*Vertices 2\n*Events\nAE 1 2\n", "events section"),
        ("g.gal", "2\n1 1\n2\n2 1\n1\n", "GAL"),
        ("g.dat", "dl n = 2\ndata:\n0 1\n1 0\n", "UCINET"),
        ("g.clq", "c a graph\np edge 2 1\ne 1 2\n", "DIMACS"),
        ("g.tgf", "1 a\n2 b\n#\n1 2\n", "TGF"),
        ("g.gwt", "0 2 map ID\n1 2 0.5\n", "GWT"),
        ("g.clu", "*Vertices 2\n1\n2\n", "part of a Pajek project"),
        ("g.graph", "2 1\n2\n1\n", "METIS"),
        ("g.txt", "digraph G {\na -> b\n}\n", "dot"),
        ("g.tar.bz2", bz2.compress(b"x"), "archive"),
        ("g.csv", "a," * 10002, "columns are past the limit"),
        ("g.csv", "1,2\n" * 30000 + "1," * 9999, "cells are past the limit"),
        ("g.gpickle", pickle.dumps(1), "pickle"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_graph(tmp_path / name)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_graph(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="directory"):
        read_graph(tmp_path)


def test_npz_never_unpickles_and_checks_its_indices(tmp_path):
    np.savez(tmp_path / "objects.npz", matrix=np.array([[None]]))
    with pytest.raises(InputError, match="allow_pickle"):
        read_graph(tmp_path / "objects.npz")
    np.savez(tmp_path / "bad.npz", format="csr", shape=(2, 2), data=[1], indices=[9], indptr=[0, 1, 1])
    with pytest.raises(InputError, match="not a valid"):
        read_graph(tmp_path / "bad.npz")
    scipy.sparse.save_npz(tmp_path / "huge.npz", scipy.sparse.coo_array((2 * 10**9, 2 * 10**9)))
    with pytest.raises(InputError, match="nodes are past the limit"):
        read_graph(tmp_path / "huge.npz")


def test_oversized_files_are_refused_without_being_held(tmp_path):
    with (tmp_path / "large.csv").open("wb") as stream:
        stream.truncate(10**9 + 1)
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6) * 500)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="bytes are past the limit"):
            read_graph(tmp_path / "large.csv")
        with pytest.raises(InputError, match="unpacks to over"):
            read_graph(tmp_path / "bomb.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 3e8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["g.txt", "g.mtx"])
def test_many_comments_do_not_stall_the_search_for_a_banner(saved, name):
    assert read_graph(saved("% a % b  \n" * 200 + "2 2 1\n1 2 1\n", name)).edges == 1


@pytest.mark.parametrize(
    "text",
    [
        '*Network "n"\n*Date "May"\n*Description two\nlines\n' + VERTICES + "*Edges\n001 002\n002 003\n\x1a",
        "# a note\n" * 9000 + VERTICES + "# source target\n*Links\n1 2\n2 3 [1-4]\n",
    ],
    ids=["sections", "comments"],
)
def test_pajek_as_other_programs_write_it(saved, pairs, text):
    assert pairs(read_graph(saved(text, "g.net"))) == {("007", "Zoë"), ("007", "7")}


@pytest.mark.parametrize(
    "sections",
    [
        '*Arcs :1 "likes"\n1 2\n*Matrix :2 owes\n0 0 0\n0 0 4\n0 0 0\n',
        '*Arcs :1 "likes"\n*Arcs 2: "owes"\n*Arcs\n1: 1 2\n2: 2 3 4\n',
    ],
)
def test_pajeks_relations_are_merged_with_a_note_or_chosen(saved, caplog, sections):
    path = saved(VERTICES + sections, "g.net")
    assert read_graph(path, tie="owes").degrees.tolist() == [0, 1, 1]
    assert "merged" not in caplog.text
    assert read_graph(path).degrees.tolist() == [1, 2, 1]
    assert "merged 2 relations" in caplog.text


def test_a_gml_node_needs_no_id(saved):
    path = saved("graph [ node [ ] node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]", "g.gml")
    assert read_graph(path).degrees.tolist() == [0, 1, 1]


def test_matrices_in_cells_and_stacks_and_beside_pickles(tmp_path):
    cells = np.empty(2, object)
    cells[:] = [np.ones((4, 4)), MATRIX]
    scipy.io.savemat(tmp_path / "g.mat", {"days": cells, "weeks": np.dstack([MATRIX, np.ones((4, 4))])})
    for sheet in ("days{2}", "weeks(:,:,1)"):
        assert (read_graph(tmp_path / "g.mat", sheet=sheet).adjacency.toarray() == MATRIX).all()
    np.savez(tmp_path / "g.npz", names=np.array(list("abcd"), object), matrix=MATRIX)
    assert read_graph(tmp_path / "g.npz").edges == 2


@pytest.mark.parametrize("parse", [lambda: os.kill(os.getpid(), signal.SIGTERM), lambda: 1 / 0])
def test_a_parser_that_dies_gives_an_input_error(parse):
    with pytest.raises(InputError, match="not a valid test file"), parsing("test"):
        apart(parse)


def test_a_mat_file_with_an_unknown_type_of_data(tmp_path):
    scipy.io.savemat(path := tmp_path / "g.mat", {"A": np.eye(2)})
    path.write_bytes(path.read_bytes().replace(struct.pack("=ii", 9, 32), struct.pack("=ii", 9999, 32)))
    with pytest.raises(InputError, match=r"not a valid \.mat"):
        read_graph(path)


def test_an_xls_file_past_its_limit_is_refused_before_it_is_loaded(saved):
    whole_sheet = struct.pack("<HHIIHHH", 0x200, 14, 0, 65536, 0, 256, 0)
    with pytest.raises(InputError, match="33,554,432 cells are past the limit"):
        read_graph(saved(whole_sheet * 2, "g.xls"))
