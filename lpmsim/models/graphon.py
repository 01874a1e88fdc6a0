"""Graphs with independent edges of probability f(x_i, x_j): from a graphon, or from a dot product."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Positive, Probability, Size, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph, read_only
from lpmsim.core.matrices import FactoredMatrix, PairMatrix, require_dense
from lpmsim.core.replicate import shared
from lpmsim.core.sample import Sample
from lpmsim.models.labels import (
    LABEL_PARAMETERS,
    Labelling,
    Signal,
    ignored_by_labels,
    signal_of_positions,
    takes_label_parameters,
)
from lpmsim.models.sbm import Nodes, check_edges, groups_by_size, thinned_graph

_OCTAVES = 10  # of the fractal
_LENGTH_FACTOR = 1.25  # between the lengths of the positions that the dot product's sampler groups


def _settle(given: Values) -> dict[str, Any]:
    if given["f"] in ("cusp", "fractal"):
        return dict(given) | {"alpha": given["alpha"] or 0.5}
    if given["alpha"] is not None and given["f"] in ("xy", "gaussian"):
        raise InputError('model.alpha goes only with f = "cusp" or "fractal"')
    return dict(given)


def _size(values: Values) -> Size:
    n = values["n"]
    require_dense(n, "the graphon model", "use another model for larger graphs")
    edges = values["rho"] * n * n / 4
    return Size(n, edges, memory=32.0 * n * n + Labelling.among(values).memory(n, edges))


@model(
    tasks=("graphon", "links", "regression"),
    settle=_settle,
    size=_size,
    ignored=ignored_by_labels,
    same_graph=("signal", *LABEL_PARAMETERS),
)
@takes_label_parameters
def graphon(
    rng: np.random.Generator,
    design_rng: np.random.Generator,
    *,
    n: Annotated[int, Field(ge=2)] = 500,
    f: Literal["xy", "gaussian", "cusp", "fractal"] | Callable[..., np.ndarray] = "xy",
    alpha: Annotated[float, Field(gt=0, le=2)] | None = None,
    rho: Probability = 1.0,
    signal: Signal = None,
    **labelling: Any,
) -> Sample:
    """Graphon model: nodes at uniform x and y in [0, 1] are joined with probability rho f(x, y).

    xy: x y.
    gaussian: 0.9 exp(-((x - y) / 0.2)^2).
    cusp: 0.9 - 0.8 |x - y|^alpha, which is rough on the diagonal alone.
    fractal: a fixed random surface with Hölder exponent alpha everywhere. Both default to alpha = 0.5.
    A plug-in gets x as a column and y as a row.
    """
    position_rng, edge_rng, label_rng = rng.spawn(3)
    positions, alpha = position_rng.random((n, 1)), _settle({"f": f, "alpha": alpha})["alpha"]
    graph, theta = shared(_dense_graph, edge_rng, design_rng, positions[:, 0], f, alpha, rho)
    labels = Labelling(**labelling).draw(label_rng, signal_of_positions(signal, positions), graph)
    return Sample(graph, positions=positions, theta=theta, **labels)


@dataclass(frozen=True, repr=False)
class _StoredMatrix(FactoredMatrix):
    dense: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.dense)

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.dense[first, second]

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.dense[rows].take(columns, axis=1)

    def __call__(self) -> np.ndarray:
        return self.dense.copy()


def _dense_graph(
    rng: np.random.Generator, design_rng: np.random.Generator, x: np.ndarray, f: Any, alpha: float, rho: float
) -> tuple[Graph, FactoredMatrix]:
    named: dict[str, Callable[..., np.ndarray]] = {
        "xy": np.multiply,
        "gaussian": lambda x, y: 0.9 * np.exp(-25 * (x - y) ** 2),
        "cusp": lambda x, y: 0.9 - 0.8 * np.abs(x - y) ** alpha,
        "fractal": lambda x, y: fractal(x.ravel(), alpha, design_rng),
    }
    theta = rho * (named[f](x[:, None], x[None, :]) if isinstance(f, str) else _plug_in_values(f, x))
    np.fill_diagonal(theta, 0)
    sources, targets = np.nonzero(np.triu(rng.random(theta.shape) < theta))
    return Graph.from_edges(len(x), sources, targets), _StoredMatrix(read_only(theta))


def _plug_in_values(f: Callable[..., np.ndarray], x: np.ndarray) -> np.ndarray:
    values = np.broadcast_to(np.asarray(f(x[:, None].copy(), x[None, :].copy()), float), (len(x), len(x)))
    if not (values.min() >= 0 and values.max() <= 1):
        raise InputError(f"model.f gave values from {values.min():g} to {values.max():g}, outside [0, 1]")
    if np.abs(values - values.T).max() > 1e-9:
        raise InputError("model.f should be symmetric: f(x, y) = f(y, x)")
    return values


def fractal(x: np.ndarray, alpha: float, rng: np.random.Generator) -> np.ndarray:
    """1/2 plus, for j from 0 to 9, random signs on a grid of step 2^-j, scaled by 2^(-j alpha) and smoothed.

    Each scale holds the sign patterns behind the lower bound of Theorem 1.2, so the one function is hard
    at every n. The amplitudes sum to less than 1/2.
    """
    from scipy.sparse import csr_array, hstack

    weights, signed = [], []
    for octave in range(_OCTAVES):
        knots = 2**octave + 1
        signs = rng.choice([-1.0, 1.0], (knots, knots))
        signs = np.triu(signs) + np.triu(signs, 1).T
        cell, offset = np.divmod(x * (knots - 1), 1)
        upper = offset**2 * (3 - 2 * offset)
        entries = np.c_[1 - upper, upper].ravel(), np.c_[cell, cell + 1].ravel().astype(np.int32)
        weights.append(csr_array((*entries, 2 * np.arange(len(x) + 1)), shape=(len(x), knots)))
        signed.append(weights[-1] @ signs * (1 - 2**-alpha) * 2 ** (-octave * alpha) / 2)
    return 0.5 + hstack(weights, format="csr") @ np.hstack(signed).T


def _rho(values: Values) -> float:
    """The factor on the dot products, from `rho` or from `degree`."""
    if values["degree"] is None:
        return 1.0 if values["rho"] is None else values["rho"]
    if values["rho"] is not None:
        raise InputError("model.degree and model.rho both set the density: give one")
    if values["degree"] > (most := _full_degree(values)):
        raise InputError(f"model.degree = {values['degree']:g}: this n and d allow at most {most:.4g}")
    return values["degree"] / most


def _full_degree(values: Values) -> float:
    """The expected degree at rho = 1. Each coordinate has mean 1 / (d + 1)."""
    return (values["n"] - 1) * values["d"] / (values["d"] + 1) ** 2


def _settle_rdpg(given: Values) -> dict[str, Any]:
    rho = _rho(given)
    return dict(given) | ({"rho": rho} if given["degree"] is None else {})


def _size_of_rdpg(values: Values) -> Size:
    n, d = values["n"], values["d"]
    edges = check_edges(_rho(values) * _full_degree(values) * n / 2)
    candidates = edges * 1.3 * (1 + d / (1 + (d + 1) * values["concentration"]))
    memory = 9 * candidates + 48 * edges + (100 + 32 * d) * n + Labelling.among(values).memory(n, edges)
    return Size(n, edges, d, memory)


def _dot_products(positions: np.ndarray, rho: float) -> PairMatrix:
    def chance(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return rho * np.einsum("...k,...k", positions.take(sources, axis=0), positions.take(targets, axis=0))

    return PairMatrix(len(positions), chance)


def _dot_product_graph(rng: np.random.Generator, positions: np.ndarray, rho: float) -> Graph:
    lengths = np.linalg.norm(positions, axis=1) + 1e-12
    groups, longest = groups_by_size(lengths, np.zeros(len(lengths)), _LENGTH_FACTOR)
    ceilings = rho * np.outer(lengths[longest], lengths[longest])
    return thinned_graph(rng, _dot_products(positions, rho), groups, ceilings)


@model(
    tasks=("regression", "links", "graphon"),
    settle=_settle_rdpg,
    size=_size_of_rdpg,
    ignored=ignored_by_labels,
    same_graph=("signal", *LABEL_PARAMETERS),
)
@takes_label_parameters
def rdpg(
    rng: np.random.Generator,
    *,
    n: Nodes = 500,
    d: Annotated[int, Field(ge=1, le=32)] = 2,
    degree: Positive | None = None,
    rho: Probability | None = None,
    concentration: Annotated[float, Field(ge=0.01, le=1e6)] = 1.0,
    signal: Signal = None,
    **labelling: Any,
) -> Sample:
    """Random dot product graph: nodes at x and y are joined with probability rho x . y.

    A position is the first d of d + 1 Dirichlet coordinates; a low `concentration` moves it to a corner.
    Give `rho` (1) or the expected mean `degree`.
    """
    position_rng, edge_rng, label_rng = rng.spawn(3)
    positions = np.ascontiguousarray(position_rng.dirichlet(np.full(d + 1, concentration), n)[:, :d])
    rho = _rho({"n": n, "d": d, "degree": degree, "rho": rho})
    graph, theta = shared(_dot_product_graph, edge_rng, positions, rho), _dot_products(positions, rho)
    labels = Labelling(**labelling).draw(label_rng, signal_of_positions(signal, positions), graph)
    return Sample(graph, positions=positions, theta=theta, **labels)
