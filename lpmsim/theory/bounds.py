"""Bounds and rates: on GNW and ENW with their constants, and minimax ones for edge probabilities.

For GNW and ENW, keywords are the `lpm` model's parameters. The minimax rates (Gao, Lu and Zhou) are worst
cases of the mean squared error of theta. Constants that a result leaves open are taken as 1.
"""

import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from lpmsim.core.declarations import NonNegative, Option, Positive, Probability
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.geometry.points import distances_between
from lpmsim.models.latent import Uniform, link_of, unit_ball_volume
from lpmsim.smoothing.nadaraya_watson import KernelName
from lpmsim.theory.gnw import (
    Problem,
    assumption_1,
    assumption_8,
    assumption_9,
    assumption_10,
    assumption_11,
    assumption_12,
    assumption_19,
    expected_degree,
    problem_of,
    random_design_problem,
    require,
)

_MATCHED_WITHIN = 2.0


def theorem_4_bound(**parameters: Any) -> float:
    """An upper bound on the variance proxy v(x), for any link."""
    problem = random_design_problem(**parameters)
    return _variance_constant(problem) / _positive_degree("Theorem 4", problem, parameters)


def lemma_7_bound(**parameters: Any) -> float:
    """A lower bound on the variance proxy v(x), for any link."""
    problem = random_design_problem(**parameters)
    require(problem.sigma2 > 0, "Lemma 7", "it needs noise, but sigma2 = 0")
    degree = _positive_degree("Lemma 7", problem, parameters)
    return problem.sigma2 * math.expm1(-degree) ** 2 / degree


def lemma_13_bound(**parameters: Any) -> float:
    """An upper bound on the size of the bias proxy b(x), at every x."""
    return _bias_bound(random_design_problem(**parameters))


def lemma_14_bound(**parameters: Any) -> float:
    """An upper bound on 1 / d(x)."""
    problem = random_design_problem(**parameters)
    return _inverse_degree_bound(problem, _least_density_near_x(problem))


def theorem_15_bound(**parameters: Any) -> float:
    """An upper bound on the pointwise risk at x."""
    problem = random_design_problem(**parameters)
    return _bias_bound(problem) ** 2 + _variance_term(problem, _least_density_near_x(problem))


def theorem_16_bound(**parameters: Any) -> float:
    """An upper bound on the global risk, for a density that is bounded below."""
    return sum(theorem_16_terms(random_design_problem(**parameters)))


def theorem_16_terms(problem: Problem) -> tuple[float, float]:
    """C1 h_g^(2a) and C2 / (n alpha h_g^d)."""
    return _bias_bound(problem) ** 2, _variance_term(problem, assumption_11(problem))


def theorem_17_bound(**parameters: Any) -> float:
    """An upper bound on the global risk, for a Lipschitz density on all of R^d."""
    problem = random_design_problem(**parameters)
    (M1, M2), (a, L), B = assumption_8(problem), assumption_9(problem), assumption_1(problem)
    S, root_integral = assumption_12(problem)
    require(problem.x is None, "Theorem 17", "it bounds the global risk, but x is set")
    require(problem.h_g < 1, "Theorem 17", f"it needs h_g < 1, not {problem.h_g:g}")
    C1 = 4 * L**2 * M2 ** (2 * a) + (8 * B**2 + 2 * problem.sigma2) * math.sqrt(S * M1) * root_integral
    return C1 * problem.h_g ** min(2 * a, 0.5) + _variance_term(problem, S * M1 * problem.h_g)


def _positive_degree(result: str, problem: Problem, parameters: dict[str, Any]) -> float:
    problem.require_x()
    degree = expected_degree(**parameters)
    require(degree > 0, result, "the expected degree at x is 0")
    return degree


def _variance_constant(problem: Problem) -> float:
    return 9 * assumption_1(problem) ** 2 + 2 * problem.sigma2


def _bias_bound(problem: Problem) -> float:
    (_, M2), (a, L) = assumption_8(problem), assumption_9(problem)
    return 2 * L * (M2 * problem.h_g) ** a


def _inverse_degree_bound(problem: Problem, density: float) -> float:
    radius, d = assumption_8(problem)[0] * problem.h_g, problem.design.d
    ball = assumption_10(problem, radius) * unit_ball_volume(d) * radius**d
    degree = problem.N * problem.alpha * density * ball / 2
    return 1 / degree if degree > 0 else math.inf


def _variance_term(problem: Problem, density: float) -> float:
    return 2 * _variance_constant(problem) * _inverse_degree_bound(problem, density)


