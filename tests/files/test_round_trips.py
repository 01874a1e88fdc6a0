"""Random graphs with awkward names, written by pandas and NetworkX, come back the same; damage is refused."""

import contextlib
import io
import random

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest

from lpmsim import InputError, read_graph
from lpmsim.files.labels import read_labels
from lpmsim.files.writing import write_csv

AWKWARD = ["007", "7", "NA", "null", "1e3", "-4", "#tag", "%x", "C#", "=1+1", "a,b", "a;b", "a|b", "Ann Lee"]
AWKWARD += [
    "Zoë",
    "東京",
    "O'Neil",
    'say "hi" x',
    "<b>&amp;",
    "[1]",
    "{x}",
    "*star",
    "back\\slash",
    "10 12 Row",
]


def random_network(seed, banned=""):
    rng = random.Random(seed)
    names = [
        "first",
        *rng.sample([name for name in AWKWARD if not set(banned) & set(name)], rng.randint(4, 9)),
    ]
    network = nx.path_graph(names)
    network.add_edges_from(rng.sample(names, 2) for _ in range(rng.randint(0, 3)))
    for _, _, data in network.edges(data=True):
        data["weight"] = rng.choice([1, 2.5, 1e-7])
    return network


def edges(method, **options):
    return lambda network, path: getattr(nx.to_pandas_edgelist(network), method)(path, **options)


def matrix(method, **options):
    return lambda network, path: getattr(nx.to_pandas_adjacency(network), method)(path, **options)


# The last of each are characters that the writer does not escape.
WRITERS = [
    ("edges.csv", edges("to_csv"), ""),
    ("edges.tsv.gz", edges("to_csv", sep="\t", index=False), ""),
    ("edges.csv", edges("to_csv", sep=";", decimal=",", index=False, encoding="utf-8-sig"), ""),
    ("edges.txt", edges("to_csv", sep=" ", index=False, quoting=2), ""),
    ("edges.parquet", edges("to_parquet"), ""),
    ("edges.xlsx", edges("to_excel"), "="),
    ("matrix.csv", matrix("to_csv"), ""),
    ("matrix.parquet", matrix("to_parquet"), ""),
    ("matrix.xlsx", matrix("to_excel"), "="),
    ("g.edgelist", nx.write_edgelist, " #%"),
    ("g.edgelist", nx.write_weighted_edgelist, " #%"),
    ("g.adjlist", nx.write_adjlist, " #%"),
    ("g.graphml", nx.write_graphml, ""),
    ("g.gexf", nx.write_gexf, ""),
    ("g.gml", nx.write_gml, ""),
    ("g.net", nx.write_pajek, '"'),
]


@pytest.mark.parametrize(("name", "write", "banned"), WRITERS)
def test_a_written_graph_comes_back(tmp_path, pairs, name, write, banned):
    for seed in range(12):
        write(network := random_network(seed, banned), tmp_path / name)
        graph = read_graph(tmp_path / name)
        assert (set(graph.nodes), pairs(graph)) == (set(network), {tuple(sorted(e)) for e in network.edges})


@pytest.mark.parametrize(
    ("name", "method"), [("y.csv", "to_csv"), ("y.xlsx", "to_excel"), ("y.parquet", "to_parquet")]
)
def test_written_labels_come_back(tmp_path, name, method):
    for seed in range(12):
        nx.write_graphml(network := random_network(seed, "="), tmp_path / "g.graphml")
        labels = pd.Series(range(len(network)), list(network), name="score") / 4
        getattr(labels.sample(frac=1, random_state=seed).to_frame(), method)(tmp_path / name)
        labelled = read_labels(tmp_path / name, read_graph(tmp_path / "g.graphml"))
        assert labelled.labels.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("name", "write", "banned"),
    [each for each in WRITERS if each[0][-2:] not in ("sx", "gz") and "parquet" not in each[0]],
)
def test_damage_raises_nothing_but_input_error(tmp_path, name, write, banned):
    write(random_network(0, banned), path := tmp_path / name)
    sound, graph, rng = path.read_bytes(), read_graph(path), random.Random(0)
    for _ in range(25):
        start = rng.randrange(len(sound))
        insert = rng.choice([b"", b'"', b"\n", b",", b" ", b"]", b"-", b"\n#", b"9" * 30, b"\xff"])
        path.write_bytes(sound[:start] + insert + sound[start + rng.choice([0, 1, 9, 9999]) :])
        with contextlib.suppress(InputError):
            assert read_graph(path).n > 0
        with contextlib.suppress(InputError):
            assert read_labels(path, graph).graph.n >= graph.n


def test_no_column_of_names_is_written_as_a_formula():
    table, stream = (
        pa.table({"source": ["a", "=1+1"], "target": ["=2+2", "b"], "score": [-1, 2]}),
        io.BytesIO(),
    )
    [note] = write_csv(table, stream)
    assert stream.getvalue().decode().splitlines()[1:] == ['"a","\'=2+2",-1', '"\'=1+1","b",2']
    assert "2 of the names" in note
    assert write_csv(table[:0], io.BytesIO()) == []
