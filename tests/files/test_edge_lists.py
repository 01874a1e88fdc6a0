"""Edge lists as people save them: the clean file's graph, or a message that names the cause."""

import bz2
import gzip
import lzma
import re
import shlex

import pandas as pd
import pytest

from lpmsim import InputError, read_graph
from lpmsim.files.graphs import load_graph
from lpmsim.files.source import Layout

SQUARE = {("1", "2"), ("2", "3"), ("3", "4"), ("1", "4")}


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n2,3\n3,4\n4,1\n",
        "source,target\n1,2\n2,3\n3,4\n4,1",
        "\ufeffSOURCE ;Target\r\n1;2\r\n\r\n2;3\r\n3;4\r\n4;1\r\n;\r\n;\r\n",
        "1\t2\r2\t3\r3\t4\r4\t1\r",
        "  1   2\n2\t3\n3 \t4 \n4 1\n",
        "1 2\t\n2 3\t\n3 4\t\n4 1\t\n",
        "1|2\n2|3\n3|4\n4|1\n",
        '# A "square, of sorts\n%sym unweighted\n#From To\n1 2\n2 3 # a note\n#1 3\n3 4\n4 1\n',
        "1 2 {}\n2 3 {'weight': 2, 'colour': 'dark red'}\n3 4 {}\n4 1 {}\n",
        "1 2 0,5\n2 3 1,5\n3 4 2,5\n4 1 0,1\n",
        "1 2\t0.5\n2 3\t1.5\n3 4\t2\n4 1\t1\n",
        "1 2\n2 3 0.5\n3 4\n4 1 2\n",
        "from;to;weight\n1;2;0,5\n2;3;1,5\n3;4;2,5\n4;1;0,1\n",
        "weight,target,source\n9,2,1\n8,3,2\n7,4,3\n6,1,4\n",
        ",a,b\n0,1,2\n1,2,3\n2,3,4\n3,4,1\n",
        ",0,1\n0,1,2\n1,2,3\n2,3,4\n3,4,1\n",
        '"","V1","V2"\n"1",1,2\n"2",2,3\n"3",3,4\n"4",4,1\n',
        "#,source,target\n1,1,2\n2,2,3\n3,3,4\n4,4,1\n",
        "id,u,v\n1,1,2\n2,2,3\n3,3,4\n4,4,1\n",
        "year,importer,exporter\n2020,1,2\n2020,2,3\n2021,3,4\n2021,4,1\n",
        "Our roads,\nExported,2024-01-05\n\nSource,Target\n1,2\n2,3\n3,4\n4,1\n",
        "Our roads\n\ntown,neighbour\n1,2\n2,3\n3,4\n4,1\n",
        "sep=;\nid_1;id_2;\n1;2;\n2;3;\n3;4;\n4;1;\n",
        '"source", "target"\n"1", "2"\n"2", "3"\n"3", "4"\n"4", "1"\n',
        "source,target\n1,2\n2,3\nsource,target\n3,4\n4,1\n",
        'source,target,note\n1,2,"one\n\n# two, three"\n2,3,a;b\n3,4,5" wide\n4,1,\n',
        '"u" "v"\n"7" 1 2\n"2" 2 3\n"9" 3 4\n"4" 4 1\n',
        "u v\n1 1 2\n2 2 3\n3 3 4\n4 4 1\n",
        "".join(f"{i:.18e} {i % 4 + 1:.18e}\n" for i in range(1, 5)),
        "source,target\n1,2.0\n2,3.0\n3,4.0\n4,1.0\n",
        "# weight, source, target\n7,1,2\n7,2,3\n8,3,4\n9,4,1\n",
        "opened,closed,sender,receiver\n0.5,1.5,1,2\n1.5,2.5,2,3\n2.5,3.5,3,4\n3.5,4.5,4,1\n",
        "start_time,end_time,i,j\n1,2,1,2\n2,3,2,3\n3,4,3,4\n4,5,4,1\n",
        "1 2 1300000000\n2 3 1300000050\n3 4 1300000070\n4 1 1300000090\n",
        "from,to,weight\n" + "".join(f"{i},{j},{(i + j) % 2}\n" for i in range(1, 5) for j in range(1, 5)),
        "1 2 {}\n2 3 {'weight': np.float64(0.5)}\n3 4 {}\n4 1 {'kind': 'a b'}\n",
        "// a square\n// of four\n1 2\n2 3\n3 4\n4 1\n\x1a",
        "from,to,value\n1,2,M\n2,3,F\n3,4,F\n4,1,M\n",
        "4\n1 2\n2 3\n3 4\n4 1\n",
        "```csv\n1,2\n2,3\n3,4\n4,1\n```\n",
        ",,\n,source,target\n,1,2\n,2,3\n,3,4\n,4,1\n",
    ],
)
def test_each_layout_gives_the_clean_graph(saved, pairs, text):
    graph = read_graph(saved(text))
    assert graph.nodes == ("1", "2", "3", "4")
    assert pairs(graph) == SQUARE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("007,7\n7,7.0\n7.0,1e3\n", {("007", "7"), ("7", "7.0"), ("1e3", "7.0")}),
        ("C# F#\nF# a#b\n", {("C#", "F#"), ("F#", "a#b")}),
        ("#rain,#sun\n#sun,#fog\n", {("#rain", "#sun"), ("#fog", "#sun")}),
        ("#rain #sun\n#sun #fog\n", {("#rain", "#sun"), ("#fog", "#sun")}),
        ("source,target\n#rain,ann\nann,bob\n", {("#rain", "ann"), ("ann", "bob")}),
        ("#source,target\nann,bob\nbob,cy\n", {("ann", "bob"), ("bob", "cy")}),
        ("NA,US\nUS,null\n", {("NA", "US"), ("US", "null")}),
        ("Ann Lee,Bo Li\nBo Li,Zoë\n", {("Ann Lee", "Bo Li"), ("Bo Li", "Zoë")}),
        ('"Lee, Ann"  "Bo Li"\n"Bo Li" cy\n', {("Bo Li", "Lee, Ann"), ("Bo Li", "cy")}),
        ("a,b\nc,d\nd,e\n", {("a", "b"), ("c", "d"), ("d", "e")}),
        ("n1,n2\nn3,n4\nn4,n5\n", {("n1", "n2"), ("n3", "n4"), ("n4", "n5")}),
        ("node1,node2\nann,bob\nbob,cy\n", {("ann", "bob"), ("bob", "cy")}),
        ("go,to\nfrom,to\n", {("go", "to"), ("from", "to")}),
        ("source,target\n007,7\n#a,7\n7,1\n", {("007", "7"), ("#a", "7"), ("1", "7")}),
        ("user,friend\nu1,u2\nu2,u3\n", {("u1", "u2"), ("u2", "u3")}),
        ("team,rival,score1,score2\nx,y,3,1\ny,z,0,2\n", {("x", "y"), ("y", "z")}),
        ("Start station,End station\nBank,Oval\nOval,Bow\n", {("Bank", "Oval"), ("Bow", "Oval")}),
        ('from,to\n"Lee, ""Al""",b\n#-x,b\n', {('Lee, "Al"', "b"), ("#-x", "b")}),
        ("from,to\n3 5 Elm Row,Quay\nQuay,Dock\n", {("3 5 Elm Row", "Quay"), ("Dock", "Quay")}),
        ("from,to\nZo\u00eb Li,a\nb,Zoe\u0308\u00a0Li\n", {("Zoë Li", "a"), ("Zoë Li", "b")}),
        ("from,to\n1e+05,7\n7,100000\n", {("100000", "7")}),
        ("from,to\n9007199254740993,-4\n-4,2000000000\n", {("-4", "9007199254740993"), ("-4", "2000000000")}),
        ("% bip unweighted\n1 1\n1 2\n2 1\n", {("L1", "R1"), ("L1", "R2"), ("L2", "R1")}),
        (
            ",,Looks,\nVertex 1,Vertex 2,Colour,Size\nann,bob,red,\nbob,cy,,\n",
            {("ann", "bob"), ("bob", "cy")},
        ),
        ("voter,candidate,party\n1,2,left\n2,3,left\n", {("1", "2"), ("2", "3")}),
        ("ann,bob\n", {("ann", "bob")}),
    ],
)
def test_names_are_kept_exactly(saved, pairs, text, expected):
    graph = read_graph(saved(text))
    assert pairs(graph) == expected
    assert set(graph.nodes) == {name for pair in expected for name in pair}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("source,target\n", "no edges"),
        ("1\n2\n", "two columns"),
        ("(1, 2)\n(2, 3)\n", "tuple"),
        ("from,to,weight\nann,bob,1\nbob,cy,2\nTotal,,3\n", "total"),
        ("1,2\n2,\n3,1\n", r"line 2 \('2'\) does not name two nodes"),
        ("# note\n1,2\nNA,3\n", "line 3 .* missing value"),
        ("1,2\n#N/A,3\n2,3\n", "line 2 .* missing value"),
        ("source,target\nid,id\n1,2\n2,3\n", "line 2 .* second header"),
        ("source,target\n1,2\n2,3\nTotal,2\n", "line 4 .* total"),
        ("source,target\nLee, Ann,bob\nbob,cy\n", "line 2 .* more cells"),
        ("ann bob\n#old friends\nbob cy\n", "comment or an edge"),
        ("source,target\n1.23457E+17,12\n12,13\n", "exponent"),
        ("node,label\n1,0.25\n2,1.5\n3,2.75\n", "file of labels"),
        ('source,target\n"ann,bob\nbob,cy\n', "line 2 .* never closed"),
        ("ann,bob\nbob,Zoë\n".encode("cp1252"), "--encoding cp1252"),
        ("1,2\n2,3\n".encode("utf-16"), "--encoding utf-16"),
        ("1,2\n2,3\n".encode("utf-16-le"), "--encoding utf-16"),
        ('source,target\n"ann,bob\nbob,cy\n"cy,dee\n', "line 2 "),
        ("source,target\n,ann\nann,bob\n", "line 2 .* no node"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=f"edges.csv: .*{message}"):
        read_graph(saved(text))


