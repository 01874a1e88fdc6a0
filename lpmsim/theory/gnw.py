"""One setting of the `lpm` model, and GNW's risk there in closed form (Lemma 6 and Proposition 26).

Each public function takes the `lpm` model's parameters as keywords, and `labelled`, the number of labelled
nodes (n - 1 unless given). Expectations are over their positions, the edges and the noise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from lpmsim.core.declarations import Count, Option
from lpmsim.core.errors import InputError, NotApplicable, unknown
from lpmsim.geometry.points import on_circle
from lpmsim.models.latent import (
    Design,
    Link,
    RegressionFunction,
    design_of,
    function_of,
    link_of,
    unit_ball_volume,
)
from lpmsim.models.lpm import lpm_parameters
from lpmsim.smoothing.nadaraya_watson import KERNELS, KernelName

_LABELLED = Option("labelled", Count, None)


@dataclass(frozen=True)
class Problem:
    N: int  # labelled nodes: the paper's n
    alpha: float
    h_g: float
    sigma2: float
    link: Link
    design: Design
    function: RegressionFunction
    x: list[float] | None
    fixed_design: bool

    def require_x(self) -> np.ndarray:
        """The position that x names."""
        if self.x is None:
            raise InputError("x is required: this quantity belongs to one point")
        return self.design.point(self.x)


def problem_of(labelled: int | None = None, **parameters: Any) -> Problem:
    """From the model's parameters. All nodes but one are labelled, unless `labelled` gives their number."""
    given = lpm_parameters(**parameters)
    design = design_of(given["design"], given["d"], given["low"], given["high"])
    return Problem(
        N=given["n"] - 1 if labelled is None else _LABELLED.check(labelled, "labelled"),
        alpha=given["alpha"],
        h_g=given["h_g"],
        sigma2=given["sigma2"],
        link=link_of(given["link"], given["link_power"]),
        design=design,
        function=function_of(given["f"], design, given["m"], given["a"]),
        x=given["x"],
        fixed_design=given["fixed_design"],
    )


def random_design_problem(**parameters: Any) -> Problem:
    """The same, for results that average over the labelled nodes' positions."""
    problem = problem_of(**parameters)
    if problem.fixed_design:
        raise NotApplicable("GNW's theory averages over random positions, so it does not cover fixed_design")
    return problem


def require(holds: bool, result: str, cause: str) -> None:
    if not holds:
        raise NotApplicable(f"{result} does not apply: {cause}")


def assumption_1(problem: Problem) -> float:
    """B, a bound on |f|."""
    if problem.function.B is None:
        raise NotApplicable("Assumption 1 cannot be checked: no bound on a plug-in f is known")
    return problem.function.B


def assumption_8(problem: Problem) -> tuple[float, float]:
    """M1 and M2: the link is at least 1/2 up to the first, and 0 past the second."""
    link = problem.link
    if link.M1 is None or link.M2 is None:
        raise NotApplicable("Assumption 8 cannot be checked: the support of a plug-in link is not known")
    if math.isinf(link.M2):
        raise NotApplicable("Assumption 8 fails: the Gaussian link has no compact support")
    return link.M1, link.M2


def assumption_9(problem: Problem) -> tuple[float, float]:
    """f's Hölder exponent a and constant L."""
    function = problem.function
    if function.a is None or function.L is None:
        raise NotApplicable("Assumption 9 cannot be checked: the smoothness of a plug-in f is not known")
    return function.a, function.L


def assumption_10(problem: Problem, radius: float) -> float:
    """c0, the share of a ball of this radius that lies in the domain."""
    if radius >= problem.design.r0:
        raise NotApplicable(
            f"Assumption 10 covers radii under r0 = {problem.design.r0:g}, but M1 h_g = {radius:g}"
        )
    return problem.design.c0


def assumption_11(problem: Problem) -> float:
    """p0, the least density."""
    if problem.design.p0 <= 0:
        raise NotApplicable("Assumption 11 fails: the design's density has no positive lower bound")
    return problem.design.p0


def assumption_12(problem: Problem) -> tuple[float, float]:
    """The density's Lipschitz constant S (so b = 1), and the integral of its square root."""
    design = problem.design
    if design.S is None or design.root_integral is None:
        raise NotApplicable("Assumption 12 fails: the design has no density that is Hölder on all of R^d")
    return design.S, design.root_integral


