"""The public way to recover latent positions."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from lpmsim.core.convert import as_graph
from lpmsim.core.declarations import Dimension, Option, checked_options
from lpmsim.core.errors import unknown
from lpmsim.geometry.shortest_paths import Embedding

METHODS = {
    "sp": "shortest_paths:sp_positions",
    "spectral": "spectral:spectral_positions",
    "rgg": "special_cases:rgg_positions",
    "lar": "special_cases:lar_positions",
    "mle": "mle:mle_positions",
}
_DIMENSION = Option("d", Dimension, 1)


def embed(graph: Any, method: str = "sp", d: int = 1, **options: Any) -> np.ndarray:
    """Estimate each node's latent position, up to shift, rotation, reflection and scale.

    graph: a Graph, an adjacency matrix or a NetworkX graph.
    method: "sp" (shortest paths), "spectral", "rgg", "lar" or "mle", as in the `enw-` estimators.
    options: the method's own, such as `landmarks=64` or `q=0.5`.

    Returns n x d floats. Parts that the method cannot relate to one another, such as components, are set
    in a row along the first axis, in a shuffled order and with gaps wider than any of them. "lar" returns
    n x 2, with every part on the one unit circle.

    >>> import lpmsim
    >>> path = lpmsim.Graph.from_edges(4, [0, 1, 2], [1, 2, 3])
    >>> positions = lpmsim.embed(path, "sp", d=1)
    >>> abs(positions - positions[0]).round(2).ravel()
    array([0., 1., 2., 3.])
    """
    if method not in list(METHODS):  # a list, since `method` may not be hashable
        raise unknown("method", method, METHODS)
    recover = resolve_name(f"lpmsim.geometry.{METHODS[method]}")
    values = checked_options(recover, options, method)
    return _set_apart(recover(as_graph(graph), _DIMENSION.check(d, "d"), **values))


def _set_apart(embedding: Embedding) -> np.ndarray:
    positions = np.array(embedding.positions)
    if embedding.circular:
        return positions
    width = np.linalg.norm(np.ptp(positions, axis=0))
    # Groups are numbered by their first nodes. In that order, places would give the node numbers away.
    places = np.random.default_rng(0).permutation(embedding.groups.max() + 1)
    positions[:, 0] += 3 * (width or 1.0) * places[embedding.groups]
    return positions