RING = "".join(f"{i} {i % 9 + 1}\n" for i in range(1, 10))
ALL_PAIRS = "".join(f"{i},{j},{'yes' if j == i + 1 else 'no'}\n" for i in range(5) for j in range(5))


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("person,friend\nann,bob\nbob,cy\n", {"--header": (3, 2), "--no-header": (5, 3)}),
        ("MYC,EGFR\nCDK4,RB1\nRB1,E2F1\n", {"--header": (3, 2), "--no-header": (5, 3)}),
        ("0,1\nann,bob\nbob,cy\n", {"--header": (3, 2)}),
        ("Exported,2024\n\nperson,friend\nann,bob\nbob,cy\n", {"--header": (3, 2)}),
        ("20 9\n" + RING, {"--header": (9, 9), "--no-header": (10, 10)}),
        ("9 9 9\n" + RING, {"--header": (9, 9)}),
        (
            "".join(f"{500 + 20 * i} {i} {i % 9 + 1}\n" for i in range(1, 10)),
            {"--source 2 --target 3": (9, 9)},
        ),
        ("".join(f"{i % 2} {i} {i % 9 + 1} 1\n" for i in range(1, 10)), {"--source 2 --target 3": (9, 9)}),
        ("ann likes bob\nbob likes cy\ncy knows ann\n", {"--source 1 --target 3": (3, 3)}),
        ("wife,husband,from,to\nx,y,1990,1999\ny,z,1991,1995\n", {"--source wife --target husband": (3, 2)}),
        ("from,to,met\n" + ALL_PAIRS, {"--tie met": (5, 4), "--tie none": (5, 10)}),
        ("1 2 0\n2 3 15\n3 4 20\n4 5 35\n5 1 35\n2 5 20\n", {"--tie 3": (5, 5), "--tie none": (5, 6)}),
        ("from,to,weight\na,b,1\nb,c,-1\nc,d,0\n", {"--negative drop": (4, 1), "--negative keep": (4, 2)}),
        ("child,best,next\n1,2,3\n2,3,\n3,4,\n5,,\n", {"--source child --target rest": (5, 4)}),
        ("1 2 3 4\n2 3\n3 4 5\n6\n", {"--source 1 --target rest": (6, 6)}),
        ("1: 2 3 4\n2: 3\n3: 4 5\n6:\n", {"--source 1 --target rest": (6, 6)}),
        ("a b\nb c\nd e\n7 8\n", {"--no-header": (7, 4), "--header": (2, 1)}),
        ("0 7 8 9\n7 0 1 0\n8 1 0 1\n9 0 1 0\n", {"--header": (3, 2), "--no-header": (4, 5)}),
        ("from,to\nann,bob\ncy,\n", {"--source from --target to": (3, 1)}),
        ("from to\nann bob\n#tag cy\nbob cy\n", {"--source 1 --target 2": (4, 3)}),
        ("ann,bob\nbob,Zoë\n".encode("cp1252"), {"--encoding cp1252": (3, 2)}),
        ("ann,bob\nbob,Zoë\n".encode("utf-16"), {"--encoding utf-16": (3, 2)}),
    ],
)
def test_two_readings_stop_with_the_options_that_choose_each(saved, text, answers):
    with pytest.raises(InputError) as refusal:
        read_graph(saved(text))
    for flags, counts in answers.items():
        assert flags in str(refusal.value)
        words = shlex.split(
            re.sub("--(no-)?header", lambda flag: f"--header {'no' if flag[1] else 'yes'}", flags)
        )
        options = {name[2:]: value for name, value in zip(words[::2], words[1::2], strict=True)}
        if "header" in options:
            options["header"] = options["header"] == "yes"
        graph = read_graph(saved(text), **options)
        assert (graph.n, graph.edges) == counts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "from"}, "both --source and --target"),
        ({"source": "form", "target": "to"}, "Did you mean 'from'"),
        ({"tie": 9}, "unknown column 9"),
        ({"separator": "::"}, "one character"),
        ({"encoding": "latin-99"}, "unknown encoding"),
        ({"sheet": "Edges"}, "sheet does not apply"),
        ({"negative": "yes"}, "unknown negative"),
    ],
)
def test_no_option_is_ignored(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_graph(saved("from,to\na,b\n"), **options)


def test_a_separator_and_several_columns_of_targets(saved, pairs):
    graph = read_graph(saved("who:age:a:b\n1:30:2:4\n3:40:2:4\n"), separator=":", source="who", target="a,b")
    assert pairs(graph) == SQUARE


def test_a_title_given_as_an_option_finds_the_header(saved, pairs):
    path = saved("Made by,us\nperson,friend\nann,bob\n")
    assert pairs(read_graph(path, source="person", target="friend")) == {("ann", "bob")}


def test_sif_and_adjacency_lists(saved, pairs):
    for name, text in [
        ("g.sif", "5\n1 pp 2 4\n3 pd 2\n3 pp 4\n"),
        ("g.sif", "1\tacts on\t2\t4\n3\tacts on\t2\n3\tbinds\t4\n5\n"),
        ("g.adjlist", "#a.py\n# \n5\n1 2 4\n2 3\n3 4\n4\n"),
    ]:
        graph = read_graph(saved(text, name))
        assert (graph.n, pairs(graph)) == (5, SQUARE)


def test_a_hub_in_an_adjacency_list_has_no_limit(saved):
    leaves = [str(leaf) for leaf in range(1, 12000)]
    for name, start in {"g.adjlist": "0", "g.sif": "0 pp"}.items():
        assert read_graph(saved(" ".join([start, *leaves]) + "\n", name)).degrees[0] == len(leaves)


PATH = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]


