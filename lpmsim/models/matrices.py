"""Models whose data are a matrix: biclustering, and step functions with and without their design."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import Count, NonNegative, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.matrices import BlockMatrix, BlockSize
from lpmsim.core.sample import Sample
from lpmsim.models.sbm import agreed_count, class_sizes, matrix_size, shape_of, shuffled_classes

# ruff: noqa: E741


def _settle(given: Values) -> dict[str, Any]:
    values = dict(given)
    defaults = {"low": 0.2, "high": 0.5} if given["Q"] is None else {}
    defaults |= {"sigma2": 1.0} if given["noise"] == "gaussian" else {}
    for key, owner in ("low", "model.Q"), ("high", "model.Q"), ("sigma2", 'noise = "bernoulli"'):
        if given[key] is None:
            values[key] = defaults.get(key)
        elif key not in defaults:
            raise InputError(f"model.{key} does not go with {owner}")
    for axis, (key, length, default) in enumerate([("k", "n", 4), ("l", "m", 3)]):
        implied = {} if given["Q"] is None else {"model.Q": shape_of(given["Q"], "model.Q")[axis]}
        values[key] = agreed_count(given[key], f"model.{key}", implied, default)
        if values[key] > given[length]:
            raise InputError(f"model.{key} = {values[key]}: should be at most {length} = {given[length]}")
    levels = np.array(given["Q"] or [values["low"], values["high"]])
    if given["noise"] == "bernoulli" and (levels.min() < 0 or levels.max() > 1):
        raise InputError('with noise = "bernoulli", model.Q, model.low and model.high should lie in [0, 1]')
    if given["Q"] is None and math.log2(max(values["k"], values["l"])) > min(values["k"], values["l"]):
        raise InputError(f"two levels cannot tell {values['k']} x {values['l']} classes apart: give model.Q")
    return values


def _size(values: Values) -> BlockSize:
    return matrix_size(values["n"], values["m"])


@model(tasks=("graphon",), settle=_settle, size=_size)
def bicluster(
    rng: np.random.Generator,
    *,
    n: Count = 300,
    m: Count = 200,
    k: Count | None = None,
    l: Count | None = None,
    low: float | None = None,
    high: float | None = None,
    Q: list[list[float]] | None = None,
    noise: Literal["bernoulli", "gaussian"] = "bernoulli",
    sigma2: NonNegative | None = None,
) -> Sample:
    """Biclustering: an n x m matrix whose entries have mean Q[a][b] in row class a and column class b.

    Without Q, it is a k x l (4 x 3) pattern of `low` (0.2) and `high` (0.5) in which no two rows or
    columns agree. Gaussian noise has variance `sigma2` (1).
    """
    values = _settle(
        {"n": n, "m": m, "k": k, "l": l, "low": low, "high": high, "Q": Q}
        | {"noise": noise, "sigma2": sigma2}
    )
    k, l = values["k"], values["l"]
    row_rng, column_rng, noise_rng = rng.spawn(3)
    theta = BlockMatrix(
        np.array(Q or np.where(_pattern(k, l), values["high"], values["low"]), float),
        shuffled_classes(class_sizes(n, k), row_rng),
        shuffled_classes(class_sizes(m, l), column_rng),
    )
    if noise == "bernoulli":
        matrix = (noise_rng.random((n, m)) < theta()).astype(float)
    else:
        matrix = noise_rng.normal(theta(), math.sqrt(values["sigma2"]))
    return Sample(theta=theta, matrix=matrix, blocks=theta.rows, column_blocks=theta.columns)


def _pattern(k: int, l: int) -> np.ndarray:
    """The identity, followed along the longer side by the other binary words in order."""
    if k < l:
        return _pattern(l, k).T
    words = [1 << column for column in range(l)]
    words += [word for word in range(k) if word not in words][: k - l]
    return np.array([[word >> column & 1 for column in range(l)] for word in words], bool)


Points = Annotated[int, Field(ge=2)]
_QUADRANTS = np.array([[0.0, 1.0], [3.0, 2.0]])


def _size_2d(values: Values) -> BlockSize:
    n = values["n"]
    return matrix_size(n * n, 1) if values["design"] == "scattered" else matrix_size(n, n)


@model(tasks=("graphon",), size=lambda values: matrix_size(values["n"], 1))
def design_1d(
    rng: np.random.Generator,
    *,
    n: Points = 500,
    design: Literal["known", "unknown"] = "unknown",
    gap: float = 2.0,
    sigma2: NonNegative = 1.0,
) -> Sample:
    """The 1D problem: y_i = f(i / n) + noise, where f steps from 0 to `gap` at 1/2.

    The data are an n x 1 matrix in random order. Under a known design, estimators get the points too.
    """
    order_rng, noise_rng = rng.spawn(2)
    x, halves = _design_points(n, order_rng)
    theta = BlockMatrix(gap * np.array([[0.0], [1.0]]), halves, np.zeros(1, np.int32))
    return _noisy(theta, sigma2, x if design == "known" else None, noise_rng)


@model(tasks=("graphon",), size=_size_2d)
def design_2d(
    rng: np.random.Generator,
    *,
    n: Points = 100,
    design: Literal["known", "unknown", "scattered"] = "unknown",
    gap: float = 1.0,
    sigma2: NonNegative = 1.0,
) -> Sample:
    """The 2D problem: y_ij = f(i / n, j / n) + noise, where f is 0, 1, 2 and 3 times `gap` on the quadrants.

    known: estimators get the points. unknown: they know only which entries share a row or a column.
    scattered: they do not know even that, so the data are an n^2 x 1 matrix in random order.
    """
    order_rng, noise_rng = rng.spawn(2)
    x, halves = _design_points(n, order_rng)
    theta = BlockMatrix(gap * _QUADRANTS, halves, halves)
    if design == "scattered":
        quadrants = order_rng.permutation((2 * halves[:, None] + halves).ravel())
        theta = BlockMatrix(theta.levels.reshape(4, 1), quadrants, np.zeros(1, np.int32))
    return _noisy(theta, sigma2, x if design == "known" else None, noise_rng)


def _design_points(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x = (rng.permutation(n) + 1) / n
    return x[:, None], (x > 0.5).astype(np.int32)


def _noisy(theta: BlockMatrix, sigma2: float, design: np.ndarray | None, rng: np.random.Generator) -> Sample:
    matrix = rng.normal(theta(), math.sqrt(sigma2))
    return Sample(
        positions=design, theta=theta, matrix=matrix, blocks=theta.rows, column_blocks=theta.columns
    )
