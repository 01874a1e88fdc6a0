"""The functions of latent variables: the link K, and the regression function f."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.geometry.points import angles_of, distances_between
from lpmsim.models.designs import Design

LinkOption = Literal["gaussian", "box", "triangular", "power"] | Callable[..., np.ndarray]
FunctionOption = Literal["sine", "cusp", "weierstrass"] | Callable[..., np.ndarray]

_OCTAVES = 20  # of the Weierstrass function: rough down to a millionth of its period, far below any bandwidth


@dataclass(frozen=True)
class Link:
    """K, with the constants of Assumption 8. They are None for a plug-in, where they are unknown."""

    K: Callable[[np.ndarray], np.ndarray]
    M1: float | None = None  # K(t) >= 1/2 up to M1
    M2: float | None = None  # K(t) = 0 past M2; infinite without compact support
    A: float | None = None  # K(t) >= (1 - t)^A on its support [0, 1], as Corollary 23 asks


def link_of(link: LinkOption, link_power: float = 1.0) -> Link:
    return Link(_checked_link(link)) if callable(link) else _named_link(link, link_power)


@lru_cache(maxsize=64)
def _named_link(link: str, link_power: float) -> Link:
    if link == "gaussian":
        return Link(lambda t: np.exp(-(t * t)), math.sqrt(math.log(2)), math.inf)
    power = {"box": 0.0, "triangular": 1.0, "power": link_power}[link]
    if power == 0:
        return Link(lambda t: np.where(t <= 1, 1.0, 0.0), 1.0, 1.0, 0.0)
    return Link(lambda t: np.maximum(1 - t, 0.0) ** power, 1 - 0.5 ** (1 / power), 1.0, power)


def _checked_link(plug_in: Callable[..., np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    def K(t: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # far distances overflow harmlessly in links like 1 / (1 + e^t)
            values = np.asarray(plug_in(np.array(t, float).ravel()), float)
        if values.shape != (np.size(t),):
            raise InputError(f"the link returned shape {values.shape} for {np.size(t)} distances")
        valid = (values >= 0) & (values <= 1)
        if not valid.all():
            first = valid.argmin()
            raise InputError(
                f"the link must lie in [0, 1], but K({np.ravel(t)[first]:g}) = {values[first]:g}"
            )
        return values.reshape(np.shape(t))

    return K


@dataclass(frozen=True)
class RegressionFunction:
    """f, from n positions to n values. The constants are None for a plug-in, where they are unknown."""

    f: Callable[[np.ndarray], np.ndarray]
    a: float | None = None  # |f(x) - f(z)| <= L distance(x, z)^a
    L: float | None = None
    B: float | None = None  # |f| <= B


def function_of(f: FunctionOption, design: Design, m: float, a: float) -> RegressionFunction:
    if callable(f):
        return RegressionFunction(checked_function(f, "f"))
    if f == "cusp":
        return RegressionFunction(
            lambda x: np.minimum(distances_between(x, design.centre, design.circular), 1.0) ** a,
            a,
            L=1.0,
            B=min(math.pi if design.circular else design.diameter / 2, 1.0) ** a,
        )
    frequency = m if design.circular else 2 * m * math.pi

    def phase(x: np.ndarray) -> np.ndarray:
        return frequency * (angles_of(x) if design.circular else x[..., 0])

    if f == "sine":
        return RegressionFunction(lambda x: np.sin(phase(x)), a=1.0, L=frequency, B=1.0)
    return _weierstrass(phase, frequency, a)


def _weierstrass(phase: Callable[[np.ndarray], np.ndarray], frequency: float, a: float) -> RegressionFunction:
    """The sum of 2^(-k a) sin(2^k phase), scaled to the sine's variance."""
    multiples = 2.0 ** np.arange(_OCTAVES)
    amplitudes = multiples**-a / np.linalg.norm(multiples**-a)

    def f(x: np.ndarray) -> np.ndarray:
        first = phase(x)
        terms = (
            size * np.sin(multiple * first) for size, multiple in zip(amplitudes, multiples, strict=True)
        )
        return sum(terms, np.zeros_like(first))

    # A term moves by at most min(2, its frequency times r). Their sum over r^a peaks where one saturates.
    r = 2 / (frequency * multiples)
    moves = np.minimum(2, frequency * np.outer(r, multiples)) @ amplitudes
    return RegressionFunction(f, a, L=float((moves / r**a).max()), B=float(amplitudes.sum()))


def checked_function(plug_in: Callable[..., np.ndarray], name: str) -> Callable[[np.ndarray], np.ndarray]:
    """A user's function from the n nodes' latent variables to n finite values."""

    def f(latent: np.ndarray) -> np.ndarray:
        n = len(latent)
        values = np.array(plug_in(latent.copy()), float)
        if values.shape not in ((n,), (n, 1)):
            raise InputError(f"{name} returned shape {values.shape} for {n} nodes: it should be ({n},)")
        if not np.isfinite(values).all():
            raise InputError(f"{name} returned a value that is not finite")
        return values.reshape(n)

    return f
