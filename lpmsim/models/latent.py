"""What a latent position model is made of: the design, the link K, and the regression function f."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from lpmsim.core.errors import InputError
from lpmsim.geometry.points import angles_of, distances_between, on_circle

DesignOption = Literal["uniform", "gaussian", "ramp", "circle"]


def unit_ball_volume(d: int) -> float:
    return math.pi ** (d / 2) / math.gamma(d / 2 + 1)


class Design(ABC):
    """A density p on a support Q. Positions are arrays whose last axis holds the coordinates."""

    d: int  # the dimension of Q
    low: float  # Q is [low, high]^d; on the circle, these bound the angle
    high: float
    diameter: float
    centre: np.ndarray
    p0: float  # inf p over Q; 0 where Assumption 11 fails
    r0: float  # balls of radius up to r0 about a point of Q ...
    c0: float  # ... have at least this share of their volume in Q
    S: float | None = None  # Assumption 12 holds with b = 1 and this constant; None where it fails
    root_integral: float | None = None  # the integral of sqrt(p), given with S
    circular = False

    @abstractmethod
    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray: ...

    @abstractmethod
    def density(self, positions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def pair_density(self, r: np.ndarray) -> np.ndarray:
        """About the density of the difference of two positions, averaged over the sphere of radius r."""

    def point(self, x: list[float]) -> np.ndarray:
        """The position that the model's parameter `x` names."""
        return np.array(x, float)


class Uniform(Design):
    def __init__(self, d: int, low: float, high: float) -> None:
        self.d, self.low, self.high = d, low, high
        self.side = high - low
        self.diameter = self.side * math.sqrt(d)
        self.centre = np.full(d, (low + high) / 2)
        self.p0 = self.level = self.side**-d
        self.r0, self.c0 = self.side / 2, 0.5**d

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, (n, self.d))

    def density(self, positions: np.ndarray) -> np.ndarray:
        return np.where(((positions >= self.low) & (positions <= self.high)).all(axis=-1), self.level, 0.0)

    def pair_density(self, r: np.ndarray) -> np.ndarray:
        directions = np.abs(np.random.default_rng(0).standard_normal((1 if self.d == 1 else 32, self.d)))
        directions /= self.side * np.linalg.norm(directions, axis=1, keepdims=True)
        return self.level * np.maximum(1 - r[:, None, None] * directions, 0).prod(axis=2).mean(axis=1)


class Ramp(Uniform):
    """On the box, rising linearly along the first coordinate from 1/4 to 7/4 of the uniform density."""

    def __init__(self, d: int, low: float, high: float) -> None:
        super().__init__(d, low, high)
        self.p0 = self.level / 4

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        unit = rng.random((n, self.d))
        unit[:, 0] = (np.sqrt(1 + 48 * unit[:, 0]) - 1) / 6  # inverts the distribution (u + 3 u^2) / 4
        return self.low + self.side * unit

    def density(self, positions: np.ndarray) -> np.ndarray:
        return super().density(positions) * (0.25 + 1.5 * (positions[..., 0] - self.low) / self.side)

    def pair_density(self, r: np.ndarray) -> np.ndarray:
        return super().pair_density(r) * 19 / 16  # exact at r = 0


class Gaussian(Design):
    """Standard normal coordinates."""

    def __init__(self, d: int) -> None:
        self.d, self.low, self.high = d, -math.inf, math.inf
        self.diameter, self.centre = math.inf, np.zeros(d)
        self.p0, self.r0, self.c0 = 0.0, math.inf, 1.0
        self.S = (2 * math.pi) ** (-d / 2) * math.exp(-0.5)
        self.root_integral = (8 * math.pi) ** (d / 4)

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.standard_normal((n, self.d))

    def density(self, positions: np.ndarray) -> np.ndarray:
        return (2 * math.pi) ** (-self.d / 2) * np.exp(-0.5 * (positions**2).sum(axis=-1))

    def pair_density(self, r: np.ndarray) -> np.ndarray:
        return (4 * math.pi) ** (-self.d / 2) * np.exp(-0.25 * r**2)


class Circle(Design):
    """Uniform on the unit circle. A position has two coordinates, and distance is arc length."""

    circular = True

    def __init__(self) -> None:
        self.d, self.low, self.high = 1, 0.0, 2 * math.pi
        self.diameter, self.centre = math.pi, np.array([-1.0, 0.0])
        self.p0, self.r0, self.c0 = 1 / (2 * math.pi), math.pi, 1.0

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return on_circle(rng.uniform(self.low, self.high, n))

    def density(self, positions: np.ndarray) -> np.ndarray:
        return np.full(positions.shape[:-1], self.p0)

    def pair_density(self, r: np.ndarray) -> np.ndarray:
        return self.p0 * (r <= math.pi)

    def point(self, x: list[float]) -> np.ndarray:
        return on_circle(np.array(x))[0]


@lru_cache(maxsize=64)
def design_of(design: DesignOption, d: int = 1, low: float = 0.0, high: float = 1.0) -> Design:
    if design == "circle":
        return Circle()
    if design == "gaussian":
        return Gaussian(d)
    return Ramp(d, low, high) if design == "ramp" else Uniform(d, low, high)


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
