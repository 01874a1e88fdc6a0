"""Edges as a file lists them, and what is lost in making them a simple graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lpmsim.core.errors import counted
from lpmsim.core.graph import Graph


@dataclass(frozen=True)
class Edges:
    nodes: Sequence[str]
    sources: np.ndarray
    targets: np.ndarray
    directed: bool = False  # the file says so
    weighted: bool = False
    other_columns: Sequence[str] = ()

    def graph(self) -> Graph:
        return Graph.from_edges(len(self.nodes), self.sources, self.targets, tuple(self.nodes))

    def dropped(self, graph: Graph) -> list[str]:
        """What `graph` leaves out, in words."""
        links = self.sources != self.targets
        loops = len(links) - int(links.sum())
        repeats = both_ways = 0
        if len(links) - loops > graph.edges:
            arcs = np.sort(self.sources[links].astype(np.int64) * graph.n + self.targets[links])
            repeats = int((arcs[1:] == arcs[:-1]).sum())
            both_ways = len(arcs) - repeats - graph.edges
        losses = {
            f"directions ({counted(both_ways, 'pair')} listed both ways)": both_ways,
            "directions": self.directed and not both_ways,
            "weights": self.weighted,
            counted(loops, "loop"): loops,
            counted(repeats, "repeated edge"): repeats,
            f"other columns ({', '.join(self.other_columns[:5])})": self.other_columns,
        }
        return [words for words, happened in losses.items() if happened]