def _least_density_near_x(problem: Problem) -> float:
    """p0(x) of (46). Each design is thinnest straight down the first axis, or straight away from 0."""
    design, x = problem.design, problem.require_x()
    down = -np.eye(len(x))[0]
    away = x / np.linalg.norm(x) if x.any() else down
    farthest = x + assumption_8(problem)[0] * problem.h_g * np.array([down, away])
    return float(design.density(farthest.clip(design.low, design.high)).min())


_TAU, _KERNEL = Option("tau", Positive, None), Option("kernel", KernelName, None)
_DELTA, _FAILURE = Option("delta", NonNegative, None), Option("failure", Probability, None)


def theorem_21_bound(
    positions: np.ndarray, *, tau: float, delta: float, kernel: KernelName = "epanechnikov", **parameters: Any
) -> float:
    """An upper bound on the risk at the last of `positions`, when no distance from it errs by over `delta`.

    The other nodes are labelled. `parameters` are the `lpm` model's, which give f, the design and sigma2.
    """
    tau, delta, kernel = _TAU.check(tau, "tau"), _DELTA.check(delta, "delta"), _KERNEL.check(kernel, "kernel")
    tolerated = assumption_19(kernel)[0] * tau / 2
    require(delta <= tolerated, "Theorem 21", f"it needs delta <= M1 tau / 2 = {tolerated:g}, not {delta:g}")
    return _risk_on_success(problem_of(**parameters), positions, tau, kernel)


def theorem_22_bound(
    positions: np.ndarray,
    *,
    tau: float,
    failure: float,
    kernel: KernelName = "epanechnikov",
    **parameters: Any,
) -> float:
    """The same, when some distance errs by over M1 tau / 2 with the probability `failure` of (52)."""
    problem = problem_of(**parameters)
    on_failure = 4 * assumption_1(problem) ** 2 + 2 * problem.sigma2
    on_success = _risk_on_success(problem, positions, _TAU.check(tau, "tau"), _KERNEL.check(kernel, "kernel"))
    return on_failure * _FAILURE.check(failure, "failure") + on_success


def _risk_on_success(problem: Problem, positions: np.ndarray, tau: float, kernel: KernelName) -> float:
    (M1, M2), (a, L) = assumption_19(kernel), assumption_9(problem)
    near = _nodes_within(problem, positions, M1 * tau / 2)  # the largest k0 n tau^d that (49) allows
    return 2 * L**2 * ((M1 / 2 + M2) * tau) ** (2 * a) + 4 * problem.sigma2 / near


def _nodes_within(problem: Problem, positions: np.ndarray, radius: float) -> int:
    points, width = np.asarray(positions, float), len(problem.design.centre)
    points = points[:, None] if points.ndim == 1 else points
    if points.shape[1:] != (width,) or not len(points) or not np.isfinite(points).all():
        raise InputError(f"positions of shape {points.shape}: should be n x {width} finite numbers")
    near = int((distances_between(points[:-1], points[-1], problem.design.circular) <= radius).sum())
    require(near > 0, "Assumption 20", f"no labelled node is within M1 tau / 2 = {radius:g} of the last one")
    return near


class AveragingRegime(NamedTuple):
    averaging: Literal["under", "matched", "over"]  # matched: h_g is within a factor 2 of the optimum
    ratio: float  # h_g / optimal_bandwidth
    corollary: Literal[23, 24] | None  # the one that gives ENW the optimal rate here
    reason: str


def optimal_rate_exponent(**parameters: Any) -> float:
    """-2a / (2a + d): the slope of the minimax risk (22) against n, on log axes."""
    problem = problem_of(**parameters)
    a, _ = assumption_9(problem)
    return -2 * a / (2 * a + problem.design.d)


def optimal_rate(**parameters: Any) -> float:
    """n^(-2a / (2a + d)): the minimax risk (22), up to a constant."""
    return float(problem_of(**parameters).N ** optimal_rate_exponent(**parameters))


def optimal_bandwidth(**parameters: Any) -> float:
    """The tau, of order n^(-1 / (2a + d)), that minimises NW's bound (21). The graph plays no part.

    The constants are Theorem 16's for the box link and alpha = 1, where GNW is NW with the box kernel.
    """
    problem = problem_of(**parameters)
    (a, _), d = assumption_9(problem), problem.design.d
    trial = min(problem.design.r0, 1.0) / 2
    bias, variance = theorem_16_terms(replace(problem, link=link_of("box"), alpha=1.0, h_g=trial))
    return trial * (d * variance / (2 * a * bias)) ** (1 / (2 * a + d))