def matrix_text(separator, header=(), names=("",) * 4, cell=str):
    rows = [
        [name] * bool(name) + [cell(entry) for entry in row] for name, row in zip(names, PATH, strict=True)
    ]
    return "".join(separator.join(row) + "\n" for row in [header] * bool(header) + rows)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (matrix_text(" "), "1234"),
        (matrix_text(" ", cell="{:.18e}".format), "1234"),
        (matrix_text(",", ["V1", "V2", "V3", "V4"]), "1234"),
        (matrix_text(",", ['""', "V1", "V2", "V3", "V4"], "1234"), "1234"),
        (matrix_text(",", "0123"), "0123"),
        (matrix_text(",", ["", *"0123"], "0123"), "0123"),
        (matrix_text(",", "wxyz"), "wxyz"),
        (matrix_text("\t", names="wxyz"), "wxyz"),
        (matrix_text(" ", "wxyz", "wxyz"), "wxyz"),
        (matrix_text(" ", [f'"X{name}"' for name in "5678"], "5678"), "5678"),
        (matrix_text(";", ["name", *"WXYZ"], "wxyz", cell=lambda entry: "0,5" if entry else ""), "wxyz"),
        (
            "Who knows whom\n\n" + matrix_text(",", ["", *"wxyz"], "wxyz", lambda e: str(bool(e)).upper()),
            "wxyz",
        ),
        (matrix_text(",", ["", *"wxy", "e\u0308"], "wxyë"), "wxyë"),
        (",z,y,x,w\nw,0,0,1,NA\nx,0,1,NA,1\ny,1,NA,1,0\nz,NA,1,0,0\n", "wxyz"),
    ],
)
def test_a_matrix_as_text(saved, text, names):
    graph = read_graph(saved(text))
    assert (graph.nodes, graph.adjacency.toarray().tolist()) == (tuple(names), PATH)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",p,q,r\na,0,1,1\nb,1,0,0\nc,1,1,0\n", "no column is 'a'"),
        (",p,q,r\n" + "".join(f"{name},0,1,{i % 2}\n" for i, name in enumerate("abcdef")), "not a square"),
        ("who,p,q,r\n" + "".join(f"{name},0,1,{i % 2}\n" for i, name in enumerate("abcdef")), "not a square"),
        ("0 1 0 0 1\n1 0 0 1 0\n0 1 1 0 0\n", "not a square"),
        (",a,b,c,Total\na,0,1,0,1\nb,1,0,0,1\nc,0,0,0,0\nTotal,1,1,0,2\n", "totals"),
        (",a,b,c\na,0,NA,1\nb,1,0,0\nc,1,1,0\n", "NaN"),
        ("".join(" ".join(str(0.9 ** abs(i - j)) for j in range(6)) + "\n" for i in range(6)), "nothing"),
    ],
)
def test_other_matrices_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_graph(saved(text))