def assumption_19(kernel: KernelName) -> tuple[float, float]:
    """M1 and M2 of the averaging kernel."""
    if math.isinf(KERNELS[kernel].M2):
        raise NotApplicable(f"Assumption 19 fails: the {kernel} kernel has no compact support")
    return KERNELS[kernel].M1, KERNELS[kernel].M2


MAX_DIMENSION = 3
_BUDGET = 2**23  # values of the integrand in one pass
_BLOCK = 2**15  # and in memory at once
_WORST_ACCEPTED = 0.02
_SIGNED_FLOOR = 1e-2  # a signed quantity may be 0, where no relative accuracy can be had
_MOMENT_POINTS = 2**17  # for the mean and variance of f over the design
_GAUSSIAN_REACH = 8.0  # standard deviations
# Inverse powers of the golden and plastic ratios, whose multiples spread most evenly.
_IRRATIONAL_STEPS = {1: [], 2: [0.6180339887498949], 3: [0.7548776662466927, 0.5698402909980532]}

Fallback = Literal["zero", "mean"]


class Neighbourhood(NamedTuple):
    """What a node at x sees, with one value for each x."""

    f: np.ndarray  # f(x)
    c: np.ndarray  # the edge density (10)
    S: np.ndarray  # the mean of f at a neighbour (11)
    V: np.ndarray  # its variance


_Guess = Callable[[Neighbourhood], tuple[np.ndarray, np.ndarray]]


class _Pass(NamedTuple):
    points: int  # values of x
    panels: int  # along each ray from x
    pairs: int  # of opposite rays
    tolerance: float


def edge_density(**parameters: Any) -> float:
    """c(x) of (10): the chance that a node at x is joined to a given other. Without x, its mean."""
    return integrate(random_design_problem(**parameters), lambda seen: seen.c)


def expected_degree(**parameters: Any) -> float:
    """d(x) of (10): the expected number of labelled neighbours at x. Without x, its mean."""
    return random_design_problem(**parameters).N * edge_density(**parameters)


def local_mean(**parameters: Any) -> float:
    """S(f, x) of (11): the mean of f at a neighbour of x."""
    return _signed_at_x(random_design_problem(**parameters), lambda seen: seen.S)


def bias_proxy(**parameters: Any) -> float:
    """b(x) = S(f, x) - f(x) of (27)."""
    return _signed_at_x(random_design_problem(**parameters), lambda seen: seen.S - seen.f)


def gnw_expectation(*, fallback: Fallback = "zero", **parameters: Any) -> float:
    """The expectation of GNW at x (Proposition 26). `fallback` is as in `gnw_risk`."""
    problem = random_design_problem(**parameters)
    guess = _guess(problem, fallback)
    return _signed_at_x(
        problem, lambda seen: seen.S + (guess(seen)[0] - seen.S) * _isolation(problem.N, seen.c)
    )


def variance_proxy(**parameters: Any) -> float:
    """v(x) of (26): the mean squared distance of GNW from S(f, x). Without x, its mean."""
    problem = random_design_problem(**parameters)
    guess = _guess(problem, "zero")
    return integrate(problem, lambda seen: _mean_squared_distance(problem, seen, guess, seen.S))


def gnw_risk(*, fallback: Fallback = "zero", **parameters: Any) -> float:
    """GNW's exact risk: pointwise at x, or without x, its mean over the design.

    fallback: what a node with no labelled neighbour is given: "zero", as in the paper, or the "mean" of the
        visible labels, as in a study by default.

    >>> round(gnw_risk(n=500, h_g=0.05, m=2, sigma2=0.5), 4)
    0.0212
    """
    problem = random_design_problem(**parameters)
    guess = _guess(problem, fallback)
    return integrate(problem, lambda seen: _mean_squared_distance(problem, seen, guess, seen.f))


def _signed_at_x(problem: Problem, quantity: Callable[[Neighbourhood], np.ndarray]) -> float:
    problem.require_x()
    return integrate(problem, quantity, _SIGNED_FLOOR)