def corollary_23_range(**parameters: Any) -> tuple[float, float]:
    """The least and greatest h_g at which ENW on hop distances has the optimal rate, in one dimension."""
    problem, name = problem_of(**parameters), "Corollary 23"
    (a, _), A, N = assumption_9(problem), problem.link.A, problem.N
    require(problem.design.d == 1 and not problem.design.circular, name, "it needs positions on a line")
    assumption_11(problem)
    require(problem.alpha == 1, name, f"it needs alpha = 1, not {problem.alpha:g}")
    if A is None or A >= 1:
        raise NotApplicable(f"{name} does not apply: it needs the link (1 - t)^A with A < 1")
    require(a > (1 + A) / 2, name, f"it needs a > (1 + A) / 2 = {(1 + A) / 2:g}, not {a:g}")
    side = problem.design.diameter
    return side * math.log(N) * N ** (-(2 * a - A) / (1 + 2 * a)), side * N ** (-1 / (1 + 2 * a))


def corollary_24_range(**parameters: Any) -> tuple[float, float]:
    """The least and greatest h_g at which `enw-rgg` has the optimal rate. The greatest comes from (55)."""
    problem, name = problem_of(**parameters), "Corollary 24"
    (a, _), design, d = assumption_9(problem), problem.design, problem.design.d
    require(d >= 2, name, "it needs d >= 2")
    require(type(design) is Uniform, name, "it needs the uniform design")
    require(problem.link.A == 0 and problem.alpha == 1, name, "it needs the box link and alpha = 1")
    side = design.high - design.low
    return side * problem.N ** (((d + 1) / (2 * (d + 2 * a)) - 1) / d), side


def regime(**parameters: Any) -> AveragingRegime:
    """Whether GNW averages too little or too much, and whether a corollary says that ENW can repair it."""
    problem = problem_of(**parameters)
    ratio = problem.h_g / optimal_bandwidth(**parameters)
    averaging: Literal["under", "matched", "over"] = (
        "under" if ratio < 1 / _MATCHED_WITHIN else "over" if ratio > _MATCHED_WITHIN else "matched"
    )
    corollary: Literal[23, 24] = 23 if problem.design.d == 1 else 24
    try:
        low, high = (corollary_23_range if corollary == 23 else corollary_24_range)(**parameters)
    except NotApplicable as error:
        return AveragingRegime(averaging, ratio, None, str(error))
    covered = low <= problem.h_g <= high
    span = f"h_g from {low:.3g} to {high:.3g}" if low <= high else "no h_g at so small an n"
    return AveragingRegime(
        averaging, ratio, corollary if covered else None, f"Corollary {corollary} covers {span}"
    )


class Regime(NamedTuple):
    """A rate of n^exponent, times log n if `logarithm`."""

    exponent: float
    logarithm: bool


def block_rate(n: int, k: int) -> float:
    """Theorem 1.1: k^2 / n^2 + log k / n, for block models with k classes."""
    return oracle_rate(n, k) + math.log(k) / n


def oracle_rate(n: int, k: int) -> float:
    """k^2 / n^2, the rate when the classes are known."""
    if not 1 <= k <= n:
        raise InputError(f"the block-model rates need 1 <= k <= n, not k = {k} and n = {n}")
    return (k / n) ** 2


def block_regime(delta: float, one_class: bool = False) -> Regime:
    """The form that Theorem 1.1 takes when k grows like n^delta. `one_class` is the case k = 1."""
    if not 0 <= delta <= 1:
        raise InputError(f"k = n^delta needs delta within [0, 1], not {delta}")
    if one_class and delta > 0:
        raise InputError(f"k = 1 needs delta = 0, not {delta}")
    if delta == 0:
        return Regime(-2.0 if one_class else -1.0, logarithm=False)
    return Regime(-1.0, logarithm=True) if delta <= 0.5 else Regime(-2 * (1 - delta), logarithm=False)


def graphon_regime(alpha: float) -> Regime:
    """The form of Theorem 1.2 for graphons with Hölder exponent alpha."""
    if not alpha > 0:
        raise InputError(f"Theorem 1.2 needs a Hölder exponent alpha > 0, not {alpha}")
    return Regime(-2 * alpha / (alpha + 1), logarithm=False) if alpha < 1 else Regime(-1.0, logarithm=True)


def graphon_rate(n: int, alpha: float) -> float:
    """Theorem 1.2: n^(-2 alpha / (alpha + 1)) for alpha < 1, and log n / n from alpha = 1 on."""
    if n < 2:
        raise InputError(f"Theorem 1.2 needs n >= 2, not {n}")
    exponent, logarithm = graphon_regime(alpha)
    return n**exponent * (math.log(n) if logarithm else 1.0)


def posterior_mass_bound(n: int, k: int, constant: float) -> float:
    """Theorem 1.3: exp(-C' (k^2 + n log k)) bounds the expected mass outside M times `block_rate`.

    The theorem says that M and C' (`constant`) exist, and gives neither.
    """
    if not constant > 0:
        raise InputError(f"Theorem 1.3 needs a constant C' > 0, not {constant}")
    return math.exp(-constant * n**2 * block_rate(n, k))