def test_whole_numbers_sort_by_value(saved):
    assert read_graph(saved("10,9\n2,10\n0,1\n")).nodes == ("0", "1", "2", "9", "10")
    assert read_graph(saved("10,9\n900000000,10\n")).nodes == ("9", "10", "900000000")


@pytest.mark.parametrize("last", [127, 128, 32767, 32768, 2**31 - 1])
def test_a_large_number_far_down_a_file(saved, pairs, last):
    assert pairs(read_graph(saved("1,2\n" * 20000 + f"2,{last}\n"))) == {
        ("1", "2"),
        tuple(sorted(["2", str(last)])),
    }


def test_rows_above_the_header_are_not_skipped_in_silence(saved, caplog):
    read_graph(saved("Made by,us\nsource,target\n1,2\n"))
    assert "skipped 1 row from line 1 ('Made by, us')" in caplog.text


def test_one_line_says_what_was_used_and_dropped(saved, caplog):
    path = saved("source,target,weight,kind\n1,2,5,a\n2,1,5,a\n2,3,1,b\n2,3,1,b\n4,4,1,c\n1,3,0,c\n")
    assert read_graph(path).nodes == ("1", "2", "3", "4")
    read_graph(saved("1,2\n2,3\n", "plain.csv"))
    assert caplog.messages == [
        f"{path}: 4 nodes, 2 edges; edges from columns 'source' and 'target'; ties from column 'weight'; "
        "not used: 'kind'; left out 1 pair with no tie; dropped directions, weights, 1 loop, 2 repeated pairs"
    ]