def _mean_squared_distance(
    problem: Problem, seen: Neighbourhood, guess: _Guess, target: np.ndarray
) -> np.ndarray:
    """Given D > 0 neighbours, GNW has mean S and variance (sigma2 + V) / D. Given none, it is the guess."""
    isolated, (centre, variance) = _isolation(problem.N, seen.c), guess(seen)
    spread = (problem.sigma2 + seen.V) * mean_inverse_degree(problem.N, seen.c)
    return spread + (seen.S - target) ** 2 * (1 - isolated) + ((centre - target) ** 2 + variance) * isolated


def _guess(problem: Problem, fallback: Fallback) -> _Guess:
    """The mean and variance of what a node is given, if it has no labelled neighbour."""
    if fallback == "zero":
        return lambda seen: (np.zeros_like(seen.c), np.zeros_like(seen.c))
    if fallback != "mean":
        raise unknown("fallback", fallback, ["zero", "mean"])
    _require_few_dimensions(problem.design)
    xs, weights = _design_rule(problem.design, _MOMENT_POINTS)
    f = problem.function.f(_positions(problem.design, xs))
    mean = f @ weights
    variance = (f - mean) ** 2 @ weights

    def mean_of_labels(seen: Neighbourhood) -> tuple[np.ndarray, np.ndarray]:
        # The N labelled nodes are then independent draws from the design less its share c of neighbours.
        rest = np.maximum(1 - seen.c, 1e-6)
        shift = -seen.c * (seen.S - mean) / rest
        square = (variance - seen.c * (seen.V + (seen.S - mean) ** 2)) / rest
        return mean + shift, (problem.sigma2 + np.maximum(square - shift**2, 0)) / problem.N

    return mean_of_labels


@np.errstate(divide="ignore")
def _isolation(N: int, c: np.ndarray) -> np.ndarray:
    return np.exp(N * np.log1p(-c))


@np.errstate(divide="ignore")
def mean_inverse_degree(N: int, c: np.ndarray) -> np.ndarray:
    """E[1/D; D > 0] for D ~ Binomial(N, c): the integral of ((1 - cu)^N - (1 - c)^N) / (1 - u) on [0, 1]."""
    nodes, weights = gauss_legendre(40)
    end = np.minimum(1, 40 / (N * c))  # the integrand falls like exp(-Ncu)
    u = end[:, None] * nodes
    partial = N * np.log1p(-c[:, None] * u)
    return end * ((np.exp(partial) * -np.expm1(N * np.log1p(-c[:, None]) - partial) / (1 - u)) @ weights)


def integrate(problem: Problem, quantity: Callable[[Neighbourhood], np.ndarray], floor: float = 0.0) -> float:
    """`quantity` at the problem's x, or without one, its mean over the design.

    Resolution doubles until passes agree, relative to the value or to `floor`, whichever is larger.
    """
    design, d = problem.design, problem.design.d
    _require_few_dimensions(design)
    first, reach = _first_pass(problem), problem.h_g * _link_reach(problem)
    value = change = math.nan
    for level in count():
        points = first.points << level if problem.x is None else 1
        radii, directions = _panels(first.panels << level), _directions(d, first.pairs << level)
        size = points * len(radii[0]) * len(directions)
        if size > _BUDGET:
            break
        xs, weights = _design_rule(design, points) if problem.x is None else (np.array([problem.x]), [1.0])
        blocks = np.array_split(xs, min(points, math.ceil(size / _BLOCK)))
        seen = np.hstack([_neighbourhood(problem, block, reach, directions, *radii) for block in blocks])
        previous, value = value, float(quantity(Neighbourhood(*seen)) @ weights)
        change = abs(value - previous) / max(abs(value), floor, 1e-300)
        if change <= first.tolerance:
            break
    if not change <= _WORST_ACCEPTED:
        raise NotApplicable(f"f or the link varies too fast to be integrated to within {_WORST_ACCEPTED:.0%}")
    return value


def _require_few_dimensions(design: Design) -> None:
    if (d := design.d) > MAX_DIMENSION:
        raise NotApplicable(f"exact values are integrated in at most {MAX_DIMENSION} dimensions, not d = {d}")


def _first_pass(problem: Problem) -> _Pass:
    on_line = problem.design.d == 1
    if problem.x is not None:
        return _Pass(1, 4, 256, 1e-6 if on_line else 1e-4)
    if problem.function.a is not None and problem.function.a < 1:  # rough: x matters more than the rays
        return _Pass(2048, 1, 4, 1e-3 if on_line else 1e-2)
    return _Pass(256, 2, 4, 1e-4 if on_line else 1e-3)


