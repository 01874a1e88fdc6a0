"""Graphs from a graphon: uniform positions, and independent edges with probability f(x_i, x_j)."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Size, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import require_dense
from lpmsim.core.options import Probability
from lpmsim.core.sample import Sample

_OCTAVES = 10


def _settle(given: Values) -> dict[str, Any]:
    if given["f"] in ("cusp", "fractal"):
        return dict(given) | {"alpha": given["alpha"] or 0.5}
    if given["alpha"] is not None and given["f"] in ("xy", "gaussian"):
        raise InputError('model.alpha goes only with f = "cusp" or "fractal"')
    return dict(given)


def _size(values: Values) -> Size:
    n = values["n"]
    require_dense(n, "the graphon model", "use the sbm or lpm model for larger graphs")
    return Size(n, values["rho"] * n * n / 4, memory=32.0 * n * n)


@model(tasks=("graphon",), settle=_settle, size=_size)
def graphon(
    rng: np.random.Generator,
    design_rng: np.random.Generator,
    *,
    n: Annotated[int, Field(ge=2)] = 500,
    f: Literal["xy", "gaussian", "cusp", "fractal"] | Callable[..., np.ndarray] = "xy",
    alpha: Annotated[float, Field(gt=0, le=2)] | None = None,
    rho: Probability = 1.0,
) -> Sample:
    """Graphon model: nodes at uniform x and y in [0, 1] are joined with probability rho f(x, y).

    xy: x y.
    gaussian: 0.9 exp(-((x - y) / 0.2)^2).
    cusp: 0.9 - 0.8 |x - y|^alpha, which is rough on the diagonal alone.
    fractal: a fixed random surface with Hölder exponent alpha everywhere. Both default to alpha = 0.5.
    A plug-in gets x as a column and y as a row.
    """
    position_rng, edge_rng = rng.spawn(2)
    x = position_rng.random(n)
    alpha = _settle({"f": f, "alpha": alpha})["alpha"]
    named: dict[str, Callable[..., np.ndarray]] = {
        "xy": np.multiply,
        "gaussian": lambda x, y: 0.9 * np.exp(-25 * (x - y) ** 2),
        "cusp": lambda x, y: 0.9 - 0.8 * np.abs(x - y) ** alpha,
        "fractal": lambda x, y: fractal(x.ravel(), alpha, design_rng),
    }
    theta = rho * (named[f](x[:, None], x[None, :]) if isinstance(f, str) else _plug_in_values(f, x))
    np.fill_diagonal(theta, 0)
    sources, targets = np.nonzero(np.triu(edge_rng.random((n, n)) < theta))
    return Sample(Graph.from_edges(n, sources, targets), positions=x[:, None], theta=lambda: theta)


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