@pytest.mark.parametrize("twin", ["ALBA", "Alba.", "\uff21lba", "#Alba"])
def test_names_that_nearly_agree_stay_apart_and_are_pointed_out(saved, twin):
    graph, description = load_graph(saved(f"source,target\nAlba,Brae\n{twin},Corr\n"), Layout())
    assert graph.n == 4
    assert repr(twin) in description


def test_compressed_files_and_parquet(saved, pairs, tmp_path):
    for suffix, module in {"GZ": gzip, "bz2": bz2, "xz": lzma}.items():
        assert pairs(read_graph(saved(module.compress(b"1 2\n2 3\n3 4\n4 1\n"), f"E.TXT.{suffix}"))) == SQUARE
    columns = {"tags": [[1], [], [2], []], "a": [1, 2, 3, 4], "b": [2.0, 3, 4, 1]}
    pd.DataFrame(columns, index=[5, 9, 7, 8]).to_parquet(tmp_path / "edges.parquet")
    assert pairs(read_graph(tmp_path / "edges.parquet")) == SQUARE


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize(
    ("line", "added"),
    [
        ("", set()),
        ("# a comment", set()),
        ("007_3", {("007", "3")}),
        ("+7_3", {("+7", "3")}),
        (" 4 _ 9", {("4", "9")}),
        ('"a ""b"""_3', {("3", 'a "b"')}),
        ('"two\nlines"_3', {("3", "two\nlines")}),
        ("4_9_", {("4", "9")}),
    ],
)
def test_far_down_a_file_rows_are_read_as_at_its_top(saved, pairs, separator, line, added):
    rows = [f"{i}_{i + 1}" for i in range(100000, 105000)]
    text = "\n".join([*rows, line, "1_2", ""]).replace("_", separator)
    graph = read_graph(saved(text))
    assert {pair for pair in pairs(graph) if min(map(len, pair)) < 6} == {("1", "2"), *added}
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1} "):
        read_graph(saved(text + "5\n"))