@cache
def gauss_legendre(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    return (points + 1) / 2, weights / 2


def _neighbourhood(
    problem: Problem,
    xs: np.ndarray,
    reach: float,
    directions: np.ndarray,
    radii: np.ndarray,
    radial_weights: np.ndarray,
) -> np.ndarray:
    """Along rays from each x that end with the link or the domain, so that no jump lies inside one."""
    design, d = problem.design, problem.design.d
    lengths = np.minimum(reach, _distance_to_edge(design, xs, directions))[..., None]
    r = lengths * radii
    z = _positions(design, (xs[:, None, None] + r[..., None] * directions[:, None]).reshape(-1, d))
    weights = problem.link.K(r / problem.h_g) * r ** (d - 1) * lengths * radial_weights
    weights = weights.reshape(len(xs), -1) * design.density(z).reshape(len(xs), -1)
    total = weights.sum(axis=1)
    weights /= np.where(total > 0, total, 1)[:, None]
    f = problem.function.f(_positions(design, xs))
    rises = problem.function.f(z).reshape(len(xs), -1) - f[:, None]
    bias = (weights * rises).sum(axis=1)
    c = problem.alpha * total * d * unit_ball_volume(d) / len(directions)
    variance = (weights * rises**2).sum(axis=1) - bias**2
    return np.array([f, np.minimum(c, problem.alpha), np.where(total > 0, f + bias, 0), variance.clip(0)])


def _positions(design: Design, xs: np.ndarray) -> np.ndarray:
    return on_circle(xs[:, 0]) if design.circular else xs


def _distance_to_edge(design: Design, xs: np.ndarray, directions: np.ndarray) -> np.ndarray:
    if design.circular:
        return np.full((len(xs), len(directions)), math.pi)
    if math.isinf(design.diameter):
        return np.linalg.norm(xs, axis=1)[:, None] + np.full(len(directions), _GAUSSIAN_REACH)
    walls = np.where(directions > 0, design.high, design.low)
    return ((walls - xs[:, None]) / directions).min(axis=2)


def _link_reach(problem: Problem) -> float:
    """The t past which K adds nothing to an integral."""
    link = problem.link
    if link.M2 is not None and math.isfinite(link.M2):
        return link.M2
    t = np.geomspace(1e-6, 1e9, 2048)
    least = 1e-12 * (link.K(t) * t**problem.design.d).max()
    for _ in range(3):  # closes in on the jump of a plug-in with compact support
        matters = np.flatnonzero(link.K(t) * t**problem.design.d >= least)
        t = np.linspace(t[matters[-1]], t[min(matters[-1] + 1, len(t) - 1)], 256)
    return float(t[0])


def _panels(panels: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = gauss_legendre(8)
    return (np.arange(panels)[:, None] + points).ravel() / panels, np.tile(weights, panels) / panels


def _lattice(points: int, d: int) -> np.ndarray:
    """Evenly spread points in the unit cube: midpoints along the first axis, irrational steps on the rest."""
    return (np.arange(points)[:, None] + 0.5) * np.array([1 / points, *_IRRATIONAL_STEPS[d]]) % 1


def _directions(d: int, pairs: int) -> np.ndarray:
    """Evenly spread unit vectors, in opposite pairs."""
    if d == 1:
        half = np.ones((1, 1))
    elif d == 2:
        half = on_circle(math.pi * _lattice(pairs, 1)[:, 0])
    else:
        height, turn = _lattice(4 * pairs, 2).T
        half = np.column_stack([height, np.sqrt(1 - height**2)[:, None] * on_circle(2 * math.pi * turn)])
    return np.vstack([half, -half])


def _design_rule(design: Design, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights for a mean over the design, crowded towards its edges, where the risk is steep."""
    from scipy.special import ndtri

    even = _lattice(points, design.d)
    unit, weights = np.sin(math.pi * even / 2) ** 2, np.sin(math.pi * even).prod(axis=1)
    if math.isinf(design.diameter):
        return ndtri(unit), weights / weights.sum()
    xs = design.low + (design.high - design.low) * unit
    weights *= design.density(_positions(design, xs))
    return xs, weights / weights.sum()
