"""Time lpmsim beside its peers, on one core, and print a Markdown table. It takes about 10 minutes.

    python scripts/benchmark.py [SECTION ...]

It needs the `bench` extra. graspologic pins an old NumPy: to include it, install it in an environment
of its own, and set GRASPOLOGIC_PYTHON to that interpreter.
"""

import argparse
import os
from importlib import import_module

from benchmarks.timing import Row

# "scale" goes first: a child process's peak memory starts from its parent's.
SECTIONS = [
    "scale",
    "startup",
    "cell",
    "hops",
    "sampling",
    "smoothing",
    "auto",
    "libraries",
    "graphons",
    "reading",
    "landmarks",
    "estimators",
]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def line(row: Row) -> str:
    ratio = f"{row.peer_seconds / row.seconds:.1f}x" if row.seconds and row.peer_seconds else ""
    cells = row.work, duration(row.seconds), row.peer, duration(row.peer_seconds), ratio, row.note
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    sections = parser.parse_args().sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"unknown section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    # Set before NumPy loads: one thread for all, and BLAS free to pick its best code for this CPU.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    print("| Work | lpmsim | Peer | Peer's time | Speed-up | Note |\n|---|--:|---|--:|--:|---|")
    for section in sections:
        for row in import_module(f"benchmarks.{section}").rows():
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
