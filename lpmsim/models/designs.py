"""Designs: the distributions of latent positions, with the constants that the theory needs."""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Literal

import numpy as np

from lpmsim.geometry.points import on_circle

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
