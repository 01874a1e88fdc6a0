"""Reading a text edge list, beside pyarrow.csv and building the graph from its columns. Linux only."""

import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import lpmsim
from benchmarks.timing import Row, race

ROWS = 10_000_000


def rows() -> Iterator[Row]:
    yield compare(1_000_000, ",")
    yield compare(10_000, " ")
    yield compare(100_000, "\t", prefix="user")


def compare(n: int, separator: str, prefix: str = "") -> Row:
    ends = np.random.default_rng(0).integers(n, size=(2, ROWS))
    columns = [pc.binary_join_element_wise(prefix, pa.array(end).cast(pa.string()), "") for end in ends]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.txt")
        writing = csv.WriteOptions(delimiter=separator, quoting_style="none", quoting_header="none")
        csv.write_csv(pa.table(columns, ["source", "target"]), path, writing)
        del ends, columns

        def theirs() -> lpmsim.Graph:
            """Numbered nodes are taken as they are, with no names."""
            table = csv.read_csv(
                path, csv.ReadOptions(use_threads=False), csv.ParseOptions(delimiter=separator)
            )
            if not prefix:
                return lpmsim.Graph.from_edges(n, table[0].to_numpy(), table[1].to_numpy())
            encoded = pa.chunked_array(table[0].chunks + table[1].chunks).dictionary_encode().chunks
            return lpmsim.Graph.from_edges(n, *np.split(np.concatenate([c.indices for c in encoded]), 2))

        seconds, peer_seconds = race(lambda: lpmsim.read_graph(path), theirs, rounds=2)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            added, size = fresh.submit(added_memory, path).result(), path.stat().st_size
    work = f"Read {ROWS:,} edges among {n:,} {'named' if prefix else 'numbered'} nodes, {size / 1e6:.0f} MB"
    return Row(
        work, seconds, "pyarrow.csv", peer_seconds, f"adds {added / size:.1f} times the file in memory"
    )


def added_memory(path: Path) -> int:
    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    (small := path.with_name("small.csv")).write_text("1,2\n2,3\n")
    lpmsim.read_graph(small)  # loads the libraries
    before = peak()
    lpmsim.read_graph(path)
    return peak() - before
