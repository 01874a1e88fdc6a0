"""Label sheets as people save them, and their match with a graph's nodes."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from lpmsim import Graph, InputError, predict
from lpmsim.files.labels import read_labelled, read_labels
from lpmsim.files.source import Layout


@pytest.fixture
def read(tmp_path):
    def read(text, nodes=("1", "2", "3", "4"), column=None, **options):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        path = Graph.from_edges(len(nodes), np.arange(len(nodes) - 1), np.arange(1, len(nodes)), nodes)
        return read_labels(tmp_path / "labels.csv", path, column, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "node,label\n1,0.5\n2,-1200\n4,3\n",
        "4 3\n2 -1.2e3\n3\n1 .5\n",
        "\ufeffNode ;LABEL\r\n1;0,5\r\n\r\n2;-1.200,0\r\n3;#N/A\r\n4;3\r\n;\r\n",
        'town,income\n1,0.5\n2,"\u22121,200.0"\n3,NA\n4,3\n',
        'town,income\n1,"0,5"\n2,-1\u00a0200\n3,\n4,3\n',
        "label\tnode\n0.5\t1\n-1200\t2\n3\t4\n",
        "income,town\n0.5,1\n-1200,2\n3,4\n",
        ",town,income\n1,4,3\n2,2,-1200\n3,1,0.5\n",
        ",0\n1,0.5\n2,-1200\n4,3\n",
        "town,0\n1,0.5\n2,-1200.0\n4,3.0\n",
        "town,2020\n1,0.5\n2,-1200\n4,3\n",
        "Incomes, by town\nRows,3\n\nnode,label\n-,-\n1,0.5\n2,-1200\n4,3\n",
        "Incomes,\n,\ntown,income\n1,0.5\n2,-1200\n4,3\n",
        "name,id,income\nAlba,1,0.5\nBrae,2,-1200\nCorr,4,3\n",
        "node,age,label\n1,30,0.5\n2,40,-1200\n4,50,3\n",
        '"town" "y"\n"1" 4 3\n"2" 2 -1200\n"3" 1 0.5\n',
        '"x"\n"4" 3\n"2" -1200\n"1" 0.5\n',
        "".join(f"{node:.18e} {label:.18e}\n" for node, label in [(1, 0.5), (2, -1200), (4, 3)]),
        "0.5\n-1200\nnan\n3\n",
        "x\n0.5\n-1200\nNA\n3\n",
        "# index, label, size\n1,0.5,30\n2,-1200,40\n4,3,50\n",
        "visits,label,member\n1,0.5,1\n1,-1200,2\n2,3,4\n2,,3\n",
        "node,label\n1,0.5\n1,0.50\n2,\n2,-1200\n4,3\n",
    ],
)
def test_each_layout_gives_the_clean_labels(read, text):
    labelled = read(text)
    assert labelled.graph.n == 4
    np.testing.assert_array_equal(labelled.labels, [0.5, -1200, np.nan, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,label\n", "no labels"),
        ("node,label\n1,\n2,NA\n", "holds no labels"),
        (
            "node,label\nann,1\nbob,2\n",
            "no name matches a node: the labels have 'ann', 'bob' and the graph has '1'",
        ),
        ("node,label\n1,5\n2,6\n1,7\n", r"'1' has conflicting labels: 5.0 \(line 2\) and 7.0 \(line 4\)"),
        ("node,label\n1,5\n02,6\n", "line 3: '02' matches no node, but the graph has '2'"),
        ("place,player,label\n1,3,9\n2,1,8\n3,2,7\n", "--names place or --names player"),
        ("id,player,label\n1,3,9\n2,1,8\n3,2,7\n", "--names id or --names player"),
        ("node,label\n1,red\n2,blue\n3,green\n", "numbers, or one of two words"),
        ("0.5\n1.5\n2.5\n", "two columns"),
        ("node,label\n0,5\n1,6\n2,7\n3,8\n", "nodes from 1, and the labels from 0"),
        ("node,age,income\n1,30,5\n2,40,6\n", "--column age or --column income"),
        ("node,label,age\n1,red,30\n2,blue,40\n", "--column"),
        ("node,label\n1,5\n2,about 6\n", "line 3, column 'label': 'about 6' is not a plain number"),
        ("node,label\n1,5\n2,inf\n", "not a plain number"),
        ("node,label\n1,5\n2,1e999\n", "too large"),
        ('node,label\n1,"1,234"\n2,987\n', "'1,234' could have a decimal or a thousands mark"),
        ("node;label\n1;1.234\n2;987\n", "'1.234' could have a decimal or a thousands mark"),
        ("node;label\n1;1.5\n2;2,5\n", "decimal comma"),
        ("node,label\n1,0,5\n2,1,5\n", "more cells than the header"),
        ("1,0,5\n2,1,5\n", "more than one column"),
        ("1,5\n" + "".join(f"{i},6\n" for i in range(90, 110)), "only 1 of 21 names match"),
        ("node,label\n1,5\n,6\n", "line 3 .* no node"),
        ("node,label\n1,5\nNA,6\n", "line 3 .* no node"),
        ("node,label\n1,5\n2,6\nTotal,11\n", "total"),
        ("node;label\n1;5,5\n2;6\n3;7\nSumme;18,5\n", "total"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=f"labels.csv: .*{message}"):
        read(text)


def test_a_column_is_chosen_by_name_or_number(read):
    text = "town,Median age,2020\n1,30,5\n2,40,6\n"
    assert read(text, column="median_age").labels[:2].tolist() == [30, 40]
    assert read(text, column="2020").labels[:2].tolist() == [5, 6]
    assert read("1,30,5\n2,40,6\n", column="3").labels[:2].tolist() == [5, 6]
    with pytest.raises(InputError, match="Did you mean 'Median age'"):
        read(text, column="medain age")


def test_names_found_only_among_the_labels_are_isolated_nodes(read):
    labelled = read("007,1\nsolo,9\n7,2\n#tag,3\nNA,\n", nodes=("7", "007", "#tag"))
    assert labelled.graph.nodes == ("7", "007", "#tag", "solo")
    assert labelled.graph.degrees.tolist() == [1, 2, 1, 0]
    assert labelled.labels.tolist() == [2, 1, 3, 9]
    assert "1 name not in the graph" in labelled.description


def test_accents_match_however_unicode_stores_them(read):
    labelled = read("who,score\nZoe\u0308,1\nAnn,2\n", nodes=("Ann", "Zo\u00eb"))
    assert (labelled.graph.nodes, labelled.labels.tolist()) == (("Ann", "Zo\u00eb"), [2, 1])


def test_parquet_keeps_every_digit(tmp_path):
    values = [1e9 + 1e-6, np.nan, -1 / 3]
    pd.DataFrame({"score": values}, index=["b", "c", "a"]).to_parquet(tmp_path / "labels.parquet")
    graph = Graph.from_edges(3, np.array([0]), np.array([1]), ("b", "c", "a"))
    np.testing.assert_array_equal(read_labels(tmp_path / "labels.parquet", graph).labels, values)


def test_a_first_row_that_could_be_a_header_or_a_stranger(read):
    text, nodes = "town,2020\nann,5\nbob,6\n", ("ann", "bob")
    with pytest.raises(InputError, match="--names town or --names 1"):
        read(text, nodes)
    assert read(text, nodes, names="town").labels.tolist() == [5, 6]
    assert read(text, nodes, names="1").labels.tolist() == [5, 6, 2020]


def test_the_columns_used_are_named(read):
    labelled = read("place,player,points\n1,3,9\n2,1,8\n3,2,7\n", column="points", names="player")
    assert labelled.labels[:3].tolist() == [8, 7, 9]
    assert labelled.description == "3 labels from column 'points', names from 'player'"


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("1 0 NA 1", ("0", "1")),
        ("Yes No - yes", ("No", "Yes")),
        ("TRUE FALSE NA TRUE", ("FALSE", "TRUE")),
        ("won lost ? won", ("lost", "won")),
    ],
)
def test_two_valued_labels(read, cells, classes):
    labelled = read("who,vote\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells.split(), 1)))
    assert labelled.classes == classes
    np.testing.assert_array_equal(labelled.labels, [1, 0, np.nan, 1])


def test_classes_of_any_values(read):
    for cells, classes in {"red blue NA 3": ("3", "blue", "red"), "10 9 NA 2": ("2", "9", "10")}.items():
        labelled = read(
            "who,club\n" + "".join(f"{i},{c}\n" for i, c in enumerate(cells.split(), 1)), classes=True
        )
        assert labelled.classes == classes
        np.testing.assert_array_equal(labelled.labels, [2, 1, np.nan, 0])


def test_gephis_label_is_not_taken_for_the_labels(read):
    assert read("Id,Label,timeset,size\n1,1,,9\n2,2,,8\n3,3,,7\n4,4,,6\n").labels.tolist() == [9, 8, 7, 6]
    with pytest.raises(InputError, match="--column Label or --column club"):
        read("Id,Label,club\n1,Al,a\n2,Bo,b\n3,Cy,a\n4,Di,b\n", classes=True)


def test_one_column_of_classes_has_a_header_only_if_that_is_no_class(read):
    assert read("club\nb\na\nb\na\n", classes=True).labels.tolist() == [1, 0, 1, 0]
    with pytest.raises(InputError, match="two columns"):
        read("a\nb\na\nb\na\n", classes=True)


def test_a_pajek_projects_vectors(saved):
    vectors = "*Vector v\n*Vertices 3\n1\n2\n3\n*Vector v\n*Vertices 3\n4\n999999998\n6\n"
    path = saved("*Vertices 3\n*Edges\n1 2\n" + vectors, "g.paj")
    assert read_labelled(path, path, Layout(), "v").labels.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(read_labelled(path, path, Layout(), "vector 2").labels, [4, np.nan, 6])


def test_a_label_that_changes_over_time_is_refused(saved):
    values = '<attvalues><attvalue for="y" value="1" end="5"/><attvalue for="y" value="2"/></attvalues>'
    path = saved(f'<gexf><graph><nodes><node id="a">{values}</node></nodes></graph></gexf>', "g.gexf")
    with pytest.raises(InputError, match="2 or more values"):
        read_labelled(path, path, Layout())


def test_covariates(read):
    text = "node;y;age;kind;name\n4;1;40,5;b;Di\n1;2;;a;Al\n2;;20;;Bo\n5;3;50;b;Ed\n"
    labelled = read(text, column="y", covariates="all")
    assert labelled.covariate_names == ["age", "kind=b"]
    assert "not used, since most cells differ: 'name'" in labelled.description
    expected = [[np.nan, 0], [20, np.nan], [np.nan, np.nan], [40.5, 1], [50, 1]]
    np.testing.assert_array_equal(labelled.covariates, expected)
    assert read(text, column="y", covariates="kind, Age").covariate_names == ["kind=b", "age"]
    for covariates, message in {"age,y": "holds the labels", "name": "categories", "aeg": "'age'"}.items():
        with pytest.raises(InputError, match=message):
            read(text, column="y", covariates=covariates)


def test_a_category_has_a_bounded_number_of_indicators(read):
    rows = "".join(f"{i},{i},k{i % 100}\n" for i in range(400))
    labelled = read("node,y,kind\n" + rows, tuple(map(str, range(400))), "y", covariates="kind")
    assert labelled.covariates.shape == (400, 50)


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_gexf])
def test_a_network_is_its_own_file_of_labels(tmp_path, write):
    network = nx.path_graph(["b", "a", "c"])
    nx.set_node_attributes(network, {"a": 1.5, "b": -2.0}, "score")
    nx.set_node_attributes(network, {"a": 30, "b": 40, "c": 50}, "age")
    write(network, path := tmp_path / f"g.{write.__name__[6:]}")
    labelled = read_labelled(path, path, Layout(), "score", covariates="all")
    np.testing.assert_array_equal(labelled.labels, [-2, 1.5, np.nan])
    assert labelled.covariates.tolist() == [[40], [30], [50]]


def test_a_workbook_with_edges_and_nodes(tmp_path, saved):
    edges = pd.DataFrame({"from": [1, 2], "to": [2, 3]})
    nodes = pd.DataFrame({"id": [3, 1, 2], "score": [0.3, 0.1, 1234.567]})

    def book(**sheets):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False, startrow=1, startcol=1)
        return tmp_path / "book.xlsx"

    path = book(About=pd.DataFrame({"By": ["us"]}), People=nodes, Friends=edges)
    assert read_labelled(path, path, Layout()).labels.tolist() == [0.1, 1234.567, 0.3]

    path = book(Work=edges, Play=edges[:1], Old=nodes, New=nodes.assign(score=7))
    with pytest.raises(InputError, match="--sheet Work or --sheet Play"):
        read_labelled(path, path, Layout())
    with pytest.raises(InputError, match="--label-sheet Old or --label-sheet New"):
        read_labelled(path, path, Layout(sheet="play"))
    labelled = read_labelled(path, path, Layout(sheet="play"), label_sheet="New")
    assert (labelled.graph.edges, labelled.labels.tolist()) == (1, [7, 7, 7])
    assert read_labelled(saved("1,2\n2,3\n"), path, Layout(sheet="New")).labels.tolist() == [7, 7, 7]


def test_each_file_can_have_its_own_encoding(saved):
    graph, labels = saved("from,to\nZoë,Al\n"), saved("node,y\nZoë,1\nAl,2\n".encode("cp1252"), "labels.csv")
    assert read_labelled(graph, labels, Layout(), label_encoding="cp1252").labels.tolist() == [2, 1]


def test_the_label_is_no_covariate():
    labels = np.array([1.0, 2.0, np.nan, 4.0])
    with pytest.raises(InputError, match="'2' is the label"):
        predict(np.eye(4, k=1), labels, covariates=np.c_[[3, 1, 4, 1], [1, 2, 3, 4]])
