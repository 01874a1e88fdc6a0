import networkx
import numpy as np

import lpmsim


def lattice(rng, *, side: int = 8):
    f = np.repeat(np.linspace(-1, 1, side), side)
    return lpmsim.Sample(graph=networkx.grid_2d_graph(side, side), f=f, labels=f + rng.normal(size=len(f)))
